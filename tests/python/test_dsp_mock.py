"""The runtime `dsp` on a stand-in for ONNX Runtime that claims to have an NPU.

It shows what we ask of the library and how we take its failures, and needs no extra.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from exit_codes import DEVICE
from models import Graph
from oracle import noise

ROOT = Path(__file__).resolve().parents[2]
X = noise(0, 4, 8)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    if shutil.which("c++") is None:
        pytest.skip("it needs a C++ compiler")
    folder = tmp_path_factory.mktemp("libraries")
    source = ROOT / "tests/backends/qnn/mock_onnxruntime.cpp"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT}/src"]
    subprocess.run(["c++", *flags, source, "-o", folder / "libonnxruntime.so.1"], check=True)
    (folder / "libonnxruntime_providers_qnn.so").touch()
    return folder


class Phone:
    """Runs a Relu there. After each run, `asked` holds what the library was told."""

    def __init__(self, cli, folder, libraries):
        self.cli, self.folder, self.cache = cli, folder, folder / "cache"
        g = Graph(x=X.shape)
        self.model = g.save(folder / "model.onnx", g("Relu", "x", name="y"))
        np.save(folder / "x.npy", X)
        self.env = {key: value for key, value in os.environ.items() if "ORT_" not in key}
        self.env |= {"EDGEWISE_QNN_DIR": str(libraries), "MOCK_LOG": str(folder / "log")}

    def run(self, *flags, runtime="dsp", fault="", code=0):
        log, out = self.folder / "log", self.folder / "out"
        log.write_text("")
        shutil.rmtree(out, ignore_errors=True)
        flags += ("--runtime", runtime, "--cache-dir", self.cache, "--output-dir", out)
        env = self.env | {"MOCK_FAULT": fault}
        result = self.cli(
            "run", self.model, "--input", f"x={self.folder}/x.npy", *flags, env=env, code=code
        )
        self.asked = dict(line.split("=", 1) for line in log.read_text().splitlines())
        if code == 0:
            y = np.fromfile(out / "Result_0/y.raw", np.float32)
            np.testing.assert_array_equal(y, np.maximum(X, 0).ravel())
        return result.stderr

    def dsp(self):
        listing = json.loads(self.cli("devices", "--json", env=self.env).stdout)
        return next(each for each in listing["devices"] if each["runtime"] == "dsp")


@pytest.fixture
def phone(cli, tmp_path, libraries):
    return Phone(cli, tmp_path, libraries)


@pytest.mark.parametrize("runtime", ["dsp", "npu", "aip"])
def test_it_runs_with_no_fallback_and_no_telemetry(phone, runtime):
    phone.run(runtime=runtime)
    assert phone.asked["ran"] == "1"
    assert phone.asked["session.disable_cpu_ep_fallback"] == "1"
    assert phone.asked["telemetry_disabled"] == "1"
    assert "soc_model" not in phone.asked


def test_an_npu_is_no_emulator(phone):
    assert (phone.dsp()["available"], phone.dsp()["emulated"]) == (True, False)


def test_the_performance_profile_is_passed_on(phone):
    for name in ("burst", "low_power_saver"):
        phone.run("--perf-profile", name)
        assert phone.asked["htp_performance_mode"] == name
    phone.run("--perf-profile", "system_settings")
    assert "htp_performance_mode" not in phone.asked


def test_the_context_is_cached(phone):
    assert "compiled a context" in phone.run()
    assert phone.asked["opened"] == "model"
    assert "used the cached context" in phone.run()
    assert phone.asked["opened"] == "context"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_context_is_rebuilt(phone, damage):
    phone.run()
    (entry,) = phone.cache.rglob("*.qnn")
    entry.write_bytes(damage(entry.read_bytes()))
    assert "it is damaged" in phone.run()
    assert "used the cached context" in phone.run()
    assert list(entry.parent.iterdir()) == [entry]


def test_a_context_that_the_device_refuses_is_rebuilt(phone):
    phone.run()
    assert "for another chip" in phone.run(fault="context")
    assert (phone.asked["opened"], phone.asked["ran"]) == ("model", "1")


def test_another_release_does_not_get_the_context(phone, libraries, tmp_path):
    phone.run()
    newer = shutil.copytree(libraries, tmp_path / "newer")
    (newer / "build_and_package_info.py").write_text("qnn_version = '9.9'\n")
    phone.env["EDGEWISE_QNN_DIR"] = str(newer)
    assert "compiled a context" in phone.run()
    assert "QAIRT 9.9" in phone.dsp()["detail"]


def test_a_cache_that_cannot_be_written_costs_only_time(phone):
    phone.cache.write_text("a file")
    assert "will not be cached" in phone.run()
    assert phone.asked["ran"] == "1"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("version", "1.24 or later is needed"),
        ("compile", "cannot finalize the graph"),
        ("ports", "matches none of its operands"),
        ("run", "the NPU restarted"),
    ],
)
def test_a_failure_falls_back_or_is_an_error(phone, fault, message):
    assert message in phone.run(runtime="dsp,cpu", fault=fault)
    assert "ran" not in phone.asked
    assert message in phone.run(fault=fault, code=DEVICE)


def test_the_packages_are_found_in_a_python_environment(phone, libraries, tmp_path):
    packages = tmp_path / "env/lib/python3.12/site-packages"
    for name, folder in [
        ("libonnxruntime.so.1", "onnxruntime/capi"),
        ("libonnxruntime_providers_qnn.so", "onnxruntime_qnn"),
    ]:
        (packages / folder).mkdir(parents=True)
        shutil.copy(libraries / name, packages / folder)
    del phone.env["EDGEWISE_QNN_DIR"]
    phone.env["PYTHONPATH"] = f"/nowhere::{packages}"
    assert "0.0-mock" in phone.dsp()["detail"]


def test_without_the_extra_it_says_how_to_install_it(phone, tmp_path):
    phone.env["EDGEWISE_QNN_DIR"] = str(tmp_path)
    assert "pip install '.[qnn]'" in phone.run(code=DEVICE)
    assert "pip install '.[qnn]'" in phone.run(runtime="dsp,cpu")
    assert not phone.dsp()["available"]
