"""Monitoring a scan through MCP and through its process."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
import psutil

from tests.support.engine import read_all_rows
from tests.support.mcp import Server


class CheckFailedError(Exception):
    """A check failed."""


@dataclass
class MonitoredScan:
    server: Server
    status: dict[str, Any]
    status_seconds: list[float] = field(default_factory=list)

    @classmethod
    async def start(cls, server: Server, urls: list[str], pages: int) -> MonitoredScan:
        return cls(
            server, await server.call_tool("cwac_scan", urls=urls, max_links_per_domain=pages, engine="playwright")
        )

    @property
    def directory(self) -> Path:
        return Path(self.status["results_dir"])

    @property
    def process(self) -> psutil.Process:
        return psutil.Process(json.loads((self.directory / "state.json").read_bytes())["pid"])

    async def poll_page_count(self, interval_seconds: float = 0.1) -> AsyncIterator[int]:
        """Yield the number of audited pages every `interval_seconds` while the scan runs."""
        while True:
            start = time.perf_counter()
            self.status = await self.server.call_tool("cwac_scan_status", scan_id=self.status["scan_id"])
            self.status_seconds.append(time.perf_counter() - start)
            if self.status["status"] != "running":
                return
            yield self.status["pages_audited"]
            await anyio.sleep(interval_seconds)

    async def wait_for_pages(self, pages: int) -> None:
        async for audited in self.poll_page_count():
            if audited >= pages:
                return
        raise CheckFailedError(
            f"The scan ended {self.status['status']} before {pages} pages: {self.status.get('error')}"
        )

    async def wait_until_finished(self, expected: str = "complete") -> MonitoredScan:
        self.status = await self.server.wait_for_scan(self.status["scan_id"])
        require(
            self.status["status"] == expected, f"The scan ended {self.status['status']}: {self.status.get('error')}"
        )
        return self

    async def resume(self) -> None:
        self.status = await self.server.call_tool("cwac_resume_scan", scan_id=self.status["scan_id"])


def require(condition: object, message: str) -> None:
    if not condition:
        raise CheckFailedError(message)


def require_same_rows(one: MonitoredScan, other: MonitoredScan) -> str:
    ours, theirs = read_all_rows(one.directory), read_all_rows(other.directory)
    differing = sorted(name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name))
    require(not differing, f"The rows differ in {', '.join(differing)}")
    return f"the same {sum(rows.total() for rows in ours.values()):,} rows in {len(ours)} files"


def list_process_tree(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def measure_memory(process: psutil.Process) -> int:
    """Return the PSS of `process` and its descendants, in bytes."""
    total = 0
    for member in list_process_tree(process):
        with suppress(psutil.Error):
            total += member.memory_full_info().pss
    return total
