"""Writing and reading saved models."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash
from safetensors import SafetensorError, safe_open

from scenebench.base.errors import InputError
from scenebench.base.files import hash_values
from scenebench.base.legacy_formats import upgrade_model_description
from scenebench.base.version import __version__
from scenebench.features.frontend import FrontEnd
from scenebench.models.contract import Weights
from scenebench.models.examples import Normaliser
from scenebench.models.trained_model import TrainedModel
from scenebench.serving import code_probe, model_format
from scenebench.serving.classifier import Classifier
from scenebench.serving.diagnostics import emit_warning
from scenebench.serving.member import Member
from scenebench.serving.model_format import (
    StoredDecisions,
    StoredDescription,
    StoredFrontEnd,
    StoredMember,
)
from scenebench.serving.ood_detection import OodDetector
from scenebench.targets import TARGETS
from scenebench.targets.decisions.operating_curve import OperatingCurve
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.label_scaling import LabelScaling


def save_model(classifier: Classifier, path: Path) -> None:
    members, tensors = [], Weights()
    for index, member in enumerate(classifier.members):
        front_end = member.front_end
        front_end_prefix = hash_values(front_end.feature.serialize(), front_end.rate)
        members.append(
            StoredMember(
                front_end=StoredFrontEnd(feature=front_end.feature, sample_rate=front_end.rate),
                front_end_prefix=front_end_prefix,
                model=member.model.settings,
                target_name=member.model.target.name,
                weight=member.weight,
            )
        )
        tensors |= _add_prefix(str(index), _collect_member_tensors(classifier, member))
        tensors |= _add_prefix(
            front_end_prefix, member.front_end_weights | front_end.get_filter_banks()
        )
    if classifier.ood_detector:
        tensors |= _add_prefix(model_format.OOD_PREFIX, classifier.ood_detector.to_tensors())
    parameters, subject_parameters = classifier.decision_parameters, classifier.subject_parameters
    tensors |= _add_prefix(model_format.CURVES_PREFIX, _collect_curve_tensors(parameters))
    if subject_parameters:
        subject_tensors = _collect_curve_tensors(subject_parameters)
        tensors |= _add_prefix(model_format.SUBJECT_CURVES_PREFIX, subject_tensors)
    tensors = {key: np.asarray(value, order="C") for key, value in tensors.items()}
    description = StoredDescription(
        classes=classifier.classes,
        members=members,
        clip_seconds=classifier.clip_seconds,
        rule=classifier.rule,
        channel=classifier.channel,
        **dict(_store_decisions(parameters)),
        subject_decisions=_store_decisions(subject_parameters) if subject_parameters else None,
        provenance=classifier.provenance,
        caveats=classifier.caveats,
    ).model_dump(mode="json", by_alias=True)
    header = {
        model_format.VERSION_KEY: model_format.FORMAT_VERSION,
        model_format.WRITER_KEY: __version__,
        model_format.DESCRIPTION_KEY: description,
        model_format.CHECKSUM_KEY: _compute_checksum(description, tensors),
    }
    path.write_bytes(
        safetensors.numpy.save(tensors, {model_format.METADATA_KEY: json.dumps(header)})
    )


def read_model(path: str | Path) -> tuple[Classifier, list[Weights]]:
    """Return the classifier and each member's recorded probe outputs, running no user code.

    A classifier without members stands for a failed training.
    """
    with _open_model(Path(path)) as (file, header):
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 not a dict
        checksum = _compute_checksum(header.get(model_format.DESCRIPTION_KEY, header), tensors)
        has_checksum = header[model_format.VERSION_KEY] >= model_format.FIRST_VERSION_WITH_CHECKSUM
        if has_checksum and checksum != header[model_format.CHECKSUM_KEY]:
            raise InputError(f"{path} is damaged: its checksum does not match. Copy it again.")
        description = StoredDescription.model_validate(upgrade_model_description(header))
        classifier = Classifier(
            classes=description.classes,
            members=[
                _restore_member(index, member, tensors)
                for index, member in enumerate(description.members)
            ],
            clip_seconds=description.clip_seconds,
            rule=description.rule,
            channel=description.channel,
            decision_parameters=_restore_decisions(
                description, model_format.CURVES_PREFIX, tensors
            ),
            provenance=description.provenance,
            caveats=description.caveats,
            checksum=checksum,
        )
        if description.subject_decisions:
            classifier.subject_parameters = _restore_decisions(
                description.subject_decisions, model_format.SUBJECT_CURVES_PREFIX, tensors
            )
        if ood_tensors := _select_prefix(model_format.OOD_PREFIX, tensors):
            classifier.ood_detector = OodDetector.from_tensors(ood_tensors)
    probe_outputs = [
        _select_prefix(f"{index}/{model_format.PROBE_PREFIX}", tensors)
        for index in range(len(classifier.members))
    ]
    return classifier, probe_outputs


def read_caveats(path: str | Path) -> list[str]:
    """Return a saved model's caveats without reading its tensors."""
    with _open_model(Path(path)) as (_, header):
        return upgrade_model_description(header)[model_format.CAVEATS_KEY]


def load_model(path: str | Path, trust: Collection[str] = ()) -> Classifier:
    """Open a model for prediction. `trust` has the import paths of user code that it may run."""
    classifier, probe_outputs = read_model(path)
    if not classifier.members:
        raise InputError(
            f"{path} holds no model, because its final training failed. See results/logs/final/."
        )
    for member, expected in zip(classifier.members, probe_outputs, strict=True):
        for import_path in code_probe.list_import_paths(member):
            if import_path not in ([trust] if isinstance(trust, str) else trust):
                raise InputError(
                    f"{path} runs the code {import_path!r}. To allow that, pass"
                    f" --trust {import_path}, or in Python trust=[{import_path!r}]."
                )
        code_probe.verify_outputs(classifier, member, expected, Path(path))
    for caveat in classifier.caveats:
        emit_warning(f"{path}: {caveat}")
    return classifier


@contextmanager
def _open_model(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the open file and its header. Parsing errors in the block become InputError."""
    if path.is_dir():
        directory = path / "models" if (path / "models").is_dir() else path
        files = sorted(file for file in directory.iterdir() if file.is_file() and not file.suffix)
        example = f", such as {files[0]}" if files else ""
        raise InputError(
            f"{path} is a directory, not a saved scenebench model. Name one file{example}."
        )
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[model_format.METADATA_KEY])
            if (version := header[model_format.VERSION_KEY]) > model_format.FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, which needs a newer scenebench.")
            yield file, header
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a saved scenebench model, or is damaged ({error}). `final: true` saves"
            " models."
        ) from None


def _collect_member_tensors(classifier: Classifier, member: Member) -> Weights:
    mean, deviation = member.model.normaliser
    tensors = {
        model_format.MEAN_KEY: mean,
        model_format.DEVIATION_KEY: deviation,
        model_format.SEEN_CLASSES_KEY: member.model.class_mask,
    }
    if member.model.label_scaling:
        tensors[model_format.LABEL_SCALING_KEY] = np.array(member.model.label_scaling, float)
    if member.training_outputs is not None:
        tensors[model_format.TRAINING_OUTPUTS_KEY] = member.training_outputs
    tensors |= _add_prefix(model_format.WEIGHTS_PREFIX, member.model.weights)
    probe_outputs = code_probe.record_outputs(classifier, member)
    return tensors | _add_prefix(model_format.PROBE_PREFIX, probe_outputs)


def _restore_member(index: int, stored: StoredMember, tensors: Weights) -> Member:
    member_tensors = _select_prefix(str(index), tensors)
    label_scaling = member_tensors.get(model_format.LABEL_SCALING_KEY)
    model = TrainedModel(
        stored.model,
        Normaliser(
            member_tensors[model_format.MEAN_KEY], member_tensors[model_format.DEVIATION_KEY]
        ),
        member_tensors[model_format.SEEN_CLASSES_KEY],
        _select_prefix(model_format.WEIGHTS_PREFIX, member_tensors),
        TARGETS[stored.target_name],
        None if label_scaling is None else LabelScaling(*label_scaling.tolist()),
    )
    return Member(
        FrontEnd(feature=stored.front_end.feature, rate=stored.front_end.sample_rate),
        model,
        _select_prefix(stored.front_end_prefix, tensors),
        stored.weight,
        member_tensors.get(model_format.TRAINING_OUTPUTS_KEY),
    )


def _store_decisions(parameters: DecisionParameters) -> StoredDecisions:
    fields = StoredDecisions.model_fields
    return StoredDecisions(**{name: getattr(parameters, name) for name in fields})


def _collect_curve_tensors(parameters: DecisionParameters) -> Weights:
    return {
        f"{index}/{name}": np.asarray(value, float)
        for index, curve in (parameters.curves or {}).items()
        for name, value in curve._asdict().items()
        if value is not None
    }


def _restore_decisions(
    stored: StoredDecisions, prefix: str, tensors: Weights
) -> DecisionParameters:
    fields_by_class: dict[int, dict[str, Any]] = {}
    for key, value in _select_prefix(prefix, tensors).items():
        index, name = key.split("/")
        fields_by_class.setdefault(int(index), {})[name] = value if value.ndim else float(value)
    curves = {index: OperatingCurve(**fields) for index, fields in sorted(fields_by_class.items())}
    values = {name: getattr(stored, name) for name in StoredDecisions.model_fields}
    return DecisionParameters(**values, curves=curves or None)


def _compute_checksum(description: dict[str, Any], tensors: Weights) -> str:
    tensor_digests = {
        key: [str(value.dtype), value.shape, xxhash.xxh3_64_hexdigest(value.tobytes())]
        for key, value in tensors.items()
    }
    return hash_values(description, tensor_digests)


def _add_prefix(prefix: str, tensors: Weights) -> Weights:
    return {f"{prefix}/{key}": value for key, value in tensors.items()}


def _select_prefix(prefix: str, tensors: Weights) -> Weights:
    """Return the tensors under `prefix`, with the prefix removed from their keys."""
    prefix += "/"
    return {
        key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)
    }
