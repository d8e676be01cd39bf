"""CSV output that is safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from scenebench.base.files import write_atomically
from scenebench.base.spreadsheets import escape_formula


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy in which no header or text cell can be evaluated as a formula."""
    escaped = table.rename(columns=escape_formula)
    for index, dtype in enumerate(escaped.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            column = escaped.iloc[:, index]
            cells = column.dropna().unique()
            if replacements := {
                cell: escape_formula(cell) for cell in cells if escape_formula(cell) is not cell
            }:
                escaped.isetitem(index, column.map(replacements).fillna(column))
    return escaped


def write_csv(table: pd.DataFrame, path: Path, float_format: str | None = "%.10g") -> None:
    with write_atomically(path) as temp_path:
        escape_formulas(table).to_csv(
            temp_path, index=False, lineterminator="\n", float_format=float_format
        )
