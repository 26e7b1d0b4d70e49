"""Writing texts with a local causal or sequence-to-sequence model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
import transformers

from mgt_core.contracts import Monitor
from mgt_core.models.batching import pad
from mgt_core.models.engine import LocalEngine
from mgt_core.models.loading import Loaded, generator_task, quietly
from mgt_core.models.writing import Deliver, Request, Sampling
from mgt_core.store.builds import Reply

BATCH_SIZE = 32
# A chat model finds its reply already begun with the opening, which leaves it no place for a preamble.
_BEGUN = "Write a passage of at least {words} words, in plain prose, that begins as follows.\n\n{opening}"
# The text runs past its target, so that there are sentence ends on both sides of it to choose from.
_SPARE_TOKENS = 24
_SPARE_SHARE = 0.1
_PREAMBLE_TOKENS = 24
# Sorting a whole vocabulary for each token would cost as much as the model does.
_LIKELIEST = 512
_PROGRESS_EVERY = 8


@dataclass(frozen=True)
class _Row:
    """What the model reads for a request, and how many tokens it must write and may write."""

    request: Request
    text: str
    ids: list[int]
    min_tokens: int
    max_tokens: int


class LocalWriter:
    free_rows = 8

    def __init__(self, name: str, engine: LocalEngine) -> None:
        self.name, self._engine = name, engine
        self.info = engine.resolve(name)
        self.identity: object = [self.info.revision, self.info.dtype]

    def write(self, requests: Sequence[Request], deliver: Deliver) -> None:
        monitor = self._engine.monitor
        [loaded] = self._engine.load([self.name], generator_task(self.info))
        follows = loaded.tokenizer.chat_template or loaded.model.config.is_encoder_decoder
        if not follows and not all(request.opening for request in requests):
            monitor.warn(f"{self.name} has no chat template, so it continues a prompt rather than following it.")
        rows = []
        for row in (_row(loaded, request) for request in requests):
            if row.max_tokens > 0:
                rows.append(row)
            else:
                deliver(row.request, Reply(prompt=row.text, refused="the prompt fills the generator's context"))
        for batch in _batches(rows, loaded, self._engine.batch_size or BATCH_SIZE):
            for row, text in zip(batch, _generate(loaded, batch, monitor), strict=True):
                settings = {"min_tokens": row.min_tokens, "max_tokens": row.max_tokens}
                deliver(row.request, Reply(prompt=row.text, text=text, settings=settings))


def _row(loaded: Loaded, request: Request) -> _Row:
    tokenizer, opening, seq2seq = loaded.tokenizer, request.opening, loaded.model.config.is_encoder_decoder
    if tokenizer.chat_template and not seq2seq:
        prompt = _BEGUN.format(words=2 * request.words, opening=opening) if opening else request.prompt.strip()
        frame = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        # Only the template's own control tokens may act as such, never those spelled out in the user's text.
        before, _, after = frame.rpartition(prompt)
        pieces = [(before, False), (prompt, True), (after, False), (opening, True)]
        ids = [
            token
            for piece, literal in pieces
            for token in loaded.encode([piece], add_special_tokens=False, split_special_tokens=literal)[0]
        ]
        text = frame + opening
    else:
        text = request.prompt if seq2seq else opening or request.prompt
        ids = loaded.encode([text])[0]
    target = len(loaded.encode([request.like])[0])
    wanted = int(target * (1 + _SPARE_SHARE)) + _SPARE_TOKENS + (0 if opening else _PREAMBLE_TOKENS)
    room = loaded.context - len(ids) if not seq2seq else loaded.context * (len(ids) <= loaded.context)
    # An answer that is forced past its end turns to filler, so only a continuation has a least length.
    return _Row(request, text, ids, int(target * (1 - _SPARE_SHARE)) if opening else 0, min(wanted, room))


def _batches(rows: Sequence[_Row], loaded: Loaded, size: int) -> list[list[_Row]]:
    """Rows with like targets, none of which is run past the model's last position."""
    batches: list[list[_Row]] = []
    for row in sorted(rows, key=lambda row: -row.max_tokens):
        last = batches[-1] if batches else []
        read = 0 if loaded.model.config.is_encoder_decoder else len(row.ids)
        if last and len(last) < size and read + last[0].max_tokens <= loaded.context:
            last.append(row)
        else:
            batches.append([row])
    return batches


class _RowSampler(transformers.LogitsProcessor):
    """Draws each row's token with that row's own settings and generator, so that batching cannot change a text."""

    def __init__(self, rows: Sequence[_Row], stops: list[int], penalise_prompt: bool, monitor: Monitor) -> None:
        self._rows, self._stops, self._monitor = rows, stops, monitor
        self._generators = [torch.Generator().manual_seed(row.request.seed) for row in rows]
        self._seen = [set(row.ids if penalise_prompt else ()) for row in rows]
        self._written = 0

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        self._monitor.check()
        if self._written % _PROGRESS_EVERY == 0:
            self._monitor.progress("Writing a batch, in tokens", self._written, self._rows[0].max_tokens)
        logits = scores.float().cpu()
        chosen = [self._draw(index, logits[index]) for index in range(len(self._rows))]
        self._written += 1
        places = torch.tensor(chosen, device=scores.device)[:, None]
        return cast(torch.FloatTensor, torch.full_like(scores, -torch.inf).scatter_(1, places, 0))

    def _draw(self, index: int, logits: torch.Tensor) -> int:
        row, seen = self._rows[index], self._seen[index]
        if self._written >= row.max_tokens and self._stops:
            return self._stops[0]
        if self._written < row.min_tokens:
            logits[self._stops] = -torch.inf
        token = draw(logits, row.request.sampling, seen, self._generators[index])
        seen.add(token)
        return token


def draw(logits: torch.Tensor, sampling: Sampling, seen: set[int], generator: torch.Generator) -> int:
    """One token, after the repetition penalty, temperature, top-k and top-p, in that order."""
    if sampling.repetition_penalty != 1 and seen:
        repeated, penalty = logits[places := list(seen)], sampling.repetition_penalty
        logits[places] = torch.where(repeated > 0, repeated / penalty, repeated * penalty)
    if sampling.temperature == 0:
        return int(logits.argmax())
    probabilities = (logits / sampling.temperature).softmax(0)
    weights, tokens = probabilities.topk(min(sampling.top_k or _LIKELIEST, len(logits)))
    if sampling.top_k:
        weights = weights / weights.sum()
    elif weights.sum() < sampling.top_p:
        weights, tokens = probabilities.sort(descending=True)
    total = weights.cumsum(0)
    total = total[total - weights < sampling.top_p]
    return int(tokens[(total < torch.rand(1, generator=generator) * total[-1]).sum()])


def _generate(loaded: Loaded, rows: Sequence[_Row], monitor: Monitor) -> list[str]:
    model, seq2seq = loaded.model, loaded.model.config.is_encoder_decoder
    declared: Any = model.generation_config.eos_token_id
    stops = sorted({*(declared if isinstance(declared, list) else [declared]), loaded.tokenizer.eos_token_id} - {None})
    filler = stops[0] if stops else 0
    ids, mask = pad([row.ids for row in rows], filler, model.device, left=not seq2seq)
    # A checkpoint's own decoding defaults, such as a repetition penalty, would apply without being recorded.
    start = model.generation_config.decoder_start_token_id
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=stops or None, pad_token_id=filler, decoder_start_token_id=start
    )
    with torch.inference_mode(), quietly():
        output = model.generate(
            input_ids=ids,
            attention_mask=mask,
            do_sample=False,  # the sampler leaves one token to choose
            max_new_tokens=rows[0].max_tokens,
            logits_processor=transformers.LogitsProcessorList([_RowSampler(rows, stops, not seq2seq, monitor)]),
        )
    return [
        loaded.tokenizer.decode(written[: row.max_tokens], skip_special_tokens=True)
        for written, row in zip(output[:, 1 if seq2seq else ids.shape[1] :], rows, strict=True)
    ]
