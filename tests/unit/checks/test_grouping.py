import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from auditing import audit_table, get_findings, screen_table
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import KFold, StratifiedGroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from support.grouped_audio import (
    SPEAKERS,
    write_grouped_clips,
    write_segmented_recordings,
    write_speakers,
)
from support.helpers import SHARED, needs_shared

from scenebench import InputError
from scenebench.base.settings import validate_settings
from scenebench.checks.grouping import similarity
from scenebench.checks.grouping.inference import Grouping
from scenebench.checks.grouping.reporting import report_split_groups
from scenebench.checks.grouping.uncertainty import estimate_grouping_margin
from scenebench.checks.probe import ProbeComparison
from scenebench.data.splits import TEST
from scenebench.splitting.folds import assign_roles
from scenebench.splitting.labels import ClipLabels
from scenebench.splitting.options import SplitOptions
from scenebench.targets import TARGETS


def compute_agreement(audit_result, table):
    return adjusted_rand_score(table.source, audit_result.splits.groups)


@pytest.mark.parametrize(
    "name, description",
    [
        ("{label}_{source}_{take}", "field 2 of the file name"),
        ("{label}{source}{take}", "field 3 of the file name"),
        ("{label}/{source}/{take}", "directory level 2"),
        ("{index}", "sound alike"),
    ],
)
@pytest.mark.parametrize("count", [3, 7])
def test_speakers_are_found_and_held_out(name, description, count):
    table = write_speakers(name, SPEAKERS[:count])
    audit_result = audit_table(table)
    assert compute_agreement(audit_result, table) == 1 and description in audit_result.grouping
    assert len(audit_result.splits.folds) == min(count, 5) and not audit_result.get_messages("stop")
    (message,) = audit_result.get_messages("caveat")
    assert "probe" in message and "infer_recordings: false" in message
    assert adjusted_rand_score(audit_result.clips["by:recording"], table.source) == 1


@pytest.mark.parametrize(
    "name", ["{label}/{source}-{take}", "{label}/site{source}/{take}", "{index}"]
)
@pytest.mark.parametrize("sources", [3, 12])
def test_segments_of_one_recording_are_found(name, sources):
    table = write_segmented_recordings(name, sources)
    assert compute_agreement(audit_table(table), table) > 0.9


def test_ids_that_restart_in_each_class_do_not_join_the_classes():
    table = write_segmented_recordings()
    assert (
        compute_agreement(
            audit_table(table.assign(**{"by:x": (table.source % 100).astype(str)})), table
        )
        == 1
    )


def test_a_column_counts_by_its_name_or_else_by_the_sound():
    table = write_speakers()
    data = screen_table(
        table.assign(**{"by:take": table["take"].astype(str), "by:x": table.source})
    )
    assert audit_table(data).grouping == "clips that share the column 'x'"
    named = data._replace(clips=data.clips.rename(columns={"by:take": "by:patient"}))
    audit_result = audit_table(named)
    assert adjusted_rand_score(table["take"], audit_result.splits.groups) == 1
    assert "by:recording" not in audit_result.clips and not audit_result.get_messages("caveat")
    assert audit_table(named, infer_recordings=False).splits.groups.max() + 1 == len(table)


def test_independent_clips_stay_apart():
    table = write_grouped_clips(
        [(index % 3, index, index % 5) for index in range(150)], "{label}_{take}_{index}"
    )
    audit_result = audit_table(table)
    assert audit_result.splits.groups.max() > 135 and "share" not in audit_result.grouping


@pytest.mark.parametrize("names", ["bark growl mew purr hiss", "type1 type2 type3 type4 type5"])
def test_a_few_subdirectories_of_a_class_are_subclasses(names):
    kinds = zip([0, 0, 1, 1, 1], names.split(), strict=True)
    table = write_grouped_clips(
        [(*kind, index) for kind in kinds for index in range(20)], "{label}/{source}/{take}"
    )
    audit_result = audit_table(table)
    assert get_findings(audit_result, "kinds") and len(audit_result.splits.folds) == 5
    for fold in range(5):
        assert table.source[audit_result.splits.get_training_indices(fold)].nunique() == 5


def test_a_class_of_one_speaker_falls_back_to_its_files():
    table = write_speakers("{label}_{source}_{take}").query("label != 'c2' or source == 'ann'")
    audit_result = audit_table(table)
    assert "'c2'" in get_findings(audit_result, "one recording")[
        0
    ].message and not audit_result.get_messages("stop")
    assert len(audit_result.splits.list_test_entries()[1]) == len(table)


@pytest.mark.parametrize("given", ["fold", "recording"])
def test_given_splits_are_kept_with_a_caveat_if_they_leak_inferred_groups(given):
    table = write_segmented_recordings()
    data = screen_table(table.assign(**{given: [f"{index % 9}" for index in range(len(table))]}))
    audit_result = audit_table(data)
    assert (
        audit_result.splits.roles == audit_table(data, infer_recordings=False).splits.roles
    ).all()
    (finding,) = get_findings(audit_result, "crossing recordings")
    given_score, grouped_score = map(int, re.findall(r"(\d+) %", finding.message)[:2])
    assert finding.severity == "caveat" and given_score > grouped_score + 10
    clean = audit_table(table.assign(**{given: (table.source % 6).astype(str)}))
    assert not get_findings(clean, "crossing recordings")


def test_a_speaker_in_the_evaluation_set_is_a_caveat():
    table = write_speakers().rename(columns={"source": "by:speaker"})
    is_evaluation = (table["by:speaker"] == "gus") | (table["by:speaker"] == "ann") & (
        table["take"] < 2
    )
    audit_result = audit_table(table[~is_evaluation], screen_table(table[is_evaluation]))
    assert "'speaker'" in get_findings(audit_result, "crossing recordings")[0].message
    assert audit_result.evaluation.group.nunique() == 2


def test_each_recording_can_have_a_fold_of_its_own():
    table = write_speakers("{label}_{source}_{take}")
    splits = audit_table(table, folds="each").splits
    assert sorted(splits.folds) == SPEAKERS
    assert ((splits.roles[:-1] == TEST) == (table.source.to_numpy() == np.c_[splits.folds])).all()


@pytest.mark.parametrize("value", [0, "all", 1.5])
def test_invalid_folds_give_one_error(value):
    with pytest.raises(InputError, match=r"valid:\n  - folds: give a number .*`each`, not \S+$"):
        validate_settings(SplitOptions, {"folds": value})


def test_classes_too_large_to_cluster_at_once(monkeypatch):
    rng, sources = np.random.default_rng(0), np.arange(1800) // 3
    embeddings = rng.standard_normal((600, 30))[sources] + 0.2 * rng.standard_normal((1800, 30))
    monkeypatch.setattr(similarity, "BLOCK_SIZE", 400)
    clusters = similarity.cluster_within_classes(embeddings, sources % 2, np.arange(1800))
    assert np.mean(clusters[::3] == clusters[1::3]) > 0.9 and clusters.max() > 350


@needs_shared
def test_real_speakers_with_and_without_their_names():
    names = sorted(path.name for path in (SHARED / "fsdd/recordings").glob("*.wav"))[::2]
    table = pd.DataFrame(
        [(index, *index.split("_")[:2]) for index in names], columns=["filename", "label", "source"]
    )
    assert (
        compute_agreement(audit_table(screen_table(table, SHARED / "fsdd/recordings")), table) == 1
    )
    for number, name in enumerate(names):
        Path(f"{number * 7919 % 1009}.wav").symlink_to(SHARED / "fsdd/recordings" / name)
    table["filename"] = [f"{number * 7919 % 1009}.wav" for number in table.index]
    assert compute_agreement(audit_table(screen_table(table, ".")), table) > 0.95


def test_a_patient_column_counts_as_named_recordings():
    table = write_speakers().rename(columns={"source": "by:patient"})
    folds = pd.factorize(table["by:patient"])[0] % 3
    for audit_result in (audit_table(table), audit_table(table.assign(fold=folds))):
        assert audit_result.facts["Recordings"] == "7, from the column 'patient'"
        assert not audit_result.get_messages("caveat") and audit_result.grouping_margin == 0
        assert "No recording is named" not in " ".join(audit_result.get_messages("note"))
        assert set(audit_result.groups.source) == {"column"}


def test_a_returning_patient_is_one_group_although_the_age_in_the_name_changes():
    rows = [(patient % 3, 5000 + patient, take) for patient in range(30) for take in range(4)]
    table = write_grouped_clips(rows, "{index}")
    is_second_visit = (table.source < 5003) & (table["take"] > 1)
    ages = np.where(is_second_visit, 20, table.source % 7)
    names = [
        f"{source}_{age}_{index}.wav"
        for index, (source, age) in enumerate(zip(table.source, ages, strict=True))
    ]
    for old_name, name in zip(table.filename, names, strict=True):
        Path("data", old_name).rename(Path("data", name))
    audit_result = audit_table(table.assign(filename=names))
    assert audit_result.grouping == "clips that share field 1 of the file name"
    assert compute_agreement(audit_result, table) == 1


@pytest.mark.parametrize("grouped_score, expected", [(72, "note"), (68, "note"), (60, "caveat")])
def test_split_groups_are_a_caveat_only_if_they_raise_the_score(grouped_score, expected):
    grouping = Grouping(np.zeros(2, int), "pattern", ("share their directory",))
    scores = ProbeComparison(70, grouped_score, 0.1)
    assert report_split_groups(grouping, np.arange(2), scores).severity == expected


def test_only_unnamed_recordings_have_a_margin():
    table = write_segmented_recordings()
    data = screen_table(table)
    audit_result = audit_table(data)
    assert (
        audit_result.grouping_margin > 0 and "To narrow" in audit_result.get_messages("caveat")[0]
    )
    assert audit_table(data, infer_recordings=False).grouping_margin == 0
    named = data._replace(clips=data.clips.assign(recording=table.source.astype(str)))
    assert audit_table(named).grouping_margin == 0


NESTED_GROUP_LIMIT = pytest.mark.xfail(
    strict=True, reason="the margin is too small for a few undetected groups within each class"
)


@pytest.mark.parametrize("is_nested", [False, pytest.param(True, marks=NESTED_GROUP_LIMIT)])
def test_the_margin_covers_the_loss_from_groups_that_inference_missed(is_nested):
    rng, labels = np.random.default_rng(0), np.arange(720) % 4
    true_groups = np.arange(720) % 24 if is_nested else np.arange(720) // 30
    levels = 0.35 * rng.standard_normal((4, 30))[labels] + rng.standard_normal((720, 30))
    # The group effect is weaker than the noise, as for groups that clustering cannot separate.
    levels += 0.4 * rng.standard_normal((24, 30))[true_groups]
    levels += 0.4 * rng.standard_normal((24, 4, 30))[true_groups, labels]
    clip_labels = ClipLabels.parse(labels.astype(str), TARGETS["single"])
    roles = assign_roles(np.arange(720), clip_labels, SplitOptions())
    statistics = similarity.BandStatistics(levels, np.eye(30), np.ones(720, bool))
    margin = estimate_grouping_margin(statistics, clip_labels, np.arange(720), roles)
    model = KNeighborsClassifier(15)
    leaky = cross_val_score(model, levels, labels, cv=KFold(5, shuffle=True, random_state=0)).mean()
    true = cross_val_score(
        model, levels, labels, groups=true_groups, cv=StratifiedGroupKFold()
    ).mean()
    half_width = 1.96 * np.sqrt(leaky * (1 - leaky) / 720)
    assert (leaky - half_width) * (1 - margin) < true < leaky - half_width
