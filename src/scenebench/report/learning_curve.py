"""The learning curve: a probe model's score by the number of training groups.

Kernel ridge regression is trained on nested, class-stratified fractions of each fold's training
groups, and always tested on the same clips.
"""

import math

import numpy as np

from scenebench.base.arrays import SerializableRecord
from scenebench.data.splits import Splits
from scenebench.features.store import FeatureStore
from scenebench.models.kernels.rbf import compute_rbf_kernel
from scenebench.models.least_squares import RidgeProblem
from scenebench.models.ridge import Ridge
from scenebench.scoring.classes import score_classes
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.selection import Difference, Estimate, compare_systems
from scenebench.scoring.systems import CandidatePool, assess_system
from scenebench.targets import get_target
from scenebench.targets.metrics.metric import PredictionArrays

FRACTIONS = 1 / 8, 1 / 4, 1 / 2, 1
# These bound the cost. Small data sets, which are the noisiest, get every fold and several draws.
MAX_TRAINING_CLIPS, MAX_TEST_CLIPS, MAX_FOLDS, MAX_FEATURE_DIM = 30_000, 10_000, 20, 1024
MAX_EXACT_ROWS, LANDMARK_COUNT = 1500, 1000
MAX_DRAWS, DRAW_CLIP_BUDGET = 5, 10_000


class LearningCurvePoint(SerializableRecord):
    group_count: float  # training groups, averaged over folds and draws
    score: Estimate
    class_scores: list[float | None]  # the target's `class_metric`


class LearningCurve(SerializableRecord):
    """`points` is empty if the data set is too small to halve."""

    metric: str
    chance: float = 0
    points: list[LearningCurvePoint] = []
    gain: Difference | None = None  # between the last two points


def compute_learning_curve(
    splits: Splits, store: FeatureStore, rank_by: str, is_balanced: bool
) -> LearningCurve:
    target, rng = get_target(splits), np.random.default_rng(0)
    metric = target.get_learning_curve_metric(rank_by)
    indicators = target.encode_indicators(splits.labels, len(splits.classes))
    training_size = len(splits.get_training_indices(0))
    fold_count = min(len(splits.folds), max(1, MAX_TRAINING_CLIPS // training_size), MAX_FOLDS)
    test_sets = [
        _subsample_clips(splits.get_test_indices(fold), MAX_TEST_CLIPS // fold_count, rng)
        for fold in range(fold_count)
    ]
    draw_count = int(np.clip(DRAW_CLIP_BUDGET // (training_size * fold_count), 1, MAX_DRAWS))
    outputs: dict[float, list[np.ndarray]] = {fraction: [] for fraction in FRACTIONS}
    group_counts: dict[float, list[int]] = {fraction: [] for fraction in FRACTIONS}
    for fold, test_clips in enumerate(test_sets):
        training_clips = splits.get_training_indices(fold)
        training_clips = training_clips[
            target.select_training_rows(splits.labels[training_clips], 0)
        ]
        training_clips = _subsample_clips(training_clips, MAX_TRAINING_CLIPS, rng)
        vectors = _pool_features(store, np.r_[training_clips, test_clips])
        training_vectors, test_vectors = np.split(vectors, [len(training_clips)])
        groups, labels = splits.groups[training_clips], splits.labels[training_clips]
        scaling = target.fit_label_scaling(labels)
        labels = target.encode_outputs(
            scaling.scale_labels(labels) if scaling else labels, len(splits.classes)
        )
        draws = [
            _draw_group_quantiles(groups, indicators[training_clips], rng)
            for _ in range(draw_count)
        ]
        for fraction in FRACTIONS:
            masks = [quantiles < fraction for quantiles in (draws if fraction < 1 else draws[:1])]
            group_counts[fraction] += [len(np.unique(groups[mask])) for mask in masks]
            fold_outputs = [
                _fit_and_predict(training_vectors[mask], labels[mask], test_vectors, is_balanced)
                for mask in masks
            ]
            stacked = np.stack(fold_outputs)
            outputs[fraction].append(scaling.unscale_outputs(stacked) if scaling else stacked)
    # Among fractions that select the same number of groups, keep the largest.
    fractions = {float(np.mean(group_counts[fraction])): fraction for fraction in FRACTIONS}
    clips = np.concatenate(test_sets)
    if len(fractions) < 2 or not indicators[clips].any():
        return LearningCurve(metric=metric)
    truth = GroundTruth(
        splits.labels[clips], splits.groups[clips], len(splits.classes), 2, target=target
    )
    needs_probabilities = target.class_metric == "average_precision"
    points, assessments = [], []
    for group_count, fraction in fractions.items():
        pooled = np.concatenate(outputs[fraction], axis=1)
        decisions = np.stack([target.make_decisions(draw) for draw in pooled])
        assessment = assess_system(
            truth, [CandidatePool([PredictionArrays(decisions, pooled)])], "mean", metric
        )
        assessments.append(assessment)
        class_scores = []
        if target.class_metric:
            predictions = PredictionArrays(decisions, pooled if needs_probabilities else None)
            by_class = score_classes(truth, predictions)
            class_scores = [getattr(scores, target.class_metric) for scores in by_class]
        points.append(
            LearningCurvePoint(
                group_count=group_count,
                score=assessment.estimates[metric],
                class_scores=class_scores,
            )
        )
    gain = compare_systems(assessments[-1], assessments[-2], metric)
    return LearningCurve(
        metric=metric, chance=truth.compute_chance(metric), points=points, gain=gain
    )


def _subsample_clips(clips: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(clips)[:max_count])


def _pool_features(store: FeatureStore, clips: np.ndarray) -> np.ndarray:
    """Return each clip's mean and standard deviation over frames, strided to `MAX_FEATURE_DIM`."""
    has_frames = store.lengths.max() > 1
    stride = math.ceil(store.feature_dim * (2 if has_frames else 1) / MAX_FEATURE_DIM)
    matrices = (store[clip][:, ::stride] for clip in clips)
    return np.array(
        [np.r_[frames.mean(0), frames.std(0)] if has_frames else frames[0] for frames in matrices]
    )


def _draw_group_quantiles(
    groups: np.ndarray, indicators: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return, per clip, its group's random quantile in [0, 1) within the group's stratum.

    A group's stratum is its rarest class. Every stratum has one group at quantile 0.
    """
    group_indices = np.unique(groups, return_inverse=True)[1]
    rarest_first = indicators[:, np.argsort(indicators.sum(axis=0), kind="stable")]
    clip_strata = np.c_[rarest_first, np.ones(len(indicators))].argmax(axis=1)
    strata = np.full(group_indices.max() + 1, indicators.shape[1])
    np.minimum.at(strata, group_indices, clip_strata)
    quantiles = np.empty(len(strata))
    for stratum, count in zip(*np.unique(strata, return_counts=True), strict=True):
        quantiles[strata == stratum] = rng.permutation(count) / count
    return quantiles[group_indices]


def _fit_and_predict(
    training: np.ndarray, indicators: np.ndarray, test: np.ndarray, is_balanced: bool
) -> np.ndarray:
    """Return (test clips, classes) uncalibrated scores."""
    settings, priors = Ridge(), indicators.mean(axis=0)
    mean, deviation = training.mean(axis=0), training.std(axis=0)
    deviation = np.where(deviation > 1e-6, deviation, np.inf).astype(np.float32)
    training, test = (np.nan_to_num((vectors - mean) / deviation) for vectors in (training, test))
    problem = RidgeProblem(training, indicators - priors, settings.gamma, float(settings.alpha))
    rows = np.arange(len(training))
    if len(training) <= MAX_EXACT_ROWS:
        fit = problem.solve_exact(rows % 2)
    else:
        landmarks = np.linspace(0, rows[-1], LANDMARK_COUNT).astype(int)
        fit = problem.solve_approximate(landmarks, rows % 8 == 0, lambda fraction: None)
    scores = compute_rbf_kernel(test, fit.support, settings.gamma) @ fit.duals + priors
    return scores / np.where(priors > 0, priors, 1) if is_balanced else scores
