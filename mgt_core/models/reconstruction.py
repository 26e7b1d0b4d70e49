"""How likely an encoder-decoder finds one text when it is given another."""

import math
from collections.abc import Iterator, Sequence

import torch

from mgt_core.contracts.errors import NOT_FINITE
from mgt_core.models.batching import batches, pad, within_memory
from mgt_core.models.costs import Work
from mgt_core.models.devices import Stopwatch, WorkingMemory
from mgt_core.models.memo import Entry
from mgt_core.models.runtime import Runtime

_IGNORED = -100
_REDUCE_ROWS = 32
# Unlike a causal pass, this one holds a batch's logits whole.
_MIXED_ROWS = 8


def reconstruct(name: str, pairs: Sequence[tuple[str, str]], runtime: Runtime) -> Iterator[dict[int, Entry]]:
    """Entries by index: the target's total log-probability and its tokens, the start and end tokens included."""
    [loaded] = runtime.load([name], "seq2seq")
    sources, targets = (loaded.encode(texts) for texts in zip(*pairs, strict=True))
    lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
    fitting = [index for index, length in enumerate(lengths) if length <= loaded.context]
    yield {
        n: Entry("the text overfills the model's context", Work())
        for n, size in enumerate(lengths)
        if size > loaded.context
    }

    @torch.inference_mode()
    def run(batch: Sequence[int]) -> tuple[list[float], float]:
        watch = Stopwatch([loaded.device])
        ids, mask = pad([sources[index] for index in batch], loaded.config.pad_token_id, loaded.device)
        labels, _ = pad([targets[index] for index in batch], _IGNORED, loaded.device)
        shifted = labels.roll(1, 1).masked_fill(labels.roll(1, 1) == _IGNORED, loaded.config.pad_token_id)
        shifted[:, 0] = loaded.config.decoder_start_token_id
        logits = loaded.model(input_ids=ids, attention_mask=mask, decoder_input_ids=shifted, use_cache=False).logits
        totals = [
            -sum(
                torch.nn.functional.cross_entropy(part.float(), wanted, ignore_index=_IGNORED, reduction="sum")
                for part, wanted in zip(row.split(_REDUCE_ROWS), label.split(_REDUCE_ROWS), strict=True)
            )
            for row, label in zip(logits, labels, strict=True)
        ]
        return [float(total) for total in totals], watch.lap() / len(batch)

    size = (runtime.batch_size or _MIXED_ROWS) if loaded.mixes_texts else 1
    planned = [[fitting[n] for n in batch] for batch in batches([lengths[n] for n in fitting], loaded.device, size)]
    with WorkingMemory([loaded]) as memory:
        done = list(within_memory(planned, run, [loaded], runtime.monitor))
    yield {
        index: Entry(
            [total, len(targets[index])] if math.isfinite(total) else NOT_FINITE,
            Work(seconds, memory.of([loaded])),
        )
        for batch, (totals, seconds) in done
        for index, total in zip(batch, totals, strict=True)
    }
