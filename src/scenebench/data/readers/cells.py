"""Parse and normalise the text of table cells."""

import math
import posixpath
import re
import unicodedata
from collections.abc import Callable

import pandas as pd

from scenebench.base.spreadsheets import unescape_formula

TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+[.,]?\d*(?:[eE][-+]?\d{1,2})?|[.,]\d+)")
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
# A formula error such as #N/A in any locale, or the #### of a column that is too narrow.
SPREADSHEET_ERROR = re.compile(r"\s*#(N/[ABD]|NV|\u041d/\u0414|[^\s#]+[!?]|#{3,})\s*")
INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
# The repr of a Python or NumPy collection of strings or of integers.
STRING_LIST = re.compile(r"(?s)[\[{(](np\.str_\()?['\"].*['\"]\)?,?[]})]|\[]|\(\)|set\(\)")
INTEGER_LIST = re.compile(r"\[[-\d,\s]+]|\{[-\d,\s]+}|\(-?\d+,[-\d,\s]*\)")
NUMPY_INTEGER = re.compile(r"np\.u?int\d+\((-?\d+)\)")


def normalize_filename(cell: str) -> str:
    name = unescape_formula(cell.strip()).replace("\\", "/")
    return posixpath.normpath(name) if "./" in name or "//" in name else name


def normalize_text(cell: str) -> str:
    """Return the NFC form, without invisible characters."""
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFC", INVISIBLE_CHARACTERS.sub("", cell))


def normalize_label(cell: str) -> str:
    """Also remove the apostrophe with which scenebench's CSV files escape a leading `=`."""
    return unescape_formula(normalize_text(cell))


def is_integer_list(cell: str) -> bool:
    return bool(INTEGER_LIST.fullmatch(NUMPY_INTEGER.sub(r"\1", cell)))


def parse_label_list(cell: str) -> list[str]:
    """Parse `a, b`, `a;b`, `a|b`, or the repr of a Python or NumPy collection."""
    text = normalize_text(cell).strip()
    if is_integer_list(text):
        return re.findall(r"-?\d+", NUMPY_INTEGER.sub(r"\1", text))
    if match := re.fullmatch(r"[\[{](.*)[]}]|(?:set)?\((|['\"].*|np\.str_.*)\)", text, re.DOTALL):
        text = match[1] or match[2] or ""
        if quoted := re.findall(r"""(['"])(.*?)\1""", text):
            return [name.strip() for _, name in quoted if name.strip()]
    return [name.strip() for name in re.split("[,;|\n]", text) if name.strip()]


def normalize_case(text: str) -> str:
    """Return a comparison key that ignores case and Unicode composition."""
    return normalize_text(text).casefold()


def normalize_identifier(cell: str) -> str:
    """Remove the `.0` that spreadsheets and pandas append to integers."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", normalize_text(cell).strip())


def compute_recording_key(name: str) -> str:
    """Return a key that is equal for `Site 1`, `site_01` and `site1`, but not `1-11` and `11-1`."""
    spaced = re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"(?<!\d) | (?!\d)|(?<![\d.])0+(?=\d)", "", spaced) or name


def normalize_fold(cell: str) -> str:
    """Map `1`, `01`, `1.0` and `Fold 1` to `1`."""
    name = normalize_text(cell).strip().lower()
    match = re.fullmatch(r"(?:fold[\s_#-]*)?0*(\d+)(?:[.,]0+)?", name)
    return match[1] if match else name


def parse_seconds(cell: str) -> float:
    """Parse `1.5`, `1,5` or `0:01.5`. Return NaN for an empty cell, and -1 for an invalid one."""
    if not cell.strip():
        return math.nan
    if not (match := TIME.fullmatch(cell.strip())):
        return -1
    hours, minutes, seconds = match.groups("0")
    return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))


def find_ambiguous_times(times: pd.Series) -> pd.Series:
    """Select times like `1,234` that may have a thousands separator, judging by the others."""
    times = times.str.strip()
    may_be_grouped = times.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
    has_comma = times.str.contains(",", regex=False)
    has_point = times.str.contains(".", regex=False)
    is_comma_decimal = (has_comma & ~may_be_grouped).any()
    return times[may_be_grouped & (has_point if is_comma_decimal else has_comma)]


def map_unique(column: pd.Series, function: Callable[[str], object]) -> pd.Series:
    """Like `column.map`, but call `function` once per distinct value."""
    return column.map({cell: function(cell) for cell in column.unique()})
