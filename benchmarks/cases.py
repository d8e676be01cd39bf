"""One benchmark case, run by scenebench or by the baseline in a separate process.

Usage: cases.py CASE SIDE ARGUMENTS_AS_JSON. Prints processor seconds by name, as JSON.
"""

import json
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

CLASSES = 15


def time_function(function, repeats=1):
    times = []
    for _ in range(repeats):
        start_time = time.process_time()
        function()
        times.append(time.process_time() - start_time)
    return min(times)


def time_features(side, path, warm_up, repeats):
    if side == "plain":
        from plain import extract
    else:
        from scenebench import extract
    timings = {}
    for name in ("mfcc", "lfcc", "antimfcc", "chroma", "apgd", "logmel"):
        extract(name, warm_up)
        timings[name] = time_function(partial(extract, name, path), repeats)
    return timings


def time_gmm(side, components, values):
    rng = np.random.default_rng(0)
    frames = rng.standard_normal((88_000, values)) + rng.integers(2, size=(88_000, 1))
    start = frames[:components]
    if side.startswith("plain"):
        from plain_mixture import fit_mixture

        frames = frames.astype(np.float32 if side == "plain32" else float)
        fit = partial(fit_mixture, frames, components, 10, start.astype(frames.dtype), tol=0)
    else:
        from scenebench.models.kernels.mixture import DiagonalMixture

        frames = frames.astype(np.float32)
        fit = partial(DiagonalMixture(components, 10, tol=0, means_init=start).fit, frames)
    return {
        "training": time_function(fit),
        "predicting": time_function(partial(fit().score_samples, frames)),
    }


def time_network(side, model, clips, values, settings):
    """Train on clips of 501 frames after a small warm-up, then predict 16 of them."""
    data = np.random.default_rng(0).standard_normal((clips, 501, values), np.float32)
    train = _train_plain_network if side == "plain" else partial(_train_scenebench_network, side)
    train(model, data[:2, :30], settings | ({"steps": 1} if model == "dnn" else {}))(data[:1])
    predictors = []
    training = time_function(lambda: predictors.append(train(model, data, settings)), 2)
    return {"training": training, "predicting": time_function(partial(predictors[0], data[:16]), 2)}


def _train_scenebench_network(precision, model, data, settings):
    from scenebench.features.store import FeatureStore
    from scenebench.models import resolve_model
    from scenebench.models.contract import TrainingOptions, TrainingTask
    from scenebench.models.examples import Examples
    from scenebench.models.trained_model import TrainedModel

    resolved, clips, store = (
        resolve_model(model, settings, model),
        np.arange(len(data)),
        FeatureStore.from_arrays(data),
    )
    examples = Examples(store, resolved.fit_normaliser(store, clips), clips, clips % CLASSES)
    with tempfile.TemporaryDirectory() as directory:
        task = TrainingTask(
            examples,
            clips < 0,
            clips,
            CLASSES,
            Path(directory),
            TrainingOptions(precision=precision),
        )
        weights = resolved.fit(task).weights
    return TrainedModel(
        resolved, examples.normaliser, np.ones(CLASSES, bool), weights
    ).predict_probabilities


def _train_plain_network(model, data, settings):
    import plain_models
    import torch

    def stack_context(clips):
        return clips[
            :, np.clip(np.arange(clips.shape[1])[:, None] + np.arange(-2, 3), 0, clips.shape[1] - 1)
        ].reshape(*clips.shape[:2], -1)

    prepare, labels = (
        stack_context if model == "fnn" else np.asarray,
        np.arange(len(data)) % CLASSES,
    )
    if model in ("dnn", "fnn"):
        frames = np.concatenate(prepare(data))
        sizes = [frames.shape[1], *settings.get("hidden", [50, 50]), CLASSES]
        limits = (
            {"max_steps": settings["steps"]}
            if model == "dnn"
            else {"max_epochs": settings["max_epochs"]}
        )
        layers = plain_models.build_perceptron(sizes, 0.2 * (model == "fnn"))
        size = 1024 if model == "dnn" else 256
        trained = plain_models.train(
            layers, frames, labels.repeat(data.shape[1]), size, model == "dnn", **limits
        )
    else:
        sizes = {key: value for key, value in settings.items() if key != "max_epochs"}
        layers = plain_models.ConvNet(model, data.shape[2], CLASSES, **sizes)
        trained = plain_models.train(layers, data, labels, 32, max_epochs=settings["max_epochs"])
    return torch.no_grad()(lambda clips: trained(torch.from_numpy(prepare(clips))))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    case = {"features": time_features, "gmm": time_gmm, "network": time_network}[sys.argv[1]]
    print(json.dumps(case(sys.argv[2], **json.loads(sys.argv[3]))))
