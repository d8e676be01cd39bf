"""Batches, optimisation, early stopping, resuming and logging of the Lightning modules."""

import math
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support.training_tasks import convert_to_multilabel, create_model, create_task, train_model
from tensorboardX.proto.event_pb2 import Event
from torch import nn
from torch.nn import functional

from scenebench.models.contract import CandidateFailedError, DivergedError, TrainingOptions
from scenebench.models.crnn import Crnn
from scenebench.models.dnn import Dnn
from scenebench.models.kernels.perceptron_steps import PerceptronStepper
from scenebench.models.networks import frame_modules, trainer
from scenebench.models.networks.augmentation import augment_batch
from scenebench.models.networks.batch_loader import BatchLoader
from scenebench.models.networks.clip_module import compute_softmax_binary_cross_entropy
from scenebench.models.networks.inference import get_weights


@pytest.fixture(autouse=True)
def hide_gpus(monkeypatch):
    """These tests compare with references that are computed on the CPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def override_validation(module, accuracies, losses):
    """Make `module` report these metrics, and return a list that collects each epoch's weights."""
    epoch_weights, on_validation_epoch_end = [], module.on_validation_epoch_end

    def report_metrics():
        on_validation_epoch_end()
        epoch = len(module.history)
        module.validation_metrics = {
            "validation_loss": losses[epoch],
            "accuracy": accuracies[epoch],
        }
        epoch_weights.append(get_weights(module.network))

    module.on_validation_epoch_end = report_metrics
    return epoch_weights


def read_scalars(directory, tag):
    """Return the (step, value) pairs of `tag` in the TFRecord event files of `directory`."""
    scalars = []
    for path in directory.glob("events.out.tfevents.*"):
        data = path.read_bytes()
        while data:
            (length,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            scalars += [(event.step, v.simple_value) for v in event.summary.value if v.tag == tag]
    return sorted(scalars)


def test_context_repeats_the_edge_frames():
    task, _ = create_task()
    inputs, labels = BatchLoader(task.examples, "cpu").gather_with_context(np.array([16, 31]), 2)
    expected = task.examples[1][[[0, 0, 0, 1, 2], [13, 14, 15, 15, 15]]].reshape(2, -1)
    np.testing.assert_array_equal(inputs, expected)
    assert labels.tolist() == [1, 1]


def test_dnn_reads_every_frame_once_per_pass():
    task, _ = create_task(lengths=[5], clip_count=12)
    module = Dnn(steps=30, batch_size=4).create_training_module(task)
    blocks = [module.load_block(index)[0][:, 0] for index in range(module.epoch_count)]
    passes = np.concatenate(blocks).reshape(2, 60)
    all_frames = np.sort(task.examples.take_frames(np.arange(60))[:, 0])
    np.testing.assert_array_equal(np.sort(passes), [all_frames] * 2)
    assert (passes[0] != passes[1]).any()


def test_dnn_learning_rate_decays_as_in_the_paper():
    module = Dnn(learning_rate="decay").create_training_module(create_task()[0])
    assert module.get_learning_rates(2501)[[0, -1]] == pytest.approx([0.1, 0.01])


@pytest.mark.parametrize("width", [30, 600])
def test_dnn_matches_clipped_sgd(width):
    task, _ = create_task(separation=0.3)
    settings = Dnn(hidden=[width], steps=5, batch_size=16, learning_rate=3)
    module = settings.create_training_module(task)
    reference = nn.Sequential(nn.Linear(40, width), nn.ReLU(), nn.Linear(width, 3))
    reference.load_state_dict(module.network.layers.state_dict())
    optimizer, norms = torch.optim.SGD(reference.parameters(), 3), []
    for index in range(5):
        inputs, labels = module.load_block(index)
        optimizer.zero_grad()
        functional.cross_entropy(reference(inputs), labels).backward()
        norms.append(nn.utils.clip_grad_norm_(reference.parameters(), 5))
        optimizer.step()
    assert max(norms) > 5
    actual = trainer.train_module(module, "float32").weights["layers.0.weight"]
    np.testing.assert_allclose(actual, reference[0].weight.detach(), atol=1e-3)


@pytest.mark.parametrize("is_multilabel", [False, True])
@pytest.mark.parametrize(
    "name, settings",
    [("fnn", {"dropout": 0, "max_epochs": 2}), ("dnn", {"learning_rate": "decay"})],
)
def test_perceptron_stepper_matches_autograd(name, settings, is_multilabel, monkeypatch):
    task, _ = create_task(clip_count=46, separation=0.2)  # unequal classes, and a partial batch
    task = replace(task, options=TrainingOptions(balanced=True, precision="float32"))
    task = convert_to_multilabel(task) if is_multilabel else task
    model = create_model(name, hidden=[20, 10], **settings).adapt_to_target(task.target.name)
    actual = model.fit(task)
    monkeypatch.setattr(frame_modules, "MAX_STEPPER_WIDTH", 0)
    expected = model.fit(task)
    for key, array in expected.weights.items():
        np.testing.assert_allclose(actual.weights[key], array, atol=1e-4)
    assert actual.history[-1] == pytest.approx(expected.history[-1], abs=1e-4)


def test_perceptron_stepper_applies_inverted_dropout_in_both_passes():
    layers = nn.Sequential(nn.Linear(1, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 64))
    for layer, weight in [(layers[0], torch.ones(64, 1)), (layers[3], torch.eye(64))]:
        layer.load_state_dict({"weight": weight, "bias": torch.zeros(64)})
    outputs = []

    def compute_sum_loss(logits, labels, weights):
        outputs.append(logits.copy())
        return logits.sum(), np.ones_like(logits)

    optimizer = torch.optim.SGD(layers.parameters())
    stepper = PerceptronStepper(layers, optimizer, compute_sum_loss, np.ones(64), None)
    stepper.run_steps(np.ones((2000, 1), np.float32), np.zeros(2000), 1000, np.zeros(2))
    first, second = (output == 0 for output in outputs)
    assert np.unique(outputs).tolist() == [0, 1.25] and first.mean() == pytest.approx(0.2, abs=0.01)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert (first & other).mean() == pytest.approx(0.04, abs=0.005)
    np.testing.assert_allclose(stepper.gradients[1], outputs[1].sum(axis=1))


def test_clip_network_follows_the_cosine_schedule_in_the_requested_precision():
    module = create_model("compact", max_epochs=5).create_training_module(create_task()[0])
    rates, dtypes = [], set()

    def record_step(layer, inputs, output):
        if layer.training:
            rates.append(module.trainer.optimizers[0].param_groups[0]["lr"])
            dtypes.add(output.dtype)

    module.network.output.register_forward_hook(record_step)
    assert trainer.train_module(module, "bf16").precision == "bf16"
    progress = (np.arange(15) + 0.5) / 15
    expected = 0.02 * np.minimum(1, progress / 0.08) * (1 + np.cos(math.pi * progress)) / 2
    np.testing.assert_allclose(rates, expected)
    assert dtypes == {torch.bfloat16}


@pytest.mark.parametrize(
    "monitor, accuracies, losses, best_epoch",
    [
        ("accuracy", [0.9, 0.9005, 0.9005, 1], [1, 1, 2, 0], 1),  # gains below 0.001 do not count
        ("accuracy", [0.9, 0.9, 0.9, 1], [2, 1, 1, 0], 2),  # ties: lower loss, then later epoch
        ("loss", [0.1, 0.5, 0.9, 1], [1, 1.5, 1.2, 0], 0),
    ],
)
def test_early_stopping_keeps_the_best_epoch(monitor, accuracies, losses, best_epoch):
    model = create_model("cnn", monitor=monitor, patience=2)
    module = model.create_training_module(task := create_task()[0])
    epoch_weights = override_validation(module, accuracies, losses)
    result = trainer.train_module(module, "float32")
    assert len(result.history) == 3
    np.testing.assert_equal(result.weights, epoch_weights[best_epoch])

    # A training that stopped early within a halving rung does not continue in the next one.
    module = model.create_training_module(replace(task, epoch_fraction=0.5))
    override_validation(module, accuracies, losses)
    paused = trainer.train_module(module, "float32")
    resumed = model.fit(task)
    assert resumed.history == paused.history and len(resumed.history) == 3
    np.testing.assert_equal(resumed.weights, paused.weights)


def test_fnn_ignores_the_warmup_epochs_and_keeps_the_last_weights():
    model = create_model("fnn", max_epochs=9, warmup_epochs=3, patience=2)
    module = model.create_training_module(create_task()[0])
    epoch_weights = override_validation(module, [1, 0.9, 0.8, 0.5, 0.6, 0.6, 0.5, 1, 1], [1] * 9)
    result = trainer.train_module(module, "float32")
    assert len(result.history) == 7
    np.testing.assert_equal(result.weights, epoch_weights[-1])


def test_softmax_binary_cross_entropy_has_a_gradient_when_confidently_wrong():
    logits, targets = torch.tensor([[1.0, 2, 0]]), torch.tensor([[0.0, 1, 0]])
    expected = functional.binary_cross_entropy(logits.softmax(1), targets)
    assert compute_softmax_binary_cross_entropy(logits, targets) == pytest.approx(expected.item())
    saturated = torch.tensor([[80.0, 0, 0]], requires_grad=True)
    compute_softmax_binary_cross_entropy(saturated, targets).backward()
    assert saturated.grad[0].tolist() == pytest.approx([2 / 3, -1 / 2, -1 / 6], abs=1e-4)


@pytest.mark.parametrize("name", ["dnn", "fnn", "crnn", "compact"])
def test_resumed_training_equals_an_uninterrupted_one(name, monkeypatch):
    model, (task, _) = create_model(name), create_task()
    expected = model.fit(replace(task, workspace=Path("uninterrupted")))
    fractions = []

    def crash_in_fourth_epoch(fraction):
        fractions.append(fraction)
        if len(fractions) == 4:
            raise MemoryError

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    task = replace(task, on_progress=crash_in_fourth_epoch)
    with pytest.raises(MemoryError):
        model.fit(task)
    resumed = model.fit(task)
    np.testing.assert_equal(resumed.weights, expected.weights)
    assert resumed.history == expected.history and resumed.previous_seconds > 0
    assert len(fractions) == len(expected.history) + 1  # only the fourth epoch was repeated

    Path("work", trainer.CHECKPOINT_NAME).write_bytes(b"corrupt")
    np.testing.assert_equal(model.fit(task).weights, expected.weights)


@pytest.mark.parametrize("name", ["fnn", "cnn"])
def test_training_pauses_at_a_fraction_of_its_epochs_and_logs_to_tensorboard(name):
    model, (task, _) = create_model(name, max_epochs=6), create_task()
    expected = model.fit(task)
    task = replace(task, log_directory=Path("events"))
    # The repeated smaller fraction is a halving search that restarts after a kill.
    results = [model.fit(replace(task, epoch_fraction=fraction)) for fraction in (0.1, 0.5, 0.1, 1)]
    assert [len(result.history) for result in results] == [1, 3, 3, 6]
    np.testing.assert_equal(results[-1].weights, expected.weights)
    for tag in ("loss", "validation_loss", "accuracy"):
        scalars = [(step, metrics[tag]) for step, metrics in enumerate(expected.history, 1)]
        np.testing.assert_allclose(read_scalars(Path("events"), tag), scalars, rtol=1e-6)


@pytest.mark.parametrize("name", ["dnn", "fnn", "cnn"])
def test_nan_input_is_reported_as_divergence(name):
    task, _ = create_task()
    task.examples.store[20][0, 0] = np.nan
    with pytest.raises(DivergedError, match="not finite in epoch"):
        train_model(name, replace(task, options=TrainingOptions(precision="float32")))


def test_a_single_training_clip_is_rejected():
    task, _ = create_task(clip_count=7)
    with pytest.raises(CandidateFailedError, match="at least 2 training clips"):
        train_model("cnn", task)


def test_the_largest_network_takes_a_step():
    task, _ = create_task(15, clip_count=32, lengths=[501])
    settings = Crnn(width=160, pools=[5, 2, 2, 1], depth=4, max_epochs=1, monitor="none")
    module = settings.create_training_module(task)
    initial = get_weights(module.network)
    final = trainer.train_module(module, "auto").weights
    for name in ("blocks.0.convolution.weight", "layers.3.recurrent"):
        assert 0 < np.abs(final[name] - initial[name]).max() < 0.0011


def test_augmentations_match_their_definitions():
    rng = np.random.default_rng(0)
    clips, targets = rng.standard_normal((6, 50, 20), np.float32) + 3, np.eye(6, dtype=np.float32)
    mixed, weights = augment_batch(clips, targets, Crnn(mixup=1), rng)
    np.testing.assert_allclose(mixed, np.einsum("ij,jtf->itf", weights, clips), atol=1e-5)
    assert 0.5 <= weights.diagonal().min() < 1
    shifted, _ = augment_batch(clips, targets, Crnn(time_shift=1), rng)
    assert (np.sort(shifted, 1) == np.sort(clips, 1)).all() and (shifted != clips).any()
    masked, _ = augment_batch(clips, targets, Crnn(spec_augment=0.2), rng)
    assert ((masked == 0) | (masked == clips)).all() and 0.1 < (masked == 0).mean() < 0.64
    offset_clips = clips + np.arange(6, dtype=np.float32)[:, None, None]
    styled, _ = augment_batch(offset_clips, targets, Crnn(freq_mixstyle=1), rng)
    assert np.corrcoef(styled[0, :, 0], offset_clips[0, :, 0])[0, 1] > 0.9999
    assert np.abs(styled.mean(1) - offset_clips.mean(1)).max() > 0.1
