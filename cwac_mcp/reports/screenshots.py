"""Capturing a screenshot of each top fix's example element in the browser."""

import io
from collections import defaultdict
from contextlib import aclosing, suppress
from pathlib import Path

import anyio
from PIL import Image

from cwac_mcp.analysis.fixes import Fix
from cwac_mcp.analysis.matching import FindingMatcher
from cwac_mcp.analysis.scan_reply import is_web_url
from cwac_mcp.audits.consent.dialog import Dialog, is_inside
from cwac_mcp.audits.consent.occlusion import hide_occluding_layers
from cwac_mcp.audits.elements import ELEMENTS, resolve_target_world
from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.browser.isolated_world import IsolatedWorld, Script
from cwac_mcp.browser.pool import BrowserPool, open_browser_pool
from cwac_mcp.browser.screenshots import capture_image, draw_outline
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.browser.tab import Clip, Tab
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import CwacError, PageError
from cwac_mcp.model.finding import ElementLocation
from cwac_mcp.model.fingerprint import Fingerprint, parse_opening_tag
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.plan import AuditOptions, parse_viewport
from cwac_mcp.pages.screenshots import get_boxes
from cwac_mcp.reports.screenshot_cache import FixScreenshot
from cwac_mcp.results.directory import Scan

LOCATOR_SCRIPT = Script(Path(__file__).with_name("camera.js"), dependencies=(ELEMENTS,))
PAGE_TIMEOUT_SECONDS = 15
TOTAL_TIMEOUT_SECONDS = 25
MAX_CONCURRENT_SITES = 3
WIDTH, HEIGHT = 480, 200
MARGIN = 20


async def capture_screenshots(
    scan: Scan, fixes: list[Fix], settings: Settings, private_sites: bool
) -> dict[str, FixScreenshot]:
    """Return a screenshot, or the reason that there is none, for each of `fixes` by `fix_id`."""
    screenshots: dict[str, FixScreenshot] = {}
    fixes_by_site = defaultdict(list)
    for fix in fixes:
        fixes_by_site[fix.base_url].append(fix)
    # A dialog that the scan kept open would cover the element.
    options = AuditOptions(consent="accept" if scan.plan and scan.plan.options.consent == "accept" else "reject")
    semaphore = anyio.Semaphore(MAX_CONCURRENT_SITES)

    async def capture_site(pool: BrowserPool, base_url: str) -> None:
        spec = SessionSpec(
            site_url=base_url,
            ignore_https_errors=bool(scan.plan and scan.plan.ignore_https_errors),
            private_site=private_sites and (scan.plan is None or scan.plan.private_sites),
        )
        try:
            async with semaphore, pool.open_session(spec) as session:
                for fix in fixes_by_site[base_url]:
                    try:
                        async with session.borrow_tab() as tab:
                            with tab.enforce_timeout(PAGE_TIMEOUT_SECONDS, "while loading"):
                                screenshots[fix.fix_id] = await _capture_screenshot(tab, fix, options)
                    except PageError as error:
                        screenshots[fix.fix_id] = FixScreenshot(error=str(error))
        except CwacError as error:
            screenshots.update({fix.fix_id: FixScreenshot(error=str(error)) for fix in fixes_by_site[base_url]})

    default_error = "the screenshots timed out"
    try:
        with anyio.move_on_after(TOTAL_TIMEOUT_SECONDS):
            async with open_browser_pool(settings) as pool:
                await pool.start()
                async with anyio.create_task_group() as group:
                    for base_url in fixes_by_site:
                        group.start_soon(capture_site, pool, base_url)
    except CwacError:
        default_error = "no browser could be started"
    return {fix.fix_id: screenshots.get(fix.fix_id, FixScreenshot(error=default_error)) for fix in fixes}


async def _capture_screenshot(tab: Tab, fix: Fix, options: AuditOptions) -> FixScreenshot:
    example, element = fix.example, ElementLocation(fix.example.target, fix.example.html)
    if not is_web_url(example.url):
        raise PageError("the page has no http or https URL")
    job = PageJob(url=example.url, audits=(), viewports=(parse_viewport(example.viewport_size),), options=options)
    auditor = PageAuditor(tab, job, PageResult(job.url, job.url, "audited"))
    await auditor.load_page()
    async with aclosing(auditor.dialogs.iterate_dialogs()) as dialogs:
        async for dialog in dialogs:
            if not fix.is_page_level and await _is_in_dialog(tab, dialog, element):
                break
    if fix.is_page_level:
        return _crop_screenshot(await capture_image(tab), None)
    world, index, target = await _find_element(tab, element)
    await world.call(LOCATOR_SCRIPT, "cwac.camera.show", index)
    [box] = await get_boxes(await tab.get_world(), [target])
    async with hide_occluding_layers(tab, [target]):
        return _crop_screenshot(await capture_image(tab), box or Clip(0, 0, 0, 0))


async def _is_in_dialog(tab: Tab, dialog: Dialog, element: ElementLocation) -> bool:
    if await dialog.may_contain(element.target):
        with suppress(PageError):
            *_, target = await _find_element(tab, element)
            return is_inside(target, await dialog.get_targets())
    return False


async def _find_element(tab: Tab, element: ElementLocation) -> tuple[IsolatedWorld, int, str]:
    """Return the world, the candidate index and the current target of the scan's `element`, which may have moved."""
    world, local_target = await resolve_target_world(tab, element.target)
    tag = parse_opening_tag(element.html).name
    first, *others = await world.call(LOCATOR_SCRIPT, "cwac.camera.candidates", local_target, tag, returns=list[str])
    candidates = [ElementLocation(element.target, first), *(ElementLocation("", html) for html in others)]
    matcher = FindingMatcher([Fingerprint.from_element(candidate) for candidate in candidates])
    if not (pairs := matcher.match_all([Fingerprint.from_element(element)])):
        raise PageError("the element is no longer on the page")
    [index] = pairs
    current_target = await world.call(LOCATOR_SCRIPT, "cwac.camera.getTarget", index, returns=str)
    return world, index, element.target.removesuffix(local_target) + current_target


def _crop_screenshot(image: Image.Image, box: Clip | None) -> FixScreenshot:
    """Return the region of `image` around `box`, which is outlined, or without `box` the top of `image`."""
    if box is None:
        image = image.crop((0, 0, image.width, min(image.height, image.width * 5 // 8)))
    else:
        if not draw_outline(image, box):
            raise PageError("the element is not visible")
        width, height = min(WIDTH, image.width), min(HEIGHT, image.height)
        left = round(max(0, min(box.x + (box.width - width) / 2, box.x - MARGIN, image.width - width)))
        top = round(max(0, min(box.y + (box.height - height) / 2, box.y - MARGIN, image.height - height)))
        image = image.crop((left, top, left + width, top + height))
    image.thumbnail((WIDTH, WIDTH))
    image.save(output := io.BytesIO(), "WEBP", quality=90)
    return FixScreenshot(output.getvalue())
