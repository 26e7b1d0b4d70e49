"""Whole machine texts, each cut to the length of its human partner."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mgt_core.building import prompts
from mgt_core.building.design import Design, Part, Partner
from mgt_core.building.variants import Variant
from mgt_core.contracts import Record
from mgt_core.data.dataset import with_text
from mgt_core.text.segment import collapse_whitespace


@dataclass(frozen=True)
class Pairs(Design):
    """`templates` are those of the whole sweep. The other fields are Build's options of the same names."""

    templates: frozenset[str]
    prefix_words: int | None
    keep_prefix: bool
    untrimmed: bool

    def plan(self, human: Record, variant: Variant) -> Partner:
        opening = any(prompts.uses_opening(template, human) for template in self.templates)
        excerpt = prompts.excerpt(human.text, self.min_words, variant.max_words, opening, self.prefix_words)
        part = Part(prompts.render(variant.template, human, excerpt), excerpt, continues=variant.mode == "continue")
        return Partner(human, variant, excerpt, [part])

    def accept(self, partner: Partner, part: Part, text: str) -> str:
        if "{text}" in partner.variant.template:
            text = prompts.without_sure_comments(text, part.excerpt.rest)
        asked = f"{prompts.STYLES[partner.variant.style]} {partner.variant.template}"
        prompts.check_text(text, part.excerpt, partner.variant.mode, asked, self.min_words)
        return text if self.untrimmed else collapse_whitespace(text)

    def misfits(self, partners: Sequence[Partner]) -> Iterator[tuple[Partner, Part, str]]:
        matched = self._cut(partners)[1]
        for index, partner in enumerate(partners):
            if index not in matched:
                yield partner, partner.parts[0], "the two texts have no sentence ends at a common length"

    def records(self, partners: Sequence[Partner]) -> tuple[Record, list[Record]]:
        source, lead, (human, machines) = partners[0].source, partners[0].excerpt.lead, self._cut(partners)
        prefix = lead if self.keep_prefix else ""
        meta = {**source.meta, "span": [len(lead) - len(prefix), len(lead) + len(human)]}
        stored = source if self.untrimmed else replace(with_text(source, prefix + human), meta=meta)
        facts = {"generation": {"prefix_characters": len(lead)}} if self.keep_prefix else {}
        return stored, [replace(p.record(prefix + machines[n]), meta=facts) for n, p in enumerate(partners)]

    def _cut(self, partners: Sequence[Partner]) -> tuple[str, dict[int, str]]:
        texts, human = dict(enumerate(partner.text for partner in partners)), partners[0].excerpt.rest
        if self.untrimmed:
            return human, texts
        return prompts.common_cut(human, texts, self.min_words, partners[0].variant.max_words)
