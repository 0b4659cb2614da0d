"""Sample the failures on directories of real pages, for labelling: python -m benchmarks.precision --help"""

import argparse
import csv
import json
import random
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import islice
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

import anyio

from benchmarks.offline import OfflineSpec, audit_offline, serve_directory
from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.audits.zoom import MEASURE, NARROW, ZOOMED
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.pool import open_browser_pool
from cwac_mcp.config.settings import load_settings
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.finding import Finding
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.plan import AuditOptions, Viewport

POINT = Script(Path(__file__).with_name("point.js"), dependencies=(MEASURE,))
COLUMNS = ("number", "site", "page", "viewport", "rule", "target", "html", "evidence", "label", "reason", "labelled_by")


@dataclass
class SampledFinding:
    site: str
    page: str
    job: PageJob
    viewport: Viewport
    finding: Finding

    def build_row(self, number: int) -> list[object]:
        element, evidence = self.finding.element, json.dumps(self.finding.evidence, ensure_ascii=False)
        location = [self.site, self.page, self.viewport.width]
        return [number, *location, self.finding.rule.id, element.target, " ".join(element.html.split())[:100], evidence]


class StyleSheetParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.hrefs: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "link" and (attributes.get("rel") or "").lower() == "stylesheet":
            self.hrefs.append(attributes.get("href") or "")


def has_style_sheets(site: Path, page: str) -> bool:
    """Return whether `page` links at least one style sheet, and all of them are in the directory `site`."""
    sheets = StyleSheetParser()
    sheets.feed((site / page).read_text(errors="replace"))
    urls = [urlsplit(urljoin(f"/{page}", href)) for href in sheets.hrefs]
    return bool(urls) and all(not to.netloc and (site / unquote(to.path).lstrip("/")).is_file() for to in urls)


def sample_pages(site: Path, count: int, rng: random.Random) -> list[str]:
    files = sorted(file.relative_to(site).as_posix() for file in site.rglob("*.html") if file.is_file())
    rng.shuffle(files)
    return list(islice((page for page in files if has_style_sheets(site, page)), count))


def sample_findings(candidates: list[SampledFinding], size: int, rng: random.Random) -> list[SampledFinding]:
    """Return `size` of `candidates`, distinct in site, rule and HTML. No rule or site makes up more than a fifth."""
    distinct = list({(one.site, one.finding.rule.id, one.finding.element.html): one for one in candidates}.values())
    rng.shuffle(distinct)
    counts: Counter[str] = Counter()
    sample: list[SampledFinding] = []
    for one in distinct:
        groups = (one.finding.rule.id, one.site)
        if len(sample) < size and all(counts[group] < size // 5 for group in groups):
            counts.update(groups)
            sample.append(one)
    return sample


async def capture_screenshots(sample: list[SampledFinding], directory: Path) -> None:
    """Write to `directory` a screenshot of each element of `sample`, at the size and spacing at which it failed."""
    spec = OfflineSpec(site_url="http://127.0.0.1/")
    async with open_browser_pool(load_settings()) as pool, pool.open_session(spec) as session:
        for number, one in enumerate(sample, 1):
            kind = one.finding.rule.id.partition("-")[0]
            with suppress(PageError):
                async with session.borrow_tab() as tab:
                    await PageAuditor(tab, one.job, PageResult("", "", "audited")).load_page(one.viewport)
                    await tab.resize({"zoom": ZOOMED, "reflow": NARROW}.get(kind, one.viewport))
                    await tab.call(POINT, "cwac.point", one.finding.element.target, kind == "spacing")
                    (directory / f"{number}.png").write_bytes(await tab.capture_screenshot())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.precision")
    parser.add_argument("sites", nargs="+", type=Path, help="directories, each one site with HTML files anywhere in it")
    parser.add_argument("--audit", nargs="+", required=True)
    parser.add_argument("--pages", type=int, default=10, help="random pages from each site, of those with their styles")
    parser.add_argument("--size", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--out", type=Path, required=True, help="a new directory for sample.csv, all.csv and screenshots"
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    rng = random.Random(args.seed)
    with ExitStack() as servers:
        pages = []
        for site in args.sites:
            origin = servers.enter_context(serve_directory(site))
            for page in sample_pages(site, args.pages, rng):
                options = AuditOptions(standard="wcag22aa")
                pages.append(
                    (site.name, page, PageJob(url=f"{origin}/{quote(page)}", audits=args.audit, options=options))
                )
        results = anyio.run(audit_offline, [job for *_, job in pages])
        all_findings = [
            SampledFinding(*page, report.viewport, finding)
            for page, result in zip(pages, results, strict=True)
            for report in result.reports
            for finding in report.result.findings
        ]
        failures = [one for one in all_findings if one.finding.is_failure]
        sample = sample_findings(failures, args.size, rng)
        anyio.run(capture_screenshots, sample, args.out)
    for name, findings in (("sample.csv", sample), ("all.csv", failures)):
        with (args.out / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([COLUMNS, *(one.build_row(number) for number, one in enumerate(findings, 1))])
    for (_, _, job), result in zip(pages, results, strict=True):
        for error in filter(None, [result.reason, *(r.result.gaps[0] for r in result.reports if not r.ran)]):
            print("Not audited:", job.url, error)
    print(f"{sum(result.outcome == 'audited' for result in results)} pages audited")
    print("Failures:", dict(Counter(one.finding.rule.id for one in failures).most_common()))
    print(
        "Review items:",
        dict(Counter(one.finding.rule.id for one in all_findings if one.finding.question).most_common()),
    )


if __name__ == "__main__":
    main()
