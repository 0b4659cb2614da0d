"""Faults in the processes of a scan that the caller started."""

from contextlib import contextmanager, suppress

import psutil


@contextmanager
def suspend_processes(processes):
    """Stop `processes` with SIGSTOP for the length of the block."""
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def kill_network_processes(processes):
    """Kill each of `processes` that is a network process of Chromium, and return how many there were."""
    killed_count = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if "network.mojom.NetworkService" in " ".join(process.cmdline()):
                process.kill()
                killed_count += 1
    return killed_count
