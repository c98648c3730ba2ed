"""A sparse all-to-all runtime: shuffles of Arrow tables, exchanges of chunks, and plans.

comm = sa2a.Communicator.from_mpi(MPI.COMM_WORLD)
parts = sa2a.shuffle(comm, table, on=["key"], partitions=64)
for pid, part in parts.items():
    polars.DataFrame(part)
"""

from sa2a._communicator import Communicator
from sa2a._core import VERSION as _VERSION
from sa2a._core import Chunk
from sa2a._errors import (
    CancelledError,
    Error,
    InvalidError,
    LimitError,
    MismatchError,
    NoMemoryError,
    PeerError,
    ProtocolError,
    StateError,
    SystemFailure,
    Timeout,
    UnsupportedError,
)
from sa2a._exchange import Exchange
from sa2a._plan import Plan
from sa2a._shuffle import Partition, Partitions, Shuffle, shuffle, shuffle_async
from sa2a._team import Team

__version__ = _VERSION

__all__ = [
    "CancelledError",
    "Chunk",
    "Communicator",
    "Error",
    "Exchange",
    "InvalidError",
    "LimitError",
    "MismatchError",
    "NoMemoryError",
    "Partition",
    "Partitions",
    "PeerError",
    "Plan",
    "ProtocolError",
    "Shuffle",
    "StateError",
    "SystemFailure",
    "Team",
    "Timeout",
    "UnsupportedError",
    "shuffle",
    "shuffle_async",
]

# Tracebacks and pickles then use the public names.
for _error in (Error, *Error.__subclasses__()):
    _error.__module__ = __name__
