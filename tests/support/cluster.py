"""A real Dask scheduler and workers on loopback, each in a process of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil


class Cluster:
    """A scheduler and its workers. `variables`, such as Dask's TLS settings, go into the environment of each."""

    def __init__(self, directory, protocol="tcp", **variables):
        self._environment = os.environ | variables
        self._options = ["--host", "127.0.0.1", "--protocol", protocol, "--no-dashboard"]
        self._options += ["--dashboard-address", "127.0.0.1:0"]
        self._processes = []
        scheduler_file = directory / "scheduler.json"
        self.scheduler = self._start_process("scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        self.address = None
        while not self.address:
            assert self.scheduler.poll() is None, "the scheduler did not start"
            time.sleep(0.05)
            with suppress(OSError, ValueError):
                self.address = json.loads(scheduler_file.read_text())["address"]

    def add_worker(self):
        return self._start_process("worker", self.address, "--no-nanny", "--nthreads", "1")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start_process(self, *arguments):
        command = [sys.executable, "-m", "dask", *map(str, arguments), *self._options]
        self._processes.append(psutil.Popen(command, env=self._environment, stderr=subprocess.DEVNULL))
        return self._processes[-1]
