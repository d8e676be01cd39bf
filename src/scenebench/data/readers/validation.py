"""Validate any table of clips, and convert it to the canonical form.

The result has a row per clip, sorted by `filename` and `start`, with these columns:

- `filename`, `label` (see `data.labels`), `recording` ('' if unknown), `start` and `end` (seconds;
  NaN for the file's bounds), and `row` (the row number in the user's table, or 0);
- `role:<fold>` ('train', 'test' or '') for each predefined fold;
- `by:<header>` for each other column.
"""

import math
import re

import numpy as np
import pandas as pd

from scenebench.base import limits
from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.data.manifest import CLIP_KEY_COLUMNS, format_clip_location
from scenebench.data.readers import cells
from scenebench.data.readers.label_rules import LABEL_RULES
from scenebench.data.readers.options import ReadingOptions
from scenebench.data.readers.patterns import apply_pattern
from scenebench.data.readers.sheets import normalize_header

COLUMN_DEFAULTS = {"label": "", "recording": "", "start": math.nan, "end": math.nan, "row": 0}
SPLIT_ALIASES = {
    "train": {"train", "training"},
    "validation": {"val", "valid", "validation", "dev", "development"},
    "test": {"test", "testing", "eval", "evaluate", "evaluation"},
}
MAX_PREDEFINED_FOLDS = 1000
# Normalised headers that identify a person, animal or site. Generic words require the suffix `id`.
RECORDING_HEADER = re.compile(
    "(speaker|spk|talker|actor|singer|artist|patient|subject|participant|person|individual|site"
    "|session)(id|name|code|no|nr|num|number)?"
    "|(animal|bird|client|user|location|recorder|source|video)id"
)


def validate_clips(
    rows: pd.DataFrame, origin: str, options: ReadingOptions, is_evaluation: bool = False
) -> pd.DataFrame:
    """Add missing columns, sort, and raise for every error that is detectable without audio."""
    missing = {name: value for name, value in COLUMN_DEFAULTS.items() if name not in rows}
    clips = rows.assign(**missing).sort_values(CLIP_KEY_COLUMNS, ignore_index=True)
    clips["label"] = clips.label.str.strip()
    rules = LABEL_RULES[options.target]
    invalid_masks = {
        "no file name": clips.filename == "",
        "`end` is not after `start`": clips.end <= clips.start.fillna(0),
    }
    if rules.is_required and (not is_evaluation or (clips.label != "").any()):
        invalid_masks["no label"] = clips.label == ""
    if "fold" in clips and (is_evaluation or (clips.fold == "").all()):
        del clips["fold"]
    if "fold" in clips:
        invalid_masks["no fold"] = clips.fold == ""
    if pattern := options.recording_pattern:
        matched = apply_pattern(pattern, clips.filename.tolist())
        clips["recording"] = clips.recording.where(clips.recording != "", matched)
        if not is_evaluation:  # evaluation files often have anonymised names
            message = f"recording_pattern {pattern!r} finds no recording"
            invalid_masks[message] = clips.recording == ""
    errors = [
        f"{format_clip_location(clip)}: {message}"
        for message, is_invalid in invalid_masks.items()
        for clip in clips[is_invalid].itertuples()
    ]
    errors += _find_repeated_clips(clips, rules.conflict_remedy)
    clips["label"], label_errors = rules.normalize(clips)
    errors += label_errors
    raise_if_errors(f"{origin} is not valid:", errors)
    for name in ("recording", *filter(is_recording_column, clips)):
        clips[name] = _unify_recording_names(clips[name])
    if not (is_evaluation or options.annotations):
        rules.validate_training_set(clips, origin, options)
    return _convert_folds_to_roles(clips, origin) if "fold" in clips else clips


def is_recording_column(name: str) -> bool:
    return name.startswith("by:") and bool(RECORDING_HEADER.fullmatch(normalize_header(name[3:])))


def find_recording_columns(clips: pd.DataFrame) -> list[str]:
    """Return the `by:` columns, such as `by:speaker`, that identify recordings.

    A column with a single value for most classes is excluded: it is the prediction target, or is
    determined by it. Empty cells are ignored.
    """
    columns = list(filter(is_recording_column, clips))
    pairs = clips[["label", *columns]].drop_duplicates()
    pairs = pairs.assign(label=pairs.label.str.split("\n")).explode("label")
    counts = pairs[columns].where(pairs[columns] != "").groupby(pairs.label).nunique()
    return [name for name in columns if counts[name][counts[name] > 0].median() > 1]


def _unify_recording_names(recordings: pd.Series) -> pd.Series:
    """Map `Site 1` and `site1` to the first in sort order. Merging groups cannot cause leakage."""
    name_by_key: dict[str, str] = {}
    names = sorted(recordings.unique())
    return recordings.map(
        {name: name_by_key.setdefault(cells.compute_recording_key(name), name) for name in names}
    )


def _find_repeated_clips(clips: pd.DataFrame, conflict_remedy: str) -> list[str]:
    errors = []
    repeated = clips[clips.duplicated(CLIP_KEY_COLUMNS, keep=False) & (clips.filename != "")]
    for (name, *_), rows in repeated.groupby(CLIP_KEY_COLUMNS, dropna=False):
        labels = format_truncated_list(map(repr, rows.label.unique()))
        remedy = (
            "keep one"
            if rows.label.nunique() == 1
            else f"its labels are {labels}; {conflict_remedy}"
        )
        errors.append(
            f"{name} is listed more than once (rows {format_truncated_list(sorted(rows.row))}):"
            f" {remedy}"
        )
    return errors


def _convert_folds_to_roles(clips: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Replace the `fold` column by a `role:<fold>` column per fold."""
    folds = clips.pop("fold")
    names = sorted(folds.unique(), key=lambda name: (len(name), name))
    if len(names) < 2:
        raise InputError(
            f"{origin}: every clip is in fold {names[0]!r}, which leaves none to train on. Give two"
            " or more folds, `train` and `test`, or no fold column."
        )
    limits.enforce_limit(
        len(names), MAX_PREDEFINED_FOLDS, f"folds in {origin}", "Check the fold column."
    )
    if negative := [name for name in names if re.fullmatch(r"-\d+(\.0+)?", name)]:
        raise InputError(
            f"{origin}: fold {negative[0]} could mean unused, or never tested. Remove those rows,"
            " or assign them to a fold."
        )
    if set(names) & (SPLIT_ALIASES["train"] | SPLIT_ALIASES["test"]):
        if unrecognised := set(names).difference(*SPLIT_ALIASES.values()):
            raise InputError(
                f"{origin}: splits are `train`, `validation` and `test`, not"
                f" {format_truncated_list(sorted(unrecognised))}."
            )
        test_split = "test" if set(names) & SPLIT_ALIASES["test"] else "validation"
        is_test = folds.isin(SPLIT_ALIASES[test_split])
        return clips.assign(**{"role:1": np.where(is_test, "test", "train")})
    roles = {f"role:{name}": np.where(folds == name, "test", "train") for name in names}
    return pd.concat([clips, pd.DataFrame(roles, dtype=object)], axis=1)
