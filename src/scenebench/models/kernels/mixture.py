"""A Gaussian mixture with diagonal covariances, whose EM steps are matrix products."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

BLOCK_FRAMES = 2048  # frames per product, so that the responsibilities stay in the CPU cache
KMEANS_FRAMES, KMEANS_ITERATIONS = 20_000, 30


def build_design_matrix(frames: np.ndarray) -> np.ndarray:
    """Return the row [1, x, x ** 2] for each frame x, as float32 (frames, 1 + 2 * feature_dim)."""
    frame_count, feature_dim = frames.shape
    design = np.ones((frame_count, 1 + 2 * feature_dim), np.float32)
    design[:, 1 : 1 + feature_dim] = frames
    np.square(frames, out=design[:, 1 + feature_dim :])
    return design


def compute_coefficients(
    weights: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Return the matrix that maps a design row to each component's weighted log density."""
    constant = np.log(weights) - (np.log(2 * np.pi * variances) + means**2 / variances).sum(-1) / 2
    return np.concatenate(
        [constant[..., None], means / variances, -0.5 / variances], -1, dtype=np.float32
    )


def run_e_step(matrix: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (components, frames) responsibilities and each frame's log-likelihood."""
    densities = matrix @ design.T
    maxima = densities.max(axis=0)
    densities -= maxima
    # Values below e^-50 do not affect the result, and would become slow subnormal numbers.
    np.exp(np.maximum(densities, -50, out=densities), out=densities)
    totals = densities.sum(axis=0)
    densities *= 1 / totals
    return densities, maxima + np.log(totals)


@dataclass
class DiagonalMixture:
    """The interface of scikit-learn's `GaussianMixture(covariance_type="diag")`."""

    n_components: int
    max_iter: int = 40
    tol: float = 1e-3
    reg_covar: float = 1e-3
    random_state: int = 0
    means_init: np.ndarray | None = None

    def fit(self, frames: np.ndarray) -> Self:
        design, feature_dim = build_design_matrix(frames), frames.shape[1]
        self.means_ = self._run_kmeans(frames) if self.means_init is None else self.means_init
        self.weights_ = np.full(len(self.means_), 1 / len(self.means_))
        moments = np.einsum("ij->j", design, dtype=float) / len(frames)
        variances = np.maximum(moments[1 + feature_dim :] - moments[1 : 1 + feature_dim] ** 2, 0)
        self.covariances_ = np.tile(variances + self.reg_covar, (len(self.means_), 1))
        previous_log_likelihood = -np.inf
        for _ in range(self.max_iter):
            matrix, log_likelihood = self._compute_coefficients(), 0.0
            sums = np.zeros(matrix.shape)
            for start in range(0, len(design), BLOCK_FRAMES):
                block = design[start : start + BLOCK_FRAMES]
                responsibilities, frame_log_likelihoods = run_e_step(matrix, block)
                sums += responsibilities @ block
                log_likelihood += frame_log_likelihoods.sum(dtype=float) / len(design)
            counts = sums[:, :1] + 10 * np.finfo(float).eps
            self.weights_ = counts[:, 0] / counts.sum()
            self.means_, mean_squares = np.hsplit(sums[:, 1:] / counts, 2)
            self.covariances_ = np.maximum(mean_squares - self.means_**2, 0) + self.reg_covar
            if abs(log_likelihood - previous_log_likelihood) < self.tol:
                break
            previous_log_likelihood = log_likelihood
        return self

    def score_samples(self, frames: np.ndarray) -> np.ndarray:
        return run_e_step(self._compute_coefficients(), build_design_matrix(frames))[1]

    def _compute_coefficients(self) -> np.ndarray:
        return compute_coefficients(self.weights_, self.means_, self.covariances_)

    def _run_kmeans(self, frames: np.ndarray) -> np.ndarray:
        from sklearn.cluster import KMeans

        sample = frames[sample_indices(len(frames), KMEANS_FRAMES, self.random_state)]
        # A class may have fewer frames, or fewer distinct frames, than there are components.
        sample = np.resize(sample, (max(len(sample), self.n_components), frames.shape[1]))
        kmeans = KMeans(
            self.n_components, max_iter=KMEANS_ITERATIONS, random_state=self.random_state
        )
        with warnings.catch_warnings(action="ignore"):
            return kmeans.fit(sample).cluster_centers_.astype(float)


def sample_indices(count: int, max_count: int, seed: int) -> np.ndarray:
    """Return at most `max_count` sorted indices below `count`, drawn without replacement."""
    if count <= max_count:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, max_count, replace=False))
