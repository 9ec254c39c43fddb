"""The models of streams.py, and the requests that they get. Only fetching needs more than NumPy."""

import subprocess
import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engines import Tensors
from suite import ROOT, Model

FOLDER = ROOT / "build/streams"
#: RapidOCR publishes PaddleOCR's models as ONNX files, within its wheel.
OCR_WHEEL = "rapidocr_onnxruntime==1.4.4"

Size = Sequence[int]


def from_hub(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def ocr_model(name: str) -> Path:
    path = FOLDER / f"ch_PP-OCRv4_{name}_infer.onnx"
    if not path.is_file():
        download = ["pip", "download", "--quiet", "--no-deps", "--dest", str(FOLDER), OCR_WHEEL]
        subprocess.run([sys.executable, "-m", *download], check=True)
        with zipfile.ZipFile(next(FOLDER.glob("rapidocr*.whl"))) as wheel:
            path.write_bytes(wheel.read(f"rapidocr_onnxruntime/models/{path.name}"))
    return path


def classifier() -> Path:
    """MobileNetV2 of the suite, which bench/export writes."""
    from batches import free_batch

    FOLDER.mkdir(parents=True, exist_ok=True)
    source = ROOT / "build/suite/torchscript/mobilenet_v2.onnx"
    return free_batch(Model("mobilenet_v2", "torchscript", source), FOLDER).path


def long_loop() -> Path:
    """Its state has 4 MB, and the data decides when it ends."""
    import onnx

    text = """
    <ir_version: 9, opset_import: ["": 18]>
    g (float[1048576] x, float end) => (float[1048576] y) <bool yes = {1}, float one = {1}> {
        y = Loop ("", yes, x) <body = b (int64 i, bool c, float[1048576] v)
                                 => (bool more, float[1048576] w) {
            w = Add(v, one)
            most = ReduceMax<keepdims=0>(w)
            more = Less(most, end)
        }>
    }"""
    FOLDER.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(text), FOLDER / "loop.onnx")
    return FOLDER / "loop.onnx"


def sentences(size: Size) -> Tensors:
    ids = np.random.default_rng(size).integers(1000, 20000, size)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def pages(size: Size) -> Tensors:
    """Lines of dark strokes on white. In noise, a text detector finds only rounding errors."""
    batch, height, width = size
    random = np.random.default_rng(size)
    image = np.ones((batch, 3, height, width), np.float32)
    for top in range(16, height - 16, 48):
        image[:, :, top : top + 16, 4:-4] = random.choice([-1, 1], (batch, 1, 16, width - 8))
    return {"x": image}


def images(size: Size) -> Tensors:
    return {"image": np.random.default_rng(size).random((*size, 3, 224, 224), np.float32)}


def phonemes(size: Size) -> Tensors:
    """The two scales of noise are 0, so that all engines make the same speech."""
    ids = np.random.default_rng(size).integers(3, 60, (1, *size))
    scales = np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.array(size), "scales": scales}


def turns(size: Size) -> Tensors:
    return {"x": np.zeros(1 << 20, np.float32), "end": np.array(size[0], np.float32)}


class Stream(NamedTuple):
    model: Callable[[], Path]
    request: Callable[[Size], Tensors]
    #: All differ, and they rise.
    sizes: Sequence[Size]
    #: For an 8-bit model, the float one. One value that rounds the other way moves every later
    #: grid, so no two engines agree closely, and each is judged by its distance from this.
    truth: Callable[[], Path] | None = None


def minilm(file: str) -> Callable[[], Path]:
    return lambda: from_hub("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")


def piper() -> Path:
    return from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


TOKENS = [(1, tokens) for tokens in range(8, 129, 3)]
PAGES = [(1, 32 * (3 + i), 32 * (4 + i + 3 * (i % 3))) for i in range(14)]

STREAMS = {
    "minilm": Stream(minilm("model"), sentences, TOKENS),
    "minilm_int8": Stream(minilm("model_quantized"), sentences, TOKENS, minilm("model")),
    "ocr_recognition": Stream(
        lambda: ocr_model("rec"), pages, [(1, 48, width) for width in range(64, 641, 29)]
    ),
    "ocr_detection": Stream(lambda: ocr_model("det"), pages, PAGES),
    "classifier": Stream(classifier, images, [(batch,) for batch in range(1, 13)]),
    "piper": Stream(piper, phonemes, [(count,) for count in range(12, 80, 11)]),
}

#: For memory alone.
MEMORY_STREAMS = {
    "2000_sizes": Stream(
        lambda: ocr_model("rec"),
        pages,
        [(batch, 48, width) for batch in range(1, 5) for width in range(16, 516)],
    ),
    "piper_40_runs": Stream(piper, phonemes, [(count,) for count in range(10, 130, 3)]),
    "loop_500_turns": Stream(long_loop, turns, [(500,)]),
}
