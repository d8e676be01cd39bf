"""Escaping CSV cells that a spreadsheet would evaluate as formulas."""

import re

FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?$)\s*[-+=@]|[\t\r]")


def escape_formula(cell: object) -> object:
    """Prefix a formula-like string with an apostrophe, which marks it as text."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that escapes a formula-like string."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell
