"""Ways to run the ranks of a test."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sa2a

HERE = Path(__file__).parent
ROOT = HERE.parent.parent

# This only ends a test that has hung.
PATIENCE_S = 120 * float(os.environ.get("TEST_TIME_SCALE", 1))


def connect(size, **settings):
    """Return ranks in this process that reach each other as processes would."""
    comms = [sa2a.Communicator.manual(r, size, transport="tcp", **settings) for r in range(size)]
    for comm in comms:
        for peer in comms:
            comm.set_peer(peer.rank, peer.address)
    return comms


def on_each(comms, work):
    """Return the results of `work`, which runs on a thread for each rank."""
    with ThreadPoolExecutor(len(comms)) as threads:
        return list(threads.map(work, comms))


def send(sender, receiver, data, meta=b"", stream=None, **receiving):
    """Return the chunk that arrives, once its exchange is closed."""
    with (
        sa2a.Exchange(sender, [receiver.rank], [], op_id=0) as out,
        sa2a.Exchange(receiver, [], [sender.rank], op_id=0, **receiving) as into,
    ):
        out.insert(receiver.rank, data, meta, stream=stream)
        out.finish_inserting()
        into.finish_inserting()
        (chunk,) = into
        out.wait()
        into.wait()
    return chunk


def run(*arguments, ranks=None, **variables):
    """Return what Python prints, alone or under mpirun. Freed memory is overwritten."""
    launcher = [ROOT / "scripts/mpirun", "-n", str(ranks)] if ranks else []
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), "MALLOC_PERTURB_": "85"} | variables
    done = subprocess.run(
        [*launcher, sys.executable, "-X", "dev", *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
