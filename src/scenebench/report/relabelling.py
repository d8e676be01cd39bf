"""Detection of labels that were changed to match an earlier run's predictions."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from scenebench.base.files import read_json
from scenebench.base.spreadsheets import unescape_formula
from scenebench.targets.contract import Target

CLIP_KEY = ["filename", "start"]
# `.history/` keeps the predictions of results that were deleted from `earlier/`.
RUN_PATTERNS = "*/run.json", "*/earlier/*/run.json", "*/.history/*/run.json"


def find_relabelling_caveat(
    directory: Path, fingerprint: str, clips: pd.DataFrame, target: Target
) -> str | None:
    """Compare `clips`, whose `label` is text, with every run in `directory` and its siblings."""
    clips = clips.assign(start=clips.start.fillna(0).round(3)).drop_duplicates(CLIP_KEY)
    visited, counts = set(), [(0, 0)]
    for pattern in RUN_PATTERNS:
        for path in sorted(directory.parent.glob(pattern)):
            with suppress(OSError, ValueError, KeyError):  # a concurrent run may be archiving it
                run = read_json(path)
                run_key = run["study"], run["data"]["fingerprint"]
                if run["data"]["fingerprint"] != fingerprint and run_key not in visited:
                    visited.add(run_key)
                    earlier = _read_predictions(path.with_name("predictions.csv"))
                    counts.append(_count_biased_changes(earlier, clips, target))
    relabelled_count, removed_count = max(counts, key=sum)
    changes = []
    if relabelled_count:
        changes.append(
            f"{relabelled_count:,} of the labels changed to what an earlier run predicted"
        )
    if removed_count:
        changes.append(
            f"{removed_count:,} of the clips that an earlier run misclassified were removed"
        )
    if not changes:
        return None
    return (
        f"These scores are optimistic: {', and '.join(changes)}. That raises a score even where the"
        " old labels were right. For an unbiased score, test on clips that were labelled without"
        " the predictions."
    )


def _read_predictions(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path, dtype=str, keep_default_na=False)
    columns = {
        name: rows[name].map(unescape_formula) for name in ("filename", "label", "predicted")
    }
    start = pd.to_numeric(rows.start).fillna(0).round(3) if "start" in rows else 0.0
    return pd.DataFrame(columns).assign(start=start)


def _count_biased_changes(
    earlier: pd.DataFrame, clips: pd.DataFrame, target: Target
) -> tuple[int, int]:
    """Count the labels that moved towards a prediction, and the misclassified clips removed.

    Each count is 0 unless it covers most changes of its kind, which is unlikely by chance.
    """
    current = clips[[*CLIP_KEY, "label"]].rename(columns={"label": "current"})
    rows = earlier.merge(current, "left", CLIP_KEY)
    removed = rows[is_removed := rows.current.isna()]
    changed = rows[rows.current.notna() & (rows.current != rows.label)]
    distance = target.count_text_differences
    is_closer = [
        distance(row.current, row.predicted) < distance(row.label, row.predicted)
        for row in changed.itertuples()
    ]
    follows_prediction = changed.assign(is_closer=is_closer).groupby(CLIP_KEY).is_closer.any()
    texts = [*rows.predicted, *rows.label] if len(removed) else []
    encoded = target.parse_labels(map(target.convert_text_to_cell, texts)).labels
    is_wrong = target.mark_errors(*np.split(encoded, 2))[is_removed] if texts else False
    errors = removed.assign(is_wrong=is_wrong)
    was_misclassified = errors.groupby(CLIP_KEY).is_wrong.mean() >= 0.5
    # If most clips are missing, they were renamed or segmented differently, not removed.
    is_filtered = was_misclassified.mean() > 0.5 and len(removed) < len(rows) / 2
    return (
        int(follows_prediction.sum()) if follows_prediction.mean() > 0.5 else 0,
        int(was_misclassified.sum()) if is_filtered else 0,
    )
