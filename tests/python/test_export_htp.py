"""`export` and `quantize` for Qualcomm's HTP. The compiler's own checks need the extra `qnn`."""

import json
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

import edgewise as ew
import spellings
from exit_codes import DEVICE
from models import Graph
from oracle import assert_close, inputs_for, noise, reference, weights

HAS_COMPILER = find_spec("onnxruntime_qnn") is not None
needs_compiler = pytest.mark.skipif(
    not HAS_COMPILER, reason="it needs the extra 'qnn'; see `.ci/full qnn`"
)
CHECK = Path(__file__).resolve().parents[2] / "bench/htp_check.py"
MOVES = {"Reshape", "Transpose", "Slice", "Expand"}


def mobile():
    g = Graph(x=(1, 3, 16, 16))
    y = g("HardSwish", g("Conv", "x", weights(1, 12, 3, 3, 3), noise(2, 12), pads=[1] * 4))
    x = g("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2])
    y = g("Clip", g("Conv", x, weights(3, 24, 12, 1, 1), noise(4, 24)), 0.0, 0.5)
    y = g("Conv", y, weights(5, 24, 1, 3, 3), group=24, pads=[1] * 4)
    y = g("Mul", y, g("Sigmoid", y))
    gate = g("Conv", g("GlobalAveragePool", y), weights(6, 24, 24, 1, 1))
    y = g("Mul", y, g("HardSigmoid", gate, alpha=1 / 6))
    y = g("Relu", g("Add", x, g("Conv", y, weights(7, 12, 24, 1, 1))))
    y = g("Conv", g("Concat", x, y, axis=1), weights(8, 16, 24, 1, 1), strides=[2, 2])
    y = g("Flatten", g("GlobalAveragePool", g("Tanh", y)))
    return g, g("Gemm", y, weights(9, 10, 16), noise(10, 10), transB=1)


def windows():
    """A block of Swin, with its rank-6 partition, and norms and GELU in pieces."""
    g = Graph(x=(2, 8, 8, 16))
    centred = g("Sub", "x", g("ReduceMean", "x", axes=[-1]))
    deviation = g("Sqrt", g("Add", g("ReduceMean", g("Pow", centred, 2.0), axes=[-1]), 1e-5))
    y = g("Add", g("Mul", g("Div", centred, deviation), noise(1, 16)), noise(2, 16))
    y = g("Transpose", g("Reshape", y, [2, 2, 4, 2, 4, 16]), perm=[0, 1, 3, 2, 4, 5])
    y = g("Reshape", y, [8, 16, 16])
    q, k, v = (g("Reshape", g("MatMul", y, weights(i, 16, 16)), [8, 16, 2, 8]) for i in range(3))
    scores = g("Add", g("Einsum", q, k, equation="bqhd,bkhd->bhqk"), noise(3, 2, 16, 16))
    y = g("Einsum", g("Softmax", scores), v, equation="bhqk,bkhd->bqhd")
    y = g("Transpose", g("Reshape", y, [2, 2, 2, 4, 4, 16]), perm=[0, 1, 3, 2, 4, 5])
    x = g("Add", "x", g("Reshape", y, [2, 8, 8, 16]))
    y = g("Add", g("MatMul", x, weights(4, 32, 16).T), noise(5, 32))
    y = g("Mul", g("Mul", y, g("Add", g("Erf", g("Div", y, 2**0.5)), 1.0)), 0.5)
    return g, g("Add", x, g("MatMul", y, weights(6, 16, 32).T))


def upscaler():
    g = Graph(x=(2, 4, 6, 6))
    y = g("Relu", g("Conv", "x", weights(1, 16, 4, 3, 3), pads=[1] * 4))
    y = g("Transpose", g("Reshape", y, [2, 4, 2, 2, 6, 6]), perm=[0, 1, 4, 2, 5, 3])
    y = g("Reshape", y, [2, 4, 12, 12])
    y = g("ConvTranspose", y, weights(2, 4, 8, 2, 2), noise(3, 8), strides=[2, 2])
    y = g("Resize", y, None, [1.0, 1.0, 2.0, 2.0], coordinate_transformation_mode="asymmetric")
    return g, g("Conv", g("LeakyRelu", y), weights(4, 3, 8, 3, 3))


@pytest.fixture(params=[mobile, windows, upscaler])
def network(request, tmp_path):
    """The model's path, and some inputs."""
    g, y = request.param()
    return g.save(tmp_path / "model.onnx", y), [inputs_for(g, seed) for seed in range(8)]


def save(tmp_path, make=mobile):
    g, y = make()
    return g.save(tmp_path / "model.onnx", y)


def export(model, output, **options):
    return ew.export(model, output, "htp", **{"compiler": False, **options})


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def assert_legal(path, source):
    model = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True)
    onnx.checker.check_model(model, full_check=True)
    graph, original = model.graph, onnx.load(source).graph
    assert list(graph.input) == list(original.input)
    assert list(graph.output) == list(original.output)
    for value in graph.value_info:
        sizes = [size.dim_value for size in value.type.tensor_type.shape.dim]
        assert len(sizes) <= 5 and all(sizes), value.name
    assert not {"Einsum", "Erf", "Shape", "Pow"} & set(operators(path))


def assert_accepted(path):
    result = subprocess.run([sys.executable, CHECK, path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def scales(path):
    graph = onnx.load(path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return {
        tuple(constants[node.input[1]].ravel())
        for node in graph.node
        if node.op_type == "DequantizeLinear" and constants[node.input[2]].dtype != np.int32
    }


def quantize_with_onnxruntime(model, samples, output, **options):
    class Reader(quantization.CalibrationDataReader):
        remaining = iter(samples)

        def get_next(self):
            return next(self.remaining, None)

    quantization.quantize_static(model, output, Reader(), **options)
    return output


def test_every_variant_is_legal_and_keeps_the_results(network, tmp_path):
    model, samples = network
    report = export(model, tmp_path / "out", variants=True)
    assert report["files"][0] == str(tmp_path / "out")
    assert (report["chosen"], report["chosen_by"]) == ("planned", "estimate")
    assert len(report["variants"]) > 1
    for path in report["files"]:
        assert_legal(path, model)
        assert_close(reference(path, samples[0]), reference(model, samples[0]))


def test_norms_and_gelu_are_native_and_heads_can_be_split(tmp_path):
    model, output = save(tmp_path, windows), tmp_path / "out.onnx"
    for heads, count in [("whole", 1), ("split", 2)]:
        export(model, output, heads=heads)
        found = operators(output)
        assert (found["LayerNormalization"], found["Gelu"], found["Softmax"]) == (1, 1, count)


@pytest.mark.parametrize("spelling", spellings.linear(1, 1, 1))
def test_a_lone_linear_is_one_gemm(spelling, tmp_path):
    g = Graph(x=(7, 16))
    model = g.save(tmp_path / "model.onnx", spellings.linear(7, 16, 8)[spelling](g))
    export(model, tmp_path / "out.onnx")
    assert operators(tmp_path / "out.onnx") == {"Gemm": 1}
    export(model, tmp_path / "out.onnx", form="conv")
    assert set(operators(tmp_path / "out.onnx")) - MOVES == {"Conv"}


def test_transposes_around_each_layer_cancel(tmp_path):
    g = Graph(x=(1, 8, 8, 4))
    model = g.save(tmp_path / "model.onnx", spellings.residual(4, 3)["per_layer"](g))
    report = export(model, tmp_path / "out.onnx")
    assert operators(tmp_path / "out.onnx") == {"Transpose": 2, "Conv": 6, "Relu": 3, "Add": 3}
    assert report["variants"][0]["transposes"] == 0


@pytest.mark.parametrize("bits", [(8, 8), (16, 8), (8, 4)])
def test_quantize_gives_every_layer_scales_on_both_sides(network, bits, tmp_path):
    model, samples = network
    output = tmp_path / "q.onnx"
    ew.quantize(
        model, output, samples, "minmax", "htp", activation_bits=bits[0], weight_bits=bits[1]
    )
    assert_legal(output, model)
    assert_close(reference(output, samples[0]), reference(model, samples[0]), 0.8 / bits[1])

    nodes = onnx.load(output).graph.node
    makers = {node.output[0]: node.op_type for node in nodes}
    encodings = json.loads((tmp_path / "q.encodings.json").read_text())
    layers = [node for node in nodes if node.op_type in ("Conv", "ConvTranspose", "Gemm")]
    for layer in layers:
        assert {makers[name] for name in layer.input} == {"DequantizeLinear"}
        assert encodings["activation_encodings"][layer.output[0]][0]["bitwidth"] == bits[0]
    assert sum(
        each[0]["bitwidth"] == bits[1] for each in encodings["param_encodings"].values()
    ) >= len(layers)
    if HAS_COMPILER:
        assert_accepted(output)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": True, "activation_type": quantization.QuantType.QUInt8},
        {
            "weight_type": quantization.QuantType.QUInt8,
            "activation_type": quantization.QuantType.QUInt8,
        },
    ],
)
def test_a_qdq_model_keeps_its_scales(options, tmp_path):
    g, y = mobile()
    samples = [inputs_for(g, seed) for seed in range(4)]
    model = quantize_with_onnxruntime(
        g.save(tmp_path / "model.onnx", y), samples, tmp_path / "q.onnx", **options
    )
    output = tmp_path / "out.onnx"
    export(model, output)
    assert scales(output) == scales(model)
    assert_close(reference(output, samples[0]), reference(model, samples[0]), 0.02)
    if HAS_COMPILER:
        assert_accepted(output)


@pytest.mark.parametrize("name", ["q.onnx", "q.ewm"])
def test_a_model_quantized_for_the_cpu_is_exported_too(network, name, tmp_path):
    model, samples = network
    ew.quantize(model, tmp_path / name, samples)
    output = tmp_path / "out.onnx"
    export(tmp_path / name, output)
    assert_legal(output, model)
    expected = ew.Session(tmp_path / name, threads=1).run(samples[0])
    assert_close(reference(output, samples[0]), expected, 0.02)
    if HAS_COMPILER:
        assert_accepted(output)


def test_a_container_for_several_shapes_is_exported_and_gives_encodings(tmp_path):
    g = Graph(x=("n", 8))
    model = g.save(tmp_path / "m.onnx", g("MatMul", "x", weights(0, 8, 4)))
    container = tmp_path / "m.ewm"
    shapes, inputs = {"x": (2, 8)}, {"x": noise(0, 2, 8)}
    ew.compile(model, container, shapes=[{"x": (1, 8)}, shapes])
    ew.export(container, tmp_path / "o.onnx", target="htp", shapes=shapes, compiler=False)
    assert_close(reference(tmp_path / "o.onnx", inputs), reference(model, inputs))
    ew.export(container, tmp_path / "o.mlpackage", target="ane", shapes=shapes)
    assert (tmp_path / "o.mlpackage/Manifest.json").exists()
    samples = ({"x": noise(seed, 2, 8)} for seed in range(8))
    ew.quantize(container, tmp_path / "q.onnx", samples, encodings_out=tmp_path / "e.json")
    assert "x" in json.loads((tmp_path / "e.json").read_text())["activation_encodings"]


@needs_compiler
def test_the_compiler_chooses_and_leaves_a_context(network, tmp_path):
    model, _ = network
    report = export(model, tmp_path / "out.onnx", compiler=True, soc="sm8550")
    compiled = {variant["name"]: variant.get("compiled") for variant in report["variants"]}
    assert compiled["planned"]["accepted"] and report["chosen_by"] == "compiler"
    traffic = [each["traffic_bytes"] for each in compiled.values() if each and each["accepted"]]
    assert compiled[report["chosen"]]["traffic_bytes"] == min(traffic)
    for name in ("out_ctx.onnx", "out_ctx_qnn.bin", "out.dlc"):
        assert (tmp_path / name).stat().st_size > 0


@pytest.mark.skipif(HAS_COMPILER, reason="the extra 'qnn' is installed; see `.ci/full run`")
def test_without_the_compiler_it_says_how_to_install_it(cli, tmp_path):
    command = "export", save(tmp_path), "--target", "htp", "-o", tmp_path / "out.onnx"
    assert "[qnn]" in cli(*command, "--compiler", "on", code=DEVICE).stderr
    assert not (tmp_path / "out.onnx").exists()
    result = cli(*command)
    assert "[qnn]" in result.stderr and "nothing was timed" in result.stdout


def test_a_node_that_float16_would_spoil_is_named(tmp_path, capsys):
    g = Graph(x=(4, 16))
    plain = g.save(tmp_path / "plain.onnx", g("Relu", "x"))
    ew.export(plain, tmp_path / "out.onnx", target="htp", compiler=False)
    assert "float16" not in capsys.readouterr().err
    g = Graph(x=(4, 16))
    risky = g.save(tmp_path / "risky.onnx", g("Log", g("Exp", "x", name="growth")))
    ew.export(risky, tmp_path / "out.onnx", target="htp", compiler=False)
    assert "does not suit node 'growth'" in capsys.readouterr().err


def profile(path, microseconds):
    rows = [
        "0,NODE,100,CYCLES,BACKEND,SUB-EVENT,conv:OpId_1 (cycles)",
        f"0,EXECUTE,{microseconds},US,BACKEND,ROOT,QNN (execute) time",
    ] * 3
    header = (
        "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier"
    )
    path.write_text("\n".join([header, *rows, ""]))
    return path


def test_profiles_choose_the_variant(cli, tmp_path):
    model, output = save(tmp_path), tmp_path / "out.onnx"
    export(model, output, variants=True)
    times = {"planned": 900, "padded": 700, "linear": 800}
    profiles = [profile(tmp_path / f"out.{name}.csv", time) for name, time in times.items()]
    flags = [part for path in profiles for part in ("--profile", path)]
    result = cli(
        "export", model, "--target", "htp", "--compiler", "off", "-o", output, *flags, "--json"
    )
    report = json.loads(result.stdout)
    assert (report["chosen"], report["chosen_by"]) == ("padded", "profile")
    assert output.read_bytes() == (tmp_path / "out.padded.onnx").read_bytes()
    with pytest.raises(ew.Error, match="'fastest', but the variants are planned"):
        export(model, output, profiles=[profile(tmp_path / "fastest.csv", 1)])


def test_no_output_replaces_the_model(tmp_path, files_under):
    model = save(tmp_path).rename(tmp_path / "m.conv.onnx")
    (tmp_path / "link").symlink_to(model)
    before = files_under(tmp_path)
    for output, variants in [(model, False), (tmp_path / "link", False), (tmp_path / "m", True)]:
        with pytest.raises(ew.Error, match="the model itself"):
            export(model, output, variants=variants)
    with pytest.raises(ew.Error, match="the model itself"):
        ew.export(model, tmp_path, "ane")
    assert files_under(tmp_path) == before


def test_bad_requests_are_named(cli, tmp_path):
    g = Graph(x=("n", 4))
    model, output = g.save(tmp_path / "m.onnx", g("Erf", "x", name="lone")), tmp_path / "out"
    for options, message in [
        ({}, "--shape"),
        ({"shapes": {"x": (2, 4)}}, r"'lone' \(Erf\)"),
        ({"soc": "sm1"}, "sm8650"),
        ({"form": "fast"}, "form"),
        ({"packages": 2}, "only for the target ane"),
    ]:
        with pytest.raises(ew.Error, match=message):
            export(model, output, **options)
    with pytest.raises(ew.Error, match="htp or ane"):
        ew.export(model, output, "tpu")
    cli("export", model, "--target", "tpu", "-o", output, code=2)
    cli("export", model, "--target", "ane", "--soc", "sm8650", "-o", output, code=2)
    assert not output.exists()


def test_the_command_exports_for_the_neural_engine(cli, tmp_path):
    output = tmp_path / "m.mlpackage"
    result = cli(
        "export",
        save(tmp_path, windows),
        "--target",
        "ane",
        "--prefer",
        "load-time",
        "--variants",
        "-o",
        output,
    )
    assert "largest batch" in result.stdout
    assert len(list(tmp_path.glob("m*.mlpackage/Manifest.json"))) > 1


def logic():
    g = Graph(x=(1, 4, 6, 6))
    y = g("Conv", "x", weights(0, 4, 4, 3, 3), pads=[1] * 4)
    mask = g("Xor", g("Not", g("Less", "x", 0.25)), g("Less", "x", -0.5))
    return g, g("Where", mask, y, "x")


def test_logic_is_not_written_as_equal(tmp_path):
    g, y = logic()
    ew.export(g.save(tmp_path / "m.onnx", y), tmp_path / "o.onnx", target="htp", compiler=False)
    assert "Equal" not in {node.op_type for node in onnx.load(tmp_path / "o.onnx").graph.node}
    inputs = inputs_for(g)
    assert_close(reference(tmp_path / "o.onnx", inputs), reference(tmp_path / "m.onnx", inputs))
    with pytest.raises(ew.Error, match="name says an Edgewise container"):
        ew.export(tmp_path / "m.onnx", tmp_path / "o.ewm", target="htp")


@needs_compiler
def test_the_compiler_takes_our_logic(tmp_path):
    g, y = logic()
    report = ew.export(g.save(tmp_path / "m.onnx", y), tmp_path / "o.onnx", target="htp")
    assert report["variants"][0]["compiled"]["accepted"]


@needs_compiler
def test_a_model_without_a_rewrite_stays_as_written(tmp_path):
    g = Graph(x=(2, 8))
    path = g.save(tmp_path / "m.onnx", g("CumSum", "x", 1))
    assert ew.export(path, tmp_path / "o.onnx", target="htp")["chosen"] == "as-written"


def test_a_float16_gelu_in_pieces_is_a_gelu(tmp_path):
    g = Graph(x=(np.float16, (4, 16)))
    gate = g("Add", g("Erf", g("Div", "x", np.float16(2**0.5))), np.float16(1))
    model = g.save(tmp_path / "m.onnx", g("Mul", g("Mul", "x", gate), np.float16(0.5)))
    export(model, tmp_path / "htp.onnx")
    assert operators(tmp_path / "htp.onnx") == {"Gelu": 1}
    inputs = {"x": np.float16(3 * noise(0, 4, 16))}
    assert_close(reference(tmp_path / "htp.onnx", inputs), reference(model, inputs), 2e-3)


def test_a_float_becomes_an_index_by_way_of_int32(tmp_path):
    g = Graph(x=(1, 3))
    y = g("Gather", weights(0, 8, 4), g("Cast", "x", to=onnx.TensorProto.INT64))
    model, output = g.save(tmp_path / "m.onnx", y), tmp_path / "htp.onnx"
    export(model, output)
    (first,) = (node for node in onnx.load(output).graph.node if "x" in node.input)
    assert (first.op_type, first.attribute[0].i) == ("Cast", onnx.TensorProto.INT32)
    inputs = {"x": np.float32([[0.2, 3.7, -2.9]])}
    assert_close(reference(output, inputs), reference(model, inputs))
