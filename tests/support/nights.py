"""Synthetic field recordings with timed calls. The format 2 fixtures depend on these samples."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from support.helpers import RATE

CALL_PITCHES = {"owl": 500, "wren": 2900, "frog": 1200}  # Hz
CALL_SECONDS = 0.6


def write_night(path, seed, seconds=40):
    """Write tones in noise, some of them simultaneous, and return their event table."""
    rng, rows = np.random.default_rng(seed), []
    signal, time = rng.normal(0, 0.02, seconds * RATE), np.arange(int(CALL_SECONDS * RATE)) / RATE
    for slot_start in range(1, seconds - 2, 5):
        for label in rng.choice(list(CALL_PITCHES), rng.integers(1, 3), replace=False):
            onset = int((slot_start + rng.uniform(0, 1)) * RATE)
            call = rng.uniform(0.01, 0.1) * np.sin(2 * np.pi * CALL_PITCHES[label] * time)
            signal[onset : onset + len(time)] += call
            rows.append((Path(path).name, onset / RATE, onset / RATE + CALL_SECONDS, label))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, signal, RATE)
    return pd.DataFrame(rows, columns=["filename", "start", "end", "label"])
