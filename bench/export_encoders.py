"""Export pretrained encoders from Hugging Face, for race.py.

Usage: export_encoders.py OUT_DIR

Writes OUT_DIR/dinov2_small.onnx and OUT_DIR/whisper_tiny.onnx. Needs torch, onnx and transformers.
"""

import argparse
from pathlib import Path

import torch
import transformers

#: The repository, and the shape of the input.
ENCODERS = {
    "dinov2_small": ("facebook/dinov2-small", (1, 3, 224, 224)),
    "whisper_tiny": ("openai/whisper-tiny", (1, 80, 3000)),
}


class Features(torch.nn.Module):  # type: ignore[misc]
    """An encoder with a tensor for its input and one for its output."""

    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.encoder(x).last_hidden_state


def export(repository: str, shape: tuple[int, ...], path: Path) -> None:
    network = transformers.AutoModel.from_pretrained(repository)
    encoder = network.get_encoder() if network.config.is_encoder_decoder else network
    partial = path.with_suffix(".partial")
    with torch.no_grad():
        torch.onnx.export(
            Features(encoder).eval(),
            (torch.zeros(shape),),
            partial,
            input_names=["input"],
            output_names=["features"],
            dynamo=False,
            opset_version=17,
        )
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    out_dir = parser.parse_args().out_dir
    out_dir.mkdir(parents=True, exist_ok=True)
    for name, (repository, shape) in ENCODERS.items():
        if not (path := out_dir / f"{name}.onnx").exists():
            export(repository, shape, path)
            print(f"exported {path}", flush=True)


if __name__ == "__main__":
    main()
