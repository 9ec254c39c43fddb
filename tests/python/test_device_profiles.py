"""`report` and `compare` on the QNN provider's CSV and on ExecuTorch's inspector table.

The samples have the form of the real files, and made-up figures.
"""

import json

import pytest

CSV_HEADER = (
    "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier"
)
LINEAR = {
    "Input": 0,
    "quantized_decomposed.quantize_per_tensor.default": 600,
    "aten_linear_default": 700,
    "quantized_decomposed.dequantize_per_tensor.tensor": 1500,
    "Output": 90,
}
CONV = {
    "Input": 0,
    "quantized_decomposed.quantize_per_tensor.default": 2_000,
    "aten_view_copy_default": 0,
    "aten_permute_copy_default_4": 900,
    "aten_convolution_default": 1_900,
    "aten_permute_copy_default_5": 200,
    "quantized_decomposed.dequantize_per_tensor.tensor": 400,
    "Output": 100,
}


def event(name, number):
    return f"{name}{' ' if name in ('Input', 'Output') else ':'}OpId_{number} (cycles)"


def inspector_rows(operators, execute, unit="cycles", spread=0.0):
    figures = [f"{each} ({unit})" for each in ("p10", "p50", "p90", "avg", "min", "max")]
    rows = [["", "event_block_name", "event_name", *figures, "op_types", "is_delegated_op", "x"]]
    events = [("Method::init", 40 * execute, False)]
    events += [(event(name, i), cycles, True) for i, (name, cycles) in enumerate(operators.items())]
    events += [("DELEGATE_CALL", 0.99 * execute, False), ("Method::execute", execute, False)]
    for i, (name, p50, delegated) in enumerate(events):
        low, high = p50 * (1 - spread), p50 * (1 + spread)
        cells = [f"{value:g}" for value in (low, p50, high, p50, low, high)]
        rows.append([str(i), "Execute", name, *cells, "['a', 'b']", str(delegated), ""])
    return rows


def boxed(rows, bar="│", rule="├──┼──┤"):
    return "".join(f"{rule}\n{bar} {f' {bar} '.join(row)} {bar}\n" for row in rows) + rule


def inspector(*args, **options):
    return boxed(inspector_rows(*args, **options))


def call(operators, microseconds, threads=4):
    return [
        f"0,BACKEND,{threads},COUNT,BACKEND,ROOT,Number of HVX threads used",
        f"0,BACKEND,{sum(operators.values()) + 5},CYCLES,BACKEND,ROOT,"
        "Accelerator (execute) time (cycles)",
        *(
            f"0,NODE,{cycles},CYCLES,BACKEND,SUB-EVENT,{event(name, i)}"
            for i, (name, cycles) in enumerate(operators.items())
        ),
        f"0,BACKEND,{microseconds - 10},US,BACKEND,ROOT,Accelerator (execute) time",
        f"0,EXECUTE,{microseconds},US,BACKEND,ROOT,QNN (execute) time",
    ]


def qnn_csv(*calls):
    loading = [
        "0,FINALIZE,25000,US,BACKEND,ROOT,QNN (finalize) time",
        "0,UNKNOWN,300,US,BACKEND,SUB-EVENT,Graph Optimizations",
    ]
    return "\n".join([CSV_HEADER, *loading, *(row for rows in calls for row in rows)]) + "\n"


THREE_CALLS = qnn_csv(*(call({"/a/Conv": 100 * i, "Transpose": 7}, 1000 * i) for i in (9, 1, 2)))


@pytest.fixture
def on(cli, tmp_path):
    """Runs a command on files with the given contents."""

    def on(command, *texts, flags=("--json",), code=0, suffix=".txt"):
        paths = [tmp_path / f"{i}{suffix}" for i in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        result = cli(command, *paths, *flags, code=code)
        if code != 0:
            return result.stderr
        return json.loads(result.stdout) if flags else " ".join(result.stdout.split())

    return on


def test_the_hosts_rows_are_time_whatever_the_header_says(on):
    report = on("report", inspector(LINEAR, 2e6))
    assert report["wall_ms"]["p50"] == 2
    assert report["cycles"]["p50"] == sum(LINEAR.values())
    assert {each["name"]: each["cycles"]["p50"] for each in report["operators"]} == LINEAR
    assert [each["name"] for each in report["timers"]] == ["DELEGATE_CALL", "Method::execute"]
    assert report["loading"][0]["ms"]["p50"] == 80
    assert report["samples"] == 1
    assert "one sample" in report["warnings"][0]
    assert "host's time" in report["warnings"][1]


def test_the_delegates_rows_are_cycles_whatever_the_header_says(on):
    report = on("report", inspector(LINEAR, 2.5, unit="ms", spread=0.1))
    assert report["wall_ms"] == {"p10": 2.25, "p50": 2.5, "p90": 2.75}
    assert report["cycles"]["p50"] == sum(LINEAR.values())
    assert (report["samples"], report["warnings"]) == (None, [])


def test_a_graphs_total_is_no_operator(on):
    rows = inspector_rows({"aten_linear_default": 700, "total": 750, "time": 30}, 2e6)
    rows[3][2], rows[4][2] = "Accelerator (execute) time (cycles)", "QNN (execute) time (us)"
    report = on("report", boxed(rows))
    assert (report["cycles"]["p50"], len(report["operators"])) == (750, 1)
    assert report["timers"][0]["ms"]["p50"] == pytest.approx(0.03)


def test_compare_attributes_the_loss_of_a_linear_layer_as_a_convolution(on):
    tables = inspector(LINEAR, 2e6), inspector(CONV, 5e6)
    result = on("compare", *tables)
    gaps = [(each["kind"], each["gap_cycles"]) for each in result["kinds"]]
    assert gaps[:3] == [("quantize", 1400), ("products", 1200), ("permutes", 1100)]
    assert gaps[-1] == ("dequantize", -1100)
    assert result["wall_ratio"] == 2.5
    assert result["cycle_ratio"] == pytest.approx(5500 / 2890)
    assert result["verdict"] == "too few runs"
    pairs = {(each["a"], each["b"]) for each in result["operators"]}
    assert ("aten_linear_default", "aten_convolution_default") in pairs
    text = on("compare", *tables, flags=())
    assert "B loses 3,710 cycles: quantize 38%, matmul/convolution 32%, permutes 30%" in text
    assert "A and B: there is one sample" in text


@pytest.mark.parametrize(("ms", "verdict"), [(3, "slower"), (2.2, "no difference"), (1, "faster")])
def test_a_difference_must_exceed_the_spread(on, ms, verdict):
    tables = [inspector(LINEAR, each, unit="ms", spread=0.1) for each in (2, ms)]
    assert on("compare", *tables)["verdict"] == verdict


def test_the_csv_gives_percentiles_over_its_inferences(on):
    report = on("report", THREE_CALLS, suffix=".csv")
    assert (report["samples"], report["warnings"], report["emulated"]) == (3, [], False)
    assert report["wall_ms"] == pytest.approx({"p10": 1.2, "p50": 2, "p90": 7.6})
    assert report["cycles"]["p50"] == 212
    assert report["kinds"] == [
        {"kind": "products", "operators": 1, "cycles": 200},
        {"kind": "permutes", "operators": 1, "cycles": 7},
    ]
    assert [(each["name"], each["ms"]["p50"]) for each in report["loading"]] == [
        ("QNN (finalize) time", 25)
    ]
    assert "2.000 ms (p10 1.200, p90 7.600)" in on("report", THREE_CALLS, flags=())


def test_the_graphs_of_one_model_add_up(on):
    report = on("report", qnn_csv(*[call({"a": 10}, 1000), call({"b,c": 30}, 3000)] * 2))
    assert (report["samples"], report["wall_ms"]["p50"], report["cycles"]["p50"]) == (2, 4, 50)
    assert [each["name"] for each in report["operators"]] == ["a", "b,c"]
    assert "2 graphs" in report["warnings"][0]


def test_a_basic_profile_has_wall_time_alone(on):
    basic = qnn_csv(*[call({}, 4000)[-2:]] * 2)
    assert on("report", basic)["cycles"] is None
    result = on("compare", THREE_CALLS, basic)
    assert (result["wall_ratio"], result["cycle_ratio"], result["kinds"]) == (2, None, [])
    cycles_alone = boxed(inspector_rows(LINEAR, 2e6)[:-2])
    assert "neither wall time nor cycles in common" in on("compare", basic, cycles_alone, code=1)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (qnn_csv(call({"a": 1}, 50)), "one sample"),
        (qnn_csv(*[call({"a": 1}, 50, threads=0)] * 2), "emulator"),
        (THREE_CALLS + "\n".join(call({"a": 1}, 50)[:-1]), "ends within an inference"),
        (THREE_CALLS * 2, "loaded 2 times"),
        (boxed(inspector_rows(LINEAR, 2, "ms", 0.1)[:-1]), "cut short"),
    ],
    ids=lambda value: value[:24],
)
def test_warnings(on, text, warning):
    assert warning in on("report", text, flags=())


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("/blocks.0/linear/Relu", "other"),
        ("conv1_relu", "other"),
        ("/blocks.0/attn/MatMul_token_3", "products"),
        ("aten_conv_transpose2d_input", "products"),
        ("conv1_Transpose", "permutes"),
        ("x_QuantizeLinear", "quantize"),
        ("conv_output_DequantizeLinear", "dequantize"),
        ("node_view_7", "reshapes"),
        ("summary", "other"),
    ],
)
def test_kinds_go_by_name(on, name, kind):
    assert on("report", qnn_csv(call({name: 1}, 50)))["operators"][0]["kind"] == kind


def test_the_csv_may_be_saved_again(on):
    quoted = "\n".join('"' + line.replace(",", '","') + '"' for line in THREE_CALLS.splitlines())
    expected = on("report", THREE_CALLS)
    for text in (
        THREE_CALLS.replace("\n", "\r\n").encode("utf-8-sig"),
        THREE_CALLS.replace(",", "\t").encode("utf-16"),
        "Phone 2, warm\n\n" + THREE_CALLS.replace(",", ";").replace("\n", ";;\n;;;\n"),
        quoted,
    ):
        assert on("report", text, suffix="") == expected


@pytest.mark.parametrize("padding", range(3))
def test_a_long_table_is_known_by_its_start_wherever_that_ends(on, padding):
    text = " " * padding + boxed(inspector_rows(CONV, 5e6), rule="─" * 3000)
    assert on("report", text, suffix="")["source"] == "executorch-inspector"


def test_the_table_may_be_printed_or_pasted_otherwise(on):
    rows = inspector_rows(CONV, 5.37047e6)
    expected = on("report", boxed(rows))
    for text in (
        f"$ python inspect.py\n```\n{boxed(rows, '|', '+---+---+')}\n```\nall done\n",
        boxed(rows).replace(" ", "\N{NO-BREAK SPACE}"),
        "\n".join("\t".join(row) for row in rows),
        "\n".join("\t".join(row[:1] + row[:0:-1][1:]) for row in rows),
    ):
        assert on("report", text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is no profile"),
        (CSV_HEADER, "no whole inference"),
        (THREE_CALLS.replace("Message,", "Note,"), "line 1: the header has no column 'message'"),
        (THREE_CALLS.replace(",900,", ",nan,"), "line 6: 'nan' is no time"),
        (THREE_CALLS.replace(",900,", ",-900,"), "line 6: '-900' is no time"),
        (THREE_CALLS.replace(",8990,", ",8.990,"), "line 8: '8.990' is not whole"),
        (THREE_CALLS.replace(",900,CYCLES", ",900,US"), "line 6: an operator is in 'US'"),
        (THREE_CALLS + "0,NODE,5", "line 22: the row is cut short"),
        ("\n".join([CSV_HEADER, *sorted(THREE_CALLS.splitlines()[1:])]), "comes twice"),
        (inspector(LINEAR, 2e6) + "\n" + inspector(CONV, 5e6), "a second table"),
        (inspector(LINEAR, 2e6).replace("p50 (cycles)", "p50"), "with its units"),
        (inspector(LINEAR, 2e6).replace("True", "yes"), "line 6: is_delegated_op is 'yes'"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_files_are_refused(on, text, message):
    error = on("report", text, code=1)
    assert "0.txt: " in error
    assert message in error


def test_what_does_not_apply_is_refused(on, tmp_path):
    assert "--html" in on("report", THREE_CALLS, flags=("--html", tmp_path / "a.html"), code=2)
    assert "not run again" in on(
        "compare", THREE_CALLS, THREE_CALLS, flags=("--threads", 1), code=2
    )
    assert "of one kind" in on("compare", THREE_CALLS, "{}", code=1)
