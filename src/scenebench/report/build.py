"""Writing a study's tables, figures, texts and page."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xxhash

from scenebench.base import arrays
from scenebench.base.files import write_atomically
from scenebench.report.contents import (
    CLOSING_MESSAGE_FILE,
    FINDINGS_FILE,
    GROUPS_FILE,
    PREDICTION_METADATA_FILE,
    list_sections,
)
from scenebench.report.context import ReportContext
from scenebench.report.exports.csv_writer import write_csv
from scenebench.report.exports.events import name_events
from scenebench.report.exports.submissions import write_submissions
from scenebench.report.figures.figure import Plot, save_plots
from scenebench.report.figures.general import build_general_plots
from scenebench.report.findings import (
    build_clip_table,
    build_findings_table,
    build_groups_table,
    group_findings_by_topic,
)
from scenebench.report.learning_curve import LearningCurve
from scenebench.report.methods import describe_methods
from scenebench.report.page.rendering import write_page, write_text
from scenebench.report.page.view import build_page_view
from scenebench.report.papers import PAPER_VIEWS
from scenebench.report.playlist import Playlist
from scenebench.report.sections import PRIORITY_SECTIONS, SECTIONS
from scenebench.report.sections.contract import SectionInput
from scenebench.report.summary import Summary, build_summary, recommend_system
from scenebench.report.tables.general import build_general_tables
from scenebench.report.tables.latex import render_latex
from scenebench.report.tables.table import Table, escape_markdown
from scenebench.report.terminal import align_columns, wrap_text

MAX_CLOSING_LINES = 10  # besides the table


class ReportSources(NamedTuple):
    """The inputs of a report besides the scores."""

    audio_directory: str
    manifest: pd.DataFrame
    excerpts_path: Path  # outside the results directory, which users share without its audio
    learning_curve: LearningCurve | None = None
    saved_systems: Collection[str] = ()  # those with a model in the results directory


def write_report(
    context: ReportContext, sources: ReportSources, embed_audio: bool, output_directory: Path
) -> None:
    """Write exactly the files of `contents.list_report_files` under `output_directory`."""
    study, audit = context.study, context.audit
    recommendation = recommend_system(context)
    system = recommendation.system if recommendation else None

    clips = build_clip_table(audit, context.label_texts, sources.audio_directory)
    playlist = Playlist(clips, context.dataset_info.channel, embed_audio)
    inputs = SectionInput(
        context,
        system,
        playlist,
        sources.learning_curve,
        sources.audio_directory,
        output_directory,
        sources.manifest,
        sources.excerpts_path,
    )
    section_names = list_sections(study, context.target)
    # The playlist embeds audio in the order of addition.
    sections = [SECTIONS[name](inputs) for name in section_names if name in PRIORITY_SECTIONS]
    findings = [
        (topic, topic.add_to_playlist(playlist)) for topic in group_findings_by_topic(audit)
    ]
    sections += [SECTIONS[name](inputs) for name in section_names if name not in PRIORITY_SECTIONS]

    tables = build_general_tables(context, recommendation)
    tables += [table for section in sections for table in section.tables]
    plots = build_general_plots(context) + [plot for section in sections for plot in section.plots]
    paper_items = []
    if study.paper:
        paper_items = PAPER_VIEWS[study.paper.name](context, study.paper, sources.audio_directory)
    _write_items([*tables, *plots, *paper_items], context, output_directory)

    advice = [item for section in sections for item in section.advice]
    summary = build_summary(context, recommendation, sources.saved_systems, advice)
    methods = describe_methods(context, recommendation)
    paragraphs = map(escape_markdown, [*methods, context.data_caption])
    write_text(output_directory / "methods.md", "\n\n".join(paragraphs) + "\n")
    write_text(
        output_directory / CLOSING_MESSAGE_FILE,
        _format_closing_message(context, tables[0], summary),
    )
    write_csv(
        context.add_dataset_columns(build_findings_table(audit, clips)),
        output_directory / FINDINGS_FILE,
    )
    write_csv(
        context.add_dataset_columns(build_groups_table(audit)), output_directory / GROUPS_FILE
    )
    write_submissions(context, output_directory)
    _write_prediction_metadata(
        context, sources.manifest, output_directory / PREDICTION_METADATA_FILE
    )
    write_page(
        output_directory / "report.html",
        "report.html",
        view=build_page_view(context, system, sources.audio_directory),
        summary=summary,
        methods=methods,
        tables={table.name: table for table in tables},
        plots={plot.name: plot for plot in plots},
        paper_items=paper_items,
        fragments=[fragment for section in sections for fragment in section.fragments],
        findings=findings,
        playlist=playlist.build_page_data(context.directory),
    )


def _write_items(items: list[Table | Plot], context: ReportContext, output_directory: Path) -> None:
    caption = context.data_caption + (" Caveats are in methods.md." if context.caveats else "")
    plots = [item for item in items if isinstance(item, Plot)]
    save_plots(plots, output_directory / "figures", caption)
    for table in (item for item in items if isinstance(item, Table)):
        if table.printed_source:
            caption = table.printed_source
            frame = table.frame.assign(note=" ".join([caption, *table.notes]))
        else:
            caption = " ".join([context.data_caption, *context.caveats])
            frame = context.add_dataset_columns(table.frame.round(4 + context.extra_decimals))
        path = output_directory / "tables" / table.name
        write_csv(frame, path.with_suffix(".csv"))
        write_text(path.with_suffix(".md"), table.to_markdown(caption))
        write_text(path.with_suffix(".tex"), render_latex(table, caption))


def _write_prediction_metadata(context: ReportContext, manifest: pd.DataFrame, path: Path) -> None:
    """Store each row's group, a hash of its audio file (0 without audio), and any annotations."""
    hashes = {
        filename: xxhash.xxh3_64_intdigest(digest.encode()) if digest else 0
        for filename, digest in zip(manifest.filename, manifest.digest, strict=True)
    }
    audio_hashes = np.array([hashes[filename] for filename in context.clips.filename], np.uint64)
    values: dict[str, Any] = {"groups": context.truth.groups, "audio_hashes": audio_hashes}
    if timeline := context.splits.timeline:
        filenames = sorted(set(manifest.filename))
        values["events"] = name_events(timeline.events, filenames, context.classes).to_dict("list")
    with write_atomically(path) as temp_path:
        arrays.save_npz(temp_path, **values)


def _format_closing_message(context: ReportContext, scores: Table, summary: Summary) -> str:
    """Return the text that ends a run. Non-essential advice is included only if it fits."""
    lines = wrap_text(" ".join([summary.headline, *(item.text for item in summary.advice[:1])]))
    caveat_lines = wrap_text(" ".join(context.caveats))
    for item in summary.advice[1:]:
        item_lines = wrap_text(item.text) + ([f"  {item.command}"] if item.command else [])
        if item.is_essential or len(lines + item_lines + caveat_lines) < MAX_CLOSING_LINES:
            lines += item_lines
    title = f"{context.study.title}. {context.data_caption}"
    return "\n".join([title, *align_columns(scores, 5), *lines, *caveat_lines, ""])
