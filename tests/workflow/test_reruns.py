"""The rerun table of docs/running.md, checked with real dry runs."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from support.helpers import (
    GMM,
    RATE,
    TABLE,
    count_pending_jobs,
    create_config,
    read_result,
    run_preloaded,
    synthesize_tone,
    write_config,
    write_table,
)
from support.projects import (
    CACHE,
    STUDY,
    SYSTEMS,
    copy_checkout,
    list_fold_files,
    read_training_times,
)

from scenebench.base.paths import PACKAGE_DIRECTORY
from scenebench.report.figures import figure
from scenebench.splitting import folds

pytestmark = pytest.mark.usefixtures("finished_project")
RESULT_JOBS = {"score": 1, "report": 1, "all": 1}
AUDIT_JOBS = {"audit": 1, "split": 1}


@pytest.fixture(scope="module")
def shared_package_copy(tmp_path_factory):
    """Shared, so that its bytecode and source hashes are computed once."""
    return copy_checkout(tmp_path_factory.mktemp("copy"))


@pytest.fixture
def package_copy(shared_package_copy, monkeypatch):
    """Another installation of scenebench, which the commands then use. Edits are reverted."""
    sources = {path: path.read_bytes() for path in shared_package_copy.rglob("*.py")}
    monkeypatch.setenv("PYTHONPATH", str(shared_package_copy.parent))
    yield shared_package_copy
    for path, source in sources.items():
        if path.read_bytes() != source:
            path.write_bytes(source)


def count_cached_jobs(*arguments):
    """The pending jobs by rule, without the cheap ones that follow any change."""
    counts = count_pending_jobs(*arguments).items()
    return {rule: count for rule, count in counts if rule not in (*RESULT_JOBS, "learning_curve")}


def append(path, text="\nEDITED = 1\n"):
    Path(path).write_text(Path(path).read_text() + text)


def locate(module, package):
    return package / Path(module.__file__).relative_to(PACKAGE_DIRECTORY)


def test_a_moved_project_other_cores_and_touched_audio_change_nothing():
    for path in Path("data").rglob("*.*"):
        os.utime(path)
    shutil.rmtree(".snakemake")
    assert count_pending_jobs("--cores", 32) == {}


def test_comments_and_the_order_of_keys_rows_and_columns():
    gmm = {"params": {"max_iter": "5", "components": 2}, "model": "gmm"}
    write_config(create_config(SYSTEMS | {"gmm": gmm | {"features": ["mfcc", "lfcc"]}}))
    append("config.yaml", "# a comment\n")
    write_table(pd.read_csv(TABLE).iloc[::-1, ::-1])
    assert count_cached_jobs().keys() <= AUDIT_JOBS.keys()


def test_renamed_systems_and_studies():
    systems = {f"new-{name}": system for name, system in SYSTEMS.items()}
    write_config({"dataset": TABLE, "studies": {"t": {"systems": systems}}})
    assert count_pending_jobs() == RESULT_JOBS


def test_returning_to_an_old_config_without_snakemakes_metadata():
    expected = read_result("scores")
    write_config(create_config({"gmm": GMM}))
    run_preloaded("run", "--until", "score")
    shutil.rmtree(".snakemake")
    write_config(create_config(SYSTEMS))
    assert count_pending_jobs() == RESULT_JOBS
    run_preloaded("run", STUDY / "scores.csv")
    assert read_result("scores").equals(expected)


def test_report_code(package_copy):
    append(locate(figure, package_copy))
    assert count_pending_jobs() == {"report": 1, "all": 1}


def test_a_new_column():
    write_table(pd.read_csv(TABLE).assign(device="a"))
    assert count_cached_jobs() == AUDIT_JOBS


def test_a_new_grid_point_system_or_seed():
    systems = SYSTEMS | {"logistic": SYSTEMS["logistic"] | {"grid": {"C": [1, 2]}}}
    write_config(create_config(systems | {"svm": {"features": ["mfcc"], "model": "svm"}}))
    assert count_cached_jobs() == {"train": 6}
    write_config(create_config(SYSTEMS, seeds=[0, 1]))
    assert count_cached_jobs() == {"train": 9}


def test_a_corrected_label():
    table = pd.read_csv(TABLE)
    table.loc[0, "label"] = "park"
    write_table(table)
    assert count_cached_jobs() == AUDIT_JOBS | {"train": 9}
    assert "changed labels or folds" in run_preloaded("plan").text


@pytest.mark.parametrize("name", ["audio/r0x0_0.wav", "audio/new.wav"], ids=["replaced", "added"])
def test_one_clip(name):
    table, old_status = pd.read_csv(TABLE), os.stat("data/audio/r0x0_0.wav")
    soundfile.write(f"data/{name}", synthesize_tone(0, np.random.default_rng(9)), RATE)
    os.utime(f"data/{name}", ns=(old_status.st_atime_ns, old_status.st_mtime_ns))
    write_table(pd.concat([table, table[:1].assign(filename=name)]).drop_duplicates())
    assert count_cached_jobs() == AUDIT_JOBS | {"screen": 1, "extract": 3, "train": 9}


def test_one_models_code(package_copy):
    append(package_copy / "models/logistic.py")
    append(package_copy / "models/crnn.py")
    assert count_cached_jobs() == {"train": 3}


def test_one_feature_sets_code(package_copy):
    append(package_copy / "features/lfcc.py")
    assert count_cached_jobs() == {"extract": 2, "train": 3}


def test_the_users_code_and_its_imports():
    append("lib/helper.py")
    assert count_cached_jobs() == {"extract": 2, "train": 3}


def test_comments_messages_estimates_and_the_version_are_in_no_key(package_copy):
    append(package_copy / "models/gmm.py", "\n# a comment\n")
    append(package_copy / "base/version.py")
    append(package_copy / "data/catalogue.py")
    for path in package_copy.rglob("*.py"):
        text = re.sub(r"raise InputError\(\s*(f?\")", r"raise InputError(\1No. ", path.read_text())
        text = re.sub(r"return Cost\((?!\*)", "return Cost(1 + ", text)
        if text != path.read_text():
            path.write_text(text)
    assert count_cached_jobs().keys() <= AUDIT_JOBS.keys()


def test_forcing_stopping_early_and_single_files():
    assert count_pending_jobs("-R", "score") == RESULT_JOBS
    assert count_cached_jobs("-R", "extract") == {"extract": 6, "train": 9}
    (table := STUDY / "tables/folds.tex").unlink()
    assert count_pending_jobs(table) == {"report": 1}
    shutil.rmtree("results")
    assert count_pending_jobs("--until", "extract") == {"screen": 2, "audit": 1, "extract": 6}


def test_only_the_damaged_files_are_computed_again():
    predictions, before = read_result("predictions"), read_training_times()
    fold_path, *other_folds = list_fold_files()
    shard_path = min(CACHE.glob("extract/mfcc/*/*.f32"))
    shard = shard_path.read_bytes()
    for path in (fold_path, shard_path):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    assert run_preloaded("run").text.count("is damaged") == 2
    after = read_training_times()
    assert read_result("predictions").equals(predictions) and shard_path.read_bytes() == shard
    assert all(after[path] == before[path] for path in other_folds) and count_pending_jobs() == {}


def test_clean_deletes_the_unused_cache_and_earlier_results_separately():
    write_config(create_config({"gmm": GMM}))
    run_preloaded("run", "--until", "score")
    listing = run_preloaded("clean").text
    assert "train/lfcc" in listing and "/mfcc" not in listing and "s/earlier/20" in listing
    assert len(list_fold_files()) == 9
    run_preloaded("clean", "--delete")
    assert len(list_fold_files()) == 3 and count_cached_jobs() == {}
    assert len(list(STUDY.glob("earlier/*/report.html"))) == 1
    run_preloaded("clean", "--delete-earlier")
    assert not list(STUDY.glob("earlier/*")) and len(list_fold_files()) == 3


def test_planning_changes_nothing():
    def stat_results():
        paths = [path for path in Path("results").rglob("*.*") if "metadata" not in path.parts]
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}

    list_fold_files()[0].write_bytes(b"damaged")
    before = stat_results()
    for arguments in (["plan"], ["clean"], ["run", "-n", "--config", "gpu=true", "seed=1"]):
        run_preloaded(*arguments)
    Path("config.yaml").rename("elsewhere.yaml")
    assert "no config.yaml" in run_preloaded("clean", "--delete", ok=False).text
    assert count_cached_jobs("--configfile", "elsewhere.yaml") == {"train": 1}
    assert stat_results() == before


def test_new_code_for_the_folds_retrains_only_if_the_folds_change(package_copy):
    def run_and_list_training_times():
        run_preloaded("run", "--until", "score")
        return {times[0] for times in read_training_times().values()}

    write_config(create_config({"gmm": GMM}, folds=3))
    before = run_and_list_training_times()
    old_folds = read_result("predictions").set_index("filename").fold.sort_index()
    append(locate(folds, package_copy))
    assert count_cached_jobs()["train"] == 3 and run_and_list_training_times() == before
    name = folds.assign_roles.__name__
    reversal = f"\n_original = {name}\n{name} = lambda *a, **k: _original(*a, **k)[::-1]\n"
    append(locate(folds, package_copy), reversal)
    assert run_and_list_training_times() > before
    rows = read_result("predictions").set_index("filename").sort_index()
    assert (rows.fold == 4 - old_folds).all() and (rows.label == rows.predicted).all()
