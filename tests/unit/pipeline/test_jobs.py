"""Stages, run in this process."""

from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from support.helpers import (
    GMM,
    create_config,
    load_audit,
    load_fold_results,
    read_result,
    run_in_process,
    write_table,
)
from support.nights import write_night
from support.projects import list_fold_files, read_probabilities

from scenebench.base.errors import InputError
from scenebench.data import clips as clips_module
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.execute.fused_extraction import fuse_extractions
from scenebench.pipeline.execute.preparation import prepare_jobs
from scenebench.pipeline.execute.runner import run_stage
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan import dataset_inspection
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan
from scenebench.report.contents import SCORES_FILE
from scenebench.report.context import ReportContext
from scenebench.report.sections.subjects import build_subjects_section
from scenebench.scoring.scores import Scores


def list_outputs(plan, rule):
    return [job.output for job in plan.jobs.values() if job.rule == rule]


def test_fused_extraction_decodes_each_clip_once(clips, monkeypatch):
    settings = create_config({"gmm": GMM | {"features": ["mfcc", "logmel"]}})
    run_in_process(settings)
    expected = read_probabilities()
    Path("results").rename("unfused")
    plan, decoded, reader = WorkflowPlan(settings), Counter(), clips_module.AudioReader
    jobs = plan.list_with_dependencies([plan.studies[0].score])
    fuse_extractions(jobs, core_count=1)
    prepare_jobs(plan, jobs)
    for job in jobs:

        def open_reader(*arguments, rule=job.rule, **options):
            decoded[rule] += 1
            return reader(*arguments, **options)

        monkeypatch.setattr(clips_module, "AudioReader", open_reader)
        run_stage(JobContext(Job.load(job.spec_path)))
    assert decoded["screen"] == len(clips) and decoded["extract"] == 0
    assert read_probabilities() == expected


def test_a_job_refuses_to_write_for_code_that_changed_after_planning(clips):
    Path("mine.py").write_text("def level(signal, rate):\n    return [abs(signal).mean()]\n")
    plan = run_in_process(create_config({"a": {"features": ["mine:level"], "model": "ridge"}}))
    Path("mine.py").write_text("def level(signal, rate):\n    return [abs(signal).max()]\n")
    job = plan.jobs[list_outputs(plan, "extract")[0]]
    with pytest.raises(InputError, match="code changed after this run was planned"):
        run_stage(JobContext(Job.load(job.spec_path)))


@pytest.mark.parametrize("job_count", [2, 5])
def test_the_audit_may_make_more_or_fewer_folds_than_were_planned(clips, monkeypatch, job_count):
    inspector = dataset_inspection.DatasetInspector
    monkeypatch.setattr(inspector, "_predict_fold_count", lambda *_: job_count)
    plan = run_in_process(create_config())
    assert len(list_fold_files()) == job_count and len(load_fold_results(plan)["gmm"]) == 3
    assert sorted(read_result("predictions").filename) == sorted(clips.filename)


def test_the_shard_count_changes_no_training_key_or_prediction(clips, monkeypatch):
    first_plan, expected = run_in_process(create_config()), read_probabilities()
    monkeypatch.setattr(dataset_inspection, "get_shard_count", lambda _: 5)
    Path("results").rename("two-shards")
    second_plan = run_in_process(create_config())
    assert len(list_outputs(second_plan, "extract")) == 5
    assert list_outputs(second_plan, "train") == list_outputs(first_plan, "train")
    assert read_probabilities() == expected


def test_the_relabelling_caveat_survives_deleting_earlier_results(clips):
    wrong = clips.copy()
    wrong.loc[[0, 1], "label"] = "park"
    write_table(wrong)
    run_in_process(create_config())
    write_table(clips)
    directory = run_in_process(create_config()).studies[0].directory
    assert "optimistic" in read_result("scores").caveats[0]
    for archive in directory.list_archives():
        directory.delete_archive(archive)
    (directory.path / "scores.csv").unlink()
    run_in_process(create_config())
    assert not directory.list_archives() and "optimistic" in read_result("scores").caveats[0]


@pytest.mark.parametrize("aggregate_by, key_count", [("ward", 2), (None, 1)])
def test_a_saved_model_is_keyed_by_the_subjects_of_aggregate_by(clips, aggregate_by, key_count):
    keys = set()
    for ward_count in (2, 3):
        write_table(clips.assign(ward=[f"w{row % ward_count}" for row in range(len(clips))]))
        plan = WorkflowPlan(create_config(final=True, aggregate_by=aggregate_by))
        keys.add(plan.studies[0].models[0].key)
    assert len(keys) == key_count


def test_imported_event_decisions_are_scored_per_subject():
    calls = pd.concat([write_night(f"night/{n}.wav", n, 8) for n in range(2)])
    write_table(calls, "calls.csv")
    windows = [(f"{n}.wav", start, "frog") for n in range(2) for start in range(8)]
    write_table(pd.DataFrame(windows, columns=["filename", "start", "predicted"]), "theirs.csv")
    systems = {"theirs": {"model": "imported", "params": {"table": "theirs.csv"}}}
    settings = {"dataset": "night", "annotations": "calls.csv", "clip_seconds": 1, "folds": 2}
    plan = run_in_process(create_config(systems, aggregate_by="filename", **settings))
    params, directory = plan.studies[0].score.params, plan.studies[0].directory.path
    scores = Scores.load(directory / SCORES_FILE)
    context = ReportContext(params.study, params.dataset_info, load_audit(plan), scores, directory)
    table = (
        build_subjects_section(SimpleNamespace(context=context, system="theirs")).tables[0].frame
    )
    assert table.System.tolist() == ["theirs"] and table["Per window"].isna().all()


def test_given_folds_are_trained_again_when_a_column_regroups_their_recordings(clips):
    outputs = []
    for speakers in (clips.recording, clips.fold):
        write_table(clips.assign(speaker=speakers))
        plan = run_in_process(create_config(), "audit")
        assert load_audit(plan).splits.groups.max() + 1 == speakers.nunique()
        outputs.append(list_outputs(plan, "train"))
    assert outputs[0] != outputs[1]
