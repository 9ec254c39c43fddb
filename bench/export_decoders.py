"""Exports decoders with Optimum, each to a folder of its own.

Usage: export_decoders.py FOLDER NAME ...

A name is a model of the Hugging Face hub, or a key of SMALL. Those have random weights, and the
tokenizer of SmolLM2.
"""

import sys
import tempfile
from pathlib import Path

import torch
import transformers
from optimum.exporters.onnx import main_export

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES: dict[str, float] = {
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "vocab_size": 49152,
    "pad_token_id": 0,
    "initializer_range": 0.15,
}
#: What each architecture has that the others lack.
SMALL: dict[str, dict[str, float]] = {
    "llama": {"tie_word_embeddings": True},
    "qwen2": {},
    "qwen3": {"head_dim": 24},
    "gemma": {"head_dim": 32, "num_key_value_heads": 1},
    "gemma2": {"head_dim": 16, "sliding_window": 12, "attn_logit_softcapping": 2.0},
    "phi": {"partial_rotary_factor": 0.5, "num_key_value_heads": 4},
    "phi3": {},
    "mistral": {"sliding_window": 12},
    "gpt_neox": {},
}


def save_small(name: str, folder: str) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **(SIZES | SMALL[name]))
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        if parameter.ndim == 1:  # Biases and the scales of norms start out uniform.
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(folder)


def export(name: str, output: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if name in SMALL:
            save_small(name, folder)
        source = folder if name in SMALL else name
        main_export(source, output, task="text-generation-with-past", do_validation=False)


if __name__ == "__main__":
    for each in sys.argv[2:]:
        target = Path(sys.argv[1], each.split("/")[-1])
        if not (target / "model.onnx").is_file():
            export(each, target)
