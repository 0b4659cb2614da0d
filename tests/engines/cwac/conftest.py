import pytest

from cwac_mcp.engines.cwac import egress
from tests.support.network import resolve_local_names


@pytest.fixture(autouse=True)
def _use_stand_in_resolver(monkeypatch):
    """Keep the stand-in's host names away from the machine's DNS."""
    monkeypatch.setattr(egress, "resolve_host", resolve_local_names)
