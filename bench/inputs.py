"""Inputs for the models that are raced."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from photos import IMAGENET, photo
from suite import Model

#: Integer inputs by name. Any other is 1.
INTEGERS = {"sr": 16000}


def noisy_page(shape: list[int], seed: int) -> NDArray[Any]:
    """Lines of print under noise, as a normalized NCHW photo. In noise alone a text detector finds
    nothing, and an output of zeros would check nothing."""
    height, width = shape[-2:]
    page = Image.new("L", (width, height), "white")
    text = "The quick brown fox jumps\nover the lazy dog.\n" * 4
    ImageDraw.Draw(page).multiline_text((8, 8), text, "black", font_size=24, spacing=16)
    noise = np.random.default_rng(seed).standard_normal(shape)
    return np.asarray(np.asarray(page) / 85 - 2 + 0.2 * noise)


def noisy_tone(shape: list[int], seed: int) -> NDArray[Any]:
    tone = np.sin(np.arange(np.prod(shape)) / 8).reshape(shape)
    return 0.4 * tone + 0.1 * np.random.default_rng(seed).standard_normal(shape)


def declared_inputs(model: Model) -> dict[str, tuple[np.dtype[Any], list[int]]]:
    """The type and shape of each input. A dynamic size is below 1."""
    graph = onnx.load(model.path, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    return {
        each.name: (
            onnx.helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type),
            [dim.dim_value for dim in each.type.tensor_type.shape.dim],
        )
        for each in graph.input
        if each.name not in weights
    }


def with_fixed_shapes(model: Model) -> Model:
    """Dynamic sizes that the model's `shapes` leaves open become 1."""
    ones = {
        name: [max(size, 1) for size in shape]
        for name, (_, shape) in declared_inputs(model).items()
        if min(shape, default=1) < 1
    }
    return replace(model, shapes=ones | model.shapes)


def normalization(model: Model) -> dict[str, list[float]]:
    """What export_pretrained.py noted in the file, or else ImageNet's."""
    notes = onnx.load(model.path, load_external_data=False).metadata_props
    return IMAGENET | {each.key: json.loads(each.value) for each in notes if each.key in IMAGENET}


def make_inputs(model: Model, seed: int = 0) -> dict[str, Any]:
    """A photo for a classifier that we exported, and made-up signals for any other model."""
    inputs = {}
    for name, (dtype, declared) in declared_inputs(model).items():
        shape = model.shapes.get(name, declared)
        if model.exporter and len(shape) == 4:
            inputs[name] = photo(seed, shape, **normalization(model)).astype(dtype)
        elif dtype.kind == "f":
            signal = noisy_page if len(shape) == 4 else noisy_tone
            inputs[name] = np.asarray(signal(shape, seed), dtype)
        else:
            inputs[name] = np.full(shape, INTEGERS.get(name, 1), dtype)
    return inputs


def is_quantized(model: Model) -> bool:
    graph = onnx.load(model.path, load_external_data=False).graph
    return any("QuantizeLinear" in node.op_type for node in graph.node)
