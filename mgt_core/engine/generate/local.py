"""Writing texts and filling gaps with a local model."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import torch

from mgt_core.contracts import Gaps, InputError, Judge, Prompt, Watermark, Written
from mgt_core.contracts.events import NOT_FINITE
from mgt_core.engine.cache import Entry
from mgt_core.engine.generate import watermarks
from mgt_core.engine.generate.decoding import Completion, EncodedPrompt, generate
from mgt_core.engine.generate.requests import Deliver, Generator, Sampling, as_instruction, reply_tokens
from mgt_core.engine.generate.sampling import Steer
from mgt_core.models.batching import Measurement, attempts, reply_budget
from mgt_core.models.costs import Work
from mgt_core.models.loading import LoadedModel
from mgt_core.models.runtime import Runtime, key_fingerprint
from mgt_core.text import replies
from mgt_core.text.segment import BLANK_LINE, count_words

_ONE_TEXT_BATCH = 20
_PROGRESS_EVERY = 8
# A chat model finds its reply already begun with the opening, which leaves it no place for a preamble.
_BEGUN = "Write a passage of at least {words} words, in plain prose, that begins as follows.\n\n{opening}"
# The text runs past its target, so that there are sentence ends on both sides of it to choose from.
_SPARE_TOKENS, _SPARE_SHARE = 24, 0.1
_PREAMBLE_TOKENS = 24
_BLANKS = ("\n", "\n\n", "\n\n\n", "\u00a0")
# DetectGPT's settings. Its code leaves top-k at the library's default.
_FILL_SAMPLING, _FILL_TOKENS = Sampling(temperature=1, top_p=1, top_k=50, repetition_penalty=1), 150
# A word in a script that T5 lacks is two tokens, of which one is unknown.
_MOST_UNKNOWN = 0.25
_SENTINEL = re.compile(r"<extra_id_(\d+)>")


class LocalGenerator(Generator):
    """A causal or sequence-to-sequence model. `for_build`, it shows its progress and takes a base model as it is."""

    free_rows = 8

    def __init__(
        self, name: str, runtime: Runtime, *, for_build: bool = False, watermark: Watermark | None = None
    ) -> None:
        self.name, self._runtime, self._for_build, self._watermark = name, runtime, for_build, watermark
        self.identity = [*runtime.identity(name), *([vars(watermark), key_fingerprint()] if watermark else ())]

    def recorded(self, prompt: Prompt, reply: Written) -> dict[str, Any]:
        return super().recorded(prompt, reply) | ({"watermark": self._watermark.scheme} if self._watermark else {})

    def write(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        is_causal = not self._runtime.load_tokenizer(self.name).config.is_encoder_decoder
        if is_causal:
            self._check_causal(prompts)
        [loaded] = self._runtime.load([self.name], "causal" if is_causal else "seq2seq")
        read = [_read(loaded, prompt) for prompt in prompts]
        mark = self._watermark and watermarks.marker(self._watermark, loaded)
        # Small base models can get stuck on line breaks, which Build would throw away.
        spaces = loaded.encode(_BLANKS, add_special_tokens=False) if self._for_build else []
        encoded, blanks = {}, frozenset(ids[0] for ids in spaces if len(ids) == 1 and loaded.decode(ids).isspace())
        for index, (prompt, (text, ids)) in enumerate(zip(prompts, read, strict=True)):
            if fitting := _within_context(loaded, prompt, ids):
                steer = mark(ids) if mark else _Guide(loaded, prompt.judge, prompt.candidates) if prompt.judge else None
                encoded[index] = replace(fitting, blanks=blanks, steer=steer)
            else:
                deliver({index: Written("", prompt=text, refused="the prompt fills the generator's context")}, Work())

        def written(index: int, completion: Completion) -> Written:
            (text, ids), tokens = read[index], completion.tokens
            return Written(
                _reply_text(loaded, tokens),
                mean_log_prob=completion.log_prob / len(tokens) if tokens else None,
                prompt_tokens=len(ids),
                cut_off=completion.cut_off,
                prompt=text,
                refused=_refusal(completion, encoded[index].steer),
                settings={"min_tokens": encoded[index].min_tokens, "max_tokens": encoded[index].max_tokens},
            )

        origins = [prompt.origin for prompt in prompts]
        for completions, work in _complete(loaded, encoded, origins, self._runtime, self._for_build):
            deliver({index: written(index, completion) for index, completion in completions.items()}, work)

    def _check_causal(self, prompts: Sequence[Prompt]) -> None:
        template = self._runtime.load_tokenizer(self.name).tokenizer.chat_template
        if not template and not all(each.continues or each.opening for each in prompts):
            problem = f"{self.name} has no chat template, so it"
            if not self._for_build:
                raise InputError(f"{problem} cannot follow an instruction: choose an instruction-tuned model.")
            self._runtime.monitor.warn(f"{problem} continues a prompt rather than following it.")
        if not template and any(prompt.style for prompt in prompts):
            raise InputError(f"{self.name} has no chat template, so it cannot be told a style: choose another model.")
        if any(prompt.beams > 1 for prompt in prompts):
            raise InputError(
                f"{self.name} is no encoder-decoder, so it cannot search with beams: choose a translation model."
            )


def _read(loaded: LoadedModel, prompt: Prompt) -> tuple[str, list[int]]:
    """What the model reads for a prompt: as text, and as tokens."""
    if loaded.config.is_encoder_decoder:
        text = as_instruction(prompt)
    elif prompt.continues or not loaded.tokenizer.chat_template:
        text = prompt.opening or prompt.text
    elif prompt.opening and prompt.as_long_as:
        begun = _BEGUN.format(words=2 * count_words(prompt.as_long_as), opening=prompt.opening)
        return _in_chat_template(loaded, f"{prompt.style} {begun}".lstrip(), prompt.opening)
    else:
        return _in_chat_template(loaded, prompt.text.strip(), prompt.opening or prompt.lead_in)
    return text, loaded.encode([text])[0]


def _in_chat_template(loaded: LoadedModel, message: str, reply_start: str) -> tuple[str, list[int]]:
    frame = loaded.tokenizer.apply_chat_template(
        [{"role": "user", "content": message}], tokenize=False, add_generation_prompt=True, enable_thinking=False
    )
    # Only the template's own control tokens may act as such, never those spelled out in the user's text.
    before, _, after = frame.rpartition(message)
    # Some templates have no switch for thinking, and always begin the reply with it.
    pieces = [(before, False), (message, True), (closed := replies.closed(after), False), (reply_start, True)]
    return frame.removesuffix(after) + closed + reply_start, [
        token
        for piece, literal in pieces
        for token in loaded.encode([piece], add_special_tokens=False, split_special_tokens=literal)[0]
    ]


def _within_context(loaded: LoadedModel, prompt: Prompt, ids: list[int]) -> EncodedPrompt | None:
    """The prompt with the limits of its reply, or None if it leaves the model no room for one."""
    least, most, context = 0, reply_tokens(len(ids)), loaded.context
    if prompt.as_long_as:
        target = len(loaded.encode([prompt.as_long_as])[0])
        most = int(target * (1 + _SPARE_SHARE)) + _SPARE_TOKENS + (0 if prompt.opening else _PREAMBLE_TOKENS)
        # An answer that is forced past its end turns to filler, so only a continuation has a least length.
        least = int(target * (1 - _SPARE_SHARE)) if prompt.opening else 0
    most = prompt.max_tokens or most
    if loaded.config.is_encoder_decoder:
        room = context if len(ids) <= context else 0
    else:
        # A text that is to be continued loses its start before the reply loses more than half of the context.
        ids = ids[min(most, context // 2) - context :] if prompt.continues else ids
        room = context - len(ids)
    if room <= 0 or not ids:
        return None

    def finished(tokens: list[int]) -> bool:
        if prompt.paragraphs is None or "\n" not in loaded.decode(tokens[-1:]):
            return False
        return len(BLANK_LINE.findall(loaded.decode(tokens))) >= prompt.paragraphs

    return EncodedPrompt(ids, Sampling.of(prompt), prompt.seed, min(most, room), least, prompt.beams, finished)


@dataclass
class _Guide:
    """A steer that lets a judge choose. It reads the reply with each candidate, and never the prompt."""

    loaded: LoadedModel
    judge: Judge
    most: int
    answered: set[bool] = field(default_factory=set)

    def __call__(self, written: Sequence[int], log_p: torch.Tensor) -> torch.Tensor:
        allowed = max(1, int(log_p.isfinite().sum()))
        candidates = log_p.topk(min(self.most or allowed, allowed)).indices.tolist()
        if candidates[1:]:
            scores = self.judge.scores([self.loaded.decode([*written, token]) for token in candidates])
            self.answered.add(None not in scores)
            # A tie goes to the likelier token, and so does a reply that is still too short for the judge.
            if None not in scores:
                candidates = [min(zip(scores, candidates, strict=True), key=lambda pair: pair[0] or 0.0)[1]]
        return torch.full_like(log_p, -math.inf).index_fill_(0, torch.tensor(candidates[:1]), 0)


def _refusal(completion: Completion, steer: Steer | None) -> str | None:
    if isinstance(steer, _Guide) and steer.answered == {False}:
        return "the judge gave no part of the reply a score"
    return None if math.isfinite(completion.log_prob) else NOT_FINITE


def _reply_text(loaded: LoadedModel, tokens: Sequence[int]) -> str:
    """What a model wrote, without control tokens, except those that mark its thinking."""

    def spelled_out(ids: Sequence[int]) -> str:
        return str(loaded.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    if not replies.has_tag(spelled_out(tokens)):
        return loaded.decode(tokens)
    added = loaded.tokenizer.added_tokens_decoder
    dropped = {id for id, token in added.items() if token.special and not replies.is_part_of_tag(token.content)}
    return spelled_out([token for token in tokens if token not in dropped])


def fill(name: str, texts: Sequence[Gaps], runtime: Runtime) -> list[Entry]:
    """Each text's fills. The rest of a text stays as it is, for T5 loses line breaks and rare characters."""
    tokenizer = runtime.load_tokenizer(name).tokenizer
    numbers = {int(m[1]): id for token, id in tokenizer.get_added_vocab().items() if (m := _SENTINEL.fullmatch(token))}
    if not all(number in numbers for number in range(max(len(text.parts) for text in texts))):
        raise InputError(
            f"{name} lacks the sentinel tokens that mark gaps: choose a T5 model, such as google-t5/t5-small."
        )
    [loaded] = runtime.load([name], "seq2seq")
    sentinels = set(numbers.values())
    control = sentinels | set(tokenizer.all_special_ids)

    def encode(text: Gaps) -> EncodedPrompt:
        ids = []
        for number, part in enumerate(loaded.encode(text.parts, add_special_tokens=False)):
            # T5's own vocabulary holds its control tokens, so one that a text spells out must be blanked here.
            ids += [tokenizer.unk_token_id if token in control else token for token in part]
            ids.append(numbers[number] if number < len(text.parts) - 1 else tokenizer.eos_token_id)

        def finished(tokens: list[int]) -> bool:
            return sum(token in sentinels for token in tokens) >= len(text.parts)

        return EncodedPrompt(ids, _FILL_SAMPLING, text.seed, _FILL_TOKENS, finished=finished)

    def fills(completion: Completion) -> list[str] | str:
        if not math.isfinite(completion.log_prob):
            return NOT_FINITE
        bounds = [place for place, token in enumerate(completion.tokens) if token in sentinels]
        spans = (completion.tokens[start + 1 : end] for start, end in pairwise(bounds))
        return [tokenizer.decode(span, skip_special_tokens=True).strip() for span in spans]

    encoded = enumerate(map(encode, texts))
    known = {n: row for n, row in encoded if row.ids.count(tokenizer.unk_token_id) <= _MOST_UNKNOWN * len(row.ids)}
    entries = [Entry("the filler's vocabulary lacks much of the text", Work()) for _ in texts]
    for completions, work in _complete(loaded, known, [text.origin for text in texts], runtime):
        for index, completion in completions.items():
            entries[index] = Entry(fills(completion), work)
    return entries


def _complete(
    loaded: LoadedModel,
    prompts: dict[int, EncodedPrompt],
    origins: Sequence[str],
    runtime: Runtime,
    for_build: bool = False,
) -> Iterator[tuple[dict[int, Completion], Work]]:
    """Each batch's completions, by index, and what each of them cost."""

    reported = set[tuple[int, int]]()  # step 0 comes again for each prompt that is read

    def on_step(step: int) -> None:
        runtime.monitor.check()
        if for_build and step % _PROGRESS_EVERY == 0 and (batch[0], step) not in reported:
            reported.add((batch[0], step))
            runtime.monitor.progress("Writing a batch, in tokens", step, prompts[batch[0]].max_tokens)

    longest = max((len(prompt.ids) + prompt.max_tokens for prompt in prompts.values()), default=1)
    size = runtime.batch_size or reply_budget(loaded, longest)
    for attempt in attempts(_batches(loaded, prompts, origins, size), [loaded], runtime.monitor):
        with attempt as batch:
            with Measurement([loaded]) as cost:
                completions = generate(loaded, [prompts[index] for index in batch], on_step)
            yield dict(zip(batch, completions, strict=True)), cost.share(1, len(batch))


def _batches(
    loaded: LoadedModel, prompts: dict[int, EncodedPrompt], origins: Sequence[str], size: int
) -> list[list[int]]:
    """Indices of prompts that can run together, longest reply first. None runs past the model's last position."""
    groups = defaultdict(list)
    for index, prompt in prompts.items():
        origin = "" if loaded.mixes_texts else origins[index]
        groups[origin, prompt.beams, prompt.beams > 1 and prompt.max_tokens].append(index)
    batches: list[list[int]] = []
    for (origin, *_), group in groups.items():
        batch, most = list[int](), _ONE_TEXT_BATCH if origin else size
        for index in sorted(group, key=lambda index: -prompts[index].max_tokens):
            read = 0 if loaded.config.is_encoder_decoder else len(prompts[index].ids)
            if not batch or len(batch) >= most or read + prompts[batch[0]].max_tokens > loaded.context:
                batches.append(batch := [])
            batch.append(index)
    return batches
