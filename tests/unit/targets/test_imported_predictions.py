"""Importing predictions from other programs, and from scenebench's own result files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scenebench import InputError
from scenebench.base.spreadsheets import escape_formula
from scenebench.data.readers.prediction_table import format_probability_header
from scenebench.data.splits import TEST, TRAIN, Splits
from scenebench.targets.imported_predictions import import_predictions

CLIPS = pd.DataFrame(
    {"filename": [f"audio/café{n}.wav" for n in range(7)], "start": np.nan, "end": np.nan}
)
LABELS, FOLDS = np.array([0, 1, 2, 2, 1, 0, 0]), np.array([1, 0, 0, 1, 1, 0, 1])
PROBABILITIES = np.random.default_rng(0).dirichlet(np.ones(3), 7)
ORDER = np.argsort(FOLDS, kind="stable")


def build_table(classes, header=format_probability_header):
    names = np.array(classes)
    columns = {"filename": CLIPS.filename, "fold": FOLDS + 1, "label": names[LABELS]}
    parts = [
        columns | {"predicted": names[PROBABILITIES.argmax(axis=1)]},
        dict(zip(map(header, classes), PROBABILITIES.T, strict=True)),
    ]
    return pd.concat(map(pd.DataFrame, parts), axis=1).assign(dataset="d", size="quick")


def import_rows(table, classes, clips=CLIPS):
    table.sample(frac=1, random_state=0).map(escape_formula).rename(columns=escape_formula).to_csv(
        "p.csv", index=False
    )
    roles = np.where(np.arange(3)[:, None] == FOLDS, TEST, TRAIN)
    splits = Splits(classes, ["1", "2"], LABELS, np.arange(7), roles)
    return import_predictions(Path("p.csv"), splits, clips, encoding="cp1251")


def assert_imported_correctly(imported):
    assert imported.decisions.tolist() == [PROBABILITIES.argmax(axis=1)[ORDER].tolist()]
    np.testing.assert_allclose(imported.probabilities[0], PROBABILITIES[ORDER], rtol=1e-6)


@pytest.mark.parametrize(
    "classes",
    [
        ["bus", "park", "tram"],
        ["Label", "size", "start"],
        ["filename", "fold", "predicted"],
        ["audio", "path", "stop"],
        ["-a", "=b", "é"],
        ["0", "007", "7"],
    ],
)
def test_exported_probabilities_round_trip_for_any_class_names(classes):
    assert_imported_correctly(import_rows(build_table(classes), classes))


@pytest.mark.parametrize("header", [str.upper, "prob_{}".format, lambda c: c.replace(" ", "_")])
def test_probabilities_under_other_headers(header):
    classes = ["bus", "city park", "start"]
    assert_imported_correctly(
        import_rows(build_table(classes, header).drop(columns="predicted"), classes)
    )


@pytest.mark.parametrize(
    "spelling", [str.upper, lambda n: n[6:-4], lambda n: "C:\\x\\" + n.replace("é", "e\u0301")]
)
def test_file_names_in_other_spellings(spelling):
    classes = ["bus", "park", "tram"]
    assert_imported_correctly(
        import_rows(build_table(classes).assign(filename=CLIPS.filename.map(spelling)), classes)
    )


def test_clips_of_one_file_are_matched_by_time():
    classes, times = (
        ["a", "b", "c"],
        {"filename": "x.wav", "start": np.arange(7) // 3, "end": np.arange(7) + 0.5},
    )
    assert_imported_correctly(
        import_rows(build_table(classes).assign(**times), classes, CLIPS.assign(**times))
    )


def test_systems_become_candidates():
    classes = ["bus", "label", "size"]
    table = build_table(classes).iloc[:, :4].assign(confidence=0.5, dataset="d", size="quick")
    imported = import_rows(
        pd.concat([table.assign(system="a"), table.assign(system="b", predicted="size")]), classes
    )
    assert imported.probabilities is None and sorted(imported.candidates) == ["a", "b"]
    assert imported.decisions[imported.candidates.index("b")].tolist() == [2] * 7


@pytest.mark.parametrize("column", ["label", "y_true", "scene_label"])
def test_true_labels_that_contradict_the_data_set_are_rejected(column):
    classes = ["bus", "park", "tram"]
    table = build_table(classes)
    table.loc[3, "label"] = "bus"
    with pytest.raises(InputError, match=r"café3.wav \(row \d\).*'bus' here, but 'tram'"):
        import_rows(table.rename(columns={"label": column}), classes)
