"""Parse a column of numbers in any common notation, and find values that cannot belong to it."""

import math
import re
import unicodedata

import numpy as np
import pandas as pd

from scenebench.data.numbers import apply_log_shift, format_number_label, select_log_shift
from scenebench.data.readers import cells

# Spaces and apostrophes between groups of three digits.
SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}([ '\u2019]\d{3})+([.,]\d*)?")
# By decimal mark: numbers with the other mark between groups of digits.
NOTATIONS = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}(\{other}\d{{2,3}})*\{other}\d{{3}}|\d+)(\{mark}\d*)?|\{mark}\d+)"
        r"([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
MAX_MAGNITUDE = 1e15  # outputs and their squares must be finite in float32
MAX_FRACTIONAL_CLASSES, MIN_CONTINUOUS_VALUES, MIN_NUMERIC_FRACTION = 20, 6, 0.8
# An outlier is separated from the other values by this many times their range.
MIN_LINEAR_GAP, MIN_LOG_GAP = 3, 1
# Outliers are at most the first fraction of the clips, or the second among many distinct values.
MAX_OUTLIER_FRACTIONS, MANY_VALUES = (0.03, 0.12), 8


def parse_number_cells(column: pd.Series) -> tuple[pd.Series, dict[int, str]]:
    """Return the cells in canonical form, and by index the problem of each invalid one.

    Empty and invalid cells become ''. The other cells decide whether `1,234` has a decimal comma.
    """
    readings = {cell: _list_readings(cell) for cell in column.unique() if cell.strip()}
    marks = {mark for values in readings.values() if len(values) == 1 for mark in values}
    if not marks:
        # Alone, `1.234` is a decimal. Beside `750` or `12`, it may be a larger integer.
        plain = [abs(values["."]) for values in readings.values() if len({*values.values()}) == 1]
        has_comma = any("," in cell for cell in readings)
        marks = set() if has_comma or max(plain, default=0) >= 100 else {"."}
    canonical, problems = {}, {}
    for cell, values in readings.items():
        numbers = {*values.values()}
        if len(numbers) > 1 and len(marks) == 1:
            numbers = {values[mark] for mark in marks}
        if len(numbers) > 1:
            options = " or ".join(map(format_number_label, sorted(numbers)))
            problems[cell] = f"{cell!r} could be {options}: write it as one of these"
        elif not numbers:
            problems[cell] = f"{cell!r} is not a number"
        elif abs(number := numbers.pop()) > MAX_MAGNITUDE:
            problems[cell] = f"{cell!r} is beyond {MAX_MAGNITUDE:g}: use a larger unit"
        else:
            canonical[cell] = format_number_label(number)
    invalid = column[column.isin(problems)].map(problems)
    return cells.map_unique(column, lambda cell: canonical.get(cell, "")), invalid.to_dict()


def _list_readings(cell: str) -> dict[str, float]:
    """Return the cell's value for each decimal mark with which it is a number."""
    text = unicodedata.normalize("NFKC", cells.normalize_text(cell)).replace("\u2212", "-")
    text = text.strip().removeprefix("'")
    if SPACED_THOUSANDS.fullmatch(text):
        text = re.sub("[ '\u2019]", "", text)
    return {
        mark: float(text.replace(other, "").replace(mark, "."))
        for mark, other in (".,", ",.")
        if NOTATIONS[mark].fullmatch(text)
    }


def has_many_numbers(column: pd.Series) -> bool:
    """Return whether most cells are numbers, of more than a few values."""
    counts = column[column.str.strip() != ""].value_counts(sort=False)
    numeric = counts[[bool(_list_readings(cell)) for cell in counts.index]]
    return bool(
        len(numeric) >= MIN_CONTINUOUS_VALUES
        and numeric.sum() >= MIN_NUMERIC_FRACTION * counts.sum()
    )


def has_continuous_values(column: pd.Series) -> bool:
    """Return whether the cells are measurements, with too many values to be class numbers."""
    if not has_many_numbers(column):
        return False
    counts = column.value_counts(sort=False)
    has_fractions = any(min(_list_readings(cell).values(), default=0) % 1 for cell in counts.index)
    return bool(counts.median() == 1 or (has_fractions and len(counts) > MAX_FRACTIONAL_CLASSES))


def are_class_numbers(column: pd.Series) -> bool:
    """Return whether the numbers are nearly consecutive integers from 0 or 1, as class ids are."""
    values = {min(_list_readings(cell).values(), default=0) for cell in column.unique()}
    return values <= {*range(math.ceil(1.25 * len(values)) + 1)}


def mark_outliers(labels: np.ndarray) -> np.ndarray:
    """Return a mask of the few labels that a wide gap separates from all the others.

    A long upper tail is measured on a log scale. Zero, as of a machine at rest, is never marked.
    """
    values, counts = np.unique(labels[labels != 0], return_counts=True)
    if len(values) < 3:
        return np.zeros(len(labels), bool)
    fraction = MAX_OUTLIER_FRACTIONS[len(values) > MANY_VALUES]
    max_count = max(fraction * len(labels), len(values) > MANY_VALUES)
    # The values from `first` to `last` are too many to be outliers, and so set the scale.
    first = np.searchsorted(counts.cumsum(), max_count, "right")
    last = len(values) - 1 - np.searchsorted(counts[::-1].cumsum(), max_count, "right")
    if first >= last:
        return np.zeros(len(labels), bool)
    low, high = values[first], values[last]
    for index in range(first, 0, -1):
        if low - values[index - 1] > MIN_LINEAR_GAP * (high - low):
            break
        low = values[index - 1]
    for index in range(last + 1, len(values)):
        if values[index] - high > MIN_LINEAR_GAP * (high - low):
            others = labels[(labels >= low) & (labels <= high)]
            ends = apply_log_shift(np.r_[low, high, values[index]], select_log_shift(others))
            if ends[2] - ends[1] > MIN_LOG_GAP * (ends[1] - ends[0]):
                break
        high = values[index]
    return ((labels < low) | (labels > high)) & (labels != 0)
