"""Checking a model against a reference, and both against the truth."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from edgewise import _core
from edgewise._session import Feeds, Shapes, StrPath

DetectorForm = Literal[
    "auto", "yolov5", "yolov8", "rows", "scores", "lists", "tensorflow", "fastestdet"
]


def evaluate(
    reference: StrPath,
    other: StrPath,
    samples: Iterable[Feeds],
    truth: StrPath | Sequence[int] | NDArray[np.integer[Any]] | None = None,
    *,
    names: Sequence[StrPath] | None = None,
    html: StrPath | None = None,
    layers: bool = False,
    class_output: str | None = None,
    label_offset: int | None = None,
    detector: DetectorForm | None = None,
    categories: Literal["ids", "order", "coco80", "coco91"] | None = None,
    min_score: float = 0.001,
    nms_iou: float = 0.65,
    shapes: Shapes | None = None,
    threads: int | None = None,
    extra_outputs: Sequence[str] | None = None,
    seed: int = 0,
    runtimes: Sequence[str] | None = None,
    precision: Literal["float32", "float16", "bfloat16", "fast"] | None = None,
    gpu_precision: Literal["auto", "float32", "float16"] = "auto",
    cpu: str | None = None,
    device: str | None = None,
    resize: int | tuple[int, int] | None = None,
    crop: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    channel_order: Literal["rgb", "bgr"] | None = None,
    letterbox: Literal["off", "center", "top-left"] | None = None,
    letterbox_fill: int | None = None,
    pixel_range: Literal[1, 255] | None = None,
) -> dict[str, Any]:
    """Run two models on the same samples, and say how far the other is from the reference.

    The arguments from `shapes` to `device` are those of a Session, and the last five of them apply
    only to `other`. Those from `resize` on are those of `compile`. They apply to Pillow images, and
    tell where a detector's boxes lie. A model that stores none takes those of the other.

    Args:
        reference: An .onnx model or an .ewm container, such as the float model.
        other: The model to check. It may be the same file, with another precision or runtime.
        samples: Inputs as `Session.run` takes them. They are read once, one at a time.
        truth: The class of each sample in order, a text file of file names and classes, or COCO's
            JSON of boxes.
        names: The file that each sample was made from, by which it is found in `truth`. A Pillow
            image knows its own, until it is converted or resized.
        html: Where to write a page with the worst samples and the layers.
        layers: Finds the layers where the error enters, as `html` does too.
        class_output: The output that scores the classes, if several could.
        label_offset: What to add to a model's class to get the truth's.
        detector: The form of a detector's outputs. It has boxes compared even without a truth.
        categories: How a detector's classes stand for the truth's categories. This and
            `label_offset` default to what fits the truth best.
        min_score: Weaker boxes are dropped.
        nms_iou: Of two boxes of one class that overlap by more, the weaker is dropped.

    Returns:
        What `edgewise evaluate --json` prints: `samples`, and `outputs`, which has `sqnr_db`,
        `cosine`, `max_error` and more under each name; then `top1_agreement`, `top1_accuracy`,
        `box_agreement` and `detection`, which are None where they do not apply; and
        `worst_samples`, `layers` and `notices`.

    Raises:
        InputError: If a sample, the truth or an argument is wrong, or they do not fit each other.
        InvalidModelError: If a model is damaged.
        UnsupportedError: If Edgewise cannot run a model.
    """
    report: dict[str, Any] = json.loads(_core.evaluate(locals()))
    return report
