"""Faster ways to compute what a model computes anyway. None moves a number by more than rounding does.

`benchmarks/kernels.py` measures what each gains.
"""

import platform
from types import MethodType
from typing import Any

import torch
from torch.nn import functional
from transformers.activations import NewGELUActivation

_FEW_ROWS = 256


def fuse_activations(model: torch.nn.Module) -> None:
    """GPT-2 and GPT-Neo compute the tanh GELU in eight steps. torch has the same function as one kernel."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(module, name, torch.nn.GELU(approximate="tanh"))


def fuse_attention(model: torch.nn.Module) -> None:
    """transformers has no fused attention for GPT-Neo. This is for float32, and not for training."""
    for module in model.modules():
        if type(module).__name__ == "GPTNeoSelfAttention":
            module._attn = MethodType(_neo_attention, module)  # type: ignore[assignment]


def use_onednn(model: Any) -> None:
    """Speed up the linear layers of a float32 model on an x86 CPU. It must not be trained or saved afterwards."""
    if (
        model.device.type == "cpu"
        and platform.machine() in ("x86_64", "AMD64")
        and torch.backends.mkldnn.is_available()
    ):
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.__class__ = _FewRowsLinear


class _FewRowsLinear(torch.nn.Linear):
    """oneDNN multiplies a few rows by a large matrix up to twice as fast as torch's default library does.

    That is the shape of a slice of the output layer, and of every layer while a model writes.
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() or not 1 < input.numel() // self.in_features <= _FEW_ROWS:
            return super().forward(input)
        output: torch.Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return output


def _neo_attention(
    layer: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: torch.Tensor | None = None
) -> tuple[torch.Tensor, None]:
    """GPT-Neo's attention, which is unscaled and in every other layer local, in torch's fused kernel."""
    mask = layer.bias[:, :, key.size(-2) - query.size(-2) : key.size(-2), : key.size(-2)]
    if attention_mask is not None:
        mask = torch.where(mask, attention_mask, torch.finfo(query.dtype).min)
    return functional.scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=1.0), None
