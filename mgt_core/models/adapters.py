"""A token classifier that is stored as a LoRA adapter and a head, and the whole model that they make of their base."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from safetensors.torch import save as to_bytes
from transformers.pytorch_utils import Conv1D

from mgt_core.contracts import InputError, Monitor
from mgt_core.models.loading import load, quietly
from mgt_core.store.files import drafted
from mgt_core.store.runs import ModelInfo

_DOWN, _UP = ".lora_A.default.weight", ".lora_B.default.weight"


def save(model: Any, scale: float, classes: Sequence[str], file: Path) -> None:
    """Write the trainable weights in float16, with all that `merge` needs to know."""
    trained = {name: w.detach().half().cpu() for name, w in model.named_parameters() if w.requires_grad}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(to_bytes(trained, {"adapter": json.dumps({"scale": scale, "classes": classes})}))


@torch.no_grad()
def merge(base: ModelInfo, file: Path, folder: Path, monitor: Monitor) -> None:
    """Write the base model, with the adapter added in, as a folder that transformers can load."""
    try:
        with safe_open(file, "pt") as opened:
            about = json.loads(opened.metadata()["adapter"])
        trained = {name: weights.float() for name, weights in load_file(file).items()}
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read {file}: copy the whole detector folder.") from error
    exact = base.model_copy(update={"dtype": "float32", "quantization": None})
    with torch.random.fork_rng(devices=[]):  # the new head is drawn at random before it is replaced
        loaded = load(exact, "new tagger", "cpu", monitor, about["classes"])
    for name, weights in trained.items():
        if name.endswith(_DOWN):
            layer = loaded.model.get_submodule(name.removesuffix(_DOWN))
            change = about["scale"] * trained[name.removesuffix(_DOWN) + _UP] @ weights
            layer.weight += change.T if isinstance(layer, Conv1D) else change
        elif not name.endswith(_UP):
            loaded.model.get_parameter(name).copy_(weights)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with drafted(folder) as draft, quietly():
        loaded.model.save_pretrained(draft)
        loaded.tokenizer.save_pretrained(draft)
        if not folder.exists():  # another process may have been quicker
            draft.rename(folder)
