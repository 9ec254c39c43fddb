"""Writes the files that a fuzzer starts from.

Usage: fuzz/seeds.py TARGET FOLDER [--cli EDGEWISE]

Containers and profiles are made by the edgewise command. Models come from ONNX's node tests.
"""

import argparse
import io
import itertools
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
MOST_BYTES = 8000

#: Between them, they have each kind of step: products, windows, rows, integers and copies.
NETWORKS = """
    residual (float[1,4,5,5] x) => (float[1,4,2,2] y) <float[4,4,3,3] w = {WEIGHTS}> {
        c = Conv<pads=[1,1,1,1]>(x, w)
        s = Add(c, x)
        r = Relu(s)
        y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
    }

    depthwise (float[1,16,4,4] x) => (float[1,16,1,1] y) <float[16,1,3,3] w = {WEIGHTS}> {
        c = Conv<group=16>(x, w)
        y = GlobalAveragePool(c)
    }

    attention (float[2,3,12] x) => (float[2,3,12] y) <float[12,12] w = {WEIGHTS}> {
        q = MatMul(x, w)
        k = Transpose<perm=[0,2,1]>(x)
        s = MatMul(q, k)
        p = Softmax(s)
        y = MatMul(p, x)
    }

    integers (float[1,4,4,4] x) => (float[1,4,2,2] y)
    <float[4,4,3,3] w = {WEIGHTS}, float s = {0.02}, uint8 z = {128}, int8 o = {0}> {
        a = QuantizeLinear(x, s, z)
        b = DequantizeLinear(a, s, z)
        u = QuantizeLinear(w, s, o)
        v = DequantizeLinear(u, s, o)
        c = Conv(b, v)
        d = QuantizeLinear(c, s, z)
        y = DequantizeLinear(d, s, z)
    }
"""


def networks() -> Iterator[bytes]:
    weights = ",".join(f"{value:.2f}" for value in np.linspace(-1, 1, 144))
    for text in NETWORKS.replace("WEIGHTS", weights).split("\n\n"):
        model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)
        yield model.SerializeToString()


def node_test(folder: Path, inputs_kept: int) -> bytes:
    """The test's model, with its data as constants for all but the first inputs."""
    model = onnx.load(folder / "model.onnx")
    for i, port in list(enumerate(model.graph.input))[inputs_kept:]:
        if port.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(folder / f"test_data_set_0/input_{i}.pb")
            tensor.name = port.name
            model.graph.initializer.append(tensor)
    return bytes(model.SerializeToString())


def onnx_seeds(_: Path) -> Iterator[bytes]:
    yield from networks()
    # Without any input a node is folded, which runs its reference evaluation.
    for folder, inputs_kept in itertools.product(sorted(NODE_TESTS.iterdir()), (0, 1)):
        yield node_test(folder, inputs_kept)

    model = onnx.load_from_string(next(networks()))
    weights = numpy_helper.from_array(np.zeros((4, 4, 3, 3), np.float32), "w")
    onnx.external_data_helper.set_external_data(weights, "data/w.bin", offset=64, length=576)
    weights.ClearField("raw_data")
    model.graph.initializer[0].CopyFrom(weights)
    yield model.SerializeToString()


def outputs_of(cli: Path, models: Iterator[bytes], command: str, output: str) -> Iterator[bytes]:
    """What `command` writes for each model that it accepts."""
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "m.onnx").write_bytes(model)
            result = subprocess.run([cli, *command.split()], cwd=folder, capture_output=True)
            if result.returncode == 0:
                yield Path(folder, output).read_bytes()


def container_seeds(cli: Path) -> Iterator[bytes]:
    tests = (node_test(folder, 1) for folder in sorted(NODE_TESTS.iterdir())[::3])
    models = itertools.chain(networks(), tests)
    yield from outputs_of(cli, models, "compile m.onnx -o m.ewm --prefer size", "m.ewm")

    # With several shapes or open sizes, a container holds its source.
    model = onnx.load_from_string(next(networks()))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    for shapes in ("--shape x=1,4,5,5 --shape x=2,4,5,5", "--shape x=1..3,4,5,5"):
        command = f"compile m.onnx -o m.ewm --prefer size {shapes}"
        yield from outputs_of(cli, iter([model.SerializeToString()]), command, "m.ewm")


def profile_seeds(cli: Path) -> Iterator[bytes]:
    command = "bench m.onnx --threads 1 --runs 2 --warmup 0 --profile profile.json"
    return outputs_of(cli, networks(), command, "profile.json")


def device_profile_seeds(_: Path) -> Iterator[bytes]:
    provider = """Message,Time,Unit of Measurement,Event Level,Event Identifier
        FINALIZE,900,US,ROOT,QNN (finalize) time
        BACKEND,4,COUNT,ROOT,Number of HVX threads used
        BACKEND,130,CYCLES,ROOT,Accelerator (execute) time (cycles)
        NODE,120,CYCLES,SUB-EVENT,conv:OpId_3 (cycles)
        EXECUTE,450,US,ROOT,QNN (execute) time"""
    inspector = """event_name,p10 (ms),p50 (ms),p90 (ms),is_delegated_op
        Method::init,2,2,2,False
        conv:OpId_3 (cycles),100,120,150,True
        RPC (execute) time (us),1e2,2e2,3e2,True
        Method::execute,0.4,0.5,0.6,False"""
    for table, separator in itertools.product([provider, inspector], [",", ";", "\t", " | ", "│"]):
        yield table.replace(",", separator).replace(8 * " ", "").encode()


def tuning_cache_seeds(cli: Path) -> Iterator[bytes]:
    command = "compile m.onnx -o m.ewm --tune --tune-seconds 0.2 --tune-cache cache.json"
    for cache in outputs_of(cli, networks(), command, "cache.json"):
        yield cache
        # The target puts a right checksum around these.
        yield json.dumps(json.loads(cache)["models"], separators=(",", ":")).encode()


def npy_seeds(_: Path) -> Iterator[bytes]:
    dtypes = ["<f4", ">f8", "<f2", "|u1", ">i2", "<i8", "|b1"]
    for dtype, shape, major in itertools.product(dtypes, [(), (0, 2), (2, 3, 2)], [1, 2, 3]):
        file = io.BytesIO()
        array = np.ones(shape, dtype, order="F" if major == 2 else "C")
        np.lib.format.write_array(file, array, version=(major, 0))
        yield file.getvalue()


def input_list_seeds(_: Path) -> Iterator[bytes]:
    texts = [
        "a.raw\n\n'c d.raw'\r\n#e.raw\n",
        "#layer\n%out1 out2\na.raw b.npy\nc d.raw .\\a.raw\n",
        'x:=a.raw y:0:=c d.raw the x:="b.npy"\n',
    ]
    # The size of a file decides how many inputs the target's model has.
    for text, blanks, codec in itertools.product(texts, range(3), ["utf-8", "utf-8-sig", "utf-16"]):
        yield (text + "\n" * blanks).encode(codec)


def encodings_seeds(_: Path) -> Iterator[bytes]:
    span = {"bitwidth": 8, "min": -1.0, "max": 1.55}
    old = span | {"scale": 0.01, "offset": -100, "dtype": "int", "is_symmetric": "False"}
    first = {"name": "w", "bw": 4, "is_sym": True, "scale": [0.5, 0.25], "offset": [-8, -8]}
    second = {"name": "x", "output_dtype": "int8", "y_scale": 0.1, "y_zero_point": [3]}
    blocks = {"block_size": 0, "zero_point_shift": [0]}
    documents = [
        {"activation_encodings": {"x": [old], "y": span}, "param_encodings": {"w": [old, old]}},
        {"activation_encodings": {"x": [{"bitwidth": 16, "dtype": "float"}]}},
        {"version": "1.0.0", "param_encodings": [first | blocks]},
        {"version": "2.0.0", "encodings": [second, {"name": "y", "output_dtype": "float16"}]},
    ]
    for document, codec in itertools.product(documents, ["utf-8", "utf-16"]):
        yield json.dumps(document).encode(codec)


TARGETS: dict[str, Callable[[Path], Iterator[bytes]]] = {
    "container": container_seeds,
    "device_profile": device_profile_seeds,
    "encodings": encodings_seeds,
    "input_list": input_list_seeds,
    "npy": npy_seeds,
    "onnx": onnx_seeds,
    "profile": profile_seeds,
    "tuning_cache": tuning_cache_seeds,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the files that a fuzzer starts from.")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cli", type=Path, default="build/dev/edgewise")
    arguments = parser.parse_args()
    seeds = TARGETS[arguments.target](arguments.cli.resolve())
    small = [seed for seed in seeds if len(seed) <= MOST_BYTES]
    if not small:
        raise SystemExit(f"no seed could be made for {arguments.target}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for i, seed in enumerate(small):
        (arguments.folder / f"seed-{i}").write_bytes(seed)


if __name__ == "__main__":
    main()
