"""Fault injection: a scan with an injected fault must write the same rows as one without."""

import random
import subprocess
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from benchmarks.resilience.monitor import MonitoredScan, list_process_tree, require, require_same_rows
from benchmarks.resilience.web import run_servers, serve_sites
from tests.support.cluster import Cluster
from tests.support.mcp import start_stdio_server
from tests.support.processes import kill_network_processes, suspend_processes

HEALTHY_SITES = ["healthy"] * 4
DISK_SIZE = "24m"
OUTAGE_SECONDS = 120
OUTAGE_PAGES_PER_SITE = 2
OUTAGE_MIN_PAGE_COUNT = 40
SUSPENSION_SECONDS = 40


async def check_kills(output_directory: Path, times: int) -> str:
    """Kill and resume a scan `times` times: a fifth at start-up, the rest after a commit, half with the browser."""
    rng, pages, scan_processes = random.Random(1), 2 * times, []
    async with serve_sites(HEALTHY_SITES) as urls, start_stdio_server(output_directory) as server:
        reference = await (await MonitoredScan.start(server, urls, pages)).wait_until_finished()
        scan, page_counts = await MonitoredScan.start(server, urls, pages), []
        for _ in range(times):
            if rng.random() < 0.8:
                await scan.wait_for_pages(scan.status["pages_audited"] + 1)
            await anyio.sleep(rng.random() * 0.6)
            processes = list_process_tree(scan.process)
            for process in processes[: rng.choice([1, None])]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            scan_processes += processes
            page_counts.append((await scan.wait_until_finished("interrupted")).status["pages_audited"])
            await scan.resume()
        await scan.wait_until_finished()
    leaked = [
        process for process in scan_processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    ]
    require(not leaked, f"Processes are still running: {leaked}")
    return f"Killed {times} times, at pages {page_counts}: {require_same_rows(scan, reference)}"


async def check_outage(output_directory: Path, site_count: int) -> str:
    """Stop every server for OUTAGE_SECONDS once a third of the pages are audited."""
    page_count = max(OUTAGE_PAGES_PER_SITE, OUTAGE_MIN_PAGE_COUNT // site_count)
    async with run_servers(["healthy"] * site_count) as servers, start_stdio_server(output_directory) as server:
        reference = await (await MonitoredScan.start(server, servers.urls, page_count)).wait_until_finished()
        scan = await MonitoredScan.start(server, servers.urls, page_count)
        await scan.wait_for_pages(site_count * page_count // 3)
        stopped_at = scan.status["pages_audited"]
        servers.stop()
        await anyio.sleep(OUTAGE_SECONDS)
        await servers.start()
        await scan.wait_until_finished()
    extra_seconds = scan.status["elapsed_seconds"] - reference.status["elapsed_seconds"]
    return (
        f"{site_count} sites were down for {OUTAGE_SECONDS} s from page {stopped_at}, and the scan took "
        f"{extra_seconds:.0f} s longer: {require_same_rows(scan, reference)}"
    )


async def check_suspension(output_directory: Path, page_count: int) -> str:
    """Stop the scan's processes for SUSPENSION_SECONDS, and later kill Chromium's network process."""
    async with serve_sites(HEALTHY_SITES) as urls, start_stdio_server(output_directory) as server:
        reference = await (await MonitoredScan.start(server, urls, page_count)).wait_until_finished()
        scan = await MonitoredScan.start(server, urls, page_count)
        await scan.wait_for_pages(page_count)
        with suspend_processes(list_process_tree(scan.process)):
            await anyio.sleep(SUSPENSION_SECONDS)
        await scan.wait_for_pages(2 * page_count)
        require(kill_network_processes(list_process_tree(scan.process)), "The scan's browser has no network process")
        await scan.wait_until_finished()
    return f"Suspended for {SUSPENSION_SECONDS} s, and lost its network process: {require_same_rows(scan, reference)}"


async def check_full_disk(output_directory: Path, pages: int) -> str:
    """Fill the disk during a scan, and resume it. The tmpfs needs a private mount namespace."""
    small = output_directory / "small"
    small.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE}", "tmpfs", small], check=True)
    try:
        async with serve_sites(HEALTHY_SITES) as urls, start_stdio_server(small) as server:
            reference = await (await MonitoredScan.start(server, urls, pages)).wait_until_finished()
            scan = await MonitoredScan.start(server, urls, pages)
            await scan.wait_for_pages(pages)
            with suppress(OSError), (small / "filler").open("wb", buffering=0) as filler:
                while True:
                    filler.write(bytes(4096))
            stopped = (await scan.wait_until_finished("interrupted")).status
            require("disk is full" in stopped["error"], f"It stopped with: {stopped['error']}")
            (small / "filler").unlink()
            await scan.resume()
            await scan.wait_until_finished()
        return f"The disk filled at page {stopped['pages_audited']}: {require_same_rows(scan, reference)}"
    finally:
        subprocess.run(["umount", "--lazy", small], check=True)


async def check_cluster(output_directory: Path, pages: int) -> str:
    async with serve_sites(HEALTHY_SITES) as urls:
        async with start_stdio_server(output_directory) as server:
            local = await (await MonitoredScan.start(server, urls, pages)).wait_until_finished()
        with Cluster(output_directory) as workers:
            killed_worker, _ = workers.add_worker(), workers.add_worker()
            async with start_stdio_server(output_directory, CWAC_CLUSTER=workers.address) as server:
                scan = await MonitoredScan.start(server, urls, pages)
                await scan.wait_for_pages(pages)
                require(killed_worker.children(), "The worker that is to be killed has no browser")
                killed_worker.kill()
                await scan.wait_until_finished()
    return f"Two workers, one killed after {pages} of {4 * pages} pages: {require_same_rows(scan, local)}"
