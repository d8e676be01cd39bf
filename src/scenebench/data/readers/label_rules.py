"""What makes a `label` column valid, for each value of the config key `target`."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple

import pandas as pd

from scenebench.base import limits
from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.data.labels import collect_classes, join_labels, split_labels
from scenebench.data.manifest import format_clip_location
from scenebench.data.readers import cells
from scenebench.data.readers.numeric_labels import (
    has_continuous_values,
    mark_outliers,
    parse_number_cells,
)
from scenebench.data.readers.options import ReadingOptions, TargetName

DITTO_MARKS = {'"', "''", "\u201c", "\u201d", "\u3003"}
FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


class ContinuousLabelsError(InputError):
    """The labels are measurements, but were read as classes."""


class LabelRules(NamedTuple):
    is_required: bool  # whether every clip needs a label
    # Return the clips' labels in canonical form, and the errors in them.
    normalize: Callable[[pd.DataFrame], tuple[pd.Series, list[str]]]
    # Raise unless the normalised clips, from the named origin, can be trained on.
    validate_training_set: Callable[[pd.DataFrame, str, ReadingOptions], None]
    conflict_remedy: str = "for multi-label data, set `target: multiple`"


def reject_continuous_labels(labels: pd.Series, origin: str) -> None:
    if has_continuous_values(labels):
        values = labels[labels != ""].unique()
        raise ContinuousLabelsError(
            f"{origin}: the labels are continuous numbers rather than classes, with {len(values):,}"
            f" values such as {format_truncated_list(values[:3])}. Set `target: regression` to"
            " predict them, or name another column in the config: columns: {label: species}."
        )


def _normalize_label_sets(clips: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    labels = unify_numeric_labels(clips.label)
    classes = dict.fromkeys(chain.from_iterable(map(split_labels, labels.unique())))
    return labels, find_label_errors(list(classes))


def _normalize_classes(
    clips: pd.DataFrame, may_be_lists: bool = False
) -> tuple[pd.Series, list[str]]:
    labels, errors = _normalize_label_sets(clips)
    return labels, _find_compound_labels(list(clips.label.unique()), may_be_lists) + errors


def _normalize_numbers(clips: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    labels, problems = parse_number_cells(clips.label)
    return labels, [
        f"{format_clip_location(clip)}: the label {problems[clip.Index]}"
        for clip in clips.loc[list(problems)].itertuples()
    ]


def _validate_classes(clips: pd.DataFrame, origin: str, options: ReadingOptions) -> None:
    labels = clips.label
    reject_continuous_labels(labels, origin)
    class_count = len(collect_classes(labels.unique()))
    limits.enforce_limit(
        class_count, limits.MAX_CLASSES, f"classes in {origin}", "Check the label column."
    )
    if labels.nunique() < 2:
        raise InputError(
            f"{origin} has a single class, {labels[0]!r}. A comparison needs at least two: give a"
            " table with labels, a directory per class, or a `label_pattern`. If the rows are"
            " timed events, give the table as `annotations` and the audio as `dataset`."
        )


def _validate_numbers(clips: pd.DataFrame, origin: str, options: ReadingOptions) -> None:
    if clips.label.nunique() < 2:
        raise InputError(
            f"{origin}: every label is {clips.label[0]}, so there is nothing to predict. Name"
            " another column in the config: columns: {label: age}."
        )
    labels = clips.label.to_numpy(float)
    if options.allow_outliers or not (is_outlier := mark_outliers(labels)).any():
        return
    others = labels[~is_outlier]
    raise_if_errors(
        f"{origin} has labels far from all the others, which are {others.min():g} to"
        f" {others.max():g}:",
        [f"{format_clip_location(clip)}: {clip.label}" for clip in clips[is_outlier].itertuples()],
        "Correct or remove these rows. If the values are right, set `allow_outliers: true`.",
    )


LABEL_RULES: dict[TargetName | None, LabelRules] = {
    None: LabelRules(True, partial(_normalize_classes, may_be_lists=True), _validate_classes),
    "single": LabelRules(True, _normalize_classes, _validate_classes),
    "multiple": LabelRules(False, _normalize_label_sets, _validate_classes),
    "regression": LabelRules(True, _normalize_numbers, _validate_numbers, "keep the right one"),
}


def unify_numeric_labels(column: pd.Series) -> pd.Series:
    """Replace the label `1.0` by `1` where both occur."""
    name_by_key: dict[str, str] = {}
    canonical = {
        name: name_by_key.setdefault(cells.normalize_identifier(name), name)
        for name in collect_classes(column.unique())
    }
    return cells.map_unique(
        column, lambda cell: join_labels(canonical.get(name, "") for name in split_labels(cell))
    )


def find_label_errors(labels: list[str]) -> list[str]:
    """Return messages for labels that are probably not the distinct classes they appear to be."""
    variants_by_key = defaultdict(list)
    for label in labels:
        key = "".join(label.translate(FULL_WIDTH_TO_ASCII).casefold().split()).removesuffix(".")
        variants_by_key[key].append(label)
    errors = [
        f"the labels {' and '.join(map(repr, variants))} differ only in case, spacing or a final"
        " period: use one spelling"
        for variants in variants_by_key.values()
        if len(variants) > 1
    ]
    return errors + [
        f"the label {label!r} is a ditto mark: write the class name in every row"
        for label in labels
        if label in DITTO_MARKS
    ]


def _find_compound_labels(labels: list[str], may_be_lists: bool) -> list[str]:
    """Return messages for single-label cells that contain more than one label."""
    errors, classes = [], set(labels)
    for label in labels:
        parts = set(cells.parse_label_list(label))
        if may_be_lists and len(parts) > 1 and parts <= classes:
            errors.append(
                f"the label {label!r} lists several classes: set `target: multiple` for multi-label"
                " data, or `target: single` to keep it as one class"
            )
        elif "\n" in label:
            errors.append(
                f"the label {label[:40]!r} spans several lines: check for an unclosed quote"
            )
    return errors
