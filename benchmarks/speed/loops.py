"""Baseline Playwright loops, each run as a process: python -m benchmarks.speed.loops KIND < URLS"""

import json
import sys

import anyio
from playwright.async_api import Browser, async_playwright

from cwac_mcp.browser.executables import find_browser, find_full_browser
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from tests.support.stock_axe import run_stock_axe

TABS = 3


async def main(kind: str, urls: list[str]) -> None:
    """Scan `urls` with the loop `kind`, and print its findings as JSON.

    `plain` is one tab of a full browser and a bare axe.run(). `lean` is `plain` with only the findings brought out
    of the page. `tuned` is `lean` with our browser, rules and number of tabs. `floor` is `tuned` with one load, a
    resize and no axe.
    """
    is_stock = kind in ("plain", "lean")
    tags = None if is_stock else AuditOptions().tags
    pending_urls = iter(urls)
    findings: list[tuple[str, int, str, str, str]] = []

    async def scan_pages(browser: Browser) -> None:
        page = await browser.new_page()
        for url in pending_urls:
            for viewport in DEFAULT_VIEWPORTS:
                if kind == "floor":
                    await page.set_viewport_size({"width": viewport.width, "height": viewport.height})
                    if viewport is DEFAULT_VIEWPORTS[0]:
                        await page.goto(url)
                    await page.evaluate("document.documentElement.scrollHeight")
                    continue
                results = await run_stock_axe(page, url, viewport, tags, full_results=kind == "plain")
                findings.extend(
                    (url, viewport.width, rule, html, target)
                    for rule, target, html, rule_tags in results["violations"]
                    if "best-practice" not in rule_tags
                )

    async with async_playwright() as playwright:
        executable = find_full_browser(None) if is_stock else find_browser(None)
        browser = await playwright.chromium.launch(executable_path=executable)
        async with anyio.create_task_group() as group:
            for _ in range(1 if is_stock else TABS):
                group.start_soon(scan_pages, browser)
    json.dump(findings, sys.stdout)


if __name__ == "__main__":
    anyio.run(main, sys.argv[1], sys.stdin.read().split())
