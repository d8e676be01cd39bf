"""A support vector machine with an RBF kernel, on one vector per clip."""

import numpy as np

from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Positive
from scenebench.models.balancing import apply_balancing, fit_balancing
from scenebench.models.contract import FitResult, ProblemSize, TrainingTask, Weights
from scenebench.models.kernels.rbf import compute_rbf_kernel
from scenebench.models.penalty_selection import list_inner_test_masks, search_penalties
from scenebench.models.vector import Penalty, VectorModel, VectorScorer
from scenebench.targets.multiple import subsample_rows

# Up to this size the kernel matrix fits in memory, and BLAS computes it far faster than libsvm.
MAX_PRECOMPUTED_CLIPS = 8000
MAX_MULTILABEL_CLIPS = 6000
C_GRID = 100, 10, 2, 0.5, 0.1
EPSILON = 0.05  # the errors that regression ignores, in standard deviations of the labels
INNER_FOLD_COUNT, MAX_SELECTION_CLIPS = 3, 3000
SLOPE_GRID = np.geomspace(1, 8, 10)  # of the sigmoid that maps a margin to a probability
DEFAULT_SLOPE = np.median(SLOPE_GRID)


class Svm(VectorModel):
    kind = "svm"
    supported_targets = ("single", "multiple", "regression")
    penalty_name = "C"
    C: Penalty = 10
    gamma: Positive = 0.5

    def fit_vectors(self, vectors: np.ndarray, task: TrainingTask) -> FitResult:
        solvers = {
            "single": self._fit_multiclass,
            "multiple": self._fit_multilabel,
            "regression": self._fit_regression,
        }
        weights = solvers[task.target.name](vectors, task)
        size = sum(weights[key].size for key in ("support", "duals", "offsets"))
        return FitResult(weights, size, size)

    def _fit_multiclass(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        labels, is_validation = task.examples.labels, task.is_validation

        def fit_and_compute_margins(train_mask: np.ndarray, test_mask: np.ndarray) -> np.ndarray:
            weights = self._fit_one_vs_one(vectors[train_mask], labels[train_mask], task)
            return _compute_margins(vectors[test_mask], weights, self.gamma)

        slope: float = DEFAULT_SLOPE
        if is_validation.any() and not task.options.balanced:
            margins = fit_and_compute_margins(~is_validation, is_validation)
            slope = _select_slope(margins, labels[is_validation])
        balancing = fit_balancing(
            task, lambda *masks: _couple_pairwise(fit_and_compute_margins(*masks), slope)
        )
        weights = self._fit_one_vs_one(vectors, labels, task)
        return weights | balancing | {"slope": np.array([slope])}

    def _fit_one_vs_one(
        self, vectors: np.ndarray, labels: np.ndarray, task: TrainingTask
    ) -> Weights:
        from sklearn.svm import SVC

        model, inputs = SVC(C=self.C, gamma=self.gamma / vectors.shape[1], cache_size=1000), vectors
        if len(vectors) <= MAX_PRECOMPUTED_CLIPS:
            model.set_params(kernel="precomputed")
            inputs = compute_rbf_kernel(vectors, vectors, self.gamma)
        model.fit(inputs, labels, sample_weight=task.class_weights[labels])
        sign = -1 if task.class_count == 2 else 1  # scikit-learn flips the sign for two classes
        return {
            "support": vectors[model.support_],
            "counts": model.n_support_,
            "duals": sign * model.dual_coef_,
            "offsets": sign * model.intercept_,
        }

    def _fit_multilabel(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        """Fit a one-vs-rest SVM per class, on one shared kernel matrix."""
        from sklearn.svm import SVC

        rows = subsample_rows(task.examples.labels, MAX_MULTILABEL_CLIPS, task.options.seed)
        vectors, labels = vectors[rows], task.examples.labels[rows]
        kernel = compute_rbf_kernel(vectors, vectors, self.gamma).astype(float)
        # A class that all clips have, or none, keeps a constant margin.
        duals, offsets = np.zeros(labels.shape, np.float32), np.where(labels[0], 1.0, -1.0)
        for class_index in np.flatnonzero((labels != labels[0]).any(axis=0)):
            class_weight = {True: task.class_weights[class_index], False: 1}
            model = SVC(C=self.C, kernel="precomputed", class_weight=class_weight)
            model.fit(kernel, labels[:, class_index])
            duals[model.support_, class_index] = model.dual_coef_[0]
            offsets[class_index] = model.intercept_[0]
        is_support = duals.any(axis=1)
        return {
            "support": vectors[is_support],
            "duals": DEFAULT_SLOPE * duals[is_support],
            "offsets": DEFAULT_SLOPE * offsets,
        }

    def _fit_regression(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        from sklearn.svm import SVR

        rng = np.random.default_rng(task.options.seed)
        rows = rng.permutation(len(vectors))[:MAX_PRECOMPUTED_CLIPS]
        vectors, labels = vectors[rows], task.examples.labels[rows]
        kernel = compute_rbf_kernel(vectors, vectors, self.gamma).astype(float)
        model = SVR(kernel="precomputed", epsilon=EPSILON)
        sample = slice(MAX_SELECTION_CLIPS)
        masks = list_inner_test_masks(labels[sample], task.groups[rows[sample]], INNER_FOLD_COUNT)

        def evaluate(penalty: float) -> tuple[float, float]:
            error = 0.0
            for train, test in (map(np.flatnonzero, (~mask, mask)) for mask in masks):
                model.set_params(C=penalty).fit(kernel[np.ix_(train, train)], labels[train])
                error += np.abs(model.predict(kernel[np.ix_(test, train)]) - labels[test]).sum()
            return error, penalty

        penalty = search_penalties(C_GRID, evaluate) if self.C == "auto" else self.C
        model.set_params(C=penalty).fit(kernel, labels)
        duals = np.zeros((len(vectors), 1), np.float32)
        duals[model.support_] = model.dual_coef_.T
        # Constant labels give no support vector, and an exported graph needs one.
        support = np.union1d(model.support_, 0)
        return {"support": vectors[support], "duals": duals[support], "offsets": model.intercept_}

    def restore_vector_scorer(self, weights: Weights, class_count: int) -> VectorScorer:
        def score_one_vs_rest(vectors: np.ndarray) -> np.ndarray:
            kernel = compute_rbf_kernel(vectors, weights["support"], self.gamma)
            return kernel @ weights["duals"] + weights["offsets"]

        def score_one_vs_one(vectors: np.ndarray) -> np.ndarray:
            margins = _compute_margins(vectors, weights, self.gamma)
            return apply_balancing(_couple_pairwise(margins, weights["slope"].item()), weights)

        return score_one_vs_one if "slope" in weights else score_one_vs_rest

    @unkeyed
    def describe(self) -> str:
        return (
            f"a support vector machine with an RBF kernel ({self.describe_penalty()}, gamma ="
            f" {self.gamma:g} divided by the number of inputs)"
        )

    @unkeyed
    def describe_for_target(self, target: str) -> str:
        limits = {"multiple": MAX_MULTILABEL_CLIPS, "regression": MAX_PRECOMPUTED_CLIPS}
        return self.describe() + self.describe_clip_limit(limits, target)

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        if shape.is_multilabel:
            pair_count = min(shape.clip_count, MAX_MULTILABEL_CLIPS) ** 2
            seconds = 0.02 + pair_count * (3e-11 * shape.feature_dim + 5e-9 * shape.class_count)
            return Cost(seconds, super().estimate_cost(shape).megabytes + 20e-6 * pair_count)
        precomputed_clips = min(shape.clip_count, MAX_PRECOMPUTED_CLIPS)
        unit_seconds = 1e-10 if shape.clip_count == precomputed_clips else 5e-10
        megabytes = super().estimate_cost(shape).megabytes + 20e-6 * precomputed_clips**2
        return Cost(0.02 + shape.clip_count**2 * shape.feature_dim * unit_seconds, megabytes)


def _compute_margins(vectors: np.ndarray, weights: Weights, gamma: float) -> np.ndarray:
    """Return (clips, i, j) one-vs-one margins, which are positive in favour of class i."""
    class_count, boundaries = len(weights["counts"]), np.cumsum(weights["counts"])[:-1]
    kernels = np.hsplit(compute_rbf_kernel(vectors, weights["support"], gamma), boundaries)
    duals = np.hsplit(weights["duals"], boundaries)
    # In libsvm's layout, class i's sum against class j is at j - 1 if j > i, and otherwise at j.
    sums = np.stack([kernel @ dual.T for kernel, dual in zip(kernels, duals, strict=True)], axis=1)
    first, second = np.triu_indices(class_count, 1)
    pair_margins = sums[:, first, second - 1] + sums[:, second, first] + weights["offsets"]
    margins = np.zeros((len(vectors), class_count, class_count))
    margins[:, first, second] = pair_margins
    return margins - margins.mT


def _couple_pairwise(margins: np.ndarray, slope: float) -> np.ndarray:
    """Return log probabilities, by the pairwise coupling of Price, Knerr, Personnaz and Dreyfus."""
    return -np.logaddexp.reduce(-slope * margins, axis=2)


def _select_slope(margins: np.ndarray, labels: np.ndarray) -> float:
    """Return the slope of `SLOPE_GRID` that maximises the likelihood of `labels`."""
    from scipy.special import softmax

    def compute_log_likelihood(slope: float) -> float:
        probabilities = softmax(_couple_pairwise(margins, slope), axis=1)
        return np.log(probabilities[np.arange(len(labels)), labels] + 1e-9).sum()

    return max(SLOPE_GRID, key=compute_log_likelihood)
