"""Lists of runtimes: what runs where, and what is said of it. The GPU here is any OpenCL device."""

import json
import os

import numpy as np
import pytest

import edgewise as ew
from exit_codes import DEVICE
from models import Graph
from oracle import assert_close, assert_matches, inputs_for, noise, reference, weights

pytestmark = pytest.mark.skipif(
    not any(device.runtime == "gpu" and device.available for device in ew.devices()),
    reason="there is no OpenCL device",
)
INPUTS = {"x": noise(0, 256, 256)}


@pytest.fixture(autouse=True)
def slow_cpu(monkeypatch):
    """A fast one would keep these small layers from the GPU."""
    monkeypatch.setenv("EDGEWISE_CPU", "portable")


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "runtimes"))


def only_on_cpu(g, x, name):
    """No GPU kernel computes in float64."""
    return g("Cast", g("Sin", g("Cast", x, to=11), name=name), to=1)


@pytest.fixture
def mixed(tmp_path):
    g = Graph(x=(256, 256))
    y = only_on_cpu(g, g("MatMul", "x", weights(0, 256, 256).T, name="first"), "odd")
    return g.save(tmp_path / "m.onnx", g("MatMul", y, weights(1, 256, 256).T, name="last"))


def places(plan):
    return {node: step["runtime"] for step in plan["steps"] for node in step["nodes"]}


def test_a_node_that_the_gpu_cannot_take_goes_to_the_cpu_with_a_notice(mixed, capsys):
    session = ew.Session(mixed, runtimes=["gpu", "cpu"], gpu_precision="float32")
    assert_close(session.run(INPUTS), reference(mixed, INPUTS))
    assert places(session.plan()).items() >= {"first": "gpu", "odd": "cpu", "last": "gpu"}.items()
    assert "'odd': on cpu; not on gpu, as it has no kernel" in capsys.readouterr().err
    assert any("'odd': on cpu" in reason for reason in session.plan()["fallbacks"])


def test_a_list_without_the_cpu_names_the_nodes(mixed, tmp_path):
    with pytest.raises(ew.Error, match=r"(?s)add 'cpu'.*'odd'"):
        ew.Session(mixed, runtimes=["gpu"])
    ew.compile(mixed, tmp_path / "m.ewm", runtimes=["gpu", "cpu"])
    with pytest.raises(ew.Error, match=r"(?s)add 'cpu'.*'odd'"):
        ew.Session(tmp_path / "m.ewm", runtimes=["gpu"])


def test_an_empty_output_is_not_moved(tmp_path):
    g = Graph(x=(4, 16))
    y = g("MatMul", "x", weights(0, 16, 16))
    path = g.save(tmp_path / "m.onnx", y, g("Slice", y, [0], [0]))
    assert_matches(path, inputs_for(g), runtimes=["gpu"], gpu_precision="float32")


def test_nothing_comes_after_the_cpu(mixed):
    assert set(places(ew.Session(mixed, runtimes=["cpu", "gpu"]).plan()).values()) == {"cpu"}


@pytest.mark.parametrize("runtimes", [["gpu", "cpu"], ["auto"]])
def test_small_islands_stay_on_the_cpu(runtimes, tmp_path):
    g = Graph(x=(4, 16))
    y = "x"
    for i in range(6):
        y = g("MatMul", only_on_cpu(g, y, f"odd{i}"), weights(i, 16, 16))
    path = g.save(tmp_path / "m.onnx", y)
    assert ew.Session(path, runtimes=runtimes).plan()["steps"] == ew.Session(path).plan()["steps"]
    assert_matches(path, inputs_for(g), runtimes=runtimes)


def test_auto_says_what_it_measured(mixed, capsys):
    assert_matches(mixed, INPUTS, runtimes=["auto"], gpu_precision="float32")
    assert "times as long as cpu" in capsys.readouterr().err
    with pytest.raises(ew.Error, match="give it alone"):
        ew.Session(mixed, runtimes=["auto", "cpu"])


def test_a_container_has_its_list_and_a_plan_to_fall_back_to(cli, mixed, tmp_path):
    cli("compile", mixed, "-o", container := tmp_path / "m.ewm", "--runtime", "gpu,cpu")
    without_gpu = os.environ | {"EDGEWISE_OPENCL_LIBRARY": str(tmp_path / "absent.so")}
    for env, runtime in [(None, "gpu"), (without_gpu, "cpu")]:
        result = cli("inspect", container, "--json", env=env)
        assert places(json.loads(result.stdout))["first"] == runtime
        assert "no plan" not in result.stderr
        assert ("'gpu' is not available" in result.stderr) == (runtime == "cpu")
    assert (
        "absent.so"
        in cli("inspect", container, "--runtime=gpu", env=without_gpu, code=DEVICE).stderr
    )
    session = ew.Session(container, gpu_precision="float32")
    assert_close(session.run(INPUTS), reference(mixed, INPUTS))


def test_a_strict_list_compiles_though_its_rest_could_not_take_over(tmp_path, capsys):
    g = Graph(x=(8,))
    path = g.save(tmp_path / "m.onnx", g("Gather", g("Relu", "x"), [3, 0, 2, 7]))
    ew.compile(path, tmp_path / "m.ewm", runtimes=["dsp", "gpu"])
    assert "left out" in capsys.readouterr().err


def test_tuning_races_the_whole_plan_and_keeps_its_times(mixed, tmp_path):
    options = {"tune": True, "tune_seconds": 4, "tune_cache": tmp_path / "times.json"}
    ew.compile(mixed, tmp_path / "m.ewm", runtimes=["gpu", "cpu"], **options)
    gpu = next(device for device in ew.devices() if device.runtime == "gpu")
    assert '"race ' in (tmp_path / "times.json").read_text().partition(gpu.name)[2]
    session = ew.Session(tmp_path / "m.ewm", gpu_precision="float32")
    assert places(session.plan())["first"] == "gpu"
    assert_close(session.run(INPUTS), reference(mixed, INPUTS))


def test_a_container_for_the_cpu_is_replanned(mixed, tmp_path, capsys):
    ew.compile(mixed, tmp_path / "m.ewm")
    session = ew.Session(tmp_path / "m.ewm", runtimes=["gpu", "cpu"])
    assert places(session.plan())["first"] == "gpu"
    assert "--runtime gpu,cpu" in capsys.readouterr().err


def test_a_mixed_plan_is_profiled_and_reported(cli, mixed, tmp_path):
    np.save(tmp_path / "x.npy", INPUTS["x"])
    run = ["run", mixed, "--input", tmp_path / "x.npy", "--output-dir", tmp_path / "out"]
    cli(*run, "--runtime", "gpu,cpu", "--profile", "--runs", 3)
    steps = json.loads(cli("report", tmp_path / "out", "--json").stdout)["plans"][0]["steps"]
    assert {step["runtime"] for step in steps if step["ms"]["mean"] > 0} == {"gpu", "cpu"}
    assert [step["runtime"] for step in steps if step["kernel"].endswith("load")] == 4 * ["gpu"]
