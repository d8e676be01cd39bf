"""The confusion matrix as a figure."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from scenebench.report.confusion import compute_confusion_matrix, select_shown_classes
from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import Plot, create_figure
from scenebench.report.formatting import truncate_names

ERROR_COLOURMAP = LinearSegmentedColormap.from_list("errors", ["#fddcbf", "#b84500"])
MAX_ANNOTATED_CLASSES = 20


def plot_confusion_matrix(context: ReportContext, system: str) -> Plot:
    matrix = compute_confusion_matrix(context, system)
    shown = select_shown_classes(matrix)
    counts = matrix[np.ix_(shown, shown)]
    percentages = 100 * counts / np.maximum(1, context.class_sizes[shown, None])
    is_diagonal = np.eye(len(shown), dtype=bool)
    max_error = percentages[~is_diagonal].max() or 1
    figure = create_figure(6.4)
    axes = figure.subplots()
    correct = np.ma.array(percentages, mask=~is_diagonal)
    axes.imshow(correct, "Blues", vmin=0, vmax=300, interpolation="none")
    errors = np.ma.array(percentages, mask=is_diagonal | (counts == 0))
    image = axes.imshow(errors, ERROR_COLOURMAP, vmin=0, vmax=max_error, interpolation="none")
    figure.colorbar(image, label="Errors (% of the true class)", shrink=0.6)
    names = truncate_names([context.classes[index] for index in shown])
    ticks, font_size = range(len(shown)), min(9, 280 / len(shown))
    axes.set_xticks(ticks, names, rotation=60, ha="right", rotation_mode="anchor", size=font_size)
    axes.set_yticks(ticks, names, size=font_size)
    axes.set(xlabel="Predicted", ylabel="True")
    for row, column in np.argwhere(counts) if len(shown) <= MAX_ANNOTATED_CLASSES else []:
        is_dark = row != column and percentages[row, column] > 0.7 * max_error
        colour = "white" if is_dark else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", c=colour, size=7.5)
    return Plot("confusion", f"Confusion matrix of {system}", figure)
