"""The command for Windows, under Wine. The one for Linux is its oracle."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import edgewise as ew
from decoders import Decoder
from models import Graph
from oracle import assert_close, noise, reference, weights

if "EDGEWISE_WINDOWS" not in os.environ:
    pytest.skip("`.ci/full windows` cross-builds what these need", allow_module_level=True)

BUILT = Path(os.environ["EDGEWISE_WINDOWS"])
X = noise(0, 1, 3, 16, 16)


@pytest.fixture
def windows(tmp_path, monkeypatch):
    """Runs the command in a folder whose name no code page but UTF-8 can spell."""
    folder = tmp_path / "modèle 模型"
    folder.mkdir()
    monkeypatch.chdir(folder)
    wine = {"WINEPREFIX": str(BUILT / "wine"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}

    def windows(*arguments, code=0):
        # Wine's services outlive the command, and would keep a pipe open.
        with open(tmp_path / "printed", "w+", encoding="utf-8", newline="") as printed:
            command = ["wine", BUILT / "edgewise.exe", *arguments]
            result = subprocess.run(
                command, stdout=printed, stderr=printed, env=os.environ | wine, timeout=600
            )
            printed.seek(0)
            text = printed.read()
        assert result.returncode == code, text
        return text

    windows("--version")  # The first run makes Wine's folder, and says so.
    return windows


@pytest.fixture
def network(windows):
    """Its container is large enough to be mapped."""
    g = Graph(x=X.shape)
    y = g("Flatten", g("Relu", g("Conv", "x", weights(1, 8, 3, 3, 3), pads=[1] * 4)))
    np.save("вход.npy", X)
    return g.save(Path("сеть.onnx"), g("MatMul", y, weights(2, 2048, 160), name="y"))


def test_compiles_and_runs(windows, network):
    onnx.save(onnx.load(network), "外.onnx", save_as_external_data=True, location="重み")
    for _ in range(2):  # The second time replaces all that the first wrote.
        windows("compile", "外.onnx", "-o", "网.ewm")
        flags = ["--output-dir", "結果", "--output-format", "npy", "--threads", "2", "--profile"]
        windows("run", "网.ewm", "--input", "x=вход.npy", *flags)
    expected = reference(network, {"x": X})
    assert_close({"y": np.load("結果/Result_0/y.npy")}, expected)
    assert_close(ew.Session("网.ewm").run({"x": X}), expected)
    windows("report", "結果", "--html", "отчёт.html")
    assert "网.ewm" in Path("отчёт.html").read_text()
    assert not list(Path().rglob("*.tmp"))


def test_measures(windows, network):
    figures = json.loads(windows("bench", network, "--runs", "2", "--json"))
    assert 1 << 20 < figures["peak_rss_bytes"] < 1 << 32


@pytest.mark.parametrize("name", ["é.png", "é.jpg"])
def test_reads_images(windows, cli, network, name):
    Image.fromarray(np.uint8(X[0].T * 100 % 256)).save(name)
    windows("run", network, "--input", name, "--output-dir", "got")
    cli("run", network, "--input", name, "--output-dir", "wanted")
    got, wanted = (np.fromfile(f"{each}/Result_0/y.raw", "f") for each in ("got", "wanted"))
    assert_close({"y": got}, {"y": wanted})


def test_quantizes_and_exports(windows, network):
    for i in range(6):
        np.save(f"{i}.npy", np.roll(X, i))
    Path("list.txt").write_bytes(b"".join(b".\\%d.npy\r\n" % i for i in range(6)))
    windows("quantize", network, "--input-list", "list.txt", "-o", "int8.ewm")
    assert_close(ew.Session("int8.ewm").run({"x": X}), reference(network, {"x": X}), 0.1)
    for _ in range(2):
        windows("export", network, "--target", "ane", "-o", "é.mlpackage")
    assert Path("é.mlpackage/Manifest.json").is_file()
    assert not list(Path().glob("edgewise-unfinished-*"))


def test_generates_text(windows):
    folder = Decoder().save(Path("llm"))
    text = windows("generate", folder, "--prompt", "Un modèle", "--max-tokens", "4")
    assert text.startswith("".join(ew.Generator(folder).generate("Un modèle", 4)))


def test_refuses_with_the_usual_messages(windows, network):
    assert "нет.onnx: cannot open the file" in windows("inspect", "нет.onnx", code=1)
    os.link(network, "link.ewm")
    assert "it is the model itself" in windows("compile", network, "-o", "link.ewm", code=1)
    onnx.save(onnx.load(network), "m.onnx", save_as_external_data=True, location="weights")
    model = onnx.load("m.onnx", load_external_data=False)
    for location in ("..\\weights", "\\weights", "C:weights"):
        model.graph.initializer[-1].external_data[0].value = location
        Path("m.onnx").write_bytes(model.SerializeToString())
        assert "leaves the model's folder" in windows("inspect", "m.onnx", code=4)
