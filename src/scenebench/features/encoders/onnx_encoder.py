"""An ONNX graph that maps samples to an embedding, as an encoder."""

import math
import os
from functools import cached_property

import numpy as np
import onnxruntime

from scenebench.base.errors import InputError, format_unknown_name
from scenebench.data.audio import resample
from scenebench.features.encoders.contract import CPU_BATCH_VALUES

MAX_WINDOW_SECONDS = 20  # for a graph that accepts any length
PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")


class OnnxEncoder:
    is_time_ordered = False

    def __init__(
        self,
        graph: bytes,
        sample_rate: int,
        window_seconds: float | None,
        output_name: str | None,
        peak_level: float | None,
    ) -> None:
        self.session = _create_session(graph)
        self.input, *other_inputs = self.session.get_inputs()
        if other_inputs or len(self.input.shape) != 2 or self.input.type != "tensor(float)":
            raise InputError("An ONNX encoder must have one input, of float32 (clips, samples).")
        fixed_batch_size, fixed_length = (
            size if isinstance(size, int) and size > 0 else None for size in self.input.shape
        )
        self.sample_rate, self.peak_level = sample_rate, peak_level
        self.window_length = round(window_seconds * sample_rate) if window_seconds else fixed_length
        if fixed_length not in (None, self.window_length):
            raise InputError(
                f"The encoder takes {fixed_length} samples, which are not {window_seconds:g} s at"
                f" {sample_rate} Hz. Check `input_rate` and `window_seconds`."
            )
        if fixed_batch_size not in (None, 1):
            raise InputError(
                f"The encoder has a fixed batch size of {fixed_batch_size}. Export it with a"
                " dynamic batch axis."
            )
        self.max_batch_values = 0 if fixed_batch_size else 8 * CPU_BATCH_VALUES
        self.output_name = _select_output(self.session, output_name)

    @cached_property
    def has_time_axis(self) -> bool:
        """Measured by a forward pass, since a graph need not declare its output's shape."""
        length = self.window_length or MAX_WINDOW_SECONDS * self.sample_rate
        return self._run_graph(np.zeros((1, length), np.float32)).shape[1] > 1

    def split_windows(self, signal: np.ndarray, sample_rate: float) -> list[np.ndarray]:
        """Return full windows that overlap as needed. Only a shorter signal is zero-padded."""
        samples = resample(signal, round(sample_rate), self.sample_rate)
        min_length, max_length = self.sample_rate // 10, MAX_WINDOW_SECONDS * self.sample_rate
        length = self.window_length or min(max(len(samples), min_length), max_length)
        samples = np.pad(samples, (0, max(0, length - len(samples))))
        starts = np.linspace(0, len(samples) - length, math.ceil(len(samples) / length), dtype=int)
        return [samples[start : start + length] for start in starts]

    def compute_statistics(self, batch: np.ndarray) -> np.ndarray:
        if self.peak_level:
            batch = _normalise_peaks(batch, self.peak_level)
        states = self._run_graph(batch)
        return np.stack([states.mean(axis=1), states.var(axis=1), states.max(axis=1)], axis=1)

    def compute_frames(self, window: np.ndarray) -> list[np.ndarray]:
        return [self.compute_statistics(window[None])[:, 0]]

    def _run_graph(self, batch: np.ndarray) -> np.ndarray:
        """Return (windows, positions, width)."""
        (states,) = self.session.run([self.output_name], {self.input.name: batch})
        return states.reshape(len(batch), -1, states.shape[-1]).astype(np.float32)


def _create_session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    providers = [name for name in PROVIDERS if name in onnxruntime.get_available_providers()]
    try:
        return onnxruntime.InferenceSession(graph, options, providers)
    except Exception as error:  # onnxruntime's errors have no common base class
        raise InputError(f"The encoder is not a single-file ONNX model: {error}") from None


def _select_output(session: onnxruntime.InferenceSession, requested_name: str | None) -> str:
    names = [output.name for output in session.get_outputs()]
    defaults = [name for name in names if name in ("embedding", "embeddings") or len(names) == 1]
    name = requested_name or next(iter(defaults), "embedding")
    if name not in names:
        raise InputError(
            f"Set the encoder's `output`: {format_unknown_name('output', name, names)}"
        )
    return name


def _normalise_peaks(batch: np.ndarray, peak_level: float) -> np.ndarray:
    """Subtract each window's mean and scale its peak to `peak_level`. Silence stays zero."""
    centred = batch - batch.mean(axis=1, keepdims=True, dtype=float)
    peaks = np.abs(centred).max(axis=1, keepdims=True)
    return (peak_level * centred / np.where(peaks > 0, peaks, 1)).astype(np.float32)
