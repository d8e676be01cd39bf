"""Align another program's predictions with the test clips and folds of a data set."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from scenebench.base.errors import (
    InputError,
    format_truncated_list,
    raise_if_errors,
)
from scenebench.base.spreadsheets import escape_formula
from scenebench.data.readers import cells
from scenebench.data.readers.file_listing import strip_audio_suffix
from scenebench.data.readers.prediction_table import (
    normalize_class_name,
    parse_probabilities,
    read_predictions,
)
from scenebench.data.splits import Splits
from scenebench.targets import get_target
from scenebench.targets.contract import Target


class ImportedPredictions(NamedTuple):
    """Predictions are in the order of the splits' test clips."""

    candidates: list[str]
    # (candidates, predictions, ...) in the target's encoding. None if the table has only
    # probabilities, and the target fits its own thresholds.
    decisions: np.ndarray | None
    probabilities: np.ndarray | None  # (candidates, predictions, classes)


def import_predictions(
    path: Path,
    splits: Splits,
    clips: pd.DataFrame,
    vote: int = 1,
    needs_probabilities: bool = False,
    encoding: str | None = None,
) -> ImportedPredictions:
    """`clips` has the `filename`, `start` and `end` of each clip in `splits`."""
    errors: list[str] = []
    classes, target = splits.classes, get_target(splits)
    table, probability_columns = read_predictions(
        path, classes if target.has_probabilities else [], encoding, errors
    )
    probabilities = predicted = None
    if probability_columns is not None:
        probabilities = parse_probabilities(probability_columns, target.is_exclusive, errors)
    if "predicted" in table:
        predicted = target.read_predicted_cells(table.predicted, classes, errors)
    elif probabilities is None and not errors:
        alternative = ", and no column of probabilities for each class" * target.has_probabilities
        raise InputError(f"{path} has no column `predicted`{alternative}.")
    test_indices = _match_rows_to_test_clips(table, splits, clips, errors)
    candidate_indices, names = pd.factorize(_get_candidate_names(table))
    errors += _find_coverage_errors(candidate_indices, list(names), test_indices, splits, clips)
    if "truth" in table:
        errors += _find_label_conflicts(table, test_indices, splits, target)
    if vote > len(names):
        errors.append(f"a vote of {vote} needs that many candidates, and there are {len(names)}")
    if probability_columns is None and needs_probabilities and target.has_probabilities:
        errors.append(
            "an operating point, a fusion or `rank_by: log_loss` needs probabilities: add a column"
            " for each class"
        )
    raise_if_errors(
        f"The predictions in {path} do not match the data set:",
        errors,
        "Give each candidate one row for every test clip.",
    )
    decisions = None
    if predicted is not None:
        decisions = target.encode_labels(predicted, classes)
        if not target.has_probabilities:
            probabilities = target.encode_outputs(decisions, len(classes))
    elif probabilities is not None and not target.fits_thresholds:
        decisions = target.make_decisions(probabilities)
    order = np.lexsort((test_indices, candidate_indices)).reshape(len(names), -1)
    return ImportedPredictions(
        list(names),
        None if decisions is None else decisions[order],
        None if probabilities is None else probabilities[order],
    )


def _get_candidate_names(table: pd.DataFrame) -> pd.Series:
    """Join `candidate` with `system` and `seed` where those vary, as in predictions.csv."""
    columns = [table[role].str.strip() for role in ("system", "candidate", "seed") if role in table]
    columns = [column for column in columns if column.nunique() > 1 or column.name == "candidate"]
    if not columns:
        return pd.Series("imported", table.index)
    return columns[0].str.cat(columns[1:], sep=" ") if columns[1:] else columns[0]


def _match_rows_to_test_clips(
    table: pd.DataFrame, splits: Splits, clips: pd.DataFrame, errors: list[str]
) -> np.ndarray:
    """Return each row's index among the (fold, test clip) pairs, or -1."""
    fold_indices, clip_indices = splits.list_test_entries()
    filenames = clips.filename.to_numpy(object)[clip_indices]
    expected = pd.DataFrame({"filename": filenames, "test_index": range(len(clip_indices))})
    actual = pd.DataFrame({"filename": _resolve_filenames(table.filename, clips.filename)})
    if "fold" in table and splits.folds != ["all"]:
        fold_names = np.array([cells.normalize_fold(name) for name in splits.folds], object)
        expected["fold"] = fold_names[fold_indices]
        actual["fold"] = cells.map_unique(
            table.fold, lambda cell: cells.normalize_fold(normalize_class_name(cell))
        )
    for column in ("start", "end"):
        if column in table and (column == "start" or expected.duplicated(list(actual)).any()):
            expected[column] = np.nan_to_num(clips[column].to_numpy(float))[clip_indices].round(3)
            actual[column] = table[column].fillna(0).round(3)
    keys = list(actual)
    if (is_repeated := expected.duplicated(keys)).any():
        raise InputError(
            f"{expected.filename[is_repeated].iloc[0]} is tested more than once, so imported"
            " predictions need `fold`, `start` and `end` columns."
        )
    merged = actual.astype(object).merge(expected.astype(object), "left", keys)
    test_indices = merged.test_index.astype(float).fillna(-1).to_numpy(int)
    if len(unmatched := table[test_indices < 0]):
        scope = " in that fold" if "fold" in keys else ""
        locations = (f"{name} (row {row})" for row, name in unmatched.filename.items())
        errors.append(f"these are not test clips{scope}: {format_truncated_list(locations)}")
    return test_indices


def _resolve_filenames(column: pd.Series, filenames: pd.Series) -> pd.Series:
    """Map cells to `filenames`, allowing extra or no directories, any case and no extension."""
    exact = {
        variant: name for name in filenames.unique() for variant in (escape_formula(name), name)
    }
    if column.isin(exact).all():
        return column.map(exact)

    def compute_key(name: str) -> str:
        return cells.normalize_case(strip_audio_suffix(name))

    def invert_unique(keys: pd.Series) -> dict[str, str]:
        unique_keys = keys.drop_duplicates(keep=False)
        return dict(zip(unique_keys, unique_keys.index, strict=True))

    names = filenames.drop_duplicates().to_numpy(object)
    keys = pd.Series([compute_key(name) for name in names], names, object)
    by_path, by_basename = invert_unique(keys), invert_unique(keys.str.rpartition("/")[2])

    def resolve_filename(cell: str) -> str:
        name = cells.normalize_filename(cell)
        components = name.split("/")
        for index in range(len(components)):
            suffix = "/".join(components[index:])
            if filename := exact.get(suffix) or by_path.get(compute_key(suffix)):
                return filename
        return by_basename.get(compute_key(name), name)

    return cells.map_unique(column, resolve_filename)


def _find_coverage_errors(
    candidate_indices: np.ndarray,
    names: list[str],
    test_indices: np.ndarray,
    splits: Splits,
    clips: pd.DataFrame,
) -> list[str]:
    """Report the test clips for which a candidate does not have exactly one row."""
    fold_indices, clip_indices = splits.list_test_entries()
    filenames = clips.filename.to_numpy(object)[clip_indices]
    counts = np.zeros((len(names), len(clip_indices)), int)
    is_matched = test_indices >= 0
    np.add.at(counts, (candidate_indices[is_matched], test_indices[is_matched]), 1)
    errors = []
    for name, row_counts in zip(names, counts, strict=True):
        masks = {"no prediction": row_counts == 0, "more than one prediction": row_counts > 1}
        for problem, mask in masks.items():
            if locations := [
                f"{filenames[index]} (fold {splits.folds[fold_indices[index]]})"
                for index in np.flatnonzero(mask)
            ]:
                errors.append(f"{name} has {problem} for {format_truncated_list(locations)}")
    return errors


def _find_label_conflicts(
    table: pd.DataFrame, test_indices: np.ndarray, splits: Splits, target: Target
) -> list[str]:
    """Report rows whose true label differs from the data set's."""
    labels = splits.labels[splits.list_test_entries()[1]][test_indices]
    expected = target.format_labels(labels, splits.classes)
    is_conflict = target.find_label_conflicts(table.truth, labels, splits.classes)
    is_conflict &= test_indices >= 0
    return [
        f"{row.filename} (row {row.Index}): its true label is {row.truth!r} here, but {text!r} in"
        " the data set"
        for row, text in zip(table[is_conflict].itertuples(), expected[is_conflict], strict=True)
    ]
