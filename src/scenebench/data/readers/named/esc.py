"""ESC-50, and its subset ESC-10."""

from pathlib import Path

import pandas as pd

from scenebench.data.readers.clip_table import read_clip_table
from scenebench.data.readers.options import Columns


def read_rows(name: str, root: Path) -> pd.DataFrame:
    clips = read_clip_table(root / "meta" / "esc50.csv", Columns())
    if name == "esc10":
        clips = clips[clips["by:esc10"].str.lower() == "true"]
    return clips[["label", "recording", "fold", "row"]].assign(filename="audio/" + clips.filename)
