"""Multilayer perceptrons on frames, and the rules that pool frame scores into a clip's score."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from scenebench.models.kernels.product import Linear, apply_onednn_linear, can_use_onednn

# Inference runs on blocks that fit the CPU cache, padded so that oneDNN sees few distinct shapes.
INFERENCE_BLOCK_ROWS, ROW_MULTIPLE = 2048, 128


def build_perceptron(
    layer_sizes: Sequence[tuple[int, int]], initialise: Callable[[Linear], None], dropout: float = 0
) -> nn.Sequential:
    """Return linear layers of the given (input, output) sizes, with ReLU and dropout between."""
    layers: list[nn.Module] = []
    for input_dim, output_dim in layer_sizes:
        if layers:
            layers += [nn.ReLU(), nn.Dropout(dropout)] if dropout else [nn.ReLU(inplace=True)]
        initialise(linear := Linear(input_dim, output_dim))
        layers.append(linear)
    return nn.Sequential(*layers)


class FrameClassifier(nn.Module):
    """Applies `layers` to each frame, concatenated with `context` neighbours on either side."""

    def __init__(self, layers: nn.Sequential, context: int) -> None:
        super().__init__()
        self.layers, self.context = layers, context

    def compute_frame_logits(self, clips: Tensor) -> Tensor:
        """Map (clips, frames, feature_dim) to (clips, frames, classes), repeating edge frames."""
        frame_count, offsets = clips.shape[1], torch.arange(-self.context, self.context + 1)
        times = (torch.arange(frame_count)[:, None] + offsets).clamp(0, frame_count - 1)
        # oneDNN's fused ReLU would hide a NaN.
        if not self.training and can_use_onednn(clips) and clips.sum().isfinite():
            return self._run_onednn(clips, times)
        return self.layers(clips[:, times].flatten(2) if self.context else clips)

    def _run_onednn(self, clips: Tensor, times: Tensor) -> Tensor:
        clip_count, frame_count, feature_dim = clips.shape
        frames = clips.reshape(-1, feature_dim)
        indices = (frame_count * torch.arange(clip_count)[:, None, None] + times).flatten(0, 1)
        indices = nn.functional.pad(indices, (0, 0, 0, -len(indices) % ROW_MULTIPLE))
        *hidden_layers, output_layer = (layer for layer in self.layers if isinstance(layer, Linear))
        logits = []
        for block in indices.split(INFERENCE_BLOCK_ROWS):
            rows = frames.index_select(0, block.flatten()).view(len(block), -1)
            for layer in hidden_layers:
                rows = apply_onednn_linear(rows, layer, "relu")
            logits.append(apply_onednn_linear(rows, output_layer))
        return torch.cat(logits)[: len(frames)].view(clip_count, frame_count, -1)


class MeanLogitPooling(FrameClassifier):
    """The mean log posterior of the frames, up to a term that the softmax cancels."""

    def forward(self, clips: Tensor) -> Tensor:
        return self.compute_frame_logits(clips).mean(1)


class MajorityVotePooling(FrameClassifier):
    """The logarithm of each class's number of frame votes."""

    def forward(self, clips: Tensor) -> Tensor:
        logits = self.compute_frame_logits(clips)
        classes = torch.arange(logits.shape[-1], device=logits.device)
        votes = (logits.argmax(-1, keepdim=True) == classes).sum(1)
        return (votes + 1.0).log()  # add-one smoothing keeps probabilities above zero


class MeanProbabilityPooling(FrameClassifier):
    """The log-odds of the frames' mean probability, for each class independently."""

    def forward(self, clips: Tensor) -> Tensor:
        logits, logsigmoid = self.compute_frame_logits(clips), nn.functional.logsigmoid
        return logsigmoid(logits).logsumexp(1) - logsigmoid(-logits).logsumexp(1)
