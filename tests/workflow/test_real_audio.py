"""ESC-10, which the repository does not hold."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.helpers import (
    SHARED,
    create_config,
    needs_shared,
    read_result,
    run_in_process,
    write_table,
)

from scenebench import InputError

pytestmark = needs_shared
GMM = {"gmm": {"features": ["mfcc"], "model": "gmm", "params": {"components": 4}}}


@pytest.fixture
def table():
    Path("data").mkdir()
    Path("data/audio").symlink_to(SHARED / "esc10/audio")
    return write_table(pd.read_csv(SHARED / "esc10/meta.csv"))


@pytest.mark.slow
def test_a_clean_table_and_a_messy_one_give_the_same_predictions(table):
    dnn = {"features": ["mfcc"], "model": "dnn", "params": {"hidden": [100, 100], "steps": 2000}}
    run_in_process(create_config(GMM | {"dnn": dnn}))
    clean = read_result("predictions")
    assert read_result("scores").accuracy.min() >= 70
    messy = table.assign(
        filename=table.filename.str.replace("/", "\\"), fold="Fold " + table.fold.astype(str)
    )
    rows = messy.sample(frac=1, random_state=0).to_csv(
        sep=";", index=False, header=[" Path", "CLASS ", "Fold", "Identifier"]
    )
    Path("data/messy.csv").write_bytes(
        f"Geräusche;;;\n;;;\n{rows};;;\n".replace("\n", "\r\n").encode("utf-8-sig")
    )
    run_in_process(create_config(GMM | {"dnn": dnn}, dataset="data/messy.csv"))
    assert read_result("predictions").equals(clean)


def test_class_directories_with_a_recording_pattern(table):
    for row in table.itertuples():
        Path("sounds", row.label).mkdir(parents=True, exist_ok=True)
        Path("sounds", row.label, Path(row.filename).name).symlink_to(
            SHARED / "esc10" / row.filename
        )
    run_in_process({"dataset": "sounds", "run": ["baselines"], "recording_pattern": r"^\d-(\d+)-"})
    assert read_result("scores", "results/sounds/baselines").accuracy.max() > 85


def test_random_folds_are_refused_by_recording(table):
    write_table(table.assign(fold=np.random.default_rng(0).permutation(table.fold))[:80])
    with pytest.raises(InputError, match="recording '172649' is trained on and tested"):
        run_in_process(create_config(GMM))
