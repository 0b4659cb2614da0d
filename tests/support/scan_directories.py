"""Creates scan directories without running a scan."""

from datetime import timedelta

from cwac_mcp.model.plan import ScanPlan, Site
from cwac_mcp.results.directory import Manifest, ScanDirectory, ScanState, get_current_time


def create_scan_directory(output_dir, scan_id, *, days_old=0, status="complete", **state):
    when = get_current_time() - timedelta(days=days_old)
    directory = ScanDirectory(output_dir / f"{when:%Y-%m-%d_%H-%M-%S}_made_{scan_id}")
    directory.path.mkdir(parents=True)
    directory.write_metadata(
        ScanPlan(audit_name="made", sites=(Site(url="https://a.example/"),), audits=("axe_core_audit",))
    )
    directory.write_metadata(ScanState(status=status, updated_at=when, **state))
    directory.write_metadata(
        Manifest(
            scan_id=scan_id, audit_name="made", scan_mode="playwright", engine_reason="", started_at=when, site_count=1
        )
    )
    return directory
