"""Named entities, found by a token classifier."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import regex
import torch

from mgt_core.contracts import InputError
from mgt_core.models.batching import pad, within_memory
from mgt_core.models.costs import Work
from mgt_core.models.devices import Stopwatch
from mgt_core.models.encoders import frame, planned_batches
from mgt_core.models.loading import Loaded
from mgt_core.models.memo import Entry
from mgt_core.models.runtime import Runtime

Span = tuple[int, int]

_OUTSIDE = "O"
_TEXTS_AT_ONCE = 64
# Scripts without spaces are tagged character by character.
_INSIDE_A_WORD = regex.compile(r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]{2}", regex.V1)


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
