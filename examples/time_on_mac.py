"""Time the first load, a later load and a prediction of Core ML packages. NOT YET RUN ON A MAC.

    edgewise export model.onnx --target ane -o model.mlpackage --variants
    pip install coremltools
    python time_on_mac.py model*.mlpackage

It needs macOS 14 or later on Apple silicon. The system caches what it compiles for the Neural
Engine by the model's path, so each package is first compiled into a new folder.
"""

import argparse
import platform
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def time_package(package: Path, runs: int) -> str:
    import coremltools as ct

    random, inputs = np.random.default_rng(0), {}
    for feature in ct.utils.load_spec(str(package)).description.input:
        array = feature.type.multiArrayType
        # Zero is a valid index or token for any model.
        zeros = np.zeros(array.shape, np.int32)
        noise = random.random(tuple(array.shape), np.float32)
        inputs[feature.name] = zeros if array.dataType == array.INT32 else noise

    with tempfile.TemporaryDirectory() as folder:
        compiled = ct.utils.compile_model(str(package), f"{folder}/model.mlmodelc")
        models = []

        def load() -> None:
            models.append(ct.models.CompiledMLModel(compiled, ct.ComputeUnit.CPU_AND_NE))

        first = seconds(load)
        models.clear()
        later = seconds(load)
        models[0].predict(inputs)
        times = [seconds(lambda: models[0].predict(inputs)) for _ in range(runs)]
    return f"| {package.name} | {first:.2f} | {later:.2f} | {statistics.median(times) * 1e3:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("packages", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=50)
    args = parser.parse_args()
    if platform.system() != "Darwin":
        sys.exit("Core ML predicts only on macOS")
    print("| package | first load, s | later load, s | prediction, ms |\n|---|--:|--:|--:|")
    for package in args.packages:
        print(time_package(package, args.runs), flush=True)


if __name__ == "__main__":
    main()
