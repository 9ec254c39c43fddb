"""The bars that Edgewise has to clear, and whether a set of results clears them."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Literal

from engines import SUBJECT
from measure import Result
from suite import CNNS, NAMES

COMPARISONS = {"at most": operator.le, "at least": operator.ge, "below": operator.lt}


@dataclass(frozen=True)
class Bar:
    title: str
    figure: Callable[[Result], float]
    over: Literal["worst", "geometric mean"]
    comparison: str
    limit: float
    models: Sequence[str] = NAMES
    needs_starts: bool = False


BARS = (
    Bar("Relative error", lambda r: r.engines[SUBJECT].error, "worst", "at most", 1e-3),
    Bar("Speed", Result.speed, "geometric mean", "at least", 1.0),
    Bar("Speed", Result.speed, "worst", "at least", 0.85),
    Bar(
        "Start-up overhead of the CNNs",
        lambda r: r.ratio("startup_ms"),
        "geometric mean",
        "at most",
        0.2,
        models=CNNS,
        needs_starts=True,
    ),
    Bar("Arena over peak live bytes", Result.arena_ratio, "worst", "at most", 1.1),
    Bar(
        "Peak memory",
        lambda r: r.ratio("peak_bytes"),
        "geometric mean",
        "below",
        1.0,
        needs_starts=True,
    ),
    Bar(
        "Compiling ResNet-50, in session creations",
        Result.compile_ratio,
        "worst",
        "at most",
        3.0,
        models=("resnet50",),
        needs_starts=True,
    ),
)


@dataclass(frozen=True)
class Verdict:
    bar: str
    threads: int | None
    measured: str
    #: "partial" means met by the models that were raced, which are not all that the bar covers.
    outcome: Literal["met", "partial", "missed", "not measured"]


def mean_over_models(results: Iterable[Result], figure: Callable[[Result], float]) -> float:
    """The geometric mean, in which a model counts once however many exporters wrote it."""
    values: dict[str, list[float]] = {}
    for result in results:
        values.setdefault(result.model.name, []).append(figure(result))
    return geometric_mean(geometric_mean(each) for each in values.values())


def judge(bar: Bar, results: list[Result], threads: int) -> Verdict:
    title = f"{bar.title}, {bar.over}: {bar.comparison} {bar.limit:g}"
    covered = [r for r in results if r.threads == threads and r.model.name in bar.models]
    if failed := [r.model.label for r in covered if r.failure]:
        return Verdict(title, threads, f"failed on {', '.join(failed)}", "missed")
    if not covered or (bar.needs_starts and covered[0].engines[SUBJECT].open_ms is None):
        return Verdict(title, threads, "", "not measured")

    if bar.over == "worst":
        worst = (min if bar.comparison == "at least" else max)(covered, key=bar.figure)
        value = bar.figure(worst)
        measured = f"{value:.3g}, {worst.model.label}"
    else:
        value = mean_over_models(covered, bar.figure)
        measured = f"{value:.3g}"
    raced = len({r.model.name for r in covered})
    if raced < len(bar.models):
        measured += f" ({raced} of {len(bar.models)} models)"

    if not COMPARISONS[bar.comparison](value, bar.limit):
        return Verdict(title, threads, measured, "missed")
    return Verdict(title, threads, measured, "met" if raced == len(bar.models) else "partial")


def judge_all(results: list[Result]) -> list[Verdict]:
    counts = sorted({result.threads for result in results})
    return [judge(bar, results, threads) for bar in BARS for threads in counts]
