"""Kernel ridge regression, with leave-one-group-out scores for calibration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from scenebench.models.contract import CandidateFailedError
from scenebench.models.kernels.rbf import compute_rbf_kernel

BLOCK_ROWS = 2000  # of the kernel matrix that the approximate solver holds at once
JITTER = 1e-3  # keeps the matrix positive definite when landmarks are duplicates
MAX_GROUP_FRACTION = 0.6  # of the clips; a larger group is left out clip by clip


class RidgeSolution(NamedTuple):
    support: np.ndarray  # (rows, columns)
    duals: np.ndarray  # (rows, classes)
    held_out_scores: np.ndarray  # (clips, classes), each from a fit without the clip's fold
    folds: np.ndarray  # (clips,) indices; -1 for a clip without a held-out score


@dataclass
class RidgeProblem:
    """A kernel ridge regression of `targets` on `vectors`."""

    vectors: np.ndarray  # float32 (clips, columns)
    targets: np.ndarray  # float32 (clips, classes)
    gamma: float
    alpha: float

    def solve_exact(self, groups: np.ndarray) -> RidgeSolution:
        """Solve exactly, in the memory of one float32 (clips, clips) matrix."""
        folds = _assign_folds(groups)
        order = np.argsort(folds, kind="stable")
        vectors, targets = self.vectors[order], self.targets[order]
        matrix = compute_rbf_kernel(vectors, vectors, self.gamma).T
        np.fill_diagonal(matrix, 1 + self.alpha)
        factor = self._factorise(matrix)
        duals = linalg.cho_solve((factor, True), targets, check_finite=False)
        # A fold's held-out residuals r solve B r = duals, where B is its block of the inverse.
        inverse_factor = lapack.strtri(factor, lower=1, overwrite_c=1)[0]
        held_out_scores, stops = np.empty_like(targets), np.cumsum(np.bincount(folds))
        for rows in map(slice, np.r_[0, stops[:-1]], stops):
            columns = inverse_factor[rows.start :, rows]
            residuals = lapack.sposv((columns.T @ columns).T, duals[rows], overwrite_a=1)[1]
            held_out_scores[order[rows]] = targets[rows] - residuals
        return RidgeSolution(vectors, duals, held_out_scores, folds)

    def solve_approximate(
        self, landmarks: np.ndarray, is_validation: np.ndarray, on_progress: Callable[[float], None]
    ) -> RidgeSolution:
        """Solve by Nyström's method: all clips are fitted, but only `landmarks` have duals."""
        support = self.vectors[landmarks]
        matrix = compute_rbf_kernel(support, support, self.gamma).astype(float).T
        np.fill_diagonal(matrix, 1 + JITTER)
        matrix *= self.alpha
        right_side, row_count, solutions = np.zeros((len(support), self.targets.shape[1])), 0, []
        for mask in (~is_validation, is_validation):  # solve without, then with, validation clips
            for rows in _split_blocks(mask):
                block = compute_rbf_kernel(self.vectors[rows], support, self.gamma).astype(float)
                matrix = blas.dsyrk(1, block.T, 1, matrix, lower=1, overwrite_c=1)
                right_side += block.T @ self.targets[rows]
                row_count += len(rows)
                on_progress(row_count / len(mask))
            factor = self._factorise(matrix.copy("F"))
            solutions.append(linalg.cho_solve((factor, True), right_side, check_finite=False))
            del factor  # it is as large as `matrix`
        training_duals, duals = solutions
        held_out_scores = np.zeros_like(self.targets)
        for rows in _split_blocks(is_validation):
            block = compute_rbf_kernel(self.vectors[rows], support, self.gamma)
            held_out_scores[rows] = block @ training_duals
        return RidgeSolution(support, duals, held_out_scores, np.where(is_validation, 0, -1))

    def _factorise(self, matrix: np.ndarray) -> np.ndarray:
        """Return the lower Cholesky factor, overwriting `matrix`."""
        try:
            return linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError:
            raise CandidateFailedError(
                f"alpha = {self.alpha:g} is too small: the kernel matrix is singular"
            ) from None


def _assign_folds(groups: np.ndarray) -> np.ndarray:
    """Return one fold per group, except that each clip of a dominant group is its own fold."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    is_dominant = sizes[groups] > MAX_GROUP_FRACTION * len(groups)
    keys = np.where(is_dominant, -1 - np.arange(len(groups)), groups)
    return np.unique(keys, return_inverse=True)[1]


def _split_blocks(mask: np.ndarray) -> list[np.ndarray]:
    rows = np.flatnonzero(mask)
    return [rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS)]
