"""A two-class study with overlapping classes, and new patients to predict."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from support.helpers import RATE, create_config, run_in_process, write_table

RESULTS = Path("results/data/s")
MODEL = RESULTS / "models" / "fusion"
POSITIVE = "wheeze's"  # it needs quoting in a shell
SYSTEMS = {
    "ridge": {"features": ["summary"], "model": "ridge"},
    "logistic": {"features": ["summary"], "model": "logistic"},
    "fusion": {"model": "fusion", "params": {"systems": ["ridge", "logistic"]}},
}


def write_patients(directory, patient_count, seed):
    """Write 2 to 6 clips per patient, whose labels can disagree. Returns the shuffled table."""
    rng, rows, time = np.random.default_rng(seed), [], np.arange(RATE // 4) / RATE
    Path(directory).mkdir()
    for patient in range(patient_count):
        prevalence = rng.choice([0.1, 0.8], p=[0.6, 0.4])
        for take in range(rng.integers(2, 7)):
            is_positive, name = rng.random() < prevalence, f"p{seed}x{patient}_{take}.wav"
            level = 0.02 * np.exp(0.5 * rng.standard_normal() + 0.8 * is_positive)
            samples = level * np.sin(2 * np.pi * 900 * time) + 0.03 * rng.standard_normal(len(time))
            soundfile.write(Path(directory, name), samples, RATE)
            rows.append((name, POSITIVE if is_positive else "normal", f"p{seed}x{patient}"))
    table = pd.DataFrame(rows, columns=["filename", "label", "patient"])
    return write_table(table.sample(frac=1, random_state=0), Path(directory, "meta.csv"))


def run_screening_study():
    """Train on data/, and write other patients to new/."""
    write_patients("data", 70, seed=0)
    write_patients("new", 70, seed=1)
    settings = {"min_recall": 0.9, "aggregate_by": "patient", "final": True, "folds": 3}
    run_in_process(create_config(SYSTEMS, **settings), "report")


def count_rates(is_positive, is_predicted):
    """Return sensitivity, specificity and precision in percent."""
    is_positive, is_predicted = np.asarray(is_positive), np.asarray(is_predicted)
    rates = is_predicted[is_positive], ~is_predicted[~is_positive], is_positive[is_predicted]
    return [100 * hits.mean() for hits in rates]
