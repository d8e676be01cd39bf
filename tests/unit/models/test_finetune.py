"""Fine-tuning tiny encoders of each family."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support.tiny_encoders import synthesize_signal, write_tiny_encoder

import scenebench as api
from scenebench.features.embedding import Embedding
from scenebench.features.frontend import FrontEnd
from scenebench.features.prepared import EncoderInputFeature
from scenebench.features.store import FeatureStore
from scenebench.models.contract import CandidateFailedError, TrainingOptions, TrainingTask
from scenebench.models.examples import Examples
from scenebench.models.finetune import Finetune
from scenebench.models.trained_model import TrainedModel
from scenebench.serving.classifier import Classifier
from scenebench.serving.export import export_onnx
from scenebench.serving.member import Member
from scenebench.targets import MULTIPLE, SINGLE

BASE_MODEL_PREFIX = r"^(audio_spectrogram_transformer|wav2vec2|resnet)\."


def create_finetune_task(name, labels=None, target=SINGLE, seconds=0.3, **settings):
    write_tiny_encoder(name)
    model, feature = Finetune(batch_size=6, **settings).adapt_to_feature(Embedding(model=name))
    labels, clips, packed = (
        np.arange(12) % 3 if labels is None else labels,
        np.arange(12),
        feature.fetch_weights(),
    )
    signals = [synthesize_signal(3 * (n % 3), seconds + n / 500) for n in clips]
    store = FeatureStore.from_arrays(
        list(feature.build_extractor(feature.combine_arrays([packed]))(signals, 16000))
    )
    examples = Examples(store, model.fit_normaliser(store, clips), clips, labels)
    options = TrainingOptions(precision="float32")
    return model, TrainingTask(
        examples, clips < 3, clips, 3, Path("work"), options, target, pretrained=packed
    )


def predict_task_clips(model, task, weights):
    trained = TrainedModel(model, task.examples.normaliser, np.ones(3, bool), weights, task.target)
    return trained.predict_probabilities([task.examples.store[clip] for clip in range(12)])


@pytest.mark.parametrize("name", ["ast", "whisper", "wav2vec2", "clap", "resnet", "dinov2"])
def test_each_family_trains_its_later_layers_under_their_published_names_and_exports(name):
    seconds = 1.3 if name == "ast" else 0.3  # longer than the tiny AST's window
    model, task = create_finetune_task(name, seconds=seconds, max_epochs=2, frozen_layers=1)
    weights = model.fit(task).weights
    pretrained_weights = {
        re.sub(BASE_MODEL_PREFIX, "", key): value for key, value in task.pretrained.items()
    }
    changed = [
        key for key, value in pretrained_weights.items() if not np.array_equal(value, weights[key])
    ]
    assert changed and all(re.search(r"(layers?|stages)\.[1-9]", key) for key in changed)
    trained = TrainedModel(model, task.examples.normaliser, np.ones(3, bool), weights)
    front_end = FrontEnd(feature=EncoderInputFeature(encoder=Embedding(model=name)), rate=16000)
    saved = Classifier(list("abc"), [Member(front_end, trained, {})], 1)
    frames = np.stack([task.examples.store[11]] * 3)
    expected = trained.predict_probabilities(frames)
    assert np.ptp(expected) > 1e-4
    if name in ("ast", "clap", "dinov2"):
        with pytest.raises(api.InputError, match="cannot be exported"):
            export_onnx(saved, Path("t.onnx"))
    else:
        export_onnx(saved, Path("t.onnx"))
        (actual,) = onnxruntime.InferenceSession("t.onnx").run(None, {"features": frames})
        np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_the_pretrained_layers_use_their_own_learning_rate():
    model, task = create_finetune_task(
        "whisper", max_epochs=1, schedule="constant", pretrained_learning_rate=1e-6
    )
    weights = model.fit(task).weights
    # Adam's first steps have about the size of the learning rate.
    assert 2e-7 < np.abs(weights["conv1.weight"] - task.pretrained["conv1.weight"]).max() < 3e-6
    assert 5e-4 < np.abs(weights["head/2.weight"]).max() < 3e-3
    with pytest.raises(CandidateFailedError, match="this encoder has 2 layers"):
        Finetune(frozen_layers=3).fit(task)


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_finetune_learns_either_target_and_resumes_exactly(is_multilabel):
    labels = np.arange(12)[:, None] % 3 != np.arange(3) if is_multilabel else np.arange(12) % 3
    model, task = create_finetune_task(
        "whisper",
        labels,
        MULTIPLE if is_multilabel else SINGLE,
        max_epochs=40,
        learning_rate=0.02,
        pretrained_learning_rate=1e-3,
    )
    model = model.adapt_to_target(task.target.name)
    uninterrupted = predict_task_clips(model, task, model.fit(task).weights)
    np.testing.assert_array_equal(task.target.make_decisions(uninterrupted), labels)
    assert len(model.fit(replace(task, epoch_fraction=0.5)).history) == 20
    np.testing.assert_allclose(
        predict_task_clips(model, task, model.fit(task).weights), uninterrupted, atol=1e-5
    )


def test_augmentation_does_not_bias_the_batch_norm_statistics():
    model, task = create_finetune_task("whisper", max_epochs=2, spec_augment=0.5, crop_frames=12)
    network = model.load_network(model.fit(task).weights, 80, 3)
    pooled = torch.cat(
        [network.pool_states(torch.tensor(task.examples[n])[None]) for n in range(12)]
    )
    assert network.head[0](pooled).mean(0).abs().max() < 0.01
