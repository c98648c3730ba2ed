"""Waiting in short slices, so that Ctrl-C, a cancelled task or a close takes effect soon.

An attempt waits for up to the milliseconds that it is given, and raises Timeout if it must be
repeated. It keeps whatever it takes from the library in its own object, so nothing is lost when
the caller stops waiting for it.
"""

import functools
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

from sa2a._errors import InvalidError, Timeout

T = TypeVar("T")

# An insert looks at the time only between blocks of rows, which can take twice as long as this.
SLICE_MS = 25

# Threads start only as they are needed. Waits beyond this many take turns, a slice at a time.
_MAX_THREADS = 256


class Deadline:
    """The end of a timeout in seconds, where None has no end."""

    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not timeout >= 0:
            raise InvalidError(f"a timeout is None or at least 0 seconds, not {timeout}")
        self._end = math.inf if timeout is None else time.monotonic() + timeout

    def left_s(self) -> float:
        """Return the time that is left."""
        return max(0.0, self._end - time.monotonic())

    def left_ms(self, most: int = SLICE_MS) -> int:
        """Return the time that is left, up to `most`."""
        return math.ceil(min(most, self.left_s() * 1000))


def block(attempt: Callable[[int], T], deadline: Deadline) -> T:
    """Repeat an attempt on this thread until it succeeds or the deadline has passed."""
    while True:
        try:
            return attempt(deadline.left_ms())
        except Timeout:
            if deadline.left_ms() == 0:
                raise


async def suspend(attempt: Callable[[int], T], deadline: Deadline) -> T:
    """Like block(), on another thread, so that the event loop goes on."""
    import asyncio  # It is slow to import, and whoever awaits has done so already.

    loop = asyncio.get_running_loop()
    while True:
        try:
            return await loop.run_in_executor(_threads(), attempt, deadline.left_ms())
        except Timeout:
            if deadline.left_ms() == 0:
                raise


@functools.cache
def _threads() -> Executor:
    return ThreadPoolExecutor(_MAX_THREADS, "sa2a-wait")


os.register_at_fork(after_in_child=_threads.cache_clear)
