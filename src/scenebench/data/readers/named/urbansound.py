"""UrbanSound8K."""

from pathlib import Path

import pandas as pd

from scenebench.data.readers.clip_table import read_clip_table
from scenebench.data.readers.options import Columns


def read_rows(name: str, root: Path) -> pd.DataFrame:
    # `start` and `end` are omitted: they refer to the source from which the clip was cut.
    clips = read_clip_table(root / "metadata" / "UrbanSound8K.csv", Columns(recording="fsID"))
    names = "audio/fold" + clips.fold + "/" + clips.filename
    return clips[["label", "recording", "fold", "row", "by:salience"]].assign(filename=names)
