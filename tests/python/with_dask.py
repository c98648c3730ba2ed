"""sa2a.dask, against Dask's own shuffle on the same cluster."""

import asyncio
import contextlib
import datetime
import decimal
import importlib.metadata
import logging
import os
import signal
import sys
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import (
    Client,
    Event,
    Future,
    LocalCluster,
    Security,
    Worker,
    futures_of,
    get_worker,
    wait,
)
from jobs import PATIENCE_S

import sa2a.dask
from sa2a.dask import _frames, _node, _p2p

# Dask leaves sockets to the collector when a worker goes.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

# An idle cluster then uses little CPU.
QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
}
# A cluster closes the nanny of a worker that is slow to come back.
PATIENT = {"distributed.deploy.lost-worker-timeout": PATIENCE_S}
LOCAL = {
    "protocol": "tcp",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "threads_per_worker": 2,
    "silence_logs": logging.CRITICAL,
}


@contextlib.contextmanager
def cluster_of(n_workers, processes=False, **options):
    options = LOCAL | options
    with (
        dask.config.set(QUIET | PATIENT),
        LocalCluster(n_workers=n_workers, processes=processes, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def shared_client():
    with cluster_of(3) as client:
        yield client


@pytest.fixture
def client(shared_client):
    with shared_client.as_current(), dask.config.set(scheduler=shared_client):
        yield shared_client
        sa2a.dask.disable(shared_client)
        cancel_all(shared_client)
        until(lambda: is_idle(shared_client))


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def cancel_all(client):
    client.cancel([Future(key, client) for key in list(client.futures)])
    # The scheduler's answer to that must arrive now, or it could cancel later work with those keys.
    client.submit(int, pure=False).result(PATIENCE_S)


def is_idle(client):
    return not client.cluster.scheduler.tasks


def partitions_of(client, frame):
    """Compute each partition, and wait until the scheduler has forgotten the graph."""
    parts = client.gather(sorted(futures_of(client.persist(frame)), key=lambda f: f.key))
    until(lambda: is_idle(client))
    return parts


def assert_same(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        if isinstance(theirs, pd.Series):
            pd.testing.assert_series_equal(ours, theirs, check_exact=True)
        else:
            pd.testing.assert_frame_equal(ours, theirs, check_exact=True, check_index_type=True)


def check(client, frame):
    """Compare the partitions with and without sa2a, and return its report."""
    expected = partitions_of(client, frame)
    assert sa2a.dask.enable(client)
    assert_same(partitions_of(client, frame), expected)
    return sa2a.dask.report(client)


def warnings_of(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "sa2a.dask"]


# ---- Results ----


def every_type(n=240):
    rng = np.random.default_rng(1)
    i = rng.permutation(n)
    holes = i % 7 == 0
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(i, "D")
    words = [None if hole else f"word {k % 11}" for k, hole in zip(i, holes, strict=True)]
    frame = pd.DataFrame(
        {
            "key": i % 23,
            "unique": i,
            "small": i.astype("uint8"),
            "flag": holes,
            "float": np.where(holes, np.nan, i / 3),
            "single": i.astype("float32"),
            "masked": pd.Series(i, dtype="Int32").mask(holes),
            "maybe": pd.Series(i % 2 == 0, dtype="boolean").mask(holes),
            "string": pd.array(words, "string[pyarrow]"),
            "str": pd.Series(words, dtype="str"),
            "object": pd.Series(words, dtype=object),
            "time": day.where(~holes).as_unit("ms"),
            "zoned": day.tz_localize("Europe/Rome"),
            "span": pd.to_timedelta(i, "s"),
            "period": day.to_period("M"),
            "category": pd.Categorical(words, [f"word {k}" for k in range(400, -1, -1)]),
            "ordered": pd.Categorical(i % 3, [2, 7, 1, 0], ordered=True),
            "date": [datetime.date(2000, 1, 1 + k % 28) for k in i],
            "decimal": [decimal.Decimal(int(k) + 100) / 4 for k in i],
            "list": [[k] * (k % 3) for k in i],
            "arrow": pd.array(i, "int64[pyarrow]"),
        }
    )
    return frame.set_axis(pd.Index(i * 2, name="row"))


def other(n=60):
    return dd.from_pandas(pd.DataFrame({"key": np.arange(n) % 30 + 5, "value": range(n)}), 4)


def indexed_by(*columns):
    return lambda df: df.map_partitions(
        lambda part: part.set_index(list(columns)), clear_divisions=True
    ).shuffle("key")


FEW_COLUMNS = ["key", "unique", "small", "flag", "float", "string", "zoned", "category", "ordered"]
PROGRAMS = {
    "shuffle": lambda df: df.shuffle("key"),
    "by several columns": lambda df: df.shuffle(["string", "float"], npartitions=9),
    "with empty outputs": lambda df: df.shuffle("flag", npartitions=6),
    "with empty inputs": lambda df: df[df.unique == 3].shuffle("key"),
    "with no rows": lambda df: df[df.unique < 0].shuffle("key"),
    "some outputs": lambda df: df.shuffle("key").partitions[[3, 1]],
    "a series": lambda df: df.key.value_counts(split_out=3),
    "a categorical index": indexed_by("category"),
    "a multi-index": indexed_by("zoned", "ordered"),
    "outer merge": lambda df: df.merge(other(), on="key", how="outer", indicator=True),
    "merge on an index": lambda df: df.merge(other(), left_on="key", right_index=True),
    "merge, then shuffle": lambda df: df.merge(other(), on="key", how="left").shuffle("unique"),
    "set_index": lambda df: df.set_index("unique", divisions=[0, 50, 100, 239]),
    "sort_values": lambda df: df[["unique", "string"]].sort_values("unique"),
    "group-by": lambda df: df.groupby("key").agg({"float": "sum", "small": "max"}, split_out=3),
    "drop_duplicates": lambda df: df[["key", "unique"]].drop_duplicates("key", keep="last"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_partitions_are_those_of_dasks_own_shuffle(client, name):
    source = every_type()
    if name not in ("shuffle", "outer merge", "set_index"):
        source = source[FEW_COLUMNS]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(source, npartitions=4, sort=False)
        report = check(client, PROGRAMS[name](frame))
    assert report.shuffles >= (2 if "merge" in name else 1)
    assert bool(report.bytes_by_path) == (name != "with no rows")
    assert report.fallbacks == []


def from_parts(parts, meta=None):
    with dask.config.set({"dataframe.convert-string": False}):
        meta = parts[0].iloc[:0] if meta is None else meta
        places = range(len(parts))
        return dd.from_map(lambda i: parts[i], places, meta=meta, enforce_metadata=False)


def test_partitions_may_differ_in_their_types(client):
    keys = np.arange(40)
    parts = [
        pd.DataFrame({"key": keys, "number": number, "text": pd.Series([text] * 40, dtype=object)})
        for number, text in [(1, None), (0.5, "a"), (2, "b"), (3, None)]
    ]
    report = check(client, from_parts(parts).shuffle("key"))
    assert (report.shuffles, report.fallbacks) == (1, [])


def test_labels_of_a_whole_frame_go_as_in_dasks_own_shuffle(client):
    part = pd.DataFrame({"key": range(30)}).rename_axis(columns="fields")
    part.attrs = {"source": "a test"}
    frame = from_parts([part] * 2).shuffle("key")
    expected = partitions_of(client, frame)
    sa2a.dask.enable(client)
    actual = partitions_of(client, frame)
    assert_same(actual, expected)
    assert [part.attrs for part in actual] == [part.attrs for part in expected]


def test_categories_that_the_meta_does_not_know_are_kept(client):
    parts = [
        pd.DataFrame(
            {"key": range(30), "kind": pd.Categorical([f"k{i}"] * 30, [f"k{i}", "unused"])}
        )
        for i in range(3)
    ]
    frame = from_parts(parts, dd.utils.clear_known_categories(parts[0].iloc[:0])).shuffle("key")
    expected = partitions_of(client, frame)
    sa2a.dask.enable(client)
    for ours, theirs in zip(partitions_of(client, frame), expected, strict=True):
        # Dask's own order of such categories follows the order of arrival.
        categories = ["k0", "unused", "k1", "k2"]
        assert_same([ours], [theirs.assign(kind=theirs.kind.cat.reorder_categories(categories))])


def test_an_output_can_be_written_and_pins_nothing(client):
    def overwrite(part):
        part.loc[:, "float"] = 0.0
        return part

    sa2a.dask.enable(client)
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(pd.concat([every_type()] * 50), npartitions=1, sort=False)
    kept = client.persist(frame.shuffle("key", npartitions=3).map_partitions(overwrite))
    wait(kept)
    assert sum(sa2a.dask.report(client).bytes_by_path.values()) > 1 << 20
    nodes = [worker.plugins["sa2a"].node for worker in client.cluster.workers.values()]
    until(lambda: all(node._comm.counters()["used_bytes"] == 0 for node in nodes))
    assert kept["float"].sum().compute() == 0


def without_objects(frame):
    return frame.drop(columns=[name for name in frame if frame[name].dtype == object])


@pytest.mark.parametrize("index", ["unique", "float", "time", "span", "zoned", "category", "str"])
def test_a_large_partition_becomes_the_table_that_pyarrow_makes(monkeypatch, index):
    monkeypatch.setattr(_frames, "MIN_VIEWED_ROWS", 1)
    source = every_type().assign(half=np.float16(1), day=lambda df: df.time.bfill().ffill())
    source = source.set_index(index, drop=False)
    plain = without_objects(source)
    for frame in source, plain, plain[::-3], plain.reset_index(drop=True), plain.dropna():
        expected = pa.Table.from_pandas(frame, preserve_index=True)
        assert _frames.to_table(frame, 1).equals(expected, check_metadata=True)


@pytest.mark.parametrize("name", ["by several columns", "outer merge", "set_index"])
def test_large_partitions_are_those_of_dasks_own_shuffle(client, monkeypatch, name):
    monkeypatch.setattr(_frames, "MIN_VIEWED_ROWS", 1)
    frame = dd.from_pandas(without_objects(every_type()), npartitions=4, sort=False)
    assert check(client, PROGRAMS[name](frame).shuffle(["float", "time"])).fallbacks == []


# ---- The calls ----


def numbers(n_partitions=6):
    frame = pd.DataFrame({"key": np.arange(6000) % 101, "value": np.arange(6000.0)})
    return dd.from_pandas(frame, n_partitions)


@pytest.mark.parametrize(("share", "path"), [("1", "shared"), ("0", "tcp")])
def test_the_report_has_the_bytes_and_their_paths(client, monkeypatch, share, path):
    monkeypatch.setenv("SA2A_SHARE", share)
    monkeypatch.setenv("SA2A_TRANSPORT", "tcp")
    report = check(client, numbers().shuffle("key"))
    assert report.workers.keys() == client.nthreads().keys()
    assert report.bytes_by_path.keys() == {"self", path}
    assert 6000 * 24 < sum(report.bytes_by_path.values()) < 6000 * 30
    assert report.bytes_spilled == 0


def test_each_call_can_be_repeated(client):
    nothing = sa2a.dask.Report(0, [], {})
    sa2a.dask.disable(client)
    assert sa2a.dask.report(client) == nothing
    for _ in range(2):
        assert check(client, numbers().shuffle("key")).shuffles == 1
        assert sa2a.dask.enable(client)
        assert sa2a.dask.report(client).shuffles == 1
        sa2a.dask.disable(client)
        assert sa2a.dask.report(client) == nothing


def test_enabling_can_be_repeated_after_a_worker_missed_it(client, monkeypatch):
    def unreachable(**message):
        raise OSError("the worker is too busy")

    with monkeypatch.context() as patch, pytest.raises(Exception, match="too busy"):
        patch.setitem(client.cluster.workers[0].handlers, "plugin-add", unreachable)
        sa2a.dask.enable(client)
    assert sa2a.dask.enable(client)
    assert sa2a.dask.report(client).workers.keys() == client.nthreads().keys()


def test_an_asynchronous_client_awaits_the_calls():
    async def main():
        options = LOCAL | {"processes": False, "asynchronous": True}
        async with (
            LocalCluster(n_workers=2, **options) as cluster,
            Client(cluster, asynchronous=True) as client,
        ):
            assert await sa2a.dask.enable(client)
            assert len(await client.compute(numbers().shuffle("key"))) == 6000
            assert (await sa2a.dask.report(client)).shuffles == 1
            await sa2a.dask.disable(client)

    asyncio.run(main())


# ---- Falling back ----


def test_an_unknown_version_is_left_alone(client, caplog, monkeypatch):
    monkeypatch.setattr(sa2a.dask, "KNOWN_VERSIONS", ("2001.1",))
    assert not sa2a.dask.enable(client)
    assert not sa2a.dask.enable(client)
    assert len(numbers().shuffle("key").compute()) == 6000
    assert "sa2a" not in client.cluster.scheduler.plugins
    [warning] = warnings_of(caplog)
    assert f"does not know dask {dask.__version__}" in warning
    assert len(sa2a.dask.report(client).fallbacks) == 1


def test_an_encrypted_cluster_is_left_alone(caplog):
    with cluster_of(1, protocol="tls", security=Security.temporary()) as client:
        assert not sa2a.dask.enable(client)
        assert not sa2a.dask.enable(client)
        assert len(numbers().shuffle("key").compute()) == 6000
        assert sa2a.dask.report(client).workers == {}
    [warning] = warnings_of(caplog)
    assert "requires encryption" in warning


# pyarrow can write the schema of a categorical of intervals, but cannot read it back.
@pytest.mark.parametrize(
    ("odd", "cause"), [([1, "a"], "column odd"), (pd.cut([1, 2], 2), "Expected int index")]
)
def test_a_column_that_arrow_cannot_hold_gets_dasks_own_answer(client, caplog, odd, cause):
    frame = from_parts([pd.DataFrame({"key": [0, 1], "odd": odd})] * 3).shuffle("key")

    def assert_fails():
        with pytest.raises(RuntimeError, match=r"P2P .* failed during") as raised:
            client.compute(frame).result(PATIENCE_S)
        cancel_all(client)
        assert cause in repr(raised.value.__cause__)

    assert_fails()
    sa2a.dask.enable(client)
    for _ in range(2):
        until(lambda: is_idle(client))
        assert_fails()
    [warning] = warnings_of(caplog)
    assert "Arrow cannot" in warning and cause in warning
    assert len(numbers().shuffle("key").compute()) == 6000
    assert sa2a.dask.report(client).shuffles == 1


def test_a_name_with_a_null_character_goes_to_dasks_own_shuffle(client, caplog):
    parts = [pd.DataFrame({"key": range(8), "a\0b": 1})] * 2
    assert check(client, from_parts(parts).shuffle("key")).shuffles == 0
    [warning] = warnings_of(caplog)
    assert "null character" in warning


def test_too_many_schemas_go_to_dasks_own_shuffle(client, caplog):
    parts = [
        pd.DataFrame({"key": range(8), "price": [decimal.Decimal(10**digits)] * 8})
        for digits in range(_node.MAX_LANES + 1)
    ]
    assert check(client, from_parts(parts).shuffle("key", npartitions=2)).shuffles == 0
    [warning] = warnings_of(caplog)
    assert "Arrow schemas" in warning


def test_workers_that_lose_each_other_go_on_with_dasks_own_shuffle(client, caplog, monkeypatch):
    monkeypatch.setattr(_p2p, "GRACE_SECONDS", 0.1)
    frame = numbers().shuffle("key")
    expected = partitions_of(client, frame)
    sa2a.dask.enable(client)
    first, second, _ = (w.plugins["sa2a"].node._comm for w in client.cluster.workers.values())
    assert_same(partitions_of(client, frame), expected)
    first.fail_peer(second.rank, "the link is cut")
    for _ in range(2):
        assert_same(partitions_of(client, frame), expected)
    [warning] = warnings_of(caplog)
    assert "sa2a failed" in warning


def test_an_owner_that_cannot_open_a_shuffle_does_not_stall_its_senders(
    client, caplog, monkeypatch
):
    def fail_on_owner(*args, **kwargs):
        if args[0] is owner.plugins["sa2a"].node._comm:
            raise sa2a.SystemFailure("no thread can be started")
        return shuffle(*args, **kwargs)

    sender, owner, _ = client.cluster.workers.values()
    shuffle = sa2a.Shuffle
    monkeypatch.setattr(sa2a, "Shuffle", fail_on_owner)
    monkeypatch.setattr(_p2p, "GRACE_SECONDS", 0.1)
    monkeypatch.setenv("SA2A_MEMORY_LIMIT", "4M")
    sa2a.dask.enable(client)
    # The one input is too large to be sent before its owner is ready, and the owner runs no task.
    part = client.submit(lambda: pd.DataFrame({"key": np.arange(1 << 21)}), workers=sender.address)
    frame = dd.from_delayed([part], {"key": int}).shuffle("key", npartitions=3)
    assert len(client.compute(frame).result(PATIENCE_S)) == 1 << 21
    [warning] = warnings_of(caplog)
    assert "sa2a failed" in warning


def test_a_worker_that_cannot_start_sa2a_leaves_the_shuffles_to_dask(client, caplog, monkeypatch):
    monkeypatch.setenv("SA2A_TCP_INTERFACES", "no-such-interface")
    assert not sa2a.dask.enable(client)
    assert len(numbers().shuffle("key").compute()) == 6000
    [warning] = warnings_of(caplog)
    assert "SA2A_TCP_INTERFACES" in warning


# ---- In mid-shuffle ----


def transfers(client, state):
    tasks = list(client.cluster.scheduler.tasks.values())
    return [task for task in tasks if "-transfer" in task.prefix.name and task.state == state]


@contextlib.contextmanager
def held_up(client, program):
    """Run a program with its last inputs held back until the block ends, and check the result."""
    name = f"gate {time.time()}"

    def gate(part, partition_info=None):
        if partition_info and partition_info["number"] >= 3:
            while not Event(name).is_set():
                time.sleep(0.05)
        return part

    source = numbers(4)
    expected = partitions_of(client, program(source))
    assert sa2a.dask.enable(client)
    result = client.persist(program(source.map_partitions(gate, meta=source._meta)))
    until(lambda: len(transfers(client, "memory")) >= 3)
    yield
    Event(name, client).set()
    assert_same(client.gather(sorted(futures_of(result), key=lambda f: f.key)), expected)


def shuffled(frame):
    return frame.shuffle("key")


def merged(frame):
    return frame.merge(other(), on="key", broadcast=False)


def test_an_input_that_runs_twice_counts_once(client):
    scheduler = client.cluster.scheduler

    def repeat():
        keys = [task.key for task in transfers(client, "memory")]
        scheduler.transitions(dict.fromkeys(keys, "released"), stimulus_id="repeat")

    with held_up(client, shuffled):
        scheduler.loop.add_callback(repeat)
        until(lambda: sum(sa2a.dask.report(client).bytes_by_path.values()) > 6000 * 24 * 1.5)
    assert sa2a.dask.report(client).shuffles == 1


def test_a_worker_that_joins_can_send():
    with cluster_of(2) as client:
        scheduler = client.cluster.scheduler

        async def join():
            worker = await Worker(scheduler.address, host="127.0.0.1", nthreads=1)
            waiting = transfers(client, "waiting")
            scheduler.set_restrictions({task.key: worker.address for task in waiting})
            return worker

        with held_up(client, merged):
            worker = client.sync(join)
        report = sa2a.dask.report(client)
        assert (report.shuffles, report.fallbacks) == (2, [])
        assert report.workers[worker.address].bytes_by_path.keys() == {"shared"}
        client.sync(worker.close)


def test_a_worker_may_retire():
    with cluster_of(3) as client:
        with held_up(client, shuffled):
            busy = {task.processing_on for task in client.cluster.scheduler.tasks.values()}
            idle = set(client.cluster.scheduler.workers.values()) - busy
            client.retire_workers([idle.pop().address], close_workers=True)
        report = sa2a.dask.report(client)
        assert (report.shuffles, report.fallbacks, len(report.workers)) == (1, [], 2)


def test_disabling_moves_a_shuffle_to_dasks_own(client):
    with held_up(client, merged):
        sa2a.dask.disable(client)
    assert sa2a.dask.report(client).workers == {}


# ---- In processes of their own ----

MEMORY_LIMIT = 480 << 20
PAUSE = 0.8 * MEMORY_LIMIT  # the resident size at which a worker stops running tasks


@pytest.fixture(scope="module")
def processes():
    with cluster_of(2, processes=True, memory_limit=MEMORY_LIMIT) as client:
        yield client


def test_a_shuffle_spills_within_the_limit_and_gives_its_memory_back(processes):
    # Tasks hold some ten partitions at a time, which must fit beside the shuffle's budget.
    n_partitions, n_rows = 140, 80_000

    def make(i):
        ids = np.arange(i * n_rows, (i + 1) * n_rows)
        return pd.DataFrame({"key": ids} | {f"c{k}": ids + k for k in range(7)})

    def spill_files(dask_worker):
        links = []
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(FileNotFoundError):  # Another thread may close one.
                links.append(os.readlink(f"/proc/self/fd/{name}"))
        folder = os.path.realpath(dask_worker.local_directory)
        return sum(link.startswith(folder) and link.endswith("(deleted)") for link in links)

    def summarise(part):
        assert (part.c6 == part.key + 6).all()
        state = {"pid": os.getpid(), "files": spill_files(get_worker()), "peak": memory()["VmHWM:"]}
        return pd.DataFrame({"sum": [part.key.sum()]} | state)

    def memory():
        lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
        return {words[0]: int(words[1]) << 10 for words in lines if words[-1] == "kB"}

    client, pids = processes, processes.run(os.getpid)
    sa2a.dask.enable(client)
    frame = dd.from_map(make, range(n_partitions), meta=make(0).iloc[:0]).shuffle("key")
    summary = frame.map_partitions(
        summarise, meta=dict.fromkeys(["sum", "pid", "files", "peak"], int)
    )
    sums = pd.concat(partitions_of(client, summary))
    assert sums["sum"].sum() == sum(range(n_partitions * n_rows))
    assert sums.files.max() == 1

    report = sa2a.dask.report(client)
    assert sum(report.bytes_by_path.values()) > 2 * PAUSE
    assert report.bytes_spilled > PAUSE
    assert client.run(os.getpid) == pids
    # After the first outputs, the peak depends on how many of them Dask lets pile up.
    assert sums.groupby("pid").peak.min().max() < PAUSE
    until(lambda: not any(client.run(spill_files).values()))
    until(lambda: all(sizes["RssShmem:"] < 1 << 20 for sizes in client.run(memory).values()))
    until(lambda: not any(w.resident_bytes for w in sa2a.dask.report(client).workers.values()))
    sa2a.dask.disable(client)


def test_a_worker_without_the_package_leaves_the_shuffles_to_dask(processes, caplog):
    client, lacking = processes, [min(processes.nthreads())]

    def hide(dask_worker):
        names = [name for name in sys.modules if name.startswith("sa2a")]
        dask_worker.hidden = {name: sys.modules.pop(name) for name in names}
        sys.modules["sa2a"] = None

    def reveal(dask_worker):
        del sys.modules["sa2a"]
        sys.modules.update(dask_worker.hidden)

    client.run(hide, workers=lacking)
    try:
        assert not sa2a.dask.enable(client)
        assert not sa2a.dask.enable(client)
        assert len(client.compute(numbers().shuffle("key")).result(PATIENCE_S)) == 6000
    finally:
        client.run(reveal, workers=lacking)
    [warning] = warnings_of(caplog)
    assert "a worker cannot import sa2a" in warning
    sa2a.dask.disable(client)
    until(lambda: is_idle(client))


def test_a_worker_may_be_killed_and_replaced(processes):
    client, pids = processes, processes.run(os.getpid)
    with held_up(client, merged):
        os.kill(min(pids.values()), signal.SIGKILL)
        until(lambda: client.nthreads().keys() - pids.keys())
    assert sa2a.dask.report(client).fallbacks == []
    until(lambda: is_idle(client))

    before = sa2a.dask.report(client).shuffles
    assert len(client.compute(numbers().shuffle("key")).result()) == 6000
    report = sa2a.dask.report(client)
    assert report.shuffles == before + 1
    assert ["shared" in worker.bytes_by_path for worker in report.workers.values()] == [True] * 2


def test_the_extra_installs_only_a_release_that_is_accepted():
    (requirement,) = importlib.metadata.requires("sa2a")
    assert requirement.startswith(f"dask[dataframe,distributed]=={sa2a.dask.KNOWN_VERSIONS[-1]}.*;")
