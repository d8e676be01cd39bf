"""Device selection with a mocked CUDA runtime, and memory limits with a mock cgroup tree."""

from pathlib import Path

import pytest
import torch

from scenebench.base import devices, machine


@pytest.fixture
def gpu(monkeypatch):
    """A mock GPU. `gpu["free_mb"] = None` makes the creation of a CUDA context fail."""
    state, ones = {"free_mb": 8000}, torch.ones

    def get_memory_info():
        if state["free_mb"] is None:
            raise RuntimeError("CUDA error: out of memory")
        return state["free_mb"] * 10**6, 80 * 10**9

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", get_memory_info)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda size, device: ones(size))
    devices._had_free_memory.cache_clear()
    yield state
    devices._had_free_memory.cache_clear()


@pytest.mark.parametrize("free_mb", [None, 300])
def test_a_full_gpu_is_not_selected(gpu, free_mb):
    gpu["free_mb"] = free_mb
    assert devices.get_device() == "cpu"
    assert "out of memory" in devices.get_gpu_error(raise_if_full=False)
    with pytest.raises(torch.OutOfMemoryError):
        devices.get_gpu_error()


def test_a_process_keeps_the_gpu_that_it_fills_itself(gpu):
    assert devices.get_gpu_error() is None and devices.get_device() == "cuda"
    gpu["free_mb"] = 10
    assert devices.get_device() == "cuda"


@pytest.mark.parametrize(
    "path", ["jobs/memory.max", "jobs/7/memory.max", "memory/jobs/7/memory.limit_in_bytes"]
)
def test_memory_follows_the_limit_of_any_enclosing_cgroup(path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(machine, "CGROUP_ROOT", Path("cgroup"))
    Path("membership").write_text("0::/jobs/7\n")
    Path("cgroup", path).parent.mkdir(parents=True)
    Path("cgroup/memory.max").write_text("max\n")
    Path("cgroup", path).write_text("123000000\n")
    assert machine.get_memory_mb() == 123
