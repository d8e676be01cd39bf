"""Slow imports that common operations must avoid, checked in a fresh interpreter."""

import os
import subprocess
import sys

import numpy as np
from support.audio_files import write_with_sndfile

from scenebench.data.audio import probe_audio, read_audio
from scenebench.features.dsp.filter_banks import get_mel_bank


def test_common_files_do_not_load_pyav():
    names = [write_with_sndfile(f"a.{suffix}") for suffix in ("wav", "flac", "ogg", "mp3", "aiff")]
    code = (
        f"import sys; from {read_audio.__module__} import {probe_audio.__name__},"
        f" {read_audio.__name__}\nfor name in {names}: {probe_audio.__name__}(name),"
        f" {read_audio.__name__}(name)\nassert 'av' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_cached_mel_bank_loads_without_librosa_filters(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    expected = get_mel_bank.__wrapped__(8000, 256, 20)
    code = (
        f"import sys, numpy; from {get_mel_bank.__module__} import {get_mel_bank.__name__} as"
        " get_bank\nnumpy.save('bank.npy', get_bank(8000, 256, 20))\n"
        "assert not {'librosa.filters', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    np.testing.assert_array_equal(np.load("bank.npy"), expected)
