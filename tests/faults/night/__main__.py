"""Harms workers, gates, the hub and the remote through a night, and prints what became of the tasks.

See docs/internals/faults.md.
"""

import argparse

from tests.faults import network
from tests.faults.launching import evidence_folder, new_folder, run_enclosed
from tests.faults.night import report
from tests.faults.night.nemesis import KINDS
from tests.faults.night.run import Plan


def _options():
    parser = argparse.ArgumentParser("python -m tests.faults.night", description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="at least (%(default)s)")
    parser.add_argument("--tasks", type=int, default=500, help="at least (%(default)s)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--only", action="append", choices=KINDS, metavar="KIND", help="such as 'kill gate'; repeatable"
    )
    parser.add_argument("--out", type=new_folder, help="a new folder for the hosts' logs, the remote and the evidence")
    options = parser.parse_args()
    if min(options.faults, options.tasks) < 1:
        parser.error("--faults and --tasks must be 1 or more")
    return options


def main():
    options = _options()
    network.exit_unless_possible()
    folder = evidence_folder(options.out)
    print(f"A night with seed {options.seed}, in {folder}", flush=True)
    plan = Plan(str(folder), options.seed, options.only or [], options.faults, options.tasks)
    run_enclosed("tests.faults.night.run", plan)
    report.main(folder)


main()
