import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from auditing import audit_table, get_findings, screen_table
from support.grouped_audio import append_rows
from support.helpers import RATE, synthesize_tone, write_clips

from scenebench import InputError
from scenebench.checks.findings import AuditResult
from scenebench.checks.screening import Screening, measure_digital_silence
from scenebench.data.splits import TEST
from scenebench.report.findings import build_groups_table

RNG = np.random.default_rng(5)


@pytest.mark.parametrize(
    "name, subtype", [("copy.wav", "PCM_16"), ("copy.flac", "PCM_24"), ("copy.wav", "FLOAT")]
)
def test_a_duplicate_is_refused_in_given_folds_and_kept_together_in_generated_folds(
    clips, name, subtype
):
    soundfile.write(
        f"data/{name}",
        soundfile.read(
            f"data/{clips.filename[0]}", dtype="float32" if subtype == "FLOAT" else "int16"
        )[0],
        RATE,
        subtype,
    )
    data = screen_table(append_rows(clips, name))
    with pytest.raises(InputError, match=f"the same audio .*{clips.filename[0]}, {name}"):
        audit_table(data).raise_if_stopped()
    for seed in range(4):
        roles = audit_table(data, folds=3, split_seed=seed).splits.roles
        assert (roles[:, 0] == roles[:, -1]).all()


def test_segments_of_one_file_leak_unless_their_recordings_differ(clips):
    soundfile.write("data/long.wav", synthesize_tone(0, RNG, 4), RATE)

    def build_table(*spans):
        rows = [
            {"filename": "long.wav", "label": "bus"}
            | dict(zip(["start", "end", "fold", "recording"], span, strict=True))
            for span in spans
        ]
        return pd.concat([clips, pd.DataFrame(rows)])

    assert not audit_table(build_table((0, 2, 1, "ann"), (2, 4, 2, "bob"))).get_messages("stop")
    for spans, message in {
        ((0, 2, 1, "ann"), (1, 3, 2, "bob")): "one file is trained on and tested",
        ((0, 2, 1, "ann"), (2, 4, 2, "")): "one file is trained on and tested",
        ((0, 2, 1, ""), (2, 4, 2, "")): "one file is trained on and tested",
        ((0, 2, 1, "ann"), (3, 9, 1, "ann")): "long.wav: too short: it lasts 4.00 s",
    }.items():
        with pytest.raises(InputError, match=message):
            audit_table(build_table(*spans)).raise_if_stopped()


def test_a_silent_segment_belongs_to_its_file(clips):
    soundfile.write(
        f"data/{clips.filename[0]}", np.r_[synthesize_tone(0, RNG), np.zeros(4000)], RATE
    )
    first = clips[:1].assign(start=0.0, end=0.5)
    table = pd.concat([first, first.assign(start=0.5, end=1.0), clips[1:]])
    audit_result = audit_table(table.drop(columns=["recording", "fold"]))
    assert audit_result.splits.groups[:3].tolist() == [0, 0, 1]
    assert get_findings(audit_result, "silence")[0].clips == [1]


def test_clipping_names_its_clips(clips):
    soundfile.write(f"data/{clips.filename[7]}", np.clip(20 * synthesize_tone(0, RNG), -1, 1), RATE)
    (finding,) = get_findings(audit_table(clips), "clipping")
    assert finding.clips == [7] and clips.filename[7] in finding.message


@pytest.mark.parametrize(
    "training_name, evaluation_name, is_same",
    [
        ("Site 1", "site1", True),
        ("007", "7", True),
        ("Zoe\u0308", "zo\u00eb", True),
        ("1 11", "11 1", False),
        ("site 10", "site 1", False),
    ],
)
def test_spellings_of_a_recording_across_the_data_and_an_evaluation_set(
    clips, training_name, evaluation_name, is_same
):
    evaluation = write_clips(directory="other", recordings=1, seed=1)
    clips.loc[:1, "recording"], evaluation.loc[:1, "recording"] = training_name, evaluation_name
    audit_result = audit_table(clips, screen_table(evaluation.drop(columns="fold"), "other"))
    expected = [[0, 1, 36, 37]] if is_same else []
    assert [leak.clips for leak in get_findings(audit_result, "leak")] == expected


def test_naming_two_recordings_does_not_suppress_the_caveat(clips):
    clips = clips.drop(columns="fold")
    assert not audit_table(clips).get_messages("caveat")
    clips.loc[2:, "recording"] = ""
    assert "34 of 36 clips" in audit_table(clips).get_messages("caveat")[0]
    unnamed = audit_table(clips.drop(columns="recording"))
    assert unnamed.facts["Recordings"] == "none named"
    assert "recording" not in unnamed.grouping + unnamed.splitting


@pytest.mark.parametrize("pitch, is_lost", [(60_000, True), (2000, False)])
def test_the_default_sample_rate_may_not_remove_a_class(clips, pitch, is_lost):
    for name in clips.filename[clips.label == "tram"]:
        call = 0.3 * np.sin(2 * np.pi * pitch * np.arange(96_000) / 384_000)
        soundfile.write(f"data/{name}", call + 0.02 * RNG.standard_normal(len(call)), 384_000)
    data = screen_table(clips)
    stops = audit_table(data).get_messages("stop")
    assert ["'tram'" in text and "sample_rate: 384000" in text for text in stops] == (
        [True] if is_lost else []
    )
    assert not audit_table(data, rate=RATE).get_messages("stop")


def test_too_few_recordings_is_a_finding_that_names_the_class_and_the_remedy(clips):
    audit_result = audit_table(clips[6:], folds=7)
    assert audit_result.splits is None and audit_result.facts["Clips"] == "30"
    with pytest.raises(InputError, match=r"class 'bus' has 3.*folds: 6"):
        audit_result.raise_if_stopped()
    with pytest.raises(InputError, match="too few recordings to split"):
        audit_table(clips.assign(recording=clips.label).drop(columns="fold")).raise_if_stopped()


def test_a_scarce_class_does_not_stop_the_rest(clips):
    clips = clips.drop(columns="fold")
    audit_result = audit_table(clips[8:])
    assert len(audit_result.splits.folds) == 5 and not audit_result.get_messages(
        "stop"
    ) + audit_result.get_messages("caveat")
    assert ((audit_result.splits.roles[:-1] == TEST).sum(axis=0) == 1).all()
    audit_result = audit_table(clips[10:])
    (finding,) = get_findings(audit_result, "rare class")
    assert (finding.severity, finding.clips) == ("caveat", [0, 1]) and "'bus'" in finding.message
    assert not audit_result.get_messages("stop") and set(
        audit_result.splits.list_test_entries()[1]
    ) == set(range(2, 26))


@pytest.mark.parametrize("folds", [3, 50])
def test_screenings_and_audits_survive_saving(clips, folds):
    data, evaluation = screen_table(clips), screen_table(clips[:3].drop(columns="fold"))
    audit_result = audit_table(data, evaluation, folds=folds)
    for number, screening in enumerate(data.screenings):
        screening.save("screening")
        data.screenings[number] = Screening.load("screening")
    audit_table(data, evaluation, folds=folds).save("audit")
    loaded = AuditResult.load("audit")
    assert loaded.findings == audit_result.findings != [] and loaded.facts == audit_result.facts
    assert loaded.groups.equals(audit_result.groups)
    assert loaded.clips.equals(audit_result.clips) and loaded.evaluation.equals(
        audit_result.evaluation
    )
    assert (
        loaded.splits is None
        if folds == 50
        else (loaded.splits.roles == audit_result.splits.roles).all()
    )


def test_quiet_recordings_are_not_padded(clips):
    for name in clips.filename[clips.label == "bus"]:
        samples = np.round(0.6 * RNG.standard_normal(4000)).astype(np.int16)
        assert np.mean(samples == 0) > 0.5
        soundfile.write(f"data/{name}", samples, RATE)
    data = screen_table(clips)
    assert not data.build_table().zeros.any()
    assert not get_findings(audit_table(data), "shortcut")


def test_digital_silence_counts_long_runs_of_zeros_anywhere():
    samples = np.r_[np.zeros(800), np.tile([1, 0, 0], 1000), 1, np.zeros(500), 1, np.zeros(698)]
    assert measure_digital_silence(samples, RATE) == pytest.approx((800 + 500 + 698) / 5000)
    assert measure_digital_silence(np.zeros(3), RATE) == 1


def test_groups_table_gives_each_clips_recording_fold_and_source(clips):
    shutil.copy(f"data/{clips.filename[0]}", "data/again.wav")
    table = pd.concat([clips, clips[:1].assign(filename="again.wav")], ignore_index=True)
    table.loc[[0, 1, 36], "recording"] = ""
    groups = build_groups_table(audit_table(table, infer_recordings=False))
    assert list(groups) == ["filename", "recording", "fold", "source"]
    assert groups.fold.tolist() == table.fold.tolist()
    assert groups.source.tolist() == ["duplicate", "file", *["named"] * 34, "duplicate"]
    assert groups.recording[2:36].tolist() == table.recording[2:36].tolist()
    assert groups.recording[0] == groups.recording[36] != groups.recording[1]
