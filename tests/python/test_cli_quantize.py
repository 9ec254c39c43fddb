"""The `quantize` command, and the arguments and report of `ew.quantize`."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

import edgewise as ew
from exit_codes import INPUT, USAGE
from models import Graph
from oracle import assert_close, noise, reference, weights

SHAPE = (1, 3, 16, 16)
ODD_NAME = "<script>{{rows}}" + "/a/very/long/name" * 10
SAMPLES = [{"x": noise(seed, *SHAPE)} for seed in range(4)]


@pytest.fixture
def folder(tmp_path):
    """Holds model.onnx, list.txt with SAMPLES, and images/."""
    g = Graph(x=SHAPE)
    y = g("Relu", g("Conv", "x", weights(0, 8, 3, 3, 3), noise(0, 8), name="stem"))
    g.save(tmp_path / "model.onnx", g("Conv", y, weights(1, 4, 8, 1, 1), name=ODD_NAME))
    (tmp_path / "images").mkdir()
    for i, sample in enumerate(SAMPLES):
        sample["x"].tofile(tmp_path / f"{i}.raw")
        pixels = (128 + 127 * noise(i, 20, 30, 3)).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"images/{i}.png")
    (tmp_path / "list.txt").write_text("".join(f"{i}.raw\n" for i in range(len(SAMPLES))))
    return tmp_path


@pytest.fixture
def quantize(cli, folder):
    def quantize(*flags, model="model.onnx", samples="list.txt", output="q.onnx", code=0):
        arguments = [model, "--input-list", samples, "--raw-layout", "nchw", "-o", output, *flags]
        return cli("quantize", *arguments, code=code, cwd=folder)

    return quantize


def test_the_output_is_a_standard_model_close_to_the_float_one(quantize, folder):
    result = quantize()
    onnx.checker.check_model(folder / "q.onnx", full_check=True)
    expected = reference(folder / "model.onnx", SAMPLES[0])
    assert_close(reference(folder / "q.onnx", SAMPLES[0]), expected, 0.05)
    assert_close(ew.Session(folder / "q.onnx").run(SAMPLES[0]), expected, 0.05)
    assert "100%" in result.stderr


def test_the_table_has_a_row_for_each_layer_and_fits_a_terminal(quantize):
    lines = quantize().stdout.splitlines()
    assert sum(" a8w8 " in line for line in lines) == 2
    assert any("on 4 samples; 100.0% of" in line for line in lines)
    assert any("dB on 2 held-out samples" in line for line in lines)
    values = np.stack([sample["x"] for sample in SAMPLES])
    assert ["x", f"{values.min():.4g}", f"{values.max():.4g}"] in [s.split()[:3] for s in lines]
    assert max(map(len, lines)) <= 100


def test_the_page_shows_names_as_text(quantize, folder):
    quantize("--html", "page.html")
    page = (folder / "page.html").read_text()
    assert page.count("a8w8") == 2
    assert "&#60;script&#62;" in page
    assert "<script" not in page


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("", {}),
        ("--method percentile --percentile 97", {"method": "percentile", "percentile": 97}),
        ("--activation-bits 16 --weight-bits 4", {"activation_bits": 16, "weight_bits": 4}),
        ("--error-budget 0.001", {"error_budget": 0.001}),
        ("--no-equalize --no-smooth", {"equalize": False, "smooth": False}),
        ("--no-compensate-rounding", {"compensate_rounding": False}),
        ("--no-correct-bias", {"correct_bias": False}),
    ],
)
def test_the_command_and_python_agree(quantize, folder, flags, arguments):
    printed = json.loads(quantize("--json", *flags.split()).stdout)
    report = ew.quantize(folder / "model.onnx", folder / "p.onnx", iter(SAMPLES), **arguments)
    assert min(report.pop("float_ms"), report.pop("quantized_ms")) > 0
    assert report.items() <= printed.items()
    written = (folder / "q.onnx").read_bytes()
    assert (folder / "p.onnx").read_bytes() == written
    assert printed["bytes"] == len(written)
    if arguments:
        quantize()
        assert (folder / "q.onnx").read_bytes() != written


def test_encodings_go_out_and_come_back(quantize, folder):
    quantize("--encodings-out", "first.json", "--method", "percentile", "--percentile", "90")
    quantize("--encodings-in", "first.json", "--encodings-out", "second.json")
    first, second = (json.loads((folder / f"{n}.json").read_text()) for n in ("first", "second"))
    assert second["activation_encodings"]["x"] == first["activation_encodings"]["x"]


def test_images_need_settings(quantize, cli, folder):
    assert "no image settings are given or stored" in quantize(samples="images", code=INPUT).stderr
    settings = ["--resize", "18", "--mean", "0.5", "--std", "0.25"]
    quantize(*settings, samples="images", output="given.ewm")
    cli("compile", "model.onnx", "-o", "model.ewm", *settings, cwd=folder)
    quantize(model="model.ewm", samples="images", output="stored.ewm")
    for name in ("given", "stored"):
        run = cli("run", f"{name}.ewm", "--input", "images/0.png", "--output-dir", name, cwd=folder)
        assert "no image settings" not in run.stderr
    given, stored = (next((folder / name).rglob("*.raw")) for name in ("given", "stored"))
    assert given.read_bytes() == stored.read_bytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "list.txt: the list names no files"),
        ("0.raw\nabsent.raw", "list.txt, line 2: there is no file 'absent.raw'"),
        ("0.raw\n\nshort.raw", "list.txt, line 3: short.raw: it has 12 bytes"),
        ("0.raw\nbroken.png", "list.txt, line 2: broken.png"),
        ("0.raw\nnan.raw", "list.txt, line 2"),
    ],
)
def test_a_bad_sample_is_named_and_nothing_is_written(quantize, folder, files_under, text, message):
    (folder / "list.txt").write_text(text)
    noise(0, 3).tofile(folder / "short.raw")
    np.full(SHAPE, np.nan, np.float32).tofile(folder / "nan.raw")
    (folder / "broken.png").write_bytes((folder / "images/0.png").read_bytes()[:200])
    before = files_under(folder)
    assert message in quantize("--mean", "0", "--html", "page.html", code=INPUT).stderr
    assert files_under(folder) == before


@pytest.mark.parametrize(
    "flags", [{"output": "model.onnx"}, {"output": "list.txt"}, {"output": "page.html"}]
)
def test_no_file_in_use_is_replaced(quantize, folder, files_under, flags):
    before = files_under(folder)
    assert flags["output"] in quantize("--html", "page.html", **flags, code=INPUT).stderr
    assert files_under(folder) == before


@pytest.mark.parametrize("flags", ["--method best", "--weight-bits 3", "--percentile 99"])
def test_bad_usage(quantize, flags):
    assert flags.split()[0] in quantize(*flags.split(), code=USAGE).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": SAMPLES[0]}, "samples must be an iterable of dicts"),
        ({"samples": None}, "samples must be an iterable of dicts"),
        ({"samples": [SAMPLES[0], SAMPLES[0]["x"]]}, "sample 2: it must be a dict"),
        ({"method": "best"}, "best"),
        ({"target": "tpu"}, "tpu"),
        ({"weight_bits": "4"}, "weight_bits must be 4 or 8"),
    ],
)
def test_python_names_a_bad_argument(folder, arguments, message):
    with pytest.raises(ew.InputError, match=message):
        ew.quantize(folder / "model.onnx", folder / "q.onnx", **{"samples": SAMPLES} | arguments)


def test_an_exception_in_the_samples_passes_through(folder):
    def samples():
        yield SAMPLES[0]
        raise KeyError("the loader broke")

    with pytest.raises(KeyError, match="the loader broke"):
        ew.quantize(folder / "model.onnx", folder / "q.onnx", samples())
    assert not (folder / "q.onnx").exists()
