"""The audit that precedes all training: audio quality, duplicates, groups, folds and shortcuts."""

from typing import get_args

import numpy as np
import pandas as pd

from scenebench.checks import audio_quality, fold_checks, leakage, shortcuts
from scenebench.checks.array_screening import link_identical_arrays, report_unchecked_audio
from scenebench.checks.duplicates import detection
from scenebench.checks.duplicates.reporting import report_duplicates
from scenebench.checks.findings import AuditResult, Finding, Severity
from scenebench.checks.grouping.inference import Grouping, is_named
from scenebench.checks.screened_dataset import ScreenedDataset
from scenebench.checks.split_planner import SplitPlanner
from scenebench.checks.summary import describe_grouping, summarize_data
from scenebench.data.audio import Channel
from scenebench.data.readers.cells import compute_recording_key
from scenebench.data.splits import TEST, TRAIN, UNUSED, Splits
from scenebench.splitting.folds import read_given_folds
from scenebench.splitting.groups import compute_group_keys, factorize_keys, merge_keys
from scenebench.splitting.labels import ClipLabels
from scenebench.splitting.options import SplitOptions
from scenebench.splitting.validation import add_validation_roles
from scenebench.targets import TARGETS

RESULT_COLUMNS = ["filename", "start", "end", "recording", "seconds", "shard"]
MAX_BREAKDOWN_GROUPS = 30  # for a breakdown by recording that the user did not request


def run_audit(
    data: ScreenedDataset,
    evaluation: ScreenedDataset | None,
    options: SplitOptions,
    sample_rate: int,
    is_rate_given: bool,
    channel: Channel = "mix",
    named_set: str | None = None,
    is_protocol: bool = False,
    target: str = "single",
) -> AuditResult:
    """Check the data and fix its splits. Findings are returned, and never raised.

    Features will be extracted at `sample_rate`. `named_set` is the id of a named data set,
    and `is_protocol` says that its official folds must stay as published.
    """
    has_audio, is_trained = data.has_audio, bool(data.screenings)
    if is_trained and not has_audio:
        data, *others = link_identical_arrays([data, *filter(None, [evaluation])])
        evaluation = others[0] if others else None
    clips = data.build_table()
    labels = ClipLabels.parse(clips.label, TARGETS[target])
    group_keys = compute_group_keys(clips)
    findings = audio_quality.find_bad_files(clips) + audio_quality.find_silence_and_clipping(clips)
    if is_trained and not has_audio:
        findings.append(report_unchecked_audio())

    bandwidth = None
    if has_audio and not (is_rate_given or is_protocol):
        if bandwidth := shortcuts.find_common_rate(clips, labels.target):
            sample_rate = bandwidth
            findings.append(shortcuts.report_bandwidth(clips, sample_rate))
        findings += audio_quality.find_resampling_loss(
            clips, data.gather_field("energy_above"), sample_rate
        )

    all_clips, all_keys, datasets = clips.assign(is_evaluation=False), group_keys, [data]
    if evaluation:
        evaluation_clips = evaluation.build_table()
        filenames = evaluation_clips.filename + " (evaluation)"
        marked = evaluation_clips.assign(filename=filenames, is_evaluation=True)
        all_clips = pd.concat([all_clips, marked], ignore_index=True)
        all_keys, datasets = compute_group_keys(all_clips), [data, evaluation]
    exact = detection.find_exact_duplicates(all_clips)
    altered = detection.find_altered_duplicates(datasets, merge_keys(all_keys.values()), channel)
    duplicate_keys = detection.compute_duplicate_keys(
        np.r_[exact, altered], altered, len(all_clips)
    )

    planner = SplitPlanner(
        clips,
        labels,
        data.gather_band_statistics(sample_rate),
        group_keys,
        duplicate_keys[: len(clips)],
        options,
        is_protocol,
    )
    given_folds = read_given_folds(clips, options, is_trained)
    plan = planner.adopt_folds(given_folds) if given_folds else planner.generate_folds()
    findings += plan.findings

    final_roles, evaluation_table = np.full(len(clips), TRAIN), None
    if evaluation:
        final_roles, evaluation_findings = _check_evaluation_set(
            all_clips, all_keys, duplicate_keys, labels, is_protocol
        )
        shifted = evaluation_clips.set_axis(evaluation_clips.index + len(clips))
        findings += audio_quality.find_bad_files(shifted) + evaluation_findings
        evaluation_table = _group_evaluation_clips(
            evaluation_clips, duplicate_keys[len(clips) :], labels
        )

    splits, all_roles, shortcut_score, groups = None, None, None, plan.grouping.groups
    if folds := plan.folds:
        enforced_keys = planner.get_enforced_keys(plan.grouping)
        findings += leakage.find_leaks(clips, enforced_keys, folds.roles, folds.titles, named_set)
        if has_audio and (
            shortcut := shortcuts.find_shortcut(
                clips,
                labels.strata,
                groups,
                folds.roles,
                bool(bandwidth),
                labels.target.stratum_noun,
            )
        ):
            # Only the strata of exclusive classes give a score comparable with the systems'.
            shortcut_score = shortcut.score if labels.target.is_exclusive else None
            findings.append(shortcut.finding)
        labels, class_findings = fold_checks.drop_unscored_classes(labels, folds, is_trained)
        findings += class_findings + fold_checks.check_clip_coverage(folds)
        findings += fold_checks.check_class_coverage(folds, labels, is_trained)
        roles = np.vstack([folds.roles, final_roles])
        all_roles = np.pad(
            roles, ((0, 0), (0, len(all_clips) - len(clips))), constant_values=UNUSED
        )
        all_roles[-1, len(clips) :] = TEST
        roles = add_validation_roles(roles, groups, labels, options.split_seed)
        splits = Splits(labels.classes, folds.names, labels.values, groups, roles, target)

    findings = report_duplicates(all_clips, exact, altered, all_roles, has_audio) + findings
    if options.allow_leaks:
        findings = leakage.downgrade_leaks(findings)
    group_table = planner.build_group_table(plan.grouping)
    return AuditResult(
        splits=splits,
        clips=_select_result_columns(clips, plan.grouping, group_table.recording, options),
        evaluation=evaluation_table,
        facts=summarize_data(clips, labels, plan, has_audio),
        findings=sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity)),
        grouping=describe_grouping(clips, plan.grouping),
        splitting=folds.description if folds else "",
        bandwidth=bandwidth,
        shortcut_score=shortcut_score,
        grouping_margin=plan.grouping_margin,
        groups=group_table,
    )


def _check_evaluation_set(
    all_clips: pd.DataFrame,
    group_keys: dict[str, np.ndarray],
    duplicate_keys: np.ndarray,
    labels: ClipLabels,
    is_protocol: bool,
) -> tuple[np.ndarray, list[Finding]]:
    """Return the training clips' roles in the final training, and the findings."""
    is_evaluation = all_clips.is_evaluation.to_numpy()
    roles, titles = np.where(is_evaluation, TEST, TRAIN)[None], ["evaluation"]
    repaired_roles, findings = leakage.repair_given_split(
        all_clips, duplicate_keys, roles, titles, is_protocol
    )
    findings += leakage.find_leaks(all_clips, group_keys, roles, titles)
    for cell in labels.target.find_invalid_cells(all_clips.label[is_evaluation], labels.classes):
        message = f"The evaluation label {cell!r} is not a class of the training data."
        rows = all_clips.index[all_clips.label == cell].tolist()
        findings.append(Finding("unknown label", "stop", message, rows))
    for column in labels.target.find_recording_columns(all_clips[~is_evaluation].fillna("")):
        keys = factorize_keys(all_clips[column].fillna("").map(compute_recording_key))
        if shared := leakage.find_leaking_groups(keys, roles):
            message = (
                f"The evaluation set shares {len(shared):,} values of {column[3:]!r} with the"
                " training data, so its scores may not hold for new recordings."
            )
            rows = np.concatenate(shared).tolist()
            findings.append(Finding("crossing recordings", "caveat", message, rows))
    return repaired_roles[0, ~is_evaluation], findings


def _group_evaluation_clips(
    clips: pd.DataFrame, duplicate_keys: np.ndarray, labels: ClipLabels
) -> pd.DataFrame:
    columns = labels.target.find_recording_columns(clips)
    column_keys = [factorize_keys(clips[name]) for name in columns]
    groups = merge_keys([*compute_group_keys(clips).values(), duplicate_keys, *column_keys])
    return clips[["filename", "start", "end", "label"]].assign(group=groups)


def _select_result_columns(
    clips: pd.DataFrame, grouping: Grouping, group_names: pd.Series, options: SplitOptions
) -> pd.DataFrame:
    """Add `by:recording` if there are a few large groups, unless a column already gives them."""
    breakdowns = [name for name in clips if name.startswith("by:")]
    selected = clips[RESULT_COLUMNS + breakdowns]
    has_groups = grouping.basis != "known" or is_named(clips.recording)
    is_useful = has_groups and grouping.groups.max() < min(MAX_BREAKDOWN_GROUPS, len(clips) / 10)
    is_redundant = any(
        np.array_equal(factorize_keys(clips[name]), grouping.groups) for name in breakdowns
    )
    if (is_useful or options.folds == "each") and not is_redundant:
        return selected.assign(**{"by:recording": group_names})
    return selected
