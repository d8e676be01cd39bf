"""Studies of precomputed features, at two sizes."""

import contextlib
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measure import create_project, measure_scenebench

import scenebench

CLIP_COUNTS, FRAME_COUNT, VALUE_COUNT, CLASS_COUNT = (500, 5000), 50, 128, 5


def write_precomputed_dataset(directory, clip_count):
    """Write clips.csv, a .npy file per clip in frames/, and their means in vectors.csv."""
    rng, labels, means = np.random.default_rng(0), np.arange(clip_count) % CLASS_COUNT, []
    (directory / "frames").mkdir(parents=True)
    for index, label in enumerate(labels):
        frames = rng.standard_normal((FRAME_COUNT, VALUE_COUNT), np.float32)
        frames[:, label] += 0.3
        np.save(directory / "frames" / f"{index}.npy", frames)
        means.append(frames.mean(axis=0))
    clips = pd.DataFrame({"filename": [f"{index}.wav" for index in range(clip_count)]})
    clips.join(pd.DataFrame(means).add_prefix("v")).to_csv(directory / "vectors.csv", index=False)
    clips.assign(label=labels, recording=clips.index // 10).to_csv(
        directory / "clips.csv", index=False
    )


def benchmark_precomputed():
    """From .npy files or a table to a saved model, and predicting from them; wall time."""
    for clip_count in CLIP_COUNTS:
        directory = Path(f"precomputed{clip_count}").resolve()
        write_precomputed_dataset(directory, clip_count)
        for path in (directory / "frames", directory / "vectors.csv"):
            project = create_project(
                directory / "clips.csv",
                {"logistic": {"features": ["given"], "model": "logistic"}},
                features={"given": {"base": "precomputed", "path": str(path)}},
            )
            model = "results/b/s/models/logistic"
            run = measure_scenebench("run", model, "--config", "final=true", cwd=project)
            command = measure_scenebench("predict", model, path, cwd=project)
            with contextlib.chdir(project):
                start_time = time.perf_counter()
                list(scenebench.load(model).label(sorted(path.glob("*.npy")) or path))
                python_seconds = time.perf_counter() - start_time
            print(
                f"{clip_count:,} clips, {path.name}: run {run}; predict {command};"
                f" in Python {python_seconds:.1f} s"
            )
