"""A paper's printed tables, beside the reproduced ones."""

from collections.abc import Sequence

import pandas as pd

from scenebench.config.study import Paper
from scenebench.report.context import ReportContext
from scenebench.report.tables.table import Table
from scenebench.scoring.scores import CandidateScore

DATASET_TITLES = {"tut2016": "TUT 2016", "tut2017": "TUT 2017"}


def list_candidates(context: ReportContext, system: str) -> list[CandidateScore]:
    """A user's study with `paper` may have only some of the paper's systems."""
    return context.scores.candidates.get(system, [])


def pair_with_printed(
    table: Table,
    context: ReportContext,
    paper: Paper,
    compared_columns: Sequence[str] = (),
    warning: str = "",
) -> list[Table]:
    """Return the reproduced `table` and the printed one, which has the same columns.

    On the paper's data at full size, `table` gains the differences in `compared_columns`.
    """
    printed = pd.DataFrame(paper.printed[table.name], columns=table.frame.columns)
    notes = [warning] if warning else []
    if table.frame.empty:
        table.notes = ["The study does not have this system."]
    if context.is_comparable:
        # Rows are matched by their first cell if that is unique, and otherwise by position.
        keys, matched = printed.iloc[:, 0].astype(str), printed
        if keys.is_unique:
            reproduced_keys = table.frame.iloc[:, 0].astype(str)
            matched = printed.set_index(keys).reindex(reproduced_keys).reset_index(drop=True)
        for name in compared_columns:
            index = table.frame.columns.get_loc(name)
            table.frame.insert(index + 1, f"{name}, printed", matched[name])
            table.frame.insert(index + 2, f"{name}, difference", table.frame[name] - matched[name])
        table.notes = [*table.notes, *notes]
    else:
        notes.insert(0, "Not comparable with this run.")
        table.notes = [
            *table.notes,
            "The paper's printed values, which are in a separate table, are not comparable.",
        ]
    source = f"As printed in the paper, for {DATASET_TITLES[paper.dataset]} at full size."
    name, title = f"{table.name}_printed", f"{table.title}, as printed"
    return [table, Table(name, title, printed, notes, table.decimals, source)]
