import pickle
from pathlib import Path

import numpy as np
import pytest

from scenebench.base.errors import InputError
from scenebench.data.precomputed.arrays import ArrayError, load_array_file, open_array_source
from scenebench.data.precomputed.clip import TimedFrames
from scenebench.data.precomputed.matching import match_arrays
from scenebench.data.readers.dataset import read_clips
from scenebench.data.readers.options import ReadingOptions


@pytest.mark.parametrize(
    ("filename", "names", "expected"),
    [
        ("dog/1.wav", ["cat/1.npy", "dog/1.npy", "1.npy"], "dog/1.npy"),
        ("audio/a.b.flac", ["a.npy", "a.b.npy"], "a.b.npy"),
        ("a.wav", ["a.npy", "a.wav.npy"], "a.wav.npy"),
        ("a", ["train/a.npy"], "train/a.npy"),
        ("caf\u00e9.wav", ["cafe\u0301.npy"], "cafe\u0301.npy"),
        ("a.wav", ["C:\\audio\\a.wav"], "C:\\audio\\a.wav"),
        ("dog/1.wav", ["cat/1.npy"], None),
        ("1.wav", ["cat/1.npy", "dog/1.npy"], None),
    ],
)
def test_clip_matches_only_its_own_array(filename, names, expected):
    matches = match_arrays([filename], "data", names, "features")
    assert matches.names.get(filename) == expected
    assert (filename in matches.errors) == (expected is None)


def test_two_files_never_share_an_array():
    matches = match_arrays(["dog/1.wav", "cat/1.wav", "cat/2.wav"], "", ["1.npy", "2.npy"], "f")
    assert matches.names == {"cat/2.wav": "2.npy"}
    assert "1.npy matches each of dog/1.wav" in matches.errors["cat/1.wav"]


class CreatesFile:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (np.array([CreatesFile()], object), "pickled"),
        (pickle.dumps(CreatesFile()), "pickled"),
        (b"", "unreadable"),
        (b"1,2,3\n", "unreadable"),
        (np.array([[1, np.nan]]), r"non-finite.*\[0, 1\]"),
        (np.array([1e300]), "non-finite"),
        (np.array([1j]), "not real numbers"),
        (np.zeros((2, 3, 4)), "wrong shape"),
        (np.zeros((0, 4)), "wrong shape"),
    ],
)
def test_invalid_array_is_refused_by_name(content, reason):
    if isinstance(content, bytes):
        Path("a.npy").write_bytes(content)
    else:
        np.save("a.npy", content)
    with pytest.raises(ArrayError, match=f"a.npy: {reason}"):
        load_array_file("a.npy")
    assert not Path("unpickled").exists()


def test_array_layout_and_dtype_do_not_change_values():
    expected = np.arange(6).reshape(2, 3)
    np.save("a.npy", np.asfortranarray(expected[None], ">f8"))
    np.testing.assert_array_equal(load_array_file("a.npy"), expected.astype("f4"), strict=True)


@pytest.mark.parametrize(
    "text",
    [
        ",filename,label,speaker_id,note,a,b\n0,x.wav,1,7,hi,0.5,-2\n1,y.wav,0,8,,1e3,4\n",
        "name;frameTime;a;b;class\n'x.wav';0.0;0,5;-2;?\n\n'y.wav';0.0;1000;4;?\n",
        'filename,a,b\nx.wav,"0,5",-2\ny.wav,"1000,0",4\n',
        "file,start,end,a,b\nx.wav,0 days,0 days 00:00:01,.5,-2\ny.wav,0 days,0 days,1000,4\n",
    ],
)
def test_table_metadata_is_never_a_feature(text):
    Path("t.csv").write_text(text)
    table = open_array_source("t.csv")
    actual = {name: table.load_array(name).tolist() for name in table.names}
    assert actual == {"x.wav": [0.5, -2], "y.wav": [1000, 4]}
    assert open_array_source("t.csv", columns=["b", "a"]).load_array("x.wav").tolist() == [-2, 0.5]


def test_table_errors_name_the_row_and_column():
    Path("t.csv").write_text("filename,a,b\nx,1,2\ny,3,\nz,1,2,3\n")
    table = open_array_source("t.csv")
    with pytest.raises(ArrayError, match=r"y \(t.csv, row 3\): non-finite.*'b'"):
        table.load_array("y")
    with pytest.raises(ArrayError, match=r"row 4\): ragged"):
        table.load_array("z")
    Path("t.csv").write_text("filename,a\nx,1\nx,2\n")
    with pytest.raises(InputError, match="'x' occurs 2 times"):
        open_array_source("t.csv")


def test_adjacent_segments_hold_every_frame_once():
    frames = TimedFrames(np.arange(151)[:, None], 50)
    segments = [frames.cut(start, start + 1).frames[:, 0] for start in range(3)]
    assert list(map(len, segments)) == [50, 50, 51]
    assert np.concatenate(segments).tolist() == list(range(151))


def test_role_columns_give_overlapping_folds():
    rows = ["a,x,test,test", "b,y,train,test", "c,x,train,train", "d,y,,train"]
    Path("t.csv").write_text("\n".join(["filename,label,role:1,role:2", *rows]))
    clips = read_clips(Path("t.csv"), ReadingOptions(), has_audio=False).clips
    assert clips["role:1"].tolist() == ["test", "train", "train", ""]
    Path("t.csv").write_text(Path("t.csv").read_text().replace("test,test", "tset,test"))
    with pytest.raises(InputError, match="'role:1' must have"):
        read_clips(Path("t.csv"), ReadingOptions(), has_audio=False)
