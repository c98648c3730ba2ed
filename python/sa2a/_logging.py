"""The library's log, as the logger "sa2a".

The library logs while it holds its own lock, so it must not wait for the GIL. It writes each line
to a pipe instead, and a thread passes them on. Lines are dropped while the pipe is full.
"""

import functools
import logging
import os
import select
import threading

logger = logging.getLogger("sa2a")

# In the order of sa2a_log_level_t, which counts from 1.
_LEVELS = {
    "error": logging.ERROR,
    "warn": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
}
_PIPE_CAPACITY = 1 << 16


def level_setting() -> str:
    """Return the value of SA2A_LOG_LEVEL that gives all that the logger wants."""
    wanted = [name for name, level in _LEVELS.items() if logger.isEnabledFor(level)]
    return wanted[-1] if wanted else "error"


class LogPipe:
    """The pipe and its thread, which last as long as the process."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._lock = threading.RLock()
        threading.Thread(target=self._run, name="sa2a-log", daemon=True).start()

    def _run(self) -> None:
        poller = select.poll()
        poller.register(self._reader, select.POLLIN)
        while poller.poll():
            self.drain()

    def drain(self) -> None:
        """Log all that has been written. Lines are written whole, so one read splits none."""
        with self._lock:
            try:
                lines = os.read(self._reader, _PIPE_CAPACITY).decode(errors="replace")
            except BlockingIOError:
                return
            levels = dict(zip("1234", _LEVELS.values(), strict=True))
            for line in lines.split("\n")[:-1]:
                logger.log(levels.get(line[:1], logging.WARNING), "%s", line[1:])


@functools.cache
def log_pipe(process: int) -> LogPipe:
    """Return a process's pipe. A forked child lacks its parent's thread."""
    return LogPipe()
