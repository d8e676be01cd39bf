"""Any classifier or regressor with scikit-learn's interface, on one vector per clip."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from scenebench.base import imports
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import validate_settings
from scenebench.models.balancing import apply_balancing, fit_balancing
from scenebench.models.contract import CandidateFailedError, FitResult, TrainingTask, Weights
from scenebench.models.vector import VectorModel, VectorScorer
from scenebench.targets import TARGETS

EPSILON = 1e-12  # keeps the logarithm of a probability finite


class Estimator(VectorModel):
    """Without mutually exclusive classes, it fits one binary classifier per class."""

    kind = "estimator"
    supported_targets = ("single", "multiple", "regression")
    import_path: str
    params: dict[str, Any]
    has_probabilities: bool

    @classmethod
    def from_import_path(
        cls, import_path: str, settings: Mapping[str, Any], config_path: str
    ) -> Self:
        arguments = dict(settings)
        example_seconds = arguments.pop("example_seconds", None)
        params = imports.validate_arguments(import_path, arguments, config_path)
        estimator = imports.import_callable(import_path)(**params)
        fields = {
            "import_path": import_path,
            "params": params,
            "has_probabilities": hasattr(estimator, "predict_proba"),
            "example_seconds": example_seconds,
        }
        return validate_settings(cls, fields, config_path)

    def gives_probabilities(self) -> bool:
        return self.has_probabilities

    def adapt_to_target(self, target: str) -> Self:
        """Thresholds per class need continuous scores, for which a decision function suffices."""
        super().adapt_to_target(target)
        needs_regressor = not TARGETS[target].has_probabilities
        if self._get_estimator_type() == ("classifier" if needs_regressor else "regressor"):
            raise InputError(
                f"{self.import_path} is a {self._get_estimator_type()}, and cannot predict"
                f" {TARGETS[target].description}."
            )
        if needs_regressor:
            return self.model_copy(update={"has_probabilities": True})  # its outputs are continuous
        if TARGETS[target].is_exclusive or self.has_probabilities:
            return self
        if not hasattr(imports.import_callable(self.import_path), "decision_function"):
            raise InputError(
                f"{self.import_path} has no predict_proba or decision_function, which clips with"
                " several labels need."
            )
        return self.model_copy(update={"has_probabilities": True})

    def _get_estimator_type(self) -> str | None:
        """Return None for a class that has no scikit-learn tags."""
        from sklearn.utils import get_tags

        estimator = imports.import_callable(self.import_path)(**self.params)
        try:
            return get_tags(estimator).estimator_type
        except AttributeError:
            return None

    def fit_vectors(self, vectors: np.ndarray, task: TrainingTask) -> FitResult:
        import skops.io

        solver = {"regression": self._fit_regressor}.get(task.target.name, self._fit_classifiers)
        try:
            estimator, weights = solver(vectors, task)
        except (TypeError, ValueError) as error:
            if imports.get_user_frames(error):
                raise
            raise CandidateFailedError(f"refused by the estimator: {error}") from error
        serialised = np.frombuffer(skops.io.dumps(estimator), np.uint8)
        return FitResult(weights | {"estimator": serialised}, 0)

    def _fit_regressor(self, vectors: np.ndarray, task: TrainingTask) -> tuple[Any, Weights]:
        estimator = self._fit_estimator(vectors, task.examples.labels, task.options.seed)
        estimator.predict(vectors[:1])  # some settings, such as n_neighbors, fail only here
        return estimator, {"is_regressor": np.ones(1, bool)}

    def _fit_classifiers(self, vectors: np.ndarray, task: TrainingTask) -> tuple[Any, Weights]:
        labels, seed = task.examples.labels, task.options.seed

        def fit_and_score(train_mask: np.ndarray, test_mask: np.ndarray) -> np.ndarray:
            estimator = self._fit_estimator(vectors[train_mask], labels[train_mask], seed)
            return _compute_scores(estimator, vectors[test_mask], task.class_count)

        label_columns = labels.reshape(len(vectors), -1).T.astype(int)
        estimators = [self._fit_estimator(vectors, column, seed) for column in label_columns]
        estimators[0].predict(vectors[:1])  # some settings, such as n_neighbors, fail only here
        balancing = fit_balancing(task, fit_and_score)
        return estimators[0] if task.target.is_exclusive else estimators, balancing

    def _fit_estimator(self, vectors: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        estimator = imports.import_callable(self.import_path)(**self.params)
        if getattr(estimator, "random_state", 0) is None:
            estimator.random_state = seed
        estimator.fit(vectors, labels)
        return estimator

    def restore_vector_scorer(self, weights: Weights, class_count: int) -> VectorScorer:
        estimator = self._deserialise(weights["estimator"].tobytes())

        def score_vectors(vectors: np.ndarray) -> np.ndarray:
            if "is_regressor" in weights:
                return np.reshape(estimator.predict(vectors), (-1, 1))
            if isinstance(estimator, list):  # one binary classifier per class
                log_odds = [np.diff(_compute_scores(binary, vectors, 2)) for binary in estimator]
                return np.hstack(log_odds)
            if not self.has_probabilities and "gain" not in weights:
                return _encode_decisions(estimator.predict(vectors), class_count)
            scores = apply_balancing(_compute_scores(estimator, vectors, class_count), weights)
            if self.has_probabilities:
                return scores
            return _encode_decisions(scores.argmax(axis=1), class_count)

        return score_vectors

    def _deserialise(self, serialised: bytes) -> Any:
        """Allow only the types of skops's allowlist, scikit-learn and `import_path`'s package."""
        import skops.io

        imports.import_callable(self.import_path)
        trusted_packages = "sklearn", re.split(r"[.:/]", self.import_path)[0]
        type_names = skops.io.get_untrusted_types(data=serialised)
        if unsafe := [name for name in type_names if name.split(".")[0] not in trusted_packages]:
            raise InputError(f"{self.import_path} holds types that are not safe to load: {unsafe}")
        return skops.io.loads(serialised, trusted=type_names)

    @unkeyed
    def describe(self) -> str:
        return f"the classifier {imports.format_call(self.import_path, self.params)}"

    @unkeyed
    def describe_for_target(self, target: str) -> str:
        noun = {"regression": "regressor"}.get(target, "classifier")
        return self.describe().replace("classifier", noun, 1)


def _compute_scores(estimator: Any, vectors: np.ndarray, class_count: int) -> np.ndarray:
    """Return (clips, classes) log probabilities, or else margins, or else encoded decisions."""
    if hasattr(estimator, "predict_proba"):
        return np.log(estimator.predict_proba(vectors) + EPSILON)
    if not hasattr(estimator, "decision_function"):
        return _encode_decisions(estimator.predict(vectors), class_count)
    margins = estimator.decision_function(vectors)
    return np.c_[-margins, margins] if margins.ndim == 1 else margins


def _encode_decisions(decisions: np.ndarray, class_count: int) -> np.ndarray:
    """Return the logarithm of one-hot probabilities."""
    return np.log(np.eye(class_count)[decisions] + EPSILON)
