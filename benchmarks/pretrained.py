"""Pretrained encoders, frozen and fine-tuned. Both sections download their weights once."""

import sys

import inputs
import numpy as np
import pandas as pd
from measure import BENCHMARK_DIRECTORY, create_project, measure_command, measure_scenebench

from scenebench.base import machine

EPOCHS = 2


def benchmark_encoders():
    """Embeddings of 5 s clips, against a plain transformers loop; processor time on one thread."""
    directory = inputs.write_dataset("encoders", 12, 5).parent / "audio0"
    lines = measure_command(
        sys.executable, BENCHMARK_DIRECTORY / "encoders.py", directory
    ).text.splitlines()
    print(*(line for line in lines if line.startswith("ms per clip")), sep="\n")


def benchmark_finetuning():
    """Whisper tiny, for two epochs on 48 clips of 5 s, from audio to scores; wall time."""
    rows = pd.read_csv(
        table := inputs.write_dataset("finetuning", 64, 5, classes=4, per_recording=2)
    )
    rows["split"] = np.where(rows.pop("fold") == 1, "test", "train")
    rows.to_csv(table, index=False)
    tuned = {"features": ["whisper-tiny"], "model": "finetune", "params": {"max_epochs": EPOCHS}}
    directory = create_project(table, {"tuned": tuned}, threads=machine.count_cores())
    measure_scenebench("run", "--until", "weights", cwd=directory)
    optimized = measure_scenebench("run", "--until", "score", cwd=directory)
    plain = measure_command(
        sys.executable, BENCHMARK_DIRECTORY / "plain_finetune.py", table, EPOCHS
    )
    print(f"{plain.seconds / optimized.seconds:.1f}x; {optimized} against {plain}")
