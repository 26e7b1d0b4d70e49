"""What models that read in both directions give: words for a gap, and a vector for a text."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from mgt_core.contracts import Gaps, InputError
from mgt_core.contracts.errors import NOT_FINITE
from mgt_core.models.batching import batches, pad, within_memory
from mgt_core.models.costs import Work
from mgt_core.models.devices import Stopwatch
from mgt_core.models.loading import Loaded
from mgt_core.models.memo import Entry
from mgt_core.models.runtime import Runtime

# Sentence encoders are trained on short passages, whatever their context.
_WINDOW_TOKENS = 256
_DECIMALS = 6


def planned_batches(
    rows: Sequence[list[int]], owners: Sequence[object], loaded: Loaded, runtime: Runtime
) -> list[list[int]]:
    groups = defaultdict(list)
    for index, owner in enumerate(owners):
        groups[None if loaded.mixes_texts else owner].append(index)
    size = runtime.batch_size if loaded.mixes_texts else None
    return [
        [group[place] for place in batch]
        for group in groups.values()
        for batch in batches([len(rows[index]) for index in group], loaded.device, size)
    ]


def frame(loaded: Loaded) -> tuple[list[int], list[int]]:
    """The control tokens that the model expects before and after a text."""
    [whole], [bare] = loaded.encode(["a"]), loaded.encode(["a"], add_special_tokens=False)
    start = whole.index(bare[0])
    return whole[:start], whole[start + len(bare) :]


def unmask(name: str, texts: Sequence[Gaps], top: int, runtime: Runtime) -> Iterator[dict[int, Entry]]:
    mask_id = runtime.vocabulary(name).tokenizer.mask_token_id
    if mask_id is None:
        raise InputError(f"{name} has no mask token: choose a masked model, such as distilbert/distilroberta-base.")
    [loaded] = runtime.load([name], "masked")
    (before, after), rows, places = frame(loaded), [], []
    room = (loaded.context - len(before) - len(after) - 1) // 2
    for text in texts:
        # The space before a word belongs to its token.
        left, right = loaded.encode([text.parts[0].rstrip(" "), text.parts[1]], add_special_tokens=False)
        places.append(len(start := before + left[-room:]))
        rows.append([*start, mask_id, *right[:room], *after])

    @functools.cache
    def whole_word(token: int) -> str | None:
        word = loaded.decode([token]).strip()
        forms = loaded.encode([f" {word}"], add_special_tokens=False)
        return word if word.isalpha() and [token] in forms else None

    @torch.inference_mode()
    def run(batch: Sequence[int]) -> dict[int, Entry]:
        watch, gaps = Stopwatch([loaded.device]), (list(range(len(batch))), [places[index] for index in batch])
        ids, mask = pad([rows[index] for index in batch], loaded.tokenizer.pad_token_id or 0, loaded.device)
        # The output layer is as costly as the rest of a small model, and only the gaps need it.
        with loaded.model.get_output_embeddings().register_forward_pre_hook(lambda layer, given: given[0][gaps]):
            logits = loaded.model(input_ids=ids, attention_mask=mask).logits
        found = (logits if logits.dim() == 2 else logits[gaps]).float().softmax(1).topk(min(top, logits.shape[-1]))
        work, entries = Work(watch.lap() / len(batch)), {}
        for index, chances, tokens in zip(batch, found.values, found.indices.tolist(), strict=True):
            words = {word: p for token, p in zip(tokens, chances.tolist(), strict=True) if (word := whole_word(token))}
            entries[index] = Entry(words if chances.isfinite().all() else NOT_FINITE, work)
        return entries

    planned = planned_batches(rows, [text.origin for text in texts], loaded, runtime)
    return (entries for _, entries in within_memory(planned, run, [loaded], runtime.monitor))


def embed(name: str, texts: Sequence[str], runtime: Runtime) -> dict[int, Entry]:
    """A long text is read in even windows, and every token weighs the same."""
    if runtime.vocabulary(name).config.is_encoder_decoder:
        raise InputError(f"{name} is no sentence encoder: choose one such as sentence-transformers/all-MiniLM-L6-v2.")
    [loaded] = runtime.load([name], "encoder")
    (before, after), rows, owners = frame(loaded), [], []
    room = min(loaded.context, _WINDOW_TOKENS) - len(before) - len(after)
    for index, ids in enumerate(loaded.encode(texts, add_special_tokens=False)):
        count = -(-len(ids) // room)
        rows += [before + ids[n * len(ids) // count : (n + 1) * len(ids) // count] + after for n in range(count)]
        owners += [index] * count

    @torch.inference_mode()
    def run(batch: Sequence[int]) -> torch.Tensor:
        ids, mask = pad([rows[index] for index in batch], loaded.tokenizer.pad_token_id or 0, loaded.device)
        states: torch.Tensor = loaded.model(input_ids=ids, attention_mask=mask)[0]
        return (states.float() * mask[..., None]).sum(1).cpu()

    watch, sums = Stopwatch([loaded.device]), dict[int, Any]()
    for batch, totals in within_memory(planned_batches(rows, owners, loaded, runtime), run, [loaded], runtime.monitor):
        for row, total in zip(batch, totals, strict=True):
            sums[owners[row]] = sums.get(owners[row], 0) + total.double()
    work = Work(watch.lap() / len(texts))
    entries = dict.fromkeys(range(len(texts)), Entry("the encoder finds no token in the text", work))
    for index, total in sums.items():
        vector = (total / total.norm()).round(decimals=_DECIMALS)
        entries[index] = Entry(vector.tolist() if vector.isfinite().all() else NOT_FINITE, work)
    return entries
