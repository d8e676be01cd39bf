"""Clip tables and class directories, in the variants that users' programs write."""

import csv
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import TABLE, write_table
from support.reading import (
    build_workbook,
    create_empty_files,
    read_dataset,
    read_table_content,
)

from scenebench import InputError
from scenebench.data.manifest import FILE_METADATA_DEFAULTS, build_manifest
from scenebench.data.readers.validation import find_recording_columns

LABELS = [
    "NA",
    "None",
    "true",
    "007",
    "cafe/restaurant",
    "Straße",
    "a, b",
    'say "x"',
    "x;y",
    "=1+1",
]


@given(
    labels=st.lists(st.sampled_from(LABELS), min_size=2, max_size=8, unique=True),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.sampled_from(
        [["filename", "label"], [" Path ", "Scene Label"], ["FILE", "category"]]
    ),
    fold=st.sampled_from(["{}", "{}.0", "Fold {}", "fold0{}"]),
    title_rows=st.sampled_from([[], [["My clips, 2027"]], [["sep=;"], []]]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    decimal_mark=st.sampled_from(".,"),
    slash=st.sampled_from("/\\"),
    blank_rows=st.sampled_from([[], [[]], [[""] * 4]]),
)
def test_csv_dialects_give_the_same_clips(
    labels,
    delimiter,
    encoding,
    newline,
    header,
    fold,
    title_rows,
    quoting,
    decimal_mark,
    slash,
    blank_rows,
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerows([*title_rows, [*header, "Fold", "Start (s)"]])
    for n, label in enumerate(labels):
        writer.writerows(
            [
                [f"audio{slash}{n}.wav", label, fold.format(n % 2 + 1), f"{n}{decimal_mark}5"],
                *blank_rows,
            ]
        )
    clips = read_table_content(text.getvalue().encode(encoding), encoding="cp1252")
    assert clips.label.tolist() == labels
    assert clips.filename.tolist() == [f"audio/{n}.wav" for n in range(len(labels))]
    assert clips.start.tolist() == [n + 0.5 for n in range(len(labels))]
    assert clips["role:1"].tolist() == [("test", "train")[n % 2] for n in range(len(labels))]


def test_a_workbook_with_a_title_and_a_sheet_of_notes():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("clips")
    for row in (
        ["Birds"],
        [],
        ["File", "Class", "Fold", "Identifier"],
        ["a.wav", "007", 1.0, 12],
        ["b.wav", 7, 2, 13],
    ):
        sheet.append(row)
    book.save(content := io.BytesIO())
    clips = read_table_content(content.getvalue(), "t.xlsx")
    assert clips[["label", "recording", "row"]].to_numpy().tolist() == [
        ["007", "12", 4],
        ["7", "13", 5],
    ]


def test_the_config_names_any_column():
    clips = read_table_content(
        "wav,species,label,site\na,x,1,p\nb,y,1,q",
        filename="wav",
        label="species",
        recording="site",
    )
    assert clips[["label", "recording", "by:label"]].to_numpy().tolist() == [
        ["x", "p", "1"],
        ["y", "q", "1"],
    ]


def test_duration_gives_the_end_only_with_a_start():
    assert read_table_content(
        "file,label,start,Duration (s)\na,x,2,1.5\nb,y,0:10,1"
    ).end.tolist() == [3.5, 11]
    assert read_table_content("file,label,duration\na,x,1.5\nb,y,1").end.isna().all()


def test_a_single_split():
    clips = read_table_content("file,label,split\na,x,Train\nb,y,val\nc,y,TEST")
    assert clips["role:1"].tolist() == ["train", "train", "test"]
    clips = read_table_content("file,label,split\na,x,dev\nb,y,eval")
    assert clips.filter(like="role").to_numpy().tolist() == [["train"], ["test"]]


def test_split_directories_are_not_classes():
    def add_directory(name):
        Path("d", name).mkdir(parents=True)
        Path("d", name, "1.wav").touch()

    add_directory("train/bus"), add_directory("eval/park")
    assert read_dataset().clips.label.tolist() == ["park", "bus"]
    add_directory("unlabelled")
    with pytest.raises(InputError, match="unlabelled"):
        read_dataset()


@pytest.mark.parametrize(
    "content, message",
    [
        ("file,label\na,Park\nb,park", "'Park' and 'park'"),
        ("file,label\na,city center\nb,city  center", "'city center' and 'city  center'"),
        ("file,label\na,x\nb,y\n./a,y", r"a is listed more than once \(rows 2, 4\).*multi-label"),
        ("file,label\na,x\nb,y\nc,x;y", "multi-label"),
        ("file,tags\na,x", "multi-label"),
        ("file,label\na,x\nb,x", "single class, 'x'"),
        ("file,label\na,x\nb,\nc,y", r"b \(row 3\): no label"),
        ("file,label,fold\na,x,1\nb,y,", r"b \(row 3\): no fold"),
        ("file,label,fold\na,x,1\nb,y,1", "every clip is in fold '1'"),
        ("file,label\na,x\nb,y,z", "row 3: z is beyond"),
        ('file,label\na,x\nb,"y\nc,z', "quote"),
        ('file,label,note\na,x,\nb,y,"oops\nc,z,\n', "quote"),
        ("file,class,category\na,x,y", "'class', 'category' could each be the label"),
        ("file,label,start\na,x,soon\nb,y,1", "row 2: start is 'soon'"),
        ('file,label,start\na,x,"1,234"\nb,y,1.5', "thousands or decimals"),
        ("file;label;start\na;x;1.234\nb;y;1,5", "thousands or decimals"),
        ("file,label,start,end\na,x,2,1\nb,y,0,1", "not after"),
        ("file,label,onset,offset\na,x,2,3", "starts or ends"),
        ("name,kind\na,x", "no header row.*Found: name, kind"),
        ("file,label\n", "no rows"),
        ("file,label\na,owl\nb,owl.\nc,x", r"'owl' and 'owl\.'"),
        ("file,label\na,owl\nb,\uff4f\uff57\uff4c\nc,x", "use one spelling"),
        ('file,label,note\na,x,far\nb,y,"\nc,x,\nd,y,"\ne,x,', "row 3.*ditto mark"),
        ('file\tnote\tlabel\na\t"\tx\nb\t"\ty\nc\t\tx', "row 2.*ditto mark"),
        ("file,label\na,x\nb,\u201d\nc,y", "is a ditto mark"),
        ("file,label,fold\na,x,-1\nb,y,1", "fold -1 could mean"),
        ("file,label,Start (min)\na,x,1\nb,y,2", "not in seconds"),
        ("", "no header row"),
        (bytes(range(256)), "not Unicode"),
    ],
)
def test_invalid_input_raises_a_specific_error(content, message):
    with pytest.raises(InputError, match=message):
        read_table_content(content)


def test_class_directories_may_be_nested_and_contain_other_files():
    for name in (
        "bus/001.wav",
        "park/001.wav",
        "park/day/2.FLAC",
        "park/._x.wav",
        "bus/.DS_Store",
        "notes.txt",
        "__MACOSX/bus/a.wav",
    ):
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Path("d", name).touch()
    assert read_dataset().clips[["filename", "label"]].to_numpy().tolist() == [
        ["bus/001.wav", "bus"],
        ["park/001.wav", "park"],
        ["park/day/2.FLAC", "park"],
    ]
    Path("d/loose.wav").touch()
    with pytest.raises(InputError, match=r"no class directory:\n  - loose.wav"):
        read_dataset()


def test_a_pattern_finds_the_recording(clips):
    write_table(clips[["filename", "label"]])
    actual = read_dataset(TABLE, recording_pattern="^(.+)_").clips
    assert actual.recording[:3].tolist() == ["r0x0", "r0x0", "r0x1"]
    with pytest.raises(InputError, match=r"r1x0_0.wav .*finds no recording"):
        read_dataset(TABLE, recording_pattern="^(r0.+)_")


def test_segmentation_covers_each_file_completely():
    metadata = pd.DataFrame(FILE_METADATA_DEFAULTS | {"length": [0.5, 2.6, 3.4]}, ["c", "b", "a"])
    segments = build_manifest(read_table_content("file,label\nb,x\na,y\nc,y"), metadata, 1)
    spans = segments[["start", "end"]].to_numpy().tolist()
    assert spans == [[0, 1], [1, 2], [2, 3.4], [0, 1], [1, 2], [2, 2.6], [0, 0.5]]


def replace_workbook_xml(content, old, new):
    """Patch a workbook's XML, to imitate another program's output."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as source,
        zipfile.ZipFile(changed := io.BytesIO(), "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, re.sub(old, new, source.read(name)))
    return changed.getvalue()


def test_merged_cells_apply_to_every_spanned_row():
    rows = [
        ["Birds"],
        ["file", "label", "recording"],
        ["a", "x", "p"],
        ["b"],
        ["c", "y"],
        ["d", "y", "q"],
    ]
    clips = read_table_content(build_workbook(*rows, merged=["A1:C1", "B3:B4", "C3:C5"]), "t.xlsx")
    assert "".join(clips.label) == "xxyy" and "".join(clips.recording) == "pppq"


@pytest.mark.parametrize("column", ["recording", "start"])
@pytest.mark.parametrize("cell", ["#N/A", "#VALUE!", "=1+2"])
def test_failed_formulas_are_rejected(column, cell):
    with pytest.raises(InputError, match=f"row 3: {column} is #"):
        read_table_content(
            build_workbook(["file", "label", column], ["a", "x", 1], ["b", "y", cell]), "t.xlsx"
        )


def test_a_formula_counts_only_once_it_is_calculated():
    content = build_workbook(
        ["file", "label", "start", "note"], ["a", "x", 1, "#N/A"], ["b", "y", "=1+2"]
    )
    empty = rb"<v ?/>|<v></v>"
    assert read_table_content(
        replace_workbook_xml(content, empty, b"<v>3</v>"), "t.xlsx"
    ).start.tolist() == [1, 3]
    zero = replace_workbook_xml(content, empty, b"<v>0</v>")
    with pytest.raises(InputError, match="never calculated"):
        read_table_content(zero, "t.xlsx")
    assert read_table_content(
        replace_workbook_xml(zero, b'fullCalcOnLoad="1"', b""), "t.xlsx"
    ).start.tolist() == [1, 0]


@pytest.mark.parametrize(
    "label, encoding",
    [
        ("собака", "cp1251"),
        ("čáp", "cp1250"),
        ("犬", "cp932"),
        ("狗叫", "gbk"),
        ("café", "mac_roman"),
    ],
)
def test_text_that_is_not_unicode_needs_its_encoding(label, encoding):
    text = f"file,label\r\na,x\r\nb,{label}\r\n"
    with pytest.raises(InputError, match=r'(?s)Line 3 reads: b,.*"CSV UTF-8".*encoding: cp1252'):
        read_table_content(text.encode(encoding))
    for saved in (encoding, "utf-8", "utf-16"):
        assert read_table_content(text.encode(saved), encoding=encoding).label.tolist() == [
            "x",
            label,
        ]


def test_file_names_resolve_regardless_of_case_composition_and_extension():
    on_disk = [
        "Audio/1.5.flac",
        "Audio/B.WAV",
        "Audio/cafe\u0301.wav",
        "Audio/e.wav",
        "Audio/e.mp3",
    ]
    create_empty_files(*on_disk, "Audio/1.5.txt")
    clips = read_table_content(
        "file,label\naudio/1.5,x\nAudio/b.wav,y\nAudio/caf\u00e9.wav,y\nAudio/e.wav,x\nz,x"
    )
    assert clips.filename.tolist() == [*on_disk[:4], "z"]
    absolute = read_table_content(
        f"file,label\n{Path.cwd()}/Audio/b,x\n../{Path.cwd().name}/audio/e.wav,y"
    )
    assert all(Path(name).is_file() for name in absolute.filename)
    with pytest.raises(InputError, match=r"could be Audio/e\.mp3, Audio/e\.wav"):
        read_table_content("file,label\nAudio/e,x\nAudio/b,y")
    with pytest.raises(InputError, match="listed more than once"):
        read_table_content("file,label\nAudio/B.WAV,x\nAudio/b,y")


@pytest.mark.parametrize(
    "first, second, count",
    [
        ("Site 1", "site1", 1),
        ("007", "7", 1),
        ("caf\u00e9", "cafe\u0301", 1),
        ("S_01", "s-1", 1),
        ("7", "7.00", 1),
        ("1-11", "11-1", 2),
        ("1-1", "11", 2),
        ("10", "1", 2),
        ("101", "11", 2),
        ("1.05", "1.5", 2),
        ("0", "", 2),
    ],
)
def test_spellings_of_one_recording(first, second, count):
    assert (
        read_table_content(f"file,label,recording\na,x,{first}\nb,y,{second}").recording.nunique()
        == count
    )


def test_labels_are_stripped_of_spaces_and_invisible_characters():
    assert read_table_content("file,label\na,x \nb,\u200bx\u00a0\nc,y").label.tolist() == [
        "x",
        "x",
        "y",
    ]


def test_numbers_as_labels():
    def read_labels(labels):
        return read_table_content(
            "file,label\n" + "\n".join(f"{n:03},{x}" for n, x in enumerate(labels))
        ).label

    assert read_labels(["1", "1.0", "2.0", "1.1", "1.10"]).tolist() == [
        "1",
        "1",
        "2.0",
        "1.1",
        "1.10",
    ]
    assert read_labels(np.arange(200) % 50).nunique() == 50
    assert read_labels(np.arange(40) % 8 / 2).nunique() == 8
    for measured in (np.random.default_rng(0).random(12), np.arange(300) % 30 / 10, range(40, 70)):
        with pytest.raises(InputError, match="continuous numbers"):
            read_labels(measured)


@pytest.mark.parametrize(
    "name, content, labels",
    [
        ("evaluation_setup/test.txt", "audio/2.wav\r\naudio/10.wav", ["", ""]),
        (
            "evaluation_setup/evaluate.txt",
            "audio/2.wav\tbus\taudio/a1.wav\naudio/10.wav\tfile\taudio/b1.wav\n",
            ["file", "bus"],
        ),
        ("evaluation_setup/fold1_test.csv", "filename\naudio/2.wav\naudio/10.wav\n", ["", ""]),
        ("meta.txt", "2.wav,bus\n10.wav,park\n", ["park", "bus"]),
    ],
)
def test_dcase_evaluation_sets(name, content, labels):
    create_empty_files("d/audio/2.wav", "d/audio/10.wav", "other/audio/2.wav", "other/audio/10.wav")
    assert read_dataset(is_evaluation=True).clips.label.tolist() == ["", ""]
    create_empty_files(f"d/{name}")
    Path("d", name).write_text(content)
    for path in ("d", f"d/{name}"):
        listing = read_dataset(path, is_evaluation=True, audio_dir="other")
        files = [(listing.root / name).resolve() for name in listing.clips.filename]
        assert files == [Path.cwd() / "d/audio" / name for name in ("10.wav", "2.wav")]
        assert listing.clips.label.tolist() == labels


def test_an_evaluation_set_may_be_in_audio_dir():
    create_empty_files("sounds/a, b.wav", "sounds/c.wav")
    Path("list.txt").write_text("a, b.wav\nc.wav\n")
    listing = read_dataset("list.txt", is_evaluation=True, audio_dir="sounds")
    assert listing.root == Path("sounds") and listing.clips.filename.tolist() == [
        "a, b.wav",
        "c.wav",
    ]
    with pytest.raises(InputError, match="None of the files"):
        read_dataset("list.txt", is_evaluation=True)


def test_a_message_is_short_and_shows_every_kind_of_error():
    rows = [f"my clip {n}.wav,,1" for n in range(300)] + ["y,Park,", "z,park,2", "z,park,1"]
    with pytest.raises(
        InputError, match=r"(?s)no label.*no fold.*more than once.*case, spacing.*291 more"
    ) as error:
        read_table_content("\n".join(["file,label,fold", *rows]))
    assert str(error.value).count("\n") < 15


def test_a_multiline_note_is_not_taken_for_ditto_marks():
    clips = read_table_content('file,label,note\na,x,"far, faint\nwind, rain"\nb,y,')
    assert clips.label.tolist() == ["x", "y"]


def test_formula_escapes_are_removed_from_file_names_and_labels():
    clips = read_table_content("file,label\n'-a.wav,'=1+1\nb.wav,'tis")
    assert clips[["filename", "label"]].to_numpy().tolist() == [
        ["-a.wav", "=1+1"],
        ["b.wav", "'tis"],
    ]


def test_a_pattern_with_a_slash_matches_the_path():
    create_empty_files("d/ann/day1/dog_1.wav", "d/bob/cafe\u0301_1.wav")
    clips = read_dataset(label_pattern="^(dog|caf\u00e9)_", recording_pattern="^([^/]+)/").clips
    assert clips.label.tolist() == ["dog", "caf\u00e9"] and clips.recording.tolist() == [
        "ann",
        "bob",
    ]
    assert read_dataset(label_pattern="^(.+?)/").clips.label.tolist() == ["ann", "bob"]
    with pytest.raises(InputError, match=r"label_pattern 'dog' finds no label for:\n  - bob/"):
        read_dataset(label_pattern="dog")


def test_a_label_pattern_with_splits_tables_and_evaluation_sets():
    create_empty_files("d/train/dog_1.wav", "d/test/cat_1.wav", "e/1.wav", "f/owl_1.wav")
    pattern = {"label_pattern": "^([a-z]+)_"}
    clips = read_dataset(**pattern).clips
    assert clips[["label", "role:1"]].to_numpy().tolist() == [["cat", "test"], ["dog", "train"]]
    Path("d/t.csv").write_text("file,speaker\ntrain/dog_1,a\ntest/cat_1,b")
    assert read_dataset("d/t.csv", **pattern).clips.label.tolist() == ["cat", "dog"]
    assert read_dataset("e", True, **pattern).clips.label.tolist() == [""]
    assert read_dataset("f", True, **pattern).clips.label.tolist() == ["owl"]


def test_columns_that_name_recordings():
    rows = [f"{n},{n % 2},Site {n % 3},p{n % 2},{n % 5},,{n % 3}" for n in range(12)]
    header = "file,label,Site ID,speaker,device,patient,subject_age"
    clips = read_table_content("\n".join([header, *rows, "z,0,site01,p0,1,,1"]))
    assert find_recording_columns(clips) == ["by:Site ID"] and clips["by:Site ID"].nunique() == 3
    with pytest.raises(InputError, match="row 2: speaker is #N/A"):
        read_table_content("file,label,speaker\na,x,#N/A\nb,y,p")
