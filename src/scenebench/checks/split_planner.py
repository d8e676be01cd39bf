"""Chooses the groups and folds, from what is known and inferred about recordings and duplicates."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from scenebench.checks import fold_checks, leakage
from scenebench.checks.findings import Finding
from scenebench.checks.grouping import reporting
from scenebench.checks.grouping.inference import (
    MIN_AUDIBLE_CLIPS,
    Grouping,
    infer_groups,
    is_named,
)
from scenebench.checks.grouping.naming import identify_group_sources, name_groups
from scenebench.checks.grouping.similarity import BandStatistics
from scenebench.checks.grouping.uncertainty import estimate_grouping_margin
from scenebench.checks.probe import ProbeClassifier, ProbeComparison
from scenebench.splitting.folds import Folds, assign_roles, count_folds, name_folds
from scenebench.splitting.groups import merge_keys
from scenebench.splitting.labels import ClipLabels
from scenebench.splitting.options import SplitOptions
from scenebench.splitting.time_blocks import assign_time_blocks

TIME_BLOCKS_PER_FILE = 10
TIME_BLOCK_RELATIONS = ("samples", "overlap")  # the keys that still apply between time blocks


class SplitPlan(NamedTuple):
    folds: Folds | None  # None if a finding stops the run
    grouping: Grouping
    findings: list[Finding]
    grouping_margin: float = 0.0


@dataclass(frozen=True)
class SplitPlanner:
    clips: pd.DataFrame
    labels: ClipLabels
    statistics: BandStatistics | None  # None without audio
    group_keys: dict[str, np.ndarray]  # from `compute_group_keys`
    duplicate_keys: np.ndarray  # of altered duplicates
    options: SplitOptions
    is_protocol: bool  # whether given folds are official, and must not be altered

    def adopt_folds(self, folds: Folds) -> SplitPlan:
        """Keep the given folds, and report the inferred groups that they split."""
        roles, findings = leakage.repair_given_split(
            self.clips, self.duplicate_keys, folds.roles, folds.titles, self.is_protocol
        )
        grouping, inferred = Grouping(self._known_groups), self._inferred_grouping
        margin = 0.0
        if not self.is_protocol and self._is_inferred_from_audio(inferred):
            margin = self._estimate_margin(inferred.groups, roles)
        split_findings = self._report_split_groups(roles, margin)
        findings += split_findings
        if inferred.basis == "column":
            if not (split_findings or self.is_protocol):
                grouping = inferred._replace(groups=merge_keys([grouping.groups, inferred.groups]))
            if not is_named(self.clips.recording):
                findings.append(reporting.report_column_groups(inferred, are_held_out=False))
        elif not any(finding.severity == "caveat" for finding in split_findings):
            findings += reporting.report_unnamed_groups(self.clips, self._can_search, margin)
        return SplitPlan(folds._replace(roles=roles), grouping, findings, margin)

    def generate_folds(self) -> SplitPlan:
        """Hold out the named recordings, else the inferred ones, else blocks of time."""
        has_names = is_named(self.clips.recording)
        if grouping := self._group_by_time_blocks():
            error = fold_checks.check_enough_groups(grouping.groups, self.labels, self.options)
        else:
            grouping = Grouping(self._duplicate_groups) if has_names else self._inferred_grouping
            error = fold_checks.check_enough_groups(self._known_groups, self.labels, self.options)
        if error := error or fold_checks.check_fold_limit(grouping.groups, self.options):
            return SplitPlan(None, grouping, [error])
        roles = assign_roles(grouping.groups, self.labels, self.options)
        margin = (
            self._estimate_margin(grouping.groups)
            if self._is_inferred_from_audio(grouping)
            else 0.0
        )
        findings = [*grouping.findings, *self._report_grouping(grouping, roles, margin)]
        roles, duplicate_findings = leakage.repair_generated_split(
            self.clips, self.duplicate_keys, roles
        )
        units = {
            "known": "recordings" if has_names else "files",
            "column": "recordings",
            "time block": "blocks of time",
        }
        folds = name_folds(
            roles,
            grouping.groups,
            name_groups(self.clips, grouping),
            units.get(grouping.basis, "inferred recordings"),
            self.options.folds == "each",
        )
        return SplitPlan(folds, grouping, findings + duplicate_findings, margin)

    def get_enforced_keys(self, grouping: Grouping) -> dict[str, np.ndarray]:
        """Return the keys that must not be in both training and test."""
        if grouping.basis == "time block":
            return {relation: self.group_keys[relation] for relation in TIME_BLOCK_RELATIONS}
        return self.group_keys

    def build_group_table(self, grouping: Grouping) -> pd.DataFrame:
        """Return, per clip, its group's name (`recording`) and `source`."""
        names = np.array(name_groups(self.clips, grouping), object)
        sources = identify_group_sources(self.clips, grouping, self._duplicate_groups)
        return pd.DataFrame(
            {"recording": names[grouping.groups], "source": sources[grouping.groups]}
        )

    @cached_property
    def _known_groups(self) -> np.ndarray:
        """Groups by named recording, by file and by exact duplicates."""
        return merge_keys(self.group_keys.values())

    @cached_property
    def _duplicate_groups(self) -> np.ndarray:
        """The known groups merged by altered duplicates, unless these chain most clips together."""
        merged = merge_keys([self._known_groups, self.duplicate_keys])
        max_size = max(np.bincount(self._known_groups).max(), len(merged) / 2)
        is_chained = np.bincount(merged).max() > max_size
        is_splittable = count_folds(merged, self.labels, self.options) > 0
        return merged if is_splittable and not is_chained else self._known_groups

    @property
    def _can_search(self) -> bool:
        return self.options.infer_recordings and self.statistics is not None

    @cached_property
    def _inferred_grouping(self) -> Grouping:
        if not self.options.infer_recordings:
            return Grouping(self._duplicate_groups)

        def lowers_score(fine: np.ndarray, coarse: np.ndarray) -> bool:
            scores = self._compare_with_groups(self._assign_default_roles(fine), coarse)
            return scores is not None and scores.is_relevant

        initial = self._duplicate_groups
        if is_named(self.clips.recording):
            # Inference then only checks the named recordings, so it must not start from them.
            initial = merge_keys(
                keys for name, keys in self.group_keys.items() if name != "recording"
            )
        return infer_groups(self.clips, self.labels, self.statistics, initial, lowers_score)

    def _group_by_time_blocks(self) -> Grouping | None:
        """Return blocks of time if the known groups cannot be split and the blocks can."""
        if count_folds(self._known_groups, self.labels, self.options):
            return None
        fold_count = self.options.folds if isinstance(self.options.folds, int) else 0
        blocks = assign_time_blocks(self.clips, max(TIME_BLOCKS_PER_FILE, fold_count))
        # A file that stays whole keeps its known group.
        is_divided = pd.Series(blocks).groupby(self.clips.filename).transform("nunique") > 1
        keys = [self.group_keys[relation] for relation in TIME_BLOCK_RELATIONS]
        groups = merge_keys([blocks, np.where(is_divided, -1, self._known_groups), *keys])
        if not count_folds(groups, self.labels, self.options):
            return None
        return Grouping(groups, "time block", ("lie in one block of time",))

    def _is_inferred_from_audio(self, grouping: Grouping) -> bool:
        """Return whether only the audio says which clips belong together."""
        if is_named(self.clips.recording) or grouping.basis == "time block":
            return False
        return grouping.basis == "similarity" or not is_named(grouping.names)

    def _estimate_margin(self, groups: np.ndarray, roles: np.ndarray | None = None) -> float:
        """Return the grouping margin of `roles`, by default of five folds of `groups`."""
        if (
            not self.options.infer_recordings
            or self.statistics is None
            or self.statistics.is_audible.sum() < MIN_AUDIBLE_CLIPS
            or not count_folds(groups, self.labels, SplitOptions())
        ):
            return 0.0
        if roles is None:
            return estimate_grouping_margin(
                self.statistics, self.labels, groups, self._assign_default_roles(groups)
            )
        # Given folds may also split the inferred groups, which are themselves a coarser split.
        scores = self._compare_with_groups(roles, groups)
        margin = estimate_grouping_margin(self.statistics, self.labels, groups, roles)
        return max(margin, float(scores.relative_drop) if scores else 0.0)

    def _report_grouping(
        self, grouping: Grouping, roles: np.ndarray, margin: float
    ) -> list[Finding]:
        if grouping.basis == "time block":
            return [reporting.report_time_blocks(self.clips, grouping)]
        if grouping.basis == "known":
            findings = self._report_split_groups(roles) if is_named(self.clips.recording) else []
            return findings + reporting.report_unnamed_groups(self.clips, self._can_search, margin)
        if grouping.basis == "column" and is_named(grouping.names):
            return [reporting.report_column_groups(grouping, are_held_out=True)]
        baseline_roles = self._assign_default_roles(self._duplicate_groups)
        scores = self._compare_with_groups(baseline_roles, grouping.groups)
        return [reporting.report_inferred_groups(self.clips, grouping, scores, margin)]

    def _report_split_groups(self, roles: np.ndarray, margin: float = 0) -> list[Finding]:
        """Report the inferred groups that are in both training and test of `roles`."""
        inferred = self._inferred_grouping
        if inferred.basis == "known":
            return []
        if not (leaking_groups := leakage.find_leaking_groups(inferred.groups, roles)):
            return []
        # A leak of one named recording, or of duplicates, has a finding of its own.
        rows = np.concatenate(leaking_groups)
        known_by_group = pd.Series(self._duplicate_groups[rows]).groupby(inferred.groups[rows])
        if not len(rows := rows[known_by_group.transform("nunique") > 1]):
            return []
        merged = merge_keys([self._known_groups, inferred.groups])
        is_splittable = count_folds(merged, self.labels, SplitOptions()) > 2
        scores = self._compare_with_groups(roles, merged if is_splittable else inferred.groups)
        is_clear_loss = scores is not None and scores.is_relevant and scores.is_significant
        if inferred.basis == "similarity" and not is_clear_loss:
            return []
        return [reporting.report_split_groups(inferred, rows, scores, margin)]

    def _assign_default_roles(self, groups: np.ndarray) -> np.ndarray:
        return assign_roles(groups, self.labels, SplitOptions())

    def _compare_with_groups(self, roles: np.ndarray, groups: np.ndarray) -> ProbeComparison | None:
        """Return the probe's scores on `roles` and with `groups` held out."""
        if self.statistics is None or not count_folds(groups, self.labels, SplitOptions()):
            return None
        probe = ProbeClassifier(self.statistics.levels, self.labels.strata, groups)
        return probe.compare_splits(roles, self._assign_default_roles(groups))
