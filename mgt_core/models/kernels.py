"""Faster kernels for a loaded model. None moves a number by more than rounding does.

`benchmarks/kernels.py` measures what each gains.
"""

import platform
import statistics
import time
from types import MethodType, SimpleNamespace
from typing import Any

import torch
from torch.nn import functional
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

_USUAL_ROWS = 64
"""oneDNN chooses a weight's layout for about this many rows. The layout then serves any number."""
_CAN_BE_PACKED = {
    *("gpt2", "gpt_neo", "gpt_neox", "gptj", "llama", "mistral", "qwen2"),
    *("t5", "bart", "bert", "roberta", "xlm-roberta"),
}
"""Architectures that only call their linear layers. Others may compute with a weight, which fails once it is packed."""


def fuse_activations(model: torch.nn.Module) -> None:
    """GPT-2 and GPT-Neo compute the tanh GELU in eight steps. torch has the same function as one kernel."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(module, name, torch.nn.GELU(approximate="tanh"))


def fuse_attention(model: torch.nn.Module) -> None:
    """transformers chooses fused attention by itself where it has one, but it has none for GPT-Neo.

    This one has no dropout, so it is not for training.
    """
    for module in model.modules():
        if type(module).__name__ == "GPTNeoSelfAttention":
            module._attn = MethodType(_neo_attention, module)  # type: ignore[assignment]


def _neo_attention(
    layer: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: torch.Tensor | None = None
) -> tuple[torch.Tensor, None]:
    """It is unscaled, and local in every other layer. The kernel adds up in float32, so 16 bits do not overflow."""
    mask = layer.bias[:, :, key.size(-2) - query.size(-2) : key.size(-2), : key.size(-2)]
    if attention_mask is not None:
        mask = torch.where(mask, attention_mask, torch.finfo(query.dtype).min)
    return functional.scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=1.0), None


def use_onednn(model: Any) -> None:
    """Speed up the linear layers of a model on an x86 CPU. It must not be trained or saved afterwards."""
    is_x86 = platform.machine() in ("x86_64", "AMD64")
    if model.device.type != "cpu" or not is_x86 or not torch.backends.mkldnn.is_available():
        return
    dtypes = {torch.float32, torch.bfloat16} if torch.ops.mkldnn._is_mkldnn_bf16_supported() else {torch.float32}
    packs = model.config.model_type in _CAN_BE_PACKED
    for layer in model.modules():
        if type(layer) in (torch.nn.Linear, Conv1D) and layer.weight.dtype in dtypes:
            if packs:
                weight = layer.weight.detach().T.contiguous() if type(layer) is Conv1D else layer.weight.detach()
                packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
                layer.weight = torch.nn.Parameter(packed, requires_grad=False)
            if packs or type(layer) is torch.nn.Linear:
                layer.out_features, layer.in_features = layer.weight.shape
                layer.__class__ = _OneDnnLinear


class _OneDnnLinear(torch.nn.Linear):
    """oneDNN multiplies faster than torch's default library, most of all if the weights are packed in its layout."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or not input.numel():
            return functional.linear(input, self.weight.to_dense(), self.bias)
        output: torch.Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return output


@torch.inference_mode()
def operations_a_second(device: str, rows: int | None = None) -> float:
    """A device's speed in the linear layers that are most of a model's work, with the kernels that a run would use.

    `rows` are the tokens that go through at once, by default a full batch. With few, it mostly waits for its memory.
    """
    full, width, count = (128, 1024, 48) if device == "cpu" else (8192, 2048, 8)  # too many weights for its caches
    rows = rows or full
    dtype, times = torch.float16 if device.startswith("cuda") else torch.float32, []
    layers = [torch.nn.Linear(width, width, device=device, dtype=dtype) for _ in range(count)]
    model: Any = torch.nn.Sequential(*layers)
    model.device, model.config = torch.device(device), SimpleNamespace(model_type="gpt2")
    use_onednn(model)
    for _ in range(15):
        began = time.perf_counter()
        model(torch.ones(rows, width, device=device, dtype=dtype))[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * rows * width**2 * count / statistics.median(times)
