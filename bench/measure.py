"""Races the entries on one model."""

import math
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median
from typing import TypeVar

import numpy as np

from cache import files_of
from engines import BASELINE, EXACT, OPENVINO, OPENVINO_DEFAULT, OUTSIDERS, SUBJECT, Tensors
from entries import Entry, Options, Preparation
from inputs import is_quantized
from results import FAST, FLOAT, INT8, OWN_QUANTIZER, TUNED, UNQUANTIZED, Figures, Result
from suite import Model
from worker import EngineError, Worker

T = TypeVar("T")

#: How long an entry runs before it is the next one's turn.
TURN_MS = 60

#: Beyond these errors a peer's time does not count. They are generous: a peer may approximate GELU
#: or saturate, as long as its 8-bit outputs are nearer the truth than zeros would be.
PEER_TOLERANCE, PEER_INT8_TOLERANCE = 1e-2, 1.0


def relative_error(actual: Tensors, expected: Tensors, order: float = math.inf) -> float:
    """The largest difference, relative to each output's largest magnitude. A missing or misshapen
    output, or a value that is not finite, makes it infinite."""
    worst = 0.0
    for name, want in expected.items():
        if name not in actual or actual[name].shape != want.shape:
            return math.inf
        if want.size == 0:
            continue
        truth = want.astype(np.float64).ravel()
        difference = float(np.linalg.norm(actual[name].ravel() - truth, order))
        if not math.isfinite(difference):
            return math.inf
        worst = max(worst, difference / max(float(np.linalg.norm(truth, order)), 1e-30))
    return worst


def distance(actual: Tensors, expected: Tensors) -> float:
    """The same with root mean squares."""
    return relative_error(actual, expected, 2)


def in_turns(runners: Sequence[T], turns: int) -> Iterator[T]:
    """A B B A A B ..., so that a drifting machine favours neither."""
    for turn in range(turns):
        yield from reversed(runners) if turn % 2 else runners


def shuffled(runners: Sequence[T], turns: int) -> Iterator[T]:
    """Each turn in a new order. Whichever follows a single thread finds the second core asleep."""
    order = random.Random(0)
    for _ in range(turns):
        yield from order.sample(runners, len(runners))


class Lane:
    """An entry at a thread count, in its own process."""

    def __init__(self, worker: Worker, entry: Entry, threads: int) -> None:
        self.worker, self.entry = worker, entry
        self.samples: list[float] = []
        self.start = worker.call("start", entry.file, threads, entry.inputs)

    def take_turn(self) -> None:
        self.samples += self.worker.call("time_runs", TURN_MS)

    def start_figures(self) -> dict[str, float]:
        # Noise can hide a small overhead in the first run, but not the time spent opening.
        first_run_extra_ms = max(self.start["first_run_ms"] - median(self.samples), 0)
        return {
            "open_ms": self.start["open_ms"],
            "startup_ms": self.start["open_ms"] + first_run_extra_ms,
            "peak_bytes": self.worker.call("peak_bytes"),
        }

    def outputs(self) -> Tensors:
        file = self.entry.inputs.with_name("outputs.npz")
        self.worker.call("save_outputs", file)
        return dict(np.load(file))


class Heat:
    """Entries take turns at all thread counts, so that those can be compared too. One that fails
    at a thread count drops out there, and the others go on."""

    def __init__(self, entries: dict[str, Entry], threads: list[int], turns: int) -> None:
        self.entries = entries
        self.figures: dict[tuple[str, int], Figures] = {}
        self.outputs: dict[tuple[str, int], Tensors] = {}
        self.starts: dict[tuple[str, int], dict[str, float]] = {}
        self.failures: dict[tuple[str, int], str] = {}
        self._lanes: dict[tuple[str, int], Lane] = {}
        keys = [(name, count) for count in threads for name in entries]
        for entry in entries.values():
            for file in files_of(entry.file):
                file.read_bytes()  # Into the page cache.
        with ExitStack() as self._workers:
            self._each(keys, self._open)
            self._each(list(shuffled(keys, turns)), lambda key: self._lanes[key].take_turn())
            self._each(keys, self._finish)
        for (name, count), figures in self.figures.items():
            if count > 1 and (single := self.figures.get((name, 1))):
                figures.scaling = single.latency_ms / figures.latency_ms

    def _each(self, keys: list[tuple[str, int]], act: Callable[[tuple[str, int]], None]) -> None:
        for key in keys:
            try:
                if key not in self.failures:
                    act(key)
            except EngineError as error:
                self.failures[key] = str(error)

    def _open(self, key: tuple[str, int]) -> None:
        entry = self.entries[key[0]]
        self._lanes[key] = Lane(self._workers.enter_context(Worker(entry.engine)), entry, key[1])

    def _finish(self, key: tuple[str, int]) -> None:
        lane = self._lanes[key]
        self.starts[key] = lane.start_figures()
        self.outputs[key] = lane.outputs()
        facts = lane.entry.facts | {"version": lane.worker.call("version")}
        self.figures[key] = Figures(median(lane.samples), len(lane.samples), math.nan, facts)


def time_start(entry: Entry, threads: int) -> dict[str, float]:
    with Worker(entry.engine) as worker:
        lane = Lane(worker, entry, threads)
        lane.take_turn()
        return lane.start_figures()


def line_up(part: str, model: Model, options: Options) -> tuple[list[str], str]:
    """The entries of a race, and the one whose outputs count as right."""
    ours = [SUBJECT, TUNED] if options.effort.tune_seconds else [SUBJECT]
    peers = list(dict.fromkeys([BASELINE, *options.peers]))
    if part == FLOAT:
        return [*ours, *peers], BASELINE
    if part == FAST:
        return [*ours, UNQUANTIZED, BASELINE, OPENVINO_DEFAULT], BASELINE
    if part == INT8:
        return [*ours, OWN_QUANTIZER, UNQUANTIZED, *peers, EXACT], UNQUANTIZED
    entries = [SUBJECT, *(peer for peer in peers if peer in (BASELINE, OPENVINO))]
    return ([*entries, EXACT], EXACT) if is_quantized(model) else (entries, BASELINE)


def check_outputs(result: Result, heat: Heat, reference: str) -> None:
    """Sets the errors, and takes out the peers that are wrong."""
    measure = distance if result.part in (INT8, FAST) else relative_error
    expected = heat.outputs[reference, result.threads]
    for name, figures in result.engines.items():
        figures.error = measure(heat.outputs[name, result.threads], expected)
    limit = PEER_INT8_TOLERANCE if result.part == FAST else PEER_TOLERANCE
    if exact := result.engines.get(EXACT):
        limit = max(PEER_INT8_TOLERANCE, 2 * exact.error)
    for name in OUTSIDERS:
        if name in result.engines and result.engines[name].error > limit:
            wrong = result.engines.pop(name)
            result.absent[name] = f"wrong outputs (error {wrong.error:.2g})"


def measure_starts(result: Result, heat: Heat, starts: int) -> None:
    """Each entry has started once. The two that a bar compares start again. A peer's saved
    form counts where it does better."""
    tries = {name: [heat.starts[name, result.threads]] for name in result.engines}
    for name in in_turns([TUNED if TUNED in tries else SUBJECT, BASELINE], starts - 1):
        tries[name].append(time_start(heat.entries[name], result.threads))
    for name, each in tries.items():
        figures, entry = result.engines[name], heat.entries[name]
        for figure in each[0]:
            setattr(figures, figure, median(start[figure] for start in each))
        if entry.saved:
            saved = [time_start(entry._replace(file=entry.saved), result.threads) for _ in each]
            for figure in ("startup_ms", "peak_bytes"):
                from_saved = median(start[figure] for start in saved)
                setattr(figures, figure, min(getattr(figures, figure), from_saved))


def conclude(result: Result, heat: Heat, reference: str, starts: int) -> Result:
    def at_its_threads(by_lane: dict[tuple[str, int], T]) -> dict[str, T]:
        return {name: each for (name, count), each in by_lane.items() if count == result.threads}

    result.absent |= at_its_threads(heat.failures)
    for name, why in result.absent.items():
        if name not in (*OUTSIDERS, OWN_QUANTIZER):
            return Result(result.part, result.model, result.threads, failure=f"{name}: {why}")
    result.engines = at_its_threads(heat.figures)
    check_outputs(result, heat, reference)
    try:
        if starts:
            measure_starts(result, heat, starts)
    except EngineError as error:
        return Result(result.part, result.model, result.threads, failure=f"restarting: {error}")
    return result


def race(part: str, model: Model, options: Options) -> list[Result]:
    """A result for each thread count."""
    names, reference = line_up(part, model, options)
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        preparation = Preparation(model, part, options, Path(folder))
        entries, absent = {}, {}
        for name in names:
            try:
                entries[name] = preparation.entry(name)
            except EngineError as error:
                absent[name] = str(error)
        heat = Heat(entries, options.threads, options.effort.turns)
        results = [Result(part, model, count, absent=dict(absent)) for count in options.threads]
        return [conclude(each, heat, reference, options.effort.starts) for each in results]


def convert(part: str, model: Model, options: Options) -> None:
    """Does the slow conversions of a race, which need no quiet machine."""
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        preparation = Preparation(model, part, options, Path(folder))
        for name in line_up(part, model, options)[0]:
            with suppress(EngineError):  # The race reports it.
                preparation.convert_only(name)
