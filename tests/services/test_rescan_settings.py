import json

import pytest

from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.plugins import PLUGIN_MODULES
from cwac_mcp.config.request import ScanRequest
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import Viewport
from cwac_mcp.services.planning import build_scan_plan
from cwac_mcp.services.registry import ScanRegistry
from cwac_mcp.services.rescans import read_scan_settings
from tests.support.scan_directories import create_scan_directory


def test_rescan_keeps_settings_that_are_not_overridden(tmp_path):
    registry = ScanRegistry(Settings())
    parameters = {
        "template": "thorough",
        "viewport_sizes": {"wide": {"width": 1920, "height": 1080}},
        "ignore": [{"rule": "label", "selector": "form"}],
        "exclude": ["/old"],
        "follow_robots_txt": False,
        "ignore_https_errors": True,
    }
    plan, _ = build_scan_plan(
        ScanRequest.model_validate({"urls": ["a.example"], **parameters}), registry, AccessPolicy()
    )
    create_scan_directory(tmp_path / "output", "abc111111111").write_metadata(plan)
    rescan_plan, _ = build_scan_plan(ScanRequest(rescan_of="abc", audit_name="again"), registry, AccessPolicy())
    assert rescan_plan == plan.model_copy(update={"audit_name": "again"})
    with pytest.raises(InvalidInputError, match="takes no max_links_per_domain"):
        build_scan_plan(ScanRequest(rescan_of="abc", max_links_per_domain=5), registry, AccessPolicy())


def test_settings_of_unmanaged_scan_come_from_cwac_config(tmp_path):
    config = tmp_path / "output" / "2001-01-01_10-00-00_theirs" / "config.json"
    config.parent.mkdir(parents=True)
    plugins = {"axe_core_audit": {"enabled": True, "best-practice": True}, "title_audit": {"enabled": False}}
    sizes = {"wide": {"width": 1920, "height": 1080}}
    config.write_text(json.dumps({"audit_plugins": plugins, "viewport_sizes": sizes}), encoding="utf-8-sig")
    scan = ScanRegistry(Settings()).get_scan("latest")
    template = read_scan_settings(scan)
    assert [key for key, on in template.plugins.items() if on] == ["axe_core_audit"]
    assert (template.best_practices, template.viewports) == (True, (Viewport(name="wide", width=1920, height=1080),))
    config.write_text("{}")
    with pytest.raises(InvalidInputError, match="Pass a template"):
        read_scan_settings(scan)


def test_newly_registered_audit_is_planned_and_rescanned(tmp_path, monkeypatch):
    monkeypatch.setitem(PLUGIN_MODULES, "added_audit", "title")
    registry = ScanRegistry(Settings())
    plan, _ = build_scan_plan(ScanRequest(urls=["a.example"], plugins={"added_audit": True}), registry, AccessPolicy())
    create_scan_directory(tmp_path / "output", "abc111111111").write_metadata(plan)
    rescan_plan, _ = build_scan_plan(ScanRequest(rescan_of="abc"), registry, AccessPolicy())
    assert plan.audits[-1] == rescan_plan.audits[-1] == "added_audit"
