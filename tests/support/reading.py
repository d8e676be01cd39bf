"""Build small inputs for the readers, and read them."""

import io
from pathlib import Path

import openpyxl
import pandas as pd
import yaml

from scenebench.commands import init
from scenebench.data.manifest import FILE_METADATA_DEFAULTS, build_manifest
from scenebench.data.readers.dataset import read_clips
from scenebench.data.readers.options import ReadingOptions

RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
)


def create_empty_files(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def write_file(path, content):
    create_empty_files(path)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def read_dataset(path="d", is_evaluation=False, **options):
    return read_clips(Path(path), ReadingOptions(**options), is_evaluation)


def read_table_content(content, name="t.csv", encoding=None, **columns):
    """Return the clips of a table whose audio need not exist."""
    write_file(name, content)
    options = ReadingOptions(columns=columns, encoding=encoding)
    return read_clips(Path(name), options, has_audio=False).clips


def read_annotation_tables(tables, audio=("a.wav", "b.wav"), **options):
    """Write {name: content} under n/ and empty `audio` files under d/, and read them."""
    create_empty_files(*(f"d/{name}" for name in audio))
    for name, content in tables.items():
        write_file(f"n/{name}", content)
    return read_dataset(annotations="n", **options)


def format_raven_table(extra_headers, *rows):
    """Each row is (start, end, *cells under `extra_headers`)."""
    lines = ["\t".join([RAVEN_HEADER, *extra_headers])]
    for number, (start, end, *cells) in enumerate(rows, 1):
        lines.append("\t".join(map(str, [number, "Spectrogram 1", 1, start, end, 0, 9, *cells])))
    return "\n".join(lines) + "\n"


def build_windows(listing, durations, window_seconds=3):
    metadata = pd.DataFrame(
        FILE_METADATA_DEFAULTS | {"length": list(durations.values())}, list(durations)
    )
    return build_manifest(listing.clips, metadata, window_seconds, listing.events)


def build_workbook(*rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell_range in merged:
        book.active.merge_cells(cell_range)
    book.save(content := io.BytesIO())
    return content.getvalue()


def read_configured_dataset(config):
    options = {key: config[key] for key in ReadingOptions.model_fields if key in config}
    return read_dataset(config["dataset"], **options)


def run_init(path):
    """Return the config that `init` writes, and the clips that it yields."""
    Path("config.yaml").unlink(missing_ok=True)
    init.main(str(path))
    config = yaml.safe_load(Path("config.yaml").read_text("utf-8"))
    return config, read_configured_dataset(config).clips
