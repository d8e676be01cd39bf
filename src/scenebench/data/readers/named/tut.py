"""TUT Acoustic Scenes: the development sets, and their evaluation sets."""

import re
from pathlib import Path

import pandas as pd

from scenebench.data.readers.named.fold_lists import add_fold_roles, read_tsv_rows

FOLDS = range(1, 5)
RECORDING = re.compile(r"([^/_]+)_[^/]*$")


def read_rows(name: str, root: Path) -> pd.DataFrame:
    return (
        _read_evaluation_set(root / "evaluation_setup")
        if name.endswith("-eval")
        else _read_development_set(root)
    )


def _read_development_set(root: Path) -> pd.DataFrame:
    clips = pd.DataFrame(
        [line[:2] for line in read_tsv_rows(root / "meta.txt")], columns=["filename", "label"]
    )
    clips["recording"] = clips.filename.map(_parse_recording)
    return add_fold_roles(clips, {n: f"{root}/evaluation_setup/fold{n}_{{}}.txt" for n in FOLDS})


def _read_evaluation_set(setup: Path) -> pd.DataFrame:
    if not (setup / "evaluate.txt").exists():
        return pd.DataFrame({"filename": [line[0] for line in read_tsv_rows(setup / "test.txt")]})
    lines = read_tsv_rows(setup / "evaluate.txt")
    pairs = (
        read_tsv_rows(setup / "map.txt")
        if (setup / "map.txt").exists()
        else [line[::2] for line in lines]
    )
    # map.txt pairs anonymised and original names, in either column order.
    originals = {pair[0]: pair[-1] for pair in pairs} | {pair[-1]: pair[0] for pair in pairs}
    rows = [(name, label, _parse_recording(originals.get(name, ""))) for name, label, *_ in lines]
    return pd.DataFrame(rows, columns=["filename", "label", "recording"])


def _parse_recording(name: str) -> str:
    match = RECORDING.search(name)
    return match[1] if match else ""
