"""Synthetic motors, whose hum has a pitch that is proportional to their speed."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from support.helpers import RATE, write_table


def write_motors(directory="data", motor_count=20, takes=3, seed=0, seconds=0.4):
    """Write clips and meta.csv. Each motor has its own noise level, and one speed in `label`."""
    rng, rows = np.random.default_rng(seed), []
    Path(directory, "audio").mkdir(parents=True)
    time = np.arange(round(seconds * RATE)) / RATE
    for motor in rng.permutation(motor_count):
        speed, noise_level = round(rng.uniform(1000, 2000), 1), rng.uniform(0.02, 0.04)
        for take in range(takes):
            pitch = speed / 10 * rng.uniform(0.99, 1.01)
            phases = 2 * np.pi * pitch * time[:, None] + rng.uniform(0, 7, 12) / np.arange(1, 13)
            hum = np.sin(phases * np.arange(1, 13)).mean(axis=1) * speed / 4000
            name = f"audio/m{seed}x{motor}_{take}.wav"
            soundfile.write(Path(directory, name), hum + rng.normal(0, noise_level, len(hum)), RATE)
            rows.append((name, speed, f"m{seed}x{motor}"))
    table = pd.DataFrame(rows, columns=["filename", "label", "recording"])
    return write_table(table, Path(directory, "meta.csv"))
