"""GPU resources as Snakemake sees them, with a stub for nvidia-smi."""

import os
import re
import subprocess
import sys

import torch
from support.helpers import create_config, run_in_process, run_scenebench, write_config
from support.projects import write_program

from scenebench.base import devices
from scenebench.base.files import read_json
from scenebench.pipeline.execute import gpus


def test_snakemake_limits_local_jobs_to_the_gpus_memory(clips, monkeypatch, tmp_path):
    write_program("nvidia-smi", "echo '0, GPU-aaaa, 8000'\necho '1, GPU-bbbb, 3000'")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv(devices.VISIBLE_DEVICES_VARIABLE, raising=False)
    # A version without "+cpu", so that planning takes PyTorch for a CUDA build.
    (dist_info := tmp_path / "site" / "torch-9.0.dist-info").mkdir(parents=True)
    version = torch.__version__.partition("+")[0]
    (dist_info / "METADATA").write_text(f"Name: torch\nVersion: {version}\n")
    monkeypatch.setenv("PYTHONPATH", str(dist_info.parent), prepend=os.pathsep)
    dnn = {"features": ["mfcc"], "model": "dnn", "params": {"steps": 3, "hidden": [500]}}
    write_config(create_config({"dnn": dnn}, gpu=True))
    run_in_process(create_config())
    output = run_scenebench("run", "--verbose", "--resources", "gpu=1", ok=False).text
    assert re.search(r"resources:.* gpu=1, gpu_mb=\d+", output)
    assert re.search(r"Resources before.*'gpu_mb': 11000", output)
    assert {name for _, name, _ in read_json(gpus.RESERVATIONS)} == {"GPU-aaaa"}
    assert output.count("asks for a GPU, and none can be used") == 1


def test_the_papers_trainings_request_gpu_time_without_importing_torch():
    code = (
        "import sys; from scenebench.pipeline.plan.workflow_plan import WorkflowPlan\n"
        "jobs = WorkflowPlan(dict(dataset='paper', size='full', gpu=True)).jobs.values()\n"
        "print(max(job.seconds for job in jobs if job.requests_gpu), 'torch' in sys.modules)"
    )
    seconds, has_torch = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert 3 * float(seconds) < 24 * 3600 and has_torch == "False"
