"""The runtime "gpu" as users meet it. EDGEWISE_GPU_SWEEP=1 adds the whole suite."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
import suite
from models import Graph
from oracle import assert_close, inputs_for, noise, reference, weights
from test_interrupts import interrupted

ROOT = Path(__file__).resolve().parents[2]
SUITE = Path(os.environ.get("EDGEWISE_SUITE", ROOT / "build/suite"))
MODELS = suite.find_models(suite.NETWORKS, suite.EXPORTERS, SUITE, None)

# As in the C++ tests, so that the two share PoCL's work and leave the user's cache folder alone.
os.environ.setdefault("POCL_CACHE_DIR", f"{tempfile.gettempdir()}/edgewise-pocl-{os.getuid()}")

#: Runs y = 3 * x a few times in a process of its own, and prints where each run ended up.
CHILD = """
import json, os, sys
import numpy as np, edgewise as ew
def run(session):
    x = np.arange(8, dtype=np.float32)
    assert list(session.run({"x": x}).popitem()[1]) == list(3 * x)
    return session.plan()["steps"][-1]["runtime"]
def start():
    return ew.Session(sys.argv[1], sys.argv[2].split(","), 1, gpu_precision="float32")
"""
THREE_RUNS = """
try:
    session = start()
    print(json.dumps([run(session) for _ in range(3)]))
except ew.Error as error:
    print(json.dumps(str(error)))
"""


@pytest.fixture(scope="module", autouse=True)
def device(tmp_path_factory):
    path = tripling(tmp_path_factory.mktemp("probe"))
    try:
        ew.Session(path, ["gpu"], cache_dir=path.parent)
    except ew.Error as error:
        if "OpenCL library" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def faulty_library(tmp_path_factory):
    if not shutil.which("cc") or not Path("/usr/include/CL/cl.h").is_file():
        pytest.skip("it needs a C compiler and OpenCL's headers")
    path = tmp_path_factory.mktemp("faulty") / "libfaulty.so"
    source = ROOT / "tests/backends/opencl/faulty_opencl.c"
    linked = ["-Wl,--no-as-needed", "-l:libOpenCL.so.1", "-ldl"]
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source, *linked], check=True)
    return path


def tripling(folder):
    g = Graph(x=(8,))
    return g.save(folder / "tripling.onnx", g("Mul", "x", 3.0))


def in_child(cache, runtimes, script=THREE_RUNS, **environment):
    """What the script prints, and its notices."""
    variables = {"XDG_CACHE_HOME": cache} | environment
    result = subprocess.run(
        [sys.executable, "-c", CHILD + script, tripling(cache), runtimes],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def block():
    g = Graph(x=(2, 3, 12, 12))
    x = g("Relu", g("Conv", "x", weights(1, 16, 3, 3, 3), noise(2, 16), pads=[1] * 4))
    y = g("Conv", x, weights(3, 16, 1, 3, 3), group=16, pads=[1] * 4)
    y = g("Add", g("Conv", g("Relu", y), weights(4, 16, 16, 1, 1)), x)
    return g, g("Softmax", g("Flatten", g("GlobalAveragePool", g("Concat", x, y, axis=1))))


def runtimes_of(session):
    return {step["runtime"] for step in session.plan()["steps"]}


def test_a_model_runs_wholly_on_the_gpu_and_is_timed(tmp_path, cache):
    g, y = block()
    path, inputs = g.save(tmp_path / "model.onnx", y), inputs_for(g)
    session = ew.Session(path, ["gpu"], profile=True, gpu_precision="float32", cache_dir=cache)
    assert_close(session.run(inputs), reference(path, inputs))
    assert runtimes_of(session) == {"gpu"}
    assert session.profile()["plans"]


def many_products(g):
    y, w = "x", g.constant(np.eye(1024, dtype=np.float32)[::-1].copy())
    for _ in range(100):
        y = g("Relu", g("MatMul", y, w))
    return y


def one_wide_window(g):
    image = g("Reshape", "x", [1, 16, 256, 256])
    return g("Conv", image, np.ones((64, 16, 45, 45), np.float32), pads=[22] * 4)


@pytest.mark.parametrize("build", [many_products, one_wide_window])
def test_ctrl_c_stops_a_run_long_before_its_end(tmp_path, cache, build):
    g = Graph(x=(1024, 1024))
    path = g.save(tmp_path / "model.onnx", build(g))
    session = ew.Session(path, ["gpu"], gpu_precision="float32", cache_dir=cache)
    inputs = {"x": np.random.default_rng(0).integers(0, 9, (1024, 1024)).astype(np.float32)}
    expected = ew.Session(path).run(inputs)
    start = time.monotonic()
    interrupted(lambda: session.run(inputs))
    stopped = time.monotonic()
    assert_close(session.run(inputs), expected)
    assert stopped - start < 0.5 + (time.monotonic() - stopped) / 2


def test_a_container_for_another_family_runs_here(tmp_path, cache, cli):
    g = Graph(x=(50, 16))
    path = g.save(tmp_path / "model.onnx", g("MatMul", "x", weights(1, 16, 24)))
    cli("compile", path, "-o", tmp_path / "model.ewm", "--runtime", "gpu", "--gpu", "adreno")
    session = ew.Session(tmp_path / "model.ewm", gpu_precision="float32", cache_dir=cache)
    assert_close(session.run(inputs_for(g)), reference(path, inputs_for(g)))
    assert runtimes_of(session) == {"gpu"}


def test_an_overflow_in_float16_runs_again_in_float32(tmp_path, cache, capfd):
    session = ew.Session(tripling(tmp_path), ["gpu"], gpu_precision="float16", cache_dir=cache)
    for value, precision in [(2, "float16"), (30000, "float32"), (2, "float32")]:
        (y,) = session.run({"x": np.full(8, value, np.float32)}).values()
        assert list(y) == [3 * value] * 8
        assert {step["precision"] for step in session.plan()["steps"]} == {precision}
    assert capfd.readouterr().err.count("too large for float16") == 1


DENORM, INF_NAN, TO_NEAREST, TO_ZERO = 1, 2, 4, 8


@pytest.mark.parametrize(
    ("config", "trusted"),
    [
        (DENORM | INF_NAN | TO_NEAREST, True),
        (DENORM | INF_NAN | TO_ZERO, False),
        (DENORM | TO_NEAREST, False),
        (INF_NAN | TO_NEAREST, False),
    ],
)
def test_half_arithmetic_is_used_only_where_it_is_exact(faulty_library, tmp_path, config, trusted):
    script = """
session = ew.Session(sys.argv[1], ["gpu"])
run(session)
print(json.dumps(session.plan()["steps"][-1]["precision"]))
"""
    device = {"EDGEWISE_OPENCL_LIBRARY": faulty_library, "HALF_CONFIG": config}
    precision, sources = in_child(tmp_path, "gpu", script, **device)
    assert precision == "float16" and f"#define HALF_MATH {trusted:d}" in sources


def test_a_warm_cache_needs_no_compiler(tmp_path):
    _, notices = in_child(tmp_path, "gpu")
    assert "0 from the cache, 1 built" in notices
    where, notices = in_child(tmp_path, "gpu", POCL_KERNEL_CACHE=0, POCL_DEBUG="llvm")
    assert where == ["gpu"] * 3
    assert "1 from the cache, 0 built" in notices
    assert "llvm_codegen" not in notices


@pytest.mark.parametrize(
    ("fault", "reason", "runs_on_gpu"),
    [
        ("clGetPlatformIDs 1", "finds no device", 0),
        ("clCreateContext 1", "failed to open the device", 0),
        ("clBuildProgram 1", "failed to build a kernel", 0),
        ("clCreateBuffer 2", "out of memory", 0),
        ("clEnqueueReadBuffer 2", "failed to start a step", 1),
    ],
)
def test_a_fault_gives_way_to_the_cpu_or_is_an_error(
    faulty_library, cache, fault, reason, runs_on_gpu
):
    faulty = {"EDGEWISE_OPENCL_LIBRARY": faulty_library, "FAULT": fault}
    where, notices = in_child(cache, "gpu,cpu", **faulty)
    assert where == ["gpu"] * runs_on_gpu + ["cpu"] * (3 - runs_on_gpu)
    assert reason in notices
    assert reason in in_child(cache, "gpu", **faulty)[0]


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("EDGEWISE_OPENCL_LIBRARY", "/no/such/libOpenCL.so", "cannot be loaded"),
        ("EDGEWISE_OPENCL_LIBRARY", "libm.so.6", "lacks clBuildProgram"),
        ("EDGEWISE_OPENCL_LIBRARY", __file__, "ELF"),
        ("EDGEWISE_GPU_DEVICE", "voodoo", "the OpenCL devices are 0 ("),
    ],
)
def test_a_bad_setting_is_named(tmp_path, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ew.Error) as error:
        ew.Session(tripling(tmp_path), ["gpu"])
    assert reason in str(error.value)


def test_a_forked_child_goes_on_without_the_gpu(cache):
    script = """
session = start()
run(session)
if os.fork() == 0:
    print(json.dumps([run(session), run(start())]), flush=True)
    del session
    os._exit(0)
assert os.wait()[1] == 0 and run(session) == "gpu"
"""
    where, notices = in_child(cache, "gpu,cpu", script)
    assert where == ["cpu", "cpu"]
    assert "forked" in notices


@pytest.mark.skipif(
    "EDGEWISE_GPU_SWEEP" not in os.environ, reason="set EDGEWISE_GPU_SWEEP; see `.ci/full gpu`"
)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.label)
def test_the_suite_matches_the_cpu(model, cache):
    if not model.path.is_file():
        pytest.skip(f"{model.path} is absent")
    session = ew.Session(model.path, ["gpu"], gpu_precision="float32", cache_dir=cache)
    inputs = {each.name: noise(0, *each.shape) for each in session.inputs}
    assert_close(session.run(inputs), ew.Session(model.path, ["cpu"]).run(inputs), 1e-3)
