"""Plain-text layout for the console."""

import textwrap

from scenebench.report.tables.table import Table

LINE_WIDTH = 100


def wrap_text(text: str, indent: int = 0) -> list[str]:
    """Wrap at spaces only, so that file names can be copied."""
    return textwrap.wrap(text, LINE_WIDTH - indent, break_on_hyphens=False, break_long_words=False)


def align_columns(table: Table, column_count: int | None = None) -> list[str]:
    """Return the header and rows as indented lines, with the first `column_count` columns."""
    rows = [row[:column_count] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [
        f"{'>' if is_numeric else '<'}{width}"
        for is_numeric, width in zip(table.is_numeric, widths, strict=False)
    ]
    return ["  ".join(["", *map(format, row, specs)]).rstrip() for row in rows]
