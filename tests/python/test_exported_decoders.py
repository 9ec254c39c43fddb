"""Language models as Optimum exports them, against ONNX Runtime and `tokenizers`.

`.ci/full decoders` exports them to build/decoders.
"""

from pathlib import Path

import pytest
from tokenizers import Tokenizer

import edgewise as ew
from decoders import TEXT, divergence, fed_in_parts, reference_logits
from oracle import assert_close

EXPORTS = Path(__file__).resolve().parents[2] / "build/decoders"
SMOL = EXPORTS / "SmolLM2-135M-Instruct"
SMALL = ["llama", "qwen2", "qwen3", "gemma", "gemma2", "phi", "phi3", "mistral", "gpt_neox"]

pytestmark = pytest.mark.skipif(
    not EXPORTS.is_dir(), reason=f"{EXPORTS} is absent; see `.ci/full decoders`"
)


@pytest.mark.parametrize("name", [*SMALL, "distilgpt2", SMOL.name])
def test_tokens_and_logits(name):
    generator = ew.Generator(EXPORTS / name)
    ids = generator.encode(TEXT)
    assert ids == Tokenizer.from_file(str(EXPORTS / name / "tokenizer.json")).encode(TEXT).ids
    logits = fed_in_parts(generator, ids[:100], 1, 30, 1, 1, 60)
    assert_close({"logits": logits}, {"logits": reference_logits(EXPORTS / name, ids[:100])})


def test_a_pretrained_model_in_four_bits_answers_a_question(tmp_path):
    ew.quantize(SMOL, tmp_path / "m.ewm", weight_bits=4)
    generator = ew.Generator(tmp_path / "m.ewm")
    question = [{"role": "user", "content": "What is the capital of France?"}]
    assert "Paris" in "".join(generator.chat(question))
    ids = generator.encode(TEXT)[:200]
    assert divergence(fed_in_parts(generator, ids), reference_logits(SMOL, ids)) < 0.4
