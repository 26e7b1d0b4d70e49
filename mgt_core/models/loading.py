"""Loads a model with its tokenizer, and refuses one that would give wrong numbers without failing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
import transformers
from safetensors import SafetensorError
from transformers.activations import NewGELUActivation

from mgt_core.contracts import InputError
from mgt_core.models.identity import hub_revision
from mgt_core.store.runs import ModelInfo

Task = Literal["causal", "seq2seq", "classifier", "new classifier"]

# Otherwise a Hub model with only .bin weights is reported to an outside conversion service.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
_UNLIMITED = 10**6
_KINDS: dict[str, tuple[str, Any]] = {
    "causal": ("a causal language model", transformers.AutoModelForCausalLM),
    "seq2seq": ("a sequence-to-sequence model", transformers.AutoModelForSeq2SeqLM),
    "classifier": ("a text classifier", transformers.AutoModelForSequenceClassification),
}


@dataclass
class Loaded:
    """A model in evaluation mode, with its tokenizer."""

    info: ModelInfo
    model: Any
    tokenizer: Any
    plain_head: bool = False
    """Whether the logits are exactly the output layer applied to the last hidden states."""

    @property
    def bytes(self) -> int:
        return int(self.model.get_memory_footprint())

    @property
    def context(self) -> int:
        """The most tokens that the model can read at once."""
        positions = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        if not positions or positions < 0:
            return min(int(self.tokenizer.model_max_length), _UNLIMITED)
        # RoBERTa and its relatives number their positions from after the padding index.
        table = getattr(getattr(self.model.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        return int(positions if padding is None else positions - padding - 1)

    def encode(self, texts: Sequence[str], **options: Any) -> list[list[int]]:
        """Token ids. A control token spelled out in a text, such as <|endoftext|>, stays ordinary text."""
        options = {"split_special_tokens": True, "verbose": False} | options
        return list(self.tokenizer(list(texts), **options)["input_ids"])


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


def generator_task(info: ModelInfo) -> Task:
    try:
        config = transformers.AutoConfig.from_pretrained(
            info.source, revision=hub_revision(info), trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise _unloadable(info, "a generator", error) from error
    return "seq2seq" if config.is_encoder_decoder else "causal"


def _unloadable(info: ModelInfo, kind: str, error: Exception) -> InputError:
    cause = str(error).strip().split("\n")[0][:300]
    return InputError(f"{info.source} cannot be loaded as {kind}: {cause} Choose another model.")


def load(info: ModelInfo, task: Task) -> Loaded:
    """Load onto the CPU. A "new classifier" is an encoder that gets a two-class head to be trained."""
    source: dict[str, Any] = {"revision": hub_revision(info), "trust_remote_code": False}
    options: dict[str, Any] = {"dtype": getattr(torch, info.dtype), "output_loading_info": True}
    if task == "new classifier":
        labels = {0: "human", 1: "machine"}
        options |= {"id2label": labels, "label2id": {name: index for index, name in labels.items()}}
        options |= {"ignore_mismatched_sizes": True}
    kind, auto = _KINDS[task.removeprefix("new ")]
    try:
        with quietly():
            model, report = auto.from_pretrained(info.source, **source, **options)
            tokenizer = transformers.AutoTokenizer.from_pretrained(info.source, **source)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise _unloadable(info, kind, error) from error

    untrained = {*report["missing_keys"], *(mismatch[0] for mismatch in report["mismatched_keys"])}
    if task == "new classifier":
        untrained = {key for key in untrained if key.startswith(model.base_model_prefix) and "pooler" not in key}
    if untrained:
        raise InputError(f"{info.source} is not {kind}: it has no weights for {min(untrained)}. Choose another model.")
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{info.source} has no tokenizer files. Save its tokenizer into the same folder.")

    loaded = Loaded(info, model.eval(), tokenizer)
    _fuse_activations(model)
    if task == "causal":
        loaded.plain_head = _probe_causal(loaded)
    elif (
        task != "seq2seq" and model.config.pad_token_id is None
    ):  # a decoder with a classification head finds the end by it
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        model.config.pad_token_id = tokenizer.pad_token_id
    return loaded


def _fuse_activations(model: torch.nn.Module) -> None:
    """GPT-2 and GPT-Neo compute the tanh GELU in eight steps. torch has the same function as one kernel."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(module, name, torch.nn.GELU(approximate="tanh"))


@torch.inference_mode()
def _probe_causal(loaded: Loaded) -> bool:
    """Check that the model cannot see ahead, and find out whether its output layer can be run apart.

    Some architectures scale or cap their logits after that layer; those must be run whole.
    """
    model = loaded.model
    ids = torch.tensor([[5, 6, 7, 8], [5, 6, 7, 9]])
    with quietly():
        logits = model(input_ids=ids, use_cache=False).logits
    if not torch.allclose(logits[0, :-1], logits[1, :-1], rtol=1e-3, atol=1e-3):
        raise InputError(
            f"{loaded.info.source} is not a causal language model, as it reads in both directions. "
            "Choose one such as openai-community/gpt2."
        )
    head = model.get_output_embeddings()
    if model.base_model is model or not isinstance(head, torch.nn.Linear):
        return False
    hidden = model.base_model(input_ids=ids, use_cache=False)[0]
    return hidden.shape[-1] == head.in_features and torch.equal(head(hidden), logits)
