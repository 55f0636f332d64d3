"""Runs ours and its peer in turn, several times, and prints medians and ratios. Start it with ./dev bench."""

import argparse
import json
import sys
from pathlib import Path

from tests.bench import (
    commands,
    containers,
    equal_guards,
    full_node,
    guard,
    history,
    large_file,
    plot,
    steady_state,
    turnaround,
)
from tests.bench.figures import Results
from tests.pool import condor

# Each has run(results), which measures one round.
BENCHMARKS = {
    "turnaround": turnaround,
    "equal-guards": equal_guards,
    "steady-state": steady_state,
    "full-node": full_node,
    "large-file": large_file,
    "containers": containers,
    "commands": commands,
    "guard": guard,
    "history": history,
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--rounds", type=int, default=3, help="how often each is measured; default: 3")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every value to this file")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the ratios, as SVG or PNG")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark '{unknown[0]}'")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {arguments.rounds}")
    return arguments


def main():
    arguments = parse_arguments()
    print(condor.tool("condor_version").stdout.splitlines()[0].strip("$ "))
    results = Results()
    for name in arguments.names or BENCHMARKS:
        for round_number in range(1, arguments.rounds + 1):
            print(f"{name}: round {round_number} of {arguments.rounds}", file=sys.stderr)
            BENCHMARKS[name].run(results)
    print("Medians, with the lowest and highest value:", *results.lines(), sep="\n")
    if arguments.json:
        arguments.json.write_text(json.dumps(results.as_json(), indent=1) + "\n")
    if arguments.plot:
        plot.draw(results, arguments.plot)


main()
