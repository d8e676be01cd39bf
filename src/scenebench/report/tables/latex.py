"""A table as LaTeX that needs no package, and fits the text of an A4 article.

Long text wraps. Columns and rows that still do not fit continue in further tables.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scenebench.report.tables.table import Table

# Widths are in points, at \footnotesize in a 10 pt article. Its \textwidth is 345; TEXT_WIDTH is
# smaller so that the same table also fits a 12 pt article.
TEXT_WIDTH, COLUMN_GAP, MIN_TEXT_COLUMN_WIDTH, MAX_WORD_WIDTH, POINTS_PER_EM = 328, 6, 46, 62, 8.5
LINES_PER_PAGE, CHARACTERS_PER_LINE = 50, 80
OVERHEAD_LINES = 6  # of a table's header, rules and spacing
WRAPPING_OVERHEAD = 1.15  # ragged lines hold less text than their width
CHARACTER_WIDTHS = dict.fromkeys("iljtfr.,:;!'()[] -", 3.4) | dict.fromkeys("mwMW%@&#+=<>", 8.8)
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "-": "-{}",
        "\n": " ",
        '"': "''",
        "\N{ZERO WIDTH SPACE}": r"\hspace{0pt}",
    }
)
OPENING_QUOTE = re.compile(r"""(?<![^\s(])["'](?=\S)""")


class Column(NamedTuple):
    header: str
    cells: list[str]
    is_numeric: bool
    natural_width: float  # at which no cell wraps
    min_width: float


def render_latex(table: Table, data_caption: str) -> str:
    """The output uses booktabs' rules if that package is loaded."""
    cells = zip(table.header, *table.rows, strict=True)
    columns = [_measure_column(*pair) for pair in zip(cells, table.is_numeric, strict=True)]
    title = re.sub(r"^Table \d+\. ", "", table.title)
    caption, notes, environments = f"{title}. {data_caption}", " ".join(table.footnotes), []
    for column_set in _split_columns(columns):
        widths = _allocate_widths(column_set)
        for rows in _paginate_rows(
            column_set, widths, len(caption + notes) // CHARACTERS_PER_LINE + OVERHEAD_LINES
        ):
            if rows.start:
                environments.append(r"\clearpage")
            environments.append(_render_float(column_set, widths, rows, caption, notes))
            caption, notes = f"{title}, continued.", ""
    return "\n".join(environments) + "\n"


def _escape_text(text: str, width: float = TEXT_WIDTH) -> str:
    """Also allow line breaks anywhere in a word that is wider than `width`."""
    text = OPENING_QUOTE.sub(lambda quote: "``" if quote[0] == '"' else "`", text)
    words = (
        "\N{ZERO WIDTH SPACE}".join(word) if _estimate_width(word) > width else word
        for word in text.split(" ")
    )
    return " ".join(words).translate(ESCAPES)


def _estimate_width(text: str) -> float:
    """Return an upper bound on the width in Computer Modern, in points."""
    return sum(
        CHARACTER_WIDTHS.get(character)
        or (4.8 if character.islower() or character.isdigit() else 7)
        for character in text
    )


def _measure_column(cells: tuple[str, ...], is_numeric: bool) -> Column:
    header, *body = cells
    longest_word = min(max(map(_estimate_width, header.split() or [""])), MAX_WORD_WIDTH)
    natural_width = max([longest_word, *map(_estimate_width, set(body))])
    min_width = (
        natural_width
        if is_numeric
        else min(natural_width, max(longest_word, MIN_TEXT_COLUMN_WIDTH))
    )
    return Column(header, body, is_numeric, natural_width, min_width)


def _split_columns(columns: list[Column]) -> list[list[Column]]:
    """Return sets of columns that fit the text width. Each repeats the row-name columns."""
    key_columns = columns[: 2 if columns[2:] and not columns[1].is_numeric else 1]
    column_sets = [list(key_columns)]
    for column in columns[len(key_columns) :]:
        if (
            sum(previous.min_width + COLUMN_GAP for previous in column_sets[-1]) + column.min_width
            > TEXT_WIDTH
        ):
            column_sets.append(list(key_columns))
        column_sets[-1].append(column)
    return column_sets


def _allocate_widths(columns: list[Column]) -> list[float]:
    """Give spare width to the cells that would wrap, and then to the headers."""
    widths = [column.min_width for column in columns]
    for preferred_widths in (
        [column.natural_width for column in columns],
        [max(column.natural_width, _estimate_width(column.header)) for column in columns],
    ):
        spare_width = TEXT_WIDTH - sum(widths) - COLUMN_GAP * (len(columns) - 1)
        fraction = min(1, spare_width / max(sum(preferred_widths) - sum(widths), 1))
        widths = [
            width + fraction * (preferred - width)
            for width, preferred in zip(widths, preferred_widths, strict=True)
        ]
    return widths


def _paginate_rows(columns: list[Column], widths: list[float], line_count: int) -> Iterator[range]:
    """Yield each page's rows. The first also holds `line_count` lines of caption and notes."""
    first_row, row_count = 0, len(columns[0].cells)
    wrapped_columns = [
        (column.cells, width)
        for column, width in zip(columns, widths, strict=True)
        if column.natural_width > width
    ]
    for row in range(row_count):
        row_line_count = max(
            (
                1 + int(WRAPPING_OVERHEAD * _estimate_width(cells[row]) / width)
                for cells, width in wrapped_columns
            ),
            default=1,
        )
        if line_count + row_line_count > LINES_PER_PAGE and row > first_row:
            yield range(first_row, row)
            first_row, line_count = row, OVERHEAD_LINES
        line_count += row_line_count
    yield range(first_row, row_count)


def _render_float(
    columns: list[Column], widths: list[float], rows: range, caption: str, notes: str
) -> str:
    em_widths = [f"{width / POINTS_PER_EM - 0.005:.2f}em" for width in widths]
    wrap_flags = [
        column.natural_width > width for column, width in zip(columns, widths, strict=True)
    ]
    column_specs = [
        f"p{{{em_width}}}" if is_wrapped else "r" if column.is_numeric else "l"
        for column, em_width, is_wrapped in zip(columns, em_widths, wrap_flags, strict=True)
    ]
    header = [
        _escape_text(column.header)
        if _estimate_width(column.header) <= width and not is_wrapped
        else rf"\parbox[b]{{{em_width}}}{{\ragged{'left' if column.is_numeric else 'right'}"
        rf"\strut {_escape_text(column.header, width)}\strut}}"
        for column, width, em_width, is_wrapped in zip(
            columns, widths, em_widths, wrap_flags, strict=True
        )
    ]
    body = [
        [
            rf"\raggedright {_escape_text(cell, width)}"
            if is_wrapped
            else _escape_text(cell, 2 * width)
            for cell in column.cells[rows.start : rows.stop]
        ]
        for column, width, is_wrapped in zip(columns, widths, wrap_flags, strict=True)
    ]
    row_terminator = r" \tabularnewline" if any(wrap_flags) else r" \\"
    lines = [
        rf"\begin{{table}}[htbp]\centering\sloppy\setlength{{\tabcolsep}}{{{COLUMN_GAP // 2}pt}}",
        "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")),
        rf"\caption{{{_escape_text(caption, 2 * MAX_WORD_WIDTH)}}}\smallskip\footnotesize",
        rf"\begin{{tabular}}{{@{{}}{''.join(column_specs)}@{{}}}}\toprule",
        " & ".join(header) + row_terminator + r" \midrule",
        *(" & ".join(row) + row_terminator for row in zip(*body, strict=True)),
        r"\bottomrule\end{tabular}",
        *([rf"\par\smallskip\raggedright {_escape_text(notes)}"] if notes else []),
        r"\end{table}",
    ]
    return "\n".join(lines)
