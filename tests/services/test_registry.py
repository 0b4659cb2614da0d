import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pytest

from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import InvalidInputError, NotFoundError
from cwac_mcp.replies import REPLY_LIMIT, estimate_reply_size
from cwac_mcp.results.directory import ScanDirectory, UnreadableScanError, get_current_time
from cwac_mcp.services.launcher import generate_scan_id
from cwac_mcp.services.liveness import ScanQueue, create_process_lock, read_verified_state
from cwac_mcp.services.progress_writer import ProgressWriter
from cwac_mcp.services.registry import ScanRegistry
from cwac_mcp.services.scan_service import ScanService
from cwac_mcp.services.status import get_status
from tests.support.scan_directories import create_scan_directory

ONE_PAGE = {"audit_log.csv": "organisation,base_url,url,sector\nA,https://a.example/,https://a.example/,S\n"}


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def registry(tmp_path):
    return ScanRegistry(Settings(cwac_path=tmp_path / "cwac"))


def create_cwac_directory(root, name, files):
    (root / name).mkdir(parents=True)
    for file, text in ({"config.json": "{}"} | files).items():
        (root / name / file).write_text(text, encoding="utf-8-sig")
    return root / name


def build_progress_file(done, total, at=1_700_000_000):
    return {"progress.csv": f"time,iteration,total,speed,percent,elapsed,remaining\n{at},{done},{total},1,1,0h,0h\n"}


def test_get_scan_accepts_id_prefix_directory_name_or_latest(registry, output):
    with pytest.raises(NotFoundError, match="no scan 'latest'"):
        registry.get_scan("latest")
    old = create_scan_directory(output, "abc111111111", days_old=1)
    assert registry.get_scan("latest").scan_id == "abc111111111"
    create_scan_directory(output, "abc222222222")
    assert registry.get_scan("latest").scan_id == "abc222222222"
    for name in ("abc111111111", "abc1", old.path.name):
        assert registry.get_scan(name).results_dir == old.path
    with pytest.raises(InvalidInputError, match="matches 2 scans"):
        registry.get_scan("abc")
    for path in ("", "..", f"../output/{old.path.name}", str(old.path)):
        with pytest.raises(InvalidInputError, match="a path"):
            registry.get_scan(path)
    shutil.rmtree(old.path)
    with pytest.raises(NotFoundError):
        registry.get_scan("abc1")


def test_scan_is_running_only_while_lock_is_held(registry, output):
    directory = create_scan_directory(output, "abc111111111", status="running", pid=os.getpid())
    with create_process_lock(directory.path):
        assert registry.get_scan("latest").status == "running"
    with ThreadPoolExecutor(8) as executor:
        assert set(executor.map(lambda _: registry.get_scan("latest").status, range(100))) == {"interrupted"}


@pytest.mark.parametrize(("manifest", "cause"), [('{"format_version": 99}', "version 99.*Upgrade"), ("{", "damaged")])
def test_unreadable_scan_reports_cause_and_others_are_listed(registry, output, manifest, cause):
    create_scan_directory(output, "abc111111111", days_old=1)
    (create_scan_directory(output, "abc222222222").path / "manifest.json").write_text(manifest)
    for name in ("latest", "abc222222222"):
        with pytest.raises(UnreadableScanError, match=cause):
            registry.get_scan(name)
    listing = ScanService(registry, AccessPolicy()).list_scans(20, 0)
    assert ([scan.scan_id for scan in listing.scans], len(listing.unreadable)) == (["abc111111111"], 1)


@pytest.mark.parametrize(
    ("files", "status"),
    [
        (ONE_PAGE | {"axe_core_audit_template_aware.csv": ""}, "complete"),
        (ONE_PAGE | {"run.log": "INFO CWAC complete!\n"}, "complete"),
        (ONE_PAGE | build_progress_file(1, 1), "complete"),
        (ONE_PAGE | build_progress_file(1, 1) | {"run.log": "INFO Testing\n"}, "interrupted"),
        (ONE_PAGE | build_progress_file(1, 5), "interrupted"),
        (ONE_PAGE | build_progress_file(1, 5, at=time.time() + 3600), "running"),
        ({"run.log": "INFO CWAC complete!\n"}, "failed"),
        ({}, "interrupted"),
    ],
)
def test_unmanaged_scan_is_complete_only_if_cwac_finished(registry, tmp_path, files, status):
    create_cwac_directory(tmp_path / "cwac" / "results", "2023-11-14_10-00-00_theirs", files)
    scan, reply = registry.get_scan("2023-11-14"), get_status(registry.get_entry("latest"))
    assert (scan.status, scan.scan_mode, scan.audit_name, scan.plan) == (status, "cwac", "theirs", None)
    assert not scan.reports_dir.is_relative_to(tmp_path / "cwac")
    assert (reply.status, reply.pages_audited, reply.resumable) == (status, int("audit_log.csv" in files), False)


def test_list_scans_deduplicates_and_paginates_within_size_limit(registry, output, tmp_path):
    ids = [
        create_scan_directory(output, generate_scan_id(), days_old=age).read_manifest().scan_id for age in range(150)
    ]
    create_cwac_directory(tmp_path / "cwac" / "results", f"2023-11-14_10-00-00_working_{ids[0]}", ONE_PAGE)
    for root in (output, tmp_path / "cwac" / "results"):
        create_cwac_directory(root, "2001-01-01_10-00-00_copied", ONE_PAGE)
    (output / "notes.txt").touch()
    (output / "reports").mkdir()
    listed, offset = [], 0
    while offset is not None:
        page = ScanService(registry, AccessPolicy()).list_scans(1000, offset)
        assert page.total == 151
        assert estimate_reply_size(page) <= REPLY_LIMIT
        listed, offset = listed + [scan.scan_id for scan in page.scans], page.next_offset
    assert listed == [*ids, "2001-01-01_10-00-00_copied"]


def test_prune_keeps_recent_running_and_unmanaged_scans(registry, output):
    directories = [create_scan_directory(output, f"a{age:011}", days_old=age) for age in (1, 40, 50)]
    running = create_scan_directory(output, "b00000000000", days_old=60, status="running")
    unmanaged = create_cwac_directory(output, "2001-01-01_10-00-00_theirs", ONE_PAGE)
    scans = ScanService(registry, AccessPolicy())
    with create_process_lock(running.path):
        assert [entry.directory for entry in scans.select_old_scans(30, 0)] == directories[1:]
        assert all(map(scans.remove_scan, scans.select_old_scans(30, 2)))
    assert set(output.iterdir()) == {directories[0].path, directories[1].path, running.path, unmanaged}


def test_queue_is_fifo_and_ignores_dead_tickets(output):
    queue = ScanQueue(output)
    with ExitStack() as first_scan, ExitStack() as others:
        tickets = [stack.enter_context(queue.acquire_ticket()) for stack in (first_scan, others, others, others)]
        assert [queue.can_start(ticket, 2) for ticket in tickets] == [True, True, False, False]
        first_scan.close()
        assert [queue.can_start(ticket, 2) for ticket in tickets[1:]] == [True, True, False]


def test_copy_of_running_scan_is_running_while_its_heartbeat_is_fresh(registry, output, tmp_path):
    original = create_scan_directory(tmp_path / "other_machine", "abc111111111", status="running")
    with create_process_lock(original.path):
        ProgressWriter(original, str).mark_started()
        copy = ScanDirectory(shutil.copytree(original.path, output / original.path.name))
        assert get_status(registry.get_entry("abc")).status == "running"
    assert read_verified_state(original).status == "interrupted"
    copy.write_metadata(copy.read_state().model_copy(update={"updated_at": get_current_time() - timedelta(minutes=2)}))
    assert get_status(registry.get_entry("abc")).status == "interrupted"


def test_running_scan_advises_wait_below_client_timeout(registry, output):
    with create_process_lock(create_scan_directory(output, "abc111111111", status="running").path):
        next_step = get_status(registry.get_entry("abc")).next_step
    assert 0 < int(re.search(r"wait_seconds=(\d+)", next_step)[1]) < 50
