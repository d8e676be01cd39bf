"""The options `--threshold`, `--min-recall` and `--min-precision` of `predict` and `export`."""

from collections.abc import Mapping

from scenebench.base.errors import InputError
from scenebench.serving.classifier import Classifier
from scenebench.serving.operating_point import ClassValues


def apply_operating_point(classifier: Classifier, options: Mapping[str, list[str]]) -> Classifier:
    """`options` has each option's arguments, by the parameter of `with_operating_point`."""
    values = {name: _parse_class_values(name, texts) for name, texts in options.items()}
    named = {name for _, by_class in values.values() for name in by_class}
    arguments: dict[str, ClassValues] = {}
    for name, (common, by_class) in values.items():
        if common is not None and by_class:  # the common value is for all the other classes
            by_class |= {label: common for label in classifier.classes if label not in named}
        arguments[name] = by_class or common
    return classifier.with_operating_point(**arguments)


def _parse_class_values(name: str, texts: list[str]) -> tuple[float | None, dict[str, float]]:
    """Parse `0.8` and `owl=0.35`. Returns the value without a class, and the values by class."""
    option, values = "--" + name.replace("_", "-"), dict[str, float]()
    for text in texts:
        label, _, number = text.rpartition("=")
        if label in values:
            raise InputError(f"{option} is given twice for {label or 'all classes'}.")
        try:
            values[label] = float(number)
        except ValueError:
            raise InputError(
                f"{option} takes a fraction such as 0.9, or CLASS=FRACTION, not {text!r}."
            ) from None
    return values.pop("", None), values
