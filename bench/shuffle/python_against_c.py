"""Compares the rate of a table shuffle from Python with that of `sa2a-bench shuffle`.

    python3 bench/shuffle/python_against_c.py build/bin/sa2a-bench --ranks 2

Both have the same table, and do the same in each round. A launch can be a fifth faster or slower
than the next, so the two take turns, and each goes first in every other pair. `of_c_rate` is the
median over the pairs, and `least` and `most` are their range.

Both programs are given --rows, --batches, --partitions and --rounds.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from workload import parse_arguments, print_results

HERE = Path(__file__).resolve().parent
MPIRUN = HERE.parents[1] / "scripts/mpirun"


def launch(ranks: int, program: list[str]) -> list[dict[str, Any]]:
    """Run a program on ranks that are bound to cores, and return its results."""
    command = [str(MPIRUN), "-n", str(ranks), "--bind-to", "core:overload-allowed", *program]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(program)} failed")
    return [json.loads(line) for line in done.stdout.splitlines()]


def compare(c: list[dict[str, Any]], python: list[dict[str, Any]]) -> dict[str, object]:
    """Sum up the launches for one number of partitions."""
    if len({result["bytes"] for result in c + python}) > 1:
        raise SystemExit("the two programs have different tables")
    c_s, python_s = ([result["shuffle_s"] for result in results] for results in (c, python))
    rates = [first / second for first, second in zip(c_s, python_s, strict=True)]
    return {
        "ranks": python[0]["ranks"],
        "partitions": python[0]["partitions"],
        "c_s": round(statistics.median(c_s), 5),
        "python_s": round(statistics.median(python_s), 5),
        "of_c_rate": round(statistics.median(rates), 3),
        "least": round(min(rates), 3),
        "most": round(max(rates), 3),
    }


def main() -> None:
    """Print a line for each number of partitions."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("bench", help="the path of sa2a-bench")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--pairs", type=int, default=7, help="of launches")
    args = parse_arguments(__doc__, parser)

    shared = [f"--{name}={getattr(args, name)}" for name in ("rows", "batches", "rounds")]
    partitions = [str(count) for count in args.partitions]
    script = str(HERE / "sa2a_python.py")
    programs = {
        "c": [args.bench, "shuffle", "--format=json", "--partitions", ",".join(partitions)],
        "python": [
            sys.executable,
            "-m",
            "mpi4py",
            script,
            "--read=batches",
            "--partitions",
            *partitions,
        ],
    }
    launches: dict[str, list[list[dict[str, Any]]]] = {name: [] for name in programs}
    for pair in range(args.pairs):
        for name in sorted(programs, reverse=pair % 2 == 1):
            launches[name].append(launch(args.ranks, programs[name] + shared))
    results = [
        compare(*([lines[i] for lines in launches[name]] for name in ("c", "python")))
        for i in range(len(partitions))
    ]
    print_results(args, results)


if __name__ == "__main__":
    main()
