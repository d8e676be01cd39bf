"""The result of an audit."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import pandas as pd

from scenebench.base import arrays
from scenebench.base.errors import raise_if_errors
from scenebench.data.splits import VALUE_NAMES, Splits

Severity = Literal["stop", "caveat", "note"]

# By kind of finding. Each is printed once, however many findings of that kind stop a run.
REMEDIES = {
    "bad file": "Repair these files, or remove them from the data.",
    "leak": (
        "Data leakage inflates the scores. Keep each recording in one fold, or set `folds: 5` to"
        " generate folds without leakage. `allow_leaks: true` runs the split anyway and marks"
        " every output."
    ),
}
LABEL_INDEPENDENT_KINDS = {
    "bad file",
    "silence",
    "mostly silence",
    "clipping",
    "exact copy",
    "altered copy",
}
LABEL_DEPENDENT_FACTS = {"Recordings", "Classes", "Folds"}
TABLE_FIELDS = ("clips", "evaluation", "groups")


@dataclass(frozen=True)
class Finding:
    """A `stop` refuses the data, a `caveat` accompanies every score, and a `note` informs.

    Clip indices are rows of `AuditResult.clips`, and continue into `AuditResult.evaluation`.
    """

    kind: str
    severity: Severity
    message: str
    clips: list[int] = field(default_factory=list)
    clip_sets: list[list[int]] = field(default_factory=list)  # such as the duplicates of one sound
    action: str = ""  # what the audit did about it; '' for the default of its severity


@dataclass(frozen=True)
class AuditResult:
    splits: Splits | None  # None if no folds could be generated
    clips: pd.DataFrame  # filename, start, end, recording, seconds, shard, by:*
    evaluation: pd.DataFrame | None  # filename, start, end, label, group
    facts: dict[str, str]
    findings: list[Finding]  # by descending severity
    grouping: str  # completes "We treated ... as one recording"
    splitting: str  # completes "We used ..."
    bandwidth: int | None = None  # the sample rate to which every file is first resampled
    shortcut_score: float | None = None  # balanced accuracy (%) from the file formats alone
    grouping_margin: float = 0.0  # the fraction of a score that undetected groups may account for
    groups: pd.DataFrame | None = None  # per clip: its group's name (`recording`) and `source`

    def get_messages(self, severity: Severity) -> list[str]:
        return [finding.message for finding in self.findings if finding.severity == severity]

    @property
    def is_leaky(self) -> bool:
        return any(finding.kind == "leak" for finding in self.findings)

    def raise_if_stopped(self) -> None:
        """Raise one `InputError` that lists the findings of severity `stop`, if there are any."""
        kinds = {finding.kind for finding in self.findings if finding.severity == "stop"}
        remedies = [remedy for kind, remedy in REMEDIES.items() if kind in kinds]
        raise_if_errors(
            "The data cannot be used as it is:", self.get_messages("stop"), "\n".join(remedies)
        )

    def restrict_to_audio_findings(self, label_error: str) -> Self:
        """Return the part that holds for data whose labels are unusable, with `label_error`."""
        findings = [
            replace(finding, action="")
            for finding in self.findings
            if finding.kind in LABEL_INDEPENDENT_KINDS
        ]
        facts = {
            name: fact for name, fact in self.facts.items() if name not in LABEL_DEPENDENT_FACTS
        }
        stop = Finding("labels", "stop", label_error)
        return replace(self, splits=None, groups=None, facts=facts, findings=[stop, *findings])

    def save(self, path: str | Path) -> None:
        """Store the fields of `splits` at the top level, so that they can be loaded alone."""
        values = vars(self).copy()
        values["findings"] = [vars(finding) for finding in self.findings]
        for name in TABLE_FIELDS:
            if values[name] is not None:
                values[name] = values[name].to_dict("list")
        values["group_table"] = values.pop("groups")  # `Splits` has a field of that name
        splits = values.pop("splits")
        arrays.save_npz(Path(path), **values, **(splits.dump_values() if splits else {}))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        values = arrays.load_npz(path)
        split_values = {name: values.pop(name) for name in VALUE_NAMES if name in values}
        values["groups"] = values.pop("group_table")
        for name in TABLE_FIELDS:
            if values[name] is not None:
                values[name] = pd.DataFrame(values[name])
        values["findings"] = [Finding(**finding) for finding in values["findings"]]
        return cls(splits=Splits.load_values(split_values) if split_values else None, **values)
