"""Reports on imported synthetic predictions, which need no training."""

import base64
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from scenebench.data.readers.prediction_table import format_probability_header
from support.helpers import RATE, create_config, require_program, run_in_process, write_table

RESULTS_DIRECTORY = Path("results/data/s")
SPECIAL_LABELS = [
    "<script>alert(1)</script>",
    "=1+1",
    "50%_a&b",
    "$x$",
    "[\\bad{#}~^|] Straße $\\frac$",
]


def write_clip_table(labels, per_recording=2, **columns):
    """Clips without audio, in data/meta.csv."""
    Path("data").mkdir(exist_ok=True)
    names = [f"audio/{number}.wav" for number in range(len(labels))]
    recordings = np.arange(len(labels)) // per_recording
    return write_table(
        pd.DataFrame({"filename": names, "label": labels, "recording": recordings} | columns)
    )


def simulate_predictions(clips, accuracy, seed=0):
    """Return the label for a fraction `accuracy` of the clips, and another class for the rest."""
    rng, (codes, names) = np.random.default_rng(seed), pd.factorize(clips.label)
    is_wrong = rng.permutation(len(clips)) >= accuracy * len(clips)
    return names[(codes + is_wrong * rng.integers(1, len(names), len(clips))) % len(names)]


def run_report(clips, predictions, **settings):
    """`predictions` has, for each system, its labels or a DataFrame with a column per class."""
    for name, predicted in predictions.items():
        is_table = isinstance(predicted, pd.DataFrame)
        columns = (
            predicted.rename(columns=format_probability_header)
            if is_table
            else {"predicted": predicted}
        )
        write_table(clips.filter(["filename", "start", "end"]).assign(**columns), f"{name}.csv")
    systems = {
        name: {"model": "imported", "params": {"table": f"{name}.csv"}} for name in predictions
    }
    run_in_process(create_config(systems, **settings), until="report")


def run_detection_report():
    """Of 12 owls, `keen` misses one and half of another, and has two false alarms."""
    Path("night").mkdir()
    for number in range(6):
        noise = np.random.default_rng(number).normal(0, 0.1, 12 * RATE)
        soundfile.write(f"night/{number}.wav", noise, RATE)
    spans = [(2.1, 2.9, "owl"), (5.2, 6.8, "owl"), (6.1, 6.9, "wren")]
    calls = [(f"{number}.wav", *span) for number in range(6) for span in spans]
    write_table(pd.DataFrame(calls, columns=["filename", "start", "end", "label"]), "calls.csv")
    windows = [(f"{number}.wav", start, start + 1) for number in range(6) for start in range(12)]
    clips = pd.DataFrame(windows, columns=["filename", "start", "end"])
    keen = 0.1 + 0.8 * pd.DataFrame({"owl": clips.start.isin([2, 5, 6]), "wren": clips.start == 6})
    keen.loc[[12 + 2, 5, 24 + 8, 24 + 9, 36, 48 + 7], "owl"] = 0.1, 0.1, 0.95, 0.99, 0.92, 0.9
    deaf = pd.DataFrame(np.random.default_rng(0).random(keen.shape), columns=keen.columns)
    timed = {"dataset": "night", "annotations": "calls.csv", "clip_seconds": 1}
    run_report(clips, {"keen": keen, "deaf": deaf}, **timed)


def read_closing_message(directory=RESULTS_DIRECTORY):
    return " ".join(Path(directory, ".closing.txt").read_text().split())


def decode_data_url(url):
    assert url.startswith("data:")
    return base64.b64decode(url.partition(",")[2])


def find_latex_overflows(paths, options="a4paper"):
    """Typeset the tables in an article, and return the overflow warnings."""
    require_program(shutil.which("pdflatex"), "LaTeX")
    inputs = "".join(f"\\input{{{path}}}\\clearpage\n" for path in paths)
    assert inputs
    Path("all.tex").write_text(
        f"\\documentclass[{options}]{{article}}\\begin{{document}}\n{inputs}\\end{{document}}\n"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-1500:]
    return re.findall(r"(?:Overfull|Float too large).*\n.*", process.stdout)
