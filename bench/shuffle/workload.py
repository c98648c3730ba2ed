"""The table and the options that the Python programs share with `sa2a-bench shuffle`."""

import argparse
import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

KEY = "l_partkey"
N_WARMUPS = 2
STEP = 0x9E3779B97F4A7C15


class Draws:
    """The numbers of random.h, which are SplitMix64's."""

    def __init__(self, seed: int) -> None:
        self._state = seed

    def take(self, count: int) -> NDArray[np.uint64]:
        """Return the next numbers."""
        bits = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(STEP) + np.uint64(self._state)
        self._state = (self._state + count * STEP) % 2**64
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return np.asarray(bits ^ (bits >> np.uint64(31)))


def lineitem(n_rows: int, seed: int) -> pa.RecordBatch:
    """Return the batch that lineitem.c makes from this seed."""
    draws = Draws(int(Draws(seed).take(1)[0]))

    def numbers(low: int, high: int, dtype: str, unit: int = 1) -> pa.Array:
        return pa.array(((low + draws.take(n_rows) % (high - low + 1)) * unit).astype(dtype))

    def dates() -> pa.Array:
        return numbers(8036, 10561, "datetime64[s]", unit=86400)

    def one_of(*choices: str) -> pa.Array:
        return pa.array(choices, pa.large_string()).take(numbers(0, len(choices) - 1, "int8"))

    def comments() -> pa.Array:
        words = draws.take(7 * n_rows).reshape(n_rows, 7)  # a length, and 48 letters
        lengths = (10 + words[:, 0] % 34).astype(np.int64)
        letters = (words.view(np.uint8)[:, 8:][np.arange(48) < lengths[:, None]] & 15) + ord("a")
        offsets = np.concatenate([[0], lengths.cumsum()])
        return pa.LargeStringArray.from_buffers(n_rows, *map(pa.py_buffer, (offsets, letters)))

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
            "l_comment": comments(),
        }
    )


def make_batches(args: argparse.Namespace, rank: int) -> list[pa.RecordBatch]:
    """Return one rank's table."""
    count = args.batches
    return [lineitem((args.rows + b) // count, rank * count + b) for b in range(count)]


def parse_arguments(description: str | None, *more: argparse.ArgumentParser) -> argparse.Namespace:
    """Return the options, with any `more` of a program's own, or exit."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter, parents=more
    )
    parser.add_argument("--rows", type=int, default=1_500_000, help="on each rank")
    parser.add_argument("--batches", type=int, default=4, help="that hold those rows")
    parser.add_argument("--partitions", type=int, nargs="+", default=[64, 4096])
    parser.add_argument("--rounds", type=int, default=5, help="to take the median of")
    parser.add_argument("--format", choices=["json", "csv"], default="json")
    args = parser.parse_args()
    if any(isinstance(n, int) and n < 1 for n in [*vars(args).values(), *args.partitions]):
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
