"""`scenebench diff` and `scenebench.diff`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import stats
from sklearn import metrics
from support.helpers import create_config, run_in_process, run_scenebench, write_clips, write_table
from support.reporting import RESULTS_DIRECTORY, run_report, simulate_predictions, write_clip_table

import scenebench as library

pytestmark = pytest.mark.usefixtures("skip_figure_rendering")
FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1"


def test_one_directory_is_compared_with_its_latest_earlier_results_by_recording():
    clips = write_clip_table(np.resize(["NA", "007", "=owl"], 600), per_recording=10)
    before = simulate_predictions(clips, 0.7)
    run_report(clips, {"a": before})
    with pytest.raises(library.InputError, match="has no earlier results"):
        library.diff(RESULTS_DIRECTORY)
    after = np.where(
        clips.recording % 4 == 0, clips.label, simulate_predictions(clips, 0.7, seed=1)
    )
    clips.loc[5, "label"] = "NA"
    run_report(
        write_table(clips[:590]).sample(frac=1), {"a": pd.Series(after)}, class_weight="balanced"
    )
    actual = library.diff(RESULTS_DIRECTORY)
    gains = 100.0 * (after == clips.label) - 100.0 * (before == clips.label)
    by_recording = gains[:590].groupby(clips.recording).mean()
    low, high = stats.ttest_1samp(by_recording, 0).confidence_interval()
    row = actual.scores.iloc[0]
    assert row.gain == pytest.approx(by_recording.mean()) and row.verdict == "better"
    assert (row.low, row.high) == pytest.approx((low, high), abs=0.3)
    assert actual.changes == [
        "clips tested only in the first, and left out here: 10",
        "labels changed (both are scored by the second's): 1",
        "class_weight: none -> balanced",
    ]
    assert "better" in run_scenebench("diff", RESULTS_DIRECTORY, "--output", "flipped.csv").stdout
    flipped = pd.read_csv("flipped.csv").groupby("change").filename.agg(set)
    assert flipped.fixed == set(clips.filename[:590][gains > 0])
    assert flipped.broken == set(clips.filename[:590][gains < 0])


def test_directories_of_format_1_and_their_settings():
    shutil.copytree(FORMAT_1, "other")
    run = json.loads(Path("other/run.json").read_text())
    run["systems"][0]["candidates"][0]["model"]["settings"]["steps"] = 40
    Path("other/run.json").write_text(json.dumps(run))
    rows = pd.read_csv("other/predictions.csv")
    wrong = (rows.system == "dnn") & (rows.label != rows.predicted)
    write_table(
        rows.assign(predicted=rows.label.where(wrong, rows.predicted)), "other/predictions.csv"
    )
    actual = library.diff(FORMAT_1, "other")
    scores = actual.scores.set_index("system")
    assert scores.loc["dnn", ["first", "second", "fixed"]].tolist() == [34.375, 100, wrong.sum()]
    assert set(scores.verdict.drop("dnn")) == {"the same"}
    assert actual.changes == ["dnn: steps: 20 -> 40"] and "folds are used" in actual.notes[0]
    clips = rows.query("system == 'dnn'")[["filename", "label"]]
    Path("data").mkdir()
    run_report(write_table(clips), {"new": clips.label})
    mixed = library.diff(FORMAT_1, RESULTS_DIRECTORY)
    assert mixed.scores.system.tolist() == ["logistic -> new"] and "folds" not in mixed.notes[0]


def test_several_labels_are_compared_by_their_probabilities_and_other_clips_refused():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((120, 2)) < [0.4, 0.2], columns=["bat", "owl"])
    clips = write_clip_table([";".join(truth.columns[row]) for row in truth.to_numpy()])
    clips, expected = write_table(clips.rename(columns={"label": "labels"})), []
    for skill in (0.8, 0.1):
        probabilities = (skill * truth + (1 - skill) * rng.random(truth.shape)).round(4)
        run_report(clips, {"a": probabilities})
        expected.append(100 * metrics.average_precision_score(truth, probabilities))
    row = library.diff(RESULTS_DIRECTORY).scores.iloc[0]
    assert [row["first"], row.second] == pytest.approx(expected) and row.verdict == "worse"
    assert (
        "no clip in common" in run_scenebench("diff", FORMAT_1, RESULTS_DIRECTORY, ok=False).stderr
    )


def test_changed_audio_is_listed_when_the_folds_changed_too():
    clips = write_clips()
    settings = create_config({"svm": {"features": ["summary"], "model": "svm"}})
    run_in_process(settings, until="report")
    for filename in clips.filename[:3]:
        samples, sample_rate = soundfile.read(path := Path("data", filename))
        soundfile.write(path, samples[::-1], sample_rate)
    clips.loc[clips.recording == clips.recording[0], "fold"] = "2"
    write_table(clips)
    run_in_process(settings, until="report")
    assert library.diff(RESULTS_DIRECTORY).changes == [
        "clips in another fold: 2",
        "audio files changed: 3",
    ]


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_released_results_directories_open(name):
    directory = FORMAT_1.with_name(name)
    results, expected = library.results(directory), pd.read_csv(directory / "scores.csv")
    assert results.scores.accuracy.tolist() == expected.accuracy.tolist()
    assert expected.system[0] in repr(results)
    diff = library.diff(directory, directory)
    assert diff.changes == [] and set(diff.scores.verdict) == {"the same"}
    actual = diff.scores.set_index("system")["first"][expected.system]
    assert actual.tolist() == pytest.approx(expected.as_selected.tolist(), abs=1e-4)
