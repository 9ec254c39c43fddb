"""The models that are raced. `suite.py DIR` exits with 0 if DIR holds every exported one."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

#: torchvision's networks, which export_suite.py writes with each of the exporters.
NETWORKS = (
    "mobilenet_v2",
    "mobilenet_v3_large",
    "efficientnet_b0",
    "mnasnet1_0",
    "squeezenet1_1",
    "resnet18",
    "resnet50",
    "vit_b_16",
)
EXPORTERS = ("torchscript", "dynamo")
#: Those whose trained weights are to be had. export_pretrained.py writes them, and they are raced.
PRETRAINED = tuple(name for name in NETWORKS if name not in ("mnasnet1_0", "squeezenet1_1"))
#: Exported with them for tests/python/test_models.py, but not raced.
TESTED_NETWORKS = ("swin_t",)

#: Models as their authors published them: the file, and the shapes of its dynamic inputs.
PUBLISHED: dict[str, tuple[str, dict[str, list[int]]]] = {
    "ultraface": ("ultraface_rfb320.onnx", {}),
    "fastestdet": ("fastestdet.onnx", {}),
    "super_resolution": ("super_resolution_espcn.onnx", {"input": [1, 1, 224, 224]}),
    "ppocrv3_det": ("ppocrv3_det_en.onnx", {"x": [1, 3, 320, 320]}),
}

#: Beyond the suite, to check that speed carries over: more of torchvision's networks, ...
CLASSIFIERS = (
    "resnet34",
    "shufflenet_v2_x1_0",
    "regnet_y_400mf",
    "densenet121",
    "googlenet",
    "convnext_tiny",
    "mobilenet_v3_small",
)
#: ... more published models, ...
MORE_PUBLISHED: dict[str, tuple[str, dict[str, list[int]]]] = {
    "basic_pitch": ("basic_pitch_nmp.onnx", {}),
    "shufflenet_v2_int8": ("shufflenet_v2_int8.onnx", {}),
    "silero_vad": ("silero_vad_16k_op15.onnx", {"input": [1, 576], "state": [2, 1, 128]}),
}
#: ... and what export_encoders.py writes.
ENCODERS = ("dinov2_small", "whisper_tiny")

NAMES = (*NETWORKS, *PUBLISHED)
CARRY_OVER = (*PUBLISHED, *MORE_PUBLISHED, *CLASSIFIERS)
CNNS = tuple(name for name in NAMES if name != "vit_b_16")


@dataclass(frozen=True)
class Model:
    name: str
    exporter: str  # Empty for a published model.
    path: Path
    shapes: dict[str, list[int]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.exporter})" if self.exporter else self.name


def find_models(
    names: Sequence[str], exporters: Sequence[str], suite: Path, published: Path | None
) -> list[Model]:
    """Where each model should be. With no folder for them, the published ones are left out."""
    models = []
    for name in names:
        if name in NETWORKS:
            models += [Model(name, each, suite / each / f"{name}.onnx") for each in exporters]
        elif published:
            file, shapes = PUBLISHED[name]
            models.append(Model(name, "", published / file, shapes))
    return models


def raced_network(name: str, suite: Path) -> Model:
    """With trained weights, if there are any."""
    exporter = "pretrained" if name in PRETRAINED else "torchscript"
    return Model(name, exporter, suite / exporter / f"{name}.onnx")


def find_published(folder: Path) -> list[Model]:
    """Every .onnx file in a folder, under the name and with the shapes that it has above."""
    known = {file: (name, shapes) for name, (file, shapes) in (PUBLISHED | MORE_PUBLISHED).items()}
    models = []
    for path in sorted(folder.glob("*.onnx")):
        name, shapes = known.get(path.name, (path.stem, {}))
        models.append(Model(name, "", path, shapes))
    return models


if __name__ == "__main__":
    exported = [f"{each}/{name}.onnx" for each in EXPORTERS for name in NETWORKS + TESTED_NETWORKS]
    exported += [f"pretrained/{name}.onnx" for name in PRETRAINED]
    sys.exit(0 if all(Path(sys.argv[1], file).is_file() for file in exported) else 1)
