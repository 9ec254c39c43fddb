"""Check and race the OpenCL runtime on the first OpenCL device. On PoCL these are CPU figures.

bench/run builds what this needs. The exit code is 1 if a bar is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from case_tools import Findings
from cases import section
from inputs import make_inputs
from suite import EXPORTERS, NETWORKS, ROOT, TESTED_NETWORKS, Model
from tables import verdict_table

RACED = ("mobilenet_v2", "resnet18")
#: Rows, columns and depth: two squares, then layers of ViT-B/16, ResNet-50 and MobileNetV2.
MATMULS = ((256, 256, 256), (1024, 1024, 1024), (197, 3072, 768), (3136, 256, 64), (49, 960, 160))
#: Prints the seconds from the opening of a model to its first result, and saves that result.
FIRST_RESULT = """
import sys, time, numpy as np, edgewise as ew
start = time.perf_counter()
session = ew.Session(sys.argv[1], ["gpu"], gpu_precision="float32", cache_dir=sys.argv[2])
(y,) = session.run({x.name: np.ones(x.shape, x.dtype) for x in session.inputs}).values()
print(time.perf_counter() - start)
np.save(sys.argv[3], y)
"""

Arguments = argparse.Namespace


def output_of(*command: object, **environment: str) -> Any:
    words = [str(each) for each in command]
    result = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)}\n{result.stderr}")
    return json.loads(result.stdout)


def race(args: Arguments, *words: object) -> dict[str, float]:
    """The median milliseconds of each contender, whose results gpu_race has checked."""
    times = output_of(args.build / "bench/kernels/gpu_race", *words, args.rounds)
    return {name: each[args.clock] for name, each in times.items()}


def column(findings: Findings, title: str) -> dict[str, float]:
    return {row["case"]: row[title] for row in findings.rows}


def check_suite(args: Arguments, folder: Path) -> Findings:
    import edgewise

    findings = Findings("The suite, wholly on OpenCL, against the CPU runtime", 0)
    for name in args.models:
        for exporter in EXPORTERS:
            model = Model(name, exporter, args.suite / exporter / f"{name}.onnx")
            inputs = make_inputs(model)
            (expected,) = edgewise.Session(model.path, ["cpu"]).run(inputs).values()
            # A list without "cpu" is strict, so no node can have run anywhere else.
            gpu = edgewise.Session(model.path, ["gpu"], gpu_precision="float32", cache_dir=folder)
            times = []
            for _ in range(3):
                start = perf_counter()
                (result,) = gpu.run(inputs).values()
                times.append(1000 * (perf_counter() - start))
            error = float(np.nan_to_num(np.abs(result - expected), nan=np.inf).max())
            findings.rows.append(
                {
                    "case": model.label,
                    "steps": len(gpu.plan()["steps"]),
                    "ms": median(times),
                    "error in millionths": 1e6 * error / float(np.abs(expected).max()),
                }
            )
    findings.judge("Error in millionths", "at most", 1000, column(findings, "error in millionths"))
    return findings


def race_naive(args: Arguments, _: Path) -> Findings:
    findings = Findings("Against one output for each work-item", 0)
    for name in RACED:
        times = race(args, "naive", args.suite / f"torchscript/{name}.onnx", args.tune_seconds)
        speed = min(times["naive nchw"], times["naive nhwc"]) / times["tuned"]
        findings.rows.append(
            {"case": name, **{f"{key} ms": ms for key, ms in times.items()}, "x naive": speed}
        )
    findings.judge("Speed over the faster naive kernel", "at least", 3, column(findings, "x naive"))
    return findings


def race_gemm(args: Arguments, _: Path) -> Findings:
    findings = Findings("Matmuls, with their upload and download", 0)
    for shape in MATMULS:
        times = race(args, "gemm", *shape)
        row: dict[str, Any] = {"case": "x".join(map(str, shape))}
        row |= {f"{name} ms": ms for name, ms in times.items()}
        if "clblast nn" in times:
            row["matmul x CLBlast"] = (
                min(times["clblast nn"], times["clblast nt"]) / times["matmul"]
            )
        findings.rows.append(row)
    if "matmul x CLBlast" in findings.rows[0]:
        findings.judge("Speed over CLBlast", "at least", 1, column(findings, "matmul x CLBlast"))
    return findings


def race_cache(args: Arguments, folder: Path) -> Findings:
    findings = Findings("From opening to the first result, with PoCL's own cache off", 0)
    for name in RACED:
        container = folder / f"{name}.ewm"
        model = args.suite / f"torchscript/{name}.onnx"
        command = [args.build / "edgewise", "compile", model, "-o", container, "--runtime", "gpu"]
        subprocess.run(command, check=True, capture_output=True)
        # A cache that cannot be written costs no time, so "none" is not slowed by the saving.
        caches = {"none": Path(os.devnull), "filling": folder / name, "warm": folder / name}
        times: dict[str, list[float]] = {state: [] for state in caches}
        for state in ("filling", "warm", "none", "warm", "none", "warm"):
            arguments = (container, caches[state], folder / f"{state}.npy")
            seconds = output_of(
                sys.executable, "-c", FIRST_RESULT, *arguments, POCL_KERNEL_CACHE="0"
            )
            times[state].append(1000 * seconds)
        np.testing.assert_array_equal(np.load(folder / "warm.npy"), np.load(folder / "none.npy"))
        ms = {f"{state} ms": median(each) for state, each in times.items()}
        programs = len(list(caches["warm"].rglob("*.clbin")))
        speed = ms["none ms"] / ms["warm ms"]
        findings.rows.append({"case": name, "programs": programs, **ms, "x none": speed})
    findings.judge("A warm cache over none", "at least", 10, column(findings, "x none"))
    return findings


PARTS: dict[str, Callable[[Arguments, Path], Findings]] = {
    "suite": check_suite,
    "naive": race_naive,
    "gemm": race_gemm,
    "cache": race_cache,
}


def main() -> int:
    models = NETWORKS + TESTED_NETWORKS
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--models", nargs="+", choices=models, default=models, metavar="NAME", help="for 'suite'")
    add("--rounds", type=int, default=5, metavar="N", help="default: 5")
    add("--tune-seconds", type=float, default=20, metavar="S", help="default: 20")
    add(
        "--clock",
        choices=["ms", "cpu_ms"],
        default="ms",
        help="cpu_ms suits PoCL on a busy machine",
    )
    add("--suite", type=Path, default=ROOT / "build/suite", metavar="DIR")
    add("--build", type=Path, default=ROOT / "build/release", metavar="DIR")
    args = parser.parse_args()
    package = args.build.resolve() / "python"
    needed = (package, args.suite, args.build / "bench/kernels/gpu_race")
    if not all(path.exists() for path in needed):
        parser.error("the Python module, gpu_race or the suite is missing; bench/run builds them")
    os.environ["PYTHONPATH"] = str(package)
    sys.path.insert(0, str(package))

    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        subprocess.run([args.build / "edgewise", "devices"], check=True)
        for part in args.parts:
            findings = PARTS[part](args, Path(folder))
            verdicts += findings.verdicts
            print("\n" + section(findings), end="", flush=True)
    if verdicts:
        print(f"## Bars\n\n{verdict_table(verdicts)}")
    return int(any(verdict.outcome == "missed" for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
