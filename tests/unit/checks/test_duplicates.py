from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from auditing import ALTERATIONS, audit_table, get_findings, screen_table, write_altered_duplicate
from support.helpers import RATE, SHARED, needs_shared, synthesize_tone, write_clips

from scenebench import InputError
from scenebench.checks.duplicates import detection, fingerprint
from scenebench.data import audio
from scenebench.data.splits import TEST, TRAIN, UNUSED, VALIDATE

RNG = np.random.default_rng(3)


@pytest.fixture
def clips():
    return write_clips(seconds=2)


def append_duplicates(clips, alterations, root="data", **columns):
    """Append a duplicate of each of the first clips, as a separate recording."""
    first = clips[: len(alterations)]
    paths = [
        write_altered_duplicate(
            *audio.read_audio(Path(root, name)), alteration, Path(f"copy{index}").resolve(), RNG
        )
        for index, (name, alteration) in enumerate(zip(first.filename, alterations, strict=True))
    ]
    return pd.concat([clips, first.assign(filename=paths, recording=paths, **columns)])


def get_duplicate_sets(audit_result):
    return [
        members
        for finding in get_findings(audit_result, "altered copy")
        for members in finding.clip_sets
    ]


def test_every_kind_of_duplicate_is_found_and_kept_with_its_original(clips):
    data = screen_table(append_duplicates(clips.drop(columns="fold"), ALTERATIONS))
    for seed in range(3):
        audit_result = audit_table(data, split_seed=seed)
        assert get_duplicate_sets(audit_result) == [
            [index, 36 + index] for index in range(len(ALTERATIONS))
        ]
        assert (
            audit_result.splits.roles[:, : len(ALTERATIONS)] == audit_result.splits.roles[:, 36:]
        ).all()
    assert not audit_result.get_messages("stop") and not get_findings(audit_result, "conflict")


def test_many_duplicates_of_one_clip_are_joined_across_batches(clips, monkeypatch):
    monkeypatch.setattr(detection, "BATCH_SIZE", 3)
    table = append_duplicates(clips.iloc[[0] * 8], ALTERATIONS[:8])[8:]
    audit_result = audit_table(pd.concat([clips, table]).drop(columns="fold"))
    assert get_duplicate_sets(audit_result) == [[0, *range(36, 44)]]
    assert set(audit_result.splits.groups[36:]) == {audit_result.splits.groups[0]}


def test_a_few_duplicates_leave_the_training_of_given_folds_but_not_of_a_protocol(clips):
    data = screen_table(
        append_duplicates(clips, ["MP3", "trimmed"], fold="2", label=["bus", "tram"])
    )
    audit_result = audit_table(data)
    assert not audit_result.get_messages("stop") and not audit_result.is_leaky
    roles = np.where(audit_result.splits.roles == VALIDATE, TRAIN, audit_result.splits.roles)
    assert roles[:, 0].tolist() == [TEST, UNUSED, TRAIN, TRAIN]
    assert roles[:, 36].tolist() == [UNUSED, TEST, TRAIN, TRAIN]
    assert get_findings(audit_result, "copy left out")[0].clips == [0, 1, 36, 37]
    assert get_findings(audit_result, "conflict")[0].clip_sets == [[1, 37]]
    assert audit_result.findings[0].kind == "conflict"
    assert "no model is tested on a duplicate" in audit_result.findings[0].action
    official = audit_table(data, is_protocol=True)
    assert "2 of these sets in both" in get_findings(official, "altered copy")[0].action
    assert official.splits.roles.all() and get_findings(official, "crossing copies")


def test_many_duplicates_stop_given_folds(clips):
    data = screen_table(append_duplicates(clips, ["Vorbis"] * 12, fold="4"))
    with pytest.raises(
        InputError, match=r"altered duplicates is trained on and tested .*copy0.ogg"
    ):
        audit_table(data).raise_if_stopped()
    assert audit_table(data, allow_leaks=True).is_leaky
    assert not audit_table(data, folds=3).is_leaky


def test_a_duplicate_of_an_evaluation_clip_leaves_the_final_training(clips):
    evaluation = screen_table(
        append_duplicates(clips[5:6], ["quieter"])[1:].drop(columns="fold"), shard_count=1
    )
    audit_result = audit_table(clips, evaluation)
    assert get_duplicate_sets(audit_result) == [[5, 36]]
    assert np.flatnonzero(audit_result.splits.roles[-1] == UNUSED).tolist() == [5]
    assert audit_result.splits.roles[:-1].all()


def test_a_segment_of_a_long_file_is_matched_at_its_own_time(clips):
    samples = synthesize_tone(0, RNG, 12)
    soundfile.write("data/long.wav", samples, RATE)
    soundfile.write("data/cut.flac", samples[70_001:85_000], RATE)
    rows = [("long.wav", start, start + 4) for start in (0, 4, 8)] + [("cut.flac", None, None)]
    segments = pd.DataFrame(rows, columns=["filename", "start", "end"]).assign(label="bus")
    assert get_duplicate_sets(audit_table(pd.concat([clips.drop(columns="fold"), segments]))) == [
        [38, 39]
    ]


def test_one_background_under_every_clip_is_a_caveat_and_no_refusal(clips):
    background = RNG.standard_normal(2 * RATE)
    for name in clips.filename:
        samples = soundfile.read(f"data/{name}")[0]
        soundfile.write(f"data/{name}", 0.2 * samples + 0.1 * background, RATE)
    audit_result = audit_table(clips.drop(columns="fold"))
    assert not audit_result.get_messages("stop") and len(audit_result.splits.folds) == 5
    assert get_findings(audit_result, "crossing copies")[0].severity == "caveat"


@pytest.mark.parametrize("noise", [0.05, 0.003, 0.0001])
@pytest.mark.parametrize("harmonics", [1, 18])
def test_one_tone_in_independent_noise_is_no_duplicate(clips, noise, harmonics):
    phase = 2 * np.pi * 200 * np.arange(2 * RATE) / RATE
    hum = sum(0.1 / index * np.sin(index * phase) for index in range(1, harmonics + 1))
    for name in clips.filename:
        soundfile.write(f"data/{name}", hum + noise * RNG.standard_normal(len(hum)), RATE)
    assert get_duplicate_sets(audit_table(clips)) == []


def test_the_rarest_keys_are_paired_first_and_no_more_than_allowed():
    keys = np.array([7, 1, 7, 4, 7, 1, 9, 7])
    assert np.sort(fingerprint._pair_equal_keys(keys, 5), axis=0).T.tolist() == [[1, 5]]
    first, second = fingerprint._pair_equal_keys(keys, 7)
    assert len({*zip(first, second, strict=True)}) == 7 and (keys[first] == keys[second]).all()


@needs_shared
def test_real_duplicates_are_found_and_other_rain_clocks_and_digits_are_none():
    table = pd.read_csv(SHARED / "esc10/meta.csv", dtype=str).drop(columns="fold")
    table = table[table.label.isin(["rain", "clock_tick"])].sample(frac=1, random_state=0)
    combined = append_duplicates(table.assign(recording=""), ALTERATIONS * 2, SHARED / "esc10")
    assert get_duplicate_sets(audit_table(screen_table(combined, SHARED / "esc10"))) == [
        [index, 80 + index] for index in range(20)
    ]
    names = sorted(path.name for path in (SHARED / "fsdd/recordings").glob("*_george_*"))
    digits = pd.DataFrame({"filename": names, "label": [name[0] for name in names]})
    assert get_duplicate_sets(audit_table(screen_table(digits, SHARED / "fsdd/recordings"))) == []
