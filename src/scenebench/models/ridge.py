"""Kernel ridge regression on one vector per clip, for all classes in one solve."""

from typing import TYPE_CHECKING

import numpy as np

from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Count, Positive
from scenebench.models.contract import FitResult, ProblemSize, TrainingTask, Weights
from scenebench.models.kernels.rbf import compute_rbf_kernel
from scenebench.models.penalty_selection import search_penalties
from scenebench.models.vector import Penalty, VectorModel, VectorScorer

if TYPE_CHECKING:
    from scenebench.models.least_squares import RidgeSolution

ALPHA_GRID = 0.001, 0.01, 0.1, 0.3, 1, 3, 10


class Ridge(VectorModel):
    kind = "ridge"
    supported_targets = ("single", "multiple", "regression")
    libraries = ()
    # Without clipping, a column that was nearly constant in training could dominate the distances.
    max_z_score = 10
    penalty_name = "alpha"
    alpha: Penalty = 0.03
    gamma: Positive = 0.3
    max_exact: Count = 16_000
    landmarks: Count = 5000

    def fit_vectors(self, vectors: np.ndarray, task: TrainingTask) -> FitResult:
        solver = {"regression": self._fit_regression}.get(task.target.name, self._fit_classes)
        weights = solver(vectors, task)
        size = weights["support"].size + weights["duals"].size
        return FitResult(weights, size + task.class_count, size)

    def _fit_classes(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        from scenebench.models.platt_scaling import fit_platt_scaling

        indicators = task.target.encode_outputs(task.examples.labels, task.class_count)
        priors = indicators.mean(axis=0)
        solution = self._solve(vectors, indicators - priors, float(self.alpha), task)
        scores = solution.held_out_scores + priors
        slope, offsets = fit_platt_scaling(scores, indicators, solution.folds, task)
        return {
            "support": solution.support,
            "duals": (slope * solution.duals).astype(np.float32),
            "offsets": slope * priors + offsets,
        }

    def _fit_regression(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        """The labels are standardised, so there is no offset."""
        labels = task.examples.labels[:, None]

        def evaluate(alpha: float) -> tuple[float, "RidgeSolution"]:
            solution = self._solve(vectors, labels, alpha, task)
            return np.abs(solution.held_out_scores - labels)[solution.folds >= 0].sum(), solution

        solution = search_penalties(ALPHA_GRID if self.alpha == "auto" else [self.alpha], evaluate)
        duals = solution.duals.astype(np.float32)
        return {"support": solution.support, "duals": duals, "offsets": np.zeros(1)}

    def _solve(
        self, vectors: np.ndarray, targets: np.ndarray, alpha: float, task: TrainingTask
    ) -> "RidgeSolution":
        from scenebench.models.least_squares import RidgeProblem

        problem = RidgeProblem(vectors, targets, self.gamma, alpha)
        if len(vectors) <= self.max_exact:
            return problem.solve_exact(task.groups)
        indicators = task.target.encode_indicators(task.examples.labels, task.class_count)
        landmarks = _sample_landmarks(
            indicators.astype(np.float32), self.landmarks, task.options.seed
        )
        every_eighth = np.arange(len(vectors)) % 8 == 0
        is_validation = task.is_validation if task.is_validation.any() else every_eighth
        return problem.solve_approximate(landmarks, is_validation, task.on_progress)

    def restore_vector_scorer(self, weights: Weights, class_count: int) -> VectorScorer:
        support, duals, offsets = (
            weights["support"],
            weights["duals"].astype(float),
            weights["offsets"],
        )
        return lambda vectors: compute_rbf_kernel(vectors, support, self.gamma) @ duals + offsets

    @unkeyed
    def describe(self) -> str:
        return (
            f"kernel ridge regression on the classes' indicators {self._describe_settings()}, with"
            " probabilities calibrated on held-out training recordings"
        )

    @unkeyed
    def describe_for_target(self, target: str) -> str:
        descriptions = {"regression": f"kernel ridge regression {self._describe_settings()}"}
        return descriptions.get(target, self.describe())

    @unkeyed
    def _describe_settings(self) -> str:
        return (
            f"({self.describe_penalty()}; an RBF kernel with gamma = {self.gamma:g} divided by the"
            f" number of inputs, approximated on {self.landmarks:,} clips beyond"
            f" {self.max_exact:,})"
        )

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        clip_count = shape.clip_count
        if clip_count <= self.max_exact:
            flops = clip_count**2 * (clip_count + 2 * shape.feature_dim)
            matrix_bytes = 4.5 * clip_count**2
        else:
            landmark_count = min(clip_count, self.landmarks)
            flops = 2 * clip_count * landmark_count * (landmark_count + shape.feature_dim)
            matrix_bytes = 22.0 * landmark_count**2
        megabytes = 1e-6 * (
            matrix_bytes + clip_count * (14 * shape.feature_dim + 40 * shape.class_count)
        )
        return Cost(0.1 + 1.2e-11 * flops + 1e-6 * clip_count * shape.class_count, megabytes)


def _sample_landmarks(indicators: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return sorted random rows, oversampling rare classes. Unlabelled clips count as a class."""
    strata = np.c_[indicators, ~indicators.any(axis=1)]
    weights = (strata / np.maximum(strata.sum(axis=0), 1)).max(axis=1) / strata.any(axis=0).sum()
    weights = weights + 1 / len(indicators)
    # Taking the smallest exponential keys is weighted sampling without replacement.
    keys = np.random.default_rng(seed).exponential(size=len(indicators)) / weights
    return np.sort(np.argsort(keys)[:count])
