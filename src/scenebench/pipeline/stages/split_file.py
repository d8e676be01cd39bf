"""Reading the output of the rule `split`, without importing the audit's code into a cache key."""

import numpy as np

from scenebench.base import arrays
from scenebench.data.splits import VALUE_NAMES, Splits


def load_splits(path: str) -> Splits:
    return Splits.load_values(arrays.load_npz(path, *VALUE_NAMES))


def load_clip_column(path: str, name: str) -> np.ndarray:
    """Return `shard`, `clipped` or `zeros`, of shape (clips,). The last two are sorted by shard."""
    return arrays.load_npz(path, name)[name]
