"""Custom operators as users meet them: in plug-ins, from C++, and as local functions."""

import json
import shutil
import sys

import numpy as np
import pytest

import edgewise as ew
from exit_codes import UNSUPPORTED
from models import Graph
from native import BUILD, EXAMPLE_PLUGIN, ROOT, build_plugin, call
from oracle import assert_close, noise, reference, weights

TEST_PLUGIN = r"""
static const char* same(const ew_node* node, ew_operand* outputs, size_t* count) {
  outputs[0] = node->inputs[0];
  return NULL;
}
static const char* too_deep(const ew_node* node, ew_operand* outputs, size_t* count) {
  outputs[0] = (ew_operand){.dtype = EW_FLOAT32, .rank = 13};
  return NULL;
}
static const char* sizes(const ew_node* node, ew_operand* outputs, size_t* count) {
  outputs[0] = (ew_operand){.dtype = EW_INT32, .rank = 1, .shape = {node->input_count}};
  return NULL;
}
static const char* count_elements(const ew_node* node, int64_t first, int64_t end) {
  int32_t* y = node->outputs[0].data;
  for (size_t i = 0; i < node->input_count; ++i) y[i] = ew_element_count(&node->inputs[i]);
  return NULL;
}
static const char* give_up(const ew_node* node, int64_t first, int64_t end) { return "no luck"; }
static const char probe[] =
    "void compute(int part, NODE) {"
    "  STORE(0, 0, LOAD(0, 0) + ATTRIBUTE_AT(steps, 1));"
    "  STORE(0, 1, ATTRIBUTE_AT(word, OUTPUT_SIZE(0, 0) - 1));"
    "  STORE(0, 2, ATTRIBUTE_COUNT(steps));"
    "}";
static const char typo[] = "void compute(int part, NODE) { no_such_function(); }";
static const ew_op ops[] = {{.name = "test.Counts", .infer = sizes, .run = count_elements},
                            {.name = "test.Fails", .infer = same, .run = give_up},
                            {.name = "test.Deep", .infer = too_deep, .run = give_up},
                            {"test.Probe", same, .run = give_up, .opencl = probe},
                            {"test.Typo", sizes, .run = count_elements, .opencl = typo}};
static const ew_plugin plugin = {EW_PLUGIN_ABI, ops, 5};
const ew_plugin* edgewise_plugin(void) { return &plugin; }
"""


@pytest.fixture(scope="module", autouse=True)
def plugins(tmp_path_factory):
    ew.load_plugin(EXAMPLE_PLUGIN)
    ew.load_plugin(build_plugin(tmp_path_factory.mktemp("plugin") / "test.so", TEST_PLUGIN))


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    call(sys.executable, ROOT / "examples/custom_operators/make_models.py", folder)
    return folder


def snake(x):
    return x + np.sin(2 * x) ** 2 / 2


def network(path, spelled):
    """Both of the example's operators between convolutions, or the same in ONNX's operators."""
    g = Graph(x=(2, 3, 9, 7))
    y = g("Conv", "x", weights(1, 16, 3, 3, 3))
    if spelled:
        y = g("Add", y, g("Div", g("Pow", g("Sin", g("Mul", y, 2.0)), 2.0), 2.0))
        lengths = g("ReduceL2", y, axes=[1])
        y = g("Div", y, lengths)
    else:
        y = g("Snake", y, alpha=2.0, domain="com.example")
        y, lengths = g.many("UnitVectors", 2, y, domain="com.example")
    y = g("Conv", y, weights(2, 16, 16, 3, 3), name="y")
    return g.save(path, y, g("Neg", lengths, name="z"))


def assert_network_matches(folder, tolerance=1e-4, **options):
    """Returns the steps of its plan."""
    inputs = {"x": noise(0, 2, 3, 9, 7)}
    session = ew.Session(network(folder / "custom.onnx", spelled=False), **options)
    expected = reference(network(folder / "spelled.onnx", spelled=True), inputs)
    assert_close(session.run(inputs), expected, tolerance)
    return session.plan()["steps"]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_plugins_operators_run_between_convolutions_without_copies(tmp_path, threads):
    steps = assert_network_matches(tmp_path, threads=threads)
    first = [step["kernel"] for step in steps].index("custom")
    assert [step["kernel"] for step in steps[first : first + 2]] == ["custom", "custom"]
    assert not steps[first - 1]["copy"]
    assert not steps[first + 2]["copy"]


@pytest.fixture
def gpu(cli, tmp_path):
    """Options for a session that has only the GPU."""
    devices = json.loads(cli("devices", "--json").stdout)["devices"]
    if not any(each["runtime"] == "gpu" and each["available"] for each in devices):
        pytest.skip("there is no OpenCL device")
    return {"runtimes": ["gpu"], "gpu_precision": "float32", "cache_dir": tmp_path}


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 3e-3)])
def test_a_plugins_operators_run_on_opencl(tmp_path, gpu, precision, tolerance):
    x = noise(0, 2, 5, 3, 7)
    g = Graph(x=x.shape)
    y = g("Snake", "x", alpha=2.0, domain="com.example")
    path = g.save(tmp_path / "m.onnx", *g.many("UnitVectors", 2, y, domain="com.example", name="y"))
    session = ew.Session(path, **gpu | {"gpu_precision": precision})
    lengths = np.linalg.norm(snake(x), axis=1, keepdims=True)
    assert_close(session.run({"x": x}), {"y_0": snake(x) / lengths, "y_1": lengths}, tolerance)
    assert {step["runtime"] for step in session.plan()["steps"]} == {"gpu"}


def test_opencl_source_sees_integers_and_attributes(tmp_path, gpu):
    g = Graph(x=(np.int32, (3,)))
    attributes = {"steps": [10, 20], "word": "abc", "x\n#error": 1, "unused": 1 << 40}
    path = g.save(tmp_path / "m.onnx", g("Probe", "x", domain="test", name="y", **attributes))
    y = ew.Session(path, **gpu).run({"x": np.int32([1, 2, 3])})["y"]
    assert y.tolist() == [21, 99, 2]


def test_a_node_without_working_opencl_source_falls_back(tmp_path, gpu, capfd):
    inputs = {"x": noise(0, 5)}
    for op, message in [("Counts", "mine"), ("Typo", "no_such_function")]:
        g = Graph(x=(5,))
        path = g.save(tmp_path / "m.onnx", g(op, "x", domain="test", name="mine"))
        with pytest.raises(ew.Error, match=message):
            ew.Session(path, **gpu).run(inputs)
        capfd.readouterr()
        outputs = ew.Session(path, **gpu | {"runtimes": ["gpu", "cpu"]}).run(inputs)
        assert message in capfd.readouterr().err
        assert outputs["mine"].tolist() == [5]


def test_the_example_that_registers_from_cpp(examples):
    printed = call(BUILD / "examples/register_op", examples / "snake.onnx")
    expected = snake(np.load(examples / "x.npy"))
    np.testing.assert_allclose(np.float32(printed.split()), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "flags"), [("snake.onnx", ["--plugin", EXAMPLE_PLUGIN]), ("snake_function.onnx", [])]
)
def test_the_examples_on_the_command_line(cli, examples, tmp_path, model, flags):
    x = examples / "x.npy"
    cli("run", examples / model, *flags, "--input", f"x={x}", "--output-dir", tmp_path)
    y = np.fromfile(tmp_path / "Result_0/y.raw", np.float32)
    np.testing.assert_allclose(y, snake(np.load(x)), atol=1e-5)


@pytest.mark.parametrize("cpu", ["portable", "avx2", "neon"])
def test_a_container_names_the_operator_that_it_lacks(cli, examples, tmp_path, cpu):
    container = tmp_path / "m.ewm"
    assert (
        "com.example.Snake"
        in cli("compile", examples / "snake.onnx", "-o", container, code=UNSUPPORTED).stderr
    )
    ew.compile(examples / "snake.onnx", container, cpus=[cpu])
    flags = ["--input", f"x={examples / 'x.npy'}", "--output-dir", tmp_path / "out"]
    message = cli("run", container, *flags, code=UNSUPPORTED).stderr
    assert "'com.example.Snake' is not registered" in message
    assert "--plugin" in message
    assert "damaged" not in message

    # A bare name is a file in the current folder, and is looked for nowhere else.
    flags = ["--plugin", EXAMPLE_PLUGIN.name, "--json"]
    plan = json.loads(cli("inspect", container, *flags, cwd=EXAMPLE_PLUGIN.parent).stdout)
    assert [step["kernel"] for step in plan["steps"]] == ["custom"]


def test_inputs_that_are_left_out_keep_their_places(tmp_path):
    g = Graph(x=(5,))
    y = g("Counts", "x", None, [1.0, 2.0], None, domain="test", name="y")
    outputs = ew.Session(g.save(tmp_path / "m.onnx", y)).run({"x": noise(0, 5)})
    assert outputs["y"].tolist() == [5, 0, 2]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("test.Fails", 1, {}, "node 'mine'.*'test.Fails': no luck"),
        ("test.Deep", 1, {}, "node 'mine'.*rank 13"),
        ("test.Counts", 16, {}, "at most 15 inputs"),
        ("test.Counts", 1, {"table": np.zeros(2)}, "'table' is a tensor"),
        ("com.example.Snake", 1, {"alpha": 0.0}, "node 'mine'.*other than zero"),
    ],
)
def test_failures_name_the_node(tmp_path, op, inputs, attributes, message):
    g = Graph(x=(2,))
    domain, _, name = op.rpartition(".")
    y = g(name, *["x"] * inputs, domain=domain, name="mine", **attributes)
    with pytest.raises(ew.Error, match=message):
        ew.Session(g.save(tmp_path / "m.onnx", y)).run({"x": noise(0, 2)})


def test_loading_twice_is_harmless_but_a_copy_clashes(tmp_path):
    (tmp_path / "link.so").symlink_to(EXAMPLE_PLUGIN)
    ew.load_plugin(tmp_path / "link.so")
    with pytest.raises(ew.Error, match=r"copy.so.*'com.example.Snake' is registered already"):
        ew.load_plugin(shutil.copy(EXAMPLE_PLUGIN, tmp_path / "copy.so"))
    assert_network_matches(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("EW_PLUGIN_ABI", "99", "ABI 99, and this release has ABI 1"),
        ("edgewise_plugin", "other", "does not export the function edgewise_plugin"),
        ("return &plugin", "return NULL", "returned null"),
        ("ops, 5", "NULL, 0", "lists no operators"),
        ('"test.Counts"', "NULL", "must be a domain of your own"),
        (", .run = count_elements", "", "'test.Counts' has no CPU kernel"),
        ("return &plugin", "void absent(void); absent(); return 0", "undefined symbol: absent"),
    ],
)
def test_a_faulty_plugin_is_refused(tmp_path, old, new, message):
    with pytest.raises(ew.Error, match=f"plug-in .*bad.so: .*{message}"):
        ew.load_plugin(build_plugin(tmp_path / "bad.so", TEST_PLUGIN.replace(old, new)))


def test_what_is_no_library_is_refused(tmp_path):
    (tmp_path / "text.so").write_text("hello")
    messages = {"absent.so": "No such file", "text.so": "does not load", "": "not a file"}
    for name, message in messages.items():
        with pytest.raises(ew.Error, match=message):
            ew.load_plugin(tmp_path / name)
