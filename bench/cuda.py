"""Check the suite on an NVIDIA GPU, and race it against PyTorch and, if it is there, TensorRT.

scripts/check-cuda builds what this needs. The exit code is 1 if a bar is missed.

All run at batch 1 in float16, and each time is from float32 NCHW pixels on the host to logits on
the host. PyTorch has cuDNN's fastest algorithms, channels last, folded batch norms and a
CUDA graph.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

from suite import EXPORTERS, NETWORKS, ROOT, Model

WARM_UP_SECONDS = 0.5


def median_ms(run: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    begin = perf_counter()
    while not times or perf_counter() < begin + WARM_UP_SECONDS + seconds:
        start = perf_counter()
        run()
        if start > begin + WARM_UP_SECONDS:
            times.append(1000 * (perf_counter() - start))
    return median(times)


def time_torch(name: str, seconds: float) -> float:
    """Runs in the Python that has PyTorch."""
    import torch
    from torch.fx.experimental.optimization import fuse

    from export_suite import build_network

    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    network: Any = build_network(name)
    if any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules()):
        network = fuse(network)
    form = {"dtype": torch.float16, "memory_format": torch.channels_last}
    network = network.cuda().to(**form)
    pixels = torch.randn(1, 3, 224, 224).pin_memory()
    image = pixels.cuda()

    # Algorithms are chosen in the first runs, which a graph cannot capture.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            network(image.to(**form))
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = network(image.to(**form)).float()

    def run() -> object:
        image.copy_(pixels, non_blocking=True)
        graph.replay()
        return logits.cpu()

    return median_ms(run, seconds)


def ask_torch(args: argparse.Namespace, name: str) -> float:
    command = [args.torch_python, __file__, "--as-torch", "--models", name]
    result = subprocess.run([*command, f"--seconds={args.seconds}"], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}\n--torch-python needs torchvision, and PyTorch with CUDA")
    return float(json.loads(result.stdout.splitlines()[-1]))


def time_tensorrt(model: Model) -> float | str:
    """Its own median latency, which has both copies but no call from Python."""
    program = shutil.which("trtexec") or shutil.which("/usr/src/tensorrt/bin/trtexec")
    if program is None:
        return "absent"
    command = [program, f"--onnx={model.path}", "--fp16", "--useCudaGraph"]
    log = subprocess.run(command, capture_output=True, text=True).stdout
    found = re.search(r"\] Latency: .*median = ([\d.]+) ms", log)
    return float(found[1]) if found else "failed"


def measure(args: argparse.Namespace, name: str) -> dict[str, Any]:
    import numpy as np

    import edgewise
    from inputs import make_inputs

    errors = []
    for exporter in EXPORTERS:
        model = Model(name, exporter, args.suite / exporter / f"{name}.onnx")
        inputs = make_inputs(model)
        (expected,) = edgewise.Session(model.path, ["cpu"]).run(inputs).values()
        # A list without "cpu" is strict, so no node can have run anywhere else.
        session = edgewise.Session(model.path, ["cuda"])
        (result,) = session.run(inputs).values()
        error = np.nan_to_num(np.abs(result - expected), nan=np.inf).max()
        errors.append(float(100 * error / np.abs(expected).max()))
    ours, theirs = median_ms(lambda: session.run(inputs), args.seconds), ask_torch(args, name)
    return {
        "case": name,
        "error %": max(errors),
        "Edgewise ms": ours,
        "PyTorch ms": theirs,
        "TensorRT ms": time_tensorrt(model),
        "x PyTorch": theirs / ours,
    }


def race(args: argparse.Namespace) -> int:
    sys.path.insert(0, str(args.build.resolve() / "python"))
    import edgewise
    from case_tools import Findings
    from cases import section
    from tables import verdict_table

    gpu = next(device for device in edgewise.devices() if device.runtime == "cuda")
    if not gpu.available:
        sys.exit(gpu.detail)
    findings = Findings(f"The suite on {gpu.name} ({gpu.detail})", 0)
    findings.rows += [measure(args, name) for name in args.models]
    errors = {row["case"]: row["error %"] for row in findings.rows}
    speed = geometric_mean(row["x PyTorch"] for row in findings.rows)
    findings.judge("Error in percent of the largest logit", "at most", 3, errors)
    findings.judge("Speed over PyTorch", "at least", 1.2, {"geometric mean": speed})
    print(f"{section(findings)}## Bars\n\n{verdict_table(findings.verdicts)}")
    return int(any(verdict.outcome == "missed" for verdict in findings.verdicts))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=NETWORKS, default=NETWORKS, metavar="NAME")
    add("--seconds", type=float, default=3, metavar="S", help="of each timing; default: 3")
    add("--torch-python", default="python3", metavar="PATH", help="one with PyTorch for CUDA")
    add("--suite", type=Path, default=ROOT / "build/suite", metavar="DIR")
    add("--build", type=Path, default=ROOT / "build/dev", metavar="DIR")
    add("--as-torch", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_torch:
        print(time_torch(args.models[0], args.seconds))
        return 0
    if not (args.build / "python").is_dir() or not args.suite.is_dir():
        parser.error("the Python module or the suite is missing; scripts/check-cuda builds them")
    return race(args)


if __name__ == "__main__":
    sys.exit(main())
