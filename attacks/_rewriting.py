"""What the attacks share that have a model rewrite parts of a text, each in its place.

A passage is a paragraph or a list item, cut at sentence ends to about 80 words, or 400 for a server. Tables, fenced
code and lines of under four words stay as they are. A reply is tried up to five times. It fails if it is empty, is cut
off, declines, strays from the subject, or is far shorter or longer than its passage. One failed passage fails the text.

The default models are weak writers. Flan-T5 mistranslates, and knows only English, German, French, Spanish and
Romanian. Pegasus, DIPPER, opus-mt, BERT and T5-large have not been run here.
"""

import itertools
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from pydantic import Field

from mgt_core.contracts import GeneratorModel, Prompt, Refusal, Written
from mgt_core.contracts.detectors import WRITING_PASSES
from mgt_core.contracts.engine import REWRITE_LEAD_IN
from mgt_core.contracts.settings import DEFAULT_GENERATOR, is_server
from mgt_core.engine.generate.requests import estimated_tokens
from mgt_core.text import replies, segment
from mgt_core.text.segment import collapse_whitespace, count_words, plain_words

from ._edits import FUNCTION_WORDS, pick, rounded, splice
from ._steps import AttackJob, EngineCall, ModelAttack, Steps, until_accepted

Bounds = tuple[int, int]
"""The start and end of a part of a text."""

_FEWEST_WORDS = 4
"""Anything shorter is a heading or a label, and is left alone."""
_MARKER = re.compile(r"\s*(?:(?:[-*•>]|#{1,6}|\d{1,3}[.)])\s+)*")
_FENCE = re.compile(r"\s*(?:```+[^`]*$|~~~)")
_WRAPPED_CHARACTERS = 50
# A small model summarises a longer passage instead of rewriting it.
_LOCAL_WORDS, _SERVED_WORDS = 80, 400
_TOKENS_A_WORD = 5
_ECHO_WORDS = 6
_NEARLY_WHOLE = 0.8
# The context must hold an instruction, the piece and a longer rewrite of it.
_SHARE_OF_CONTEXT, _SHARE_WHEN_BARE = 0.4, 0.75
TRAINED_TO_REWRITE = ("marian", "pegasus")
"""Architectures that take a bare text, and no instruction."""


class Rewriting(ModelAttack):
    """Cuts a text into parts, and replaces a share of them with what `rewrite` makes of them."""

    writes = True
    shortest: ClassVar[float] = 0.5
    """A reply with a smaller share of its piece's words has lost part of it."""
    longest: ClassVar[float] = 2.5
    translates: ClassVar[bool] = False

    model: GeneratorModel = DEFAULT_GENERATOR
    """An instruction-tuned model, or a server, openai:MODEL[@URL], which is sent the text."""
    rate: float = Field(1, ge=0, le=1)
    """The share of the passages that are rewritten."""
    temperature: float = Field(0.9, gt=0, le=10)
    """Higher values make unlikely words more likely."""
    top_p: float = Field(0.95, gt=0, le=1)
    """Sample from the likeliest tokens that hold this share of the probability."""

    @abstractmethod
    def rewrite(self, job: AttackJob, places: Sequence[Bounds]) -> Steps[list[str]]:
        """The new text of each of these places."""

    def units(self, text: str) -> list[Bounds]:
        """The parts that are rewritten one at a time: passages, unless a subclass says otherwise."""
        return _passage_bounds(text, self._most_words)

    def passes(self) -> dict[str, float]:
        return dict.fromkeys(self.models(), (1 + WRITING_PASSES) * self.rate)

    def server_requests(self, text: str) -> float:
        return len(self.units(text)) * self.passes()["model"] / (1 + WRITING_PASSES)

    @property
    def _most_words(self) -> int:
        return _SERVED_WORDS if is_server(self.model) else _LOCAL_WORDS

    def rewriter(self, job: AttackJob) -> str:
        """The model that the pieces must fit."""
        return self.model

    def steps(self, job: AttackJob) -> Steps[str]:
        units = [unit for unit in self.units(job.text) if count_words(job.text[slice(*unit)]) >= _FEWEST_WORDS]
        if not (self.rate and units):
            return job.text
        places = self._fitted(job, units)
        chosen = pick(places, rounded(self.rate, len(places)), job.rng)
        rewrites = yield from self.rewrite(job, chosen)
        changed = ((place, new) for place, new in zip(chosen, rewrites, strict=True) if new != piece(job, place))
        return splice(job.text, [(*place, new) for place, new in changed])

    def _fitted(self, job: AttackJob, units: Sequence[Bounds]) -> list[Bounds]:
        model, places = self.rewriter(job), []
        share = _SHARE_WHEN_BARE if job.engine.architecture(model) in TRAINED_TO_REWRITE else _SHARE_OF_CONTEXT
        tokens = _TOKENS_A_WORD * self._most_words
        for start, end in units:
            for part in job.engine.split(model, _one_line(job.text[start:end]), tokens=tokens, share=share):
                if count_words(part):
                    places.append((start + len(part) - len(part.lstrip()), start + len(part.rstrip())))
                start += len(part)
        return places

    def write(
        self,
        job: AttackJob,
        pieces: Sequence[str],
        wording: Callable[[str], str],
        *,
        model: str | None = None,
        instructed: bool = True,
        beams: int = 1,
    ) -> Steps[list[str]]:
        """A reply for each piece, whose prompt is `wording(piece)`."""
        for passage in pieces:
            replies.check_untagged(passage)
        attempts = itertools.count()

        def ask(some: list[str]) -> EngineCall:
            prompts = [
                Prompt(
                    text=wording(passage),
                    origin=job.origin,
                    seed=job.seed() if beams == 1 else 0,
                    max_tokens=_room(passage),
                    temperature=self.temperature,
                    top_p=self.top_p,
                    beams=beams,
                    lead_in=REWRITE_LEAD_IN,
                    paragraphs=1,
                    optional=self.left_at_default("temperature", "top_p"),
                )
                for passage in some
            ]
            attempt = next(attempts)
            return EngineCall(job.engine.write, model or self.model, [self.adjusted(p, job, attempt) for p in prompts])

        def accept(source: str, written: Written) -> str:
            text = replies.strip(written.text) if instructed else written.text
            self._check(source, text := collapse_whitespace(text), written, wording("") if instructed else "")
            return text

        return (yield from until_accepted(pieces, ask, accept, copies=not instructed))

    def adjusted(self, prompt: Prompt, job: AttackJob, attempt: int) -> Prompt:
        """The prompt as it is sent. Attempts count from 0."""
        return prompt

    def _check(self, source: str, reply: str, written: Written, instruction: str) -> None:
        before, after = count_words(source), count_words(reply)
        if written.thought and not written.text:
            raise Refusal(replies.NO_ANSWER)
        if written.cut_off:
            raise Refusal("the reply was cut off")
        if not after:
            raise Refusal("the reply was empty")
        if segment.unusable(reply) or reply.count("\ufffd") > source.count("\ufffd"):
            raise Refusal("the reply was garbled")
        if replies.declines(reply) and not replies.declines(source):
            raise Refusal("the model declined")
        if (_phrases(reply) - _phrases(source)) & _phrases(instruction):
            raise Refusal("the reply repeated its prompt")
        if instruction and not self.translates and _strays(source, reply):
            raise Refusal("the reply was about something else")
        # A local model is stopped at its first blank line, after which it may have had more of the passage to give.
        was_stopped = segment.BLANK_LINE.search(written.text, len(written.text.rstrip()) - 1)
        shortest = _NEARLY_WHOLE if was_stopped else self.shortest
        if not shortest * before - 2 <= after <= self.longest * before + 8:
            raise Refusal(f"the reply was much {'shorter' if after < before else 'longer'} than its passage")


def piece(job: AttackJob, place: Bounds) -> str:
    """A part of the text on one line, as a model is given it."""
    return collapse_whitespace(job.text[place[0] : place[1]])


def _paragraphs(text: str) -> list[Bounds]:
    """Each paragraph or list item, without its marker. Wrapped lines are one paragraph, and code or a table is none."""
    bounds: list[Bounds] = []
    position, in_code, above, joined = 0, False, "", False
    for line in text.splitlines(keepends=True):
        marker, content, fence = _MARKER.match(line), line.strip(), bool(_FENCE.match(line))
        in_code ^= fence
        start, end = position + (marker.end() if marker else 0), position + len(line.rstrip())
        if prose := start < end and not (in_code or fence or content.startswith(("|", "```"))):
            if joined := text[position:start].strip() == "" and _wraps(above, content, joined):
                start = bounds.pop()[0]
            bounds.append((start, end))
        above, position = content if prose else "", position + len(line)
    return bounds


def _wraps(above: str, line: str, wrapped_before: bool) -> bool:
    """Whether a line goes on from the one above it, which may also be a title."""
    if len(above) < _WRAPPED_CHARACTERS or segment.ends_a_sentence(above):
        return False
    return wrapped_before or not line[0].isupper() or above[-1] == "," or above.split()[-1] in FUNCTION_WORDS


def _sentences(text: str) -> Iterator[list[Bounds]]:
    for start, end in _paragraphs(text):
        yield [(start + first, start + last) for first, last in segment.sentence_spans(_one_line(text[start:end]))]


def _one_line(text: str) -> str:
    return re.sub(r"\s", " ", text)


def sentence_groups(text: str, size: int) -> list[Bounds]:
    """Runs of so many sentences, none of which crosses a paragraph's end."""
    runs = (spans[first : first + size] for spans in _sentences(text) for first in range(0, len(spans), size))
    return [(run[0][0], run[-1][1]) for run in runs]


def _passage_bounds(text: str, most_words: int) -> list[Bounds]:
    """Each paragraph, in even runs of whole sentences that have about this many words at most."""
    bounds: dict[tuple[int, int], Bounds] = {}
    for number, spans in enumerate(_sentences(text)):
        sizes = [count_words(text[start:end]) for start, end in spans]
        total, before = max(sum(sizes), 1), 0
        parts = math.ceil(total / most_words)
        for (start, end), size in zip(spans, sizes, strict=True):
            part = number, min(int((before + size / 2) * parts / total), parts - 1)
            bounds[part], before = (bounds.get(part, (start,))[0], end), before + size
    return list(bounds.values())


def _strays(source: str, reply: str) -> bool:
    """Whether not even one in ten of a passage's content words is left, judged by their first letters."""
    before, after = (
        {w[:4] for w in plain_words(text) if len(w) > 3 and w not in FUNCTION_WORDS} for text in (source, reply)
    )
    return len(before) >= _FEWEST_WORDS and 10 * len(before & after) < len(before)


def _room(source: str) -> int:
    """Tokens for a reply, in steps, so that like pieces can share a beam search."""
    return 64 * (2 + estimated_tokens(source) // 40)


def _phrases(text: str) -> set[tuple[str, ...]]:
    return set(segment.ngrams(plain_words(text), _ECHO_WORDS))
