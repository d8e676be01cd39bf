"""Vector models that train on the segments of long clips."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.array_files import CLASSES, FRAMES, VECTORS, write_array_dataset, write_arrays
from support.every_kind import ESTIMATOR, FIXTURES
from support.helpers import (
    RATE,
    TABLE,
    create_config,
    load_audit,
    load_fold_results,
    read_result,
    run_in_process,
    synthesize_tone,
    write_clips,
    write_table,
)

import scenebench
from scenebench.base.errors import InputError
from scenebench.features import resolve_feature
from scenebench.features.joined import JoinedFeature
from scenebench.features.segmented import SegmentedFeature
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan
from scenebench.serving.export import export_onnx

MODELS = Path("results/data/s/models")
ARRAYS = {"frames": FRAMES, "vectors": VECTORS, "untimed": FRAMES | {"frame_rate": None}}


def create_system(features, model="ridge", seconds=0.5):
    return {"features": [features], "model": model, "params": {"example_seconds": seconds}}


def write_clips_of_unequal_length(level=0.008):
    """Tones of 0.3 to 2.2 s, which make one to four segments of 0.5 s."""
    table, rng = write_clips(), np.random.default_rng(0)
    for filename, label in zip(table.filename, table.label, strict=True):
        tone = synthesize_tone(CLASSES.index(label), rng, rng.uniform(0.3, 2.2), level=level)
        soundfile.write(f"data/{filename}", tone, RATE)
    return write_table(table.drop(index=[0, 3, 20]).sample(frac=1, random_state=0))


def extract_segment_vectors(path):
    samples = soundfile.read(path)[0]
    count = max(1, round(len(samples) / RATE / 0.5))
    length, vectors = len(samples) // count, []
    for index in range(count):
        soundfile.write("segment.wav", samples[index * length : (index + 1) * length], RATE)
        frames = scenebench.extract("logmel", "segment.wav")
        vectors.append(np.r_[frames.mean(0), frames.std(0)])
    return np.array(vectors)


def test_probabilities_equal_those_of_scikit_learn_on_separate_segment_files():
    write_clips_of_unequal_length()
    systems = {"segments": create_system("logmel", "logistic")}
    plan = run_in_process(create_config(systems, class_weight="none"))
    audit = load_audit(plan)
    vectors = [extract_segment_vectors(f"data/{name}") for name in audit.clips.filename]
    assert set(map(len, vectors)) == {1, 2, 3, 4}
    for fold, result in enumerate(load_fold_results(plan)["segments"]):
        training = audit.splits.get_training_indices(fold)
        labels = np.repeat(audit.splits.labels[training], [len(vectors[i]) for i in training])
        reference = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
        reference.fit(np.vstack([vectors[index] for index in training]), labels)
        means = [vectors[index].mean(axis=0) for index in result.predictions.clips]
        np.testing.assert_allclose(
            result.predictions.probabilities, reference.predict_proba(means), atol=5e-3
        )


def test_saved_and_exported_models_agree_at_any_length():
    write_clips_of_unequal_length()
    systems = {
        "ridge": create_system("texture+mfcc"),
        "estimator": create_system("texture", ESTIMATOR),
    }
    run_in_process(create_config(systems, final=True), "report")
    assert "equal segments of about 0.5 s" in Path("results/data/s/methods.md").read_text()
    assert read_result("scores").status.tolist() == ["ok", "ok"]
    model = replace(scenebench.load(MODELS / "ridge"), clip_seconds=9)
    export_onnx(model, Path("m.onnx"))
    session, rng = onnxruntime.InferenceSession("m-samples.onnx"), np.random.default_rng(1)
    for seconds in (0.1, 0.74, 0.76, 2.6001):
        clips = np.float32([synthesize_tone(n, rng, seconds, level=0.008) for n in range(3)])
        for samples, actual in zip(clips, session.run(None, {"samples": clips})[0], strict=True):
            soundfile.write("clip.wav", samples, RATE, "FLOAT")
            expected = list(model.predict("clip.wav").probabilities.values())
            np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_an_encoder_batches_segments_across_clips():
    encoder = resolve_feature({"base": "embedding", "model": f"{FIXTURES}/encoders/whisper"}, "")
    feature = SegmentedFeature.from_feature(encoder, 1)
    extract = feature.build_extractor(feature.combine_arrays([encoder.fetch_weights()]))
    rng = np.random.default_rng(0)
    signals = [np.float32(synthesize_tone(n, rng, seconds)) for n, seconds in enumerate((3, 1, 2))]
    for signal, actual in zip(signals, extract(iter(signals), RATE), strict=True):
        expected = [encoder.compute(segment, RATE)[0] for segment in signal.reshape(-1, RATE)]
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_precomputed_frames_are_cut_and_a_clip_vector_is_repeated():
    sets = [resolve_feature(ARRAYS[name], name) for name in ("frames", "vectors")]
    frames, vector = np.arange(62.0)[:, None], np.array([[7.0]])
    rows = SegmentedFeature.from_feature(JoinedFeature(sets=sets), 1).join_frames([frames, vector])
    expected = [[part.mean(), part.std(), 7] for part in np.split(frames, [20, 41])]
    np.testing.assert_allclose(rows, expected, rtol=1e-6)


def test_a_model_on_audio_and_arrays_predicts_new_files():
    write_arrays(write_clips(seconds=1), frame_counts=(19, 22))
    systems = {"segments": create_system("frames+summary")}
    run_in_process(create_config(systems, features=ARRAYS, final=True))
    model = scenebench.load(MODELS / "segments").with_features("frames")
    assert [model.predict(f"data/audio/r{n}x0_0.wav").predicted for n in range(3)] == CLASSES


@pytest.mark.parametrize("features", ["vectors", "untimed", "frames+untimed"])
def test_arrays_without_a_frame_rate_are_refused(features):
    write_array_dataset()
    with pytest.raises(InputError, match="`example_seconds` needs frames with a `frame_rate`"):
        WorkflowPlan(create_config({"segments": create_system(features)}, features=ARRAYS))


@pytest.mark.parametrize(("seconds", "has_segments"), [(14.9, False), (15, True)])
def test_baselines_adds_segments_only_for_long_clips(seconds, has_segments):
    write_clips(recordings=3, takes=1, seconds=seconds)
    (jobs,) = WorkflowPlan({"dataset": TABLE, "run": "baselines"}).studies
    assert ("segments" in [system.name for system in jobs.study.systems]) == has_segments


@pytest.mark.parametrize(
    ("labels", "target", "metric", "bounds"),
    [
        ({"bus": "bus", "park": "bus;park", "tram": "tram"}, "multiple", "map", (90, 100)),
        ({"bus": 1.5, "park": 4.0, "tram": 9.25}, "regression", "mae", (0, 1)),
    ],
)
def test_segments_take_their_clips_labels_for_other_targets(labels, target, metric, bounds):
    table = write_clips_of_unequal_length(level=0.05)
    write_table(table.assign(label=table.label.map(labels)))
    run_in_process(create_config({"segments": create_system("logmel")}, target=target))
    assert bounds[0] <= read_result("scores")[metric][0] <= bounds[1]
