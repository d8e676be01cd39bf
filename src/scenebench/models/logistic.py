"""Logistic regression, or linear regression for numeric labels, on one vector per clip."""

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.models.contract import FitResult, TrainingTask, Weights
from scenebench.models.penalty_selection import list_inner_test_masks
from scenebench.models.vector import Penalty, VectorModel, VectorScorer

C_GRID = np.geomspace(1e-5, 10, 13)
LBFGS_OPTIONS = {"maxiter": 200, "ftol": 1e-7}
INVERSE_CURVATURE = 25  # a typical 1 / (p * (1 - p)); it affects only the speed of convergence


class Logistic(VectorModel):
    kind = "logistic"
    supported_targets = ("single", "multiple", "regression")
    penalty_name = "C"
    C: Penalty = 0.1

    def fit_vectors(self, vectors: np.ndarray, task: TrainingTask) -> FitResult:
        solvers = {
            "single": self._fit_multiclass,
            "multiple": self._fit_multilabel,
            "regression": self._fit_regression,
        }
        weights = solvers[task.target.name](vectors, task)
        row_count, column_count = np.count_nonzero(weights["slopes"].any(axis=1)), vectors.shape[1]
        return FitResult(weights, row_count * (column_count + 1), row_count * column_count)

    def _fit_multiclass(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        from sklearn.linear_model import LogisticRegression

        labels = task.examples.labels
        model = LogisticRegression(C=self.C, max_iter=1000)
        model.fit(vectors, labels, sample_weight=task.class_weights[labels])
        # For two classes scikit-learn has one row, so the first class gets a row of zeros.
        missing_rows = task.class_count - len(model.coef_)
        return {
            "slopes": np.pad(model.coef_, ((missing_rows, 0), (0, 0))),
            "offsets": np.pad(model.intercept_, (missing_rows, 0)),
        }

    def _fit_multilabel(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        """Fit one binary regression per class, jointly: a step costs two matrix products in all."""
        from scipy.optimize import minimize
        from scipy.special import expit, logit

        truth, (clip_count, column_count) = task.examples.labels, vectors.shape
        sample_weights = np.where(truth, task.class_weights, 1).astype(np.float32)
        # L-BFGS converges in far fewer steps on whitened columns.
        eigenvalues, eigenvectors = np.linalg.eigh((vectors.T @ vectors).astype(float))
        curvatures = np.maximum(eigenvalues, 0) / INVERSE_CURVATURE + 1 / float(self.C)
        whitening = eigenvectors / np.sqrt(curvatures)
        intercept_scale = 1 / np.sqrt(clip_count / INVERSE_CURVATURE)
        penalty = np.square(whitening).sum(axis=0)[:, None] / float(self.C)
        intercept_column = np.full(clip_count, intercept_scale, np.float32)
        design = np.c_[vectors @ whitening.astype(np.float32), intercept_column]

        def compute_loss(flat_parameters: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = flat_parameters.reshape(column_count + 1, -1)
            logits = design @ parameters.astype(np.float32)
            losses = np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0) - logits * truth
            gradient = (design.T @ (sample_weights * (expit(logits) - truth))).astype(float)
            gradient[:-1] += penalty * parameters[:-1]
            loss = (sample_weights * losses).sum(dtype=float)
            return loss + (penalty * parameters[:-1] ** 2).sum() / 2, gradient.ravel()

        initial = np.zeros((column_count + 1, task.class_count))
        initial[-1] = logit((truth.sum(axis=0) + 1) / (clip_count + 2)) / intercept_scale
        optimum = minimize(
            compute_loss, initial.ravel(), jac=True, method="L-BFGS-B", options=LBFGS_OPTIONS
        ).x.reshape(initial.shape)
        return {"slopes": (whitening @ optimum[:-1]).T, "offsets": intercept_scale * optimum[-1]}

    def _fit_regression(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        """Fit least squares with the penalty 1 / C."""
        labels = task.examples.labels
        grid = C_GRID if self.C == "auto" else np.array([self.C])
        if len(grid) > 1:
            errors = np.zeros(len(grid))
            for is_test in list_inner_test_masks(labels, task.groups):
                slopes, offsets = _solve_least_squares(vectors[~is_test], labels[~is_test], grid)
                residuals = vectors[is_test] @ slopes.T + offsets - labels[is_test, None]
                errors += np.abs(residuals).sum(axis=0)
            grid = grid[errors.argmin(axis=0, keepdims=True)]
        slopes, offsets = _solve_least_squares(vectors, labels, grid)
        return {"slopes": slopes, "offsets": offsets}

    def restore_vector_scorer(self, weights: Weights, class_count: int) -> VectorScorer:
        return lambda vectors: vectors @ weights["slopes"].T + weights["offsets"]

    @unkeyed
    def describe(self) -> str:
        return f"a logistic regression ({self.describe_penalty()})"

    @unkeyed
    def describe_for_target(self, target: str) -> str:
        name = {"regression": "linear"}.get(target, "logistic")
        return self.describe().replace("logistic", name)


def _solve_least_squares(
    vectors: np.ndarray, labels: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (grid, columns) slopes and (grid,) offsets, from one Gram matrix for all C."""
    from sklearn.linear_model import ridge_regression

    centre, mean = vectors.mean(axis=0, dtype=float), labels.mean(dtype=float)
    targets = np.tile((labels - mean)[:, None], len(grid))
    slopes = ridge_regression(vectors - centre, targets, 1 / grid, solver="cholesky")
    slopes = slopes.reshape(len(grid), -1)
    return slopes, mean - slopes @ centre
