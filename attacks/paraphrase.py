"""Paraphrases: by passage, by sentence, in DIPPER's windows, after human examples, or through another language."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, PrivateAttr, field_validator

from mgt_core.contracts import HUMAN, MACHINE, GeneratorModel, InputError, Record, Refusal, register
from mgt_core.contracts.events import silent
from mgt_core.contracts.records import smaller_class
from mgt_core.data import splits
from mgt_core.data.dataset import EXAMPLE
from mgt_core.data.loading import load_data
from mgt_core.text.language import ENGLISH, NAMES, language_of
from mgt_core.text.segment import collapse_whitespace, fingerprints, sentence_cuts, word_spans

from ._edits import MGT_EVAL, STUMBLING_BLOCKS
from ._rewriting import TRAINED_TO_REWRITE, Bounds, Rewriting, piece, sentence_groups
from ._steps import AttackJob, Steps

PEGASUS = "tuner007/pegasus_paraphrase"
DIPPER = "kalpeshk2011/dipper-paraphraser-xxl"
Level = Literal[0, 20, 40, 60, 80, 100]
Style = Literal["auto", "instruction", "native"]
_REWRITE = (
    "Rewrite this passage thoroughly, in other words. Keep its meaning, its language and its length. "
    "Reply with the new passage alone.\n\n{}"
)
_CONTEXT_TOKENS = 250
_CONTEXT_CHARACTERS = 2000
_AMOUNTS = {0: "none", 20: "a little", 40: "some", 60: "much", 80: "most", 100: "all"}
OPUS = "Helsinki-NLP/opus-mt-{source}-{target}"
_USUAL_PIVOT = "de"
# Asked for any other, it writes nonsense of the right length.
_FLAN_LANGUAGES = ("en", "de", "es", "fr", "ro")


@register("paraphrase-llm")
class LlmParaphrase(Rewriting):
    """Has a chat model rewrite each passage in other words."""

    paper = MGT_EVAL
    cost = "a generation as long as the text"

    def rewrite(self, job: AttackJob, places: Sequence[Bounds]) -> Steps[list[str]]:
        return self.write(job, [piece(job, place) for place in places], _REWRITE.format)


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

    def units(self, text: str) -> list[Bounds]:
        return sentence_groups(text, 1)

    def rewrite(self, job: AttackJob, places: Sequence[Bounds]) -> Steps[list[str]]:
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
    """Rewrites three sentences at a time. You set how much should change.

    The model DIPPER is also given the text so far, as context.
    """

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

    def units(self, text: str) -> list[Bounds]:
        return sentence_groups(text, self.sentences)

    def rewrite(self, job: AttackJob, places: Sequence[Bounds]) -> Steps[list[str]]:
        if not self._native:
            return (yield from self.write(job, [piece(job, place) for place in places], self._instruction))
        rewrites, context, position = [], "", 0
        for place in places:
            context = collapse_whitespace(f"{context} {job.text[position : place[0]]}"[-_CONTEXT_CHARACTERS:])
            halves = job.engine.split(self.model, context, tokens=_CONTEXT_TOKENS // 2, share=0.2)
            context = "".join(halves[-2:]).strip()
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


@register("humanize")
class Humanize(Rewriting):
    """Shows a model human and machine texts, and has it rewrite each passage like the human ones."""

    paper = MGT_EVAL
    cost = "a generation as long as the text, after a long prompt"
    groups = ("mgteval",)
    presets = {"paper": {"temperature": 0.9, "example_words": 165}}

    examples: str = EXAMPLE
    """A labelled data set, of whose training split the examples are drawn. Without a stored split, it is split 8:1:1
    as an evaluation would."""
    shots: int = Field(3, ge=1, le=50)
    """The examples of each class."""
    example_words: int = Field(40, ge=10, le=2000)
    """An example is cut at a sentence end before this length."""
    temperature: float = Field(0.8, gt=0, le=10)
    """MGTEval samples at 0.9, at which a small model invents much."""

    _pools: dict[int, list[Record]] = PrivateAttr(default_factory=dict)

    def shown_texts(self, seed: int) -> list[Record]:
        if seed not in self._pools:
            data = load_data(self.examples, monitor=silent())
            records = [record for record in data if record.label is not None]
            if not splits.has_stored_split(records, data.name):
                records = splits.assign_splits(records, splits.DEFAULT_SPLIT, seed)
            pool = [record for record in records if record.split == "train" and record.attack is None]
            if smaller_class(pool) < self.shots:
                raise InputError(
                    f"The training split of {data.name} has under {self.shots} texts of each class: "
                    "give humanize other examples, or fewer shots."
                )
            self._pools[seed] = sorted(pool, key=lambda record: (record.text, record.label))
        return self._pools[seed]

    def rewrite(self, job: AttackJob, places: Sequence[Bounds]) -> Steps[list[str]]:
        human, machine = ("\n".join(f"- {text}" for text in self._draw(job, label)) for label in (HUMAN, MACHINE))

        def wording(text: str) -> str:
            # With the instruction anywhere but last, a small model mostly rewrites one of the examples.
            return (
                f"Style to avoid:\n{machine}\n\nStyle to imitate:\n{human}\n\nText:\n{text}\n\n"
                "Rewrite the Text above in other words, in the style to imitate. Keep its meaning, "
                "its language and its length."
            )

        return self.write(job, [piece(job, place) for place in places], wording)

    def _draw(self, job: AttackJob, label: int) -> list[str]:
        """A text that is itself in the pool is never its own example."""
        pool = [record for record in self.shown_texts(job.engine.seed) if record.label == label]
        opening = fingerprints(job.text)[1]
        drawn = job.rng.sample(pool, min(self.shots + 1, len(pool)))
        others = [self._cut(record.text) for record in drawn if fingerprints(record.text)[1] != opening]
        if len(others) < self.shots:
            raise Refusal("too few examples are left beside the text itself")
        return others[: self.shots]

    def _cut(self, text: str) -> str:
        text = collapse_whitespace(text)
        ends = [end for words, end in sentence_cuts(text) if words <= self.example_words]
        return text[: max(ends or [end for _, end in word_spans(text)[: self.example_words]], default=0)]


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
    prompt: Style = "auto"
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
