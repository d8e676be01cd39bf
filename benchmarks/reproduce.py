"""Run both papers' studies on their own data, from public log-mel arrays.

    git clone https://github.com/luke-who/adl-cw
    python benchmarks/reproduce.py adl-cw reproduction --cores 16

The shipped study definitions run through the workflow, with each feature set replaced by a
precomputed approximation. A second call resumes. Other options are passed to `scenebench run`.
"""

import argparse
import itertools
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import tut_arrays
import yaml
from reproduction_summary import (
    DATASET_NAMES,
    POINTS_SUFFIX,
    REPLAYED_SYSTEM,
    format_point_name,
    write_summary,
)

from scenebench.base.paths import STUDIES_DIRECTORY
from scenebench.config.file import merge_mappings, read_config_file
from scenebench.features import resolve_feature

Definition = dict[str, Any]

CONVERSIONS = {"mfcc": tut_arrays.convert_to_mfcc, "logmel": tut_arrays.convert_to_logmel}
CONVERTIBLE_FEATURES = ("mfcc", "mfcc-static", "logmel")  # the others need the waveform
WAVEFORM_SYSTEMS = ("DNN-mfcc-settings",)  # it compares window lengths
PRINTED_SIZE = {"width": 96, "pools": [2, 2, 2], "depth": 2}  # Jallet's Table 1


def load_study(name: str, has_full_grid: bool) -> Definition:
    """Return the shipped study as it runs on the paper's data, with its grids as `points`."""
    shipped = read_config_file(STUDIES_DIRECTORY / f"{name}.yaml")
    study, systems = merge_mappings(shipped["study"], shipped.get("on_paper_data", {})), {}
    for system_name, system in study["systems"].items():
        grid = system.get("grid", {})
        points = system.get("points") or [
            dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())
        ]
        if PRINTED_SIZE in points and not has_full_grid:
            points = [PRINTED_SIZE]
        if system_name not in WAVEFORM_SYSTEMS and system.get("vote", 1) <= len(points):
            features = [name for name in system["features"] if name in CONVERTIBLE_FEATURES]
            systems[system_name] = system | {"features": features, "grid": {}, "points": points}
    return study | {"systems": systems}


def select_systems(systems: Definition, selections: list[str]) -> Definition:
    """Keep the systems named as `SYSTEM`, or as `SYSTEM:1,3` with the numbers of their points."""
    selected = {}
    for name, _, numbers in (selection.partition(":") for selection in selections):
        if name in systems:
            points = dict(zip(map(str, itertools.count(1)), systems[name]["points"], strict=False))
            requested = numbers.split(",") if numbers else list(points)
            if not set(requested) <= points.keys():
                raise SystemExit(f"--systems: {name} has the points 1 to {len(points)}.")
            selected[name] = systems[name] | {"points": [points[number] for number in requested]}
    return selected


def prepare_study(name: str, study: Definition, clone: Path, directory: Path) -> Definition:
    """Write the study's clip tables and arrays in `directory`, and return its config."""
    data = Path(DATASET_NAMES[name])
    tables = f"{data}/clips.csv", f"{data}-evaluation/clips.csv"
    keys, clips = tut_arrays.write_dataset(data.name.partition("-")[0], clone, directory, *tables)
    features, systems = {}, {}
    for system_name, system in study["systems"].items():
        labels = [f"{feature_name}-from-60-bands" for feature_name in system["features"]]
        systems[system_name] = system | {"features": labels}
        for label, feature_name in zip(labels, system["features"], strict=True):
            definition = study.get("features", {}).get(feature_name, {"base": feature_name})
            settings = resolve_feature(definition, feature_name)
            convert = partial(CONVERSIONS[settings.kind], settings=settings)
            tut_arrays.write_features(
                clips, convert, directory / data / label, settings.serialize()
            )
            features[label] = {
                "base": "precomputed",
                "path": str(data / label),
                "frame_rate": tut_arrays.FRAME_RATE,
            }
    title = f"{study['title']} (approximated from 60 log-mel bands, without the waveform)"
    converted = {"title": title, "paper": name, "features": features, "systems": systems}
    return {**keys, "size": "full", "studies": {name: converted}}


def build_points_config(config: Definition, all_systems: Definition) -> Definition:
    """Return a config in which each of Patiyal's grid points is a system, with its own interval.

    It reuses the trainings of `config`. Its leak replays are those of Table 3's network.
    """
    study, systems = config["studies"]["patiyal2016"], {}
    for name, system in study["systems"].items():
        all_points = all_systems[name]["points"]
        for point in system["points"] if len(all_points) > 1 else ():
            point_name = format_point_name(name, all_points.index(point) + 1)
            systems[point_name] = system | {"points": [point]}
        if name == "DNN-features":
            systems[REPLAYED_SYSTEM] = system
    studies = {f"patiyal2016{POINTS_SUFFIX}": study | {"systems": systems}} if systems else {}
    return config | {"evaluation": None, "studies": studies}


def run_workflow(config: Definition, directory: Path, arguments: list[str]) -> int:
    """Write the config of one study, run it, and return the exit status."""
    (name,) = config["studies"]
    (directory / f"{name}.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    command = [
        sys.executable,
        "-m",
        "scenebench",
        "run",
        *arguments,
        "--configfile",
        f"{name}.yaml",
    ]
    return subprocess.run(command, cwd=directory).returncode


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("clone", type=Path, help="a clone of github.com/luke-who/adl-cw")
    parser.add_argument("directory", type=Path, help="for the converted arrays and the results")
    parser.add_argument(
        "--systems", nargs="+", metavar="SYSTEM[:N,...]", help="default: all that --list shows"
    )
    parser.add_argument(
        "--full-grid", action="store_true", help="run Jallet's 84 points, and CRNN-2"
    )
    parser.add_argument("--list", action="store_true", help="list the systems and their points")
    parser.add_argument("--summary", action="store_true", help="summarise the existing results")
    return parser.parse_known_args()


def main() -> int:
    arguments, run_options = parse_arguments()
    studies = {name: load_study(name, arguments.full_grid) for name in DATASET_NAMES}
    systems = {name: system for s in studies.values() for name, system in s["systems"].items()}
    if arguments.list:
        for name, system in systems.items():
            for number, point in enumerate(system["points"], 1):
                print(f"{name}:{number}", point or system.get("params", ""))
        return 0
    selections = arguments.systems or list(systems)
    if unknown := [name for name in selections if name.partition(":")[0] not in systems]:
        raise SystemExit(f"--systems: {unknown[0]!r} is not one of {', '.join(systems)}.")
    directory, status = arguments.directory.resolve(), 0
    for name, study in () if arguments.summary else studies.items():
        if selected := select_systems(study["systems"], selections):
            config = prepare_study(name, study | {"systems": selected}, arguments.clone, directory)
            status |= run_workflow(config, directory, run_options)
            if name == "patiyal2016" and not status:
                points_config = build_points_config(config, systems)
                if points_config["studies"]:
                    options = [*run_options, "--until", "score"]
                    status |= run_workflow(points_config, directory, options)
    print(write_summary(directory))
    return status


if __name__ == "__main__":
    sys.exit(main())
