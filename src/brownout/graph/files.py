"""ONNX files: bounded, whole and valid before anything is read from them."""

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper

from brownout.errors import InputError
from brownout.files import StrPath, checked_input
from brownout.units import format_quantity

MAX_MODEL_BYTES = 64_000_000
"""The most for a model and its external weights together. The chip's flash holds 1 MB."""


def one_line(error: Exception) -> str:
    """Return a library's message, which may quote the file, as a short line of plain text."""
    text = " ".join(str(error).split()).rstrip(".")[:400]
    return "".join(c if c.isprintable() else "?" for c in text)


def load_model(path: StrPath) -> onnx.ModelProto:
    """Read an ONNX file, and the weights that it keeps in other files of its own folder."""
    file = checked_input(path, "model", MAX_MODEL_BYTES)
    content = file.read_bytes()
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output or not model.opset_import:
        raise InputError(
            f"{file} is not an ONNX model, or is cut short. Export the network as ONNX again."
        )
    size_bytes = len(content)
    for tensor in _tensors(model.graph):
        if not external_data_helper.uses_external_data(tensor):
            continue
        try:
            place = external_data_helper.ExternalDataInfo(tensor)
            weights = file.parent / place.location
            if not weights.resolve().is_relative_to(file.parent.resolve()):
                raise ValueError(f"{place.location!r} is outside the model's folder")
            size_bytes += weights.stat().st_size if place.length is None else place.length
            if size_bytes > MAX_MODEL_BYTES:
                raise ValueError(f"the limit is {format_quantity(MAX_MODEL_BYTES, 'B')} in all")
            external_data_helper.load_external_data_for_tensor(tensor, str(file.parent))
        except (OSError, ValueError, TypeError, onnx.checker.ValidationError) as error:
            raise InputError(
                f"{file} keeps its weights in a second file, which cannot be read: "
                f"{one_line(error)}. Keep the two files side by side."
            ) from error
    return model


def _tensors(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    inner = [tensor for a in attributes if a.HasField("g") for tensor in _tensors(a.g)]
    return [*graph.initializer, *(a.t for a in attributes if a.HasField("t")), *inner]


def check_model(model: onnx.ModelProto, file: str) -> None:
    """Refuse a model that breaks the rules of ONNX."""
    if any(map(external_data_helper.uses_external_data, _tensors(model.graph))):
        raise InputError(f"the external weights of {file} are not loaded. Pass the file's path.")
    try:
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        raise InputError(f"{file} is not valid ONNX: {one_line(error)}.") from error
