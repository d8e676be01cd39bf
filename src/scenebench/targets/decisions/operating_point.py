"""The settings `min_recall` and `min_precision`, and the classes that they apply to."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, WrapValidator, model_validator

from scenebench.base.errors import InputError, format_unknown_name
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.targets.decisions.operating_curve import RateName, Requirement

NEGATIVE_CLASS_NAME = re.compile(
    r"(?i)normal|healthy|control|benign|negative|neg|absent|false|0|ok|good|background|noise"
    r"|silence|other|(no|non|none|not)([ _-].*)?"
)


def _validate_minimum(value: Any, validate: Any) -> Any:
    """Replace the errors of the union's two branches by one message."""
    values = value.values() if isinstance(value, Mapping) else [value]
    try:
        if values and not any(isinstance(item, bool) for item in values):
            return validate(value)
    except ValidationError:
        pass
    raise ValueError(
        "give a fraction above 0 and at most 1, such as 0.9, or a mapping from class to fraction,"
        f" not {value!r}"
    )


Fraction = Annotated[float, Field(gt=0, le=1)]
Minimum = Annotated[Fraction | dict[str, Fraction] | None, WrapValidator(_validate_minimum)]


class OperatingPoint(Settings):
    """Each is one fraction, or a mapping by class name. A named class overrides a fraction."""

    min_recall: Minimum = None
    min_precision: Minimum = None

    @model_validator(mode="after")
    def _reject_conflicts(self) -> Self:
        recall, precision = self.min_recall, self.min_precision
        is_conflict = isinstance(recall, float) and isinstance(precision, float)
        if isinstance(recall, dict) and isinstance(precision, dict):
            is_conflict = bool(recall.keys() & precision.keys())
        if is_conflict:
            raise ValueError(
                "a class has one threshold, so it takes `min_recall` or `min_precision`, not both"
            )
        return self

    @property
    def minimums(self) -> dict[RateName, float | dict[str, float]]:
        """The settings that are given."""
        given: dict[RateName, Any] = {"recall": self.min_recall, "precision": self.min_precision}
        return {rate: value for rate, value in given.items() if value is not None}

    @property
    def named_classes(self) -> list[str]:
        mappings = (value for value in self.minimums.values() if isinstance(value, dict))
        return [name for mapping in mappings for name in mapping]

    def resolve_requirements(
        self, classes: Sequence[str], default_classes: Iterable[int]
    ) -> dict[int, Requirement]:
        """Return the requirements by class index. One fraction applies to `default_classes`."""
        common: dict[int, Requirement] = {}
        named: dict[int, Requirement] = {}
        for rate, value in self.minimums.items():
            if isinstance(value, dict):
                named |= {
                    classes.index(name): Requirement(rate, minimum)
                    for name, minimum in value.items()
                    if name in classes
                }
            else:
                common = dict.fromkeys(default_classes, Requirement(rate, value))
        return common | named


def find_positive_class(classes: Sequence[str], counts: Sequence[int] | None) -> int | None:
    """Return the index of the one of two classes that is to be detected.

    That is the class opposite a name such as `normal`, or else the rarer one by `counts`.
    """
    first, second = (bool(NEGATIVE_CLASS_NAME.fullmatch(name)) for name in classes)
    if first != second:
        return int(first)
    return None if counts is None else int(counts[1] <= counts[0])


@unkeyed
def validate_class_names(setting: str, names: Iterable[str], classes: Sequence[str]) -> None:
    for name in names:
        if name not in classes:
            raise InputError(f"{setting}: {format_unknown_name('class', name, classes)}")
