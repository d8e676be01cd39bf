"""Frame-level and window detectors, from annotated audio to saved models and ONNX."""

import json
import tracemalloc
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile
from support.helpers import RATE, run_in_process

import scenebench
from scenebench.base.errors import InputError
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan
from scenebench.serving.export import export_onnx

PITCHES = {"low": 700, "high": 2100}
FRAME_PARAMS = {
    "max_epochs": 2,
    "epoch_batches": 60,
    "crop_frames": 48,
    "learning_rate": 0.02,
    "dropout": 0,
}
SYSTEMS = {
    "frames": {
        "features": ["bands"],
        "model": "frame_cnn",
        "params": FRAME_PARAMS | {"width": 24, "depth": 2},
    },
    "windows": {"features": ["bands"], "model": "ridge"},
    "both": {"model": "fusion", "params": {"systems": ["windows", "frames"], "weights": [1, 4]}},
}
CONFIG = {
    "dataset": "audio",
    "annotations": "events.csv",
    "clip_seconds": 0.5,
    "frame_rate": 100,
    "onset_tolerance": 0.02,
    "folds": 2,
    "final": True,
    "features": {"bands": {"base": "logmel", "bands": 32}},
    "studies": {"s": {"systems": SYSTEMS}},
}


def write_calls(path, seconds, seed, rate=RATE):
    """Write bouts of three calls, 50 ms apart, and return their (start, end, label)."""
    rng, events = np.random.default_rng(seed), []
    samples, start = 0.02 * rng.standard_normal(round(seconds * rate)), rng.uniform(0.3, 1)
    while start < seconds - 1.2:
        label = rng.choice(list(PITCHES))
        for length in rng.uniform(0.1, 0.3, 3):
            indices = np.arange(round(start * rate), round((start + length) * rate))
            tone = np.sin(2 * np.pi * PITCHES[label] * indices / rate)
            samples[indices] += rng.uniform(0.1, 0.3) * tone
            events.append((start, start + length, label))
            start += length + 0.05
        start += rng.uniform(1.2, 2)
    soundfile.write(path, samples, rate)
    return events


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with chdir(directory := tmp_path_factory.mktemp("frames")):
        Path("audio").mkdir()
        rows = [
            (f"{seed}.wav", *event)
            for seed, seconds in enumerate([17.3, 9.1, 12.77, 20.2])
            for event in write_calls(f"audio/{seed}.wav", seconds, seed)
        ]
        pd.DataFrame(rows, columns=["filename", "start", "end", "label"]).to_csv(
            "events.csv", index=False
        )
        run_in_process(CONFIG)
    return directory


def load_detector(project, name):
    return scenebench.load(next(project.glob(f"results/*/s/models/{name}")))


@pytest.mark.parametrize("rate", [RATE, 11025])
def test_repeated_calls_are_detected_separately_at_their_times(project, rate):
    expected = write_calls("new.wav", 45.3, seed=9, rate=rate)
    actual = load_detector(project, "frames").detect("new.wav")
    assert [event.label for event in actual] == [label for *_, label in expected]
    np.testing.assert_allclose([e[:2] for e in actual], [e[:2] for e in expected], atol=0.025)


def test_fusion_with_a_window_model_keeps_the_frame_rate(project):
    onsets = np.array([start for start, *_ in write_calls("new.wav", 45.3, seed=9)])
    starts = np.array([event.start for event in load_detector(project, "both").detect("new.wav")])
    match_count = (np.abs(starts[:, None] - onsets).min(axis=0) < 0.025).sum()
    assert match_count > 0.85 * max(len(starts), len(onsets))


def test_scores_rank_frames_above_windows(project):
    scores = pd.read_csv(next(project.glob("results/*/s/scores.csv")), index_col="system")
    assert scores.event_f1["frames"] > 90 > 30 > scores.event_f1["windows"]


def test_shorter_hop_sharpens_a_window_model(project):
    onsets = np.array([start for start, *_ in write_calls("new.wav", 45.3, seed=9)[::3]])
    model, errors = load_detector(project, "windows"), []
    for hop in (None, 0.05):
        starts = np.array([event.start for event in model.detect("new.wav", hop=hop)])
        errors.append(np.abs(starts[:, None] - onsets).min(axis=0).mean())
    assert errors[1] < 0.7 * errors[0]


def test_operating_points_select_events(project):
    expected = write_calls("new.wav", 20, seed=9)
    model = load_detector(project, "frames")
    only_low = model.detect("new.wav", threshold={"high": 1})
    assert [event.label for event in only_low] == [e[2] for e in expected if e[2] == "low"]
    annotated = pd.read_csv(project / "events.csv").label.value_counts()
    curves = model.decision_parameters.curves
    assert [curves[n].positive_count for n in (0, 1)] == annotated[model.classes].tolist()


def test_window_labels_agree_with_the_frames(project):
    events = write_calls("new.wav", 10.2, seed=9)
    windows = list(load_detector(project, "frames").timeline("new.wav", window=1, hop=0.4))
    assert windows[-1].end == 10.2
    for window in windows:
        overlaps = dict.fromkeys(PITCHES, -1)
        for start, end, label in events:
            overlaps[label] = max(overlaps[label], min(end, window.end) - max(start, window.start))
        for label, overlap in overlaps.items():
            assert abs(overlap) < 0.06 or (label in window.labels) == (overlap > 0)


def test_memory_does_not_grow_with_the_file(project):
    model, peaks = load_detector(project, "frames"), []
    for seconds in (200, 800):
        soundfile.write("long.wav", np.random.default_rng(0).normal(0, 0.02, seconds * RATE), RATE)
        tracemalloc.start()
        model.detect("long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize("sample_count", [1, 50, 8 * RATE + 1])
def test_files_of_awkward_lengths_are_analysed(project, sample_count):
    soundfile.write("short.wav", np.random.default_rng(0).normal(0, 0.02, sample_count), RATE)
    model = load_detector(project, "both")
    assert all(event.end <= sample_count / RATE for event in model.detect("short.wav"))
    assert model.predict("short.wav").end == sample_count / RATE


def test_onnx_gives_the_frames_that_predict_decodes(project):
    write_calls("new.wav", 25.37, seed=9)
    model = load_detector(project, "frames")
    export_onnx(model, Path("m.onnx"))
    description = json.loads(Path("m.json").read_text())
    samples = soundfile.read("new.wav", dtype="float32")[0]
    session = onnxruntime.InferenceSession(description["from_samples"]["file"])
    actual = session.run(["probabilities"], {"samples": samples[None]})[0][0]
    frame_seconds = description["networks"][0]["frame_seconds"]
    frames = model.timeline("new.wav", window=frame_seconds)
    np.testing.assert_allclose(actual, [[*f.probabilities.values()] for f in frames], atol=1e-3)
    assert description["decoders"][0] == model.decision_parameters.decoders[0]._asdict()


def test_frame_level_model_needs_annotations_and_frames(project):
    with chdir(project):
        Path("clips.csv").write_text("filename,label\naudio/0.wav,a\naudio/1.wav,b\n")
        clips = {key: CONFIG[key] for key in ("features", "studies")} | {"dataset": "clips.csv"}
        with pytest.raises(InputError, match="frame_cnn detects timed events"):
            WorkflowPlan(clips)
        with pytest.raises(InputError, match="frame_cnn needs frames"):
            WorkflowPlan(CONFIG | {"features": {"bands": {"base": "summary"}}})
