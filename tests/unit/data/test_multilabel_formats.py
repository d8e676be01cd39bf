"""Multi-label formats in tables and directory names."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.reading import (
    create_empty_files,
    read_dataset,
    run_init,
)

from scenebench import InputError
from scenebench.data.labels import encode_multi_hot
from scenebench.data.readers.validation import find_recording_columns
from scenebench.data.splits import TEST, Splits
from scenebench.targets.imported_predictions import import_predictions

LABELS = ["cat\ndog", "", "dog", "cat"]
MULTIPLE = {"target": "multiple"}


def read_table_dataset(content, is_evaluation=False, **options):
    create_empty_files(*(f"{name}.wav" for name in "abcd"))
    Path("t.csv").write_text(content)
    return read_dataset("t.csv", is_evaluation, **options)


@pytest.mark.parametrize(
    "content, options",
    [
        ('fname,labels,mids\na,"dog, cat",1\nb,,2\nc,dog;dog,3\nd,cat;,4', {}),
        ("file\tevent_labels\na\t['dog', 'cat']\nb\t[]\nc\t['dog']\nd\t('cat',)", {}),
        ("file,labels\na,['dog' 'cat']\nb,[]\nc,[dog]\nd,cat", {}),
        ("file,dog,cat,owl,site,note\na,1,1.0,0,p,u\nb,0,,0,q,v\nc,1,0,0,p,w\nd,,1,0,q,z", {}),
        ("file;dog;cat\na;TRUE;x\nb;False;\nc;True;\nd;False;X", {}),
        ("file,label\na,dog;cat\nb,\nc,dog\nd,cat", MULTIPLE),
        ("file,label\na,dog\nb,\nc,dog\nd,cat\na,cat", MULTIPLE),
        ("file,label,labels\na,x,dog|cat\nb,y,\nc,x,dog\nd,y,cat", MULTIPLE),
        ("file,tags\na,dog;cat\nb,\nc,dog\nd,cat", MULTIPLE | {"columns": {"label": "tags"}}),
    ],
)
def test_every_format_gives_the_same_labels(content, options):
    for listing in (
        read_table_dataset(content, **options),
        read_table_dataset(content, True, **options | MULTIPLE),
    ):
        assert listing.clips.label.tolist() == LABELS and listing.target == "multiple"
    if not options:
        assert run_init("t.csv")[1].label.tolist() == LABELS


def test_numbers_as_several_labels():
    assert read_table_dataset('file,labels\na,"3,0"\nb,3.0\nc,').clips.label.tolist() == [
        "0\n3",
        "3",
        "",
    ]


def test_one_class_against_background():
    assert read_table_dataset("file,owl\na,1\nb,0").clips.label.tolist() == ["owl", ""]
    assert read_table_dataset("file,labels\na,owl\nb,").target == "multiple"


@pytest.mark.parametrize("content", ["file,labels\na,x\nb,y", "file,x,y\na,1,0\nb,0,1"])
def test_one_label_each_is_a_single_target_unless_the_config_says_otherwise(content):
    assert read_table_dataset(content).target == "single" and read_table_dataset(
        content
    ).clips.label.tolist() == ["x", "y"]
    assert read_table_dataset(content, **MULTIPLE).target == "multiple"


def test_a_label_with_a_comma_stays_one_class():
    listing = read_table_dataset('file,label\na,"Café, terrasse"\nb,park')
    assert listing.clips.label[0] == "Café, terrasse" and "target: multiple" in listing.notes[0]
    assert (
        read_table_dataset("file,label\na,x\nb,y\nc,x;y", target="single").clips.label[2] == "x;y"
    )


@pytest.mark.parametrize(
    "content, options, message",
    [
        ("file,labels\na,x;y\nb,x", {"target": "single"}, r"several labels:\n  - a.wav \(row 2\)"),
        ("file,labels\na,x;y\nb,X", {}, "differ only in case"),
        ("file,labels\na,x;y\nb,y;x", {}, "single class"),
        ("file,labels,fold\na,x,1\na,y,2\nb,x;y,2", {}, "listed more than once"),
        ("file,x,y\na,1,0\nb,?,1\nc,0,0\nd,1,1", {}, "row 3: x is '\\?'"),
        ("file,species,verified\na,owl,1\nb,wren,0", {}, "no header row has a label"),
    ],
)
def test_invalid_input_raises_a_specific_error(content, options, message):
    with pytest.raises(InputError, match=message):
        read_table_dataset(content, **options)


@pytest.mark.parametrize(
    "directories, options, labels",
    [
        (["-dog", "Noise", "cat", "dog", "dog, cat"], {}, ["", "", "cat", "dog", "cat\ndog"]),
        (["background", "dog,cat"], MULTIPLE, ["", "cat\ndog"]),
        (["noise", "owl"], MULTIPLE, ["", "owl"]),
        (["noise", "owl"], {}, None),
        (["-owl", "owl"], {}, ["", "owl"]),
        (["-Owl", "noise", "owl", "wren"], {}, ["", "", "owl", "wren"]),
        (["-owl", "owl"], {"target": "single"}, None),
        (["-1", "0", "1"], {}, None),
        (["-ing", "owl"], {}, None),
        (["Café", "Café, terrasse", "silence"], {}, None),
        (["cat", "cat,dog", "dog"], {"target": "single"}, None),
    ],
)
def test_birdnet_directories(directories, options, labels):
    create_empty_files(*(f"d/{name}/1.wav" for name in directories))
    listing = read_dataset(**options)
    label_by_directory = dict(
        zip(listing.clips.filename.str[:-6], listing.clips.label, strict=True)
    )
    assert [label_by_directory[name] for name in directories] == (labels or directories)
    assert listing.target == ("multiple" if labels else "single")


def test_site_is_a_recording_column_when_all_label_sets_differ():
    listing = read_table_dataset("file,labels,site\na,x;y,p\nb,x;z,q\nc,y;z,r")
    assert find_recording_columns(listing.clips) == ["by:site"]


def test_imported_predictions():
    classes, cells = ["a, b", "dog"], ["a, b\ndog", "", "dog"]
    truth = np.array([[1, 1], [0, 0], [0, 1]], bool)
    assert (encode_multi_hot(cells, classes) == truth).all()
    splits = Splits(classes, ["all"], truth, np.arange(3), np.full((2, 3), TEST), "multiple")
    clips = pd.DataFrame({"filename": "x.wav", "start": [0, 3, 6], "end": [3, 6, 9]})
    probabilities = np.array([[0.9, 0.8], [0, 0], [0.25, 0.5]])
    rows = clips.assign(
        label=["a, b; dog", "", "dog"], **dict(zip(classes, probabilities.T, strict=True))
    )

    def import_rows(rows):
        rows[::-1].to_csv("p.csv", index=False)
        return import_predictions(Path("p.csv"), splits, clips)

    np.testing.assert_allclose(import_rows(rows).probabilities[0], probabilities)
    assert import_rows(rows).decisions is None
    imported = import_rows(rows.assign(predicted=["dog;a, b", "a, b", ""]))
    assert imported.decisions.tolist() == [[[True, True], [True, False], [False, False]]]
    with pytest.raises(InputError, match="unknown class 'cow'"):
        import_rows(rows.assign(predicted="dog;cow"))
    with pytest.raises(InputError, match="true label is 'dog' here, but 'a, b; dog'"):
        import_rows(rows.assign(label=["dog", "", "dog"]))


@pytest.mark.parametrize(
    "labels, expected, target",
    [
        ([["dog", "cat"], [], ["dog"], ["cat"]], LABELS, "multiple"),
        ([("dog", "cat"), (), ("dog",), ("cat",)], LABELS, "multiple"),
        ([{"dog", "cat"}, set(), {"dog"}, {"cat"}], LABELS, "multiple"),
        ([np.array(["dog", "cat"]), None, "dog", [np.str_("cat")]], LABELS, "multiple"),
        ([[1, 2], [], np.array([2, 3]), [np.int64(1)]], ["1\n2", "", "2\n3", "1"], "multiple"),
        ([["a, b"], ["it's"], ["a, b"], ["c"]], ["a, b", "it's", "a, b", "c"], "single"),
        (["[noise]", "[1, 2]", "(0, 1]", "[noise]"], None, "single"),
    ],
)
def test_collections_in_a_dataframe_label_column_are_label_lists(labels, expected, target):
    frame = pd.DataFrame({"filename": list("abcd"), "label": pd.Series(labels, dtype=object)})
    listing = read_table_dataset(frame.to_csv(index=False))
    assert listing.clips.label.tolist() == (expected or labels)
    assert listing.target == target
