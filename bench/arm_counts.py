"""Counts the instructions of one inference on an emulated Arm core, for Edgewise and its peers.

A count is no time: it knows nothing of caches or of what a core does at once. It needs
`bench/install_peers`, `bench/install_arm_peers` and `.ci/full embedding`. It exits with 1 if
Edgewise's result is wrong.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import edgewise
from engines import BASELINE, SUBJECT, OnnxRuntime
from entries import Effort, Options, Preparation
from results import FLOAT, INT8
from streams import heading, row
from suite import NETWORKS, ROOT, raced_network

PEERS = ROOT / "build/peers/arm"
#: The instruction set of each core.
CORES = {"neoverse-n1": "neon-dotprod", "neoverse-n2": "neon-i8mm"}
#: The others cannot be told to use that precision from Python, or have no quantizer on PyPI.
ENGINES = {
    "float32": [SUBJECT, BASELINE, "litert", "ncnn"],
    "float16": [SUBJECT, "ncnn"],
    "int8": [SUBJECT, BASELINE, "litert"],
}
#: Of the RMS error, as a share of the RMS of ONNX Runtime's result on this machine. In int8, later
#: layers magnify each rounding that goes the other way.
TOLERANCES = {"float32": 1e-4, "float16": 0.05, "int8": 0.3}


@dataclass(frozen=True)
class Emulator:
    core: str
    plugin: Path

    def count(self, *arguments: str | Path) -> int:
        """They are those of arm_guest.py."""
        root = PEERS / "root"
        command: list[str | Path] = [
            PEERS / "qemu/bin/qemu-execve-aarch64",
            "-cpu",
            self.core,
            "-L",
            root,
        ]
        command += ["-plugin", self.plugin, "-E", f"PYTHONPATH={PEERS / 'packages'}"]
        command += [root / "usr/bin/python", ROOT / "bench/arm_guest.py", *arguments]
        text = subprocess.check_output(command, text=True, env={"OPENBLAS_NUM_THREADS": "1"})
        return int(re.findall(r"^instructions: (\d+)$", text, re.MULTILINE)[-1])


def count_model(
    emulator: Emulator, files: Preparation, precision: str
) -> tuple[dict[str, int], float]:
    """The count of each engine, and the error of Edgewise."""
    source, container = files.onnx_file(), files.folder / "model.ewm"
    cpus = [CORES[emulator.core]]
    edgewise.compile(
        source, container, cpus=cpus, precision="float16" if precision == "float16" else None
    )
    counts = {}
    for engine in ENGINES[precision]:
        file = container if engine == SUBJECT else files.entry(engine).file
        output = files.folder / f"{engine}.npy"
        counts[engine] = emulator.count(engine, precision, file, files.inputs, output)
    (wanted,) = OnnxRuntime(exact=True).load(source, 1, dict(np.load(files.inputs))).run()
    error = np.load(files.folder / f"{SUBJECT}.npy") - wanted.ravel()
    return counts, float(np.linalg.norm(error) / np.linalg.norm(wanted))


def show(emulator: Emulator, names: list[str], precision: str, options: Options) -> None:
    def count(name: str) -> tuple[dict[str, int], float]:
        model = raced_network(name, ROOT / "build/suite")
        with tempfile.TemporaryDirectory() as folder:
            files = Preparation(
                model, INT8 if precision == "int8" else FLOAT, options, Path(folder)
            )
            return count_model(emulator, files, precision)

    heading(f"millions, in {precision}", *ENGINES[precision], "over the fewest", "error")
    ratios = []
    with ThreadPoolExecutor(2) as pool:
        for name, (counts, error) in zip(names, pool.map(count, names), strict=True):
            ours, *theirs = counts.values()
            ratios.append(ours / min(theirs))
            row(
                name, *(f"{each / 1e6:.1f}" for each in counts.values()), ratios[-1], f"{error:.1e}"
            )
            if not error <= TOLERANCES[precision]:
                sys.exit(f"Edgewise's result for {name} is wrong")
    row("geometric mean", *[""] * len(ENGINES[precision]), geometric_mean(ratios), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--precisions", nargs="+", choices=list(ENGINES), default=list(ENGINES))
    parser.add_argument("--core", choices=list(CORES), default="neoverse-n1")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        emulator = Emulator(arguments.core, Path(scratch, "count.so"))
        source = ROOT / "bench/kernels/count_instructions.c"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", emulator.plugin], check=True)
        build = ROOT / "build"
        options = Options(
            [1], [], Effort(0, 0, 0, 0), build, build / "suite/converted", Path(scratch)
        )
        for precision in arguments.precisions:
            show(emulator, arguments.models, precision, options)


if __name__ == "__main__":
    main()
