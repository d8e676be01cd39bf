"""A study with `min_recall` and `aggregate_by`: its files, its page, and its saved model."""

import contextlib
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from support import browsers
from support.helpers import read_result
from support.screening import MODEL, POSITIVE, RESULTS, count_rates, run_screening_study

import scenebench
from scenebench.base.errors import InputError
from scenebench.commands import cli, export, predict

RATE_NAMES = ["sensitivity", "specificity", "precision"]
PATIENT_PATTERN = "^([^_]+)_"


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("screening")
    with contextlib.chdir(directory):
        run_screening_study()
    return directory


@pytest.fixture(autouse=True)
def enter_study(study_directory, use_temp_directory, monkeypatch):
    monkeypatch.chdir(study_directory)


def run_command(*arguments):
    """Parse and run a command in this process. Returns its standard output."""
    options = vars(cli.build_parser().parse_args(list(map(str, arguments))))
    command = {"predict": predict, "export": export}[options.pop("command")]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert not command.main(**options)
    return output.getvalue()


def run_predict(*arguments):
    return pd.read_csv(io.StringIO(run_command("predict", *arguments)))


def mark_new_positives(filenames):
    labels = pd.read_csv("new/meta.csv", index_col="filename").label
    return labels[[Path(name).name for name in filenames]].to_numpy() == POSITIVE


def read_out_of_fold(system="fusion"):
    table = read_result(f"probabilities/{system}")
    return table.assign(is_positive=table.label == POSITIVE, probability=table[POSITIVE])


def test_a_threshold_from_the_page_gives_the_stated_rates_in_predict():
    readouts = []
    with browsers.open_chromium() as page:
        page.visit(RESULTS / "report.html")
        page.select_option("#system", "fusion")
        saved = scenebench.load(MODEL).thresholds[POSITIVE]
        assert page.get_text(".operating-curve dd.threshold") == f"{saved} (saved)"
        page.click(".operating-curve svg")  # near 45 % sensitivity
        page.click(".operating-curve input")
        for key in ("End", "ArrowLeft"):
            rates = [page.get_text(f".operating-curve dd.{name}") for name in RATE_NAMES]
            command = page.get_text(".operating-curve .command")
            readouts.append((command, [float(text.split()[0]) for text in rates]))
            page.press(key)
        assert page.errors == []
    assert 40 < readouts[0][1][0] < 60 and readouts[1][1][0] == 100
    out_of_fold = read_out_of_fold()
    for command, stated in readouts:
        program, subcommand, *arguments = shlex.split(command.replace("AUDIO", "new"))
        assert (program, subcommand) == ("scenebench", "predict")
        is_marked = out_of_fold.probability >= float(arguments[-1].rpartition("=")[2])
        assert count_rates(out_of_fold.is_positive, is_marked) == pytest.approx(stated, abs=0.051)
        table = run_predict(*arguments)
        counted = count_rates(mark_new_positives(table.filename), table.predicted == POSITIVE)
        assert counted == pytest.approx(stated, abs=14)  # two standard errors of the difference


def test_the_saved_operating_point_holds_for_new_patients():
    table = run_predict(MODEL, "new", "--probabilities")
    threshold = float(read_result("tables/operating_points").set_index("System").Threshold.fusion)
    assert scenebench.load(MODEL).thresholds == {POSITIVE: threshold} and threshold < 0.4
    assert (table.predicted == POSITIVE).equals(table[POSITIVE] >= threshold)
    assert 82 < count_rates(mark_new_positives(table.filename), table.predicted == POSITIVE)[0] < 98


def test_scores_describe_the_decisions_and_probabilities_in_the_files():
    scores, table = (
        read_result("scores").set_index("system").loc["ridge"],
        read_out_of_fold("ridge"),
    )
    assert (scores.measure, scores.positive_class) == ("balanced_accuracy", POSITIVE)
    counted = count_rates(table.is_positive, table.predicted == POSITIVE)
    assert scores[RATE_NAMES].tolist() == pytest.approx(counted) and 85 < counted[0] < 95
    assert scores.log_loss == pytest.approx(log_loss(table.is_positive, table.probability), 1e-4)
    area = 100 * roc_auc_score(table.is_positive, table.probability)
    assert scores.macro_auroc == pytest.approx(area, 1e-4)


def test_result_files_and_predict_share_one_scale():
    model, table = scenebench.load(MODEL), read_out_of_fold()
    assert abs(np.log(model.decision_parameters.temperature)) > 0.02
    curve = model.decision_parameters.curves[model.classes.index(POSITIVE)]
    is_marked = table.probability.to_numpy()[:, None] >= curve.thresholds
    assert is_marked[table.is_positive].sum(axis=0).tolist() == curve.true_positives.tolist()
    assert is_marked[~table.is_positive].sum(axis=0).tolist() == curve.false_positives.tolist()
    predictions = read_result("predictions").query("system == 'fusion'")
    confidence = np.where(table.predicted == POSITIVE, table.probability, table.normal)
    assert predictions.confidence.to_numpy() == pytest.approx(confidence, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "name", "threshold"),
    [(["--threshold", "0.3"], POSITIVE, 0.3), (["--threshold", "normal=0.2"], "normal", 0.2)],
)
def test_a_threshold_decides_the_label_and_keeps_the_columns(options, name, threshold):
    table = run_predict(MODEL, *sorted(Path("new").glob("*_0.wav")), "--probabilities", *options)
    assert (table.predicted == name).equals(table[name] >= threshold)
    assert table[name].between(threshold, 0.5).any()


def test_a_minimum_at_prediction_time_selects_from_the_stored_curve():
    model, table = scenebench.load(MODEL), read_out_of_fold()
    assert model.with_operating_point(min_recall=0.9).thresholds == model.thresholds
    threshold = model.with_operating_point(min_precision=0.6).thresholds[POSITIVE]
    assert 60 <= count_rates(table.is_positive, table.probability >= threshold)[2] < 64
    threshold = model.with_operating_point(min_recall={"normal": 0.95}).thresholds["normal"]
    assert 95 <= 100 * (table.normal[~table.is_positive] >= threshold).mean() < 98


def test_subjects_are_scored_and_predicted_by_the_stated_rule():
    table = read_out_of_fold("ridge")
    by_patient = table.groupby(table.filename.str.extract(PATIENT_PATTERN)[0])
    expected = by_patient[["is_positive", "probability"]].mean()
    assert (expected.is_positive == 0.5).any()  # a tie, which goes to the rarer class
    reported = read_result("tables/aggregated_predictions").query("System == 'ridge'")
    reported = reported.set_index("Subject").loc[expected.index]
    assert (reported.Label == POSITIVE).tolist() == (expected.is_positive >= 0.5).tolist()
    assert reported[f"P({POSITIVE})"].tolist() == pytest.approx(expected.probability, abs=1e-4)
    scores = read_result("scores").set_index("system").loc["ridge"]
    score = 100 * balanced_accuracy_score(reported.Label, reported.Predicted)
    assert scores.aggregated_score == pytest.approx(score)
    assert scores.aggregated_score_low < score < scores.aggregated_score_high

    files = run_predict(MODEL, "new", "--probabilities")
    means = files.groupby(files.filename.str.extract("/([^_]+)_")[0])[POSITIVE].mean()
    subjects = run_predict(MODEL, "new", "--probabilities", "--aggregate-by", PATIENT_PATTERN)
    assert subjects.subject.tolist() == means.index.tolist() and subjects.files.sum() == len(files)
    assert subjects[POSITIVE].tolist() == pytest.approx(means.tolist(), abs=2e-4)
    thresholds = read_result("tables/aggregated_operating_points").set_index("System").Threshold
    assert (subjects.predicted == POSITIVE).equals(subjects[POSITIVE] >= thresholds.fusion)


def test_an_unreadable_file_is_reported_and_left_out_of_its_subject(tmp_path):
    shutil.copy("new/p1x0_0.wav", tmp_path)
    (tmp_path / "p1x0_1.wav").write_text("not audio")
    error, subject = scenebench.load(MODEL).label_subjects(tmp_path, PATIENT_PATTERN)
    assert "p1x0_1.wav" in str(error) and subject.filenames == [str(tmp_path / "p1x0_0.wav")]


def test_the_export_applies_a_new_operating_point(tmp_path):
    run_command("export", MODEL, tmp_path / "m.onnx", "--min-recall", "0.98")
    model = scenebench.load(MODEL).with_operating_point(min_recall=0.98)
    description = json.loads((tmp_path / "m.json").read_text())
    assert description["positive_class"] == POSITIVE and description["aggregation"]["thresholds"]
    assert description["thresholds"][1] == model.thresholds[POSITIVE]
    paths = sorted(Path("new").glob("*_0.wav"))
    samples = np.array([soundfile.read(path, dtype="float32")[0] for path in paths])
    session = onnxruntime.InferenceSession(tmp_path / "m-samples.onnx")
    probabilities, decisions = session.run(None, {"samples": samples})
    expected = list(model.label(paths))
    assert probabilities[:, 1] == pytest.approx(
        [p.probabilities[POSITIVE] for p in expected], abs=1e-3
    )
    assert decisions.tolist() == [[name in p.labels for name in model.classes] for p in expected]
    assert (decisions.argmax(axis=1) != probabilities.argmax(axis=1)).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--threshold norml=0.3", "did you mean 'normal'"),
        ("--threshold high", "takes a fraction"),
        ("--threshold 0.3 --threshold 0.4", "given twice"),
        ("--threshold 0.3 --min-recall 0.9", "share one threshold"),
        ("--min-recall 90", "`min_recall`: give a fraction"),
        ("--min-recall 0.9 --min-precision 0.9", "not both"),
        ("--aggregate-by (", "a regular expression"),
        ("--aggregate-by ^(q)", "finds no subject"),
        ("--aggregate-by . --format raven", "one row per subject"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run_predict(MODEL, "new/p1x0_0.wav", *options.split())
