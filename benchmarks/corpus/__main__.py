"""Serve the production corpus on fixed ports, and run a command against it: python -m benchmarks.corpus --help"""

import argparse
import csv
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.corpus import CorpusError, RunningSite, serve_corpus


def write_site_files(sites: Collection[RunningSite], output_directory: Path) -> dict[str, str]:
    """Write sites.csv and logins.json for `sites` to `output_directory`, and return variables with their paths."""
    sites_path, logins_path = output_directory / "sites.csv", output_directory / "logins.json"
    with sites_path.open("w", newline="") as file:
        rows = [(site.name, site.url, site.definition.sector) for site in sites]
        csv.writer(file).writerows([("organisation", "url", "sector"), *rows])
    logins_path.write_text(json.dumps([site.login for site in sites if site.login], indent=2))
    return {"CWAC_CORPUS_SITES": str(sites_path), "CWAC_CORPUS_LOGINS": str(logins_path)}


def report_activity(site: RunningSite, initial_digests: dict[str, str], output_directory: Path) -> None:
    """Write the request log of `site` to `output_directory`, and name the tables that differ from `initial_digests`."""
    lines = [f"{method} {path}\n" for method, path in site.requests]
    (output_directory / f"{site.name}.log").write_text("".join(lines), encoding="utf-8")
    digests = site.compute_table_digests()
    if changed_tables := sorted({table for table, _ in digests.items() ^ initial_digests.items()}):
        print(f"{site.name}: content tables changed: {', '.join(changed_tables)}", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corpus", description=__doc__)
    parser.add_argument("--sites", type=lambda text: text.split(","), help="comma-separated names (default: all)")
    parser.add_argument("--output-directory", type=Path, help="keeps sites.csv, logins.json and the request logs")
    parser.add_argument("--wait-seconds", type=float, default=1800, help="how long to serve if there is no command")
    parser.add_argument("command", nargs="*", help="after --: the command to run while the sites are served")
    arguments = parser.parse_args(argv)
    try:
        with TemporaryDirectory() as temporary_directory, serve_corpus(arguments.sites, fixed_ports=True) as sites:
            output_directory = (arguments.output_directory or Path(temporary_directory)).resolve()
            output_directory.mkdir(parents=True, exist_ok=True)
            variables = write_site_files(sites.values(), output_directory)
            initial_digests = {name: site.compute_table_digests() for name, site in sites.items()}
            exit_code = 0
            if arguments.command:
                exit_code = subprocess.call(arguments.command, env=os.environ | variables)
            else:
                for name, value in ({name: site.url for name, site in sites.items()} | variables).items():
                    print(f"{name:<20}{value}", flush=True)
                with suppress(KeyboardInterrupt):
                    time.sleep(arguments.wait_seconds)
            for name, site in sites.items():
                report_activity(site, initial_digests[name], output_directory)
            return exit_code
    except (CorpusError, OSError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinds the stack, which stops the backends.
    sys.exit(main())
