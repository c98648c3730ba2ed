"""The pytest plugin of scripts/dask-suite, which enables sa2a for each client of Dask's tests."""

import distributed.utils
import pytest
from distributed import Client

import sa2a.dask
from sa2a.dask import _p2p

# The first communicator starts the package's thread for logging, which a test would call a leak.
sa2a.Communicator.loopback(1)[0].close()

# For a test that names no host, Dask would look up its route to a public address.
distributed.utils._get_ip = lambda host, port, family: "::1" if ":" in host else "127.0.0.1"

outcomes = {}
users = set()


def pytest_addoption(parser):
    parser.addoption("--variant", choices=("stock", "sa2a"), required=True)
    parser.addoption("--outcomes", required=True, help="the file for a line on each test")


@pytest.fixture(autouse=True)
def with_sa2a(request, monkeypatch):
    if request.config.option.variant == "stock":
        return
    start, open_lane = Client._start, _p2p.Coordinator.open

    async def start_and_enable(client, *args, **kwargs):
        result = await start(client, *args, **kwargs)
        if not client.id.startswith("Client-worker"):
            assert await sa2a.dask._enable(client)
        return result

    async def note_and_open(coordinator, **arguments):
        request.node.user_properties.append(("sa2a", "used"))
        return await open_lane(coordinator, **arguments)

    monkeypatch.setattr(Client, "_start", start_and_enable)
    monkeypatch.setattr(_p2p.Coordinator, "open", note_and_open)


def pytest_runtest_logreport(report):
    if ("sa2a", "used") in report.user_properties:
        users.add(report.nodeid)
    if outcomes.get(report.nodeid, "passed") in ("passed", "rerun"):
        outcomes[report.nodeid] = report.outcome


def pytest_terminal_summary(config):
    with open(config.option.outcomes, "w") as file:
        for test, outcome in outcomes.items():
            print(test, outcome, "used" if test in users else "unused", sep="\t", file=file)
