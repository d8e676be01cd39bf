"""A saved model as ONNX, with a JSON description of the steps outside the graphs."""

import json
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from scenebench.base.errors import InputError, format_truncated_list
from scenebench.base.files import write_atomically
from scenebench.features.contract import Feature
from scenebench.features.dsp.spectra import EPS
from scenebench.features.logmel import Logmel
from scenebench.models.kernels.product import disable_custom_kernels
from scenebench.serving.classifier import Classifier
from scenebench.serving.graphs.features import build_front_end_graph
from scenebench.serving.graphs.systems import MemberGraph, SystemGraph
from scenebench.targets.decisions.parameters import DecisionParameters

OPSET = 18
TRACED_FRAMES, TRACED_SAMPLES = 64, 16000  # the length of the example input


class ExportSpec(NamedTuple):
    module: nn.Module
    example_input: Tensor
    dynamic_axes: dict[str, list[str]]  # the variable axes of the input, and then of each output

    def write_onnx(self, path: Path) -> None:
        input_name, *output_names = self.dynamic_axes
        with (
            write_atomically(path) as temp_path,
            warnings.catch_warnings(action="ignore"),
            disable_custom_kernels(),
        ):
            torch.onnx.export(
                self.module.eval(),
                (self.example_input,),
                temp_path,
                input_names=[input_name],
                output_names=output_names,
                dynamic_axes={
                    name: dict(enumerate(axes)) for name, axes in self.dynamic_axes.items()
                },
                opset_version=OPSET,
                dynamo=False,  # the newer exporter would unroll the GRU to one fixed length
            )


def export_onnx(classifier: Classifier, path: Path, force: bool = False) -> list[Path]:
    """Write `path`, or one numbered file per member, and a .json. Returns the written paths.

    If all front ends can be exported too, `<name>-samples.onnx` holds the whole model.
    """
    if not find_spec("onnx"):
        raise InputError('Export needs the onnx extra: run pip install ".[onnx]" in the checkout.')
    members, specs = classifier.members, dict[Path, ExportSpec]()
    is_ensemble = len(members) > 1
    # A single member's graph applies the temperature. An ensemble applies it after combining.
    temperature = classifier.decision_parameters.temperature
    member_temperature, outer_temperature = (1, temperature) if is_ensemble else (temperature, 1)
    for number, member in enumerate(members, 1):
        feature_dim = member.model.dimensions[0]
        example = torch.zeros(2, TRACED_FRAMES if feature_dim > 1 else TRACED_SAMPLES, feature_dim)
        member_path = path.with_stem(f"{path.stem}-{number}") if is_ensemble else path
        graph = MemberGraph(member.model, member_temperature)
        axes = {
            "features": ["clips", "frames"],
            classifier.target.output_name: _get_output_axes(member.model.settings.is_frame_level),
        }
        specs[member_path] = ExportSpec(graph, example, axes)
    description = _describe_model(classifier, list(specs), outer_temperature)
    if system_spec := _build_system_spec(classifier):
        system_path = path.with_stem(f"{path.stem}-samples")
        specs[system_path] = system_spec
        sample_rate = members[0].front_end.rate
        description["from_samples"] = {"file": system_path.name, "sample_rate": sample_rate}
    json_path = path.with_suffix(".json")
    if not force and (existing := [file for file in (*specs, json_path) if file.exists()]):
        raise InputError(
            f"This would replace {format_truncated_list(existing)}. Give another name, or add"
            " --force."
        )
    for onnx_path, spec in specs.items():
        spec.write_onnx(onnx_path)
    with write_atomically(json_path) as temp_path:
        temp_path.write_text(json.dumps(description, indent=2) + "\n")
    return [*specs, json_path]


def _get_output_axes(is_frame_level: bool) -> list[str]:
    return ["clips", "frames"] if is_frame_level else ["clips"]


def _build_system_spec(classifier: Classifier) -> ExportSpec | None:
    """Return None if a front end has no graph, or the members' sample or frame rates differ."""
    if len({member.front_end.frame_grid for member in classifier.members}) > 1:
        return None
    sample_rate, graphs = classifier.members[0].front_end.rate, {}
    for front_end in (member.front_end for member in classifier.members):
        graph = build_front_end_graph(front_end.feature, sample_rate)
        if graph is None or front_end.rate != sample_rate:
            return None
        graphs[repr(front_end)] = graph
    outputs = classifier.target.output_name, classifier.target.decision_name
    axes = {"samples": ["clips", "samples"]} | dict.fromkeys(
        outputs, _get_output_axes(classifier.is_frame_level)
    )
    return ExportSpec(SystemGraph(classifier, graphs), torch.zeros(2, sample_rate), axes)


def _describe_model(
    classifier: Classifier, member_paths: list[Path], temperature: float
) -> dict[str, Any]:
    networks = [
        {
            "file": path.name,
            "sample_rate": member.front_end.rate,
            "weight": member.weight,
            "feature": member.front_end.feature.serialize(),
            "frame_seconds": grid.frame_seconds if (grid := member.front_end.frame_grid) else None,
            "spectrogram": _describe_spectrogram(member.front_end.feature, member.front_end.rate),
        }
        for member, path in zip(classifier.members, member_paths, strict=True)
    ]
    return {
        "classes": classifier.classes,
        "target": classifier.target.name,
        "rule": classifier.rule,
        "temperature": temperature,
        **_describe_decisions(classifier, classifier.decision_parameters),
        "aggregation": _describe_aggregation(classifier),
        "networks": networks,
        "from_samples": None,
        "clip_seconds": classifier.clip_seconds,
        "channel": classifier.channel,
        "resampler": "soxr_hq",
        "about": classifier.provenance.model_dump(by_alias=True),
        "caveats": classifier.caveats,
    }


def _describe_decisions(classifier: Classifier, parameters: DecisionParameters) -> dict[str, Any]:
    classes, positive = classifier.classes, parameters.positive_class
    curves = {
        classes[index]: {
            "thresholds": curve.thresholds.tolist(),
            "recall": curve.compute_rates("recall").round(4).tolist(),
            "precision": curve.compute_rates("precision").round(4).tolist(),
        }
        for index, curve in (parameters.curves or {}).items()
    }
    return {
        "thresholds": parameters.thresholds,
        "positive_class": None if positive is None else classes[positive],
        "curves": curves or None,
        "interval": parameters.interval and parameters.interval._asdict(),
        "decoders": [decoder._asdict() for decoder in parameters.decoders or []] or None,
    }


def _describe_aggregation(classifier: Classifier) -> dict[str, Any] | None:
    if not (parameters := classifier.subject_parameters):
        return None
    column = classifier.provenance.aggregate_by
    method = classifier.target.pooling_method.format(subject=column)
    return {"by": column, "method": method} | _describe_decisions(classifier, parameters)


def _describe_spectrogram(feature: Feature, sample_rate: int) -> dict[str, Any] | None:
    """Return the parameters of a log-mel feature set, under librosa's argument names."""
    source = feature.wrapped_component or feature
    if not isinstance(source, Logmel):
        return None
    window_length, hop, fft_size = source.get_frame_sizes(sample_rate)
    return {
        "skip_samples": hop // 2 if feature.is_continuous else 0,
        "add_to_samples": EPS,
        "melspectrogram": {
            "sr": sample_rate,
            "n_fft": fft_size,
            "win_length": window_length,
            "hop_length": hop,
            "window": "hamming",
            "center": True,
            "pad_mode": "reflect",
            "power": 1,
            "n_mels": source.bands,
            "fmin": 0,
            "fmax": sample_rate / 2,
            "htk": False,
            "norm": "slaney",
        },
        "add_before_natural_log": EPS,
        "floor": source.floor,
    }
