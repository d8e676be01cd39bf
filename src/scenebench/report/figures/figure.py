"""The `Plot` type, and a style that is legible in greyscale and with colour blindness."""

import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from scenebench.base.parallel import map_in_processes

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#666666"
COLOURS = [BLUE, ORANGE, "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9"]  # Okabe and Ito
FIGURE_WIDTH = 7.0  # inches
matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # a label such as $x$ stays text
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": "#e4e4e4",
        "legend.frameon": False,
    }
)


@dataclass
class Plot:
    name: str  # the file stem
    title: str
    figure: Figure
    caption: str = ""
    is_placeholder: bool = False

    def save(self, directory: Path, data_caption: str) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        # Journals ask for TrueType fonts. Embedding one is slow, so a figure has one weight only.
        fonts = matplotlib.rc_context({"pdf.fonttype": 3 if self.is_placeholder else 42})
        self.figure.suptitle(self.title, x=0.01, ha="left", fontsize=11.5)
        self.figure.supxlabel(data_caption, x=0.99, ha="right", fontsize=7.5, color=GREY)
        with fonts, warnings.catch_warnings(action="ignore"):  # missing glyphs
            self.figure.savefig(
                directory / f"{self.name}.png", dpi=160, metadata={"Description": data_caption}
            )
            self.figure.set_layout_engine("none")
            self.figure.savefig(
                directory / f"{self.name}.pdf",
                metadata={"CreationDate": None, "Subject": data_caption},
            )


def save_plots(plots: list[Plot], directory: Path, data_caption: str) -> None:
    """Draw in several processes, since drawing dominates the time of a small report."""
    list(map_in_processes(lambda plot: plot.save(directory, data_caption), plots))


def create_figure(height: float) -> Figure:
    return Figure((FIGURE_WIDTH, height), layout="constrained")


def create_panels(
    count: int, column_count: int, height: float, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    column_count = min(column_count, count)
    row_count = -(-count // column_count)
    figure = create_figure(0.6 + height * row_count)
    axes = list(figure.subplots(row_count, column_count, squeeze=False, **sharing).flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def create_placeholder(name: str, title: str, reason: str) -> Plot:
    figure = create_figure(1.2)
    figure.text(0.5, 0.5, reason, ha="center", va="center", color=GREY)
    return Plot(name, title, figure, is_placeholder=True)


def cycle_markers() -> Iterator[tuple[str, str]]:
    """Yield (colour, marker) pairs that differ in shape as well as in colour."""
    return zip(cycle(COLOURS), cycle("os^Dv<>PX*"))


def cycle_line_styles() -> Iterator[dict[str, Any]]:
    """Yield line styles that differ in their dashes as well as in colour."""
    for colour, dashes in zip(cycle(COLOURS), cycle(["-", "--", "-."])):
        yield {"color": colour, "linestyle": dashes, "linewidth": 1.4}


def draw_flowchart_row(axes: Axes, steps: list[str], y: float, shaded: range = range(0)) -> None:
    """Draw boxes joined by arrows. Box n is centred on (n, y)."""
    for index, step in enumerate(steps):
        fill = "#dcebf5" if index in shaded else "white"
        axes.add_patch(
            FancyBboxPatch((index - 0.38, y - 0.3), 0.76, 0.6, "round,pad=0.02", fc=fill, ec=BLUE)
        )
        text = "\n".join(
            textwrap.fill(line, min(14, 75 // len(steps))) for line in step.splitlines()
        )
        axes.text(index, y, text, ha="center", va="center", fontsize=8)
        if index:
            draw_arrow(axes, (index - 0.6, y), (index - 0.4, y))
    axes.set_xlim(-0.5, len(steps) - 0.5)
    axes.set_axis_off()


def draw_arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    axes.annotate(
        "", end, start, arrowprops={"arrowstyle": "->", "color": GREY, "shrinkA": 0, "shrinkB": 0}
    )
