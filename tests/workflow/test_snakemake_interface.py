"""Snakemake's own tools, under plain `snakemake`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.command_server import run_module
from support.helpers import GMM, create_config, parse_job_counts, read_result, write_config
from support.projects import (
    CACHE,
    STUDY,
    copy_checkout,
    list_fold_files,
    read_probabilities,
    read_training_times,
)

from scenebench.base.paths import WORKFLOW_ROOT

pytestmark = pytest.mark.usefixtures("finished_project")


def run_snakemake(*arguments):
    process = run_module("snakemake", "-s", WORKFLOW_ROOT / "Snakefile", "--cores=2", *arguments)
    assert process.returncode == 0, process.stderr[-4000:]
    return process


def run_and_count_jobs(*arguments):
    return parse_job_counts(run_snakemake(*arguments).stderr)


def list_result_files(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path) for path in files if ".made" not in path.parts and path.name != ".audio.npz"}


def read_summary():
    rows = [line.split("\t") for line in run_snakemake("--summary").stdout.splitlines()[1:]]
    return {row[0]: row[-1] for row in rows}


def test_one_fold_is_a_target_and_can_be_forced():
    expected = read_probabilities()
    path = next(path for path in expected if "mfcc" in path.parts and path.name == "fold2.npz")
    assert path.parts[3:6] == ("mfcc", "gmm", "components-2_max_iter-5")
    shutil.rmtree("results")
    expected_jobs = {"screen": 2, "audit": 1, "split": 1, "extract": 2, "train": 1}
    assert run_and_count_jobs(path) == expected_jobs
    assert read_probabilities() == {path: expected[path]}
    before = read_training_times()
    assert run_and_count_jobs("-f", path) == {"train": 1}
    assert read_training_times() != before and read_probabilities() == {path: expected[path]}


def test_a_deleted_fold_is_trained_again_and_no_other():
    before, (deleted, *others) = read_training_times(), list_fold_files()
    deleted.unlink()
    assert run_and_count_jobs() == {"train": 1, "score": 1, "report": 1, "all": 1}
    after = read_training_times()
    assert after[deleted] != before[deleted] and all(after[p] == before[p] for p in others)


def test_deleted_files_of_every_rule_come_back_without_training():
    before, predictions = read_training_times(), read_result("predictions")
    rules = "screen", "audit", "split", "extract", "learning_curve"
    deleted = [min((CACHE / rule).rglob("[!.]*.*")) for rule in rules]
    deleted += [STUDY / name for name in ("scores.csv", "probabilities/gmm.csv", "methods.md")]
    for path in deleted:
        path.unlink()
    run_snakemake()
    assert all(path.exists() for path in deleted) and read_training_times() == before
    assert read_result("predictions").equals(predictions) and not (STUDY / "earlier").exists()


def test_forcing_train_repeats_every_training_and_archives_the_results():
    before = read_training_times()
    assert run_and_count_jobs("-R", "train") == {"train": 9, "score": 1, "report": 1, "all": 1}
    assert all(times != before[path] for path, times in read_training_times().items())
    assert len(list(STUDY.glob("earlier/*/scores.csv"))) == 1


def test_forcing_report_archives_only_the_files_that_the_user_edited():
    (STUDY / "methods.md").write_text("my own text")
    (STUDY / "tables/notes.txt").write_text("my notes")
    assert run_and_count_jobs("-R", "report") == {"report": 1, "all": 1}
    (archived,) = list_result_files(STUDY / "earlier")
    assert Path(archived).name == "methods.md" and Path(archived).read_text() == "my own text"
    assert (STUDY / "methods.md").read_text() != "my own text"
    assert (STUDY / "tables/notes.txt").read_text() == "my notes"


def test_the_summary_lists_every_result_file_and_fold():
    missing = list_fold_files()[0]
    missing.unlink()
    summary = read_summary()
    assert list_result_files(STUDY) | set(map(str, list_fold_files())) <= summary.keys()
    assert summary[str(missing)] == "update pending"
    assert summary[str(list_fold_files()[0])] == "no update"


def test_the_dag_shows_feature_model_point_and_fold():
    labels = re.findall(r'label = "train\\n(.*?)"', run_snakemake("--dag").stdout)
    nodes = [dict(line.split(": ") for line in label.split("\\n")) for label in labels]
    actual = {(node["feature"], node["model"], node["point"], node["fold"]) for node in nodes}
    gmm = [(feature, "gmm", "components-2_max_iter-5") for feature in ("mfcc", "lfcc")]
    assert len(actual) == 9 and {(*point, fold) for point in gmm for fold in "123"} < actual


def test_two_studies_declare_and_keep_their_own_files():
    studies = {"s": {"systems": {"gmm": GMM}}, "t": {"systems": {"other": GMM}}}
    write_config(create_config() | {"studies": studies, "name": "both"})
    run_snakemake()
    assert list_result_files("results/both") <= read_summary().keys()
    path = Path("results/both/t/probabilities/other.csv")
    expected = path.read_text()
    path.unlink()
    assert run_and_count_jobs(path) == {"publish_t": 1} and path.read_text() == expected
    path.write_text("edited")
    run_snakemake("-R", "score")
    (archived,) = list(Path("results/both").glob("*/earlier/*/*/*"))
    assert archived.read_text() == "edited" and path.read_text() == expected


def test_a_clone_runs_its_own_script_and_package(tmp_path):
    package = copy_checkout(tmp_path / "clone")
    marks = {
        package / "pipeline/execute/runner.py": "package-ran",
        tmp_path / "clone/workflow/scripts/run_job.py": "script-ran",
    }
    for path, mark in marks.items():
        statement = f"\nopen({mark!r}, 'w').close()\n\nif __name__"
        path.write_text(path.read_text().replace("\nif __name__", statement))
    environment = os.environ | {"PYTHONPATH": str(WORKFLOW_ROOT / "src")}
    command = [sys.executable, "-m", "snakemake", "-s", tmp_path / "clone/Snakefile", "--cores=2"]
    subprocess.run([*command, "-f", list_fold_files()[0]], env=environment, check=True)
    assert all(Path(mark).exists() for mark in marks.values())
