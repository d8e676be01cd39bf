"""The figures in docs/audit.md: python benchmarks/audit.py PART TABLE [TABLE ...]

PART is groups, segments, duplicates, shortcuts, speed or scale. Each TABLE is a CSV file with the
columns `filename`, `label` and `recording` (the true groups).
"""

import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from auditing import ALTERATIONS, audit_table, get_findings, screen_table, write_altered_duplicate
from scipy.signal import resample_poly
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from scenebench.checks.screening import Screening, screen_clips
from scenebench.config.study import Study, System
from scenebench.data import audio
from scenebench.data.clips import Clip, decode_clips
from scenebench.features.summary import SummaryFeature
from scenebench.scoring.results import OutOfFoldIndex
from scenebench.scoring.study import score_study

SEEDS = range(5)


def write_anonymously(table, signals, directory):
    """Write `signals` under random names, and return `table` sorted by those."""
    directory.mkdir(exist_ok=True)
    numbers = np.random.default_rng(0).choice(2**32, len(table), replace=False)
    paths = [str(directory / f"{number:08x}.wav") for number in numbers]
    for path, (samples, sample_rate) in zip(paths, signals, strict=True):
        soundfile.write(path, np.clip(samples, -1, 1), sample_rate)
    return table.assign(filename=paths).sort_values("filename")


def compute_features(table, sample_rate=None):
    signals = list(map(audio.read_audio, table.filename))
    sample_rate = sample_rate or max(rate for _, rate in signals)
    resampled = (audio.resample(*signal, sample_rate) for signal in signals)
    return np.vstack([SummaryFeature().compute(samples, sample_rate) for samples in resampled])


def score_ridge(audit_result, features):
    """Return the estimates, by metric, of kernel ridge regression on the audit's folds."""
    splits, decisions = audit_result.splits, []
    indicators = np.eye(len(splits.classes))[splits.labels]
    for fold in range(len(splits.folds)):
        training, test = splits.get_training_indices(fold), splits.get_test_indices(fold)
        ridge = KernelRidge(alpha=0.03, kernel="rbf", gamma=0.3 / features.shape[1])
        model, priors = make_pipeline(StandardScaler(), ridge), indicators[training].mean(axis=0)
        model.fit(features[training], indicators[training] - priors)
        decisions.extend((model.predict(features[test]) + priors).argmax(axis=1))
    study = Study(
        name="study",
        title="study",
        dataset="data",
        systems=[System(name="ridge", model="imported")],
        rank_by="accuracy",
        class_weight="none",
        seeds=[0],
    )
    results = {"ridge": [OutOfFoldIndex(splits).build_result("ridge", np.array(decisions), None)]}
    scores = score_study(study, splits, results, audit_result.grouping_margin)
    return scores.systems["ridge"].estimates


def compare_groupings(data, features):
    """Print the scores of a screened data set with its recordings ignored, inferred and named."""
    unnamed = data._replace(clips=data.clips.assign(recording=""))
    audits = {
        "ignored": audit_table(unnamed, infer_recordings=False),
        "inferred": audit_table(unnamed),
        "named": audit_table(data, infer_recordings=False),
    }
    for name, audit_result in audits.items():
        estimates = score_ridge(audit_result, features)
        print(f"  {name}, margin {audit_result.grouping_margin:.2f}:")
        for metric in ("accuracy", "balanced_accuracy"):
            print(f"    {metric}: {estimates[metric]}")


def measure_groups(table, directory, signals=None):
    table = write_anonymously(table, signals or map(audio.read_audio, table.filename), directory)
    relative = table.assign(filename=[Path(path).name for path in table.filename])
    compare_groupings(screen_table(relative, directory), compute_features(table))


def measure_segments(table, directory):
    """The same, with each audible second of a file as a separate file."""
    segments = [
        (row, (segment, sample_rate))
        for row, (samples, sample_rate) in enumerate(map(audio.read_audio, table.filename))
        for segment in samples[: len(samples) // sample_rate * sample_rate].reshape(-1, sample_rate)
        if np.abs(segment).max() > 1e-4
    ]
    rows, signals = zip(*segments, strict=True)
    measure_groups(table.iloc[list(rows)], directory, signals)


def measure_duplicates(table, directory, count=200):
    rng, table = np.random.default_rng(0), table[["filename", "label"]]
    for finding in get_findings(audit_table(screen_table(table, "")), "altered copy"):
        print(f"  unaltered: {finding.message}")
    for alteration in ALTERATIONS:
        originals = table.iloc[rng.choice(len(table), count, replace=False)]
        paths = [
            write_altered_duplicate(
                *audio.read_audio(path), alteration, directory / str(index), rng
            )
            for index, path in enumerate(originals.filename)
        ]
        data = screen_table(pd.concat([originals, originals.assign(filename=paths)]), "")
        groups = audit_table(data, infer_recordings=False).splits.groups
        print(f"  {alteration}: {100 * np.mean(groups[:count] == groups[count:]):.1f} %")


def score_svm(data, features):
    """Return the accuracy in percent, over the fold seeds SEEDS."""
    outcomes = []
    for splits in (audit_table(data, split_seed=seed).splits for seed in SEEDS):
        for fold in range(len(splits.folds)):
            training, test = splits.get_training_indices(fold), splits.get_test_indices(fold)
            model = make_pipeline(StandardScaler(), SVC(C=10, gamma=0.5 / features.shape[1]))
            model.fit(features[training], splits.labels[training])
            outcomes.extend(model.predict(features[test]) == splits.labels[test])
    return round(100 * float(np.mean(outcomes)), 1)


def measure_shortcuts(table, directory):
    """Score random labels, for which the true accuracy is 50 %."""
    rng, table = np.random.default_rng(0), table.drop_duplicates("recording")[["filename"]]
    table = table.assign(label=rng.permutation(np.resize(["a", "b"], len(table))))
    signals = list(map(audio.read_audio, table.filename))
    paths = [
        write_altered_duplicate(*signal, ["MP3", "quieter"][index % 2], directory / str(index), rng)
        for index, signal in enumerate(signals)
    ]
    doubled = pd.concat([table, table.assign(filename=paths)])
    print("  with duplicates:", score_svm(screen_table(doubled, ""), compute_features(doubled)))
    resamplers = {
        "soxr": lambda samples, rate: audio.resample(samples, rate, 8000),
        "SciPy": lambda samples, rate: resample_poly(samples, 80, rate // 100),
    }
    for name, resample in resamplers.items():
        stored = [
            (resample(*signal), 8000) if label == "a" else signal
            for signal, label in zip(signals, table.label, strict=True)
        ]
        data = screen_table(write_anonymously(table, stored, directory / name), "")
        rates = 44_100, 8000, audit_table(data).bandwidth
        scores = {rate: score_svm(data, compute_features(data.clips, rate)) for rate in rates}
        print(f"  one class stored at 8 kHz by {name}, by the features' sample rate:", scores)


def time_call(function, *arguments):
    start_time = time.process_time()
    return function(*arguments), time.process_time() - start_time


def measure_speed(table, directory):
    clips = [Clip(name, np.nan, np.nan, "") for name in table.filename]
    seconds = {"decoding": time_call(lambda: sum(1 for _ in decode_clips("", clips, "mix")))[1]}
    seconds["screening"] = time_call(screen_clips, "", clips)[1] - seconds["decoding"]
    seconds["audit"] = time_call(audit_table, screen_table(table[["filename", "label"]], ""))[1]
    for name, duration in seconds.items():
        print(f"  {name}: {1000 * duration / len(clips):.1f} ms per clip")


def _audit_saved_shards(directory, data, shard_count):
    screenings = [Screening.load(directory / f"{shard}.npz") for shard in range(shard_count)]
    audit_result, seconds = time_call(audit_table, data._replace(screenings=screenings))
    peak_mb = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    duplicates = data.clips.assign(group=audit_result.splits.groups).dropna(subset="original")
    groups = dict(zip(data.clips.filename, audit_result.splits.groups, strict=True))
    detected = {row for item in get_findings(audit_result, "altered copy") for row in item.clips}
    recall = np.mean(
        [
            row in detected and groups[clip.original] == clip.group
            for row, clip in duplicates.iterrows()
        ]
    )
    print(f"  {len(data.clips):,} clips: {seconds:.1f} s, {peak_mb:.0f} MB, recall {recall:.1%}")


def measure_scale(table, directory, counts=(23_035, 230_350), shard_size=4607):
    """Audit files of 1 s: the audio at random speeds, of which 1 % are MP3 duplicates."""
    rng, rows, shards = np.random.default_rng(0), [], []
    signals = [audio.resample(*audio.read_audio(path), 16_000) for path in table.filename]
    while len(rows) < max(counts):
        row = rng.integers(len(table))
        samples = audio.resample(signals[row], 16_000, 8000 * 2 ** rng.uniform(-1, 1))
        for segment in samples[: len(samples) // 8000 * 8000].reshape(-1, 8000):
            if segment.std() <= 1e-3:
                continue
            name = f"{rng.integers(2**60):x}.wav"
            soundfile.write(directory / name, segment.clip(-1, 1), 8000)
            rows.append((name, table.label.iloc[row], None))
            if len(rows) % 100 == 0:
                stem = directory / f"{rng.integers(2**60):x}"
                path = write_altered_duplicate(segment, 8000, "MP3", stem, rng)
                rows.append((Path(path).name, table.label.iloc[row], name))
    segments = pd.DataFrame(rows, columns=["filename", "label", "original"])
    for shard in range(max(counts) // shard_size):
        data = screen_table(segments[shard * shard_size :][:shard_size], directory, shard_count=1)
        data.screenings.pop().save(directory / f"{shard}.npz")
        shards.append(data.clips.assign(shard=shard))
    for count in counts:
        clips = pd.concat(shards, ignore_index=True)[:count]
        arguments = directory, data._replace(clips=clips), count // shard_size
        # A new process, so that its peak memory is that of the audit alone.
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=_audit_saved_shards, args=arguments)
        process.start()
        process.join()


PARTS = {
    "groups": measure_groups,
    "segments": measure_segments,
    "duplicates": measure_duplicates,
    "shortcuts": measure_shortcuts,
    "speed": measure_speed,
    "scale": measure_scale,
}


def main(part, *table_paths):
    for path in table_paths:
        table = pd.read_csv(path, dtype=str)[["filename", "label", "recording"]]
        table["filename"] = [str(Path(path).resolve().parent / name) for name in table.filename]
        print(path)
        with tempfile.TemporaryDirectory() as directory:
            PARTS[part](table, Path(directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
