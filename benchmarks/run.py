"""scenebench against baseline scripts: `make bench`, or `make bench ONLY="features models"`."""

import contextlib
import json
import sys
import tempfile

import inputs
import numpy as np
import scale
from event_evaluation import benchmark_event_evaluation
from event_page import benchmark_event_page
from first_answer import benchmark_first_answer
from gpu import benchmark_gpu
from long_recordings import benchmark_annotated, benchmark_detection, benchmark_frames
from measure import (
    BENCHMARK_DIRECTORY,
    ONE_THREAD,
    create_project,
    measure_command,
    measure_scenebench,
)
from operating_speed import benchmark_operating_points
from precomputed import benchmark_precomputed
from pretrained import benchmark_encoders, benchmark_finetuning
from regression import benchmark_regression
from scaling import benchmark_scaling
from scoring import benchmark_scoring

from scenebench.base import machine
from scenebench.data.demo import Scene

FILES = {  # seconds, rate, channels, subtype
    "30s-44k-stereo-24bit.wav": (30, 44100, 2, "PCM_24"),
    "1s-16k-mono.wav": (1, 16000, 1, None),
    "10min-48k-stereo.wav": (600, 48000, 2, None),
    "5s-44k-mono.ogg": (5, 44100, 1, None),
    "30s-48k-stereo.mp3": (30, 48000, 2, None),
}
EPOCH = {"max_epochs": 1}
NETWORKS = {  # model, clips, values, settings
    "DNN 3 x 100": ("dnn", 200, 60, {"hidden": [100] * 3, "steps": 300}),
    "DNN 3 x 1000": ("dnn", 200, 60, {"hidden": [1000] * 3, "steps": 100}),
    "FNN": ("fnn", 400, 40, EPOCH),
    "CNN 96": ("cnn", 32, 40, EPOCH),
    "CRNN-1": ("crnn", 32, 40, EPOCH),
    "CRNN 32": ("crnn", 64, 40, EPOCH | {"width": 32}),
    "CRNN, narrowest": ("crnn", 128, 40, EPOCH | {"width": 32, "pools": [8], "depth": 1}),
    "CRNN, widest": ("crnn", 32, 40, EPOCH | {"width": 160, "pools": [5, 2, 2, 1], "depth": 4}),
}


def run_case(name, side, allocator, **arguments):
    env = ONE_THREAD | (machine.ALLOCATOR_ENVIRONMENT if allocator else {})
    measurement = measure_command(
        sys.executable, BENCHMARK_DIRECTORY / "cases.py", name, side, json.dumps(arguments), env=env
    )
    return json.loads(measurement.text.splitlines()[-1]), measurement.megabytes


def benchmark_features():
    """scenebench.extract against librosa, with decoding; processor time on one thread."""
    for name, audio_format in FILES.items():
        arguments = {
            "path": inputs.write_scene_file(name, *audio_format),
            "warm_up": inputs.write_scene_file("warm.wav", 1, *audio_format[1:3]),
            "repeats": 1 if audio_format[0] > 99 else 9,
        }
        (plain, plain_mb), (optimized, optimized_mb) = (
            run_case("features", side, False, **arguments) for side in ("plain", "scenebench")
        )
        ratios = ", ".join(f"{key} {plain[key] / optimized[key]:.1f}x" for key in optimized)
        overall_ratio = sum(plain.values()) / sum(optimized.values())
        print(
            f"{name}: {ratios}; all six {overall_ratio:.1f}x"
            f" in {1000 * sum(optimized.values()):.0f} ms;"
            f" {optimized_mb:.0f} MB against {plain_mb:.0f}"
        )


def benchmark_extraction():
    """Six feature sets of 300 clips of 30 s through Snakemake, audit included; wall time."""
    table = inputs.write_dataset("long", 300, 30, channels=2, subtype="PCM_24")
    script = sys.executable, BENCHMARK_DIRECTORY / "plain.py", table, machine.count_cores()
    plain = measure_command(*script, env=ONE_THREAD | {"PYTHONPATH": str(BENCHMARK_DIRECTORY)})
    feature_names = ["mfcc", "lfcc", "antimfcc", "chroma", "apgd", "logmel"]
    optimized, audit = (
        measure_scenebench(
            "run",
            "--until",
            rule,
            cwd=create_project(table, {"gmm": {"features": feature_names, "model": "gmm"}}),
        )
        for rule in ("extract", "audit")
    )
    print(
        f"{plain.seconds / optimized.seconds:.1f}x; {optimized} against {plain};"
        f" the audit alone {audit}"
    )


def benchmark_models():
    """Training and predicting; processor time on one thread."""
    for components, values in ((128, 59), (4, 20)):
        optimized, *plain = (
            run_case("gmm", side, side == "scenebench", components=components, values=values)
            for side in ("scenebench", "plain64", "plain32")
        )
        for phase, seconds in optimized[0].items():
            ratios = [times[phase] / seconds for times, _ in plain]
            print(
                f"GMM {components}, {phase}: {ratios[0]:.1f}x float64, {ratios[1]:.1f}x float32;"
                f" {optimized[1]:.0f} MB against {plain[0][1]:.0f}"
            )
    for name, sizes in NETWORKS.items():
        arguments = dict(zip(["model", "clips", "values", "settings"], sizes, strict=True))
        sides = ("plain", False), ("plain", True), ("auto", True), ("float32", True)
        plain, tuned, auto, float32 = measurements = [
            run_case("network", *side, **arguments) for side in sides
        ]
        plain_s, tuned_s, auto_s, float32_s = (times["training"] for times, _ in measurements)
        print(
            f"{name}: training {plain_s / auto_s:.1f}x ({auto_s:.2f} s), {plain_s / float32_s:.1f}x"
            f" in float32; against the tuned allocator {tuned_s / auto_s:.1f}x and"
            f" {tuned_s / float32_s:.1f}x; predicting"
            f" {plain[0]['predicting'] / auto[0]['predicting']:.1f}x; {auto[1]:.0f} MB,"
            f" {float32[1]:.0f} in float32, against {plain[1]:.0f} and {tuned[1]:.0f} tuned"
        )


def run_plain_study(table, components, *models):
    script = sys.executable, BENCHMARK_DIRECTORY / "plain_study.py", table, machine.count_cores()
    return measure_command(
        *script, components, *models, env=ONE_THREAD | {"PYTHONPATH": str(BENCHMARK_DIRECTORY)}
    )


def benchmark_mixtures():
    """GMMs of 128 components on clips of 30 s, from audio to scores; wall time."""
    gmm = {"features": ["mfcc"], "model": "gmm", "params": {"components": 128}}
    for classes, clips in ((4, 24), (2, 78)):  # TUT 2016 has 78 clips in a class
        table = inputs.write_dataset(f"mixtures{clips}", classes * clips, 30, classes=classes)
        plain = run_plain_study(table, 128, "gmm")
        optimized = measure_scenebench(
            "run", "--until", "score", cwd=create_project(table, {"gmm": gmm})
        )
        ratio = plain.seconds / optimized.seconds
        print(f"{classes} x {clips} clips: {ratio:.1f}x; {optimized} against {plain}")


def benchmark_study():
    """From audio to scores through Snakemake, against a plain script; wall time."""
    table, cores = inputs.write_dataset("study", 240, 5, per_recording=4), machine.count_cores()
    crnn = {"width": 64, "pools": [5, 4], "depth": 1, "max_epochs": 5, "monitor": "none"}
    systems = {
        "gmm": {"features": ["mfcc"], "model": "gmm"},
        "dnn": {"features": ["mfcc"], "model": "dnn", "params": {"steps": 1000}},
        "crnn": {"features": ["logmel"], "model": "crnn", "params": crnn},
    }
    plain = run_plain_study(table, 16, "crnn", "dnn", "gmm")
    optimized, single_core = (
        measure_scenebench(
            "run", "--cores", count, "--until", "score", cwd=create_project(table, systems)
        )
        for count in (cores, 1)
    )
    print(
        f"GMM, DNN and CRNN on 240 clips: {plain.seconds / optimized.seconds:.1f}x;"
        f" {optimized} against"
        f" {plain}; {cores} cores are {single_core.seconds / optimized.seconds:.1f}x one"
    )


def benchmark_predict():
    """`scenebench predict`, from start to exit."""
    table = inputs.write_dataset("predict", 24, 2, classes=3, per_recording=2)
    crnn = {"features": ["logmel"], "model": "crnn", "params": EPOCH}
    project_directory = create_project(
        table, {"crnn": crnn, "svm": {"features": ["summary"], "model": "svm"}}, final=True
    )
    measure_scenebench(
        "run", "results/b/s/models/crnn", "results/b/s/models/svm", cwd=project_directory
    )
    minute = inputs.synthesize_scene(Scene.draw_random(rng := np.random.default_rng(0)), rng, 60)
    files = {
        f"{n} min": inputs.write_audio(f"{n}.wav", np.tile(minute, (n, 1)), 44100) for n in (10, 60)
    }
    for name, path in ({"5 s": inputs.write_scene_file("short.wav", 5)} | files).items():
        for model in ("svm", "crnn"):
            model_path = project_directory / "results/b/s/models" / model
            print(f"{model}, {name}: {measure_scenebench('predict', model_path, path)}")


COMPARISONS = (
    benchmark_first_answer,
    benchmark_features,
    benchmark_extraction,
    benchmark_models,
    benchmark_mixtures,
    benchmark_study,
    benchmark_encoders,
    benchmark_finetuning,
    benchmark_gpu,
)
SIZES = (
    benchmark_predict,
    benchmark_precomputed,
    benchmark_detection,
    benchmark_frames,
    benchmark_annotated,
    benchmark_event_evaluation,
    benchmark_event_page,
    benchmark_scoring,
    benchmark_operating_points,
    benchmark_regression,
    benchmark_scaling,
    *scale.SECTIONS,
)
SECTIONS = {
    section.__name__.removeprefix("benchmark_"): section for section in (*COMPARISONS, *SIZES)
}

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    print(machine.Machine.detect())
    with tempfile.TemporaryDirectory() as temp_directory, contextlib.chdir(temp_directory):
        for section in sys.argv[1:] or SECTIONS:
            print(f"\n{section}: {SECTIONS[section].__doc__}")
            SECTIONS[section]()
