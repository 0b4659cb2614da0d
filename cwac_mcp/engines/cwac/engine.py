"""Runs a scan on CWAC: writes its inputs, launches it, copies its results page by page and removes its files."""

import json
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import asdict, dataclass
from itertools import chain

import anyio
from anyio.to_thread import run_sync

from cwac_mcp.browser.executables import is_root
from cwac_mcp.engines.cwac.checkout import Checkout, require_support
from cwac_mcp.engines.cwac.collector import LineTail, ResultCollector
from cwac_mcp.engines.cwac.config import write_inputs
from cwac_mcp.engines.cwac.egress import build_environment, build_proxy_flags, group_by_address_policy
from cwac_mcp.engines.cwac.log_parser import MAX_MESSAGE_LENGTH, find_exit_cause
from cwac_mcp.engines.cwac.quirks import record_cwac_rules
from cwac_mcp.engines.cwac.retry import reopen_retryable_sites
from cwac_mcp.engines.cwac.store import ResultStore
from cwac_mcp.engines.cwac.workspace import LOG_FILE, TOKEN_VARIABLE, Workspace, remove_stale_workspaces
from cwac_mcp.engines.interface import ScanRun
from cwac_mcp.model.credential_patterns import redact_credentials
from cwac_mcp.model.errors import ScanFailedError
from cwac_mcp.model.plan import Site
from cwac_mcp.security.egress_proxy import EgressProxy

POLL_SECONDS = 0.25
EXIT_TIMEOUT_SECONDS = 5
"""How long CWAC may run after its last site. We do not use its final output, and a thread can hang there."""
IDLE_TIMEOUT_FACTOR = 20
"""CWAC counts as hung when its log has not grown for this many page timeouts."""
MIN_IDLE_TIMEOUT_SECONDS = 300


async def run_scan(run: ScanRun) -> None:
    """Scan the remaining sites of `run`, with one launch of CWAC for each address policy."""
    checkout = await run_sync(require_support, run.plan, run.settings)
    await run_sync(remove_stale_workspaces, run.directory)
    await reopen_retryable_sites(run)
    store = await run_sync(ResultStore, run.directory, run.plan)
    await run_sync(record_cwac_rules, run.directory, run.plan, checkout.path)
    run.on_progress(store.get_progress())
    for policy, sites in await group_by_address_policy(store.list_remaining_sites()):
        store.start_launch()
        async with _open_workspace(run, checkout) as workspace:
            with closing(EgressProxy(policy)) as proxy:
                await _CwacProcess(run, checkout, workspace, store, sites, proxy).run_to_completion()
    await run_sync(store.write_template_aware)
    if not store.get_progress().pages_audited:
        raise ScanFailedError(f"CWAC audited no page. {store.first_failure}. Its log is {run.directory / LOG_FILE}.")


@asynccontextmanager
async def _open_workspace(run: ScanRun, checkout: Checkout) -> AsyncIterator[Workspace]:
    workspace = Workspace.create_record(run.directory, checkout.path, run.plan.audit_name, run.scan_id)
    # In its own session, the watcher outlives a kill of the scan's whole process group.
    command = [sys.executable, "-P", "-m", Workspace.__module__, json.dumps(asdict(workspace))]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    ) as watcher:
        try:
            yield workspace
        finally:
            with anyio.CancelScope(shield=True):
                await run_sync(workspace.remove)
            watcher.kill()


@dataclass
class _CwacProcess:
    """One launch of CWAC, for the `sites` that share the address policy of `proxy`."""

    run: ScanRun
    checkout: Checkout
    workspace: Workspace
    store: ResultStore
    sites: Sequence[Site]
    proxy: EgressProxy

    def __post_init__(self) -> None:
        self._timeout = max(1, round(self.run.settings.browser_timeout_ms / 1000))
        self._output = LineTail(self.workspace.temp_directory / "output.txt")
        self._last_lines: deque[str] = deque(maxlen=100)
        self._collector: ResultCollector | None = None

    async def run_to_completion(self) -> None:
        """Run CWAC until it has finished every site. Raises ScanFailedError if it exits or hangs before that."""
        with self._start_process(await self.proxy.start()) as process:
            try:
                timed_out = await self._wait_for_exit(process)
                exit_code = process.poll()
            finally:
                process.kill()
        self._copy_results(has_exited=exit_code == 0)
        collector = self._collector
        if collector and not collector.unfinished_sites:
            return
        cause = collector.log.last_error.message if timed_out and collector else find_exit_cause(list(self._last_lines))
        event = "stopped responding" if timed_out else f"ended with exit code {exit_code}"
        raise ScanFailedError(
            f"CWAC {event} before it had finished: {redact_credentials(cause) or 'it gave no cause'}. "
            'Resume the scan to continue with the remaining sites, or use engine "playwright".'
        )

    def _start_process(self, proxy_url: str) -> subprocess.Popen[bytes]:
        workspace = self.workspace
        workspace.temp_directory.mkdir(mode=0o700)
        flags = [*(["--no-sandbox"] if is_root() else []), *build_proxy_flags(proxy_url)]
        write_inputs(workspace, self.checkout, self.run.plan, self.sites, self._timeout, flags)
        environment = build_environment(proxy_url, workspace.temp_directory)
        environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(workspace.temp_directory))
        environment |= {TOKEN_VARIABLE: workspace.token, "PYTHONUTF8": "1"}
        environment["CHROME_EXTRA_ARGS"] = ",".join(filter(None, [os.environ.get("CHROME_EXTRA_ARGS"), *flags]))
        with self._output.path.open("wb") as output:
            return subprocess.Popen(
                [self.checkout.python, "-u", "cwac.py", workspace.config_file.name],
                cwd=self.checkout.path,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    async def _wait_for_exit(self, process: subprocess.Popen[bytes]) -> bool:
        """Copy results until `process` exits or its output stops growing. Return whether it timed out."""
        last_length, last_output_time = 0, time.monotonic()
        while process.poll() is None:
            await anyio.sleep(POLL_SECONDS)
            self._copy_results()
            collector = self._collector
            if (length := self._output.offset + (collector.log_tail.offset if collector else 0)) > last_length:
                last_length, last_output_time = length, time.monotonic()
            idle_timeout = max(MIN_IDLE_TIMEOUT_SECONDS, IDLE_TIMEOUT_FACTOR * self._timeout)
            is_finished = collector and not collector.unfinished_sites
            if time.monotonic() - last_output_time > (EXIT_TIMEOUT_SECONDS if is_finished else idle_timeout):
                return True
        return False

    def _copy_results(self, *, has_exited: bool = False) -> None:
        for line in self._output.read_text().splitlines():
            if any(map(str.isalnum, line)):
                self._last_lines.append(redact_credentials(line.strip())[:MAX_MESSAGE_LENGTH])
                self.run.log(self._last_lines[-1])
        if self._collector is None and (directory := self.workspace.find_results_directory()):
            self._collector = ResultCollector(directory, self.run.plan, self.sites, self.proxy.get_failure)
        if self._collector and any((rows := self._collector.collect_rows(has_exited=has_exited)).values()):
            for row in chain.from_iterable(rows.values()):  # `base_url` identifies a site of the plan, so it is kept.
                row.update({column: redact_credentials(cell) for column, cell in row.items() if column != "base_url"})
            self.store.add_rows(rows, self._collector.results_directory)
            self.run.on_progress(self.store.get_progress())
