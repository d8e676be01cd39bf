"""`scenebench init`: write a starter config with the keys that the data set needs."""

import os
import textwrap
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from scenebench.base.errors import InputError, format_truncated_list, format_unknown_name
from scenebench.config.file import DEFAULT_CONFIG_PATH
from scenebench.data.catalogue import NAMED_SETS, identify_named_set
from scenebench.data.labels import split_labels
from scenebench.data.manifest import get_role_columns
from scenebench.data.precomputed.discovery import PrecomputedLayout, detect_precomputed_layout
from scenebench.data.readers.annotations.reader import describe_detector_output
from scenebench.data.readers.dataset import ClipListing, read_clips
from scenebench.data.readers.label_rules import ContinuousLabelsError
from scenebench.data.readers.layout_detection import Alternative, Layout, detect_layout
from scenebench.data.readers.numeric_labels import are_class_numbers, has_many_numbers
from scenebench.data.readers.patterns import NameField, PatternProposal
from scenebench.targets import TARGETS

MAX_ALTERNATIVE_LABELS = 4
LABEL_HINT = "# label_pattern: '^([^_]+)_' # its first group is the label\n"
RECORDING_HINT = """
# Files from one take, place or speaker must stay on one side of every split. Add a `recording`
# column to the table, or extract the recording from the file name:
# recording_pattern: '^([^_]+)_'
"""
CONFIG_TEMPLATE = """\
# `scenebench run` reads this file, and `scenebench plan` estimates the cost of a run.

{data}
run: [baselines] # also: mine (below), modern, patiyal2016, jallet2017
final: true # save each system for `scenebench predict`

studies:
  mine:
    systems:
      gmm:
        features: [mfcc, lfcc]
        model: gmm
        grid: {{ components: [4, 16] }}
      crnn:
        features: [logmel]
        model: crnn
        params: {{ pools: [5, 4], depth: 1, max_epochs: 30 }}
        grid: {{ width: [32, 64] }}
"""
PRECOMPUTED_TEMPLATE = """\
# `scenebench run` reads this file, and `scenebench plan` estimates the cost of a run.

{data}
final: true # save each system for `scenebench predict`

# For frames, add `frame_rate` (frames per second), which `clip_seconds` and `--window` need.
{features}
studies:
  mine:
    systems:
      logistic: {{ features: {names}, model: logistic }}
      svm: {{ features: {names}, model: svm }}
      forest: {{ features: {names}, model: forest }}
      ridge: {{ features: {names}, model: ridge }}
"""


def main(dataset: str) -> None:
    if DEFAULT_CONFIG_PATH.exists():
        raise InputError(f"{DEFAULT_CONFIG_PATH} already exists, and was not changed.")
    path = Path(os.path.expanduser(dataset))
    if dataset == "paper" or identify_named_set(dataset):
        _write_config(_format_yaml({"dataset": dataset}))
    elif path.exists() and (precomputed := detect_precomputed_layout(path)):
        _write_config_for_layout(precomputed.layout, precomputed)
    elif path.exists():
        _write_config_for_layout(detect_layout(path))
    else:
        raise InputError(
            f"There is no file or directory {dataset!r} in {Path.cwd()}, and it is an"
            f" {format_unknown_name('data set', dataset, [*NAMED_SETS, 'paper'])}"
        )


def _format_precomputed_config(data_section: str, precomputed: PrecomputedLayout) -> str:
    features = {
        f"features{number}": {"base": "precomputed", "path": str(path)}
        for number, path in enumerate(precomputed.sources, 1)
    }
    return PRECOMPUTED_TEMPLATE.format(
        data=data_section,
        features=_format_yaml({"features": features}),
        names=f"[{', '.join(features)}]",
    )


def _write_config(
    data_section: str,
    next_step: str = "scenebench run",
    precomputed: PrecomputedLayout | None = None,
) -> None:
    text = CONFIG_TEMPLATE.format(data=data_section)
    if precomputed:
        text = _format_precomputed_config(data_section, precomputed)
        for path, shape in precomputed.sources.items():
            axes = "(frames, values)" if len(shape) == 2 else "one vector"
            print(f"There is no audio. {path} has precomputed features, read as {axes}: {shape}.")
    DEFAULT_CONFIG_PATH.write_text(text, "utf-8")
    print(f"Wrote {DEFAULT_CONFIG_PATH}. Next: {next_step}")


def _format_yaml(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, allow_unicode=True, sort_keys=False, width=10_000)


def _format_layout(layout: Layout) -> str:
    options = layout.options.model_dump(exclude_defaults=True)
    return _format_yaml({"dataset": str(layout.dataset)} | options)


def _read_listing(layout: Layout, has_audio: bool) -> ClipListing | InputError:
    try:
        return read_clips(layout.dataset, layout.options, has_audio=has_audio)
    except InputError as error:
        return error


def _has_measured_labels(listing: ClipListing | InputError) -> bool:
    if isinstance(listing, InputError):
        return isinstance(listing, ContinuousLabelsError)
    labels = listing.clips.label
    return has_many_numbers(labels) and not are_class_numbers(labels)


def _write_config_for_layout(layout: Layout, precomputed: PrecomputedLayout | None = None) -> None:
    write_config = partial(_write_config, precomputed=precomputed)
    is_labelled = not layout.proposal or layout.proposal.label
    listing = _read_listing(layout, not precomputed) if is_labelled else None
    if listing and _has_measured_labels(listing):
        options = layout.options.model_copy(update={"target": "regression"})
        listing = _read_listing(layout := replace(layout, options=options), not precomputed)
    data_section = _format_layout(layout)
    print(data_section, *_describe_guesses(layout), sep="\n")
    if layout.alternative:
        print(alternative := _describe_alternative(layout.alternative))
        data_section += "\n" + textwrap.indent(alternative, "# ")
    if listing is None:
        next_step = "set `label_pattern`, or give a table or class directories"
        return write_config(data_section + LABEL_HINT, next_step)
    if isinstance(listing, InputError):
        print(listing)
        return write_config(data_section + RECORDING_HINT, "fix this, then scenebench run")
    print(*listing.notes, *_summarize_listing(listing), sep="\n")
    recording_columns = TARGETS[listing.target].find_recording_columns(listing.clips)
    has_recordings = (listing.clips.recording != "").any() or recording_columns
    return write_config(data_section if has_recordings else data_section + RECORDING_HINT)


def _describe_guesses(layout: Layout) -> list[str]:
    lines = []
    if layout.unused_tables:
        lines.append(
            "These tables also list audio, and are not used:"
            f" {format_truncated_list(layout.unused_tables)}"
        )
    if layout.detector_tables:
        lines.append(describe_detector_output(layout.detector_tables, is_used=False))
    if header := layout.options.columns.label:
        lines.append(f"The column {header!r} is assumed to be the label. If not, change `columns`.")
    if layout.options.target:
        lines.append("The labels are numbers to predict. If they name classes, remove `target`.")
    if layout.proposal:
        lines += _describe_proposal(layout.proposal)
    return lines


def _describe_proposal(proposal: PatternProposal) -> list[str]:
    lines = [
        "The patterns are guessed from the file names. Check what they match:"
        if proposal.label
        else "There is no table and no class directories, and the file names show no clear label."
    ]
    fields = {"label_pattern": proposal.label, "recording_pattern": proposal.recording}
    lines += [f"  {key} finds {_describe_field(field)}" for key, field in fields.items() if field]
    return lines + [
        f"  Or label_pattern: '{field.pattern}' for {_describe_field(field)}"
        for field in proposal.alternative_labels[:MAX_ALTERNATIVE_LABELS]
    ]


def _describe_alternative(alternative: Alternative) -> str:
    heading, proposal = alternative.condition, alternative.layout.proposal
    if proposal and proposal.label:
        heading += f", and the file names give the label ({_describe_field(proposal.label)})"
    keys = textwrap.indent(_format_layout(alternative.layout), "  ")
    return f"{textwrap.fill(f'{heading}, replace the keys above by:', 96)}\n{keys}"


def _describe_field(field: NameField) -> str:
    return f"{len(field.counts):,} values: {format_truncated_list(sorted(field.counts), 6)}"


def _summarize_numbers(listing: ClipListing) -> list[str]:
    target = TARGETS[listing.target]
    classes, labels = target.parse_labels(listing.clips.label)
    return [
        f"{len(labels):,} clips with {text}"
        for text in target.summarize_labels(labels, classes).values()
    ]


def _summarize_classes(listing: ClipListing) -> list[str]:
    clips, events = listing.clips, listing.events
    label_cells = clips.label if events is None else events.label
    class_counts = Counter(
        name for cell in label_cells for name in split_labels(cell)
    ).most_common()
    classes = format_truncated_list((f"{name} ({count:,})" for name, count in class_counts), 10)
    unit = "clips" if events is None else f"checked files, with {len(events):,} events"
    lines = [f"{len(clips):,} {unit} in {len(class_counts):,} classes: {classes}"]
    multiple_count, unlabelled_count = (
        label_cells.str.contains("\n").sum(),
        (label_cells == "").sum(),
    )
    if multiple_count or unlabelled_count:
        lines.append(
            f"{multiple_count:,} clips have several labels, and {unlabelled_count:,} have none."
        )
    return lines


def _summarize_listing(listing: ClipListing) -> list[str]:
    clips, target, recording_lines = listing.clips, TARGETS[listing.target], []
    lines = {str: _summarize_classes, float: _summarize_numbers}[target.label_type](listing)
    for column in ["recording", *target.find_recording_columns(clips)]:
        if names := sorted(set(clips[column]) - {""}):
            source = "" if column == "recording" else f" in the column {column[3:]!r}"
            recording_lines.append(
                f"{len(names):,} recordings{source}: {format_truncated_list(names, 6)}"
            )
    lines += recording_lines or ["No recordings are named, so the audit will infer them."]
    if folds := get_role_columns(clips):
        lines.append(f"The data defines {len(folds)} folds." if folds[1:] else "The data is split.")
    return lines
