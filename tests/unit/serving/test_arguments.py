"""Bad arguments to the Python functions raise InputError, before any work is done."""

from pathlib import Path

import numpy as np
import pytest
from support.every_kind import FIXTURES
from support.nights import write_night

import scenebench


@pytest.fixture
def model():
    write_night("site/a.wav", 0, seconds=3)
    return scenebench.load(FIXTURES / "format2/models/logistic")


@pytest.mark.parametrize(
    "method, arguments, message",
    [
        ("detect_all", {"format": "Raven"}, "`format` must be 'csv', 'raven' or 'audacity'"),
        ("detect_all", {"format": ["csv"]}, "`format`"),
        ("detect_all", {"output": "labels.csv"}, "names a file"),
        ("detect_all", {"output": "site/a.wav"}, "names a file"),
        ("detect_all", {"output": "site/a.wav/out"}, "Cannot write the detections"),
        ("detect_all", {"output": None}, "`output` must be a path"),
        ("detect_all", {"audio": "absent"}, "no audio files at absent"),
        ("detect_all", {"audio": ""}, "`audio` must be a path"),
        ("detect_all", {"hop": 9}, "`hop` must be at most"),
        ("detect", {"threshold": 80}, "`threshold` must be a probability"),
        ("detect", {"threshold": float("nan")}, "`threshold`"),
        ("detect", {"threshold": "high"}, "`threshold`"),
        ("detect", {"window": 0}, "`window`"),
        ("detect", {"window": True}, "`window`"),
        ("timeline", {"hop": -1}, "`hop`"),
        ("timeline", {"path": None}, "`path`"),
        ("predict", {"path": ["site/a.wav"]}, "`path`"),
        ("label", {"paths": None}, "`paths`"),
        ("label", {"paths": [np.zeros(2)]}, "`paths`"),
    ],
)
def test_a_models_methods_refuse_bad_arguments(model, method, arguments, message):
    defaults = {"detect_all": {"audio": "site", "output": "out"}, "label": {}}
    with pytest.raises(scenebench.InputError, match=message):
        getattr(model, method)(**defaults.get(method, {"path": "site/a.wav"}) | arguments)
    assert [path.name for path in Path().iterdir()] == ["site"]


@pytest.mark.parametrize(
    "function, arguments, message",
    [
        ("extract", ("mfcc", "a.wav", -5), "`sample_rate` must be an integer from 1,000"),
        ("extract", ("mfcc", "a.wav", 0), "`sample_rate`"),
        ("extract", ("mfcc", "a.wav", 8000.5), "`sample_rate`"),
        ("extract", ("mfcc", "a.wav", None, "left"), "`channel`"),
        ("extract", ("mfcc", None), "`path`"),
        ("extract", (None, "a.wav"), "`name`"),
        ("audit", (None,), "`dataset`"),
        ("compare", (None,), "`dataset`"),
        ("compare", (["a.wav"],), "`dataset`"),
        ("results", (None,), "`folder`"),
        ("diff", (None,), "`first`"),
        ("diff", ("a", 2), "`second`"),
        ("load", (None,), "`path`"),
        ("load", ("model", True), "`trust`"),
    ],
)
def test_the_top_level_functions_refuse_bad_arguments(function, arguments, message):
    with pytest.raises(scenebench.InputError, match=message):
        getattr(scenebench, function)(*arguments)
    assert not list(Path().iterdir())


def test_label_takes_a_single_path(model):
    expected = [model.predict("site/a.wav")]
    assert list(model.label("site/a.wav")) == list(model.label(Path("site/a.wav"))) == expected


def test_numpy_scalars_are_valid_numbers(model):
    assert len(list(model.timeline("site/a.wav", np.int64(1), np.float32(0.5)))) == 5
    assert model.detect_all("site", "out", threshold=np.float32(0.5))[0].is_file()
    frames = scenebench.extract("samples", "site/a.wav", np.int64(4000), np.int64(1))
    assert len(frames) == 12_000
