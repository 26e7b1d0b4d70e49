"""A model's tokenizer and configuration, which can be had without its weights."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import transformers
from huggingface_hub.errors import StrictDataclassError

from mgt_core.contracts import InputError
from mgt_core.models.identity import hub_problem, hub_revision
from mgt_core.models.lanes import LANE, LOADING
from mgt_core.store.runs import ModelInfo

_UNLIMITED = 10**6
# Models whose authors tell users to take another model's tokenizer.
_BORROWED = {
    "kalpeshk2011/dipper-paraphraser-xxl": "google/t5-v1_1-xxl",
    "orzhan/ruroberta-ruatd-binary": "ai-forever/ruRoberta-large",
}


@dataclass
class Vocabulary:
    info: ModelInfo
    tokenizer: Any
    config: Any

    @property
    def context(self) -> int:
        """The most tokens that the model can read at once."""
        config = self.config.get_text_config()
        positions = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
        return int(positions) if positions and positions > 0 else min(int(self.tokenizer.model_max_length), _UNLIMITED)

    def encode(self, texts: Sequence[str], **options: Any) -> list[list[int]]:
        """Token ids. A control token spelled out in a text, such as <|endoftext|>, stays ordinary text."""
        options = {"split_special_tokens": True, "verbose": False} | options
        return list(self.tokenizer(list(texts), **options)["input_ids"])

    def spans(self, text: str, **options: Any) -> list[tuple[int, int]]:
        """Where each token of `encode` lies in the text."""
        found = self.tokenizer(text, split_special_tokens=True, verbose=False, return_offsets_mapping=True, **options)
        if "offset_mapping" not in found:
            raise InputError(f"The tokenizer of {self.info.source} cannot say where tokens lie: choose another model.")
        return [(start, end) for start, end in found["offset_mapping"]]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the library's load reports and progress bars. What matters in them is checked here instead."""
    logging = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def unloadable(info: ModelInfo, kind: str, error: Exception) -> InputError:
    if "trust_remote_code" in str(error):
        return InputError(
            f"{info.source} comes with Python code of its own, which would run with your rights. If you have read "
            "and trust it, pass --trust-remote-code."
        )
    if problem := hub_problem(error):
        return InputError(f"{info.source} cannot be downloaded. {problem}")
    cause = str(error).strip().split("\n")[0][:300]
    return InputError(f"{info.source} cannot be loaded as {kind}: {cause} Choose another model.")


def load_vocabulary(info: ModelInfo) -> Vocabulary:
    return _load_vocabulary(info, LANE.get())


@functools.lru_cache(maxsize=16)
def _load_vocabulary(info: ModelInfo, lane: str) -> Vocabulary:
    source: dict[str, Any] = {"revision": hub_revision(info), "trust_remote_code": info.remote_code}
    try:
        with LOADING, quietly():
            config = transformers.AutoConfig.from_pretrained(info.source, **source)
            if lender := _BORROWED.get(info.source):
                source["revision"] = None
            tokenizer = transformers.AutoTokenizer.from_pretrained(lender or info.source, **source)
    except (OSError, ValueError, RuntimeError, StrictDataclassError) as error:
        raise unloadable(info, "a model with a tokenizer", error) from error
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{info.source} has no tokenizer files. Save its tokenizer into the same folder.")
    tokenizer.truncation_side = "right"  # every share read and every offset counts from the start
    return Vocabulary(info, tokenizer, config)


def check_alike(one: Vocabulary, other: Vocabulary) -> None:
    """Two models may differ in the tokens that were added after training, as GPT-J and GPT-Neo do."""
    added = {*one.tokenizer.get_added_vocab(), *other.tokenizer.get_added_vocab()}
    differences = one.tokenizer.get_vocab().items() ^ other.tokenizer.get_vocab().items()
    probe = ["Two models must read one text alike."]
    if any(token not in added for token, _ in differences) or one.encode(probe) != other.encode(probe):
        raise InputError(
            f"{one.info.source} and {other.info.source} have different tokenizers, so their probabilities cannot "
            "be compared. Choose two models of one family, such as a base model and its instruction-tuned form."
        )
