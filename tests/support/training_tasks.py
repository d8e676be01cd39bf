"""Small synthetic training tasks, and model settings that learn them quickly."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scenebench.features.store import FeatureStore
from scenebench.models import resolve_model
from scenebench.models.contract import TrainingTask
from scenebench.models.examples import Examples, Normaliser
from scenebench.models.trained_model import TrainedModel
from scenebench.targets.multiple import MULTIPLE

SMALL_CONVNET = {
    "width": 8,
    "pools": [8],
    "depth": 1,
    "max_epochs": 12,
    "batch_size": 8,
    "learning_rate": 0.02,
}
AUGMENTATIONS = {"mixup": 0.3, "spec_augment": 0.1, "time_shift": 0.5, "freq_mixstyle": 0.3}
MODEL_SETTINGS = {
    "gmm": {"components": 2},
    "dnn": {"hidden": [80], "steps": 60, "batch_size": 64},
    "fnn": {"max_epochs": 6, "learning_rate": 0.01, "batch_size": 64},
    "cnn": SMALL_CONVNET,
    "crnn": SMALL_CONVNET | AUGMENTATIONS | {"width": 32, "pools": [4, 2]},
    "compact": {"width": 4, "max_epochs": 15, "learning_rate": 0.02},
    "logistic": {},
    "svm": {},
    "forest": {"trees": 30},
    "sklearn.naive_bayes.GaussianNB": {},
}


def create_task(
    class_count=3, clip_count=48, lengths=(16, 16, 16, 9, 25), feature_dim=40, separation=1.0
):
    """Return a task on Gaussian frames, and its unnormalised clips. `lengths` are cycled."""
    rng, indices = np.random.default_rng(0), np.arange(clip_count)
    labels, centres = indices % class_count, rng.standard_normal((class_count, feature_dim))
    clips = [
        np.float32(5 + separation * centres[label] + rng.standard_normal((length, feature_dim)))
        for label, length in zip(labels, np.resize(lengths, clip_count), strict=True)
    ]
    store = FeatureStore.from_arrays(clips)
    examples = Examples(store, Normaliser.from_store(store, indices), indices, labels)
    return TrainingTask(
        examples, indices < 2 * class_count, indices, class_count, Path("work")
    ), clips


def convert_to_multilabel(task: TrainingTask) -> TrainingTask:
    """Give each clip every class except its own."""
    labels = task.examples.labels[:, None] != np.arange(task.class_count)
    return replace(task, examples=replace(task.examples, labels=labels), target=MULTIPLE)


def create_model(name, **overrides):
    return resolve_model(name, MODEL_SETTINGS[name] | overrides, name)


def train_model(name, task: TrainingTask, **overrides) -> TrainedModel:
    model = create_model(name, **overrides)
    class_mask = np.ones(task.class_count, bool)
    return TrainedModel(model, task.examples.normaliser, class_mask, model.fit(task).weights)
