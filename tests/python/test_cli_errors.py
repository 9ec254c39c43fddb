"""Bad input gives the exit code of its kind and names the cause. No file is made or harmed."""

import os
import resource

import numpy as np
import onnx
import pytest

import edgewise as ew
from exit_codes import DEVICE, INPUT, INVALID_MODEL, OTHER, UNSUPPORTED
from models import Graph

X = np.linspace(-1, 1, 128, dtype=np.float32).reshape(2, 64)
COMMANDS = ["compile", "run", "bench", "inspect"]


@pytest.fixture
def model(tmp_path):
    weights = np.random.default_rng(0).standard_normal((64, 256), np.float32)
    g = Graph(x=X.shape)
    return g.save(tmp_path / "model.onnx", g("Relu", g("MatMul", "x", weights), name="y"))


@pytest.fixture
def container(cli, tmp_path, model):
    """A good container, and beside it a good input and the result of running them."""
    np.save(tmp_path / "x.npy", X)
    cli("compile", model, "-o", tmp_path / "model.ewm")
    cli("run", "model.ewm", "--input", "x.npy", "--output-dir", "out", cwd=tmp_path)
    return tmp_path / "model.ewm"


@pytest.fixture
def refusal(cli, tmp_path, container, files_under):
    """Runs a command that must fail, aimed at the earlier outputs. Returns its message."""

    def refusal(command, model, *flags, code=INPUT, **options):
        usual = {"compile": ["-o", container], "run": ["--input", "x.npy", "--output-dir", "out"]}
        before = files_under(tmp_path)
        flags = flags or usual.get(command, [])
        result = cli(command, model, *flags, code=code, cwd=tmp_path, **options)
        assert result.stdout == ""
        assert files_under(tmp_path) == before
        return result.stderr

    return refusal


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("write", "cause", "code"),
    [
        (lambda file, good: None, "No such file", INPUT),
        (lambda file, good: file.mkdir(), "folder", INPUT),
        (lambda file, good: file.touch(), "empty", INVALID_MODEL),
        (lambda file, good: file.write_bytes(good[:30]), "truncated", INVALID_MODEL),
        (lambda file, good: file.write_bytes(good[: len(good) // 2]), "truncated", INVALID_MODEL),
        (
            lambda file, good: file.write_text("<html>Gone</html>"),
            "not an ONNX",
            INVALID_MODEL,
        ),
    ],
    ids=["missing", "folder", "empty", "stump", "half", "text"],
)
def test_a_file_that_is_no_model(refusal, tmp_path, model, command, write, cause, code):
    write(tmp_path / "bad.onnx", model.read_bytes())
    message = refusal(command, "bad.onnx", code=code)
    assert "bad.onnx" in message
    assert cause in message


@pytest.mark.parametrize("command", COMMANDS)
def test_all_unsupported_operators_are_listed_with_their_nodes(refusal, tmp_path, command):
    g = Graph(x=X.shape)
    y = g("Frobnicate", g("Relu", g("Twiddle", "x", name="early")), name="late")
    y = g("Relu", y, name="lookalike", domain="com.example")
    message = refusal(command, g.save(tmp_path / "odd.onnx", y), code=UNSUPPORTED)
    for word in ("Twiddle", "early", "Frobnicate", "late", "com.example", "lookalike"):
        assert word in message


@pytest.mark.parametrize(
    ("array", "cause"),
    [(X.T, "float32[64,2]"), (X[0], "float32[64]"), (X.astype(np.int64), "int64[2,64]")],
)
def test_an_input_of_the_wrong_shape_or_type(refusal, tmp_path, container, array, cause):
    np.save(tmp_path / "x.npy", array)
    message = refusal("run", container)
    for word in ("x.npy", "'x'", cause, "float32[2,64]"):
        assert word in message


def test_a_raw_file_of_a_quarter_of_the_size_may_be_uint8(refusal, tmp_path, container):
    X.astype(np.uint8).tofile(tmp_path / "x.raw")
    message = refusal("run", container, "--input", "x.raw")
    for words in ("x.raw", "128 bytes", "takes 512", "uint8?", "astype('float32')"):
        assert words in message


@pytest.mark.parametrize("flag", ["--input-list", "--labels"])
def test_text_in_another_encoding(refusal, tmp_path, container, flag):
    (tmp_path / "text.txt").write_text("größe.npy\n", encoding="latin-1")
    others = ["--input", "x.npy"] if flag == "--labels" else ["--output-dir", "out"]
    message = refusal("run", container, flag, "text.txt", *others)
    assert "text.txt: it is not text in UTF-8" in message
    assert "save it as UTF-8" in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shape x=3,64", "[2,64]"),
        ("--shape x=2,64,1", "[2,64]"),
        ("--shape nothing=2,64", "nothing"),
        ("--cpu z80", "z80"),
    ],
)
def test_options_that_do_not_fit_the_model(refusal, model, container, flags, cause):
    assert cause in refusal("compile", model, "-o", container, *flags.split())


def test_a_container_is_not_created_by_a_failure(refusal, tmp_path, model):
    (tmp_path / "bad.onnx").write_bytes(model.read_bytes()[:-100])
    assert "bad.onnx" in refusal("compile", "bad.onnx", "-o", "new.ewm", code=INVALID_MODEL)
    assert "nowhere" in refusal("compile", model, "-o", "nowhere/new.ewm")


@pytest.mark.parametrize("command", ["compile", "run"])
def test_running_out_of_room(refusal, model, command):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "File too large" in refusal(command, model, code=OTHER, preexec_fn=limit_file_size)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_truncated_container(refusal, tmp_path, container, command):
    good = container.read_bytes()
    for size in (12, 100, len(good) // 2, len(good) - 1):
        (tmp_path / "bad.ewm").write_bytes(good[:size])
        message = refusal(command, "bad.ewm", code=INVALID_MODEL)
        assert "bad.ewm" in message
        assert "truncated" in message


def test_damaged_weights(refusal, tmp_path, container):
    data = bytearray(container.read_bytes())
    data[len(data) // 2] ^= 1  # The weights are most of the file.
    (tmp_path / "bad.ewm").write_bytes(data)
    message = refusal("run", "bad.ewm", code=INVALID_MODEL)
    assert "bad.ewm" in message
    assert "damaged" in message


def test_no_damaged_byte_changes_a_result(cli, tmp_path, container):
    """A change is refused, unless it is in padding or in a part that the run does not read."""
    good = container.read_bytes()
    result = tmp_path / "out/Result_0/y.raw"
    expected = result.read_bytes()
    ends = [*range(128), *range(128, 2048, 29), *range(len(good) - 2048, len(good), 29)]
    refused = 0
    for position in [*ends, *range(2048, len(good), 1021)]:
        data = bytearray(good)
        data[position] ^= 0x55
        (tmp_path / "bad.ewm").write_bytes(data)
        flags = ["--input", "x.npy", "--output-dir", "out"]
        # A changed version looks like a container of a later release.
        run = cli("run", "bad.ewm", *flags, code=(0, INVALID_MODEL, UNSUPPORTED), cwd=tmp_path)
        assert result.read_bytes() == expected, f"byte {position}"
        assert run.returncode == 0 or "bad.ewm" in run.stderr
        refused += run.returncode != 0
    assert refused > 64


def test_the_output_may_not_be_the_file_of_external_weights(cli, tmp_path, model):
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights.data")
    weights = tmp_path / "weights.data"
    before = weights.read_bytes()
    assert "holds the model's weights" in cli("compile", model, "-o", weights, code=INPUT).stderr
    assert weights.read_bytes() == before


def test_a_missing_device(refusal, model):
    without_gpu = os.environ | {"EDGEWISE_OPENCL_LIBRARY": "absent.so"}
    assert "absent.so" in refusal("inspect", model, "--runtime=gpu", code=DEVICE, env=without_gpu)


def test_python_raises_the_same_kinds(tmp_path, model):
    g = Graph(x=X.shape)
    (tmp_path / "bad.onnx").write_bytes(model.read_bytes()[:30])
    for kind, work in [
        (ew.InputError, lambda: ew.Session(tmp_path / "absent.onnx")),
        (ew.InputError, lambda: ew.Session(model, threads="two")),
        (ew.InputError, lambda: ew.Session(model).run({"x": X.T})),
        (ew.InvalidModelError, lambda: ew.Session(tmp_path / "bad.onnx")),
        (ew.UnsupportedError, lambda: ew.Session(g.save(tmp_path / "m.onnx", g("Twiddle", "x")))),
    ]:
        with pytest.raises(kind):
            work()
    for kind in (ew.InputError, ew.InvalidModelError, ew.UnsupportedError, ew.DeviceError):
        assert kind.__bases__ == (ew.Error,)
