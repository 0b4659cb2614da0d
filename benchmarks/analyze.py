"""A warm `analyze` of a small page, against launching a browser and running stock axe on it, in one run.

    python -m benchmarks.analyze

`analyze` is timed as a client sees it, over stdio. The other side is timed with Playwright already running, with the
same browser and rules, and without the browser's closing.
"""

import asyncio
import sys
import tempfile
import time
from statistics import median

from playwright.async_api import Playwright, async_playwright

from cwac_mcp.browser.executables import find_browser
from cwac_mcp.config.settings import load_settings
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, STANDARD_TAGS
from tests.support.mcp import Server, start_stdio_server
from tests.support.sites import BAD_IMAGE, Site, build_page
from tests.support.stock_axe import run_stock_axe

ROUNDS = 9
PAUSE_SECONDS = 1.5
"""Less than the time between two calls of an agent."""
TARGET = 0.25
SECTION = "<h2>Hours</h2><p>We open at nine. <a href='/more'>See all of our hours</a></p><ul><li>One<li>Two</ul>"
PAGE = build_page(f"<main><h1>Library</h1>{SECTION * 5}{BAD_IMAGE}<p style='color: #999'>Pale</p><input></main>")


async def time_cold_audit(playwright: Playwright, executable: str, url: str) -> tuple[float, int]:
    start = time.perf_counter()
    browser = await playwright.chromium.launch(executable_path=executable)
    results = await run_stock_axe(await browser.new_page(), url, DEFAULT_VIEWPORTS[1], STANDARD_TAGS["wcag22aa"])
    seconds = time.perf_counter() - start
    await browser.close()
    return seconds, len(results["violations"])


async def time_warm_audit(server: Server, url: str) -> tuple[float, int]:
    start = time.perf_counter()
    report = await server.call_tool("analyze", url=url)
    return time.perf_counter() - start, report["totals"]["total"]


async def main() -> bool:
    site, executable = Site({"/": PAGE}), find_browser(load_settings().cwac_browser)
    runs: dict[str, list[tuple[float, int]]] = {"launch and stock axe": [], "warm analyze": [], "with no pause": []}
    with tempfile.TemporaryDirectory() as directory:
        async with async_playwright() as playwright, start_stdio_server(directory) as server:
            await time_warm_audit(server, site.url)
            for _ in range(ROUNDS):
                await asyncio.sleep(PAUSE_SECONDS)
                runs["launch and stock axe"].append(await time_cold_audit(playwright, executable, site.url))
                await asyncio.sleep(PAUSE_SECONDS)
                runs["warm analyze"].append(await time_warm_audit(server, site.url))
                runs["with no pause"].append(await time_warm_audit(server, site.url))
    site.close()
    if len({count for results in runs.values() for _, count in results}) != 1:
        sys.exit("The two sides did not find the same number of issues.")
    medians = {name: median(seconds for seconds, _ in results) for name, results in runs.items()}
    for name, seconds in medians.items():
        print(f"{name:22}{seconds * 1000:6.0f} ms {seconds / medians['launch and stock axe']:6.2f}")
    print(f"Medians of {ROUNDS}. The target for warm analyze is {TARGET}.")
    return medians["warm analyze"] <= TARGET * medians["launch and stock axe"]


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
