"""The base class of models that read one standardised vector per clip instead of frames."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Positive
from scenebench.features.contract import Feature
from scenebench.features.store import FeatureStore
from scenebench.models.contract import FitResult, Model, ProblemSize, Scorer, TrainingTask, Weights
from scenebench.models.examples import Examples
from scenebench.targets import TARGETS

Penalty = Positive | Literal["auto"]  # `auto` is selected on held-out training groups
VectorScorer = Callable[[np.ndarray], np.ndarray]  # (clips, columns) to (clips, classes) scores
BLOCK_VALUES = 1 << 22  # processed at once, which bounds temporary arrays
MIN_STD = 1e-6  # columns that vary less are dropped


class VectorModel(Model):
    libraries: ClassVar[tuple[str, ...]] = ("scikit-learn",)
    max_z_score: ClassVar[float | None] = None  # at which each column is clipped
    penalty_name: ClassVar[str] = ""  # the field of type `Penalty`, if there is one
    # The length of the segments that it trains on, or None for whole clips.
    example_seconds: float | None = Field(default=None, ge=0.1, le=900)

    def adapt_to_feature(self, feature: Feature) -> tuple[Self, Feature]:
        if not self.example_seconds:
            return self, feature
        from scenebench.features.segmented import SegmentedFeature

        return self, SegmentedFeature.from_feature(feature, self.example_seconds)

    def adapt_to_target(self, target: str) -> Self:
        """A penalty that the config does not set becomes `auto` if the target selects it."""
        super().adapt_to_target(target)
        if not (name := self.penalty_name):
            return self
        if TARGETS[target].selects_penalties:
            return self if name in self.model_fields_set else self.model_copy(update={name: "auto"})
        if getattr(self, name) == "auto":
            return self.model_copy(update={name: type(self).model_fields[name].default})
        return self

    def fit_vectors(self, vectors: np.ndarray, task: TrainingTask) -> FitResult:
        """Fit on (clips, columns) `vectors`, which has a row for each of the task's examples."""
        raise NotImplementedError

    def restore_vector_scorer(self, weights: Weights, class_count: int) -> VectorScorer:
        raise NotImplementedError

    def fit(self, task: TrainingTask) -> FitResult:
        if self.example_seconds:
            task = _expand_segments(task)
        vectors, scaling = compute_training_vectors(task, self.max_z_score)
        if self.penalty_name:  # a forest ignores scale, and users' models expect z-scores
            _weight_columns(vectors, scaling, task)
        result = self.fit_vectors(vectors, task)
        result.weights |= scaling
        return result

    def restore(self, weights: Weights, feature_dim: int, class_count: int) -> Scorer:
        score_vectors = self.restore_vector_scorer(weights, class_count)
        return lambda clips: score_vectors(compute_vectors(clips, weights))

    @unkeyed
    def describe_penalty(self) -> str:
        if (value := getattr(self, self.penalty_name)) == "auto":
            return f"{self.penalty_name} selected on held-out training recordings"
        return f"{self.penalty_name} = {value:g}"

    @unkeyed
    def describe_clip_limit(self, limits: Mapping[str, int], target: str) -> str:
        """`limits` has the largest training set, by the name of a model's target."""
        limit = limits.get(TARGETS[target].model_target.name)
        return f", trained on a sample of at most {limit:,} clips" if limit else ""

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        size = shape.clip_count * shape.feature_dim
        return Cost(0.02 + 3e-7 * size * math.log2(shape.clip_count + 1), 48e-6 * size)


def _expand_segments(task: TrainingTask) -> TrainingTask:
    """Make each row of a clip an example, with that clip's label, group and role.

    The fitted `columns` then select only means, so a clip is scored by the mean of its rows.
    """
    examples, clips = task.examples, np.repeat(np.arange(len(task.examples)), task.examples.lengths)
    store = FeatureStore.from_arrays(
        [row[None] for clip in examples.clip_indices for row in examples.store[clip]]
    )
    store.part_dims, store.group_dims = examples.store.part_dims, examples.store.group_dims
    return replace(
        task,
        examples=Examples(
            store, examples.normaliser, np.arange(len(clips)), examples.labels[clips]
        ),
        is_validation=task.is_validation[clips],
        groups=task.groups[clips],
    )


def compute_training_vectors(
    task: TrainingTask, max_z_score: float | None = None
) -> tuple[np.ndarray, Weights]:
    """Return standardised (clips, columns) vectors, and the scaling for `compute_vectors`.

    A clip's vector is the mean and standard deviation over its frames, or its only frame.
    """
    examples, feature_dim = task.examples, task.shape.feature_dim
    has_frames = examples.lengths.max() > 1
    vectors = np.empty((len(examples), 2 * feature_dim if has_frames else feature_dim), np.float32)
    for index in range(len(vectors)):
        vectors[index] = _pool_frames(examples[index]) if has_frames else examples[index][0]
    blocks = np.array_split(vectors, 1 + vectors.size // BLOCK_VALUES)
    centre = vectors.mean(axis=0, dtype=float)
    scale = np.sqrt(sum(np.square(block - centre).sum(axis=0) for block in blocks) / len(vectors))
    columns = np.flatnonzero(scale > MIN_STD) if scale.max() > MIN_STD else np.arange(1)
    shrinkage = _compute_shrinkage(columns % feature_dim, examples.store)
    scale[columns] *= shrinkage
    scaling = {
        "columns": columns,
        "centre": centre[columns].astype(np.float32),
        "scale": np.maximum(scale[columns], MIN_STD).astype(np.float32),
    }
    if max_z_score:
        scaling["limits"] = (max_z_score / shrinkage).astype(np.float32)
    for block in blocks:  # in-place, since the vectors may be most of the job's memory
        block[:, : len(columns)] = _standardise(block, scaling)
    return np.ascontiguousarray(vectors[:, : len(columns)]), scaling


def _compute_shrinkage(columns: np.ndarray, store: FeatureStore) -> np.ndarray:
    """Return a divisor for each of the standardised `columns` that keeps their total variance.

    Joined feature sets then contribute equal variance, and so do the column groups of each set.
    """
    parts, groups = (
        np.searchsorted(np.cumsum(dims), columns, side="right")
        for dims in (store.part_dims, store.group_dims)
    )
    groups_per_part = np.bincount(parts[np.unique(groups, return_index=True)[1]])
    inverse_fractions = groups_per_part[parts] * np.count_nonzero(groups_per_part)
    return np.sqrt(np.bincount(groups)[groups] * inverse_fractions / len(columns))


def compute_vectors(clips: np.ndarray, scaling: Weights) -> np.ndarray:
    """Map (clips, frames, feature_dim) to standardised (clips, columns)."""
    return _standardise(_pool_frames(clips), scaling)


def _weight_columns(vectors: np.ndarray, scaling: Weights, task: TrainingTask) -> None:
    """Apply the target's column weights in-place, to `vectors` and to their `scaling`."""
    if (weights := task.target.compute_column_weights(vectors, task.examples.labels)) is not None:
        vectors *= weights
        scaling["scale"] /= weights
        if "limits" in scaling:
            scaling["limits"] *= weights


def _pool_frames(clips: np.ndarray) -> np.ndarray:
    return np.concatenate([clips.mean(axis=-2), clips.std(axis=-2)], axis=-1)


def _standardise(vectors: np.ndarray, scaling: Weights) -> np.ndarray:
    scaled = (vectors.take(scaling["columns"], axis=1) - scaling["centre"]) / scaling["scale"]
    return scaled.clip(-scaling["limits"], scaling["limits"]) if "limits" in scaling else scaled
