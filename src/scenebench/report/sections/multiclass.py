"""The sections for one label per clip."""

from typing import Any

import numpy as np

from scenebench.report.confusion import (
    compute_cell_indices,
    compute_confusion_matrix,
    find_common_errors,
    select_shown_classes,
)
from scenebench.report.context import ReportContext
from scenebench.report.figures.confusion import plot_confusion_matrix
from scenebench.report.figures.figure import create_placeholder
from scenebench.report.formatting import format_count, truncate_names
from scenebench.report.playlist import Playlist
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.summary import Advice
from scenebench.report.tables.breakdowns import build_classes_table

# These bound the page size, whatever the size of the data.
MAX_LISTED_CLIPS, MAX_CLIPS_PER_CELL, MAX_HARD_CLIPS = 30_000, 500, 240
ERROR_SPECTROGRAM_COUNT, CORRECT_SPECTROGRAM_COUNT = 12, 4


def build_class_recall_section(inputs: SectionInput) -> Section:
    context = inputs.context
    chance = [context.scores.chance["balanced_accuracy"]] * len(context.classes)
    return Section([build_classes_table(context, "recall", "recall", chance)])


def build_confusion_section(inputs: SectionInput) -> Section:
    context, system = inputs.context, inputs.system
    if not system:
        plot = create_placeholder("confusion", "Confusion matrix", "Every system failed.")
        return Section(plots=[plot])
    data = _build_matrix_data(context, system, inputs.playlist)
    return Section(
        plots=[plot_confusion_matrix(context, system)],
        fragments=[Fragment("errors", "confusion.html", data)],
    )


def build_confused_pair_section(inputs: SectionInput) -> Section:
    """Name the two classes with the most errors between them, in both directions."""
    if not inputs.system:
        return Section()
    errors = compute_confusion_matrix(inputs.context, inputs.system)
    np.fill_diagonal(errors, 0)
    pair_errors = np.where(errors >= errors.T, errors + errors.T, 0)
    true, predicted = np.unravel_index(pair_errors.argmax(), errors.shape)
    count, reverse_count = int(errors[true, predicted]), int(errors[predicted, true])
    if not count:
        return Section()
    first, second = inputs.context.classes[true], inputs.context.classes[predicted]
    text = (
        f"The most confused pair is {first} and {second}: {format_count(count, 'clip')} of {first}"
        f" {'is' if count == 1 else 'are'} predicted as {second}, and {reverse_count or 'none'}"
        " the other way."
    )
    return Section(advice=[Advice("Errors", text, is_essential=False)])


def build_hard_clips_section(inputs: SectionInput) -> Section:
    """List the first clips that every system gets wrong, for players.js."""
    context = inputs.context
    rows, predicted, vote_counts = (
        values[:MAX_HARD_CLIPS].tolist() for values in find_common_errors(context)
    )
    if not rows:
        return Section()
    clips = inputs.playlist.add_clips(context.row_clips[rows], ERROR_SPECTROGRAM_COUNT)
    system_count = len(context.ranking)
    items = [
        {
            "clip": clip,
            "remark": f"Predicted as {context.classes[label]} by {count} of {system_count}.",
        }
        for clip, label, count in zip(clips, predicted, vote_counts, strict=True)
    ]
    return Section(fragments=[Fragment("errors_end", "hard_clips.html", items)])


def _build_matrix_data(
    context: ReportContext, default_system: str, playlist: Playlist
) -> dict[str, Any]:
    """Return the data of matrix.js. A cell is [true, predicted, count, example clips]."""
    matrices = {
        system: compute_confusion_matrix(context, system)
        for system in (default_system, *context.ranking)
    }
    shown = select_shown_classes(matrices[default_system])
    sizes = np.concatenate([matrix[np.ix_(shown, shown)].ravel() for matrix in matrices.values()])
    cell_limit = MAX_CLIPS_PER_CELL
    if len(context.labels) > MAX_LISTED_CLIPS:
        while cell_limit > 1 and np.minimum(sizes, cell_limit).sum() > MAX_LISTED_CLIPS:
            cell_limit = cell_limit * 3 // 4
    # One shuffle for all systems spreads the examples over groups, and lets systems share them.
    shuffled = np.random.default_rng(0).permutation(len(context.labels))
    cells: dict[str, list[Any]] = {system: [] for system in matrices}
    for system, matrix in matrices.items():
        by_cell = np.argsort(compute_cell_indices(context, system)[shuffled], kind="stable")
        clips = context.row_clips[shuffled[by_cell]]
        offsets = matrix.cumsum().reshape(matrix.shape) - matrix
        nonzero = shown[np.argwhere(matrix[np.ix_(shown, shown)])].tolist()
        correct_spectrograms = CORRECT_SPECTROGRAM_COUNT if system == default_system else 0
        for true, predicted in sorted(nonzero, key=lambda cell: -matrix[*cell]):
            offset, count = offsets[true, predicted], int(matrix[true, predicted])
            examples = playlist.add_clips(
                clips[offset : offset + min(count, cell_limit)],
                correct_spectrograms if true == predicted else ERROR_SPECTROGRAM_COUNT,
            )
            cells[system].append([true, predicted, count, examples])
    return {
        "classes": context.classes,
        "labels": truncate_names(context.classes),
        "sizes": context.class_sizes.tolist(),
        "shown": shown.tolist(),
        "systems": cells,
    }
