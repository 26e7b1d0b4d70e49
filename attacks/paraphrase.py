"""Paraphrases: sentence by sentence, in DIPPER's windows, or a passage at a time."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from mgt_core.contracts import GeneratorModel, register
from mgt_core.data.text import collapse_whitespace

from ._edits import MGT_EVAL, STUMBLING_BLOCKS
from ._rewriting import TRAINED_TO_REWRITE, Place, Rewriting, piece, sentence_groups
from ._steps import Job, Steps

PEGASUS = "tuner007/pegasus_paraphrase"
DIPPER = "kalpeshk2011/dipper-paraphraser-xxl"
Level = Literal[0, 20, 40, 60, 80, 100]
Style = Literal["auto", "instruction", "native"]

_CONTEXT_TOKENS = 250
_CONTEXT_CHARACTERS = 2000
_AMOUNTS = {0: "none", 20: "a little", 40: "some", 60: "much", 80: "most", 100: "all"}


@register("paraphrase-llm")
class LlmParaphrase(Rewriting):
    """Has an instruction-tuned model rewrite each passage in other words."""

    paper = MGT_EVAL
    cost = "a generation as long as the text"

    def rewrite(self, job: Job, places: Sequence[Place]) -> Steps[list[str]]:
        return self.write(job, [piece(job, place) for place in places], self.wording)

    @staticmethod
    def wording(text: str) -> str:
        return (
            "Rewrite this passage thoroughly, in other words. Keep its meaning, its language and its length. "
            f"Reply with the new passage alone.\n\n{text}"
        )


@register("paraphrase-sentence")
class SentenceParaphrase(Rewriting):
    """Paraphrases sentences one by one, each without its context."""

    paper = STUMBLING_BLOCKS
    cost = "a generation for each sentence"
    groups = ("mgteval",)
    presets = {"paper": {"model": PEGASUS}}
    shortest = 0.3  # Pegasus shortens as it paraphrases

    model: GeneratorModel = "google/flan-t5-base"
    """Pegasus, an instruction-tuned model, or a server, openai:MODEL[@URL], which is sent the text."""
    rate: float = Field(1, ge=0, le=1)
    """The share of the sentences that are rewritten."""
    temperature: float = Field(1, gt=0, le=10)
    """Higher values make unlikely words more likely."""
    top_p: float = Field(0.96, gt=0, le=1)
    """Sample from the likeliest tokens that hold this share of the probability."""
    prompt: Style = "auto"
    """native gives the model the bare sentence, and auto does so for Pegasus. Others get an instruction."""

    def units(self, text: str) -> list[Place]:
        return sentence_groups(text, 1)

    def rewrite(self, job: Job, places: Sequence[Place]) -> Steps[list[str]]:
        trained = self.prompt == "auto" and job.engine.architecture(self.model) in TRAINED_TO_REWRITE
        sentences = [piece(job, place) for place in places]
        if trained or self.prompt == "native":
            return self.write(job, sentences, str, instructed=False)
        return self.write(job, sentences, "Paraphrase this sentence, keeping all that it says: {}".format)

    def caveat(self) -> str | None:
        if self.model != PEGASUS:
            return f"paraphrase-sentence runs {self.model}. Published results are those of Pegasus (preset=paper)."
        return None


@register("paraphrase-dipper")
class DipperParaphrase(Rewriting):
    """Paraphrases three sentences at a time, with the text so far as context, to a set diversity."""

    paper = "Krishna et al. 2023, arXiv:2303.13408"
    cost = "a generation for each window, one after the other"
    groups = {"raid": {"order": 0, "top_p": 0.75}}
    presets = {"paper": {"model": DIPPER, "prompt": "native", "temperature": 1}}

    lexical: Level = 60
    """How far the words should change."""
    order: Level = 60
    """How far their order should change."""
    sentences: int = Field(3, ge=1, le=20)
    """The sentences in one window."""
    rate: float = Field(1, ge=0, le=1)
    """The share of the windows that are rewritten."""
    temperature: float = Field(0.8, gt=0, le=10)
    """DIPPER samples at 1, at which a small stand-in invents much."""
    top_p: float = Field(0.96, gt=0, le=1)
    """Sample from the likeliest tokens that hold this share of the probability."""
    prompt: Style = "auto"
    """native is DIPPER's own format, and auto uses it if the model's name has "dipper" in it. Others get an
    instruction, and no context."""

    @property
    def _native(self) -> bool:
        return self.prompt == "native" or (self.prompt == "auto" and "dipper" in self.model.lower())

    def units(self, text: str) -> list[Place]:
        return sentence_groups(text, self.sentences)

    def rewrite(self, job: Job, places: Sequence[Place]) -> Steps[list[str]]:
        if not self._native:
            return (yield from self.write(job, [piece(job, place) for place in places], self._instruction))
        rewrites, context, position = [], "", 0
        for place in places:
            context = collapse_whitespace(f"{context} {job.text[position : place[0]]}"[-_CONTEXT_CHARACTERS:])
            context = "".join(
                job.engine.split(self.model, context, tokens=_CONTEXT_TOKENS // 2, share=0.2)[-2:]
            ).strip()
            [new] = yield from self.write(job, [piece(job, place)], self._format(context).format, instructed=False)
            rewrites.append(new)
            context, position = f"{context} {new}", place[1]
        return rewrites

    def _format(self, context: str) -> str:
        """The model was trained on similarity, which is 100 minus the diversity."""
        codes = f"lexical = {100 - self.lexical}, order = {100 - self.order}"
        return " ".join(filter(None, [codes, context.replace("{", "{{").replace("}", "}}"), "<sent> {} </sent>"]))

    def _instruction(self, text: str) -> str:
        return (
            f"Rewrite this passage in other words. Change {_AMOUNTS[self.lexical]} of its wording and "
            f"{_AMOUNTS[self.order]} of its order, and keep its meaning. Reply with the new passage alone.\n\n{text}"
        )

    def caveat(self) -> str | None:
        if not self._native:
            return f"paraphrase-dipper runs {self.model} as a stand-in. For DIPPER itself, give preset=paper."
        return None
