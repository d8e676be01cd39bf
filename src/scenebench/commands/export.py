"""`scenebench export`: write a saved model as ONNX."""

from pathlib import Path

from scenebench.base.errors import InputError
from scenebench.commands.operating_point import apply_operating_point
from scenebench.serving.export import export_onnx
from scenebench.serving.serialization import load_model


def main(
    model: Path, output: Path | None, trust: list[str], force: bool, **operating_point: list[str]
) -> None:
    if output is None or output.is_dir():
        output = (output or Path()) / f"{model.name}.onnx"
    if output.suffix != ".onnx":
        raise InputError(
            f"The output must be a file ending in .onnx or an existing directory, not {output}."
        )
    classifier = apply_operating_point(load_model(model, trust), operating_point)
    for path in export_onnx(classifier, output, force):
        print(path)
