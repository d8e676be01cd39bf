"""The difference between two runs: paired intervals, changed settings and flipped clips."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench.base.errors import InputError
from scenebench.report.diff.pairing import CLIP_KEY, UNKNOWN_AUDIO, PairedRuns, StoredRun
from scenebench.report.diff.settings import list_setting_changes
from scenebench.report.formatting import format_heading, get_decimals
from scenebench.report.results import Results
from scenebench.report.tables.table import Table
from scenebench.report.terminal import align_columns, wrap_text
from scenebench.scoring.selection import compare_systems
from scenebench.scoring.systems import CandidatePool, assess_system
from scenebench.targets.metrics.metric import Metric

EXAMPLE_COUNT = 3


@dataclass(frozen=True, repr=False)
class Diff:
    first: Path
    second: Path
    metric: Metric
    scores: pd.DataFrame  # system, first, second, gain, low, high, verdict, fixed, broken
    flipped: pd.DataFrame  # system, filename, [start, end,] label, first, second, change
    changes: list[str]  # in the settings and the data
    notes: list[str]

    @property
    def measure(self) -> str:
        return self.metric.name

    def __repr__(self) -> str:
        decimals = dict.fromkeys(self.scores, get_decimals(self.metric))
        lines = [f"First:  {self.first}", f"Second: {self.second}"]
        lines += [f"{format_heading(self.metric)}, and the second's gain:"]
        lines += align_columns(Table("", "", self.scores, decimals=decimals))
        lines += [line for note in self.notes for line in wrap_text(note)]
        lines += ["What changed:" if self.changes else "No setting or data changed."]
        lines += [f"  {line}" for change in self.changes for line in wrap_text(change, 2)]
        if len(self.flipped):
            system = self.flipped.system.iloc[0]
            rows = self.flipped[self.flipped.system == system].drop(columns="system")
            lines += [f"Some clips that flipped, for {system}:"]
            lines += align_columns(Table("", "", rows.groupby("change").head(EXAMPLE_COUNT)))
        return "\n".join(lines)


def diff_results(first: Path, second: Path | None = None) -> Diff:
    """Without `second`, compare the latest results in `first`/earlier with `first`."""
    if not second:
        first, second = _find_latest_archive(first), first
    runs = PairedRuns(before := StoredRun(first), after := StoredRun(second))
    pairs = [(name, name) for name in after.predictions if name in before.predictions]
    if before.best_system not in after.predictions or after.best_system not in before.predictions:
        pairs.append((before.best_system, after.best_system))
    pairs.sort(key=lambda pair: pair[1] != after.best_system)
    has_probabilities = all(
        run.results.has_probabilities(system)
        for pair in pairs
        for run, system in zip((before, after), pair, strict=True)
    )
    metrics = runs.target.scale_metrics(runs.truth.labels)
    metric = metrics.get(after.record["rank_by"])
    if (
        not metric
        or (metric.needs_probabilities and not has_probabilities)
        or (metric.needs_events and not runs.truth.event_truth)
    ):
        metric = metrics[runs.target.decision_metric]
    scores, flipped = zip(
        *(_compare_systems(runs, pair, metric, len(pairs)) for pair in pairs), strict=True
    )
    return Diff(
        first,
        second,
        metric,
        pd.DataFrame(scores),
        pd.concat(flipped, ignore_index=True),
        _list_data_changes(runs) + list_setting_changes(before.record, after.record),
        [_describe_intervals(runs, len(pairs)), *_merge_caveats(runs)],
    )


def _compare_systems(
    runs: PairedRuns, systems: tuple[str, str], metric: Metric, comparison_count: int
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return a row of `Diff.scores`, and the clips that flipped with the first seed."""
    name, truth, target = " -> ".join(dict.fromkeys(systems)), runs.truth, runs.target
    predictions = [
        runs.get_predictions(run, system, metric.needs_probabilities)
        for run, system in zip((runs.first, runs.second), systems, strict=True)
    ]
    before, after = (
        assess_system(truth, [CandidatePool([predicted])], "mean", metric.name)
        for predicted in predictions
    )
    gain, low, high = np.array(compare_systems(after, before, metric.name, comparison_count), float)
    decisions = [predicted.decisions[0] for predicted in predictions]
    was_correct, is_correct = (~target.mark_errors(decided, truth.labels) for decided in decisions)
    verdict = "better" if low > 0 else "worse" if high < 0 else "cannot tell"
    row = {
        "system": name,
        "first": before.estimates[metric.name].value,
        "second": after.estimates[metric.name].value,
        "gain": gain,
        "low": low,
        "high": high,
        "verdict": "the same" if np.array_equal(*decisions) and not gain else verdict,
        "fixed": (is_correct & ~was_correct).sum(),
        "broken": (was_correct & ~is_correct).sum(),
    }
    clips = runs.clips[[*CLIP_KEY, "label"]].dropna(axis=1, how="all")
    clips = clips.assign(
        first=target.format_labels(decisions[0], runs.classes),
        second=target.format_labels(decisions[1], runs.classes),
        change=np.where(is_correct, "fixed", "broken"),
    )
    return row, clips.assign(system=name)[["system", *clips]][was_correct != is_correct]


def _find_latest_archive(directory: Path) -> Path:
    Results(directory)  # raises if it is not a results directory
    archives = [path.parent for path in directory.glob("earlier/*/run.json")]
    if not archives:
        raise InputError(f"{directory} has no earlier results. Give a second directory.")
    return max(archives)


def _describe_intervals(runs: PairedRuns, pair_count: int) -> str:
    text = f"Scores are as selected, on the {len(runs.clips):,} test clips that both have."
    if runs.truth.group_count == 1:
        return f"{text} They cannot be split into recordings, so there is no interval."
    text += " Low and high are a paired 95 % interval"
    text += f", jointly over {pair_count} comparisons." if pair_count > 1 else "."
    if not runs.known_groupings:
        text += " Neither directory lists its recordings, so folds are used, which widens it."
    return text


def _merge_caveats(runs: PairedRuns) -> list[str]:
    first, second = (run.record.get("caveats", []) for run in (runs.first, runs.second))
    return [
        text
        if text in first and text in second
        else f"In the {'first' if text in first else 'second'}: {text}"
        for text in dict.fromkeys(first + second)
    ]


def _count_regrouped_clips(runs: PairedRuns) -> int:
    """Count the shared clips whose group has other members in the two runs."""
    if len(runs.known_groupings) < 2:
        return 0
    first_sizes, second_sizes, joint_sizes = (
        runs.clips.groupby(key).row.transform("size")
        for key in ("group_first", "group", ["group_first", "group"])
    )
    return int(((first_sizes != joint_sizes) | (second_sizes != joint_sizes)).sum())


def _list_data_changes(runs: PairedRuns) -> list[str]:
    first, second, clips = runs.first, runs.second, runs.clips
    has_hashes = (clips.audio_hash != UNKNOWN_AUDIO) & (clips.audio_hash_first != UNKNOWN_AUDIO)
    is_audio_changed = has_hashes & (clips.audio_hash != clips.audio_hash_first)
    counts = {
        "clips tested only in the first, and left out here": len(first.clips) - len(clips),
        "clips tested only in the second, and left out here": len(second.clips) - len(clips),
        "labels changed (both are scored by the second's)": sum(clips.label != clips.label_first),
        "clips in another fold": sum(clips.fold != clips.fold_first),
        "clips whose recording has other members": _count_regrouped_clips(runs),
        "audio files changed": clips.filename[is_audio_changed].nunique(),
    }
    changes = [f"{description}: {count:,}" for description, count in counts.items() if count]
    records = first.record, second.record
    if len({record["data"]["fingerprint"] for record in records}) == 1:
        return changes
    if not (first.has_audio_hashes and second.has_audio_hashes):
        return [*changes, "the audio may have changed: older results hold no hashes to compare"]
    versions = {record["scored_on"]["versions"]["scenebench"] for record in records}
    if not changes and len(versions) == 1:
        return ["the data changed in its untested clips, or in the settings of the split"]
    return changes
