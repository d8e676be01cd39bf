"""A results directory, opened from Python."""

import html
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from scenebench.base.errors import InputError, format_truncated_list
from scenebench.base.files import read_json
from scenebench.base.legacy_formats import get_results_target
from scenebench.base.spreadsheets import unescape_formula
from scenebench.report.contents import DETECTIONS_FILE, RESULTS_FORMAT, get_probabilities_file
from scenebench.targets import TARGETS
from scenebench.targets.contract import Target

TEXT_COLUMNS = (
    "system candidate filename label predicted status kept measure caveats dataset size"
    " positive_class"
)


@dataclass(frozen=True, repr=False)
class Results:
    """Its tables are read at once, so a later run in the same directory does not change them."""

    folder: Path

    def __post_init__(self) -> None:
        if not (self.folder / "run.json").is_file():
            subdirectories = sorted(path.parent for path in self.folder.glob("*/run.json"))
            hint = (
                f" These subdirectories do: {format_truncated_list(subdirectories)}."
                if subdirectories
                else ""
            )
            raise InputError(f"{self.folder} holds no study's results.{hint}")
        try:
            if (results_format := self.run["format"]) > RESULTS_FORMAT:
                raise InputError(f"its format {results_format} needs a newer scenebench")
            _ = self.scores, self.candidates, self.predictions, self.detections
        except (OSError, KeyError, ValueError) as error:
            raise InputError(f"{self.folder} cannot be opened: {error}") from None

    @cached_property
    def run(self) -> dict:
        """The contents of run.json."""
        return read_json(self.folder / "run.json")

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._read_table("scores.csv")

    @cached_property
    def candidates(self) -> pd.DataFrame:
        return self._read_table("candidates.csv")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._read_table("predictions.csv")

    @cached_property
    def detections(self) -> pd.DataFrame | None:
        """Every system's out-of-fold events, or None without timed annotations."""
        return self._read_table(DETECTIONS_FILE) if self.run.get("event_scales") else None

    @property
    def _target(self) -> Target:
        return TARGETS[get_results_target(self.run)]

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def probabilities(self, system: str) -> pd.DataFrame:
        """A system's out-of-fold probabilities, with a column per class."""
        if not self.has_probabilities(system):
            available_systems = [
                name for name in self.scores.system if self.has_probabilities(name)
            ]
            raise InputError(
                f"{self.folder} has probabilities of:"
                f" {format_truncated_list(available_systems) or 'no system'}."
            )
        return self._read_table(get_probabilities_file(system))

    def has_probabilities(self, system: str) -> bool:
        """Return whether the system's probabilities file exists and has rows."""
        path = self.folder / get_probabilities_file(system)
        return path.is_file() and not pd.read_csv(path, nrows=1).empty

    def _read_table(self, name: str) -> pd.DataFrame:
        """Labels such as `NA` and `007` stay text, and the escaping of formulas is removed."""
        path, text_columns = self.folder / name, TEXT_COLUMNS.split()
        table = pd.read_csv(
            path, dtype=dict.fromkeys(text_columns, str), keep_default_na=False, na_values=""
        )
        for column in table.columns.intersection(text_columns):
            table[column] = table[column].fillna("").map(unescape_formula)
        for column in table.columns.intersection(["label", "predicted"]):
            table[column] = table[column].astype(self._target.label_type)
        return table.rename(columns=unescape_formula)

    def _build_summary(self) -> tuple[pd.DataFrame, list[str]]:
        metric, scores = self.run["rank_by"], self.scores.set_index("system")
        definition = self._target.metrics[metric]
        bound_columns = (
            ["ci_low", "ci_high"] if metric == "accuracy" else [f"{metric}_low", f"{metric}_high"]
        )
        table = scores.reindex(columns=[metric, *bound_columns, "candidate"])
        table = table.sort_values(metric, ascending=definition.sign < 0)
        table.columns = [metric, "95 % low", "95 % high", "candidate"]
        headline = self.run.get("headline")
        if headline and headline["quotable"] and len(table) > 1:
            estimate = (headline.get(key) for key in ("score", "score_low", "score_high"))
            table.loc["(to quote)"] = [*estimate, headline["system"]]
        title = f"{self.run['study']} on {self.run['data']['name']}"
        notes = [title, *self.run.get("caveats", []), f"Report: {self.report}"]
        magnitude = 1 if definition.is_percent else table[metric].abs().fillna(0).max() or 1
        decimals = replace(definition, magnitude=magnitude if magnitude < 0.1 else 1).decimals
        return table.round(decimals).rename_axis(None), notes

    def __repr__(self) -> str:
        table, (title, *notes) = self._build_summary()
        return "\n".join([title, table.to_string(max_colwidth=40), *notes])

    def _repr_html_(self) -> str:
        table, notes = self._build_summary()
        # Jupyter would typeset the text between two dollar signs.
        title, *rest = (f"<p>{html.escape(note)}</p>" for note in notes)
        body = "".join([title, table.to_html(), *rest])
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
