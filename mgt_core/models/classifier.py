"""Scoring with a two-class encoder."""

from collections.abc import Iterator, Sequence

import torch

from mgt_core.contracts import Monitor, Score
from mgt_core.models.batching import batches, pad, within_memory
from mgt_core.models.loading import Loaded


def encode(loaded: Loaded, texts: Sequence[str], max_tokens: int) -> list[list[int]]:
    """The start of each text, as far as the setting and the model allow."""
    return loaded.encode(texts, truncation=True, max_length=min(max_tokens, loaded.context))


def logits(loaded: Loaded, rows: Sequence[Sequence[int]]) -> torch.Tensor:
    ids, mask = pad(rows, loaded.model.config.pad_token_id, loaded.model.device)
    output: torch.Tensor = loaded.model(input_ids=ids, attention_mask=mask).logits
    return output.float()


def margins(loaded: Loaded, rows: Sequence[Sequence[int]], batch_size: int | None, monitor: Monitor) -> torch.Tensor:
    """Machine logit minus human logit. Unlike a probability it does not saturate, so high scores do not tie."""

    @torch.no_grad()
    def run(batch: Sequence[int]) -> torch.Tensor:
        output = logits(loaded, [rows[index] for index in batch])
        return (output[:, 1] - output[:, 0]).cpu()

    result = torch.empty(len(rows))
    size = 1 if loaded.info.quantization == "8bit" else batch_size  # see `Loaded.mixes_texts`
    for batch, values in within_memory(
        batches([len(row) for row in rows], loaded.device, size), run, [loaded], monitor
    ):
        result[batch] = values
    return result


def classify(
    loaded: Loaded, texts: Sequence[str], max_tokens: int, batch_size: int | None, monitor: Monitor
) -> Iterator[tuple[Score, int]]:
    """Each text's score and the number of tokens read."""
    rows = encode(loaded, texts, max_tokens)
    values = margins(loaded, rows, batch_size, monitor)
    for value, row, whole in zip(values, rows, loaded.encode(texts), strict=True):
        if value.isfinite():
            yield Score(value.item(), value.item(), share_read=len(row) / len(whole)), len(row)
        else:
            yield Score(refused="the model's output is not a finite number"), len(row)
