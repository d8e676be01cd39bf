"""Every system's score on subsets of the data: by class, by fold and by metadata column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scenebench.report.context import ReportContext
from scenebench.report.tables.table import Table
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.targets.metrics.metric import Metric, PredictionArrays

MAX_VALUES_PER_COLUMN = 100


def build_classes_table(
    context: ReportContext, field: str, title: str, chance: Sequence[float | None]
) -> Table:
    """Tabulate one `field` of `ClassScores`. `chance` is per class."""
    sizes = context.class_sizes
    rows = [
        [*(getattr(scores[index], field) for scores in context.class_scores.values()), class_chance]
        for index, class_chance in enumerate(chance)
    ]
    frame = _join_scores(context, {"Class": context.classes, "Clips": sizes}, rows)[sizes > 0]
    note = f"Each system's {title} in percent, as selected. Chance is that of guessing."
    return Table("classes", f"By class: {title}", frame, [note])


def build_folds_table(context: ReportContext) -> Table:
    frame = _score_subsets(context, context.row_folds, pd.DataFrame({"Fold": context.splits.folds}))
    note = "A fold is a part of the data that is tested after training on the rest."
    return Table(
        "folds", "By fold", frame, [note, _describe_scores(context)], _get_decimals(context)
    )


def build_breakdowns_table(context: ReportContext) -> Table:
    splits, frames, notes = context.splits, [], [_describe_scores(context)]
    for column in (name for name in context.audit.clips if name.startswith("by:")):
        name = column.removeprefix("by:")
        codes, values = pd.factorize(context.audit.clips[column].astype(object), sort=True)
        is_unseen = np.zeros(len(context.row_clips), bool)
        for fold in range(len(splits.folds)):
            if len(training := splits.get_training_indices(fold)):
                test_codes = codes[splits.get_test_indices(fold)]
                is_unseen[context.row_folds == fold] = ~np.isin(test_codes, codes[training])
        row_codes = codes[context.row_clips]
        unseen_counts = np.bincount(row_codes, is_unseen, len(values))
        counts = np.bincount(row_codes, minlength=len(values))
        seen = np.select(
            [unseen_counts == 0, unseen_counts == counts], ["yes", "never"], "in some folds"
        )
        subsets = pd.DataFrame({"Column": name, "Value": values, "Seen in training": seen})
        if (value_count := np.count_nonzero(counts)) > MAX_VALUES_PER_COLUMN:
            notes.append(
                f"{name} has {value_count:,} values, of which the {MAX_VALUES_PER_COLUMN} most"
                " common are shown."
            )
            most_common = np.argsort(-counts, kind="stable")[:MAX_VALUES_PER_COLUMN]
            subsets = subsets.iloc[np.sort(most_common)]
        frames.append(_score_subsets(context, row_codes, subsets))
    empty = pd.DataFrame(columns=["Column", "Value", "Seen in training", "Clips"])
    title = "By recording, and by the table's other columns"
    return Table(
        "breakdowns", title, pd.concat(frames) if frames else empty, notes, _get_decimals(context)
    )


def _get_metric(context: ReportContext) -> Metric:
    return context.metrics[context.target.get_breakdown_metric(context.metric.name)]


def _get_decimals(context: ReportContext) -> dict[str, int]:
    return dict.fromkeys([*context.ranking, "Chance"], _get_metric(context).decimals)


def _describe_scores(context: ReportContext) -> str:
    metric = _get_metric(context)
    return (
        f"Each system's {metric.title}{' in percent' if metric.is_percent else ''}, as selected."
        " Chance is the best score on the row's clips that ignores the audio."
    )


def _score_subsets(
    context: ReportContext, row_codes: np.ndarray, subsets: pd.DataFrame
) -> pd.DataFrame:
    """Score each tested subset. The index of `subsets` holds the values of `row_codes`."""
    rows_by_code = pd.Series(row_codes).groupby(row_codes).indices
    subsets = subsets[subsets.index.isin(list(rows_by_code))]
    row_sets = [rows_by_code[code] for code in subsets.index]
    descriptions = subsets.assign(Clips=list(map(len, row_sets))).to_dict("list")
    return _join_scores(context, descriptions, [_score_rows(context, rows) for rows in row_sets])


def _score_rows(context: ReportContext, rows: np.ndarray) -> list[float | None]:
    """Return each system's score on `rows`, followed by chance."""
    target, metric, labels = context.target, _get_metric(context), context.labels[rows]
    class_count = np.count_nonzero(target.count_classes(labels, len(context.classes)))
    if not class_count:
        return [None] * (len(context.systems) + 1)
    timeline = context.splits.timeline
    timeline = timeline and timeline.select_rows(context.row_clips[rows])
    truth = GroundTruth(
        labels, np.zeros(len(rows)), len(context.classes), target=target, timeline=timeline
    )
    values: list[float | None] = []
    for system in context.systems.values():
        outputs = system.probabilities if metric.needs_probabilities else None
        predictions = PredictionArrays(
            system.decisions[:, rows], None if outputs is None else outputs[:, rows], system.events
        )
        score = metric.compute(truth, predictions)
        values.append(None if score is None else metric.scale * score.value)
    # With too few classes, the chance level would be a meaningless 100 %.
    return [
        *values,
        truth.compute_chance(metric.name) if class_count >= target.min_class_count else None,
    ]


def _join_scores(
    context: ReportContext, descriptions: dict[str, Any], rows: list[list[Any]]
) -> pd.DataFrame:
    # `assign` would overwrite a column if a system is named `Clips`.
    scores = pd.DataFrame(rows, columns=[*context.ranking, "Chance"], dtype=float)
    return pd.concat([pd.DataFrame(descriptions), scores], axis=1)
