"""The C API opens a model from memory, and from a part of a file, as an app's assets need."""

import ctypes as c
import os
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgewise as ew
from decoders import Decoder
from models import Graph
from native import BUILD
from oracle import assert_close, noise, reference, weights

X = noise(0, 1, 600)
FLOAT32, ARGUMENT, UNSUPPORTED, INVALID_MODEL, INPUT = 1, 2, 5, 6, 7


class Tensor(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("dtype", c.c_int32),
        ("rank", c.c_int32),
        ("shape", c.c_void_p),
        ("data", c.c_void_p),
        ("bytes", c.c_size_t),
    )


class StatusError(Exception):
    pass


class Library:
    def __init__(self, name):
        self.functions = c.CDLL(str(BUILD / f"lib{name}.so"))
        self.functions.ew_last_error.restype = c.c_char_p

    def __call__(self, name, *arguments):
        wide = [c.c_int64(each) if isinstance(each, int) else each for each in arguments]
        if status := getattr(self.functions, f"ew_{name}")(*wide):
            raise StatusError(status, self.functions.ew_last_error().decode())

    def make(self, name, *arguments):
        result = c.c_void_p()
        self(name, *arguments, c.byref(result))
        return result

    def from_memory(self, array, kind="model"):
        return self.make(f"{kind}_open_memory", array.ctypes.data_as(c.c_void_p), array.size, None)

    def from_part(self, path, offset, size, kind="model"):
        with open(path, "rb") as file:
            return self.make(f"{kind}_open_descriptor", c.c_int(file.fileno()), offset, size, None)

    def run(self, model, **feeds):
        session = self.make("session_create", model)
        given = (Tensor * len(feeds))()
        shapes = [np.int64(x.shape) for x in feeds.values()]
        for i, (name, x) in enumerate(feeds.items()):
            shape = shapes[i].ctypes.data
            given[i] = Tensor(name.encode(), FLOAT32, x.ndim, shape, x.ctypes.data, x.nbytes)
        outputs = c.POINTER(Tensor)()
        try:
            self("session_run", session, given, len(feeds), c.byref(outputs), c.byref(c.c_size_t()))
            y = np.frombuffer(c.string_at(outputs[0].data, outputs[0].bytes), np.float32)
            return {"y": y.reshape(1, -1)}
        finally:
            self.functions.ew_session_destroy(session)


@pytest.fixture(scope="module")
def full():
    return Library("edgewise")


@pytest.fixture(scope="module")
def small():
    return Library("edgewise_execute")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It has over 1 MiB of weights, so that it is mapped. Its container lies beside it."""
    g = Graph(x=X.shape)
    y = g("MatMul", "x", weights(1, 600, 600), name="y")
    path = g.save(tmp_path_factory.mktemp("model") / "m.onnx", y)
    ew.compile(path, path.with_suffix(".ewm"))
    return path


def placed(data, remainder):
    """A copy of `data`, at an address that leaves this remainder of 64."""
    room = np.zeros(len(data) + 64, np.uint8)
    start = (remainder - room.ctypes.data) % 64
    room[start : start + len(data)] = np.frombuffer(data, np.uint8)
    return room[start : start + len(data)]


def write_apk(path, data, offset):
    """A zip archive that stores `data` at `offset`, with another file after it."""
    header, name = 30, "assets/m"
    with zipfile.ZipFile(path, "w") as apk:
        apk.writestr("padding", bytes(offset - 2 * header - len("padding") - len(name)))
        apk.writestr(name, data)
        apk.writestr("classes.dex", bytes(100))
    return path


def refusal(open_it, *arguments):
    with pytest.raises(StatusError) as caught:
        open_it(*arguments)
    return caught.value.args


@pytest.mark.parametrize("remainder", [0, 1, 4])
def test_opens_from_memory_at_any_address(full, small, model, remainder):
    for library, suffix in ((small, ".ewm"), (full, ".ewm"), (full, ".onnx")):
        memory = placed(model.with_suffix(suffix).read_bytes(), remainder)
        assert_close(library.run(library.from_memory(memory), x=X), reference(model, {"x": X}))


@pytest.mark.parametrize("offset", [4096, 4096 + 64, 100, 70_001])
def test_opens_an_asset_at_any_offset(full, small, model, offset, tmp_path):
    for library, suffix in ((small, ".ewm"), (full, ".onnx")):
        data = model.with_suffix(suffix).read_bytes()
        apk = write_apk(tmp_path / f"app{suffix}.apk", data, offset)
        opened = library.from_part(apk, offset, len(data))
        assert_close(library.run(opened, x=X), reference(model, {"x": X}))
    is_mapped = str(tmp_path / "app.ewm.apk") in Path("/proc/self/maps").read_text()
    assert is_mapped == (offset % 64 == 0)


def test_notices_an_asset_that_is_cut_short(small, model, tmp_path):
    data = model.with_suffix(".ewm").read_bytes()
    apk = write_apk(tmp_path / "app.apk", data, 1 << 16)
    opened = small.from_part(apk, 1 << 16, len(data))
    os.truncate(apk, len(data) + 64)
    assert "overwritten" in refusal(lambda: small.run(opened, x=X))[1]


def test_refuses_wrong_extents_and_contents(full, model):
    container = model.with_suffix(".ewm")
    size = container.stat().st_size
    for offset, length in ((1, size), (-1, 10), (0, -1), (2**63 - 1, 2**63 - 1)):
        status, message = refusal(full.from_part, container, offset, length)
        assert status == INPUT
        assert f"its file has {size} bytes" in message
    for offset, length in ((0, size // 2), (64, size - 64), (0, 0)):
        status, message = refusal(full.from_part, container, offset, length)
        assert status == INVALID_MODEL
        assert message.startswith("the model in memory: ")
    assert refusal(full.make, "model_open_descriptor", c.c_int(-1), 0, 1, None)[0] == INPUT
    assert refusal(full.make, "model_open_memory", None, 1, None)[0] == ARGUMENT


def test_takes_no_external_data_from_the_current_folder(full, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(model), "m.onnx", save_as_external_data=True, location="weights")
    status, message = refusal(full.from_memory, placed(Path("m.onnx").read_bytes(), 0))
    assert status == UNSUPPORTED
    assert "open the model by its path" in message


def test_takes_an_optional_input(full):
    proto = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 18]>
    g (float[1,2] x, float[1,2] b = {1, 2}) => (float[1,2] y) { y = Add(x, b) }""")
    memory, x = placed(proto.SerializeToString(), 0), np.float32([[10, 20]])
    opened = full.from_memory(memory)
    assert full.run(opened, x=x)["y"].tolist() == [[11, 22]]
    assert full.run(opened, x=x, b=x)["y"].tolist() == [[20, 40]]


def test_opens_a_language_model(small, model, tmp_path):
    ew.compile(Decoder().save(tmp_path / "folder"), tmp_path / "llm.ewm")
    expected = ew.Generator(tmp_path / "llm.ewm").feed([5, 6, 7])
    data = (tmp_path / "llm.ewm").read_bytes()
    memory, apk = placed(data, 4), write_apk(tmp_path / "app.apk", data, 4096)
    for generator in (
        small.from_memory(memory, "generator"),
        small.from_part(apk, 4096, len(data), "generator"),
    ):
        logits, size = c.POINTER(c.c_float)(), c.c_size_t()
        ids = (c.c_int32 * 3)(5, 6, 7)
        small("generator_feed", generator, ids, 3, c.byref(logits), c.byref(size))
        np.testing.assert_array_equal(logits[: size.value], expected)
        small.functions.ew_generator_destroy(generator)
    status, message = refusal(small.from_memory, placed(model.read_bytes(), 0), "generator")
    assert status == INPUT
    assert "no container" in message
