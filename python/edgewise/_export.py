"""Rewriting a model for an NPU."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from edgewise import _core
from edgewise._types import Shapes, StrPath


def export(
    model: StrPath,
    output: StrPath,
    target: Literal["htp", "ane"],
    *,
    shapes: Shapes | None = None,
    form: Literal["auto", "linear", "conv"] = "auto",
    heads: Literal["auto", "split", "whole"] = "auto",
    variants: bool = False,
    soc: str | None = None,
    pad_channels: bool | None = None,
    compiler: bool | None = None,
    profiles: Sequence[StrPath] | None = None,
    prefer: Literal["speed", "load-time"] = "speed",
    weights: Literal["auto", "fp16", "int8"] = "auto",
    packages: int = 1,
) -> dict[str, Any]:
    """Rewrite an .onnx or .ewm model for Qualcomm's HTP or Apple's Neural Engine.

    The arguments from `soc` to `profiles` are for "htp", and the last three for "ane".

    Args:
        model: The file to read.
        output: An ONNX file for "htp", and a Core ML package for "ane". Other files go beside it.
            It may not be a file that is read, nor have another format's extension, such as .dlc.
        target: The NPU.
        shapes: Fixes dynamic input dimensions. None may be left open.
        form: Of linear layers. "auto" chooses for each region, counting the transposes.
        heads: Whether each head of attention has operators of its own.
        variants: Also writes each alternative that is worth timing on a device.
        soc: "sm8550", "sm8650" (the default) or "sm8750".
        pad_channels: Whether layers get channels of zeros, up to a multiple of 32.
        compiler: Whether Qualcomm's compiler judges the variants, and makes a context binary and
            a .dlc. By default it does if it is installed.
        profiles: A device's profiles of some variants, named as in "model.conv.csv". The fastest
            becomes the output.
        prefer: "load-time" keeps down what makes Apple's compiler slow.
        weights: "auto" keeps the int8 weights of a quantized model, and makes others float16.
        packages: More than one makes packages that run one after the other.

    Returns:
        The report: `chosen`, `chosen_by`, `files` and `variants`, as `edgewise export --json`
        prints them.

    Raises:
        Error: If the model or an argument is bad, or the target cannot run some node.
    """
    text = _core.export(
        model,
        output,
        target=target,
        shapes=shapes,
        form=form,
        heads=heads,
        variants=variants,
        soc=soc,
        pad_channels=pad_channels,
        compiler=compiler,
        profiles=profiles,
        prefer=prefer,
        weights=weights,
        packages=packages,
    )
    report: dict[str, Any] = json.loads(text)
    return report
