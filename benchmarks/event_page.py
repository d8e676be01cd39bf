"""The report for timed events, on imported detections, so that nothing is trained."""

from pathlib import Path

import numpy as np
import pandas as pd
from long_recordings import write_recordings
from measure import create_project, measure_scenebench

CLASS_COUNT, CALLS_PER_MINUTE = 87, 100


def benchmark_event_page(minutes_per_file=(1, 10)):
    """A detector's report with 87 classes, many of whose calls are missed or mistimed."""
    for minutes in minutes_per_file:
        name = f"page{minutes}"
        annotations = write_recordings(name, 6, minutes, 16_000, CLASS_COUNT, CALLS_PER_MINUTE)
        calls = pd.read_csv(annotations)
        # The audit drops a class that occurs in too few files, so none of those is predicted.
        is_common = calls.groupby("label").filename.transform("nunique") > 2
        detected = calls.assign(start=calls.start.round())[is_common]
        windows = pd.MultiIndex.from_product(
            [calls.filename.unique(), np.arange(60.0 * minutes)], names=["filename", "start"]
        )
        labels = detected.groupby(["filename", "start"]).label.first()
        table = labels.reindex(windows, fill_value="").reset_index(name="predicted")
        table.assign(end=table.start + 1).to_csv(path := Path(f"{name}-windows.csv"), index=False)
        systems = {"imported": {"model": "imported", "params": {"table": str(path.resolve())}}}
        project = create_project(
            name, systems, annotations=annotations, clip_seconds=1, onset_tolerance=0.35
        )
        measurement = measure_scenebench("run", cwd=project)
        megabytes = [
            (project / "results" / file).stat().st_size / 1e6
            for file in ("b/s/report.html", "cache/excerpts/b/s.flac")
        ]
        print(
            f"{6 * minutes} min, {len(calls):,} calls: {measurement}; the page has"
            f" {megabytes[0]:.1f} MB and its audio {megabytes[1]:.1f} MB"
        )
