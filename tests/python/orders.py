"""Usage: orders.py SEED N_JOBS

Makes jobs with every kind of object, and ends those in random orders and random ways. Each view
that is left must keep its contents. The last job is left half ended, for the interpreter's exit.
"""

import contextlib
import gc
import logging
import random
import sys
import threading

import numpy as np
import pyarrow as pa
from jobs import connect, send

import sa2a

VALUES = np.arange(20000)
TABLE = pa.table({"key": VALUES, "to": np.ones_like(VALUES)})


class ClosesWhenCollected:
    def __init__(self, thing):
        self.thing, self.cycle = thing, self

    def __del__(self):
        self.thing.close()


def wait_until_closed(wait):
    with contextlib.suppress(sa2a.Error):
        wait()


def make_job(rng):
    """Return a list of objects, each with a function that reads VALUES from it, or None."""
    make = rng.choice([sa2a.Communicator.loopback, connect])
    first, second = make(2, share=rng.random() < 0.7, spin_us=1)
    chunks = [send(first, second, VALUES) for _ in range(4)]

    shuffles = [sa2a.Shuffle(comm, partition_column="to") for comm in (first, second)]
    shuffles[0].insert(TABLE)
    shuffles[0].finish_inserting()
    shuffles[1].insert(TABLE[:0])
    parts = shuffles[1].finish()

    unfinished = [
        (sa2a.Shuffle(first, on="key"), "finish"),
        (sa2a.Exchange(first, [1], [1]), "extract"),
        (sa2a.Plan(second, {0: 8}), "wait"),
        (sa2a.Team(second, op_id=9), "barrier"),
    ]
    unfinished[0][0].insert(TABLE)
    for thing, wait in rng.sample(unfinished, rng.randrange(2)):
        threading.Thread(target=wait_until_closed, args=[getattr(thing, wait)], daemon=True).start()
        waited_for.append(thing)

    plain = [first, second, *shuffles, parts, *(thing for thing, _ in unfinished)]
    plain += [parts[1].__arrow_c_stream__(), chunks[3].__dlpack__(max_version=(1, 0))]
    return [(thing, None) for thing in plain] + [
        (chunks[0], lambda chunk: np.from_dlpack(chunk).view(int)),
        (memoryview(chunks[1]), lambda view: np.frombuffer(view, int)),
        (np.from_dlpack(chunks[2]), lambda array: array.view(int)),
        (pa.table(parts[1])["key"], np.asarray),
        (parts[1], read_unless_closed),
        (pa.RecordBatchReader.from_stream(parts[1]), read_rest),
    ]


def read_unless_closed(part):
    try:
        return pa.table(part)["key"].to_numpy()
    except sa2a.StateError:
        return VALUES


def read_rest(reader):
    keys = reader.read_all()["key"].to_numpy() if random.random() < 0.2 else []
    return keys if len(keys) else VALUES


def end(thing, rng):
    way = rng.randrange(5) if hasattr(thing, "closed") else 0
    if way == 1:
        thing.close()
    elif way == 2:
        threading.Thread(target=thing.close, daemon=rng.random() < 0.5).start()
    elif way == 3:
        ClosesWhenCollected(thing)
    elif rng.random() < 0.5:
        cycle = [thing]
        cycle.append(cycle)


def main(seed, n_jobs):
    rng = random.Random(seed)
    random.seed(seed)
    logging.basicConfig(level=logging.DEBUG if seed % 2 else logging.ERROR)
    gc.freeze()
    for job in range(n_jobs):
        gc.set_threshold(rng.choice([1, 20, 700]))
        things = make_job(rng)
        rng.shuffle(things)
        is_last = job == n_jobs - 1
        while len(things) > (rng.randrange(18) if is_last else 0):
            end(things.pop()[0], rng)
            if rng.random() < 0.2:
                gc.collect()
            assert all(np.array_equal(read(thing), VALUES) for thing, read in things if read)
        while waited_for and not is_last:
            waited_for.pop().close()
    return things


def fail(unraisable):
    print("failed:", unraisable.exc_value)


sys.unraisablehook = threading.excepthook = fail
waited_for = []
left = main(*map(int, sys.argv[1:]))
closed_during_the_exit = [ClosesWhenCollected(t) for t, _ in left[::2] if hasattr(t, "closed")]
print("ended")
