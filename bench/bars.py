"""The bars that Edgewise has to clear, and whether a set of results clears them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import batches
from engines import BASELINE, EXACT, OPENVINO, OPENVINO_DEFAULT, PEERS, SUBJECT
from results import (
    BATCH,
    FAST,
    FLOAT,
    INT8,
    OTHERS,
    TRANSFORMERS,
    TUNED,
    UNQUANTIZED,
    Result,
    mean_over_models,
)
from suite import CARRY_OVER, CNNS, ENCODERS, NAMES, NETWORKS

COMPARISONS = {"at most": operator.le, "at least": operator.ge, "below": operator.lt}
WORST, MEAN = "worst", "geometric mean"


@dataclass(frozen=True)
class Scope:
    """The results that a bar is about."""

    title: str
    parts: Sequence[str]
    models: Sequence[str]
    takes_any_model: bool = False

    def covers(self, result: Result) -> bool:
        listed = self.takes_any_model or result.model.name in self.models
        return listed and result.part in self.parts


FLOAT_SUITE = Scope("Float32", [FLOAT], NETWORKS)
INT8_SUITE = Scope("Int8", [INT8], NETWORKS)
FAST_SUITE = Scope("Fast", [FAST], NETWORKS)
WIDE_SUITE = Scope("Float32 and published", [FLOAT, OTHERS], NAMES)
WIDE_CNNS = Scope("Float32 and published CNNs", [FLOAT, OTHERS], CNNS)
CARRIED = Scope("Carry-over", [OTHERS], CARRY_OVER, takes_any_model=True)
BEYOND = Scope("Carry-over and encoders", [OTHERS, TRANSFORMERS], CARRY_OVER + ENCODERS, True)
BATCHES = Scope("Batches", [BATCH], batches.MODELS)
RESNET = Scope("ResNet-50", [FLOAT], ["resnet50"])


@dataclass(frozen=True)
class Figure:
    title: str
    of: Callable[[Result], float | None]  # None if the race did not measure it.
    #: A bar is only partly met unless these entries were tried.
    entries: Sequence[str] = ()


def error_over_tolerance(result: Result) -> float:
    """One rounding that differs spreads in an 8-bit model."""
    return result.error() / (0.1 if EXACT in result.engines else 1e-3)


BIG_TWO = (BASELINE, OPENVINO)
OVER_ALL = Figure("tuned, over the fastest peer", Result.speed, (TUNED, *PEERS))
TUNED_OVER_TWO = Figure(
    "tuned, over ONNX Runtime and OpenVINO", lambda r: r.speed(BIG_TWO), (TUNED, *BIG_TWO)
)
OVER_TWO = Figure("over ONNX Runtime and OpenVINO", Result.speed, BIG_TWO)
OVER_DEFAULT = Figure("over OpenVINO's default", Result.speed, [OPENVINO_DEFAULT])
OVER_BASELINE = Figure("untuned, over ONNX Runtime", lambda r: r.speed([BASELINE], SUBJECT))
OVER_FLOAT = Figure("untuned, over our float32", lambda r: r.speed([UNQUANTIZED], SUBJECT))
SCALING = Figure("over one thread", lambda r: r.ours.scaling, [TUNED])
UNTUNED = Figure("untuned time over tuned", Result.untuned_ratio)
STARTUP = Figure("start-up over ONNX Runtime's", lambda r: r.ratio("startup_ms"))
TUNED_STARTUP = Figure(f"tuned {STARTUP.title}", STARTUP.of, [TUNED])
MEMORY = Figure("peak memory over ONNX Runtime's", lambda r: r.ratio("peak_bytes"))
ERROR = Figure("relative error", Result.error)
# Rounding differences grow from layer to layer, so two right engines disagree. Each should be about
# as far from the float result as the other.
INT8_ERROR = Figure(
    "error over exact ONNX Runtime's", lambda r: r.error() / max(r.engines[EXACT].error, 1e-30)
)
SIZE = Figure(
    "container over float file", lambda r: r.engines[SUBJECT].facts["smallest_over_float"]
)
BATCH_ERROR = Figure("relative error", lambda r: max(each.error for each in r.engines.values()))


@dataclass(frozen=True)
class Bar:
    scope: Scope
    figure: Figure
    over: str
    comparison: str
    limit: float

    @property
    def title(self) -> str:
        measure = f"{self.scope.title}, {self.figure.title}, {self.over}"
        return f"{measure}: {self.comparison} {self.limit:g}"


BARS = (
    Bar(FLOAT_SUITE, OVER_ALL, MEAN, "at least", 1.35),
    Bar(FLOAT_SUITE, TUNED_OVER_TWO, MEAN, "at least", 1.3),
    Bar(FLOAT_SUITE, OVER_ALL, WORST, "at least", 1.05),
    Bar(FLOAT_SUITE, SCALING, MEAN, "at least", 1.8),
    Bar(FLOAT_SUITE, UNTUNED, MEAN, "at most", 1.05),
    Bar(FLOAT_SUITE, TUNED_STARTUP, MEAN, "at most", 0.2),
    Bar(INT8_SUITE, OVER_ALL, MEAN, "at least", 1.35),
    Bar(INT8_SUITE, OVER_ALL, WORST, "at least", 1.05),
    Bar(INT8_SUITE, SCALING, MEAN, "at least", 1.8),
    Bar(INT8_SUITE, UNTUNED, MEAN, "at most", 1.05),
    Bar(INT8_SUITE, TUNED_STARTUP, MEAN, "at most", 0.2),
    Bar(INT8_SUITE, OVER_BASELINE, MEAN, "at least", 1.0),
    Bar(INT8_SUITE, OVER_BASELINE, WORST, "at least", 0.8),
    Bar(INT8_SUITE, OVER_FLOAT, WORST, "at least", 1.0),
    Bar(INT8_SUITE, INT8_ERROR, WORST, "at most", 1.25),
    Bar(INT8_SUITE, SIZE, WORST, "at most", 0.3),
    Bar(FAST_SUITE, OVER_DEFAULT, MEAN, "at least", 1.2),
    Bar(FAST_SUITE, OVER_DEFAULT, WORST, "at least", 0.95),
    Bar(CARRIED, OVER_TWO, MEAN, "at least", 1.15),
    Bar(CARRIED, OVER_TWO, WORST, "at least", 0.95),
    Bar(BEYOND, OVER_BASELINE, WORST, "at least", 0.9),
    Bar(BEYOND, Figure("error over its tolerance", error_over_tolerance), WORST, "at most", 1),
    # It should not grow at all; the rest is for noise.
    Bar(BATCHES, Figure("time for an image over batch 1", batches.growth), WORST, "at most", 1.03),
    Bar(BATCHES, BATCH_ERROR, WORST, "at most", 1e-3),
    Bar(WIDE_SUITE, ERROR, WORST, "at most", 1e-3),
    Bar(WIDE_SUITE, OVER_BASELINE, MEAN, "at least", 1.0),
    Bar(WIDE_SUITE, OVER_BASELINE, WORST, "at least", 0.85),
    Bar(WIDE_CNNS, STARTUP, MEAN, "at most", 0.2),
    Bar(
        WIDE_SUITE, Figure("arena over peak live bytes", Result.arena_ratio), WORST, "at most", 1.1
    ),
    Bar(WIDE_SUITE, MEMORY, MEAN, "below", 1.0),
    Bar(
        RESNET, Figure("compiling, in session creations", Result.compile_ratio), WORST, "at most", 3
    ),
)


@dataclass(frozen=True)
class Verdict:
    bar: str
    threads: int | None
    measured: str
    #: "partial" means met by what was raced, which lacks models or entries that the bar covers.
    outcome: Literal["met", "partial", "missed", "not measured"]


def judge(bar: Bar, results: list[Result], threads: int) -> Verdict:
    covered = [r for r in results if r.threads == threads and bar.scope.covers(r)]
    if failed := [r.model.label for r in covered if r.failure]:
        return Verdict(bar.title, threads, f"failed on {', '.join(failed)}", "missed")
    values = [(r, value) for r in covered if (value := bar.figure.of(r)) is not None]
    if not values:
        return Verdict(bar.title, threads, "", "not measured")

    covered = [result for result, _ in values]
    if bar.over == WORST:
        worst, value = (min if bar.comparison == "at least" else max)(values, key=lambda v: v[1])
        measured = f"{value:.3g}, {worst.model.label}"
    else:
        value = mean_over_models(covered, bar.figure.of)
        measured = f"{value:.3g}"

    gaps = []
    if (raced := len({r.model.name for r in covered} & {*bar.scope.models})) < len(
        bar.scope.models
    ):
        gaps.append(f"{raced} of {len(bar.scope.models)} models")
    for entry in bar.figure.entries:
        if not all(r.tried(entry) for r in covered):
            gaps.append(f"no {entry}")
    measured += f" ({', '.join(gaps)})" if gaps else ""

    if not COMPARISONS[bar.comparison](value, bar.limit):
        return Verdict(bar.title, threads, measured, "missed")
    return Verdict(bar.title, threads, measured, "partial" if gaps else "met")


def judge_all(results: list[Result]) -> list[Verdict]:
    """The bars of the parts that were raced."""
    counts = sorted({result.threads for result in results})
    return [
        judge(bar, results, threads)
        for bar in BARS
        if any(result.part in bar.scope.parts for result in results)
        for threads in counts
        if bar.figure is not SCALING or threads == 2
    ]
