"""Models map frames to class scores. Each is a module with a `Model` subclass, listed here."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from scenebench.base import imports
from scenebench.base.component import deserialize_component, import_component_class
from scenebench.base.errors import InputError, format_unknown_name
from scenebench.base.settings import validate_settings
from scenebench.models.contract import Model

# Kinds of model. They appear in configs and saved models, and name the modules.
MODELS = [
    "gmm",
    "dnn",
    "fnn",
    "cnn",
    "crnn",
    "compact",
    "logistic",
    "svm",
    "forest",
    "ridge",
    "finetune",
    "frame_cnn",
    "frame_crnn",
    "frame_head",
]
# The kinds that wrap a user's class, each with the method that identifies such a class.
WRAPPER_METHODS = {"estimator": "predict", "module": "state_dict"}

AnyModel = Annotated[
    Model,
    PlainValidator(lambda dump: deserialize_component(__name__, [*MODELS, *WRAPPER_METHODS], dump)),
    PlainSerializer(Model.serialize),
]


def resolve_model(name: str, settings: Mapping[str, Any], config_path: str) -> Model:
    """Validate the `settings`, found at `config_path`, of a built-in model or an import path."""
    if name in MODELS:
        return validate_settings(import_component_class(__name__, name), settings, config_path)
    if not imports.is_import_path(name):
        raise InputError(
            f"{config_path}: {format_unknown_name('model', name, [*MODELS, 'imported', 'fusion'])}"
        )
    for kind, method in reversed(WRAPPER_METHODS.items()):
        if hasattr(imports.import_callable(name), method):
            return import_component_class(__name__, kind).from_import_path(
                name, settings, config_path
            )
    raise InputError(
        f"{config_path}: {name} is neither a scikit-learn classifier nor a torch.nn.Module"
    )
