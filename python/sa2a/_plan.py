"""Plans: exchanges on a fixed graph, repeated round after round."""

import threading
from collections.abc import Iterable, Mapping
from functools import partial

from sa2a import _core
from sa2a._communicator import Communicator
from sa2a._errors import InvalidError
from sa2a._types import BytesLike, Resource
from sa2a._waiting import Deadline, block, suspend


class Plan(Resource):
    """An exchange on a fixed graph, in whose every round each edge carries one message.

    Every rank of the group makes it and calls wait(). A round is then write() for each
    destination, start(), read() for each source, and wait(). Even a rank with no edges takes part.

    Args:
        comm: The communicator.
        sizes: For each destination, the usual bytes of its message. A longer one is slower.
        sources: The ranks that send to this one, or None to have the plan find them. Unlike in an
            exchange, each rank chooses for itself.
        group: The ranks that take part, by default all.
        direct: Never send this rank's messages to another host through a neighbour.
        op_id: Pairs this plan with the peers'. By default, the order of creation does.
    """

    _handle: _core.Plan

    def __init__(
        self,
        comm: Communicator,
        sizes: Mapping[int, int],
        sources: Iterable[int] | None = None,
        *,
        group: Iterable[int] | None = None,
        direct: bool = False,
        op_id: int | None = None,
    ) -> None:
        self._comm = comm
        self._turn = threading.RLock()  # The library allows one thread at a time.
        with comm._operation(op_id, group, discovers=True) as (op_id, members):
            self._handle = _core.Plan(comm._handle, op_id, dict(sizes), sources, members, direct)

    @property
    def sources(self) -> tuple[int, ...]:
        """The ranks that send to this one, once the first wait() has returned."""
        with self._turn:
            return self._handle.sources()

    def write(self, destination: int, data: BytesLike) -> None:
        """Copy in the next round's message for a rank, which otherwise gets an empty one."""
        with self._turn:
            self._handle.write(destination, data)

    def start(self) -> None:
        """Send this round's messages."""
        with self._turn:
            self._handle.start()

    def read(self, source: int, *, timeout: float | None = None) -> bytearray:
        """Return a copy of a rank's message of this round. After wait(), it never blocks."""
        return block(partial(self._read, _checked(source)), Deadline(timeout))

    async def read_async(self, source: int, *, timeout: float | None = None) -> bytearray:
        """Like read()."""
        return await suspend(partial(self._read, _checked(source)), Deadline(timeout))

    def _read(self, source: int, timeout_ms: int) -> bytearray:
        with self._turn:
            message = bytearray(self._handle.message_size(source, timeout_ms))
            self._handle.read_into(source, message, 0)
        return message

    def read_into(self, source: int, out: BytesLike, *, timeout: float | None = None) -> int:
        """Like read(), into a writable buffer such as an array. Return the number of bytes."""

        def attempt(timeout_ms: int) -> int:
            with self._turn:
                return self._handle.read_into(source, out, timeout_ms)

        return block(attempt, Deadline(timeout))

    async def read_into_async(
        self, source: int, out: BytesLike, *, timeout: float | None = None
    ) -> int:
        """Like read_into(). If the task is cancelled, `out` is left alone."""
        await suspend(partial(self._message_size, _checked(source)), Deadline(timeout))
        return self.read_into(source, out, timeout=0)

    def _message_size(self, source: int, timeout_ms: int) -> int:
        with self._turn:
            return self._handle.message_size(source, timeout_ms)

    def wait(self, *, timeout: float | None = None) -> None:
        """Wait until the set-up, or the round, is complete."""
        block(self._wait, Deadline(timeout))

    async def wait_async(self, *, timeout: float | None = None) -> None:
        """Like wait()."""
        await suspend(self._wait, Deadline(timeout))

    def _wait(self, timeout_ms: int) -> None:
        with self._turn:
            self._handle.wait(timeout_ms)

    def cancel(self, reason: str = "") -> None:
        """Fail the plan with CancelledError, here and at each peer when it next needs this rank."""
        self._handle.cancel(reason)

    def describe(self) -> str:
        """Say who owes what, or how the plan ended. It is for people."""
        return self._handle.describe()


def _checked(source: int) -> int:
    if source < 0:
        raise InvalidError(f"{source} is not a rank")
    return source
