"""The small collectives."""

import copy
import threading
from array import array
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, Literal, TypeAlias, TypeVar, cast

from sa2a import _core
from sa2a._communicator import Communicator
from sa2a._errors import InvalidError, StateError, Timeout
from sa2a._types import BytesLike, Resource
from sa2a._waiting import Deadline, block, suspend

T = TypeVar("T")
Values = TypeVar("Values", bound="float | BytesLike")
Reduction: TypeAlias = Literal["sum", "min", "max", "and", "or"]

# By the letters of the struct module.
_KINDS = dict.fromkeys("ilq", "int") | dict.fromkeys("ILQ", "uint") | dict.fromkeys("fd", "float")


class _Call(Generic[T]):
    """A collective in progress. It keeps its outcome for a caller who comes back to it."""

    def __init__(self, name: str, step: Callable[[int], T]) -> None:
        self.name = name
        self._step = step
        self._turn = threading.RLock()
        self._results: list[T] = []
        self._failure: Exception | None = None

    def advance(self, timeout_ms: int) -> None:
        with self._turn:
            try:
                if not self._results and self._failure is None:
                    # With append(), a KeyboardInterrupt could come first and lose the result.
                    self._results.extend(map(self._step, [timeout_ms]))
            except Timeout:
                raise
            except Exception as failure:
                self._failure = failure

    def outcome(self) -> T:
        if self._failure is not None:
            raise self._failure
        return self._results[0]


class Team(Resource):
    """A barrier, an allgather and an allreduce over all ranks, or over a group.

    Every member makes the team, and then the same calls in the same order. After a Timeout, an
    interrupt or a task's cancellation, the call stays in progress with its first arguments:
    repeat it, or close the team.
    """

    _handle: _core.Team

    def __init__(
        self, comm: Communicator, group: Iterable[int] | None = None, *, op_id: int | None = None
    ) -> None:
        self._comm = comm
        self._call: _Call[Any] | None = None
        self._changing = threading.RLock()
        with comm._operation(op_id, group) as (op_id, members):
            self._handle = _core.Team(comm._handle, op_id, members)

    def barrier(self, *, timeout: float | None = None) -> None:
        """Return once every member has called it."""
        self._block("barrier", self._handle.barrier, timeout)

    async def barrier_async(self, *, timeout: float | None = None) -> None:
        """Like barrier()."""
        await self._suspend("barrier", self._handle.barrier, timeout)

    def allgather(self, data: BytesLike, *, timeout: float | None = None) -> list[bytes]:
        """Return every member's bytes, whose lengths may differ, in the order of their ranks."""
        return self._block("allgather", self._gathering(data), timeout)

    async def allgather_async(
        self, data: BytesLike, *, timeout: float | None = None
    ) -> list[bytes]:
        """Like allgather()."""
        return await self._suspend("allgather", self._gathering(data), timeout)

    def allreduce(
        self, values: Values, op: Reduction = "sum", *, timeout: float | None = None
    ) -> Values:
        """Combine the members' numbers, or their arrays element by element, into a new one.

        An array is NumPy's or the array module's, of integers or floats of 32 or 64 bits. An int
        counts as 64 bits. Every member gets the same bits.
        """
        step, unwrap = self._reducing(values, op)
        return cast(Values, unwrap(self._block("allreduce", step, timeout)))

    async def allreduce_async(
        self, values: Values, op: Reduction = "sum", *, timeout: float | None = None
    ) -> Values:
        """Like allreduce()."""
        step, unwrap = self._reducing(values, op)
        return cast(Values, unwrap(await self._suspend("allreduce", step, timeout)))

    def _gathering(self, data: Any) -> Callable[[int], list[bytes]]:
        return partial(self._handle.allgather, memoryview(data).tobytes())

    def _reducing(self, values: Any, op: str) -> tuple[Callable[[int], Any], Callable[[Any], Any]]:
        """Return the call's step, and what gives its result the type of `values`."""
        if op not in _core.REDUCTIONS:
            raise InvalidError(f"op is one of {', '.join(_core.REDUCTIONS)}, not {op!r}")
        if getattr(values, "shape", None) == () and memoryview(values).format == "?":
            values = bool(values)
        mine, is_number = _writable_copy(values)
        view = memoryview(mine)
        datatype = _core.DATATYPES.get((_KINDS.get(view.format.lstrip("@="), ""), view.itemsize))
        if datatype is None:
            raise InvalidError(f"values of the format {view.format!r} cannot be reduced")
        count = view.nbytes // view.itemsize
        kind: Any = int if isinstance(values, bool) and op == "sum" else type(values)
        step = partial(self._handle.allreduce, mine, count, datatype, _core.REDUCTIONS[op])
        return step, lambda result: kind(result[0]) if is_number else result

    def _block(self, name: str, step: Callable[[int], T], timeout: float | None) -> T:
        deadline = Deadline(timeout)
        call = self._begin(name, step)
        block(call.advance, deadline)
        return self._end(call)

    async def _suspend(self, name: str, step: Callable[[int], T], timeout: float | None) -> T:
        deadline = Deadline(timeout)
        call = self._begin(name, step)
        await suspend(call.advance, deadline)
        return self._end(call)

    def _begin(self, name: str, step: Callable[[int], T]) -> _Call[T]:
        with self._changing:
            call = self._call = self._call or _Call(name, step)
        if call.name != name:
            raise StateError(f"the team's {call.name} is in progress: repeat it, or close the team")
        return call

    def _end(self, call: _Call[T]) -> T:
        with self._changing:
            if self._call is call:
                self._call = None
        return call.outcome()


def _writable_copy(values: Any) -> tuple[Any, bool]:
    """Return an array with the values, and whether they were one number."""
    if isinstance(values, int | float):
        return array("q" if isinstance(values, int) else "d", [values]), True
    view = memoryview(values)
    if view.ndim == 0 and view.readonly:  # one of NumPy's scalars
        return array(view.format, view.tobytes()), True
    # NumPy's own copy is in C order, as every member's must be.
    return values.copy() if hasattr(values, "copy") else copy.copy(values), False
