"""Kills, freezes and partitions a hub under load, and prints what became of the writes.

See docs/internals/faults.md.
"""

import argparse
import json
import sys

from tests.faults import network, report
from tests.faults.launching import evidence_folder, new_folder, run_enclosed
from tests.faults.nemesis import KINDS
from tests.faults.run import Plan


def _options():
    parser = argparse.ArgumentParser("python -m tests.faults", description=__doc__)
    parser.add_argument("--replicas", type=int, choices=KINDS, help="otherwise one run with each")
    parser.add_argument("--faults", type=int, default=100, help="in each run, at least (%(default)s)")
    parser.add_argument("--operations", type=int, default=50_000, help="in each run, at least (%(default)s)")
    parser.add_argument("--rate", type=int, default=300, help="operations a second, at most (%(default)s)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", action="append", metavar="KIND", help="such as 'kill broker'; may be repeated")
    parser.add_argument(
        "--out", type=new_folder, help="a new folder for the hosts' logs, the histories and the results"
    )
    options = parser.parse_args()
    options.replicas = [options.replicas] if options.replicas else list(KINDS)
    known = KINDS[min(options.replicas)]
    if unknown := set(options.only or ()) - set(known):
        parser.error(f"{unknown.pop()!r} is not one of: {', '.join(known)}")
    if options.rate < 1:
        parser.error("--rate must be 1 or more")
    return options


def main():
    options = _options()
    network.exit_unless_possible()
    out = evidence_folder(options.out)
    results = []
    for replicas in options.replicas:
        folder = out / f"r{replicas}"
        kinds = options.only or KINDS[replicas]
        print(f"R{replicas}, seed {options.seed}, in {folder}", flush=True)
        plan = Plan(str(folder), replicas, options.seed, kinds, options.faults, options.operations, options.rate)
        run_enclosed("tests.faults.run", plan)
        results.append(json.loads((folder / "result.json").read_text()))
    print(f"\n{report.markdown(results)}")
    sys.exit(not all(map(report.passed, results)))


main()
