import pytest
from jobs import connect

import sa2a


@pytest.fixture(params=["loopback", "shared", "tcp"])
def comms(request):
    """Three ranks in this process, on each path that bytes can take."""
    if request.param == "loopback":
        job = sa2a.Communicator.loopback(3)
    else:
        job = connect(3, share=request.param == "shared")
    yield job
    for comm in job:
        comm.close()


@pytest.fixture
def pair():
    job = sa2a.Communicator.loopback(2)
    yield job
    for comm in job:
        comm.close()
