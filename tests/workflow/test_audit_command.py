"""`scenebench audit` and `scenebench.audit`."""

import shutil
from pathlib import Path

import pandas as pd
from support.helpers import (
    TABLE,
    count_pending_jobs,
    create_config,
    run_preloaded,
    run_scenebench,
    write_config,
    write_table,
)

import scenebench as library


def test_clean_data_passes_and_a_run_reuses_the_screenings(clips):
    assert "This data can be used as it is." in run_scenebench("audit", TABLE).stdout
    assert pd.read_csv("results/data/audit.csv").empty
    write_config(create_config())
    assert "screen" not in (jobs := count_pending_jobs()) and "train" in jobs


def test_data_that_a_run_would_refuse_gets_its_findings_by_file(clips):
    shutil.copy("data/audio/r0x0_0.wav", "data/audio/r1x1_0.wav")
    Path("data/audio/r2x0_0.wav").write_text("not audio")
    Path("data/audio/r2x5_1.wav").unlink()
    summary = run_preloaded("audit", TABLE, ok=False).stdout
    assert "A run would stop on this data." in summary and len(summary.splitlines()) < 30
    report = pd.read_csv("results/data/audit.csv").query("severity == 'stop'").set_index("filename")
    assert report.kind.to_dict() == {
        "audio/r2x0_0.wav": "bad file",
        "audio/r2x5_1.wav": "bad file",
        "audio/r0x0_0.wav": "leak",
        "audio/r1x1_0.wav": "leak",
    }
    assert report.loc["audio/r1x1_0.wav", ["label", "paired_with"]].tolist() == [
        "park",
        "audio/r0x0_0.wav",
    ]


def test_config_keys_apply_and_config_yaml_is_not_read(clips):
    write_table(clips.assign(fold=clips.index % 2))
    write_config({"allow_leaks": True})
    assert library.audit(TABLE).stops_a_run
    assert "folds: 3" in run_preloaded("audit", TABLE, "--config", "folds=3").stdout
    report = library.audit(clips.assign(filename="data/" + clips.filename), name="mine")
    assert not report.stops_a_run and report.facts["Clips"] == "36"
    assert report.report == Path("results/mine/audit.html") and report.report.is_file()
    assert Path("results/logs/audit_report/mine.log").is_file()


def test_audio_without_labels_is_still_checked_for_copies(clips):
    shutil.copy("data/audio/r0x0_0.wav", "data/audio/again.wav")
    report = library.audit("data/audio").findings
    assert report.kind.tolist() == ["labels", "exact copy", "exact copy"]
    assert report.severity[0] == "stop" and "label_pattern" in report.message[0]
    assert set(report.filename) == {"", "again.wav", "r0x0_0.wav"}


def test_the_groups_are_written_and_listed_on_the_page(clips):
    report = library.audit(TABLE)
    groups = pd.read_csv("results/data/groups.csv", dtype=str)
    columns = ["filename", "recording", "fold"]
    assert sorted(groups[columns].to_numpy().tolist()) == sorted(clips[columns].to_numpy().tolist())
    assert "r0-2x5: 2 clips; source: named; test fold: 3" in report.report.read_text()
