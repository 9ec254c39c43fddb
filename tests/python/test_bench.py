"""The race and its verdicts. The peers that need bench/install_peers are never run here."""

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import chart
import edgewise
import worker
from bars import judge_all
from batches import race_batches
from cache import converted
from engines import BASELINE, EXACT, OPENVINO, OPENVINO_DEFAULT, PEERS, SUBJECT
from entries import FIX_SHAPES, Effort, Options
from measure import race, relative_error
from models import Graph
from report import markdown
from results import (
    FAST,
    FLOAT,
    INT8,
    NOT_INSTALLED,
    OTHERS,
    OWN_QUANTIZER,
    TUNED,
    UNQUANTIZED,
    Figures,
    Record,
    Result,
    mean_over_models,
)
from suite import CARRY_OVER, NETWORKS, Model


def result(name, exporter="", part=FLOAT, threads=1, **changes):
    """One that clears every bar, before the changes to Edgewise's figures."""
    facts = {"arena_bytes": 100, "peak_live_bytes": 100, "compile_ms": 25}
    facts = {key: changes.pop(key, value) for key, value in facts.items()}
    ours = {"latency_ms": 7, "startup_ms": 1, "peak_bytes": 50, "error": 0, "scaling": 1.9}
    engines = {
        each: Figures(runs=1, facts=facts, open_ms=1, **ours | changes) for each in (SUBJECT, TUNED)
    }
    engines |= {peer: Figures(10, 1, 0, {}, 10, startup_ms=10, peak_bytes=60) for peer in PEERS}
    return Result(part, Model(name, exporter, Path()), threads, engines)


def float_results(threads=1, **changes):
    """The changes are to ResNet-50's."""
    suite = [result(n, threads=threads, **changes if n == "resnet50" else {}) for n in NETWORKS]
    return suite + [result(name, part=OTHERS, threads=threads) for name in CARRY_OVER]


def outcomes(results, bar):
    return [verdict.outcome for verdict in judge_all(results) if bar in verdict.bar]


def test_only_the_whole_suite_can_meet_a_bar():
    assert {v.outcome for v in judge_all(float_results()) if "encoders" not in v.bar} == {"met"}
    assert {v.outcome for v in judge_all([result("resnet18")])} == {"partial", "not measured"}


@pytest.mark.parametrize(
    ("change", "bar"),
    [
        ({"error": 0.002}, "relative error"),
        ({"latency_ms": 10.1}, "fastest peer, worst"),
        ({"startup_ms": 1e3}, "Float32, tuned start-up"),
        ({"arena_bytes": 111}, "arena"),
        ({"peak_bytes": 1e3}, "peak memory"),
        ({"compile_ms": 31}, "compiling"),
        ({"scaling": 1}, "over one thread"),
    ],
)
def test_one_model_can_miss_a_bar(change, bar):
    [missed] = [v.bar for v in judge_all(float_results(2, **change)) if v.outcome == "missed"]
    assert bar in missed


def test_the_fastest_peer_sets_the_bar():
    results = float_results()
    results[0].engines["mnn"].latency_ms = 6
    assert outcomes(results, "fastest peer") == ["missed", "missed"]
    del results[0].engines["mnn"]
    results[0].absent["mnn"] = "wrong outputs"
    assert outcomes(results, "fastest peer") == ["met", "met"]
    results[0].absent["mnn"] = NOT_INSTALLED
    assert outcomes(results, "fastest peer") == ["partial", "partial"]


def test_a_slow_untuned_plan_misses_a_bar():
    results = float_results()
    for each in results:
        each.engines[SUBJECT].latency_ms = 7.4
    assert outcomes(results, "untuned time over tuned") == ["missed"]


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


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "ROOT", tmp_path)  # Where no peer is installed.
    (tmp_path / "scratch").mkdir()
    build = Path(edgewise.__file__).parents[2]
    effort = Effort(turns=1, starts=1, compiles=1, tune_seconds=0)
    yield Options([2], [OPENVINO], effort, build, tmp_path / "cache", tmp_path / "scratch")
    assert not list((tmp_path / "scratch").iterdir())


def small_model(folder, operator="Relu", batch=1):
    g = Graph(x=(batch, 3, 32, 32))
    path = g.save(folder / "m.onnx", g(operator, g("Conv", "x", np.ones((8, 3, 3, 3), "f"))))
    return Model("resnet50", "", path, {"x": [1, 3, 32, 32]})


@pytest.mark.parametrize("operator", ["Relu", "Frobnicate"])
def test_a_race_gives_figures_or_says_why_not(tmp_path, options, operator):
    results = race(FLOAT, small_model(tmp_path, operator, "n"), options)
    verdicts = judge_all(results)
    report = markdown(Record({"fma_peak_gmacs": 50}, results), verdicts)

    if operator == "Relu":
        assert results[0].engines[SUBJECT].error < 1e-4
        assert all(each.startup_ms > 0 for each in results[0].engines.values())
        assert "## Float32, peak MB, 2 threads" in report
        assert f"{OPENVINO}: {NOT_INSTALLED}" in report
    else:
        assert {v.outcome for v in verdicts if "Float32" in v.bar} == {"missed"}
        assert operator in report


def test_int8_errors_are_distances_from_the_float_outputs(tmp_path, options):
    [found] = race(INT8, small_model(tmp_path), options)
    for name in (SUBJECT, OWN_QUANTIZER, EXACT):
        assert 0 < found.engines[name].error < 0.05
    assert found.engines[SUBJECT].error == pytest.approx(found.engines[EXACT].error, rel=0.05)
    assert BASELINE in markdown(Record({}, [found]), [])


def test_the_fast_part_allows_16_bits_beside_float32(tmp_path, options):
    [found] = race(FAST, small_model(tmp_path), options)
    assert found.engines[UNQUANTIZED].error < 1e-5
    assert found.engines[SUBJECT].error < 0.01
    assert found.absent == {OPENVINO_DEFAULT: NOT_INSTALLED}


def test_batches_give_what_one_image_gives(tmp_path, options):
    [found] = race_batches(small_model(tmp_path), options)
    assert list(found.engines) == ["batch 1", "batch 10", "batch 100"]
    assert max(each.error for each in found.engines.values()) < 1e-5


def test_a_conversion_is_kept_until_its_source_changes(tmp_path):
    def convert(model):
        return converted(FIX_SHAPES, model.path, model, tmp_path / "x.npz", tmp_path / "shelf")

    np.savez(tmp_path / "x.npz")
    model = small_model(tmp_path)
    first = convert(model)
    first.write_text("kept")
    assert convert(model).read_text() == "kept"
    assert b"Sigmoid" in convert(small_model(tmp_path, "Sigmoid")).read_bytes()
    assert not first.exists()


def test_saved_results_are_charted(tmp_path):
    record = Record({}, [result("a<b"), result("a<b", threads=2)])
    record.add(result("a<b", threads=2, latency_ms=5))
    (tmp_path / "results.json").write_text(record.to_json())
    assert Record.read(tmp_path / "results.json") == record
    words = set(ElementTree.fromstring(chart.draw(record)).itertext())
    assert {"a<b", "1.43x ONNX Runtime", "2.00x ONNX Runtime"} <= words
