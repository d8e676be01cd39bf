"""SPRSound's timed events: train on its training set, and evaluate on its new patients.

python benchmarks/sprsound_events.py BioCAS2022 OUTPUT [--files 150] [--folds 2] [--cores 1]

The evaluation scores are counted again from the submission files by `plain_events`.
"""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml
from plain_events import compute_metrics

SUBSETS = {
    "train": ("train2022_json", "train2022_wav"),
    "test": ("test2022_json/inter_test_json", "test2022_wav"),
}
SYSTEMS = {
    "ridge": {"features": ["texture"], "model": "ridge"},
    "frames": {"features": ["spectrogram"], "model": "frame_cnn", "params": {"max_epochs": 12}},
}


def write_subset(source, output_directory, name, file_count):
    """Link a random sample of the files that have events. Those of poor quality have none."""
    json_directory, audio_directory = (source / part for part in SUBSETS[name])
    events_by_stem = {
        path.stem: events
        for path in sorted(json_directory.glob("*.json"))
        if (events := json.loads(path.read_text())["event_annotation"])
    }
    stems = random.Random(0).sample(list(events_by_stem), len(events_by_stem))[:file_count]
    (output_directory / name).mkdir(parents=True, exist_ok=True)
    rows = []
    for stem in sorted(stems):
        if not (link := output_directory / name / f"{stem}.wav").exists():
            link.symlink_to(audio_directory.resolve() / link.name)
        rows += [
            (link.name, event["type"], int(event["start"]) / 1000, int(event["end"]) / 1000)
            for event in events_by_stem[stem]
        ]
    table = pd.DataFrame(rows, columns=["filename", "label", "start", "end"])
    table.to_csv(output_directory / f"{name}.csv", index=False)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--files", type=int, help="per subset; all by default")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--cores", default="all")
    arguments = parser.parse_args()
    output_directory = arguments.output
    _, annotated = (
        write_subset(arguments.source, output_directory, name, arguments.files) for name in SUBSETS
    )
    config = {
        "dataset": "train",
        "annotations": "train.csv",
        "evaluation": "test",
        "evaluation_annotations": "test.csv",
        "recording_pattern": "^([^_]+)_",
        "folds": arguments.folds,
        "features": {"spectrogram": {"base": "logmel", "bands": 64, "floor": -14}},
        "studies": {"events": {"systems": SYSTEMS}},
    }
    (output_directory / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    command = [sys.executable, "-m", "scenebench", "run", "--cores", arguments.cores]
    subprocess.run(command, cwd=output_directory, check=True)

    results = output_directory / "results/train/events"
    scores = pd.read_csv(results / "scores.csv").iloc[0]
    classes = set(pd.read_csv(results / "tables/detections_by_class.csv").Class)
    annotated = [event for event in annotated if event[1] in classes]
    print(pd.read_csv(results / "tables/evaluation.csv").T)
    for system in SYSTEMS:
        table = pd.read_csv(results / f"evaluation/{system}.output.csv", sep="\t")
        detected = table[["filename", "event_label", "onset", "offset"]].itertuples(False, None)
        counted = compute_metrics(
            annotated, list(detected), scores.onset_tolerance, scores.segment_seconds
        )
        print(system, {name: round(value, 4) for name, value in counted.items()})


if __name__ == "__main__":
    main()
