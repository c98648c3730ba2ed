"""Each wait here is for a rank that never comes, so a test that fails does so by hanging."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from jobs import connect, run

import sa2a


def insert_for_ever(comm):
    exchange = sa2a.Exchange(comm, [1], [], streaming=True)
    return lambda: [exchange.insert(1, bytes(1 << 20)) for _ in range(1000)]


def insert_table(comm):
    shuffle = sa2a.Shuffle(comm, on="key", owners=[1])
    return lambda: shuffle.insert(pa.table({"key": np.arange(1 << 20)}))


WAITS = {
    "extract": lambda comm: sa2a.Exchange(comm, [], [1]).extract,
    "exchange": lambda comm: sa2a.Exchange(comm, [], [1]).wait,
    "insert": insert_for_ever,
    "barrier": lambda comm: sa2a.Team(comm).barrier,
    "plan": lambda comm: sa2a.Plan(comm, {1: 8}).wait,
    "shuffle": lambda comm: sa2a.Shuffle(comm, on="key").finish,
    "insert table": insert_table,
}


@pytest.fixture
def alone():
    comm, absent = sa2a.Communicator.loopback(2, memory_limit="4M")
    with comm, absent:
        yield comm


@pytest.fixture
def ctrl_c():
    """Presses it soon. The tests may have been started with SIGINT ignored."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.03)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("name", WAITS)
def test_ctrl_c_ends_a_wait(alone, ctrl_c, name):
    wait = WAITS[name](alone)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        wait()


def test_ctrl_c_inside_a_generator_of_batches_is_not_an_error_of_the_stream(pair):
    batch = pa.record_batch({"key": [1]})

    def batches():
        yield batch
        signal.default_int_handler(signal.SIGINT, None)

    reader = pa.RecordBatchReader.from_batches(batch.schema, batches())
    with pytest.raises(KeyboardInterrupt):
        sa2a.shuffle(pair[0], reader, "key", group=[0])


def test_ctrl_c_loses_nothing_that_arrives_with_it(pair, ctrl_c):
    def interrupt_and(act):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)
        act()

    def interrupted(wait, act):
        later = threading.Timer(0.01, interrupt_and, [act])
        with pytest.raises(KeyboardInterrupt):
            later.start()
            wait()
        result = wait()
        later.join()
        return result

    into, out = sa2a.Exchange(pair[0], [], [1]), sa2a.Exchange(pair[1], [0], [])
    assert (
        bytes(interrupted(into.extract, lambda: out.insert(0, b"kept") or out.flush())) == b"kept"
    )
    first, second = map(sa2a.Team, pair)
    assert interrupted(lambda: first.allreduce(1), lambda: second.allreduce(2)) == 3


def test_ctrl_c_and_a_timeout_end_a_close(ctrl_c):
    for interrupted in False, True:
        comm, stuck = connect(2, progress="caller", share=False)
        send_and_leave_unread(comm, stuck)
        with stuck, pytest.raises(KeyboardInterrupt if interrupted else sa2a.Timeout):
            if interrupted:
                ctrl_c()
            comm.close(None if interrupted else 0.01)
        assert comm.closed


def send_and_leave_unread(comm, stuck):
    out, into = sa2a.Exchange(comm, [1], []), sa2a.Exchange(stuck, [], [0])
    out.insert(1, b"first")
    out.flush()
    with ThreadPoolExecutor(1) as thread:
        arrived = thread.submit(into.extract)
        while not arrived.done():
            comm.progress()
    out.insert(1, bytes(1 << 25))
    out.finish_inserting()


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_releases_the_gil_and_ends_when_another_thread_closes(alone, name):
    wait, waiting = WAITS[name](alone), threading.Event()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(3600)  # Now the GIL changes hands only when it is released.
    try:
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(lambda: waiting.set() or wait())
            waiting.wait()
            alone.close()
            assert isinstance(outcome.exception(), sa2a.StateError | sa2a.CancelledError)
    finally:
        sys.setswitchinterval(interval)


def test_a_signal_handler_may_close(alone):
    before = signal.signal(signal.SIGALRM, lambda *_: alone.close())
    team = sa2a.Team(alone)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    with pytest.raises(sa2a.StateError, match="closed"):
        team.barrier()
    signal.signal(signal.SIGALRM, before)


def test_ctrl_c_ends_joining_a_job():
    program = """if True:
        import os, signal, sa2a
        from mpi4py import MPI
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for join in sa2a.Communicator.from_launcher, lambda: sa2a.Communicator.from_mpi(apart):
            apart = MPI.COMM_WORLD.Dup()
            if apart.rank == 0:
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.2)
                    join()
                except KeyboardInterrupt:
                    print("interrupted", flush=True)
            MPI.COMM_WORLD.Barrier()
        if apart.rank == 1:
            sa2a.Communicator.from_launcher().close()
        MPI.COMM_WORLD.Barrier()
    """
    assert run("-m", "mpi4py", "-c", program, ranks=2) == "interrupted\n" * 2


def test_timeouts(pair):
    with sa2a.Exchange(pair[0], [], [1]) as exchange:
        for timeout in 0, 0.12:
            with pytest.raises(TimeoutError):
                exchange.extract(timeout=timeout)
        for timeout in -1, float("nan"):
            with pytest.raises(ValueError, match="timeout"):
                exchange.wait(timeout=timeout)
