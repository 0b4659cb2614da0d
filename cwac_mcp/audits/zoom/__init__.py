"""The zoom audit: the page with WCAG's text spacing, at 200%, at 320 px, and in both orientations."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TypeForm

import anyio

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.evidence import EVIDENCE, Document, open_documents
from cwac_mcp.audits.zoom.evaluation import Layout, Measurements, evaluate_measurements
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions, Viewport
from cwac_mcp.model.reasons import CoverageGap
from cwac_mcp.results.formats import create_issue_table

MEASURE = Script.from_sibling(__file__, "measure.js", EVIDENCE)
NORMAL = Viewport(name="normal", width=1280, height=800)
# Zooming a window of 1280 by 1024 leaves the page these many CSS pixels.
ZOOMED = Viewport(name="200%", width=640, height=512)
NARROW = Viewport(name="400%", width=320, height=512)
RESTORE_TIMEOUT_SECONDS = 5


class _DocumentGroup:
    """Calls a script in the page and each frame. A frame that fails is left out from then on."""

    def __init__(self, tab: Tab, documents: list[Document], gaps: list[CoverageGap]) -> None:
        self._tab = tab
        self._documents = documents
        self._gaps = gaps

    async def call[T](self, function: str, *args: object, returns: TypeForm[T]) -> dict[Document, T]:
        results = {}
        for document in self._documents:
            with document.catch_frame_error(self._gaps):
                results[document] = await document.world.call(MEASURE, f"cwac.zoom.{function}", *args, returns=returns)
        self._documents = list(results)
        return results

    async def resize(self, viewport: Viewport) -> None:
        if self._tab.viewport is None or self._tab.viewport.size_text != viewport.size_text:
            await self._tab.resize(viewport)
            await self.call("resized", returns=object)

    @asynccontextmanager
    async def preserve_view(self) -> AsyncIterator[None]:
        """Restore the size and the scroll positions of the tab on exit."""
        tab, original_viewport = self._tab, self._tab.viewport
        await self.call("begin", returns=object)
        try:
            yield
        finally:
            with anyio.move_on_after(RESTORE_TIMEOUT_SECONDS, shield=True), suppress(PageError):
                if original_viewport:
                    await self.resize(original_viewport)
                else:
                    await tab.reset_viewport()
                    await self.call("resized", returns=object)
                await self.call("end", returns=object)


async def run_zoom_audit(tab: Tab, options: AuditOptions) -> AuditResult:
    opened_documents, gaps = await open_documents(tab, options)
    documents = _DocumentGroup(tab, opened_documents, gaps)
    normal = tab.viewport if tab.viewport and tab.viewport.width == NORMAL.width else NORMAL
    async with documents.preserve_view():
        await documents.resize(normal)
        spaced = await documents.call("measureSpaced", returns=Layout)
        await documents.resize(ZOOMED)
        zoomed = await documents.call("measure", returns=Layout)
        await documents.resize(NARROW)
        narrow = await documents.call("measure", True, returns=Layout)
        pages = {document: Measurements(spaced[document], zoomed[document], narrow[document]) for document in narrow}
        if any(page.needs_normal for page in pages.values()):
            await documents.resize(normal)
            for document, layout in (await documents.call("measure", returns=Layout)).items():
                pages[document].normal = layout
    result = AuditResult(gaps=gaps)
    for document, page in pages.items():
        with document.catch_frame_error(gaps):
            await document.add_findings(result, evaluate_measurements(page))
    return result


AUDIT = Audit(create_issue_table("zoom_audit"), "ZoomAudit", run_zoom_audit, viewports="widest", disturbs_page=True)
