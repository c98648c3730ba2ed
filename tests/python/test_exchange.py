import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jobs import PATIENCE_S, connect, on_each, send

import sa2a

SIZES = [0, 1, 100, 5000, 300000]


def payload(source, index):
    return np.random.default_rng([source, index]).bytes(SIZES[index])


@pytest.mark.parametrize("discover", [False, True])
def test_a_ring(comms, discover):
    def work(comm):
        after, before = (comm.rank + 1) % 3, (comm.rank - 1) % 3
        edges = () if discover else ([after], [before])
        with sa2a.Exchange(comm, *edges, alignment=64) as exchange:
            for index in range(len(SIZES)):
                exchange.insert(after, payload(comm.rank, index), meta=b"%d" % index)
            exchange.finish_inserting()
            chunks = list(exchange)
            exchange.wait()
            assert exchange.sources == (before,)
        assert [(c.source, c.meta, c.nbytes, bytes(c), c.device) for c in chunks] == [
            (before, b"%d" % i, size, payload(before, i), None) for i, size in enumerate(SIZES)
        ]
        assert all(np.frombuffer(chunk, np.uint8).ctypes.data % 64 == 0 for chunk in chunks[1:])

    on_each(comms, work)


@pytest.mark.parametrize(
    "edges",
    [
        [{"destinations": [1], "sources": []}, {"sources": [0]}, {"sources": []}],
        [{"destinations": [1], "discover": False}, {"sources": [0]}, {"discover": False}],
        [{"destinations": [1], "discover": True}, {"discover": True}, {}],
    ],
    ids=str,
)
def test_only_no_list_or_the_keyword_makes_a_discovery(comms, edges):
    def work(comm):
        with sa2a.Exchange(comm, **edges[comm.rank]) as exchange:
            if comm.rank == 0:
                exchange.insert(1, b"hello")
            exchange.finish_inserting()
            exchange.wait(timeout=PATIENCE_S)
            return [bytes(chunk) for chunk in exchange]

    assert on_each(comms, work) == [[], [b"hello"], []]


def test_destinations_alone_are_refused_since_nothing_would_arrive(pair):
    with pytest.raises(sa2a.InvalidError, match="give `sources`"):
        sa2a.Exchange(pair[0], destinations=[1])


@pytest.mark.parametrize("named", [{"sources": []}, {"late_sources": True}], ids=str)
def test_a_discovery_names_no_sources(pair, named):
    with pytest.raises(sa2a.InvalidError, match="discovery takes neither"):
        sa2a.Exchange(pair[0], discover=True, op_id=0, **named)


def test_numpy_reads_in_place_and_cannot_write(comms):
    values = np.arange(60000.0).reshape(200, 300)
    chunk = send(*comms[:2], values)
    by_buffer, by_dlpack = np.frombuffer(chunk), np.from_dlpack(chunk)
    assert by_buffer.ctypes.data == by_dlpack.ctypes.data
    assert chunk.data.readonly
    with pytest.raises(BufferError, match="read-only"):
        chunk.__dlpack__()
    del chunk
    send(*comms[:2], np.zeros_like(values))
    for view in by_buffer, by_dlpack:
        assert view.tobytes() == values.tobytes()
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_what_can_be_inserted(pair):
    values = np.arange(12).reshape(3, 4)
    assert bytes(send(*pair, OnlyDLPack(values[1:]))) == values[1:].tobytes()
    assert bytes(send(*pair, send(*pair, b"forwarded"))) == b"forwarded"
    with sa2a.Exchange(pair[0], [1], []) as exchange:
        for strided in values.T, OnlyDLPack(values.T), OnlyDLPack(values[:, ::2]):
            with pytest.raises(ValueError, match="contiguous"):
                exchange.insert(1, strided)
        with pytest.raises(TypeError):
            exchange.insert(1, "text")
        with pytest.raises(sa2a.InvalidError):
            exchange.insert(0, b"to a rank that is not listed")


def test_streaming_waits_for_room():
    sender, receiver = connect(2, memory_limit="256K")
    with (
        sender,
        receiver,
        sa2a.Exchange(sender, [1], [], streaming=True) as out,
        sa2a.Exchange(receiver, [], [0], streaming=True) as into,
        ThreadPoolExecutor(1) as thread,
    ):
        n_sent = 0
        with pytest.raises(TimeoutError):
            while n_sent < 100:
                out.insert(1, np.full(2000, n_sent), timeout=0.01)
                n_sent += 1
        firsts = thread.submit(lambda: [np.frombuffer(chunk, int)[0] for chunk in into])
        for index in range(n_sent, 200):
            out.insert(1, np.full(2000, index))
        out.finish_inserting()
        assert firsts.result() == list(range(200))


def test_awaiting_loses_no_chunk_when_cancelled():
    sender, receiver = sa2a.Communicator.loopback(2, memory_limit="256K")

    async def produce(out):
        for index in range(200):
            await out.insert_async(1, np.full(2000, index))
        out.finish_inserting()
        await out.wait_async()

    async def main(out, into):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(into.extract_async(), 0.001)
        producer = asyncio.create_task(produce(out))
        into.finish_inserting()
        firsts = [np.frombuffer(chunk, int)[0] async for chunk in into]
        await asyncio.gather(producer, into.wait_async())
        return firsts

    with sender, receiver:
        out = sa2a.Exchange(sender, [1], [], streaming=True)
        into = sa2a.Exchange(receiver, [], [0], streaming=True)
        assert asyncio.run(main(out, into)) == list(range(200))


def test_late_sources_and_finishing_one_edge(pair):
    with (
        sa2a.Exchange(pair[0], late_sources=True, op_id=1) as into,
        sa2a.Exchange(pair[1], [0], [], op_id=1) as out,
    ):
        out.insert(0, b"early")
        out.flush()
        assert bytes(into.extract()) == b"early"
        out.finish_inserting(0)
        into.name_sources([1])
        assert into.extract() is None


def test_errors_name_the_peer(comms):
    with sa2a.Exchange(comms[0], [], [2]) as into:
        into.finish_inserting()
        with pytest.raises(sa2a.Timeout, match="2"):
            into.wait(timeout=0)
        assert "2" in into.describe()
        with pytest.raises(KeyError), sa2a.Exchange(comms[2], [0], []):
            raise KeyError("my own fault")
        with pytest.raises(sa2a.CancelledError, match=r"KeyError.*my own fault") as caught:
            into.extract()
        assert caught.value.peer == 2
    with pytest.raises(sa2a.StateError, match="exchange is closed"):
        into.wait()
