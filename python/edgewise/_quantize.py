"""Quantizing a float model."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from numpy.typing import NDArray

from edgewise import _core
from edgewise._types import Shapes, StrPath


def quantize(
    model: StrPath,
    output: StrPath,
    samples: Iterable[Mapping[str, NDArray[Any]]],
    method: Literal["minmax", "percentile", "entropy", "enhanced"] = "enhanced",
    target: Literal["htp"] | None = None,
    *,
    shapes: Shapes | None = None,
    percentile: float = 99.99,
    activation_bits: Literal[8, 16] = 8,
    weight_bits: Literal[4, 8] = 8,
    error_budget: float | None = None,
    overrides: StrPath | None = None,
    encodings_in: StrPath | None = None,
    encodings_out: StrPath | None = None,
    equalize: bool = True,
    smooth: bool = True,
    compensate_rounding: bool = True,
    correct_bias: bool = True,
    html: StrPath | None = None,
    prefer: Literal["speed", "size"] = "speed",
    resize: int | tuple[int, int] | None = None,
    crop: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    channel_order: Literal["rgb", "bgr"] | None = None,
) -> dict[str, Any]:
    """Quantize a float .onnx or .ewm model. The output appears whole or not at all.

    The result is checked against the float model on samples that are held out from calibration.
    Layers that would ruin it get more bits, and if that cannot save it, nothing is written.

    The arguments from `prefer` on are those of `compile`, and are stored in an .ewm output. They
    do not change the samples.

    Args:
        model: The file to read.
        output: A container if its name ends in .ewm, and otherwise a QDQ ONNX model.
        samples: Inputs as `Session.run` takes them. They are read once, one at a time, so a
            generator will do. Errors count them from 1. At least four must differ and not be
            blank, and about a hundred is best.
        method: How the range of each activation is chosen. "enhanced" has the least rounding plus
            clipping error.
        target: None suits the CPU. "htp" follows the rules of Qualcomm's NPU, and writes the
            scales beside an ONNX output, as NAME.encodings.json.
        shapes: Fixes dynamic input dimensions. Those left open follow the first sample.
        percentile: The share of values, in percent, that the method "percentile" keeps.
        activation_bits: Of each layer's input, unless it is given more.
        weight_bits: Of each layer's weights, unless they are given more.
        error_budget: The most RMS error that the outputs may have, as a share of their RMS. The
            cheapest set of layers that meets it gets more bits. Without a budget, layers get more
            bits where that is cheap, or where they would ruin the model.
        overrides: A JSON file that sets the bits of layers.
        encodings_in: An AIMET or QAIRT encodings file whose scales replace the calibrated ones.
        encodings_out: Where to write the scales, in that format.
        equalize: Evens out the ranges of the channels between convolutions.
        smooth: Moves outlier channels from a normalization's output into the next weights.
        compensate_rounding: Makes up for each weight's rounding in the weights rounded after it.
        correct_bias: Takes the mean error of each output channel out of its bias.
        html: Where to write the report as a page.

    Returns:
        The report: `samples`, `held_out_samples`, `output_sqnr_db`, `macs`, `int8_mac_share`,
        `inputs`, `outputs` and `layers`, as `edgewise quantize --json` prints them.

    Raises:
        Error: If the model, a sample or an argument is bad or unsupported, if there are too few
            samples, or if quantizing would ruin the model.
    """
    text = _core.quantize(
        model,
        output,
        samples,
        method=method,
        target=target,
        shapes=shapes,
        percentile=percentile,
        activation_bits=activation_bits,
        weight_bits=weight_bits,
        error_budget=error_budget,
        overrides=overrides,
        encodings_in=encodings_in,
        encodings_out=encodings_out,
        equalize=equalize,
        smooth=smooth,
        compensate_rounding=compensate_rounding,
        correct_bias=correct_bias,
        html=html,
        prefer=prefer,
        resize=resize,
        crop=crop,
        mean=mean,
        std=std,
        channel_order=channel_order,
    )
    report: dict[str, Any] = json.loads(text)
    return report
