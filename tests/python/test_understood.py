"""The importer reads each attribute and input of a node, or refuses the node by name."""

import copy
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi import _pybind_state as ort_internals

import conformance
import edgewise as ew
from models import Graph
from oracle import noise

HEAD = '<ir_version: 9, opset_import: ["": 18, "my": 1]>\n'

#: The attributes that may go unread, since they cannot change a result beyond its rounding.
IDLE = {
    "Attention": {"softmax_precision"},
    "BatchNormalization": {"momentum"},
    "Cast": {"round_mode", "saturate"},
    "CastLike": {"round_mode", "saturate"},
    "Dropout": {"ratio", "seed"},
    "GroupNormalization": {"stash_type"},
    "LinearAttention": {"chunk_size"},
    "QuantizeLinear": {"saturate"},
    "RMSNormalization": {"stash_type"},
    "Range": {"stash_type"},
    "TopK": {"sorted"},
}
#: The same for optional inputs: this one only has to be there.
IDLE_INPUTS = {"OptionalHasElement": {"input"}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def refusal(path, model, inputs=None):
    """The error of loading the model, and of running it if there are inputs."""
    onnx.save(model, path)
    try:
        session = ew.Session(path, threads=1)
        if inputs is not None:
            session.run(inputs)
    except ew.Error as error:
        return str(error)
    return ""


def bare_node(schema, inputs=0, **attributes):
    """A node with open inputs, of which only the signature is checked at load."""
    g = Graph(x=("n",))
    y = g(schema.name, *["x"] * inputs, name="it", domain=schema.domain, **attributes)
    graph = helper.make_graph(g.nodes, "g", g.inputs, [onnx.ValueInfoProto(name=y)])
    opset = 17 if schema.domain else max(schema.since_version, 7)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets)


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    """Every version of every operator that is built in."""
    path = tmp_path_factory.mktemp("schemas") / "model.onnx"
    own = [
        schema
        for schema in onnx.defs.get_all_schemas_with_history()
        if schema.domain == ""
        and onnx.defs.get_schema(schema.name, max(schema.since_version, 7)).since_version
        == schema.since_version
    ]
    others = [s for s in ort_internals.get_all_operator_schema() if s.domain == "com.microsoft"]
    known = [s for s in own + others if "unsupported op" not in refusal(path, bare_node(s))]
    assert len(known) > 450
    return known


def test_every_operator_refuses_what_it_does_not_know(path, schemas):
    for schema in schemas:
        text = refusal(path, bare_node(schema, novelty=1))
        assert "'it'" in text and schema.name in text and "'novelty'" in text, text
        if schema.max_input < 100:
            text = refusal(path, bare_node(schema, schema.max_input + 9))
            assert "'it'" in text and "('x') is not supported" in text, text


def test_little_that_a_schema_allows_is_refused(path, schemas):
    kinds = {"value": np.float32([1]), "activations": ["Tanh"]}
    kinds |= dict.fromkeys(["body", "then_branch", "else_branch"], onnx.GraphProto())
    refused = set()
    for schema in schemas:
        for name in schema.attributes:
            value = 1 if schema.name == "Pad" else kinds.get(name, 1)
            if "attribute" in refusal(path, bare_node(schema, **{name: value})):
                refused.add(f"{schema.name}.{name}")
        if "The operator takes" in refusal(path, bare_node(schema, min(schema.max_input, 20))):
            refused.add(f"{schema.name}.{schema.inputs[-1].name}")
    assert refused == {
        "Attention.past_sequence_length",
        "Constant.sparse_value",
        "Constant.value_string",
        "Constant.value_strings",
        "GroupQueryAttention.k_norm_epsilon",
        "GroupQueryAttention.k_quant_type",
        "GroupQueryAttention.kv_cache_bit_width",
        "GroupQueryAttention.q_norm_epsilon",
        "GroupQueryAttention.sliding_window_cache",
        "GroupQueryAttention.v_quant_type",
        "MultiHeadAttention.cache_indirection",
        "Optional.type",
        "Scan.directions",
    }


@pytest.fixture(scope="module")
def examples():
    """For each operator, ONNX's node tests that are one node and pass, with their inputs."""
    found, refused = defaultdict(list), conformance.pinned_refusals()
    for folder in sorted(conformance.NODE_TESTS.iterdir()):
        model = onnx.load(folder / "model.onnx")
        if folder.name not in refused and len(model.graph.node) == 1:
            inputs = conformance.read_values(folder / "test_data_set_0", "input", model.graph.input)
            found[model.graph.node[0].op_type].append((model, inputs))
    return found


def schema_of(model):
    (node,) = model.graph.node
    versions = {each.domain: each.version for each in model.opset_import}
    return onnx.defs.get_schema(node.op_type, versions[node.domain], node.domain)


def with_spoiled_attribute(model, name):
    """It gets a value of another type than its own, which cannot be read without an error."""
    model = copy.deepcopy(model)
    attributes = model.graph.node[0].attribute
    for old in [each for each in attributes if each.name == name]:
        attributes.remove(old)
    is_text = schema_of(model).attributes[name].type == onnx.defs.OpSchema.AttrType.STRING
    attributes.append(helper.make_attribute(name, 1 if is_text else "spoiled"))
    return model


def with_spoiled_input(model, i):
    model = copy.deepcopy(model)
    inputs = model.graph.node[0].input
    inputs.extend([""] * (i + 1 - len(inputs)))
    inputs[i] = "spoiled"
    spoiled = np.full((7, 1, 11, 1, 1, 13), 99, np.int16)
    model.graph.initializer.append(numpy_helper.from_array(spoiled, "spoiled"))
    return model


def test_every_attribute_is_read_or_refused(path, examples):
    unread = defaultdict(set)
    for op, cases in examples.items():
        for name in {name for model, _ in cases for name in schema_of(model).attributes}:
            fitting = (case for case in cases if name in schema_of(case[0]).attributes)
            if not any(refusal(path, with_spoiled_attribute(m, name), x) for m, x in fitting):
                unread[op].add(name)
    # These are read only beside a list of activations, which no node test has.
    beside = {op: {"activation_alpha", "activation_beta"} for op in ("GRU", "LSTM", "RNN")}
    assert unread == IDLE | beside


def test_every_optional_input_is_read_or_refused(path, examples):
    unread = defaultdict(set)
    for op, cases in examples.items():
        for i, formal in enumerate(
            onnx.defs.get_schema(op, cases[0][0].graph.node[0].domain).inputs
        ):
            if formal.option == onnx.defs.OpSchema.FormalParameterOption.Optional and not any(
                refusal(path, with_spoiled_input(model, i), x)
                for model, x in cases
                if i < len(schema_of(model).inputs)
            ):
                unread[op].add(formal.name)
    assert unread == IDLE_INPUTS


W = noise(0, 2, 2, 3, 3)
SIZES = np.array([1, 2, 4, 4])


@pytest.mark.parametrize(
    ("opset", "op", "operands", "attributes", "words"),
    [
        (17, "Conv", [W], {"dilation": [2, 2]}, "'dilation' is not supported.* dilations"),
        (17, "Conv", [W], {"kernel_shape": [2, 2]}, "'kernel_shape' is"),
        (17, "Conv", [W], {"auto_pad": "VALID", "pads": [1] * 4}, "'pads' contradicts"),
        (17, "Conv", [W], {"strides": np.array([2, 2])}, "'strides' has the wrong type"),
        (17, "Relu", [], {"alpha": 0.1}, "'alpha'.* no attributes"),
        (17, "Relu", [W], {}, r"input 1 \('constant_0'\)"),
        (17, "Add", ["x", "x"], {}, "input 2"),
        (17, "Clip", [], {"min": 0.0}, "'min'"),
        (17, "MaxPool", [], {"kernel_shape": [2, 2], "count_include_pad": 1}, "count_include_pad"),
        (17, "DepthToSpace", [], {"blocksize": 1, "mode": "RCD"}, "mode 'RCD'"),
        (17, "ReduceSum", [[1]], {"axes": [2]}, "beside attribute 'axes'"),
        (18, "Split", [], {"num_outputs": 2}, "'num_outputs' is 2"),
        (20, "Gelu", [], {"approximate": "sigmoid"}, "approximate 'sigmoid'"),
        (20, "DFT", [], {"axis": 1}, "'axis'"),
        (10, "Resize", [[1.0] * 4], {"nearest_mode": "ceil"}, "'nearest_mode'"),
        (19, "Resize", [None, [1.0] * 4, SIZES], {}, "beside sizes"),
        (19, "Resize", [None, None, SIZES], {"keep_aspect_ratio_policy": "fit"}, "policy 'fit'"),
        (23, "Attention", ["x", "x"], {"q_num_heads": 4}, "'q_num_heads' is 4"),
        (23, "Attention", ["x", "x", None, "x"], {}, "both past keys and past values"),
        (30, "Softmax", [], {}, "opset 30.* up to opset 29"),
        (29, "MeanVarianceNormalization", [], {}, "opset 29.* up to opset 28"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(path, opset, op, operands, attributes, words):
    g = Graph(x=(1, 2, 8, 8))
    y = onnx.ValueInfoProto(name=g(op, "x", *operands, name="it", **attributes))
    graph = helper.make_graph(g.nodes, "g", g.inputs, [y], g.initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), path)
    with pytest.raises(ew.Error, match=rf"node 'it' \({op}\): .*{words}"):
        ew.Session(path)


BRANCH = """g (float[4] x, bool c) => (float[4] y) {
    y = If<then_branch = a () => (float[4] t) { t = Neg(x) },
           else_branch = b () => (float[4] e) { e = Relu<slope = 0.5>(x) }>(c)
}"""
CALL = """g (float[4] x) => (float[4] y) { y = my.F<%s>(x) }
<domain: "my", opset_import: ["": %d]>
F <slope> (x) => (y) { y = LeakyRelu<%s: float = @slope>(x) }"""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BRANCH, "(Relu): attribute 'slope'"),
        (CALL % ("slop = 0.5", 18, "alpha"), "(my.F): attribute 'slop'"),
        (CALL % ("slope = 0.5", 18, "beta"), "(LeakyRelu): attribute 'beta'"),
        (CALL % ("slope = float {0.5}", 18, "alpha"), "'alpha' has the wrong type"),
        (CALL % ("slope = 0.5", 99, "alpha"), "(LeakyRelu): it is of opset 99"),
    ],
)
def test_branches_and_functions_are_checked_too(path, text, words):
    assert words in refusal(path, onnx.parser.parse_model(HEAD + text))


def test_a_newer_opset_of_another_domain_is_refused_only_if_it_is_used(path):
    for domain, words in [("com.microsoft", "opset 2 of com.microsoft"), ("", "")]:
        g = Graph(x=(4,))
        model = g.model(g("Gelu", "x", domain=domain), opset=20)
        del model.opset_import[1:]
        model.opset_import.append(helper.make_opsetid("com.microsoft", 2))
        text = refusal(path, model)
        assert words in text if words else not text


def test_an_attribute_of_an_unreadable_type_is_refused(path):
    g = Graph(x=(4,))
    model = g.model(g("LeakyRelu", "x"))
    declared = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    model.graph.node[0].attribute.append(helper.make_attribute("alpha", declared))
    assert "attribute 'alpha' has a type" in refusal(path, model)


def test_the_outputs_of_training_are_refused(path):
    g = Graph(x=(2, 3))
    y, *_ = g.many("BatchNormalization", 5, "x", *[np.ones(3, np.float32)] * 4)
    assert "training mode" in refusal(path, g.model(y, opset=9))


def test_what_exporters_repeat_or_note_is_accepted(path):
    g = Graph(x=(1, 2, 8, 8))
    repeats = {"kernel_shape": [3, 3], "auto_pad": "SAME_UPPER", "pads": [1] * 4, "__note": "a"}
    model = g.model(g("Relu", g("Conv", "x", W, None, **repeats)))
    model.opset_import[0].version = 29
    assert refusal(path, model, {"x": noise(0, 1, 2, 8, 8)}) == ""
