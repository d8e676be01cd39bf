"""The time of a regression study, through the command and through Python."""

import sys

import inputs
import numpy as np
import pandas as pd
from measure import create_project, measure_command, measure_scenebench

COMPARE = "import scenebench, sys; scenebench.compare(sys.argv[1], target='regression')"


def benchmark_regression(clip_counts=(120, 1200)):
    """`baselines` on numeric labels, from a cold cache to the report."""
    for clip_count in clip_counts:
        path = inputs.write_dataset(f"regression{clip_count}", clip_count, 1, rate=8000)
        table = pd.read_csv(path)
        noise = np.random.default_rng(0).normal(0, 30, clip_count)
        table.assign(label=100 * pd.factorize(table.label)[0] + noise).to_csv(path, index=False)
        settings = {"target": "regression", "run": ["baselines"]}
        command = measure_scenebench("run", cwd=create_project(path, **settings))
        python = measure_command(
            sys.executable, "-c", COMPARE, path.resolve(), cwd=create_project(path)
        )
        print(f"{clip_count:,} clips: command {command}; Python {python}")
