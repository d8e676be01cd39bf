"""Reading numbers as labels, and proposing regression."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from scenebench.base.errors import InputError
from scenebench.commands import init
from scenebench.data.readers.dataset import read_clips
from scenebench.data.readers.numeric_labels import mark_outliers
from scenebench.data.readers.options import ReadingOptions

AGES = np.random.default_rng(0).uniform(0.2, 16, 40).round(1).tolist()


def write_labels(labels, header="label"):
    names = [f"{index:03}.wav" for index in range(len(labels))]
    for name in names:
        Path(name).touch()
    pd.DataFrame({"filename": names, header: labels}).to_csv("meta.csv", index=False)


def read_labels(labels, **options):
    write_labels(labels)
    listing = read_clips(Path("meta.csv"), ReadingOptions(target="regression", **options))
    return listing.clips.label.astype(float).tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["8,1", " 3 ", "\u22122,50", "1e1"], [8.1, 3, -2.5, 10]),
        (["1,250", "0,750"], [1.25, 0.75]),
        (["1.250", "2.125", "3"], [1.25, 2.125, 3]),
        (["1,250", "980.5"], [1250, 980.5]),
        (["1.250", "980,5"], [1250, 980.5]),
        (["1,250,000", "750,000"], [1_250_000, 750_000]),
        (["1\u202f250,5", "1'500"], [1250.5, 1500]),
    ],
)
def test_notations_are_read_from_the_whole_column(cells, expected):
    assert read_labels(cells) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["750", "1,500"], r"001.wav \(row 3\): the label '1,500' could be 1.5 or 1500"),
        (["750", "1.500"], "could be 1.5 or 1500"),
        (["1", "", "3"], r"001.wav \(row 3\): no label"),
        (["1", "nan", "8 years"], "(?s)'nan' is not a number.*'8 years' is not a number"),
        (["1", "1e999"], "beyond"),
        (["2", "2.0"], "every label is 2"),
        ([*AGES, 1234], r"(?s)far from all the others.*040.wav \(row 42\): 1234"),
        ([-999, -999, *AGES], r"(?s)row 2\): -999.*row 3\): -999"),
    ],
)
def test_invalid_labels_are_named(cells, message):
    with pytest.raises(InputError, match=message):
        read_labels(cells)


def test_outliers_can_be_allowed():
    assert read_labels([*AGES, 1234], allow_outliers=True)[-1] == 1234


def test_long_tails_few_speeds_and_idle_machines_are_not_outliers():
    rng = np.random.default_rng(0)
    samples = [
        *rng.lognormal(0, 2, (20, 300)),
        np.repeat([600.0, 620, 640, 3000], [30, 30, 30, 10]),
        np.r_[0, rng.normal(1500, 5, 50)],
    ]
    assert not any(mark_outliers(labels).any() for labels in samples)


@pytest.mark.parametrize(
    ("labels", "header", "expected"),
    [
        (AGES, "label", "regression"),
        ([f"{age}".replace(".", ",") for age in AGES], "age", "regression"),
        (["", 1234, *AGES], "age", "regression"),
        ([*range(600, 1400, 100)] * 5, "rpm", "regression"),
        ([*range(10)] * 4, "label", None),
    ],
)
def test_init_proposes_regression_for_measurements(labels, header, expected):
    write_labels(labels, header)
    init.main("meta.csv")
    config = yaml.safe_load(Path("config.yaml").read_text())
    assert config.get("target") == expected
    assert config.get("columns", {"label": "label"}) == {"label": header}
