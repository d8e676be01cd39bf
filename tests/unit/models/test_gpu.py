"""The networks' GPU code paths, on a fake GPU."""

import sys
from dataclasses import replace
from pathlib import Path

import gpu
import numpy as np
import pytest
import torch
from support.fake_gpu import DEVICE, use_fake_gpu
from support.training_tasks import AUGMENTATIONS, convert_to_multilabel, create_task

from scenebench.models import resolve_model
from scenebench.models.contract import TrainingOptions
from scenebench.models.kernels import gru
from scenebench.models.networks import trainer
from scenebench.models.trained_model import TrainedModel

CONVNET = {"width": 4, "pools": [8], "depth": 1, "max_epochs": 2, "dropout": 0}
NETWORKS = [
    ("dnn", {"hidden": [8], "steps": 4, "batch_size": 32, "learning_rate": 1, "context": 1}),
    ("fnn", {"max_epochs": 2, "dropout": 0}),
    ("cnn", CONVNET | {"crop_frames": 12}),
    ("crnn", CONVNET | AUGMENTATIONS | {"freq_mixstyle": 1}),
    ("crnn", CONVNET | {"cell": "torch"}),
    ("compact", {"width": 2, "max_epochs": 2, "dropout": 0}),
]


def train_and_predict(name, settings, is_multilabel=False, **changes):
    """Return each epoch's metrics, and the clips' probabilities."""
    task, clips = create_task(clip_count=17, lengths=(8, 8, 5, 14))
    task = replace(task, options=TrainingOptions(balanced=True, precision="float32"), **changes)
    if is_multilabel:
        task = convert_to_multilabel(task)
    model = resolve_model(name, settings, name).adapt_to_target(task.target.name)
    result = model.fit(task)
    trained = TrainedModel(model, task.examples.normaliser, np.ones(3, bool), result.weights)
    return [list(epoch.values()) for epoch in result.history], trained.predict_probabilities(clips)


def test_the_fake_gpu_rejects_tensors_on_the_wrong_device(monkeypatch):
    with use_fake_gpu(monkeypatch):
        gpu_tensor = torch.arange(3.0).to(DEVICE)
        assert (gpu_tensor * torch.tensor(2))[torch.tensor([2])].cpu().tolist() == [4]
        for operation in (
            lambda: gpu_tensor + torch.ones(3),
            lambda: torch.ones(3)[gpu_tensor.long()],
            gpu_tensor.numpy,
        ):
            with pytest.raises((RuntimeError, TypeError)):
                operation()


@pytest.mark.parametrize("is_multilabel", [False, True])
@pytest.mark.parametrize("name, settings", NETWORKS)
def test_every_network_trains_on_a_gpu_as_on_the_cpu(name, settings, is_multilabel, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    expected = train_and_predict(name, settings, is_multilabel)
    # The multi-label cases also cover features that do not fit on the GPU.
    with use_fake_gpu(monkeypatch, feature_budget_mb=0 if is_multilabel else 100) as transfers:
        actual = train_and_predict(name, settings, is_multilabel)
    assert transfers["uploaded", torch.float32]
    for actual_values, expected_values in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_values, expected_values, atol=2e-3)


@pytest.mark.parametrize("name, settings", [NETWORKS[0], NETWORKS[3]])
def test_more_steps_add_no_feature_uploads_and_no_syncs(name, settings, monkeypatch):
    def count_transfers(feature_budget_mb=100, **changes):
        with use_fake_gpu(monkeypatch, feature_budget_mb) as counts:
            train_and_predict(name, settings | changes)
        return counts["uploaded", torch.float32], counts["syncs"]

    few_steps, many_steps = (
        ({"steps": 20}, {"steps": 40}) if name == "dnn" else ({}, {"batch_size": 2})
    )
    (uploads, syncs), (more_uploads, more_syncs) = (
        count_transfers(**few_steps),
        count_transfers(**many_steps),
    )
    assert more_uploads - uploads < 40 and more_syncs == syncs
    assert count_transfers(0, **many_steps)[0] > uploads + 1000


def test_a_training_resumes_on_a_gpu(monkeypatch):
    name, settings = NETWORKS[3]
    with use_fake_gpu(monkeypatch):
        expected = train_and_predict(name, settings | {"dropout": 0.2}, workspace=Path("other"))
        train_and_predict(name, settings | {"dropout": 0.2}, epoch_fraction=0.5)
        assert Path("work", trainer.CHECKPOINT_NAME).exists()
        np.testing.assert_equal(train_and_predict(name, settings | {"dropout": 0.2}), expected)


def test_the_gru_falls_back_to_the_loop_without_triton(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "scenebench.models.kernels.gru_gpu", raising=False)
    assert gru.select_recurrence.__wrapped__(torch.device("cpu"), 8) is gru._Recurrence
    assert "slow loop" in caplog.text and "triton" in caplog.text


def test_the_benchmark_runs_and_reports_a_missing_gpu(monkeypatch, capsys):
    clips = np.random.default_rng(0).standard_normal((4, 5, 40), np.float32)
    assert "as a loop" in gpu.compare_variants(
        "crnn", {"width": 4, "pools": [8], "depth": 1}, clips
    )
    monkeypatch.setattr(gpu, "time_epoch", lambda *_: 1.5)
    assert "at 34 points, so 56 hours" in gpu.estimate_grid_time(
        clips
    )  # 672 trainings of 200 epochs
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    gpu.benchmark_gpu()
    assert "There is no GPU to measure: PyTorch" in capsys.readouterr().out
