"""Missing articles."""

import random
import re

from pydantic import Field

from mgt_core.contracts import TextAttack, register

from ._edits import RAID, floored, pick, splice
from ._lexicon import require_english

_ARTICLE = re.compile(r"(?<= )(?:an?|the) (?=\S)")


@register("article-deletion")
class ArticleDeletion(TextAttack):
    """Deletes some of the words a, an and the. English only."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.5, ge=0, le=1)
    """The share that is deleted, of the lower-case articles that stand between spaces."""

    def apply(self, text: str, rng: random.Random) -> str:
        require_english(text, self.rate)
        articles = [(*match.span(), "") for match in _ARTICLE.finditer(text)]
        return splice(text, pick(articles, floored(self.rate, len(articles)), rng))
