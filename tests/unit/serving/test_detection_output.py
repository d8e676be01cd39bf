"""Tables of detections: their formats, and an output directory that is written more than once."""

import json
import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from support.every_kind import DETECTOR
from support.helpers import RATE
from support.nights import write_night
from support.reading import read_dataset

import scenebench
from scenebench.base.errors import InputError
from scenebench.base.files import hash_file
from scenebench.serving.classifier import Classifier
from scenebench.serving.diagnostics import PredictionWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*flagged `unfamiliar`")
RAVEN_TABLE = Path("out/1.Table.1.selections.txt")


@pytest.fixture(scope="module")
def model():
    return scenebench.load(DETECTOR)


@pytest.fixture
def analysed_files(monkeypatch):
    """The files that detection has run on."""
    filenames, detect_events = [], Classifier.detect_events

    def record_call(self, filename, options):
        filenames.append(filename)
        return detect_events(self, filename, options)

    monkeypatch.setattr(Classifier, "detect_events", record_call)
    return filenames


def write_site(directory, *seeds):
    """Write 1.wav, 2.wav and so on, with equal sizes and modification times."""
    for number, seed in enumerate(seeds, 1):
        write_night(path := f"{directory}/{number}.wav", seed, seconds=12)
        os.utime(path, (1e9, 1e9))


def read_tables(directory="out"):
    return {str(path): path.read_text() for path in Path(directory).rglob("[!.]*.*")}


@pytest.mark.parametrize("format", ["csv", "raven", "audacity"])
@pytest.mark.parametrize("has_equal_time", [True, False])
def test_a_second_site_with_the_same_file_names_is_refused(model, format, has_equal_time):
    write_site("marsh", 20)
    write_site("wood", 21, 22)
    if not has_equal_time:
        os.utime("wood/1.wav")
    model.detect_all("marsh", "out", format)
    expected = read_tables()
    with pytest.raises(scenebench.InputError, match=r"made from .*marsh/1\.wav, not from wood/1"):
        model.detect_all("wood", "out", format)
    assert read_tables() == expected


def test_another_memory_card_at_the_same_path_keeps_both_tables(model):
    write_site("card", 20)
    model.detect_all("card", "out", "raven")
    first_table = RAVEN_TABLE.read_text()
    write_site("card", 21)
    with pytest.warns(PredictionWarning, match="moved to out/earlier/"):
        model.detect_all("card", "out", "raven")
    assert list(read_tables("out/earlier").values()) == [first_table]
    table = pd.read_csv(RAVEN_TABLE, sep="\t")
    assert table.Annotation.tolist() == [row.label for row in model.detect("card/1.wav")]
    assert RAVEN_TABLE.read_text() != first_table


def test_a_raven_table_names_its_source_file_also_after_a_move(model):
    write_site("marsh", 20)
    model.detect_all("marsh", "out", "raven")
    shutil.move("marsh", "moved")
    model.detect_all("moved", "out", "raven")
    table = pd.read_csv(RAVEN_TABLE, sep="\t")
    assert set(table["Begin Path"]) == {str(Path("moved/1.wav").resolve())}
    assert table["File Offset (s)"].equals(table["Begin Time (s)"])


def test_an_edited_table_is_kept_and_the_other_files_are_done(model, analysed_files):
    write_site("marsh", 20, 21)
    model.detect_all("marsh", "out", "raven")
    RAVEN_TABLE.write_text("reviewed")
    write_site("marsh", 20, 21, 22)
    for path in Path("marsh").iterdir():
        path.touch()
    analysed_files.clear()
    tables = model.detect_all("marsh", "out", "raven")
    assert [path.name[0] for path in tables] == ["1", "2", "3"]
    assert analysed_files == ["marsh/3.wav"] and RAVEN_TABLE.read_text() == "reviewed"

    with pytest.warns(PredictionWarning, match=r"Kept out/1\.Table.*edited by you"):
        model.detect_all("marsh", "out", "raven", threshold=0)
    assert RAVEN_TABLE.read_text() == "reviewed"
    assert pd.read_csv(tables[1], sep="\t")["End Time (s)"].tolist() == [12, 12, 12]


def test_a_users_table_that_may_be_for_other_audio_is_an_error_for_that_file_only(model):
    write_site("card", 20)
    model.detect_all("card", "out", "raven")
    RAVEN_TABLE.write_text("reviewed")
    Path("out/2.Table.1.selections.txt").write_text("annotated")
    write_site("card", 21, 22, 23)
    *errors, table = model.detect_all("card", "out", "raven")
    assert all("skipped" in str(error) for error in errors) and table.is_file()
    assert {"reviewed", "annotated"} < set(read_tables().values())


def test_a_rerun_resumes_and_reports_bad_files_in_order(model, analysed_files):
    write_site("site/a", 20)
    write_site("site/b", 21)
    Path("site/a/bad.wav").write_text("no audio")
    first, error, second = model.detect_all("site", "out")
    assert "bad.wav: undecodable" in str(error) and second == Path("out/b/1.detections.csv")
    expected = read_tables()
    first.unlink()
    with Path("out/.scenebench-detections").open("a") as journal:
        journal.write('\n["b/1.detections.csv", "trunc')
    analysed_files.clear()
    model.detect_all("site", "out")
    assert read_tables() == expected and analysed_files == ["site/a/1.wav", "site/a/bad.wav"]


def test_tables_from_a_journal_without_audio_digests_are_not_lost(model):
    write_site("wood", 20, 21)
    Path("out").mkdir()
    RAVEN_TABLE.write_text("old output")
    Path("out/2.Table.1.selections.txt").write_text("reviewed")
    entries = [[f"{n}.Table.1.selections.txt", "key", hash_file(RAVEN_TABLE)] for n in (1, 2)]
    Path("out/.scenebench-detections").write_text("\n".join(map(json.dumps, entries)))
    with pytest.warns(PredictionWarning):
        model.detect_all("wood", "out", "raven")
    assert {"old output", "reviewed"} < set(read_tables().values())
    assert RAVEN_TABLE.read_text().startswith("Selection")


def test_mains_hum_is_flagged_in_every_format(model):
    write_night("site/1.wav", 99)
    samples = soundfile.read("site/1.wav")[0]
    time = np.arange(10 * RATE) / RATE
    hum = 0.5 * np.sign(np.sin(2 * np.pi * 100 * time))  # its fifth harmonic is the owl's pitch
    soundfile.write("site/1.wav", np.r_[samples, hum], RATE)
    detections = model.detect("site/1.wav")
    expected = [row.unfamiliar for row in detections]
    assert {row.unfamiliar for row in detections if row.start >= 40} == {True}
    assert np.mean([row.unfamiliar for row in detections if row.start < 40]) < 0.2
    with pytest.warns(PredictionWarning, match=f"{sum(expected)} of {len(expected)} detections"):
        (csv_table,) = model.detect_all("site", "out")
    (raven_table,) = model.detect_all("site", "out", "raven")
    (track,) = model.detect_all("site", "out", "audacity")
    assert pd.read_csv(csv_table).unfamiliar.tolist() == expected
    assert pd.read_csv(raven_table, sep="\t").Unfamiliar.tolist() == expected
    lines = track.read_text().splitlines()
    assert [" (unfamiliar)\t" in line for line in lines] == expected


@pytest.mark.parametrize("format", ["csv", "raven", "audacity"])
def test_a_table_is_read_back_as_annotations_only_once_it_is_edited(model, format):
    write_site("site", 20, 21)
    reviewed, _ = model.detect_all("site", "out", format)
    *lines, _ = reviewed.read_text().splitlines(keepends=True)
    reviewed.write_text("".join(lines))  # the user deletes the last detection
    events = read_dataset("site", annotations="out").events
    assert set(events.filename) == {"1.wav"}
    expected = sorted(row[:3] for row in model.detect("site/1.wav")[:-1])
    assert sorted(zip(events.start, events.end, events.label, strict=True)) == expected
    Path("out/.scenebench-detections").unlink()
    with pytest.raises(InputError, match="Left out as detector output"):
        read_dataset("site", annotations="out")


def scale_header_length(path, factor):
    content = bytearray(path.read_bytes())
    if path.suffix == ".wav":
        offset = content.index(b"data") + 4
        byte_count = int(struct.unpack_from("<I", content, offset)[0] * factor)
        struct.pack_into("<I", content, offset, byte_count)
        struct.pack_into("<I", content, 4, offset - 4 + byte_count)
    else:  # the low 32 bits of the sample count in FLAC's STREAMINFO
        struct.pack_into(">I", content, 22, int(struct.unpack_from(">I", content, 22)[0] * factor))
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["1.wav", "1.flac"])
@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_wrong_length_in_the_header_loses_no_audio(model, name, factor):
    write_night(path := Path("site", name), 99, seconds=20)
    expected_events, expected_label = model.detect(path), model.predict(path)
    scale_header_length(path, factor)
    with pytest.warns(PredictionWarning, match=name):
        assert model.detect(path) == expected_events
    with pytest.warns(PredictionWarning, match=name):
        assert model.predict(path) == expected_label
    with pytest.warns(PredictionWarning, match=name):
        (table,) = model.detect_all("site", "out", "raven")
    assert pd.read_csv(table, sep="\t")["End Time (s)"].max() == expected_events[-1].end > 10
