"""A fake CWAC checkout that runs the stand-in cwac.py."""

import json
import shutil
import sys
from pathlib import Path

import psutil

PLUGINS = ("axe_core_audit", "language_audit", "reflow_audit", "title_audit", "screenshot_audit")
DRIVER = "chromedriver/linux-1/chromedriver-linux64/chromedriver"
BROWSER = "chrome/linux-1/chrome-linux64/chrome"


def write_program(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho Program {version}.0.1.2\n")
    path.chmod(0o755)
    return path


class FakeCheckout:
    def __init__(self, directory, plugins=PLUGINS, **defaults):
        self.path = directory / "cwac"
        self.stall_path = directory / "stall"
        self.variables = {"CWAC_PATH": str(self.path), "CWAC_PYTHON": sys.executable}
        for name in ("config", "base_urls", "results"):
            (self.path / name).mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("stand_in_cwac.py"), self.path / "cwac.py")
        (self.path / "selenium.py").touch()
        write_program(self.path / DRIVER, 1)
        write_program(self.path / BROWSER, 1)
        defaults |= {"only_allow_https": True, "audit_plugins": {key: {"enabled": True} for key in plugins}}
        (self.path / "config" / "config_default.json").write_text(json.dumps(defaults))
        self._files = set(self.path.rglob("*"))

    def read_launches(self):
        """Return the inputs of each launch: `config`, `sites` and browser `flags`."""
        path = self.path.with_name("launches.jsonl")
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def find_leftovers(self):
        """Return each file and process of a launch that still exists."""
        temps = [Path(launch["temp"]) for launch in self.read_launches()]
        pids = [pid for launch in self.read_launches() for pid in launch["pids"]]
        return [*set(self.path.rglob("*")) - self._files, *filter(Path.exists, temps), *filter(_is_alive, pids)]


def _is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
