"""What users bring in place of a model is named for what it is, whatever it is called."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import edgewise as ew
from exit_codes import INVALID_MODEL
from models import Graph

X = np.ones((1, 4), np.float32)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%b\nsize 64\n" % (b"0" * 64)
WEB_PAGE = b'\n\n<!DOCTYPE html>\n<html lang="en"><body>%b</body></html>' % (b"Not found. " * 20)
TORCH_MAGIC = 0x1950A86A20F9469CFC6C


def small_model():
    g = Graph(x=X.shape)
    return g.model(g("MatMul", "x", np.eye(4, dtype=np.float32), name="y"))


def zipped(*names):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, bytes(300))
    return buffer.getvalue()


def tarred(style):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=style) as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return buffer.getvalue()


def flatbuffer(identifier):
    return struct.pack("<I", 28) + identifier + bytes(64)


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


MODEL = small_model().SerializeToString()
HEADER = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
TF_GRAPH = field(1, field(1, b"x") + field(2, b"Placeholder")) + field(4, b"\x08\x01")
NEAR_MISSES = {
    "tflite": (flatbuffer(b"TFL3"), "TFLite.*tf2onnx"),
    "executorch": (flatbuffer(b"ET12"), "ExecuTorch.*torch.onnx.export"),
    "torch": (zipped("m/data.pkl", "m/data/0"), "PyTorch checkpoint.*torch.onnx.export"),
    "torch-cut-short": (zipped("m/data.pkl", "m/data/0")[:200], "PyTorch checkpoint"),
    "torch-legacy": (pickle.dumps(TORCH_MAGIC, 2), "is a PyTorch checkpoint"),
    "torch-legacy-framed": (pickle.dumps(TORCH_MAGIC, 4), "is a PyTorch checkpoint"),
    "torchscript": (zipped("m/data.pkl", "m/constants.pkl"), "TorchScript"),
    "pickle": (pickle.dumps({"w": [1.0]}), "Python pickle"),
    "safetensors": (struct.pack("<Q", len(HEADER)) + HEADER + bytes(4), "safetensors"),
    "gguf": (b"GGUF\x03" + bytes(30), "GGUF"),
    "dlc": (zipped("model", "model.params", "dlc.metadata"), "DLC.*the .onnx model"),
    "hdf5": (b"\x89HDF\r\n\x1a\n" + bytes(30), "Keras"),
    "keras": (zipped("metadata.json", "config.json", "model.weights.h5"), "Keras"),
    "frozen-graph": (TF_GRAPH, "TensorFlow graph"),
    "saved-model": (b"\x08\x01" + field(2, field(1, b"") + field(2, TF_GRAPH)), "SavedModel"),
    "openvino": (b'<?xml version="1.0"?>\n<net name="m" version="11">', "OpenVINO"),
    "lfs": (LFS_POINTER, "Git LFS pointer.*git lfs pull"),
    "lfs-crlf": (LFS_POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
    "page": (WEB_PAGE, "HTML page.*download"),
    "bucket": (b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "server's"),
    "json": (b'{"error": "no such file"}', "JSON"),
    "text": (str(small_model()).encode(), "ONNX written as text"),
    "tensor": (numpy_helper.from_array(X, "x").SerializeToString(), "ONNX tensor"),
    "zip": (zipped("data.pkl", "model.onnx"), "zip archive.*unpack"),
    "tar": (tarred(tarfile.PAX_FORMAT), "tar archive"),
    "gnu-tar": (tarred(tarfile.GNU_FORMAT), "tar archive"),
    "gzip": (gzip.compress(MODEL), "gzip archive"),
    "bzip2": (bz2.compress(MODEL), "bzip2 archive"),
    "xz": (lzma.compress(MODEL), "xz archive"),
}


@pytest.mark.parametrize(("contents", "message"), NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_a_near_miss_is_told_by_its_contents(tmp_path, contents, message):
    for name in ("m.onnx", "m.ewm", "m"):
        (tmp_path / name).write_bytes(contents)
        with pytest.raises(ew.Error, match=f"/{name}: it .*{message}"):
            ew.Session(tmp_path / name)


def test_the_start_of_a_near_miss_is_an_error_too(tmp_path):
    for contents, _ in NEAR_MISSES.values():
        for size in range(min(len(contents), 16)):
            (tmp_path / "m").write_bytes(contents[:size])
            with pytest.raises(ew.Error):
                ew.Session(tmp_path / "m")


@pytest.mark.parametrize(
    "command",
    [
        "compile m -o out.ewm",
        "run m",
        "bench m",
        "bench m --profile p.json",
        "inspect m",
        "compare m m",
        "advise m --target cpu",
        "export m --target ane -o out.mlpackage",
        "quantize m --input-list . -o out.onnx",
    ],
)
@pytest.mark.parametrize("kind", ["ONNX Runtime's own .ort", "Core ML package"])
def test_every_command_says_so(cli, tmp_path, command, kind):
    onnx.save(small_model(), tmp_path / "source.onnx")
    if "Core ML" in kind:
        ew.export(tmp_path / "source.onnx", tmp_path / "m", "ane")
    else:
        options = ort.SessionOptions()
        options.optimized_model_filepath = str(tmp_path / "m")
        options.add_session_config_entry("session.save_model_format", "ORT")
        ort.InferenceSession(MODEL, options)
    message = cli(*command.split(), code=INVALID_MODEL, cwd=tmp_path).stderr
    assert "error: m: it is a" in message
    assert kind in message


def test_the_model_inside_a_core_ml_package(tmp_path):
    onnx.save(small_model(), tmp_path / "m.onnx")
    ew.export(tmp_path / "m.onnx", tmp_path / "m.mlpackage", "ane")
    with pytest.raises(ew.Error, match="it is a Core ML model"):
        ew.Session(tmp_path / "m.mlpackage/Data/com.apple.CoreML/model.mlmodel")


def test_an_onnx_model_with_a_containers_name(tmp_path):
    (tmp_path / "m.ewm").write_bytes(MODEL)
    with pytest.raises(ew.Error, match="it is an ONNX model, not an Edgewise container"):
        ew.Session(tmp_path / "m.ewm")


@pytest.mark.parametrize("producer", ["ORTModule", "TFL3", "test{", "\n\x01x"])
def test_a_model_is_never_taken_for_a_near_miss(tmp_path, producer):
    model = small_model()
    model.producer_name = producer
    path = tmp_path / "m.tflite"
    path.write_bytes(model.SerializeToString())
    np.testing.assert_array_equal(ew.Session(path).run({"x": X})["y"], X)
    path.write_bytes(model.SerializeToString()[:-40])
    with pytest.raises(ew.Error, match="truncated"):
        ew.Session(path)


@pytest.mark.parametrize(("contents", "message"), [(LFS_POINTER, "git lfs"), (WEB_PAGE, "HTML")])
def test_a_placeholder_is_not_read_as_weights(tmp_path, contents, message):
    """These are longer than the weights, so no size gives them away."""
    path = tmp_path / "m.onnx"
    onnx.save(small_model(), path, save_as_external_data=True, location="w", size_threshold=0)
    (tmp_path / "w").write_bytes(contents)
    with pytest.raises(ew.Error, match=f"external data .*/w: it is .*{message}"):
        ew.Session(path)
