"""The tools for the user's own browser. A shared server has none of them."""

from typing import Annotated, Literal

from fastmcp import FastMCP
from pydantic import Field

from cwac_mcp.config.settings import Settings
from cwac_mcp.live.replies import BrowserStarted, BrowserStopped
from cwac_mcp.pages.page_report import PanelReport
from cwac_mcp.server.annotations import create_annotations
lazy from cwac_mcp.live.launch import start_browser, stop_browser
lazy from cwac_mcp.pages.panel_scan import run_panel_scan


def register_tools(mcp: FastMCP, settings: Settings) -> None:
    @mcp.tool(annotations=create_annotations(open_world=True))
    async def axe_browser_start(
        url: Annotated[str | None, Field(description="A page to open")] = None,
        port: Annotated[int, Field(ge=0, le=65535, description="The debugging port; 0 selects a free one")] = 9222,
        headless: Annotated[bool, Field(description="Show no window")] = False,
    ) -> BrowserStarted:
        """Open a browser window for pages that can be reached only by hand: single sign-on, a second factor, step
        four of a form. The user goes to the page; then call analyze with the cdpEndpoint.

        It has a profile of its own that keeps logins, and loads the user's axe DevTools extension if they have it.
        Only this user's programs can reach it. It stays open until axe_browser_stop.
        If it is open already, url opens in a new tab.
        """
        return await start_browser(settings, url, port, headless=headless)

    @mcp.tool(annotations=create_annotations(destructive=True, open_world=True))
    async def axe_panel_scan(
        navigateTo: Annotated[
            str | None, Field(description="Load this URL in the active tab first. By default the tab is not reloaded")
        ] = None,
        scanType: Annotated[
            Literal["full", "partial"], Field(description="For partial, the user chooses the part in the panel")
        ] = "full",
        cdpEndpoint: Annotated[
            str | None, Field(description="By default axe_browser_start's browser, or else http://127.0.0.1:9222")
        ] = None,
        timeoutMs: Annotated[
            int, Field(ge=1000, le=600_000, description="The timeout for the scan. Many clients time out at 60000")
        ] = 45_000,
    ) -> PanelReport:
        """Run a scan in Deque's axe DevTools extension, and return the counts that its panel shows. It replaces the
        results that the panel had.

        Use it only when the user must report that extension's own numbers. It needs the extension, and gives counts
        without elements. analyze with cdpEndpoint audits the same tab without it.
        """
        return await run_panel_scan(cdpEndpoint, navigateTo, scanType, timeoutMs / 1000)

    @mcp.tool(annotations=create_annotations(destructive=True, idempotent=True))
    async def axe_browser_stop() -> BrowserStopped:
        """Close the browser that axe_browser_start opened, and its tabs. No other browser is touched."""
        return await stop_browser()
