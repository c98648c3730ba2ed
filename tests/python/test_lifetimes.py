import gc
import os
import time
import traceback
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
from jobs import HERE, connect, on_each, run, send

import sa2a

FIRST_SEED = int(os.environ.get("TEST_SEED", 0))
VALUES = np.arange(1 << 17)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 4))
def test_any_order_of_collecting_closing_and_exiting(seed):
    assert run(HERE / "orders.py", str(seed), "12") == "ended\n"


def test_collection_gives_back_threads_and_descriptors():
    def use_a_job():
        first, second = connect(2)
        send(first, second, VALUES)
        sa2a.Shuffle(first, on="key").insert(pa.table({"key": VALUES}))

    def count():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    use_a_job()
    before = count()
    use_a_job()
    assert count() <= before


def test_partitions_outlive_their_communicator(comms):
    table = pa.table({"key": VALUES})
    parts = on_each(comms, lambda comm: sa2a.shuffle(comm, table, "key", partitions=1))[0]
    for comm in comms:
        comm.close()
    assert np.array_equal(pa.table(parts[0])["key"], np.tile(VALUES, 3))


@contextmanager
def child_that_then(check):
    """Fork now. The child runs `check` after the block, having closed its other descriptors."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.closerange(3, reader)
            os.closerange(reader + 1, 1 << 12)
            os.read(reader, 1)
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    try:
        yield
    finally:
        os.close(writer)
        os.close(reader)
        assert os.waitpid(pid, 0)[1] == 0


def column_of(sender, receiver):
    tables = {sender: pa.table({"key": VALUES}), receiver: pa.table({"key": VALUES[:0]})}
    owners = [receiver.rank]
    results = on_each(tables, lambda comm: sa2a.shuffle(comm, tables[comm], "key", owners=owners))
    return pa.table(results[1][0])["key"]


VIEWS = {
    "buffer": lambda *pair: np.frombuffer(send(*pair, VALUES), int),
    "dlpack": lambda *pair: np.from_dlpack(send(*pair, VALUES)).view(int),
    "arrow": column_of,
}


@pytest.mark.parametrize("closing", [False, True])
@pytest.mark.parametrize("share", [False, True])
@pytest.mark.parametrize("kind", VIEWS)
def test_a_forked_child_keeps_its_views(kind, share, closing):
    sender, receiver = connect(2, share=share)
    views = [VIEWS[kind](sender, receiver)]

    def used():
        receiver.trim()
        sender.trim()
        return (sender if share else receiver).counters()["used_bytes"]

    with sender, receiver:
        with child_that_then(lambda: np.testing.assert_array_equal(views.pop(), VALUES)):
            views.clear()
            for _ in range(3):
                send(sender, receiver, np.zeros_like(VALUES))
            assert used() >= VALUES.nbytes
            if closing:
                receiver.close()
                sender.trim()
                sender.close()
        while not closing and used() >= VALUES.nbytes:
            time.sleep(0.001)


def test_a_forked_child_is_refused_the_rest(pair):
    parts = sa2a.shuffle(pair[0], pa.table({"key": VALUES}), "key", group=[0])
    reader = pa.RecordBatchReader.from_stream(parts[0])
    exchange = sa2a.Exchange(pair[0], [], [1])

    def check():
        for call in pair[0].trim, exchange.wait, lambda: pa.table(parts[0]), reader.read_all:
            with pytest.raises((sa2a.StateError, OSError), match="forked child"):
                call()
        for thing in exchange, parts, reader, *pair:
            thing.close()
        assert bytes(send(*connect(2), b"its own")) == b"its own"

    with child_that_then(check):
        pass
    assert np.array_equal(reader.read_all()["key"], VALUES)
