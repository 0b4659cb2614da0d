"""A virtual display, and a full browser that can reach loopback only."""

import os
import shlex
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from cwac_mcp.browser.executables import find_full_browser, is_root
from cwac_mcp.model.errors import SetupError

FAKE_EXTENSION = Path(__file__).parent.parent / "live" / "stand_in_extension"
OFFLINE_FLAGS = (
    *("--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-gpu", "--disable-quic", "--password-store=basic"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


@contextmanager
def run_virtual_display():
    """Run Xvfb, and yield the value for DISPLAY."""
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    reading, writing = os.pipe()
    command = ["Xvfb", "-displayfd", str(writing), "-screen", "0", "1440x900x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, pass_fds=[writing], stderr=subprocess.DEVNULL) as screen:
        os.close(writing)
        try:
            with os.fdopen(reading) as number:
                yield f":{int(number.readline())}"
        finally:
            screen.terminate()


def write_browser_wrapper(directory, *, drop_prefix="--never"):
    """Write and return a script for CWAC_BROWSER that omits the flags starting with `drop_prefix`."""
    try:
        browser = find_full_browser(os.environ.get("CWAC_BROWSER"))
    except SetupError:
        pytest.skip("No browser with windows is installed")
    script = directory / "quiet-browser"
    script.write_text(
        f'#!/bin/sh\nfor flag; do shift; case "$flag" in {drop_prefix}*) ;; *) set -- "$@" "$flag" ;; esac; done\n'
        f'exec {shlex.join([browser, *OFFLINE_FLAGS])} "$@"\n'
    )
    script.chmod(0o755)
    return script


@contextmanager
def run_external_browser(directory, display, *arguments):
    """Run a browser as a user would start one, and yield its debugging port."""
    profile = directory / "external-profile"
    command = [write_browser_wrapper(directory), "--remote-debugging-port=0", f"--user-data-dir={profile}", *arguments]
    command += ["--no-sandbox"] if is_root() else []
    environment = os.environ | {"DISPLAY": display, "XDG_CONFIG_HOME": str(directory)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as browser:
        try:
            port_file = profile / "DevToolsActivePort"
            while not (port_file.exists() and "\n" in port_file.read_text()):
                assert browser.poll() is None, "the browser ended"
                time.sleep(0.05)
            yield int(port_file.read_text().split()[0])
        finally:
            children = psutil.Process(browser.pid).children(recursive=True)
            browser.kill()
            for child in children:
                with suppress(psutil.Error):
                    child.kill()


def find_processes_using(directory):
    """Return the processes whose command line contains `directory`."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if str(directory) in " ".join(process.info["cmdline"] or ())
    ]
