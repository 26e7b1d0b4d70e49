"""Human texts that a generator has edited, from fixing their grammar to rewriting them, with the measured distance.

Neither text is cut afterwards, as the distance would then count the cut. Nor is an edit rejected for changing too
little: that would leave only the heavier edits, and overstate how often a writer who fixed their grammar is flagged.

The degrees are `grammar`, `light`, `heavy` and `rewrite`. An edit is rejected if it is unfinished, or over a quarter
longer or shorter than its source.
"""

from collections.abc import Sequence
from dataclasses import replace

from mgt_core.building import prompts
from mgt_core.building.design import Design, Part, Partner
from mgt_core.building.variants import Variant
from mgt_core.contracts import Record, Refusal
from mgt_core.data.dataset import with_text
from mgt_core.text import replies
from mgt_core.text.segment import collapse_whitespace, count_words, editing_distance

_LENGTH_TOLERANCE = 0.25
_REQUESTS = {
    "grammar": "Correct only the mistakes of spelling, punctuation and grammar in the text below. Change nothing else.",
    "light": "Polish the text below lightly. Fix its mistakes and any awkward wording, and keep most of its words.",
    "heavy": "Edit the text below heavily. Improve the wording and the structure of every sentence.",
    "rewrite": "Rewrite the text below completely, in your own words.",
}
TEMPLATES = {
    degree: f"{request} Keep its meaning, length and language. {prompts.PLAIN}\n\n{{text}}"
    for degree, request in _REQUESTS.items()
}


class Edits(Design):
    """Each partner is the whole human text, edited to one degree."""

    def plan(self, human: Record, variant: Variant) -> Partner:
        excerpt = prompts.excerpt(human.text, self.min_words, variant.max_words, opening=False)
        instruction = prompts.render(TEMPLATES[variant.degree or ""], human, excerpt)
        return Partner(human, variant, excerpt, [Part(instruction, excerpt)])

    def accept(self, partner: Partner, part: Part, text: str) -> str:
        assert part.reply
        edit = prompts.without_comments(text)
        is_unfinished = part.reply.cut_off and edit == text
        human, text = part.excerpt.rest, collapse_whitespace(replies.strip(edit))
        if (stripped := replies.strip(human)) != human:
            # The writer's own "Of course!" or quotation marks are no preamble of the generator's.
            head, _, tail = human.partition(stripped)
            if head + tail and head in part.reply.text and tail in part.reply.text:
                text = head + text.removeprefix(head).removesuffix(tail) + tail
        if text == human:
            return text
        prompts.check_answer(text, self.min_words, human)
        prompts.check_prose(text, human, TEMPLATES[partner.variant.degree or ""], is_edit=True)
        if is_unfinished:
            raise Refusal("the edit ran past its limit of tokens")
        if abs(count_words(text) / count_words(human) - 1) > _LENGTH_TOLERANCE:
            raise Refusal("the edit is over a quarter longer or shorter than the human text")
        return text

    def records(self, partners: Sequence[Partner]) -> tuple[Record, list[Record]]:
        human = with_text(partners[0].source, partners[0].excerpt.rest)

        def edited(partner: Partner) -> Record:
            meta = {"degree": partner.variant.degree, "distance": editing_distance(human.text, partner.text)}
            return replace(partner.record(partner.text), author_class="edited", meta=meta)

        return human, list(map(edited, partners))
