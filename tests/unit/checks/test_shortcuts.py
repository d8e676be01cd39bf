import numpy as np
import pandas as pd
import pytest
import soundfile
from auditing import audit_table, get_findings, screen_table
from scipy.signal import resample_poly
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support.helpers import RATE, synthesize_tone, write_clips

from scenebench.checks.probe import ProbeClassifier
from scenebench.checks.shortcuts import find_common_rate
from scenebench.data import audio
from scenebench.data.splits import TEST, TRAIN, UNUSED
from scenebench.features.summary import SummaryFeature

RNG = np.random.default_rng(4)


@pytest.fixture
def clips():
    return write_clips(["bus", "park"], recordings=30, takes=1)


def build_rate_table(**counts):
    rows = [
        (label, rate)
        for label, by_rate in counts.items()
        for rate, count in by_rate.items()
        for _ in range(count)
    ]
    table = pd.DataFrame(rows, columns=["label", "rate"])
    return table.assign(filename=table.index.astype(str), recording="")


@pytest.mark.parametrize(
    "table, expected",
    [
        (build_rate_table(a={8000: 10}, b={44100: 30}), 6400),
        (build_rate_table(a={8000: 20, 44100: 20}, b={44100: 40}), 6400),
        (build_rate_table(a={8000: 1, 16000: 20}, b={44100: 30}), 12800),
        (build_rate_table(a={48000: 30}, b={96000: 10}), 38400),
        (build_rate_table(a={8000: 1, 44100: 29}, b={44100: 30}), None),
        (build_rate_table(a={8000: 14, 44100: 16}, b={8000: 17, 44100: 13}), None),
        (build_rate_table(a={44100: 9}, b={44100: 9}), None),
    ],
)
def test_the_rate_is_lowered_only_where_it_depends_on_the_class(table, expected):
    assert find_common_rate(table) == expected


def test_at_the_common_rate_no_trace_of_a_resampler_is_left(clips):
    for clip in clips.itertuples():
        samples = synthesize_tone(0, RNG, 2, 32_000, level=0.2)
        stored = (resample_poly(samples, 1, 4), 8000) if clip.label == "bus" else (samples, 32_000)
        soundfile.write(f"data/{clip.filename}", *stored)
    data = screen_table(clips)
    audit_result = audit_table(data)
    assert (
        get_findings(audit_result, "bandwidth")
        and audit_result.shortcut_score is None
        and not audit_result.get_messages("stop")
    )

    def compute_accuracy(rate):
        signals = (
            audio.resample(*audio.read_audio(f"data/{name}"), rate) for name in clips.filename
        )
        features = np.vstack([SummaryFeature().compute(samples, rate) for samples in signals])
        return cross_val_score(make_pipeline(StandardScaler(), SVC()), features, clips.label).mean()

    assert compute_accuracy(8000) > 0.7 and compute_accuracy(audit_result.bandwidth) < 0.6
    for untouched in (audit_table(data, rate=32_000), audit_table(data, is_protocol=True)):
        assert untouched.bandwidth is None and untouched.shortcut_score == 100


def test_the_common_rate_may_not_remove_a_class(clips):
    for name in clips.filename[clips.label == "park"]:
        soundfile.write(f"data/{name}", synthesize_tone(2, RNG, level=0.5), 8 * RATE)
    assert "'park'" in audit_table(clips).get_messages("stop")[0]


@pytest.mark.parametrize(
    "cue, alter",
    [
        ("duration", lambda samples: (samples[:2500], RATE)),
        ("padding", lambda samples: (samples * (np.arange(4000) < 2500), RATE)),
        ("channels", lambda samples: (np.c_[samples, samples], RATE)),
        ("bit depth", lambda samples: (samples, RATE, "PCM_24")),
        ("codec", lambda samples: (samples, RATE, "PCM_16", None, "FLAC")),
    ],
)
def test_a_format_that_predicts_the_class_is_a_caveat(clips, cue, alter):
    for name in clips.filename[::3]:
        soundfile.write(f"data/{name}", *alter(synthesize_tone(0, RNG)))
    assert audit_table(clips).shortcut_score is None
    clips["label"] = np.where(clips.index % 3, "park", "bus")
    audit_result = audit_table(clips)
    assert audit_result.shortcut_score == 100
    assert f"files' {cue} can" in get_findings(audit_result, "shortcut")[0].message


def test_the_probe_predicts_as_if_it_were_trained_on_each_fold():
    labels, folds = np.arange(90) % 3, np.arange(90) // 30
    probe = ProbeClassifier(RNG.normal(size=(90, 8)) + np.eye(8)[labels], labels, np.arange(90))
    roles = np.where(folds == 0, TEST, TRAIN)
    roles[40:55] = UNUSED
    kernel, sample_roles = np.linalg.inv(probe.inverse), roles[probe.rows]
    model = KernelRidge(alpha=0, kernel="precomputed")
    model.fit(
        kernel[sample_roles == TRAIN][:, sample_roles == TRAIN],
        probe.targets[sample_roles == TRAIN],
    )
    expected = model.predict(kernel[sample_roles == TEST][:, sample_roles == TRAIN]).argmax(axis=1)
    outcomes = probe.compute_outcomes(roles[None])
    assert (
        outcomes[sample_roles == TEST] == (expected == probe.labels[sample_roles == TEST])
    ).all()
    assert 0.3 < np.nanmean(outcomes) < 1 and np.isnan(outcomes[sample_roles != TEST]).all()
