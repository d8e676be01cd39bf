"""Reading the class names in another program's table of predictions."""

import numpy as np
import pandas as pd

from scenebench.base.errors import format_unknown_name
from scenebench.data.labels import collect_classes, join_labels, split_labels
from scenebench.data.readers import cells
from scenebench.data.readers.prediction_table import map_to_class_names
from scenebench.targets.encoding import LabelEncoding

MAX_UNKNOWN_CLASSES = 100  # to report


def read_predicted_classes(
    target: LabelEncoding, column: pd.Series, classes: list[str], errors: list[str]
) -> pd.Series:
    predicted = map_to_class_names(column, classes, splits_cells=not target.is_exclusive)
    predicted_classes = predicted.unique() if target.is_exclusive else collect_classes(predicted)
    unknown_classes = sorted(set(predicted_classes) - set(classes))[:MAX_UNKNOWN_CLASSES]
    errors += [format_unknown_name("class", name, classes) for name in unknown_classes]
    return predicted


def find_class_conflicts(
    target: LabelEncoding, column: pd.Series, labels: np.ndarray, classes: list[str]
) -> np.ndarray:
    class_by_key = {name.casefold(): name for name in classes}
    actual = cells.map_unique(
        map_to_class_names(column, classes, splits_cells=not target.is_exclusive),
        lambda cell: join_labels(
            class_by_key.get(name.casefold(), name) for name in split_labels(cell)
        ),
    )
    if set(collect_classes(actual)).isdisjoint(classes):  # the other program has its own codes
        return np.zeros(len(column), bool)
    is_given = (actual != "").to_numpy() | (not target.is_exclusive)
    is_valid = is_given & ~actual.isin(target.find_invalid_cells(actual, classes)).to_numpy()
    is_equal = np.zeros(len(column), bool)
    is_equal[is_valid] = target.match_labels(
        target.encode_labels(actual[is_valid], classes), labels[is_valid]
    )
    return is_given & ~is_equal
