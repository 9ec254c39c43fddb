"""Get Microsoft's pretrained ResNet-50 from Hugging Face, as resnet50.onnx and labels.txt.

The graph is written here around the published weights, which spares installing PyTorch to export
it. It takes a normalized 224x224 `image` and gives the `probabilities` of ImageNet's classes.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"


class ResNetWriter:
    """Collects nodes. Each method returns the name of the value that it computes."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv_norm(self, x: str, layer: str, stride: int = 1, relu: bool = True) -> str:
        weight = f"{layer}.convolution.weight"
        pad = self.weights[weight].shape[-1] // 2
        x = self.node("Conv", f"{layer}.conv", x, weight, strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        statistics = [f"{layer}.normalization.{part}" for part in parts]
        x = self.node("BatchNormalization", f"{layer}.norm", x, *statistics)
        return self.node("Relu", f"{layer}.relu", x) if relu else x

    def bottleneck(self, x: str, block: str, stride: int) -> str:
        y = self.conv_norm(x, f"{block}.layer.0")
        y = self.conv_norm(y, f"{block}.layer.1", stride)
        y = self.conv_norm(y, f"{block}.layer.2", relu=False)
        if f"{block}.shortcut.convolution.weight" in self.weights:
            x = self.conv_norm(x, f"{block}.shortcut", stride, relu=False)
        return self.node("Relu", f"{block}.relu", self.node("Add", f"{block}.add", x, y))

    def network(self, x: str, depths: list[int]) -> str:
        x = self.conv_norm(x, "resnet.embedder.embedder", stride=2)
        x = self.node("MaxPool", "pool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, depth in enumerate(depths):
            for index in range(depth):
                stride = 2 if stage > 0 and index == 0 else 1
                x = self.bottleneck(x, f"resnet.encoder.stages.{stage}.layers.{index}", stride)
        x = self.node("Flatten", "features", self.node("GlobalAveragePool", "average", x))
        x = self.node("Gemm", "logits", x, "classifier.1.weight", "classifier.1.bias", transB=1)
        return self.node("Softmax", "probabilities", x)


def build_model(weights: dict[str, NDArray[Any]], depths: list[int]) -> onnx.ModelProto:
    writer = ResNetWriter(weights)
    output = writer.network("image", depths)
    used = {name for node in writer.nodes for name in node.input}
    classes = len(weights["classifier.1.bias"])
    graph = helper.make_graph(
        writer.nodes,
        "resnet50",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [1, classes])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if name in used],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder

    def download(name: str) -> Path:
        return Path(hf_hub_download(REPOSITORY, name, cache_dir=folder / "hub"))

    print(f"Getting {REPOSITORY} (about 100 MB)", flush=True)
    config = json.loads(download("config.json").read_bytes())
    model = build_model(load_file(download("model.safetensors")), config["depths"])

    labels = config["id2label"]
    lines = [f"{labels[str(index)]}\n" for index in range(len(labels))]
    (folder / "labels.txt").write_text("".join(lines), encoding="utf-8")
    # The model gets its name last, so an interrupted run is not mistaken for a finished one.
    partial = folder / "resnet50.partial"
    partial.write_bytes(model.SerializeToString())
    partial.replace(folder / "resnet50.onnx")


if __name__ == "__main__":
    main()
