"""The output of a standalone audit: a summary, tables of findings and groups, and a page."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd

from scenebench.checks.findings import AuditResult, Severity
from scenebench.report.contents import AUDIT_FINDINGS_FILE, AUDIT_PAGE, GROUPS_FILE
from scenebench.report.exports.csv_writer import write_csv
from scenebench.report.findings import (
    HEADINGS,
    Topic,
    build_findings_table,
    build_groups_table,
    group_findings_by_topic,
)
from scenebench.report.page.rendering import write_page
from scenebench.report.playlist import Playlist
from scenebench.report.terminal import wrap_text

MAX_PRINTED_MESSAGES = 3  # per topic
MAX_LISTED_GROUPS, MAX_CLIPS_PER_GROUP = 50, 24
SPECTROGRAMS_PER_GROUP = 2


class ListedGroup(NamedTuple):
    name: str
    source: str
    folds: str
    clip_count: int
    clips: list[int]  # the indices of those that the page plays


@dataclass(frozen=True, repr=False)
class AuditReport:
    dataset: str
    facts: dict[str, str]
    topics: list[Topic]
    findings: pd.DataFrame  # the rows of audit.csv
    groups: pd.DataFrame  # the rows of groups.csv
    folder: Path

    @property
    def report(self) -> Path:
        return self.folder / AUDIT_PAGE

    @property
    def table(self) -> Path:
        return self.folder / AUDIT_FINDINGS_FILE

    @property
    def groups_path(self) -> Path:
        return self.folder / GROUPS_FILE

    @property
    def stops_a_run(self) -> bool:
        return bool(self._select_topics("stop"))

    @property
    def verdict(self) -> str:
        if self.stops_a_run:
            return "A run would stop on this data."
        if self._select_topics("caveat"):
            return "This data can be used, but its scores will carry a caveat."
        return "This data can be used as it is."

    def _select_topics(self, severity: Severity) -> list[Topic]:
        return [topic for topic in self.topics if topic.severity == severity]

    def __repr__(self) -> str:
        facts = "; ".join(f"{name.lower()}: {fact}" for name, fact in self.facts.items())
        lines = wrap_text(f"Data: {self.dataset}; {facts}.")
        for severity in get_args(Severity):
            if topics := self._select_topics(severity):
                lines.append(f"{HEADINGS[severity]}:")
                lines += [line for topic in topics for line in _format_topic(topic)]
        paths = {"Findings by file": self.table, "Groups": self.groups_path, "Page": self.report}
        lines += [self.verdict, *(f"{title}: {path}" for title, path in paths.items())]
        return "\n".join(lines)


def build_audit_report(
    audit: AuditResult, dataset: str, clips: pd.DataFrame, directory: Path
) -> AuditReport:
    """`clips` is the result of `build_clip_table`, and `directory` will hold the files."""
    topics, findings = group_findings_by_topic(audit), build_findings_table(audit, clips)
    return AuditReport(dataset, audit.facts, topics, findings, build_groups_table(audit), directory)


def write_audit_report(report: AuditReport, playlist: Playlist, output_directory: Path) -> None:
    """Write `contents.AUDIT_FILES`. Links to audio are relative to `report.folder`."""
    for table, name in ((report.findings, AUDIT_FINDINGS_FILE), (report.groups, GROUPS_FILE)):
        write_csv(table.assign(dataset=report.dataset), output_directory / name)
    played_topics = [(topic, topic.add_to_playlist(playlist)) for topic in report.topics]
    listed_groups = _list_groups(report.groups, playlist)
    write_page(
        output_directory / AUDIT_PAGE,
        "audit.html",
        audit=report,
        findings=played_topics,
        groups=listed_groups,
        group_count=report.groups.recording.nunique(),
        playlist=playlist.build_page_data(report.folder),
    )


def _list_groups(table: pd.DataFrame, playlist: Playlist) -> list[ListedGroup]:
    """Return the largest groups of several clips, and add evenly spaced clips to `playlist`."""
    members = sorted(table.groupby("recording").indices.values(), key=len, reverse=True)
    groups = []
    for rows in members[:MAX_LISTED_GROUPS]:
        if len(rows) > 1:
            count = min(len(rows), MAX_CLIPS_PER_GROUP)
            clips = playlist.add_clips(
                rows[np.arange(count) * len(rows) // count], SPECTROGRAMS_PER_GROUP
            )
            first = table.iloc[rows[0]]
            folds = ", ".join(sorted(set(table.fold.iloc[rows]) - {""}))
            groups.append(ListedGroup(first.recording, first.source, folds, len(rows), clips))
    return groups


def _format_topic(topic: Topic) -> list[str]:
    lines = []
    for message in topic.messages[:MAX_PRINTED_MESSAGES]:
        first, *rest = (line for part in message.splitlines() for line in wrap_text(part, 4))
        lines += [f"  - {first}", *(f"    {line}" for line in rest)]
    # The verdict already says what a `stop` does.
    footer = topic.remedy if topic.severity == "stop" else topic.action
    if (omitted_count := len(topic.messages) - MAX_PRINTED_MESSAGES) > 0:
        footer = f"There are {omitted_count:,} more like these. {footer}"
    return lines + [f"    {line}" for line in wrap_text(footer, 4)]
