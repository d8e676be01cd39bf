"""`scenebench predict`: labels or timed events for audio files."""

import csv
import gc
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeVar

import numpy as np

from scenebench.base.errors import InputError
from scenebench.base.files import write_atomically
from scenebench.base.spreadsheets import escape_formula
from scenebench.commands.operating_point import apply_operating_point
from scenebench.serving.classifier import Classifier
from scenebench.serving.detection_formats import FormatName
from scenebench.serving.detection_output import DetectionDirectory, TableRenderer
from scenebench.serving.diagnostics import PredictionWarning, emit_warning
from scenebench.serving.inputs import InputFile, find_audio_files
from scenebench.serving.operating_point import validate_label_thresholds
from scenebench.serving.options import PredictionOptions
from scenebench.serving.parallel import map_files
from scenebench.serving.prediction import Prediction
from scenebench.serving.serialization import load_model
from scenebench.serving.subjects import SubjectPrediction

Item = TypeVar("Item")


def main(
    model: Path,
    audio: list[Path],
    window: float | None,
    hop: float | None,
    format: FormatName | None,
    output: Path | None,
    probabilities: bool,
    trust: list[str],
    aggregate_by: str | None = None,
    features: Sequence[str] = (),
    **operating_point: list[str],
) -> int:
    """Return 1 if any file could not be processed, and 0 otherwise."""
    gc.set_threshold(50_000)  # garbage collection would double the time to import torch
    warnings.simplefilter("always", PredictionWarning)
    options = PredictionOptions(window, hop)
    format_name = format or "csv"
    csv_path = output if output and format_name == "csv" and _is_csv_file(output) else None
    output_directory = None if csv_path else output
    classifier = apply_operating_point(load_model(model, trust), operating_point)
    target, classes = classifier.target, classifier.classes
    # Among more than two exclusive classes, a threshold can only filter detections.
    is_filtered = operating_point.get("threshold") and not target.supports_operating_points(
        len(classes)
    )
    requests_events = bool(format or output_directory or is_filtered)
    if aggregate_by is not None and (requests_events or options.is_windowed):
        raise InputError(
            "--aggregate-by writes one row per subject. Omit --format, --window and --hop, and give"
            " a .csv file as --output. With over two exclusive classes, omit --threshold too."
        )
    if requests_events and probabilities:
        raise InputError(
            "--probabilities applies to labels, not to detections. Omit --format, and give a .csv"
            " file as --output. With over two exclusive classes, omit --threshold too."
        )
    if not requests_events:
        validate_label_thresholds(target, classes, classifier.decision_parameters)
    options.resolve_window(classifier.clip_seconds)
    if classifier.provenance.is_synthetic:
        emit_warning("this model was trained on synthetic audio.")
    for argument in features:
        training_path, _, path = (
            ("", "", argument) if Path(argument).exists() else argument.rpartition("=")
        )
        classifier = classifier.with_features({training_path: path})
    files, empty_directories = find_audio_files(audio, classifier.input_reader.list_files)
    classifier, filenames = classifier.bind_inputs([str(file.path) for file in files])
    paths = list(map(Path, filenames))
    if paths != [file.path for file in files]:  # the rows of a feature table
        audio, files = paths, [InputFile(path, Path(path.name)) for path in paths]
    if format_name != "csv" and len(files) > 1 and not output_directory:
        raise InputError(f"--format {format} writes one table per audio file. Give --output.")
    for directory in empty_directories:
        kind = "audio" if classifier.input_reader.reads_audio else ".npy"
        _print_message(f"{directory} holds no {kind} files")

    if output_directory:
        renderer = TableRenderer(classifier, options, format_name)
        tables = DetectionDirectory(output_directory, renderer).write_tables(files)
        error_count = _report_errors(_show_progress(tables, len(files)))
    else:
        with _open_output(csv_path) as stream:
            if aggregate_by is not None:
                errors = _write_subjects(classifier, audio, aggregate_by, probabilities, stream)
            elif requests_events or (classifier.provenance.is_timed and not probabilities):
                renderer = TableRenderer(classifier, options, format_name)
                errors = _write_detections(renderer, paths, stream)
            else:
                errors = _write_labels(classifier, paths, options, probabilities, stream)
            error_count = _report_errors(errors)
    if output and output.exists():
        print(f"The predictions are in {output}", file=sys.stderr)
    return 1 if error_count or empty_directories else 0


def _is_csv_file(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and not path.is_dir()


@contextmanager
def _open_output(path: Path | None) -> Iterator[TextIO]:
    """Yield standard output, or a new file that appears only when it is complete."""
    if path is None:
        yield sys.stdout
        return
    if path.exists():
        raise InputError(f"{path} already exists. Delete it, or give another --output.")
    with (
        write_atomically(path) as temp_path,
        temp_path.open("w", encoding="utf-8", errors="surrogateescape") as stream,
    ):
        yield stream


def _print_message(message: object) -> None:
    print(f"scenebench: {message}", file=sys.stderr)


def _report_errors(results: Iterable[object]) -> int:
    """Consume `results`, print the errors among them, and return their count."""
    error_count = 0
    for result in results:
        if isinstance(result, InputError):
            _print_message(result)
            error_count += 1
    return error_count


def _show_progress(results: Iterable[Item], file_count: int) -> Iterable[Item]:
    if file_count < 2 or not sys.stderr.isatty():
        return results
    from tqdm import tqdm

    return tqdm(results, total=file_count, unit="file", leave=False)


def _write_detections(
    renderer: TableRenderer, paths: list[Path], stream: TextIO
) -> Iterator[InputError]:
    """Write one table for all `paths`, and yield the errors."""
    stream.write(renderer.format.header)
    stream.flush()  # a forked worker would write its copy of the buffer again
    tables = renderer.render_tables(paths)
    for table in tables if stream.isatty() else _show_progress(tables, len(paths)):
        if isinstance(table, InputError):
            yield table
        else:
            stream.write(table.rows)


def _write_labels(
    classifier: Classifier,
    paths: list[Path],
    options: PredictionOptions,
    with_probabilities: bool,
    stream: TextIO,
) -> Iterator[InputError]:
    """Write one CSV row per file or window, and yield the errors."""
    columns = ["filename", "start", "end"] if options.is_windowed else ["filename"]
    write_row = _start_table(classifier, columns, with_probabilities, stream)
    for prediction in map_files(
        lambda batch: classifier.label(batch, options.window, options.hop), paths, classifier
    ):
        if isinstance(prediction, InputError):
            yield prediction
        else:
            cells = [prediction.filename, round(prediction.start, 4), round(prediction.end, 4)]
            write_row(cells[: len(columns)], prediction)


def _write_subjects(
    classifier: Classifier,
    audio: list[Path],
    pattern: str,
    with_probabilities: bool,
    stream: TextIO,
) -> Iterator[InputError]:
    """Write one CSV row per subject, and yield the errors."""
    predictions = classifier.label_subjects(audio, pattern)
    write_row = _start_table(classifier, ["subject", "files"], with_probabilities, stream)
    for prediction in predictions:
        if isinstance(prediction, InputError):
            yield prediction
        else:
            write_row([prediction.subject, len(prediction.filenames)], prediction)


def _start_table(
    classifier: Classifier, key_columns: list[str], with_probabilities: bool, stream: TextIO
) -> Callable[[list, Prediction | SubjectPrediction], None]:
    """Write the header. Returns a function that writes a row, given the cells of `key_columns`."""
    target, writer = classifier.target, csv.writer(stream, lineterminator="\n")
    class_columns = classifier.probability_classes if with_probabilities else []
    header = [*key_columns, "predicted", *target.uncertainty_columns, *class_columns, "unfamiliar"]
    writer.writerow(map(escape_formula, header))
    stream.flush()  # a forked worker would write its copy of the buffer again

    def write_row(keys: list, prediction: Prediction | SubjectPrediction) -> None:
        numbers = [getattr(prediction, name) for name in target.uncertainty_columns]
        numbers += [prediction.probabilities[name] for name in class_columns]
        rounded = target.round_outputs(np.array(numbers), 4).tolist()
        cells = [*keys, prediction.predicted, *rounded, prediction.unfamiliar]
        writer.writerow(map(escape_formula, cells))

    return write_row
