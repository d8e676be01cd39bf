"""A user's own network, which maps (clips, frames, feature_dim) to (clips, classes) logits."""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from scenebench.base import imports
from scenebench.base.component import Cost
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import validate_settings
from scenebench.features.contract import Feature
from scenebench.features.samples import WaveformFeature
from scenebench.models.contract import FitResult, ProblemSize, TrainingTask
from scenebench.models.networks.clip_network import ClipNetwork

if TYPE_CHECKING:
    from torch import nn

TRAINING_SETTINGS = {*ClipNetwork.model_fields, "standardise"}


class CustomNetwork(ClipNetwork):
    """Instantiates the class at `import_path` with `(feature_dim, class_count, **params)`."""

    kind = "module"
    import_path: str
    params: dict[str, Any]
    standardise: bool = True

    @classmethod
    def from_import_path(
        cls, import_path: str, settings: Mapping[str, Any], config_path: str
    ) -> Self:
        """Split `settings` into training settings and arguments of the user's class."""
        training = {key: value for key, value in settings.items() if key in TRAINING_SETTINGS}
        arguments = {key: value for key, value in settings.items() if key not in training}
        params = imports.validate_arguments(import_path, arguments, config_path, positional_count=2)
        fields = {**training, "import_path": import_path, "params": params}
        return validate_settings(cls, fields, config_path)

    @property
    def standardises(self) -> bool:
        return self.standardise

    def adapt_to_feature(self, feature: Feature) -> tuple[Self, Feature]:
        """Raw samples are not standardised, unless the config sets `standardise`."""
        if isinstance(feature, WaveformFeature) and "standardise" not in self.model_fields_set:
            return self.model_copy(update={"standardise": False}), feature
        return self, feature

    def build(self, feature_dim: int, class_count: int) -> "nn.Module":
        return imports.import_callable(self.import_path)(feature_dim, class_count, **self.params)

    def fit(self, task: TrainingTask) -> FitResult:
        self._check_output_shape(task.shape)
        return super().fit(task)

    def _check_output_shape(self, shape: ProblemSize) -> None:
        import torch

        clips = torch.zeros(2, self.crop_frames or shape.frame_count, shape.feature_dim)
        with torch.no_grad():
            output = self.build(shape.feature_dim, shape.class_count).eval()(clips)
        if (output_shape := tuple(getattr(output, "shape", ()))) != (2, shape.class_count):
            forward = inspect.unwrap(imports.import_callable(self.import_path).forward).__code__
            raise InputError(
                f"{self.import_path} must give (clips, classes) logits, but for 2 clips and"
                f" {shape.class_count} classes it gave {output_shape or type(output).__name__}. See"
                f" {forward.co_filename}, line {forward.co_firstlineno}."
            )

    @unkeyed
    def describe_layers(self) -> str:
        inputs = "" if self.standardise else " on inputs that were not standardised"
        return f"the network {imports.format_call(self.import_path, self.params)}{inputs}"

    @unkeyed
    def estimate_frame_cost(self, feature_dim: int) -> Cost:
        """A raw sample costs far less than a frame of a spectrogram."""
        return Cost(1e-7, 3e-4) if feature_dim == 1 else super().estimate_frame_cost(feature_dim)
