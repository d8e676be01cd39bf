"""Detecting that the user's code has changed since a model was saved with it.

A saved model records that code's outputs for a test signal. Comparing outputs instead of source
text accepts harmless edits, and detects changes in anything that the code calls.
"""

import math
from pathlib import Path

import numpy as np

from scenebench.base.errors import InputError
from scenebench.data.audio import Signal
from scenebench.data.precomputed.clip import PrecomputedClip
from scenebench.features.precomputed import list_precomputed
from scenebench.models.contract import Weights
from scenebench.serving.classifier import Classifier
from scenebench.serving.member import Member

MAX_RECORDED_FRAMES, MAX_SIGNAL_SECONDS = 64, 30
SHAPE_KEY, FRAMES_KEY, OUTPUTS_KEY = "shape", "frames", "probabilities"  # in saved models


def list_import_paths(member: Member) -> list[str]:
    """Return the import paths of the user's code that `member` runs."""
    components = *member.front_end.feature.parts, member.model.settings
    return [component.user_import_path for component in components if component.user_import_path]


def record_outputs(classifier: Classifier, member: Member) -> Weights:
    """Return the outputs that are repeatable. Code that draws random numbers cannot be checked."""
    if not list_import_paths(member):
        return {}
    first, second = (_run_probe(classifier, member) for _ in range(2))
    return {key: value for key, value in first.items() if _is_close(value, second[key])}


def verify_outputs(classifier: Classifier, member: Member, expected: Weights, path: Path) -> None:
    """Raise InputError if the user's code no longer gives the outputs recorded in `path`."""
    if not expected:
        return
    try:
        actual = _run_probe(classifier, member)
        if all(_is_close(expected[key], actual[key]) for key in expected):
            return
        outcome = "other values"
    except Exception as error:  # the user's code can raise anything
        outcome = f"{type(error).__name__}: {error}"
    raise InputError(
        f"{' or '.join(list_import_paths(member))} has changed since {path} was saved, and now"
        f" gives {outcome}. Restore the code that it was trained with, or train it again."
    )


def _run_probe(classifier: Classifier, member: Member) -> Weights:
    """The test signal is a linear chirp in noise, with rising amplitude. It must never change."""
    sample_rate = member.front_end.rate or 1  # 0 for a study without audio
    sample_count = max(1, round(min(classifier.clip_seconds, MAX_SIGNAL_SECONDS) * sample_rate))
    time = np.arange(sample_count) / sample_count
    noise = np.random.RandomState(0).uniform(-0.1, 0.1, sample_count)  # a frozen stream in NumPy
    samples = (np.sin(np.pi * sample_count * time**2 / 2) * 0.5 + noise) * (0.02 + time)
    arrays = {
        feature.array_key: feature.attach_frame_rate(
            np.random.RandomState(0)
            .uniform(-1, 1, (MAX_RECORDED_FRAMES if feature.frame_rate else 1, feature.values or 1))
            .astype(np.float32)
        )
        for feature in list_precomputed(member.front_end.feature)
    }
    signal = Signal(samples.astype(np.float32), sample_rate)
    frames = classifier.frames(
        member.front_end, PrecomputedClip(arrays, signal) if arrays else signal
    )
    return {
        SHAPE_KEY: np.array(frames.shape),
        FRAMES_KEY: frames[:: math.ceil(len(frames) / MAX_RECORDED_FRAMES)],
        OUTPUTS_KEY: member.model.predict_probabilities([frames]),
    }


def _is_close(expected: np.ndarray, actual: np.ndarray) -> bool:
    if expected.shape != actual.shape or expected.dtype.kind == "i":
        return np.array_equal(expected, actual)
    return np.allclose(actual, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).mean())
