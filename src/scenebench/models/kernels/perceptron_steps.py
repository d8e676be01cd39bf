"""Training steps of a multilayer perceptron on the CPU, without autograd.

For narrow layers, PyTorch's dispatch, dropout masks and optimiser cost several times the matrix
products. Here NumPy does the products and Numba the element-wise work. Activations are float32
(units, batch), so that inner loops run over the batch.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from scipy.special import expit
from torch import nn

from scenebench.models.kernels.counter_hash import hash_counter
from scenebench.targets.regression import HUBER_DELTA

ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")  # keys of torch.optim.Adam's state
Array = np.ndarray
# From (classes, batch) logits, labels and class weights, to the loss and its gradient.
LossFunction = Callable[[Array, Array, Array], tuple[float, Array]]


def _compile_kernel(signature: str) -> Callable[..., Any]:
    # No "nnan" flag: a NaN must reach the loss, where it is reported as divergence.
    options = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
    return numba.njit(signature, cache=True, **options)


@_compile_kernel("void(f4[:, ::1], f4[::1], u4, u4, f4)")
def _apply_relu_dropout(outputs: Array, bias: Array, seed: Any, threshold: Any, scale: Any) -> None:
    batch_size = outputs.shape[1]
    for unit in range(len(outputs)):
        row, offset, counter = outputs[unit], bias[unit], np.uint32(seed + unit * batch_size)
        for index in range(batch_size):
            value = row[index] + offset
            is_kept = hash_counter(np.uint32(counter + np.uint32(index))) >= threshold
            factor = scale if is_kept else np.float32(0)
            row[index] = np.float32(0) if value <= 0 else value * factor


@_compile_kernel("void(f4[:, ::1], f4[:, ::1], f4, f4[::1])")
def _backpropagate_relu_dropout(grads: Array, outputs: Array, scale: Any, grad_bias: Array) -> None:
    for unit in range(len(grads)):
        grad_row, output_row, total = grads[unit], outputs[unit], np.float32(0)
        for index in range(len(grad_row)):
            value = grad_row[index] * (scale if output_row[index] > 0 else np.float32(0))
            grad_row[index] = value
            total += value
        grad_bias[unit] = total


@_compile_kernel("void(f4[::1], f4[::1], f4[::1], f4[::1], f4, f4, f4, f4, f4)")
def _update_adam(
    parameter: Array,
    gradient: Array,
    mean: Array,
    mean_square: Array,
    mean_rate: Any,
    square_rate: Any,
    step_size: Any,
    root_correction: Any,
    epsilon: Any,
) -> None:
    for index in range(len(parameter)):
        value = gradient[index]
        first = mean[index] + mean_rate * (value - mean[index])
        second = mean_square[index] + square_rate * (value * value - mean_square[index])
        mean[index], mean_square[index] = first, second
        parameter[index] -= step_size * first / (np.sqrt(second) * root_correction + epsilon)


def compute_softmax_loss(logits: Array, labels: Array, weights: Array) -> tuple[float, Array]:
    """Equivalent to `cross_entropy` with class weights."""
    label_indices, sample_weights = (labels, np.arange(len(labels))), weights[labels]
    sample_weights /= sample_weights.sum()
    logits -= logits.max(axis=0)
    gradient = np.exp(logits)
    totals = gradient.sum(axis=0)
    loss = sample_weights @ (np.log(totals) - logits[label_indices])
    gradient *= sample_weights / totals
    gradient[label_indices] -= sample_weights
    return loss, gradient


def compute_sigmoid_loss(logits: Array, labels: Array, weights: Array) -> tuple[float, Array]:
    """Equivalent to `binary_cross_entropy_with_logits` with `pos_weight`."""
    truth = labels.T.astype(np.float32, order="C")
    element_weights = (1 + truth * (weights[:, None] - 1)) / logits.size
    losses = np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0) - logits * truth
    return np.vdot(element_weights, losses), element_weights * (expit(logits) - truth)


def compute_huber_loss(logits: Array, labels: Array, weights: Array) -> tuple[float, Array]:
    """Equivalent to `smooth_l1_loss`."""
    errors = logits - labels
    slopes = (errors / HUBER_DELTA).clip(-1, 1)
    return (slopes * (errors - slopes * HUBER_DELTA / 2)).mean(), slopes / len(labels)


LOSS_FUNCTIONS: dict[str, LossFunction] = {  # by target name
    "single": compute_softmax_loss,
    "multiple": compute_sigmoid_loss,
    "regression": compute_huber_loss,
}


class PerceptronStepper:
    """Updates `layers` and the state of `optimizer` in-place, through NumPy views.

    `layers` are linear layers with ReLU and optional dropout between them. `optimizer` is Adam
    without weight decay, or SGD without momentum.
    """

    def __init__(
        self,
        layers: nn.Sequential,
        optimizer: torch.optim.Optimizer,
        loss_function: LossFunction,
        class_weights: Array,
        max_gradient_norm: float | None,
    ) -> None:
        self.optimizer, self.loss_function = optimizer, loss_function
        self.class_weights, self.max_gradient_norm = class_weights, max_gradient_norm
        dropout = next((layer.p for layer in layers if isinstance(layer, nn.Dropout)), 0)
        self.dropout_threshold, self.dropout_scale = int(dropout * (1 << 32)), 1 / (1 - dropout)
        self.tensors = list(layers.parameters())
        self.parameters = [tensor.detach().numpy() for tensor in self.tensors]
        self.gradients = [np.empty_like(parameter) for parameter in self.parameters]
        self.weights, self.biases = self.parameters[::2], self.parameters[1::2]

    @np.errstate(all="ignore")
    def run_steps(self, inputs: Array, labels: Array, batch_size: int, rates: Array) -> Array:
        """Take a step per batch at its learning rate in `rates`, and return the steps' losses."""
        is_adam = isinstance(self.optimizer, torch.optim.Adam)
        update = self._prepare_adam(len(rates)) if is_adam else self._update_sgd
        seeds = torch.randint(1 << 32, (len(rates), len(self.weights))).tolist()
        losses = np.empty(len(rates), np.float32)
        for step, rate in enumerate(rates.tolist()):
            batch = slice(step * batch_size, (step + 1) * batch_size)
            losses[step] = self._compute_gradients(inputs[batch], labels[batch], seeds[step])
            if self.max_gradient_norm:
                self._clip_gradients(self.max_gradient_norm)
            update(rate)
        return losses

    def _compute_gradients(self, inputs: Array, labels: Array, seeds: list[int]) -> float:
        weights, scale, activations = self.weights, self.dropout_scale, [inputs.T]
        for weight, bias, seed in zip(weights[:-1], self.biases, seeds, strict=False):
            activations.append(weight @ activations[-1])
            _apply_relu_dropout(activations[-1], bias, seed, self.dropout_threshold, scale)
        logits = weights[-1] @ activations[-1]
        logits += self.biases[-1][:, None]
        loss, gradient = self.loss_function(logits, labels, self.class_weights)
        gradient.sum(axis=1, out=self.gradients[-1])
        for layer in reversed(range(len(weights))):
            np.matmul(gradient, activations[layer].T, out=self.gradients[2 * layer])
            if layer:
                gradient, grad_bias = weights[layer].T @ gradient, self.gradients[2 * layer - 1]
                _backpropagate_relu_dropout(gradient, activations[layer], scale, grad_bias)
        return loss

    def _clip_gradients(self, max_norm: float) -> None:
        norm = math.sqrt(sum(np.vdot(gradient, gradient) for gradient in self.gradients))
        if norm > max_norm:
            for gradient in self.gradients:
                gradient *= max_norm / norm

    def _update_sgd(self, rate: float) -> None:
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter -= rate * gradient

    def _prepare_adam(self, step_count: int) -> Callable[[float], None]:
        """Return the update function for the next `step_count` steps."""
        views, options = [], self.optimizer.param_groups[0]
        for tensor, gradient in zip(self.tensors, self.gradients, strict=True):
            state = self.optimizer.state[tensor]
            state["step"] = state.get("step", torch.tensor(0.0)) + step_count
            moments = [state.setdefault(key, torch.zeros_like(tensor)) for key in ADAM_MOMENTS]
            parameter, *moment_views = (
                part.detach().numpy().ravel() for part in (tensor, *moments)
            )
            views.append((parameter, gradient.ravel(), *moment_views))
        (beta1, beta2), step = options["betas"], int(state["step"]) - step_count

        def update(rate: float) -> None:
            nonlocal step
            step += 1
            step_size, root_correction = rate / (1 - beta1**step), (1 - beta2**step) ** -0.5
            for arrays in views:
                _update_adam(
                    *arrays, 1 - beta1, 1 - beta2, step_size, root_correction, options["eps"]
                )

        return update
