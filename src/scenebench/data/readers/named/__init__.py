"""Readers of the named data sets, one module per directory layout."""

import importlib
from pathlib import Path

import pandas as pd

from scenebench.base.errors import InputError
from scenebench.data.catalogue import NAMED_SETS


def read_named_set(name: str, root: Path) -> pd.DataFrame:
    # Imported by name, so that a set's cache key covers only its layout's code.
    layout = importlib.import_module(f"{__name__}.{NAMED_SETS[name].layout}")
    try:
        return layout.read_rows(name, root)
    except FileNotFoundError as error:
        raise InputError(
            f"{root} is not a complete copy of {name}: {error.filename} is missing."
        ) from None
