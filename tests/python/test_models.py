"""Whole networks against ONNX Runtime.

The models are not part of the repository, and a test whose model is absent skips. The published
ones are looked for in EDGEWISE_MODELS (default: ../shared/models), and the exported ones in
EDGEWISE_SUITE (default: build/suite), which `bench/export` fills. MiniLM comes from Hugging Face.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import edgewise as ew
import suite
from oracle import assert_close, noise, reference

ROOT = Path(__file__).resolve().parents[2]
PUBLISHED = Path(os.environ.get("EDGEWISE_MODELS", ROOT.parent / "shared/models"))
SUITE = Path(os.environ.get("EDGEWISE_SUITE", ROOT / "build/suite"))
MODELS = suite.find_models(suite.NAMES, suite.EXPORTERS, SUITE, PUBLISHED)
TOLERANCE = 1e-3


def present(path):
    if not path.is_file():
        if path.is_relative_to(PUBLISHED) and PUBLISHED.is_dir():
            pytest.fail(f"{path} is absent")
        pytest.skip(f"{path} is absent; see `.ci/full models`")
    return path


def page(*shape):
    """Lines of dark strokes on white. In noise, a text detector finds only rounding errors."""
    image = np.full(shape, 2, np.float32)
    for top in range(24, shape[2] - 16, 48):
        image[:, :, top : top + 16, 4:-4] = np.sign(noise(top, 16, shape[3] - 8)) * 2
    return image


def check_image_model(path, shapes, container):
    ew.compile(present(path), container, shapes=shapes)
    (image,) = ew.Session(container).inputs
    inputs = {image.name: page(*image.shape) + noise(0, *image.shape) / 4}
    expected = reference(path, inputs)
    assert all(np.abs(output).max() > 0.01 for output in expected.values())
    for threads in (1, 2):
        session = ew.Session(container, threads=threads)
        assert_close(session.run(inputs), expected, TOLERANCE)
    plan = session.plan()
    assert plan["arena_bytes"] <= 1.1 * plan["peak_live_bytes"]
    container.unlink()


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.label)
def test_a_benchmark_model_matches(model, tmp_path):
    check_image_model(model.path, model.shapes, tmp_path / "model.ewm")


@pytest.mark.parametrize("exporter", suite.EXPORTERS)
def test_swin_matches(exporter, tmp_path):
    check_image_model(SUITE / exporter / "swin_t.onnx", {}, tmp_path / "model.ewm")


def test_a_text_detector_follows_the_image_size():
    path = present(PUBLISHED / "ppocrv3_det_en.onnx")
    session = ew.Session(path)
    for shape in [(1, 3, 64, 160), (2, 3, 96, 32)]:
        inputs = {"x": page(*shape)}
        assert_close(session.run(inputs), reference(path, inputs), TOLERANCE)


def test_minilm_matches_on_padded_batches():
    try:
        path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except OSError as error:
        pytest.skip(f"MiniLM cannot be downloaded: {error}")
    session = ew.Session(path)
    for lengths in [[16], [37, 5, 20]]:
        mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
        tokens = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
        inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": mask * 0}
        assert_close(session.run(inputs), reference(path, inputs), TOLERANCE)
