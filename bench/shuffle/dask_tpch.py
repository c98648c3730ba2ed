"""Times Dask on TPC-H with its own shuffle and with sa2a, and checks the results.

    tpchgen-cli parquet -s 4 --tables lineitem,orders,customer --parts 64 -o /scratch/tpch
    python bench/shuffle/dask_tpch.py /scratch/tpch --workers 16
    CPUS_PER_RANK=$(nproc) scripts/hosts 4 4 -- \\
        "$(type -P python)" bench/shuffle/dask_tpch.py /scratch/tpch --interface eth0

Under mpirun each rank is a worker, and rank 0 also has the scheduler and the client.

The tables are in the workers' memory before the clock starts, with a partition for each file.
Decimals are floats and dates are datetime64, since columns of Python objects would slow every
method alike. The methods take turns on one cluster, after a first round that is not counted.
Each time ends when the result is in memory, and the median is reported.

  shuffle  lineitem by l_orderkey. Each partition must have the same bytes under every method.
  query    TPC-H query 3, which has two joins and a group-by. It must equal DuckDB's answer.
"""

import argparse
import asyncio
import contextlib
import dataclasses
import json
import logging
import os
import statistics
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster, Nanny, SchedulerPlugin, wait
from distributed.shuffle._core import P2PBarrierTask

import sa2a.dask

METHODS = ("p2p", "p2p-no-disk", "sa2a")
DAY = "1995-03-15"
QUERY = f"""
    select l_orderkey, sum(l_extendedprice * (1 - l_discount))::double as revenue,
           o_orderdate, o_shippriority
    from customer, orders, lineitem
    where c_mktsegment = 'BUILDING' and c_custkey = o_custkey and l_orderkey = o_orderkey
          and o_orderdate < date '{DAY}' and l_shipdate > date '{DAY}'
    group by l_orderkey, o_orderdate, o_shippriority
    order by revenue desc, o_orderdate limit 10"""


class NoDisk(SchedulerPlugin):
    """Keeps P2P's shards in memory. Dask's setting for that reaches only arrays."""

    name = "no-disk"

    def update_graph(self, scheduler: Any, *, tasks: Any, **kwargs: Any) -> None:
        for key in tasks:
            task = scheduler.tasks[key].run_spec
            if isinstance(task, P2PBarrierTask):
                task.spec = dataclasses.replace(task.spec, disk=False)


@contextlib.contextmanager
def using(client: Client, method: str) -> Iterator[None]:
    if method == "p2p-no-disk":
        client.register_plugin(NoDisk())
    elif method == "sa2a" and not sa2a.dask.enable(client):
        raise SystemExit("sa2a cannot run on this cluster")
    yield
    if method == "p2p-no-disk":
        client.unregister_scheduler_plugin(NoDisk.name)
    elif method == "sa2a":
        report = sa2a.dask.report(client)
        if report.fallbacks or not report.shuffles:
            raise SystemExit(f"sa2a did not carry the shuffles: {report}")
        print(f"  bytes by path {report.bytes_by_path}, spilled {report.bytes_spilled}")
        sa2a.dask.disable(client)


def read_file(path: Path) -> pd.DataFrame:
    table = pq.read_table(path)
    for i, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            table = table.set_column(i, field.name, table[i].cast(pa.float64()))
    return table.combine_chunks().to_pandas(date_as_object=False)


def load(folder: Path) -> Any:
    table = dd.from_map(read_file, sorted(folder.glob("*.parquet"))).persist()
    wait(table)
    return table


def checksum(frame: pd.DataFrame) -> int:
    """Covers the dtypes, and the values and the index in their order."""
    crc = zlib.crc32(str(frame.dtypes).encode())
    for column in pa.Table.from_pandas(frame, preserve_index=True, nthreads=1).columns:
        for buffer in pa.concat_arrays(column.chunks).buffers()[1:]:
            crc = zlib.crc32(buffer, crc)
    return crc


def query(tables: dict[str, Any]) -> Any:
    customer, orders, lineitem = tables["customer"], tables["orders"], tables["lineitem"]
    rows = (
        customer[customer.c_mktsegment == "BUILDING"]
        .merge(orders[orders.o_orderdate < DAY], left_on="c_custkey", right_on="o_custkey")
        .merge(lineitem[lineitem.l_shipdate > DAY], left_on="o_orderkey", right_on="l_orderkey")
    )
    rows["revenue"] = rows.l_extendedprice * (1 - rows.l_discount)
    sums = rows.groupby(["l_orderkey", "o_orderdate", "o_shippriority"]).revenue.sum()
    return sums.reset_index().nlargest(10, "revenue")


def duckdb_answer(folder: Path) -> pd.DataFrame:
    import duckdb

    with duckdb.connect() as db:
        for name in ("customer", "orders", "lineitem"):
            db.read_parquet(str(folder / name / "*.parquet")).create_view(name)
        return db.sql(QUERY).df()


def compare(
    client: Client, name: str, work: Any, check: Callable[[Any], None], rounds: int
) -> dict[str, Any]:
    times: dict[str, list[float]] = {method: [] for method in METHODS}
    n_tasks = count_tasks(client)
    for turn in range(1 + rounds):
        for method in METHODS:
            with using(client, method):
                cpu, start = -cpu_seconds(client), time.perf_counter()
                result = work.persist()
                wait(result)
                times[method].append(time.perf_counter() - start)
                cpu += cpu_seconds(client)
                print(f"{name} {turn} {method:12} {times[method][-1]:.3f} s, {cpu:.2f} s of CPU")
                if turn == 0:
                    check(result)
                # A result that the scheduler still had would not be computed again.
                del result
                while count_tasks(client) > n_tasks:
                    time.sleep(0.02)
    medians = {method: statistics.median(times[method][1:]) for method in METHODS}
    return {
        "seconds": {method: round(medians[method], 3) for method in METHODS},
        "of_p2p": round(medians["sa2a"] / medians["p2p"], 3),
        "of_p2p_no_disk": round(medians["sa2a"] / medians["p2p-no-disk"], 3),
    }


def cpu_seconds(client: Client) -> float:
    return float(sum(client.run(time.process_time).values()))


def count_tasks(client: Client) -> int:
    return int(client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))


def measure(client: Client, args: argparse.Namespace) -> dict[str, Any]:
    tables = {"lineitem": load(args.folder / "lineitem")}
    lineitem = tables["lineitem"]
    line = {
        "workers": len(client.nthreads()),
        "threads": args.threads,
        "partitions": lineitem.npartitions,
        "bytes": int(lineitem.memory_usage_per_partition(deep=True).compute().sum()),
    }
    seen = set()

    def check_shuffle(result: Any) -> None:
        seen.add(tuple(result.map_partitions(checksum, meta=(None, "int64")).compute()))
        if len(seen) > 1:
            raise SystemExit("the methods gave different partitions")

    def check_query(result: Any) -> None:
        frame = result.compute().reset_index(drop=True)[answer.columns]
        pd.testing.assert_frame_equal(frame, answer, check_dtype=False, rtol=1e-9)

    report: dict[str, Any] = line
    if args.only != "query":
        work = lineitem.shuffle("l_orderkey")
        report["shuffle"] = compare(client, "shuffle", work, check_shuffle, args.rounds)
    if args.only != "shuffle":
        answer = duckdb_answer(args.folder)
        tables |= {name: load(args.folder / name) for name in ("orders", "customer")}
        report["query"] = compare(client, "query", query(tables), check_query, args.rounds)
    return report


async def serve(scheduler_file: Path, **options: Any) -> None:
    async with Nanny(scheduler_file=str(scheduler_file), **options) as nanny:
        await nanny.finished()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="what tpchgen-cli wrote")
    parser.add_argument("--workers", type=int, default=2, help="without mpirun (2)")
    parser.add_argument("--threads", type=int, default=1, help="of each worker (1)")
    parser.add_argument("--rounds", type=int, default=5, help="that are counted (5)")
    parser.add_argument("--interface", default="lo", help="that Dask listens on (lo)")
    parser.add_argument("--only", choices=("shuffle", "query"))
    args = parser.parse_args()
    if min(args.workers, args.threads, args.rounds) < 1:
        parser.error("--workers, --threads and --rounds start at 1")
    if not any((args.folder / "lineitem").glob("*.parquet")):
        parser.error(f"{args.folder}/lineitem has no Parquet files")

    n_ranks = int(os.environ.get("OMPI_COMM_WORLD_SIZE", 0))
    n_workers = n_ranks or args.workers
    options = {
        "interface": args.interface,
        "memory_limit": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // n_workers,
        "silence_logs": logging.ERROR,
    }
    scheduler_file = args.folder / f"scheduler-{os.environ.get('PMIX_NAMESPACE', os.getpid())}"
    if int(os.environ.get("OMPI_COMM_WORLD_RANK", 0)) > 0:
        asyncio.run(serve(scheduler_file, nthreads=args.threads, dashboard=False, **options))
        return
    with (
        LocalCluster(
            n_workers=1 if n_ranks else n_workers,
            threads_per_worker=args.threads,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"scheduler_file": str(scheduler_file), "dashboard": False},
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        client.wait_for_workers(n_workers)
        print(json.dumps(measure(client, args)), flush=True)
        client.shutdown()


if __name__ == "__main__":
    main()
