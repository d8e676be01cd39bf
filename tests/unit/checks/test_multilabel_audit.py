"""The audit of windows that have any number of labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from auditing import audit_table, get_findings, screen_table
from support.helpers import RATE

from scenebench.checks.findings import AuditResult
from scenebench.data.splits import TEST
from scenebench.splitting.labels import ClipLabels
from scenebench.splitting.validation import select_validation_clips
from scenebench.targets import TARGETS


def write_nights(count, **files_by_class):
    """Write `count` files of 20 windows. `files_by_class` lists the files with each class."""
    rng, rows = np.random.default_rng(0), []
    Path("data").mkdir()
    for night in range(count):
        soundfile.write(f"data/{night}.wav", 0.1 * rng.standard_normal(10 * RATE), RATE)
        for window in range(20):
            names = [
                name
                for offset, name in enumerate(files_by_class)
                if night in files_by_class[name] and offset <= window < offset + 2
            ]
            rows.append((f"{night}.wav", window / 2, window / 2 + 0.5, "\n".join(names)))
    return pd.DataFrame(rows, columns=["filename", "start", "end", "label"])


@pytest.mark.parametrize("seed", range(3))
def test_files_stay_whole_and_rare_classes_are_spread_or_dropped(seed):
    table = write_nights(15, wren=range(15), owl=range(5), rail=[3, 9], lark=[4])
    audit_table(table, target="multiple", split_seed=seed).save("audit")
    audit_result = AuditResult.load("audit")
    splits = audit_result.splits
    assert splits.classes == ["owl", "rail", "wren"] and not audit_result.get_messages("stop")
    assert splits.labels.tolist() == [
        [name in cell for name in splits.classes] for cell in table.label
    ]
    assert "'lark'" in get_findings(audit_result, "rare class")[0].message
    assert ((splits.roles[:-1] == TEST).sum(axis=0) == 1).all()
    for fold in range(5):
        testing, training = splits.get_test_indices(fold), splits.get_training_indices(fold)
        assert not set(table.filename[testing]) & set(table.filename[training])
        assert splits.labels[testing, 0].sum() == 2 and splits.labels[training].any(axis=0).all()


def test_one_class_against_background_in_few_recordings():
    audit_result = audit_table(write_nights(3, owl=[0, 2]), target="multiple")
    assert audit_result.splits.labels.shape == (60, 1) and len(audit_result.splits.folds) == 3
    assert not audit_result.get_messages("stop")


@pytest.mark.parametrize("files_by_class", [{"owl": [1]}, {}])
def test_with_no_class_to_score_the_run_stops(files_by_class):
    data = screen_table(write_nights(4, **files_by_class))
    assert "too few recordings" in audit_table(data, target="multiple").get_messages("stop")[0]


def test_given_folds_drop_a_class_that_one_fold_has_to_itself():
    table = write_nights(4, owl=range(4), lark=[0, 2])
    audit_result = audit_table(table.assign(fold=table.index // 20 % 2), target="multiple")
    assert audit_result.splits.classes == ["owl"] and not audit_result.get_messages("stop")


def test_validation_leaves_every_label_training_clips():
    rng = np.random.default_rng(0)
    groups, labels = np.arange(400) // 10, rng.random((400, 60)) < 0.004
    is_validation = select_validation_clips(
        groups, ClipLabels(TARGETS["multiple"], [], labels), rng
    )
    assert is_validation.any() and (labels[~is_validation].any(axis=0) == labels.any(axis=0)).all()


@pytest.mark.parametrize("recording", ["", "marsh"])
def test_one_long_recording_is_split_into_time_blocks_between_its_calls(recording):
    Path("data").mkdir()
    soundfile.write("data/night.wav", np.random.default_rng(0).normal(0, 0.1, 50 * RATE), RATE)
    starts = np.arange(100) / 2
    labels = np.where(np.arange(100) % 7 < 3, "owl", "")
    table = pd.DataFrame(
        {"filename": "night.wav", "start": starts, "end": starts + 0.5, "label": labels}
    )
    audit_result = audit_table(
        screen_table(table.assign(recording=recording), shard_count=1), target="multiple"
    )
    assert not audit_result.get_messages("stop") and len(audit_result.splits.folds) == 5
    assert get_findings(audit_result, "time blocks")[0].severity == "caveat"
    steps = np.diff(audit_result.splits.groups)
    assert set(steps) == {0, 1} and steps.sum() == 9
    assert not steps[(labels[1:] == "owl") & (labels[:-1] == "owl")].any()


def test_inferred_groups_do_not_confine_a_rare_class():
    """Three sites, of which one has 16 of the 18 positive windows."""
    rng, rows = np.random.default_rng(0), []
    site_filters = rng.normal(0, 6, (3, 25))
    Path("data").mkdir()
    for index in range(25):
        spectrum = np.fft.rfft(0.01 * rng.standard_normal(4 * RATE))
        gains = np.interp(np.linspace(0, 24, len(spectrum)), range(25), site_filters[index % 3])
        name = f"{rng.integers(10**9)}.wav"
        soundfile.write(f"data/{name}", np.fft.irfft(spectrum * 10 ** (gains / 20)), RATE)
        call_count = 2 if index in (*range(0, 24, 3), 1) else 0
        rows += [
            (name, window / 2, window / 2 + 0.5, "owl" if 0 < window <= call_count else "")
            for window in range(8)
        ]
    table = pd.DataFrame(rows, columns=["filename", "start", "end", "label"])
    splits = audit_table(table, target="multiple").splits
    assert splits.labels.sum() == 18 and len(splits.folds) == 5
    assert min(splits.labels[splits.get_training_indices(fold)].sum() for fold in range(5)) >= 12
