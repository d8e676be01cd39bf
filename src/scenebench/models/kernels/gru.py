"""The Keras 2.0 GRU: hard sigmoids, reset before the product, one dropout mask per sequence."""

import logging
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from scenebench.base import devices
from scenebench.models.kernels.product import Linear

SLOPE, MIDPOINT = 0.2, 0.5  # of the hard sigmoid
log = logging.getLogger(__name__)


class _Recurrence(torch.autograd.Function):
    """The loop over time, with an explicit backward pass: autograd would triple the op count.

    `inputs` is (frames, clips, 3 x units) for the gates z, r and n, `recurrent` is
    (units, 3 x units), and `mask` is (clips, units).
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, recurrent: Tensor, mask: Tensor) -> Tensor:
        units = len(recurrent)
        gates = inputs[..., : 2 * units].mul(SLOPE).add_(MIDPOINT).contiguous()
        candidates = inputs[..., 2 * units :].clone(memory_format=torch.contiguous_format)
        gate_weight = SLOPE * recurrent[:, : 2 * units]
        candidate_weight = recurrent[:, 2 * units :].contiguous()
        states = inputs.new_zeros(len(inputs) + 1, *mask.shape)
        with torch.inference_mode():
            state = states[0]
            for gate, update, reset, candidate, next_state in zip(
                gates, *gates.chunk(2, -1), candidates, states[1:], strict=True
            ):
                masked = state * mask
                gate.addmm_(masked, gate_weight).clamp_(0, 1)
                candidate.addmm_(masked.mul_(reset), candidate_weight).tanh_()
                state = torch.lerp(candidate, state, update, out=next_state)
        ctx.save_for_backward(gates, candidates, states, recurrent, mask)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        gates, candidates, states, recurrent, mask = ctx.saved_tensors
        units, previous_states = len(recurrent), states[:-1]
        updates, resets = gates.chunk(2, -1)
        masked = previous_states * mask
        # These start as the factors that need no recurrence. The loop completes them in-place.
        grad_gates = (
            torch.cat([previous_states - candidates, masked], -1)
            .mul_((gates > 0) & (gates < 1))
            .mul_(SLOPE)
        )
        grad_candidates = (1 - updates) * (1 - candidates * candidates)
        gate_weight_t, candidate_weight_t = (
            part.T.contiguous() for part in recurrent.split(2 * units, 1)
        )
        grad_states = torch.cat([torch.zeros_like(gradients[:1]), gradients])
        with torch.inference_mode():
            steps = zip(
                grad_states[:-1],
                grad_gates,
                *grad_gates.chunk(2, -1),
                grad_candidates,
                updates,
                resets,
                strict=True,
            )
            gradient = grad_states[-1]
            for (
                grad_previous,
                grad_gate,
                grad_update,
                grad_reset,
                grad_candidate,
                update,
                reset,
            ) in reversed([*steps]):
                grad_product = grad_candidate.mul_(gradient) @ candidate_weight_t
                grad_update.mul_(gradient)
                grad_reset.mul_(grad_product)
                grad_masked = grad_product.mul_(reset).addmm_(grad_gate, gate_weight_t)
                gradient = grad_previous.addcmul_(gradient, update).addcmul_(grad_masked, mask)
        grad_recurrent = [
            masked.flatten(0, 1).T @ grad_gates.flatten(0, 1),
            (masked * resets).flatten(0, 1).T @ grad_candidates.flatten(0, 1),
        ]
        return torch.cat([grad_gates, grad_candidates], -1), torch.cat(grad_recurrent, 1), None


@cache
def select_recurrence(device: torch.device, units: int) -> Any:
    """Return the Triton kernel if it runs on `device` and matches the loop, or else the loop."""
    if units > devices.MAX_GRU_KERNEL_UNITS:
        return _Recurrence
    try:
        from scenebench.models.kernels.gru_gpu import TritonRecurrence

        actual = _run_self_test(TritonRecurrence, units, device, torch.float32)
        expected = _run_self_test(_Recurrence, units, torch.device("cpu"), torch.float64)
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    except Exception as error:  # Triton or its C compiler may be missing, or not support this GPU
        if "out of memory" in str(error):
            raise
        log.warning("The GRU kernel failed its self-test; falling back to a slow loop: %s", error)
        return _Recurrence
    return TritonRecurrence


@torch.inference_mode(False)  # this also enables gradients
@devices.disable_tf32()
def _run_self_test(
    recurrence: Any, units: int, device: torch.device, dtype: torch.dtype
) -> list[Tensor]:
    """Return states and gradients for fixed inputs that saturate some gates and drop some units."""
    generator = torch.Generator().manual_seed(0)  # leaves the global random state unchanged
    shapes = (6, 3, 3 * units), (units, 3 * units), (3, units), (6, 3, units)
    inputs, recurrent, mask, gradients = (
        torch.randn(shape, generator=generator).to(device, dtype) for shape in shapes
    )
    leaves = [(2 * inputs).requires_grad_(), (recurrent / units**0.5).requires_grad_()]
    states = recurrence.apply(*leaves, (mask > -0.7).to(dtype) * 1.25)
    results = states.detach(), *torch.autograd.grad(states, leaves, gradients)
    return [result.cpu().double() for result in results]


class _OnnxGru(torch.autograd.Function):
    """Exports the cell as ONNX's GRU operator with hard sigmoid activations."""

    @staticmethod
    def forward(
        ctx: Any, frames: Tensor, weight: Tensor, recurrent: Tensor, bias: Tensor
    ) -> Tensor:
        # The exporter needs only the shape: (frames, directions, clips, units).
        return frames.new_zeros(frames.shape[0], 1, frames.shape[1], recurrent.shape[2])

    @staticmethod
    def symbolic(graph: Any, frames: Any, weight: Any, recurrent: Any, bias: Any) -> Any:
        return graph.op(
            "GRU",
            *(frames, weight, recurrent, bias),
            hidden_size_i=recurrent.type().sizes()[2],
            activations_s=["HardSigmoid", "Tanh"],
            activation_alpha_f=[SLOPE],
            activation_beta_f=[MIDPOINT],
        )


class Gru(nn.Module):
    """Maps (clips, frames, input_dim) to (clips, frames, units)."""

    def __init__(self, input_dim: int, units: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.project = Linear(input_dim, 3 * units)
        self.recurrent = nn.Parameter(nn.init.orthogonal_(torch.empty(units, 3 * units)))
        nn.init.xavier_uniform_(self.project.weight)
        nn.init.zeros_(self.project.bias)

    def forward(self, clips: Tensor) -> Tensor:
        if torch.jit.is_tracing():
            bias = torch.cat([self.project.bias, torch.zeros_like(self.project.bias)])
            weights = self.project.weight[None], self.recurrent.T[None], bias[None]
            return _OnnxGru.apply(clips.transpose(0, 1), *weights).squeeze(1).transpose(0, 1)
        if self.training:
            clips = clips * self.dropout(torch.ones_like(clips[:, :1]))
        inputs = self.project(clips).transpose(0, 1).to(self.recurrent.dtype)
        mask = self.dropout(self.recurrent.new_ones(len(clips), len(self.recurrent)))
        with torch.autocast(clips.device.type, enabled=False):
            recurrence: Any = _Recurrence
            if inputs.is_cuda and inputs.dtype == torch.float32:
                recurrence = select_recurrence(inputs.device, len(self.recurrent))
            return recurrence.apply(inputs, self.recurrent, mask).transpose(0, 1)


class TorchGru(nn.Module):
    """`nn.GRU`, whose cell differs from the paper's, with dropout on its inputs only."""

    def __init__(self, input_dim: int, units: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.gru = nn.Dropout(dropout), nn.GRU(input_dim, units, batch_first=True)

    def forward(self, clips: Tensor) -> Tensor:
        with torch.autocast(clips.device.type, enabled=False):
            return self.gru(self.dropout(clips.float()))[0]
