"""The steps that turn a model into an engine's own file. cache.py runs each as a process.

A step's source is part of its key in the cache, so it must keep all its settings in its own body.
It works in a folder that is removed afterwards, and writes `job.output` with a suffix.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from engines import Tensors, import_openvino, openvino_settings


class Job(NamedTuple):
    name: str
    source: Path
    output: Path
    shapes: dict[str, list[int]]
    #: To calibrate on.
    samples: list[Tensors]


def fix_shapes(job: Job) -> None:
    """Also unlists weights as inputs: either would block ONNX Runtime's optimizations."""
    import onnx

    proto = onnx.load(job.source)
    weights = {weight.name for weight in proto.graph.initializer}
    inputs = [each for each in proto.graph.input if each.name not in weights]
    for each in inputs:
        dims = each.type.tensor_type.shape.dim
        for axis, size in enumerate(job.shapes.get(each.name, [])):
            dims[axis].dim_value = size
    del proto.graph.input[:]
    proto.graph.input.extend(inputs)
    proto.ir_version = max(proto.ir_version, 4)  # Before that, weights had to be listed.
    onnx.save(proto, job.output.with_suffix(".onnx"))


def quantize_onnxruntime(job: Job) -> None:
    """Per-channel QDQ with unsigned activations, which are ONNX Runtime's fastest on x86."""
    from onnxruntime.quantization import QuantType, quantize_static

    samples = iter(job.samples)
    quantize_static(
        job.source,
        job.output.with_suffix(".onnx"),
        SimpleNamespace(get_next=lambda: next(samples, None)),
        per_channel=True,
        activation_type=QuantType.QUInt8,
    )


def quantize_edgewise(job: Job) -> None:
    import edgewise

    edgewise.quantize(job.source, job.output.with_suffix(".ewm"), job.samples)


def save_onnxruntime(job: Job) -> None:
    """Its own format, which holds the graph as it is optimized for this machine."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(job.output.with_suffix(".ort"))
    onnxruntime.InferenceSession(job.source, options, providers=["CPUExecutionProvider"])


def save_openvino(job: Job) -> None:
    """The compiled model, as its cache would hold it."""
    compiled = import_openvino().Core().compile_model(job.source, "CPU", openvino_settings(1))
    job.output.with_suffix(".blob").write_bytes(compiled.export_model().getvalue())


def convert_openvino(job: Job) -> None:
    openvino = import_openvino()
    model = openvino.Core().read_model(job.source)
    openvino.save_model(model, job.output.with_suffix(".xml"), compress_to_fp16=False)


def convert_ncnn(job: Job) -> None:
    from importlib.metadata import distribution

    pnnx = str(distribution("pnnx").locate_file("pnnx/pnnx"))
    for file in job.source.parent.glob(f"{job.source.name}*"):  # It writes beside its input.
        shutil.copy(file, ".")
    outputs = [f"ncnn{kind}={job.output}.{kind}" for kind in ("param", "bin")]
    subprocess.run([pnnx, job.source.name, "fp16=0", *outputs], check=True)


def convert_mnn(job: Job) -> None:
    import _tools  # What the mnnconvert command calls, before it reports its use to its makers.

    files = ["--modelFile", str(job.source), "--MNNModel", f"{job.output}.mnn"]
    settings = ["--optimizePrefer", "2"]  # Fastest. A packed input gains nothing: it is copied in.
    _tools.mnnconvert(["mnnconvert", "--framework", "ONNX", *files, *settings])


def quantize_mnn(job: Job) -> None:
    """Its converter aborts on ONNX Runtime's QDQ files, or misreads them."""
    import _tools

    inputs = [{"name": name, "shape": x.shape} for name, x in job.samples[0].items()]
    for i, sample in enumerate(job.samples):
        folder = Path(f"samples/input_{i}")
        folder.mkdir(parents=True)
        (folder / "input.json").write_text(json.dumps({"inputs": inputs, "outputs": ["logits"]}))
        for name, x in sample.items():
            np.savetxt(folder / f"{name}.txt", x.ravel())
    settings = {
        "input_type": "sequence",
        "path": "samples/",
        "inputs": inputs,
        "used_sample_num": len(job.samples),
        "batch_size": 1,
        "feature_quantize_method": "KL",  # With "EMA", the ResNets' outputs are wrong.
        "weight_quantize_method": "MAX_ABS",
    }
    Path("settings.json").write_text(json.dumps(settings))
    _tools.mnnquant(["mnnquant", str(job.source), "int8.mnn", "settings.json"])
    shutil.move("int8.mnn", job.output.with_suffix(".mnn"))


def convert_litert(job: Job) -> None:
    """From the same PyTorch network as the ONNX file. LiteRT has no converter for ONNX, and
    onnx2tf leaves transposes behind, which would slow it down."""
    import litert_torch
    import torch

    from export_pretrained import load
    from export_suite import build_network

    source = (
        load(job.name)[0] if job.source.parent.name == "pretrained" else build_network(job.name)
    )
    network = litert_torch.to_channel_last_io(source, args=[0]).eval()
    (image,) = job.samples[0].values()
    example = torch.from_numpy(np.moveaxis(image, 1, -1).copy())
    litert_torch.convert(network, (example,)).export(f"{job.output}.tflite")


def quantize_litert(job: Job) -> None:
    """Per-channel weights and min-max ranges, as in the QDQ files."""
    from ai_edge_quantizer import quantizer, recipe

    images = [np.moveaxis(x, 1, -1).copy() for sample in job.samples for x in sample.values()]
    tool = quantizer.Quantizer(str(job.source), recipe.static_wi8_ai8())
    ranges = tool.calibrate({"serving_default": [{"args_0": x} for x in images]}, num_threads=1)
    tool.quantize(ranges).export_model(f"{job.output}.tflite")


def main(step: str, name: str, source: str, output: str, shapes: str, sample: str) -> None:
    stacks: dict[str, Any] = dict(np.load(sample))
    samples = [dict(zip(stacks, each, strict=True)) for each in zip(*stacks.values(), strict=True)]
    globals()[step](Job(name, Path(source), Path(output), json.loads(shapes), samples))


if __name__ == "__main__":
    main(*sys.argv[1:])
