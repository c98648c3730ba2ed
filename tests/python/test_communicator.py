import logging
import pickle
import re
import threading
from pathlib import Path

import pytest
from jobs import PATIENCE_S, ROOT, connect, on_each, run, send

import sa2a


def test_the_package_is_an_installed_one_that_needs_no_other():
    assert not Path(sa2a.__file__).is_relative_to(ROOT / "python")
    assert (Path(sa2a.__file__).parent / "py.typed").exists()
    program = """if True:
        import sys
        before = set(sys.modules)
        import sa2a
        with sa2a.Communicator.from_launcher() as comm:
            print(comm.size, sa2a.Team(comm).allreduce(5))
        loaded = {name.partition(".")[0] for name in sys.modules.keys() - before}
        print(*(name for name in loaded - sys.stdlib_module_names if "cython" not in name))
    """
    assert run("-c", program) == "1 5\nsa2a\n"


def test_all_that_is_public_has_a_docstring():
    for name in sa2a.__all__:
        thing = getattr(sa2a, name)
        members = [getattr(thing, key) for key in vars(thing) if not key.startswith("_")]
        assert all(each.__doc__ for each in [thing, *members]), name


def test_any_allgather():
    pieces, barrier = [b""] * 3, threading.Barrier(3)

    def work(rank):
        def allgather(mine):
            barrier.wait()
            pieces[rank] = mine
            barrier.wait()
            return list(pieces)

        with sa2a.Communicator.from_allgather(allgather, rank, 3, transport="tcp") as comm:
            return comm.rank, comm.size, comm.transport, sa2a.Team(comm).allreduce(rank)

    assert on_each(range(3), work) == [(rank, 3, "tcp", 3) for rank in range(3)]


def test_a_bad_allgather():
    with pytest.raises(ZeroDivisionError):
        sa2a.Communicator.from_allgather(lambda mine: 1 / 0, 0, 2)
    with pytest.raises(sa2a.InvalidError, match="every rank"):
        sa2a.Communicator.from_allgather(lambda mine: [mine], 0, 2)


def example(marker):
    """Return the program in the manual that has this text."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if marker in block)
    return block


def test_mpi_and_the_launcher(tmp_path):
    program = f"""
import io, sys, polars
from mpi4py import MPI
sys.stdout = printed = io.StringIO()
{example("from_launcher()").replace('"."', repr(str(tmp_path)))}
sys.stdout = sys.__stdout__
counts = {{pid: len(polars.DataFrame(part)) for pid, part in parts.items()}}
assert printed.getvalue().splitlines() == [f"{{pid}} {{n}}" for pid, n in counts.items()]
with sa2a.Communicator.from_mpi(MPI.COMM_WORLD) as joined:
    assert joined.rank == comm.rank == MPI.COMM_WORLD.rank
    parts = sa2a.shuffle(joined, polars.DataFrame(table), on=["key"], partitions=64)
    n_rows = sum(len(polars.DataFrame(part)) for part in parts.values())
    n_rows = sa2a.Team(joined).allreduce(n_rows)
assert sa2a.Team(comm).allreduce(sum(counts.values())) == n_rows
if comm.rank == 0:
    print(n_rows, len(parts))
"""
    assert run("-m", "mpi4py", "-c", program, ranks=2) == "2000 32\n"


def test_multiprocessing(tmp_path):
    (tmp_path / "example.py").write_text(example("multiprocessing"))
    counts = re.findall(r"has (\d+) rows", run(tmp_path / "example.py"))
    assert (len(counts), sum(map(int, counts))) == (2, 2000)


def test_settings():
    with pytest.raises(sa2a.InvalidError, match="SA2A_TRANSPROT"):
        sa2a.Communicator.loopback(1, transprot="tcp")
    with pytest.raises(sa2a.InvalidError, match="pigeon"):
        sa2a.Communicator.manual(0, 1, transport="pigeon")
    with pytest.raises(sa2a.InvalidError, match=r"2\.5"):
        sa2a.Communicator.manual(0, 1, memory_limit=2.5)
    sa2a.Communicator.manual(0, 1, memory_limit=2e9).close()
    for size in 0, -1:
        with pytest.raises(sa2a.InvalidError):
            sa2a.Communicator.loopback(size)
    for share, path in (True, "shared"), (False, "tcp"):
        first, second = connect(2, share=share)
        with first, second:
            send(first, second, bytes(100000))
            assert first.path(1) == path
            moved = first.counters()["bytes_shared" if share else "bytes_transport"]
            assert moved >= 100000


def test_a_failed_peer_is_named_and_replaced():
    first, second = connect(2)
    send(first, second, b"")
    with first, second, sa2a.Exchange(first, [], [1], op_id=5) as waiting:
        first.check_peer(1)
        first.fail_peer(1, "the scheduler says so")
        for call in waiting.extract, lambda: first.check_peer(1):
            with pytest.raises(sa2a.PeerError, match="scheduler") as caught:
                call()
            assert caught.value.peer == 1

        with sa2a.Communicator.manual(1, 2, transport="tcp") as heir:
            first.set_peer(1, heir.address)
            heir.set_peer(0, first.address)
            assert bytes(send(heir, first, b"again")) == b"again"


@pytest.mark.parametrize(
    ("refused", "error"),
    [
        (lambda comm: sa2a.Shuffle(comm), sa2a.InvalidError),
        (lambda comm: sa2a.Shuffle(comm, on="key", owners=[2]), sa2a.InvalidError),
        (lambda comm: sa2a.Exchange(comm, [2], []), sa2a.InvalidError),
        (lambda comm: sa2a.Exchange(comm, ["one"], []), TypeError),
        (lambda comm: sa2a.Exchange(comm, alignment=3), sa2a.InvalidError),
        (lambda comm: sa2a.Plan(comm, {2: 8}), sa2a.InvalidError),
    ],
)
def test_a_refused_constructor_uses_no_op_id(pair, refused, error):
    def work(comm):
        for _ in range(2):
            if comm.rank == 0:
                with pytest.raises(error):
                    refused(comm)
            with sa2a.Team(comm) as team, sa2a.Plan(comm, {}) as plan:
                plan.wait(timeout=PATIENCE_S)
                team.barrier(timeout=PATIENCE_S)

    on_each(pair, work)


def test_an_op_id_that_is_still_in_use_is_skipped(pair, monkeypatch):
    monkeypatch.setattr(sa2a._communicator, "_DISCOVERY_IDS", 2)
    with sa2a.Exchange(pair[0]):
        sa2a.Exchange(pair[0]).close()
        with pytest.raises(sa2a.StateError, match="in use"):
            sa2a.Exchange(pair[0])
        sa2a.Exchange(pair[0]).close()


def test_a_refusal_does_not_give_out_a_later_op_id_again(pair):
    def make_another():
        made.append(sa2a.Exchange(pair[0], [0], [0]))
        yield 99

    made = []
    with pytest.raises(sa2a.InvalidError):
        sa2a.Exchange(pair[0], make_another(), [])
    with made[0], sa2a.Exchange(pair[0], [], []), sa2a.Exchange(pair[0], [], []):
        pass


def test_any_true_value_asks_for_the_same_discovery(pair):
    def work(comm):
        with sa2a.Exchange(comm, discover=(2, True)[comm.rank]) as exchange:
            exchange.finish_inserting()
            exchange.wait(timeout=PATIENCE_S)

    on_each(pair, work)


def test_a_refused_team_uses_no_op_id(pair, monkeypatch):
    def refuse(*arguments):
        raise sa2a.NoMemoryError("no memory for a team")

    with monkeypatch.context() as patch, pytest.raises(sa2a.NoMemoryError):
        patch.setattr(sa2a._core, "Team", refuse)
        sa2a.Team(pair[0])
    assert on_each(pair, lambda comm: sa2a.Team(comm).allreduce(1, timeout=PATIENCE_S)) == [2, 2]


def test_discarding(pair):
    pair[0].discard(10, 12)
    with pytest.raises(sa2a.StateError, match="discard"):
        sa2a.Exchange(pair[0], [], [], op_id=12)


def test_a_closed_communicator(pair):
    with pair[0] as comm:
        team = sa2a.Team(comm)
    comm.close()
    assert (comm.closed, team.closed, pair[1].closed) == (True, True, False)
    for call in comm.trim, comm.progress, team.barrier, lambda: sa2a.Team(comm):
        with pytest.raises(sa2a.StateError, match="closed"):
            call()
    with pytest.raises(TypeError):
        pickle.dumps(pair[1])


def test_exceptions_can_be_pickled():
    for kind in sa2a.Error.__subclasses__():
        copied = pickle.loads(pickle.dumps(kind("text", 3)))
        assert (type(copied), str(copied), copied.peer) == (kind, "text", 3)


def test_a_log_handler_may_call_the_library(caplog, monkeypatch):
    monkeypatch.delenv("SA2A_LOG_LEVEL", raising=False)
    caplog.set_level(logging.DEBUG, "sa2a")
    first, second = connect(2)
    logged = threading.Event()

    class Curious(logging.Handler):
        def emit(self, record):
            if "unplugged" in record.getMessage() and first.counters():
                logged.set()

    monkeypatch.setattr(logging.getLogger("sa2a"), "handlers", [Curious()])
    with first, second:
        send(first, second, b"")
        first.fail_peer(1, "unplugged")
        logged.wait()
    assert {(record.name, record.levelname) for record in caplog.records} >= {("sa2a", "INFO")}


def test_the_log_follows_the_level_and_is_whole_at_the_exit(monkeypatch):
    monkeypatch.delenv("SA2A_LOG_LEVEL", raising=False)
    program = """if True:
        import logging, sys, sa2a
        logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(message)s")
        sa2a.Communicator.loopback(1)
    """
    assert (
        run("-c", program, SA2A_TYPO="1") == "WARNING SA2A_TYPO is not a setting, and is ignored\n"
    )
