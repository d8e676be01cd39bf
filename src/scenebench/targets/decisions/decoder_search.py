"""The grid search for each class's decoder and threshold.

The objective is the mean of two F1 scores: of events, matched by their onsets, and of time. The
first keeps repeated calls apart, and the second keeps the durations right. Times are in frames.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from scenebench.targets.decisions.event_decoding import (
    EventDecoder,
    Runs,
    find_runs_above,
    smooth_frames,
)

THRESHOLD_LOGITS = np.arange(-18, 19) / 3
THRESHOLDS = (1 / (1 + np.exp(-THRESHOLD_LOGITS))).round(4)
EDGE_INDICES = [0, 4, 8, 11, 14, 16, 18, 20, 23, 27]  # into THRESHOLDS
# The weight of the mean over classes in each class's objective, in events of that class.
SHRINKAGE_WEIGHT = 20
STEP_PENALTY = 5e-4  # of the objective, per grid step away from a plain threshold of 0.5


class DecoderGrid(NamedTuple):
    """In frames. It does not depend on the annotations, so no held-out event can affect it."""

    radii: tuple[int, ...]
    min_gaps: tuple[int, ...]
    min_lengths: tuple[int, ...]

    @property
    def padding(self) -> int:
        """The number of empty frames across which no decoder joins two runs."""
        return max(self.radii) + max(self.min_gaps)


FRAME_GRID = DecoderGrid((0, 1, 4, 12, 36), (0, 3, 8, 24, 72), (0, 2, 4, 8, 16, 32, 96))
WINDOW_GRID = DecoderGrid((0, 1), (0, 2, 4), (0, 2, 3, 6))


class ClassAnnotations:
    """One class's annotated events on a track's frame axis."""

    def __init__(
        self,
        starts: np.ndarray,
        ends: np.ndarray,
        onset_tolerance: float,
        offset_fraction: float | None,
    ) -> None:
        order = np.argsort(starts)
        self.starts, self.ends = starts[order], ends[order]
        self.onset_tolerance, self.offset_fraction = onset_tolerance + 1e-6, offset_fraction
        self._midpoints = (self.starts[1:] + self.starts[:-1]) / 2
        # The cumulative annotated time is linear between these knots, whatever events overlap.
        reach = np.maximum.accumulate(self.ends)
        disjoint_starts = np.maximum(self.starts, np.append(-np.inf, reach)[:-1])
        self.lengths = reach - disjoint_starts
        self._knots = np.c_[disjoint_starts, reach].ravel()
        self._cumulative = np.c_[np.zeros(len(reach)), self.lengths].cumsum()

    def compute_overlaps(self, runs: Runs) -> np.ndarray:
        """Return the number of annotated frames in each run."""
        if not len(self.starts):
            return np.zeros(len(runs.starts))
        before, after = np.interp([runs.starts, runs.ends], self._knots, self._cumulative)
        return after - before

    def mark_matches(self, runs: Runs) -> np.ndarray:
        """Return (runs,) bools. Of the runs that match one event, the most confident counts."""
        is_match = np.zeros(len(runs.starts), bool)
        if not len(self.starts):
            return is_match
        nearest = self._midpoints.searchsorted(runs.starts)
        starts, ends = self.starts[nearest], self.ends[nearest]
        is_close = np.abs(runs.starts - starts) <= self.onset_tolerance
        if self.offset_fraction is not None:
            tolerances = np.maximum(self.onset_tolerance, self.offset_fraction * (ends - starts))
            is_close &= np.abs(runs.ends - ends) <= tolerances
        (close,) = is_close.nonzero()
        close = close[np.lexsort((-runs.peaks[close], nearest[close]))]
        is_match[close[np.diff(nearest[close], prepend=-1) > 0]] = True
        return is_match


class DecoderSearch:
    """Collects each class's objective on the grid, for several subsets of one frame axis.

    `span_offsets` are the first frames of the axis's spans. `is_included` is (subsets, partitions),
    and `partitions` has each span's partition.
    """

    def __init__(
        self,
        grid: DecoderGrid,
        span_offsets: np.ndarray,
        partitions: np.ndarray,
        is_included: np.ndarray,
    ) -> None:
        self.grid, self.span_offsets, self.partitions = grid, span_offsets, partitions
        self.is_included = is_included.astype(np.float32)
        self._objectives: list[np.ndarray] = []  # per class: (subsets, *grid axes)
        self._event_counts: list[np.ndarray] = []  # per class: (subsets,)

    def add_class(
        self, columns: Sequence[np.ndarray], is_padding: np.ndarray, annotated: ClassAnnotations
    ) -> None:
        """Add the next class. `columns` has its (frames,) probabilities for each seed."""
        grid, (subset_count, partition_count) = self.grid, self.is_included.shape
        outer_shape = len(grid.radii), len(EDGE_INDICES), len(grid.min_gaps)
        inner_shape = partition_count, len(grid.min_lengths), len(THRESHOLDS)
        totals = np.zeros((4, *outer_shape, *inner_shape), np.float32)
        for column, (radius_index, radius) in product(columns, enumerate(grid.radii)):
            smoothed = np.where(is_padding, np.float32(0), smooth_frames(column, radius))
            for edge_index, edge in enumerate(THRESHOLDS[EDGE_INDICES].tolist()):
                runs, previous_count = find_runs_above(smoothed, edge), -1
                for gap_index, min_gap in enumerate(grid.min_gaps):
                    runs = runs.close_gaps(min_gap)
                    if len(runs.starts) != previous_count:
                        histogram = self._count_runs(runs, annotated, inner_shape)
                        previous_count = len(runs.starts)
                    totals[:, radius_index, edge_index, gap_index] += histogram
        # A run counts for every shorter minimum length, and for every lower threshold.
        totals = totals @ np.tri(len(THRESHOLDS), dtype=np.float32)
        totals = np.tri(len(grid.min_lengths), dtype=np.float32).T @ totals
        detected, matched, marked, overlap = np.tensordot(
            self.is_included / len(columns), totals, (1, 4)
        ).swapaxes(0, 1)
        partitions = self._get_partitions(annotated.starts)
        event_counts, lengths = (
            self.is_included @ np.bincount(partitions, weights, partition_count).astype(np.float32)
            for weights in (None, annotated.lengths)
        )
        shape = subset_count, 1, 1, 1, 1, 1
        objective = matched / np.maximum(detected + event_counts.reshape(shape), 1e-6)
        objective += overlap / np.maximum(marked + lengths.reshape(shape), 1e-6)
        self._objectives.append(objective.astype(np.float32))
        self._event_counts.append(event_counts)

    def select_decoders(
        self, subset: int, frame_seconds: float
    ) -> tuple[list[EventDecoder], list[float]]:
        """Return each class's best decoder and threshold on one subset."""
        counts = [float(event_counts[subset]) for event_counts in self._event_counts]
        objectives = [objective[subset] for objective in self._objectives]
        scored = [objective for objective, count in zip(objectives, counts, strict=True) if count]
        shrinkage = SHRINKAGE_WEIGHT * sum(scored) / max(1, len(scored))
        penalties, decoders, thresholds = self._compute_penalties(), [], []
        # Averaging over adjacent thresholds prefers the middle of a plateau to a chance peak.
        kernel = sum(np.eye(len(THRESHOLDS), k=k, dtype=np.float32) for k in (-1, 0, 0, 1))
        kernel = kernel / np.sum(kernel, axis=0)
        for objective, count in zip(objectives, counts, strict=True):
            shrunk = (count * objective + shrinkage) / (count + SHRINKAGE_WEIGHT)
            best = np.unravel_index((shrunk @ kernel - penalties).argmax(), shrunk.shape)
            radius, edge, gap, length, threshold = map(int, best)
            decoders.append(
                EventDecoder(
                    2 * self.grid.radii[radius] * frame_seconds,
                    float(THRESHOLDS[EDGE_INDICES[edge]]),
                    self.grid.min_gaps[gap] * frame_seconds,
                    self.grid.min_lengths[length] * frame_seconds,
                )
            )
            thresholds.append(float(THRESHOLDS[threshold]))
        return decoders, thresholds

    def _compute_penalties(self) -> np.ndarray:
        shape: list[int] = list(self._objectives[0].shape[1:])
        radius, edge, gap, length, threshold = np.indices(shape, sparse=True)
        edge = np.array(EDGE_INDICES)[edge]
        logit_steps = np.abs(THRESHOLD_LOGITS[edge]) + np.abs(THRESHOLD_LOGITS[threshold])
        penalties = STEP_PENALTY * (radius + gap + length + logit_steps)
        return np.where(threshold < edge, np.inf, penalties).astype(np.float32)

    def _get_partitions(self, frames: np.ndarray) -> np.ndarray:
        return self.partitions[self.span_offsets.searchsorted(frames + 0.5, "right") - 1]

    def _count_runs(
        self, runs: Runs, annotated: ClassAnnotations, shape: tuple[int, int, int]
    ) -> np.ndarray:
        """Return (4, *shape): the runs, matches, frames and annotated frames in each bin."""
        lengths = runs.ends - runs.starts
        length_bins = np.searchsorted(self.grid.min_lengths, lengths, "right") - 1
        peak_bins = THRESHOLDS.astype(np.float32).searchsorted(runs.peaks, "right") - 1
        bins = (self._get_partitions(runs.starts) * shape[1] + length_bins) * shape[2] + peak_bins
        weights = None, annotated.mark_matches(runs), lengths, annotated.compute_overlaps(runs)
        size = shape[0] * shape[1] * shape[2]
        return np.array([np.bincount(bins, weight, size) for weight in weights]).reshape(4, *shape)
