"""Training examples for the detectors that mark sentences: who wrote each sentence, excerpts, splices and noise."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mgt_core import contracts
from mgt_core.contracts import MACHINE, Monitor, Record, Span

CLASSES = ("human", "edited", "generated")
HUMAN, EDITED, GENERATED = range(3)
UNSURE = -100
"""The class of a sentence that nothing learns from. PyTorch's cross-entropy skips this number."""

# A sentence of a machine text is the person's if this few of its word triples are new, and the machine's if this many.
_COPIED, _NOVEL = 0.1, 0.5
_LONGEST_SENTENCE, _RUN_ON_PIECE = 80, 30
_UNSPACED = re.compile(r"[\u3002\u3040-\u30ff\u4e00-\u9fff]")
_WORD = re.compile(rf"{_UNSPACED.pattern}{{1,2}}|\w+")
# Some corpora were tokenised, but only their human texts: "do n't", ``quotes''.
_TOKENISED_SPACE, _TOKENISED_QUOTE = re.compile(r" (?=(?:'s|n't|'re|'ve|'ll|'d|'m)\b)"), re.compile("``|''")


class Sentence(NamedTuple):
    """A sentence in plain form, and its index in `CLASSES`."""

    text: str
    author: int


def sentence_bounds(plain: str) -> list[tuple[int, int]]:
    """Where each sentence lies. A run-on, such as a list or a transcript, is cut into pieces."""
    bounds = []
    for start, end in contracts.sentence_spans(plain):
        if plain.count(" ", start, end) < _LONGEST_SENTENCE:
            bounds.append((start, end))
        else:
            spaces = [at for at in range(start, end) if plain[at] == " "]
            cuts = spaces[_RUN_ON_PIECE : -_RUN_ON_PIECE // 2 : _RUN_ON_PIECE]
            bounds += zip([start, *(at + 1 for at in cuts)], [*cuts, end], strict=True)
    return bounds


def label_sentences(records: Sequence[Record], monitor: Monitor) -> list[list[Sentence]]:
    """The sentences of each record. Its spans say who wrote them, or else a comparison with its group's human texts."""
    groups = defaultdict(list)
    for index, record in enumerate(records):
        groups[record.group or index].append(index)
    labelled: dict[int, list[Sentence]] = {}
    for members in groups.values():
        monitor.check()
        monitor.progress("Labelling sentences", len(labelled), len(records))
        texts = {n: _plain_sentences(records[n].text) for n in members if not records[n].spans}
        humans = (" ".join(texts[n]) for n in texts if records[n].label != MACHINE) if members[1:] else ()
        originals = set[tuple[str, ...]]().union(*map(_triples, humans))
        for n in members:
            labelled[n] = _by_novelty(records[n], texts[n], originals) if n in texts else _by_spans(records[n])
    return [labelled[index] for index in range(len(records))]


def _plain_sentences(text: str) -> list[str]:
    """Without an unfinished last sentence, which would mark the texts that a limit on length cut off."""
    plain = contracts.plain_prose(_TOKENISED_QUOTE.sub('"', _TOKENISED_SPACE.sub("", text)))
    found = [plain[start:end] for start, end in sentence_bounds(plain)]
    return found[:-1] if found[2:] and found[-1][-1] not in ".!?\"')。؟»" else found


def _triples(text: str) -> set[tuple[str, ...]]:
    words = _WORD.findall(text.lower())
    return set(zip(words, words[1:], words[2:], strict=False))


def _by_novelty(record: Record, sentences: Sequence[str], originals: set[tuple[str, ...]]) -> list[Sentence]:
    """What a machine copied from a person's text stays human."""
    kind = contracts.how_made(record)

    def author(sentence: str) -> int:
        if record.label != MACHINE:
            return HUMAN
        if not originals and (kind == "mixed" or 0 < (record.machine_share or 1) < 1):
            return UNSURE
        novelty = len(own - originals) / len(own) if originals and (own := _triples(sentence)) else 1.0
        if novelty < _NOVEL:
            return HUMAN if novelty <= _COPIED else UNSURE
        return EDITED if contracts.is_edit(kind) else GENERATED

    return [Sentence(sentence, author(sentence)) for sentence in sentences]


def _by_spans(record: Record) -> list[Sentence]:
    """A sentence belongs to the span that holds its middle. What no span holds is human."""
    plain, offsets = contracts.with_offsets(contracts.plain_prose, record.text)
    spans = offsets.to_changed(record.spans)

    def author(span: Span | None) -> int:
        return (
            HUMAN if span is None or span.label == "human" else EDITED if contracts.is_edit(span.label) else GENERATED
        )

    return [
        Sentence(plain[start:end], author(next((s for s in spans if s.start <= (start + end) // 2 < s.end), None)))
        for start, end in sentence_bounds(plain)
    ]


def source_weights(records: Sequence[Record]) -> list[float]:
    """Each class of each source and domain weighs as the root of its size, so that no large one decides alone."""
    cells = [(record.source, str(record.meta.get("domain")), record.label) for record in records]
    sizes = Counter(cells)
    return [sizes[cell] ** -0.5 for cell in cells]


def length_of(sentences: Sequence[Sentence]) -> int:
    """Their length in words, roughly."""
    return sum(contracts.count_words(text) if _UNSPACED.search(text) else text.count(" ") + 1 for text, _ in sentences)


def joined(sentences: Sequence[Sentence]) -> list[str]:
    """Each sentence with the space that follows it in a real text. Chinese and Japanese have none."""
    return [text if _UNSPACED.search(text[-3:]) else f"{text} " for text, _ in sentences]


def excerpt(sentences: Sequence[Sentence], words: float, rng: random.Random) -> list[Sentence]:
    """A run of sentences with about so many words. Three in ten are openings."""
    total, start, taken = length_of(sentences), 0, []
    if total > words and rng.random() < 0.7:
        start = rng.randrange(1 + int(len(sentences) * (total - words) / total))
    for sentence in sentences[start:]:
        taken.append(sentence)
        if (words := words - length_of([sentence])) <= 0:
            break
    return taken


def splice(one: Sequence[Sentence], other: Sequence[Sentence], words: float, rng: random.Random) -> list[Sentence]:
    """Two to four excerpts, from each text in turn, with about so many words together."""
    parts = rng.choice((2, 2, 3, 3, 4))
    pieces = (excerpt(other if n % 2 else one, rng.uniform(0.3, 1.7) * words / parts, rng) for n in range(parts))
    return list(dict.fromkeys(sentence for piece in pieces for sentence in piece))


def _typo(word: str, rng: random.Random) -> str:
    if len(word) < 4:
        return word
    at = rng.randrange(1, len(word) - 2)
    one, two = word[at], word[at + 1]
    return word[:at] + rng.choice((two + one, two, one + one + two, rng.choice("aeiounrst") + two)) + word[at + 2 :]


# Each change to a word, with the largest share of words that it is made to.
_NOISE: tuple[tuple[Callable[[str, random.Random], str], float], ...] = (
    (_typo, 0.15),
    (_typo, 0.05),
    (lambda word, rng: word[:1].swapcase() + word[1:], 0.1),
    (lambda word, rng: "" if word.lower() in ("a", "an", "the") else word, 0.8),
    (lambda word, rng: "", 0.06),
    (lambda word, rng: word.rstrip(",;:"), 0.9),
)


def disturb(sentences: Sequence[Sentence], rng: random.Random) -> list[Sentence]:
    """The same noise for both classes. Without it, a typo would come to mean human, and a dash machine."""
    texts = [text for text, _ in sentences]
    if rng.random() < 1 / 12:
        texts = [text.replace(" - ", ", ") for text in texts]
    if rng.random() < 0.03:
        texts = [text.lower() for text in texts]
    if rng.random() < 0.25:
        change, most = rng.choice(_NOISE)
        rate = rng.uniform(0.2, 1) * most
        changed = ([change(word, rng) if rng.random() < rate else word for word in text.split()] for text in texts)
        texts = [" ".join(filter(None, words)) for words in changed]
    return [Sentence(text, author) for text, (_, author) in zip(texts, sentences, strict=True)]
