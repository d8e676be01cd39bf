"""Pinning a pretrained encoder to exact weights, so that they can be part of a cache key."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scenebench.base.errors import EncoderUnavailableError, InputError, format_unknown_name
from scenebench.base.files import hash_file, hash_values, read_json, write_json
from scenebench.features.contract import Feature
from scenebench.features.embedding import ENCODER_PRESETS, Embedding
from scenebench.features.encoders import files
from scenebench.features.encoders.families import NetworkSize, estimate_network_size
from scenebench.pipeline.cache.file_metadata_cache import map_with_stat_cache
from scenebench.pipeline.cache.paths import METADATA


def pin_encoder(feature: Feature, unavailable_models: set[str]) -> Feature:
    """Set an embedding's `size` and `revision`: a commit, or a hash of local files.

    A model that the hub does not serve is added to `unavailable_models` and left unpinned. Its
    `weights` job then records the reason.
    """
    if not isinstance(feature, Embedding) or feature.model in unavailable_models:
        return feature
    if not find_spec("onnxruntime" if feature.is_onnx else "transformers"):
        raise InputError(
            'Embeddings are optional: run pip install ".[embeddings]" in the checkout.'
        )
    try:
        pin = _pin_local_files(feature) if files.is_local(feature.model) else _pin_commit(feature)
    except EncoderUnavailableError:
        unavailable_models.add(feature.model)
        return feature
    return feature.model_copy(update=pin | {"size": pin["size"] and NetworkSize(**pin["size"])})


def _pin_local_files(feature: Embedding) -> dict[str, Any]:
    path = Path(feature.model).expanduser()
    if not path.exists():
        is_path = path.parent.name or feature.is_onnx
        hint = "" if is_path else f": {format_unknown_name('encoder', path.name, ENCODER_PRESETS)}"
        raise InputError(f"There is no encoder at {path.absolute()}{hint}")
    size = _read_size(feature, files.fetch_definition_file(feature.model, None))
    paths = [path]
    if not feature.is_onnx:
        paths = sorted([*path.glob("*.json"), *path.glob("*.safetensors")])
    checksums = map_with_stat_cache(str(path), list(map(str, paths)), hash_file)
    return {"revision": hash_values(checksums), "size": size}


def _pin_commit(feature: Embedding) -> dict[str, Any]:
    """Resolved once per project, so that a new upload does not change a study in progress."""
    pin_path = METADATA / f"pin-{hash_values(feature.model, feature.revision)}.json"
    if not pin_path.exists():
        path = files.fetch_definition_file(feature.model, feature.revision)
        commit = next(parent.name for parent in path.parents if parent.parent.name == "snapshots")
        write_json(pin_path, {"revision": commit, "size": _read_size(feature, path)})
    return read_json(pin_path)


def _read_size(feature: Embedding, config_path: Path) -> dict[str, Any] | None:
    if feature.is_onnx:
        return None
    return estimate_network_size(files.read_settings(config_path), feature.model).model_dump()
