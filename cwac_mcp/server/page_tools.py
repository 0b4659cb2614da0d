"""The tools for one page: analyze and remediate."""

from collections.abc import Awaitable, Callable
from inspect import getdoc

from fastmcp import FastMCP
from fastmcp.tools import ToolResult
from fastmcp.utilities.types import Image
from mcp_types import ContentBlock, TextContent
from pydantic import BaseModel, Field

from cwac_mcp.config.request import AnalyzeRequest
from cwac_mcp.pages.page_report import PageReport
from cwac_mcp.remediation.schemas import MAX_ISSUES, IssueRequest, Remediation
from cwac_mcp.security.credentials import CredentialParameters
from cwac_mcp.server.annotations import create_request_tool
from cwac_mcp.services.page_service import PageService


class RemediateRequest(CredentialParameters):
    issues: list[IssueRequest] = Field(min_length=1, max_length=MAX_ISSUES, description="The issues to fix, 1 to 25")
    urls: list[str] | None = Field(
        None, max_length=MAX_ISSUES, description="For a scanned site whose URL had a password: that URL again"
    )


def _create_tool_result(reply: BaseModel, screenshots: list[bytes]) -> ToolResult:
    content: list[ContentBlock] = [TextContent(type="text", text=reply.model_dump_json())]
    content += [Image(data=png, format="png").to_image_content() for png in screenshots]
    return ToolResult(content=content, structured_content=reply.model_dump(mode="json"))


def register_tools(mcp: FastMCP, pages: PageService) -> None:
    async def analyze(request: AnalyzeRequest) -> ToolResult:
        """Audit one page for accessibility failures, in a clean browser context.

        Each failing element has an issueId to give to remediate. needsReview holds what could not be decided, and
        notTested what did not run. Behind a login, give before, cookies, storage_state or headers: their values are
        secrets, and show as [redacted] if the page repeats them. For a whole site, use cwac_scan.
        """
        analysis = await pages.analyze_page(request)
        screenshots = [analysis.screenshot] if analysis.screenshot else []
        return _create_tool_result(analysis.build_reply(request.rule, request.offset), screenshots)

    async def remediate(request: RemediateRequest) -> ToolResult:
        """Get a patch for each issue, tested in the live page. It edits no file: make the change in the source.

        verified is true only if the patch was applied, the rule passed, nothing was hidden or removed, and no new
        violation appeared. verification says why not. Text such as alt text is never invented: with status
        needs_text, write it from context and the screenshot, and send the issue again with text. To test a fix of
        your own, send it as html or css. An issue from analyze keeps that call's login. before, cookies,
        storage_state, headers and urls are for issues from a scan that logged in.
        """
        return _create_tool_result(*await pages.remediate_issues(request.issues, request, request.urls or ()))

    def add_page_tool(
        title: str, request: type[BaseModel], handler: Callable[..., Awaitable[ToolResult]], reply: type[BaseModel]
    ) -> None:
        fields = {"name": handler.__name__, "title": title, "description": getdoc(handler)}
        mcp.add_tool(create_request_tool(request, handler, output_schema=reply.model_json_schema(), **fields))

    add_page_tool("Analyze a page", AnalyzeRequest, analyze, PageReport)
    add_page_tool("Get and test fixes", RemediateRequest, remediate, Remediation)
