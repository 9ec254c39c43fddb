"""Edgewise's time for each image, as the batch grows."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from engines import SUBJECT
from entries import Entry, Options
from inputs import make_inputs
from measure import Heat, relative_error
from results import BATCH, Result
from suite import Model
from worker import EngineError, Worker

#: Networks whose TorchScript exports have the batch size in no constant.
MODELS = ("mobilenet_v2", "squeezenet1_1", "resnet18")
SIZES = {f"batch {size}": size for size in (1, 10, 100)}
MOST_TURNS = 6  # A turn of the largest batch takes seconds.


def free_batch(model: Model, folder: Path) -> Model:
    proto = onnx.load(model.path)
    for tensor in (*proto.graph.input, *proto.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    del proto.graph.value_info[:]
    onnx.save(proto, folder / "model.onnx")
    return replace(model, path=folder / "model.onnx")


def prepare(model: Model, image: dict[str, Any], size: int, folder: Path) -> Entry:
    file, inputs = folder / f"{size}.ewm", folder / f"{size}.npz"
    batch: dict[str, Any] = {name: np.repeat(x, size, axis=0) for name, x in image.items()}
    np.savez(inputs, **batch)
    shapes = {name: x.shape for name, x in batch.items()}
    with Worker(SUBJECT) as worker:
        facts = worker.call("compile", model.path, file, {"shapes": shapes})
    return Entry(SUBJECT, file, inputs, facts)


def race_batches(model: Model, options: Options) -> list[Result]:
    """The entries are the batch sizes, and their latency is that of one image. Every image is the
    same, and must give what it gives alone."""
    image = make_inputs(model)
    try:
        with tempfile.TemporaryDirectory(dir=options.scratch) as name:
            folder = Path(name)
            free = free_batch(model, folder)
            entries = {title: prepare(free, image, size, folder) for title, size in SIZES.items()}
            heat = Heat(entries, options.threads, min(options.effort.turns, MOST_TURNS))
        if heat.failures:
            raise EngineError(next(iter(heat.failures.values())))
    except EngineError as error:
        return [Result(BATCH, model, count, failure=str(error)) for count in options.threads]

    results = {count: Result(BATCH, model, count) for count in options.threads}
    for (title, count), figures in heat.figures.items():
        alone = heat.outputs["batch 1", count]
        expected = {name: np.repeat(y, SIZES[title], axis=0) for name, y in alone.items()}
        figures.error = relative_error(heat.outputs[title, count], expected)
        figures.latency_ms /= SIZES[title]
        results[count].engines[title] = figures
    return list(results.values())


def growth(result: Result) -> float:
    """The time for an image in the worst larger batch, over that of an image alone."""
    alone, *batched = (figures.latency_ms for figures in result.engines.values())
    return max(batched) / alone
