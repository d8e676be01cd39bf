"""Weight conversion and prediction for networks. Importing this does not import Lightning."""

from typing import Any

import numpy as np
import torch
from torch import nn

from scenebench.base import devices
from scenebench.models.contract import Scorer, Weights
from scenebench.models.kernels.product import disable_custom_kernels


def get_weights(network: nn.Module) -> Weights:
    """Return a copy of the state dict as NumPy arrays."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Weights) -> nn.Module:
    """Load `weights` into `network`, and return it in evaluation mode."""
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.eval()


def create_scorer(network: nn.Module) -> Scorer:
    """Return a function that runs `network` in float32, whatever the training precision was."""
    device = devices.get_device()
    network.to(device)

    @torch.no_grad()
    @devices.disable_tf32()
    def score_clips(clips: np.ndarray) -> np.ndarray:
        return network(torch.from_numpy(clips).to(device)).cpu().numpy()

    return score_clips


def count_multiply_adds(network: nn.Module, frame_count: int, feature_dim: int) -> int:
    """Count the multiply-adds of predicting one clip with direct convolutions."""
    from torch.utils.flop_counter import FlopCounterMode

    def count_addmm_flops(bias_shape: Any, left_shape: Any, right_shape: Any, **_: Any) -> int:
        return 2 * left_shape[0] * left_shape[1] * right_shape[1]

    # PyTorch has no formula for the in-place `addmm_` of the GRU loop.
    formulas = {torch.ops.aten.addmm_: count_addmm_flops}
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    with disable_custom_kernels(), counter:
        network.cpu().eval()(torch.zeros(1, frame_count, feature_dim))
    return counter.get_total_flops() // 2
