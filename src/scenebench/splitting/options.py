"""The config keys that decide how the data is split."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from scenebench.base.settings import Settings

DEFAULT_FOLD_COUNT = 5
MAX_FOLD_COUNT = 1000


def _validate_folds(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Report one error, where pydantic would report one per member of the union."""
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(
            f"give a number from 1 to {MAX_FOLD_COUNT}, or `each`, not {value!r}"
        ) from None


FoldCount = Annotated[int, Field(ge=1, le=MAX_FOLD_COUNT)] | Literal["each"]


class SplitOptions(Settings):
    folds: Annotated[FoldCount | None, WrapValidator(_validate_folds)] = None
    test_share: float = Field(default=0.2, gt=0, lt=1)
    split_seed: int = Field(default=0, ge=0, lt=2**32)
    infer_recordings: bool = True
    allow_leaks: bool = False
