"""Turn the CSV files of scripts/bench into report.md, ratios.csv and SVG charts."""

# ruff: noqa: RUF001  # the labels have multiplication signs
import argparse
import csv
import importlib.util
import itertools
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Row = dict[str, str]
Label = Callable[[Row], str]

MPI = ("alltoallv", "neighbor", "probe", "nbx", "perchunk")
MPI_COPY = tuple(f"{method}-copy" for method in MPI)
MPI_PLANNED = (*MPI, "persistent")
MPI_ITEMS: tuple[str, ...] = ("alltoallv", "alltoallv-blocks", "isend")
MPI_ITEMS += ("isend-prefetch", "isend-ahead", "isend-small")
WORKLOADS = ("1 × 64 B", "10000 × 64 B", "64 × 16 KiB", "4 × 4 MiB")
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#555555")
RATIO = "sa2a's time over the best MPI's"


@dataclass(frozen=True)
class Cell:
    """sa2a's time beside a peer's, in microseconds."""

    time: float
    peer_time: float
    row: Row
    peer: Row

    @property
    def ratio(self) -> float:
        return self.time / self.peer_time


Cells = dict[tuple[str, str], Cell]  # by the labels of the row and the column


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    cells: Cells
    is_contest: bool = True  # a ratio above 1 is a loss


def size(text: str) -> str:
    for unit, name in (1 << 20, "MiB"), (1 << 10, "KiB"):
        if int(text) >= unit and int(text) % unit == 0:
            return f"{int(text) // unit} {name}"
    return f"{text} B"


def duration(us: float) -> str:
    unit, name = (1e6, "s") if us >= 999.5e3 else (1e3, "ms") if us >= 999.5 else (1, "µs")
    return f"{us / unit:.3g} {name}"


def work(row: Row) -> str:
    return f"{row['chunks']} × {size(row['bytes'])}"


def volume(row: Row) -> int:
    return int(row["chunks"]) * int(row["bytes"])


def length(row: Row) -> str:
    return size(row["bytes"])


def case(row: Row) -> str:
    return row["case"]


def ranks(suffix: str = "") -> Label:
    return lambda row: f"{row['ranks']} ranks{suffix}"


def named(name: str) -> Label:
    return lambda _: name


def read(path: Path) -> list[Row]:
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def load(folder: Path, name: str, **wanted: str) -> list[Row]:
    """Return the rows of a file that have the wanted fields, and whose data arrived right."""
    rows = read(folder / f"{name}.csv")
    return [row for row in rows if (wanted | {"valid": "true"}).items() <= row.items()]


def timed(rows: list[Row], *methods: str, column: str = "median_us") -> list[Row]:
    """Return the rows of those methods, or all, with `column` in microseconds as their "us"."""

    def microseconds(row: Row) -> float:
        if column.endswith("mib_s"):
            return 1e6 * int(row["bytes"]) / (float(row[column]) * 2**20)
        return float(row[column]) * (1e6 if column.endswith("_s") else 1)

    chosen = [row for row in rows if not methods or row["method"] in methods]
    return [row | {"us": str(microseconds(row))} for row in chosen]


def compare(ours: list[Row], peers: list[Row], down: Label, across: Label) -> Cells:
    """Hold sa2a against the fastest peer of any run, using sa2a's own time in that same run."""
    cells = {}
    for key in dict.fromkeys((down(row), across(row)) for row in ours):
        rivals = [row for row in peers if (down(row), across(row)) == key]
        if rivals:
            peer = min(rivals, key=lambda row: float(row["us"]))
            own = [row for row in ours if (down(row), across(row)) == key]
            row = next((row for row in own if row["mpi"] == peer["mpi"]), own[0])
            cells[key] = Cell(float(row["us"]), float(peer["us"]), row, peer)
    return cells


def versus(
    rows: list[Row],
    method: str,
    peers: tuple[str, ...],
    down: Label = work,
    across: Label | None = None,
    column: str = "median_us",
) -> Cells:
    ours, theirs = timed(rows, method, column=column), timed(rows, *peers, column=column)
    return compare(ours, theirs, down, across or ranks())


def exchange_tables(folder: Path) -> Iterator[Table]:
    for name, title in (
        ("sizes", "One small chunk"),
        ("counts", "Many tiny chunks"),
        ("bulk", "Bulk"),
    ):
        rows = load(folder, "exchange", part="shared", case=name)
        by_copy = versus(rows, "sa2a-copy", MPI_COPY, across=ranks(", by copy"))
        note = "On one host. Chunks inserted by copy are held against MPI that copies too."
        yield Table(title, note, versus(rows, "sa2a", MPI) | by_copy)

    rows = [row for row in load(folder, "exchange", part="shared") if work(row) in WORKLOADS]
    note = "The peer only writes and reads shared memory."
    yield Table("Over the floor", note, versus(rows, "sa2a", ("floor",)), False)
    note = "The streaming exchange has a limit of 16 MiB."
    yield Table("Streaming over holding", note, versus(rows, "sa2a-stream", ("sa2a",)), False)
    note = "The peer is the better of `nbx` and `alltoallv`."
    yield Table("Unknown sources", note, versus(rows, "sa2a-discover", ("nbx", "alltoallv")))
    yield Table("Against UCC", "The peer is UCC's `alltoallv`.", versus(rows, "sa2a", ("ucc",)))
    note = "Each is one sample. sa2a connects in its first round, and MPI has done so before."
    yield Table("The first round", note, versus(rows, "sa2a", MPI, column="first_round_us"))

    for part, title in ("hosts", "Between hosts"), ("tcp", "TCP within one host"):
        cells = versus(load(folder, "exchange", part=part), "sa2a", MPI)
        mean = statistics.geometric_mean([cell.ratio for cell in cells.values()] or [1])
        note = "Every rank sends to every other over TCP"
        note += ", and has a network namespace of its own" if part == "hosts" else ""
        yield Table(title, f"{note}. The geometric mean is {mean:.2f}.", cells)

    rows = load(folder, "exchange", part="patterns")
    plans = versus(rows, "sa2a-plan", MPI_PLANNED, case, ranks(", with a plan"))
    note = "A pattern has 64 chunks of 16 KiB on each edge. A matrix gives its halo exchange."
    yield Table("Patterns and matrices", note, versus(rows, "sa2a", MPI, case) | plans)

    sweeps = {"sizes": "shared memory", "tcp-sizes": "TCP"}
    rows = load(folder, "exchange", part="sweep")
    sizes = [row for row in rows if row["case"] in sweeps]
    cells = versus(sizes, "sa2a", MPI, across=lambda row: sweeps[row["case"]])
    yield Table("Sweep of sizes", "One chunk between two ranks.", cells)
    counts = [row for row in rows if row["case"] not in sweeps]
    yield Table("Sweep of counts", "On one host.", versus(counts, "sa2a", MPI))


def plan_tables(folder: Path) -> Iterator[Table]:
    def job(row: Row) -> str:
        return ranks()(row) if row["case"] == "one host" else row["case"]

    rows = load(folder, "exchange", part="plans")
    note = "The peers include persistent requests. Between hosts, every rank sends to every other."
    yield Table("Plans", note, versus(rows, "sa2a-plan", MPI_PLANNED, length, job))
    first = timed(rows, "sa2a-plan", column="first_round_us")
    cells = compare(first, timed(rows, "sa2a-plan"), length, job)
    note = "The peer is its later rounds, which run back to back and so overlap."
    yield Table("A plan's first round", note, cells, False)
    alone = [row for row in rows if row.get("lone_round_us")]
    cells = compare(first, timed(alone, "sa2a-plan", column="lone_round_us"), length, job)
    note = "The peer is a later round that is timed alone, as the first is."
    yield Table("A plan's first round over a lone one", note, cells, False)
    again = [row for row in rows if row.get("replanned_round_us")]
    first = timed(again, "sa2a-plan", column="replanned_round_us")
    cells = compare(first, timed(rows, "sa2a-plan"), length, job)
    note = "The communicator has had a plan before. The peer is the rounds back to back."
    yield Table("A later plan's first round", note, cells, False)
    note = "Each rank pushes items of 8 bytes to random ranks."
    yield Table("Items", note, versus(load(folder, "items"), "sa2a", MPI_ITEMS, case))


def shuffle_tables(folder: Path) -> Iterator[Table]:
    def partitions(row: Row) -> str:
        return f"{row['partitions']} partitions"

    rows = load(folder, "shuffle")
    ours = timed(rows, column="shuffle_s")
    cells = compare(ours, timed(load(folder, "pyarrow"), column="shuffle_s"), partitions, ranks())
    yield Table("Tables", "A table like TPC-H's `lineitem`, over pyarrow with mpi4py.", cells)
    cells = compare(ours, timed(rows, column="copy_s"), partitions, ranks())
    yield Table("Tables over a copy", "The peer copies the table once.", cells, False)

    rows = load(folder, "spill")
    cells = compare(timed(rows, column="shuffle_us"), timed(rows, column="disk_us"), case, ranks())
    growth = ", ".join(f"{int(row['resident_growth']) / 2**20:.0f}" for row in rows)
    note = f"The peer writes, flushes and reads a file of that size. Memory grew by {growth} MiB."
    yield Table("Spilling", note, cells, False)


def other_tables(folder: Path) -> Iterator[Table]:
    rows = load(folder, "exchange", part="stream")
    peaks = " and ".join(f"{int(row['peak_resident_bytes']) / 2**20:.0f}" for row in rows)
    note = f"The peer holds. Holding and streaming had {peaks} MiB in memory at their peaks."
    yield Table("A long stream", note, versus(rows, "sa2a-stream", ("sa2a",)), False)

    rows = timed(load(folder, "threads"))
    cells: Cells = {}
    for row in rows[1:]:
        cells |= compare([row], rows[:1], named(f"{row['threads']} threads"), work)
    yield Table("Threads", "Each has a writer, and the peer is one thread.", cells, False)

    rows = load(folder, "overlap")
    alone = timed(rows, column="exchange_us")
    exposed = [row | {"us": str(float(row["us"]) * (1 - float(row["hidden"])))} for row in alone]
    cells = compare(exposed, alone, lambda row: f"`{row['method']}`", case)
    note = "The part of an exchange over TCP that a computation does not hide."
    yield Table("Overlap", note, cells, False)

    latency = load(folder, "pingpong", case="latency")
    stream = load(folder, "bandwidth", case="bandwidth")
    cells = versus(latency, "sa2a", ("mpi",), length, named("half a round trip"), "typical_us")
    cells |= versus(stream, "sa2a", ("mpi",), length, named("in a stream"), "average_mib_s")
    yield Table("Ping-pong", "One message between two ranks, written and checked.", cells)

    ucx, cells = timed(load(folder, "ucx"), column="typical_us"), {}
    for name, kernels in ("gpu-latency", ""), ("gpu-rounds", ", with kernels"):
        for method, memory in ("sa2a", "pool buffer"), ("sa2a-copy", "`cudaMalloc`"):
            ours = timed(load(folder, "pingpong", case=name), method, column="typical_us")
            peers = ucx or timed(
                load(folder, "pingpong", case="gpu-latency"), "sa2a-copy", column="typical_us"
            )
            cells |= compare(ours, peers, length, named(memory + kernels))
    peer = "`ucx_perftest -t tag_lat`" if ucx else "sa2a from `cudaMalloc` memory"
    note = f"Half a round trip between two processes. The peer is {peer}, which runs no kernel."
    yield Table("One GPU", note, cells, False)
    rows = load(folder, "bandwidth", case="gpu-rate")
    cells = versus(rows, "sa2a-copy", ("device-copy",), length, column="average_mib_s")
    yield Table("The copy path on one GPU", "The peer is a plain copy on the device.", cells, False)


def markdown(heads: list[str], lines: list[list[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(heads) - 1)
    return "\n".join("| " + " | ".join(line) + " |" for line in [heads, rule, *lines])


def format_table(table: Table) -> str:
    def entry(cell: Cell | None) -> str:
        if cell is None:
            return ""
        mark = "**" if table.is_contest and round(cell.ratio, 2) > 1 else ""
        return f"{mark}{cell.ratio:.2f}{mark} ({duration(cell.time)})"

    downs = dict.fromkeys(down for down, _ in table.cells)
    heads = list(dict.fromkeys(across for _, across in table.cells))
    lines = [[down, *(entry(table.cells.get((down, head))) for head in heads)] for down in downs]
    return f"## {table.title}\n\n{table.note}\n\n{markdown(['', *heads], lines)}"


def headline(tables: dict[str, Table]) -> dict[str, float]:
    """Return a fixed choice of ratios, each from the largest job that ran it."""
    choices = [
        ("One small chunk", "1 × 64 B", "ranks", "Exchange of {down}, {across}"),
        ("Many tiny chunks", "20 × 64 B", "ranks", "Exchange of {down}, {across}"),
        ("Many tiny chunks", "10000 × 64 B", "ranks", "Exchange of {down}, {across}"),
        ("Bulk", "64 × 16 KiB", "ranks", "Exchange of {down}, {across}"),
        ("Bulk", "4 × 4 MiB", "ranks", "Exchange of {down}, {across}"),
        ("Between hosts", "1 × 64 B", "ranks", "Exchange of {down}, {ranks} hosts"),
        ("Between hosts", "64 × 16 KiB", "ranks", "Exchange of {down}, {ranks} hosts"),
        ("Plans", "64 B", "ranks", "Plan of {down}, {across}"),
        ("Plans", "64 B", "of 4", "Plan of {down}, {across} ranks"),
        ("Tables", "64 partitions", "ranks", "Arrow shuffle, {across} (over pyarrow)"),
    ]
    bars = {}
    for title, down, ending, label in choices:
        cells = tables[title].cells if title in tables else {}
        keys = [key for key in cells if key[0] == down and key[1].endswith(ending)]
        if keys:
            cell = cells[keys[-1]]
            bars[label.format(down=down, across=keys[-1][1], ranks=cell.row["ranks"])] = cell.ratio
    return bars


def draw_headline(axes: "Axes", bars: dict[str, float]) -> None:
    drawn = axes.barh(list(bars), list(bars.values()), height=0.6, color=COLOURS[0])
    axes.bar_label(drawn, fmt="%.2f", label_type="center", color="white")
    axes.axvline(1, color="black", linewidth=1, zorder=0)
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.set_xlabel(f"{RATIO} (shorter is faster)")


def draw_lines(axes: "Axes", cells: Cells, field: str) -> None:
    """Draw a line for each column, over the rows' bytes or over their chunks of 64 B."""
    series: dict[str, dict[int, float]] = {}
    for (_, across), cell in cells.items():
        if field == "bytes" or cell.row["bytes"] == "64":
            series.setdefault(across, {})[int(cell.row[field])] = cell.ratio
    jobs = list(dict.fromkeys(label.split(",")[0] for label in series))
    for label, points in series.items():
        colour = COLOURS[jobs.index(label.split(",")[0]) % len(COLOURS)]
        style = "--" if "," in label else "-"
        axes.plot(list(points), list(points.values()), style, marker=".", color=colour, label=label)
    axes.set_xscale("log")


def draw_bars(axes: "Axes", cells: Cells) -> None:
    """Draw a group of bars for each row, with a colour for each column."""
    downs = list(dict.fromkeys(down for down, _ in cells))
    downs.sort(key=lambda down: next(volume(c.row) for key, c in cells.items() if key[0] == down))
    heads = list(dict.fromkeys(across for _, across in cells))
    keys = [(down, head) for down in downs for head in heads if (down, head) in cells]
    places = {key: i + downs.index(key[0]) for i, key in enumerate(keys)}
    for head, colour in zip(heads, itertools.cycle(COLOURS)):
        own = [key for key in keys if key[1] == head]
        ratios = [cells[key].ratio for key in own]
        drawn = axes.bar([places[key] for key in own], ratios, color=colour, label=head)
        axes.bar_label(drawn, fmt="%.2f", label_type="center", color="white", rotation=90)
    middles = [statistics.mean(places[key] for key in keys if key[0] == down) for down in downs]
    axes.set_xticks(middles, downs)


def draw(folder: Path, tables: dict[str, Table]) -> dict[str, str]:
    """Draw the charts, and return their files by the title of the table that each follows."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    mpl.rc("svg", fonttype="none", hashsalt="sa2a")
    mpl.rc("axes.spines", top=False, right=False)
    figures = {}
    if bars := headline(tables):
        figures["", "headline.svg"] = Figure((7.5, 0.9 + 0.32 * len(bars)), layout="constrained")
        draw_headline(figures["", "headline.svg"].add_subplot(), bars)

    for title, name, field, x_label in (
        ("One small chunk", "sizes.svg", "bytes", "bytes in the one chunk of an edge"),
        ("Many tiny chunks", "counts.svg", "chunks", "chunks of 64 B on an edge"),
        ("Sweep of sizes", "sweep.svg", "bytes", "bytes in the one chunk of an edge"),
        ("Between hosts", "hosts.svg", "", "chunks on an edge, with one rank on each host"),
        ("Plans", "plans.svg", "", "the message of an edge"),
    ):
        if title not in tables:
            continue
        figures[title, name] = Figure((7.5, 3.4), layout="constrained")
        axes = figures[title, name].add_subplot()
        if field:
            draw_lines(axes, tables[title].cells, field)
        else:
            draw_bars(axes, tables[title].cells)
        axes.axhline(1, color="black", linewidth=1)
        axes.set(xlabel=x_label, ylabel=RATIO)
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))

    for (_, name), figure in figures.items():
        figure.savefig(folder / name, metadata={"Date": None, "Creator": None})
    return dict(figures.keys())


def write_ratios(path: Path, tables: dict[str, Table]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["table", "row", "column", "us", "peer_us", "ratio", "peer", "mpi"])
        for title, table in tables.items():
            for key, cell in table.cells.items():
                figures = [f"{value:.4f}" for value in (cell.time, cell.peer_time, cell.ratio)]
                writer.writerow([title, *key, *figures, cell.peer.get("method"), cell.peer["mpi"]])


def write_report(folder: Path, tables: dict[str, Table], charts: dict[str, str]) -> None:
    def chart(title: str) -> list[str]:
        return [f"![{title or 'Summary'}]({charts[title]})"] if title in charts else []

    blocks = [
        "# sa2a beside MPI",
        *chart(""),
        "Each figure is sa2a's time over a peer's, with sa2a's time in brackets. Unless a table\n"
        "names another, the peer is the fastest MPI method under its fastest settings.\n"
        "**Bold is a loss.** `ratios.csv` names each peer.",
    ]
    if (folder / "conditions.md").exists():
        blocks.append((folder / "conditions.md").read_text(encoding="utf-8").strip())
    rows = load(folder, "exchange")
    if rows and "mpi_version" in rows[0]:
        blocks[-1] += "\n- Versions: sa2a {sa2a_version}, {mpi_version}, {compiler}".format(
            **rows[0]
        )
    missing = [list(row.values()) for row in read(folder / "cases.csv") if row["status"] != "ok"]
    if missing:
        blocks += ["## Not measured", markdown(["Part", "Case", "Why", "Seconds", "Log"], missing)]
    for title, table in tables.items():
        blocks += [format_table(table), *chart(title)]
    (folder / "report.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the --output of scripts/bench")
    folder = parser.parse_args().folder
    if not (folder / "cases.csv").exists():
        parser.error(f"{folder} has no results of scripts/bench")

    makers = exchange_tables, plan_tables, shuffle_tables, other_tables
    tables = {table.title: table for make in makers for table in make(folder) if table.cells}
    charts = {}
    if importlib.util.find_spec("matplotlib") is None:
        print(f"{sys.executable} has no matplotlib, so there are no charts", file=sys.stderr)
    else:
        charts = draw(folder, tables)
    write_ratios(folder / "ratios.csv", tables)
    write_report(folder, tables, charts)


if __name__ == "__main__":
    main()
