"""Timed annotations, from training to detections."""

import contextlib
import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plain_events import compute_metrics
from sklearn import metrics
from support.helpers import (
    GMM,
    create_config,
    needs_shared,
    read_result,
    run_in_process,
    run_preloaded,
    run_scenebench,
    write_config,
    write_table,
)
from support.nights import CALL_PITCHES, write_night
from support.soundscapes import FORMATS, write_soundscapes

import scenebench as api
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan

MODEL = "results/night/s/models/fusion"
SYSTEMS = {
    "logistic": {"features": ["summary"], "model": "logistic"},
    "svm": {"features": ["summary"], "model": "svm"},
    "fusion": {"model": "fusion", "params": {"systems": ["logistic", "svm"]}},
}


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("night")
    with contextlib.chdir(directory):
        write_table(pd.concat([write_night(f"night/{n}.wav", n) for n in range(8)]), "calls.csv")
        annotated = {"dataset": "night", "annotations": "calls.csv", "clip_seconds": 1}
        run_in_process(create_config(SYSTEMS, final=True, **annotated))
    return directory


@pytest.fixture
def project(trained_project, use_temp_directory):
    shutil.copytree(trained_project, ".", dirs_exist_ok=True)


def compute_recall_and_precision(detections, calls):
    """Any overlap between a call and a detection of its class counts as a match."""
    pairs = calls.reset_index().merge(detections.reset_index(), on=["filename", "label"])
    pairs = pairs[(pairs.start_x < pairs.end_y) & (pairs.start_y < pairs.end_x)]
    return pairs.index_x.nunique() / len(calls), pairs.index_y.nunique() / len(detections)


def test_scores_cover_every_window_and_match_the_result_files(project):
    scores = read_result("scores", "results/night/s").set_index("system")
    rows = read_result("probabilities/fusion", "results/night/s")
    truth = rows.label.str.get_dummies("; ")[list(CALL_PITCHES)]
    predicted = rows.predicted.str.get_dummies("; ")[list(CALL_PITCHES)]
    fusion = scores.loc["fusion"]
    assert len(rows) == 8 * 40 and (rows.label == "").mean() > 0.6 and fusion.measure == "event_f1"
    assert fusion["map"] > 80 > fusion.score > fusion.chance == 0 and fusion.calls_found > 80
    assert fusion["map"] == pytest.approx(
        100 * metrics.average_precision_score(truth, rows[list(CALL_PITCHES)])
    )
    assert fusion.macro_f1 == pytest.approx(
        100 * metrics.f1_score(truth, predicted, average="macro")
    )


def list_events(table):
    return list(table[["filename", "label", "start", "end"]].itertuples(False, None))


def count_scores(annotated, detected):
    """At the tolerance and segment length that calls of 0.6 s get."""
    fractions = compute_metrics(list_events(annotated), list_events(detected), 0.2, 1)
    return pd.Series(fractions).drop("segment_error_rate") * 100


def test_event_scores_match_a_count_of_the_detections(project):
    results, calls = api.results("results/night/s"), pd.read_csv("calls.csv")
    for system, scores in results.scores.set_index("system").iterrows():
        detected = results.detections[results.detections.system == system]
        expected = count_scores(calls, detected)
        assert scores[expected.index].tolist() == pytest.approx(expected.tolist())
        assert 100 * detected.matched.mean() == pytest.approx(expected.event_precision)
        assert 10 < scores.annotated_time < scores.marked_time < 40


def test_an_evaluation_set_is_scored_on_the_events_that_predict_finds(project):
    calls = pd.concat([write_night(f"new/n{n}.wav", 50 + n, seconds=20) for n in range(2)])
    calls = calls.iloc[2:]  # the detections of the unlisted calls are false alarms
    write_table(calls, "new/events.csv")
    settings = create_config(
        {"svm": SYSTEMS["svm"]}, dataset="night", annotations="calls.csv", clip_seconds=1
    )
    run_in_process(settings | {"evaluation": "new/events.csv", "final": True}, "report")
    model = api.load("results/night/s/models/svm")
    detected = pd.concat(
        pd.DataFrame(model.detect(f"new/{name}")).assign(filename=name)
        for name in set(calls.filename)
    )
    expected = count_scores(calls, detected)
    (scores,) = read_result("tables/evaluation", "results/night/s").to_dict("records")
    assert [scores["Event F1 (%)"], scores["Segment F1 (%)"]] == pytest.approx(
        [expected.event_f1, expected.segment_f1], abs=1e-3
    )
    assert 0 < scores["Segment precision (%)"] < 100 and "Mean average precision (%)" not in scores
    submitted = read_result("evaluation/svm", "results/night/s")
    assert sorted(list_events(submitted)) == sorted(list_events(detected))
    compared = api.diff("results/night/s", "results/night/s")
    assert compared.measure == "event_f1"
    assert compared.scores.second[0] == pytest.approx(
        api.results("results/night/s").scores.score[0]
    )

    evaluation = {"evaluation": "new", "evaluation_annotations": "new/events.csv"}
    listed, explicit = (
        WorkflowPlan(settings | keys).studies[0].planner.evaluation
        for keys in ({"evaluation": "new/events.csv"}, evaluation)
    )
    assert listed.annotations == explicit.annotations and listed.audio_key == explicit.audio_key


def test_unusable_evaluation_events_are_refused_at_planning(project):
    calls = write_night("new/x.wav", 99, seconds=20)
    write_table(calls, "new/events.csv")
    write_table(calls, "elsewhere.csv")
    write_table(calls.assign(label="bat"), "new/bats.csv")
    clips = pd.DataFrame({"filename": ["0.wav", "1.wav"], "label": ["owl", "wren"]})
    write_table(clips, "night/clips.csv")
    annotated = {"dataset": "night", "annotations": "calls.csv"}
    for settings, message in [
        (annotated | {"evaluation": "elsewhere.csv"}, "events as `evaluation_annotations`"),
        (annotated | {"evaluation": "new/bats.csv"}, "is a training class: 'bat'"),
        (annotated | {"evaluation_annotations": "new/events.csv"}, "needs the key `evaluation`"),
        ({"dataset": "night/clips.csv", "evaluation": "new/events.csv"}, "count no false alarm"),
        ({"dataset": "night/clips.csv", "onset_tolerance": 1}, "needs the key `annotations`"),
    ]:
        with pytest.raises(api.InputError, match=message):
            WorkflowPlan(create_config(SYSTEMS) | settings)


def test_single_label_settings_are_refused_at_planning(project):
    annotated = {"dataset": "night", "annotations": "calls.csv"}
    for settings, message in [
        (create_config({"a": GMM}), "a: gmm"),
        (create_config(SYSTEMS, rank_by="accuracy"), "map, macro_auroc"),
        ({"run": "jallet2017"}, "one label per clip"),
    ]:
        with pytest.raises(api.InputError, match=message):
            run_in_process(settings | annotated)


def test_detections_match_the_calls_in_every_format(project):
    calls = write_night("new/site a/x.wav", 99)
    stdout = run_scenebench("predict", MODEL, "new", "--hop", 0.5).stdout
    detections = pd.DataFrame(csv.DictReader(stdout.splitlines())).astype(
        {"start": float, "end": float}
    )
    assert min(
        compute_recall_and_precision(detections.assign(filename="x.wav"), calls)
    ) >= 0.8 and len(detections) < 1.3 * len(calls)
    model = api.load(MODEL)
    assert model.caveats == []
    assert [row[:3] for row in model.detect("new/site a/x.wav", hop=0.5)] == list(
        zip(detections.start, detections.end, detections.label, strict=True)
    )
    for format_name in ("raven", "audacity"):
        run_scenebench(
            "predict", MODEL, "new", "--hop", 0.5, "--format", format_name, "--output", "out"
        )
    raven = pd.read_csv("out/site a/x.Table.1.selections.txt", sep="\t")
    track = pd.read_csv("out/site a/x.labels.txt", sep="\t", header=None)
    assert (
        raven.Annotation.tolist()
        == track[2].str.removesuffix(" (unfamiliar)").tolist()
        == detections.label.tolist()
    )
    assert raven["End Time (s)"].tolist() == track[1].tolist() == detections.end.tolist()
    assert [row[:2] for row in model.detect("new/site a/x.wav", threshold=0)] == [(0, 40)] * 3
    assert model.predict("new/site a/x.wav").labels == sorted(set(calls.label))


@needs_shared
@pytest.mark.slow
def test_soundscapes_score_alike_in_every_format_and_new_calls_are_found():
    write_soundscapes(file_count=12, seconds=180)
    scores = []
    for format_name in FORMATS.values():
        settings = {"dataset": "scapes/audio", "annotations": f"scapes/{format_name}", "name": "x"}
        run_in_process(settings | {"run": "baselines", "final": True})
        scores.append(read_result("scores", "results/x/baselines"))
    assert scores[0].equals(scores[1]) and scores[0].equals(scores[2])
    calls = write_soundscapes("new", folds=[5], file_count=3, seconds=300, seed=2)
    best_system = scores[0].system[scores[0].score.idxmax()]
    model = api.load(f"results/x/baselines/models/{best_system}")
    detections = pd.concat(
        [
            pd.DataFrame(model.detect(path)).assign(filename=path.name)
            for path in Path("new/audio").iterdir()
        ],
        ignore_index=True,
    )
    recall, precision = compute_recall_and_precision(detections, calls.reset_index(drop=True))
    print(f"{best_system} found {recall:.0%} of {len(calls)} calls at {precision:.0%} precision")
    assert recall >= 0.8 and precision >= 0.8


def test_a_detector_that_marks_most_audio_says_so_when_it_is_saved_and_used():
    """The annotations are of a class that cannot be heard, in half of the windows."""
    rng, rows = np.random.default_rng(0), []
    for number in range(6):
        write_night(f"night/{number}.wav", number, seconds=30)
        starts = np.flatnonzero(rng.random(30) < 0.5)
        rows += [(f"{number}.wav", start + 0.1, start + 0.9, "bat") for start in starts]
    write_table(pd.DataFrame(rows, columns=["filename", "start", "end", "label"]), "calls.csv")
    annotated = {"dataset": "night", "annotations": "calls.csv", "clip_seconds": 1}
    write_config(create_config({"logistic": SYSTEMS["logistic"]}, final=True, **annotated))
    assert "marks most audio: 'bat'" in run_preloaded("run").text
    process = run_scenebench("predict", "results/night/s/models/logistic", "night/0.wav")
    assert "marks most audio: 'bat'" in process.stderr
