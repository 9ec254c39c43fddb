"""Sequences and optionals within a model, sparse weights, and inputs that have a default."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import edgewise as ew
from models import Graph
from oracle import assert_close, assert_matches, noise, reference

X = noise(0, 2, 7)


@pytest.mark.parametrize(
    ("split", "keepdims"), [((), 0), ((), 1), ((3,), 1), (([2, 1, 4],), 1)], ids=str
)
@pytest.mark.parametrize("rows", [2, "rows"])
def test_a_tensor_is_split_and_put_together(split, keepdims, rows, tmp_path):
    g = Graph(x=(rows, 7))
    parts = g("SplitToSequence", "x", *split, axis=1, keepdims=keepdims)
    changed = g("SequenceInsert", g("SequenceErase", parts, 1), g("SequenceAt", parts, -1), 0)
    whole = g("ConcatFromSequence", changed, axis=-1, new_axis=int(not split))
    pair = g("SequenceConstruct", "x", g("Neg", "x"))
    stacked = g("ConcatFromSequence", g("SequenceErase", pair), axis=0, new_axis=1)
    assert_matches(
        g.save(tmp_path / "m.onnx", whole, g("SequenceLength", parts), stacked), {"x": X}
    )


def test_a_loop_appends_to_a_sequence(tmp_path):
    model = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 18]>
    g (float[2,7] x, int64 n) => (float[?,7] y) <bool yes = {1}> {
        none = SequenceEmpty()
        all, last = Loop (n, yes, none, x) <body = b (int64 i, bool c, seq(float) s, float[2,7] v)
                                              => (bool d, seq(float) t, float[2,7] w) {
            d = Identity(c)
            w = Sin(v)
            t = SequenceInsert(s, w)
        }>
        y = ConcatFromSequence<axis=0>(all)
    }""")
    onnx.save(model, tmp_path / "m.onnx")
    session = ew.Session(tmp_path / "m.onnx")
    for n in (3, 1, 6):
        inputs = {"x": X, "n": np.array(n)}
        assert_close(session.run(inputs), reference(tmp_path / "m.onnx", inputs))


def test_a_sequence_is_no_tensor(tmp_path):
    g = Graph(x=X.shape)
    parts = g("SplitToSequence", "x", name="parts")
    with pytest.raises(ew.UnsupportedError, match="output 'parts' is a sequence"):
        ew.Session(g.save(tmp_path / "m.onnx", parts))
    with pytest.raises(ew.InvalidModelError, match=r"'relu'.*given a sequence"):
        ew.Session(g.save(tmp_path / "m.onnx", g("Relu", parts, name="relu")))
    with pytest.raises(ew.InvalidModelError, match=r"'at'.*position 2 is out of range"):
        ew.Session(g.save(tmp_path / "m.onnx", g("SequenceAt", parts, 2, name="at")))


def with_sparse_weights(path, values, indices, dims):
    g = Graph(x=X.shape)
    model = g.model(g("Mul", "x", "w", name="y"))
    values, indices = numpy_helper.from_array(values, "w"), numpy_helper.from_array(indices)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, dims))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("locate", [np.flatnonzero, np.argwhere])
def test_sparse_weights_are_read(locate, tmp_path):
    w = np.triu(noise(1, 2, 7))
    path = with_sparse_weights(tmp_path / "m.onnx", w[w != 0], locate(w), w.shape)
    np.testing.assert_array_equal(ew.Session(path).run({"x": X})["y"], X * w)
    with pytest.raises(ew.InvalidModelError, match=r"'w'.*out of range"):
        ew.Session(with_sparse_weights(path, w[w != 0], locate(w) + 1, w.shape))


def test_an_input_with_a_default_may_be_given(tmp_path):
    g = Graph(x=X.shape, gain=(1,), shift=(7,))
    g.initializers += [
        numpy_helper.from_array(np.float32([2]), "gain"),
        numpy_helper.from_array(np.ones(7, np.float32), "shift"),
    ]
    path = g.save(tmp_path / "m.onnx", g("Add", g("Mul", "x", "gain"), "shift"))
    session = ew.Session(path)
    assert [info.name for info in session.inputs] == ["x"]
    gain, shift = {"gain": np.float32([3])}, {"shift": noise(2, 7)}
    for extra in ({}, gain, gain | shift, {}, {"gain": np.float32([-1])}):
        assert_close(session.run({"x": X} | extra), reference(path, {"x": X} | extra))

    g.save(path, g("Sub", g("Mul", "x", "gain"), "shift"))
    with pytest.raises(ew.InvalidModelError, match="has changed"):
        session.run({"x": X} | shift)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_lstm_runs(per_channel, tmp_path):
    g = Graph(x=("steps", 1, 7))
    w, r = (np.int8(noise(seed, 2, size, 32) * 40) for seed, size in ((1, 7), (2, 8)))
    shape = (2, 32) if per_channel else (2,)
    grid = [0.01 + 0.002 * noise(3, *shape), np.zeros(shape, np.int8)]
    attributes = {"hidden_size": 8, "direction": "bidirectional", "domain": "com.microsoft"}
    y = g("DynamicQuantizeLSTM", "x", w, r, *[None] * 5, *grid, *grid, **attributes)
    assert_matches(g.save(tmp_path / "m.onnx", y), {"x": noise(0, 5, 1, 7)}, 0.03)
