"""Synthetic clips whose groups can be heard."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from support.helpers import RATE, synthesize_tone, write_table

SPEAKERS = ["ann", "bob", "cleo", "dev", "eve", "finn", "gus"]


def write_grouped_clips(rows, name):
    """Clips of (class, source, take), with a different random filter for each source."""
    rng, table = np.random.default_rng(0), []
    filters = {source: rng.normal(0, 6, 25) for source in dict.fromkeys(row[1] for row in rows)}
    for label, source, take in (rows[index] for index in rng.permutation(len(rows))):
        spectrum = np.fft.rfft(synthesize_tone(label, rng, level=0.02))
        gains = np.interp(np.linspace(0, 24, len(spectrum)), range(25), filters[source])
        file = name.format(label=f"c{label}", source=source, take=take, index=len(table)) + ".wav"
        Path("data", file).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(f"data/{file}", 0.2 * np.fft.irfft(spectrum * 10 ** (gains / 20)), RATE)
        table.append((file, f"c{label}", source, take))
    return pd.DataFrame(table, columns=["filename", "label", "source", "take"])


def write_speakers(name="{index}", speakers=SPEAKERS):
    return write_grouped_clips([*product(range(3), speakers, range(6))], name)


def write_segmented_recordings(name="{index}", sources=12):
    rows = product(range(3), range(sources), range(4))
    return write_grouped_clips(
        [(label, 100 * label + index, take) for label, index, take in rows], name
    )


def append_rows(clips, *names, label="bus", fold="2"):
    rows = [(name, label, fold, f"new-{name}") for name in names]
    return write_table(pd.concat([clips, pd.DataFrame(rows, columns=clips.columns)]))
