"""Gathering normalised frames on the training device."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scenebench.base import devices
from scenebench.models.examples import Examples

DeviceArray = Any  # a NumPy array on the CPU, where NumPy is faster, and otherwise a tensor


def to_device(array: np.ndarray, device: str) -> DeviceArray:
    if device == "cpu":
        return array
    # A blocking copy would wait for every step that is still queued on the GPU.
    return torch.from_numpy(array).to(device, non_blocking=True)


class BatchLoader:
    """Caches the examples on a GPU if they fit, so that a batch transfers only frame indices."""

    def __init__(self, examples: Examples, device: str) -> None:
        self.examples, self.device = examples, device

    @cached_property
    def _device_cache(self) -> Tensor | None:
        examples = self.examples
        frame_count, feature_dim = examples.total_frames, examples.store.feature_dim
        size_mb = 4e-6 * frame_count * feature_dim
        if self.device == "cpu" or size_mb > devices.get_feature_budget_mb():
            return None
        cache = torch.empty((frame_count, feature_dim), device=self.device)
        for index, start in enumerate(examples.starts):
            cache[start : start + examples.lengths[index]].copy_(torch.from_numpy(examples[index]))
        return cache

    def gather_frames(self, example_indices: np.ndarray, times: np.ndarray) -> DeviceArray:
        """Return (n, frames, feature_dim): for each of n examples, its row of `times`."""
        if self._device_cache is None:
            return to_device(self.examples.gather_frames(example_indices, times), self.device)
        rows = self.examples.starts[example_indices, None] + times
        return self._device_cache[to_device(rows, self.device)]

    def gather_with_context(self, frame_indices: np.ndarray, context: int) -> tuple[Tensor, Tensor]:
        """Return each frame concatenated with `context` neighbours on either side, and its label.

        `frame_indices` count over all examples.
        """
        example_indices, times = self.examples.locate_frames(frame_indices, context)
        inputs = self.gather_frames(example_indices, times).reshape(len(frame_indices), -1)
        labels = to_device(self.examples.labels[example_indices], self.device)
        return torch.as_tensor(inputs), torch.as_tensor(labels)
