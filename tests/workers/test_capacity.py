import pytest

from cwac_mcp.workers import capacity
from cwac_mcp.workers.interface import WorkerCapacity

VERSION_2 = {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "1000", "memory.max": "max"}
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": "300000",
    "cpu/cpu.cfs_period_us": "100000",
    "cpu/a/cpu.cfs_quota_us": "-1",
    "cpu/a/cpu.cfs_period_us": "100000",
    "memory/a/memory.limit_in_bytes": "1000",
}


@pytest.mark.parametrize(
    ("membership", "files"), [("0::/a/b\n", VERSION_2), ("4:cpu,cpuacct:/a\n3:memory:/a\n", VERSION_1)]
)
def test_lowest_limit_of_cgroup_ancestors_applies(tmp_path, monkeypatch, membership, files):
    monkeypatch.setattr(capacity, "get_allowed_cpus", lambda: set(range(64)))
    for name, content in {**files, "own": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert capacity.get_usable_cores(tmp_path, tmp_path / "own") == 3
    assert capacity.get_usable_memory(tmp_path, tmp_path / "own") == 1000
    assert capacity.get_usable_cores(tmp_path, tmp_path / "absent") == 64


def test_low_memory_limits_tab_count():
    assert WorkerCapacity.from_resources(16, 1 << 30) == WorkerCapacity(16, max_pages=3, max_tabs=3)
    assert WorkerCapacity.from_resources(2, 0) == WorkerCapacity(2, max_pages=1, max_tabs=1)
