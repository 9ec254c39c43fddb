"""`advise`: each kind of finding appears where it should, and not where it should not."""

import json

import numpy as np
import pytest

import edgewise as ew
import spellings
from models import Graph
from oracle import weights

TARGETS = ["cpu", "gpu", "htp", "ane"]


@pytest.fixture
def advise(tmp_path):
    """Returns the findings of one kind."""

    def advise(g, y, target, kind, opset=17, **options):
        advice = ew.advise(g.save(tmp_path / "model.onnx", y, opset=opset), target, **options)
        return [finding for finding in advice["findings"] if finding["kind"] == kind]

    return advise


def convs(g, x, *channels, after="Relu"):
    for i in range(1, len(channels)):
        filters = weights(i, channels[i], channels[i - 1], 3, 3)
        x = g(after, g("Conv", x, filters, pads=[1] * 4, name=f"conv{i}"), name=f"after{i}")
    return x


@pytest.mark.parametrize("target", ["htp", "ane"])
def test_a_linear_layer_as_a_convolution(target, advise):
    found = {}
    for name in ("gemm", "conv_row", "conv1d", "conv_batch"):
        g = Graph(x=(127, 512))
        found[name] = advise(g, spellings.linear(127, 512, 512)[name](g), target, "linear-as-conv")
    assert [name for name in found if found[name]] == ["conv_row", "conv1d"]
    (finding,) = found["conv_row"]
    assert finding["nodes"][0] == "conv_2" and {"transpose_1", "transpose_3"} < {*finding["nodes"]}
    assert finding["remedy"] == "export" and finding["cost_ms"] > 0


def test_a_chain_of_convolutions_pays_for_its_transposes(advise):
    g = Graph(x=(1, 127, 1, 64))
    y = g("Transpose", "x", perm=[0, 3, 2, 1])
    for seed in range(3):
        y = g("Relu", g("Conv", y, weights(seed, 64, 64, 1, 1)))
    assert not advise(g, g("Transpose", y, perm=[0, 3, 2, 1]), "htp", "linear-as-conv")


@pytest.mark.parametrize(
    ("target", "device", "padded"),
    [("cpu", "avx2", 40), ("cpu", "neon", 36), ("gpu", None, 36), ("htp", None, 64)],
)
def test_channels_off_the_multiple(target, device, padded, advise):
    g = Graph(x=(1, 32, 56, 56))
    # The last count is the model's output, so it cannot change.
    (finding,) = advise(g, convs(g, "x", 32, 33, 64, 7), target, "channels", device=device)
    assert finding["nodes"][0] == "conv1" and finding["remedy"] == "retrain"
    assert finding["reason"].startswith(f"33 channels cost as much as {padded},")


def test_activations_that_do_not_fuse(advise):
    def found(after, target):
        g = Graph(x=(1, 32, 56, 56))
        return advise(g, convs(g, "x", 32, 32, 32, after=after), target, "unfused-activation")

    for after in ("Sigmoid", "Tanh"):
        (finding,) = found(after, "htp")
        assert finding["nodes"] == ["after1", "after2"] and "Qualcomm" in finding["source"]
    assert not found("Relu", "htp") and not found("Sigmoid", "cpu")
    g = Graph(x=(1, 32, 56, 56))
    y = g("Tanh", g("MaxPool", "x", kernel_shape=[2, 2]), name="alone")
    assert advise(g, y, "cpu", "unfused-activation")[0]["nodes"] == ["alone"]


def test_global_and_non_fixed_pooling(advise):
    def found(shape, kind, target="htp", **options):
        g = Graph(x=shape)
        y = g(
            "Mul", "x", g("GlobalAveragePool", g("MaxPool", "x", kernel_shape=[2, 2]), name="all")
        )
        return [each["nodes"] for each in advise(g, y, target, kind, **options)]

    assert found((1, 32, 56, 56), "global-pooling") == [["all"]]
    assert found(("n", 32, 56, 56), "dynamic-shape") == [["x"]]
    assert not found(("n", 32, 56, 56), "non-fixed-pooling")
    assert found((1, 32, "h", "w"), "non-fixed-pooling", "ane") == [["all"]]
    for kind in ("dynamic-shape", "non-fixed-pooling"):
        assert not found(("n", 32, "h", "w"), kind, shapes={"x": (1, 32, 56, 56)})


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("in_container", [False, True])
def test_open_dimensions_get_plausible_sizes(target, in_container, tmp_path):
    g = Graph(x=("n", 3, "h", "w"), ids=("n", "length"))
    model = g.save(tmp_path / "model.onnx", convs(g, "x", 3, 33, 8), g("Tanh", "ids"))
    given = {"x": (1, 3, 224, 224), "ids": (1, 128)}
    if in_container:
        ew.compile(
            model,
            tmp_path / "model.ewm",
            shapes=[given, given | {"ids": (1, 64)}, {"x": (2, 3, 8, 8), "ids": (2, 8)}],
        )
        model = tmp_path / "model.ewm"
    guessed, fixed = ew.advise(model, target), ew.advise(model, target, shapes=given)
    assert "'x' [1,3,224,224], 'ids' [1,128]" in guessed["notes"][-1]
    assert guessed["estimated_ms"] == fixed["estimated_ms"] and "--shape" not in json.dumps(fixed)
    needs = [each["nodes"] for each in guessed["findings"] if each["kind"] == "dynamic-shape"]
    assert needs == ([["x", "ids"]] if target in ("htp", "ane") else [])
    partly = ew.advise(model, target, shapes={"x": (1, 3, 32, 32)})
    assert "for 'ids' [1,128]." in partly["notes"][-1]


def test_open_dimensions_that_no_usual_size_fits(tmp_path):
    g = Graph(x=(1, "length"))
    model = g.save(tmp_path / "model.onnx", g("Reshape", "x", [7, 11]))
    with pytest.raises(ew.InputError, match=r"no usual sizes.*--shape"):
        ew.advise(model, "cpu")
    assert not ew.advise(model, "cpu", shapes={"x": (1, 77)})["notes"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("keeps_shape", [True, False])
def test_an_unknown_operator_leaves_the_rest_to_advise_on(target, keeps_shape, tmp_path):
    g = Graph(x=(1, 32, 28, 28))
    y = g("Warp", convs(g, "x", 32, 33, 64), domain="com.example", name="warp")
    y = g("Conv", y, weights(0, 32, 64 if keeps_shape else 5, 1, 1))
    model = g.model(g("Shrivel", y, name="draw"))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    advice = ew.advise(tmp_path / "model.onnx", target)
    gravest = [(each["kind"], each["effect"], each["nodes"]) for each in advice["findings"][:2]]
    assert gravest == [
        ("custom-operator", "refused", ["warp"]),
        ("unsupported-operator", "refused", ["draw"]),
    ]
    assert ("assumed" if keeps_shape else "not examined") in advice["notes"][0]
    assert advice["estimated_ms"] > 0
    assert target == "ane" or "channels" in {each["kind"] for each in advice["findings"]}


@pytest.mark.parametrize("target", ["htp", "ane"])
def test_what_an_accelerator_refuses(target, advise):
    g = Graph(x=(1, 32, 8, 8))
    y = g("Relu", g("MaxPool", g("Tanh", "x"), kernel_shape=[2, 2], dilations=[2, 2], name="wide"))
    (finding,) = advise(g, y, target, "unsupported-operator")
    assert finding["nodes"] == ["wide"] and "dilated" in finding["reason"]

    g = Graph(x=(1, 16, 16, 8))
    y = g("Transpose", g("Reshape", "x", [1, 4, 4, 4, 4, 8]), perm=[0, 1, 3, 2, 4, 5], name="six")
    (finding,) = advise(g, g("Reshape", y, [16, 16, 8]), target, "rank")
    assert "six" in finding["nodes"] and finding["remedy"] == "export"


def test_steps_without_a_kernel(advise):
    g = Graph(x=(np.float64, (64, 64)))
    y = g("MatMul", "x", "x", name="doubles")
    assert advise(g, y, "cpu", "reference-kernel")[0]["nodes"] == ["doubles"]
    assert advise(g, y, "gpu", "unsupported-operator")[0]["nodes"] == ["doubles"]


@pytest.mark.parametrize("target", ["cpu", "htp", "ane"])
def test_only_transposes_that_survive(target, advise):
    def cost(there_and_back):
        g = Graph(x=(64, 96, 128))
        y = g("Transpose", g("Relu", "x"), perm=[2, 1, 0])
        y = g("Transpose", y, perm=[2, 1, 0]) if there_and_back else y
        return sum(each["cost_ms"] for each in advise(g, y, target, "transpose") if each["nodes"])

    assert cost(False) > 0 and cost(True) == 0


def test_a_padded_last_axis(advise):
    def remedies(shape, kernel):
        g = Graph(x=(1, 64 * 1024))
        y = g("Conv", g("Reshape", "x", shape), weights(0, 64, 64, *kernel))
        y = g("Reshape", g("Relu", y), [1, -1, 32] if kernel == (1, 1) else [1, -1])
        return {each["remedy"] for each in advise(g, y, "ane", "padded-last-axis")}

    assert remedies([1, 64, 1024, 1], (1, 1)) == {"export"}
    assert remedies([1, 64, 256, 4], (3, 3)) == {"retrain"}
    assert not remedies([1, 64, 1, 1024], (1, 1))


@pytest.mark.parametrize(("target", "remedy"), [("ane", "export"), ("htp", "edit")])
def test_what_overflows_float16(target, remedy, advise):
    g = Graph(x=(1, 8, 32), keep=(1, 1, 8))
    mean = g("ReduceMean", g("Mul", "x", "x"), axes=[2])
    y = g("Div", "x", g("Sqrt", g("Add", mean, 1e-6), name="root"))
    mask = g("Mul", g("Sub", 1.0, "keep"), -1e9, name="mask")
    y = g(
        "MatMul", g("Softmax", g("Add", g("MatMul", y, g("Transpose", y, perm=[0, 2, 1])), mask)), y
    )
    safe = g("Exp", g("Sub", y, g("ReduceMax", y, axes=[2])), name="safe")
    y = g("Mul", g("Tanh", safe), 1e6, name="large")
    findings = advise(g, y, target, "fp16-overflow")
    named = {node for each in findings for node in each["nodes"]}
    assert {"mask", "large"} <= named and "safe" not in named
    assert ("root" in named) == (target == "htp")
    assert {each["remedy"] for each in findings} == {remedy}


def test_compile_time_risks(advise):
    def found(batch):
        g = Graph(x=(batch, 32, 24))
        y = spellings.SelfAttention(batch, 32, 3, 8, False).split(g)
        return advise(g, y, "ane", "compile-time")

    (finding,) = found(256)
    assert "256" in finding["reason"] and "--prefer load-time" in finding["cure"] and not found(2)
    g, y = Graph(x=(1, 32)), "x"
    for _ in range(400):
        y = g("Tanh", y)
    assert "--packages 2" in advise(g, y, "ane", "compile-time")[0]["cure"]


def test_the_command(cli, tmp_path):
    g = Graph(x=("n", 32, 56, 56))
    y = g("Exp", g("Mul", convs(g, "x", 32, 40, 33, 32, after="Tanh"), 20.0), name="evil\x1b[2J")
    model = g.save(tmp_path / "model.onnx", y)
    command = "advise", model, "--target", "htp"
    advice = json.loads(cli(*command, "--soc", "sm8750", "--json").stdout)
    assert advice == ew.advise(model, "htp", device="sm8750")
    findings = advice["findings"]
    assert [each["effect"] for each in findings[:3]] == ["refused", "wrong-results", "slow-run"]
    costs = [each["cost_ms"] for each in findings[2:]]
    assert costs == sorted(costs, reverse=True) and len(costs) > 2
    assert all(each[key] for each in findings for key in ("nodes", "reason", "source", "cure"))

    text = cli(*command, "--top", "3").stdout
    assert "3. " in text and "4. " not in text and "--top" in text and "\x1b" not in text
    assert "[1,32,56,56]" in cli("advise", model, "--target", "cpu").stdout
    assert "--shape" not in cli(*command, "--shape", "1,32,56,56").stdout
    cli("advise", model, code=2)
    cli(*command, "--cpu", "avx2", code=2)
    assert "sm8650" in cli(*command, "--soc", "sm1", code=1).stderr
    with pytest.raises(ew.Error, match="target"):
        ew.advise(model, "tpu")


@pytest.mark.parametrize("target", TARGETS)
def test_a_container(target, tmp_path):
    g = Graph(x=(1, 32, 28, 28))
    ew.compile(g.save(tmp_path / "model.onnx", convs(g, "x", 32, 33, 32)), tmp_path / "model.ewm")
    advice = ew.advise(tmp_path / "model.ewm", target)
    assert advice["estimated_ms"] > 0 and "container" in advice["notes"][0]
