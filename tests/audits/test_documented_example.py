"""Follows "Adding an audit" of docs/architecture.md in a copy of the package, from the doc's own code."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.sites import build_page

ROOT = Path(__file__).parents[2]
CODE_BLOCK = re.compile(r"```\w+\n(?:#|//) (cwac_mcp/[\w/.]+).*?\n(.*?)```", re.DOTALL)


def apply_example(directory):
    """Copy the package to `directory` and add the example's code blocks. Return the paths that they name."""
    shutil.copytree(ROOT / "cwac_mcp", directory / "cwac_mcp")
    shutil.copytree(ROOT / "config_templates", directory / "config_templates")
    section = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("## Adding an audit")[1]
    blocks = dict(CODE_BLOCK.findall(section.partition("\n## ")[0]))
    for name, code in blocks.items():
        path = directory / name
        if path.exists():
            assert code.count("\n") == 1
            code = path.read_text(encoding="utf-8").replace("\n}\n", f"\n{code}}}\n")
        path.write_text(code, encoding="utf-8")
    return list(blocks)


def test_example_audit_reaches_the_summary(tmp_path, serve):
    assert len(apply_example(tmp_path)) == 4
    site = serve({"/": build_page('<input autofocus aria-label="Search">')})

    def run_command(*arguments):
        command, environment = (
            [sys.executable, "-m", "cwac_mcp", *arguments],
            os.environ | {"PYTHONPATH": str(tmp_path)},
        )
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    run_command("scan", site.url, "--template", "quick", "--plugin", "autofocus_audit")
    summary = json.loads(run_command("summary", "--json"))
    assert summary["by_audit_type"] == {"axe_core_audit": 0, "autofocus_audit": 1}
    [fix] = summary["top_fixes"]
    assert (fix["rule"], fix["impact"], fix["wcag"]) == ("autofocus", "minor", ["2.4.3"])
    assert (fix["what_to_change"], fix["example"]["target"]) == ("Remove the autofocus attribute.", "/html/body/input")
