"""Every use of Dask's internals: the two plugins, and a run of P2P whose rows go through sa2a.

The graph is Dask's own. The scheduler's plugin replaces the spec that each barrier task carries, so
P2P still picks the owners, and restarts a shuffle when a worker leaves. One run goes like this:

1. An input task whose schema is new on its worker calls `sa2a_open`. The scheduler tells that
   worker and the owners to open a shuffle for the schema.
2. The task inserts its rows under a tag, and returns the tag in a `Receipt`.
3. The barrier task gives `sa2a_seal` the tags. The scheduler passes them on, with the senders.
4. An output task reads the rows that have those tags, in their order. A task that ran twice thus
   counts once, and every owner takes the same attempt.

A worker that cannot go on calls `sa2a_fail`, and the scheduler starts the shuffle again.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd
from distributed import Client, Reschedule, Scheduler, SchedulerPlugin, Worker, WorkerPlugin
from distributed.comm import get_address_host, parse_address
from distributed.core import Status
from distributed.shuffle._core import P2PBarrierTask, SchedulerShuffleState, barrier_key
from distributed.shuffle._exceptions import ShuffleClosedError
from distributed.shuffle._merge import merge_unpack
from distributed.shuffle._shuffle import DataFrameShuffleRun, DataFrameShuffleSpec, shuffle_unpack
from distributed.utils import sync

import sa2a

from . import _NAME, _frames
from ._node import MAX_LANES, N_RANKS, ClosedError, Node, Transfer

# sa2a sees a death before the scheduler does. This is how long the scheduler has to see it too.
GRACE_SECONDS = 5.0
POLL_SECONDS = 0.01

# These say nothing against the next shuffle.
DATA_ERRORS = (_frames.UnsupportedError, sa2a.InvalidError, sa2a.UnsupportedError, sa2a.LimitError)

# For each function of an output task, which of its arguments is the partition.
PARTITION_ARGUMENT = {shuffle_unpack: 1, merge_unpack: 2}


# ---- On the client ----


async def install(client: Client) -> str | None:
    """Register the plugins. Return why Dask's own shuffle will be used, or None."""
    if await client.run_on_scheduler(_is_encrypted):
        return "the cluster requires encryption, and sa2a has none"
    await client.register_plugin(Coordinator())
    try:
        await client.register_plugin(Member())
    except Exception:
        # Otherwise the next call would skip the worker that missed this, and shuffles wait for it.
        with contextlib.suppress(Exception):
            await uninstall(client)
        raise
    refusal: str | None = await client.run_on_scheduler(_activate)
    return refusal


async def uninstall(client: Client) -> None:
    await client.run_on_scheduler(_stop)
    await client.unregister_worker_plugin(_NAME)


async def collect(client: Client) -> tuple[int, list[str], dict[str, dict[str, Any]]]:
    """Return the count of shuffles, the reasons for falling back, and each worker's counters."""
    shuffles, reasons = await client.run_on_scheduler(_scheduler_counters)
    workers = await client.run(_worker_counters, on_error="ignore")
    return shuffles, reasons, {address: counts for address, counts in workers.items() if counts}


def _is_encrypted(dask_scheduler: Scheduler) -> bool:
    schemes = {parse_address(listener.listen_address)[0] for listener in dask_scheduler.listeners}
    return bool(dask_scheduler.security.require_encryption or schemes & {"tls", "wss"})


def _activate(dask_scheduler: Scheduler) -> str | None:
    plugin: Coordinator = dask_scheduler.plugins[_NAME]
    plugin.is_active = True
    return plugin.refusal


def _stop(dask_scheduler: Scheduler) -> None:
    dask_scheduler.plugins[_NAME].stop()


def _scheduler_counters(dask_scheduler: Scheduler) -> tuple[int, list[str]]:
    plugin: Coordinator = dask_scheduler.plugins[_NAME]
    return plugin.n_sealed, plugin.reasons


def _worker_counters(dask_worker: Worker) -> dict[str, Any]:
    plugin = dask_worker.plugins.get(_NAME)
    return plugin.node.counters() if plugin and plugin.node else {}


# ---- On the scheduler ----


@dataclasses.dataclass
class Lane:
    """The sa2a shuffle that carries the inputs of one schema."""

    index: int
    schema: bytes
    workers: set[str] = dataclasses.field(default_factory=set)  # that were told to open it


@dataclasses.dataclass
class Ledger:
    """What the scheduler keeps for one run, beside P2P's own state."""

    state: SchedulerShuffleState
    lanes: dict[bytes, Lane] = dataclasses.field(default_factory=dict)
    sealed: bool = False


class Coordinator(SchedulerPlugin):
    """Gives each worker a rank and its peers' addresses, and opens and seals the runs."""

    name = _NAME
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.free_ranks = deque(range(N_RANKS))
        self.ranks: dict[str, int] = {}
        self.addresses: dict[str, bytes] = {}
        self.ledgers: dict[int, Ledger] = {}
        self.is_active = False  # until every worker has its plugin
        self.refusal: str | None = None  # why no shuffle can use sa2a
        self.reasons: list[str] = []
        self.n_sealed = 0
        scheduler.handlers.update(
            sa2a_rank=self.assign_rank,
            sa2a_join=self.join,
            sa2a_refuse=self.refuse,
            sa2a_open=self.open,
            sa2a_seal=self.seal,
            sa2a_fail=self.fail,
            sa2a_give_up=self.give_up,
        )

    @property
    def p2p(self) -> Any:
        return self.scheduler.plugins["shuffle"]

    def stop(self) -> None:
        self._revert_all()
        self.scheduler.remove_plugin(_NAME)

    def _tell(self, workers: Iterable[str], verb: str, **arguments: Any) -> None:
        """Call a method of the workers' nodes. Each gets its calls in order with its tasks."""
        message = {"op": _NAME, "verb": verb, **arguments}
        self.scheduler.send_all({}, {worker: [dict(message)] for worker in workers})

    # Workers

    def assign_rank(self, worker: str) -> int | None:
        if not self.free_ranks:
            self.refuse(f"the cluster has over {N_RANKS} workers")
            return None
        self.ranks[worker] = self.free_ranks.popleft()
        return self.ranks[worker]

    def join(self, worker: str, address: bytes) -> None:
        if worker in self.ranks:
            peers = [(self.ranks[peer], known) for peer, known in self.addresses.items()]
            self._tell([worker], "add_peers", peers=peers)
            self._tell(self.addresses, "add_peers", peers=[(self.ranks[worker], address)])
            self.addresses[worker] = address

    def remove_worker(self, scheduler: Scheduler, worker: str, **kwargs: Any) -> None:
        self._close_archived()
        if scheduler.workers.keys() <= self.addresses.keys():
            self.refusal = None
        if self.addresses.pop(worker, None) is not None:
            self._tell(self.addresses, "lose_peer", rank=self.ranks[worker])
        if worker in self.ranks:
            self.free_ranks.append(self.ranks.pop(worker))

    # Graphs

    def update_graph(self, scheduler: Scheduler, *, tasks: Iterable[Any], **kwargs: Any) -> None:
        if not self.is_active or self.refusal is not None:
            return
        for key in tasks:
            task = scheduler.tasks[key].run_spec
            if isinstance(task, P2PBarrierTask) and type(task.spec) is DataFrameShuffleSpec:
                if isinstance(task.spec.meta, pd.DataFrame):
                    task.spec = _convert(task.spec, Spec)
                else:
                    self._say("the partitions are not pandas DataFrames")

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if isinstance(key, str) and finish in ("released", "erred", "forgotten"):
            self._close_archived()

    def restart(self, scheduler: Scheduler) -> None:
        for run_id in list(self.ledgers):
            self._close(run_id)

    # Runs

    def _ledger(self, id: str, run_id: int) -> Ledger | None:
        """Return the ledger of a run, or None if the run is over."""
        state = self.p2p.active_shuffles.get(id)
        if state is None or state.run_id != run_id:
            return None
        return self.ledgers.setdefault(run_id, Ledger(state))

    async def _await_inputs(self, id: str, run_id: int) -> Ledger | None:
        """Return the ledger once a run's workers have all joined, or None if it takes no more."""
        while (ledger := self._ledger(id, run_id)) is not None and not ledger.sealed:
            if ledger.state.participating_workers <= self.addresses.keys():
                return ledger
            await asyncio.sleep(POLL_SECONDS)
        return None

    async def open(self, id: str, run_id: int, worker: str, key: bytes, schema: bytes) -> bool:
        """Have `worker` and the owners open the lane for a schema. Return whether they will."""
        ledger = await self._await_inputs(id, run_id)
        if ledger is None:
            return False
        spec, worker_for = ledger.state.run_spec.spec, ledger.state.run_spec.worker_for
        lane = ledger.lanes.setdefault(key, Lane(len(ledger.lanes), schema))
        if lane.index >= MAX_LANES:
            self._say(f"the partitions of a DataFrame have over {MAX_LANES} Arrow schemas")
            self._revert(id)
            return False
        # A partition that nobody wants gets no rows, but sa2a needs an owner for it.
        anyone = next(iter(worker_for.values()))
        owners = [self.ranks[worker_for.get(p, anyone)] for p in range(spec.npartitions)]
        workers = {worker, *worker_for.values()}
        self._tell(
            workers - lane.workers,
            "open",
            run_id=run_id,
            index=lane.index,
            key=key,
            schema=lane.schema,
            column=spec.column,
            owners=owners,
        )
        lane.workers |= workers
        return True

    async def seal(self, id: str, run_id: int, tags: Sequence[int]) -> None:
        """End the inputs of a run. `tags` has the attempt that counts for each input, in order."""
        ledger = await self._await_inputs(id, run_id)
        if ledger is None:
            return
        ledger.sealed = True
        self.n_sealed += 1
        worker_for = ledger.state.run_spec.worker_for
        senders = [[self.ranks[w] for w in lane.workers] for lane in ledger.lanes.values()]
        workers = ledger.state.participating_workers
        self._tell(workers, "seal", run_id=run_id, senders=senders, tags=tags)

        # P2P lets each output task start on any worker and then move, which takes two more calls.
        for output in self.scheduler.tasks[barrier_key(id)].dependents:
            position = PARTITION_ARGUMENT.get(getattr(output.run_spec, "func", None))
            if position is not None:
                self.p2p._set_restriction(output, worker_for[output.run_spec.args[position]])

    def _close(self, run_id: int) -> None:
        workers = self.ledgers.pop(run_id).state.participating_workers
        self._tell(workers & self.addresses.keys(), "end", run_id=run_id)

    def _close_archived(self) -> None:
        for run_id in [i for i, ledger in self.ledgers.items() if ledger.state.archived]:
            self._close(run_id)

    # Falling back

    async def fail(self, id: str, run_id: int, reason: str, is_about_data: bool) -> None:
        """Return once the run is over. Unless a worker has left, Dask's own shuffle takes over."""
        polls = 0
        while (ledger := self._ledger(id, run_id)) is not None:
            if is_about_data:
                self._say(reason)
                self._revert(id)
            elif polls * POLL_SECONDS >= GRACE_SECONDS:
                self.refuse(reason)  # Two ranks that have lost each other never rejoin.
            else:
                workers = map(self.scheduler.workers.get, ledger.state.participating_workers)
                polls += all(worker and worker.status != Status.closing for worker in workers)
                await asyncio.sleep(POLL_SECONDS)

    async def give_up(self, run_id: int, **failure: Any) -> None:
        if run_id in self.ledgers:
            await self.fail(self.ledgers[run_id].state.id, run_id, **failure)

    def refuse(self, reason: str) -> None:
        """Leave all shuffles to Dask, until a worker leaves, which may be the one at fault."""
        if self.refusal is None:
            self.refusal = reason
            self._say(reason)
        self._revert_all()

    def _say(self, reason: str) -> None:
        if reason not in self.reasons:
            self.reasons.append(reason)
            self.scheduler.log_event(_NAME, reason)

    def _revert_all(self) -> None:
        specs = [getattr(task.run_spec, "spec", None) for task in self.scheduler.tasks.values()]
        for spec in specs:
            if isinstance(spec, Spec):
                self._revert(spec.id)

    def _revert(self, id: str) -> None:
        """Give a shuffle its own spec back, and restart it as P2P does when a worker leaves."""
        barrier = self.scheduler.tasks[barrier_key(id)].run_spec
        barrier.spec = _convert(barrier.spec, DataFrameShuffleSpec)
        state = self.p2p.active_shuffles.get(id)
        if state is not None and isinstance(state.run_spec.spec, Spec):
            stimulus_id = f"sa2a-revert-{time.time()}"
            self.p2p._fail_on_workers(state, f"{state} has left sa2a")
            self.p2p._clean_on_scheduler(id, stimulus_id)
            self._close_archived()
            self.p2p._restart_shuffle(id, self.scheduler, stimulus_id=stimulus_id)


def _convert(spec: Any, kind: type) -> Any:
    return kind(**{field.name: getattr(spec, field.name) for field in dataclasses.fields(spec)})


# ---- On a worker ----


class Member(WorkerPlugin):
    """Keeps a worker's node, and passes the scheduler's calls to it."""

    name = _NAME
    idempotent = True
    node: Node | None = None

    async def setup(self, worker: Worker) -> None:
        # The handler stays after `teardown`, since an unknown message would close the worker.
        worker.stream_handlers[_NAME] = self.obey
        rank = await worker.scheduler.sa2a_rank(worker=worker.address)
        if rank is None:
            return

        def give_up(run_id: int, error: Exception) -> None:
            worker.loop.add_callback(worker.scheduler.sa2a_give_up, run_id=run_id, **_judge(error))

        in_process = parse_address(worker.address)[0] == "inproc"
        try:
            self.node = Node(
                rank,
                "127.0.0.1" if in_process else get_address_host(worker.listener.listen_address),
                worker.memory_manager.memory_limit,
                worker.local_directory,
                give_up,
            )
        except (sa2a.Error, OSError) as error:
            await worker.scheduler.sa2a_refuse(reason=f"a worker cannot start sa2a: {error}")
        else:
            await worker.scheduler.sa2a_join(worker=worker.address, address=self.node.address)

    def obey(self, verb: str, **arguments: Any) -> None:
        if self.node is not None:
            getattr(self.node, verb)(**arguments)

    async def teardown(self, worker: Worker) -> None:
        node, self.node = self.node, None
        if node is not None:
            node.close()


def _judge(error: Exception) -> dict[str, Any]:
    """Return a failure as the scheduler takes it."""
    reason = f"sa2a failed: {error}" if isinstance(error, sa2a.Error) else str(error)
    return {"reason": reason, "is_about_data": isinstance(error, DATA_ERRORS)}


class Receipt(int):
    """What an input task returns: the run's id, which P2P expects, with the tag of its rows."""

    tag: int


class Spec(DataFrameShuffleSpec):
    def create_run_on_worker(
        self, run_id: int, span_id: str | None, worker_for: dict[int, str], plugin: Any
    ) -> Run:
        return Run(self, run_id, span_id, worker_for, plugin)


class Run(DataFrameShuffleRun):
    """One run of a shuffle on one worker. P2P's own buffers stay empty."""

    def __init__(
        self, spec: Spec, run_id: int, span_id: str | None, worker_for: dict[int, str], plugin: Any
    ) -> None:
        worker = plugin.worker
        super().__init__(
            worker_for=worker_for,
            column=spec.column,
            meta=spec.meta,
            id=spec.id,
            run_id=run_id,
            span_id=span_id,
            local_address=worker.address,
            directory=worker.local_directory,
            executor=plugin._executor,
            rpc=worker.rpc,
            digest_metric=worker.digest_metric,
            scheduler=worker.scheduler,
            memory_limiter_disk=plugin.memory_limiter_disk,
            memory_limiter_comms=plugin.memory_limiter_comms,
            disk=False,
            drop_column=spec.drop_column,
            loop=worker.loop,
        )
        self.owners = worker_for
        self.n_partitions = spec.npartitions
        self.dropped = [spec.column] if spec.drop_column else []
        self.output_meta = spec.meta.drop(columns=self.dropped)
        member = worker.plugins.get(_NAME)
        self.node: Node | None = member.node if member else None
        self.transfer = self.node.transfer(run_id) if self.node else None

    def _ask(self, verb: str, **arguments: Any) -> Any:
        call = getattr(self.scheduler, verb)
        return sync(self._loop, call, id=self.id, run_id=self.run_id, **arguments)

    @contextlib.contextmanager
    def _restarting(self, retry: type[Exception]) -> Iterator[Transfer]:
        """Turn a failure into a restart, after which the scheduler ignores how this task ends."""
        try:
            if self.transfer is None:
                raise ClosedError("this worker has left sa2a")
            yield self.transfer
        except ClosedError as error:
            raise retry(str(error)) from error
        except (sa2a.Error, _frames.UnsupportedError) as error:
            self._ask("sa2a_fail", **_judge(error))
            raise retry(str(error)) from error

    def add_partition(self, data: pd.DataFrame, partition_id: int) -> int:
        self.raise_if_closed()
        self.validate_data(data)
        if len(self.owners) < self.n_partitions:
            data = data[data[self.column].isin(list(self.owners))]

        def ask_for_lane(key: bytes, schema: bytes) -> bool:
            return bool(self._ask("sa2a_open", worker=self.local_address, key=key, schema=schema))

        receipt = Receipt(self.run_id)
        with self._restarting(ShuffleClosedError) as transfer:
            receipt.tag = transfer.new_tag()
            if len(data) > 0:
                table = _frames.to_table(data, self.n_partitions)
                transfer.insert(table, receipt.tag, ask_for_lane)
        return receipt

    async def barrier(self, run_ids: Sequence[Any]) -> int:
        self.raise_if_closed()
        if any(run_id != self.run_id for run_id in run_ids):
            return int(await super().barrier(run_ids))  # P2P restarts the shuffle.
        tags = [receipt.tag for receipt in run_ids]
        await self.scheduler.sa2a_seal(id=self.id, run_id=self.run_id, tags=tags)
        return int(self.run_id)

    def get_output_partition(self, partition_id: int, key: Any, **kwargs: Any) -> pd.DataFrame:
        self.raise_if_closed()
        if self.owners[partition_id] != self.local_address:
            sync(self._loop, self._ensure_output_worker, partition_id, key)
        with self._restarting(Reschedule) as transfer:
            tables = transfer.read(partition_id, self.dropped)
        return _frames.to_frame(tables, self.output_meta)

    def fail(self, exception: Exception) -> None:
        super().fail(exception)
        if self.node is not None:
            self.node.end(self.run_id)
