"""Compiling, quantizing and exporting a model, and advice on it."""

import inspect
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from edgewise import _core
from edgewise._session import Feeds, Shapes, StrPath

OpenShapes = Mapping[str, Sequence[int | range | None]]
Layouts = Mapping[str, Literal["nchw", "nhwc"]]


def compile(
    model: StrPath,
    output: StrPath,
    shapes: OpenShapes | Sequence[Shapes] | None = None,
    *,
    device: str | None = None,
    tune: bool = False,
    tune_seconds: float = 60,
    tune_cache: StrPath | None = None,
    profile: StrPath | None = None,
    input_layouts: Layouts | None = None,
    output_layouts: Layouts | None = None,
    as_written: bool = False,
    cpus: Sequence[str] | None = None,
    runtimes: Sequence[str] | None = None,
    gpu: str | None = None,
    soc: str | None = None,
    extra_outputs: Sequence[str] | None = None,
    memory_limit: int | None = None,
    precision: Literal["float32", "float16", "bfloat16", "fast"] | None = None,
    prefer: Literal["speed", "size"] = "speed",
    resize: int | tuple[int, int] | None = None,
    crop: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    channel_order: Literal["rgb", "bgr"] | None = None,
    letterbox: Literal["off", "center", "top-left"] | None = None,
    letterbox_fill: int | None = None,
    pixel_range: Literal[1, 255] | None = None,
) -> None:
    """Compile an .onnx model or a language model's folder, or replan an .ewm.

    The output appears whole or not at all.

    The arguments from `resize` on are stored, and apply wherever the container is given an image:
    resize, centre crop or letterbox, then (pixel - mean) / std.

    Args:
        model: The file to read.
        output: The container to write. It may not be a file that is read, nor have the extension
            of another format, such as .dlc or .onnx.
        shapes: Fixes dynamic input dimensions, by input name. The container runs any size along
            those that stay open: `range(1, 513)` bounds one, and None leaves it unbounded. A list
            of dicts of numbers gets a plan for each, with shared weights, and the container plans
            any other shape on first use.
        device: Plans for "ssh://[USER@]HOST[:PORT]" or "adb://[SERIAL]", and tunes there, in place
            of this machine.
        tune: Chooses kernels by timing them on this machine. Ctrl-C stops it.
        tune_seconds: The most time to tune for.
        tune_cache: The file that keeps timings for the next compile. The default is in the folder
            "edgewise" of the user's cache folder.
        profile: A profile, or a folder of results. Plans from its step times, and for its most
            used input shapes where `shapes` leaves them open.
        input_layouts: "nhwc" takes the named input with the model's axis 1 moved to the end.
            `shapes` stays in the model's own order.
        output_layouts: The same for outputs.
        as_written: Keeps the model as it is: nothing is fused, and each transpose is a copy.
        cpus: Instruction sets to store a plan for: "avx512", "avx2", "neon" or "portable". The
            default is the one that EDGEWISE_CPU names, or else this machine's best.
        runtimes: As for a Session. The list becomes the container's own, and each runtime in it
            gets a plan to fall back to.
        gpu: The family to plan for: "adreno", "mali" or "generic". The default is this machine's.
        soc: The Snapdragon to plan "dsp" for, such as "sm8650".
        extra_outputs: Tensors of the model to give as outputs, after its own.
        memory_limit: The most bytes of working memory on one thread.
        precision: As for a Session. It becomes the container's own.
        prefer: "size" leaves out algorithms that need a second copy of their weights.
        resize: The length of the shorter side, or an exact (width, height).
        crop: The side of a square, or (width, height).
        mean: One value, or one for each channel in the model's order.
        std: As `mean`.
        channel_order: The order that the model expects; "rgb" by default.
        letterbox: Fits the whole image into the input at this place, without stretching it.
        letterbox_fill: The grey around it; 114 by default.
        pixel_range: The value of white. It is 1, unless a mean is above 1 or a std above 10.

    Raises:
        InputError: If an argument is wrong, or a file is missing.
        InvalidModelError: If the model is damaged.
        UnsupportedError: If the model is valid, but Edgewise cannot run it.
    """
    _core.compile(locals())


def quantize(
    model: StrPath,
    output: StrPath,
    samples: Iterable[Feeds] | Iterable[str] | None = None,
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
    letterbox: Literal["off", "center", "top-left"] | None = None,
    letterbox_fill: int | None = None,
    pixel_range: Literal[1, 255] | None = None,
) -> dict[str, Any]:
    """Quantize a float .onnx or .ewm model. The output appears whole or not at all.

    The result is checked against the float model on samples that are held out from calibration.
    Layers that would ruin it get more bits, and if that cannot save it, nothing is written.

    The arguments from `prefer` on are those of `compile`, and are stored in an .ewm output. They
    apply to samples that are Pillow images, and do not change arrays.

    For the folder of a language model, only `samples` and `weight_bits` apply. The samples are
    then texts, or None to round each weight to its nearest level. The output is a container, and
    the report has `bits_per_weight`, `layers`, `float_perplexity`, `quality` and `nearest_quality`.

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
        shapes: Fixes dynamic input dimensions. The others stay open, except for "htp".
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
        InputError: If a sample or an argument is wrong, or there are too few samples.
        InvalidModelError: If the model is damaged.
        UnsupportedError: If Edgewise cannot run the model, or quantizing would ruin it.
    """
    arguments = dict(locals())
    write = _core.quantize
    if _core.is_language_model(model):
        for name, parameter in inspect.signature(quantize).parameters.items():
            applies = name in ("model", "output", "samples", "weight_bits")
            if not applies and arguments[name] != parameter.default:
                raise _core.InputError(f"{name} is not for a language model")
        write = _core.quantize_decoder
    report: dict[str, Any] = json.loads(write(arguments))
    return report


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
    context: int | None = None,
    prefill_tokens: int | None = None,
) -> dict[str, Any]:
    """Rewrite an .onnx or .ewm model for Qualcomm's HTP or Apple's Neural Engine.

    The arguments from `soc` to `profiles` are for "htp", those from `prefer` to `packages` for
    "ane", and the last two for the folder of a language model. That becomes two models beside
    `output`, with ".prefill" and ".decode" before its extension.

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
        context: The tokens that the cache holds; 512 by default.
        prefill_tokens: The tokens that the prefill graph takes at once; 64 by default.

    Returns:
        The report: `chosen`, `chosen_by`, `files` and `variants`, as `edgewise export --json`
        prints them.

    Raises:
        InputError: If an argument is wrong, or a file is missing.
        InvalidModelError: If the model is damaged.
        UnsupportedError: If the target cannot run some node.
    """
    report: dict[str, Any] = json.loads(_core.export(locals()))
    return report


def advise(
    model: StrPath,
    target: Literal["cpu", "gpu", "htp", "ane"] = "cpu",
    *,
    shapes: Shapes | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Say what a model will do badly on a target. It needs no device, and times nothing.

    Args:
        model: An .onnx model or an .ewm container.
        target: Where it is to run. "htp" is Qualcomm's NPU, and "ane" Apple's.
        shapes: Fixes dynamic input dimensions, by input name.
        device: An instruction set for "cpu", a family of GPUs for "gpu", or a Snapdragon for "htp".

    Returns:
        What `edgewise advise --json` prints. Its `findings` start with the gravest, and each has
        `kind`, `effect`, `cost_ms`, `nodes`, `reason`, `source`, `cure` and `remedy`.

    Raises:
        InputError: If an argument is wrong.
        InvalidModelError: If the model is damaged. An unknown operator is a finding instead.
    """
    advice: dict[str, Any] = json.loads(_core.advise(locals()))
    return advice
