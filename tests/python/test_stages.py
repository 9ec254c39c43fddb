"""Functions, branches, loops, and shapes that only a run can give."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import edgewise as ew
from oracle import assert_close, noise, reference
from profiling import was_compiled

HEAD = '<ir_version: 9, opset_import: ["": 18, "my": 1]>\n'

BRANCH = """
g (float[2,3] x, bool c) => (float[?,?] y) {
    a = Relu(x)
    b = If (c) <
        then_branch = t () => (float[?,?] u) { u = Concat<axis=0>(a, x) },
        else_branch = e () => (float[?,?] v) <float k = {2}> { v = Mul(a, k) }>
    y = Neg(b)
}"""

# Doubles x until its sum passes a bound, and gives every turn's x.
WHILE = """
g (float[3] x, float bound, int64 most) => (float[3] y, float[?,3] all) <bool yes = {1}> {
    y, all = Loop (most, yes, x) <body = b (int64 i, bool c, float[3] v)
                                   => (bool more, float[3] w, float[3] seen) {
        w = Add(v, v)
        sum = ReduceSum<keepdims=0>(w)
        more = Less(sum, bound)
        turn = Cast<to=1>(i)
        seen = Add(v, turn)
    }>
}"""

SCAN = """
g (float[2] s, float[2,5] x) => (float[2] y, float[2,5] all) {
    y, all = Scan (s, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                          scan_output_axes=[-1], scan_output_directions=[1],
        body = b (float[2] sum, float[2] next) => (float[2] total, float[2] out) {
            total = Add(sum, next)
            out = Tanh(total)
        }>
}"""

RESHAPE = """
g (float[12] x, int64[2] shape) => (float[?,?] y, float[12] early) {
    early = Exp(x)
    grid = Reshape(early, shape)
    y = Softmax(grid)
}"""

FUNCTIONS = """
g (float[4] x) => (float[4] y, float[4] z) {
    y = my.Twice<slope=0.5>(x)
    z = my.Leaky(x)
}
<domain: "my", opset_import: ["": 18]>
Leaky <slope: float = 0.25> (x, low) => (y) {
    t = LeakyRelu<alpha: float = @slope>(x)
    y = Clip(t, low)
}
<domain: "my", opset_import: ["": 18, "my": 1]>
Twice <slope> (x) => (y) {
    t = my.Leaky<slope: float = @slope>(x)
    y = my.Leaky<slope: float = @slope>(t, x)
}"""


@pytest.fixture
def save(tmp_path):
    def save(text):
        onnx.save(onnx.parser.parse_model(HEAD + text), tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return save


@pytest.fixture(params=["onnx", "ewm"])
def check(request, save):
    """Runs all the inputs twice over in one session, against the reference."""

    def check(text, *runs):
        path = opened = save(text)
        if request.param == "ewm":
            ew.compile(path, opened := path.with_suffix(".ewm"))
        session = ew.Session(opened, threads=1)
        for inputs in 2 * runs:
            assert_close(session.run(inputs), reference(path, inputs))
        return session

    return check


def test_a_branch_follows_its_condition(check):
    runs = [{"x": noise(i, 2, 3), "c": np.array(i % 2 == 0)} for i in range(4)]
    session = check(BRANCH, *runs)
    assert session.outputs[0].shape == (2, 3)
    assert any("Relu" in node for step in session.plan()["steps"] for node in step["nodes"])


def test_a_loop_ends_by_its_condition_or_its_count(check):
    x = np.float32([1, 2, 3])
    runs = [(100, 50), (1e9, 4), (0, 9), (1e15, 80)]
    check(WHILE, *({"x": x, "bound": np.array(b, "f"), "most": np.array(m)} for b, m in runs))


def test_a_loop_without_a_condition_heeds_that_of_its_body(check):
    inputs = {"x": np.float32([1, 2, 3]), "bound": np.array(20, "f"), "most": np.array(9)}
    check(WHILE.replace("most, yes, x", 'most, "", x'), inputs)


def test_a_loop_of_no_turns_gives_its_inputs(save):
    inputs = {"x": noise(0, 3), "bound": np.array(1, "f"), "most": np.array(0)}
    outputs = ew.Session(save(WHILE)).run(inputs)
    assert outputs["y"].tolist() == inputs["x"].tolist()
    assert outputs["all"].shape == (0, 3)


def test_a_scan_has_axes_and_directions(check):
    check(SCAN, {"s": noise(0, 2), "x": noise(1, 2, 5)})


def test_an_input_may_decide_a_shape(check):
    shapes = [[3, 4], [2, -1], [12, 1]]
    session = check(RESHAPE, *({"x": noise(0, 12), "shape": np.array(s)} for s in shapes))
    with pytest.raises(ew.Error, match="Reshape"):
        session.run({"x": noise(0, 12), "shape": np.array([5, 5])})
    assert session.run({"x": noise(0, 12), "shape": np.array([6, 2])})["y"].shape == (6, 2)


def test_functions_are_inlined_with_their_attributes(save):
    x = np.float32([-8, -1, 0, 2])
    outputs = ew.Session(save(FUNCTIONS)).run({"x": x})
    assert outputs["y"].tolist() == [-2, -0.25, 0, 2]
    assert outputs["z"].tolist() == [-2, -0.25, 0, 2]


def test_stages_are_profiled(save):
    session = ew.Session(save(RESHAPE), profile=True)
    for _ in range(3):
        session.run({"x": noise(0, 12), "shape": np.array([3, 4])})
    assert [plan["runs"] for plan in session.profile()["plans"]] == [3, 3]


def test_inspect_says_that_it_shows_one_stage(cli, save):
    assert "only the first stage" in cli("inspect", save(BRANCH)).stderr


def test_an_unsupported_operator_is_found_inside_a_branch(save):
    with pytest.raises(ew.Error, match=r"my\.Magic"):
        ew.Session(save(BRANCH.replace("Mul(a, k)", "my.Magic(a, k)")))


def test_a_function_that_calls_itself_is_refused(save):
    with pytest.raises(ew.Error, match="calls itself"):
        ew.Session(save(FUNCTIONS.replace("t = my.Leaky<", "t = my.Twice<")))


def test_a_loop_without_end_is_refused(save):
    text = """
    g (float[1] x) => (float[1] y) <bool yes = {1}> {
        y = Loop ("", yes, x) <body = b (int64 i, bool c, float[1] v) => (bool c, float[1] v) {}>
    }"""
    with pytest.raises(ew.Error, match="has not ended after"):
        ew.Session(save(text)).run({"x": noise(0, 1)})


def test_what_needs_one_graph_says_so(save, tmp_path):
    with pytest.raises(ew.Error, match=r"Reshape.*known at compile time"):
        ew.quantize(save(RESHAPE), tmp_path / "q.onnx", [], target="htp")


GROWING = """
g (float[1,4] x, int64 n) => (float[?,4] all, float[?,2] seen) <bool yes = {1}> {
    all, seen = Loop (n, yes, x) <body = b (int64 i, bool c, float[?,4] past)
                                    => (bool d, float[?,4] more, float[2] inner) {
        d = Identity(c)
        axes = Constant<value_ints=[0]>()
        mean = ReduceMean(past, axes)
        row = Cos(mean)
        more = Concat<axis=0>(past, row)
        pair = Constant<value_floats=[1.0, 2.0]>()
        inner = Loop (i, d, pair) <body = e (int64 j, bool f, float[2] v) => (bool h, float[2] w) {
            h = Identity(f)
            w = Sin(v)
        }>
    }>
}"""

DETECTOR = """
g (float[1,N,4] boxes, float[1,1,N] scores, int64[1] k)
    => (float[?,4] kept, int64[1,?] high, float[1,1,?] best) {
    most = Constant<value_ints=[50]>()
    overlap = Constant<value_floats=[0.5]>()
    least = Constant<value_floats=[0.6]>()
    picks = NonMaxSuppression(boxes, scores, most, overlap, least)
    two = Constant<value_int=2>()
    zero = Constant<value_int=0>()
    which = Gather<axis=1>(picks, two)
    all = Gather(boxes, zero)
    kept = Gather(all, which)
    flat = Constant<value_ints=[-1]>()
    values = Reshape(scores, flat)
    above = Greater(values, least)
    high = NonZero(above)
    best, places = TopK(scores, k)
}"""


def detections(seed, count, shift=0):
    boxes, scores = noise(seed, 1, count, 4), noise(seed + 1, 1, 1, count) + np.float32(shift)
    return {"boxes": boxes, "scores": scores, "k": np.array([1 + seed % count])}


STORED = {
    "branch": (BRANCH, [{"x": noise(i, 2, 3), "c": np.array(i == 0)} for i in range(2)]),
    "loop": (
        WHILE,
        [
            {"x": np.float32([1, 2, 3]), "bound": np.array(bound, "f"), "most": np.array(most)}
            for bound, most in [(100, 50), (1e9, 4), (0, 9), (1e30, 1), (1e30, 90)]
        ],
    ),
    "nested loops": (GROWING, [{"x": noise(0, 1, 4), "n": np.array(n)} for n in (5, 1, 2, 40)]),
    "scan": (
        SCAN.replace(",5]", ",T]"),
        [{"s": noise(0, 2), "x": noise(1, 2, steps)} for steps in (5, 1, 2, 300)],
    ),
    "detector": (
        DETECTOR,
        [detections(i, n) for i, n in enumerate([90, 1, 7, 300])] + [detections(9, 20, shift=-1)],
    ),
}


@pytest.mark.parametrize("name", STORED)
def test_a_container_holds_every_stage(name, save):
    text, runs = STORED[name]
    path = save(text)
    ew.compile(path, path.with_suffix(".ewm"))
    stored, direct = ew.Session(path.with_suffix(".ewm"), profile=True), ew.Session(path)
    for inputs in runs:
        assert_close(stored.run(inputs), reference(path, inputs))
        assert_close(direct.run(inputs), reference(path, inputs))
    assert not was_compiled(stored)


@pytest.mark.parametrize("name", STORED)
def test_new_values_and_sizes_plan_nothing_once_each_way_is_known(name, save):
    text, runs = STORED[name]
    session = ew.Session(save(text), profile=True)

    def planning_ms():
        for inputs in runs:
            session.run(inputs)
        return next(phase["ms"] for phase in session.profile()["load"] if phase["name"] == "plan")

    before = planning_ms()
    if name == "detector":
        runs = [detections(i, 100 + i) for i in range(60)]
    assert planning_ms() == before


def test_a_long_loop_runs_in_the_memory_of_one_turn(save):
    text = """
    g (float[1048576] x, int64 n) => (float[1048576] y) <bool yes = {1}, float one = {1}> {
        y = Loop (n, yes, x) <body = b (int64 i, bool c, float[1048576] v)
            => (bool d, float[1048576] w) {
            d = Identity(c)
            w = Add(v, one)
        }>
    }"""

    def resident_mb():
        return (
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
        )

    session, x = ew.Session(save(text)), np.ones(1 << 20, np.float32)
    session.run({"x": x, "n": np.array(4)})
    before = resident_mb()
    assert np.all(session.run({"x": x, "n": np.array(500)})["y"] == 501)
    assert resident_mb() - before < 10
