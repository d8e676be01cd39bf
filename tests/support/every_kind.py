"""A study with every kind of model and feature set. tests/fixtures/ has its recorded results."""

import json
import shutil
from pathlib import Path

import numpy as np

from support.helpers import CRNN, GMM, TINY, create_config, write_clips, write_table

FIXTURES = Path(__file__).parents[1] / "fixtures"
ESTIMATOR = "sklearn.neighbors.KNeighborsClassifier"
DETECTOR = FIXTURES / "format2-detector.model"  # a multi-label fusion of five kinds of model
RECORDED_CLIPS = [f"data/audio/r{label}x0_0.wav" for label in range(3)]
TRUSTED = [ESTIMATOR, "own:octaves", "own:Pooled"]
NETWORKS = {
    "dnn": {
        "features": ["apgd"],
        "model": "dnn",
        "params": {"hidden": [8], "steps": 20, "batch_size": 32},
    },
    "fnn": {"features": ["chroma"], "model": "fnn", "params": {"hidden": [8], "max_epochs": 2}},
    "cnn": {"features": ["logmel"], "model": "cnn", "params": TINY | {"max_epochs": 3}},
    "crnn": CRNN | {"params": TINY | {"depth": 2, "pools": [5, 4], "max_epochs": 3}},
    "stock": CRNN | {"params": TINY | {"cell": "torch", "max_epochs": 3}},
    "compact": {
        "features": ["logmel"],
        "model": "compact",
        "params": {"width": 2, "max_epochs": 2},
    },
}
SYSTEMS = NETWORKS | {
    "gmm": GMM,
    "logistic": {"features": ["summary"], "model": "logistic"},
    "svm": {"features": ["lfcc"], "model": "svm"},
    "forest": {"features": ["antimfcc"], "model": "forest", "params": {"trees": 5}},
    "estimator": {"features": ["summary"], "model": ESTIMATOR},
    "own": {"features": ["own:octaves"], "model": "own:Pooled", "params": {"max_epochs": 3}},
    "ast": {"features": ["ast"], "model": "logistic"},
    "whisper": {"features": ["whisper"], "model": "logistic"},
    "halving": {
        "features": ["logmel"],
        "model": "cnn",
        "params": {"pools": [8], "depth": 1, "max_epochs": 4, "batch_size": 8, "width": 4},
        "grid": {"learning_rate": [1e-6, 0.02]},
        "search": "halving",
    },
    "voters": {"features": ["mfcc"], "model": "gmm", "grid": {"components": [1, 2, 3]}, "vote": 3},
    "fusion": {"model": "fusion", "params": {"systems": ["gmm", "logistic"], "weights": [1, 2]}},
    "vote": {"model": "vote", "params": {"systems": ["gmm", "logistic", "forest"]}},
}
# The systems that the format 2 fixtures have in addition.
FORMAT_2_SYSTEMS = {
    "ridge": {"features": ["summary-2k"], "model": "ridge"},
    "landmarks": {
        "features": ["summary"],
        "model": "ridge",
        "params": {"max_exact": 10, "landmarks": 8},
    },
    "extra-trees": {
        "features": ["summary"],
        "model": "forest",
        "params": {"trees": 5, "cuts": "random"},
    },
    "joined": {"features": ["summary+resnet"], "model": "ridge"},
    "graph": {"features": ["graph"], "model": "ridge"},
    "finetune": {
        "features": ["whisper"],
        "model": "finetune",
        "params": {"max_epochs": 2, "batch_size": 6},
    },
}


def read_fixture(name):
    return json.loads((FIXTURES / name).read_text())


def predict_probabilities(model, paths=RECORDED_CLIPS):
    return np.array([list(model.predict(path).probabilities.values()) for path in paths])


def remove_calibration(model):
    model.decision_parameters = model.decision_parameters._replace(temperature=1)
    return model


def write_every_kind_study():
    """Write low-level tones in imbalanced classes, and return the config of SYSTEMS."""
    clips = write_clips(level=0.012)
    write_table(clips.drop(index=[1, 3, 5, 14]))
    shutil.copy(FIXTURES.parents[1] / "examples/own.py", ".")
    shutil.copytree(FIXTURES / "encoders", "encoders", dirs_exist_ok=True)
    features = {
        name: {"base": "embedding", "model": f"encoders/{name}"} for name in ("ast", "whisper")
    }
    return create_config(SYSTEMS, features=features, final=True, precision="float32")
