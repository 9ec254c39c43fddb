"""Races the engines on one model."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from engines import BASELINE, SUBJECT, Tensors
from suite import Model
from worker import EngineError, Worker

#: How long an engine runs before it is the next one's turn.
TURN_MS = 100


@dataclass(frozen=True)
class Effort:
    turns: int  # For latency, of each engine.
    starts: int  # New processes, for start-up and memory. With none, those are not measured.
    compiles: int


FULL = Effort(turns=15, starts=5, compiles=3)
QUICK = Effort(turns=5, starts=0, compiles=1)


@dataclass
class Figures:
    """One engine on one model at one thread count. Times are medians."""

    latency_ms: float
    runs: int
    error: float  # See `relative_error`.
    prepare_ms: float
    facts: dict[str, Any]
    open_ms: float | None = None
    startup_ms: float | None = None  # Open, plus first run, minus a steady run.
    peak_bytes: float | None = None


@dataclass
class Result:
    model: Model
    threads: int
    engines: dict[str, Figures] = field(default_factory=dict)
    failure: str = ""  # If there is one, there are no figures.

    def ratio(self, figure: str, peer: str = BASELINE) -> float:
        """Edgewise's figure over the peer's."""
        return float(getattr(self.engines[SUBJECT], figure) / getattr(self.engines[peer], figure))

    def speed(self, peer: str = BASELINE) -> float:
        return 1 / self.ratio("latency_ms", peer)

    def arena_ratio(self) -> float:
        facts = self.engines[SUBJECT].facts
        return float(facts["arena_bytes"] / max(facts["peak_live_bytes"], 1))

    def compile_ratio(self) -> float:
        """Compiling, in session creations of the baseline."""
        return self.engines[SUBJECT].prepare_ms / (self.engines[BASELINE].open_ms or math.nan)


def noisy_page(shape: list[int]) -> NDArray[np.float32]:
    """Lines of print under noise, as a normalized NCHW photo. In noise alone a text detector finds
    nothing, and an output of zeros would check nothing."""
    height, width = shape[-2:]
    page = Image.new("L", (width, height), "white")
    text = "The quick brown fox jumps\nover the lazy dog.\n" * 4
    ImageDraw.Draw(page).multiline_text((8, 8), text, "black", font_size=24, spacing=16)
    noise = np.random.default_rng(0).standard_normal(shape)
    return np.asarray(np.asarray(page) / 85 - 2 + 0.2 * noise, np.float32)


def make_inputs(model: Model) -> dict[str, Any]:
    graph = onnx.load(model.path, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    inputs = {}
    for each in graph.input:
        if each.name not in weights:
            declared = [dim.dim_value for dim in each.type.tensor_type.shape.dim]
            inputs[each.name] = noisy_page(model.shapes.get(each.name, declared))
    return inputs


def relative_error(actual: Tensors, expected: Tensors) -> float:
    """The largest difference, relative to each output's largest magnitude. A missing or misshapen
    output, or a value that is not finite, makes it infinite."""
    worst = 0.0
    for name, want in expected.items():
        if name not in actual or actual[name].shape != want.shape:
            return math.inf
        difference = float(np.abs(actual[name].astype(np.float64) - want).max(initial=0))
        if not math.isfinite(difference):
            return math.inf
        worst = max(worst, difference / max(float(np.abs(want).max(initial=0)), 1e-30))
    return worst


def in_turns(engines: list[str], turns: int) -> Iterator[str]:
    """A B B A A B ..., so that a drifting machine favours neither."""
    for turn in range(turns):
        yield from reversed(engines) if turn % 2 else engines


class Race:
    def __init__(self, model: Model, engines: list[str], effort: Effort, folder: Path) -> None:
        self.engines = engines
        self.effort = effort
        self.folder = folder
        self.inputs = folder / "inputs.npz"
        np.savez(self.inputs, **make_inputs(model))
        self.prepared = {engine: self._prepare(engine, model) for engine in engines}

    def figures(self, threads: int) -> dict[str, Figures]:
        samples, outputs = self._time_latency(threads)
        figures = {
            engine: Figures(
                latency_ms=median(samples[engine]),
                runs=len(samples[engine]),
                error=relative_error(outputs[engine], outputs[BASELINE]),
                prepare_ms=self.prepared[engine]["prepare_ms"],
                facts=self.prepared[engine]["facts"],
            )
            for engine in self.engines
        }
        starts: dict[str, list[dict[str, float]]] = {}
        for engine in in_turns(self.engines, self.effort.starts):
            starts.setdefault(engine, []).append(self._time_start(engine, threads))
        for engine, tries in starts.items():
            for figure in tries[0]:
                setattr(figures[engine], figure, median(each[figure] for each in tries))
        return figures

    def _prepare(self, engine: str, model: Model) -> dict[str, Any]:
        (self.folder / engine).mkdir()
        tries: list[dict[str, Any]] = []
        for _ in range(self.effort.compiles if engine == SUBJECT else 1):
            with Worker(engine) as worker:
                tries.append(worker.call("prepare", model.path, model.shapes, self.folder / engine))
        return tries[-1] | {"prepare_ms": median(each["prepare_ms"] for each in tries)}

    def _start(self, worker: Worker, threads: int) -> Any:
        return worker.call("start", self.prepared[worker.engine]["file"], threads, self.inputs)

    def _time_latency(self, threads: int) -> tuple[dict[str, list[float]], dict[str, Tensors]]:
        samples: dict[str, list[float]] = {engine: [] for engine in self.engines}
        outputs = {}
        with ExitStack() as stack:
            workers = {}
            for engine in self.engines:
                workers[engine] = stack.enter_context(Worker(engine))
                self._start(workers[engine], threads)
            for engine in in_turns(self.engines, self.effort.turns):
                samples[engine] += workers[engine].call("time_runs", TURN_MS)
            for engine, worker in workers.items():
                worker.call("save_outputs", self.folder / "outputs.npz")
                outputs[engine] = dict(np.load(self.folder / "outputs.npz"))
        return samples, outputs

    def _time_start(self, engine: str, threads: int) -> dict[str, float]:
        with Worker(engine) as worker:
            start = self._start(worker, threads)
            steady_ms = median(worker.call("time_runs", TURN_MS))
            # Noise can hide a small overhead in the first run, but not the time spent opening.
            first_run_extra_ms = max(start["first_run_ms"] - steady_ms, 0)
            return {
                "open_ms": start["open_ms"],
                "startup_ms": start["open_ms"] + first_run_extra_ms,
                "peak_bytes": worker.call("peak_bytes"),
            }


def race(
    model: Model, engines: list[str], threads: list[int], effort: Effort, scratch: Path
) -> list[Result]:
    """A result for each thread count. Files are made under `scratch` and removed again."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            contest = Race(model, engines, effort, Path(folder))
            return [Result(model, count, contest.figures(count)) for count in threads]
        except EngineError as error:
            return [Result(model, count, failure=str(error)) for count in threads]
