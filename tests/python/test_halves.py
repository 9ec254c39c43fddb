"""Models that float16 would spoil are right wherever it is the default, and others keep it."""

import os
import tempfile
from unittest import mock

import numpy as np
import pytest

import edgewise as ew
import mil_evaluator
from coreml import assert_exports
from half_hazards import (
    HAZARDS,
    SPIKED,
    X,
    f32,
    layer,
    mean,
    normalize,
    rms_norm,
    saved_hazard,
    square,
)
from models import Graph
from oracle import assert_close, inputs_for, reference, weights
from test_random_graphs import Generator

# As in test_gpu.py.
os.environ.setdefault("POCL_CACHE_DIR", f"{tempfile.gettempdir()}/edgewise-pocl-{os.getuid()}")


@pytest.fixture(params=HAZARDS)
def hazard(request, tmp_path):
    return saved_hazard(request.param, tmp_path)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return lambda path, *runtimes: ew.Session(
        path, list(runtimes), threads=1, gpu_precision="float16", cache_dir=cache
    )


def test_core_ml_is_right(hazard):
    assert_exports(*hazard)


def test_the_gpu_is_right_without_giving_up_float16(hazard, session, capfd):
    path, inputs = hazard
    assert_close(session(path, "gpu", "cpu").run(inputs), reference(path, inputs), 1e-2)
    assert "goes on in float32" not in capfd.readouterr().err


@pytest.mark.parametrize("seed", range(int(os.environ.get("EDGEWISE_RANDOM_GRAPHS", "300")) // 30))
def test_random_graphs_mix_precisions(seed, session, tmp_path):
    """The offset takes float32 back to the last layers, while the other outputs do not need it."""
    generator = Generator(seed)
    g, outputs = generator.g, generator.outputs()
    shifted = g("Sub", g("Abs", g("Add", outputs[0], 1e4)), 1e4)
    path, inputs = g.save(tmp_path / "model.onnx", shifted, *outputs[1:]), inputs_for(g)
    assert_close(session(path, "gpu", "cpu").run(inputs), reference(path, inputs), 1e-2)
    assert_exports(path, inputs)


def test_a_plan_keeps_a_hazard_off_the_htp(tmp_path):
    g = Graph(x=X.shape)
    path = g.save(tmp_path / "model.onnx", rms_norm(g, layer(g)))
    with pytest.raises(ew.Error, match="too large for 16-bit floats"):
        ew.compile(path, tmp_path / "model.ewm", runtimes=["dsp"])


def test_only_the_hazard_leaves_float16(session, tmp_path, capfd):
    g = Graph(x=X.shape)
    path = g.save(tmp_path / "model.onnx", layer(g, normalize(g, layer(g))))
    gpu = session(path, "gpu")
    gpu.run({"x": X})
    precisions = [(step["op"], step["precision"]) for step in gpu.plan()["steps"]]
    assert precisions.count(("Linear", "float16")) == 2 and ("Div", "float32") in precisions
    package = assert_exports(path, {"x": X})
    assert "real_div" in package.in_float32() and not {"linear", "conv"} & package.in_float32()
    assert "stay in float32" in capfd.readouterr().err


def ordinary_block(g):
    """Scaled pixels, a gated unit after a norm, an RMS norm, and a softmax with its maximum off."""
    x = layer(g, g("Div", "x", 255.0))
    normal = g("LayerNormalization", x, np.ones(64, f32), np.zeros(64, f32))
    gate = layer(g, normal)
    gated = g("Mul", g("Mul", gate, g("Sigmoid", gate)), g("MatMul", normal, weights(1, 64, 64)))
    x = g("Add", x, layer(g, gated))
    powers = g("Exp", g("Sub", x, g("ReduceMax", x, axes=[1])))
    return g("Div", powers, g("ReduceSum", powers, [1]))


def test_an_ordinary_model_stays_in_float16(session, tmp_path):
    g = Graph(x=X.shape)
    path, inputs = g.save(tmp_path / "model.onnx", ordinary_block(g)), {"x": 100 * X}
    assert not assert_exports(path, inputs).in_float32()
    gpu = session(path, "gpu")
    assert_close(gpu.run(inputs), reference(path, inputs), 1e-2)
    assert {step["precision"] for step in gpu.plan()["steps"]} == {"float16"}


@pytest.mark.parametrize("depth", [16, 64, 256, 4096])
def test_no_input_up_to_1024_overflows_a_first_layer(depth, tmp_path):
    w = 2 * weights(0, depth, 8)
    g = Graph(x=(8, depth))
    path = g.save(tmp_path / "model.onnx", g("MatMul", "x", w))
    package = assert_exports(path, {"x": 1024 * np.sign(w.T).copy()})
    assert bool(package.in_float32()) == (1024 * abs(w).sum(axis=0).max() > 65504)


def test_the_usual_rms_norm_stays_on_the_neural_engine(tmp_path):
    g = Graph(x=X.shape)
    y = g("Div", "x", g("Sqrt", g("Add", mean(g, square(g)), 1e-6)))
    assert not assert_exports(g.save(tmp_path / "model.onnx", y), {"x": SPIKED}).in_float32()


def test_a_large_mask_leaves_attention_on_the_neural_engine(tmp_path):
    g = Graph(x=(1, 4, 64), keep=(np.int64, (1, 1, 4)))
    q = layer(g)
    mask = g("Mul", g("Sub", 1.0, g("Cast", "keep", to=1)), np.finfo(f32).min)
    scores = g("Mul", g("MatMul", q, g("Transpose", q, perm=[0, 2, 1])), 0.125)
    path = g.save(tmp_path / "model.onnx", g("MatMul", g("Softmax", g("Add", scores, mask)), q))
    package = assert_exports(path, inputs_for(g) | {"keep": np.array([[[1, 0, 1, 1]]])})
    assert not {"softmax", "matmul", "einsum", "linear", "conv"} & package.in_float32()


def round_away(x):
    return np.trunc(x + np.copysign(0.5, x))


def plain_softplus(x):
    return np.log1p(np.exp(x).astype(np.float16))


def rounding_cast(x, dtype):
    return np.rint(x) if dtype == "int32" else x


@pytest.mark.parametrize(
    ("op", "attributes"), [("Round", {}), ("Softplus", {}), ("Mish", {}), ("Cast", {"to": 6})]
)
def test_core_ml_is_right_however_it_reads_its_own_documentation(op, attributes, tmp_path):
    x = f32([-20, -3.5, -2.5, -1.75, -0.5, 0, 0.25, 0.5, 1.5, 2.5, 2.75, 12, 20])
    g = Graph(x=x.shape)
    path = g.save(tmp_path / "model.onnx", g(op, "x", **attributes), opset=18)
    device = {"round": round_away, "softplus": plain_softplus, "cast": rounding_cast}
    with mock.patch.dict(mil_evaluator.OPERATIONS, device):
        assert_exports(path, {"x": x}, 1e-3)


def test_core_ml_refuses_a_constant_beyond_its_integers(tmp_path):
    g = Graph(x=(np.int64, (4,)))
    path = g.save(tmp_path / "model.onnx", g("Mod", "x", 1 << 40, name="hash"))
    with pytest.raises(ew.Error, match=r"'hash'.*32-bit"):
        ew.export(path, tmp_path / "model.mlpackage", "ane")
