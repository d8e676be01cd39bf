"""The interface of a frozen encoder."""

from typing import Protocol

import numpy as np

CPU_BATCH_VALUES = 100_000  # input values per batch; larger batches exceed the CPU cache


class Encoder(Protocol):
    max_batch_values: int  # a batch holds at least one window, however large
    is_time_ordered: bool  # whether the order of its states in time is known

    @property
    def has_time_axis(self) -> bool:
        """False if a window gives a single vector."""

    def split_windows(self, signal: np.ndarray, sample_rate: float) -> list[np.ndarray]:
        """Convert mono samples to network inputs that each fit one forward pass."""

    def compute_statistics(self, batch: np.ndarray) -> np.ndarray:
        """Return the mean, variance and maximum over time as (windows, 3, width)."""

    def compute_frames(self, window: np.ndarray) -> list[np.ndarray]:
        """Return each layer's (times, width) states; their mean unless `is_time_ordered`."""
