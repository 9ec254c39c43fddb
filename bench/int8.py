"""Race the suite in int8, on per-channel QDQ files from ONNX Runtime's quantizer.

Edgewise runs each file with its scales unchanged, against ONNX Runtime and against its own float
plan. bench/run builds what this needs. The exit code is 1 if a bar is missed.
"""

import argparse
import logging
import os
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from case_tools import Findings, Setting
from cases import section
from engines import BASELINE, ENGINES, SUBJECT, Tensors
from measure import QUICK, Effort, make_inputs, race
from race import ROOT
from suite import NETWORKS, Model
from tables import verdict_table

EFFORT = Effort(turns=2 * QUICK.turns, starts=0, compiles=1)


class Samples:
    """What ONNX Runtime calibrates on."""

    def __init__(self, inputs: Tensors) -> None:
        self.left = [inputs, {name: -x for name, x in inputs.items()}]

    def get_next(self) -> Tensors | None:
        return self.left.pop() if self.left else None


def quantized(model: Model, folder: Path) -> Model:
    """With unsigned activations, which are ONNX Runtime's fastest on x86. The file is kept."""
    from onnxruntime.quantization import QuantType, quantize_static

    path = folder / model.path.name
    if not path.is_file():
        folder.mkdir(exist_ok=True)
        unfinished = path.with_suffix(".part")
        samples = Samples(make_inputs(model))
        logging.disable(logging.WARNING)
        quantize_static(
            model.path, unfinished, samples, per_channel=True, activation_type=QuantType.QUInt8
        )
        unfinished.replace(path)
    return Model(model.name, "", path)


def distance(actual: Tensors, expected: Tensors) -> float:
    return max(float(np.linalg.norm(actual[name] - want)) for name, want in expected.items())


def measure(plain: Model, setting: Setting) -> dict[str, Any]:
    import edgewise

    qdq, inputs = quantized(plain, setting.suite.parent / "qdq"), make_inputs(plain)
    (result,) = race(qdq, [SUBJECT, BASELINE], [setting.threads], EFFORT, setting.folder)
    if result.failure:
        sys.exit(f"{plain.name}: {result.failure}")

    ours, peer = ENGINES[SUBJECT](), ENGINES[BASELINE]()
    files = {kind: setting.folder / f"{kind}.ewm" for kind in ("int8", "float")}
    small = setting.folder / "small.ewm"
    edgewise.compile(qdq.path, small, prefer="size")
    edgewise.compile(qdq.path, files["int8"])
    edgewise.compile(plain.path, files["float"])
    times = setting.race({k: setting.opener(ours, file, inputs) for k, file in files.items()}, 1)

    # Rounding differences grow from layer to layer, so two right engines disagree. Each should be
    # about as far from the float result as the other.
    exact = ours.open(files["float"], setting.threads)(inputs)
    our_error = distance(ours.open(files["int8"], setting.threads)(inputs), exact)
    peer_error = distance(peer.open(qdq.path, setting.threads)(inputs), exact)
    return {
        "model": plain.name,
        **{f"{name} ms": each.latency_ms for name, each in result.engines.items()},
        f"x {BASELINE}": result.speed(),
        "x our float": times["float"] / times["int8"],
        "error over the peer's": our_error / peer_error,
        "size over float": small.stat().st_size / plain.path.stat().st_size,
    }


def judge(findings: Findings) -> None:
    def column(title: str) -> dict[str, float]:
        return {row["model"]: row[title] for row in findings.rows}

    speeds = column(f"x {BASELINE}")
    findings.judge("Speed", "at least", 1.0, {"geometric mean": geometric_mean(speeds.values())})
    findings.judge("Speed, worst", "at least", 0.8, speeds)
    findings.judge("Speed over our float plan", "at least", 1.0, column("x our float"))
    findings.judge("Error over the peer's", "at most", 1.25, column("error over the peer's"))
    findings.judge("Container over the float file", "at most", 0.3, column("size over float"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=NETWORKS, default=NETWORKS, metavar="NAME")
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    add("--suite", type=Path, default=ROOT / "build/suite", metavar="DIR")
    add("--build", type=Path, default=ROOT / "build/release", metavar="DIR")
    args = parser.parse_args()
    package, suite = args.build.resolve() / "python", args.suite / "torchscript"
    models = [Model(name, "", suite / f"{name}.onnx") for name in args.models]
    if not package.is_dir() or not all(model.path.is_file() for model in models):
        parser.error("the Python module or the suite is missing; bench/run builds them")
    os.environ["PYTHONPATH"] = str(package)  # For the workers.
    sys.path.insert(0, str(package))

    verdicts = []
    for threads in args.threads:
        findings = Findings(f"int8, threads: {threads}", threads)
        with tempfile.TemporaryDirectory(dir=args.suite) as folder:
            command = args.build / "edgewise"
            setting = Setting(command, suite, Path(folder), args.models, threads, 0, quick=False)
            findings.rows = [measure(model, setting) for model in models]
        judge(findings)
        verdicts += findings.verdicts
        print(section(findings), end="", flush=True)
    print(f"## Bars\n\n{verdict_table(verdicts)}")
    return int(any(verdict.outcome == "missed" for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
