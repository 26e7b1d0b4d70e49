"""What a detector or an attack may ask of the engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from mgt_core.contracts.events import Monitor, Refusal
from mgt_core.contracts.scores import Score

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np
    from numpy.typing import NDArray

REWRITE_LEAD_IN = "Here is the new text:\n"
"""A `Prompt.lead_in` for rewrites. It ends in one line break, as two would be a token that no word follows."""
WATERMARK_KEY = "MGT_WATERMARK_KEY"
"""The environment variable that holds the key of a watermark."""


@dataclass(frozen=True)
class Witness:
    """A curve w that takes the place of the log-probability z: w(z) = slope * z + the sum of c * min(z - knot, 0)²."""

    slope: float
    bends: tuple[tuple[float, float], ...] = ()
    """Each knot, with its c."""
    floor: float = -32
    """A lower z counts as this."""


@dataclass(frozen=True)
class TokenRequest:
    """Statistics under `model`. Expectations are taken under `reference`, or under `model` if that is None."""

    model: str
    reference: str | None = None
    samples: int = 0
    """How many tokens to draw at each position."""
    max_tokens: int | None = None
    """Read only this many tokens of a text."""
    witness: Witness | None = None
    """With one, every statistic has w(ln p) in place of ln p. It needs no pass of its own."""


@dataclass(frozen=True)
class TokenStats:
    """Per-position statistics of a text of T tokens, in nats. p is the model and q the reference.

    Row i predicts token i + 1, so every array has T - 1 rows.
    """

    log_prob: NDArray[np.float64]
    """ln p(the next token)."""
    rank: NDArray[np.float64]
    """1 + the number of tokens that p finds strictly more likely than the next token."""
    cross_entropy: NDArray[np.float64]
    """The mean of -ln p(v) over v drawn from q. Without a reference it is the entropy of p."""
    variance: NDArray[np.float64]
    """The variance of ln p(v) over v drawn from q."""
    last_cross_entropy: float
    """The cross-entropy of row T, which predicts past the end of the text."""
    top_log_prob: NDArray[np.float64]
    """ln p(the token that p finds likeliest)."""
    sampled_log_prob: NDArray[np.float64]
    """ln p(v) of tokens drawn from q, with a column for each of the request's `samples`."""
    share_read: float = 1.0
    """The share of the text's tokens that `max_tokens` left."""


@dataclass(frozen=True)
class HiddenStates:
    """Means of a language model's states over a text. Each has a row for the embeddings, and one for every layer."""

    mean: NDArray[np.float32]
    """Over all tokens but the first."""
    tail: NDArray[np.float32]
    """Over the last tokens: one fewer than their share of the text, rounded down, but at least one."""
    share_read: float


@dataclass(frozen=True)
class TokenScores:
    """What a token classifier gives for each token of a text. Special tokens are left out."""

    offsets: list[tuple[int, int]]
    """Where each token lies, in characters, without the space before it. Tokens can share a character."""
    logits: NDArray[np.float64]
    """A row for each token and a column for each class. The softmax of a row gives its probabilities."""
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Watermark:
    """A scheme and its settings. The key is no part of it: the engine reads that from MGT_WATERMARK_KEY."""

    scheme: Literal["greenlist", "synthid"]
    ratio: float = 0.25
    """For the green list: the share of the vocabulary that is green."""
    bias: float = 2.0
    """For the green list: what the writer adds to a green token's logit."""
    ngram: int = 5
    """For SynthID: the tokens that decide each bit."""


@dataclass(frozen=True)
class Traces:
    """In a text that was written without the key, each trial is a hit with this chance."""

    hits: int
    trials: int
    chance: float


@dataclass(frozen=True)
class Judge:
    """A detector that an attack adapts to. `open_judge` makes one."""

    identity: str
    """A digest of all that its scores depend on."""
    scores: Callable[[Sequence[str]], list[float | None]] = field(compare=False)
    """Higher is more machine-like, and None is a refusal. It reads texts of any length."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """An instruction to follow, or with `continues`, a text to go on from."""

    text: str
    origin: str
    """The text being scored, which is charged for the work. On a CPU, prompts of one origin share a batch."""
    seed: int
    continues: bool = False
    max_tokens: int | None = None
    """By default a reply may be a quarter longer than its prompt."""
    as_long_as: str = ""
    """A text whose length the reply should reach, in place of that default. The model does not see it."""
    opening: str = ""
    """The text that an instruction asks to continue. A model that can go on from it directly is made to."""
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    """Sample from this many of the likeliest tokens. 0 means all."""
    repetition_penalty: float = 1.0
    beams: int = 1
    """With more than one, a local encoder-decoder searches for its likeliest reply instead of sampling."""
    lead_in: str = ""
    """A local chat model finds its reply begun with this, which leaves it no place for a preamble."""
    paragraphs: int | None = None
    """A local model is stopped after this many paragraphs."""
    optional: tuple[str, ...] = ()
    """Those of temperature and top_p that are only defaults. A server that refuses one is asked without it."""
    style: str = ""
    """The sentence of `text` that says how to write. A local model that continues an `opening` is told it too."""
    judge: Judge | None = None
    """With one, a local model draws no token. It takes the candidate that makes its reply least machine-like."""
    candidates: int = 0
    """The most tokens that the judge chooses from, of those that top-k and top-p leave. 0 means all."""


@dataclass(frozen=True)
class Written:
    """A reply, without its prompt and without any thinking. Only a local model gives the two numbers."""

    text: str
    mean_log_prob: float | None = None
    """Over the tokens that were written, at temperature 1. A reply that held thinking has none."""
    prompt_tokens: int | None = None
    cut_off: bool = False
    """Whether it stopped at its limit of tokens."""
    thought: bool = False
    """Whether the model spent tokens on thinking. If it never got to its answer, the text is empty."""

    # Build stores the rest with each reply. `Engine.write` leaves them empty, and gives a `Refusal` for a refusal.
    prompt: str = ""
    """What the model read, with any chat template."""
    refused: str | None = None
    settings: dict[str, Any] = field(default_factory=dict, hash=False)
    """What the generator chose itself, such as the number of tokens. A request that failed has none."""

    @property
    def ran(self) -> bool:
        """Whether the generator got to work, if only to decline."""
        return bool(self.settings)


@dataclass(frozen=True, kw_only=True)
class Gaps:
    """A text with a gap between each of its parts and the next."""

    parts: tuple[str, ...]
    origin: str
    """The text being scored, which is charged for the work."""
    seed: int


@dataclass(frozen=True, kw_only=True)
class ScoringService:
    """A paid service that scores one text for each POST request."""

    name: str
    """What messages call it."""
    address: str
    path: str
    key_variable: str
    """The environment variable that holds the key."""
    key_header: str
    identity: tuple[str | None, ...]
    """All that an answer depends on, beside the text. Change it, and every text is paid for again."""
    max_characters: int
    body: Callable[[str], Mapping[str, Any]]
    """From a text to the JSON that is sent."""
    read: Callable[[Any], tuple[float, str]]
    """From the JSON answer, or None if it is not JSON, to a score and a note of its origin. It may raise `Refusal`."""


class Engine(Protocol):
    """Runs models for detectors and attacks. Loading, batching, caching and timing are its work, not theirs.

    A `Refusal` in a list of answers stands for the item that has none. The core provides the engine and adds
    methods over time: call it, but do not implement it.
    """

    seed: int
    monitor: Monitor
    batch_size: int | None
    """The most texts in a batch, if the user has said."""

    def token_stats(self, request: TokenRequest, texts: Sequence[str]) -> list[TokenStats | Refusal]:
        """Statistics of each text."""

    def hidden_states(
        self, model: str, texts: Sequence[str], max_tokens: int, tail: float = 0.1
    ) -> list[HiddenStates | Refusal]:
        """The states of the first `max_tokens` tokens of each text. They are large, and so are not cached."""

    def classify(self, model: str, texts: Sequence[str], max_tokens: int, machine: Sequence[int] = (1,)) -> list[Score]:
        """The log-odds of a classifier's `machine` classes, for the first `max_tokens` tokens of each text."""

    def logits(self, model: str, texts: Sequence[str], max_tokens: int) -> list[Score]:
        """Like `classify`, but each score's `features` are the logits of all the classes in `labels`."""

    def token_scores(self, model: str, texts: Sequence[str], window: int | None = None) -> list[TokenScores | Refusal]:
        """A token classifier's scores for every token of each text, however long.

        A long text is read in windows that overlap by half. A token is scored in the one in which it is most central.
        They have `window` tokens, or by default as many as the model can read.
        """

    def adapted(self, model: str, adapter: Path) -> str:
        """The name of the token classifier that a file from `Learner.save_adapter` makes of this base model."""

    def ask(self, service: ScoringService, texts: Sequence[str]) -> list[Score]:
        """A paid service's score for each text, which is kept for good. Without texts, it checks address and key."""

    def write(self, model: str, prompts: Sequence[Prompt]) -> list[Written | Refusal]:
        """Sample a reply to each prompt from a local model or a server."""

    def watermark_traces(self, model: str, texts: Sequence[str], watermark: Watermark) -> list[Traces | Refusal]:
        """The evidence that this model wrote each text with the user's key. Without texts, it checks the key."""

    def fill(self, model: str, texts: Sequence[Gaps]) -> list[tuple[str, ...] | Refusal]:
        """Sample the contents of the gaps from a T5 model. It may stop before it has filled them all."""

    def reconstruct(self, model: str, pairs: Sequence[tuple[str, str]]) -> list[tuple[float, int] | Refusal]:
        """For each (source, target), the target's total log-probability and tokens under an encoder-decoder."""

    def unmask(self, model: str, texts: Sequence[Gaps], top: int) -> list[dict[str, float] | Refusal]:
        """The whole words among a masked model's `top` tokens for each text's one gap, with their probabilities."""

    def embed(self, model: str, texts: Sequence[str]) -> list[NDArray[np.float64] | Refusal]:
        """The mean of an encoder's last states over each whole text, as a vector of length 1."""

    def entities(self, model: str, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """Where the named entities of each text lie, according to a tagger."""

    def labels(self, model: str) -> list[str]:
        """The names of a classifier's classes, in their order."""

    def exact_name(self, model: str) -> str:
        """A name that stands for the same weights in any later run and working folder. Store this one."""

    def token_spans(self, model: str, text: str) -> list[tuple[int, int]]:
        """Where each of the tokens that `token_stats` reads lies in the text."""

    def architecture(self, model: str) -> str:
        """A local model's type, such as t5 or marian. That of a server is "server"."""

    def split(self, model: str, text: str, *, tokens: int, words: int | None = None, share: float = 1) -> list[str]:
        """Cut a text into even pieces that join to it again, at sentence ends where it can.

        No piece has more than these tokens and words, or more than this share of the model's context.
        """

    def release(self) -> None:
        """Free the memory of the answers given so far. Call it between chunks of a long job."""

    @property
    def accelerated(self) -> bool:
        """Whether a model has run on something other than the CPU."""

    @property
    def device(self) -> str:
        """The torch device that models run on, or the first of several."""
