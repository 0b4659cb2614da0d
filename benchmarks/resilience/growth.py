"""The time and memory of a scan as it grows."""

from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import anyio
import psutil

from benchmarks.resilience.monitor import MonitoredScan, list_process_tree, measure_memory, require
from benchmarks.resilience.web import FAULTY_KINDS, serve_sites
from tests.support.cluster import Cluster
from tests.support.engine import read_rows
from tests.support.mcp import start_stdio_server

PAGES_PER_SITE = 21
"""With one site in twenty faulty, that is twenty pages for each site."""
TIMEOUT_MS = 10_000
TOLERANCE = 1.2


@dataclass
class ResourceUsage:
    pages: int
    seconds_per_page: float
    memory: list[int]
    status_seconds: float


async def _measure_scan(output_directory: Path, kinds: list[str], pages: int, resources: int = 0) -> ResourceUsage:
    async with (
        serve_sites(kinds, resources) as urls,
        start_stdio_server(output_directory, BROWSER_TIMEOUT_MS=TIMEOUT_MS) as server,
    ):
        scan = await MonitoredScan.start(server, urls, pages)
        process = scan.process
        memory = [
            await anyio.to_thread.run_sync(measure_memory, process)
            async for _ in scan.poll_page_count(interval_seconds=1)
        ]
        await scan.wait_until_finished()
    outcomes = read_rows(scan.directory / "page_outcomes.csv")
    audited = [row["url"] for row in outcomes if row["outcome"] == "audited"]
    require({row["base_url"] for row in outcomes} == set(urls), "A site has no outcome")
    require(all(row["reason"] or row["outcome"] == "audited" for row in outcomes), "An outcome has no reason")
    require(len({row["url"] for row in outcomes}) == len(outcomes), "A URL has two outcomes")
    require(
        len(audited) == sum(pages if kind == "healthy" else 1 for kind in kinds), f"{len(audited)} pages were audited"
    )
    return ResourceUsage(
        len(audited), scan.status["elapsed_seconds"] / len(audited), memory, median(scan.status_seconds)
    )


async def check_soak(output_directory: Path, site_count: int) -> str:
    """Compare scans of `site_count` sites and of a tenth as many. One site in twenty hangs, fails or blocks."""
    small, large = [
        await _measure_scan(
            output_directory,
            [FAULTY_KINDS[n // 20 % 3] if n % 20 == 1 else "healthy" for n in range(count)],
            PAGES_PER_SITE,
        )
        for count in (site_count // 10, site_count)
    ]
    figures = {
        "ms for each page": [cost.seconds_per_page * 1000 for cost in (small, large)],
        "peak MB": [max(cost.memory) / 1e6 for cost in (small, large)],
        "ms for a status call": [cost.status_seconds * 1000 for cost in (small, large)],
    }
    lines = [f"{'pages':22}{small.pages:10,}{large.pages:10,}"]
    lines += [f"{name:22}{few:10.1f}{many:10.1f}{many / few:8.2f}x" for name, (few, many) in figures.items()]
    require(all(many <= few * TOLERANCE for few, many in figures.values()), "\n".join([*lines, "It grew by over 20%"]))
    return "\n".join(lines)


async def check_memory(output_directory: Path, pages: int) -> str:
    """Check that memory levels off over `pages` pages of one site, each with 50 small resources."""
    samples = (await _measure_scan(output_directory, ["healthy"], pages, resources=50)).memory
    fifths = [mean(samples[len(samples) * n // 5 : len(samples) * (n + 1) // 5]) / 1e6 for n in range(5)]
    line = f"Mean MB in each fifth of {pages} pages: {[round(size) for size in fifths]}. Peak: {max(samples) / 1e6:.0f}"
    require(fifths[-1] <= max(fifths[1:3]) * TOLERANCE, f"{line}. It does not level off")
    return line


async def check_coordinator(output_directory: Path, pages: int) -> str:
    """Measure the CPU time for each page of a cluster scan, excluding its start and end."""

    def sum_cpu_seconds(processes: list[psutil.Process]) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in processes)

    with Cluster(output_directory) as cluster:
        worker = cluster.add_worker()
        async with (
            serve_sites(["healthy"] * 2) as urls,
            start_stdio_server(output_directory, CWAC_CLUSTER=cluster.address) as server,
        ):
            scan, marks = await MonitoredScan.start(server, urls, pages // 2), []
            for mark in (pages // 10, pages * 8 // 10):
                await scan.wait_for_pages(mark)
                parts = ([scan.process], [cluster.scheduler], list_process_tree(worker))
                marks.append([scan.status["pages_audited"], *map(sum_cpu_seconds, parts)])
            await scan.wait_until_finished()
    done, *seconds = (after - before for before, after in zip(*marks, strict=True))
    own, scheduler, page = (1000 * part / done for part in seconds)
    return (
        f"CPU ms for each page: coordinator {own:.1f}, scheduler {scheduler:.1f}, worker {page:.0f}. "
        f"By that estimate one scan keeps {page / max(own, scheduler):.0f} worker cores busy."
    )
