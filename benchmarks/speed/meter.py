"""Wall time, and the peak memory of every process that this one has started. Linux only."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

SAMPLE_SECONDS = 1


@dataclass
class ResourceUsage:
    seconds: float = 0
    peak_bytes: int = 0


@contextmanager
def measure_resources() -> Iterator[ResourceUsage]:
    """Yield the usage of the block, which is complete on exit. Memory is PSS, so shared pages count once."""
    usage, done = ResourceUsage(), threading.Event()

    def sample_memory() -> None:
        while not done.wait(SAMPLE_SECONDS):
            total = 0
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    total += process.memory_full_info().pss
            usage.peak_bytes = max(usage.peak_bytes, total)

    threading.Thread(target=sample_memory, daemon=True).start()
    start = time.perf_counter()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - start
        done.set()
