"""A deliberately weak control: a detector that cannot beat it has shown nothing."""

import statistics
from collections import Counter
from collections.abc import Sequence

import regex

from mgt_core.contracts import Refusal, TextDetector, count_words, register, sentences, word_spans

# Each feature, with the sign that it has in the unfitted score.
_SIGNS = {
    "mean sentence length": 0,
    "sentence length variation": -1,
    "type/token ratio": 0,
    "share of once-used words": -1,
    "mean word length": 0,
    "commas per word": 0,
    "semicolons per word": 0,
    "long dashes per word": 1,
    "punctuation variety": -1,
    "share of function words": 0,
    "share of chat-model words": 1,
    "paragraph evenness": 1,
}
_COMMAS, _SEMICOLONS, _DASHES = ",，、،", ";；؛", "—–"
_MARKS = (".。", _COMMAS, _SEMICOLONS, ":：", "!！", "?？؟", "(（", '"“«「', "-", _DASHES)
_LETTERS = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}']*")
_FUNCTION_WORDS = """
    a about after all also am an and any are as at be because been before but by can could did do does for
    from had has have he her him his how i if in into is it its may me might must my no nor not of on or our
    out over shall she should so some such than that the their them then there these they this those through
    to under up upon us was we were what when where which while who whom why will with would you your
"""
_CHAT_WORDS = """
    additionally comprehensive consequently crucial delve delves delving enhance enhancing ensure ensuring
    essential foster fostering furthermore holistic however importantly intricate landscape leverage
    leveraging moreover multifaceted navigate navigating notably nuanced overall pivotal realm robust seamless
    showcase showcasing significant tapestry testament therefore ultimately underscore underscores vibrant
"""


def _variation(lengths: Sequence[int]) -> float:
    return statistics.pstdev(lengths) / statistics.fmean(lengths)


def _lengths(parts: Sequence[str]) -> list[int]:
    return [length for length in map(count_words, parts) if length]


@register("stylometric")
class Stylometric(TextDetector):
    """Counts twelve simple things about a text's rhythm, vocabulary, punctuation and layout. It is a baseline that any
    good detector should beat.

    Machine text is higher.

    Unfitted, the score adds or subtracts six of them; fitted, it is a logistic regression on all twelve. The
    two word lists are English, and the vocabulary ratios fall as a text gets longer.
    """

    paper = "after the control in ai-detector-bench"
    groups = ("fast",)
    features = tuple(_SIGNS)

    def statistic(self, text: str) -> tuple[float, ...]:
        plain = text.replace("’", "'").casefold()
        words = Counter(word for span in word_spans(plain) for word in _LETTERS.findall(plain[slice(*span)]))
        sentence_lengths = _lengths(sentences(text))
        if not words or not sentence_lengths:
            raise Refusal("the text has no words")
        total = words.total()
        paragraph_lengths = _lengths(regex.split(r"\n\s*\n", text))
        return (
            statistics.fmean(sentence_lengths),
            _variation(sentence_lengths),
            len(words) / total,
            sum(count == 1 for count in words.values()) / total,
            sum(len(word) * count for word, count in words.items()) / total,
            sum(map(text.count, _COMMAS)) / total,
            sum(map(text.count, _SEMICOLONS)) / total,
            sum(map(text.count, (*_DASHES, "--"))) / total,
            sum(any(mark in text for mark in kind) for kind in _MARKS) / len(_MARKS),
            sum(words[word] for word in _FUNCTION_WORDS.split()) / total,
            sum(words[word] for word in _CHAT_WORDS.split()) / total,
            1 / (1 + _variation(paragraph_lengths)) if len(paragraph_lengths) > 1 else 0.0,
        )

    def combine(self, features: tuple[float, ...]) -> float:
        return sum(sign * feature for sign, feature in zip(_SIGNS.values(), features, strict=True))
