"""A plug-in's prompts and gapped texts, answered by a local model."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from mgt_core.contracts import Gaps, InputError, Prompt
from mgt_core.contracts.errors import NOT_FINITE
from mgt_core.models.batching import within_memory
from mgt_core.models.costs import Work
from mgt_core.models.decoding import Output, Row, chat_ids, generate, reply_text, row_batches, search
from mgt_core.models.devices import Stopwatch, WorkingMemory
from mgt_core.models.loading import Loaded, generator_task
from mgt_core.models.memo import Entry
from mgt_core.models.pieces import BLANK_LINE
from mgt_core.models.runtime import Runtime
from mgt_core.models.writing import Sampling, asked_to_continue, reply_tokens

Answers = Iterator[dict[int, Entry]]
"""Each batch's entries, by index. A value is the reason for a refusal if it is a string."""

_ROWS_OF_ONE_TEXT, _MIXED_ROWS = 20, 64
# DetectGPT's settings. Its code leaves top-k at the library's default.
_FILL_SAMPLING, _FILL_TOKENS = Sampling(temperature=1, top_p=1, top_k=50, repetition_penalty=1), 150
# A word in a script that T5 lacks is two tokens, of which one is unknown.
_MOST_UNKNOWN = 0.25
_SENTINEL = re.compile(r"<extra_id_(\d+)>")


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
