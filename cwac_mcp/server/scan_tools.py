"""The tools that start, monitor, list, cancel and resume site scans."""

from collections.abc import Callable
from typing import Annotated

import anyio
from fastmcp import Context, FastMCP
from fastmcp.tools import ToolResult
from fastmcp.utilities.json_schema import compress_schema
from pydantic import BaseModel, Field

from cwac_mcp.config.request import ResumeRequest, ScanRequest
from cwac_mcp.results.directory import ScanState
from cwac_mcp.server.annotations import READ_ONLY, ScanId, create_annotations, create_request_tool
from cwac_mcp.services.registry import ScanEntry
from cwac_mcp.services.scan_service import ScanService
from cwac_mcp.services.status import ADVISED_WAIT_SECONDS, ScanList, StatusReply, get_status

WAIT_DESCRIPTION = f"Wait up to this long for the scan to end. Use {ADVISED_WAIT_SECONDS}: many clients time out at 60"


def register_tools(mcp: FastMCP, scans: ScanService) -> None:
    def add_start_tool(name: str, request: type[BaseModel], start: Callable[..., ScanEntry], description: str) -> None:
        async def start_scan(parameters: BaseModel) -> ToolResult:
            reply = await anyio.to_thread.run_sync(lambda: get_status(start(parameters)))
            return ToolResult(structured_content=reply.model_dump(mode="json"))

        schema = compress_schema(StatusReply.model_json_schema(), prune_titles=True)
        mcp.add_tool(create_request_tool(request, start_scan, name=name, description=description, output_schema=schema))

    add_start_tool(
        "cwac_scan",
        ScanRequest,
        scans.start_scan,
        "Crawl one site or many and audit each page for accessibility failures. It returns a scan_id at once, and the "
        "scan runs in the background: poll it with cwac_scan_status, then read cwac_get_summary. Give urls, "
        "sites_file or rescan_of. With several origins, put each login in its site's own object in urls. "
        "To check and fix a single page, use analyze.",
    )

    @mcp.tool(annotations=READ_ONLY)
    async def cwac_scan_status(
        context: Context,
        scan_id: ScanId,
        wait_seconds: Annotated[float, Field(ge=0, le=120, description=WAIT_DESCRIPTION)] = 0,
    ) -> StatusReply:
        """A scan's progress, estimated time left, recent log lines and, if it stopped, the reason."""
        sent_count = -1

        async def send_progress(state: ScanState) -> None:
            nonlocal sent_count
            if state.pages_audited > sent_count:  # MCP requires progress values to increase.
                sent_count = state.pages_audited
                message = "Queued" if state.waiting else f"Pages audited: {sent_count}"
                await context.report_progress(sent_count, max(sent_count, state.pages_expected) or None, message)

        return await scans.wait_for_scan(scan_id, wait_seconds, send_progress)

    @mcp.tool(annotations=READ_ONLY)
    def cwac_list_scans(
        limit: Annotated[int, Field(ge=1, le=1000, description="How many to list, at most")] = 20,
        offset: Annotated[int, Field(ge=0, description="How many to skip")] = 0,
    ) -> ScanList:
        """Running and past scans, newest first, with result directories that CWAC wrote without cwac-mcp."""
        return scans.list_scans(limit, offset)

    @mcp.tool(annotations=create_annotations(idempotent=True))
    async def cwac_cancel_scan(scan_id: ScanId) -> StatusReply:
        """Stop a scan and its browsers. Its results so far are kept, and cwac_resume_scan can continue it."""
        return await scans.cancel_scan(scan_id)

    add_start_tool(
        "cwac_resume_scan",
        ResumeRequest,
        scans.resume_scan,
        "Continue a cancelled or interrupted scan from where it stopped, and retry the pages that had a transient "
        "failure, in a complete scan too. It returns at once. Secrets are never stored, so a "
        "scan that logged in needs them again; the error names which.",
    )
