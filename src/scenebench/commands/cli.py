"""The `scenebench` command. Each subcommand's module is imported only when it is used."""

import argparse
import importlib
import os
import signal
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from scenebench.base.errors import InputError
from scenebench.base.version import __version__

INTERRUPTED_STATUS = 128 + signal.SIGINT
DATASET_HELP = "a table, a directory or the name of a public data set"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scenebench", description="Compare audio classifiers.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary)

    init = add_command("init", "write a starter config.yaml")
    init.add_argument("dataset", nargs="?", default="demo", help=DATASET_HELP)

    audit = add_command("audit", "find bad files, duplicates, data leakage and shortcuts")
    audit.add_argument("dataset", help=DATASET_HELP)
    audit.add_argument("--config", "-C", nargs="*", default=[], metavar="KEY=VALUE")
    audit.epilog = "It reads no config.yaml. Its exit status is 1 if a run would stop."

    add_command("run", "run the studies, and print their scores")

    plan = add_command("plan", "list finished and pending jobs, with time, memory and disk use")
    plan.add_argument("--cores", "-c", default="all", help="default: all of this machine's")
    _add_config_arguments(plan)

    diff = add_command("diff", "compare two results directories on their common clips")
    diff.add_argument("first", type=Path, help="alone, it is compared with its latest in earlier/")
    diff.add_argument("second", nargs="?", type=Path)
    diff.add_argument(
        "--output", "-o", type=Path, metavar="FILE", help="list the clips whose prediction changed"
    )

    clean = add_command("clean", "list cached files that the config no longer uses, and earlier/")
    clean.add_argument("--delete", action="store_true", help="remove the unused cached files")
    clean.add_argument(
        "--delete-earlier",
        action="store_true",
        help="remove earlier/: superseded results, models and edited files",
    )
    _add_config_arguments(clean)

    predict = add_command("predict", "label audio, or detect events in it, with a saved model")
    _add_model_arguments(predict)
    _add_predict_arguments(predict)

    export = add_command("export", "write a saved model as ONNX")
    _add_model_arguments(export)
    export.add_argument("output", nargs="?", type=Path, help="default: <model name>.onnx")
    _add_operating_point_arguments(export)
    export.add_argument("--force", action="store_true", help="replace existing files")
    return parser


def _add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configfile", "--configfiles", nargs="+", type=Path, default=[])
    parser.add_argument("--config", "-C", nargs="*", default=[], metavar="KEY=VALUE")
    parser.add_argument("--directory", "-d", type=Path, default=Path())


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a file in a study's models/ directory")
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="IMPORT_PATH",
        help="your own code that the model may run",
    )


def _add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="+", type=Path, help="audio files or directories")
    parser.add_argument(
        "--features",
        action="append",
        default=[],
        metavar="[TRAINING_PATH=]PATH",
        help="the directory or table with the audio's precomputed features",
    )
    parser.add_argument("--window", type=float, metavar="SECONDS", help="label each window")
    parser.add_argument("--hop", type=float, metavar="SECONDS", help="step between windows")
    parser.add_argument("--probabilities", action="store_true", help="add a column per class")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="PATH",
        help="a new .csv file, or a directory for one table of detections per file (resumable)",
    )
    parser.add_argument(
        "--aggregate-by",
        metavar="PATTERN",
        help="one row per subject, which this regular expression finds in each file's name",
    )
    _add_operating_point_arguments(parser)
    detections = parser.add_argument_group("detections", "merge adjacent windows into events")
    detections.add_argument("--format", choices=["csv", "raven", "audacity"])


def _add_operating_point_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "operating point", "replace the saved thresholds; repeat an option for several classes"
    )
    for option, summary in (
        ("--threshold", "the minimum probability"),
        ("--min-recall", "the threshold with this out-of-fold recall (sensitivity)"),
        ("--min-precision", "the threshold with this out-of-fold precision"),
    ):
        group.add_argument(
            option, action="append", default=[], metavar="[CLASS=]FRACTION", help=summary
        )


def _parse_arguments(arguments: list[str]) -> dict[str, Any]:
    if arguments[:1] == ["run"]:  # it passes unknown options on to Snakemake
        return {"command": "run", "arguments": arguments[1:]}
    return vars(build_parser().parse_args(arguments))


def _format_warning(message: Warning | str, *_: object, **__: object) -> str:
    return f"scenebench: warning: {message}\n"


def _format_error(error: Exception) -> str:
    if not (isinstance(error, OSError) and error.strerror):
        return str(error)
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror


def main() -> None:
    options = _parse_arguments(sys.argv[1:])
    command = options.pop("command")
    if command == "predict":
        # Its matrix products are small: more threads gain little, and lose much on a busy machine.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    warnings.formatwarning = _format_warning
    message = ""
    try:
        status = importlib.import_module(f"scenebench.commands.{command}").main(**options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        status = 1
    except KeyboardInterrupt:
        status, message = INTERRUPTED_STATUS, "interrupted"
    except (InputError, OSError) as error:
        status, message = 1, _format_error(error)
    with suppress(OSError):  # standard output may be the full disk
        sys.stdout.flush()
    if message:
        print(f"scenebench: {message}", file=sys.stderr, flush=True)
    os._exit(status)  # a normal exit would spend half a second on unloading libraries
