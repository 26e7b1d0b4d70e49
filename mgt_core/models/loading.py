"""Loads a model with its tokenizer, and refuses one that would give wrong numbers without failing."""

import copy
import importlib.util
import logging
import os
from dataclasses import dataclass
from functools import cached_property
from pickle import UnpicklingError
from typing import Any, Literal

import torch
import transformers
from safetensors import SafetensorError

from mgt_core.contracts import InputError
from mgt_core.models import kernels, remote_kernels
from mgt_core.models.identity import hub_revision
from mgt_core.models.memory import is_out_of_memory
from mgt_core.models.vocabulary import Vocabulary, load_vocabulary, quietly, unloadable
from mgt_core.store.runs import ModelInfo

Task = Literal["causal", "seq2seq", "masked", "tagger", "encoder", "classifier", "new encoder", "new classifier"]

# Otherwise a Hub model with only .bin weights is reported to an outside conversion service.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
_KINDS: dict[str, tuple[str, Any]] = {
    "causal": ("a causal language model", transformers.AutoModelForCausalLM),
    "seq2seq": ("a sequence-to-sequence model", transformers.AutoModelForSeq2SeqLM),
    "masked": ("a masked language model", transformers.AutoModelForMaskedLM),
    "tagger": ("a named-entity tagger", transformers.AutoModelForTokenClassification),
    "encoder": ("a text encoder", transformers.AutoModel),
    "classifier": ("a text classifier", transformers.AutoModelForSequenceClassification),
}
# What transformers calls the layers of a classification head. They are trained, and so cannot be quantised.
_NEW_LAYERS = ["classifier", "pre_classifier", "classification_head", "head", "score", r"(.*\.)?pooler"]


@dataclass
class Loaded(Vocabulary):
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


def generator_task(info: ModelInfo) -> Task:
    return "seq2seq" if load_vocabulary(info).config.is_encoder_decoder else "causal"


def load(info: ModelInfo, task: Task, device: str) -> Loaded:
    """A "new" model is one to be trained. A new classifier is an encoder that gets a two-class head."""
    vocabulary = load_vocabulary(info)
    options: dict[str, Any] = {"dtype": getattr(torch, info.dtype), "output_loading_info": True}
    if task == "new classifier":
        labels = {0: "human", 1: "machine"}
        options |= {"id2label": labels, "label2id": {name: index for index, name in labels.items()}}
        options |= {"ignore_mismatched_sizes": True, "problem_type": "single_label_classification"}
    if info.quantization:
        options["quantization_config"] = _quantization(info, _NEW_LAYERS if task.startswith("new") else None)
    if info.quantization or device != "cpu":
        options["device_map"] = {"": device}  # the weights never have to fit in the computer's own memory
    kind, auto = _KINDS[task.removeprefix("new ")]
    try:
        with remote_kernels.kept_out(info.remote_code), quietly():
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
        raise unloadable(info, kind, error) from error

    untrained = {*report["missing_keys"], *(mismatch[0] for mismatch in report["mismatched_keys"])}
    if task == "new classifier":
        untrained = {key for key in untrained if key.startswith(model.base_model_prefix) and "pooler" not in key}
    if task.endswith("encoder"):
        untrained = {key for key in untrained if "pooler" not in key}
    if untrained:
        raise InputError(f"{info.source} is not {kind}: it has no weights for {min(untrained)}. Choose another model.")

    if task == "new classifier" and vocabulary.config.id2label != model.config.id2label:
        _reset_output(model)
    loaded = Loaded(info, vocabulary.tokenizer, model.config, model.eval(), device)
    kernels.fuse_activations(model)
    for module in model.modules():
        # On some CPUs bitsandbytes would switch to a kernel that computes in bfloat16, whatever was asked for, and
        # fails on some shapes. A calibration must hold on every CPU.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    if not task.startswith("new"):
        kernels.speed_up_inference(model)
    if task == "causal":
        loaded.plain_head = _probe_causal(loaded)
    elif task.endswith(("classifier", "encoder")) and getattr(model.config, "pad_token_id", None) is None:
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
        if layer not in body and isinstance(layer, torch.nn.Linear) and layer.out_features == 2:
            layer.weight.copy_(0.02 * torch.randn(layer.weight.shape))
            if layer.bias is not None:
                layer.bias.zero_()


def _quantization(info: ModelInfo, spared: list[str] | None) -> transformers.BitsAndBytesConfig:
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
        llm_int8_skip_modules=spared,
    )


@torch.inference_mode()
def _probe_causal(loaded: Loaded) -> bool:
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
