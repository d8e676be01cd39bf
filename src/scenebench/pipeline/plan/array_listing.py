"""The shape and digest of each array in a directory or table, read only after a change."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scenebench.data.precomputed import arrays
from scenebench.features.precomputed import Precomputed
from scenebench.pipeline.cache.file_metadata_cache import map_with_stat_cache
from scenebench.pipeline.cache.source_hash import SourceHasher


class ArrayInfo(NamedTuple):
    location: str
    digest: str
    shape: Sequence[int]
    error: str  # '' if the array can be loaded


class ArrayListing(NamedTuple):
    columns: list[str] | None  # a table's feature columns
    infos: dict[str, ArrayInfo]  # by array name


def list_arrays(feature: Precomputed, path: str, hasher: SourceHasher) -> ArrayListing:
    code_key = hasher.hash_modules([arrays.__name__]).key
    cache_name = f"arrays {get_listing_key(feature, path)} {code_key}"
    if os.path.isfile(path):
        ((columns, rows),) = map_with_stat_cache(cache_name, [path], partial(_probe_table, feature))
    else:
        names = arrays.open_array_source(path).names
        paths = [os.path.join(path, name) for name in names]
        probed = map_with_stat_cache(cache_name, paths, _probe_file)
        columns, rows = None, dict(zip(names, probed, strict=True))
    return ArrayListing(columns, {name: ArrayInfo(*row) for name, row in rows.items() if row})


def get_listing_key(feature: Precomputed, path: str) -> str:
    """Cover the settings that change how `path` is read."""
    if os.path.isdir(path):
        return path
    return repr((path, feature.encoding, feature.columns or ("except", *feature.ignore)))


def _probe_array(location: str, load: Callable[[], np.ndarray]) -> ArrayInfo:
    try:
        array = load()
    except arrays.ArrayError as error:
        return ArrayInfo(location, "", (), error.reason)
    return ArrayInfo(location, arrays.hash_array(array), array.shape, "")


def _probe_file(path: str) -> ArrayInfo:
    return _probe_array(path, partial(arrays.load_array_file, path))


def _probe_table(feature: Precomputed, path: str) -> list[Any]:
    table: Any = feature.open_source(path)
    infos = {
        name: _probe_array(table.format_location(name), partial(table.load_array, name))
        for name in table.names
    }
    return [table.columns, infos]
