"""Converts a plan to CWAC's config and site list, and a stored config to template fields."""

import copy
import csv
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cwac_mcp.engines.cwac.checkout import Checkout
from cwac_mcp.engines.cwac.quirks import read_stored_config
from cwac_mcp.engines.cwac.workspace import Workspace
from cwac_mcp.model.plan import ScanPlan, Site, Viewport, get_page_limit
from cwac_mcp.results import formats
from cwac_mcp.security.address_policy import is_loopback
from cwac_mcp.security.trust_store import get_browser_environment
from cwac_mcp.workers.capacity import get_usable_cores, get_usable_memory

THREADS_PER_CORE = 2
"""A thread spends much of its time asleep or waiting for a site."""
BYTES_PER_THREAD = 500 * 2**20
MAX_THREADS = 16


def compute_thread_count(site_count: int, core_count: int, free_memory: int) -> int:
    """Return a thread count of at most `site_count`, because a spare thread starts a browser and can hang."""
    return max(1, min(site_count, core_count * THREADS_PER_CORE, free_memory // BYTES_PER_THREAD, MAX_THREADS))


def get_reflow_viewport(plan: ScanPlan) -> Viewport:
    """Return the 320 px viewport of `plan`, or else an extra one for the reflow audit alone."""
    name = "reflow"
    while any(viewport.name == name for viewport in plan.viewports):
        name += "320"
    narrow = (viewport for viewport in plan.viewports if viewport.width == 320)
    return next(narrow, Viewport(name=name, width=320, height=450))


def get_audit_viewports(audit: str, plan: ScanPlan) -> tuple[Viewport, ...]:
    return (get_reflow_viewport(plan),) if audit == formats.REFLOW.name else plan.viewports


def write_inputs(
    workspace: Workspace, checkout: Checkout, plan: ScanPlan, sites: Sequence[Site], timeout: int, flags: Sequence[str]
) -> None:
    """Write the site list and the config. A launcher script gives the browser the `flags` that CWAC cannot pass."""
    workspace.urls_directory.mkdir(parents=True)
    with (workspace.urls_directory / "sites.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(site.organisation, site.url, site.sector) for site in sites]
        csv.writer(file).writerows([("organisation", "url", "sector"), *rows])
    config = build_config(workspace, checkout, plan, sites, timeout)
    variables = [f"{name}={value}" for name, value in get_browser_environment().items()]
    flags = () if checkout.accepts_browser_flags else flags
    if variables or flags:
        launcher = workspace.temp_directory / "browser"
        exports = "".join(f"export {shlex.quote(variable)}\n" for variable in variables)
        launcher.write_text(f'#!/bin/sh\n{exports}exec {shlex.join([str(checkout.browser), *flags])} "$@"\n')
        launcher.chmod(0o700)
        config["chrome_binary_location"] = str(launcher)
    workspace.config_file.write_text(json.dumps(config, indent=2), encoding="utf-8")


def build_config(
    workspace: Workspace, checkout: Checkout, plan: ScanPlan, sites: Sequence[Site], timeout: int
) -> dict[str, Any]:
    """Return the defaults of `checkout` overridden by `plan`. The required keys differ between versions."""
    config = copy.deepcopy(checkout.defaults)
    urls_path = f"./base_urls/{workspace.urls_directory.name}/"
    for key in config:
        if key.startswith("filter_to_"):
            config[key] = []
        elif key.startswith("base_urls_") and key.endswith("_path") and key != "base_urls_nohead_path":
            config[key] = urls_path
    if "nocrawl_mode" in config:
        config["nocrawl_mode"] = False
    is_local = all(is_loopback(site.url) for site in sites)
    if is_local:
        config["delay_between_page_loads"] = 0
    _configure_plugins(config["audit_plugins"], plan)
    viewports = dict.fromkeys(viewport for audit in plan.audits for viewport in get_audit_viewports(audit, plan))
    return config | {
        "audit_name": workspace.audit_name,
        "base_urls_visit_path": urls_path,
        "max_links_per_domain": get_page_limit(plan.max_links_per_domain),
        "viewport_sizes": {size.name: {"width": size.width, "height": size.height} for size in viewports},
        "thread_count": compute_thread_count(len(sites), get_usable_cores(), get_usable_memory()),
        "follow_robots_txt": not is_local if plan.follow_robots_txt is None else plan.follow_robots_txt,
        "only_allow_https": False,
        "page_load_timeout": timeout,
        "script_timeout": timeout,
        "browser": "chrome",
        "headless": True,
        "chrome_binary_location": str(checkout.browser),
        "chrome_driver_location": str(checkout.driver),
        # Without these an error page is audited as if it were the site, and is recorded nowhere.
        "perform_header_check": True,
        "record_unexpected_response_codes": True,
    }


def read_template_fields(results_directory: Path) -> dict[str, Any]:
    """Return the `Template` fields that the config.json in `results_directory` sets. `plugins` has the enabled keys."""
    config, audits = read_stored_config(results_directory)
    plugins = config["audit_plugins"]
    selector = plugins.get(formats.ELEMENT.name, {}).get("target_element_css_selector")
    return {
        "plugins": audits,
        "viewport_sizes": config["viewport_sizes"],
        "best_practices": plugins.get(formats.AXE.name, {}).get("best-practice", False),
        # CWAC's True has no exception for loopback, and our default reaches the same pages.
        "follow_robots_txt": None if config.get("follow_robots_txt", True) else False,
        **({"element_selector": selector} if selector else {}),
    }


def _configure_plugins(plugins: dict[str, dict[str, Any]], plan: ScanPlan) -> None:
    settings: dict[str, dict[str, Any]] = {
        formats.AXE.name: {"best-practice": plan.options.best_practices},
        formats.LANGUAGE.name: {"run_sentiment_analysis": False},
        formats.REFLOW.name: {"screenshot_failures": False},
        formats.ELEMENT.name: {"target_element_css_selector": plan.options.element_selector},
    }
    for key, plugin in plugins.items():
        plugin.update(settings.get(key, {}), enabled=key in plan.audits)
        plugin.pop("viewport_to_test", None)
        viewports = get_audit_viewports(key, plan)
        if len(viewports) == 1:
            plugin["viewport_to_test"] = viewports[0].name
