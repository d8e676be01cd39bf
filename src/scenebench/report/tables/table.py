"""A titled table with formatted cells, and its Markdown form."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

MAX_FORMATTED_ROWS = 2000


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", text.replace("\n", " "))


@dataclass
class Table:
    name: str  # the file stem
    title: str
    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    decimals: dict[str, int] = field(default_factory=dict)  # by column; the default is 1
    printed_source: str = ""  # for a paper's printed values, the caption that names their data

    @property
    def header(self) -> list[str]:
        return [str(name) for name in self.frame.columns]

    @property
    def is_numeric(self) -> list[bool]:
        return [pd.api.types.is_numeric_dtype(dtype) for dtype in self.frame.dtypes]

    @cached_property
    def rows(self) -> list[list[str]]:
        decimals = [self.decimals.get(name, 1) for name in self.header]
        rows = self.frame[:MAX_FORMATTED_ROWS].itertuples(index=False)
        return [list(map(_format_cell, row, decimals)) for row in rows]

    @property
    def footnotes(self) -> list[str]:
        if (row_count := len(self.frame)) <= MAX_FORMATTED_ROWS:
            return self.notes
        return [
            *self.notes,
            f"These are the first {MAX_FORMATTED_ROWS:,} of {row_count:,} rows; the CSV has all.",
        ]

    @property
    def max_cell_lengths(self) -> list[int]:
        """Per column, in characters."""
        return [
            max((len(row[index]) for row in self.rows), default=0)
            for index in range(len(self.header))
        ]

    def to_markdown(self, caption: str) -> str:
        alignments = ["--:" if is_numeric else "---" for is_numeric in self.is_numeric]
        header, *rows = (list(map(escape_markdown, row)) for row in (self.header, *self.rows))
        grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, alignments, *rows))
        paragraphs = map(escape_markdown, [caption, *self.footnotes])
        return "\n\n".join([f"**{escape_markdown(self.title)}**", grid, *paragraphs]) + "\n"


def _format_cell(value: Any, decimals: int) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, float):
        return f"{value:z,.{decimals}f}"
    return f"{value:,}" if isinstance(value, int) and value >= 10_000 else str(value)
