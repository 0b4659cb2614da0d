"""Every audit that `config/plugins.py` registers, by plugin key."""

from importlib import import_module

from cwac_mcp.audits.audit import Audit
from cwac_mcp.config.plugins import PLUGIN_MODULES

AUDITS: dict[str, Audit] = {key: import_module(f"cwac_mcp.audits.{name}").AUDIT for key, name in PLUGIN_MODULES.items()}
