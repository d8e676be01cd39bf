"""`target: regression`, from a table of motor speeds to saved models, exports and the report."""

import contextlib
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn import metrics
from support.helpers import create_config, read_result, run_in_process, write_table
from support.motors import write_motors

import scenebench
from scenebench.base.errors import InputError
from scenebench.commands import predict
from scenebench.report.contents import list_report_files
from scenebench.targets.regression import REGRESSION

RESULTS = Path("results/data/s")
SYSTEMS = {
    "linear": {"features": ["logmel"], "model": "logistic"},
    "svm": {"features": ["logmel"], "model": "svm"},
    "ridge": {"features": ["logmel"], "model": "ridge"},
    "forest": {"features": ["logmel"], "model": "forest", "params": {"trees": 10}},
    "fusion": {"model": "fusion", "params": {"systems": ["linear", "svm", "ridge", "forest"]}},
}


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("motors")
    with contextlib.chdir(directory):
        write_motors()
        write_motors("new", motor_count=6, takes=2, seed=1)
        settings = {"target": "regression", "folds": 3, "final": True, "evaluation": "new/meta.csv"}
        plan = run_in_process(create_config(SYSTEMS, **settings), until="report")
    return directory, plan


@pytest.fixture
def plan(trained_project, monkeypatch):
    monkeypatch.chdir(trained_project[0])
    return trained_project[1]


def test_scores_match_the_predictions_and_beat_the_median(plan):
    results, labels = scenebench.results(RESULTS), pd.read_csv("data/meta.csv").label
    assert results.run["rank_by"] == "mae"
    for system in results.scores.itertuples():
        rows = results.predictions[results.predictions.system == system.system]
        assert sorted(rows.label) == sorted(labels)
        expected = metrics.mean_absolute_error(rows.label, rows.predicted)
        assert system.mae_as_selected == pytest.approx(expected, rel=1e-5)
        assert system.r2 == pytest.approx(metrics.r2_score(rows.label, rows.predicted), abs=0.02)
        assert system.chance == pytest.approx((labels - labels.median()).abs().mean())
        assert system.mae_low < system.mae < system.chance / 2
    assert not results.has_probabilities("ridge")


def test_the_report_has_its_declared_files_and_the_largest_errors(plan):
    declared = list_report_files(plan.studies[0].score.params.study, REGRESSION, SYSTEMS)
    written = {str(path.relative_to(RESULTS)) for path in RESULTS.glob("[tf]*/*")}
    assert written == {name for name in declared if name.startswith(("tables", "figures"))}
    rows = read_result("predictions").query("system == 'ridge'")
    listed = read_result("tables/largest_errors").query("System == 'ridge'")
    assert listed.Filename.iloc[0] == rows.filename[(rows.predicted - rows.label).abs().idxmax()]
    coverage = read_result("tables/prediction_intervals").set_index("System").iloc[:, 0]
    expected = 100 * rows.label.between(rows.low, rows.high).mean()
    assert coverage["ridge"] == pytest.approx(expected, abs=1e-3)
    methods = (RESULTS / "methods.md").read_text()
    assert "a linear regression" in methods and "probabilit" not in methods


def test_predict_and_the_evaluation_give_the_same_values_and_intervals(plan):
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        predict.main(RESULTS / "models/fusion", [Path("new")], None, None, None, None, False, [])
    actual, expected = pd.read_csv(io.StringIO(stream.getvalue())), read_result("evaluation/fusion")
    assert list(actual) == ["filename", "predicted", "low", "high", "unfamiliar"]
    columns = ["predicted", "low", "high"]
    np.testing.assert_allclose(actual[columns], expected[columns], rtol=1e-5)
    assert actual.predicted.between(actual.low, actual.high, "neither").all()
    score = read_result("tables/evaluation").set_index("System").MAE["fusion"]
    assert score == pytest.approx((expected.label - actual.predicted).abs().mean(), abs=0.01)
    assert score < 100
    with pytest.raises(InputError, match="no events to detect"):
        scenebench.load(RESULTS / "models/fusion").detect(actual.filename[0])


def test_the_export_gives_the_saved_models_value_and_interval(plan, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    from scenebench.serving.export import export_onnx

    model, path = scenebench.load(RESULTS / "models/fusion"), "new/audio/m1x0_0.wav"
    export_onnx(model, tmp_path / "speed.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "speed-samples.onnx")
    samples = soundfile.read(path, dtype="float32")[0][None]
    values, intervals = session.run(["predictions", "intervals"], {"samples": samples})
    expected = model.predict(path)
    np.testing.assert_allclose(
        [*values[0], *intervals[0]], [expected.predicted, expected.low, expected.high], rtol=1e-3
    )
    assert json.loads((tmp_path / "speed.json").read_text())["interval"]["half_widths"]


def test_imported_values_are_scored_fused_and_compared(trained_project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained_project[0] / RESULTS, "trained")
    Path("data").mkdir()
    clips = write_table(pd.read_csv(trained_project[0] / "data/meta.csv"))
    for name, offset in {"high": 30, "low": -10}.items():
        table = clips.assign(predicted=clips.label + offset, label=clips.label.round())
        table[::-1].to_csv(f"{name}.csv", sep=";", decimal=",", index=False)
    systems = {
        "high": {"model": "imported", "params": {"table": "high.csv"}},
        "ridge": {"model": "imported", "params": {"table": "low.csv"}},
        "fusion": {"model": "fusion", "params": {"systems": ["high", "ridge"], "weights": [1, 4]}},
    }
    config = create_config(systems, target="regression")
    run_in_process(config)
    assert read_result("scores").mae.tolist() == pytest.approx([30, 10, 2], abs=1e-3)
    row = scenebench.diff("trained", RESULTS).scores.set_index("system").loc["ridge"]
    before = read_result("scores", "trained").set_index("system").mae["ridge"]
    assert row.gain == pytest.approx(before - 10, abs=1e-2) and row.broken == 0

    write_table(clips.assign(predicted=["?", *clips.label[1:]], label=clips.label + 5), "high.csv")
    with pytest.raises(InputError, match=r"(?s)row 2: '\?' is not a number.*its true label is"):
        run_in_process(config)
