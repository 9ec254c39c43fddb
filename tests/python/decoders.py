"""Writes the folder of a small language model, in any of the ways that exporters spell one."""

import json
import pydoc_data.topics
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
import tokenizers

from models import Graph
from oracle import reference

TEXT = pydoc_data.topics.topics["specialnames"]
VOCABULARY, WIDTH, HEADS, DEPTH, INNER, LAYERS = 400, 64, 4, 16, 96, 2
START, END = 0, 1
TEMPLATE = (
    "{% for m in messages %}{{ bos_token }}{{ m.role }}\n{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}assistant\n{% endif %}"
)
MICROSOFT = "com.microsoft"

SPELLINGS = {
    "norm": ["pow", "square", "onnx", "simplified", "layer"],
    "rotary": ["halves", "neighbours", "partial", "onnx", "microsoft"],
    "attention": ["expand", "gather", "onnx", "grouped", "packed"],
    "mlp": ["gated", "halves", "gelu"],
    "shared_heads": [2, 1, 4],
    "window": [0, 5],
    "tied": [True, False],
}


@cache
def trained_tokenizer():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|start|>", "<|end|>"],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    return tokenizer


@dataclass
class Decoder:
    """The same seed and sizes give the same weights, whatever the spelling."""

    norm: str = "pow"
    rotary: str = "halves"
    attention: str = "expand"
    mlp: str = "gated"
    shared_heads: int = 2
    window: int = 0
    tied: bool = True
    softcap: float = 0
    #: Of MatMulNBits, with blocks of this size and perhaps zero points.
    bits: int = 0
    block: int = 32
    zero_points: bool = False
    limit: int = 400
    seed: int = 0

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), folder / "model.onnx")
        trained_tokenizer().save(str(folder / "tokenizer.json"))
        config = {"max_position_embeddings": self.limit, "eos_token_id": END}
        (folder / "config.json").write_text(json.dumps(config))
        config = {"chat_template": TEMPLATE, "bos_token": "<|start|>", "eos_token": "<|end|>"}
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        return folder

    def model(self):
        self.random = np.random.default_rng(self.seed)
        kinds = [f"{i}.{kind}" for i in range(LAYERS) for kind in ("key", "value")]
        new = (np.int64, ("batch", "new"))
        g = self.g = Graph(
            input_ids=new,
            attention_mask=(np.int64, ("batch", "total")),
            position_ids=new,
            **{f"past_key_values.{k}": ("batch", self.shared_heads, "past", DEPTH) for k in kinds},
        )
        self.total = g("Gather", g("Shape", "attention_mask"), 1)
        angles = np.outer(np.arange(self.limit), 100.0 ** -np.linspace(0, 1, self.turned // 2))
        self.tables = [g.constant(f(angles).astype(np.float32)) for f in (np.cos, np.sin)]
        table = g.constant(self.weights(VOCABULARY, WIDTH) * 8)
        x = g("Gather", table, "input_ids")
        for layer in range(LAYERS):
            x = g("Add", x, self.linear(self.attend(self.normalize(x), layer), WIDTH, WIDTH))
            x = g("Add", x, self.linear(self.widen(self.normalize(x)), INNER, WIDTH))
        x = g("Mul", self.normalize(x), 0.25 if self.tied else 2.0)
        head = g("Transpose", table) if self.tied else self.weights(WIDTH, VOCABULARY)
        g("MatMul", x, head, name="logits")
        return g.model("logits", *(f"present.{kind}" for kind in kinds), opset=23)

    @property
    def turned(self):
        return DEPTH // 2 if self.rotary == "partial" else DEPTH

    def weights(self, rows, columns):
        return (self.random.standard_normal((rows, columns)) / np.sqrt(rows)).astype(np.float32)

    def linear(self, x, inputs, outputs):
        if not self.bits:
            return self.g("MatMul", x, self.weights(inputs, outputs))
        blocks, middle = -(-inputs // self.block), 2 ** (self.bits - 1)
        codes = self.random.integers(0, 256, (outputs, blocks, self.block * self.bits // 8), "u1")
        scales = self.random.uniform(-2, 2, (outputs, blocks)) / middle / np.sqrt(inputs)
        zeros = self.random.integers(0, 256, (outputs, -(-blocks * self.bits // 8)), "u1")
        operands = [codes, scales.astype(np.float32), zeros][: 2 + self.zero_points]
        sizes = {"K": inputs, "N": outputs, "bits": self.bits, "block_size": self.block}
        return self.g("MatMulNBits", x, *operands, domain=MICROSOFT, **sizes)

    def normalize(self, x):
        g, scale = self.g, self.random.uniform(0.5, 1.5, WIDTH).astype(np.float32)
        operators = {
            "onnx": "RMSNormalization",
            "simplified": "SimplifiedLayerNormalization",
            "layer": "LayerNormalization",
        }
        if self.norm in operators:
            return g(operators[self.norm], x, scale, epsilon=1e-5, axis=-1)
        squares = g("Pow", x, 2.0) if self.norm == "pow" else g("Mul", x, x)
        root = g("Sqrt", g("Add", g("ReduceMean", squares, [-1]), 1e-5))
        if self.norm == "pow":
            return g("Mul", scale, g("Mul", x, g("Div", 1.0, root)))
        return g("Mul", g("Div", x, root), scale)

    def widen(self, x):
        g = self.g
        if self.mlp == "gelu":
            return g("Gelu", self.linear(x, WIDTH, INNER), approximate="tanh")
        if self.mlp == "halves":
            gate, up = g.many("Split", 2, self.linear(x, WIDTH, 2 * INNER), axis=-1, num_outputs=2)
        else:
            gate, up = self.linear(x, WIDTH, INNER), self.linear(x, WIDTH, INNER)
        return g("Mul", g("Mul", gate, g("Sigmoid", gate)), up)

    def turn(self, x):
        g = self.g
        if self.rotary == "onnx":
            return g("RotaryEmbedding", x, *self.tables, "position_ids")
        if self.rotary == "microsoft":
            return g("RotaryEmbedding", x, "position_ids", *self.tables, domain=MICROSOFT)
        cos, sin = (g("Unsqueeze", g("Gather", t, "position_ids"), [1]) for t in self.tables)
        if self.rotary == "neighbours":
            a, b = (g("Slice", x, [start], [DEPTH], [3], [2]) for start in (0, 1))
            first = g("Sub", g("Mul", a, cos), g("Mul", b, sin))
            second = g("Add", g("Mul", b, cos), g("Mul", a, sin))
            pairs = g("Concat", g("Unsqueeze", first, [4]), g("Unsqueeze", second, [4]), axis=4)
            return g("Reshape", pairs, [0, 0, 0, DEPTH])
        half, end = self.turned // 2, self.turned
        a, b, both = (g("Slice", x, [i], [j], [3]) for i, j in [(0, half), (half, end), (0, end)])
        cos, sin = (g("Concat", each, each, axis=3) for each in (cos, sin))
        y = g("Add", g("Mul", both, cos), g("Mul", g("Concat", g("Neg", b), a, axis=3), sin))
        return y if end == DEPTH else g("Concat", y, g("Slice", x, [end], [DEPTH], [3]), axis=3)

    def mask(self):
        g = self.g
        ages = g("Sub", g("Unsqueeze", "position_ids", [1, 3]), g("Range", 0, self.total, 1))
        visible = g("And", g("GreaterOrEqual", ages, 0), g("Less", ages, self.window or 10**6))
        unpadded = g("Cast", g("Unsqueeze", "attention_mask", [1, 2]), to=onnx.TensorProto.BOOL)
        return g("Where", g("And", visible, unpadded), 0.0, np.finfo(np.float32).min)

    def attend(self, x, layer):
        g, counts = self.g, (HEADS, self.shared_heads, self.shared_heads)
        flat = [self.linear(x, WIDTH, count * DEPTH) for count in counts]
        pasts = [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        if self.attention in ("grouped", "packed"):
            y, *presents = self.attend_as_genai(flat, pasts)
        else:
            q, k, v = (
                g("Transpose", g("Reshape", each, [0, 0, count, DEPTH]), perm=[0, 2, 1, 3])
                for each, count in zip(flat, counts, strict=True)
            )
            y, *presents = self.attend_to_heads(self.turn(q), self.turn(k), v, pasts)
            y = g("Reshape", g("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, -1])
        for past, present in zip(pasts, presents, strict=True):
            g("Identity", present, name=past.replace("past_key_values", "present"))
        return y

    def attend_as_genai(self, flat, pasts):
        g, int32 = self.g, onnx.TensorProto.INT32
        if self.attention == "packed":
            flat = [g("Concat", *flat, axis=2), None, None]
        last = g("Cast", g("Sub", g("ReduceSum", "attention_mask", [1], keepdims=0), 1), to=int32)
        inputs = [*flat, *pasts, last, g("Cast", self.total, to=int32)]
        turns = self.rotary != "partial"  # ONNX Runtime cannot turn as few as 8 features.
        options = {
            "num_heads": HEADS,
            "kv_num_heads": self.shared_heads,
            "do_rotary": turns,
            "rotary_interleaved": self.rotary == "neighbours",
            "local_window_size": self.window or -1,
            "softcap": float(self.softcap),
        }
        inputs += self.tables if turns else []
        return g.many("GroupQueryAttention", 3, *inputs, domain=MICROSOFT, **options)

    def attend_to_heads(self, q, k, v, pasts):
        g, group = self.g, HEADS // self.shared_heads
        if self.attention == "onnx":
            return g.many("Attention", 3, q, k, v, self.mask(), *pasts, softcap=float(self.softcap))

        def repeat(x):
            if self.attention == "gather":
                return g("Gather", x, np.arange(HEADS) // group, axis=1)
            copies = g("Expand", g("Unsqueeze", x, [2]), [1, 1, group, 1, 1])
            return g("Reshape", copies, [0, HEADS, -1, DEPTH])

        k, v = (g("Concat", past, new, axis=2) for past, new in zip(pasts, (k, v), strict=True))
        scores = g("MatMul", q, g("Transpose", repeat(k), perm=[0, 1, 3, 2]))
        scores = g("Mul", scores, DEPTH**-0.5)
        if self.softcap:
            scores = g("Mul", g("Tanh", g("Div", scores, self.softcap)), self.softcap)
        return g("MatMul", g("Softmax", g("Add", scores, self.mask())), repeat(v)), k, v


def reference_logits(folder, ids):
    """What ONNX Runtime gives after each token, from one run with an empty past."""
    model = folder / "model.onnx"
    config = json.loads((folder / "config.json").read_text())
    known = {
        "input_ids": np.array([ids], np.int64),
        "attention_mask": np.ones((1, len(ids)), np.int64),
        "position_ids": np.arange(len(ids))[None],
    }
    inputs = {}
    for each in onnx.load(model, load_external_data=False).graph.input:
        if each.name in known:
            inputs[each.name] = known[each.name]
        else:
            dims = [dim.dim_value for dim in each.type.tensor_type.shape.dim]
            inputs[each.name] = np.zeros((1, dims[1], 0, dims[3] or config["head_dim"]), np.float32)
    return reference(model, inputs)["logits"][0]


def random_ids(count, seed=0):
    return np.random.default_rng(seed).integers(2, VOCABULARY, count).tolist()


def fed_in_parts(generator, ids, *lengths):
    """The logits after each token. What the lengths leave over is a last part."""
    generator.rewind(0)
    parts = np.split(ids, np.cumsum(lengths))
    return np.concatenate([generator.feed(part, all_logits=True) for part in parts if len(part)])


def divergence(logits, exact):
    """The mean KL divergence, in nats."""
    shifted = [x.astype(np.float64) - x.max(-1, keepdims=True) for x in (logits, exact)]
    own, wanted = (x - np.log(np.exp(x).sum(-1, keepdims=True)) for x in shifted)
    return (np.exp(wanted) * (wanted - own)).sum(-1).mean()
