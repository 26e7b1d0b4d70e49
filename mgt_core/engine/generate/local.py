"""Writing texts and filling gaps with a local model."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

from mgt_core.contracts import Gaps, InputError, Prompt
from mgt_core.contracts.errors import NOT_FINITE
from mgt_core.engine.cache import Entry
from mgt_core.engine.generate.requests import Deliver, Request, Sampling, asked_to_continue, reply_tokens
from mgt_core.engine.generate.sampling import Output, Row, chat_ids, generate, reply_text, row_batches, search
from mgt_core.models.batching import within_memory
from mgt_core.models.costs import Work
from mgt_core.models.devices import Stopwatch, WorkingMemory
from mgt_core.models.loading import Loaded, generator_task
from mgt_core.models.runtime import Runtime
from mgt_core.store.builds import Reply
from mgt_core.text.segment import BLANK_LINE

BATCH_SIZE = 32
# A chat model finds its reply already begun with the opening, which leaves it no place for a preamble.
_BEGUN = "Write a passage of at least {words} words, in plain prose, that begins as follows.\n\n{opening}"
# The text runs past its target, so that there are sentence ends on both sides of it to choose from.
_SPARE_TOKENS = 24
_SPARE_SHARE = 0.1
_PREAMBLE_TOKENS = 24
_PROGRESS_EVERY = 8
Answers = Iterator[dict[int, Entry]]
"""Each batch's entries, by index. A value is the reason for a refusal if it is a string."""
_ROWS_OF_ONE_TEXT, _MIXED_ROWS = 20, 64
# DetectGPT's settings. Its code leaves top-k at the library's default.
_FILL_SAMPLING, _FILL_TOKENS = Sampling(temperature=1, top_p=1, top_k=50, repetition_penalty=1), 150
# A word in a script that T5 lacks is two tokens, of which one is unknown.
_MOST_UNKNOWN = 0.25
_SENTINEL = re.compile(r"<extra_id_(\d+)>")


class LocalWriter:
    free_rows = 8

    def __init__(self, name: str, runtime: Runtime) -> None:
        self.name, self._runtime = name, runtime
        self.info = runtime.resolve(name)
        self.identity: object = list(runtime.identity(name))

    def write(self, requests: Sequence[Request], deliver: Deliver) -> None:
        monitor = self._runtime.monitor
        [loaded] = self._runtime.load([self.name], generator_task(self.info))
        follows = loaded.tokenizer.chat_template or loaded.config.is_encoder_decoder
        if not follows and not all(request.opening for request in requests):
            monitor.warn(f"{self.name} has no chat template, so it continues a prompt rather than following it.")
        tasks = []
        for request in requests:
            prompt, row = _request_row(loaded, request)
            if row.max_tokens > 0:
                tasks.append((request, prompt, row))
            else:
                deliver(request, Reply(prompt=prompt, refused="the prompt fills the generator's context"))
        rows = [row for _, _, row in tasks]

        def run(batch: Sequence[int]) -> list[Output]:
            def on_step(step: int) -> None:
                monitor.check()
                if step % _PROGRESS_EVERY == 0:
                    monitor.progress("Writing a batch, in tokens", step, rows[batch[0]].max_tokens)

            return generate(loaded, [rows[index] for index in batch], on_step)

        batches = row_batches(rows, loaded, self._runtime.batch_size or BATCH_SIZE)
        for batch, outputs in within_memory(batches, run, [loaded], monitor):
            for (request, prompt, row), output in zip((tasks[index] for index in batch), outputs, strict=True):
                text = reply_text(loaded, output.tokens)
                settings = {"min_tokens": row.min_tokens, "max_tokens": row.max_tokens}
                refused = None if math.isfinite(output.log_prob) else NOT_FINITE
                reply = Reply(prompt=prompt, text=text, settings=settings, refused=refused, cut_off=output.cut_off)
                deliver(request, reply)

    def was_thinking(self, text: str, cut_off: bool) -> bool:
        """Never, as a block that the chat template opens is closed before the model writes."""
        return False

    def applied(self, sampling: Sampling, reply: Reply | None = None) -> dict[str, Any]:
        return asdict(sampling)

    def recorded(self, request: Request, reply: Reply) -> dict[str, Any]:
        return {"seed": request.seed, **asdict(request.sampling)}


def _request_row(loaded: Loaded, request: Request) -> tuple[str, Row]:
    """The text that the model reads for a request, and its row."""
    opening, seq2seq = request.opening, loaded.config.is_encoder_decoder
    if loaded.tokenizer.chat_template and not seq2seq:
        prompt = _BEGUN.format(words=2 * request.words, opening=opening) if opening else request.prompt.strip()
        text, ids = chat_ids(loaded, prompt, opening)
    else:
        text = request.prompt if seq2seq else opening or request.prompt
        ids = loaded.encode([text])[0]
    target = len(loaded.encode([request.like])[0])
    wanted = int(target * (1 + _SPARE_SHARE)) + _SPARE_TOKENS + (0 if opening else _PREAMBLE_TOKENS)
    room = loaded.context - len(ids) if not seq2seq else loaded.context * (len(ids) <= loaded.context)
    # An answer that is forced past its end turns to filler, so only a continuation has a least length.
    least = int(target * (1 - _SPARE_SHARE)) if opening else 0
    return text, Row(
        ids=ids, sampling=request.sampling, seed=request.seed, min_tokens=least, max_tokens=min(wanted, room)
    )


def write(name: str, prompts: Sequence[Prompt], runtime: Runtime) -> Answers:
    vocabulary = runtime.vocabulary(name)
    follows = vocabulary.tokenizer.chat_template or vocabulary.config.is_encoder_decoder
    if not follows and not all(prompt.continues for prompt in prompts):
        raise InputError(
            f"{name} has no chat template, so it cannot follow an instruction: choose an instruction-tuned model."
        )
    if not vocabulary.config.is_encoder_decoder and any(prompt.beams > 1 for prompt in prompts):
        raise InputError(f"{name} is no encoder-decoder, so it cannot search with beams: choose a translation model.")
    [loaded] = runtime.load([name], generator_task(vocabulary.info))
    read = [_prompt_ids(loaded, prompt) for prompt in prompts]
    rows = {index: row for index, prompt in enumerate(prompts) if (row := _row(loaded, prompt, read[index]))}
    yield {n: Entry("the prompt fills the generator's context", Work()) for n in range(len(prompts)) if n not in rows}

    def value(index: int, output: Output) -> Any:
        text = reply_text(loaded, output.tokens)
        return [text, output.log_prob / len(output.tokens) if output.tokens else None, len(read[index]), output.cut_off]

    yield from _answers(loaded, rows, [prompt.origin for prompt in prompts], value, runtime)


def _prompt_ids(loaded: Loaded, prompt: Prompt) -> list[int]:
    if loaded.config.is_encoder_decoder:
        return loaded.encode([asked_to_continue(prompt.text) if prompt.continues else prompt.text])[0]
    return (
        loaded.encode([prompt.text])[0]
        if prompt.continues
        else chat_ids(loaded, prompt.text.strip(), prompt.lead_in)[1]
    )


def _row(loaded: Loaded, prompt: Prompt, ids: list[int]) -> Row | None:
    wanted, context = prompt.max_tokens or reply_tokens(len(ids)), loaded.context
    if loaded.config.is_encoder_decoder:
        room = context * (len(ids) <= context)
    else:
        # A text that is to be continued loses its start before the reply loses more than half of the context.
        ids = ids[min(wanted, context // 2) - context :] if prompt.continues else ids
        room = context - len(ids)
    if room <= 0 or not ids:
        return None

    def finished(tokens: list[int]) -> bool:
        if prompt.paragraphs is None or "\n" not in loaded.decode(tokens[-1:]):
            return False
        return len(BLANK_LINE.findall(loaded.decode(tokens))) >= prompt.paragraphs

    sampling, most = Sampling(prompt.temperature, prompt.top_p, 0, 1), min(wanted, room)
    return Row(ids=ids, sampling=sampling, seed=prompt.seed, max_tokens=most, beams=prompt.beams, finished=finished)


def fill(name: str, texts: Sequence[Gaps], runtime: Runtime) -> Answers:
    """Only the fills come from the model. Its tokenizer would lose a text's line breaks and rare characters."""
    tokenizer = runtime.vocabulary(name).tokenizer
    numbers = {int(m[1]): id for token, id in tokenizer.get_added_vocab().items() if (m := _SENTINEL.fullmatch(token))}
    if not all(number in numbers for number in range(max(len(text.parts) for text in texts))):
        raise InputError(
            f"{name} lacks the sentinel tokens that mark gaps: choose a T5 model, such as google-t5/t5-small."
        )
    [loaded] = runtime.load([name], "seq2seq")
    sentinels = set(numbers.values())
    control = sentinels | set(tokenizer.all_special_ids)

    def row(text: Gaps) -> Row:
        ids = []
        for number, part in enumerate(loaded.encode(text.parts, add_special_tokens=False)):
            # T5's own vocabulary holds its control tokens, so one that a text spells out must be blanked here.
            ids += [tokenizer.unk_token_id if token in control else token for token in part]
            ids.append(numbers[number] if number < len(text.parts) - 1 else tokenizer.eos_token_id)
        return Row(
            ids=ids,
            sampling=_FILL_SAMPLING,
            seed=text.seed,
            max_tokens=_FILL_TOKENS,
            finished=lambda tokens: sum(token in sentinels for token in tokens) >= len(text.parts),
        )

    def value(index: int, output: Output) -> Any:
        marks = [place for place, token in enumerate(output.tokens) if token in sentinels]
        spans = (output.tokens[start + 1 : end] for start, end in pairwise(marks))
        return [tokenizer.decode(span, skip_special_tokens=True).strip() for span in spans]

    rows = dict(enumerate(map(row, texts)))
    foreign = [n for n, each in rows.items() if each.ids.count(tokenizer.unk_token_id) > _MOST_UNKNOWN * len(each.ids)]
    yield dict.fromkeys(foreign, Entry("the filler's vocabulary lacks much of the text", Work()))
    rows = {index: each for index, each in rows.items() if index not in foreign}
    yield from _answers(loaded, rows, [text.origin for text in texts], value, runtime)


def _answers(loaded: Loaded, rows: dict[int, Row], origins: Sequence[str], value: Any, runtime: Runtime) -> Answers:
    monitor = runtime.monitor
    groups = defaultdict(list)
    for index, row in rows.items():
        groups["" if loaded.mixes_texts else origins[index], row.beams, row.beams > 1 and row.max_tokens].append(index)
    batches = [
        [group[place] for place in batch]
        for (origin, *_), group in groups.items()
        for batch in row_batches(
            [rows[index] for index in group], loaded, _ROWS_OF_ONE_TEXT if origin else runtime.batch_size or _MIXED_ROWS
        )
    ]

    def run(batch: Sequence[int]) -> tuple[list[Output], Work]:
        with WorkingMemory([loaded]) as memory:
            watch = Stopwatch([loaded.device])
            own = [rows[index] for index in batch]
            if own[0].beams > 1:
                outputs = search(loaded, own, monitor.check)
            else:
                outputs = generate(loaded, own, lambda step: monitor.check())
            seconds = watch.lap()
        return outputs, Work(seconds / len(batch), memory.of([loaded]))

    for batch, (outputs, work) in within_memory(batches, run, [loaded], monitor):
        yield {
            index: Entry(value(index, output) if math.isfinite(output.log_prob) else NOT_FINITE, work)
            for index, output in zip(batch, outputs, strict=True)
        }
