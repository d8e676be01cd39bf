"""A feature table: one row per file, and one numeric column per value."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from scenebench.base import limits
from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.data.precomputed.arrays import MAX_MAGNITUDE, ArrayError
from scenebench.data.readers import cells
from scenebench.data.readers.clip_table import CLIP_HEADERS
from scenebench.data.readers.sheets import Sheet, normalize_header, read_candidate_sheets
from scenebench.data.readers.validation import RECORDING_HEADER

THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")  # ambiguous with a decimal comma
FILENAME_HEADERS = [*map(normalize_header, CLIP_HEADERS["filename"]), "name"]
# Normalised headers that are never features: a numeric label or row number would leak the class.
METADATA_HEADERS = {
    *(normalize_header(header) for headers in CLIP_HEADERS.values() for header in headers),
    *("", "name", "id", "index", "unnamed0", "target", "classid", "labelid"),
    *("frameindex", "frametime"),
}


class FeatureTable:
    """Without `columns`, the values are all columns with a number, except metadata and `ignore`.

    With `columns`, they are those, in that order.
    """

    def __init__(
        self,
        path: Path,
        ignore: Sequence[str] = (),
        columns: Sequence[str] | None = None,
        encoding: str | None = None,
    ) -> None:
        self.path = path
        sheet, header_index, name_index = _find_header(path, encoding)
        rows = enumerate(islice(sheet.rows, header_index, None), header_index + 1)
        header = [cell.strip() for cell in next(rows)[1]]
        indices = _select_columns(path, header, ignore, columns)
        self._row_numbers: list[int] = []
        self.names: list[str] = []
        self._errors: dict[int, str] = {}
        vectors: list[np.ndarray] = []
        for number, row in rows:
            if [cell.strip() for cell in row[:3]] == header[:3] or not any(map(str.strip, row)):
                continue
            if any(map(str.strip, row[len(header) :])):
                self._errors[len(vectors)] = f"ragged: {len(row)} cells for {len(header)} columns"
            row += [""] * (len(header) - len(row))
            self._row_numbers.append(number)
            self.names.append(cells.normalize_filename(_unquote(row[name_index])))
            vectors.append(_parse_numbers([row[index] for index in indices], sheet.name == ","))
            limits.enforce_limit(len(vectors), limits.MAX_CLIPS, f"rows in {path}", "Split it.")
        if not vectors:
            raise InputError(f"{path} has no rows.")
        values = np.stack(vectors)
        is_kept = ~np.isnan(values).all(axis=0) | (columns is not None)
        self.columns = [header[index] for index in np.array(indices, int)[is_kept]]
        self._values = np.ascontiguousarray(values[:, is_kept])
        self._indices = {name: index for index, name in enumerate(self.names)}
        self._validate()

    def _validate(self) -> None:
        if not self.columns:
            raise InputError(f"{self.path} has no numeric column besides its metadata.")
        raise_if_errors(
            f"{self.path} is not a valid feature table:",
            [
                f"the {noun} {name!r} occurs {count} times"
                for noun, names in (("column", self.columns), ("file name", self.names))
                for name, count in Counter(names).items()
                if count > 1
            ],
            "A table has one row per file. Store frames as one .npy file per clip.",
        )

    def load_array(self, name: str) -> np.ndarray:
        index = self._indices[name]
        if index in self._errors:
            raise ArrayError(self.format_location(name), self._errors[index])
        if (is_invalid := ~(np.abs(self._values[index]) < MAX_MAGNITUDE)).any():
            names = format_truncated_list(repr(self.columns[i]) for i in np.flatnonzero(is_invalid))
            raise ArrayError(
                self.format_location(name), f"non-finite: no finite number in the column {names}"
            )
        return self._values[index]

    def format_location(self, name: str) -> str:
        return f"{name} ({self.path}, row {self._row_numbers[self._indices[name]]})"


def _find_header(path: Path, encoding: str | None) -> tuple[Sheet, int, int]:
    """Return the widest parse with a file name column, and that header's row and column indices."""
    matches = []
    for sheet in read_candidate_sheets(path, encoding):
        for row_index, row in enumerate(sheet.first_rows):
            headers = list(map(normalize_header, row))
            if name := next((name for name in FILENAME_HEADERS if name in headers), None):
                matches.append((len(row), (sheet, row_index, headers.index(name))))
                break
    if not matches:
        raise InputError(f"{path}: no header row has the column `filename`.")
    return max(matches, key=lambda match: match[0])[1]


def _select_columns(
    path: Path, header: list[str], ignore: Sequence[str], columns: Sequence[str] | None
) -> list[int]:
    if columns is None:
        excluded = METADATA_HEADERS | set(map(normalize_header, ignore))
        return [
            index
            for index, name in enumerate(map(normalize_header, header))
            if name not in excluded and not RECORDING_HEADER.fullmatch(name)
        ]
    indices = {name: index for index, name in enumerate(header)}
    if missing := [name for name in columns if name not in indices]:
        raise InputError(f"{path} lacks the columns {format_truncated_list(map(repr, missing))}.")
    return [indices[name] for name in columns]


def _unquote(cell: str) -> str:
    """openSMILE writes names in single quotes."""
    cell = cell.strip()
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell


def _parse_numbers(row: list[str], may_group_thousands: bool) -> np.ndarray:
    """Return float32 values, with NaN for each cell that is not a number."""
    with np.errstate(over="ignore"):
        try:
            return np.array(list(map(float, row)), np.float32)
        except ValueError:
            texts = (
                cell
                if may_group_thousands and THOUSANDS.fullmatch(cell)
                else cell.replace(",", ".")
                for cell in row
            )
            return np.array(list(map(_parse_number, texts)), np.float32)


def _parse_number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
