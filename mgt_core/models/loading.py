"""Loads a model with its tokenizer, and refuses one that would give wrong numbers without failing."""

import copy
import functools
import importlib.util
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pickle import UnpicklingError
from typing import Any, Literal
from unittest import mock

import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers.utils.import_utils import is_kernels_available

from mgt_core.contracts import InputError, Monitor
from mgt_core.models import kernels, mean_pooled
from mgt_core.models.costs import LOADING_LOCK, MODEL_COPY, is_out_of_memory
from mgt_core.models.hub import fetch_weights, hub_problem, hub_revision
from mgt_core.store.runs import ModelInfo

_UNLIMITED = 10**6
# Models whose authors tell users to take another model's tokenizer.
_BORROWED = {
    "kalpeshk2011/dipper-paraphraser-xxl": "google/t5-v1_1-xxl",
    "orzhan/ruroberta-ruatd-binary": "ai-forever/ruRoberta-large",
}
Task = Literal[
    "causal", "seq2seq", "masked", "tagger", "encoder", "classifier",
    "new causal", "new encoder", "new classifier", "new tagger",
]  # fmt: skip

# Otherwise a Hub model with only .bin weights is reported to an outside conversion service.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
_KINDS: dict[str, tuple[str, Any]] = {
    "causal": ("a causal language model", transformers.AutoModelForCausalLM),
    "seq2seq": ("a sequence-to-sequence model", transformers.AutoModelForSeq2SeqLM),
    "masked": ("a masked language model", transformers.AutoModelForMaskedLM),
    "tagger": ("a token classifier", transformers.AutoModelForTokenClassification),
    "encoder": ("a text encoder", transformers.AutoModel),
    "classifier": ("a text classifier", transformers.AutoModelForSequenceClassification),
}
# What transformers calls the layers of a classification head. They are trained, and so cannot be quantised.
_NEW_LAYERS = ["classifier", "pre_classifier", "classification_head", "head", "score", r"(.*\.)?pooler"]


@contextmanager
def without_remote_code(trusted: bool = False) -> Iterator[None]:
    """Keep libraries from fetching code from the Hub in this block, unless it is trusted.

    Where the package `kernels` is installed, importing GPT-Neo or bitsandbytes downloads and runs compiled kernels,
    and a model's config can name more. Both libraries do without one that they cannot get.
    """

    def refuse(name: str, *given: Any, **options: Any) -> None:
        raise ValueError(f"it asks for the code of {name}, which runs only with --trust-remote-code.")

    with LOADING_LOCK, ExitStack() as patches:
        if not trusted and is_kernels_available():
            # transformers holds on to the function that it finds when it is imported, so it comes first.
            patches.enter_context(mock.patch("transformers.integrations.hub_kernels.get_kernel_hub", refuse))
            patches.enter_context(mock.patch("kernels.get_kernel", refuse))
        yield


@dataclass(eq=False)
class TokenizerAndConfig:
    """A model's tokenizer and config, without its weights."""

    info: ModelInfo
    tokenizer: Any
    config: Any

    @property
    def context(self) -> int:
        """The most tokens that the model can read at once."""
        config = self.config.get_text_config()
        positions = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
        return int(positions) if positions and positions > 0 else min(int(self.tokenizer.model_max_length), _UNLIMITED)

    def tokenize(self, texts: Sequence[str], **options: Any) -> Any:
        """The tokenizer's output. A special token spelled out in a text, such as <|endoftext|>, stays ordinary text."""
        return self.tokenizer(list(texts), **{"split_special_tokens": True, "verbose": False} | options)

    def encode(self, texts: Sequence[str], **options: Any) -> list[list[int]]:
        """The token ids of each text."""
        return list(self.tokenize(texts, **options)["input_ids"])

    def spans(self, text: str, **options: Any) -> list[tuple[int, int]]:
        """Where each token of `encode` lies in the text."""
        tokens = self.tokenize([text], return_offsets_mapping=True, **options)
        if "offset_mapping" not in tokens:
            raise InputError(f"The tokenizer of {self.info.source} cannot say where tokens lie: choose another model.")
        return [(start, end) for start, end in tokens["offset_mapping"][0]]

    def decode(self, ids: Sequence[int]) -> str:
        """The text of these tokens, without the special ones."""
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


def _unloadable(info: ModelInfo, kind: str, error: Exception) -> InputError:
    if "trust_remote_code" in str(error):
        return InputError(
            f"{info.source} comes with Python code of its own, which would run with your rights. If you have read "
            "and trust it, pass --trust-remote-code."
        )
    if problem := hub_problem(error):
        return InputError(f"{info.source} cannot be downloaded. {problem}")
    cause = str(error).strip().split("\n")[0][:300]
    return InputError(f"{info.source} cannot be loaded as {kind}: {cause} Choose another model.")


def load_tokenizer(info: ModelInfo) -> TokenizerAndConfig:
    """A model's tokenizer and config. They stay loaded for later runs."""
    return _load_tokenizer(info, MODEL_COPY.get())


@functools.lru_cache(maxsize=16)
def _load_tokenizer(info: ModelInfo, model_copy: str) -> TokenizerAndConfig:
    source: dict[str, Any] = {"revision": hub_revision(info), "trust_remote_code": info.remote_code}
    try:
        with LOADING_LOCK, quietly():
            config = transformers.AutoConfig.from_pretrained(info.source, **source)
            if lender := _BORROWED.get(info.source):
                source["revision"] = None
            tokenizer = transformers.AutoTokenizer.from_pretrained(lender or info.source, **source)
    except (OSError, ValueError, RuntimeError, StrictDataclassError) as error:
        raise _unloadable(info, "a model with a tokenizer", error) from error
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{info.source} has no tokenizer files. Save its tokenizer into the same folder.")
    if config.architectures == [mean_pooled.ARCHITECTURE]:
        config.num_labels = 1  # its file does not say so
    tokenizer.truncation_side = "right"  # every share read and every offset counts from the start
    return TokenizerAndConfig(info, tokenizer, config)


def check_alike(one: TokenizerAndConfig, other: TokenizerAndConfig) -> None:
    """Refuse two models whose tokenizers differ.

    They may differ in the tokens that were added after training, as GPT-J and GPT-Neo do.
    """
    added = {*one.tokenizer.get_added_vocab(), *other.tokenizer.get_added_vocab()}
    differences = one.tokenizer.get_vocab().items() ^ other.tokenizer.get_vocab().items()
    probe = ["Two models must read one text alike."]
    if any(token not in added for token, _ in differences) or one.encode(probe) != other.encode(probe):
        raise InputError(
            f"{one.info.source} and {other.info.source} have different tokenizers, so their probabilities cannot "
            "be compared. Choose two models of one family, such as a base model and its instruction-tuned form."
        )


@dataclass(eq=False)
class LoadedModel(TokenizerAndConfig):
    """A model in evaluation mode, with its tokenizer."""

    model: Any
    device: str
    plain_head: bool = False
    """Whether the logits are exactly the output layer applied to the last hidden states."""

    @cached_property
    def bytes(self) -> int:
        return int(self.model.get_memory_footprint())

    @property
    def context(self) -> int:
        # RoBERTa and its relatives number their positions from after the padding index.
        table = getattr(getattr(self.model.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        return super().context - (0 if padding is None else int(padding) + 1)

    @property
    def mixes_texts(self) -> bool:
        """Whether different texts share a batch.

        They do not on a CPU, which gains little from it, so that other texts cannot change even a score's
        rounding. Nor do they in 8 bits, where the whole batch decides which values escape quantisation.
        """
        return self.device != "cpu" and self.info.quantization != "8bit"


def load(info: ModelInfo, task: Task, device: str, monitor: Monitor, labels: Sequence[str] = ()) -> LoadedModel:
    """A "new" model is one to be trained. A new classifier or tagger gets a head for these labels."""
    monitor.check()
    fetch_weights(info, monitor)
    monitor.log(f"Loading {info.source} ({info.precision}, {device}).")
    original = load_tokenizer(info)
    options: dict[str, Any] = {"dtype": getattr(torch, info.dtype), "output_loading_info": True}
    if gets_head := task in ("new classifier", "new tagger"):
        options |= {"id2label": dict(enumerate(labels)), "label2id": {name: n for n, name in enumerate(labels)}}
        options |= {"ignore_mismatched_sizes": True, "problem_type": "single_label_classification"}
    if info.quantization:
        options["quantization_config"] = _quantization(info, _NEW_LAYERS if task.startswith("new") else None)
    if info.quantization or device != "cpu":
        options["device_map"] = {"": device}  # the weights never have to fit in the computer's own memory
    kind, auto = _KINDS[task.removeprefix("new ")]
    if task == "classifier" and original.config.architectures == [mean_pooled.ARCHITECTURE]:
        auto, options["config"] = mean_pooled.MeanPooledClassifier, copy.deepcopy(original.config)
    try:
        with without_remote_code(info.remote_code), quietly():
            model, report = auto.from_pretrained(
                info.source, revision=hub_revision(info), trust_remote_code=info.remote_code, **options
            )
    except UnpicklingError:
        raise InputError(
            f"{info.source} cannot be loaded: its weights file holds more than tensors. Choose another model."
        ) from None
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        raise _unloadable(info, kind, error) from error

    untrained = {*report["missing_keys"], *(mismatch[0] for mismatch in report["mismatched_keys"])}
    if gets_head:
        untrained = {key for key in untrained if key.startswith(model.base_model_prefix) and "pooler" not in key}
    if task.endswith("encoder"):
        untrained = {key for key in untrained if "pooler" not in key}
    if untrained:
        raise InputError(f"{info.source} is not {kind}: it has no weights for {min(untrained)}. Choose another model.")

    if gets_head and original.config.id2label != model.config.id2label:
        _reset_output(model)
    loaded = LoadedModel(info, original.tokenizer, model.config, model.eval(), device)
    kernels.fuse_activations(model)
    for module in model.modules():
        # On some CPUs bitsandbytes would switch to a kernel that computes in bfloat16, whatever was asked for, and
        # fails on some shapes. A calibration must hold on every CPU.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    if not task.startswith("new"):
        kernels.fuse_attention(model)
        kernels.use_onednn(model)
    if task.endswith("causal"):
        loaded.plain_head = _probe_causal(loaded)
    elif task.endswith(("classifier", "encoder", "tagger")) and getattr(model.config, "pad_token_id", None) is None:
        # A decoder with a classification head finds the end of a text by its padding.
        loaded.tokenizer = tokenizer = copy.deepcopy(loaded.tokenizer)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        model.config.pad_token_id = tokenizer.pad_token_id
    return loaded


@torch.no_grad()
def _reset_output(model: Any) -> None:
    """A head that was trained for other labels, or for ours in the other order, must not pass for ours."""
    body = set(model.base_model.modules())
    for layer in model.modules():
        if layer not in body and isinstance(layer, torch.nn.Linear) and layer.out_features == model.config.num_labels:
            layer.weight.copy_(0.02 * torch.randn(layer.weight.shape))
            if layer.bias is not None:
                layer.bias.zero_()


def _quantization(info: ModelInfo, unquantised: list[str] | None) -> transformers.BitsAndBytesConfig:
    if not importlib.util.find_spec("bitsandbytes"):
        raise InputError("Quantisation needs bitsandbytes: run pip install bitsandbytes, or leave the option out.")
    # In 8 bits it would report a cast for every layer of every pass.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    if info.quantization == "8bit":
        return transformers.BitsAndBytesConfig(load_in_8bit=True)
    # NF4 moves log-probabilities about half as far as the library's default, FP4.
    return transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=getattr(torch, info.dtype),
        llm_int8_skip_modules=unquantised,
    )


@torch.no_grad()
def _probe_causal(loaded: LoadedModel) -> bool:
    """Check that the model cannot see ahead, and find out whether its output layer can be run apart.

    Some architectures scale or cap their logits after that layer; those must be run whole.
    """
    model = loaded.model
    ids = torch.tensor([[5, 6, 7, 8], [5, 6, 7, 9]], device=loaded.device)
    with quietly():
        logits = model(input_ids=ids, use_cache=False).logits
    tolerance = max(1e-3, 4 * torch.finfo(logits.dtype).eps)
    if not torch.allclose(logits[0, :-1], logits[1, :-1], rtol=tolerance, atol=tolerance, equal_nan=True):
        raise InputError(
            f"{loaded.info.source} is not a causal language model, as it reads in both directions. "
            "Choose one such as openai-community/gpt2."
        )
    head = model.get_output_embeddings()
    if model.base_model is model or not isinstance(head, torch.nn.Linear):
        return False
    hidden = model.base_model(input_ids=ids, use_cache=False)[0]
    return hidden.shape[-1] == head.in_features and torch.equal(head(hidden), logits)
