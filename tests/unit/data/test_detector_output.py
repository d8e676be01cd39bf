"""Detector output is not ground truth, unless the user has edited it or asks for it."""

import json
from pathlib import Path

import pytest
from support.reading import format_raven_table, read_annotation_tables, read_dataset, write_file

from scenebench import InputError
from scenebench.base.files import hash_file
from scenebench.data.detection_journal import JOURNAL_NAME

MANUAL_TABLE = {"a.txt": "2\t3\towl"}
BIRDNET_HEADERS = ["Common Name", "Species Code", "Confidence"]
PREDICT_HEADERS = ["Annotation", "Confidence"]


@pytest.mark.parametrize(
    "name, content",
    [
        ("b.BirdNET.selection.table.txt", format_raven_table(["Common Name"], (6, 9, "wren"))),
        ("b.selections.txt", format_raven_table(BIRDNET_HEADERS, (6, 9, "wren", "w1", 0.11))),
        ("b.selections.txt", format_raven_table(PREDICT_HEADERS, (6, 9, "wren", "0.9000"))),
        ("b.txt", "6.0\t9.0\twren\t0.44"),
        ("all.csv", "filename,start,end,label,confidence,unfamiliar\nb.wav,6,9,wren,0.9,False"),
    ],
    ids=range(5),
)
def test_detector_output_is_left_out_and_named_unless_requested(name, content):
    listing = read_annotation_tables(MANUAL_TABLE | {name: content})
    assert listing.events.label.tolist() == ["owl"] and listing.unannotated_files == ["b.wav"]
    assert f"Left out as detector output, which is not ground truth: {name}" in listing.notes[0]
    listing = read_dataset(annotations="n", use_detector_output=True)
    assert listing.events.to_numpy().tolist() == [["a.wav", 2, 3, "owl"], ["b.wav", 6, 9, "wren"]]
    assert "used as ground truth" in listing.notes[-1]


def test_an_empty_detector_table_does_not_mark_its_file_as_checked():
    tables = MANUAL_TABLE | {"b.selections.txt": format_raven_table(PREDICT_HEADERS)}
    assert read_annotation_tables(tables).unannotated_files == ["b.wav"]


@pytest.mark.parametrize(
    "track, unannotated", [("0\t3\twren\t0.9123", ["b.wav"]), ("0\t3\twren", [])]
)
def test_an_empty_track_is_detector_output_beside_a_detectors_tracks(track, unannotated):
    tables = MANUAL_TABLE | {"a.labels.txt": track, "b.labels.txt": ""}
    assert read_annotation_tables(tables).unannotated_files == unannotated


def test_only_detector_output_is_an_error_that_names_the_option():
    with pytest.raises(InputError, match="use_detector_output: true"):
        read_annotation_tables({"a.txt": "0\t3\towl\t0.9123"})


@pytest.mark.parametrize("scores", [[3, 5], [0.8, 0.75], ["high", "low"], ["0.9123", ""]])
def test_manual_confidence_ratings_and_added_rows_are_ground_truth(scores):
    table = format_raven_table(PREDICT_HEADERS, (1, 2, "owl", scores[0]), (4, 5, "owl", scores[1]))
    assert len(read_annotation_tables({"a.txt": table}).events) == 2


@pytest.mark.parametrize(
    "name, original, edited",
    [
        ("b.labels.txt", "1\t2\towl\n6\t9\twren (unfamiliar)\n", "6\t9\twren (unfamiliar)\n"),
        ("b.labels.txt", "", "6\t9\twren\n"),
        (
            "b.Table.1.selections.txt",
            format_raven_table(PREDICT_HEADERS, (6, 9, "owl", "0.9123")),
            format_raven_table(PREDICT_HEADERS, (6, 9, "wren", "0.9123")),
        ),
    ],
    ids=range(3),
)
def test_journalled_predictions_become_ground_truth_once_edited(name, original, edited):
    write_file(path := Path("n/site", name), original)
    entry = json.dumps([f"n/site/{name}", "key", hash_file(path), "source"])
    Path(JOURNAL_NAME).write_text(f'\n{entry}\n["truncated')
    assert read_annotation_tables(MANUAL_TABLE).unannotated_files == ["b.wav"]
    path.write_text(edited)
    events = read_dataset(annotations="n").events
    assert events.to_numpy().tolist() == [["a.wav", 2, 3, "owl"], ["b.wav", 6, 9, "wren"]]
