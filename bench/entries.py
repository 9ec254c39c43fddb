"""What each entry of a race does ahead of time, and the file that it then runs."""

import sys
from dataclasses import dataclass
from filecmp import cmp
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import converters
from cache import Step, converted, files_of
from engines import BASELINE, EXACT, OPENVINO, OPENVINO_DEFAULT, SUBJECT
from inputs import make_inputs
from results import FAST, FLOAT, INT8, OWN_QUANTIZER, TUNED, UNQUANTIZED
from suite import Model
from worker import PATIENCE_SECONDS, EngineError, Worker

FIX_SHAPES = Step(converters.fix_shapes, ".onnx")
QDQ = Step(converters.quantize_onnxruntime, ".onnx")
OWN_INT8 = Step(converters.quantize_edgewise, ".ewm")
OPENVINO_IR = Step(converters.convert_openvino, ".xml", "runtimes")
#: What these peers can save of their work on a model, so as to start sooner.
SAVED_FORMS = {
    BASELINE: Step(converters.save_onnxruntime, ".ort"),
    OPENVINO: Step(converters.save_openvino, ".blob", "runtimes"),
}
CALIBRATION_SAMPLES = 8

#: For the peers that cannot read QDQ files: the float conversion, and their own quantizer.
OWN_ROUTES = {
    "ncnn": (Step(converters.convert_ncnn, ".param", "runtimes"), None),
    "mnn": (
        Step(converters.convert_mnn, ".mnn", "runtimes"),
        Step(converters.quantize_mnn, ".mnn", "runtimes"),
    ),
    "litert": (
        Step(converters.convert_litert, ".tflite", "litert-torch"),
        Step(converters.quantize_litert, ".tflite", "litert-torch"),
    ),
}
NO_QUANTIZER = "it cannot read QDQ files, and PyPI does not have its quantizer"


class Effort(NamedTuple):
    turns: int  # For latency, of each entry.
    starts: int  # Processes, for start-up and memory. With none, those are not measured.
    compiles: int
    tune_seconds: float  # With none, there is no tuned entry.


@dataclass(frozen=True)
class Options:
    threads: list[int]
    peers: list[str]
    effort: Effort
    build: Path
    cache: Path
    scratch: Path  # Files are made under it, and removed again.


class Entry(NamedTuple):
    engine: str
    file: Path
    inputs: Path
    facts: dict[str, Any]
    #: Another form of the file, whose start-up counts if it is the faster.
    saved: Path | None = None


def size_of(file: Path) -> int:
    return sum(each.stat().st_size for each in files_of(file))


class Preparation:
    """Prepares one model, for one part of the race, in a folder that lasts as long as its race."""

    def __init__(self, model: Model, part: str, options: Options, folder: Path) -> None:
        self.model, self.part, self.options, self.folder = model, part, options, folder
        self.int8 = part == INT8
        self.inputs, self.sample = folder / "inputs.npz", folder / "sample.npz"
        np.savez(self.inputs, **make_inputs(model))
        samples = [make_inputs(model, seed=1 + i) for i in range(CALIBRATION_SAMPLES)]
        stacks: dict[str, Any] = {key: np.stack([x[key] for x in samples]) for key in samples[0]}
        np.savez(self.sample, **stacks)

    def entry(self, name: str) -> Entry:
        engine = SUBJECT if name in (TUNED, OWN_QUANTIZER, UNQUANTIZED) else name
        file, facts = self._ours(name) if engine == SUBJECT else (self._theirs(name), {})
        own = name == OWN_QUANTIZER or (self.int8 and name in OWN_ROUTES)
        facts |= {"file_bytes": size_of(file), "own_quantizer": own}
        return Entry(engine, file, self.inputs, facts, self._saved(name, file))

    def convert_only(self, name: str) -> None:
        """Fills the cache for an entry."""
        if name == OWN_QUANTIZER:
            self._own_int8()
        elif name not in (SUBJECT, TUNED, UNQUANTIZED):
            self._saved(name, self._theirs(name))

    def onnx_file(self) -> Path:
        """What every engine that reads ONNX is given."""
        return self._convert(QDQ, self.model.path) if self.int8 else self.model.path

    def _convert(self, step: Step, source: Path, *tools: Path) -> Path:
        """A step that serves both precisions has a shelf for each."""
        shelf = self.options.cache / (self.model.exporter or "published") / self.model.name
        if self.int8 and step in (FIX_SHAPES, OPENVINO_IR):
            shelf /= "int8"
        return converted(step, source, self.model, self.sample, shelf, tools)

    def _saved(self, name: str, file: Path) -> Path | None:
        if self.part != FLOAT or not self.options.effort.starts or name not in SAVED_FORMS:
            return None
        try:
            return self._convert(SAVED_FORMS[name], file)
        except EngineError as error:  # The peer still races.
            print(f"{self.model.label}: {name} starts from its model: {error}", file=sys.stderr)
            return None

    def _theirs(self, name: str) -> Path:
        if name in OWN_ROUTES:
            convert, quantize = OWN_ROUTES[name]
            if not self.int8:
                return self._convert(convert, self.model.path)
            if not quantize:
                raise EngineError(NO_QUANTIZER)
            return self._convert(quantize, self._convert(convert, self.model.path))
        assert name in (BASELINE, EXACT, OPENVINO, OPENVINO_DEFAULT)
        file = self.onnx_file()
        if not self.model.exporter:  # Our own exports need no mending.
            file = self._convert(FIX_SHAPES, file)
        return file if name in (BASELINE, EXACT) else self._convert(OPENVINO_IR, file)

    def _own_int8(self) -> Path:
        module = (self.options.build / "python/edgewise").glob("_core.*so")
        return self._convert(OWN_INT8, self.model.path, *module)

    def _ours(self, name: str) -> tuple[Path, dict[str, Any]]:
        file, effort = self.folder / f"{name}.ewm", self.options.effort
        if name == OWN_QUANTIZER:
            return self._own_int8(), {}
        if name == UNQUANTIZED:
            return file, self._compile(self.model.path, file)
        source = self.onnx_file()
        allowed = {"precision": "fast"} if self.part == FAST else {}
        if name == TUNED:
            # A new cache: timings from an earlier build would be stale.
            tuning = {"tune_seconds": effort.tune_seconds, "tune_cache": self.folder / "tune.json"}
            facts = self._compile(source, file, tune=True, **tuning, **allowed)
            untuned = self.folder / f"{SUBJECT}.ewm"
            return file, facts | {"changed": untuned.is_file() and not cmp(file, untuned, False)}
        tries = [self._compile(source, file, **allowed) for _ in range(effort.compiles)]
        facts = tries[0] | {"compile_ms": median(each["compile_ms"] for each in tries)}
        if self.int8:
            self._compile(source, small := self.folder / "small.ewm", prefer="size")
            facts["smallest_over_float"] = size_of(small) / size_of(self.model.path)
        return file, facts

    def _compile(self, source: Path, file: Path, **options: Any) -> dict[str, Any]:
        with Worker(SUBJECT, PATIENCE_SECONDS + options.get("tune_seconds", 0)) as worker:
            return dict(
                worker.call("compile", source, file, options | {"shapes": self.model.shapes})
            )
