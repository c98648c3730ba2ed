"""The exceptions, one for each status of the C library."""


class Error(Exception):
    """The base of sa2a's exceptions. `peer` is the rank at fault, or None."""

    def __init__(self, message: str, peer: int | None = None) -> None:
        super().__init__(message)
        self.peer = peer


class Timeout(Error, TimeoutError):
    """The time ran out. The message usually names the ranks that were awaited."""


class InvalidError(Error, ValueError):
    """An argument or a setting is wrong."""


class StateError(Error, RuntimeError):
    """The call is out of order, or its object is closed or belongs to the parent process."""


class NoMemoryError(Error, MemoryError):
    """An allocation failed."""


class LimitError(Error):
    """A memory limit was passed, here or at a peer. A shuffle's peers get CancelledError."""


class CancelledError(Error):
    """This rank or a peer cancelled. It has nothing to do with asyncio's cancellation."""


class PeerError(Error):
    """A peer died, fell silent or left."""


class MismatchError(Error):
    """Two ranks, or two tables, disagree."""


class ProtocolError(Error):
    """A peer sent something malformed."""


class UnsupportedError(Error):
    """Something is not built in, not present on this machine, or of a later version."""


class SystemFailure(Error, OSError):
    """The system, the transport, the launcher or a table's stream failed."""


_BY_STATUS: dict[int, type[Error]] = {
    3: Timeout,
    -1: InvalidError,
    -2: StateError,
    -3: NoMemoryError,
    -4: LimitError,
    -5: CancelledError,
    -6: PeerError,
    -7: MismatchError,
    -8: ProtocolError,
    -9: UnsupportedError,
    -10: SystemFailure,
}


def error_of(status: int, message: str, peer: int) -> Error:
    """Return the exception for an sa2a_error_t."""
    return _BY_STATUS.get(status, Error)(message, peer if peer >= 0 else None)
