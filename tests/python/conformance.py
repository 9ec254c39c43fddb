"""Runs ONNX's node tests. Run this file to write the table of docs/operators.md."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import edgewise as ew
import oracle

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
PAGE = Path(__file__).resolve().parents[2] / "docs/operators.md"
REFUSED = Path(__file__).with_name("refused_node_tests.txt")
#: The page is generated from this line on.
MARKER = "<!-- tests/python/conformance.py writes the rest of this page. -->\n"

#: Their data aligns the corners of a fractional size. ONNX's text, ONNX Runtime and PyTorch align
#: those of the output, so these are checked against ONNX Runtime.
DISPUTED = {
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}

#: Its tests store one draw of NumPy's. They are checked for their type, and count as no passes.
RANDOM = "Bernoulli"


@dataclass
class Outcome:
    name: str
    operator: str
    #: Whether it raised UnsupportedError. Any other exception is a mistake.
    refused: bool = False
    mistake: str = ""


def read_value(file, port):
    if port.type.HasField("tensor_type"):
        return numpy_helper.to_array(onnx.load_tensor(file))
    if port.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
    return numpy_helper.to_optional(onnx.OptionalProto.FromString(file.read_bytes()))


def read_values(folder, kind, ports):
    return {port.name: read_value(folder / f"{kind}_{i}.pb", port) for i, port in enumerate(ports)}


def compare(actual, expected):
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            relative = 1e-2 if wanted.itemsize == 2 else 1e-3
            np.testing.assert_allclose(actual[name], wanted, relative, 1e-5, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], wanted, strict=True)


def operator_under_test(folder):
    """An expanded test counts for the function that it expands."""
    plain = folder.with_name(folder.name.split("_expanded")[0])
    nodes = onnx.load((plain if plain.is_dir() else folder) / "model.onnx").graph.node
    node = next((node for node in nodes if node.op_type != "Constant"), nodes[0])
    return f"{node.domain}.{node.op_type}".lstrip(".")


def run_test(folder):
    outcome = Outcome(folder.name, operator_under_test(folder))
    graph = onnx.load(folder / "model.onnx").graph
    try:
        session = ew.Session(folder / "model.onnx", threads=1)
        for data in sorted(folder.glob("test_data_set_*")):
            inputs = read_values(data, "input", graph.input)
            actual = session.run(inputs)
            if outcome.operator == RANDOM:
                ((name, wanted),) = read_values(data, "output", graph.output).items()
                assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape)
                assert set(actual[name].ravel()) <= {0, 1}
            elif folder.name in DISPUTED:
                compare(actual, oracle.reference(folder / "model.onnx", inputs))
            else:
                compare(actual, read_values(data, "output", graph.output))
    except ew.UnsupportedError:
        outcome.refused = True
    except Exception as error:
        outcome.mistake = repr(error)
    return outcome


def run_all():
    return [run_test(folder) for folder in sorted(NODE_TESTS.iterdir())]


def count_passes(outcomes):
    return sum(not (each.refused or each.mistake or each.operator == RANDOM) for each in outcomes)


def pinned_refusals():
    """The cause for each test that is meant to be refused."""
    lines = [line for line in REFUSED.read_text().splitlines() if not line.startswith("#")]
    return dict(line.split(" ", 1) for line in lines)


def page(outcomes):
    """What the page should be."""
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.operator].append(outcome)
    random = groups.pop(RANDOM)
    rows, refused, pinned = [], [], pinned_refusals()
    for operator, group in sorted(groups.items()):
        causes = Counter(pinned.get(each.name, "other") for each in group if each.refused)
        if count_passes(group) == 0:
            refused.append(f"- {operator}: {', '.join(sorted(causes))}\n")
            continue
        why = ", ".join(f"{label} ({count})" for label, count in sorted(causes.items()))
        rows.append(f"| {operator} | {count_passes(group)} | {why} |\n")
    return "".join(
        [
            PAGE.read_text().split(MARKER)[0],
            MARKER,
            f"\nOf the {len(outcomes):,} node tests of onnx {onnx.__version__}, "
            f"{count_passes(outcomes):,} pass, "
            f"{sum(each.refused for each in outcomes):,} are refused, "
            f"{len(random)} have random results and "
            f"{sum(bool(each.mistake) for each in outcomes)} are wrong.\n\n",
            "| operator | tests passed | tests refused, by cause |\n|---|--:|---|\n",
            *rows,
            "\nEvery test of these is refused, for the cause given:\n\n",
            *refused,
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page(run_all()))
