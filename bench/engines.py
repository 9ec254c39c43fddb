"""The engines that can be raced. To add one, write an `Engine` and list it in `ENGINES`.

Each imports its library only when it is constructed, so that a process holds just one.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]
Runner = Callable[[Tensors], Tensors]


class Engine(Protocol):
    version: str

    def prepare(self, model: Path, shapes: dict[str, list[int]], folder: Path) -> Path:
        """Does what a user would do ahead of time, in `folder`. Returns the file to open."""

    def open(self, file: Path, threads: int) -> Runner: ...

    def describe(self, file: Path) -> dict[str, Any]:
        """Whatever the engine can tell about a prepared file."""


class Edgewise:
    def __init__(self) -> None:
        import edgewise

        self.library = edgewise
        self.version = edgewise.__version__

    def prepare(self, model: Path, shapes: dict[str, list[int]], folder: Path) -> Path:
        self.library.compile(model, folder / "model.ewm", shapes=shapes)
        return folder / "model.ewm"

    def open(self, file: Path, threads: int) -> Runner:
        return self.library.Session(file, threads=threads).run

    def describe(self, file: Path) -> dict[str, Any]:
        plan = self.library.Session(file, threads=1).plan()
        facts = {key: plan[key] for key in ("cpu", "macs", "arena_bytes", "peak_live_bytes")}
        return facts | {"steps": len(plan["steps"]), "file_bytes": file.stat().st_size}


class OnnxRuntime:
    """The CPU provider with its default options, which include all graph optimizations."""

    def __init__(self) -> None:
        import onnxruntime

        onnxruntime.set_default_logger_severity(3)
        self.library = onnxruntime
        self.version = onnxruntime.__version__

    def prepare(self, model: Path, shapes: dict[str, list[int]], folder: Path) -> Path:
        """Fixes dynamic shapes, and unlists weights as inputs: both would block optimizations."""
        import onnx

        proto = onnx.load(model)
        weights = {weight.name for weight in proto.graph.initializer}
        inputs = [each for each in proto.graph.input if each.name not in weights]
        if not shapes and len(inputs) == len(proto.graph.input):
            return model
        for each in inputs:
            dims = each.type.tensor_type.shape.dim
            for axis, size in enumerate(shapes.get(each.name, [])):
                dims[axis].dim_value = size
        del proto.graph.input[:]
        proto.graph.input.extend(inputs)
        proto.ir_version = max(proto.ir_version, 4)  # Before that, weights had to be listed.
        onnx.save(proto, folder / "model.onnx")
        return folder / "model.onnx"

    def open(self, file: Path, threads: int) -> Runner:
        options = self.library.SessionOptions()
        options.intra_op_num_threads = threads
        session = self.library.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))

    def describe(self, file: Path) -> dict[str, Any]:
        return {}


SUBJECT = "edgewise"
#: The peer whose outputs count as right, and against which the bars are set.
BASELINE = "onnxruntime"
ENGINES: dict[str, Callable[[], Engine]] = {SUBJECT: Edgewise, BASELINE: OnnxRuntime}
