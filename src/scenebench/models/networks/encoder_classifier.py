"""A pretrained encoder under a new classification head."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from scenebench.base.errors import InputError
from scenebench.features.contract import NamedArrays
from scenebench.features.encoders.families import CONFIG_KEY
from scenebench.features.encoders.packing import export_weights, load_family, load_network
from scenebench.models.contract import CandidateFailedError
from scenebench.models.networks.inference import get_weights, load_weights

HEAD_PREFIX = "head/"  # of tensor keys in saved models


class EncoderClassifier(nn.Module):
    """A linear layer on the mean and standard deviation over time of every encoder layer."""

    def __init__(
        self, packed: NamedArrays, class_count: int, frozen_layers: int, dropout: float
    ) -> None:
        super().__init__()
        self.family, self.encoder_config = load_family(packed), packed[CONFIG_KEY]
        self.encoder = load_network(packed, self.family)
        self._freeze_layers(frozen_layers)
        with torch.no_grad():
            silence = self.family.split_windows(np.zeros(1600, np.float32), 16000)[0]
            pooled_dim = self.pool_states(torch.tensor(silence)[None]).shape[1]
        # Zero weights keep the gradients of an untrained head from disturbing the encoder.
        output = nn.Linear(pooled_dim, class_count)
        nn.init.zeros_(output.weight)
        # The pooled statistics differ in scale by orders of magnitude, so they are standardised.
        norm = nn.BatchNorm1d(pooled_dim).requires_grad_(False)
        self.head = nn.Sequential(norm, nn.Dropout(dropout), output)

    def _freeze_layers(self, count: int) -> None:
        """Freeze the first `count` layers and, if there are any, everything outside the layers."""
        layers = self.family.get_blocks(self.encoder)
        if count > len(layers):
            raise CandidateFailedError(
                f"frozen_layers is {count}, and this encoder has {len(layers)} layers"
            )
        if count:
            self.encoder.requires_grad_(False)
            for layer in layers[count:]:
                layer.requires_grad_(True)

    def train(self, mode: bool = True) -> Self:
        """Keep the encoder in evaluation mode: small batches would degrade its batch statistics."""
        super().train(mode)
        self.encoder.eval()
        return self

    def pool_states(self, clips: Tensor) -> Tensor:
        """Map (clips, frames, feature_dim) to (clips, pooled_dim)."""
        if torch.jit.is_tracing() and not self.family.is_traceable:
            raise InputError(
                "This encoder cannot be exported after fine-tuning, since its graph depends on the"
                " clip's length. Whisper, wav2vec2 and convolutional networks can be exported."
            )
        window_count = -(-int(clips.shape[1]) // self.family.max_frame_count)
        windows = clips.tensor_split(window_count, 1) if window_count > 1 else [clips]
        window_states = (self.family.compute_states(self.encoder, window) for window in windows)
        statistics = []
        for layer_states in zip(*window_states, strict=True):
            states = torch.cat(layer_states, 1).float()
            mean = states.mean(1)
            statistics += [mean, ((states - mean[:, None]).square().mean(1) + 1e-6).sqrt()]
        return torch.cat(statistics, 1)

    def forward(self, clips: Tensor) -> Tensor:
        return self.head(self.pool_states(clips))

    def pack_weights(self) -> NamedArrays:
        """Return the encoder's tensors under their published names, its config and the head."""
        head = {HEAD_PREFIX + name: array for name, array in get_weights(self.head).items()}
        return export_weights(self.encoder, self.family) | head | {CONFIG_KEY: self.encoder_config}

    @classmethod
    def from_packed(cls, packed: NamedArrays, class_count: int) -> Self:
        """Rebuild the network from `pack_weights`, for inference."""
        encoder = {key: array for key, array in packed.items() if not key.startswith(HEAD_PREFIX)}
        head = {key.removeprefix(HEAD_PREFIX): packed[key] for key in packed.keys() - encoder}
        network = cls(encoder, class_count, frozen_layers=0, dropout=0)
        load_weights(network.head, head)
        return network.eval()
