"""Changing a saved model's thresholds at prediction time."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

from pydantic import Field, ValidationError

from scenebench.base.arguments import validate_argument
from scenebench.base.errors import InputError, format_truncated_list
from scenebench.scoring.threshold_policy import (
    apply_policy,
    replace_thresholds,
    resolve_policy,
    validate_operating_point,
)
from scenebench.serving.diagnostics import emit_warning
from scenebench.targets.contract import Target
from scenebench.targets.decisions.operating_curve import OperatingCurve, Requirement
from scenebench.targets.decisions.operating_point import (
    OperatingPoint,
    find_positive_class,
    validate_class_names,
)
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.decisions.thresholds import DEFAULT_THRESHOLD

MIN_EVIDENCE_COUNT = 20  # a rate of fewer rows has a 95 % interval of about 30 points or more

Probability = Annotated[float, Field(ge=0, le=1)]
ClassValues = float | Mapping[str, float] | None  # for all classes, or by class name


class ThresholdOverrides:
    """The arguments `threshold`, `min_recall` and `min_precision`, validated for one model."""

    def __init__(
        self,
        target: Target,
        classes: Sequence[str],
        threshold: ClassValues,
        min_recall: ClassValues,
        min_precision: ClassValues,
    ) -> None:
        self.target, self.classes = target, classes
        try:
            self.point = OperatingPoint.model_validate(
                {"min_recall": min_recall, "min_precision": min_precision}
            )
        except ValidationError as error:
            details = error.errors()[0]
            name = "".join(map(str, details["loc"])) or "min_recall"
            raise InputError(f"`{name}`: {details['ctx']['error']}.") from None
        validate_operating_point(self.point, target, len(classes), classes)
        self.common_threshold, self.class_thresholds = None, {}
        if isinstance(threshold, Mapping):
            validate_class_names("threshold", threshold, classes)
            self.class_thresholds = {
                classes.index(name): _validate_threshold(value) for name, value in threshold.items()
            }
        elif threshold is not None:
            self.common_threshold = _validate_threshold(threshold)
        if threshold is not None:
            if not target.has_probabilities:
                raise InputError(f"`threshold` does not apply to {target.description}.")
            self._reject_conflicts()

    @property
    def is_two_class(self) -> bool:
        return self.target.is_exclusive and self.target.supports_operating_points(len(self.classes))

    def apply(
        self,
        parameters: DecisionParameters,
        row_noun: str,
        warn: Callable[[str], None] = emit_warning,
    ) -> DecisionParameters:
        """Return `parameters` with the new thresholds. A named class overrides a common value.

        `row_noun` names what the curves count, in warnings of requirements that are not met.
        """
        class_count, positive = len(self.classes), parameters.positive_class
        if self.is_two_class and positive is None:  # formats 1 and 2 do not store it
            positive = find_positive_class(self.classes, None)
        if self.target.fits_thresholds and parameters.thresholds is None:
            parameters = parameters._replace(thresholds=[DEFAULT_THRESHOLD] * class_count)
        if self.common_threshold is not None:
            common = dict.fromkeys(range(class_count), self.common_threshold)
            parameters = replace_thresholds(parameters, common, positive, class_count)
        if self.point.minimums:
            if parameters.curves is None:
                raise InputError(
                    "This model stores no out-of-fold curves, which `min_recall` and"
                    " `min_precision` need: an earlier release saved it, or a member gives no"
                    " probabilities. Run its study again, or give `threshold`."
                )
            policy = resolve_policy(self.point, self.target, self.classes, positive)
            parameters = apply_policy(parameters, policy, class_count)
            requirements = {
                index: requirement
                for index, requirement in policy.requirements.items()
                if index not in self.class_thresholds
            }
            curves = parameters.curves or {}
            for message in describe_shortfalls(curves, requirements, self.classes, row_noun):
                warn(message)
        if self.class_thresholds:
            positive = next(iter(self.class_thresholds)) if self.is_two_class else None
            parameters = replace_thresholds(
                parameters, self.class_thresholds, positive, class_count
            )
        return parameters

    def _reject_conflicts(self) -> None:
        has_common_minimum = any(isinstance(value, float) for value in self.point.minimums.values())
        named = {self.classes[index] for index in self.class_thresholds}
        if self.is_two_class and len(named) + len(self.point.minimums) > bool(named):
            raise InputError(
                "Two classes share one threshold, so give one value of `threshold`, `min_recall`"
                " or `min_precision`."
            )
        if named.intersection(self.point.named_classes) or (
            has_common_minimum and self.common_threshold is not None
        ):
            raise InputError("A class takes `threshold` or a minimum rate, not both.")


def validate_label_thresholds(
    target: Target, classes: Sequence[str], parameters: DecisionParameters
) -> None:
    """Raise if labels would ignore the thresholds, which then only filter detections."""
    if not (target.is_exclusive and parameters.thresholds and parameters.positive_class is None):
        return
    if target.supports_operating_points(len(classes)):
        raise InputError(
            "This model does not store which of its two classes is the positive one. Name it, as"
            f" in --threshold {shlex.quote(f'{classes[1]}={parameters.thresholds[1]:g}')}, or add"
            " --format to detect events."
        )
    raise InputError(
        "With more than two exclusive classes, `threshold` applies only to detections."
    )


def describe_shortfalls(
    curves: Mapping[int, OperatingCurve],
    requirements: Mapping[int, Requirement],
    classes: Sequence[str],
    row_noun: str,
) -> list[str]:
    """Return a message for the requirements that no threshold meets, and one for too few rows."""
    unreachable, inconclusive = [], []
    for index, requirement in requirements.items():
        subject = f"min_{requirement.rate} {requirement.minimum:g} for {classes[index]!r}"
        if (curve := curves.get(index)) is None:
            inconclusive.append(f"{subject} (no positives, so its threshold is unchanged)")
        elif not curve.can_reach(requirement):
            best = curve.compute_rates(requirement.rate).max()
            unreachable.append(f"{subject} (at most {best:.2f})")
        elif (count := curve.count_evidence(requirement)) < MIN_EVIDENCE_COUNT or (
            requirement.minimum < 1 and not curve.can_reach(requirement, extra_errors=1)
        ):
            noun = "positives" if requirement.rate == "recall" else "predicted positives"
            inconclusive.append(f"{subject} ({count:,.0f} {noun})")
    messages = []
    if unreachable:
        messages.append(
            f"No threshold reaches {format_truncated_list(unreachable)} on the out-of-fold"
            f" {row_noun}. The threshold that comes closest is used."
        )
    if inconclusive:
        messages.append(
            f"There are too few out-of-fold {row_noun} to confirm"
            f" {format_truncated_list(inconclusive)}. Expect less on new audio."
        )
    return messages


def _validate_threshold(value: object) -> float:
    return validate_argument("threshold", value, Probability, "a probability from 0 to 1")
