"""Writers for audio files in many containers and codecs, including malformed ones."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soundfile

RATE = 16000


def synthesize_sweep(seconds=4, rate=RATE, pitch=440):
    """Return a quiet sweep in 16-bit steps, with a noise burst that makes a bit rate vary."""
    time = np.arange(round(seconds * rate)) / rate
    samples = 0.1 * np.sin(2 * np.pi * (pitch + 20 * time) * time)
    samples[: rate // 4] += 0.1 * np.random.default_rng(0).standard_normal(rate // 4)
    return (np.round(samples * 2**15) / 2**15).astype(np.float32)


SAMPLES = synthesize_sweep()


class UnseekableFile:
    """Like a pipe: the writer cannot seek back to fill in sizes."""

    def __init__(self, file):
        self.write = file.write


def write_with_ffmpeg(
    name, codec, samples=SAMPLES, rate=RATE, container=None, piped=False, video=False, **options
):
    with (
        open(name, "wb") as file,
        av.open(
            UnseekableFile(file) if piped else file, "w", container, container_options=options
        ) as output,
    ):
        video_stream = output.add_stream("mpeg4", 5, width=32, height=32) if video else None
        layout = "mono" if samples.ndim == 1 else "stereo"
        stream = output.add_stream(codec, rate, layout=layout)
        if codec == "wavpack":
            stream.codec_context.format = "s16p"
        if codec == "wmav2":
            stream.codec_context.bit_rate = 32000
        if video_stream:
            output.mux(
                [*video_stream.encode(av.VideoFrame(32, 32, "yuv420p")), *video_stream.encode()]
            )
        integers = (samples * 2**15).astype(np.int16).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(integers, "s16", layout)
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        output.mux([*stream.encode(frame), *stream.encode()])
    return name


def write_with_sndfile(name, samples=SAMPLES, rate=RATE, *arguments, **options):
    soundfile.write(name, samples, rate, *arguments, **options)
    return name


def edit_file(name, transform):
    Path(name).write_bytes(transform(Path(name).read_bytes()))
    return name


def concatenate_files(name, *parts):
    Path(name).write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    return name


def set_wav_size(content, size):
    """Make a WAV with a 44-byte header declare `size` bytes of samples."""
    riff, data = struct.pack("<I", min(size + 36, 2**32 - 1)), struct.pack("<I", size)
    return content[:4] + riff + content[8:40] + data + content[44:]


def add_long_metadata(content):
    chunks = b"".join(b"no%02d" % (n % 100) + struct.pack("<I", 31) + bytes(32) for n in range(200))
    return (
        content[:4]
        + struct.pack("<I", len(content + chunks) - 8)
        + content[8:36]
        + chunks
        + content[36:]
    )


def remove_xing_frame(content):
    return content[content.index(content[:2], 100) :]


LOSSLESS = {
    "wav": lambda: write_with_sndfile("a.wav"),
    "24-bit": lambda: write_with_sndfile("a.wav", SAMPLES, RATE, "PCM_24"),
    "24-bit rf64": lambda: write_with_sndfile("a.wav", SAMPLES, RATE, "PCM_24", format="RF64"),
    "24-bit w64": lambda: write_with_sndfile("a.w64", SAMPLES, RATE, "PCM_24"),
    "big-endian": lambda: write_with_sndfile("a.wav", SAMPLES, RATE, "PCM_24", "BIG"),
    "float": lambda: write_with_sndfile("a.wav", SAMPLES, RATE, "FLOAT"),
    "long metadata": lambda: edit_file(write_with_sndfile("a.wav"), add_long_metadata),
    "aiff": lambda: write_with_sndfile("a.aiff"),
    "au": lambda: write_with_sndfile("a.au"),
    "caf": lambda: write_with_sndfile("a.caf"),
    "sphere": lambda: write_with_sndfile("a.sph", format="NIST"),
    "flac": lambda: write_with_sndfile("a.flac"),
    "alac": lambda: write_with_ffmpeg("a.m4a", "alac", movflags="frag_keyframe"),
    "alac in caf": lambda: write_with_sndfile("a.caf", SAMPLES, RATE, "ALAC_16"),
    "wavpack": lambda: write_with_ffmpeg("a.wv", "wavpack"),
    "ogg flac": lambda: write_with_ffmpeg("a.oga", "flac"),
    "mov": lambda: write_with_ffmpeg("a.mov", "pcm_s24le", video=True),
    "avi": lambda: write_with_ffmpeg("a.avi", "pcm_s16le", video=True),
    "matroska": lambda: write_with_ffmpeg("a.mka", "flac"),
}
UNDECLARED = {
    "piped flac": lambda: edit_file(
        write_with_sndfile("a.flac"), lambda flac: flac[:22] + bytes(20) + flac[42:]
    ),
    "piped wav": lambda: write_with_ffmpeg("a.wav", "pcm_s16le", container="wav", piped=True),
    "piped aiff": lambda: write_with_ffmpeg("a.aiff", "pcm_s16be", container="aiff", piped=True),
    "piped caf": lambda: write_with_ffmpeg("a.caf", "pcm_s16le", container="caf", piped=True),
    "piped au": lambda: write_with_ffmpeg("a.au", "pcm_s16be", container="au", piped=True),
    "size never written": lambda: edit_file(
        write_with_sndfile("a.wav"), lambda wav: set_wav_size(wav, 0)
    ),
    "size out of date": lambda: edit_file(
        write_with_sndfile("a.wav"), lambda wav: set_wav_size(wav, 32000)
    ),
    "tag after wav": lambda: edit_file(
        write_with_sndfile("a.wav"), lambda wav: wav + b"ID3" + b"x" * 5000
    ),
    "tag before flac": lambda: edit_file(
        write_with_sndfile("a.flac"), lambda f: b"ID3\3\0\0\0\0\0\x14" + bytes(20) + f
    ),
    "misnamed": lambda: write_with_ffmpeg("concat:a,b.raw", "alac", container="ipod"),
}
LOSSY = {
    "mp3": lambda: write_with_sndfile("a.mp3"),
    "tagged mp3": lambda: write_with_ffmpeg("a.mp3", "libmp3lame", write_id3v1="1"),
    "vorbis": lambda: write_with_sndfile("a.ogg"),
    "opus": lambda: write_with_ffmpeg("a.opus", "libopus"),
    "m4a": lambda: write_with_ffmpeg("a.m4a", "aac"),
    "mp4": lambda: write_with_ffmpeg("a.mp4", "aac", video=True, movflags="frag_keyframe"),
    "webm": lambda: write_with_ffmpeg("a.webm", "libopus"),
    "wma": lambda: write_with_ffmpeg("a.wma", "wmav2"),
    "gsm": lambda: write_with_sndfile("a.wav", SAMPLES, RATE, "GSM610"),
}
LOSSY_UNDECLARED = {
    "mp3 without xing": lambda: edit_file(write_with_sndfile("a.mp3"), remove_xing_frame),
    "mp3 after junk": lambda: edit_file(
        write_with_sndfile("a.mp3"), lambda mp3: bytes(99) + remove_xing_frame(mp3)
    ),
    "mp3 in wav": lambda: write_with_ffmpeg("a.wav", "libmp3lame"),
    "browser's webm": lambda: write_with_ffmpeg(
        "a.webm", "libopus", container="webm", piped=True, live="1"
    ),
    "adts": lambda: write_with_ffmpeg("a.aac", "aac"),
    "3gp": lambda: write_with_ffmpeg("a.3gp", "aac", synthesize_sweep(rate=8000), 8000),
}
FILE_WRITERS = LOSSLESS | UNDECLARED | LOSSY | LOSSY_UNDECLARED
