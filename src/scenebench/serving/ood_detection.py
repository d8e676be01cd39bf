"""Out-of-distribution detection, which users see as the `unfamiliar` flag.

A classifier's confidence cannot serve: it divides all probability among the known classes.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from scenebench.features.store import FeatureStore

MAX_COMPONENTS = 16
FOLD_COUNT = 5
MAX_SAMPLED_VALUES, MAX_SAMPLED_CLIPS = 20_000_000, 5000
FALSE_POSITIVE_RATE = 0.01  # among in-distribution clips from new groups
FULL_SCALE = 0.999
MAX_CLIPPED_FRACTION, CLIPPED_FRACTION_MARGIN = 0.05, 0.1  # of a clip's samples
MIN_PEAK_TO_PEAK = 1e-7  # below one step of 24-bit audio

# Tensor keys in saved models: the fields of LowRankGaussian in order, and the remaining scalars.
GAUSSIAN_KEYS = ("centre", "weights", "axes", "variances")
LIMITS_KEY = "limits"


def pool_frames(clips: Iterable[np.ndarray]) -> np.ndarray:
    """Reduce (frames, values) arrays to (clips, 2 * values): means, then standard deviations."""
    return np.array([np.r_[clip.mean(axis=0), clip.std(axis=0)] for clip in clips])


class LowRankGaussian(NamedTuple):
    """Probabilistic PCA of standardised vectors."""

    mean: np.ndarray
    inverse_scale: np.ndarray  # 0 for a constant column
    components: np.ndarray  # (components, columns), orthonormal
    variances: np.ndarray  # along each component, then the isotropic residual variance

    @classmethod
    def fit(cls, vectors: np.ndarray) -> Self:
        mean, scale = vectors.mean(axis=0), vectors.std(axis=0, dtype=float)
        inverse_scale = np.divide(1, scale, np.zeros_like(scale), where=scale > 1e-6)
        inverse_scale = inverse_scale.astype(np.float32)
        standardised = (vectors - mean) * inverse_scale
        column_count = int(np.count_nonzero(inverse_scale))
        component_count = min(MAX_COMPONENTS, len(vectors) // 4, column_count // 2)
        # Subspace iteration. scikit-learn's randomized_svd would add its import to every final job.
        rng = np.random.default_rng(0)
        components = rng.standard_normal((component_count, len(mean)), np.float32)
        for _ in range(8):
            components = np.linalg.qr(standardised.T @ (standardised @ components.T))[0].T
        variances = np.square(standardised @ components.T).mean(axis=0)
        residual = (column_count - variances.sum()) / max(1, column_count - component_count)
        return cls(
            mean, inverse_scale, components, np.maximum(np.append(variances, residual), 1e-3)
        )

    def compute_distances(self, vectors: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distance of each row."""
        standardised = (vectors - self.mean) * self.inverse_scale
        projected = np.square(standardised @ self.components.T)
        residual = np.square(standardised).sum(axis=1) - projected.sum(axis=1)
        return np.c_[projected, residual] @ (1 / self.variances)


class OodDetector(NamedTuple):
    gaussian: LowRankGaussian
    max_distance: float
    max_clipped_fraction: float
    is_silence_familiar: bool

    @classmethod
    def fit(
        cls,
        store: FeatureStore,
        groups: np.ndarray,
        clipped_fractions: np.ndarray,
        is_silent: np.ndarray,
    ) -> Self:
        """Fit to the training features. The three arrays have one entry per clip."""
        clip_count = min(
            len(groups), MAX_SAMPLED_CLIPS, MAX_SAMPLED_VALUES // (2 * store.feature_dim)
        )
        clip_indices = np.linspace(0, len(groups) - 1, clip_count).astype(int)
        clip_indices = clip_indices[store.lengths[clip_indices] > 0]  # a window between two frames
        vectors = pool_frames(store[index] for index in clip_indices)
        max_clipped_fraction = MAX_CLIPPED_FRACTION
        if clipped_fractions.max() > MAX_CLIPPED_FRACTION:
            max_clipped_fraction = float(clipped_fractions.max() + CLIPPED_FRACTION_MARGIN)
        return cls(
            LowRankGaussian.fit(vectors),
            _fit_max_distance(vectors, groups[clip_indices]),
            max_clipped_fraction,
            bool(is_silent.any()),
        )

    def flag_unfamiliar(
        self, signals: Sequence[np.ndarray | None], features: list[np.ndarray]
    ) -> np.ndarray:
        """Return a bool per clip, from its samples, if any, and its (frames, values) features."""
        flags = self.gaussian.compute_distances(pool_frames(features)) > self.max_distance
        for index, samples in enumerate(signals):
            if samples is None:
                continue
            low, high = samples.min(), samples.max()
            if high - low < MIN_PEAK_TO_PEAK:
                has_dc_offset = high != 0
                flags[index] = has_dc_offset or not self.is_silence_familiar
            elif max(high, -low) >= FULL_SCALE:
                flags[index] |= (np.abs(samples) >= FULL_SCALE).mean() > self.max_clipped_fraction
        return flags

    def to_tensors(self) -> dict[str, np.ndarray]:
        limits = [self.max_distance, self.max_clipped_fraction, self.is_silence_familiar]
        tensors = dict(zip(GAUSSIAN_KEYS, self.gaussian, strict=True))
        return tensors | {LIMITS_KEY: np.array(limits, float)}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        max_distance, max_clipped_fraction, is_silence_familiar = tensors[LIMITS_KEY].tolist()
        gaussian = LowRankGaussian(*(tensors[key] for key in GAUSSIAN_KEYS))
        return cls(gaussian, max_distance, max_clipped_fraction, bool(is_silence_familiar))


def _fit_max_distance(vectors: np.ndarray, groups: np.ndarray) -> float:
    """Return the distance that FALSE_POSITIVE_RATE of the clips in held-out groups exceed."""
    group_indices = np.unique(groups, return_inverse=True)[1]
    folds = (group_indices if group_indices.max() else np.arange(len(vectors))) % FOLD_COUNT
    distances = np.concatenate(
        [
            LowRankGaussian.fit(vectors[folds != fold]).compute_distances(vectors[folds == fold])
            for fold in np.unique(folds)
        ]
    )
    rank = math.ceil((len(distances) + 1) * (1 - FALSE_POSITIVE_RATE))
    quantile = np.sort(distances)[min(rank, len(distances)) - 1]
    # With under 100 clips the quantile lies beyond the sample, so extrapolate from its maximum.
    return float(quantile * max(1, 1 / (FALSE_POSITIVE_RATE * len(distances))) ** 0.25)
