"""Speech models against ONNX Runtime, each from one container at several lengths.

`.ci/full speech` exports Whisper and wav2vec2 to build/speech. Piper and Kokoro are published as
ONNX files.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import edgewise as ew
from oracle import assert_close, noise, reference
from profiling import was_compiled

EXPORTS = Path(__file__).resolve().parents[2] / "build/speech"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"

pytestmark = pytest.mark.skipif(
    not EXPORTS.is_dir(), reason=f"{EXPORTS} is absent; see `.ci/full speech`"
)


@pytest.fixture
def check(tmp_path):
    def check(model, runs, tolerance=1e-3):
        ew.compile(model, tmp_path / "m.ewm")
        session = ew.Session(tmp_path / "m.ewm", profile=True)
        for inputs in runs:
            assert_close(session.run(inputs), reference(model, inputs), tolerance)
        assert not was_compiled(session)
        return session

    return check


def ids(count, most=60):
    return np.random.default_rng(count).integers(3, most, (1, count))


def test_whispers_encoder(check):
    check(EXPORTS / "whisper/encoder_model.onnx", [{"input_features": noise(0, 1, 80, 3000)}])


def test_whispers_decoder(check):
    heard = {"encoder_hidden_states": noise(0, 1, 1500, 384)}
    runs = [heard | {"input_ids": ids(count, 50_000)} for count in (4, 1, 37)]
    check(EXPORTS / "whisper/decoder_model.onnx", runs)


def test_whispers_merged_decoder_goes_on_from_its_past():
    model = EXPORTS / "whisper/decoder_model_merged.onnx"
    session = ew.Session(model)
    inputs = {"encoder_hidden_states": noise(0, 1, 1500, 384), "input_ids": ids(3, 50_000)}
    pasts = [info.name for info in session.inputs if info.name.startswith("past")]
    inputs |= {name: np.zeros((1, 6, 0, 64), np.float32) for name in pasts}
    for step in range(4):
        inputs["use_cache_branch"] = np.array([step > 0])
        outputs = session.run(inputs)
        assert_close({"logits": outputs["logits"]}, {"logits": reference(model, inputs)["logits"]})
        inputs["input_ids"] = outputs["logits"][:, -1:].argmax(-1)
        for name in pasts:
            if step == 0 or "decoder" in name:
                inputs[name] = outputs[name.replace("past_key_values", "present")]


def test_wav2vec2(check):
    runs = [{"input_values": noise(0, *shape)} for shape in [(1, 16_000), (2, 5_003), (1, 400)]]
    check(EXPORTS / "wav2vec2/model.onnx", runs)


def test_piper(check):
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

    def sentence(count, *scales):
        return {
            "input": ids(count),
            "input_lengths": np.array([count]),
            "scales": np.float32(scales),
        }

    runs = [sentence(count, 0, 1, 0) for count in (30, 1, 3, 5, 71)]
    session = check(hf_hub_download("rhasspy/piper-voices", file), runs, 3e-3)

    # With its usual noise, and with so much that durations fall outside its splines.
    quiet = session.run(runs[0])["output"]
    for scales in [(0.667, 1, 0.8), (0.667, 1e-3, 4)]:
        first, second = (session.run(sentence(30, *scales))["output"] for _ in range(2))
        assert not np.array_equal(first, second)
        assert np.isfinite(first).all()
        assert scales[1] < 1 or 0.3 < first.std() / quiet.std() < 3
    assert not was_compiled(session)


def kokoro_inputs(count):
    return {"input_ids": ids(count), "style": noise(0, 1, 256) / 5, "speed": np.ones(1, np.float32)}


def cut(model, path, inputs, outputs):
    """Saves `model` with these tensors as further inputs, and these as its outputs."""
    graph = model.graph
    nodes = [node for node in graph.node if not set(node.output) & set(inputs)]
    infos = [onnx.helper.make_tensor_value_info(name, 1, [None] * 3) for name in inputs]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    part = onnx.helper.make_graph(nodes, "part", [*graph.input, *infos], results, graph.initializer)
    onnx.save(onnx.helper.make_model(part, opset_imports=model.opset_import, ir_version=9), path)
    return path


def test_kokoro_on_both_sides_of_its_phases(check, tmp_path):
    """The phase of a faint frequency is noise, so the rest gets those of ONNX Runtime."""
    model = onnx.load(hf_hub_download(KOKORO, "onnx/model.onnx"))
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    (spectrum,) = {n.input[0] for n in model.graph.node if n.name.endswith("noise_convs.0/Conv")}
    runs = [kokoro_inputs(count) for count in (8, 15)]
    check(cut(model, tmp_path / "before.onnx", [], stft.input[:1]), runs, 2e-2)

    source = cut(model, tmp_path / "spectrum.onnx", [], [spectrum])
    after = cut(model, tmp_path / "after.onnx", [spectrum], [model.graph.output[0].name])
    session = ew.Session(after)
    for inputs in runs:
        inputs |= reference(source, inputs)
        assert_close(session.run(inputs), reference(after, inputs), 1e-3)


def test_kokoro_in_int8_is_as_near_to_float_as_in_onnx_runtime(tmp_path):
    """Each value that rounds the other way moves the later grids, so none agree closely."""
    floats, int8 = (hf_hub_download(KOKORO, f"onnx/{n}.onnx") for n in ("model", "model_quantized"))
    model = onnx.load(int8)
    (durations,) = (node.input[0] for node in model.graph.node if node.op_type == "Round")
    encoders = [cut(onnx.load(floats), tmp_path / "f.onnx", [], [durations])]
    encoders.append(cut(model, tmp_path / "q.onnx", [], [durations]))
    runs = [kokoro_inputs(count) for count in (8, 15, 20, 21, 33, 50)]
    session = ew.Session(encoders[1])
    ours = np.hstack([session.run(inputs)[durations] for inputs in runs])
    truth, theirs = (np.hstack([reference(path, x)[durations] for x in runs]) for path in encoders)
    assert np.linalg.norm(ours - truth) < 1.25 * np.linalg.norm(theirs - truth)

    # Durations are rounded, and ONNX Runtime's own sums of them are up to 14% off those in float.
    inputs = runs[-1]
    (speech,), (wanted,) = ew.Session(int8).run(inputs).values(), reference(int8, inputs).values()
    assert abs(speech.size - wanted.size) < 0.15 * wanted.size
    # A few spikes make up most of the power, and they differ with each instruction set.
    assert 0.8 < np.median(abs(speech)) / np.median(abs(wanted)) < 1.25
