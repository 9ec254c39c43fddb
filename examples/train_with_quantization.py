"""Quantization-aware training in PyTorch, from random weights to integer kernels in Edgewise.

A small network learns to tell the direction of noisy stripes. Its convolutions then absorb their
batch norms, and it trains on with fake quantization of weights and activations. PyTorch's exporter
writes each fake quantizer as QuantizeLinear and DequantizeLinear, whose scales Edgewise keeps.

It needs torch, onnx and the `edgewise` command.
"""

import argparse
import math
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

CLASSES = 8
SIDE = 24


def stripes(count: int) -> tuple[Tensor, Tensor]:
    """Images of stripes in noise, and the direction of each."""
    labels = torch.randint(CLASSES, (count,))
    angle = (labels * math.pi / CLASSES).view(-1, 1, 1, 1)
    steps = torch.arange(SIDE)
    distance = steps * angle.cos() + steps.view(-1, 1) * angle.sin()
    waves = torch.sin(distance + 2 * math.pi * torch.rand(count, 1, 1, 1))
    return waves + 6 * torch.randn(count, 3, SIDE, SIDE), labels


class FakeQuantize(nn.Module):  # type: ignore[misc, unused-ignore]
    """Rounds an activation to uint8. While training, its range follows the batches."""

    def __init__(self) -> None:
        super().__init__()
        self.range: tuple[float, float] | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            seen = min(x.min().item(), 0), max(x.max().item(), 1e-6)
            low, high = self.range or seen
            self.range = 0.9 * low + 0.1 * seen[0], 0.9 * high + 0.1 * seen[1]
        assert self.range is not None, "train before evaluating"
        low, high = self.range
        scale = (high - low) / 255
        return torch.fake_quantize_per_tensor_affine(x, scale, round(-low / scale), 0, 255)


class QuantizedLayer(nn.Module):  # type: ignore[misc, unused-ignore]
    """A Conv2d or a Linear with a uint8 input, and int8 weights with a scale for each output."""

    def __init__(self, layer: nn.Conv2d | nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.input = FakeQuantize()
        self.scales = torch.ones(len(layer.weight))
        self.zero_points = torch.zeros(len(layer.weight), dtype=torch.int32)

    def forward(self, x: Tensor) -> Tensor:
        layer = self.layer
        if self.training:
            self.scales = layer.weight.detach().flatten(1).abs().amax(1).clamp(min=1e-8) / 127
        weight = torch.fake_quantize_per_channel_affine(
            layer.weight, self.scales, self.zero_points, 0, -128, 127
        )
        if isinstance(layer, nn.Linear):
            return functional.linear(self.input(x), weight, layer.bias)
        return functional.conv2d(self.input(x), weight, layer.bias, layer.stride, layer.padding)


def float_network() -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 32)]:
        conv = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1)
        layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, CLASSES))


def with_fake_quantization(network: nn.Sequential) -> nn.Sequential:
    """Folds each batch norm first, so that training rounds the weights that will really run."""
    layers: list[Any] = []
    for layer in network.eval():
        if isinstance(layer, nn.BatchNorm2d):
            layers[-1] = nn.utils.fuse_conv_bn_eval(layers[-1], layer)
        else:
            layers.append(layer)
    weighted = nn.Conv2d | nn.Linear
    return nn.Sequential(*(QuantizedLayer(m) if isinstance(m, weighted) else m for m in layers))


def train(network: nn.Module, steps: int, rate: float) -> None:
    optimizer = torch.optim.Adam(network.parameters(), rate)
    network.train()
    for _ in range(steps):
        images, labels = stripes(64)
        optimizer.zero_grad()
        functional.cross_entropy(network(images), labels).backward()
        optimizer.step()
    network.eval()


def run_in_edgewise(command: str, model: Path, images: Tensor) -> Tensor:
    """The scores of each image, by way of an input list beside the model."""
    folder = model.parent
    names = [f"image_{i}.npy" for i in range(len(images))]
    for name, image in zip(names, images, strict=True):
        np.save(folder / name, image[None].numpy())
    (folder / "list.txt").write_text("\n".join(names))
    flags = ["--input-list", str(folder / "list.txt"), "--output-dir", str(folder)]
    subprocess.run([command, "run", model, *flags], check=True)
    results = (folder / f"Result_{i}/scores.raw" for i in range(len(images)))
    return torch.from_numpy(np.stack([np.fromfile(path, np.float32) for path in results]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the model, test images and results")
    parser.add_argument("--edgewise", default="edgewise", help="the command, if not on the PATH")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    model = arguments.folder / "stripes.onnx"
    torch.manual_seed(0)
    images, labels = stripes(500)

    network = float_network()
    train(network, steps=200, rate=3e-3)
    scores = {"float, in PyTorch": network(images)}

    network = with_fake_quantization(network)
    train(network, steps=60, rate=3e-4)
    scores["int8, in PyTorch"] = network(images)

    torch.onnx.export(
        network, (images[:1],), model, input_names=["image"], output_names=["scores"], dynamo=False
    )
    subprocess.run([arguments.edgewise, "inspect", model], check=True)
    scores["int8, in Edgewise"] = run_in_edgewise(arguments.edgewise, model, images)
    for name, rows in scores.items():
        print(f"{name:<20}{(rows.argmax(1) == labels).float().mean():.1%} correct")


if __name__ == "__main__":
    main()
