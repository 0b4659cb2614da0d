"""Compare our axe failures and review items with stock axe's, in the same tab and on the same rendered page.

python -m benchmarks.equality corpus [--sites a,b] [--max-pages N]   the production corpus (CWAC_CORPUS_DIR)
python -m benchmarks.equality generated [--seeds N]                  generated pages with frames, and random boxes
python -m benchmarks.equality act                                    every W3C ACT example (ACT_PATH)
python -m benchmarks.equality urls FILE                              the loopback URLs in FILE, one to a line

Each page is compared at both viewports. A corpus page is compared again with an iframe added. The exit code is 1 if
a page differs in a way that docs/audits.md does not list, or if stock axe does not finish.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import anyio
from playwright.async_api import Error as PlaywrightError

from benchmarks.act.cases import find_act_checkout, load_cases, serve_cases
from benchmarks.corpus import RunningSite, serve_corpus
from benchmarks.offline import OfflineSpec, audit_offline
from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.actions import load_first_page, run_actions
from cwac_mcp.browser.pool import open_browser_pool
from cwac_mcp.browser.session import Session
from cwac_mcp.browser.tab import Tab
from cwac_mcp.config.settings import load_settings
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions, Viewport
from cwac_mcp.security.credentials import Credentials
from tests.audits.test_axe_generated import RULE_SETS
from tests.audits.test_axe_sieve import build_random_boxes
from tests.support.generated_pages import PageGenerator
from tests.support.sites import BAD_IMAGE, Site, build_page
from tests.support.stock_axe import compare_with_stock_axe

MAX_ATTEMPTS = 5
"""A page that changes between the two runs differs by chance. A bug differs in every attempt."""
FRAME_HTML = build_page(f"<h1>Frame</h1><h4>Section</h4><ul><div>One</div><div>Two</div></ul>{BAD_IMAGE}")
ADD_FRAME = """(srcdoc) => new Promise((onload) =>
  document.body.append(Object.assign(document.createElement("iframe"), { title: "Added", srcdoc, onload }))
).then(() => {})"""
LOG_OUT_URL = re.compile(r"log-?out", re.I)
FAILURE_KEYS = ("comparisons that differ", "comparisons not finished")


async def compare_tab(tab: Tab, options: AuditOptions, label: str, totals: Counter[str]) -> None:
    """Compare the page in `tab`, add the outcome to `totals`, and print each difference under `label`."""
    for attempt_index in range(MAX_ATTEMPTS):
        await anyio.sleep(attempt_index * 2)  # An animated counter, for example, stops.
        try:
            comparison = await compare_with_stock_axe(tab, options)
        except (TimeoutError, PlaywrightError) as error:
            print(f"{label}: stock axe did not finish: {error!r:.300}")
            totals["comparisons not finished"] += 1
            tab.is_broken = True
            return
        if is_equal := not (comparison.only_ours or comparison.only_stock):
            break
    totals["comparisons that are equal" if is_equal else "comparisons that differ"] += 1
    for key in comparison.equal.elements():
        totals["equal failures" if key.outcome == "violations" else "equal review items"] += 1
    totals["contrast review items proved to pass"] += comparison.proved_passes.total()
    totals["gaps"] += len(comparison.gaps)
    for side, keys in (("ours", comparison.only_ours), ("stock", comparison.only_stock)):
        for key in keys:
            print(f"{label}: only {side}: {key}", flush=True)


async def compare_page(session: Session, job: PageJob, totals: Counter[str], *, add_frame: bool = False) -> PageResult:
    """Compare the page of `job` after a fresh load at each viewport, and return the last page result."""

    async def compare_loaded_page(tab: Tab) -> None:
        label = f"{job.url} at {viewport.size_text}"
        await compare_tab(tab, job.options, label, totals)
        if add_frame and not tab.is_broken:
            await tab.page.evaluate(ADD_FRAME, FRAME_HTML)
            await compare_tab(tab, job.options, f"{label} with a frame", totals)
        compared_viewports.append(viewport)

    compared_viewports: list[Viewport] = []
    for viewport in DEFAULT_VIEWPORTS:
        result = await run_page_job(session, job.model_copy(update={"viewports": (viewport,)}), compare_loaded_page)
        if result.outcome != "audited":
            print(f"{job.url}: {result.outcome}: {result.reason}")
            totals["comparisons not finished" if result.failure_code == "audit_failed" else "pages not audited"] += 1
            return result
        if viewport not in compared_viewports:
            print(f"{job.url} at {viewport.size_text}: the page navigated during the comparison")
            totals["comparisons not finished"] += 1
    totals["pages"] += 1
    return result


async def compare_site(site: RunningSite, options: AuditOptions, max_pages: int, totals: Counter[str]) -> None:
    """Compare up to `max_pages` pages of `site`, breadth first, and as many again after its login if it has one."""
    async with open_browser_pool(load_settings()) as pool:
        for login in [None, *([Credentials.model_validate(site.login)] if site.login else [])]:
            async with pool.open_session(OfflineSpec(site_url=site.url)) as session:
                urls, page_limit = [site.url], totals["pages"] + max_pages
                if login:
                    async with session.borrow_tab() as tab:
                        await load_first_page(tab, login.url, DEFAULT_VIEWPORTS[1], 30_000)
                        await run_actions(tab, login.before, 30_000)
                        await tab.wait_until_rendered()
                        urls = [tab.page.url]
                for url in urls:
                    job = PageJob(url=url, audits=(), options=options, origins=(site.origin,))
                    result = await compare_page(session, job, totals, add_frame=True)
                    if totals["pages"] >= page_limit:
                        break
                    links = (link for link in result.links if link.startswith(site.url) and link not in urls)
                    urls += [link for link in links if not LOG_OUT_URL.search(link)]


def compare_urls(urls: Sequence[str], options: AuditOptions, totals: Counter[str]) -> None:
    jobs = [PageJob(url=url, audits=(), options=options) for url in urls]
    anyio.run(audit_offline, jobs, 1, partial(compare_page, totals=totals))


def compare_generated_pages(seed_count: int, options: AuditOptions, totals: Counter[str]) -> None:
    with closing(Site({})) as site, closing(Site({}, host="127.0.0.2")) as other_site:
        seeds = range(100, 100 + seed_count)
        urls = [PageGenerator(seed, site, other_site).add_page(seed % 4) for seed in seeds]
        boxes = {f"/boxes/{seed}": build_page(build_random_boxes(seed)) for seed in seeds[::5]}
        site.routes |= boxes
        compare_urls(urls + [site.origin + path for path in boxes], options, totals)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", choices=["corpus", "generated", "act", "urls"])
    parser.add_argument("file", nargs="?", type=Path, default="urls.txt")
    parser.add_argument("--all-rules", action="store_true", help="use WCAG 2.2 AAA and best practices")
    parser.add_argument("--sites", type=lambda text: text.split(","), help="comma-separated names (default: all)")
    parser.add_argument("--max-pages", type=int, default=50, help="for each site, and again for its login")
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    options = RULE_SETS[arguments.all_rules]
    totals: Counter[str] = Counter()
    match arguments.pages:
        case "corpus":
            with serve_corpus(arguments.sites) as sites:
                for name, site in sites.items():
                    site_totals: Counter[str] = Counter()
                    anyio.run(compare_site, site, options, arguments.max_pages, site_totals)
                    print(name, dict(site_totals), flush=True)
                    totals += site_totals
        case "generated":
            compare_generated_pages(arguments.seeds, options, totals)
        case "act":
            checkout = find_act_checkout() or parser.error("set ACT_PATH to a checkout of w3c/wcag-act-rules")
            with serve_cases(checkout) as origin:
                compare_urls([origin + case.path for case in load_cases(checkout)], options, totals)
        case "urls":
            compare_urls(arguments.file.read_text().split(), options, totals)
    print("total", dict(totals))
    return int(any(totals[key] for key in FAILURE_KEYS))


if __name__ == "__main__":
    sys.exit(main())
