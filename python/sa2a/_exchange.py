"""Exchanges of chunks."""

import threading
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import partial
from typing import Any, Literal

from sa2a import _core
from sa2a._communicator import Communicator
from sa2a._core import Chunk
from sa2a._errors import InvalidError, Timeout
from sa2a._types import BytesLike, Resource, Tensor
from sa2a._waiting import Deadline, block, suspend

# These are DLPack's numbers.
_HOST_DEVICES = (1, 3)
_CUDA_DEVICE = 2
_DEFAULT_STREAM = 1


class Exchange(Resource):
    """One round in which each rank sends chunks of any size to a few others.

    Insert chunks, call finish_inserting(), iterate over those that arrive, with `for` or with
    `async for`, and then wait(). The chunks of one source keep their order.

    Either every rank of the group lists its edges, or every rank discovers its sources. A rank
    that gives neither list discovers. One that gives only `sources` sends to nobody.

    Args:
        comm: The communicator.
        destinations: The ranks that this one sends to. A discovery needs none listed.
        sources: The ranks that send to this one. With `destinations`, give these, even if there are
            none, or else `discover` or `late_sources`.
        discover: Whether the exchange finds its sources, which excludes `sources` and
            `late_sources`. By default it does if neither of those nor `destinations` is given.
        group: The ranks that make this exchange, by default all.
        streaming: Bound the memory, by making inserts wait until the receiver extracts. So extract
            on another thread or task while you insert.
        late_sources: Let any rank send, until name_sources(). It needs an `op_id`.
        into: Where payloads arrive. By default, in the kind of memory that they were sent in.
        alignment: That of each payload, in bytes.
        op_id: Pairs this exchange with the peers'. By default the order of creation does, and so
            even a rank of the group that has no edges must make it, with empty lists.
    """

    _handle: _core.Exchange

    def __init__(
        self,
        comm: Communicator,
        destinations: Iterable[int] | None = None,
        sources: Iterable[int] | None = None,
        *,
        discover: bool | None = None,
        group: Iterable[int] | None = None,
        streaming: bool = False,
        late_sources: bool = False,
        into: Literal["host", "pinned", "device"] | None = None,
        alignment: int = 8,
        op_id: int | None = None,
    ) -> None:
        if late_sources and op_id is None:
            raise InvalidError("an exchange with late sources needs an op_id")
        names_sources = sources is not None or late_sources
        if discover and names_sources:
            raise InvalidError("a discovery takes neither `sources` nor `late_sources`")
        if destinations is not None and discover is None and not names_sources:
            raise InvalidError("with `destinations`, give `sources` ([] for none) or discover=True")
        discover = not names_sources if discover is None else bool(discover)
        if into is not None and into not in _core.INTO:
            raise InvalidError(f"into is one of {', '.join(_core.INTO)}, not {into!r}")
        flags = _core.INTO[into] if into is not None else 0
        flags |= _core.STREAMING * streaming | _core.LATE_SOURCES * late_sources

        self._comm = comm
        self._arrived: deque[Chunk] = deque()
        self._extracting = threading.RLock()
        with comm._operation(op_id, group, discovers=discover) as (op_id, members):
            self._handle = _core.Exchange(
                comm._handle,
                op_id,
                () if destinations is None else destinations,
                () if sources is None else sources,
                members if discover else None,
                flags | _core.DISCOVER * discover,
                alignment,
            )

    def close(self) -> None:
        """Cancel the exchange if it is unfinished, and free it. Extracted chunks stay valid."""
        super().close()
        self._arrived.clear()

    def insert(
        self,
        destination: int,
        data: BytesLike | Tensor,
        meta: BytesLike = b"",
        *,
        stream: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Copy a chunk for a rank. Only a streaming exchange ever waits, for room.

        `data` is contiguous, and has the buffer protocol or DLPack. A tensor on the GPU is copied
        in the order of `stream`, the handle of a CUDA stream, or else of the default stream.
        """
        chunk = _outgoing(data, meta, stream)
        if not self._handle.insert(destination, chunk):
            deadline = Deadline(timeout)
            while not self._handle.insert(destination, chunk):
                block(partial(self._handle.poll, _core.WRITABLE, destination), deadline)

    async def insert_async(
        self,
        destination: int,
        data: BytesLike | Tensor,
        meta: BytesLike = b"",
        *,
        stream: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Like insert(). If the task is cancelled, the chunk was not inserted."""
        chunk, deadline = _outgoing(data, meta, stream), Deadline(timeout)
        while not self._handle.insert(destination, chunk):
            await suspend(partial(self._handle.poll, _core.WRITABLE, destination), deadline)

    def flush(self) -> None:
        """Send the small chunks that are waiting to be packed with others."""
        self._handle.flush()

    def finish_inserting(self, destination: int | None = None) -> None:
        """Say that no rank gets more chunks, as every rank must, or earlier that one does not."""
        if destination is None:
            self._handle.finish_inserting()
        else:
            self._handle.finish_inserting_for(destination)

    def extract(self, *, timeout: float | None = None) -> Chunk | None:
        """Return the next chunk of any source, or None once all have been extracted."""
        deadline = Deadline(timeout)
        while (chunk := self._take()) is None and block(self._fetch, deadline):
            pass
        return chunk

    async def extract_async(self, *, timeout: float | None = None) -> Chunk | None:
        """Like extract(). No chunk is lost if the task is cancelled."""
        deadline = Deadline(timeout)
        while (chunk := self._take()) is None and await suspend(self._fetch, deadline):
            pass
        return chunk

    def _take(self) -> Chunk | None:
        try:
            return self._arrived.popleft()
        except IndexError:
            return None

    def _fetch(self, timeout_ms: int) -> bool:
        """Wait for a batch, and return False if no chunk is left. The lock keeps them in order."""
        if not self._extracting.acquire(timeout=timeout_ms / 1000):
            raise Timeout("no chunk has arrived, and another thread is waiting for one")
        try:
            return bool(self._arrived) or self._handle.extract(self._arrived, timeout_ms)
        finally:
            self._extracting.release()

    def __iter__(self) -> Iterator[Chunk]:
        while (chunk := self._take() or self.extract()) is not None:
            yield chunk

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        while (chunk := await self.extract_async()) is not None:
            yield chunk

    def wait(self, *, timeout: float | None = None) -> None:
        """Wait until this rank has finished, all has arrived, and no peer needs more from it.

        Closing before then cancels.
        """
        block(self._handle.wait, Deadline(timeout))

    async def wait_async(self, *, timeout: float | None = None) -> None:
        """Like wait()."""
        await suspend(self._handle.wait, Deadline(timeout))

    def name_sources(self, ranks: Iterable[int]) -> None:
        """With `late_sources`, complete the list of sources."""
        self._handle.name_sources(ranks)

    @property
    def sources(self) -> tuple[int, ...]:
        """The sources that are known so far."""
        return self._handle.sources()

    def cancel(self, reason: str = "") -> None:
        """Fail an unfinished exchange with CancelledError, here and at peers that need it."""
        self._handle.cancel(reason)

    def describe(self) -> str:
        """Say who owes what, or how the exchange ended. It is for people."""
        return self._handle.describe()


def _outgoing(data: Any, meta: BytesLike, stream: int | None) -> _core.Outgoing:
    """Take the payload by the buffer protocol if it has that, and otherwise by DLPack."""
    try:
        return _core.Outgoing(data, meta)
    except (TypeError, BufferError):
        if not hasattr(data, "__dlpack__"):
            raise
    kind = data.__dlpack_device__()[0]
    if kind != _CUDA_DEVICE and kind not in _HOST_DEVICES:
        raise InvalidError(f"a tensor must be on the host or a CUDA device, not on {kind!r}")
    stream = stream or _DEFAULT_STREAM
    ordering = stream if kind == _CUDA_DEVICE else None
    try:
        capsule = data.__dlpack__(stream=ordering, max_version=(1, 0))
    except TypeError:  # The standard says to ask a producer from before version 1.0 in this way.
        capsule = data.__dlpack__(stream=ordering)
    return _core.Outgoing(capsule, meta, stream)
