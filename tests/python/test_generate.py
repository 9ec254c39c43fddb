"""Generating text: sampling, streaming, stopping and chats."""

import ctypes
from collections import Counter

import numpy as np
import pytest

import edgewise as ew
from decoders import END, START, Decoder, reference_logits, trained_tokenizer
from native import BUILD

PROMPT = "An object"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Decoder(tied=False).save(tmp_path_factory.mktemp("decoder"))


@pytest.fixture
def generator(folder):
    return ew.Generator(folder)


def likeliest(folder, prompt, count):
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(reference_logits(folder, ids)[-1].argmax()))
    return ids[len(prompt) :]


def test_by_default_it_takes_the_likeliest_tokens(folder, generator):
    wanted = likeliest(folder, generator.encode(PROMPT), 20)
    assert END not in wanted
    pieces = list(generator.generate(PROMPT, 20))
    assert "".join(pieces) == trained_tokenizer().decode(wanted) and len(pieces) > 10
    assert list(generator.generate(PROMPT, 0)) == []


def test_a_stop_token_ends_the_text(folder, generator):
    wanted = likeliest(folder, generator.encode(PROMPT), 6)
    text = "".join(generator.generate(PROMPT, stop_tokens=wanted[-1:]))
    assert text == generator.decode(wanted[: wanted.index(wanted[-1])])
    assert generator.stop_tokens == [END]


@pytest.mark.parametrize("seed", range(8))
def test_pieces_are_whole_characters(seed, generator):
    """Random tokens cut many characters in two."""
    pieces = list(generator.generate(PROMPT, 300, 5.0, seed=seed, stop_tokens=range(2, 9)))
    assert len(generator.tokens) < 300
    assert PROMPT + "".join(pieces) == generator.decode(generator.tokens)


def test_the_seed_decides_the_draws(generator):
    first, again, other = ("".join(generator.generate(PROMPT, 30, 1.0, seed=s)) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(0.6, None, None), (2, 5, None), (1, None, 0.5), (1, 9, 0.7)],
)
def test_draws_follow_the_probabilities(temperature, top_k, top_p, folder, generator):
    logits = reference_logits(folder, generator.encode(PROMPT))[-1].astype(np.float64)
    order = np.argsort(-logits)[:top_k]
    shares = np.exp(logits[order] / temperature)
    shares = shares[np.cumsum(shares) - shares < (top_p or 1) * shares.sum()]
    wanted = Counter()
    for token, share in zip(order.tolist(), shares / shares.sum(), strict=False):
        wanted[generator.decode([token])] += share

    draws, options = 3000, {"top_k": top_k, "top_p": top_p}
    seen = Counter(
        "".join(generator.generate(PROMPT, 1, temperature, seed=seed, **options))
        for seed in range(draws)
    )
    assert set(seen) <= set(wanted) and len(wanted) > 2
    for text, share in wanted.items():
        assert abs(seen[text] - draws * share) < 4.5 * np.sqrt(draws * share) + 2, text


def test_a_chat_goes_through_the_template_and_reuses_its_earlier_turns(folder):
    generator, messages = ew.Generator(folder, profile=True), [{"role": "user", "content": "Hi"}]
    prompt = [START, *generator.encode("user\nHi"), END, START, *generator.encode("assistant\n")]
    answer = "".join(generator.chat(messages, 5))
    assert answer == generator.decode(likeliest(folder, prompt, 5))
    prefills = generator.profile("prefill")["plans"]
    assert "".join(generator.chat(messages, 5)) == answer
    assert generator.profile("prefill")["plans"] == prefills


def test_a_full_context_is_an_error_after_the_text_that_fits(folder):
    generator, pieces = ew.Generator(folder, context=12), []
    with pytest.raises(ew.InputError, match="the context is full"):
        pieces += generator.generate(PROMPT)
    assert pieces and len(generator.tokens) == 12


def test_a_text_ends_when_its_sequence_changes(generator):
    text = generator.generate(PROMPT)
    with pytest.raises(ew.InputError, match="not one of"):
        generator.feed([9999])
    next(text)
    generator.rewind(1)
    with pytest.raises(ew.InputError, match="has changed"):
        next(text)


@pytest.mark.parametrize(
    "wrong",
    [
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_p": 0},
        {"top_k": -1},
        {"max_tokens": -1},
        {"seed": "x"},
        {"prompt": b"x"},
    ],
    ids=str,
)
def test_a_wrong_argument_is_named(wrong, generator):
    with pytest.raises(ew.InputError, match=next(iter(wrong))):
        generator.generate(**{"prompt": PROMPT, **wrong})


def test_the_c_api_feeds_rewinds_samples_and_decodes(folder, generator):
    c = ctypes.CDLL(str(next(BUILD.rglob("libedgewise.so"))))
    c.ew_last_error.restype = ctypes.c_char_p
    handle, options, count = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
    logits, text, to = ctypes.POINTER(ctypes.c_float)(), ctypes.c_char_p(), ctypes.byref
    prompt = generator.encode(PROMPT)
    ids = (ctypes.c_int32 * len(prompt))(*prompt), ctypes.c_size_t(len(prompt))
    number = ctypes.c_int64

    assert c.ew_options_create(to(options)) == c.ew_options_set_context(options, number(20)) == 0
    assert c.ew_generator_open(bytes(folder), options, to(handle)) == 0
    for _ in range(2):
        assert c.ew_generator_rewind(handle, number(0)) == 0
        assert c.ew_generator_feed(handle, *ids, to(logits), to(count)) == 0
    assert logits[: count.value] == generator.feed(prompt).tolist()
    assert c.ew_generator_decode(handle, *ids, to(text), to(count)) == 0
    assert text.value == PROMPT.encode()

    c.ew_options_set_sampling(options, ctypes.c_double(1.5), number(50), ctypes.c_double(0.9))
    c.ew_options_set_seed(options, number(7))
    c.ew_options_set_max_tokens(options, number(9))
    assert c.ew_generator_start(handle, *ids, options) == 0
    pieces = []
    while c.ew_generator_next(handle, to(text), to(count)) == 0 and text:
        pieces.append(ctypes.string_at(text, count.value).decode())
    assert pieces == list(generator.generate(PROMPT, 9, 1.5, top_k=50, top_p=0.9, seed=7))

    assert c.ew_generator_encode_chat(handle, b"[{", None, to(logits), to(count)) != 0
    assert c.ew_last_error().startswith(b"messages") and not logits
    c.ew_generator_destroy(handle)
    c.ew_options_destroy(options)
