"""What a run prints, and what it does with earlier results."""

import json
import shutil
from pathlib import Path

import pytest
from support.every_kind import FIXTURES, write_every_kind_study
from support.helpers import (
    GMM,
    create_config,
    read_result,
    run_in_process,
    run_preloaded,
    run_scenebench,
    write_clips,
    write_config,
    write_table,
)

import scenebench as api

DIRECTORY = Path("results/data/s")
BUGGY_NETWORK = """import torch

class Net(torch.nn.Linear):
    def __init__(self, feature_dim, class_count, extra_dim):
        super().__init__(feature_dim + extra_dim, class_count)
        with open("attempts", "a") as file:
            file.write("x")

    def forward(self, clips):
        return super().forward(clips.mean(1)) if self.in_features > 40 else clips
"""


def test_a_first_run_is_brief_and_a_second_prints_the_scores_again(clips):
    write_config({"dataset": "data/meta.csv", "run": "baselines", "final": True})
    first, second = run_scenebench("run"), run_scenebench("run")
    # The number of progress lines depends on the machine's load.
    lines = [line for line in first.text.splitlines() if not line.startswith("Progress:")]
    assert len(lines) <= 40 and "clips: 36" in first.text
    assert (
        "Report: results/data/baselines/report.html" in first.stdout and "jobid" not in first.text
    )
    assert second.text == first.stdout
    assert "Finished jobid" in min(Path(".snakemake/log").iterdir()).read_text()
    assert "Finished jobid" in run_preloaded("run", "-R", "save", "--verbose").text
    assert len(run_scenebench("run", "--help").text.splitlines()) <= 48
    assert "unrecognized arguments: --corse" in run_preloaded("run", "--corse", ok=False).text


def test_a_bug_in_the_users_network_is_shown_once_and_not_executed_again(clips):
    Path("own.py").write_text(BUGGY_NETWORK)
    system = {"features": ["logmel"], "model": "own:Net", "grid": {"extra_dim": [0, 1, 2]}}
    write_config(create_config({"own": system, "gmm": GMM}))
    output = run_preloaded("run", ok=False).text
    assert output.count("shapes cannot be multiplied") == output.count('own.py", line 10') == 1
    assert output.count("own:Net must give (clips, classes)") == 1 and len(output.splitlines()) < 25
    assert "To go on" not in output and len(Path("attempts").read_text()) <= 3 * 3
    assert len(list(Path("results/cache/train").glob("*/gmm/**/fold*.npz"))) == 3


def read_files(directory):
    files = (
        path for path in directory.rglob("[!.]*") if path.is_file() and ".made" not in path.parts
    )
    return {path.relative_to(directory): path.read_bytes() for path in files}


def test_other_audio_under_the_same_default_name_is_refused():
    for seed, kind in enumerate(["birds", "frogs"]):
        write_clips(directory=f"{kind}/data", seed=seed)
    run_in_process(create_config(dataset="birds/data/meta.csv", final=True))
    before = read_files(DIRECTORY)
    with pytest.raises(api.InputError, match=r"results/data/s holds .* other audio.*`name"):
        run_in_process(create_config(dataset="frogs/data/meta.csv"))
    run_in_process(create_config(dataset="frogs/data/meta.csv", name="frogs"))
    assert read_files(DIRECTORY) == before
    run_in_process(create_config(dataset="frogs/data/meta.csv", name="data"))
    assert read_files(*(DIRECTORY / "earlier").iterdir()) == before and not any(
        DIRECTORY.glob("models/*")
    )


@pytest.mark.usefixtures("skip_figure_rendering")
def test_valid_models_stay_and_the_rest_moves_to_earlier(clips):
    logistic = {"features": ["summary"], "model": "logistic"}
    run_in_process(create_config({"gmm": GMM, "other": logistic}, final=True), until="report")
    before, inode = read_files(DIRECTORY), (DIRECTORY / "models/gmm").stat().st_ino
    run_in_process(create_config({"gmm": GMM, "other": logistic}), until="report")
    assert not (DIRECTORY / "earlier").exists() and len(list(DIRECTORY.glob("models/*"))) == 2
    before = read_files(DIRECTORY)
    run_in_process(create_config({"gmm": GMM, "other": logistic | {"params": {"C": 5}}}))
    assert [path.stat().st_ino for path in DIRECTORY.glob("models/*")] == [inode]
    del before[Path("models/gmm")]
    (earlier,) = (DIRECTORY / "earlier").iterdir()
    assert read_files(earlier) == before and len(api.results(earlier).scores) == 2


def test_a_refused_split_leaves_no_scores_that_look_current(clips):
    clips.loc[0, "fold"] = "2"
    write_table(clips.drop(columns="recording"))
    write_config(create_config(final=True))
    run_preloaded("run")
    write_table(clips)
    output = run_preloaded("run", ok=False).text
    assert output.count("trained on and tested") == 1 and "earlier/" in output
    assert {path.parts[0] for path in read_files(DIRECTORY)} == {"earlier"}


def test_a_results_directory_of_format_1_opens_and_is_kept():
    write_every_kind_study()
    shutil.copytree(FIXTURES / "format1", DIRECTORY)
    old, before = api.results(DIRECTORY), read_files(DIRECTORY)
    assert (
        old.scores.accuracy.equals(read_result("scores").accuracy)
        and len(old.predictions) == 18 * 32
    )
    assert "96.9" in repr(old) and old.report.is_file() and len(old.candidates) == 18
    write_clips(["a", "b"], directory="other/data")
    with pytest.raises(api.InputError, match="other audio"):
        run_in_process(create_config(dataset="other/data/meta.csv"))
    run_in_process(create_config())
    assert read_files(*(DIRECTORY / "earlier").iterdir()) == before
    assert json.loads((DIRECTORY / "run.json").read_text())["format"] == 1
