"""Converting networks to and from plain arrays, so that jobs and saved models need no download.

The arrays keep the published weight names. Every version of transformers reads those, whereas its
in-memory names change between versions.
"""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file

from scenebench.base.arrays import NamedArrays
from scenebench.base.errors import InputError, format_truncated_list
from scenebench.features.encoders import files
from scenebench.features.encoders.families import CONFIG_KEY, get_family_name
from scenebench.features.encoders.images import ConvolutionalFamily, VisionTransformerFamily
from scenebench.features.encoders.networks import (
    AstFamily,
    ClapFamily,
    NetworkFamily,
    Wav2vec2Family,
    WhisperFamily,
)

FAMILY_CLASSES: dict[str, type[NetworkFamily]] = {
    "ast": AstFamily,
    "whisper": WhisperFamily,
    "wav2vec2": Wav2vec2Family,
    "clap": ClapFamily,
    "convolutional": ConvolutionalFamily,
    "vision_transformer": VisionTransformerFamily,
}
# Saved models of format 1 store AST's weights under in-memory names.
AST_PUBLISHED_NAMES = {
    r"^layers\.": "encoder.layer.",
    "q_proj": "attention.query",
    "k_proj": "attention.key",
    "v_proj": "attention.value",
    "o_proj": "output.dense",
    r"mlp\.fc1": "intermediate.dense",
    r"mlp\.fc2": "output.dense",
}


def fetch_pretrained(model: str, revision: str | None) -> NamedArrays:
    """Return the settings, and the weights that the encoder uses, from a directory or the hub."""
    config, preprocessing = files.read_settings(files.fetch_definition_file(model, revision)), {}
    family_class = FAMILY_CLASSES[get_family_name(config, model)]
    if family_class.extractor_class:
        filenames = "preprocessor_config.json", "processor_config.json"
        preprocessing = files.read_settings(files.fetch_file(model, revision, *filenames))
        preprocessing = preprocessing.get("feature_extractor", preprocessing)
    weights = _read_weights(model, revision, family_class.weight_prefix)
    _, unused_names = _instantiate_network(family_class(config, preprocessing), weights, model)
    settings = np.frombuffer(json.dumps([config, preprocessing]).encode(), np.uint8)
    used_weights = {name: weights[name] for name in sorted(weights.keys() - unused_names)}
    return used_weights | {CONFIG_KEY: settings}


def export_weights(network: Any, family: NetworkFamily) -> NamedArrays:
    """Return a fine-tuned network's weights. `save_pretrained` restores their published names."""
    with tempfile.TemporaryDirectory() as directory:
        network.save_pretrained(directory)
        weights = _read_weights(directory, None, family.weight_prefix)
        return {name: array.copy() for name, array in weights.items()}


def _read_weights(model: str, revision: str | None, prefix: str) -> NamedArrays:
    return {
        re.sub(f"^{prefix}", "", name): array
        for path in files.fetch_weight_files(model, revision)
        for name, array in _read_safetensors(path).items()
    }


def _read_safetensors(path: Path) -> NamedArrays:
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise InputError(f"The encoder's file {path} is damaged: {error}") from None
    return {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        for name, tensor in tensors.items()
    }


def load_family(arrays: NamedArrays, foreground: bool = False) -> NetworkFamily:
    config, preprocessing = json.loads(arrays[CONFIG_KEY].tobytes())
    family = FAMILY_CLASSES[get_family_name(config, "The saved encoder")](config, preprocessing)
    family.foreground = foreground
    return family


def load_network(arrays: NamedArrays, family: NetworkFamily) -> Any:
    weights = {name: array for name, array in arrays.items() if name != CONFIG_KEY}
    if isinstance(family, AstFamily):
        for pattern, replacement in AST_PUBLISHED_NAMES.items():
            weights = {re.sub(pattern, replacement, name): array for name, array in weights.items()}
    return _instantiate_network(family, weights, "The saved encoder")[0]


def _instantiate_network(
    family: NetworkFamily, weights: NamedArrays, model: str
) -> tuple[Any, set[str]]:
    """Return the network in evaluation mode, and the names of the weights that it ignores."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    network, loading_info = family.network_class.from_pretrained(
        None,
        config=family.config,
        state_dict={name: torch.tensor(array) for name, array in weights.items()},
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    # transformers initialises any missing weight at random, so check that there are none.
    names = {*loading_info["missing_keys"], *(name for name, *_ in loading_info["mismatched_keys"])}
    if missing := sorted(name for name in names if not re.search(family.optional_weights, name)):
        raise InputError(
            f"{model} does not hold the weights that its config.json describes: {len(missing)} are"
            f" missing or have another shape ({format_truncated_list(missing, 3)}). Use the"
            " published files, or write the network with `save_pretrained`."
        )
    return network.eval(), set(loading_info["unexpected_keys"])
