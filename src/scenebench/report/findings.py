"""An audit's findings and groups: as tables by file, and gathered by kind for a page."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from scenebench.checks.findings import REMEDIES, AuditResult, Finding, Severity
from scenebench.report.playlist import Playlist

MAX_PLAYED_SETS, MAX_CLIPS_PER_SET, SPECTROGRAM_COUNT = 240, 12, 12
MAX_LISTED_PARTNERS = 5
HEADINGS = {"stop": "Stops a run", "caveat": "Affects the scores", "note": "Good to know"}
DEFAULT_ACTIONS = {
    "stop": "A run stops before any training.",
    "caveat": "Nothing is changed, and this caveat accompanies every score.",
    "note": "Nothing is changed.",
}
CLIP_COLUMNS = ["filename", "start", "end", "label"]
FINDING_COLUMNS = ["severity", "kind", "paired_with", "message", "action"]
GROUP_COLUMNS = ["filename", "recording", "fold", "source"]


class Topic(NamedTuple):
    """The findings of one kind and severity."""

    kind: str
    severity: Severity
    findings: list[Finding]

    @property
    def heading(self) -> str:
        return HEADINGS[self.severity]

    @property
    def messages(self) -> list[str]:
        return [finding.message for finding in self.findings]

    @property
    def action(self) -> str:
        return " ".join(dict.fromkeys(map(_get_action, self.findings)))

    @property
    def remedy(self) -> str:
        return REMEDIES.get(self.kind, "") if self.severity == "stop" else ""

    @property
    def clips(self) -> list[int]:
        return list(dict.fromkeys(clip for finding in self.findings for clip in finding.clips))

    @property
    def clip_sets(self) -> list[list[int]]:
        """The sets of related clips, such as the duplicates of one sound."""
        return [clip_set for finding in self.findings for clip_set in finding.clip_sets]

    def add_to_playlist(self, playlist: Playlist) -> list[list[int]]:
        """Add the first sets, or else single clips, to `playlist`, and return them.

        Unreadable files, and findings about most of the data, get no players.
        """
        covers_most_clips = not self.clip_sets and 2 * len(self.clips) > len(playlist.clips)
        if self.kind == "bad file" or covers_most_clips:
            return []
        clip_sets = (self.clip_sets or [[clip] for clip in self.clips])[:MAX_PLAYED_SETS]
        clip_sets = [clip_set[:MAX_CLIPS_PER_SET] for clip_set in clip_sets]
        playlist.add_clips((clip for clip_set in clip_sets for clip in clip_set), SPECTROGRAM_COUNT)
        return clip_sets


def _get_action(finding: Finding) -> str:
    return finding.action or DEFAULT_ACTIONS[finding.severity]


def group_findings_by_topic(audit: AuditResult) -> list[Topic]:
    """Return the topics by descending severity."""
    findings_by_topic = defaultdict(list)
    for finding in audit.findings:
        findings_by_topic[finding.kind, finding.severity].append(finding)
    return [Topic(*key, findings) for key, findings in findings_by_topic.items()]


def build_clip_table(
    audit: AuditResult, labels: list[str], root: str, evaluation_root: str = ""
) -> pd.DataFrame:
    """Return the clips that findings refer to by index, in the format of `Playlist.clips`."""
    parts = [audit.clips.assign(label=labels, root=root)]
    if audit.evaluation is not None:
        parts.append(audit.evaluation.assign(root=evaluation_root))
    clips = pd.concat([part[[*CLIP_COLUMNS, "root"]] for part in parts], ignore_index=True)
    clips = clips.astype({"start": float, "end": float})
    return clips.assign(label=clips.label.str.replace("\n", "; "))


def build_findings_table(audit: AuditResult, clips: pd.DataFrame) -> pd.DataFrame:
    """Return a row per finding and clip. A finding about all the data has one row, with no file."""
    rows, filenames = [], clips.filename.to_numpy()
    for finding in audit.findings:
        partners = {
            clip: "; ".join(
                filenames[other] for other in clip_set[: MAX_LISTED_PARTNERS + 1] if other != clip
            )
            for clip_set in finding.clip_sets
            for clip in clip_set
        }
        text = finding.message, _get_action(finding)
        rows += [
            (clip, finding.severity, finding.kind, partners.get(clip, ""), *text)
            for clip in finding.clips or [-1]
        ]
    table = pd.DataFrame(rows, columns=["clip", *FINDING_COLUMNS]).astype({"clip": int})
    table = table.join(clips, on="clip").fillna({"filename": "", "label": ""})
    return table[CLIP_COLUMNS + FINDING_COLUMNS]


def build_groups_table(audit: AuditResult) -> pd.DataFrame:
    """Return groups.csv: a row per clip, with its recording, its test fold and their source.

    `start` and `end` follow if any clip is a segment of its file.
    """
    if audit.groups is None:
        return pd.DataFrame(columns=GROUP_COLUMNS)
    test_folds = np.full(len(audit.clips), "", object)
    if audit.splits:
        for fold, name in enumerate(audit.splits.folds):
            rows = audit.splits.get_test_indices(fold)
            test_folds[rows] = [f"{cell}; {name}" if cell else name for cell in test_folds[rows]]
    table = audit.groups.assign(filename=audit.clips.filename, fold=test_folds)[GROUP_COLUMNS]
    times = audit.clips[["start", "end"]].astype(float)
    return table.join(times) if times.notna().any(axis=None) else table
