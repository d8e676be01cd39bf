"""Continuous features, frame targets, and the training of frame-level models."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from support.every_kind import FIXTURES

from scenebench.data.clips import Clip
from scenebench.data.events import EventArrays, EventScales, Timeline, WindowArrays
from scenebench.data.splits import TEST, TRAIN, Splits
from scenebench.features import resolve_feature
from scenebench.features.chunks import extract_window_frames
from scenebench.features.continuous import ContinuousFeature
from scenebench.features.contract import FrameGrid
from scenebench.features.frontend import FrontEnd
from scenebench.features.store import FeatureStore
from scenebench.models import resolve_model
from scenebench.models.frame_examples import FrameExamples
from scenebench.models.networks import trainer
from scenebench.serving.classifier import Classifier
from scenebench.serving.export import export_onnx
from scenebench.serving.member import Member
from scenebench.training import FoldTrainer, Learner

GRID = FrameGrid(frame_seconds=0.1, margin_seconds=0.2, context_seconds=0.2)
SHORT = {"max_epochs": 2, "epoch_batches": 20, "crop_frames": 32, "learning_rate": 0.02, "gain": 0}
SETTINGS = {
    "frame_cnn": SHORT | {"width": 16, "depth": 2},
    "frame_crnn": SHORT | {"width": 8, "pools": [4], "dropout": 0},
    "frame_head": SHORT | {"width": 8, "depth": 1, "dropout": 0},
}


def extract_frames(definition, bounds, sample_rate):
    source = resolve_feature(definition, "")
    feature = ContinuousFeature(source=source).adapt_to_frame_rate(250)
    front_end = FrontEnd(feature=feature, rate=sample_rate)
    windows = [Clip("a.wav", start, end, "") for start, end in bounds]
    compute = feature.build_extractor(feature.fetch_weights())
    frames = np.concatenate(list(extract_window_frames("", windows, "mix", front_end, compute)))
    return frames, front_end.frame_grid.frame_seconds


def write_click(rate):
    samples = np.random.default_rng(0).normal(0, 1e-3, round(18.5 * rate))
    samples[round(17.2345 * rate)] = 1
    soundfile.write("a.wav", samples, rate, "FLOAT")


def test_frames_keep_time_and_do_not_depend_on_the_windows():
    write_click(22050)  # 4 ms are not a whole number of samples
    definition = {"base": "logmel", "bands": 8}
    whole, frame_seconds = extract_frames(definition, [(0, 18.5)], 22050)
    assert len(whole) == round(18.5 / frame_seconds)
    assert whole.sum(axis=1).argmax() == int(17.2345 / frame_seconds)
    parts, _ = extract_frames(definition, [(9.03, 9.031), (9.031, 16.1), (16.1, 18.5)], 22050)
    np.testing.assert_array_equal(parts, whole[round(9.03 / frame_seconds) :])


@pytest.mark.parametrize("name", ["whisper", "ast"])
def test_encoder_frames_cover_the_file(name):
    write_click(16000)
    definition = {"base": "embedding", "model": str(FIXTURES / "encoders" / name)}
    frames, frame_seconds = extract_frames(definition, [(16, 18.5)], 16000)
    assert (frames.shape, frame_seconds) == ((125, 512), 0.02)
    assert frames.std(axis=0).min() > 0


def create_problem():
    """One file in 6 windows of 100 frames. Class 1 is rare, and class 2 is only tested."""
    rng = np.random.default_rng(0)
    starts = np.arange(4, 590, 17) + rng.integers(3, size=35)
    labels = np.zeros(35, int)
    labels[[3, 14, 30]], labels[15] = 1, 2
    frames, expected = rng.normal(0, 0.3, (600, 16)), np.zeros((600, 3), bool)
    for start, label in zip(starts, labels, strict=True):
        frames[start : start + 7, 5 * label : 5 * label + 5] += 2
        expected[start : start + 7, label] = True
    windows = WindowArrays(np.zeros(6, int), np.arange(6) * 10.0, np.arange(1, 7) * 10.0)
    events = EventArrays(np.zeros(35, int), labels, starts / 10, starts / 10 + 0.7)
    timeline = Timeline(windows, events, EventScales(10, 10, 0.2, 1))
    roles = np.array([[TRAIN, TRAIN, TEST, TRAIN, TRAIN, TRAIN]] * 2)
    by_window = expected.reshape(6, 100, 3).any(axis=1)
    splits = Splits(list("abc"), ["1"], by_window, np.arange(6), roles, "multiple", timeline)
    return splits, frames, expected[200:300]


def create_learner(kind, frames):
    store = FeatureStore.from_arrays(np.split(frames, 6))
    return Learner(resolve_model(kind, SETTINGS[kind], kind), store, frame_grid=GRID)


@pytest.mark.parametrize("kind", SETTINGS)
def test_model_learns_frames_and_exports_them(kind):
    splits, frames, expected = create_problem()
    model, _ = FoldTrainer(splits, 0).train(create_learner(kind, frames))
    frames = frames[200:300].astype(np.float32)
    actual = np.concatenate(list(model.predict_frames(np.split(frames, [1, 40]))))
    assert ((actual[:, 0] > 0.5) == expected[:, 0]).mean() > 0.9
    assert expected[actual[:, 1].argmax(), 1]
    assert not actual[:, 2].any()

    feature = ContinuousFeature(source=resolve_feature({"base": "lfcc"}, ""))
    member = Member(FrontEnd(feature=feature, rate=8000), model, {})
    export_onnx(Classifier(splits.classes, [member], 10), Path("m.onnx"))
    (exported,) = onnxruntime.InferenceSession("m.onnx").run(None, {"features": frames[None, :50]})
    np.testing.assert_allclose(exported[0], next(model.predict_frames([frames[:50]])), atol=1e-4)


def test_resumed_training_ignores_frames_near_the_test_window(monkeypatch):
    splits, frames, _ = create_problem()
    expected, _ = FoldTrainer(splits, 0).train(create_learner("frame_cnn", frames))
    frames[198:302] = 1e6

    def interrupt(fraction):
        if fraction == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    fold_trainer, progress = FoldTrainer(splits, 0, workspace=Path("w"), on_progress=interrupt), []
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        fold_trainer.train(create_learner("frame_cnn", frames))
    resumed = replace(fold_trainer, on_progress=progress.append)
    actual, _ = resumed.train(create_learner("frame_cnn", frames))
    assert progress == [1]
    np.testing.assert_equal(actual.weights, expected.weights)


def test_targets_separate_touching_events_of_one_class():
    events = EventArrays(*np.array([[0, 0, 0, 0], [0, 1, 0, 0], [2, 4, 8, 13], [8, 9, 15, 18]]))
    targets = np.zeros((18, 2), int)
    FrameExamples([np.zeros((20, 1))], events, 0.1).encode_targets(0, 1, targets)
    actual = ["".join(map(str, column)) for column in targets.T]
    assert actual == ["011110011100111110", "000111110000000000"]
