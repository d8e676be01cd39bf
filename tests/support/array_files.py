"""Small data sets of precomputed features."""

from pathlib import Path

import numpy as np
import pandas as pd

from support.helpers import write_table

FRAME_RATE, VALUE_COUNT, CLASSES = 20, 6, ["bus", "park", "tram"]
FRAMES = {"base": "precomputed", "path": "frames", "frame_rate": FRAME_RATE}
VECTORS = {"base": "precomputed", "path": "vectors.csv"}


def generate_frames(label, rng, frame_count):
    """The column at the index of class `label` has a higher mean."""
    frames = rng.standard_normal((frame_count, VALUE_COUNT)).astype(np.float32)
    frames[:, CLASSES.index(label)] += 2
    return frames


def write_arrays(table, frame_counts=(38, 46), seed=0):
    """Add each clip's frames to frames/, and its mean frame to a shuffled vectors.csv."""
    rng, rows = np.random.default_rng(seed), []
    Path("frames").mkdir(exist_ok=True)
    for filename, label in zip(table.filename, table.label, strict=True):
        frames = generate_frames(label, rng, rng.integers(*frame_counts))
        np.save(f"frames/{Path(filename).stem}.npy", frames)
        rows.append({"filename": filename} | {f"v{i}": v for i, v in enumerate(frames.mean(0))})
    existing = [pd.read_csv("vectors.csv")] if Path("vectors.csv").exists() else []
    vectors = pd.concat([*existing, pd.DataFrame(rows)])
    write_table(vectors.sample(frac=1, random_state=seed), "vectors.csv")


def write_array_dataset(path="data/meta.csv", prefix="clip", class_sizes=(10, 8, 6), seed=0):
    """Write a shuffled clip table whose audio does not exist, and its features."""
    labels = np.repeat(CLASSES, class_sizes)
    indices = range(len(labels))
    table = pd.DataFrame(
        {
            "filename": [f"{prefix}{index}.wav" for index in indices],
            "label": labels,
            "recording": [f"{prefix}{index // 2}" for index in indices],
        }
    )
    write_arrays(table, seed=seed)
    Path(path).parent.mkdir(exist_ok=True)
    return write_table(table.sample(frac=1, random_state=seed), path)
