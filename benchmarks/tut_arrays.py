"""TUT 2016 and TUT 2017's development set, from public log-mel arrays.

github.com/luke-who/adl-cw has each clip of TUT 2016 as 60 mel bands by 1,501 frames. They are the
base-2 logarithm of power in unnormalised HTK filters, as `dataset.py` in
github.com/DWhettam/DCASE_AcousticSceneClassification makes them. TUT 2017's development set is the
same audio, cut in three. `tut_folds.csv` gives the official folds that test each recording.
"""

import csv
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from scenebench.base.files import hash_file, hash_values, write_atomically
from scenebench.features.dsp import cepstra, spectra
from scenebench.features.dsp.filter_banks import get_mel_bank
from scenebench.features.logmel import Logmel
from scenebench.features.mfcc import Mfcc

SAMPLE_RATE, FFT_SIZE, SOURCE_BANDS, SOURCE_FRAMES, FRAME_RATE = 44_100, 1764, 60, 1501, 50
SEGMENT_FRAMES, FOLDS = 500, ("1", "2", "3", "4")

# Maps (frames, 60) natural log power to a clip's precomputed array.
Conversion = Callable[[np.ndarray], np.ndarray]


class SourceClip(NamedTuple):
    name: str  # the stem of its converted files
    label: str
    recording: str
    test_folds: list[str]
    path: Path
    frames: slice = slice(None)

    def load_log_power(self) -> np.ndarray:
        """Return (frames, 60): the natural logarithm of each band's mean power per FFT bin."""
        array = np.load(self.path)
        if array.shape != (SOURCE_BANDS, SOURCE_FRAMES):
            raise SystemExit(f"{self.path} has shape {array.shape}, not (60, 1501).")
        return array.T[self.frames] * np.log(2) - np.log(build_source_bank().sum(axis=0))


def list_tut2016(clone: Path, subset: str, fold_column: str = "test_fold_2016") -> list[SourceClip]:
    """`subset` is `development` or `evaluation`, whose clips name no recording."""
    directory = clone / "data" / "ADL_DCASE_DATA" / subset
    if not (directory / "labels.csv").is_file():
        raise SystemExit(f"{directory}/labels.csv does not exist. Give a clone of luke-who/adl-cw.")
    with Path(__file__).with_name("tut_folds.csv").open() as file:
        folds = {row["recording"]: row[fold_column].split() for row in csv.DictReader(file)}
    with (directory / "labels.csv").open() as file:
        rows = sorted(csv.reader(file))
    clips = []
    for filename, label in rows:
        stem, path = Path(filename).stem, directory / "audio" / filename
        recording = stem.partition("_")[0] if subset == "development" else f"evaluation{stem}"
        clips.append(SourceClip(stem, label, recording, folds.get(recording, []), path))
    return clips


def list_tut2017(clone: Path) -> list[SourceClip]:
    """Fold 1 tests TUT 2016's evaluation clips. Adjacent segments share one centred frame."""
    clips = list_tut2016(clone, "development", "test_fold_2017")
    clips += [clip._replace(test_folds=["1"]) for clip in list_tut2016(clone, "evaluation")]
    return [
        clip._replace(
            name=f"{clip.name}_part{part}", frames=slice(start, start + SEGMENT_FRAMES + 1)
        )
        for clip in clips
        for part, start in enumerate(range(0, SOURCE_FRAMES - 1, SEGMENT_FRAMES), 1)
    ]


@cache
def build_source_bank() -> np.ndarray:
    """Return (FFT bins, 60) triangles that peak at 1, evenly spaced on the HTK mel scale."""
    edges = 700 * np.expm1(np.linspace(0, np.log1p(SAMPLE_RATE / 2 / 700), SOURCE_BANDS + 2))
    frequencies = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = [
        np.interp(frequencies, edges[band : band + 3], [0, 1, 0]) for band in range(SOURCE_BANDS)
    ]
    return np.stack(triangles, axis=1)


@cache
def fit_band_weights(band_count: int) -> np.ndarray:
    """Return (60, band_count) non-negative weights that best build each filter from the 60."""
    source = build_source_bank() / build_source_bank().sum(axis=0)
    filters = get_mel_bank(SAMPLE_RATE, FFT_SIZE, band_count).T
    return np.stack([nnls(source, weights)[0] for weights in filters], axis=1)


def convert_to_mfcc(log_power: np.ndarray, settings: Mfcc) -> np.ndarray:
    levels = spectra.convert_to_decibels(np.exp(log_power) @ fit_band_weights(settings.bands))
    static = cepstra.compute_cepstrum(levels, settings.coefficients)
    return cepstra.append_deltas(static, settings.delta_width)


def convert_to_logmel(log_power: np.ndarray, settings: Logmel) -> np.ndarray:
    """A band's mean magnitude is taken as the root of its mean power."""
    return np.log(np.exp(log_power / 2) @ fit_band_weights(settings.bands) + spectra.EPS)


def write_features(
    clips: Iterable[SourceClip], convert: Conversion, directory: Path, version: object
) -> None:
    """Write `<name>.npy` for each clip, unless `directory` is complete and up to date.

    `version` is JSON data that changes when `convert` does.
    """
    clips, stamp_path = list(clips), directory / ".key"
    sources = {clip.name: clip.path.stat().st_mtime_ns for clip in clips}
    modules = (__file__, cepstra.__file__, spectra.__file__)
    key = hash_values(sources, version, list(map(hash_file, modules)))
    if stamp_path.is_file() and stamp_path.read_text() == key:
        return
    print(f"Converting {len(clips):,} clips to {directory}", flush=True)
    directory.mkdir(parents=True, exist_ok=True)
    stamp_path.unlink(missing_ok=True)
    for clip in clips:
        np.save(directory / f"{clip.name}.npy", convert(clip.load_log_power()).astype(np.float32))
    stamp_path.write_text(key)


def write_dataset(
    name: str, clone: Path, directory: Path, table: str, evaluation_table: str
) -> tuple[dict[str, str], list[SourceClip]]:
    """Write the tables of `tut2016` or `tut2017`. Return their config keys, and all their clips."""
    clips = list_tut2017(clone) if name == "tut2017" else list_tut2016(clone, "development")
    write_clip_table(clips, directory / table)
    if name == "tut2017":
        return {"dataset": table}, clips
    evaluation = list_tut2016(clone, "evaluation")
    write_clip_table(evaluation, directory / evaluation_table, has_folds=False)
    return {"dataset": table, "evaluation": evaluation_table}, clips + evaluation


def write_clip_table(clips: Iterable[SourceClip], path: Path, has_folds: bool = True) -> None:
    """Each fold trains on all clips that it does not test."""
    folds = FOLDS if has_folds else ()

    def build_rows() -> Iterator[list[str]]:
        yield ["filename", "label", "recording", *(f"role:{fold}" for fold in folds)]
        for clip in clips:
            roles = ("test" if fold in clip.test_folds else "train" for fold in folds)
            yield [f"{clip.name}.wav", clip.label, clip.recording, *roles]

    with write_atomically(path) as temp_path, temp_path.open("w", newline="") as file:
        csv.writer(file).writerows(build_rows())
