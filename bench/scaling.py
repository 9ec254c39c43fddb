"""Shows how the time and the memory of `edgewise compile` grow with a model's nodes and weights.

Usage: bench/scaling.py [--cli EDGEWISE] [--nodes N ...] [--megabytes MB ...] [--folder FOLDER]

Times are CPU seconds, so other work on the machine changes them little. The folder needs room for
twice the largest weights.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CHANNELS = 8
IMAGE = [1, CHANNELS, 8, 8]

#: A child starts with the peak memory of its parent, so a small process stands in between.
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


class Network:
    """A graph under construction, whose input is "x"."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv(self, x: str) -> str:
        name = f"weights_{len(self.weights)}"
        values = self.random.standard_normal((CHANNELS, CHANNELS, 3, 3), np.float32) / 8
        self.weights.append(numpy_helper.from_array(values, name))
        return self.add("Conv", x, name, pads=[1, 1, 1, 1])

    def save(self, path: Path, input_shape: list[int], output: str) -> None:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)
        y = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "scaling", [x], [y], self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def chain(net: Network, nodes: int) -> str:
    x = "x"
    for _ in range(nodes // 2):
        x = net.add("Relu", net.conv(x))
    return x


def residual(net: Network, nodes: int) -> str:
    x = "x"
    for _ in range(nodes // 5):
        x = net.add("Relu", net.add("Add", x, net.conv(net.add("Relu", net.conv(x)))))
    return x


def wide(net: Network, nodes: int) -> str:
    """All branches read one tensor, are alive at once, and meet in one Concat."""
    firsts = [net.add("Relu", net.conv("x")) for _ in range(nodes // 4)]
    return net.add("Concat", *(net.add("Relu", net.conv(x)) for x in firsts), axis=1)


GRAPHS: list[Callable[[Network, int], str]] = [chain, residual, wide]


def save_heavy_model(path: Path, megabytes: int) -> None:
    """A chain of matmuls with 20 MB of external weights each."""
    width = math.isqrt(5_000_000)
    net, x = Network(), "x"
    values = net.random.standard_normal((width, width), np.float32) / 50
    with open(path.with_suffix(".data"), "wb") as file:
        for i in range(megabytes // 20):
            weights = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=values.shape)
            weights.data_location = TensorProto.EXTERNAL
            weights.external_data.add(key="location", value=Path(file.name).name)
            weights.external_data.add(key="offset", value=str(file.tell()))
            values[0, 0] = i  # No two are the same.
            file.write(values.data)
            net.weights.append(weights)
            x = net.add("Relu", net.add("MatMul", x, weights.name))
    net.save(path, [1, width], x)


def compile_cost(cli: Path, model: Path) -> tuple[float, float]:
    """CPU seconds, and the peak of resident memory in bytes. That counts mapped files too."""
    command = [str(cli), "compile", str(model), "-o", str(model.with_suffix(".ewm"))]
    result = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, *command], capture_output=True, text=True
    )
    if result.returncode != 0:
        raise SystemExit(f"{model.name} did not compile: {result.stderr}")
    seconds, peak = result.stdout.split()[-2:]
    return float(seconds), float(peak)


def main() -> None:
    parser = argparse.ArgumentParser(description="Shows how the cost of compiling grows.")
    parser.add_argument("--cli", type=Path, default="build/dev/edgewise")
    parser.add_argument("--nodes", type=int, nargs="*", default=[2_000, 20_000])
    parser.add_argument("--megabytes", type=int, nargs="*", default=[200, 2_000])
    parser.add_argument("--folder", type=Path, help="for the temporary files")
    arguments = parser.parse_args()

    print("| model | CPU seconds | peak memory, MB |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        model = Path(folder, "model.onnx")

        def report(name: str) -> None:
            seconds, peak = compile_cost(arguments.cli.resolve(), model)
            print(f"| {name} | {seconds:.2f} | {peak / 1e6:,.0f} |", flush=True)

        for build in GRAPHS:
            for nodes in arguments.nodes:
                net = Network()
                net.save(model, IMAGE, build(net, nodes))
                report(f"{build.__name__}, {nodes:,} nodes")
        for megabytes in arguments.megabytes:
            save_heavy_model(model, megabytes)
            report(f"{megabytes:,} MB of weights")


if __name__ == "__main__":
    main()
