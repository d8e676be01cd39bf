"""A custom feature function and a custom network, used by the study in own.yaml."""

import numpy as np
from torch import nn


def octaves(signal, sample_rate, seconds=0.05):
    """Convert mono float32 samples to (frames, 8): the log energy in each of eight octaves."""
    frame_length = max(256, round(seconds * sample_rate))
    frames = np.pad(signal, (0, -len(signal) % frame_length)).reshape(-1, frame_length)
    first_bins = frame_length // 2 ** np.arange(9, 1, -1)
    return np.log(np.add.reduceat(np.abs(np.fft.rfft(frames)) ** 2, first_bins, axis=1) + 1e-8)


class Pooled(nn.Module):
    """A hidden layer on each frame, followed by the mean over time and a linear classifier."""

    def __init__(self, feature_dim, class_count, units=32):
        super().__init__()
        self.frames = nn.Sequential(nn.Linear(feature_dim, units), nn.ReLU())
        self.output = nn.Linear(units, class_count)

    def forward(self, clips):
        """Map (clips, frames, feature_dim) to logits of (clips, class_count)."""
        return self.output(self.frames(clips).mean(1))
