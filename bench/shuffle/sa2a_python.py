"""The work of `sa2a-bench shuffle`, done with the Python package.

    mpirun -n RANKS python3 -m mpi4py bench/shuffle/sa2a_python.py

`shuffle_s` ends, as it does in C, when every batch of every partition has been taken from its
stream. `pyarrow_s` is the same with a pyarrow table made of each partition instead. As in C, one
plain copy of the table comes before each round, so both start with the same caches.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from mpi4py import MPI
from workload import KEY, N_WARMUPS, make_batches, parse_arguments, print_results

import sa2a
from sa2a._core import Stream


def drain(part: sa2a.Partition) -> None:
    """Take each batch and drop it, as the C program does. No public reader does so little."""
    stream = Stream(part.__arrow_c_stream__())
    while stream.next() is not None:
        pass


def buffers_of(table: pa.Table) -> list[memoryview]:
    """Return the memory of the table's values and offsets."""
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    return [memoryview(buffer).cast("B") for chunk in chunks for buffer in chunk.buffers()[1:]]


def time_rounds(
    comm: sa2a.Communicator,
    table: pa.Table,
    n_partitions: int,
    n_rounds: int,
    read: Callable[[sa2a.Partition], object],
) -> list[float]:
    """Return the time of the slowest rank in each round."""
    times, buffers = [], buffers_of(table)
    copy = np.empty(sum(map(len, buffers)), np.uint8)
    for _ in range(N_WARMUPS + n_rounds):
        np.concatenate(buffers, out=copy)
        MPI.COMM_WORLD.Barrier()
        start = time.perf_counter()
        with sa2a.shuffle(comm, table, KEY, partitions=n_partitions) as parts:
            for part in parts.values():
                read(part)
            times.append(MPI.COMM_WORLD.allreduce(time.perf_counter() - start, MPI.MAX))
    return times


def check(comm: sa2a.Communicator, table: pa.Table, n_partitions: int) -> bool:
    """Say whether every key arrived, and in only one partition."""
    with sa2a.shuffle(comm, table.select([KEY]), KEY, partitions=n_partitions) as parts:
        columns = [pa.table(part)[KEY] for part in parts.values()]
    lost = pc.sum(table[KEY]).as_py() - sum(pc.sum(keys, min_count=0).as_py() for keys in columns)
    distinct = [key for keys in columns for key in keys.unique().to_pylist()]
    distinct = MPI.COMM_WORLD.allreduce(distinct)
    return bool(MPI.COMM_WORLD.allreduce(lost) == 0 and len(distinct) == len(set(distinct)))


def main() -> int:
    """Print a line for each number of partitions, and return the exit status."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--read", choices=["both", "batches"], default="both", help="what to time")
    args = parse_arguments(__doc__, parser)
    valid, results = True, []
    with sa2a.Communicator.from_mpi(MPI.COMM_WORLD) as comm:
        table = pa.Table.from_batches(make_batches(args, comm.rank))
        for n_partitions in args.partitions:
            drained = time_rounds(comm, table, n_partitions, args.rounds, drain)
            result = {
                "ranks": comm.size,
                "partitions": n_partitions,
                "bytes": sum(map(len, buffers_of(table))),
                "first_s": round(drained[0], 5),
                "shuffle_s": round(statistics.median(drained[N_WARMUPS:]), 5),
            }
            if args.read == "both":
                imported = time_rounds(comm, table, n_partitions, args.rounds, pa.table)
                result["pyarrow_s"] = round(statistics.median(imported[N_WARMUPS:]), 5)
            valid &= check(comm, table, n_partitions)
            results.append(result | {"valid": valid})
    if MPI.COMM_WORLD.rank == 0:
        print_results(args, results)
    return 0 if valid else 1


if __name__ == "__main__":
    raise SystemExit(main())
