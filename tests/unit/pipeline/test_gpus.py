"""Which device and precision a job gets, with a stub for nvidia-smi."""

import os
import subprocess
from pathlib import Path

import pytest
import torch
from support.helpers import GMM, create_config, load_fold_results, run_in_process
from support.projects import list_fold_files, write_program

from scenebench.base import devices, machine
from scenebench.base.errors import InputError
from scenebench.pipeline.execute import gpus
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan


def create_dnn(step_count, width=500):
    params = {"steps": step_count, "hidden": [width]}
    return {"features": ["mfcc"], "model": "dnn", "params": params}


SYSTEMS = {"gmm": GMM, "tiny": create_dnn(10), "short": create_dnn(5000), "long": create_dnn(10**6)}


def plan_trainings(**settings):
    plan = WorkflowPlan(create_config(SYSTEMS, **settings))
    return {name: plan.jobs[plan.studies[0].list_trainings(name)[0]] for name in SYSTEMS}


@pytest.fixture
def two_gpus(monkeypatch, tmp_path):
    """They are listed, but neither can be used."""
    write_program("nvidia-smi", "echo '0, GPU-aaaa, 8000'\necho '1, GPU-bbbb, 3000'")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(gpus, "_is_cpu_build_of_torch", lambda: False)
    monkeypatch.setenv(
        devices.VISIBLE_DEVICES_VARIABLE, ""
    )  # so that whatever a test sets is undone
    monkeypatch.delenv(devices.VISIBLE_DEVICES_VARIABLE)


@pytest.mark.parametrize(
    "visible, expected",
    [
        (None, {"GPU-aaaa": 8000, "GPU-bbbb": 3000}),
        ("1", {"1": 3000}),
        ("GPU-bb, 0", {"GPU-bb": 3000, "0": 8000}),
        ("", {}),
        ("-1", {}),
    ],
)
def test_only_visible_gpus_are_shared(two_gpus, monkeypatch, visible, expected):
    if visible is not None:
        monkeypatch.setenv(devices.VISIBLE_DEVICES_VARIABLE, visible)
    assert gpus.query_free_memory() == expected


@pytest.mark.parametrize("script", ["exit 9", "echo '0, GPU-aaaa, [N/A]'"])
def test_without_a_usable_listing_cuda_chooses_the_device(two_gpus, script):
    write_program("nvidia-smi", script)
    assert gpus.query_free_memory() == {}


def test_reservations_fit_each_gpus_memory_and_end_with_their_process():
    free_mb = {"a": 8000, "b": 3000}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        names = [gpus.reserve_gpu(free_mb, 2000, process.pid) for _ in range(6)]
        assert names == ["a", "b", "a", "a", "a", None]
        assert gpus.reserve_gpu(free_mb, 1000, os.getpid()) == "b"
    assert gpus.reserve_gpu(free_mb, 8000, os.getpid()) == "a"


@pytest.mark.parametrize(
    "gpu, limit, cluster_gpu_jobs, local_gpu_jobs, cpu_only_jobs",
    [
        ("auto", None, [], ["short", "long"], ["tiny"]),
        ("auto", 0, [], [], ["tiny", "short", "long"]),
        (True, None, ["long"], ["tiny", "short", "long"], []),
        (False, 2, [], [], list(SYSTEMS)),
    ],
)
def test_which_jobs_use_a_gpu(
    clips, two_gpus, gpu, limit, cluster_gpu_jobs, local_gpu_jobs, cpu_only_jobs
):
    jobs = plan_trainings(gpu=gpu)
    assert [name for name, job in jobs.items() if job.requests_gpu] == cluster_gpu_jobs
    gpus.assign_local_gpus(jobs.values(), limit)
    assert [name for name, job in jobs.items() if job.local_gpus] == local_gpu_jobs
    assert [name for name, job in jobs.items() if job.device == "cpu"] == cpu_only_jobs
    required = [name for name, job in jobs.items() if job.requires_gpu]
    assert required == (local_gpu_jobs if gpu is True else [])
    assert [job.key for job in jobs.values()] == [job.key for job in plan_trainings().values()]


def test_auto_uses_the_cpu_when_no_gpu_has_enough_free_memory(clips, two_gpus, caplog):
    write_program("nvidia-smi", "echo '0, GPU-aaaa, 300'\necho '1, GPU-bbbb, 0'")
    gpus.assign_local_gpus([job := plan_trainings()["long"]], None)
    gpus.acquire_device(job)
    assert not job.requests_gpu and os.environ[devices.VISIBLE_DEVICES_VARIABLE] == ""
    assert "No GPU has more than 300 MB free" in caplog.text


def test_a_job_sees_its_own_gpu_or_none(clips, two_gpus, monkeypatch):
    monkeypatch.setattr(devices, "get_gpu_error", lambda **_: None)
    gpus.assign_local_gpus((jobs := plan_trainings()).values(), None)
    visible = []
    for job in (jobs["gmm"], jobs["long"], jobs["short"], plan_trainings(gpu=False)["gmm"]):
        gpus.acquire_device(job)
        visible.append(os.environ.get(devices.VISIBLE_DEVICES_VARIABLE))
    assert visible == [None, "GPU-aaaa", "GPU-bbbb", ""]


def test_a_job_that_requires_a_gpu_says_why_it_has_none(clips, two_gpus, monkeypatch, caplog):
    def fail(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old.\nCompile with...")

    gpus.assign_local_gpus([job := plan_trainings(gpu=True)["tiny"]], None)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.cuda, "mem_get_info", fail)
    with pytest.raises(InputError, match=r"none can be used: .*driver on your system is too old"):
        gpus.acquire_device(job)
    job.requires_gpu = False
    gpus.acquire_device(job)
    assert "using the CPU, since" in caplog.text and devices.get_device() == "cpu"


def test_a_result_is_reused_only_in_the_precision_that_auto_resolves_to(clips, monkeypatch):
    def train(precision, cpu_flags):
        monkeypatch.setattr(machine, "read_cpu_info", lambda: cpu_flags)
        systems = {"wide": create_dnn(3), "narrow": create_dnn(3, 8)}
        plan = run_in_process(create_config(systems, precision=precision))
        return [folds[0].record for folds in load_fold_results(plan).values()]

    monkeypatch.setattr(devices, "get_device", lambda: "cpu")
    explicit = train("float32", "avx512_bf16")
    explicit_files = set(list_fold_files())
    assert [record.precision for record in train("auto", "avx512_bf16")] == ["bf16", "float32"]
    for path in set(list_fold_files()) - explicit_files:
        Path(path).unlink()
    assert train("auto", "avx2") == explicit
