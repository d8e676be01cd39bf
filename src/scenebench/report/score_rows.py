"""Scores as flat records, which both the result files and the report's tables use."""

from typing import Any

from scenebench.report.context import ReportContext
from scenebench.scoring.scores import Footprint, SeedSpread
from scenebench.scoring.selection import Estimate

ESTIMATE_SUFFIXES = ["", "_low", "_high", "_as_selected"]  # in the order of Estimate's fields


def flatten_estimates(estimates: dict[str, Estimate]) -> dict[str, float]:
    """Return `<metric>`, `<metric>_low`, `_high` and `_as_selected`, where they are defined."""
    return {
        metric + suffix: value
        for metric, estimate in estimates.items()
        for suffix, value in zip(ESTIMATE_SUFFIXES, estimate, strict=True)
        if value is not None
    }


def get_defined_fields(record: SeedSpread | Footprint | None) -> dict[str, float]:
    fields = record._asdict() if record else {}
    return {name: value for name, value in fields.items() if value is not None}


def build_candidate_rows(context: ReportContext) -> list[dict[str, Any]]:
    return [
        {"system": system, "candidate": candidate.name, "status": candidate.failure or "ok"}
        | candidate.metrics
        | get_defined_fields(candidate.spread)
        | get_defined_fields(candidate.footprint)
        | ({} if candidate.mean_recall is None else {"mean_recall": candidate.mean_recall})
        | ({"kept": "; ".join(candidate.halving_winners)} if candidate.halving_winners else {})
        for system, candidates in context.scores.candidates.items()
        for candidate in candidates
    ]
