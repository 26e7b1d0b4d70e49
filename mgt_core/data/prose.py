"""A text's words and punctuation, without what an editor, a file format or a disguise adds, and its passages."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from itertools import pairwise

from mgt_core.data.defence import visible
from mgt_core.data.preprocessing import strip_markdown
from mgt_core.data.text import collapse_whitespace, count_words, sentence_spans, word_spans

PASSAGE_WORDS = 200
_SLACK = 25
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’‚‛′´", "'")
    | dict.fromkeys("“”„‟″", '"')
    | dict.fromkeys("‐‑‒−", "-")
    | dict.fromkeys("•◦▪●‣", " ")
)
_LONG_BOLD = re.compile(r"(?<!\S)\*\*(?=[^\s*])|(?<=[^\s*])\*\*(?!\S)")
_DASH = re.compile(r" ?(?:[—―]|--+) ?| – ")
_SPACE_BEFORE_MARK = re.compile(r" (?=[,.;:!?)](?: |$))|(?<=\() ")


def plain_prose(text: str) -> str:
    """One line behind the Unicode defence, without accents or Markdown, and with one form of each quote and dash."""
    earlier = None
    while text != earlier:
        earlier = text
        text = unicodedata.normalize("NFKC", visible(text).translate(_TYPOGRAPHY))
        text = collapse_whitespace(_LONG_BOLD.sub("", strip_markdown(text)))
        text = _SPACE_BEFORE_MARK.sub("", _DASH.sub(" - ", text).replace("–", "-"))
    return text


def passages(text: str) -> list[str]:
    """About equal parts of about `PASSAGE_WORDS` words at most, cut at a sentence end where one is near."""
    if count_words(text) <= PASSAGE_WORDS:
        return [text]
    words = [end for _, end in word_spans(text)]
    sentences = [end for _, end in sentence_spans(text)]
    parts, cuts = math.ceil(len(words) / PASSAGE_WORDS), []
    for even in (len(words) * number // parts - 1 for number in range(1, parts)):
        near = sentences[bisect_left(sentences, words[even - _SLACK]) : bisect_right(sentences, words[even + _SLACK])]
        cuts.append(min((abs(end - words[even]), end) for end in near or [words[even]])[1])
    return [text[start:end].strip() for start, end in pairwise([0, *cuts, len(text)])]
