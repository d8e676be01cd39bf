"""The GRU's Triton kernel, interpreted and compiled without a GPU. Each test runs a subprocess."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.helpers import require_program


def run_with_triton(code, **environment):
    """Run `code` in a subprocess, since Triton reads TRITON_INTERPRET at import. Return stderr."""
    require_program(find_spec("triton"), "Triton")
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "TRITON_CACHE_DIR": "compiled"}
    Path("script.py").write_text(code)  # Triton reads a kernel's source from its file
    process = subprocess.run(
        [sys.executable, "script.py"], env=os.environ | environment, capture_output=True, text=True
    )
    assert not process.returncode, process.stderr[-3000:]
    return process.stderr


# The interpreter of Triton 3.6 fails under NumPy 2.5, although compiled kernels work there.
INTERPRETER_PROBE = """
import sys
import torch
import triton
import triton.language as tl

@triton.jit
def count_to(pointer, count):
    for index in range(count):
        tl.store(pointer, index)

try:
    count_to[(1,)](torch.zeros(1, dtype=torch.int32), 3)
except triton.runtime.errors.InterpreterError:
    sys.exit()
print("works", file=sys.stderr)
"""
INTERPRETER_SCRIPT = """
from unittest import mock
import torch
from scenebench.models.kernels import gru, gru_gpu

for frames, clips, units in [(7, 2, 5), (1, 1, 32), (3, 2, 96)]:
    torch.manual_seed(0)
    inputs = (3 * torch.randn(clips, frames, 3 * units)).transpose(0, 1).requires_grad_()
    recurrent = torch.nn.init.orthogonal_(torch.empty(units, 3 * units)).requires_grad_()
    mask = torch.nn.functional.dropout(torch.ones(clips, units), 0.25)
    actual = gru_gpu.TritonRecurrence.apply(inputs, recurrent, mask)
    expected = gru._Recurrence.apply(inputs.double(), recurrent.double(), mask.double()).float()
    weights = torch.randn_like(expected)
    results = [
        (states, *torch.autograd.grad(states, [inputs, recurrent], weights))
        for states in (actual, expected)
    ]
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-5)

cpu, rng_state = torch.device("cpu"), torch.get_rng_state()
with torch.inference_mode():
    assert gru.select_recurrence(cpu, 6) is gru_gpu.TritonRecurrence
assert torch.equal(rng_state, torch.get_rng_state())
assert gru.select_recurrence(cpu, 257) is gru._Recurrence

layer, clips = gru.Gru(3, 6, 0), torch.randn(2, 4, 3)
expected = layer(clips)
with mock.patch.object(torch.Tensor, "is_cuda", True):
    actual = layer(clips)
torch.testing.assert_close(actual, expected)
assert actual.grad_fn.next_functions[0][0].name() == "TritonRecurrenceBackward"

backward = gru_gpu.TritonRecurrence.backward
gru_gpu.TritonRecurrence.backward = staticmethod(lambda ctx, grad: backward(ctx, 1.001 * grad))
assert gru.select_recurrence(cpu, 7) is gru._Recurrence
"""
COMPILER_SCRIPT = """
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from scenebench.models.kernels import gru_gpu

# Triton specialises integer arguments that equal 1 as constants.
unit_counts = {"frame_count": 1, "clip_count": 1}
for capability, units, specialised in [(80, 96, {}), (90, 160, {}), (90, 32, unit_counts)]:
    options = gru_gpu.get_launch_options(units)
    constants = {name: options.pop(name) for name in ("UNITS", "BLOCK")} | specialised
    for kernel in (gru_gpu._forward, gru_gpu._backward):
        types = dict.fromkeys(kernel.arg_names, "*fp32") | dict.fromkeys(unit_counts, "i32")
        source = ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants)
        compiled_kernel = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        assert compiled_kernel.asm["cubin"] and f"sm_{capability}" in compiled_kernel.asm["ptx"]
"""


def test_the_kernel_matches_the_loop_and_is_rejected_if_it_does_not():
    if "works" not in run_with_triton(INTERPRETER_PROBE, TRITON_INTERPRET="1"):
        pytest.skip("this Triton's interpreter cannot run a loop under this NumPy")
    assert (
        run_with_triton(INTERPRETER_SCRIPT, TRITON_INTERPRET="1").count(
            "falling back to a slow loop"
        )
        == 1
    )


def test_the_kernel_compiles_for_an_a100_and_an_h100():
    run_with_triton(COMPILER_SCRIPT)
