import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from auditing import audit_table
from support.grouped_audio import append_rows, write_speakers
from support.helpers import (
    GMM,
    RATE,
    create_config,
    find_files_without_stamp,
    read_result,
    run_in_process,
    run_preloaded,
    synthesize_tone,
    write_clips,
    write_config,
    write_table,
)

from scenebench import InputError

RNG = np.random.default_rng(5)


def test_every_bad_file_is_named_in_one_message_before_any_training(clips):
    Path("data/text.wav").write_text("no audio here")
    Path("data/zero.wav").touch()
    soundfile.write("data/header.wav", np.zeros(0), RATE)
    soundfile.write("data/nan.wav", [0.1, np.nan], RATE, "FLOAT")
    truncated_names = [f"cut.{suffix}" for suffix in ("wav", "flac", "ogg", "mp3")]
    for name in truncated_names:
        soundfile.write(f"data/{name}", synthesize_tone(0, RNG, 12), RATE)
        os.truncate(f"data/{name}", os.path.getsize(f"data/{name}") // 2)
    append_rows(
        clips, "gone.wav", "text.wav", "zero.wav", "header.wav", "nan.wav", *truncated_names
    )
    write_config(create_config())
    text = run_preloaded("run", ok=False).text
    for expected in (
        "gone.wav (row 38): missing",
        "text.wav (row 39): undecodable",
        "zero.wav (row 40): empty",
        "header.wav (row 41): empty",
        "nan.wav (row 42): non-finite",
        "cut.wav (row 43): truncated",
        "cut.flac (row 44): truncated",
        "cut.ogg (row 45): truncated",
        "cut.mp3 (row 46): truncated",
    ):
        assert expected in text
    assert "Traceback" not in text and not Path("results/cache/train").exists()


def test_unusual_audio_and_file_names_are_processed(clips):
    unusual_files = {
        "ten ms.wav": (synthesize_tone(0, RNG, 0.01), RATE),
        'it\'s "{quoted}" $(x).flac': (np.zeros(4000), RATE),
        "silent too.wav": (np.zeros(4000), RATE),
        "pure.ogg": (0.5 * np.sin(np.arange(9000)), 22050),
        "stereo.mp3": (
            np.c_[synthesize_tone(0, RNG, 1, 48000), synthesize_tone(0, RNG, 1, 48000)],
            48000,
        ),
    }
    for name, signal in unusual_files.items():
        soundfile.write(f"data/{name}", *signal)
    append_rows(append_rows(clips, *list(unusual_files)[:2], fold="1"), *list(unusual_files)[2:])
    os.rename("data", directory := "my {data} 'set'")
    write_config(
        create_config(
            {"gmm": GMM | {"features": ["mfcc", "apgd"]}}, dataset=f"{directory}/meta.csv"
        )
    )
    run_preloaded("run")
    predicted = read_result("predictions", "results/my_data_set_/s").set_index("filename").predicted
    assert len(predicted) == 41 and set(unusual_files) < set(predicted.index)


def test_a_recording_on_both_sides_is_refused_or_stamped_everywhere(clips):
    clips.loc[0, "fold"] = "2"
    write_table(clips)
    with pytest.raises(
        InputError, match=r"recording 'r0-0x0' is trained on and tested \(fold 1, fold 2\)"
    ):
        audit_table(clips).raise_if_stopped()
    allowed_result = audit_table(clips, allow_leaks=True)
    allowed_result.raise_if_stopped()
    assert allowed_result.is_leaky and allowed_result.get_messages("caveat")[0].startswith(
        "LEAKY SPLIT"
    )
    run_in_process(create_config(allow_leaks=True), until="report")
    assert find_files_without_stamp(b"LEAKY SPLIT", "results/data/s") == []
    with pytest.raises(InputError, match="trained on and tested"):
        run_in_process(create_config())


def test_a_class_missing_from_a_fold_is_noted_and_scored_as_errors(clips):
    clips = write_table(clips[(clips.label != "bus") | (clips.fold == "1")])
    run_in_process(create_config())
    assert "Fold 1 has no training clips of 'bus'" in " ".join(
        audit_table(clips).get_messages("note")
    )
    rows = read_result("predictions")
    assert ((rows.predicted == rows.label) == (rows.label != "bus")).all()


def test_class_directories_may_repeat_file_names(clips):
    for number, row in clips.iterrows():
        Path("folders", row.label).mkdir(parents=True, exist_ok=True)
        shutil.copy(f"data/{row.filename}", f"folders/{row.label}/{number % 12:03}.wav")
    run_in_process(create_config(dataset="folders"))
    assert read_result("scores", "results/folders/s").accuracy[0] == 100


@pytest.mark.usefixtures("skip_figure_rendering")
def test_an_evaluation_set_with_and_without_labels(clips):
    evaluation = write_clips(directory="other", recordings=2, seed=1)
    systems = {
        "vote": {"features": ["mfcc"], "model": "gmm", "grid": {"components": [1, 2, 3]}, "vote": 3}
    }
    run_in_process(create_config(systems, evaluation="other/meta.csv"), until="report")
    assert read_result("tables/evaluation")["Accuracy (%)"][0] == 100
    lines = Path("results/data/s/evaluation/vote.output.txt").read_text().splitlines()
    assert lines == [f"{row.filename}\t{row.label}" for row in evaluation.itertuples()]
    run_in_process(create_config(systems, evaluation="other/audio"), until="report")
    submission = read_result("evaluation/vote.output", sep="\t")
    assert list(submission) == ["filename", "scene_label", "bus", "park", "tram"]
    assert (
        submission.scene_label.tolist()
        == submission.iloc[:, 2:].idxmax(axis=1).tolist()
        == evaluation.label.tolist()
    )
    shutil.copy(f"data/{clips.filename[3]}", "other/audio/seen.wav")
    with pytest.raises(InputError, match=r"the same audio .*seen.wav \(evaluation\)"):
        run_in_process(create_config(systems, evaluation="other/audio"))
    run_in_process(create_config(systems))
    assert not list(Path("results/data/s").glob("evaluation/*"))


def test_leaks_into_an_evaluation_set_by_pattern_column_or_uncut_copy(clips):
    evaluation = write_clips(directory="other", recordings=1, seed=1)
    write_table(clips.rename(columns={"recording": "site"}))
    write_table(evaluation.assign(recording=clips.recording[0]), "other/meta.csv")
    for settings in (
        {"evaluation": "other/audio", "recording_pattern": "^(.+)_"},
        {"evaluation": "other/meta.csv", "columns": {"recording": "site"}},
    ):
        with pytest.raises(InputError, match=r"recording .* tested \(evaluation\)"):
            run_in_process(create_config(**settings))
    samples = soundfile.read(f"data/{clips.filename[0]}", dtype="int16")
    soundfile.write("other/audio/copy.flac", *samples)
    with pytest.raises(InputError, match=r"the same audio .*copy.flac"):
        run_in_process(create_config(evaluation="other/audio", clip_seconds=0.2))


def test_folds_each_names_the_folds_after_a_speaker_column():
    table = write_speakers("{label}_{source}_{take}")
    write_table(table[["filename", "label"]].assign(speaker=table.source))
    run_in_process(create_config(folds="each"))
    rows = read_result("predictions").merge(table, on="filename")
    assert len(rows) == len(table) and (rows.fold == rows.source).all()
