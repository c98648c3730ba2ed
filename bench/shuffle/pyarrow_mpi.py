"""The work of `sa2a-bench shuffle`, done with pyarrow and mpi4py.

    mpirun -n RANKS python3 -m mpi4py bench/shuffle/pyarrow_mpi.py

Each batch is sorted by partition, with NumPy's radix sort and one `take`. Each destination gets one
IPC stream, written straight into the send buffer, and its partitions are slices of what arrived.
Both of MPI's buffers are reused from round to round.
"""

import statistics
import time

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from mpi4py import MPI
from workload import KEY, N_WARMUPS, make_batches, parse_arguments, print_results


def place(keys: npt.NDArray[np.int64], n_partitions: int) -> npt.NDArray[np.uint16]:
    """Return each key's partition, in 16 bits so that a stable sort of them is a radix sort."""
    hashes = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    hashes >>= np.uint64(32)
    hashes *= np.uint64(n_partitions)
    hashes >>= np.uint64(32)
    return hashes.astype(np.uint16)


class Shuffler:
    """Shuffles batches to partitions, of which each rank owns an equal range."""

    def __init__(self, comm: MPI.Intracomm, batches: list[pa.RecordBatch]) -> None:
        self.comm = comm
        self.batches = batches
        headers = 4096 * comm.size * (len(batches) + 1)
        self.send = pa.allocate_buffer(sum(batch.nbytes for batch in batches) + headers)
        self.receive = pa.allocate_buffer(0)

    def run(self, n_partitions: int) -> dict[int, pa.Table]:
        """Return this rank's partitions, which are valid until the next run."""
        comm, schema = self.comm, self.batches[0].schema
        n_owned = -(-n_partitions // comm.size)
        counts = np.empty((comm.size, len(self.batches), n_owned), np.int64)
        ordered = []
        for b, batch in enumerate(self.batches):
            ids = place(batch[KEY].to_numpy(), n_partitions)
            counts[:, b] = np.bincount(ids, minlength=comm.size * n_owned).reshape(comm.size, -1)
            ordered.append(batch.take(np.argsort(ids, kind="stable")))

        lengths = counts.sum(axis=2)
        starts = lengths.cumsum(axis=0) - lengths
        ends = [0]
        sink = pa.FixedSizeBufferWriter(self.send)
        for rank in range(comm.size):
            with pa.ipc.new_stream(sink, schema) as writer:
                for b in lengths[rank].nonzero()[0]:
                    writer.write_batch(ordered[b].slice(starts[rank, b], lengths[rank, b]))
            ends.append(sink.tell())

        send_sizes = np.diff(ends)
        sizes, arrived = np.empty_like(send_sizes), np.empty_like(counts)
        comm.Alltoall(send_sizes, sizes)
        comm.Alltoall(counts, arrived)
        if self.receive.size < sizes.sum():
            self.receive = pa.allocate_buffer(int(sizes.sum()))
        comm.Alltoallv([self.send, send_sizes, MPI.BYTE], [self.receive, sizes, MPI.BYTE])

        pieces: list[list[pa.RecordBatch]] = [[] for _ in range(n_owned)]
        for rank, at in enumerate(sizes.cumsum() - sizes):
            stream = pa.ipc.open_stream(self.receive.slice(at, sizes[rank]))
            for row, batch in zip(filter(np.any, arrived[rank]), stream, strict=True):
                start = 0
                for piece, length in zip(pieces, row.tolist(), strict=True):
                    piece.append(batch.slice(start, length))
                    start += length
        first = comm.rank * n_owned
        return {first + i: pa.Table.from_batches(piece, schema) for i, piece in enumerate(pieces)}

    def check(self, partitions: dict[int, pa.Table], n_partitions: int) -> bool:
        """Say whether every key arrived, and in its own partition."""
        lost = sum(int(batch[KEY].to_numpy().sum()) for batch in self.batches)
        placed = True
        for partition, table in partitions.items():
            keys = table[KEY].to_numpy()
            lost -= int(keys.sum())
            placed &= bool((place(keys, n_partitions) == partition).all())
        return bool(self.comm.allreduce(lost) == 0 and self.comm.allreduce(placed, MPI.LAND))


def measure(shuffler: Shuffler, n_partitions: int, n_rounds: int) -> dict[str, float]:
    """Time the slowest rank in each round, and check the last."""
    times = []
    partitions: dict[int, pa.Table] = {}
    for _ in range(N_WARMUPS + n_rounds):
        partitions.clear()
        shuffler.comm.Barrier()
        start = time.perf_counter()
        partitions = shuffler.run(n_partitions)
        times.append(shuffler.comm.allreduce(time.perf_counter() - start, MPI.MAX))
    return {
        "ranks": shuffler.comm.size,
        "partitions": n_partitions,
        "bytes": sum(batch.nbytes for batch in shuffler.batches),
        "first_s": round(times[0], 5),
        "shuffle_s": round(statistics.median(times[N_WARMUPS:]), 5),
        "valid": shuffler.check(partitions, n_partitions),
    }


def main() -> int:
    """Print a line for each number of partitions, and return the exit status."""
    args = parse_arguments(__doc__)
    comm = MPI.COMM_WORLD
    pa.set_cpu_count(1)
    shuffler = Shuffler(comm, make_batches(args, comm.rank))
    results = [measure(shuffler, n, args.rounds) for n in args.partitions]
    if comm.rank == 0:
        print_results(args, results)
    return 0 if all(result["valid"] for result in results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
