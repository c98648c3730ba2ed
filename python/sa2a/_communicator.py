"""Communicators, and the ways to join a job."""

import atexit
import hashlib
import itertools
import json
import operator
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeAlias

from sa2a import _core, _logging
from sa2a._errors import InvalidError, StateError, SystemFailure, Timeout
from sa2a._types import BytesLike, Resource, setting_text
from sa2a._waiting import SLICE_MS, Deadline

Setting: TypeAlias = str | int | float | bool | None
Members: TypeAlias = tuple[int, ...] | None

# An automatic op id has the top bit set, then 32 bits that stand for the group, and then a count.
_AUTOMATIC = 1 << 63
_COUNT_BITS = 31

# The library keeps a record for each op id that has had a discovery, so those are used in turn.
_DISCOVERY_IDS = 1024

_LONGEST_MS = (1 << 31) - 1
_JOIN_POLL_S = 0.001

_open: "weakref.WeakSet[Communicator]" = weakref.WeakSet()


class Communicator(Resource):
    """One rank's place in a job. Make it with one of the class methods.

    Each of those takes the library's settings as keywords, in lower case and without the prefix:
    `transport="tcp"` stands for SA2A_TRANSPORT=tcp. `device` is the ordinal of the GPU that holds
    this rank's device chunks.
    """

    _handle: _core.Comm
    _counts: dict[tuple[Members, bool], Iterator[int]]

    def __init__(self) -> None:
        raise TypeError("make a Communicator with from_launcher(), or another class method")

    @classmethod
    def _own(cls, handle: _core.Comm) -> Self:
        self = cls.__new__(cls)
        self._handle = handle
        self._counts = {}
        _open.add(self)
        return self

    @classmethod
    def from_launcher(cls, *, device: int | None = None, **settings: Setting) -> Self:
        """Join the job of mpirun or srun, through PMIx. With no launcher, the job has one rank."""
        arguments = _arguments(device, settings)
        joined: Future[_core.Comm] = Future()

        # PMIx cannot be interrupted while it waits for the other ranks, but this thread can be.
        def join() -> None:
            try:
                joined.set_result(_core.create_comm(*arguments, None, None))
            except Exception as error:
                joined.set_exception(error)

        thread = threading.Thread(target=join, name="sa2a-join", daemon=True)
        thread.start()
        while thread.is_alive():
            thread.join(SLICE_MS / 1000)
        return cls._own(joined.result())

    @classmethod
    def from_allgather(
        cls,
        allgather: Callable[[bytes], Iterable[BytesLike]],
        rank: int,
        size: int,
        *,
        device: int | None = None,
        **settings: Setting,
    ) -> Self:
        """Join a job through a function that returns the bytes of every rank, in rank order.

        Every rank calls this. The function is called a few times, and not after this returns.
        """
        return cls._own(_core.create_comm(*_arguments(device, settings), (rank, size), allgather))

    @classmethod
    def from_mpi(cls, comm: Any, *, device: int | None = None, **settings: Setting) -> Self:
        """Join a job with the ranks of an mpi4py communicator, each of which calls this."""
        if not comm or comm.Is_inter():
            raise InvalidError("from_mpi() takes neither COMM_NULL nor an intercommunicator")

        def allgather(mine: bytes) -> list[bytearray]:
            joined = bytearray(len(mine) * comm.size)
            request = comm.Iallgather(mine, joined)
            _poll(request.Test, keep=(request, mine, joined))
            return [joined[at : at + len(mine)] for at in range(0, len(joined), len(mine))]

        return cls.from_allgather(allgather, comm.rank, comm.size, device=device, **settings)

    @classmethod
    def from_torch(
        cls, group: Any = None, *, device: int | None = None, **settings: Setting
    ) -> Self:
        """Join a job with the ranks of a torch.distributed group, by default the whole world."""
        import torch
        import torch.distributed as dist

        rank, size = dist.get_rank(group), dist.get_world_size(group)
        if rank < 0:
            raise InvalidError("this process is not in the torch.distributed group")
        place = "cpu" if "cpu:" in dist.get_backend_config(group) else "cuda"

        def allgather(mine: bytes) -> list[bytes]:
            sent = torch.tensor(list(mine), dtype=torch.uint8, device=place)
            pieces = [torch.empty_like(sent) for _ in range(size)]
            work = dist.all_gather(pieces, sent, group, async_op=True)
            _poll(work.is_completed, keep=work)
            work.wait()
            return [bytes(piece.tolist()) for piece in pieces]

        return cls.from_allgather(allgather, rank, size, device=device, **settings)

    @classmethod
    def manual(
        cls, rank: int, size: int, *, device: int | None = None, **settings: Setting
    ) -> Self:
        """Take a place in a job, waiting for nobody. Pass `address` to the peers' set_peer()."""
        return cls._own(_core.create_comm(*_arguments(device, settings), (rank, size), None))

    @classmethod
    def loopback(cls, size: int, *, device: int | None = None, **settings: Setting) -> list[Self]:
        """Make a whole job inside this process, for tests, and return its ranks."""
        return [cls._own(h) for h in _core.create_loopback(*_arguments(device, settings), size)]

    def close(self, timeout: float | None = _core.CLOSE_TIMEOUT_S) -> None:
        """Cancel what is unfinished, wait until the peers have what was sent, and leave the job.

        Extracted chunks, and the partitions that finish() has returned, stay valid. If a peer does
        not answer in time this raises Timeout, and the communicator is closed all the same.
        """
        if not self.closed:
            try:
                self._handle.close_within(Deadline(timeout).left_ms(_LONGEST_MS))
            finally:
                _logging.flush()

    def _abandon(self, error: BaseException) -> None:
        with suppress(Timeout):  # A peer that is silent now must not hide the first error.
            self.close()

    @property
    def rank(self) -> int:
        """This rank's number, from 0."""
        return self._handle.rank

    @property
    def size(self) -> int:
        """The number of ranks in the job."""
        return self._handle.size

    @property
    def transport(self) -> str:
        """The network transport that this rank prefers: "tcp", "ucx", "verbs" or "loopback"."""
        return self._handle.transport

    @property
    def address(self) -> bytes:
        """What peers need to reach this rank. It admits a process to the job, so keep it secret."""
        return self._handle.address()

    def set_peer(self, peer: int, address: BytesLike) -> None:
        """Give a peer's address, at any time. A new one for a failed peer replaces that rank."""
        self._handle.set_peer(peer, address)

    def fail_peer(self, peer: int, reason: str = "") -> None:
        """Declare a peer failed, as if it had died."""
        self._handle.fail_peer(peer, reason)

    def check_peer(self, peer: int) -> None:
        """Raise a peer's failure, if it is known to have failed."""
        self._handle.check_peer(peer)

    def path(self, peer: int) -> str:
        """Name the way to a peer: "self", "shared", a transport, or "none" with no connection."""
        return self._handle.path(peer)

    def counters(self) -> dict[str, Any]:
        """Return the counters of this rank, and of each peer that it has dealt with."""
        counters: dict[str, Any] = json.loads(self._handle.counters_json())
        return counters

    def discard(self, first: int, last: int | None = None) -> None:
        """Promise never to use the op ids from `first` to `last` inclusive, and drop their data."""
        self._handle.discard(first, first if last is None else last)

    def trim(self) -> None:
        """Return unused memory to the system now."""
        self._handle.trim()

    def progress(self) -> None:
        """Make one progress pass. Only `progress="caller"` needs it."""
        self._handle.progress()

    def __repr__(self) -> str:
        return f"<{'closed ' * self.closed}sa2a.Communicator, rank {self.rank} of {self.size}>"

    @contextmanager
    def _operation(
        self, op_id: int | None, group: Iterable[int] | None, *, discovers: bool = False
    ) -> Iterator[tuple[int, Members]]:
        """Give the op id and the members to a block that creates an operation.

        Without an op id, the nth operation of a group here meets the nth of that group elsewhere.
        One that is refused does not count.
        """
        members = None if group is None else tuple(sorted(map(operator.index, group)))
        if members is not None and len(members) == self.size and members == (*range(self.size),):
            members = None
        if op_id is not None:
            if not 0 <= op_id < _AUTOMATIC:
                raise InvalidError(f"an op id is from 0 to 2**63 - 1, not {op_id}")
            yield op_id, members
            return

        key = members, discovers
        counter = self._counts.setdefault(key, itertools.count())
        taken = next(counter)
        count = taken % (_DISCOVERY_IDS if discovers else 1 << _COUNT_BITS)
        digest = hashlib.blake2s(repr(key).encode(), digest_size=4).digest()
        try:
            yield _AUTOMATIC | int.from_bytes(digest) << _COUNT_BITS | count, members
        except (StateError, SystemFailure):
            # The op id is still in use, or a shuffle has cancelled the peers' that had it too.
            raise
        except Exception:
            following = next(counter)  # Another thread may have taken a later one.
            self._counts[key] = itertools.count(taken if following == taken + 1 else following)
            raise


def _arguments(
    device: int | None, settings: dict[str, Setting]
) -> tuple[dict[str, str], int | None, int]:
    """Return the settings as the library names them, the device, and the log's descriptor."""
    named = {} if os.environ.get("SA2A_LOG_LEVEL") else {"SA2A_LOG_LEVEL": _logging.level_setting()}
    for name, value in settings.items():
        if value is not None:
            text = setting_text(int(value) if isinstance(value, bool) else value)
            named[f"SA2A_{name.upper()}"] = text
    return named, device, _logging.descriptor()


_abandoned: list[object] = []


def _poll(is_complete: Callable[[], bool], keep: object) -> None:
    """Wait for another library's request. If interrupted, keep the memory that it may yet write."""
    try:
        while not is_complete():
            time.sleep(_JOIN_POLL_S)
    except BaseException:
        _abandoned.append(keep)
        raise


@atexit.register
def _close_all() -> None:
    """Leave each job in good order, which Python's own clean-up does not promise."""
    try:
        for comm in list(_open):
            with suppress(Timeout):
                comm.close()
    finally:
        _logging.flush(stop=True)
