"""A system's predictions for one fold's test clips."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from scenebench.base.arrays import Array, SerializableRecord
from scenebench.targets.decisions.track import Track


class Predictions(SerializableRecord):
    split: str  # the digest of the fold that they were made for
    clips: Array  # (rows,) indices into the manifest, in any order
    decisions: Array  # (rows, ...), encoded as the target encodes labels
    probabilities: Array | None = None  # float32 (rows, classes)
    uncertainty: Array | None = None  # (rows, columns), where a saved model made the predictions
    # From a frame-level model: float16 (frames, classes), for the clips in ascending order.
    frames: Array | None = None
    frame_seconds: float | None = None


def join_tracks(folds: Sequence[Predictions]) -> Track | None:
    """Return the frames of `folds` in their order, or None unless a frame-level model made them."""
    frames = [fold.frames for fold in folds if fold.frames is not None]
    return Track(np.concatenate(frames), folds[0].frame_seconds) if frames else None


class OutOfFoldOutputs(SerializableRecord):
    """A candidate's outputs for all tested rows, to which a saved model's decisions are fitted."""

    probabilities: Array  # (seeds, rows, classes)
    frames: list[Array] = []  # of a frame-level model: (frames, classes) for each seed
    frame_seconds: float | None = None

    @classmethod
    def from_folds(cls, probabilities: np.ndarray, seeds: Sequence[Sequence[Predictions]]) -> Self:
        """`seeds` has each seed's predictions, in the order of the folds."""
        frames = [track.probabilities for track in map(join_tracks, seeds) if track]
        return cls(
            probabilities=probabilities, frames=frames, frame_seconds=seeds[0][0].frame_seconds
        )

    def list_tracks(self) -> list[Track]:
        """Return each seed's track."""
        return [Track(array, self.frame_seconds) for array in self.frames or self.probabilities]
