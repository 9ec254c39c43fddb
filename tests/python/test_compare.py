"""`edgewise compare`. Nothing here depends on how long a run takes; bench/cases.py checks that."""

import json

import numpy as np
import pytest

import edgewise as ew
from models import Graph
from oracle import noise
from profiling import (
    AWKWARD_NAMES,
    SHAPE,
    assert_fits_a_terminal,
    network,
    read_profile,
    take_profile,
)

BRIEFLY = "--seconds", 0.01, "--threads", 1


@pytest.fixture
def model(tmp_path):
    return network(tmp_path / "a.onnx", names=AWKWARD_NAMES)


@pytest.fixture
def compare(cli):
    return lambda *args, code=0: json.loads(cli("compare", *args, "--json", code=code).stdout)


def unary(path, *operators, shape=(2, 3)):
    """A model with an output for each operator, which has its name."""
    g = Graph(x=shape)
    return g.save(path, *(g(operator, "x", name=operator) for operator in operators))


def test_model_agrees_with_its_container(compare, model, tmp_path):
    ew.compile(model, tmp_path / "a.ewm")
    result = compare(model, tmp_path / "a.ewm", *BRIEFLY)
    assert (result["outputs"]["status"], result["outputs"]["error"]) == ("agree", 0)
    assert result["interval"][0] <= result["ratio"] <= result["interval"][1]
    assert result["blocks"] >= 10
    assert all(step["a"] == step["b"] for step in result["steps"])
    gap = result["b"]["latency_ms"] - result["a"]["latency_ms"]
    assert sum(line["gap_ms"] for line in result["lines"]) == pytest.approx(gap, abs=1e-9)


def test_other_names_match_by_position_and_settle_dynamic_shapes(compare, tmp_path):
    shape = ("n", *SHAPE[1:])
    a, b = network(tmp_path / "a.onnx", shape), network(tmp_path / "b.onnx", shape, input_name="y")
    assert compare(a, b, "--shape", "x=2,16,12,10", *BRIEFLY)["outputs"]["status"] == "agree"


def test_equal_names_match_in_any_order(compare, tmp_path):
    a, b = unary(tmp_path / "a.onnx", "Neg", "Exp"), unary(tmp_path / "b.onnx", "Exp", "Neg")
    assert compare(a, b, *BRIEFLY)["outputs"]["status"] == "agree"


def test_nhwc_container_agrees_with_its_model(compare, model, tmp_path):
    outputs = {ew.Session(model).outputs[0].name: "nhwc"}
    nhwc = tmp_path / "nhwc.ewm"
    ew.compile(model, nhwc, input_layouts={"x": "nhwc"}, output_layouts=outputs)
    assert compare(model, nhwc, *BRIEFLY)["outputs"]["status"] == "agree"
    assert compare(nhwc, model, *BRIEFLY)["outputs"]["status"] == "agree"


def test_given_input_can_show_a_disagreement(cli, tmp_path):
    a, b = unary(tmp_path / "a.onnx", "Relu"), unary(tmp_path / "b.onnx", "Abs")
    np.save(tmp_path / "x.npy", -np.ones((2, 3), np.float32))
    result = cli("compare", a, b, "--input", tmp_path / "x.npy", *BRIEFLY, code=1)
    assert "DISAGREE" in result.stdout
    assert "the outputs disagree: 'Relu' differs" in result.stderr
    cli("compare", a, b, "--input", tmp_path / "x.npy", "--tolerance", 1, *BRIEFLY)


@pytest.mark.parametrize(
    ("operators", "cause"),
    [(["Sqrt"], "nan"), (["Relu", "Neg"], "B has 2"), (["ReduceMax"], "float32[1,1]")],
)
def test_kinds_of_disagreement(compare, tmp_path, operators, cause):
    a, b = unary(tmp_path / "a.onnx", "Relu"), unary(tmp_path / "b.onnx", *operators)
    np.save(tmp_path / "x.npy", noise(0, 2, 3))
    flags = "--input", tmp_path / "x.npy", *BRIEFLY
    assert cause in compare(a, b, *flags, code=1)["outputs"]["detail"]
    assert compare(b, b, *flags)["outputs"]["status"] == "agree"


def test_models_of_other_inputs_are_timed_but_not_checked(cli, tmp_path):
    a, b = unary(tmp_path / "a.onnx", "Relu"), unary(tmp_path / "b.onnx", "Relu", shape=(5,))
    assert "were not checked: A takes 'x' float32[2,3]" in cli("compare", a, b, *BRIEFLY).stdout


def test_as_written_applies_to_both_sides_or_one(compare, model):
    def steps(*flags):
        result = compare(model, model, *BRIEFLY, *flags)
        assert result["outputs"]["status"] == "agree"
        return result["a"]["steps"], result["b"]["steps"]

    fused, kept = steps("--as-written-side", "b")
    assert fused < kept
    assert steps("--as-written-side", "a") == (kept, fused)
    assert steps("--as-written") == (kept, kept)


def with_times(results, path, slow_step=None, runs=100):
    """Writes the profile again, with steps of about 1 ms. One of them makes a run 10% longer."""
    profile = read_profile(results)
    (plan,) = profile["plans"]
    count = len(plan["step_ms"])
    times = 1 + 0.02 * noise(list(path.name.encode()), count, runs).astype(float)
    if slow_step is not None:
        times[slow_step] += count / 10
    plan |= {"runs": runs, "step_ms": times.tolist(), "total_ms": (times.sum(0) + 0.01).tolist()}
    path.write_text(json.dumps(profile))
    return path


def test_profiles_show_which_step_is_slower(cli, compare, model, tmp_path):
    results = take_profile(cli, model, tmp_path / "results")
    base, again = (with_times(results, tmp_path / name) for name in ("base.json", "again.json"))
    slow = with_times(results, tmp_path / "slow.json", slow_step=2)

    assert "no difference" in cli("compare", base, again).stdout
    result = compare(base, slow)
    assert (result["verdict"], result["outputs"]["status"]) == ("slower", "agree")
    assert result["ratio"] == pytest.approx(1.1, abs=0.01)
    assert result["steps"][0]["b"]["index"] == 2
    text = cli("compare", slow, base).stdout
    assert "B is faster: 1.10x" in text
    assert_fits_a_terminal(text)
    once = with_times(results, tmp_path / "once.json", runs=1)
    assert compare(base, once)["verdict"] == "too few runs"


def test_profiles_are_checked_only_on_equal_inputs(cli, compare, model, tmp_path):
    other = network(tmp_path / "other.onnx", seed=1)
    base = take_profile(cli, model, tmp_path / "base")
    wrong = take_profile(cli, other, tmp_path / "wrong")
    elsewhere = take_profile(cli, other, tmp_path / "elsewhere", seed=1)
    assert compare(base, wrong, code=1)["outputs"]["status"] == "disagree"
    assert compare(base, elsewhere)["outputs"]["status"] == "unchecked"


def test_refusals(cli, model, tmp_path):
    results = take_profile(cli, model, tmp_path / "results")
    assert "two models or two profiles" in cli("compare", model, results, code=1).stderr
    assert "absent: there is no" in cli("compare", results, tmp_path / "absent", code=1).stderr
    assert "not run again" in cli("compare", results, results, "--as-written", code=2).stderr
    assert "--seconds" in cli("compare", model, model, "--seconds", "nan", code=2).stderr
