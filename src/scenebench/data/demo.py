"""The demo data set: seeded synthetic scenes, whose scores do not predict those on real audio."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import soundfile

SEED = 2016
SCENES = [
    "airfield",
    "arcade",
    "canteen",
    "depot",
    "ferry",
    "foundry",
    "garden",
    "harbour",
    "hangar",
    "laundry",
    "market",
    "meadow",
    "quarry",
    "stable",
    "tunnel",
]
SAMPLE_RATE, CLIP_SECONDS = 16000, 2
FOLDS, RECORDINGS_PER_SCENE = 4, 8
CLIPS_PER_RECORDING = 3
KNOTS = 14  # control points of the noise spectrum


class Scene(NamedTuple):
    """Synthesis parameters. All are standard normal, so they can be perturbed on one scale."""

    colour: np.ndarray  # background noise level at each of the KNOTS frequencies
    hum: np.ndarray  # pitch, level
    modulation: np.ndarray  # amplitude modulation rate, depth
    events: np.ndarray  # pitch, glide, duration, rate

    @classmethod
    def draw_random(cls, rng: np.random.Generator) -> Self:
        return cls(*(rng.standard_normal(size) for size in (KNOTS, 2, 2, 4)))

    def draw_recording(self, rng: np.random.Generator) -> "Scene":
        """Return the parameters of one recording of this scene."""
        parameters = zip(self, self.draw_random(rng), (0.8, 0.25, 0.35, 0.25), strict=True)
        return Scene(*(mean + scale * noise for mean, noise, scale in parameters))

    def synthesize_signal(self, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        time, frequencies = (
            np.arange(sample_count) / SAMPLE_RATE,
            np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE),
        )
        decibels = np.interp(
            np.log(frequencies + 200),
            np.linspace(np.log(200), np.log(8200), KNOTS),
            4 * self.colour,
        )
        spectrum = (
            np.fft.rfft(rng.standard_normal(sample_count))
            * 10 ** (decibels / 20)
            / np.sqrt(frequencies + 100)
        )
        signal = np.fft.irfft(spectrum, sample_count)
        signal /= signal.std()
        signal *= 1 + 0.8 / (1 + np.exp(-self.modulation[1])) * np.sin(
            2 * np.pi * 3 * 2 ** self.modulation[0] * time
        )
        for harmonic in (1, 2, 3):
            level = 0.25 * 1.6 ** self.hum[1] / harmonic
            signal += level * np.sin(2 * np.pi * harmonic * 260 * 1.5 ** self.hum[0] * time)
        pitch, glide, duration, rate = self.events
        for _ in range(rng.poisson(time[-1] * 3 * 1.4**rate)):
            phase = np.linspace(0, 1, int(SAMPLE_RATE * 0.12 * 1.4**duration))
            pitches = np.minimum(
                1500 * 1.7 ** (pitch + 0.1 * rng.standard_normal() + 0.4 * glide * phase), 7000
            )
            call = np.sin(2 * np.pi * np.cumsum(pitches) / SAMPLE_RATE) * np.sin(np.pi * phase)
            start = rng.integers(sample_count - len(call))
            signal[start : start + len(call)] += rng.uniform(0.5, 1.5) * call
        return signal * 0.04 * 10 ** rng.uniform(-0.2, 0.2)


def generate_demo(root: Path) -> pd.DataFrame:
    """Write the clips under `root`, and return their table."""
    rng, rows = np.random.default_rng(SEED), []
    (root / "audio").mkdir(parents=True, exist_ok=True)
    for label in SCENES:
        scene = Scene.draw_random(rng)
        for recording_index in range(RECORDINGS_PER_SCENE):
            recording = f"{label}{recording_index + 1}"
            signal = scene.draw_recording(rng).synthesize_signal(
                CLIPS_PER_RECORDING * CLIP_SECONDS * SAMPLE_RATE, rng
            )
            for clip_number, clip in enumerate(np.split(signal, CLIPS_PER_RECORDING), 1):
                name = f"audio/synthetic_{recording}_{clip_number}.wav"
                soundfile.write(root / name, clip, SAMPLE_RATE)
                rows.append((name, label, recording, str(recording_index % FOLDS + 1)))
    return pd.DataFrame(rows, columns=["filename", "label", "recording", "fold"])
