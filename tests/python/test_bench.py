"""The race and its verdicts."""

import math
from pathlib import Path

import numpy as np
import pytest

from bars import judge_all, mean_over_models
from engines import BASELINE, ENGINES, SUBJECT
from measure import Effort, Figures, Result, race, relative_error
from models import Graph
from suite import NAMES, Model
from tables import markdown


def result(name, exporter="", **changes):
    """One that clears every bar, before the changes to Edgewise's figures."""
    ours = {"latency_ms": 9, "startup_ms": 1, "peak_bytes": 50, "prepare_ms": 25, "error": 0}
    facts = {"arena_bytes": changes.pop("arena_bytes", 100), "peak_live_bytes": 100}
    engines = {
        SUBJECT: Figures(runs=1, facts=facts, open_ms=1, **ours | changes),
        BASELINE: Figures(10, 1, 0, 0, {}, open_ms=10, startup_ms=10, peak_bytes=60),
    }
    return Result(Model(name, exporter, Path()), 1, engines)


def test_only_the_whole_suite_can_meet_a_bar():
    assert {v.outcome for v in judge_all([result(name) for name in NAMES])} == {"met"}
    assert {v.outcome for v in judge_all([result("resnet18")])} == {"partial", "not measured"}


@pytest.mark.parametrize(
    ("change", "bar"),
    [
        ({"error": 0.002}, "Relative error"),
        ({"latency_ms": 12}, "Speed, worst"),
        ({"startup_ms": 1e4}, "Start-up"),
        ({"arena_bytes": 111}, "Arena"),
        ({"peak_bytes": 1e3}, "Peak memory"),
        ({"prepare_ms": 31}, "Compiling"),
    ],
)
def test_one_model_can_miss_a_bar(change, bar):
    results = [result(name, **change if name == "resnet50" else {}) for name in NAMES]
    [missed] = [v.bar for v in judge_all(results) if v.outcome == "missed"]
    assert missed.startswith(bar)


def test_a_model_counts_once_for_all_its_exporters():
    results = [result("a", "one", latency_ms=2.5), result("a", "two", latency_ms=2.5)]
    assert mean_over_models([*results, result("b", latency_ms=10)], Result.speed) == pytest.approx(
        2
    )


def test_relative_error():
    expected = {"y": np.float32([1, -4])}
    assert relative_error({"y": np.float32([2, -4])}, expected) == 0.25
    for actual in ({}, {"y": np.float32([[1, -4]])}, {"y": np.float32([np.nan, -4])}):
        assert relative_error(actual, expected) == math.inf


@pytest.mark.parametrize("operator", ["Relu", "Frobnicate"])
def test_a_race_gives_figures_or_says_why_not(tmp_path, operator):
    g = Graph(x=("n", 3, 32, 32))
    path = g.save(tmp_path / "m.onnx", g(operator, g("Conv", "x", np.ones((8, 3, 3, 3), "f"))))
    model = Model("resnet50", "", path, {"x": [1, 3, 32, 32]})
    results = race(model, list(ENGINES), [2], Effort(turns=1, starts=1, compiles=1), tmp_path)
    verdicts = judge_all(results)
    report = markdown({"fma_peak_gmacs": 50}, results, verdicts)

    assert list(tmp_path.iterdir()) == [path]
    if operator == "Relu":
        assert results[0].engines[SUBJECT].error < 1e-4
        assert all(each.startup_ms > 0 for each in results[0].engines.values())
        assert "## Peak memory, 2 threads" in report
    else:
        assert {verdict.outcome for verdict in verdicts} == {"missed"}
        assert operator in report
