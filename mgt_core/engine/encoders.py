"""What encoders give: a class for a text or for each token, words for a gap, vectors, and a text's likelihood."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import regex
import torch
from torch.nn import functional

from mgt_core.contracts import Gaps, HiddenStates, InputError, Refusal, Score
from mgt_core.contracts.events import NOT_FINITE
from mgt_core.engine.cache import Entry
from mgt_core.models.batching import Measurement, attempts, batches, pad
from mgt_core.models.costs import Work
from mgt_core.models.loading import LoadedModel, quietly
from mgt_core.models.runtime import Runtime

Margins = Callable[[Sequence[int], Sequence[Sequence[int]]], torch.Tensor]
"""From the indices of a batch's texts, and their tokens, to a raw value for each."""
_Offsets = tuple[int, int]

# Sentence encoders are trained on short passages, whatever their context.
_EMBEDDED_TOKENS = 256
_DECIMALS = 6
_OUTSIDE = "O"
# Scripts without spaces are tagged character by character.
_INSIDE_A_WORD = regex.compile(r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]{2}", regex.V1)
_IGNORED = -100
_REDUCE_ROWS = 32
# Unlike a causal pass, a reconstruction holds a batch's logits whole.
_RECONSTRUCTED_ROWS = 8


class Encoder:
    """A loaded model and its tokenizer. It reads the first `max_tokens` tokens of a text, or as many as it can."""

    def __init__(self, loaded: LoadedModel, max_tokens: int) -> None:
        self.loaded, self.max_tokens = loaded, min(max_tokens, loaded.context)
        self.model, self.tokenizer, self.device = loaded.model, loaded.tokenizer, loaded.device

    def encode(self, text: str) -> list[int]:
        """The ids of the tokens that it reads, control tokens included."""
        return self.loaded.encode([text], truncation=True, max_length=self.max_tokens)[0]

    def decode(self, ids: Sequence[int]) -> str:
        """The text of these tokens, without control tokens."""
        return self.loaded.decode(ids)

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """Where each token of `encode` starts and ends, without the space before it. A control token is empty."""
        return _without_spaces(text, self.loaded.spans(text, truncation=True, max_length=self.max_tokens))

    def part_read(self, text: str) -> str:
        """The text up to the end of the last token that it reads."""
        return text[: max((end for _, end in self.offsets(text)), default=0)]

    def run(self, rows: Sequence[Sequence[int]], **options: Any) -> tuple[Any, torch.Tensor]:
        """The model's output for rows of token ids, which are padded to the longest, and their attention mask."""
        return _run(self.loaded, rows, **options)


def head_margins(encoder: Encoder, machine: Sequence[int]) -> Margins:
    """The log-odds of the machine classes. Unlike a probability they do not saturate, so high scores do not tie."""
    config = encoder.model.config
    others = [index for index in range(config.num_labels) if index not in machine]
    if max(machine) >= config.num_labels:
        raise InputError(f"{config.name_or_path} has no class {max(machine)}: choose another model.")

    def margins(indices: Sequence[int], rows: Sequence[Sequence[int]]) -> torch.Tensor:
        logits: torch.Tensor = encoder.run(rows)[0].logits.float()
        return logits[:, list(machine)].logsumexp(1) - (logits[:, others].logsumexp(1) if others else 0)

    return margins


def head_logits(encoder: Encoder) -> Margins:
    """A vector of raw values for each text: the logits of all classes."""
    return lambda indices, rows: encoder.run(rows)[0].logits


def classify(
    loaded: LoadedModel, texts: Sequence[str], max_tokens: int, prepare: Callable[[Encoder], Margins], runtime: Runtime
) -> Iterator[tuple[Score, Work]]:
    """Each text's score, and what it cost. `prepare` is not timed, as it may load layers."""
    encoder = Encoder(loaded, max_tokens)
    margins, rows = prepare(encoder), loaded.encode(texts, truncation=True, max_length=encoder.max_tokens)
    size = 1 if loaded.info.quantization == "8bit" else runtime.batch_size  # see `LoadedModel.mixes_texts`
    planned, total = batches(list(map(len, rows)), [loaded], size), sum(map(len, rows))
    values, cost = _read_all(planned, lambda batch: margins(batch, [rows[n] for n in batch]), loaded, runtime)
    for index, (row, whole) in enumerate(zip(rows, loaded.encode(texts), strict=True)):
        value, share = values[index].tolist(), len(row) / len(whole)
        if not values[index].isfinite().all():
            score = Score(refused=NOT_FINITE)
        elif isinstance(value, list):
            score = Score(raw=tuple(value), share_read=share)
        else:
            score = Score(value, value, share_read=share)
        yield score, cost.share(len(row), total)


def token_scores(
    name: str, texts: Sequence[str], runtime: Runtime, window: int | None = None, overlap: float = 0.5
) -> list[Entry]:
    """The fields of each text's `TokenScores`. Windows share `overlap` of their tokens."""
    [loaded] = runtime.load([name], "tagger")
    classes = [loaded.config.id2label[number] for number in range(loaded.config.num_labels)]
    before, after = _special_tokens(loaded)
    size = min(window or loaded.context, loaded.context)
    room = size - len(before) - len(after)
    stride = int(room * overlap)
    options = {"truncation": True, "max_length": size, "stride": stride, "return_overflowing_tokens": True}
    windows = loaded.tokenize(texts, **options)
    rows, owners = windows["input_ids"], windows["overflow_to_sample_mapping"]
    planned, total = _batches(rows, owners, loaded, runtime), sum(map(len, rows))
    output, cost = _read_all(planned, lambda batch: _run(loaded, [rows[n] for n in batch])[0].logits, loaded, runtime)
    windows_of, entries = defaultdict(list), []
    for n, (owner, row) in enumerate(zip(owners, rows, strict=True)):
        windows_of[owner].append(output.get(n, torch.empty(0, len(classes)))[len(before) : len(row) - len(after)])
    for index, text in enumerate(texts):
        logits = _most_central(windows_of[index], room - stride)
        offsets = _without_spaces(text, loaded.spans(text, add_special_tokens=False))
        value = {"offsets": offsets, "logits": logits.tolist(), "classes": classes}
        tokens = sum(len(before) + len(window) + len(after) for window in windows_of[index])
        entries.append(Entry(value if logits.isfinite().all() else NOT_FINITE, cost.share(tokens, total)))
    return entries


def _most_central(windows: Sequence[torch.Tensor], step: int) -> torch.Tensor:
    """Merge windows that begin `step` tokens apart. A token counts in the first in which it is farthest from an end."""
    merged = torch.empty((len(windows) - 1) * step + len(windows[-1]), windows[0].shape[1])
    most_context = torch.full([len(merged)], -1)
    for number, logits in enumerate(windows):
        inside = torch.arange(len(logits))
        tokens, context = number * step + inside, torch.minimum(inside, inside.flip(0))
        better = context > most_context[tokens]
        merged[tokens[better]], most_context[tokens[better]] = logits[better], context[better]
    return merged


def entities(name: str, texts: Sequence[str], runtime: Runtime) -> list[Entry]:
    """Where the named entities of each text lie."""
    if _OUTSIDE not in runtime.load_tokenizer(name).config.id2label.values():
        raise InputError(
            f"{name} is no named-entity tagger, as it has no label O. Choose one like dslim/bert-base-NER."
        )
    entries = []
    # Trained detectors learnt from the entities of windows that do not overlap.
    for text, entry in zip(texts, token_scores(name, texts, runtime, overlap=0), strict=True):
        if (scores := entry.value) == NOT_FINITE:
            raise InputError(f"The output of {name} is not a finite number: pass --dtype float32.")
        tags = [scores["classes"][row.index(max(row))] for row in scores["logits"]]
        entries.append(Entry(join_entities(text, scores["offsets"], tags), entry.work))
    return entries


def join_entities(text: str, offsets: Sequence[_Offsets], tags: Sequence[str]) -> list[_Offsets]:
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


def unmask(name: str, texts: Sequence[Gaps], top: int, runtime: Runtime) -> list[Entry]:
    """The whole words among the `top` tokens for each text's gap, with their probabilities."""
    mask_id = runtime.load_tokenizer(name).tokenizer.mask_token_id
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

    def read(batch: Sequence[int]) -> torch.Tensor:
        """For each row, the probabilities of its likeliest tokens above their ids."""
        gaps = list(range(len(batch))), [positions[index] for index in batch]
        # The output layer is as costly as the rest of a small model, and only the gaps need it.
        with loaded.model.get_output_embeddings().register_forward_pre_hook(lambda layer, given: given[0][gaps]):
            logits = _run(loaded, [rows[index] for index in batch])[0].logits
        best = (logits if logits.dim() == 2 else logits[gaps]).float().softmax(1).topk(min(top, logits.shape[-1]))
        return torch.stack([best.values, best.indices.float()], 1)

    likeliest, cost = _read_all(_batches(rows, [text.origin for text in texts], loaded, runtime), read, loaded, runtime)
    entries = []
    for chances, tokens in (likeliest[index].tolist() for index in range(len(texts))):
        words = {word: p for token, p in zip(tokens, chances, strict=True) if (word := whole_word(int(token)))}
        entries.append(Entry(words if math.isfinite(sum(chances)) else NOT_FINITE, cost.share(1, len(texts))))
    return entries


def embed(name: str, texts: Sequence[str], runtime: Runtime) -> list[Entry]:
    """Each text's vector. A long text is read in even windows, and every token weighs the same."""
    if runtime.load_tokenizer(name).config.is_encoder_decoder:
        raise InputError(f"{name} is no sentence encoder: choose one such as sentence-transformers/all-MiniLM-L6-v2.")
    [loaded] = runtime.load([name], "encoder")
    (before, after), rows, owners = _special_tokens(loaded), [], []
    room = min(loaded.context, _EMBEDDED_TOKENS) - len(before) - len(after)
    for index, ids in enumerate(loaded.encode(texts, add_special_tokens=False)):
        count = math.ceil(len(ids) / room)
        rows += [before + ids[n * len(ids) // count : (n + 1) * len(ids) // count] + after for n in range(count)]
        owners += [index for _ in range(count)]

    def read(batch: Sequence[int]) -> Any:
        output, mask = _run(loaded, [rows[index] for index in batch])
        return (output[0].float() * mask[..., None]).sum(1)

    totals, cost = _read_all(_batches(rows, owners, loaded, runtime), read, loaded, runtime)
    work, sums = cost.share(1, len(texts)), dict[int, Any]()
    for row, total in totals.items():
        sums[owners[row]] = sums.get(owners[row], 0) + total.double()
    entries = [Entry("the encoder finds no token in the text", work) for _ in texts]
    for index, total in sums.items():
        vector = (total / total.norm()).round(decimals=_DECIMALS)
        entries[index] = Entry(vector.tolist() if vector.isfinite().all() else NOT_FINITE, work)
    return entries


def hidden_states(
    name: str, texts: Sequence[str], max_tokens: int, tail: float, runtime: Runtime
) -> list[tuple[HiddenStates | Refusal, Work]]:
    """Each text's mean states in a causal model, and what they cost."""
    [loaded] = runtime.load([name], "causal")
    whole = loaded.encode(texts)
    rows = [ids[: min(max_tokens, loaded.context)] if len(ids) > 1 else [] for ids in whole]

    def read(batch: Sequence[int]) -> torch.Tensor:
        # Padding goes on the right, where a causal model never looks.
        ids, _ = pad([rows[index] for index in batch], 0, loaded.device)
        layers = loaded.model.base_model(input_ids=ids, use_cache=False, output_hidden_states=True).hidden_states
        means = []
        for place, index in enumerate(batch):
            states = torch.stack([layer[place, : len(rows[index])] for layer in layers]).float()
            last = max(1, int(tail * len(rows[index])) - 1)
            means.append(torch.stack([states[:, 1:].mean(1), states[:, -last:].mean(1)]))
        return torch.stack(means)

    found, cost = _read_all(_batches(rows, range(len(rows)), loaded, runtime), read, loaded, runtime)
    results: list[tuple[HiddenStates | Refusal, Work]] = [(Refusal("too short: under two tokens"), Work())] * len(rows)
    total = sum(map(len, rows))
    for index, means in found.items():
        states = HiddenStates(means[0].numpy(), means[1].numpy(), len(rows[index]) / len(whole[index]))
        results[index] = states if means.isfinite().all() else Refusal(NOT_FINITE), cost.share(len(rows[index]), total)
    return results


def reconstruct(name: str, pairs: Sequence[tuple[str, str]], runtime: Runtime) -> list[Entry]:
    """Each target's total log-probability and its tokens, the start and end tokens included."""
    [loaded] = runtime.load([name], "seq2seq")
    sources, targets = (loaded.encode(texts) for texts in zip(*pairs, strict=True))
    lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
    fitting = [index for index, length in enumerate(lengths) if length <= loaded.context]

    def read(batch: Sequence[int]) -> torch.Tensor:
        labels, _ = pad([targets[index] for index in batch], _IGNORED, loaded.device)
        shifted = [[loaded.config.decoder_start_token_id, *targets[index][:-1]] for index in batch]
        inputs, _ = pad(shifted, loaded.config.pad_token_id, loaded.device)
        output, _ = _run(loaded, [sources[index] for index in batch], decoder_input_ids=inputs, use_cache=False)
        totals = torch.zeros(len(batch), device=loaded.device)
        for n, (row, label) in enumerate(zip(output.logits, labels, strict=True)):
            for part, wanted in zip(row.split(_REDUCE_ROWS), label.split(_REDUCE_ROWS), strict=True):
                totals[n] -= functional.cross_entropy(part.float(), wanted, ignore_index=_IGNORED, reduction="sum")
        return totals

    size = (runtime.batch_size or _RECONSTRUCTED_ROWS) if loaded.mixes_texts else 1
    planned = [[fitting[n] for n in batch] for batch in batches([lengths[n] for n in fitting], [loaded], size)]
    totals, cost = _read_all(planned, read, loaded, runtime)
    entries = [Entry("the text overfills the model's context", Work()) for _ in pairs]
    tokens = sum(lengths[index] for index in fitting)
    for index, total in totals.items():
        value = [float(total), len(targets[index])] if total.isfinite() else NOT_FINITE
        entries[index] = Entry(value, cost.share(lengths[index], tokens))
    return entries


def _run(loaded: LoadedModel, rows: Sequence[Sequence[int]], **options: Any) -> tuple[Any, torch.Tensor]:
    ids, mask = pad(rows, getattr(loaded.config, "pad_token_id", None) or 0, loaded.device)
    with quietly():  # Longformer reports its own padding
        return loaded.model(input_ids=ids, attention_mask=mask, **options), mask


def _read_all(
    planned: Iterable[list[int]], read: Callable[[Sequence[int]], torch.Tensor], loaded: LoadedModel, runtime: Runtime
) -> tuple[dict[int, torch.Tensor], Measurement]:
    """What `read` gives for each index of the planned batches, as float32 on the CPU, and what all of it cost."""
    outputs = []
    with Measurement([loaded]) as cost, torch.no_grad():
        for attempt in attempts(planned, [loaded], runtime.monitor):
            with attempt as batch:
                outputs.append((batch, read(batch).float()))
        # A copy waits for the device, so none is made until it has been given every batch.
        results = {index: row for batch, output in outputs for index, row in zip(batch, output.cpu(), strict=True)}
    return results, cost


def _without_spaces(text: str, offsets: Sequence[_Offsets]) -> list[_Offsets]:
    return [(end - len(text[start:end].lstrip()), end) for start, end in offsets]


def _special_tokens(loaded: LoadedModel) -> tuple[list[int], list[int]]:
    """The tokens that the model expects before and after a text."""
    [whole], [bare] = loaded.encode(["a"]), loaded.encode(["a"], add_special_tokens=False)
    start = whole.index(bare[0])
    return whole[:start], whole[start + len(bare) :]


def _batches(
    rows: Sequence[list[int]], owners: Sequence[object], loaded: LoadedModel, runtime: Runtime
) -> list[list[int]]:
    """The indices of the rows with tokens. Unless the model mixes texts, only the rows of one owner share a batch."""
    groups = defaultdict(list)
    for index, owner in enumerate(owners):
        if rows[index]:
            groups[None if loaded.mixes_texts else owner].append(index)
    size = runtime.batch_size if loaded.mixes_texts else None
    return [
        [group[place] for place in batch]
        for group in groups.values()
        for batch in batches([len(rows[index]) for index in group], [loaded], size)
    ]
