"""Files whose header declares more or less audio than they hold."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
from support.audio_files import (
    FILE_WRITERS,
    LOSSLESS,
    LOSSY,
    RATE,
    SAMPLES,
    concatenate_files,
    edit_file,
    write_with_ffmpeg,
    write_with_sndfile,
)

from scenebench.data.audio import AudioError, AudioReader, probe_audio, read_audio, read_windows
from scenebench.data.decoding.containers import inspect_container
from scenebench.data.decoding.sndfile import SndfileDecoder

METADATA = b"LIST" + struct.pack("<I", 16) + b"INFOISFT" + struct.pack("<I", 4) + b"rec\0"
# For each format: soundfile's options, the bytes before the size field, and that field's format.
SIZE_FIELDS = {
    "wav": ({"format": "WAV"}, b"data", "<I"),
    "24-bit wav": ({"format": "WAVEX", "subtype": "PCM_24"}, b"data", "<I"),
    "float wav": ({"format": "WAV", "subtype": "FLOAT"}, b"data", "<I"),
    "big-endian wav": ({"format": "WAV", "endian": "BIG"}, b"data", ">I"),
    "rf64": ({"format": "RF64"}, b"ds64", "<12xQ"),
    "w64": ({"format": "W64"}, b"data", "<12xQ"),
    "aiff": ({"format": "AIFF"}, b"SSND", ">I"),
    "caf": ({"format": "CAF"}, b"data", ">Q"),
    "au": ({"format": "AU"}, b".snd", ">4xI"),
    "flac": ({"format": "FLAC"}, b"fLaC", ">18xI"),
}


def write_with_scaled_size(variant, factor, samples=SAMPLES):
    """Multiply the declared audio size by `factor`, leaving every other header field correct."""
    options, marker, field = SIZE_FIELDS[variant]
    path = Path(write_with_sndfile("clip", samples, **options))
    content = bytearray(path.read_bytes())
    integer = struct.Struct(field[0] + field[-1])
    offset = content.index(marker) + len(marker) + struct.calcsize(field) - integer.size
    integer.pack_into(content, offset, round(integer.unpack_from(content, offset)[0] * factor))
    path.write_bytes(content)
    return path


def read_with_warnings(path):
    messages = []
    segments = [window.signal.samples for window in read_windows(path, 1, warn=messages.append)]
    return np.concatenate(segments), messages


@pytest.mark.parametrize("factor", [0.1, 0.5, 0.95])
@pytest.mark.parametrize("variant", SIZE_FIELDS)
def test_understated_length_is_decoded_in_full(variant, factor):
    path = write_with_scaled_size(variant, factor)
    samples, (message,) = read_with_warnings(path)
    np.testing.assert_array_equal(samples, SAMPLES)
    assert "declares less audio" in message and "4.00 s" in message
    np.testing.assert_array_equal(read_audio(path).samples, SAMPLES)
    assert probe_audio(path).seconds == 4


@pytest.mark.parametrize("factor", [1.5, 1000])
@pytest.mark.parametrize("variant", SIZE_FIELDS)
def test_overstated_length_is_decoded_only_with_a_warning(variant, factor):
    path = write_with_scaled_size(variant, factor)
    samples, (message,) = read_with_warnings(path)
    np.testing.assert_array_equal(samples, SAMPLES)
    assert "declares more audio" in message and "4.00 s" in message
    with pytest.raises(AudioError, match="truncated"):
        read_audio(path)


@pytest.mark.parametrize("factor", [0, 0.5, 2])
def test_trailing_metadata_is_not_decoded_as_audio(factor):
    path = edit_file(write_with_scaled_size("wav", factor), lambda wav: wav + METADATA)
    np.testing.assert_array_equal(read_with_warnings(path)[0], SAMPLES)


@pytest.mark.parametrize("variant", ["wav", "flac"])
@pytest.mark.parametrize(
    "expected",
    [SAMPLES[:800], np.r_[SAMPLES[:RATE], np.zeros(2 * RATE, np.float32), SAMPLES[:RATE]]],
    ids=["short clip", "silence at the declared end"],
)
def test_understated_length_is_detected_in_awkward_audio(variant, expected):
    path = write_with_scaled_size(variant, 0.5, expected)
    np.testing.assert_array_equal(read_audio(path).samples, expected)


def test_understated_sphere_file_is_decoded_in_full():
    path = edit_file(FILE_WRITERS["sphere"](), lambda file: file.replace(b" 64000", b" 32000", 1))
    np.testing.assert_array_equal(read_audio(path).samples, SAMPLES)


@pytest.mark.parametrize("variant", ["wav", "aiff", "flac"])
def test_concatenated_files_are_decoded_in_full(variant):
    part = FILE_WRITERS[variant]()
    samples, (_,) = read_with_warnings(concatenate_files("both", part, part))
    np.testing.assert_array_equal(samples, np.tile(SAMPLES, 2))


@pytest.mark.parametrize("missing_bytes", [101, 15001])
@pytest.mark.parametrize("variant", ["wav", "24-bit", "aiff", "caf", "sphere", "flac"])
def test_truncated_lossless_file_gives_its_remaining_audio(variant, missing_bytes):
    path = FILE_WRITERS[variant]()
    os.truncate(path, os.path.getsize(path) - missing_bytes)
    samples, (_,) = read_with_warnings(path)
    assert len(samples) >= RATE
    np.testing.assert_array_equal(samples, SAMPLES[: len(samples)])


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp3", "libmp3lame"), ("a.ogg", None), ("a.webm", "libopus")],
)
def test_truncated_compressed_file_gives_its_remaining_audio(name, codec):
    samples = np.tile(SAMPLES, 5)
    path = write_with_ffmpeg(name, codec, samples) if codec else write_with_sndfile(name, samples)
    os.truncate(path, os.path.getsize(path) * 4 // 5)
    messages = []
    assert 10 < list(read_windows(path, 1, warn=messages.append))[-1].end < 18
    assert len(messages) == 1


def test_wav_beyond_the_range_of_its_size_field_has_its_end_located():
    samples = np.zeros((100, 2))
    path = write_with_sndfile("a.wav", samples)
    edit_file(path, lambda wav: wav + bytes([1] * 400))
    os.truncate(path, 2**32 + 40_004)  # sparse
    layout = inspect_container(path)
    assert layout.audio_end == 2**32 + 40_004 and not layout.has_exact_length
    assert len(read_audio(path, 0, 1).samples) == RATE


@pytest.mark.parametrize("variant", [*LOSSLESS, *LOSSY, "piped wav", "piped flac"])
def test_valid_file_gives_no_warning(variant):
    assert read_with_warnings(FILE_WRITERS[variant]())[1] == []


@pytest.mark.parametrize(
    "trailer",
    [METADATA, b"\0" + METADATA, METADATA[:-3], bytes(50_000), b"\1\2\3" * 9, b"abcd\2\0\0\0hi"],
    ids=["chunk", "padded chunk", "truncated chunk", "zeros", "junk", "unknown chunk"],
)
def test_bytes_after_a_correct_wav_are_ignored(trailer):
    samples, messages = read_with_warnings(
        edit_file(FILE_WRITERS["wav"](), lambda wav: wav + trailer)
    )
    assert np.array_equal(samples, SAMPLES) and not messages


@pytest.mark.parametrize("sample_rate", [8000, 11025, 44100, 250_000])
@pytest.mark.parametrize("sample_count", [100, 4096, 4097, 600_000])
def test_valid_flac_keeps_the_seekable_decoder(sample_rate, sample_count):
    samples = np.resize(SAMPLES, sample_count)
    for path in (
        write_with_sndfile("a.flac", samples, sample_rate),
        write_with_ffmpeg("b.flac", "flac", samples, sample_rate),
    ):
        reader = AudioReader(path, warn=pytest.fail)
        reader.close()
        assert isinstance(reader.decoder, SndfileDecoder)
