"""Export the benchmark suite from torchvision, with both of PyTorch's ONNX exporters.

Usage: export_suite.py OUT_DIR [NETWORK ...] [--exporters EXPORTER ...]

Writes OUT_DIR/torchscript/NETWORK.onnx and OUT_DIR/dynamo/NETWORK.onnx. Weights are seeded and
random; export_pretrained.py writes trained ones.
"""

import argparse
import os
import tempfile
from pathlib import Path

import torch
import torchvision

from suite import EXPORTERS, NETWORKS, TESTED_NETWORKS


def build_network(name: str) -> torch.nn.Module:
    """A network whose activations have a realistic range and whose parameters all matter."""
    torch.manual_seed(0)
    network: torch.nn.Module = torchvision.models.get_model(name, weights=None)
    with torch.no_grad():
        # Biases and ViT's head start as zeros, which would hide a dropped bias or a wrong encoder.
        for parameter in network.parameters():
            if parameter.min() == parameter.max():
                parameter.add_(torch.randn_like(parameter) * 0.05)
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        network.train()(torch.randn(4, 3, 224, 224))
    return network.eval()


def export(network: torch.nn.Module, exporter: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging:
        torch.onnx.export(
            network,
            (torch.randn(1, 3, 224, 224),),
            Path(staging) / path.name,
            input_names=["image"],
            output_names=["logits"],
            dynamo=exporter == "dynamo",
            opset_version=17 if exporter == "torchscript" else None,
            verbose=False,
        )
        # External data goes first, so that a model file never exists without its weights.
        for file in sorted(Path(staging).iterdir(), key=lambda file: file.suffix == ".onnx"):
            os.replace(file, path.parent / file.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("networks", nargs="*", default=NETWORKS + TESTED_NETWORKS)
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    args = parser.parse_args()
    for name in args.networks:
        paths = {each: args.out_dir / each / f"{name}.onnx" for each in args.exporters}
        missing = {exporter: path for exporter, path in paths.items() if not path.exists()}
        if missing:
            network = build_network(name)
            for exporter, path in missing.items():
                print(f"exporting {path}", flush=True)
                export(network, exporter, path)


if __name__ == "__main__":
    main()
