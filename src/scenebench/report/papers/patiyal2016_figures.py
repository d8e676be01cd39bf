"""Patiyal and Rajan's Figures 1 to 6, from this run's audio and filter banks."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from scenebench.data.audio import AudioError, resample
from scenebench.features.chroma import Chroma
from scenebench.features.dsp import filter_banks
from scenebench.features.mfcc import Mfcc
from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import (
    BLUE,
    GREY,
    Plot,
    create_figure,
    create_placeholder,
    draw_arrow,
    draw_flowchart_row,
)
from scenebench.report.formatting import truncate_name
from scenebench.report.playlist import read_preview

PAPER_SAMPLE_RATE = 44_100  # for the filter banks of a study without audio
PITCHES = ["C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B"]


def build_figures(context: ReportContext, audio_directory: str) -> list[Plot]:
    sample_rate, settings = context.dataset_info.rate or PAPER_SAMPLE_RATE, Mfcc()
    window_length, _, fft_size = settings.get_frame_sizes(sample_rate)
    example = _select_example(context, audio_directory)
    return [
        _plot_features("figure1", "Figure 1. MFCCs", example, sample_rate),
        _plot_filter_bank(
            "figure2",
            "Figure 2. The mel filter bank",
            filter_banks.get_mel_bank,
            sample_rate,
            fft_size,
        ),
        _plot_filter_bank(
            "figure3",
            "Figure 3. The linear filter bank",
            filter_banks.get_linear_bank,
            sample_rate,
            window_length,
        ),
        _plot_filter_bank(
            "figure4",
            "Figure 4. The anti-mel filter bank",
            filter_banks.get_antimel_bank,
            sample_rate,
            window_length,
        ),
        _plot_features("figure5", "Figure 5. Chroma", example, sample_rate),
        _plot_procedure(),
    ]


def _select_example(context: ReportContext, audio_directory: str) -> tuple[str, np.ndarray] | None:
    """Of the first ten clips, return the title and samples of the one with the fewest zeros."""
    examples = []
    for row in context.clips.head(10).itertuples():
        with suppress(AudioError):
            label = context.classes[context.labels[row.Index]]
            examples.append(
                (
                    f"{truncate_name(row.filename, 50)} ({truncate_name(label)})",
                    resample(
                        *read_preview(row, audio_directory, context.dataset_info.channel, 30),
                        context.dataset_info.rate,
                    ),
                )
            )
    return max(
        examples, key=lambda example: round(float(np.mean(example[1] != 0)), 1), default=None
    )


def _plot_features(
    name: str, title: str, example: tuple[str, np.ndarray] | None, sample_rate: int
) -> Plot:
    if not example:
        return create_placeholder(name, title, "The audio cannot be read.")
    (clip_title, signal), figure = example, create_figure(3)
    axes, seconds = figure.subplots(), len(signal) / sample_rate
    if name == "figure1":
        # The first coefficient is the level, which would dominate the colour scale.
        values = Mfcc(delta_width=0).compute(signal, sample_rate)[:, 1:]
        first_index = 1
        colour_label = "Value"
        axes.set(ylabel="Coefficient (0 left out)", yticks=range(1, 20, 3))
    else:
        values = Chroma(delta_width=0).compute(signal, sample_rate)
        first_index = 0
        colour_label = "Relative energy"
        axes.set(ylabel="Pitch class", yticks=range(12), yticklabels=PITCHES)
    extent = (0, seconds, first_index - 0.5, first_index + values.shape[1] - 0.5)
    image = axes.imshow(
        values.T, "cividis", aspect="auto", origin="lower", extent=extent, interpolation="none"
    )
    figure.colorbar(image, label=colour_label)
    axes.set(xlabel="Time (s)", title=clip_title)
    return Plot(name, title, figure)


def _plot_filter_bank(
    name: str,
    title: str,
    build_bank: Callable[[int, int, int], np.ndarray],
    sample_rate: int,
    fft_size: int,
) -> Plot:
    figure, frequencies = create_figure(2.4), np.fft.rfftfreq(fft_size, 1 / sample_rate)
    axes = figure.subplots()
    for index, weights in enumerate(build_bank(sample_rate, fft_size, Mfcc().bands).T):
        is_in_band = np.convolve(weights > 0, [1, 1, 1], "same") > 0
        axes.plot(
            frequencies[is_in_band] / 1000,
            weights[is_in_band],
            color=GREY if index % 2 else BLUE,
            lw=0.8,
        )
    axes.set(
        xlabel="Frequency (kHz)", ylabel="Weight", xlim=(0, sample_rate / 2000), ylim=(0, None)
    )
    return Plot(name, title, figure)


def _plot_procedure() -> Plot:
    figure, settings = create_figure(3), Mfcc()
    axes = figure.subplots()
    framing = f"Frames, one every {settings.hop_ms:g} ms"
    draw_flowchart_row(
        axes,
        ["Training clips", framing, "Features, normalised", "Train a GMM per class, or a DNN"],
        1,
        range(3, 4),
    )
    draw_flowchart_row(
        axes,
        [
            "Test clip",
            framing,
            "Features, normalised",
            "Log score of each frame",
            "Class with the largest sum",
        ],
        0,
        range(3, 4),
    )
    for column, label in ((2, "statistics"), (3, "model")):
        draw_arrow(axes, (column, 0.68), (column, 0.32))
        axes.text(column + 0.04, 0.5, label, va="center", fontsize=8, color=GREY)
    axes.set_ylim(-0.4, 1.4)
    return Plot("figure6", "Figure 6. Training and testing", figure)
