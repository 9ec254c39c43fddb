"""Language models for the NPUs: a prefill and a decode graph, with the cache kept by the caller."""

import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgewise as ew
from decoders import DEPTH, LAYERS, Decoder, random_ids, reference_logits
from oracle import assert_close, reference

CHECK = Path(__file__).resolve().parents[2] / "bench/htp_check.py"
CONTEXT, PREFILL, IDS = 32, 8, random_ids(20)
SIZES = {"context": CONTEXT, "prefill_tokens": PREFILL}
DECODERS = [{}, {"window": 5, "attention": "grouped"}, {"rotary": "partial", "norm": "layer"}]
DECODERS += [{"attention": "packed", "bits": 4}]


def assert_generates(folder, prefill, decode, tolerance):
    """As an app would: a whole run of the prompt, a padded one, and then token by token."""
    pasts = [np.zeros((2, CONTEXT, DEPTH), np.float32) for _ in range(2 * LAYERS)]

    def step(run, first, count, width):
        tokens = np.int32(IDS[first : first + count] + [0] * (width - count))
        inputs = {"tokens": tokens, "positions": np.arange(first, first + width, dtype=np.int32)}
        outputs = run(inputs | {f"past_{i}": past for i, past in enumerate(pasts)})
        for i, past in enumerate(pasts):
            past[:, first : first + width] = outputs[f"new_{i}"]
        return outputs

    step(prefill, 0, PREFILL, PREFILL)
    step(prefill, PREFILL, 5, PREFILL)
    logits = np.concatenate([step(decode, i, 1, 1)["logits"] for i in range(13, len(IDS))])
    assert_close({"logits": logits}, {"logits": reference_logits(folder, IDS)[13:]}, tolerance)


def run_onnx(path, inputs):
    return reference(path, {each.name: inputs[each.name] for each in onnx.load(path).graph.input})


@pytest.mark.parametrize("spelling", DECODERS, ids=str)
def test_for_the_htp(spelling, tmp_path):
    folder = Decoder(**spelling).save(tmp_path / "folder")
    report = ew.export(folder, tmp_path / "m.onnx", "htp", compiler=False, **SIZES)
    files = [tmp_path / f"m.{phase}.onnx" for phase in ("prefill", "decode")]
    assert set(map(str, files)) <= set(report["files"])
    assert_generates(folder, *(partial(run_onnx, file) for file in files), 1e-4)


def test_huge_activations_survive_the_htps_float16(tmp_path):
    class Loud(Decoder):
        def normalize(self, x):
            return super().normalize(self.g("Mul", x, 2000.0))

    def rounded(path):
        """Each float that a node gives goes through float16."""
        model = onnx.shape_inference.infer_shapes(onnx.load(path))
        floats = {
            info.name for info in model.graph.value_info if info.type.tensor_type.elem_type == 1
        }
        nodes = []
        for node in model.graph.node:
            nodes.append(node)
            if (name := node.output[0]) in floats:
                node.output[0] = f"{name}.wide"
                nodes.append(
                    onnx.helper.make_node("Cast", [f"{name}.wide"], [f"{name}.half"], to=10)
                )
                nodes.append(onnx.helper.make_node("Cast", [f"{name}.half"], [name], to=1))
        model.graph.CopyFrom(
            onnx.helper.make_graph(
                nodes, "halves", model.graph.input, model.graph.output, model.graph.initializer
            )
        )
        onnx.save(model, path)
        return partial(run_onnx, path)

    folder = Loud().save(tmp_path / "folder")
    ew.export(folder, tmp_path / "m.onnx", "htp", compiler=False, **SIZES)
    assert_generates(
        folder, *(rounded(tmp_path / f"m.{phase}.onnx") for phase in ("prefill", "decode")), 2e-2
    )


@pytest.mark.skipif(
    find_spec("onnxruntime_qnn") is None, reason="it needs the extra 'qnn'; see `.ci/full qnn`"
)
@pytest.mark.parametrize("spelling", DECODERS, ids=str)
def test_qualcomms_compiler_takes_all_of_both_graphs(spelling, tmp_path):
    ew.export(Decoder(**spelling).save(tmp_path / "folder"), tmp_path / "m.onnx", "htp", **SIZES)
    for phase in ("prefill", "decode"):
        command = [sys.executable, CHECK, tmp_path / f"m.{phase}.onnx"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("form", ["auto", "linear", "conv"])
@pytest.mark.parametrize("spelling", DECODERS[:2], ids=str)
def test_for_the_neural_engine(spelling, form, tmp_path):
    from coreml import Package  # The environment with Qualcomm's compiler has no coremltools.

    folder = Decoder(**spelling).save(tmp_path / "folder")
    ew.export(folder, tmp_path / "m.mlpackage", "ane", form=form, **SIZES)
    packages = [Package(tmp_path / f"m.{phase}.mlpackage") for phase in ("prefill", "decode")]
    for package in packages:
        assert not package.counts[{"linear": "conv", "conv": "linear", "auto": "einsum"}[form]]

    def run(package, inputs):
        return package.run({name: inputs[name] for name in package.function.inputs})

    assert_generates(folder, *(partial(run, package) for package in packages), 2e-2)


def test_sizes_that_do_not_fit_are_refused(tmp_path):
    folder = Decoder().save(tmp_path / "folder")
    for sizes in ({"context": 400}, {"context": 8, "prefill_tokens": 9}):
        with pytest.raises(ew.InputError, match="do not fit"):
            ew.export(folder, tmp_path / "m.onnx", "htp", compiler=False, **sizes)
    assert list(tmp_path.iterdir()) == [folder]
