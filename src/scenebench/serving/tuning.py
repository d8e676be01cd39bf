"""Fitting a final model's temperature or thresholds to its out-of-fold predictions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scenebench.base.errors import format_truncated_list
from scenebench.features.store import FeatureStore
from scenebench.models.trained_model import TrainedModel
from scenebench.scoring.threshold_policy import (
    ThresholdPolicy,
    add_operating_curves,
    fit_event_parameters,
)
from scenebench.serving.classifier import Classifier
from scenebench.serving.operating_point import describe_shortfalls
from scenebench.targets.contract import Target
from scenebench.targets.decisions.calibration import calibrate_outputs
from scenebench.targets.decisions.combination import average_outputs, resolve_weights
from scenebench.targets.decisions.event_fitting import TimedRows
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.decisions.track import Track, average_tracks

MAX_SAMPLED_CLIPS, MAX_SAMPLED_FRAMES = 400, 100_000
MAX_FALSE_POSITIVE_RATE = 0.5  # from this rate, a class gets a caveat


class TimedOutputs(NamedTuple):
    rows: TimedRows
    tracks: list[list[Track]]  # out of fold, by member and seed


def sample_training_outputs(model: TrainedModel, store: FeatureStore) -> np.ndarray:
    """Return a final model's (rows, classes) outputs on a random sample of its training clips.

    A threshold from cross-validation can suit the fold models and still lie below every output of
    the final model. These outputs reveal that. The sample is drawn in the same order for every
    member, so the rows of one member are a prefix of another's.
    """
    clip_indices = np.random.default_rng(0).permutation(len(store.lengths))[:MAX_SAMPLED_CLIPS]
    frames_before = np.cumsum(store.lengths[clip_indices]) - store.lengths[clip_indices]
    clip_indices = clip_indices[frames_before < MAX_SAMPLED_FRAMES]
    return model.predict_probabilities([store[index] for index in clip_indices])


def tune_classifier(
    model: Classifier,
    out_of_fold: list[np.ndarray],
    labels: np.ndarray,
    groups: np.ndarray,
    policy: ThresholdPolicy | None = None,
    subject_names: np.ndarray | None = None,
    timed: TimedOutputs | None = None,
) -> Classifier:
    """Return `model` with fitted decision parameters, and any caveats about them.

    `out_of_fold` has the (seeds, rows, classes) probabilities of each member that gives any.
    `subject_names` has each row's value of `aggregate_by`. With `timed`, the thresholds and
    curves are those of events.
    """
    samples = [
        member.training_outputs for member in model.members if member.training_outputs is not None
    ]
    model = replace(
        model, members=[member._replace(training_outputs=None) for member in model.members]
    )
    if len(out_of_fold) < len(model.members):
        return model
    output_sets = [average_outputs(out_of_fold, model.member_weights, model.rule)]
    target, policy = model.target, policy or ThresholdPolicy()
    parameters = target.fit_decision_parameters(output_sets[0], labels, groups)
    calibrated = calibrate_outputs(output_sets[0], parameters.temperature)
    if timed:
        model.decision_parameters = _fit_event_parameters(model, timed, policy)
    else:
        model.decision_parameters = add_operating_curves(
            parameters, target, calibrated, labels, policy
        )
    if subject_names is not None:
        model.subject_parameters = _fit_subject_parameters(
            target, calibrated, labels, groups, policy, subject_names
        )
    if len(samples) == len(model.members):
        row_count = min(map(len, samples))
        samples = [sample[:row_count] for sample in samples]
        output_sets.append(average_outputs(samples, model.member_weights, model.rule))
    curves = model.decision_parameters.curves or {}
    model.caveats = _check_thresholds(model, labels, output_sets) if target.fits_thresholds else []
    model.caveats += describe_shortfalls(curves, policy.requirements, model.classes, "predictions")
    return model


def _fit_event_parameters(
    model: Classifier, timed: TimedOutputs, policy: ThresholdPolicy
) -> DecisionParameters:
    weights = resolve_weights(model.member_weights, model.rule)
    tracks = [
        average_tracks(member_tracks, weights, timed.rows.windows)
        for member_tracks in zip(*timed.tracks, strict=True)
    ]
    return fit_event_parameters(timed.rows, tracks, policy)


def _fit_subject_parameters(
    target: Target,
    calibrated: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    policy: ThresholdPolicy,
    subject_names: np.ndarray,
) -> DecisionParameters:
    """Pooling changes the distribution of the outputs, so subjects need their own thresholds."""
    _, first_rows, subjects = np.unique(subject_names, return_index=True, return_inverse=True)
    pooled = np.stack([target.pool_clip_outputs(outputs, subjects) for outputs in calibrated])
    labels = target.pool_clip_labels(labels, subjects)
    parameters = target.fit_decision_parameters(pooled, labels, groups[first_rows])
    return add_operating_curves(parameters._replace(temperature=1), target, pooled, labels, policy)


def _check_thresholds(
    model: Classifier, labels: np.ndarray, output_sets: list[np.ndarray]
) -> list[str]:
    """Return a caveat if a class is marked in most of the audio that does not contain it.

    Each output set is (..., rows, classes), and the one that marks the most counts.
    """
    if (thresholds := model.decision_parameters.thresholds) is None:
        return []
    class_count = len(model.classes)
    marked = np.max(
        [(outputs.reshape(-1, class_count) >= thresholds).mean(axis=0) for outputs in output_sets],
        axis=0,
    )
    labelled = model.target.count_classes(labels, class_count) / len(labels)
    # The excess over the labelled fraction is a lower bound on the false positives.
    is_defective = (labelled < 1) & (marked - labelled >= MAX_FALSE_POSITIVE_RATE * (1 - labelled))
    details = [
        f"{model.classes[index]!r} in {marked[index]:.0%} of the training audio (labelled in"
        f" {labelled[index]:.1%}, threshold {thresholds[index]:.2g})"
        for index in np.flatnonzero(is_defective)
    ]
    if not details:
        return []
    return [
        "With its saved thresholds, this model marks most audio:"
        f" {format_truncated_list(details)}. Expect many false alarms. Label examples in more"
        " recordings, check the groups in the audit, or pass a higher --threshold."
    ]
