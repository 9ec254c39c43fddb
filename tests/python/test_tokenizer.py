"""The tokenizer against the `tokenizers` package."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import decoders as dec
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

import edgewise as ew
from decoders import TEXT, Decoder

#: Words as the newer models cut them, with contractions in any case and short runs of digits.
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
ADDED = [
    AddedToken("<left>", lstrip=True, normalized=False),
    AddedToken("<right>", rstrip=True, normalized=False),
    AddedToken("word", single_word=True, normalized=False),
    AddedToken("é!", normalized=True),
    AddedToken("<s>x", normalized=False),
]
BITS = [*" \t\n\r_'.▁", "  ", "<s>", "</s>", "<unk>", "'S", "12345", "e\u0301", "\u180e", "\u0085"]
BITS += ["the", " object", "😀", "漢字", "<0x41>", "\0", *(token.content for token in ADDED)]
#: The Unicode tables of the two regex libraries differ in the characters that came after 2021.
OLD_CHARACTERS = st.characters(codec="utf-8", exclude_categories=["Cn"])
TEXTS = st.lists(st.sampled_from(BITS) | st.text(OLD_CHARACTERS, max_size=3), max_size=12)


def trained(pre_tokenizer, decoder, normalizer=None, alphabet=(), **model):
    tokenizer = Tokenizer(models.BPE(**model))
    tokenizer.normalizer, tokenizer.decoder = normalizer, decoder
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=list(alphabet),
        show_progress=False,
    )
    tokenizer.train_from_iterator([*TEXT.splitlines(), "漢字 é 12345 " * 30], trainer)
    if model.get("byte_fallback"):
        file = json.loads(tokenizer.to_str())
        vocabulary = file["model"]["vocab"]
        vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
        tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_tokens(ADDED)
    return tokenizer


def byte_level(*steps, normalizer=None, **options):
    return trained(
        pre.Sequence(list(steps)), dec.ByteLevel(), normalizer, pre.ByteLevel.alphabet(), **options
    )


def sentence_piece(pre_tokenizer, decoder, normalizer=None, **options):
    model = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True} | options
    tokenizer = trained(pre_tokenizer, decoder, normalizer, **model)
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return tokenizer


def only_bytes():
    return pre.ByteLevel(add_prefix_space=False, use_regex=False)


def unmarked():
    return dec.Sequence([dec.Replace("▁", " "), dec.ByteFallback(), dec.Fuse(), dec.Strip(" ", 1)])


KINDS = {
    "bytes": lambda: byte_level(pre.ByteLevel(add_prefix_space=False)),
    "digits": lambda: byte_level(pre.Digits(individual_digits=True), pre.ByteLevel()),
    "regex": lambda: byte_level(
        pre.Split(Regex(WORDS), "isolated"), only_bytes(), normalizer=norm.NFC(), ignore_merges=True
    ),
    "behaviors": lambda: byte_level(
        pre.Split(Regex(r"\s"), "merged_with_previous"),
        pre.Split(".", "removed"),
        pre.Split(Regex(r"\w"), "contiguous", invert=True),
        pre.Digits(),
        only_bytes(),
        normalizer=norm.NFKD(),
    ),
    "intervals": lambda: byte_level(
        pre.Split(Regex(r"\p{N}{1,3}+|(a|[b)]\}){2}+|\p{L}++|[{1}+]"), "isolated"), only_bytes()
    ),
    "prepend": lambda: sentence_piece(
        None, unmarked(), norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    ),
    "metaspace": lambda: sentence_piece(
        pre.Metaspace(prepend_scheme="first", split=False), unmarked()
    ),
    "unknown": lambda: sentence_piece(pre.Metaspace(), dec.Metaspace(), byte_fallback=False),
}


def generator_with(file, folder):
    (Decoder().save(folder) / "tokenizer.json").write_text(json.dumps(file))
    return ew.Generator(folder)


@pytest.fixture(scope="module", params=KINDS)
def pair(request, tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("tokenizer"), KINDS[request.param]().to_str()
    generator_with(json.loads(text), folder)
    ew.compile(folder, folder / "m.ewm")
    return ew.Generator(folder / "m.ewm"), Tokenizer.from_str(text)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(parts=TEXTS)
def test_any_text(pair, parts):
    ours, theirs = pair
    text = "".join(parts)
    ids = theirs.encode(text).ids
    assert ours.encode(text) == ids
    assert ours.decode(ids) == theirs.decode(ids)


def test_a_long_text_and_a_long_word(pair):
    ours, theirs = pair
    for text in (TEXT, "the" * 50_000, " " * 100_000 + "x"):
        assert ours.encode(text) == theirs.encode(text).ids


def test_any_ids(pair):
    ours, theirs = pair
    dice = random.Random(0)
    for _ in range(500):
        ids = dice.choices(range(theirs.get_vocab_size() + 3), k=dice.randrange(6))
        assert ours.decode(ids) == theirs.decode(ids), ids


def test_merges_as_older_files_write_them(tmp_path):
    theirs = KINDS["bytes"]()
    file = json.loads(theirs.to_str())
    file["model"]["merges"] = [" ".join(merge) for merge in file["model"]["merges"]]
    assert generator_with(file, tmp_path).encode(TEXT) == theirs.encode(TEXT).ids


@pytest.mark.parametrize(
    ("section", "change", "name"),
    [
        ("model", {"type": "Unigram"}, "Unigram"),
        ("model", {"dropout": 0.1}, "dropout"),
        ("model", {"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("normalizer", {"type": "Precompiled"}, "Precompiled"),
        ("pre_tokenizer", {"type": "BertPreTokenizer"}, "BertPreTokenizer"),
        ("post_processor", {"type": "RobertaProcessing"}, "RobertaProcessing"),
        ("decoder", {"type": "WordPiece"}, "WordPiece"),
    ],
)
def test_what_it_lacks_is_refused_by_name(section, change, name, tmp_path):
    file = json.loads(KINDS["bytes"]().to_str())
    file[section] = (file[section] or {}) | change
    with pytest.raises(ew.UnsupportedError, match=rf"tokenizer\.json.*{name}"):
        generator_with(file, tmp_path)
