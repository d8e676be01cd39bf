"""Configs that are read through the command or the planner."""

from pathlib import Path

import pytest
from support.helpers import count_pending_jobs, create_config, run_scenebench

from scenebench.pipeline.plan.workflow_plan import WorkflowPlan


def test_invalid_config_stops_snakemake_without_a_traceback():
    text = run_scenebench("run", "--config", "dataset=esc5", ok=False).text
    assert "did you mean 'esc50'" in text and "Traceback" not in text


def test_full_grid_has_672_trainings_and_needs_no_download():
    counts = count_pending_jobs("--config", "dataset=paper", "size=full", "run=jallet2017")
    assert counts["train"] == 672 + 4 and not Path("downloads").exists()


@pytest.mark.parametrize("steps, expected", [(100, False), (1_000_000, True)])
def test_only_long_trainings_request_a_gpu(steps, expected):
    dnn = {"features": ["mfcc"], "model": "dnn", "params": {"steps": steps}}
    jobs = WorkflowPlan(create_config({"dnn": dnn}, dataset="demo", gpu=True)).jobs.values()
    assert {job.requests_gpu for job in jobs if job.rule == "train"} == {expected}
