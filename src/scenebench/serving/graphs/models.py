"""Trained models as modules from (clips, frames, values) to (clips, classes) probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scenebench.base.errors import InputError
from scenebench.models.kernels import mixture
from scenebench.models.networks.network import Network
from scenebench.models.trained_model import TrainedModel
from scenebench.models.vector import VectorModel

Tensors = dict[str, Tensor]


class ModelGraph(nn.Module):
    """One trained model, including its normalisation. A frame-level one keeps the frame axis."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.model, settings = model, model.settings
        if isinstance(settings, Network):
            self.network = settings.load_network(model.weights, *model.dimensions)
        elif settings.kind not in SCORE_FUNCTIONS:
            raise InputError(
                f"{settings.user_import_path or settings.kind} cannot be exported: only built-in"
                " models and torch modules can."
            )

    def forward(self, features: Tensor) -> Tensor:
        model, (mean, deviation) = self.model, map(torch.tensor, self.model.normaliser)
        inputs = (features - mean) / deviation
        if context := model.settings.context_frames:  # repeat the outer frames, as `predict` does
            padded = functional.pad(inputs.transpose(1, 2), (context, context), "replicate")
            scores = self.network(padded.transpose(1, 2))[:, context:-context]
        elif model.settings.is_network:
            scores = self.network(inputs)
        else:
            scores = self._compute_scores(inputs)
        if model.label_scaling:
            scores = model.label_scaling.unscale_tensor(scores)
        # Classes that were absent from training get an output of 0.
        to_all_classes = torch.tensor(
            np.eye(len(model.class_mask), dtype=np.float32)[model.class_mask]
        )
        return model.target.activate_tensor(scores) @ to_all_classes

    def _compute_scores(self, inputs: Tensor) -> Tensor:
        settings = self.model.settings
        weights = {key: torch.tensor(value) for key, value in self.model.weights.items()}
        if isinstance(settings, VectorModel):
            vectors = pool_frames(inputs)[:, weights["columns"]]
            inputs = (vectors - weights["centre"]) / weights["scale"]
        if "limits" in weights:
            inputs = inputs.minimum(weights["limits"]).maximum(-weights["limits"])
        return SCORE_FUNCTIONS[settings.kind](inputs, weights, self.model)


def pool_frames(clips: Tensor) -> Tensor:
    """Reduce (clips, frames, values) to (clips, 2 * values): means, then standard deviations."""
    mean = clips.mean(1)
    return torch.cat([mean, (clips - mean[:, None]).square().mean(1).sqrt()], 1)


def _score_gmm(clips: Tensor, _: Tensors, model: TrainedModel) -> Tensor:
    parameters = (model.weights[key] for key in ("weights", "means", "variances"))
    coefficients = mixture.compute_coefficients(*parameters)
    design = torch.cat([torch.ones_like(clips[..., :1]), clips, clips.square()], 2)
    return (design[:, None] @ torch.tensor(coefficients.mT)).logsumexp(3).mean(2)


def _score_logistic(vectors: Tensor, weights: Tensors, _: TrainedModel) -> Tensor:
    return vectors @ weights["slopes"].t().float() + weights["offsets"].float()


def _compute_rbf_kernel(vectors: Tensor, weights: Tensors, settings: Any) -> Tensor:
    """`torch.cdist` would export as a (clips, support vectors, values) difference."""
    support = weights["support"]
    squared_distances = (
        vectors.square().sum(1, keepdim=True) + support.square().sum(1) - 2 * vectors @ support.t()
    )
    return (-settings.gamma * squared_distances.clamp(min=0) / support.shape[1]).exp()


def _score_kernel_expansion(vectors: Tensor, weights: Tensors, model: TrainedModel) -> Tensor:
    kernel = _compute_rbf_kernel(vectors, weights, model.settings)
    return (kernel.double() @ weights["duals"].double() + weights["offsets"]).float()


def _score_svm(vectors: Tensor, weights: Tensors, model: TrainedModel) -> Tensor:
    is_one_vs_rest = "slope" not in weights
    if is_one_vs_rest:
        return _score_kernel_expansion(vectors, weights, model)
    support_counts = model.weights["counts"].tolist()
    class_count = len(support_counts)
    kernels = _compute_rbf_kernel(vectors, weights, model.settings).split(support_counts, 1)
    duals = weights["duals"].float().split(support_counts, 1)
    # (clips, classes, classes - 1) in LIBSVM's layout: the support vectors of class i contribute
    # to the pair (i, j) through column j - 1 if j > i, and through column j otherwise.
    terms = torch.stack([kernel @ dual.t() for kernel, dual in zip(kernels, duals, strict=True)], 1)
    upper_triangle = np.triu(np.ones((class_count, class_count), np.float32), 1)
    offsets = np.zeros_like(upper_triangle)
    offsets[upper_triangle > 0] = model.weights["offsets"]
    margins = functional.pad(terms, (1, 0)) + functional.pad(terms, (0, 1)).transpose(1, 2)
    margins = margins * torch.tensor(upper_triangle) + torch.tensor(offsets)
    scores = -(weights["slope"].float() * (margins.transpose(1, 2) - margins)).logsumexp(2)
    return (scores * weights["gain"] + weights["shifts"]).float() if "gain" in weights else scores


def _score_forest(vectors: Tensor, weights: Tensors, model: TrainedModel) -> Tensor:
    children = weights["children"].flatten()
    nodes = weights["roots"] + torch.zeros_like(vectors[:, :1], dtype=torch.long)
    for _ in range(_compute_max_depth(model.weights["roots"], model.weights["children"])):
        values = vectors.gather(1, weights["feature"][nodes]).double()
        nodes = children[2 * nodes + (values > weights["threshold"][nodes]).long()]
    if "values" in weights:
        return weights["values"][nodes].mean(1)
    if "shares" in weights:  # class fractions per leaf; multi-label forests store "presence"
        return (weights["shares"][nodes].sum(1) + 1 / model.dimensions[1]).log()
    votes = weights["presence"][nodes].sum(1)
    return (votes + 0.01).log() - ((len(model.weights["roots"]) - votes).clamp(min=0) + 1).log()


def _compute_max_depth(roots: np.ndarray, children: np.ndarray) -> int:
    """A leaf is its own child, so the set of reachable nodes stops changing at the last level."""
    depth, nodes = 0, roots
    while not np.array_equal(nodes, next_nodes := np.unique(children[nodes])):
        depth, nodes = depth + 1, next_nodes
    return depth


# By model kind.
SCORE_FUNCTIONS: dict[str, Callable[[Tensor, Tensors, TrainedModel], Tensor]] = {
    "gmm": _score_gmm,
    "logistic": _score_logistic,
    "svm": _score_svm,
    "ridge": _score_kernel_expansion,
    "forest": _score_forest,
}
