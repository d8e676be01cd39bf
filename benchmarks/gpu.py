"""Whole epochs on a GPU, with the GRU's kernel, with its loop, and with the baseline."""

import itertools
import math
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import yaml

from scenebench.base import devices
from scenebench.base.paths import WORKFLOW_ROOT
from scenebench.features.store import FeatureStore
from scenebench.models import resolve_model
from scenebench.models.contract import TrainingTask
from scenebench.models.examples import Examples, Normaliser

CLASSES, BATCH = 15, 32
FOLDS, FOLD_CLIPS, EPOCHS = 4, 3510, 200  # of Jallet's grid on TUT 2017
NETWORKS = {
    "CRNN, narrowest": ("crnn", {"width": 32, "pools": [8], "depth": 1}),
    "CRNN-1": ("crnn", {}),
    "CRNN, widest": ("crnn", {"width": 160, "pools": [5, 2, 2, 1], "depth": 4}),
    "CNN 96": ("cnn", {}),
}


def benchmark_gpu():
    """A step of 32 clips of 501 frames, over whole epochs on a GPU; wall time."""
    if error := devices.get_gpu_error():
        print(f"There is no GPU to measure: {error}.")
        return
    print(f"{devices.get_device_name()}, in {devices.resolve_precision('auto')}")
    clips = np.random.default_rng(0).standard_normal((FOLD_CLIPS, 501, 40), np.float32)
    for name, (kind, sizes) in NETWORKS.items():
        print(f"{name}: {compare_variants(kind, sizes, clips)}")
    print(estimate_grid_time(clips))


def compare_variants(kind, sizes, clips):
    """The slow variants are timed over a few steps, and without validation."""
    from scenebench.models.kernels import gru

    subset = clips[: (3 if kind == "crnn" else 50) * BATCH]
    steps, subset_steps = math.ceil(0.9 * len(clips) / BATCH), math.ceil(len(subset) / BATCH)
    fast = time_epoch(kind, sizes, build_examples(clips), 3) / steps
    plain = time_plain_epoch(kind, sizes, subset) / subset_steps
    summary = f"{1000 * fast:.1f} ms a step, {plain / fast:.1f}x the baseline"
    if kind != "crnn":
        return summary
    with mock.patch.object(gru, "select_recurrence", lambda *_: gru._Recurrence):
        loop = (
            time_epoch(kind, sizes | {"monitor": "none"}, build_examples(subset), 2) / subset_steps
        )
    return f"{summary}, {loop / fast:.1f}x the same with the GRU as a loop"


def estimate_grid_time(clips):
    """From every fifth point, which covers each width, pooling and depth."""
    study = yaml.safe_load((WORKFLOW_ROOT / "workflow/studies/jallet2017.yaml").read_text())[
        "study"
    ]
    grid, examples = study["systems"]["CNN"]["grid"], build_examples(clips)
    points = [
        (kind, dict(zip(grid, values, strict=True)))
        for kind, *values in itertools.product(["cnn", "crnn"], *grid.values())
    ]
    seconds = [time_epoch(kind, sizes, examples, 1) for kind, sizes in points[2::5]]
    hours = np.mean(seconds) * EPOCHS * FOLDS * len(points) / 3600
    return (
        f"Jallet's grid: an epoch takes {min(seconds):.2f} to {max(seconds):.2f} s at"
        f" {len(seconds)} points, so {hours:.0f} hours for all, one at a time to the last epoch"
    )


def build_examples(clips):
    store, indices = FeatureStore.from_arrays(clips), np.arange(len(clips))
    return Examples(store, Normaliser.from_store(store, indices), indices, indices % CLASSES)


def time_epoch(kind, sizes, examples, epochs):
    """The first epoch compiles, and is not counted. Each ends by fetching its loss from the GPU."""
    model = resolve_model(kind, sizes | {"max_epochs": 1 + epochs}, kind)
    indices, epoch_end_times = np.arange(len(examples)), []

    def record_epoch_end(fraction):
        epoch_end_times.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as directory:
        held_out = indices % 10 == 1
        model.fit(
            TrainingTask(
                examples, held_out, indices, CLASSES, Path(directory), on_progress=record_epoch_end
            )
        )
    return np.median(np.diff(epoch_end_times))


def time_plain_epoch(kind, sizes, clips):
    import plain_models
    from lightning.pytorch.callbacks import LambdaCallback

    network, epoch_end_times = plain_models.ConvNet(kind, clips.shape[2], CLASSES, **sizes), []

    def record_epoch_end(*_):
        network.output.bias.sum().item()  # waits for the GPU
        epoch_end_times.append(time.perf_counter())

    options = {"max_epochs": 3, "callbacks": [LambdaCallback(on_train_epoch_end=record_epoch_end)]}
    labels = np.arange(len(clips)) % CLASSES
    plain_models.train(network, clips, labels, BATCH, device=devices.get_device(), **options)
    return np.median(np.diff(epoch_end_times))
