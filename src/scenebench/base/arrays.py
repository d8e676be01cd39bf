"""The cache's file format: NumPy's .npz, with non-array values as JSON and no pickles."""

import json
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Self

import numpy as np
from numpy.lib.npyio import NpzFile
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

JSON_SUFFIX = ".json"

NamedArrays = dict[str, np.ndarray]


def save_npz(destination: Path | BinaryIO, /, **values: Any) -> None:
    """Write arrays and JSON-compatible values to one .npz file."""
    if isinstance(destination, Path):
        with destination.open("wb") as file:
            return save_npz(file, **values)
    arrays: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            arrays[name] = value
        else:
            arrays[name + JSON_SUFFIX] = np.frombuffer(json.dumps(value).encode(), np.uint8)
    np.savez(destination, allow_pickle=False, **arrays)


def load_npz(path: str | Path, *names: str) -> dict[str, Any]:
    """Read the values in `names`, or all values if no name is given."""
    with open(path, "rb") as file, NpzFile(file) as archive:
        return {
            key.removesuffix(JSON_SUFFIX): json.loads(archive[key].tobytes())
            if key.endswith(JSON_SUFFIX)
            else archive[key]
            for key in archive.files
            if not names or key.removesuffix(JSON_SUFFIX) in names
        }


def _serialize_array(array: np.ndarray, info: Any) -> str:
    """Move `array` into the serialization context, and return its key there."""
    key = f"array{len(info.context)}"
    info.context[key] = array
    return key


def _deserialize_array(value: Any, info: Any) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else info.context[value]


Array = Annotated[np.ndarray, PlainValidator(_deserialize_array), PlainSerializer(_serialize_array)]


class SerializableRecord(BaseModel):
    """A frozen, typed record that can be saved as .npz, with `Array` fields at any depth."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")

    def save(self, path: Path) -> None:
        arrays: NamedArrays = {}
        fields = self.model_dump(mode="json", context=arrays)
        save_npz(path, fields=fields, **arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        contents = load_npz(path)
        return cls.model_validate(contents["fields"], context=contents)
