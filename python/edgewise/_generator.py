"""Running a language model."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from edgewise import _core
from edgewise._session import StrPath

Ids = Sequence[int] | NDArray[np.integer[Any]]
Messages = Sequence[Mapping[str, Any]]


class Generator:
    """A language model with its tokenizer, and one sequence of tokens that it has read.

    Use it from one thread at a time. Ctrl-C stops a call, and the generator stays usable.

    Args:
        model: An .ewm container. Or else, to compile in memory, a folder as Optimum or
            onnxruntime-genai exports it, or one .onnx model of such a folder.
        threads: As for a Session, as are `cpu` and `perf_profile`.
        context: The most tokens that the sequence may have. The default is 2048, or the model's
            limit if that is less.
        profile: Times every step of every run, for `profile`.

    Raises:
        InputError: If an argument is wrong, or a file is missing.
        InvalidModelError: If the model is damaged.
        UnsupportedError: If Edgewise cannot run the model or its tokenizer.
    """

    def __init__(
        self,
        model: StrPath,
        threads: int | None = None,
        context: int | None = None,
        *,
        cpu: str | None = None,
        perf_profile: str = "default",
        profile: bool = False,
    ) -> None:
        self._core = _core.Generator(dict(locals()))
        #: Counts the calls that change the sequence, each of which ends the text before it.
        self._changes = 0

    @property
    def context(self) -> int:
        return self._core.context()

    @property
    def threads(self) -> int:
        return self._core.threads()

    @property
    def stop_tokens(self) -> list[int]:
        """The model's own, at which a text ends."""
        return self._core.stop_tokens()

    @property
    def tokens(self) -> list[int]:
        """The sequence. The latest token of a text joins it only when another is asked for."""
        return self._core.tokens()

    def encode(self, text: str) -> list[int]:
        """The ids of `text`, with those that the tokenizer puts around it."""
        return self._core.encode(text)

    def encode_chat(self, messages: Messages, **variables: object) -> list[int]:
        """The ids of what the chat template makes of `messages`, up to where the answer starts.

        A special token that a message spells stays text. `variables` go to the template.
        """
        try:
            texts = json.dumps(messages), json.dumps(variables)
        except (TypeError, ValueError) as error:
            raise _core.InputError(
                f"messages and variables must be as JSON holds them: {error}"
            ) from None
        return self._core.encode_chat(*texts)

    def decode(self, ids: Ids) -> str:
        """The text of `ids`, without special tokens."""
        return self._core.decode(ids)

    def feed(self, ids: Ids, *, all_logits: bool = False) -> NDArray[np.float32]:
        """Append tokens, and give the logits that follow the last, or with `all_logits` each.

        Raises:
            InputError: If the context is full. The sequence then stays as it was.
        """
        logits = self._core.feed(ids, bool(all_logits))
        self._changes += 1
        return logits

    def rewind(self, count: int) -> None:
        """Keep only the first `count` tokens."""
        self._core.rewind(count)
        self._changes += 1

    def generate(
        self,
        prompt: str | Ids,
        max_tokens: int = 64,
        temperature: float = 0.0,
        *,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_tokens: Ids | None = None,
    ) -> Iterator[str]:
        """Start a new sequence with `prompt`, and yield what follows it in pieces of text.

        The tokens that the prompt starts with in common with the old sequence are not computed
        again.

        Args:
            prompt: A text, or its ids.
            max_tokens: The most tokens to add.
            temperature: 0 takes the likeliest token each time. Otherwise one is drawn.
            top_k: Draws among only that many of the likeliest.
            top_p: Of those, draws among only the fewest that have this share of the probability.
            seed: The same seed gives the same text. The default is 0.
            stop_tokens: They end the text, as the model's own do, and are no part of it.

        Raises:
            InputError: If an argument is wrong, or when the context is full.
        """
        arguments = dict(locals())
        self._core.start(self.encode(prompt) if isinstance(prompt, str) else prompt, arguments)
        self._changes += 1
        return self._pieces(self._changes)

    def chat(
        self, messages: Messages, max_tokens: int = 64, temperature: float = 0.0, **sampling: Any
    ) -> Iterator[str]:
        """As `generate`, for the answer to messages such as {"role": "user", "content": "Hi"}."""
        return self.generate(self.encode_chat(messages), max_tokens, temperature, **sampling)

    def plan(self) -> dict[str, Any]:
        """The plan of the latest run, as a Session gives it."""
        plan: dict[str, Any] = json.loads(self._core.plan_json())
        return plan

    def profile(self, phase: Literal["prefill", "decode"]) -> dict[str, Any]:
        """The times of the runs on several tokens, or of those on one, as a Session gives them."""
        if phase not in ("prefill", "decode"):
            raise _core.InputError(f"phase must be 'prefill' or 'decode', not {phase!r}")
        profile: dict[str, Any] = json.loads(self._core.profile_json(phase == "decode"))
        return profile

    def _pieces(self, changes: int) -> Iterator[str]:
        while changes == self._changes:
            if (piece := self._core.next()) is None:
                return
            yield piece
        raise _core.InputError("the sequence has changed since this text was started")
