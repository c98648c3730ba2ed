"""The tests that need PyTorch and a GPU."""

import pytest
import torch
import torch.distributed as dist
from jobs import connect, send

import sa2a


def keep_busy():
    """Put a good part of a second of work on the current stream."""
    matrix = torch.ones(8192, 8192, device="cuda")
    for _ in range(10):
        matrix @ matrix


def test_a_tensor_leaves_after_the_work_that_fills_it():
    first, second = connect(2, device=0)
    with first, second, torch.cuda.stream(torch.cuda.Stream()):
        values = torch.zeros(1 << 20, dtype=torch.int32, device="cuda")
        keep_busy()
        values += 7
        arrived = torch.from_dlpack(send(first, second, values)).view(torch.int32)
        assert arrived.is_cuda
        assert arrived.sum().item() == 7 << 20


def test_a_chunk_stays_until_the_work_that_reads_it_is_done():
    first, second = connect(2, device=0)
    ones, zeros = (torch.full((1 << 20,), v, dtype=torch.uint8, device="cuda") for v in (1, 0))
    ones.sum().item()
    with first, second:
        chunk = send(first, second, ones)
        with torch.cuda.stream(reading := torch.cuda.Stream()):
            view = torch.from_dlpack(chunk)
            keep_busy()
            total = view.sum()
        del chunk, view
        for _ in range(5):
            send(first, second, zeros)
        reading.synchronize()
        assert total.item() == 1 << 20


def test_tensors_on_the_host(pair):
    values = torch.arange(10)
    assert torch.equal(torch.from_dlpack(send(*pair, values)).view(torch.int64), values)
    with pytest.raises(sa2a.StateError):
        send(*pair, values.cuda())


def rank_of_a_group(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=3)
    group = dist.new_group([1, 2])
    with sa2a.Communicator.from_torch() as comm:
        assert (comm.rank, sa2a.Team(comm).allreduce(rank)) == (rank, 3)
    if rank == 0:
        with pytest.raises(sa2a.InvalidError):
            sa2a.Communicator.from_torch(group)
    else:
        with sa2a.Communicator.from_torch(group, device=0) as comm, sa2a.Exchange(comm) as exchange:
            exchange.insert(1 - comm.rank, torch.full((1000,), rank, device="cuda"))
            exchange.finish_inserting()
            (arrived,) = (torch.from_dlpack(chunk).view(torch.int64) for chunk in exchange)
            exchange.wait()
        assert arrived.tolist() == [3 - rank] * 1000
    dist.destroy_process_group()


def test_gloo_groups(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(rank_of_a_group, (tmp_path / "store",), nprocs=3)
