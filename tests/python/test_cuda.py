"""The runtime "cuda" as users meet it, on the stand-in driver of tests/backends/cuda.

EDGEWISE_GPU_SWEEP=1 adds more spellings and the whole suite. With EDGEWISE_CUDA_HARDWARE=1, the
tests that need no injected fault run on this machine's GPU.
"""

import ctypes
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
import spellings
import suite
from exit_codes import DEVICE
from models import Graph
from native import BUILD, ROOT
from oracle import assert_close, assert_matches, inputs_for, noise, reference, weights

STAND_IN = BUILD / "tests/backends/cuda/libcuda_stand_in.so"
LIBRARIES = ("EDGEWISE_CUDA_LIBRARY", "EDGEWISE_NVRTC_LIBRARY")
FAULT = "EDGEWISE_STAND_IN_FAULT"
SUITE = Path(os.environ.get("EDGEWISE_SUITE", ROOT / "build/suite"))
NETWORKS = suite.NETWORKS + suite.TESTED_NETWORKS
FLOAT16 = 5e-3
CHECKED = "checked against the CPU"
X = {"x": noise(0, 20, 32)}

sweep = pytest.mark.skipif(
    "EDGEWISE_GPU_SWEEP" not in os.environ, reason="it takes minutes; see `.ci/full cuda`"
)


@pytest.fixture
def stand_in(monkeypatch):
    """Gives a function that counts what the driver has done."""
    for variable in LIBRARIES:
        monkeypatch.setenv(variable, str(STAND_IN))
    library = ctypes.CDLL(str(STAND_IN))
    return lambda event: library.stand_in_count(event.encode())


@pytest.fixture(autouse=True)
def device(request, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    if "EDGEWISE_CUDA_HARDWARE" not in os.environ:
        request.getfixturevalue("stand_in")


def linear(path, seed=0, gain=1, rows=20):
    g = Graph(x=(rows, 32))
    return g.save(path, g("MatMul", "x", gain * weights(seed, 24, 32).T, name="layer"))


@pytest.fixture
def layer(tmp_path):
    return linear(tmp_path / "layer.onnx")


def runtimes_of(session):
    return {step["runtime"] for step in session.plan()["steps"]}


def copies_between_layers(session):
    kernels = [step["kernel"] for step in session.plan()["steps"]]
    layers = [i for i, kernel in enumerate(kernels) if kernel not in ("upload", "copy", "download")]
    return kernels[layers[0] : layers[-1]].count("copy")


def conv(g, x, seed, *shape, **attributes):
    pads = [shape[-1] // 2] * 4
    return g("Conv", x, weights(seed, *shape), noise(seed, shape[0]), pads=pads, **attributes)


def small_cnn():
    """A stem, then a block of each kind that the suite's CNNs have."""
    g = Graph(x=(1, 3, 21, 19))
    x = g("Relu", conv(g, "x", 0, 16, 3, 3, 3, strides=[2, 2]))
    x = g("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    x = g("Relu", g("Add", x, conv(g, x, 1, 16, 16, 3, 3)))
    y = g("Clip", conv(g, x, 2, 32, 16, 1, 1), 0.0, 6.0)
    y = g("Clip", conv(g, y, 3, 32, 1, 3, 3, group=32), 0.0, 6.0)
    y = g("Mul", y, g("Sigmoid", conv(g, g("GlobalAveragePool", y), 4, 32, 32, 1, 1)))
    y = g("Concat", conv(g, y, 5, 8, 32, 1, 1), conv(g, y, 6, 16, 32, 3, 3), axis=1)
    return g, g("Gemm", g("Flatten", g("GlobalAveragePool", y)), weights(7, 10, 24), transB=1)


def small_transformer():
    g, attention = Graph(x=(1, 17, 32)), spellings.SelfAttention(1, 17, 2, 16, masked=True)
    x = g("Add", "x", attention.packed(g))
    y = g("LayerNormalization", x, noise(1, 32), noise(2, 32))
    y = g("Gelu", g("MatMul", y, weights(3, 64, 32).T))
    return g, g("Add", x, g("MatMul", y, weights(4, 32, 64).T))


@pytest.mark.parametrize("build", [small_cnn, small_transformer])
@pytest.mark.parametrize("precision", ["float16", pytest.param("float32", marks=sweep)])
def test_a_small_network_is_right_and_has_no_transposes(build, precision, tmp_path):
    g, y = build()
    path, inputs = g.save(tmp_path / "m.onnx", y, opset=20), inputs_for(g)
    session = ew.Session(path, ["cuda"], gpu_precision=precision)
    tolerance = FLOAT16 if precision == "float16" else 1e-4
    assert_close(session.run(inputs), reference(path, inputs), tolerance)
    assert runtimes_of(session) == {"cuda"}
    assert copies_between_layers(session) == 0
    in_float16 = any(step.get("precision") == "float16" for step in session.plan()["steps"])
    assert in_float16 == (precision == "float16")


@pytest.mark.parametrize(
    ("shape", "family"),
    [
        ((17, 32), spellings.linear(17, 32, 24)),
        ((1, 6, 7, 16), spellings.residual(16, 2)),
        ((2, 17, 32), spellings.SelfAttention(2, 17, 2, 16, masked=True).spellings()),
    ],
    ids=["linear", "residual", "attention"],
)
def test_all_spellings_get_one_plan_without_copies(shape, family, tmp_path):
    plans = set()
    for name, spell in family.items():
        g = Graph(x=shape)
        path, inputs = g.save(tmp_path / f"{name}.onnx", spell(g), opset=23), inputs_for(g)
        session = ew.Session(path, ["cuda"])
        assert_close(session.run(inputs), reference(path, inputs), FLOAT16)
        plans.add(tuple(step["kernel"] for step in session.plan()["steps"]))
    assert len(plans) == 1
    assert "copy" not in plans.pop()


@sweep
@pytest.mark.parametrize("exporter", suite.EXPORTERS)
@pytest.mark.parametrize("name", NETWORKS)
def test_the_suite_is_wholly_on_cuda_and_right(name, exporter, tmp_path_factory):
    path, inputs = SUITE / exporter / f"{name}.onnx", {"image": 2 * noise(0, 1, 3, 224, 224)}
    session = ew.Session(path, ["cuda"], cache_dir=tmp_path_factory.getbasetemp() / "cuda")
    assert runtimes_of(session) == {"cuda"}
    if name in suite.CNNS:
        assert copies_between_layers(session) == 0
    assert_close(session.run(inputs), reference(path, inputs), 3e-2)


def test_elementwise_steps_share_a_launch_and_a_run_is_one_graph(stand_in, tmp_path):
    g = Graph(x=(20, 32), z=(32,))
    y = g("Div", g("Sub", "z", g("Exp", g("Abs", "x"))), 3.0)
    path, inputs = g.save(tmp_path / "m.onnx", y), inputs_for(g)
    session = ew.Session(path, ["cuda"], gpu_precision="float32")
    before = {event: stand_in(event) for event in ("enqueued", "graphs", "kernels")}
    assert_close(session.run(inputs), reference(path, inputs))
    assert [stand_in(event) - count for event, count in before.items()] == [1, 1, 1]
    assert [step["kernel"] for step in session.plan()["steps"]].count("elementwise") == 4


def test_the_profile_has_each_steps_time(layer):
    session = ew.Session(layer, ["cuda"], profile=True)
    assert_close(session.run(X), reference(layer, X), FLOAT16)
    (profile,) = session.profile()["plans"]
    (upload,), (product,), (download,) = profile["step_ms"]
    assert runtimes_of(session) == {"cuda"}
    assert 0 < product < upload + product + download <= profile["total_ms"][0]


def test_one_plan_serves_all_sizes(tmp_path):
    path = linear(tmp_path / "m.onnx", rows="n")
    ew.compile(path, tmp_path / "m.ewm", runtimes=["cuda"])
    session = ew.Session(tmp_path / "m.ewm")
    for rows in (1, 150, 7):
        inputs = {"x": noise(rows, rows, 32)}
        assert_close(session.run(inputs), reference(path, inputs), FLOAT16)
        assert runtimes_of(session) == {"cuda"}


def test_sessions_run_side_by_side(layer):
    sessions = [ew.Session(layer, ["cuda"]) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for outputs in pool.map(lambda session: session.run(X), sessions):
            assert_close(outputs, reference(layer, X), FLOAT16)


def test_an_overflow_is_run_again_in_float32(tmp_path, capsys):
    path, loud = linear(tmp_path / "m.onnx", gain=4), {"x": 6e4 * X["x"]}
    assert_matches(path, loud, runtimes=["cuda"])
    error = capsys.readouterr().err
    assert "a value became too large for float16" in error
    assert error.count(CHECKED) == 2


def test_a_node_without_a_kernel_runs_on_the_cpu_between_two_graphs(monkeypatch, tmp_path):
    monkeypatch.setenv("EDGEWISE_CPU", "portable")
    g = Graph(x=(256, 256))
    y = g("CumSum", g("MatMul", "x", weights(0, 256, 256).T), 1)
    path, inputs = (
        g.save(tmp_path / "m.onnx", g("MatMul", y, weights(1, 256, 256).T)),
        inputs_for(g),
    )
    session = ew.Session(path, ["cuda", "cpu"], gpu_precision="float32")
    assert_close(session.run(inputs), reference(path, inputs))
    assert [step["kernel"] for step in session.plan()["steps"]].count("download") == 2


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("EDGEWISE_CUDA_LIBRARY", "absent.so", "driver cannot be loaded (absent.so"),
        ("EDGEWISE_CUDA_LIBRARY", "libm.so.6", "lacks cuInit"),
        ("EDGEWISE_NVRTC_LIBRARY", "absent.so", "NVRTC cannot be loaded (absent.so"),
        (FAULT, "no_device", "no CUDA-capable device"),
        (FAULT, "old_gpu", "is sm_72, but the kernels need sm_80"),
        (FAULT, "no_memory", "out of memory"),
        (FAULT, "no_compiler", "the compiler is out of order"),
        (FAULT, "wrong_mma", "wrong results for this model: node 'layer'"),
        (FAULT, "wrong_graph", "other results in a graph"),
    ],
)
def test_it_falls_back_or_fails_and_says_why(
    variable, value, reason, stand_in, layer, cli, monkeypatch, capsys
):
    monkeypatch.setenv(variable, value)
    session = ew.Session(layer, ["cuda", "cpu"])
    assert_close(session.run(X), reference(layer, X))
    assert runtimes_of(session) == {"cpu"}
    assert reason in capsys.readouterr().err
    error = cli("inspect", layer, "--runtime", "cuda", code=DEVICE).stderr
    assert reason in error
    assert "add 'cpu'" in error


def test_a_gpu_that_is_lost_in_a_run_gives_way_and_nothing_leaks(stand_in, layer, monkeypatch):
    alive = stand_in("objects made") - stand_in("objects destroyed")
    session = ew.Session(layer, ["cuda", "cpu"])
    session.run(X)
    monkeypatch.setenv(FAULT, "lost")
    assert_close(session.run(X), reference(layer, X))
    assert runtimes_of(session) == {"cpu"}
    del session
    assert stand_in("objects made") - stand_in("objects destroyed") == alive


def test_a_container_compiles_without_a_driver_and_runs_either_way(stand_in, layer, cli, tmp_path):
    absent = os.environ | {"EDGEWISE_CUDA_LIBRARY": "absent.so"}
    cli("compile", layer, "-o", tmp_path / "m.ewm", "--runtime", "cuda,cpu", env=absent)
    for env, runtime in [(None, "cuda"), (absent, "cpu")]:
        result = cli("inspect", tmp_path / "m.ewm", "--json", env=env)
        assert {step["runtime"] for step in json.loads(result.stdout)["steps"]} == {runtime}
        assert "no plan" not in result.stderr


def test_a_verdict_holds_for_one_model_on_one_gpu(stand_in, layer, tmp_path, monkeypatch, capsys):
    def is_checked(path, **options):
        ew.Session(path, ["cuda"], **options)
        return CHECKED in capsys.readouterr().err

    assert is_checked(layer)
    compilations, kernels = stand_in("compilations"), stand_in("kernels")
    assert not is_checked(layer)
    assert (stand_in("compilations"), stand_in("kernels")) == (compilations, kernels)
    assert is_checked(linear(tmp_path / "other.onnx", seed=1))
    assert is_checked(layer, gpu_precision="float32")
    monkeypatch.setenv(FAULT, "other_gpu")
    assert is_checked(layer)


def test_a_bad_verdict_lasts_until_its_file_is_deleted(stand_in, layer, tmp_path, monkeypatch):
    monkeypatch.setenv(FAULT, "wrong_mma")
    with pytest.raises(ew.DeviceError, match="wrong results"):
        ew.Session(layer, ["cuda"])
    monkeypatch.delenv(FAULT)
    (verdict,) = tmp_path.rglob("*.verdict")
    with pytest.raises(ew.DeviceError, match=f"delete .*{verdict.name}"):
        ew.Session(layer, ["cuda"])
    verdict.unlink()
    assert_matches(layer, X, FLOAT16, runtimes=["cuda"])


def test_neither_zeros_nor_timing_let_a_wrong_gpu_pass(stand_in, layer, cli, tmp_path, monkeypatch):
    monkeypatch.setenv(FAULT, "wrong_mma")
    with pytest.raises(ew.DeviceError, match="wrong results"):
        ew.Session(layer, ["cuda"]).run({"x": np.zeros_like(X["x"])})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "fresh"))
    assert "wrong results" in cli("bench", layer, "--runtime", "cuda", code=DEVICE).stderr
    alone = os.environ | {
        "EDGEWISE_OPENCL_LIBRARY": "none",
        "XDG_CACHE_HOME": str(tmp_path / "auto"),
    }
    error = cli("inspect", layer, "--runtime", "auto", env=alone).stderr
    assert "chose cpu; cuda was not timed, as Stand-in gives wrong results" in error


def test_the_models_result_is_checked_as_well_as_its_steps(stand_in, tmp_path, monkeypatch):
    """Only the first layer's results are large enough to show the fault."""
    g = Graph(x=(20, 32))
    y = g("Relu", g("MatMul", "x", noise(0, 32, 32)))
    path = g.save(tmp_path / "m.onnx", g("MatMul", y, weights(1, 32, 32)))
    monkeypatch.setenv(FAULT, "narrow_mma")
    with pytest.raises(ew.DeviceError, match="but its result does not"):
        ew.Session(path, ["cuda"])


def test_a_damaged_or_unwritable_cache_does_no_harm(layer, tmp_path, capsys):
    ew.Session(layer, ["cuda"])
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".cubin", ".verdict"}
    for path in files:
        path.write_bytes(path.read_bytes()[:-2])
    capsys.readouterr()
    assert_matches(layer, X, FLOAT16, runtimes=["cuda"])
    assert CHECKED in capsys.readouterr().err
    assert_matches(layer, X, FLOAT16, runtimes=["cuda"], cache_dir=layer)
    assert capsys.readouterr().err.count("are not cached") == 1


def test_tuning_times_kernels_on_the_gpu(layer, tmp_path):
    options = {"tune": True, "tune_seconds": 30, "tune_cache": tmp_path / "times.json"}
    ew.compile(layer, tmp_path / "m.ewm", runtimes=["cuda"], **options)
    assert "cuda orin" in (tmp_path / "times.json").read_text()
    assert_close(ew.Session(tmp_path / "m.ewm").run(X), reference(layer, X), FLOAT16)
