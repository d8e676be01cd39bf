"""Normal against abnormal lung sounds at `min_recall: 0.9`, counted from `predict`'s output.

    python benchmarks/sprsound_screening.py SPRSound/BioCAS2022 WORK_DIRECTORY

It trains `baselines` on the training set, and predicts the test files of other patients. Files
that are labelled `Poor Quality` are left out. The counting uses none of scenebench's code.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

PATIENT_PATTERN = r"^(\d+)_"


def read_labels(annotation_directory: Path, audio_directory: Path) -> pd.DataFrame:
    rows = []
    for path in sorted(annotation_directory.glob("*.json")):
        label = json.loads(path.read_text())["record_annotation"]
        if label != "Poor Quality":
            filename = str(audio_directory / f"{path.stem}.wav")
            patient = path.stem.partition("_")[0]
            rows.append((filename, "Normal" if label == "Normal" else "Abnormal", patient))
    return pd.DataFrame(rows, columns=["filename", "label", "patient"])


def run_scenebench(directory: Path, *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "scenebench", *arguments], cwd=directory, check=True)


def predict_labels(directory: Path, model: str, files: pd.Series, *options: str) -> pd.Series:
    """Return `predicted`, indexed by the output's first column."""
    output = directory / "predicted.csv"
    output.unlink(missing_ok=True)
    run_scenebench(directory, "predict", model, *files, *options, "--output", str(output))
    table = pd.read_csv(output, dtype=str)
    return table.set_index(table.columns[0]).predicted


def print_rates(title: str, is_abnormal: pd.Series, predicted: pd.Series) -> None:
    is_marked = predicted[is_abnormal.index] == "Abnormal"
    rates = {
        "sensitivity": is_marked[is_abnormal],
        "specificity": ~is_marked[~is_abnormal],
        "precision": is_abnormal[is_marked],
    }
    cells = (f"{name} {hits.mean():.1%} ({hits.sum()}/{len(hits)})" for name, hits in rates.items())
    print(f"{title}: {', '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cores", default="all")
    arguments = parser.parse_args()
    root, directory = arguments.dataset.resolve(), arguments.directory.resolve()
    training = read_labels(root / "train2022_json", root / "train2022_wav")
    test = read_labels(root / "test2022_json" / "inter_test_json", root / "test2022_wav")
    assert not set(training.patient) & set(test.patient)
    directory.mkdir(parents=True, exist_ok=True)
    training.to_csv(directory / "training.csv", index=False)
    config = {"dataset": "training.csv", "name": "lungs", "run": "baselines", "final": True}
    config |= {"min_recall": 0.9, "aggregate_by": "patient"}
    (directory / "config.yaml").write_text(json.dumps(config))
    run_scenebench(directory, "run", "--cores", arguments.cores)

    results = directory / "results" / "lungs" / "baselines"
    system = json.loads((results / "run.json").read_text())["headline"]["system"]
    model = str(results / "models" / system)
    is_abnormal = test.set_index("filename").label == "Abnormal"
    print_rates(f"{system}, files", is_abnormal, predict_labels(directory, model, test.filename))
    by_patient = predict_labels(directory, model, test.filename, "--aggregate-by", PATIENT_PATTERN)
    is_mostly_abnormal = is_abnormal.groupby(test.patient.to_numpy()).mean() >= 0.5
    print_rates(f"{system}, patients", is_mostly_abnormal, by_patient)


if __name__ == "__main__":
    main()
