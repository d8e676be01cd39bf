"""The preprocessed input of a pretrained network, on which that network is fine-tuned."""

from collections.abc import Sequence

import numpy as np

from scenebench.base.arrays import NamedArrays
from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.features.contract import Extractor, Feature
from scenebench.features.embedding import Embedding
from scenebench.features.encoders.families import CONFIG_KEY


class EncoderInputFeature(Feature):
    kind = "prepared"
    libraries = ("torch", "transformers")

    encoder: Embedding

    @property
    def weights_source(self) -> Embedding:
        return self.encoder.weights_source

    @property
    def frame_rate(self) -> float:
        return 100 / self.encoder.speed

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return next(self.build_extractor(self.fetch_weights())([signal], sample_rate))

    def get_key_settings(self) -> dict[str, object]:
        preprocessing = self.encoder.speed, self.encoder.foreground
        return self.serialize() | {
            "settings": [self.weights_source.get_key_settings(), *preprocessing]
        }

    def fetch_weights(self) -> NamedArrays:
        return self.encoder.fetch_weights()

    def combine_arrays(self, part_arrays: Sequence[NamedArrays]) -> NamedArrays:
        """Keep only the config, since the fine-tuned model stores its own weights."""
        return {CONFIG_KEY: part_arrays[0][CONFIG_KEY]}

    def build_extractor(self, arrays: NamedArrays) -> Extractor:
        from scenebench.features.encoders.packing import load_family

        family, speed = load_family(arrays, self.encoder.foreground), self.encoder.speed
        return lambda signals, sample_rate: (
            np.concatenate(family.split_windows(signal, sample_rate * speed)) for signal in signals
        )

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        return f"the input of the encoder {self.encoder.describe_source()}"

    @unkeyed
    def estimate_cost(self, seconds: float, sample_rate: int) -> Cost:
        megabytes = self.encoder.estimate_cost(0, sample_rate).megabytes
        return Cost(2e-3 * seconds / self.encoder.speed, megabytes)
