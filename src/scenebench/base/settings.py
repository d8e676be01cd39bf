"""The base class of validated settings, and readable messages for validation errors."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from scenebench.base.errors import format_unknown_name, raise_if_errors
from scenebench.base.markers import unkeyed

ItemT = TypeVar("ItemT")
SettingsT = TypeVar("SettingsT", bound="Settings")
OneOrMany = Annotated[
    list[ItemT],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
Count = Annotated[int, Field(ge=1)]
UnitFraction = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,
        defer_build=True,
    )


def validate_settings(schema: type[SettingsT], values: Any, config_path: str = "") -> SettingsT:
    """Validate the `values` at `config_path` (dotted keys), reporting all errors at once."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        messages = [_format_error(schema, details, config_path) for details in error.errors()]
    raise_if_errors("The config is not valid:", messages)
    raise AssertionError("a ValidationError holds at least one error")


@unkeyed
def _format_error(schema: type[Settings], details: Mapping[str, Any], config_path: str) -> str:
    keys = [str(key) for key in details["loc"] if key != "[key]"]
    location = ".".join(filter(None, [config_path, *keys])) or "config"
    if details["type"] == "extra_forbidden":
        for key in keys[:-1]:
            if key in schema.model_fields:
                schema = _find_nested_schema(schema.model_fields[key].annotation) or schema
        names = [field.alias or name for name, field in schema.model_fields.items()]
        return f"{location}: {format_unknown_name('key', keys[-1], names)}"
    if details["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", details["ctx"]["expected"])
        return f"{location}: {format_unknown_name('value', details['input'], choices)}"
    if details["type"] == "missing":
        return f"{location}: this key is required"
    if details["type"] == "value_error":
        return f"{location}: {details['ctx']['error']}"
    return f"{location}: {details['msg'].lower()}, not {details['input']!r}"


@unkeyed
def _find_nested_schema(annotation: Any) -> type[Settings] | None:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return annotation
    return next(filter(None, map(_find_nested_schema, get_args(annotation))), None)
