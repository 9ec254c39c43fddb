"""Language models against ONNX Runtime: how they are spelled, their cache, and block weights."""

import json
import os
import random
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import edgewise as ew
from decoders import (
    LAYERS,
    MICROSOFT,
    SPELLINGS,
    VOCABULARY,
    WIDTH,
    Decoder,
    divergence,
    fed_in_parts,
    random_ids,
    reference_logits,
)
from models import Graph
from oracle import assert_close, assert_matches, noise

IDS = random_ids(80)


def kernels(generator):
    return Counter(step["kernel"] for step in generator.plan()["steps"])


def assert_right(folder, model=None, tolerance=1e-4):
    generator = ew.Generator(model or folder)
    logits = fed_in_parts(generator, IDS, 1, 19, 1, 1, 43, 1)
    assert_close({"logits": logits}, {"logits": reference_logits(folder, IDS)}, tolerance)
    return generator


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Decoder().save(tmp_path_factory.mktemp("decoder"))


@pytest.mark.parametrize(
    ("part", "spelling"), [(part, each) for part in SPELLINGS for each in SPELLINGS[part]]
)
def test_each_spelling_gets_the_kernels_of_a_decoder(part, spelling, tmp_path):
    found = kernels(assert_right(Decoder(**{part: spelling}).save(tmp_path)))
    assert found["cached_attention"] == LAYERS
    assert found["rotary"] == found["append_cache"] == 2 * LAYERS
    assert found["layer_norm" if spelling == "layer" else "rms_norm"] == 2 * LAYERS + 1


@pytest.mark.parametrize("seed", range(int(os.environ.get("EDGEWISE_RANDOM_GRAPHS", 100)) // 4))
def test_random_mixtures_of_spellings(seed, tmp_path):
    dice = random.Random(seed)
    choices = {part: dice.choice(SPELLINGS[part]) for part in SPELLINGS}
    assert_right(Decoder(**choices, softcap=dice.choice([0, 0, 1.5]), seed=seed).save(tmp_path))


def test_a_prompt_and_lone_tokens_give_the_same_logits_on_any_threads(folder):
    ids = random_ids(330)
    whole = fed_in_parts(ew.Generator(folder, threads=1), ids)
    assert_close({"logits": whole}, {"logits": reference_logits(folder, ids)})
    alone, shared = (fed_in_parts(ew.Generator(folder, n), ids, 250, *[1] * 79) for n in (1, 3))
    assert np.array_equal(alone, shared)
    assert_close({"logits": alone}, {"logits": whole}, 1e-5)


def test_rewinding_forgets_the_later_tokens(folder):
    generator = ew.Generator(folder)
    generator.feed(IDS[:30] + random_ids(60, seed=1))
    generator.rewind(30)
    assert generator.tokens == IDS[:30]
    logits = generator.feed(IDS[30:40])
    assert_close({"logits": logits}, {"logits": reference_logits(folder, IDS[:40])[-1]})
    with pytest.raises(ew.InputError, match="cannot keep 41 tokens of a sequence of 40"):
        generator.rewind(41)


def test_a_refused_call_leaves_the_sequence(folder):
    generator = ew.Generator(folder, context=20)
    generator.feed(IDS[:18])
    for ids, message in [
        (IDS[:3], "context is full: it holds 20 tokens, and 21 are needed"),
        ([VOCABULARY], "not one of the model's 400 tokens"),
        ([-1], "not one of"),
        ([], "no tokens"),
    ]:
        with pytest.raises(ew.InputError, match=message):
            generator.feed(ids)
    logits = generator.feed(IDS[18:20])
    assert_close({"logits": logits}, {"logits": reference_logits(folder, IDS[:20])[-1]})
    with pytest.raises(ew.InputError, match="from 1 to 400 tokens"):
        ew.Generator(folder, context=401)


def test_only_the_last_logits_are_computed(folder):
    generator = ew.Generator(folder)
    generator.feed(IDS)
    assert generator.plan()["steps"][-1]["shape"] == [1, VOCABULARY]


def test_a_tied_embedding_is_stored_once(tmp_path):
    tied, apart = (
        ew.Generator(Decoder(tied=each).save(tmp_path / str(each))).plan()["weight_bytes"]
        for each in (True, False)
    )
    assert apart - tied >= VOCABULARY * WIDTH * 4


def test_a_container_needs_no_other_file_and_compiles_again(tmp_path):
    folder = Decoder(window=5).save(tmp_path / "folder")
    ew.compile(folder, tmp_path / "portable.ewm", cpus=["portable"])
    ew.compile(tmp_path / "portable.ewm", tmp_path / "native.ewm")
    (folder / "tokenizer.json").unlink()
    for name in ("portable.ewm", "native.ewm"):
        assert assert_right(folder, tmp_path / name).encode("object")


def test_external_weights_in_an_onnx_subfolder(folder, tmp_path):
    Decoder().save(tmp_path)
    (tmp_path / "model.onnx").unlink()
    (tmp_path / "onnx").mkdir()
    onnx.save(Decoder().model(), tmp_path / "onnx/model_x.onnx", save_as_external_data=True)
    assert_right(folder, tmp_path)
    assert_right(folder, tmp_path / "onnx/model_x.onnx")


def test_a_merged_export_takes_the_branch_with_a_past(folder, tmp_path):
    model = Decoder().model()
    graph, names = model.graph, [output.name for output in model.graph.output]
    for node in graph.node:
        node.output[:] = [f"{name}!" if name in names else name for name in node.output]
    results = [onnx.ValueInfoProto(name=f"{name}!") for name in names]
    branch = helper.make_graph(graph.node, "branch", [], results)
    choice = helper.make_node("If", ["use_cache_branch"], names, then_branch=branch)
    choice.attribute.append(helper.make_attribute("else_branch", branch))
    del graph.node[:]
    graph.node.append(choice)
    graph.input.append(helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1]))
    (Decoder().save(tmp_path) / "model.onnx").unlink()
    onnx.save(model, tmp_path / "decoder_model_merged.onnx")
    assert_right(folder, tmp_path)


@pytest.mark.parametrize("bits", [0, 4])
def test_a_model_in_float16(bits, tmp_path):
    decoder = Decoder(bits=bits)
    folder, model = decoder.save(tmp_path / "floats"), decoder.model()
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            halves = onnx.numpy_helper.to_array(tensor).clip(-65504, None).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(halves, tensor.name))
    for port in [*model.graph.input[3:], *model.graph.output]:
        port.type.tensor_type.elem_type = TensorProto.FLOAT16
    onnx.save(model, decoder.save(tmp_path / "halves") / "model.onnx")
    generator = assert_right(folder, tmp_path / "halves", 5e-2 if bits else 1e-2)
    assert kernels(generator)["cached_attention"] == LAYERS


def test_the_context_ends_where_later_tokens_would_change_the_angles(tmp_path):
    class Switching(Decoder):
        def turn(self, x):
            g, short = self.g, self.tables
            is_long = g("Greater", g("Add", g("ReduceMax", "position_ids", keepdims=0), 1), 150)
            self.tables = [g("Where", is_long, g("Neg", table), table) for table in short]
            y, self.tables = super().turn(x), short
            return y

    assert assert_right(Switching().save(tmp_path)).context == 150


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize(("bits", "block"), [(4, 32), (4, 64), (8, 32), (4, 16)])
def test_weights_that_come_in_blocks(bits, block, zero_points, tmp_path):
    decoder = Decoder(attention="grouped", bits=bits, block=block, zero_points=zero_points)
    folder = decoder.save(tmp_path)
    generator = ew.Generator(folder)
    # The kernels round their inputs to 8 bits.
    assert divergence(fed_in_parts(generator, IDS, 9, 1), reference_logits(folder, IDS)) < 3e-3
    assert ("block_linear" in kernels(generator)) == (block >= 32)


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_a_gather_from_blocks(bits, zero_points, tmp_path):
    dice, g = np.random.default_rng(0), Graph(ids=(np.int64, (2, 3)))
    table = [dice.integers(0, 256, (9, 96 * bits // 8), np.uint8), "ids", noise(0, 9, 3)]
    table += [dice.integers(0, 256, (9, -(-3 * bits // 8)), np.uint8)] * zero_points
    y = g("GatherBlockQuantized", *table, bits=bits, block_size=32, domain=MICROSOFT)
    assert_matches(g.save(tmp_path / "m.onnx", y), {"ids": np.array([[0, 8, -1], [3, 3, -9]])})


@pytest.mark.parametrize(("tokens", "past", "lengths"), [(1, 6, [3, 7]), (5, 0, [5, 5])])
def test_grouped_query_attention_in_a_session(tokens, past, lengths, tmp_path):
    shapes = {"q": (2, tokens, 64), "k": (2, tokens, 32), "v": (2, tokens, 32)}
    shapes |= {"past_k": (2, 2, past, 16), "past_v": (2, 2, past, 16)}
    g = Graph(**shapes, last=(np.int32, (2,)))
    inputs = [*shapes, "last", np.int32(past + tokens), noise(1, 9, 8), noise(2, 9, 8)]
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 4}
    outputs = g.many("GroupQueryAttention", 3, *inputs, domain=MICROSOFT, **options)
    values = {name: noise(i, *shape) for i, (name, shape) in enumerate(shapes.items())}
    assert_matches(g.save(tmp_path / "m.onnx", *outputs), values | {"last": np.int32(lengths) - 1})


def test_files_as_windows_saves_them(folder, tmp_path):
    for path in Decoder().save(tmp_path).glob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
        path.write_text(text, "utf-8-sig", newline="\r\n")
    assert ew.Generator(tmp_path).encode("naïve") == ew.Generator(folder).encode("naïve")
    (tmp_path / "config.json").write_text("{}", "utf-16")
    with pytest.raises(ew.InvalidModelError, match=r"config\.json.*UTF-8"):
        ew.Generator(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", None, "needs a tokenizer.json"),
        ("model.onnx", None, "optimum-cli export onnx"),
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("tokenizer.json", "{}", "tokenizer.json"),
        ("config.json", '{"eos_token_id": "two"}', "config.json.*no id of a token"),
        ("model.onnx", "", "model.onnx"),
    ],
)
def test_a_damaged_folder_is_explained(name, content, message, tmp_path):
    (Decoder().save(tmp_path) / name).unlink()
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(ew.Error, match=message):
        ew.Generator(tmp_path)


def test_the_wrong_kind_of_model_is_explained(folder, tmp_path):
    g = Graph(input_ids=(np.int64, (1, "n")))
    g.save(Decoder().save(tmp_path) / "model.onnx", g("Cast", "input_ids", to=1, name="logits"))
    with pytest.raises(ew.UnsupportedError, match="text-generation-with-past"):
        ew.Generator(tmp_path)
    ew.compile(tmp_path / "model.onnx", tmp_path / "plain.ewm")
    with pytest.raises(ew.InputError, match="language model"):
        ew.Generator(tmp_path / "plain.ewm")
    ew.compile(folder, tmp_path / "llm.ewm")
    for model in (folder, tmp_path / "llm.ewm"):
        with pytest.raises(ew.InputError, match="Generator"):
            ew.Session(model)
