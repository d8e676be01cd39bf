"""What a saved model records about its training."""

from pydantic import ConfigDict, Field

from scenebench.base.settings import Settings


class Provenance(Settings):
    """The aliases are the stored names."""

    model_config = ConfigDict(populate_by_name=True)

    system: str = Field(default="", alias="system")
    study: str = Field(default="", alias="study")
    dataset: str = Field(default="", alias="dataset")
    is_synthetic: bool = Field(default=False, alias="is_synthetic")
    is_leaky: bool = Field(default=False, alias="is_leaky")
    is_timed: bool = Field(default=False, alias="is_timed")  # trained on timed annotations
    aggregate_by: str | None = Field(default=None, alias="aggregate_by")
