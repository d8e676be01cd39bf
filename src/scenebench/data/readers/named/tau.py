"""TAU Urban Acoustic Scenes: one official split, with devices and cities."""

from pathlib import Path

import pandas as pd

from scenebench.data.readers.clip_table import read_clip_table
from scenebench.data.readers.named.fold_lists import add_fold_roles
from scenebench.data.readers.options import Columns


def read_rows(name: str, root: Path) -> pd.DataFrame:
    clips = read_clip_table(root / "meta.csv", Columns()).rename(
        columns={"by:source_label": "by:device"}
    )
    clips["by:city"] = clips.recording.str.rpartition("-")[0]
    return add_fold_roles(clips, {1: f"{root}/evaluation_setup/fold1_{{}}.csv"})
