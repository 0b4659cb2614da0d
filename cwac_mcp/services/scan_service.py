"""Starting, resuming, monitoring, cancelling and removing site scans."""

import shutil
from datetime import timedelta

import anyio

from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.interface_names import format_name
from cwac_mcp.replies import truncate_reply
from cwac_mcp.results.directory import Manifest, UnreadableScanError, get_current_time
from cwac_mcp.services import status
from cwac_mcp.services.liveness import request_stop
from cwac_mcp.services.registry import ScanEntry, ScanRegistry
from cwac_mcp.services.status import ListedScan, ProgressCallback, ScanList, StatusReply
lazy from cwac_mcp.config.request import ResumeRequest, ScanRequest
lazy from cwac_mcp.engines.cwac.workspace import remove_stale_workspaces
lazy from cwac_mcp.results.writer import check_unedited
lazy from cwac_mcp.services.launcher import generate_scan_id, has_pending_work, launch_scan, relaunch_scan
lazy from cwac_mcp.services.logins import restore_logins
lazy from cwac_mcp.services.planning import build_scan_plan, select_engine

CANCEL_TIMEOUT_SECONDS = 40


class ScanService:
    def __init__(self, registry: ScanRegistry, access: AccessPolicy) -> None:
        self._registry = registry
        self._access = access

    def start_scan(self, request: ScanRequest) -> ScanEntry:
        plan, targets = build_scan_plan(request, self._registry, self._access)
        scan_mode, engine_reason = select_engine(request.engine, plan, self._registry.settings)
        manifest = Manifest(
            scan_id=generate_scan_id(),
            audit_name=plan.audit_name,
            scan_mode=scan_mode,
            engine_reason=engine_reason,
            started_at=get_current_time(),
            site_count=len(plan.sites),
            unusable_row_count=len(targets.row_errors),
            notes=(*targets.row_errors, *targets.notes),
            rescan_of=targets.rescan_of,
        )
        return launch_scan(self._registry.settings, manifest, plan, targets.logins)

    def resume_scan(self, request: ResumeRequest) -> ScanEntry:
        """Relaunch the scan of `request`, unless it is running, or complete with no page to retry."""
        entry = self._registry.get_entry(request.scan_id)
        prefix, advice = f"Cannot resume scan {entry.manifest.scan_id}", f"Scan it with {format_name('rescan_of')}."
        if not entry.is_managed:
            raise InvalidInputError(f"{prefix}: CWAC ran it without cwac-mcp. {advice}")
        if not has_pending_work(entry, state := entry.read_state()):
            return entry
        if state.status == "complete":
            check_unedited(entry.directory.path)
        plan = entry.directory.read_plan()
        if plan.private_sites and not self._access.private_sites:
            raise InvalidInputError(f"{prefix}: it may reach private addresses, which this server forbids. {advice}")
        logins = restore_logins(plan.sites, request.urls or (), request, self._access)
        if urls := logins.keys() - {site.url for site in plan.sites if site.needs}:
            raise InvalidInputError(f"{prefix}: {min(urls)} was scanned with no login. Omit it, or start a new scan.")
        select_engine(entry.manifest.scan_mode, plan, self._registry.settings)
        relaunch_scan(self._registry.settings, entry, logins)
        return entry

    def get_status(self, scan_id: str) -> StatusReply:
        return status.get_status(self._registry.get_entry(scan_id))

    async def wait_for_scan(self, scan_id: str, timeout_seconds: float, on_progress: ProgressCallback) -> StatusReply:
        entry = await anyio.to_thread.run_sync(self._registry.get_entry, scan_id)
        return await status.wait_for_scan(entry, timeout_seconds, on_progress)

    def list_scans(self, limit: int, offset: int, *, within_reply: bool = True) -> ScanList:
        """Return `limit` scans from `offset`, newest first. With `within_reply`, only as many as fit a tool's reply."""
        entries = self._registry.list_entries()
        items = [status.describe_entry(entry) for entry in entries[offset : offset + limit]]

        def build_reply(count: int) -> ScanList:
            return ScanList(
                total=len(entries),
                scans=[item for item in items[:count] if isinstance(item, ListedScan)],
                unreadable=[item for item in items[:count] if isinstance(item, str)],
                next_offset=offset + count if offset + count < len(entries) else None,
            )

        return truncate_reply(build_reply, len(items)) if within_reply else build_reply(len(items))

    async def cancel_scan(self, scan_id: str) -> StatusReply:
        """Stop `scan_id` if it is running, and return its status once it has stopped."""
        entry = await anyio.to_thread.run_sync(self._registry.get_entry, scan_id)
        if entry.is_managed:
            await anyio.to_thread.run_sync(request_stop, entry.directory)
        elif entry.read_state().status == "running":
            raise InvalidInputError(f"Cannot cancel scan {scan_id}: CWAC runs it without cwac-mcp. Stop CWAC itself.")
        return await status.wait_for_scan(entry, CANCEL_TIMEOUT_SECONDS)

    def select_old_scans(self, min_age_days: float, keep_count: int) -> list[ScanEntry]:
        """Return the managed scans that ended at least `min_age_days` ago, except for the newest `keep_count`."""
        entries = [each for each in self._registry.list_entries() if isinstance(each, ScanEntry) and each.is_managed]
        return [entry for entry in entries[keep_count:] if _is_older_than(entry, timedelta(days=min_age_days))]

    def remove_scan(self, entry: ScanEntry) -> bool:
        """Delete the directory of `entry`. Returns False if the scan has been resumed since it was selected."""
        path = entry.directory.path
        if entry.read_state().status == "running":
            return False
        remove_stale_workspaces(path)
        if path.is_symlink():
            path.unlink()
        else:
            # The registry ignores hidden directories, so no reader sees a partly deleted scan.
            shutil.rmtree(path.rename(path.with_name(f".removed-{path.name}")))
        return True


def _is_older_than(entry: ScanEntry, age: timedelta) -> bool:
    try:
        state = entry.read_state()
    except UnreadableScanError:
        return False
    return state.status != "running" and get_current_time() - state.updated_at >= age
