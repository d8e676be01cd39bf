"""An operating point applied to data: the saved thresholds, and the cross-fitted decisions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.targets.contract import Target
from scenebench.targets.decisions.calibration import calibrate_outputs
from scenebench.targets.decisions.event_fitting import TimedRows
from scenebench.targets.decisions.operating_curve import (
    OperatingCurve,
    Requirement,
    compute_operating_curve,
)
from scenebench.targets.decisions.operating_point import (
    OperatingPoint,
    find_positive_class,
    validate_class_names,
)
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.decisions.track import Track


class ThresholdPolicy(NamedTuple):
    """An `OperatingPoint` by class index. Other classes keep the target's default decisions."""

    requirements: Mapping[int, Requirement] = {}
    positive_class: int | None = None  # of two exclusive classes


@unkeyed
def validate_operating_point(
    point: OperatingPoint, target: Target, class_count: int, classes: Sequence[str] | None
) -> None:
    """Raise if `point` does not apply. `classes` is None before a data set is downloaded."""
    if not point.minimums:
        return
    setting = " and ".join(f"min_{rate}" for rate in point.minimums)
    if not target.supports_operating_points(class_count):
        raise InputError(
            f"{setting}: an operating point needs two classes, multiple labels or timed events,"
            f" and this is {target.description}. With more than two classes, `target: multiple`"
            " gives each class a threshold."
        )
    if classes is not None:
        validate_class_names(setting, point.named_classes, classes)
    setting_count = sum(isinstance(value, float) for value in point.minimums.values())
    if target.is_exclusive and setting_count + len(point.named_classes) > 1:
        raise InputError(f"{setting}: two classes share one threshold, so give one minimum.")


def resolve_policy(
    point: OperatingPoint, target: Target, classes: Sequence[str], positive_class: int | None
) -> ThresholdPolicy:
    """One fraction applies to `positive_class`, or to every class if that is None."""
    default_classes = range(len(classes)) if positive_class is None else [positive_class]
    requirements = point.resolve_requirements(classes, default_classes)
    if target.is_exclusive:
        positive_class = next(iter(requirements), positive_class)
    return ThresholdPolicy(requirements, positive_class)


def create_policy(
    point: OperatingPoint, target: Target, classes: Sequence[str], labels: np.ndarray
) -> ThresholdPolicy:
    """Resolve `point` for a data set with `labels`."""
    if not target.supports_operating_points(len(classes)):
        return ThresholdPolicy()
    counts = target.count_classes(labels, len(classes)).tolist()
    positive_class = find_positive_class(classes, counts) if target.is_exclusive else None
    return resolve_policy(point, target, classes, positive_class)


def add_operating_curves(
    parameters: DecisionParameters,
    target: Target,
    calibrated: np.ndarray,
    labels: np.ndarray,
    policy: ThresholdPolicy,
) -> DecisionParameters:
    """Add the curves of (seeds, rows, classes) out-of-fold outputs, and apply `policy`."""
    class_count = calibrated.shape[-1]
    if not target.supports_operating_points(class_count):
        return parameters
    curves = _compute_curves(target, calibrated, labels, range(class_count))
    return apply_policy(parameters._replace(curves=curves), policy, class_count)


def fit_event_parameters(
    rows: TimedRows, tracks: Sequence[Track], policy: ThresholdPolicy
) -> DecisionParameters:
    """Fit a detector on each seed's out-of-fold track. Its thresholds and curves count events."""
    decoders, thresholds = rows.fit(tracks)
    curves = rows.compute_curves(tracks, decoders)
    parameters = DecisionParameters(thresholds=thresholds, curves=curves, decoders=decoders)
    return apply_policy(parameters, policy, rows.class_count)


def apply_policy(
    parameters: DecisionParameters, policy: ThresholdPolicy, class_count: int
) -> DecisionParameters:
    """Select thresholds from the stored curves. A class without a curve keeps its threshold."""
    selected = _select_thresholds(parameters.curves or {}, policy.requirements)
    return replace_thresholds(parameters, selected, policy.positive_class, class_count)


def replace_thresholds(
    parameters: DecisionParameters,
    selected: Mapping[int, float],
    positive_class: int | None,
    class_count: int,
) -> DecisionParameters:
    """Return `parameters` with the thresholds in `selected`, which is by class index."""
    thresholds = parameters.thresholds
    if selected:
        # Of exclusive classes, one without a threshold is predicted at any probability.
        previous = thresholds if positive_class is None else None
        thresholds = [
            selected.get(index, value)
            for index, value in enumerate(previous or [0.0] * class_count)
        ]
    return parameters._replace(thresholds=thresholds, positive_class=positive_class)


def cross_fit_requirements(
    target: Target,
    outputs: np.ndarray,
    decisions: np.ndarray,
    labels: np.ndarray,
    partitions: np.ndarray,
    requirements: Mapping[int, Requirement],
) -> np.ndarray:
    """Return one seed's `decisions` at thresholds that were selected on the other partitions.

    The temperature is cross-fitted too, since it moves a threshold between two probabilities.
    """
    decisions = decisions.copy()
    for partition in np.unique(partitions):
        held_out = partitions == partition
        temperature = target.fit_temperature(outputs[~held_out], labels[~held_out])
        calibrated = calibrate_outputs(outputs, temperature)
        curves = _compute_curves(
            target, calibrated[~held_out], labels[~held_out], list(requirements)
        )
        if thresholds := _select_thresholds(curves, requirements):
            decisions[held_out] = target.apply_thresholds(
                calibrated[held_out], decisions[held_out], thresholds
            )
    return decisions


def _compute_curves(
    target: Target, outputs: np.ndarray, labels: np.ndarray, class_indices: Sequence[int]
) -> dict[int, OperatingCurve]:
    curves = (
        (index, compute_operating_curve(outputs[..., index], target.mark_class(labels, index)))
        for index in class_indices
    )
    return {index: curve for index, curve in curves if curve}


def _select_thresholds(
    curves: Mapping[int, OperatingCurve], requirements: Mapping[int, Requirement]
) -> dict[int, float]:
    return {
        index: curves[index].select_threshold(requirement)
        for index, requirement in requirements.items()
        if index in curves
    }
