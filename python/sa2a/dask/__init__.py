"""Runs the shuffles of Dask DataFrame on sa2a.

    client = distributed.Client(...)
    sa2a.dask.enable(client)

With an asynchronous client, await each call.
"""

from __future__ import annotations

import importlib
import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

from distributed import Client

__all__ = ["KNOWN_VERSIONS", "Report", "WorkerReport", "disable", "enable", "report"]

KNOWN_VERSIONS = ("2026.11",)
"""The releases of dask and distributed, by year and month, that sa2a has been tested with."""

_NAME = "sa2a"  # of both plugins, and of the topic on which the scheduler gives its reasons
_log = logging.getLogger(__name__)
_said: dict[str, list[str]] = {}  # for each client's id, why Dask's own shuffle was used


@dataclass(frozen=True)
class WorkerReport:
    """What one worker has done since `enable`."""

    bytes_by_path: dict[str, int]
    """The bytes that it sent by each path, such as "self", "shared" or "tcp"."""
    bytes_spilled: int
    """The bytes that it wrote to its directory."""
    resident_bytes: int
    """The memory that its pool has now."""


@dataclass(frozen=True)
class Report:
    """What sa2a has done on a cluster since `enable`."""

    shuffles: int
    """How many shuffles have sent all their rows through sa2a. A merge has two.

    One that restarts after its barrier counts again.
    """
    fallbacks: list[str]
    """Each reason for which Dask's own shuffle was used."""
    workers: dict[str, WorkerReport]
    """The workers that are alive, by their addresses."""

    @property
    def bytes_by_path(self) -> dict[str, int]:
        """The sum over the workers."""
        return dict(sum((Counter(w.bytes_by_path) for w in self.workers.values()), Counter()))

    @property
    def bytes_spilled(self) -> int:
        """The sum over the workers."""
        return sum(worker.bytes_spilled for worker in self.workers.values())


def enable(client: Client) -> Any:
    """Send the cluster's shuffles through sa2a, from the next graph on. Return whether it will.

    If it cannot, Dask's own shuffle stays in use, and the logger `sa2a.dask` says why.
    """
    return client.sync(_enable, client)


def disable(client: Client) -> Any:
    """Go back to Dask's own shuffle. A shuffle that is under way starts again on that."""
    return client.sync(_disable, client)


def report(client: Client) -> Any:
    """Return a `Report` of the bytes that sa2a has carried, and of their paths."""
    return client.sync(_report, client)


def _say_once(client: Client, reason: str) -> None:
    said = _said.setdefault(client.id, [])
    if reason not in said:
        said.append(reason)
        _log.warning("Using Dask's own shuffle, because %s", reason)


async def _refusal(client: Client) -> str | None:
    versions = await client.get_versions()
    for process in (versions["client"], versions["scheduler"], *versions["workers"].values()):
        for package in ("dask", "distributed"):
            version = process["packages"][package]
            if ".".join(version.split(".")[:2]) not in KNOWN_VERSIONS:
                return f"sa2a does not know {package} {version}, only {', '.join(KNOWN_VERSIONS)}"

    # Dask sends the code of a local function, so this runs where the package is missing.
    def try_import() -> str | None:
        try:
            importlib.import_module("sa2a.dask._p2p")
        except ImportError as error:
            return str(error)
        return None

    if failure := await client.run_on_scheduler(try_import):
        return f"the scheduler cannot import sa2a: {failure}"
    for failure in (await client.run(try_import, on_error="ignore")).values():
        if failure:
            return f"a worker cannot import sa2a: {failure}"
    return None


async def _enable(client: Client) -> bool:
    reason = await _refusal(client)
    if reason is None:
        from . import _p2p  # On another version of Dask, this import could fail.

        client.subscribe_topic(_NAME, lambda event: _say_once(client, event[1]))
        reason = await _p2p.install(client)
    if reason is not None:
        _say_once(client, reason)
    return reason is None


async def _is_enabled(client: Client) -> bool:
    plugins = await client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.plugins))
    return _NAME in plugins


async def _disable(client: Client) -> None:
    if await _is_enabled(client):
        from . import _p2p

        await _p2p.uninstall(client)
    _said.pop(client.id, None)


async def _report(client: Client) -> Report:
    said = _said.get(client.id, [])
    if not await _is_enabled(client):
        return Report(0, list(said), {})
    from . import _p2p

    shuffles, reasons, workers = await _p2p.collect(client)
    return Report(
        shuffles,
        list(dict.fromkeys([*said, *reasons])),
        {address: WorkerReport(**counts) for address, counts in workers.items()},
    )
