import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pandas
import polars
import pyarrow as pa
import pytest
from jobs import PATIENCE_S, on_each

import sa2a


def table_of(rank, n_rows=3000):
    keys = np.random.default_rng(rank).integers(0, 500, n_rows)
    return pa.table(
        {
            "key": keys,
            "row": np.arange(n_rows) + rank * n_rows,
            "text": [None if key % 7 == 0 else f"text {key}" for key in keys],
            "list": [[key] * (key % 3) for key in keys],
            "kind": pa.array([str(key % 5) for key in keys]).dictionary_encode(),
        }
    )


def read(parts):
    return {pid: pa.table(part) for pid, part in parts.items()}


def check_whole(results, inputs):
    """Each row arrived once, in order, and no key is in two partitions."""
    tables = [table for result in results for table in result.values()]
    for table in tables:
        table.validate(full=True)
        assert table["row"].to_pylist() == sorted(table["row"].to_pylist())
    expected = pa.concat_tables(inputs)
    assert pa.concat_tables(tables).sort_by("row").to_pylist() == expected.to_pylist()
    assert sum(len(table["key"].unique()) for table in tables) == len(expected["key"].unique())


def test_rows_reach_their_partitions(comms):
    inputs = [table_of(comm.rank) for comm in comms]
    results = on_each(
        comms, lambda comm: read(sa2a.shuffle(comm, inputs[comm.rank], ["key"], partitions=8))
    )
    assert [list(result) for result in results] == [[0, 3, 6], [1, 4, 7], [2, 5]]
    check_whole(results, inputs)


def test_threads_insert_into_one_shuffle():
    (comm,) = sa2a.Communicator.loopback(1)
    inputs = [table_of(i) for i in range(4)]
    with comm, sa2a.Shuffle(comm, on="key") as shuffle, ThreadPoolExecutor(4) as threads:
        list(threads.map(shuffle.insert, inputs))
        rows = pa.table(shuffle.finish()[0])["row"].to_pylist()
    assert sorted(rows) == list(range(12000))


def test_every_rank_on_one_event_loop(comms):
    inputs = [table_of(comm.rank) for comm in comms]

    async def main():
        return await asyncio.gather(*(sa2a.shuffle_async(c, inputs[c.rank], "key") for c in comms))

    check_whole([read(parts) for parts in asyncio.run(main())], inputs)


def test_polars_and_duckdb_write_and_read(pair):
    inputs = [polars.DataFrame({"key": range(10)}), polars.DataFrame({"key": range(10, 30)})]
    results = on_each(pair, lambda comm: sa2a.shuffle(comm, inputs[comm.rank], "key"))
    frames = [polars.DataFrame(results[rank][rank]) for rank in range(2)]
    assert sorted(polars.concat(frames)["key"]) == list(range(30))
    part = results[0][0]  # noqa: F841  DuckDB finds it by its name.
    assert duckdb.sql("select sum(key) from part").fetchall() == [(frames[0]["key"].sum(),)]

    parts = sa2a.shuffle(pair[0], duckdb.sql("select * from range(5)"), "range", group=[0])
    assert pa.table(parts[0])["range"].to_pylist() == list(range(5))


@pytest.mark.parametrize(("preserve", "labels"), [(False, [10, 11, 12]), (True, [0, 1, 2])])
def test_a_range_index_travels_only_as_a_column(pair, preserve, labels):
    def work(comm):
        first = 10 * comm.rank
        frame = pandas.DataFrame({"to": 1 - comm.rank}, index=range(first, first + 3))
        table = pa.Table.from_pandas(frame, preserve_index=True) if preserve else frame
        return read(sa2a.shuffle(comm, table, partition_column="to"))

    assert list(on_each(pair, work)[1][1].to_pandas().index) == labels


def test_reading_copies_nothing_and_is_read_only(comms):
    results = on_each(comms, lambda comm: sa2a.shuffle(comm, table_of(comm.rank), "key"))
    first, again = (pa.table(results[0][0])["key"].chunks for _ in range(2))
    assert len(first) >= 3
    for one, other in zip(first, again, strict=True):
        assert one.buffers()[1].address == other.buffers()[1].address
        assert not one.buffers()[1].is_mutable
        assert not one.to_numpy().flags.writeable


@pytest.mark.parametrize("write_behind", [False, True])
def test_spilling(pair, tmp_path, write_behind):
    inputs = [pa.table({"key": rows % 999, "row": rows}) for rows in np.split(np.arange(300000), 2)]
    options = {"partitions": 4, "memory_limit": "256K", "write_behind": write_behind}
    results = on_each(
        pair, lambda c: sa2a.shuffle(c, inputs[c.rank], "key", spill_dir=tmp_path, **options)
    )
    assert all(parts.counters()["bytes_to_file"] > 1 << 20 for parts in results)
    check_whole([read(parts) for parts in results], inputs)

    with pytest.raises(sa2a.LimitError):
        sa2a.shuffle(pair[0], inputs[0], "key", group=[0], **options)


def test_a_memory_limit_may_be_a_whole_float(pair):
    table = pa.table({"key": np.arange(300000)})
    assert len(sa2a.shuffle(pair[0], table, "key", group=[0], memory_limit=2e9)) == 1
    with pytest.raises(sa2a.LimitError):
        sa2a.shuffle(pair[0], table, "key", group=[0], memory_limit=2e5)


@pytest.mark.parametrize(
    ("owners", "owned"), [("contiguous", [[0, 1], [2, 3]]), ([1, 1, 0, 1], [[2], [0, 1, 3]])]
)
def test_owners_and_a_partition_column(pair, owners, owned):
    table = pa.table({"to": [3, 0, 2, 3]})
    results = on_each(
        pair, lambda c: sa2a.shuffle(c, table, partition_column="to", partitions=4, owners=owners)
    )
    assert [list(parts) for parts in results] == owned
    arrived = read(results[0]) | read(results[1])
    assert [arrived[pid]["to"].to_pylist() for pid in range(4)] == [[0, 0], [], [2, 2], [3] * 4]


@pytest.mark.parametrize(("whole", "expected"), [(True, list("abcdef")), (False, ["c"])])
def test_whole_dictionaries(pair, whole, expected):
    table = pa.table({"key": pa.DictionaryArray.from_arrays([2], list("abcdef"))})
    parts = sa2a.shuffle(pair[0], table, "key", group=[0], whole_dictionaries=whole)
    assert pa.table(parts[0])["key"].chunk(0).dictionary.to_pylist() == expected


def test_late_senders(comms):
    table = table_of(0)
    shared = {"on": "key", "group": [0], "late_senders": True, "op_id": 7}
    with (
        sa2a.Shuffle(comms[0], schema=table.schema, **shared) as owner,
        sa2a.Shuffle(comms[2], **shared) as sender,
    ):
        sender.insert(table)
        sender.finish_inserting()
        with pytest.raises(sa2a.Timeout):
            owner.finish(timeout=0.01)
        owner.name_senders([2])
        check_whole([read(owner.finish())], [table])
        assert (owner.owner(0), len(sender.finish())) == (0, 0)


def test_groups_count_their_operations_apart(comms):
    def work(comm):
        table = pa.table({"key": [comm.rank]})
        if comm.rank > 0:
            sa2a.shuffle(comm, table, "key", group=[2, 1])
        everyone = range(3) if comm.rank == 1 else None
        return read(sa2a.shuffle(comm, table, "key", partitions=1, group=everyone))

    assert on_each(comms, work)[0][0]["key"].to_pylist() == [0, 1, 2]


def test_partitions_are_a_mapping_that_frees(pair):
    comm = pair[0]
    table = pa.table({"key": np.arange(100000)})
    parts = sa2a.shuffle(comm, table, "key", partitions=3, group=[0])
    assert (len(parts), 3 in parts, "0" in parts, parts.get(-1)) == (3, False, False, None)
    stale, kept = parts[1], pa.table(parts[0])
    expected = kept.to_pylist()
    for pid in parts:
        del parts[pid]
    assert not parts
    with pytest.raises(sa2a.StateError, match="dropped"):
        pa.table(stale)
    assert kept.to_pylist() == expected
    used = comm.counters()["used_bytes"]
    del kept
    comm.trim()
    assert comm.counters()["used_bytes"] < used / 10


def test_a_table_that_does_not_fit_changes_nothing(pair):
    with sa2a.Shuffle(pair[0], on="key", group=[0]) as shuffle:
        with pytest.raises(TypeError, match="__arrow_c_stream__"):
            shuffle.insert({"key": [1]})
        with pytest.raises(ValueError, match="key"):
            shuffle.insert(pa.table({"other": [1]}))
        shuffle.insert(pa.table({"key": [1]}))
        with pytest.raises(sa2a.MismatchError):
            shuffle.insert(pa.table({"key": [1.0]}))
        assert pa.table(shuffle.finish()[0]).to_pydict() == {"key": [1]}
        with pytest.raises(sa2a.StateError):
            shuffle.insert(pa.table({"key": [1]}))


def test_describing(pair):
    first, second = (sa2a.Shuffle(comm, on="key") for comm in pair)
    first.finish_inserting()
    assert "rank 1" in first.describe()
    on_each([first, second], sa2a.Shuffle.finish)
    pair[0].close()
    assert "complete" in first.describe()
    first.close()
    with pytest.raises(sa2a.StateError, match="closed"):
        first.describe()


def test_reading_needs_a_schema(pair):
    with sa2a.Shuffle(pair[0], on="key", group=[0]) as shuffle:
        part = shuffle.finish()[0]
        with pytest.raises(sa2a.StateError, match="schema"):
            pa.table(part)


def test_a_failing_stream_cancels_at_the_peer(pair):
    batch = pa.record_batch({"key": [1, 2]})

    def batches():
        yield batch
        raise OSError("the disk is on fire")

    with sa2a.Shuffle(pair[0], on="key") as waiting:
        with pytest.raises(sa2a.SystemFailure, match="on fire"):
            sa2a.shuffle(pair[1], pa.RecordBatchReader.from_batches(batch.schema, batches()), "key")
        with pytest.raises(sa2a.CancelledError, match="on fire") as caught:
            waiting.finish()
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (type(copied), copied.peer, str(copied)) == (sa2a.CancelledError, 1, str(caught.value))


def test_ranks_stay_in_step_after_a_bad_spill_dir(pair, tmp_path):
    with sa2a.Shuffle(pair[0], on="key") as waiting:
        with pytest.raises(sa2a.SystemFailure):
            sa2a.Shuffle(pair[1], on="key", spill_dir=tmp_path / "missing")
        with pytest.raises(sa2a.CancelledError, match="missing"):
            waiting.finish()
    on_each(pair, lambda comm: sa2a.shuffle(comm, table_of(0), "key", timeout=PATIENCE_S))


def test_a_stream_may_close_the_communicator(pair):
    batch = pa.record_batch({"key": [1, 2]})

    def batches():
        yield batch
        pair[0].close()
        yield batch

    with pytest.raises(sa2a.StateError, match="closed"):
        sa2a.shuffle(pair[0], pa.RecordBatchReader.from_batches(batch.schema, batches()), "key")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"on": "key", "partition_column": "key"},
        {"on": "key", "partitions": 0},
        {"on": "key", "partitions": -1},
        {"on": "key", "partitions": 3, "owners": [0, 1]},
        {"on": "key", "owners": [0, 2]},
        {"on": "key", "owners": "random"},
        {"on": "key", "memory_limit": "plenty"},
        {"on": "key", "memory_limit": -1},
        {"on": "key", "memory_limit": 0.5},
        {"on": "key", "memory_limit": float("inf")},
        {"on": "key", "memory_limit": "1.5G"},
        {"on": "key", "memory_limit": "2 GB"},
        {"on": "key", "spill_dir": "a\0b"},
        {"on": "key", "group": [1]},
        {"on": "key", "late_senders": True},
        {"on": "key", "op_id": -1},
    ],
    ids=str,
)
def test_bad_arguments(pair, options):
    with pytest.raises(sa2a.InvalidError):
        sa2a.Shuffle(pair[0], **options)
