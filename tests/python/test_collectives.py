import asyncio
from array import array

import numpy as np
import pytest
from jobs import on_each

import sa2a


def test_a_team(comms):
    def work(comm):
        with sa2a.Team(comm) as team:
            team.barrier()
            assert team.allgather(b"x" * comm.rank) == [b"", b"x", b"xx"]
            for mine, op, expected in [
                (comm.rank, "sum", 3),
                (comm.rank / 2, "max", 1.0),
                (1 << comm.rank, "or", 7),
                (comm.rank > 0, "and", False),
                (comm.rank > 0, "sum", 2),
                (np.any([comm.rank > 1]), "or", True),
                (np.int32(-comm.rank), "min", np.int32(-2)),
                (array("f", [comm.rank, 1]), "sum", array("f", [3, 3])),
            ]:
                result = team.allreduce(mine, op)
                assert (result, type(result)) == (expected, type(expected))
            for dtype in "int32", "uint32", "int64", "uint64", "float32", "float64":
                values = np.arange(12, dtype=dtype).reshape(3, 4)
                result = team.allreduce((values + comm.rank)[:, ::2])
                np.testing.assert_array_equal(result, 3 * values[:, ::2] + 3, strict=True)
                np.testing.assert_array_equal(team.allreduce(values.T), 3 * values.T, strict=True)
            for values, op in (np.zeros(2, "int8"), "sum"), (np.zeros(2, ">f8"), "sum"), (1, "xor"):
                with pytest.raises(sa2a.InvalidError):
                    team.allreduce(values, op)
        if comm.rank != 1:
            assert sa2a.Team(comm, [2, 0]).allgather(bytes([comm.rank])) == [b"\0", b"\2"]

    on_each(comms, work)


def test_a_call_that_is_given_up_stays_in_progress(pair):
    first, second = (sa2a.Team(comm) for comm in pair)

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(first.allreduce_async(1), 0.001)
        with pytest.raises(sa2a.StateError, match="allreduce is in progress"):
            first.barrier()
        both = await asyncio.gather(second.allreduce_async(2), first.allreduce_async(1))
        await asyncio.gather(first.barrier_async(), second.barrier_async())
        return both, await asyncio.gather(first.allgather_async(b"a"), second.allgather_async(b"b"))

    assert asyncio.run(main()) == ([3, 3], [[b"a", b"b"]] * 2)


def test_a_team_goes_on_after_a_mismatch(pair):
    def work(comm):
        with sa2a.Team(comm) as team:
            with pytest.raises((sa2a.MismatchError, sa2a.CancelledError)):
                team.allreduce(1, ["sum", "max"][comm.rank])
            return team.allreduce(1)

    assert on_each(pair, work) == [2, 2]


def test_a_plan(comms):
    def work(comm):
        after, before = (comm.rank + 1) % 3, (comm.rank - 1) % 3
        with sa2a.Plan(comm, {after: 80}, [before] if comm.rank else None) as plan:
            plan.wait()
            assert plan.sources == (before,)
            messages, room = [], np.empty(50000, int)
            counts = [10, 0, 50000, 10]
            for count in counts:
                plan.write(after, np.arange(count) + comm.rank)
                plan.start()
                messages.append(plan.read(before))
                assert plan.read_into(before, room) == 8 * count
                assert room[:count].tobytes() == messages[-1]
                plan.wait()
        assert messages == [(np.arange(count) + before).tobytes() for count in counts]

    on_each(comms, work)


def test_a_plan_that_lists_the_wrong_sources_fails(pair):
    with (
        sa2a.Plan(pair[0], {1: 8}),
        sa2a.Plan(pair[1], {}, []) as plan,
        pytest.raises(sa2a.MismatchError),
    ):
        plan.wait()


def test_awaiting_a_plan_and_cancelling_it(pair):
    plans = [sa2a.Plan(comm, {1 - comm.rank: 8}) for comm in pair]

    async def one_round(plan, peer):
        await plan.wait_async()
        plan.write(peer, b"to %d" % peer)
        plan.start()
        message = await plan.read_async(peer)
        await plan.wait_async()
        return message

    async def main():
        return await asyncio.gather(one_round(plans[0], 1), one_round(plans[1], 0))

    assert asyncio.run(main()) == [b"to 0", b"to 1"]
    plans[0].start()
    assert "1" in plans[0].describe()
    plans[1].cancel("enough")
    with pytest.raises(sa2a.CancelledError, match="enough") as caught:
        plans[0].wait()
    assert caught.value.peer == 1


def test_awaiting_a_message_into_a_buffer(pair):
    out, into = sa2a.Plan(pair[0], {1: 8}), sa2a.Plan(pair[1], {}, [0])

    async def main():
        await asyncio.gather(out.wait_async(), into.wait_async())
        into.start()
        given_up, room = bytearray(8), bytearray(8)
        with pytest.raises(sa2a.Timeout):
            await into.read_into_async(0, given_up, timeout=0)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(into.read_into_async(0, given_up), 0.001)
        out.write(1, b"hello")
        out.start()
        assert await into.read_into_async(0, room) == 5
        assert (room, given_up) == (b"hello\0\0\0", bytes(8))

    asyncio.run(main())
