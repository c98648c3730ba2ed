"""Shuffles of tables."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, TypedDict, Unpack

from sa2a import _core
from sa2a._communicator import Communicator
from sa2a._errors import InvalidError, StateError, SystemFailure, Timeout
from sa2a._types import ArrowSchema, ArrowTable, Resource, setting_text
from sa2a._waiting import Deadline, block, suspend

_MAX_PARTITIONS = 1 << 24


class Shuffle(Resource):
    """Sends the rows of tables to partitions, and each partition to the rank that owns it.

    Every rank of the group makes one with the same arguments, inserts any number of tables, from
    any threads, and calls finish(). It receives on a thread of its own meanwhile.

    Args:
        comm: The communicator.
        on: The column, or the columns, whose hash places a row.
        partition_column: Instead of `on`, a column of integers that are the rows' partitions.
        partitions: How many there are. By default there is one for each rank, or for each entry
            of `owners`.
        owners: "round-robin", "contiguous", or a rank for each partition.
        group: The ranks that take part, by default all.
        memory_limit: This shuffle's budget on this rank: a whole number of bytes, such as 4096 or
            2e9, or digits and a suffix, such as "2G", "2GB" or "2GiB". K, M, G and T are always
            powers of 1024. None or 0 sets no limit. Resident memory can grow by 32 MiB more. It is
            not the communicator's `memory_limit`.
        spill_dir: Where the rest goes. Without it, passing the limit raises LimitError. Rows that
            another rank of this host has lent count twice.
        write_behind: Send the spill to the disk as it grows. Use it if the page cache is too small.
        schema: That of the tables, which a rank needs only if it inserts none.
        whole_dictionaries: Keep the unused values of dictionaries, as pandas' categories need.
        late_senders: Let ranks outside the group send, until name_senders(). It needs an `op_id`.
        op_id: Pairs this shuffle with the peers'. By default, the order of creation does.
    """

    _handle: _core.Shuffle

    def __init__(
        self,
        comm: Communicator,
        *,
        on: str | Sequence[str] | None = None,
        partition_column: str | None = None,
        partitions: int | None = None,
        owners: Literal["round-robin", "contiguous"] | Sequence[int] = "round-robin",
        group: Iterable[int] | None = None,
        memory_limit: float | str | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        write_behind: bool = False,
        schema: ArrowSchema | None = None,
        whole_dictionaries: bool = False,
        late_senders: bool = False,
        op_id: int | None = None,
    ) -> None:
        if late_senders and op_id is None:
            raise InvalidError("a shuffle with late senders needs an op_id")
        self._keys = [on] if isinstance(on, str) else [] if on is None else list(on)
        if bool(self._keys) == (partition_column is not None):
            raise InvalidError("give either `on` or `partition_column`")
        if isinstance(owners, str) and owners not in ("round-robin", "contiguous"):
            raise InvalidError(f"owners is 'round-robin', 'contiguous' or ranks, not {owners!r}")
        table = None if isinstance(owners, str) else list(owners)

        self._comm = comm
        self._partition_column = partition_column
        self._whole_dictionaries = whole_dictionaries
        self._schema = None if schema is None else _core.Schema(schema.__arrow_c_schema__())
        self._dropped: set[int] = set()
        with comm._operation(op_id, group) as (op_id, members):
            if partitions is None:
                partitions = len(table or members or range(comm.size))
            if not 1 <= partitions <= _MAX_PARTITIONS:
                raise InvalidError(f"there are 1 to {_MAX_PARTITIONS} partitions, not {partitions}")
            self._count = partitions
            self._handle = _core.Shuffle(
                comm._handle,
                op_id,
                members,
                partitions,
                table,
                table is None and owners == "contiguous",
                late_senders,
                0 if memory_limit is None else _core.parse_size(setting_text(memory_limit)),
                None if spill_dir is None else os.fsencode(spill_dir),
                write_behind,
            )

    def insert(self, table: ArrowTable, *, timeout: float | None = None) -> None:
        """Copy a table's rows to their partitions, waiting while an owner has no room.

        A table that lacks a key, or differs from this rank's schema, is refused, and nothing
        changes. Any later exception, Timeout and KeyboardInterrupt included, cancels the shuffle,
        since rows would be missing.
        """
        deadline = Deadline(timeout)
        with self._insertion(table) as insertion:
            block(insertion.advance, deadline)

    async def insert_async(self, table: ArrowTable, *, timeout: float | None = None) -> None:
        """Like insert(). The table's batches are read on another thread.

        Its stream is opened on this one, which for a pandas frame converts all of it.
        """
        deadline = Deadline(timeout)
        with self._insertion(table) as insertion:
            await suspend(insertion.advance, deadline)

    @contextmanager
    def _insertion(self, table: ArrowTable) -> Iterator["_Insertion"]:
        if not hasattr(table, "__arrow_c_stream__"):
            raise TypeError(f"a table must have __arrow_c_stream__, unlike {type(table).__name__}")
        if self._handle.finished_inserting:
            raise StateError("this rank has finished inserting into the shuffle")
        stream = _core.Stream(table.__arrow_c_stream__())
        schema = stream.schema()
        writer = _core.Writer(
            self._handle,
            self._schema or schema,
            self._keys,
            self._partition_column,
            self._whole_dictionaries,
        )
        writer.check_schema(schema)
        self._schema = self._schema or schema
        try:
            yield _Insertion(stream, writer)
        except BaseException as error:
            self._abandon(error)
            raise
        finally:
            writer.close()

    def name_senders(self, ranks: Iterable[int]) -> None:
        """With `late_senders`, name the ranks that send. Each member of the group does so once."""
        self._handle.name_senders(ranks)

    def finish_inserting(self) -> None:
        """Say that this rank inserts no more, without waiting. Saying it twice does no harm."""
        self._handle.finish_inserting()

    def finish(self, *, timeout: float | None = None) -> "Partitions":
        """Finish inserting, wait for all rows, and return this rank's partitions.

        It can be called again, also after a Timeout.
        """
        self.finish_inserting()
        block(self._handle.wait, Deadline(timeout))
        return Partitions(self)

    async def finish_async(self, *, timeout: float | None = None) -> "Partitions":
        """Like finish()."""
        self.finish_inserting()
        await suspend(self._handle.wait, Deadline(timeout))
        return Partitions(self)

    def cancel(self, reason: str = "") -> None:
        """Fail an unfinished shuffle with CancelledError, here and at peers that need it."""
        self._handle.cancel(reason)

    def describe(self) -> str:
        """Say who owes what, or how the shuffle ended. It is for people."""
        return self._handle.describe()

    def owner(self, partition: int) -> int:
        """Return the rank that owns a partition."""
        if not 0 <= partition < self._count:
            raise InvalidError(f"there is no partition {partition} among {self._count}")
        return self._handle.owner(partition)

    def counters(self) -> dict[str, int]:
        """Return how much this rank has received, keeps in memory, and has spilled."""
        return self._handle.counters()


class _Insertion:
    """One table on its way into a shuffle."""

    def __init__(self, stream: _core.Stream, writer: _core.Writer) -> None:
        self._stream = stream
        self._writer = writer
        self._batch: _core.RecordBatch | None = None

    def advance(self, timeout_ms: int) -> None:
        deadline = Deadline(timeout_ms / 1000)
        self._batch = self._batch or self._next()
        while self._batch is not None:
            self._writer.insert(self._batch, deadline.left_ms())
            self._batch = None  # Its memory can go before the next is made.
            self._batch = self._next()
            if self._batch is not None and deadline.left_ms() == 0:
                raise Timeout("the time ran out with rows still to insert")

    def _next(self) -> _core.RecordBatch | None:
        try:
            return self._stream.next()
        except SystemFailure as error:
            # pyarrow catches a Ctrl-C in a generator of batches, and passes on only its traceback.
            if str(error).endswith("\nKeyboardInterrupt\n"):
                raise KeyboardInterrupt from error
            raise


class Partition:
    """The rows of one partition, by source rank and then in order of insertion.

    Give it to whatever reads Arrow streams, as often as wanted. The batches are read-only views of
    the shuffle's memory, and stay valid after the shuffle is closed.
    """

    def __init__(self, shuffle: Shuffle, partition: int) -> None:
        self._shuffle = shuffle
        self._partition = partition

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Open the partition at its first row. It always has the shuffle's schema."""
        if self._shuffle._schema is None:
            raise StateError("this rank inserted no table, so its Shuffle needs a `schema`")
        return self._shuffle._handle.read(self._partition, self._shuffle._schema)

    def __repr__(self) -> str:
        return f"<sa2a.Partition {self._partition}>"


class Partitions(Resource, Mapping[int, Partition]):
    """This rank's partitions by their numbers, empty ones included. Closing closes the shuffle."""

    def __init__(self, shuffle: Shuffle) -> None:
        self._shuffle = shuffle
        self._handle = shuffle._handle
        self._owned = dict.fromkeys(shuffle._handle.owned_by(shuffle._comm.rank))

    def __getitem__(self, partition: int) -> Partition:
        if partition not in self._owned or partition in self._shuffle._dropped:
            raise KeyError(partition)
        return Partition(self._shuffle, operator.index(partition))

    def __iter__(self) -> Iterator[int]:
        return (partition for partition in self._owned if partition not in self._shuffle._dropped)

    def __len__(self) -> int:
        return len(self._owned) - len(self._shuffle._dropped)

    def __delitem__(self, partition: int) -> None:
        """Drop a partition, even while iterating. Its open streams and batches stay valid."""
        self._shuffle._handle.drop(self[partition]._partition)
        self._shuffle._dropped.add(partition)

    def counters(self) -> dict[str, int]:
        """Return the shuffle's counters."""
        return self._shuffle.counters()

    def __repr__(self) -> str:
        return f"<{len(self)} sa2a.Partitions of {self._shuffle._count}>"


class _Options(TypedDict, total=False):
    partition_column: str | None
    partitions: int | None
    owners: Literal["round-robin", "contiguous"] | Sequence[int]
    group: Iterable[int] | None
    memory_limit: float | str | None
    spill_dir: str | os.PathLike[str] | None
    write_behind: bool
    whole_dictionaries: bool
    op_id: int | None


@contextmanager
def _closed_on_error(one: Shuffle) -> Iterator[Shuffle]:
    try:
        yield one
    except BaseException as error:
        one._abandon(error)
        one.close()
        raise


def shuffle(
    comm: Communicator,
    table: ArrowTable,
    on: str | Sequence[str] | None = None,
    *,
    timeout: float | None = None,
    **options: Unpack[_Options],
) -> Partitions:
    """Shuffle one table from each rank, and return this rank's partitions.

    `on` and the options are those of Shuffle. If they are refused, nothing has begun, and the
    peers go on waiting. Any later exception cancels the shuffle at the peers.
    """
    deadline = Deadline(timeout)
    with _closed_on_error(Shuffle(comm, on=on, **options)) as one:
        one.insert(table, timeout=timeout)
        return one.finish(timeout=deadline.left_s())


async def shuffle_async(
    comm: Communicator,
    table: ArrowTable,
    on: str | Sequence[str] | None = None,
    *,
    timeout: float | None = None,
    **options: Unpack[_Options],
) -> Partitions:
    """Like shuffle()."""
    deadline = Deadline(timeout)
    with _closed_on_error(Shuffle(comm, on=on, **options)) as one:
        await one.insert_async(table, timeout=timeout)
        return await one.finish_async(timeout=deadline.left_s())
