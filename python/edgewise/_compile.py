"""Compiling a model into a container."""

from collections.abc import Sequence
from typing import Literal

from edgewise import _core
from edgewise._types import Layouts, Shapes, StrPath


def compile(
    model: StrPath,
    output: StrPath,
    shapes: Shapes | Sequence[Shapes] | None = None,
    *,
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
    prefer: Literal["speed", "size"] = "speed",
    resize: int | tuple[int, int] | None = None,
    crop: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    channel_order: Literal["rgb", "bgr"] | None = None,
) -> None:
    """Compile an .onnx model, or replan an .ewm. The output appears whole or not at all.

    The arguments from `resize` on are stored for `edgewise run`, which applies them to photos:
    resize, centre crop, then (pixel / 255 - mean) / std.

    Args:
        model: The file to read.
        output: The container to write. It may not be a file that is read, nor have the extension
            of another format, such as .dlc or .onnx.
        shapes: Fixes dynamic input dimensions, by input name. A list of such dicts gets a plan
            for each, with shared weights, and the container plans any other shape on first use.
        tune: Chooses kernels by timing them on this machine. Ctrl-C stops it.
        tune_seconds: The most time to tune for.
        tune_cache: The file that keeps timings for the next compile. The default is in the folder
            "edgewise" of the user's cache folder.
        profile: A profile, or a folder of results. Plans from its step times, and for its most
            used input shapes where `shapes` leaves them open.
        input_layouts: "nhwc" takes the named input with the model's axis 1 moved to the end.
            `shapes` stays in the model's own order.
        output_layouts: The same for outputs.
        as_written: Keeps the model's spelling: nothing is fused, and each transpose is a copy.
        cpus: Instruction sets to store a plan for: "avx512", "avx2", "neon" or "portable". The
            default is the one that EDGEWISE_CPU names, or else this machine's best.
        runtimes: As for a Session. The list becomes the container's own, and each runtime in it
            gets a plan to fall back to.
        gpu: The family to plan for: "adreno", "mali" or "generic". The default is this machine's.
        soc: The Snapdragon to plan "dsp" for, such as "sm8650".
        extra_outputs: Tensors of the model to give as outputs, after its own.
        memory_limit: The most bytes of working memory on one thread.
        prefer: "size" leaves out algorithms that store a second, larger copy of their weights.
        resize: The length of the shorter side, or an exact (width, height).
        crop: The side of a square, or (width, height).
        mean: One value, or one for each channel in the model's order.
        std: As `mean`.
        channel_order: The order that the model expects; "rgb" by default.

    Raises:
        Error: If the model or an argument is bad or unsupported.
    """
    _core.compile(
        model,
        output,
        shapes=shapes,
        tune=tune,
        tune_seconds=tune_seconds,
        tune_cache=tune_cache,
        profile=profile,
        input_layouts=input_layouts,
        output_layouts=output_layouts,
        as_written=as_written,
        cpus=cpus,
        runtimes=runtimes,
        gpu=gpu,
        soc=soc,
        extra_outputs=extra_outputs,
        memory_limit=memory_limit,
        prefer=prefer,
        resize=resize,
        crop=crop,
        mean=mean,
        std=std,
        channel_order=channel_order,
    )
