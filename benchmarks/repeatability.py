"""Checks that repeated scans of a script-rendered site give the same findings, on an idle machine and a busy one.

python -m benchmarks.repeatability [--scans 10] [--pages 30]
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import pandas

from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.results import formats
from tests.support.loading import (
    ARTICLE,
    HEADER,
    LATE_CONTENT,
    LATE_FAILURES,
    NO_ANSWER,
    TIME_SLICING,
    serve_websocket,
)
from tests.support.mcp import start_stdio_server
from tests.support.sites import Reply, Site, build_page

SPACER = "<div style='height: 3000px'></div>"
FADE = """requestAnimationFrame(function step(time) {
    app.lastChild.style.opacity = .5 - Math.cos(time / 300) / 2;
    requestAnimationFrame(step);
})"""
RENDERERS = (
    ("Loading…", "fetch('/data').then(render)"),
    ("<progress aria-label='Loading'></progress>", "import('/view.js').then(render)"),
    (ARTICLE, TIME_SLICING),
    ("Loading…", "new WebSocket(`ws://${location.host}/live`).onmessage = render"),
    ("Loading…", "new Worker('/worker.js').onmessage = render"),
    (ARTICLE, "onload = () => setTimeout(render, 2000)"),
    (f"{SPACER}<p id='end'>End</p>", "new IntersectionObserver(([e]) => e.isIntersecting && render()).observe(end)"),
    (ARTICLE, "addEventListener('mousemove', () => import('/view.js').then(render), { once: true })"),
    (ARTICLE, "render(); app.style.opacity = 0; setTimeout(() => app.style.opacity = 1, 4000); fetch('/poll')"),
    (ARTICLE, f"render(); {FADE}"),
)
"""The content that a page starts with, and the script that replaces it. The pages use them in turn."""

type Findings = Counter[tuple[str, str, str]]
"""The page's path, the viewport, and a failed rule or the code of a coverage gap."""


def build_routes(page_count: int) -> dict[str, Any]:
    """Return a site of `page_count` pages. Only the rendered content has failures, and links to the other pages."""
    routes: dict[str, Any] = {
        "/data": Reply(delay=3),
        "/view.js": Reply(delay=2, headers={"Cache-Control": "no-store"}),
        "/live": serve_websocket(2),
        "/worker.js": "setTimeout(() => postMessage(1), 2000)",
        "/poll": NO_ANSWER,
    }
    paths = ["/", *(f"/topic-{index}" for index in range(1, page_count))]
    links = "".join(f"<p><a href='{path}'>Topic {index}</a></p>" for index, path in enumerate(paths))
    for index, path in enumerate(paths):
        content, script = RENDERERS[index % len(RENDERERS)]
        rendered = f"{LATE_CONTENT}{links}<p>The text of topic {index}</p>"
        render = f"const render = () => {{ app.innerHTML = `{rendered}`; }};"
        body = f"{HEADER}<main><div id='app'>{content}</div></main><script>{render}{script}</script>"
        routes[path] = build_page(body, title=f"Topic {index}")
    return routes


def _run_busy_loop() -> None:
    while True:
        pass


@contextmanager
def load_cores(process_count: int) -> Iterator[None]:
    """Keep `process_count` processes busy during the block."""
    processes = [multiprocessing.Process(target=_run_busy_loop, daemon=True) for _ in range(process_count)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.join()


def _read_findings(directory: Path, table: formats.Table, column: str) -> Findings:
    if not (directory / table.file_name).exists():
        return Counter()
    rows = pandas.read_csv(directory / table.file_name, encoding=formats.ENCODING, dtype=str).dropna(subset=column)
    if "num_issues" in rows:
        rows = rows[rows["num_issues"] != "0"]
    paths = [urlsplit(url).path for url in rows["url"]]
    return Counter(zip(paths, rows["viewport_size"], rows[column], strict=True))


async def scan_site(url: str, page_count: int) -> Findings:
    """Scan `page_count` pages from `url` through MCP, with the default audits and viewports."""
    with tempfile.TemporaryDirectory() as output_directory:
        async with start_stdio_server(output_directory, log_file=Path(os.devnull)) as server:
            # One more than the site has, for the dead link in the rendered content.
            status = await server.run_scan(urls=[url], engine="playwright", max_links_per_domain=page_count + 1)
        directory = Path(status["results_dir"])
        return _read_findings(directory, formats.AXE, "id") + _read_findings(
            directory, formats.COVERAGE_GAPS, "reason_code"
        )


async def check_repeatability(scan_count: int, page_count: int) -> bool:
    """Return whether each of `scan_count` scans finds exactly the expected failures. Half run under CPU load."""
    routes = build_routes(page_count)
    paths = [path for path in routes if path == "/" or path.startswith("/topic-")]
    viewports = [viewport.size_text for viewport in DEFAULT_VIEWPORTS]
    expected = Counter((path, viewport, rule) for path in paths for viewport in viewports for rule in LATE_FAILURES)
    is_repeatable = True
    with closing(Site(routes)) as site:
        for index in range(scan_count):
            busy_core_count = (os.process_cpu_count() or 1) if index % 2 else 0
            started_at = time.monotonic()
            with load_cores(busy_core_count):
                findings = await scan_site(site.url, page_count)
            missing, extra = expected - findings, findings - expected
            print(
                f"Scan {index + 1}, {busy_core_count} cores loaded: {time.monotonic() - started_at:.0f} s, "
                f"{findings.total()} findings, missing {sorted(missing)}, extra {sorted(extra)}",
                flush=True,
            )
            is_repeatable &= findings == expected
    return is_repeatable


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=10)
    parser.add_argument("--pages", type=int, default=30)
    arguments = parser.parse_args()
    raise SystemExit(0 if anyio.run(check_repeatability, arguments.scans, arguments.pages) else 1)
