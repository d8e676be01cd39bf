import math
import os
import tracemalloc
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
from support.audio_files import (
    FILE_WRITERS,
    LOSSLESS,
    LOSSY,
    LOSSY_UNDECLARED,
    RATE,
    SAMPLES,
    UNDECLARED,
    concatenate_files,
    edit_file,
    set_wav_size,
    synthesize_sweep,
    write_with_ffmpeg,
    write_with_sndfile,
)

from scenebench.data.audio import AudioError, probe_audio, read_audio, read_windows
from scenebench.data.clips import Clip, decode_clips, read_signals
from scenebench.data.decoding.ffmpeg import FfmpegDecoder
from scenebench.data.decoding.sndfile import SndfileDecoder
from scenebench.data.readers.file_listing import list_audio_files

NAN = math.nan


def measure_pitch(signal, second):
    segment = signal.samples[round(second * signal.rate) :][: signal.rate // 4]
    return 4 * np.abs(np.fft.rfft(segment)).argmax()


def get_error_reason(function, *arguments, **options):
    with pytest.raises(AudioError) as caught:
        function(*arguments, **options)
    return caught.value.reason


@pytest.mark.parametrize("variant", LOSSLESS | UNDECLARED)
def test_lossless_files_give_identical_samples(variant):
    samples, rate = read_audio(path := FILE_WRITERS[variant]())
    assert rate == RATE and samples.dtype == np.float32 and np.array_equal(samples, SAMPLES)
    assert probe_audio(path).seconds == 4 and probe_audio(path).bit_depth


@pytest.mark.parametrize("variant", LOSSY | LOSSY_UNDECLARED)
def test_lossy_files_are_decoded_to_their_end(variant):
    signal, header = read_audio(path := FILE_WRITERS[variant]()), probe_audio(path)
    assert header.seconds == len(signal.samples) / signal.rate == pytest.approx(4, abs=0.15)
    assert measure_pitch(signal, 3.5) == pytest.approx(585, abs=12) and not header.bit_depth


def test_probe_names_the_codec_and_depth():
    variants = ("24-bit", "mov", "flac", "piped flac", "mp3", "mp3 without xing", "m4a", "opus")
    assert [probe_audio(FILE_WRITERS[variant]())[3:] for variant in variants] == [
        *[("pcm", 24)] * 2,
        *[("flac", 16)] * 2,
        *[("mp3", 0)] * 2,
        ("aac", 0),
        ("opus", 0),
    ]


@pytest.mark.parametrize("rate", [RATE, 24000])
@pytest.mark.parametrize("suffix", ["mp3", "ogg", "opus"])
def test_concatenated_files_give_every_part(suffix, rate):
    options = {"subtype": "OPUS", "format": "OGG"} if suffix == "opus" else {}
    first = write_with_sndfile(f"a.{suffix}", **options)
    second = write_with_sndfile(f"b.{suffix}", synthesize_sweep(3, rate, 1000), rate, **options)
    signal = read_audio(path := concatenate_files(f"all.{suffix}", first, second, first))
    assert (
        probe_audio(path).seconds
        == len(signal.samples) / signal.rate
        == pytest.approx(11, abs=0.02)
    )
    assert [measure_pitch(signal, at) for at in (1, 5, 8)] == pytest.approx([485, 1045, 485], abs=5)


def test_mp3s_concatenated_without_xing_frames_give_every_part():
    part = write_with_ffmpeg("a.mp3", "libmp3lame", write_xing="0")
    assert probe_audio(concatenate_files("all.mp3", part, part)).seconds == pytest.approx(
        8.2, abs=0.1
    )


def test_mp3_is_exact_at_block_boundaries():
    path = write_with_sndfile("a.mp3", synthesize_sweep(10))
    with av.open(path) as file:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    assert np.abs(read_audio(path).samples - expected).max() < 1e-4


@pytest.mark.parametrize("variant", LOSSLESS | LOSSY)
def test_truncated_file_is_rejected_by_default(variant):
    path = FILE_WRITERS[variant]()
    os.truncate(path, os.path.getsize(path) * 2 // 3)
    assert get_error_reason(read_audio, path).startswith("truncated")
    assert get_error_reason(list, read_windows(path, 1)) == get_error_reason(read_audio, path)


@pytest.mark.parametrize(
    "variant", ["mp3 without xing", "browser's webm", "adts", "piped wav", "piped flac"]
)
def test_truncated_file_without_declared_length_is_decoded(variant):
    path = FILE_WRITERS[variant]()
    os.truncate(path, os.path.getsize(path) * 4 // 5)
    assert (
        1 < probe_audio(path).seconds == len((signal := read_audio(path)).samples) / signal.rate < 4
    )


def test_corruption_within_a_file_is_rejected():
    path = edit_file(FILE_WRITERS["m4a"](), lambda m4a: m4a[:3000] + bytes(4000) + m4a[7000:])
    assert get_error_reason(read_audio, path).startswith("undecodable")


def test_pauses_in_amr_speech_keep_their_length():
    speech, pause = b"\x3c" + bytes(range(31)), b"\x44" + bytes(5) + b"\x7c" * 49
    Path("a.amr").write_bytes(b"#!AMR\n" + speech * 50 + pause + speech * 50)
    assert probe_audio("a.amr").seconds == 3 and len(read_audio("a.amr").samples) == 3 * 8000


def test_no_file_descriptor_leaks():
    paths = [FILE_WRITERS[variant]() for variant in ("m4a", "opus", "wav", "piped flac")]
    before = psutil.Process().num_fds()
    for path in paths:
        probe_audio(path), read_audio(path, 0, 1), next(read_windows(path, 1))
    assert psutil.Process().num_fds() == before


def test_large_declared_size_is_not_treated_as_a_placeholder():
    path = edit_file(write_with_sndfile("a.wav"), lambda wav: set_wav_size(wav, 3 * 10**9))
    assert get_error_reason(probe_audio, path).startswith("truncated")


def test_errors_name_their_category():
    Path("text.wav").write_text("no audio here")
    Path("zero.wav").touch()
    Path("list.m4a").write_text(f"ffconcat version 1.0\nfile {write_with_sndfile('a.wav')}\n")
    with av.open("silent.mp4", "w") as output:
        video_stream = output.add_stream("mpeg4", 5, width=32, height=32)
        output.mux([*video_stream.encode(av.VideoFrame(32, 32, "yuv420p")), *video_stream.encode()])
    expected = {
        "gone.wav": "missing",
        "zero.wav": "empty",
        "text.wav": "undecodable",
        "list.m4a": "undecodable",
        "silent.mp4": "undecodable",
        write_with_sndfile("header.wav", np.zeros(0)): "empty",
        write_with_sndfile(
            "nan.wav", [[0.1, np.inf], [np.inf, -np.inf]], RATE, "FLOAT"
        ): "non-finite",
    }
    assert {name: get_error_reason(read_audio, name).split(":")[0] for name in expected} == expected


@pytest.mark.parametrize("variant", FILE_WRITERS)
def test_segments_are_exact_in_any_order(variant):
    full_decode, rate = read_audio(path := FILE_WRITERS[variant]())
    rng = np.random.default_rng(1)
    spans = [(start, start + rng.uniform(0.01, 0.9)) for start in rng.uniform(0, 3, 12)]
    clips = [Clip(path, *span, "") for span in [*spans, (NAN, NAN), (2.5, NAN)]]
    expected = [full_decode[round(a * rate) : round(b * rate)] for a, b in spans]
    for signal, samples in zip(
        read_signals(".", clips),
        [*expected, full_decode, full_decode[round(2.5 * rate) :]],
        strict=True,
    ):
        assert np.array_equal(signal.samples, samples)
        signal.samples[:] = 0  # must not affect an overlapping clip
    assert np.array_equal(read_audio(path, *spans[0]).samples, expected[0])


@pytest.mark.parametrize("variant", ["vorbis", "m4a"])
def test_many_segments_need_one_decoding_pass(variant, monkeypatch):
    counts = []
    for decoder in (SndfileDecoder, FfmpegDecoder):

        def count_reads(self, count, original=decoder.read):
            counts.append(len(block := original(self, count)))
            return block

        monkeypatch.setattr(decoder, "read", count_reads)
    names = [FILE_WRITERS[variant](), write_with_sndfile("other.mp3")]
    clips = [Clip(name, n / 10, n / 10 + 1, "") for n in range(30, -1, -1) for name in names]
    assert len(list(read_signals(".", clips))) == 62 and sum(counts) == 2 * len(SAMPLES)


@pytest.mark.parametrize("variant", ["wav", "flac", "mp3", "m4a"])
def test_only_clips_beyond_the_end_are_rejected(variant):
    path = FILE_WRITERS[variant]()
    spans = [(1, 2), (3, 9), (3.5, 4.05), (4, 5), (7, NAN)]
    results = list(decode_clips(".", [Clip(path, *span, "") for span in spans]))
    short = "too short: it lasts 4.00 s, less than `start` or `end`"
    actual = [r.reason if isinstance(r, AudioError) else len(r.samples) for r in results]
    assert actual == [RATE, short, RATE // 2, short, short]


@pytest.mark.parametrize(
    ("seconds", "hop", "spans"),
    [
        (1.5, None, [(0, 1.5), (1.5, 3), (3, 4)]),
        (1.7, None, [(0, 1.7), (1.7, 4)]),
        (9, None, [(0, 4)]),
        (9, 1, [(0, 4)]),
        (2, 1, [(0, 2), (1, 3), (2, 4)]),
        (3, 0.7, [(0, 3), (0.7, 3.7), (1, 4)]),
        (1, 2, [(0, 1), (2, 3), (3, 4)]),
    ],
)
@pytest.mark.parametrize("variant", ["24-bit", "piped flac"])
def test_windows_cover_the_file(variant, seconds, hop, spans):
    actual = list(read_windows(FILE_WRITERS[variant](), seconds, hop))
    assert [window[:2] for window in actual] == spans
    for start, end, signal in actual:
        assert np.array_equal(signal.samples, SAMPLES[round(start * RATE) : round(end * RATE)])


@pytest.mark.parametrize("name", ["a.wav", "a.mka"])
def test_windows_of_a_long_file_take_little_memory(name):
    write_with_ffmpeg(name, "pcm_s16le", np.tile(SAMPLES, 75))
    tracemalloc.start()
    count = sum(1 for _ in read_windows(name, 3, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 298 and peak < 75 * SAMPLES.nbytes / 5


@pytest.mark.parametrize("codec", ["pcm_s16le", "alac"])
def test_channels_are_mixed_or_chosen(codec):
    right = synthesize_sweep(pitch=700)
    path = write_with_ffmpeg("a.caf", codec, np.c_[SAMPLES, right])
    assert np.array_equal(read_audio(path).samples, (SAMPLES + right) / 2)
    assert np.array_equal(read_audio(path, channel=1).samples, SAMPLES)
    assert np.array_equal(next(read_windows(path, 9, channel=2)).signal.samples, right)
    assert np.array_equal(next(read_signals(".", [Clip(path, NAN, NAN, "")], 2)).samples, right)
    assert "`channel` is 3, and it has 2" in get_error_reason(read_audio, path, channel=3)


@pytest.mark.parametrize(("name", "gain"), [("a.wav", 1), ("a.flac", 0.9), ("a.mp3", 1)])
def test_cancelling_mix_is_rejected(name, gain):
    write_with_sndfile(name, np.c_[SAMPLES, -gain * SAMPLES])
    assert "`channel" in get_error_reason(read_audio, name) and "`channel" in get_error_reason(
        list, read_windows(name, 1)
    )
    results = decode_clips(".", [Clip(name, 0, 3, ""), Clip(name, 1, 2, "")])
    assert all(result.reason.startswith("cancelled") for result in results)
    assert read_audio(name, channel=1).samples.std() > 0.05


def test_silence_dead_channels_and_brief_inversion_are_accepted():
    one_live_channel = np.zeros((len(SAMPLES), 64))
    one_live_channel[:, 5] = SAMPLES
    briefly_inverted = np.c_[SAMPLES, np.r_[SAMPLES[: 3 * RATE], -SAMPLES[3 * RATE :]]]
    for samples in (0 * briefly_inverted, one_live_channel, briefly_inverted):
        assert len(list(read_windows(write_with_sndfile("a.wav", samples), 1))) == 4


def test_directory_listing_finds_every_container_despite_symlink_loops():
    Path("set/dog").mkdir(parents=True)
    names = [f"dog/a.{suffix}" for suffix in ("3gp", "MOV", "m4b", "mka", "mkv", "sph", "weba")]
    for name in (*names, "dog/notes.txt", "dog/cover.jpg", "dog/._a.wav"):
        Path("set", name).touch()
    Path("set/dog/unnamed").write_bytes(Path(write_with_sndfile("a.wav")).read_bytes())
    Path("set/dog/LICENSE").write_text("Free for all.")
    for link, target in {"up": "..", "self": "self", "a": "b", "b": "a", "z.wav": "z.wav"}.items():
        Path("set/dog", link).symlink_to(target)
    assert list(list_audio_files(Path("set"))) == [*names, "dog/unnamed", "dog/z.wav"]
    assert get_error_reason(read_audio, "set/dog/z.wav").startswith("missing")
