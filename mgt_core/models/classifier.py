"""Scoring with an encoder that reads the start of a text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from mgt_core.contracts import InputError, Monitor, Score
from mgt_core.contracts.errors import NOT_FINITE
from mgt_core.models.batching import batches, pad, within_memory
from mgt_core.models.loading import Loaded
from mgt_core.models.vocabulary import quietly

Margins = Callable[[Sequence[int], Sequence[Sequence[int]]], torch.Tensor]
"""From the places of a batch's texts, and their tokens, to a raw value for each."""


def encode(loaded: Loaded, texts: Sequence[str], max_tokens: int) -> list[list[int]]:
    """The start of each text, as far as the setting and the model allow."""
    return loaded.encode(texts, truncation=True, max_length=min(max_tokens, loaded.context))


def spans(loaded: Loaded, text: str, max_tokens: int) -> list[tuple[int, int]]:
    """Where each token of `encode` lies, without the space before it. That of a control token is empty."""
    found = loaded.spans(text, truncation=True, max_length=min(max_tokens, loaded.context))
    return [(end - len(text[start:end].lstrip()), end) for start, end in found]


def part_read(loaded: Loaded, text: str, max_tokens: int) -> str:
    return text[: max((end for _, end in spans(loaded, text, max_tokens)), default=0)]


def run(loaded: Loaded, rows: Sequence[Sequence[int]], **options: Any) -> tuple[Any, torch.Tensor]:
    """The model's output for rows that are padded to the longest, and their mask."""
    ids, mask = pad(rows, loaded.model.config.pad_token_id, loaded.device)
    with quietly():  # Longformer reports its own padding
        return loaded.model(input_ids=ids, attention_mask=mask, **options), mask


def head_margins(loaded: Loaded, machine: Sequence[int]) -> Margins:
    """The log-odds of the machine classes. Unlike a probability they do not saturate, so high scores do not tie."""
    others = [index for index in range(loaded.config.num_labels) if index not in machine]
    if max(machine) >= loaded.config.num_labels:
        raise InputError(f"{loaded.info.source} has no class {max(machine)}: choose another model.")

    def margins(places: Sequence[int], rows: Sequence[Sequence[int]]) -> torch.Tensor:
        logits: torch.Tensor = run(loaded, rows)[0].logits.float()
        return logits[:, list(machine)].logsumexp(1) - (logits[:, others].logsumexp(1) if others else 0)

    return margins


def classify(
    loaded: Loaded, texts: Sequence[str], max_tokens: int, margins: Margins, batch_size: int | None, monitor: Monitor
) -> Iterator[tuple[Score, int]]:
    """Each text's score and the number of tokens read."""
    rows = encode(loaded, texts, max_tokens)

    @torch.no_grad()
    def compute(batch: Sequence[int]) -> torch.Tensor:
        return margins(batch, [rows[index] for index in batch]).float().cpu()

    values = torch.empty(len(rows))
    size = 1 if loaded.info.quantization == "8bit" else batch_size  # see `Loaded.mixes_texts`
    planned = batches([len(row) for row in rows], loaded.device, size)
    for batch, found in within_memory(planned, compute, [loaded], monitor):
        values[batch] = found
    for value, row, whole in zip(values, rows, loaded.encode(texts), strict=True):
        if value.isfinite():
            yield Score(value.item(), value.item(), share_read=len(row) / len(whole)), len(row)
        else:
            yield Score(refused=NOT_FINITE), len(row)
