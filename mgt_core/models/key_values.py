"""What a causal model remembers while it writes, kept so that it grows in place and can lose rows."""

from typing import Any

import torch
import transformers
from torch.nn import functional


class _RoomyLayer(transformers.DynamicLayer):
    """Keys and values with room for those to come. The library's own layer copies them all for every token."""

    def __init__(self, layer: Any, room: int) -> None:
        vars(self).update(vars(layer))
        self._stores = [functional.pad(states, (0, 0, 0, room)) for states in (layer.keys, layer.values)]
        self._show(self.get_seq_length())

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        start = self.get_seq_length()
        end = start + key_states.shape[-2]
        for store, states in zip(self._stores, (key_states, value_states), strict=True):
            store[..., start:end, :] = states
        self._show(end)
        return self.keys, self.values

    def batch_select_indices(self, indices: Any) -> None:
        self._stores = [store[indices] for store in self._stores]
        self._show(self.get_seq_length())

    def _show(self, length: int) -> None:
        self.keys, self.values = (store[..., :length, :] for store in self._stores)


class KeyValues:
    """`cache` stays None for a model that remembers in any other way, which the library then handles alone."""

    def __init__(self, room: int) -> None:
        self.cache: Any = None
        self._room = room

    def adopt(self, module: Any, arguments: Any, output: Any) -> None:
        """A forward hook for the model."""
        cache: Any = getattr(output, "cache", None)
        if self.cache is not None or type(cache) is not transformers.DynamicCache:
            return
        if cache.layers and all(
            type(each) is transformers.DynamicLayer and each.get_seq_length() for each in cache.layers
        ):
            for index, layer in enumerate(cache.layers):
                cache.layers[index] = _RoomyLayer(layer, self._room)
            self.cache = cache

    def select(self, rows: list[int]) -> None:
        if self.cache is not None:
            self.cache.batch_select_indices(rows)
