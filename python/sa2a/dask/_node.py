"""A worker's communicator, and its part in each run of a shuffle. Nothing here uses Dask.

The scheduler's calls come on the worker's event loop, in order, and wait for no peer. Tasks insert
and read on their own threads.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

import sa2a

N_RANKS = 1 << 14  # Most are spare, for workers that come later.

# A shuffle of sa2a has one schema, but a column of objects can have another type in each partition.
# So a run has a shuffle for each schema that turns up, which is called a lane.
MAX_LANES = 16

# A worker pauses at 80% of its limit, and its tasks need room too. Each lane takes half of what the
# others have left of this share.
MEMORY_SHARE = 0.4
MIN_BUDGET = 4 << 20

# Tasks need the cores, and Dask cannot spill a warm pool. The environment overrides these.
SETTINGS = {"spin_us": 1, "idle_trim_ms": 1000}

CLOSE_SECONDS = 1.0
TAG = "__sa2a_tag__"


class ClosedError(Exception):
    """The run is over on this worker."""


class Node:
    """A worker's place among the ranks. Its methods are what the scheduler can call.

    `give_up` is told of a run that cannot be opened here, which no task here may be there to see.
    """

    def __init__(
        self,
        rank: int,
        host: str,
        memory_limit: int | None,
        directory: str,
        give_up: Callable[[int, Exception], None],
    ) -> None:
        wanted = {**SETTINGS, "tcp_interfaces": None if host in ("0.0.0.0", "::") else host}
        settings: dict[str, Any] = {
            name: value
            for name, value in wanted.items()
            if not os.environ.get(f"SA2A_{name.upper()}")
        }
        self._comm = sa2a.Communicator.manual(rank, N_RANKS, **settings)
        self.address = self._comm.address
        self._memory_limit = memory_limit
        self._directory = directory
        self._give_up = give_up
        self._transfers: dict[int, Transfer] = {}
        self._spilled = 0  # by the transfers that have ended

    def close(self) -> None:
        for run_id in list(self._transfers):
            self.end(run_id)
        with contextlib.suppress(sa2a.Error):
            self._comm.close(CLOSE_SECONDS)

    def add_peers(self, peers: Iterable[tuple[int, bytes]]) -> None:
        for rank, address in peers:
            try:
                self._comm.set_peer(rank, address)
            except sa2a.Error as error:
                self._comm.fail_peer(rank, str(error))  # A shuffle that needs it will say why.

    def lose_peer(self, rank: int) -> None:
        self._comm.fail_peer(rank, "the scheduler has removed its worker")

    def transfer(self, run_id: int) -> Transfer:
        if run_id not in self._transfers:
            self._transfers[run_id] = Transfer(self._comm.rank)
        return self._transfers[run_id]

    def open(
        self, run_id: int, index: int, key: bytes, schema: bytes, column: str, owners: Sequence[int]
    ) -> None:
        transfer = self.transfer(run_id)
        budget = None
        if self._memory_limit:
            taken = sum(lane.budget for t in self._transfers.values() for lane in t.lanes.values())
            budget = max(int(self._memory_limit * MEMORY_SHARE - taken) // 2, MIN_BUDGET)
        try:
            shuffle = sa2a.Shuffle(
                self._comm,
                op_id=run_id * MAX_LANES + index,
                group=set(owners),
                owners=owners,
                late_senders=True,
                partition_column=column,
                schema=_read_schema(schema),
                whole_dictionaries=True,
                memory_limit=budget,
                spill_dir=self._directory if budget else None,
            )
        except sa2a.Error as error:
            transfer.fail(error)
            self._give_up(run_id, error)
        else:
            transfer.add_lane(key, Lane(shuffle, index, budget or 0))

    def seal(self, run_id: int, senders: Sequence[Sequence[int]], tags: Sequence[int]) -> None:
        self.transfer(run_id).seal(senders, tags)

    def end(self, run_id: int) -> None:
        transfer = self._transfers.pop(run_id, None)
        if transfer is not None:
            self._spilled += transfer.count_spilled()
            transfer.fail(ClosedError(f"run {run_id} of a shuffle is over"))
            self._comm.discard(run_id * MAX_LANES, (run_id + 1) * MAX_LANES - 1)

    def counters(self) -> dict[str, Any]:
        counters = self._comm.counters()
        sent: Counter[str] = Counter()
        for peer in counters["peers"]:
            path = peer["path"]
            if path == "none":  # The peer has gone.
                path = self._comm.transport if peer["bytes_transport"] else "shared"
            sent[path] += peer["bytes_sent"]
        spilling = sum(transfer.count_spilled() for transfer in self._transfers.values())
        return {
            "bytes_by_path": dict(+sent),
            "bytes_spilled": self._spilled + spilling,
            "resident_bytes": counters["resident_bytes"],
        }


@dataclass
class Lane:
    shuffle: sa2a.Shuffle
    index: int
    budget: int


class Transfer:
    """A worker's part in one run of a shuffle."""

    def __init__(self, rank: int) -> None:
        self._tags = itertools.count(rank, N_RANKS)  # No two ranks have a tag in common.
        self._changed = threading.Condition()  # guards the rest
        self.lanes: dict[bytes, Lane] = {}  # by their schemas, less the metadata
        self._order: dict[int, int] | None = None  # once sealed, the input that each tag stands for
        self._n_inserting = 0
        self._error: Exception | None = None

    # ---- On the event loop ----

    def add_lane(self, key: bytes, lane: Lane) -> None:
        with self._changed:
            self.lanes[key] = lane
            self._changed.notify_all()

    def seal(self, senders: Sequence[Sequence[int]], tags: Sequence[int]) -> None:
        with self._changed:
            self._order = {tag: position for position, tag in enumerate(tags)}
            for lane in self.lanes.values():
                with contextlib.suppress(sa2a.Error):  # The readers get a shuffle's failure.
                    lane.shuffle.name_senders(senders[lane.index])
            self._finish_if_idle()

    def fail(self, error: Exception) -> None:
        """Free the lanes, and have every task that uses them raise `error`."""
        with self._changed:
            self._error = error
            lanes, self.lanes = self.lanes, {}
            self._changed.notify_all()
        for lane in lanes.values():
            lane.shuffle.cancel(str(error))
            lane.shuffle.close()

    def count_spilled(self) -> int:
        return sum(lane.shuffle.counters()["bytes_to_file"] for lane in self.lanes.values())

    def _finish_if_idle(self) -> None:
        """An attempt that no longer counts may still be inserting when the run is sealed."""
        if self._order is not None and self._n_inserting == 0:
            for lane in self.lanes.values():
                with contextlib.suppress(sa2a.Error):
                    lane.shuffle.finish_inserting()

    # ---- On a task's thread ----

    def new_tag(self) -> int:
        return next(self._tags)

    def insert(self, table: pa.Table, tag: int, ask: Callable[[bytes, bytes], bool]) -> None:
        """Send a table's rows. `ask` has the scheduler open a lane, given its key and schema."""
        # As a dictionary, the tag takes one byte of each row.
        indices = np.zeros(table.num_rows, np.int8)
        tags = pa.DictionaryArray.from_arrays(indices, pa.array([tag], pa.int64()), safe=False)
        table = table.append_column(TAG, tags)
        key = table.schema.remove_metadata().serialize().to_pybytes()
        if key not in self.lanes and not ask(key, table.schema.serialize().to_pybytes()):
            raise ClosedError("the run takes no more inputs")

        with self._changed:
            self._changed.wait_for(lambda: key in self.lanes or self._error)
            self._raise_if_failed()
            if self._order is not None:
                raise ClosedError("the run takes no more inputs")
            shuffle = self.lanes[key].shuffle
            self._n_inserting += 1
        try:
            shuffle.insert(table)
        except sa2a.Error:
            self._raise_if_failed()
            raise
        finally:
            with self._changed:
                self._n_inserting -= 1
                self._finish_if_idle()

    def read(self, partition: int, dropped: Sequence[str]) -> list[pa.Table]:
        """Return a partition's rows in the order of the inputs, without the `dropped` columns."""
        with self._changed:
            self._changed.wait_for(lambda: self._n_inserting == 0 or self._error)
            self._raise_if_failed()
            if self._order is None:
                raise RuntimeError("a partition was asked for before the barrier")
            order, lanes = self._order, list(self.lanes.values())

        found = []
        try:
            for lane in lanes:
                for batch in _read_batches(lane.shuffle.finish()[partition]):
                    tag = batch.column(batch.num_columns - 1).dictionary[0].as_py()
                    if tag in order:
                        found.append((order[tag], lane.index, batch))
        except sa2a.Error:
            self._raise_if_failed()
            raise
        found.sort(key=lambda item: item[0])
        return [
            pa.Table.from_batches([item[2] for item in items]).drop_columns([TAG, *dropped])
            for _, items in itertools.groupby(found, key=lambda item: item[1])
        ]

    def _raise_if_failed(self) -> None:
        if self._error is not None:
            raise self._error


def _read_schema(message: bytes) -> pa.Schema:
    try:
        schema = pa.ipc.read_schema(pa.py_buffer(message))
    except Exception as error:  # An extension type runs its own code.
        raise sa2a.UnsupportedError(f"Arrow cannot read its own schema: {error}") from error
    if "\0" in schema.to_string(show_field_metadata=False, show_schema_metadata=False):
        raise sa2a.UnsupportedError("Arrow cannot pass on a name that has a null character")
    return schema


def _read_batches(partition: sa2a.Partition) -> list[pa.RecordBatch]:
    try:
        return list(pa.RecordBatchReader.from_stream(partition))
    except OSError as error:
        raise sa2a.SystemFailure(str(error)) from error  # pyarrow passes on only the text.
