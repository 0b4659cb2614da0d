"""Crawl the corpus's applications logged in, and check that no content changed and no token was written.

python -m benchmarks.side_effects --help
"""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.corpus import CorpusError, RunningSite, serve_corpus
from benchmarks.corpus.sites import PASSWORD

APPLICATIONS = {
    "wagtail": ("wagtail", "/admin/"),
    "django-admin": ("wagtail", "/django-admin/"),
    "mediawiki": ("mediawiki", None),
}
"""By name: the corpus site, and the start path if it is not the site's login path."""
DJANGO_ADMIN_SELECTORS = {"button[type=submit]": "input[type=submit]", "#wagtail-sidebar": "#user-tools"}


def build_login(site: RunningSite, start_path: str | None) -> dict[str, object]:
    """Return the item of `urls` that logs in to `site` at `start_path`."""
    assert site.login
    selectors = DJANGO_ADMIN_SELECTORS if start_path == "/django-admin/" else {}
    steps = [
        step | {"selector": selectors.get(step["selector"], step["selector"])} for step in site.definition.login_steps
    ]
    return {"url": site.origin + start_path if start_path else site.login["url"], "before": steps}


def run_scan(login: dict[str, object], scan_options: list[str], output_directory: Path) -> int:
    """Scan one site with the command line, write its reports, and return the exit code."""
    environment = os.environ | {"CWAC_OUTPUT_DIR": str(output_directory)}
    with TemporaryDirectory() as login_directory, (output_directory / "terminal.log").open("wb") as log:
        login_path = Path(login_directory, "logins.json")
        login_path.write_text(json.dumps([login]))
        commands = [
            ["scan", "--site-logins", str(login_path), "--engine", "playwright", *scan_options],
            ["report", "latest", "--format", "csv,html,markdown,sarif"],
        ]
        return max(
            subprocess.run(
                [sys.executable, "-m", "cwac_mcp", *command],
                env=environment,
                stdout=log,
                stderr=log,
                check=False,
            ).returncode
            for command in commands
        )


def check_application(name: str, scan_options: list[str], output_directory: Path, *, list_urls: bool) -> bool:
    """Crawl the application `name` into `output_directory`, print the result, and return whether it passed."""
    site_name, start_path = APPLICATIONS[name]
    output_directory.mkdir(parents=True)
    with serve_corpus([site_name]) as sites:
        site = sites[site_name]
        initial_digests = site.compute_table_digests()
        exit_code = run_scan(build_login(site, start_path), scan_options, output_directory)
        changed_tables = sorted({table for table, _ in site.compute_table_digests().items() ^ initial_digests.items()})
        tokens = set(site.issued_tokens)
    files = [path for path in output_directory.rglob("*") if path.is_file()]
    secrets = re.compile(b"|".join([*tokens, PASSWORD.encode()]))
    leaking_files = [path.name for path in files if secrets.search(path.read_bytes())]
    rows = [
        row
        for path in output_directory.glob("*/page_outcomes.csv")
        for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    ]
    counts = Counter(row["reason_code"] or row["outcome"] for row in rows)
    print(f"{name}: exit code {exit_code}, {dict(counts)}")
    print(f"  changed content tables: {changed_tables}")
    print(f"  {len(tokens)} tokens issued, {len(files)} files written, files with a token: {leaking_files}", flush=True)
    for row in sorted(rows, key=lambda row: (row["reason_code"], row["url"])) if list_urls else ():
        print(f"  {row['reason_code'] or row['outcome']:<16}{row['url'].removeprefix(site.origin)}")
    return exit_code == 0 and counts["audited"] > 1 and bool(tokens) and not (changed_tables or leaking_files)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.side_effects", description=__doc__)
    parser.add_argument("--applications", nargs="+", choices=APPLICATIONS, default=list(APPLICATIONS))
    parser.add_argument("--template", default="default", help="a scan template, such as quick or thorough")
    parser.add_argument("--max-pages", default="40", help="pages for each application (default: 40)")
    parser.add_argument("--output-directory", type=Path, help="keeps the scans; it must not hold earlier ones")
    parser.add_argument("--list-urls", action="store_true", help="print each URL with its outcome")
    arguments = parser.parse_args()
    scan_options = ["--template", arguments.template, "--max-pages", arguments.max_pages]
    try:
        with TemporaryDirectory() as temporary_directory:
            directory = (arguments.output_directory or Path(temporary_directory)).resolve()
            results = [
                check_application(name, scan_options, directory / name, list_urls=arguments.list_urls)
                for name in arguments.applications
            ]
    except (CorpusError, OSError) as error:
        parser.exit(2, f"{error}\n")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
