"""The runtime `dsp` on Qualcomm's emulator, for numerics only. It needs the extra `qnn`."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

import edgewise as ew
from half_hazards import HAZARDS, saved_hazard
from models import Graph
from oracle import assert_close, inputs_for, noise, reference, weights

pytestmark = pytest.mark.skipif(
    find_spec("onnxruntime_qnn") is None, reason="it needs the extra 'qnn'; see `.ci/full qnn`"
)

FLOAT16 = 5e-3


def block():
    g = Graph(x=(1, 8, 12, 12))
    y = g("Relu", g("Conv", "x", weights(1, 16, 8, 3, 3), noise(2, 16), pads=[1] * 4))
    y = g("Add", y, g("Conv", y, weights(3, 16, 1, 3, 3), group=16, pads=[1] * 4))
    y = g("Flatten", g("GlobalAveragePool", y))
    return g, [g("Gemm", y, weights(4, 10, 16), transB=1)]


def attention():
    g = Graph(x=(2, 16, 32))
    x = g("LayerNormalization", "x", noise(1, 32), noise(2, 32))
    q, k, v = (
        g("Transpose", g("Reshape", g("MatMul", x, weights(i, 32, 32)), [2, 16, 2, 16]), perm=perm)
        for i, perm in enumerate([[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]])
    )
    y = g("MatMul", g("Softmax", g("Mul", g("MatMul", q, k), 0.25)), v)
    return g, [g("Reshape", g("Transpose", y, perm=[0, 2, 1, 3]), [2, 16, 32])]


def many_ports():
    """More than ten each way, so that no order by name is the order by number."""
    g = Graph(**{f"x{i}": (2, i + 1) for i in range(12)})
    return g, [g("Mul", f"x{i}", i + 2.0) for i in reversed(range(12))]


def one_value_twice():
    g = Graph(x=(4, 8), unused=(3,))
    y = g("Tanh", "x")
    return g, [y, g("Transpose", y), g("Identity", y), g("Identity", "x")]


def scalars():
    g = Graph(x=(4, 8), s=())
    return g, [g("ReduceMean", g("Add", "x", "s"), keepdims=0)]


def with_an_island():
    """Its convolutions are large enough to be worth a call."""
    g = Graph(x=(1, 64, 28, 28))
    y = g("Conv", "x", weights(1, 64, 64, 3, 3))
    y = g("Erf", y, name="island")
    return g, [g("Conv", y, weights(2, 64, 64, 3, 3))]


@pytest.fixture
def dsp(tmp_path):
    def dsp(path, runtimes=("dsp",), **options):
        cache = tmp_path / "cache"
        return ew.Session(path, runtimes=list(runtimes), threads=1, cache_dir=cache, **options)

    return dsp


def saved(build, folder):
    g, outputs = build()
    return g.save(folder / "model.onnx", *outputs), inputs_for(g)


def on_dsp(session):
    return [step for step in session.plan()["steps"] if step["runtime"] == "dsp"]


@pytest.mark.parametrize("build", [block, attention, many_ports, one_value_twice, scalars])
def test_float_models_match_the_reference(dsp, tmp_path, build):
    path, inputs = saved(build, tmp_path)
    for _ in ("compiled", "cached"):
        session = dsp(path)
        for scale in (1, -0.5):
            scaled = {name: np.asarray(x * np.float32(scale)) for name, x in inputs.items()}
            assert_close(session.run(scaled), reference(path, scaled), FLOAT16)
    assert [step["precision"] for step in on_dsp(session)] == ["float16"]
    assert len(list(tmp_path.rglob("*.qnn"))) == 1


@pytest.mark.parametrize("target", [None, "htp"])
@pytest.mark.parametrize("bits", [8, 16])
def test_quantized_models_match_the_cpu(dsp, tmp_path, bits, target):
    path, inputs = saved(block, tmp_path)
    quantized = tmp_path / "quantized.onnx"
    samples = ({name: np.roll(x, i) for name, x in inputs.items()} for i in range(8))
    ew.quantize(path, quantized, samples, "minmax", target, activation_bits=bits)
    session = dsp(quantized)
    assert_close(session.run(inputs), ew.Session(quantized, threads=1).run(inputs), 0.03)
    assert f"int{bits}" in on_dsp(session)[0]["precision"]


def test_the_cpu_takes_what_the_htp_cannot(dsp, tmp_path):
    path, inputs = saved(with_an_island, tmp_path)
    session = dsp(path, ["dsp", "cpu"])
    assert_close(session.run(inputs), reference(path, inputs), FLOAT16)
    assert len(on_dsp(session)) == 2
    assert not any("island" in step["nodes"] for step in on_dsp(session))
    with pytest.raises(ew.Error, match="island"):
        dsp(path)


def test_a_container_holds_the_plan(dsp, tmp_path):
    path, inputs = saved(block, tmp_path)
    ew.compile(path, tmp_path / "model.ewm", runtimes=["dsp", "cpu"])
    session = dsp(tmp_path / "model.ewm", ["dsp", "cpu"])
    assert_close(session.run(inputs), reference(path, inputs), FLOAT16)
    assert on_dsp(session)


def test_an_overflow_is_no_result(dsp, tmp_path):
    g = Graph(x=(4, 8))
    path = g.save(tmp_path / "model.onnx", g("Mul", "x", "x"))
    inputs = {"x": np.full((4, 8), 1000, np.float32)}
    with pytest.raises(ew.Error, match="16-bit floats"):
        dsp(path).run(inputs)
    assert_close(dsp(path, ["dsp", "cpu"]).run(inputs), reference(path, inputs))


@pytest.mark.parametrize("name", HAZARDS)
def test_what_float16_would_spoil_goes_to_the_cpu(dsp, tmp_path, name):
    path, inputs = saved_hazard(name, tmp_path)
    assert_close(dsp(path, ["dsp", "cpu"]).run(inputs), reference(path, inputs), 1e-2)


def test_an_input_beyond_its_floats_is_not_scaled_down_unnoticed(dsp, tmp_path):
    g = Graph(x=(4, 8))
    path = g.save(tmp_path / "model.onnx", g("Mul", "x", 0.01))
    inputs = {"x": np.full((4, 8), 1e6, np.float32)}
    with pytest.raises(ew.Error, match="an input is beyond"):
        dsp(path).run(inputs)
    assert_close(dsp(path, ["dsp", "cpu"]).run(inputs), reference(path, inputs))


def test_sessions_on_several_threads(dsp, tmp_path):
    path, inputs = saved(block, tmp_path)

    def work(_):
        session = dsp(path)
        return [session.run(inputs) for _ in range(5)][-1]

    with ThreadPoolExecutor(3) as pool:
        for outputs in pool.map(work, range(6)):
            assert_close(outputs, reference(path, inputs), FLOAT16)


def test_auto_never_picks_the_emulator(dsp, cli, tmp_path):
    devices = json.loads(cli("devices", "--json").stdout)["devices"]
    if not next(each for each in devices if each["runtime"] == "dsp")["emulated"]:
        pytest.skip("this machine has an NPU")
    assert not on_dsp(dsp(saved(block, tmp_path)[0], ["auto"]))


def test_the_providers_profile_is_read_back(cli, tmp_path):
    path, _ = saved(block, tmp_path)
    csv = tmp_path / "qnn.csv"
    env = os.environ | {"EDGEWISE_QNN_PROFILE": str(csv)}
    flags = ["--runtime", "dsp", "--cache-dir", tmp_path, "--runs", 3, "--json"]
    for _ in ("compiled", "cached"):
        csv.unlink(missing_ok=True)
        json.loads(cli("bench", path, *flags, env=env).stdout)  # Nothing else reaches stdout.
        report = json.loads(cli("report", csv, "--json").stdout)
        assert report["samples"] >= 3
        assert "products" in [each["kind"] for each in report["kinds"]]
