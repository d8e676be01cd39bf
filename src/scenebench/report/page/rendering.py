"""Template rendering for the report and the audit's page."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from scenebench.base.files import write_atomically
from scenebench.report.tables.table import Table

MAX_EMBEDDED_BYTES = 400_000  # bytes; a larger file is linked, to keep the page small
MAX_UNWRAPPED_LENGTH = 12  # characters of a table's cell
MEDIA_TYPES = {".png": "image/png", ".pdf": "application/pdf", ".csv": "text/csv;charset=utf-8"}
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("scenebench.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["thousands"] = "{:,}".format
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}


def estimate_min_widths(table: Table) -> list[float]:
    """Return the column widths with wrapped cells, in CSS `ch`. Headers have a smaller font."""
    word_lengths = (max(map(len, name.split() or [""])) for name in table.header)
    return [
        max(0.82 * word_length, min(cell_length, MAX_UNWRAPPED_LENGTH)) + 0.9
        for word_length, cell_length in zip(word_lengths, table.max_cell_lengths, strict=True)
    ]


def write_page(path: Path, template: str, **values: Any) -> None:
    """In the template, `get_download_url(name)` embeds or links a file beside the page."""

    def get_download_url(name: str, max_bytes: float = MAX_EMBEDDED_BYTES) -> str:
        file = path.parent / name
        if file.stat().st_size > max_bytes:
            return name
        return encode_data_url(
            MEDIA_TYPES.get(file.suffix, "text/plain;charset=utf-8"), file.read_bytes()
        )

    helpers = {"get_download_url": get_download_url, "estimate_min_widths": estimate_min_widths}
    write_text(path, TEMPLATES.get_template(template).render(helpers | values))


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temp_path:
        temp_path.write_text(text, "utf-8", errors="replace")


def encode_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
