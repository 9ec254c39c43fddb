"""Export pretrained ImageNet classifiers from Hugging Face, for race.py and accuracy.py.

Usage: export_pretrained.py OUT_DIR [NETWORK ...]

Writes OUT_DIR/NETWORK.onnx. Each takes an `image` of 224x224, normalized with ImageNet's mean and
deviation unless the model's metadata holds a `mean` and a `std` of its own. Needs torch, timm and
transformers.
"""

import argparse
import json
from pathlib import Path

import onnx
import timm
import torch

TIMM_NETWORKS = {
    "resnet18": "resnet18.a1_in1k",
    "mobilenet_v2": "mobilenetv2_100.ra_in1k",
    "mobilenet_v3_large": "mobilenetv3_large_100.ra_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "resnet50": "resnet50.a1_in1k",
}
TRANSFORMERS_NETWORKS = {"vit_b_16": "google/vit-base-patch16-224"}


class Logits(torch.nn.Module):  # type: ignore[misc]
    """One of transformers' classifiers, with a plain result."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network(image).logits


def load(name: str) -> tuple[torch.nn.Module, list[float], list[float]]:
    """The network, and the mean and deviation that it was trained with."""
    if name in TIMM_NETWORKS:
        network = timm.create_model(TIMM_NETWORKS[name], pretrained=True)
        return network, network.pretrained_cfg["mean"], network.pretrained_cfg["std"]

    import transformers  # Slow to import, and needed for one network only.

    repository = TRANSFORMERS_NETWORKS[name]
    network = transformers.ViTForImageClassification.from_pretrained(
        repository, attn_implementation="eager"
    )
    processor = transformers.AutoImageProcessor.from_pretrained(repository)
    return Logits(network), processor.image_mean, processor.image_std


def export(name: str, path: Path) -> None:
    network, mean, std = load(name)
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 3, 224, 224),),
        partial,
        input_names=["image"],
        output_names=["logits"],
        dynamo=False,
        opset_version=17,
    )
    model = onnx.load(partial, format="protobuf")
    onnx.helper.set_model_props(model, {"mean": json.dumps(mean), "std": json.dumps(std)})
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("networks", nargs="*", default=[*TIMM_NETWORKS, *TRANSFORMERS_NETWORKS])
    args = parser.parse_args()
    args.out_dir.mkdir(parents=True, exist_ok=True)
    for name in args.networks:
        path = args.out_dir / f"{name}.onnx"
        if path.exists():
            continue
        try:
            export(name, path)
            print(f"exported {path}", flush=True)
        except OSError as error:
            print(f"skipped {name}, whose weights cannot be had: {error}", flush=True)


if __name__ == "__main__":
    main()
