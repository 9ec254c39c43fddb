"""Attention against ONNX's text, and masks that hide a NaN, wherever a model can run."""

import os
import tempfile

import numpy as np
import pytest

import edgewise as ew
from coreml import export
from models import Graph
from oracle import assert_close, noise, reference

os.environ.setdefault("POCL_CACHE_DIR", f"{tempfile.gettempdir()}/edgewise-pocl-{os.getuid()}")

LOWEST = np.finfo(np.float32).min


@pytest.fixture(params=["cpu", "gpu", "htp", "ane"])
def check(request, tmp_path, tmp_path_factory):
    """Compares the outputs of a graph with `expected`, on one runtime or through one export."""

    def check(g, outputs, inputs, expected, opset=17):
        path = g.save(tmp_path / "model.onnx", *outputs, opset=opset)
        if request.param == "ane":
            actual = export(path).run(inputs)
        elif request.param == "htp":
            ew.export(path, tmp_path / "htp.onnx", "htp", compiler=False)
            actual = reference(tmp_path / "htp.onnx", inputs)
        else:
            cache = tmp_path_factory.getbasetemp() / "programs"
            runtimes = [request.param] if request.param == "cpu" else ["gpu", "cpu"]
            session = ew.Session(path, runtimes, 1, gpu_precision="float32", cache_dir=cache)
            actual = session.run(inputs)
        expected = dict(zip(outputs, map(np.float32, expected), strict=True))
        assert_close(actual, expected, 1e-2 if request.param == "ane" else 1e-3)

    return check


def operands(batch, queries, keys, heads=2):
    sizes = {"q": queries, "k": keys, "v": keys}
    return {name: noise(i, batch, heads, sizes[name], 8) * 2 for i, name in enumerate(sizes)}


def graph_of(inputs):
    return Graph(**{name: (x.dtype, x.shape) for name, x in inputs.items()})


def scores_of(inputs):
    return inputs["q"] @ inputs["k"].swapaxes(-1, -2)


def softmax(scores):
    """Zeros where all scores are minus infinity."""
    top = scores.max(-1, keepdims=True)
    powers = np.exp(scores - np.where(np.isneginf(top), 0, top))
    return powers / np.where(np.isneginf(top), 1, powers.sum(-1, keepdims=True))


def attend(inputs, visible):
    return softmax(np.where(visible, scores_of(inputs) / np.sqrt(8), -np.inf)) @ inputs["v"]


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_query_that_sees_no_key_gives_zeros(check, is_constant):
    visible, inputs = np.tri(4, 5, -1, dtype=bool), operands(2, 4, 5)
    inputs |= {} if is_constant else {"mask": visible}
    g = graph_of(inputs)
    y = g("Attention", "q", "k", "v", visible if is_constant else "mask")
    check(g, [y], inputs, [attend(inputs, visible)], 23)


def test_its_probabilities_are_zeros_too(tmp_path):
    inputs = operands(1, 4, 4) | {"mask": np.tri(4, k=-1, dtype=bool)}
    g = graph_of(inputs)
    y, _, _, p = g.many("Attention", 4, *inputs, softcap=1.5, qk_matmul_output_mode=3)
    capped = 1.5 * np.tanh(scores_of(inputs) / np.float32(1.5 * np.sqrt(8)))
    wanted = softmax(np.where(inputs["mask"], capped, -np.inf))
    actual = ew.Session(g.save(tmp_path / "m.onnx", y, p, opset=23)).run(inputs)
    assert_close(actual, {y: wanted @ inputs["v"], p: wanted})


@pytest.mark.parametrize("runtime", ["cpu", "gpu"])
def test_the_zeros_hide_no_other_nan(tmp_path, runtime):
    inputs = operands(1, 4, 4, heads=1) | {"mask": np.triu(np.full((4, 4), -np.inf, np.float32))}
    inputs["q"][0, 0, [0, 2], 0] = np.nan
    g = graph_of(inputs)
    path = g.save(tmp_path / "m.onnx", g("Attention", *inputs), opset=23)
    session = ew.Session(path, [runtime], gpu_precision="float32", cache_dir=tmp_path)
    (y,) = session.run(inputs).values()
    assert np.isnan(y[0, 0]).all(-1).tolist() == [False, False, True, False]
    assert not y[0, 0, 0].any()
    assert sum("attention" in step["kernel"] for step in session.plan()["steps"]) == 1


def places(queries, keys, offset, causal=0, left=-1, right=-1):
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + offset)
    within = ((left < 0) | (-ahead <= left)) & ((right < 0) | (ahead <= right))
    return within & ((causal == 0) | (ahead <= 0))


RULES = [(1, -1, -1), (1, 2, -1), (0, 0, -1), (0, -1, 1), (0, 2, 1), (1, 1, 3), (0, 2**63 - 1, 0)]


@pytest.mark.parametrize(("causal", "left", "right"), RULES)
@pytest.mark.parametrize("cache", ["none", "past", "counted"])
def test_causality_and_windows_start_at_the_offset(tmp_path, cache, causal, left, right):
    whole = operands(3, 3, 7)
    inputs, offset, counted = dict(whole), 0, True
    if cache == "past":
        offset = 4
        inputs |= {name: whole[name][:, :, 4:].copy() for name in "kv"}
        inputs |= {"past_" + name: whole[name][:, :, :4].copy() for name in "kv"}
    if cache == "counted":
        inputs["counts"] = np.array([5, 7, 2])
        counts = inputs["counts"].reshape(3, 1, 1, 1)
        offset, counted = counts - 3, np.arange(7) < counts
    rest = {"none": [], "past": [None, "past_k", "past_v"], "counted": [None] * 3 + ["counts"]}
    g = graph_of(inputs)
    rules = {"is_causal": causal, "left_window_size": left, "right_window_size": right}
    y = g("Attention", "q", "k", "v", *rest[cache], **rules)
    wanted = attend(whole, places(3, 7, offset, causal, left, right) & counted)
    actual = ew.Session(g.save(tmp_path / "m.onnx", y, opset=25)).run(inputs)
    assert_close(actual, {y: np.float32(wanted)})


def test_a_static_cache_is_causal_from_its_end(check):
    inputs = operands(2, 3, 8) | {"counts": np.array([6, 2])}
    g = graph_of(inputs)
    y = g("Attention", "q", "k", "v", None, None, None, "counts", is_causal=1)
    visible = places(3, 8, inputs["counts"].reshape(2, 1, 1, 1) - 3, causal=1)
    check(g, [y], inputs, [attend(inputs, visible)], 24)


@pytest.mark.parametrize(("opset", "keys"), [(23, 5), (24, 1)])
def test_a_mask_of_one_key_is_broadcast_or_padded(tmp_path, opset, keys):
    inputs = operands(1, 4, 5)
    g = graph_of(inputs)
    y = g("Attention", *inputs, np.ones((4, 1), bool))
    actual = ew.Session(g.save(tmp_path / "m.onnx", y, opset=opset)).run(inputs)
    assert_close(actual, {y: np.float32(attend(inputs, np.arange(5) < keys))})


def spelled(g, masking):
    scores = g("MatMul", "q", g("Transpose", "k", perm=[0, 1, 3, 2]))
    return g("MatMul", g("Softmax", masking(scores)), "v")


@pytest.mark.parametrize("fill", [-np.inf, LOWEST, -1e9, -1e4])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_where_hides_what_is_not_finite(check, fill, poison):
    inputs = operands(1, 4, 6) | {"hide": np.arange(6) >= 5}
    wanted = softmax(np.where(inputs["hide"], -np.inf, scores_of(inputs))) @ inputs["v"]
    inputs["k"][:, :, 5] = poison
    g = graph_of(inputs)
    check(g, [spelled(g, lambda s: g("Where", "hide", np.float32(fill), s))], inputs, [wanted])


@pytest.mark.parametrize("fill", [LOWEST, -1e9, -1e4])
def test_a_constant_where_over_all_keys_averages_them(check, fill):
    inputs, keep = operands(1, 4, 5), np.tri(4, 5, -1, dtype=bool)
    inputs["k"][:, :, 4] = np.nan
    g = graph_of(inputs)
    y = spelled(g, lambda s: g("Where", keep, s, np.float32(fill)))
    check(g, [y], inputs, [softmax(np.where(keep, scores_of(inputs), fill)) @ inputs["v"]])


def test_a_where_hides_a_nan_in_the_bias_too(check):
    inputs = operands(1, 4, 6) | {"keep": np.arange(6) < 5, "bias": noise(5, 4, 6)}
    inputs["bias"][:, 5] = inputs["k"][:, :, 5] = np.nan
    g = graph_of(inputs)
    y = spelled(g, lambda s: g("Where", "keep", g("Add", s, "bias"), -np.inf))
    scores = np.where(inputs["keep"], scores_of(inputs) + inputs["bias"], -np.inf)
    check(g, [y], inputs, [softmax(scores) @ inputs["v"]])


def test_a_causal_where_before_a_padding_mask(check):
    """As in GPT-2. The first query sees only padding, and so averages all that is hidden once."""
    inputs = operands(1, 4, 5) | {"pad": np.float32([1, 0, 0, 0, 0])}
    causal = np.tri(4, 5, dtype=bool)
    inputs["k"][:, :, 4] = np.nan
    g = graph_of(inputs)
    y = spelled(g, lambda s: g("Add", g("Where", causal, s, LOWEST), g("Mul", "pad", LOWEST)))
    scores = np.where(causal, scores_of(inputs), LOWEST) + inputs["pad"] * LOWEST
    check(g, [y], inputs, [softmax(np.float64(scores)) @ inputs["v"]])


@pytest.mark.parametrize("low", [-1e4, -1e9, LOWEST])
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_finite_mask_over_all_keys(check, low, is_constant):
    """It leaves the scores as they are, or swallows them if it is large enough."""
    inputs, hide = operands(1, 4, 5), np.float32(1 - np.tri(4, 5, -1))
    inputs |= {} if is_constant else {"hide": hide}
    g = graph_of(inputs)
    mask = g("Mul", hide if is_constant else "hide", np.float32(low))
    scores = scores_of(inputs) + hide * np.float32(low)
    y = spelled(g, lambda s: g("Add", s, mask))
    check(g, [y], inputs, [softmax(np.float64(scores)) @ inputs["v"]])


def test_an_added_mask_does_not_hide_a_nan(tmp_path):
    inputs = operands(1, 4, 6) | {"mask": np.float32([0] * 5 + [-np.inf])}
    inputs["k"][:, :, 5] = np.nan
    g = graph_of(inputs)
    path = g.save(tmp_path / "m.onnx", spelled(g, lambda s: g("Add", s, "mask")))
    assert np.isnan(ew.Session(path).run(inputs).popitem()[1]).all()
