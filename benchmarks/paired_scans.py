"""Time the same scan with this checkout and with another, in alternation, and compare their findings.

python -m benchmarks.paired_scans OTHER/.venv/bin/cwac-mcp --suite six

Each run is `cwac-mcp scan` with default settings on 10 pages of each site. The result is the median of the paired
ratios, this checkout's time over the other's.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from benchmarks.speed.suites import SUITES

PAGES_PER_SITE = 10


def time_scan(executable: Path, urls: list[str]) -> tuple[float, Counter[tuple[str, str, str, str]]]:
    """Return the seconds that `executable` takes to scan `urls`, and its axe rows."""
    with tempfile.TemporaryDirectory() as output_directory:
        command = [str(executable), "scan", *urls, "--engine", "playwright", "--max-pages", str(PAGES_PER_SITE)]
        started_at = time.perf_counter()
        subprocess.run(command, env=os.environ | {"CWAC_OUTPUT_DIR": output_directory}, capture_output=True, check=True)
        seconds = time.perf_counter() - started_at
        with next(Path(output_directory).glob("*/axe_core_audit.csv")).open(encoding="utf-8-sig", newline="") as file:
            rows = Counter((row["url"], row["viewport_size"], row["id"], row["target"]) for row in csv.DictReader(file))
    return seconds, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other_executable", type=Path)
    parser.add_argument("--suite", choices=SUITES, default="six")
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    urls = SUITES[arguments.suite]()
    own_executable = Path(sys.executable).with_name("cwac-mcp")
    ratios = []
    for index in range(arguments.repeat):
        order = (own_executable, arguments.other_executable)[:: -1 if index % 2 else 1]
        runs = {executable: time_scan(executable, urls) for executable in order}
        (own_seconds, own_rows), (other_seconds, other_rows) = runs[own_executable], runs[arguments.other_executable]
        ratios.append(own_seconds / other_seconds)
        print(
            f"{own_seconds:.1f} s against {other_seconds:.1f} s; {(own_rows & other_rows).total()} rows in both, "
            f"{(own_rows - other_rows).total()} only here, {(other_rows - own_rows).total()} only there",
            flush=True,
        )
    print(f"median ratio {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
