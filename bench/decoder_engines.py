"""The engines of decoders.py, each in a process of its own, and the conversions that they need."""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worker import peak_bytes, serve, timed

Logits = NDArray[np.float32]


class Decoder:
    """What a worker can be asked."""

    def open(self, path: str, threads: int, context: int) -> None:
        raise NotImplementedError

    def restart(self) -> None:
        raise NotImplementedError

    def feed(self, ids: list[int]) -> Logits:
        raise NotImplementedError

    def rates(self, prompt: list[int], more: list[int]) -> tuple[float, float]:
        """The tokens a second of a prompt, and of more tokens one by one."""
        self.restart()
        prefill_ms = timed(lambda: self.feed(prompt))[1]
        decode_ms = timed(lambda: [self.feed([token]).argmax() for token in more])[1]
        return 1e3 * len(prompt) / prefill_ms, 1e3 * len(more) / decode_ms

    def save_logits(self, prompt: list[int], more: list[int], file: str) -> None:
        self.restart()
        np.save(file, [self.feed(ids).copy() for ids in [prompt, *([token] for token in more)]])

    def peak_bytes(self) -> int:
        return peak_bytes()


class Edgewise(Decoder):
    def open(self, path: str, threads: int, context: int) -> None:
        import edgewise

        self.generator = edgewise.Generator(path, threads, context)

    def restart(self) -> None:
        self.generator.rewind(0)

    def feed(self, ids: list[int]) -> Logits:
        return self.generator.feed(ids)


class OnnxRuntime(Decoder):
    """On Optimum's export. Each present becomes the next past without a copy."""

    def open(self, path: str, threads: int, context: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(f"{path}/model.onnx", options)
        self.inputs = [each for each in self.session.get_inputs() if each.name.startswith("past")]
        self.value = onnxruntime.OrtValue.ortvalue_from_numpy

    def restart(self) -> None:
        shapes = [(1, each.shape[1], 0, each.shape[3]) for each in self.inputs]
        self.pasts, self.length = [self.value(np.zeros(s, np.float32)) for s in shapes], 0

    def feed(self, ids: list[int]) -> Logits:
        start, self.length = self.length, self.length + len(ids)
        feeds = {each.name: past for each, past in zip(self.inputs, self.pasts, strict=True)}
        feeds["input_ids"] = self.value(np.array([ids]))
        feeds["position_ids"] = self.value(np.arange(start, self.length)[None])
        feeds["attention_mask"] = self.value(np.ones((1, self.length), np.int64))
        logits, *self.pasts = self.session.run_with_ort_values(None, feeds)
        return np.asarray(logits.numpy()[0, -1])


class GenAi(Decoder):
    def open(self, path: str, threads: int, context: int) -> None:
        import onnxruntime_genai as genai

        config = genai.Config(path)
        options = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        self.model = genai.Model(config)
        parameters = genai.GeneratorParams(self.model)
        parameters.set_search_options(max_length=context)
        self.generator = genai.Generator(self.model, parameters)

    def restart(self) -> None:
        self.generator.rewind_to(0)

    def feed(self, ids: list[int]) -> Logits:
        self.generator.append_tokens(np.array(ids, np.int32))
        return np.asarray(self.generator.get_logits()).ravel()


class LlamaCpp(Decoder):
    """Through its C API, with the defaults of its own programs."""

    flash_attention = -1

    def open(self, path: str, threads: int, context: int) -> None:
        import llama_cpp

        self.api = api = llama_cpp
        api.llama_backend_init()
        model = api.llama_model_load_from_file(path.encode(), api.llama_model_default_params())
        options = api.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = context, threads, threads
        options.flash_attn_type = self.flash_attention
        self.context = api.llama_init_from_model(model, options)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def restart(self) -> None:
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), False)

    def feed(self, ids: list[int]) -> Logits:
        tokens = (ctypes.c_int32 * len(ids))(*ids)
        if self.api.llama_decode(self.context, self.api.llama_batch_get_one(tokens, len(ids))):
            raise RuntimeError("llama_decode failed")
        logits = self.api.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (self.vocabulary,))


class LlamaCppPlainAttention(LlamaCpp):
    flash_attention = 0


class Converter:
    def for_genai(self, name: str, folder: str) -> None:
        import runpy

        import torch  # noqa: F401  It needs a newer C++ library than genai's would load.

        flags = ["-m", name, "-p", "int4", "-e", "cpu", "-o", folder, "-c", f"{folder}/cache"]
        sys.argv[1:] = [*flags, "--extra_options", "hf_token=false"]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")

    def for_llama_cpp(self, name: str, file: str) -> None:
        """A Llama of the hub, in llama.cpp's own Q4_0."""
        import torch  # noqa: F401, I001
        import llama_cpp

        floats = Path(file).with_suffix(".f32")
        write_gguf(name, floats)
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
        if llama_cpp.llama_model_quantize(bytes(floats), file.encode(), ctypes.byref(options)):
            raise RuntimeError("llama_model_quantize failed")
        floats.unlink()


def write_gguf(name: str, file: Path) -> None:
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    def read(part: str) -> Any:
        return json.loads(Path(hf_hub_download(name, part)).read_bytes())

    config, bpe = read("config.json"), read("tokenizer.json")["model"]
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    depth = config["hidden_size"] // heads
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(depth)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_types([gguf.TokenType.NORMAL] * len(bpe["vocab"]))
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in bpe["merges"]])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for key, tensor in load_file(hf_hub_download(name, "model.safetensors")).items():
        weights = tensor.float().numpy()
        if "q_proj" in key or "k_proj" in key:  # llama.cpp turns neighbours, and not halves.
            pairs = weights.reshape(-1, 2, depth // 2, weights.shape[1]).swapaxes(1, 2)
            weights = pairs.reshape(weights.shape)
        writer.add_tensor(names.get_name(key, try_suffixes=(".weight",)), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


SERVICES = {
    service.__name__: service
    for service in (Edgewise, OnnxRuntime, GenAi, LlamaCpp, LlamaCppPlainAttention, Converter)
}

if __name__ == "__main__":
    serve(SERVICES[sys.argv[1]])
