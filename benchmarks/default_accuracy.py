"""The accuracy of the default studies on real data sets, with their true recordings held out.

    python benchmarks/default_accuracy.py OUTPUT_DIRECTORY --esc10 meta.csv --ravdess DIRECTORY ...

Each data set runs through `scenebench run`, which also receives any other options.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml

STUDIES_DIRECTORY = Path(__file__).parents[1] / "workflow" / "studies"
TUT_SETS = ("tut2016", "tut2017")


def list_esc10(table):
    rows = pd.read_csv(table)
    return rows.assign(filename=[table.parent / name for name in rows.filename])


def list_ravdess(directory):
    """The third field of a name is the emotion, and the last is the actor."""
    paths = sorted(directory.glob("Actor_*/*.wav"))
    return [(path, f"emotion{path.stem.split('-')[2]}", path.parent.name) for path in paths]


def list_sprsound(directory):
    """A name starts with the patient's number."""
    annotations = {path.stem: path for path in directory.rglob("*.json")}
    return [
        (
            path,
            json.loads(annotations[path.stem].read_text())["record_annotation"],
            path.stem.split("_")[0],
        )
        for path in sorted(directory.glob("*_wav/*.wav"))
    ]


def list_digits(directory):
    """A name is digit_speaker_take."""
    return [(path, *path.stem.split("_")[:2]) for path in sorted(directory.glob("*.wav"))]


AUDIO_SETS = {
    "esc10": (list_esc10, "a table with filename, label, fold and recording"),
    "ravdess": (list_ravdess, "the directory that holds Actor_01 to Actor_24"),
    "sprsound": (list_sprsound, "SPRSound's BioCAS2022 directory"),
    "digits": (list_digits, "the Free Spoken Digit Dataset's recordings directory"),
}


def configure_audio_set(name, source, directory, study_name):
    rows = AUDIO_SETS[name][0](source)
    if isinstance(rows, list):
        rows = pd.DataFrame(rows, columns=["filename", "label", "recording"])
    rows.to_csv(table := directory / f"{name}.csv", index=False)
    return {"dataset": str(table), "run": study_name}


def configure_tut(name, clone, directory, study_name):
    """The study's systems whose features can be computed from the log-mel arrays."""
    import tut_arrays
    import tut_defaults

    tables = f"{name}.csv", f"{name}-evaluation.csv"
    config, clips = tut_arrays.write_dataset(name, clone, directory, *tables)
    shipped = yaml.safe_load((STUDIES_DIRECTORY / f"{study_name}.yaml").read_text())
    study = shipped["study"]
    if name == "tut2016":  # its clips last 30 s, and TUT 2017's 10 s
        study["systems"] |= shipped["with_long_clips"]["systems"]
    converted = tut_defaults.convert_study(study, clips, directory / f"{name}-arrays")
    return config | {"studies": {f"{study_name}-from-60-bands": converted}}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("output_directory", type=Path)
    for name, (_, description) in AUDIO_SETS.items():
        parser.add_argument(f"--{name}", type=Path, help=description)
    for name in TUT_SETS:
        parser.add_argument(f"--{name}", type=Path, help="a clone of github.com/luke-who/adl-cw")
    parser.add_argument("--study", choices=["baselines", "modern"], default="baselines")
    arguments, run_options = parser.parse_known_args()
    directory = arguments.output_directory.resolve()
    directory.mkdir(parents=True, exist_ok=True)
    for name in (*AUDIO_SETS, *TUT_SETS):
        if not (source := getattr(arguments, name)):
            continue
        configure = configure_tut if name in TUT_SETS else configure_audio_set
        config = configure(name, source.resolve(), directory, arguments.study)
        (path := directory / f"{name}.yaml").write_text(
            yaml.safe_dump(config | {"name": name}, sort_keys=False)
        )
        command = [sys.executable, "-m", "scenebench", "run", "--configfile", path, *run_options]
        subprocess.run(command, cwd=directory, check=True)


if __name__ == "__main__":
    main()
