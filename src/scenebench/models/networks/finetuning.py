"""The Lightning module for fine-tuning a pretrained encoder."""

from typing import Any

import torch

from scenebench.base import devices
from scenebench.models.contract import TrainingTask, Weights
from scenebench.models.networks.clip_module import ClipModule
from scenebench.models.networks.clip_settings import ClipSettings
from scenebench.models.networks.encoder_classifier import EncoderClassifier
from scenebench.models.networks.training_module import CALIBRATION_STREAM

CALIBRATION_CLIPS = 200


class FinetuneModule(ClipModule):
    network: EncoderClassifier

    def __init__(
        self,
        network: EncoderClassifier,
        task: TrainingTask,
        settings: ClipSettings,
        encoder_rate: float,
    ) -> None:
        super().__init__(network, task, settings)
        self.encoder_rate = encoder_rate

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": self.network.head.parameters()},
            {"params": self.network.encoder.parameters(), "lr": self.encoder_rate},
        ]

    @torch.no_grad()
    def calibrate_batch_norm(self) -> None:
        """Recompute the head's statistics on whole clips, since crops and masks bias them."""
        network = self.network.to(device := devices.get_device()).eval()
        examples = self.train_loader.examples
        indices = self.create_rng(CALIBRATION_STREAM).permutation(len(examples))[:CALIBRATION_CLIPS]
        clips = (torch.from_numpy(examples[index]) for index in indices)
        pooled = torch.cat([network.pool_states(clip[None].to(device)) for clip in clips])
        network.head.get_buffer("0.running_mean").copy_(pooled.mean(0))
        network.head.get_buffer("0.running_var").copy_(pooled.var(0, correction=0))

    def export_weights(self) -> Weights:
        self.calibrate_batch_norm()
        return self.network.pack_weights()
