"""What encoders give: a class for a text or for each token, words for a gap, a vector, and a text's likelihood."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import regex
import torch

from mgt_core.contracts import Gaps, InputError, Monitor, Score
from mgt_core.contracts.events import NOT_FINITE
from mgt_core.engine.cache import Entry
from mgt_core.models.batching import attempts, batches, pad, within_memory
from mgt_core.models.costs import Work
from mgt_core.models.devices import Stopwatch, WorkingMemory
from mgt_core.models.loading import Loaded, quietly
from mgt_core.models.runtime import Runtime

Margins = Callable[[Sequence[int], Sequence[Sequence[int]]], torch.Tensor]
"""From the indices of a batch's texts, and their tokens, to a raw value for each."""
_Offsets = tuple[int, int]

# Sentence encoders are trained on short passages, whatever their context.
_EMBEDDED_TOKENS = 256
_DECIMALS = 6
_TEXTS_AT_ONCE = 64
_OUTSIDE = "O"
# Scripts without spaces are tagged character by character.
_INSIDE_A_WORD = regex.compile(r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]{2}", regex.V1)
_IGNORED = -100
_REDUCE_ROWS = 32
# Unlike a causal pass, a reconstruction holds a batch's logits whole.
_RECONSTRUCTED_ROWS = 8


def encode(loaded: Loaded, texts: Sequence[str], max_tokens: int) -> list[list[int]]:
    """The token ids of the start of each text, as far as the setting and the model allow."""
    return loaded.encode(texts, truncation=True, max_length=min(max_tokens, loaded.context))


def run(loaded: Loaded, rows: Sequence[Sequence[int]], **options: Any) -> tuple[Any, torch.Tensor]:
    """The model's output for rows that are padded to the longest, and their mask."""
    ids, mask = pad(rows, getattr(loaded.config, "pad_token_id", None) or 0, loaded.device)
    with quietly():  # Longformer reports its own padding
        return loaded.model(input_ids=ids, attention_mask=mask, **options), mask


def head_margins(loaded: Loaded, machine: Sequence[int]) -> Margins:
    """The log-odds of the machine classes. Unlike a probability they do not saturate, so high scores do not tie."""
    others = [index for index in range(loaded.config.num_labels) if index not in machine]
    if max(machine) >= loaded.config.num_labels:
        raise InputError(f"{loaded.info.source} has no class {max(machine)}: choose another model.")

    def margins(indices: Sequence[int], rows: Sequence[Sequence[int]]) -> torch.Tensor:
        logits: torch.Tensor = run(loaded, rows)[0].logits.float()
        return logits[:, list(machine)].logsumexp(1) - (logits[:, others].logsumexp(1) if others else 0)

    return margins


def classify(
    loaded: Loaded, texts: Sequence[str], max_tokens: int, margins: Margins, batch_size: int | None, monitor: Monitor
) -> Iterator[tuple[Score, int]]:
    """Each text's score and the number of tokens read."""
    rows = encode(loaded, texts, max_tokens)
    values = torch.empty(len(rows))
    size = 1 if loaded.info.quantization == "8bit" else batch_size  # see `Loaded.mixes_texts`
    for attempt in attempts(batches(list(map(len, rows)), loaded.device, size), [loaded], monitor):
        with attempt as batch, torch.no_grad():
            values[batch] = margins(batch, [rows[index] for index in batch]).float().cpu()
    for value, row, whole in zip(values.tolist(), rows, loaded.encode(texts), strict=True):
        finite = math.isfinite(value)
        yield Score(value, value, share_read=len(row) / len(whole)) if finite else Score(refused=NOT_FINITE), len(row)


def token_scores(name: str, texts: Sequence[str], runtime: Runtime, overlap: float = 0.5) -> Iterator[dict[int, Entry]]:
    """Entries by index, each with the fields of `TokenScores`. Windows share `overlap` of their tokens."""
    [loaded] = runtime.load([name], "tagger")
    classes = [loaded.config.id2label[number] for number in range(loaded.config.num_labels)]
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        chunk, entries = texts[first : first + _TEXTS_AT_ONCE], {}
        with WorkingMemory([loaded]) as memory:
            watch = Stopwatch([loaded.device])
            offsets = [_without_spaces(text, loaded.spans(text, add_special_tokens=False)) for text in chunk]
            logits = _token_logits(loaded, chunk, overlap, runtime)
            per_token = watch.lap() / max(1, sum(map(len, logits)))
        for index, rows in enumerate(logits):
            value = {"offsets": offsets[index], "logits": rows.tolist(), "classes": classes}
            work = Work(per_token * len(rows), memory.of([loaded]))
            entries[first + index] = Entry(value if rows.isfinite().all() else NOT_FINITE, work)
        yield entries
        if len(texts) > _TEXTS_AT_ONCE:
            runtime.monitor.progress("Classifying tokens", first + len(chunk), len(texts))


def _token_logits(loaded: Loaded, texts: Sequence[str], overlap: float, runtime: Runtime) -> list[torch.Tensor]:
    """For each text, a row for each token, from the first window in which it lies farthest from both ends."""
    before, after = _special_tokens(loaded)
    room = loaded.context - len(before) - len(after)
    stride = int(room * overlap)
    options = {"truncation": True, "max_length": loaded.context, "stride": stride, "return_overflowing_tokens": True}
    windows = loaded.tokenize(texts, **options)
    rows, owners = windows["input_ids"], windows["overflow_to_sample_mapping"]
    output: dict[int, torch.Tensor] = defaultdict(lambda: torch.empty(0, loaded.config.num_labels))
    for attempt in attempts(_batches(rows, owners, loaded, runtime), [loaded], runtime.monitor):
        with attempt as batch, torch.inference_mode():
            output.update(zip(batch, run(loaded, [rows[n] for n in batch])[0].logits.float().cpu(), strict=True))
    by_text = defaultdict(list)
    for n, (owner, row) in enumerate(zip(owners, rows, strict=True)):
        by_text[owner].append(output[n][len(before) : len(row) - len(after)])
    return [_most_central(of_text, room - stride) for of_text in by_text.values()]


def _most_central(windows: Sequence[torch.Tensor], step: int) -> torch.Tensor:
    """Merge the logits of windows that begin `step` tokens apart."""
    merged = torch.empty((len(windows) - 1) * step + len(windows[-1]), windows[0].shape[1])
    most_context = torch.full([len(merged)], -1)
    for number, logits in enumerate(windows):
        inside = torch.arange(len(logits))
        tokens, context = number * step + inside, torch.minimum(inside, inside.flip(0))
        better = context > most_context[tokens]
        merged[tokens[better]], most_context[tokens[better]] = logits[better], context[better]
    return merged


def entities(name: str, texts: Sequence[str], runtime: Runtime) -> Iterator[dict[int, Entry]]:
    """Entries by index: where each named entity of the text lies."""
    if _OUTSIDE not in runtime.vocabulary(name).config.id2label.values():
        raise InputError(
            f"{name} is no named-entity tagger, as it has no label O. Choose one like dslim/bert-base-NER."
        )
    # Trained detectors learnt from the entities of windows that do not overlap.
    for entries in token_scores(name, texts, runtime, overlap=0):
        for index, entry in entries.items():
            if (scores := entry.value) == NOT_FINITE:
                raise InputError(f"The output of {name} is not a finite number: pass --dtype float32.")
            tags = [scores["classes"][row.index(max(row))] for row in scores["logits"]]
            entries[index] = Entry(join(texts[index], scores["offsets"], tags), entry.work)
        yield entries


def join(text: str, offsets: Sequence[_Offsets], tags: Sequence[str]) -> list[_Offsets]:
    """From tokens tagged as B-PER, I-PER or O to entities. A word takes the tag of its first token."""
    joined: list[_Offsets] = []
    kind = _OUTSIDE
    for (start, end), tag in zip(_without_spaces(text, offsets), tags, strict=True):
        if start == end:
            continue
        if start and _INSIDE_A_WORD.match(text, start - 1):
            goes_on = True
        else:
            goes_on = tag.startswith(("I-", "E-", "L-")) and tag[2:] == kind
            kind = tag.partition("-")[2] or tag
        if kind != _OUTSIDE:
            joined.append((joined.pop()[0] if goes_on else start, end))
    return joined


def unmask(name: str, texts: Sequence[Gaps], top: int, runtime: Runtime) -> Iterator[dict[int, Entry]]:
    """Entries by index: the whole words among the `top` tokens for the text's gap, with their probabilities."""
    mask_id = runtime.vocabulary(name).tokenizer.mask_token_id
    if mask_id is None:
        raise InputError(f"{name} has no mask token: choose a masked model, such as distilbert/distilroberta-base.")
    [loaded] = runtime.load([name], "masked")
    (before, after), rows, positions = _special_tokens(loaded), [], []
    room = (loaded.context - len(before) - len(after) - 1) // 2
    for text in texts:
        # The space before a word belongs to its token.
        left, right = loaded.encode([text.parts[0].rstrip(" "), text.parts[1]], add_special_tokens=False)
        positions.append(len(start := before + left[-room:]))
        rows.append([*start, mask_id, *right[:room], *after])

    @functools.cache
    def whole_word(token: int) -> str | None:
        word = loaded.decode([token]).strip()
        forms = loaded.encode([f" {word}"], add_special_tokens=False)
        return word if word.isalpha() and [token] in forms else None

    @torch.inference_mode()
    def read(batch: Sequence[int]) -> dict[int, Entry]:
        watch, gaps = Stopwatch([loaded.device]), (list(range(len(batch))), [positions[index] for index in batch])
        # The output layer is as costly as the rest of a small model, and only the gaps need it.
        with loaded.model.get_output_embeddings().register_forward_pre_hook(lambda layer, given: given[0][gaps]):
            logits = run(loaded, [rows[index] for index in batch])[0].logits
        best = (logits if logits.dim() == 2 else logits[gaps]).float().softmax(1).topk(min(top, logits.shape[-1]))
        work, entries = Work(watch.lap() / len(batch)), {}
        for index, chances, tokens in zip(batch, best.values, best.indices.tolist(), strict=True):
            words = {word: p for token, p in zip(tokens, chances.tolist(), strict=True) if (word := whole_word(token))}
            entries[index] = Entry(words if chances.isfinite().all() else NOT_FINITE, work)
        return entries

    planned = _batches(rows, [text.origin for text in texts], loaded, runtime)
    return (entries for _, entries in within_memory(planned, read, [loaded], runtime.monitor))


def embed(name: str, texts: Sequence[str], runtime: Runtime) -> Iterator[dict[int, Entry]]:
    """Entries by index: the text's vector. A long text is read in even windows, and every token weighs the same."""
    if runtime.vocabulary(name).config.is_encoder_decoder:
        raise InputError(f"{name} is no sentence encoder: choose one such as sentence-transformers/all-MiniLM-L6-v2.")
    [loaded] = runtime.load([name], "encoder")
    (before, after), rows, owners = _special_tokens(loaded), [], []
    room = min(loaded.context, _EMBEDDED_TOKENS) - len(before) - len(after)
    for index, ids in enumerate(loaded.encode(texts, add_special_tokens=False)):
        count = math.ceil(len(ids) / room)
        rows += [before + ids[n * len(ids) // count : (n + 1) * len(ids) // count] + after for n in range(count)]
        owners += [index for _ in range(count)]

    @torch.inference_mode()
    def read(batch: Sequence[int]) -> Any:
        output, mask = run(loaded, [rows[index] for index in batch])
        return (output[0].float() * mask[..., None]).sum(1).cpu()

    watch, sums = Stopwatch([loaded.device]), dict[int, Any]()
    for batch, totals in within_memory(_batches(rows, owners, loaded, runtime), read, [loaded], runtime.monitor):
        for row, total in zip(batch, totals, strict=True):
            sums[owners[row]] = sums.get(owners[row], 0) + total.double()
    work = Work(watch.lap() / len(texts))
    entries = dict.fromkeys(range(len(texts)), Entry("the encoder finds no token in the text", work))
    for index, total in sums.items():
        vector = (total / total.norm()).round(decimals=_DECIMALS)
        entries[index] = Entry(vector.tolist() if vector.isfinite().all() else NOT_FINITE, work)
    yield entries


def reconstruct(name: str, pairs: Sequence[tuple[str, str]], runtime: Runtime) -> Iterator[dict[int, Entry]]:
    """Entries by index: the target's total log-probability and its tokens, the start and end tokens included."""
    [loaded] = runtime.load([name], "seq2seq")
    sources, targets = (loaded.encode(texts) for texts in zip(*pairs, strict=True))
    lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
    fitting = [index for index, length in enumerate(lengths) if length <= loaded.context]
    yield dict.fromkeys({*range(len(pairs))} - {*fitting}, Entry("the text overfills the model's context", Work()))

    @torch.inference_mode()
    def read(batch: Sequence[int]) -> tuple[list[float], float]:
        watch = Stopwatch([loaded.device])
        labels, _ = pad([targets[index] for index in batch], _IGNORED, loaded.device)
        shifted = [[loaded.config.decoder_start_token_id, *targets[index][:-1]] for index in batch]
        inputs, _ = pad(shifted, loaded.config.pad_token_id, loaded.device)
        output, _ = run(loaded, [sources[index] for index in batch], decoder_input_ids=inputs, use_cache=False)
        totals = [
            -sum(
                torch.nn.functional.cross_entropy(part.float(), wanted, ignore_index=_IGNORED, reduction="sum")
                for part, wanted in zip(row.split(_REDUCE_ROWS), label.split(_REDUCE_ROWS), strict=True)
            )
            for row, label in zip(output.logits, labels, strict=True)
        ]
        return [float(total) for total in totals], watch.lap() / len(batch)

    size = (runtime.batch_size or _RECONSTRUCTED_ROWS) if loaded.mixes_texts else 1
    planned = [[fitting[n] for n in batch] for batch in batches([lengths[n] for n in fitting], loaded.device, size)]
    with WorkingMemory([loaded]) as memory:
        done = list(within_memory(planned, read, [loaded], runtime.monitor))
    for batch, (totals, seconds) in done:
        work = Work(seconds, memory.of([loaded]))
        yield {
            index: Entry([total, len(targets[index])] if math.isfinite(total) else NOT_FINITE, work)
            for index, total in zip(batch, totals, strict=True)
        }


def _without_spaces(text: str, offsets: Sequence[_Offsets]) -> list[_Offsets]:
    return [(end - len(text[start:end].lstrip()), end) for start, end in offsets]


def _special_tokens(loaded: Loaded) -> tuple[list[int], list[int]]:
    """The tokens that the model expects before and after a text."""
    [whole], [bare] = loaded.encode(["a"]), loaded.encode(["a"], add_special_tokens=False)
    start = whole.index(bare[0])
    return whole[:start], whole[start + len(bare) :]


def _batches(rows: Sequence[list[int]], owners: Sequence[object], loaded: Loaded, runtime: Runtime) -> list[list[int]]:
    """The indices of the rows with tokens. Unless the model mixes texts, only the rows of one owner share a batch."""
    groups = defaultdict(list)
    for index, owner in enumerate(owners):
        if rows[index]:
            groups[None if loaded.mixes_texts else owner].append(index)
    size = runtime.batch_size if loaded.mixes_texts else None
    return [
        [group[place] for place in batch]
        for group in groups.values()
        for batch in batches([len(rows[index]) for index in group], loaded.device, size)
    ]
