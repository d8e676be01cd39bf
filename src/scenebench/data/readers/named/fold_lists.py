"""Read the tab-separated clip lists that define the folds of the DCASE sets."""

from pathlib import Path

import pandas as pd

from scenebench.base.errors import InputError, format_truncated_list


def read_tsv_rows(path: Path) -> list[list[str]]:
    return [
        line.strip().split("\t")
        for line in path.read_text("utf-8-sig").splitlines()
        if line.strip()
    ]


def add_fold_roles(clips: pd.DataFrame, path_templates: dict[int, str]) -> pd.DataFrame:
    """`path_templates` maps a fold to the path of its lists, with {} for `train` or `evaluate`."""
    for fold, template in path_templates.items():
        train, test = (
            {line[0] for line in read_tsv_rows(Path(template.replace("{}", part)))} - {"filename"}
            for part in ("train", "evaluate")
        )
        if invalid := sorted((train | test) - set(clips.filename) | (train & test)):
            raise InputError(
                f"Fold {fold} lists clips that are not in the set, or in both train and test:"
                f" {format_truncated_list(invalid)}"
            )
        clips[f"role:{fold}"] = [
            "test" if name in test else "train" if name in train else "" for name in clips.filename
        ]
    return clips
