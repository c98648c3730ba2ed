"""The table and the options that the Python programs share with `sa2a-bench shuffle`."""

import argparse
import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

KEY = "l_partkey"
N_WARMUPS = 2


def lineitem(n_rows: int, rng: np.random.Generator) -> pa.RecordBatch:
    """Return a batch with the types, ranges and lengths of lineitem.c's."""

    def numbers(low: int, high: int, dtype: str, unit: int = 1) -> pa.Array:
        return pa.array((rng.integers(low, high + 1, n_rows) * unit).astype(dtype))

    def dates() -> pa.Array:
        return numbers(8036, 10561, "datetime64[s]", unit=86400)

    def one_of(*choices: str) -> pa.Array:
        return pa.array(choices, pa.large_string()).take(numbers(0, len(choices) - 1, "int8"))

    offsets = np.concatenate([[0], rng.integers(10, 44, n_rows).cumsum()])
    letters = rng.integers(ord("a"), ord("q"), offsets[-1], dtype=np.uint8)
    return pa.record_batch(
        {
            "l_orderkey": numbers(1, 6_000_000, "int64"),
            "l_partkey": numbers(1, 200_000, "int64"),
            "l_suppkey": numbers(1, 10_000, "int64"),
            "l_linenumber": numbers(1, 7, "int32"),
            "l_quantity": numbers(1, 50, "float64"),
            "l_extendedprice": numbers(900, 105_000, "float64"),
            "l_discount": numbers(0, 10, "float64"),
            "l_tax": numbers(0, 8, "float64"),
            "l_returnflag": one_of("A", "N", "R"),
            "l_linestatus": one_of("F", "O"),
            "l_shipdate": dates(),
            "l_commitdate": dates(),
            "l_receiptdate": dates(),
            "l_shipinstruct": one_of(
                "DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"
            ),
            "l_shipmode": one_of("REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"),
            "l_comment": pa.LargeStringArray.from_buffers(
                n_rows, pa.py_buffer(offsets), pa.py_buffer(letters)
            ),
        }
    )


def make_batches(args: argparse.Namespace, rank: int) -> list[pa.RecordBatch]:
    """Return one rank's table."""
    rng = np.random.default_rng(rank)
    return [lineitem((args.rows + b) // args.batches, rng) for b in range(args.batches)]


def parse_arguments(description: str | None) -> argparse.Namespace:
    """Return the options, or exit."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=1_500_000, help="on each rank")
    parser.add_argument("--batches", type=int, default=4, help="that hold those rows")
    parser.add_argument("--partitions", type=int, nargs="+", default=[64, 4096])
    parser.add_argument("--rounds", type=int, default=5, help="to take the median of")
    parser.add_argument("--format", choices=["json", "csv"], default="json")
    args = parser.parse_args()
    if min(args.rows, args.batches, args.rounds, *args.partitions) < 1:
        parser.error("every number must be at least 1")
    if max(args.partitions) > 1 << 16:
        parser.error("there can be at most 65536 partitions")
    return args


def print_results(args: argparse.Namespace, results: Sequence[Mapping[str, object]]) -> None:
    """Print a line for each result, whose values are numbers and flags."""
    if args.format == "csv":
        print(*results[0], sep=",")
    for result in results:
        if args.format == "csv":
            print(*map(json.dumps, result.values()), sep=",")
        else:
            print(json.dumps(result, separators=(",", ":")))
