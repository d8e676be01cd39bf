"""The section for `aggregate_by`: scores and predictions per subject."""

import pandas as pd

from scenebench.report.context import ReportContext
from scenebench.report.formatting import format_estimate, format_heading, format_with_unit
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.sections.operating_points import build_rates_table, describe_operating_point
from scenebench.report.summary import Advice
from scenebench.report.tables.table import Table


def build_subjects_section(inputs: SectionInput) -> Section:
    context, system = inputs.context, inputs.system
    column, scores = context.study.aggregate_by, context.scores.by_subject
    by_system = {name: result.class_rates for name, result in scores.items()}
    tables = [
        _build_scores_table(context),
        build_rates_table(
            context, "aggregated_operating_points", f"Operating points per {column}", by_system
        ),
        _build_predictions_table(context),
    ]
    if not system:
        return Section(tables)
    fragments = [Fragment("scores", "subjects.html", tables)]
    metric, truth = context.row_metric, context.subjects.truth
    if not (estimate := scores[system].estimates.get(metric.name)):
        return Section(tables, fragments=fragments)
    sentences = [
        f"With one prediction per {column} ({len(truth.labels):,} in all), the {metric.title} of"
        f" {system} is {format_estimate(estimate, metric)}, where chance is"
        f" {format_with_unit(truth.compute_chance(metric.name), metric)}.",
        *_describe_overlap(context),
    ]
    if truth.policy.requirements:
        noun = f"one prediction per {column}"
        sentences.append(describe_operating_point(context, system, by_system[system], noun))
    return Section(tables, advice=[Advice("Aggregated", " ".join(sentences))], fragments=fragments)


def _describe_overlap(context: ReportContext) -> list[str]:
    """Warn if the models that predicted a subject's clips were trained on its other clips."""
    splits, names = context.splits, pd.Series(context.subject_names)
    seen = set()
    for fold in range(len(splits.folds)):
        tested = names.iloc[splits.get_test_indices(fold)]
        seen.update(tested[tested.isin(names.iloc[splits.get_training_indices(fold)])])
    if not seen:
        return []
    column = context.study.aggregate_by
    return [
        f"For {len(seen):,} of them, other clips of the same {column} were in training, so this"
        f" score may not hold for a new {column}."
    ]


def _build_scores_table(context: ReportContext) -> Table:
    column, metric, subjects = context.study.aggregate_by, context.row_metric, context.subjects
    scores = context.scores.by_subject
    others = [
        other
        for other in context.metrics.values()
        if other.name != metric.name and any(other.name in s.estimates for s in scores.values())
    ]
    rows = []
    for name, result in scores.items():
        values = {key: estimate.value for key, estimate in result.estimates.items()}
        # Imported decisions have no estimate of a metric that needs probabilities.
        estimate = result.estimates.get(metric.name)
        by_clip = context.systems[name].estimates.get(metric.name)
        rows.append(
            [
                *(estimate[:3] if estimate else [None] * 3),
                subjects.truth.compute_chance(metric.name) if estimate else None,
                by_clip.value if by_clip else None,
                *(values.get(other.name) for other in others),
            ]
        )
    headers = [format_heading(metric), "95 % low", "95 % high", "Chance"]
    headers.append(f"Per {context.clip_noun}")
    decimals = dict.fromkeys(headers, metric.decimals)
    decimals |= {format_heading(other): other.decimals for other in others}
    frame = pd.DataFrame(rows, columns=list(decimals), dtype=float)
    frame.insert(0, "System", list(scores))
    notes = [
        context.target.pooling_method.format(subject=column),
        f"The clips of {subjects.mixed_count:,} of the {len(subjects.names):,} have different"
        " labels.",
        *_describe_overlap(context),
    ]
    if not subjects.are_nested:
        notes.append("These scores are not corrected for the selection among candidates.")
    return Table("aggregated_scores", f"Scores per {column}", frame, notes, decimals)


def _build_predictions_table(context: ReportContext) -> Table:
    """For the first seed."""
    subjects, target, parts = context.subjects, context.target, []
    columns = {
        "Subject": subjects.names,
        "Clips": pd.Series(subjects.of_row).value_counts().sort_index().to_numpy(),
        "Label": context.format_labels(subjects.truth.labels),
    }
    for name, result in context.scores.by_subject.items():
        part = {"System": name, **columns, "Predicted": context.format_labels(result.decisions[0])}
        outputs = context.systems[name].probabilities
        if outputs is not None and target.has_probabilities:
            pooled = subjects.pool_outputs(outputs[:1])[0]
            part |= {f"P({label})": pooled[:, index] for index, label in enumerate(context.classes)}
        parts.append(pd.DataFrame(part))
    frame = pd.concat(parts) if parts else pd.DataFrame(columns=["System", *columns, "Predicted"])
    title = f"Predictions per {context.study.aggregate_by}"
    return Table("aggregated_predictions", title, frame, decimals=dict.fromkeys(frame, 3))
