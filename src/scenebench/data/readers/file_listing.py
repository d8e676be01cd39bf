"""List the audio files, or the .npy files, in a directory tree."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from scenebench.base.errors import InputError

# Includes formats that cannot be decoded, so that such files are reported rather than skipped.
AUDIO_SUFFIX = re.compile(
    r"\.(wav|wave|bwf|rf64|w64|aif[fc]?|au|snd|caf|sph|nist|voc|pcm|raw|gsm|wac|w4v"
    r"|flac|alac|ape|wv|tta|tak|shn|dsf|dff|ogg|oga|opus|spx|mp[123ac]|mpga|aac|adts|m4[abpr]"
    r"|amr|awb|3ga|wma|weba|mka|e?ac3|ec3|dts|ra|dss|ds2|qta"
    r"|mp4|m4v|mov|qt|3gpp?2?|3g2|webm|mkv|avi|wmv|asf|flv|f4[av]|ogv|ogx|mpe?g|vob|m2?ts|ts|mxf"
    r"|rm|rmvb|dv)$",
    re.IGNORECASE,
)
# Magic numbers, for files without a recognised extension.
AUDIO_SIGNATURE = re.compile(
    rb"(RIF[FX]|RF64|BW64).{4}(WAVE|AVI )|FORM.{4}AIF|riff\x2e\x91|caff\0|\.snd\0|NIST_1A|fLaC|OggS"
    rb"|ID3[\2-\4]|\xff[\xf1-\xf3\xf9-\xfb\xe3]|#!AMR|wvpk|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75"
    rb"|.{4}ftyp(M4[ABV]|mp4|iso|qt|3g|dash)",
    re.DOTALL,
)


def has_audio_suffix(name: str) -> bool:
    return bool(AUDIO_SUFFIX.search(name))


def strip_audio_suffix(name: str) -> str:
    return AUDIO_SUFFIX.sub("", name)


def has_array_suffix(name: str) -> bool:
    return name.lower().endswith(".npy")


def strip_array_suffix(name: str) -> str:
    return name[: -len(".npy")] if has_array_suffix(name) else name


def list_audio_files(directory: Path) -> Iterator[str]:
    """Yield the relative paths of audio and video files, sorted."""
    return _list_files(
        directory, lambda entry: has_audio_suffix(entry.name) or _has_audio_signature(entry.path)
    )


def list_array_files(directory: Path) -> Iterator[str]:
    """Yield the relative paths of .npy files, sorted."""
    return _list_files(directory, lambda entry: has_array_suffix(entry.name))


def _list_files(
    directory: Path,
    is_selected: Callable[[os.DirEntry[str]], bool],
    ancestors: frozenset[str] = frozenset(),
) -> Iterator[str]:
    """`ancestors` breaks link cycles."""
    if (real_path := os.path.realpath(directory)) in ancestors:
        return
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{directory} cannot be read: {error.strerror}") from None
    for entry in entries:
        if _is_hidden(entry.name):
            continue
        # `entry.is_dir()` alone raises for a symlink that points to itself.
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            yield from (
                f"{entry.name}/{name}"
                for name in _list_files(Path(entry), is_selected, ancestors | {real_path})
            )
        elif is_selected(entry):
            yield entry.name


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def _has_audio_signature(path: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb", buffering=0) as file:
        return bool(AUDIO_SIGNATURE.match(file.read(16)))
