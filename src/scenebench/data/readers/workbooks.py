"""Read a workbook's sheets as the text that a spreadsheet program displays."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError

from scenebench.base.errors import InputError

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
UNCALCULATED = "#UNCALCULATED!"
# Captures a formula cell's column, row, attributes and cached value; calamine hides formulas.
FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)>\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*))?'
)


def read_workbook(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield each sheet's name and rows. A merged cell's value is repeated in all its rows."""
    try:
        book = CalamineWorkbook.from_path(path)
        uncalculated = (
            _find_uncalculated_cells(path) if path.suffix.lower() in (".xlsx", ".xlsm") else {}
        )
        if path.suffix.lower() == ".ods":
            _reject_merged_ods_rows(path)
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name)
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            rows = [[_format_cell(cell) for cell in row] for row in cells]
            for row, column in uncalculated.get(name, []):
                if row < len(rows):
                    rows[row] += [""] * (column + 1 - len(rows[row]))
                    rows[row][column] = UNCALCULATED
            for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
                for merged_row in rows[top + 1 : bottom + 1]:
                    merged_row[column : column + 1] = rows[top][column : column + 1]
            yield name, rows
    except (CalamineError, OSError, KeyError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"{path} is not a readable workbook: {error}") from None


def _format_cell(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _find_uncalculated_cells(path: Path) -> dict[str, list[tuple[int, int]]]:
    """Return, per sheet, the (row, column) of formulas without a cached result."""
    with zipfile.ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet_paths = {
            relationship.get("Id"): re.sub("^/?(xl/)?", "xl/", relationship.attrib["Target"])
            for relationship in relationships
        }
        # Some writers store 0 for every formula, and request recalculation on load.
        is_zero_a_placeholder = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        cells_by_sheet = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            sheet_id = next(value for key, value in sheet.items() if key.endswith("}id"))
            cells_by_sheet[sheet.attrib["name"]] = [
                (int(row) - 1, _parse_column_letters(letters))
                for letters, row, attributes, value in FORMULA.findall(
                    archive.read(sheet_paths[sheet_id])
                )
                if (not value and b't="str"' not in attributes)
                or (value == b"0" and is_zero_a_placeholder)
            ]
    return cells_by_sheet


def _parse_column_letters(letters: bytes) -> int:
    """Convert `A` to 0 and `AA` to 26."""
    digits = [letter - ord("A") + 1 for letter in reversed(letters)]
    return sum(digit * 26**power for power, digit in enumerate(digits)) - 1


def _reject_merged_ods_rows(path: Path) -> None:
    """calamine does not report merged cells in ODS files, so they would be read as empty."""
    with zipfile.ZipFile(path) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError(f"{path} has cells that are merged over rows. Save it as xlsx.")
