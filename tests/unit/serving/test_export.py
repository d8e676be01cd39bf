"""Exported ONNX graphs give the same outputs as the saved model."""

import json
from dataclasses import replace
from pathlib import Path

import librosa
import numpy as np
import onnxruntime
import pytest
import soundfile
from support.every_kind import ESTIMATOR, FIXTURES, NETWORKS, TRUSTED, write_every_kind_study
from support.helpers import RATE, synthesize_tone

import scenebench as api
from scenebench.data.audio import Signal
from scenebench.features import resolve_feature
from scenebench.features.frontend import FrontEnd
from scenebench.features.joined import JoinedFeature
from scenebench.features.store import FeatureStore
from scenebench.models import resolve_model
from scenebench.models.contract import TrainingOptions, TrainingTask
from scenebench.models.examples import Examples
from scenebench.models.trained_model import TrainedModel
from scenebench.serving.classifier import Classifier
from scenebench.serving.export import export_onnx
from scenebench.serving.member import Member
from scenebench.targets import TARGETS
from scenebench.targets.decisions.parameters import DecisionParameters

MODELS = FIXTURES / "format1/models"


def synthesize_clips(clip_count, seconds, seed=0):
    rng = np.random.default_rng(seed)
    clips = np.float32(
        [synthesize_tone(n % 3, rng, seconds, level=0.015) for n in range(clip_count)]
    )
    return clips * np.float32(np.linspace(0.3, 1, clips.shape[1]))


def run_onnx(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def make_feature(base, **settings):
    return resolve_feature({"base": base, **settings}, base)


def train_member(
    name, features, labels=None, target="single", weight=1, balanced=False, **settings
):
    labels, clips = np.arange(30) % 3 if labels is None else labels, np.arange(30)
    front_end, target = FrontEnd(feature=features, rate=RATE), TARGETS[target]
    store = FeatureStore.from_arrays(
        [front_end(Signal(item, RATE)) for item in synthesize_clips(30, 0.5)]
    )
    model = resolve_model(name, settings, name).adapt_to_target(target.name)
    seen = target.encode_indicators(labels, 3).any(axis=0)
    examples = Examples(
        store, model.fit_normaliser(store, clips), clips, target.select_classes(labels, seen)
    )
    options = TrainingOptions(balanced=balanced, precision="float32")
    task = TrainingTask(examples, clips < 6, clips, seen.sum(), Path(name), options, target)
    trained = TrainedModel(model, examples.normaliser, seen, model.fit(task).weights, target)
    return Member(front_end, trained, {}, weight)


def check_from_samples(model, atol=2e-3):
    export_onnx(model, Path("m.onnx"), force=True)
    description = json.loads(Path("m.json").read_text())["from_samples"]
    assert description["sample_rate"] == RATE
    for clip_count, seconds in ((1, 0.01), (12, 0.5), (2, 2.7)):
        samples = synthesize_clips(clip_count, seconds, seed=1)
        if seconds > 1:
            samples[0, samples.shape[1] // 2 :] = 0  # digital silence
        actual, decisions = run_onnx(description["file"], samples=samples)
        expected, expected_decisions = replace(model, clip_seconds=9).classify(
            Signal(s, RATE) for s in samples
        )
        np.testing.assert_allclose(actual, expected, atol=atol)
        np.testing.assert_array_equal(
            decisions, model.target.encode_indicators(expected_decisions, 3)
        )


@pytest.mark.parametrize("name", [*NETWORKS, "gmm", "logistic", "svm", "forest", "own", "whisper"])
def test_a_member_takes_features_of_any_length_rebuilt_from_the_json(name):
    write_every_kind_study()
    export_onnx(model := api.load(MODELS / name, TRUSTED), Path("m.onnx"))
    (description,) = json.loads(Path("m.json").read_text())["networks"]
    kind, settings = description["feature"]["kind"], description["feature"]["settings"]
    if kind == "function":
        kind, settings = settings["import_path"], settings["params"]
    for clip_count, seconds in ((1, 0.1), (3, 2.7)):
        for number, samples in enumerate(synthesize_clips(clip_count, seconds)):
            soundfile.write(f"{number}.wav", samples, RATE)
        paths = [f"{number}.wav" for number in range(clip_count)]
        frames = np.stack(
            [api.extract(kind, p, description["sample_rate"], **settings) for p in paths]
        )
        expected = [
            list(replace(model, clip_seconds=9).predict(p).probabilities.values()) for p in paths
        ]
        np.testing.assert_allclose(run_onnx("m.onnx", features=frames)[0], expected, atol=2e-4)


def test_log_mel_bands_are_rebuilt_from_the_json_without_scenebench():
    bands = make_feature("logmel", bands=24, window_ms=27, hop_ms=11, floor=-9)
    model = Classifier(
        list("abc"),
        [train_member("ridge", bands)],
        0.5,
        decision_parameters=DecisionParameters(temperature=0.5),
    )
    export_onnx(model, Path("m.onnx"))
    (samples,), description = (
        synthesize_clips(1, 0.5, seed=2),
        json.loads(Path("m.json").read_text()),
    )
    recipe = description["networks"][0]["spectrogram"]
    mel = librosa.feature.melspectrogram(
        y=samples + recipe["add_to_samples"], **recipe["melspectrogram"]
    )
    frames = np.maximum(np.log(mel.T + recipe["add_before_natural_log"]), recipe["floor"])
    np.testing.assert_allclose(frames, bands.compute(samples, RATE), atol=1e-4)
    expected, _ = model.classify([Signal(samples, RATE)])
    np.testing.assert_allclose(run_onnx("m.onnx", features=frames[None])[0], expected, atol=1e-4)
    assert description["temperature"] == 1


@pytest.mark.parametrize("name", ["cnn", "crnn", "compact", "gmm", "logistic", "voters", "fusion"])
def test_a_saved_model_runs_from_samples(name):
    check_from_samples(api.load(MODELS / name))


@pytest.mark.parametrize("rule", ["mean", "vote"])
def test_the_vector_models_and_their_combination_run_from_samples(rule):
    summary, labels = make_feature("summary"), np.arange(30) % 3 * (np.arange(30) < 21)
    joined = JoinedFeature(
        sets=[make_feature("texture", top_hz=2000), make_feature("mfcc", delta_width=0)]
    )
    members = [
        train_member("svm", summary, labels, balanced=True),
        train_member("svm", summary, labels // 2 * 2),
        train_member("forest", summary, weight=2, trees=7),
        train_member("ridge", joined, weight=0.5),
    ]
    check_from_samples(
        model := Classifier(
            list("abc"), members, 0.5, rule, decision_parameters=DecisionParameters(temperature=0.6)
        )
    )
    description, samples = (
        json.loads(Path("m.json").read_text()),
        synthesize_clips(1, 0.5, seed=3)[0],
    )
    member_outputs = [
        run_onnx(item["file"], features=trained_member.front_end(Signal(samples, RATE))[None])[0]
        for item, trained_member in zip(description["networks"], members, strict=True)
    ]
    weights = [item["weight"] for item in description["networks"]] if rule == "mean" else None
    odds = np.average(member_outputs, axis=0, weights=weights) ** (1 / description["temperature"])
    np.testing.assert_allclose(
        odds / odds.sum(), model.classify([Signal(samples, RATE)])[0], atol=1e-4
    )


def test_a_multilabel_model_keeps_its_thresholds():
    labels = np.arange(30)[:, None] % 3 >= [1, 2, 1]
    members = [
        train_member(name, make_feature("texture"), labels, "multiple")
        for name in ("logistic", "svm", "ridge")
    ]
    members.append(train_member("forest", make_feature("summary"), labels, "multiple", trees=5))
    members.append(
        train_member(
            "compact", make_feature("logmel", floor=-12), labels, "multiple", width=2, max_epochs=1
        )
    )
    check_from_samples(
        Classifier(
            list("abc"),
            members,
            0.5,
            decision_parameters=DecisionParameters(thresholds=[0.3, 0.4, 0.7]),
        )
    )
    description = json.loads(Path("m.json").read_text())
    assert (description["target"], description["thresholds"]) == ("multiple", [0.3, 0.4, 0.7])


def test_export_replaces_no_file_and_names_unsupported_models():
    Path("out-samples.onnx").write_text("mine")
    with pytest.raises(api.InputError, match=r"would replace out-samples\.onnx"):
        export_onnx(api.load(MODELS / "gmm"), Path("out.onnx"))
    with pytest.raises(api.InputError, match=f"{ESTIMATOR} cannot be exported"):
        export_onnx(api.load(MODELS / "estimator", TRUSTED), Path("out.onnx"))
    assert [path.name for path in Path().glob("out*")] == ["out-samples.onnx"]
