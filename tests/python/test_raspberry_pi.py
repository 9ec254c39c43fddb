"""The C example on the boards of docs/raspberry-pi.md, as qemu-user emulates their processors."""

import os
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
from models import Graph
from native import call
from oracle import assert_close, noise, reference, weights

if "EDGEWISE_PI" not in os.environ:
    pytest.skip("`.ci/full pi` cross-builds what these need", allow_module_level=True)

PROGRAMS = Path(os.environ["EDGEWISE_PI"]) / "bin"
PI_3, PI_4, PI_5 = "cortex-a53", "cortex-a72", "cortex-a76"
X = noise(0, 1, 8, 12, 12)


@pytest.fixture
def network(tmp_path):
    g = Graph(x=X.shape)
    y = g("Relu", g("Conv", "x", weights(1, 16, 8, 3, 3), pads=[1] * 4))
    y = g("Conv", y, weights(2, 16, 1, 3, 3), group=16, pads=[1] * 4)
    return g.save(tmp_path / "m.onnx", g("Conv", y, weights(3, 8, 16, 1, 1), name="y"))


def on_board(core, program, *arguments, code=0):
    emulator = ["qemu-aarch64", "-cpu", core, "-L", "/usr/aarch64-linux-gnu"]
    return call(*emulator, PROGRAMS / program, *arguments, code=code)


def run_app(core, library, model):
    x, y = model.with_name("x.raw"), model.with_name("y.raw")
    X.tofile(x)
    assert on_board(core, f"with_{library}", model, x, y) == ""
    return {"y": np.fromfile(y, np.float32).reshape(X.shape)}


@pytest.mark.parametrize("core", [PI_3, PI_4, PI_5])
def test_one_container_serves_every_board(cli, network, core, tmp_path):
    ew.quantize(network, tmp_path / "int8.onnx", ({"x": np.roll(X, i)} for i in range(8)))
    for model in (network, tmp_path / "int8.onnx"):
        cli("compile", model, "--cpu", "neon,neon-dotprod", "-o", tmp_path / "m.ewm")
        got = run_app(core, "edgewise_execute", tmp_path / "m.ewm")
        assert_close(got, ew.Session(model).run({"x": X}))


@pytest.mark.parametrize("core", [PI_4, PI_5])
def test_the_full_library_compiles_on_the_board(network, core):
    assert_close(run_app(core, "edgewise", network), reference(network, {"x": X}))


@pytest.mark.parametrize(("core", "has_dotprod"), [(PI_4, False), (PI_5, True)])
def test_the_command_names_the_instruction_sets(core, has_dotprod):
    listing = on_board(core, "edgewise", "devices")
    assert "neon" in listing
    assert ("neon-dotprod" in listing) == has_dotprod
