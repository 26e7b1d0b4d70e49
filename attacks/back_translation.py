"""Translation into another language and back."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, field_validator

from mgt_core.contracts import GeneratorModel, InputError, Refusal, register
from mgt_core.text.language import ENGLISH, NAMES, language_of

from ._edits import MGT_EVAL
from ._rewriting import TRAINED_TO_REWRITE, Bounds, Rewriting, piece, sentence_groups
from ._steps import AttackJob, Steps

OPUS = "Helsinki-NLP/opus-mt-{source}-{target}"
_USUAL_PIVOT = "de"
# Asked for any other, it writes nonsense of the right length.
_FLAN_LANGUAGES = ("en", "de", "es", "fr", "ro")


@register("back-translation")
class BackTranslation(Rewriting):
    """Translates each sentence into another language and back."""

    paper = MGT_EVAL
    cost = "two generations for each sentence and round"
    groups = ("mgteval",)
    presets = {"paper": {"model": OPUS}}
    shortest = 0.4
    translates = True

    model: GeneratorModel = "google/flan-t5-base"
    """An instruction-tuned model, a server, or translation models with {source} and {target} in their name."""
    rate: float = Field(1, ge=0, le=1)
    """The share of the sentences that make the trip."""
    language: str | None = None
    """The texts' language, as a code such as en. Left empty, it is found for each text."""
    pivot: str | None = None
    """The language to go through. Left empty, it is German for English texts, and English for others."""
    rounds: int = Field(1, ge=1, le=10)
    """How often the trip is made."""
    temperature: float = Field(0.3, gt=0, le=10)
    """For an instruction-tuned model. Higher values make unlikely words more likely."""
    beams: int = Field(5, ge=1, le=20)
    """For a translation model. With one beam it samples."""
    prompt: Literal["auto", "instruction", "native"] = "auto"
    """native gives the model the bare sentence, and auto does so for opus-mt. Others get an instruction."""

    @field_validator("language", "pivot")
    @classmethod
    def _known(cls, code: str | None) -> str | None:
        if code is not None and code not in NAMES:
            raise ValueError(f"give one of {', '.join(NAMES)}")
        return code

    def models(self) -> dict[str, str]:
        """Which pair of translation models is needed is known only once a text's language is."""
        if self._named("", "") == self.model:
            return super().models()
        return dict(zip(("out", "back"), self._pair(self.language), strict=True)) if self.language else {}

    def passes(self) -> dict[str, float]:
        return {key: 2 * self.rounds * count for key, count in super().passes().items()}

    def units(self, text: str) -> list[Bounds]:
        return sentence_groups(text, 1)

    def rewriter(self, job: AttackJob) -> str:
        out, back = self._pair(language := self._language(job))
        try:
            bare = [self._is_bare(job, model) for model in (out, back)]
        except InputError as error:
            if self.models():
                raise
            raise Refusal(f"no model translates {NAMES[language]}: {error}".rstrip(".")) from error
        if out == back and all(bare):
            raise InputError(f"{out} translates one way only: name the pair, as in {OPUS}.")
        return out

    def rewrite(self, job: AttackJob, places: Sequence[Bounds]) -> Steps[list[str]]:
        language, sentences = self._language(job), [piece(job, place) for place in places]
        pivot = self._pivot(language)
        for source, target in [(language, pivot), (pivot, language)] * self.rounds:
            if self._is_bare(job, model := self._named(source, target)):
                sentences = yield from self.write(job, sentences, str, model=model, instructed=False, beams=self.beams)
            else:
                wording = f"Translate this from {NAMES[source]} to {NAMES[target]}, and add nothing: {{}}".format
                sentences = yield from self.write(job, sentences, wording, model=model)
        if language_of(" ".join(sentences)) == pivot != language_of(" ".join(piece(job, place) for place in places)):
            raise Refusal(f"the text came back in {NAMES[pivot]}")
        return sentences

    def caveat(self) -> str | None:
        if self.model != OPUS:
            return f"back-translation runs {self.model}. Published results are those of opus-mt (preset=paper)."
        return None

    def _language(self, job: AttackJob) -> str:
        language = self.language or language_of(job.text)
        if language not in NAMES:
            raise Refusal("its language is not one that this attack knows")
        if language == self.pivot:
            raise Refusal(f"the text is in {NAMES[language]}, which is the pivot")
        for code in (language, self._pivot(language)) if "flan-t5" in self.model.lower() else ():
            if code not in _FLAN_LANGUAGES:
                raise Refusal(f"Flan-T5 cannot translate {NAMES[code]}, so give another model, or preset=paper")
        return language

    def _pivot(self, language: str) -> str:
        return self.pivot or (_USUAL_PIVOT if language == ENGLISH else ENGLISH)

    def _named(self, source: str, target: str) -> str:
        return self.model.replace("{source}", source).replace("{target}", target)

    def _pair(self, language: str) -> tuple[str, str]:
        return self._named(language, self._pivot(language)), self._named(self._pivot(language), language)

    def _is_bare(self, job: AttackJob, model: str) -> bool:
        trained = job.engine.architecture(model) in TRAINED_TO_REWRITE
        return self.prompt == "native" or (self.prompt == "auto" and trained)
