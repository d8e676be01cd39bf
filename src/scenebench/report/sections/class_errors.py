"""The sections on errors that every target with classes has."""

import pandas as pd

from scenebench.report.confusion import find_common_errors
from scenebench.report.context import ReportContext
from scenebench.report.label_issues import LabelIssues, find_label_issues
from scenebench.report.page.review import build_review_data
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.tables.table import Table


def build_precision_recall_section(inputs: SectionInput) -> Section:
    table = _build_precision_recall_table(inputs.context)
    return Section([table], fragments=[Fragment("errors", "precision_recall.html", table)])


def build_common_errors_section(inputs: SectionInput) -> Section:
    return Section([_build_common_errors_table(inputs.context)])


def build_label_review_section(inputs: SectionInput) -> Section:
    context, issues = inputs.context, find_label_issues(inputs.context)
    table = _build_label_review_table(context, issues)
    # Timed annotations are corrected in their annotation tool, not window by window.
    if not len(issues.clips) or context.is_timed:
        return Section([table])
    review = build_review_data(context, issues, inputs.manifest, inputs.playlist)
    fragments = [
        Fragment("labels", "label_review.html", review),
        Fragment("scripts", "label_review_scripts.html", review),
    ]
    return Section([table], fragments=fragments)


def _build_precision_recall_table(context: ReportContext) -> Table:
    ranking_headers = ["Average precision (%)", "ROC area (%)"]
    headers = ["Precision (%)", "Recall (%)", "F1 (%)", *ranking_headers]
    rows = [
        (system, label, *scores, 100 * scores.clips / len(context.labels))
        for system, by_class in context.class_scores.items()
        for label, scores in zip(context.classes, by_class, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=["System", "Class", "Clips", *headers, "Chance (%)"])
    frame = frame.astype(dict.fromkeys(headers, float))
    if not context.scores_class_rankings:
        frame = frame.drop(columns=ranking_headers)
    note = (
        "Precision is how often the system is right when it predicts the class, and chance is the"
        " precision of guessing. Recall (sensitivity) is the percentage of the class's"
        f" {context.clip_noun}s that it finds. F1 is their harmonic mean."
    )
    return Table("precision_recall", "Precision and recall by class", frame, [note])


def _build_common_errors_table(context: ReportContext) -> Table:
    rows, predicted, vote_counts = find_common_errors(context)
    clips = context.clips.iloc[rows]
    frame = clips[["filename", "start"] if clips.start.notna().any() else ["filename"]]
    frame = frame.rename(columns=str.title)
    frame["Label"] = context.format_labels(context.labels[rows])
    frame["Most systems say"] = context.format_labels(predicted)
    frame["Systems that say so"] = [f"{count} of {len(context.ranking)}" for count in vote_counts]
    note = "These are hard clips, or clips with a wrong label."
    return Table("always_wrong", "Clips that every system gets wrong", frame, [note])


def _build_label_review_table(context: ReportContext, issues: LabelIssues) -> Table:
    clips = context.audit.clips
    time_columns = [name for name in ("start", "end") if clips[name].notna().any()]
    frame = clips.iloc[issues.clips][["filename", *time_columns]].assign(
        label=context.format_labels(context.splits.labels[issues.clips]),
        suggested=issues.suggested,
        label_probability=issues.label_probability.astype(float),
        suggested_probability=issues.suggested_probability.astype(float),
    )
    note = "Listen to each clip before you change its label: many are hard, not mislabelled."
    decimals = dict.fromkeys(frame.columns[1:], 2)
    return Table("label_review", "Possible label errors", frame, [note], decimals)
