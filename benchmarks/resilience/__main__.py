"""python -m benchmarks.resilience CHECK [SIZE]. It exits 1 when the check does not hold. Linux only."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import anyio

from benchmarks.resilience import faults, growth
from benchmarks.resilience.monitor import CheckFailedError

CHECKS = {
    "kills": (faults.check_kills, 20, "kills"),
    "outage": (faults.check_outage, 100, "sites"),
    "suspension": (faults.check_suspension, 10, "pages on each of four sites"),
    "disk": (faults.check_full_disk, 10, "pages on each of four sites"),
    "cluster": (faults.check_cluster, 15, "pages on each of four sites"),
    "soak": (growth.check_soak, 500, "sites, against a tenth as many"),
    "memory": (growth.check_memory, 500, "pages"),
    "coordinator": (growth.check_coordinator, 90, "pages"),
}
IN_NAMESPACE = "RESILIENCE_IN_NAMESPACE"


def main() -> None:
    sizes = "; ".join(f"{name}: {size} {unit}" for name, (_, size, unit) in CHECKS.items())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("size", type=int, nargs="?", help=f"By default, {sizes}")
    arguments = parser.parse_args()
    if arguments.check == "disk" and IN_NAMESPACE not in os.environ:
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], os.environ | {IN_NAMESPACE: "1"})
    check, size, _ = CHECKS[arguments.check]
    with tempfile.TemporaryDirectory() as output:
        try:
            print(anyio.run(check, Path(output), arguments.size or size))
        except CheckFailedError as error:
            sys.exit(str(error))


main()
