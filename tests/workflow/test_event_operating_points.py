"""An operating point for timed events, from the config to the saved model and the page."""

import json
import re
from pathlib import Path

import pandas as pd
from support.helpers import create_config, read_result, run_in_process, write_table
from support.nights import write_night

import scenebench

RESULTS = Path("results/night/s")


def test_the_table_and_the_page_show_the_saved_models_event_thresholds():
    calls = pd.concat([write_night(f"night/{n}.wav", n) for n in range(4)])
    write_table(calls, "calls.csv")
    settings = {"dataset": "night", "annotations": "calls.csv", "clip_seconds": 1, "folds": 2}
    settings |= {"min_recall": {"owl": 0.5}, "aggregate_by": "filename", "final": True}
    systems = {"ridge": {"features": ["summary"], "model": "ridge"}}
    run_in_process(create_config(systems, **settings), "report")

    model = scenebench.load(RESULTS / "models" / "ridge")
    table = read_result("tables/operating_points", RESULTS).set_index("Class")
    assert table.Threshold.round(6).to_dict() == {
        name: round(value, 6) for name, value in model.thresholds.items()
    }
    assert table.Positives.to_dict() == calls.label.value_counts().to_dict()
    assert table.Minimum.to_dict() == {"frog": "", "owl": "50 % recall", "wren": ""}
    assert "False alarms per hour" in table and "Specificity (%)" not in table

    page = (RESULTS / "report.html").read_text()
    views = json.loads(re.search(r'id="operating-data"[^>]*>(.*?)</script>', page)[1])["ridge"]
    owl = next(view for view in views if view["name"] == "owl")
    curve = model.decision_parameters.curves[model.classes.index("owl")]
    assert [point[0] for point in owl["points"]] == curve.thresholds.tolist()
    assert owl["points"][owl["savedIndex"]][0] == model.thresholds["owl"]

    strict = model.with_operating_point({"owl": 1}).detect("night/0.wav")
    assert "owl" in {e.label for e in model.detect("night/0.wav")} - {e.label for e in strict}
    assert [row.subject for row in model.label_subjects("night", r"(\d)")] == list("0123")
