"""A frozen transformers network as an encoder, on the selected device and precision."""

import logging

import numpy as np
import torch
from torch import nn

from scenebench.base import devices
from scenebench.base.arrays import NamedArrays
from scenebench.features.encoders.contract import CPU_BATCH_VALUES
from scenebench.features.encoders.packing import load_family, load_network

GPU_BATCH_VALUES = 2_000_000
logger = logging.getLogger(__name__)


class TorchEncoder:
    has_time_axis = True

    def __init__(self, arrays: NamedArrays, layers: str, precision: str, foreground: bool) -> None:
        self.device = devices.get_device()
        self.max_batch_values = GPU_BATCH_VALUES if self.device == "cuda" else CPU_BATCH_VALUES
        self.uses_bf16 = devices.resolve_precision(precision) == "bf16"
        self.first_layer = -1 if layers == "last" else 0
        self.family = load_family(arrays, foreground)
        self.is_time_ordered = self.family.is_time_ordered
        self.network = load_network(arrays, self.family).to(self.device)
        # Only linear and convolutional weights are rounded to bf16. Under `auto` that happens on
        # every machine, or a model trained on one would see a systematic shift on another.
        for module in self.network.modules():
            if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d) and precision != "float32":
                module.bfloat16().to(torch.bfloat16 if self.uses_bf16 else torch.float32)
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.contiguous(memory_format=torch.channels_last)
        logger.info("encoder on %s, in %s", self.device, "bf16" if self.uses_bf16 else "float32")

    def split_windows(self, signal: np.ndarray, sample_rate: float) -> list[np.ndarray]:
        return self.family.split_windows(signal, sample_rate)

    @torch.inference_mode()
    @devices.disable_tf32()
    def compute_statistics(self, batch: np.ndarray) -> np.ndarray:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.uses_bf16):
            states = self.family.compute_states(
                self.network, torch.from_numpy(batch).to(self.device)
            )
        layer_statistics = []
        for state in (state.float() for state in states[self.first_layer :]):
            mean = state.mean(1)
            variance = (state - mean[:, None]).square_().mean(1)
            layer_statistics.append(torch.stack([mean, variance, state.amax(1)], 1))
        return torch.cat(layer_statistics, 2).cpu().numpy()

    @torch.inference_mode()
    @devices.disable_tf32()
    def compute_frames(self, window: np.ndarray) -> list[np.ndarray]:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.uses_bf16):
            inputs = torch.from_numpy(window[None]).to(self.device)
            states = self.family.compute_states(self.network, inputs)[self.first_layer :]
        return [self.family.pool_by_time(state[0].float()).cpu().numpy() for state in states]
