"""Locating an encoder's published files, in a local directory or on the Hugging Face hub."""

import difflib
import json
from pathlib import Path
from typing import Any

from scenebench.base.errors import EncoderUnavailableError, InputError
from scenebench.base.markers import unkeyed
from scenebench.features.encoders.presets import ENCODER_PRESETS


def is_encoder_directory(model: str) -> bool:
    return Path(model, "config.json").is_file()


def is_local(model: str) -> bool:
    """Return whether `model` is a path, as opposed to a hub name (owner/name[/file.onnx])."""
    slash_count = model.count("/")
    is_hub_name = slash_count >= 2 if model.endswith(".onnx") else slash_count == 1
    return model.startswith(("/", ".", "~")) or not is_hub_name or Path(model).exists()


def fetch_definition_file(model: str, revision: str | None) -> Path:
    """Fetch the file that defines the architecture: the ONNX file, or else config.json."""
    if not model.endswith(".onnx"):
        return fetch_file(model, revision, "config.json")
    if is_local(model):
        return fetch_file(str(Path(model).parent.expanduser().absolute()), None, Path(model).name)
    owner, repository, filename = model.split("/", 2)
    return fetch_file(f"{owner}/{repository}", revision, filename)


def fetch_file(model: str, revision: str | None, *filenames: str) -> Path:
    """Return the local path of the first of `filenames` that exists, downloading it if needed."""
    for filename in filenames:
        if is_local(model):
            path: Path | None = Path(model, filename).expanduser()
        else:
            path = _download_file(model, revision, filename)
        if path and path.is_file():
            return path
    if filenames[0].endswith(".safetensors"):
        raise EncoderUnavailableError(
            f"The encoder {model} has no {filenames[0]}. Weights in other formats can run code, and"
            " are not read. Set `revision` to one that has safetensors, or choose another encoder."
        )
    raise EncoderUnavailableError(f"The encoder's file {filenames[0]} is not in {model}.")


def _download_file(model: str, revision: str | None, filename: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        return Path(hf_hub_download(model, filename, revision=revision))
    except RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the client's errors have no common base class
        raise EncoderUnavailableError(_format_download_error(model, revision, error)) from None


@unkeyed
def _format_download_error(model: str, revision: str | None, error: BaseException) -> str:
    from huggingface_hub import errors

    # The client reports most HTTP errors as a cache miss, with the HTTP error as its cause.
    if isinstance(error.__cause__, errors.HfHubHTTPError):
        error = error.__cause__
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    known_names = ["/".join(preset["model"].split("/")[:2]) for preset in ENCODER_PRESETS.values()]
    closest = difflib.get_close_matches(model, known_names, n=1, cutoff=0.8)
    hint = f" (did you mean {closest[0]!r}?)" if closest and model not in known_names else ""
    if isinstance(error, errors.GatedRepoError):
        return (
            f"The encoder {model} is gated. Request access at https://huggingface.co/{model},"
            " then run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The encoder {model} has no revision {revision!r}. Correct or remove `revision`."
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            f"The encoder {model} is neither a directory nor a repository on the Hugging Face hub."
            f" Check the name{hint}, or for a private repository run `hf auth login`."
        )
    if status in (401, 403, 404):
        return (
            f"The Hugging Face hub refused the encoder {model} (HTTP {status}). Check the"
            f" name{hint}, your access token, and any proxy or mirror."
        )
    reason = (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
    return (
        f"The encoder {model} could not be downloaded from the Hugging Face hub ({reason})."
        " Run again to retry, or name another encoder or a directory."
    )


def read_settings(path: Path) -> dict[str, Any]:
    """Read one of an encoder's JSON files."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise InputError(f"The encoder's file {path} is damaged: {error}") from None


def fetch_weight_files(model: str, revision: str | None) -> list[Path]:
    """Return the safetensors file, or all shards of a sharded checkpoint."""
    path = fetch_file(model, revision, "model.safetensors", "model.safetensors.index.json")
    if path.suffix != ".json":
        return [path]
    shard_names = sorted(set(read_settings(path)["weight_map"].values()))
    return [fetch_file(model, revision, name) for name in shard_names]
