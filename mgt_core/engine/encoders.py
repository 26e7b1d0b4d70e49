"""What encoders give: a class for a text, words for a gap, a vector, named entities, and a text's likelihood."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import regex
import torch

from mgt_core.contracts import Gaps, InputError, Monitor, Score
from mgt_core.contracts.errors import NOT_FINITE
from mgt_core.engine.cache import Entry
from mgt_core.models.batching import batches, pad, within_memory
from mgt_core.models.costs import Work
from mgt_core.models.devices import Stopwatch, WorkingMemory
from mgt_core.models.loading import Loaded, quietly
from mgt_core.models.runtime import Runtime

Margins = Callable[[Sequence[int], Sequence[Sequence[int]]], torch.Tensor]
"""From the places of a batch's texts, and their tokens, to a raw value for each."""

# Sentence encoders are trained on short passages, whatever their context.
_WINDOW_TOKENS = 256
_DECIMALS = 6
Span = tuple[int, int]
_OUTSIDE = "O"
_TEXTS_AT_ONCE = 64
# Scripts without spaces are tagged character by character.
_INSIDE_A_WORD = regex.compile(r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]{2}", regex.V1)
_IGNORED = -100
_REDUCE_ROWS = 32
# Unlike a causal pass, this one holds a batch's logits whole.
_MIXED_ROWS = 8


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


def entities(name: str, texts: Sequence[str], runtime: Runtime) -> Iterator[dict[int, Entry]]:
    if _OUTSIDE not in runtime.vocabulary(name).config.id2label.values():
        raise InputError(
            f"{name} is no named-entity tagger, as it has no label O. Choose one like dslim/bert-base-NER."
        )
    [loaded] = runtime.load([name], "tagger")
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        own, watch = texts[first : first + _TEXTS_AT_ONCE], Stopwatch([loaded.device])
        tags = _tags(loaded, own, runtime)
        work = Work(watch.lap() / len(own), {loaded.device: {loaded.info.revision: loaded.bytes}})
        yield {
            first + index: Entry(join(text, loaded.spans(text, add_special_tokens=False), tags[index]), work)
            for index, text in enumerate(own)
        }
        if len(texts) > _TEXTS_AT_ONCE:
            runtime.monitor.progress("Finding named entities", first + len(own), len(texts))


def _tags(loaded: Loaded, texts: Sequence[str], runtime: Runtime) -> dict[int, list[str]]:
    """Each token's label. A text beyond the tagger's context is read in windows."""
    before, after = frame(loaded)
    room = loaded.context - len(before) - len(after)
    tokens = loaded.encode(texts, add_special_tokens=False)
    windows = [(index, ids[n : n + room]) for index, ids in enumerate(tokens) for n in range(0, len(ids), room)]
    rows = [before + ids + after for _, ids in windows]

    @torch.inference_mode()
    def run(batch: Sequence[int]) -> list[list[int]]:
        ids, mask = pad([rows[index] for index in batch], loaded.tokenizer.pad_token_id or 0, loaded.device)
        logits = loaded.model(input_ids=ids, attention_mask=mask).logits
        if not logits[mask.bool()].isfinite().all():
            raise InputError(f"The output of {loaded.info.source} is not a finite number: pass --dtype float32.")
        return list(logits.argmax(2)[:, len(before) :].tolist())

    planned = planned_batches(rows, [index for index, _ in windows], loaded, runtime)
    found: dict[int, list[int]] = {}
    for batch, classes in within_memory(planned, run, [loaded], runtime.monitor):
        found |= dict(zip(batch, classes, strict=True))
    tags: dict[int, list[str]] = defaultdict(list)
    for row, (index, ids) in enumerate(windows):
        tags[index] += [loaded.config.id2label[number] for number in found[row][: len(ids)]]
    return tags


def join(text: str, spans: Sequence[Span], tags: Sequence[str]) -> list[Span]:
    """From tokens tagged as B-PER, I-PER or O to entities. A word takes the tag of its first token."""
    found: list[Span] = []
    kind = _OUTSIDE
    for (start, end), tag in zip(spans, tags, strict=True):
        start = end - len(text[start:end].lstrip())
        if start == end:
            continue
        if start and _INSIDE_A_WORD.match(text, start - 1):
            goes_on = True
        else:
            goes_on = tag.startswith(("I-", "E-", "L-")) and tag[2:] == kind
            kind = tag.partition("-")[2] or tag
        if kind != _OUTSIDE:
            found.append((found.pop()[0] if goes_on else start, end))
    return found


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
