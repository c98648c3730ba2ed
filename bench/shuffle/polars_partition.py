"""Polars' partition_by beside sa2a's kernel, which is a shuffle on one rank.

    POLARS_MAX_THREADS=1 python3 bench/shuffle/polars_partition.py

Both hash the key of the same frame, which is in one piece, and split it. `polars_s` and
`to_frames_s` end with a frame for each partition, and `kernel_s` with sa2a's partitions. Polars
keeps strings as views, and moves only those, while sa2a copies their bytes as well, since they
must be ready to leave the process. sa2a inserts on one thread, so give Polars one too.
"""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

import polars as pl
import pyarrow as pa
from workload import KEY, N_WARMUPS, make_batches, parse_arguments, print_results

import sa2a

T = TypeVar("T")


def median_time(work: Callable[[], T], n_rounds: int) -> tuple[float, T]:
    """Return the median time and the last result. Freeing a result is not timed."""
    times, results = [], list[T]()
    for _ in range(N_WARMUPS + n_rounds):
        results.clear()
        start = time.perf_counter()
        results.append(work())
        times.append(time.perf_counter() - start)
    return round(statistics.median(times[N_WARMUPS:]), 5), results[0]


def is_partitioned(frame: pl.DataFrame, parts: list[pl.DataFrame]) -> bool:
    """Say whether every key is there, and in only one partition."""
    total = sum(int(part[KEY].sum()) for part in parts)
    distinct = sum(part[KEY].n_unique() for part in parts)
    return total == frame[KEY].sum() and distinct == frame[KEY].n_unique()


def measure(
    comm: sa2a.Communicator, frame: pl.DataFrame, n_partitions: int, n_rounds: int
) -> dict[str, float]:
    """Time each way, and check the frames."""

    def by_polars() -> list[pl.DataFrame]:
        placed = frame.with_columns(part=(pl.col(KEY).hash() % n_partitions).cast(pl.UInt32))
        return placed.partition_by("part", maintain_order=False, include_key=False)

    def by_sa2a() -> sa2a.Partitions:
        return sa2a.shuffle(comm, frame, KEY, partitions=n_partitions)

    polars_s, theirs = median_time(by_polars, n_rounds)
    kernel_s = median_time(by_sa2a, n_rounds)[0]
    to_frames_s, ours = median_time(lambda: list(map(pl.DataFrame, by_sa2a().values())), n_rounds)
    return {
        "partitions": n_partitions,
        "polars_threads": pl.thread_pool_size(),
        "polars_s": polars_s,
        "kernel_s": kernel_s,
        "to_frames_s": to_frames_s,
        "valid": is_partitioned(frame, theirs) and is_partitioned(frame, ours),
    }


def main() -> int:
    """Print a line for each number of partitions, and return the exit status."""
    args = parse_arguments(__doc__)
    frame = pl.DataFrame(pa.Table.from_batches(make_batches(args, 0))).rechunk()
    with sa2a.Communicator.loopback(1)[0] as comm:
        results = [measure(comm, frame, n, args.rounds) for n in args.partitions]
    print_results(args, results)
    return 0 if all(result["valid"] for result in results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
