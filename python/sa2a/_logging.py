"""The library's log, as the logger "sa2a".

The library logs while it holds its own lock, so it must not wait for the GIL. It writes each line
to a pipe instead, and a thread passes them on. Lines are dropped while the pipe is full.
"""

import logging
import os
import select
import threading

logger = logging.getLogger("sa2a")

# A line starts with the number of its sa2a_log_level_t, which counts these from 1.
_SETTINGS = ("error", "warn", "info", "debug")
_LEVELS = {"1": logging.ERROR, "2": logging.WARNING, "3": logging.INFO, "4": logging.DEBUG}

_PIPE_CAPACITY = 1 << 16
_PATIENCE_S = 1.0


def level_setting() -> str:
    """Return the value of SA2A_LOG_LEVEL that gives all that the logger wants."""
    n_wanted = sum(map(logger.isEnabledFor, _LEVELS.values()))
    return _SETTINGS[max(n_wanted - 1, 0)]


class _Pipe:
    """A pipe and its thread. It is never closed, since the library may write at any time."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._lock = threading.RLock()
        self._stopped = False
        threading.Thread(target=self._run, name="sa2a-log", daemon=True).start()

    def _run(self) -> None:
        poller = select.poll()
        poller.register(self._reader, select.POLLIN)
        while poller.poll():
            with self._lock:
                if self._stopped:
                    return
                self._forward()

    def flush(self, stop: bool) -> None:
        # A finaliser that runs inside a handler has a lock that the thread may be waiting for.
        if self._lock.acquire(timeout=_PATIENCE_S):
            try:
                self._stopped |= stop
                self._forward()
            finally:
                self._lock.release()

    def _forward(self) -> None:
        """Log what the pipe holds. Lines are written whole, so one read of it all splits none."""
        try:
            lines = os.read(self._reader, _PIPE_CAPACITY).decode(errors="replace")
        except BlockingIOError:
            return
        for line in lines.split("\n")[:-1]:
            logger.log(_LEVELS.get(line[:1], logging.WARNING), "%s", line[1:])


# Threads that race to make the first pipe each make one.
_pipes: list[_Pipe] = []
os.register_at_fork(after_in_child=_pipes.clear)


def descriptor() -> int:
    """Return the descriptor to which the library is to write."""
    if not _pipes:
        _pipes.append(_Pipe())
    return _pipes[0].writer


def flush(*, stop: bool = False) -> None:
    """Log all that the library has written. A thread must not write to stderr during the exit."""
    for pipe in _pipes:
        pipe.flush(stop)
