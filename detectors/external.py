"""Detectors that others have made: Hugging Face classifiers, a paid service, and scores computed elsewhere.

Of the named classifiers, only OpenAI's two have been run here. The authors' thresholds are not applied. The machine
class is the one that the authors' code reads, but that of `roberta-mixed` is known only from others' code. `mage`
leaves out a few of its authors' smaller repairs, such as turning i into I.

On the 150 pairs of XSum and GPT-3.5 that Bao et al. published, `openai-detector` has an AUROC of 0.9149 and
`openai-detector-large` 0.8507, where they report 0.9150 and 0.8507. The base model's probabilities differ from theirs
by 0.0031 at most. The command is `mgt evaluate xsum_gpt-3.5-turbo.raw_data.json --split none -d SPEC`.
"""

import os
import re
import unicodedata
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from mgt_core.contracts import (
    HUMAN,
    MACHINE,
    Detector,
    Engine,
    InputError,
    ModelRole,
    Monitor,
    Record,
    Refusal,
    Score,
    ScoringService,
    class_named,
    register,
)

_OPENAI = "openai-community/roberta-base-openai-detector"
ClassifierModel = Annotated[str, ModelRole((_OPENAI, "Hello-SimpleAI/chatgpt-detector-roberta"))]
_MORE_NAMES = {"fake": MACHINE, "real": HUMAN, "human_produced": HUMAN}
_PUNCTUATION = str.maketrans(
    dict.fromkeys("“”„«»", '"') | dict.fromkeys("‘’‚´`", "'") | dict.fromkeys("–‐−", "-") | {"—": " - "}
)
_CONTACTS = re.compile(
    r"(?:https?://|www\.)\S+|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]*\w"
    r"|(?<!\d)(?:\+\d{1,3} ?)?\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}\b"
)
_CONTROL_TOKENS = re.compile(r"<(?:pad|/?s|unk|\|endoftext\|)>")
_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[,.?!;:)]|n't)|(?<=\() ")
_MARKS = r"""\[\]{}()'"-"""
_NOT_READ, _MARKS_IN_A_ROW = re.compile(rf"[^ A-Za-z0-9.?!,:;{_MARKS}]"), re.compile(f"[{_MARKS}]{{2,}}")
_GPTZERO_ADDRESS = "https://api.gptzero.me"
_GPTZERO_CHARACTERS = 150_000


def _normal(label: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", label).casefold()).strip("_")


def _meaning(label: str) -> int | None:
    if negated := re.fullmatch(r"(?:not|non|no|pre)_(.+)", _normal(label)):
        return HUMAN if _meaning(negated[1]) == MACHINE else None
    return _MORE_NAMES.get(_normal(label), class_named(label))


def machine_classes(model: str, given: Sequence[str], engine: Engine) -> tuple[int, ...]:
    """The indices of the machine classes: those that the user named, or those whose labels leave no doubt."""
    labels = engine.labels(model)
    listed = ", ".join(f"{index} ({label})" for index, label in enumerate(labels))
    if not given:
        meanings = [_meaning(label) for label in labels]
        if {*meanings} == {HUMAN, MACHINE} or meanings == [MACHINE]:
            return tuple(index for index, meaning in enumerate(meanings) if meaning == MACHINE)
        raise InputError(
            f"The labels of {model} do not say which class is machine text: {listed}. Look it up in the model's "
            "documentation, and give it as in classifier:model=...,machine=0."
        )
    classes = set()
    for name in given:
        named = [index for index, label in enumerate(labels) if _normal(label) == _normal(name)]
        numbered = [index for index in range(len(labels)) if str(index) == name]
        if len(matches := {*named, *numbered}) != 1:
            raise InputError(f"machine={name} is not one class of {model}. Choose from: {listed}.")
        classes |= matches
    if len(classes) == len(labels) > 1:
        raise InputError(f"machine names every class of {model}: leave the human one out.")
    return tuple(sorted(classes))


@register("classifier")
class Classifier(Detector):
    """Any ready-made text classifier from Hugging Face, as it is.

    The raw value is the log-odds that it gives the machine class.
    """

    paper = "see the model's own card"
    cost = "one encoder pass"

    model: ClassifierModel
    """A Hub id or a folder, with the weights of its head."""
    machine: tuple[str, ...] = ()
    """The label or number of the machine class, or of several. Left empty, the labels' names must settle it."""
    max_tokens: int = Field(512, ge=8)
    """Texts are cut after this many tokens, or at the model's own limit. Results give the share read."""

    @field_validator("machine", mode="before")
    @classmethod
    def _as_names(cls, given: Any) -> list[str]:
        return [str(name) for name in (given if isinstance(given, list | tuple) else [given])]

    def check(self, engine: Engine) -> None:
        classes, labels = machine_classes(self.model, self.machine, engine), engine.labels(self.model)
        if "machine" not in self.model_fields_set and type(self) in _ONE_LOGIT and len(labels) > 1:
            raise InputError(
                f"{self.name} reads a single logit, but {self.model} has {len(labels)} classes. "
                "Give the machine class as machine=..."
            )
        against = [
            label
            for index, label in enumerate(labels)
            if _meaning(label) == (HUMAN if index in classes else MACHINE if len(labels) == 2 else -1)
        ]
        if against:
            problem = f"{self.name} reads {labels[classes[0]]!r} as machine text, but {self.model} has {against[0]!r}"
            # A published classifier's own class is the one that its authors' code reads, so its model has changed.
            if "machine" not in self.model_fields_set:
                raise InputError(f"{problem}, which says otherwise. Give the class as machine=...")
            engine.monitor.warn(f"{problem}, which says otherwise.")

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return engine.classify(self.model, texts, self.max_tokens, machine_classes(self.model, self.machine, engine))


@register("openai-detector")
class OpenAiDetector(Classifier):
    """OpenAI's ready-made classifier from 2019. It learnt from GPT-2, which is far older than today's chatbots.

    It is RoBERTa-base. The raw value is the log-odds of machine text.
    """

    paper = "Solaiman et al. 2019, arXiv:1908.09203"
    defaults = {"model": _OPENAI, "machine": ("0",)}


@register("openai-detector-large")
class LargeOpenAiDetector(OpenAiDetector):
    """The larger of OpenAI's two classifiers from 2019. It too learnt from GPT-2.

    It is RoBERTa-large. The raw value is the log-odds of machine text.
    """

    defaults = {"model": "openai-community/roberta-large-openai-detector"}


@register("simpleai")
class SimpleAi(Classifier):
    """A ready-made classifier that learnt from early ChatGPT's answers to questions.

    It is RoBERTa-base, trained on HC3. The raw value is the log-odds of machine text.
    """

    paper = "Guo et al. 2023, arXiv:2301.07597"
    defaults = {"model": "Hello-SimpleAI/chatgpt-detector-roberta", "machine": ("1",)}


@register("radar")
class Radar(Classifier):
    """A ready-made classifier that was trained to resist paraphrasing. Its licence forbids commercial use.

    It is RoBERTa-large. The raw value is the log-odds of machine text.
    """

    paper = "Hu et al., NeurIPS 2023, arXiv:2307.03838"
    defaults = {"model": "TrustSafeAI/RADAR-Vicuna-7B", "machine": ("0",)}


@register("mage")
class Mage(Classifier):
    """A ready-made classifier that learnt from the texts of 27 language models.

    It is a Longformer. As in its training, a text is first reduced to ASCII letters, digits and common punctuation,
    without links or contacts. The raw value is the log-odds of machine text.
    """

    paper = "Li et al., ACL 2024, arXiv:2305.13242"
    defaults = {"model": "yaful/MAGE", "machine": ("0",), "max_tokens": 2048}

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        plain = [_plain_ascii(text) for text in texts]
        scores = iter(super().score([text for text in plain if text], engine))
        return [next(scores) if text else Score(refused="most of the text has no form in ASCII") for text in plain]


def _plain_ascii(text: str) -> str:
    """The characters that MAGE's authors keep, on one line, or an empty string if that would lose most of it."""
    kept = unicodedata.normalize("NFKD", text.translate(_PUNCTUATION)).encode("ascii", "ignore").decode()
    lost = 2 * sum(map(str.isalnum, kept)) < sum(map(str.isalnum, text))
    kept = _SPACE_BEFORE_PUNCTUATION.sub("", " ".join(_CONTROL_TOKENS.sub("", kept).split()))
    kept = _MARKS_IN_A_ROW.sub("", _NOT_READ.sub("", _CONTACTS.sub("", kept)))
    return "" if lost else " ".join(kept.split())


@register("autextification")
class Autextification(Classifier):
    """A ready-made classifier from the AuTexTification competition.

    It is RoBERTa-base. The raw value is the log-odds of its label generated.
    """

    paper = "Sarvazyan et al., IberLEF 2023, arXiv:2309.11285 (the task)"
    defaults = {"model": "arincon/roberta-base-autextification-detection", "machine": ("generated",)}


@register("ruatd")
class Ruatd(Classifier):
    """A ready-made classifier for Russian, from the RuATD competition.

    It is ruRoBERTa-large. The raw value is the log-odds of machine text.
    """

    paper = "Shamardina et al., Dialogue 2022, arXiv:2206.01583 (the task)"
    defaults = {"model": "orzhan/ruroberta-ruatd-binary", "machine": ("0",)}


@register("roberta-mixed")
class RobertaMixed(Classifier):
    """A ready-made classifier that learnt from Wikipedia introductions and abstracts.

    It is RoBERTa. The raw value is the log-odds of machine text.
    """

    paper = "see the card of andreas122001/roberta-mixed-detector"
    defaults = {"model": "andreas122001/roberta-mixed-detector", "machine": ("1",)}


@register("tmr")
class Tmr(Classifier):
    """A ready-made classifier. It learnt from the RAID benchmark, so do not test it on that.

    It is RoBERTa-base. The raw value is the log-odds of machine text.
    """

    paper = "see the card of Oxidane/tmr-ai-text-detector"
    groups = ("raid-leaders",)
    defaults = {"model": "Oxidane/tmr-ai-text-detector", "machine": ("1",)}


@register("desklib")
class Desklib(Classifier):
    """A large ready-made classifier by Desklib. It learnt from the RAID benchmark, so do not test it on that.

    It is DeBERTa-v3-large. The raw value is its one logit, the log-odds of machine text.
    """

    paper = "see the card of desklib/ai-text-detector-v1.01"
    groups = ("raid-leaders",)
    defaults = {"model": "desklib/ai-text-detector-v1.01", "machine": ("0",), "max_tokens": 768}


@register("modernbert-raid")
class ModernBertRaid(Classifier):
    """A ready-made classifier. It learnt from the benchmarks RAID and MAGE, so do not test it on those.

    It is ModernBERT-base. The raw value is the log-odds of machine text.
    """

    paper = "Drayson et al. 2025, arXiv:2502.15654"
    groups = ("raid-leaders",)
    defaults = {"model": "GeorgeDrayson/modernbert-ai-detection-raid-mage", "machine": ("1",), "max_tokens": 4096}


@register("vanguard")
class Vanguard(Classifier):
    """A large ready-made classifier from the PAN 2026 competition.

    It is ModernBERT-large. The raw value is its one logit, the log-odds of machine text.
    """

    paper = "see the card of ShantanuT01/vanguard-ai-text-detector"
    defaults = {"model": "ShantanuT01/vanguard-ai-text-detector", "machine": ("0",)}


_ONE_LOGIT = (Desklib, Vanguard)
"""Their class 0 is the machine one only because they have no other."""


@register("gptzero")
class GptZeroDetector(Detector):
    """Sends each text to the service GPTZero, which costs money. Its answers are kept, so you pay for a text once.

    The key comes from GPTZERO_API_KEY. The raw value is the service's own figure, from 0 to 1, for the whole text being
    generated.

    It has been tested only against a stand-in, and is in no group and no public app. It sends the first 150,000
    characters, and reads `class_probabilities.ai`, or else `completely_generated_prob`. A refused key, or an answer
    from another version than `api_version`, ends the run. A text is refused after four failed requests. After ten such
    texts in a row, the rest are refused without being sent.
    """

    paper = "a commercial service: gptzero.me"
    cost = "one paid request"
    key_variable = "GPTZERO_API_KEY"

    api_version: str | None = None
    """The version of its model, such as 2024-11-04-base. Left empty, it is the latest when a text is first sent."""
    url: str = _GPTZERO_ADDRESS
    """The service's address, which receives the texts and the key."""

    @field_validator("url")
    @classmethod
    def _without_slash(cls, url: str) -> str:
        return url.rstrip("/")

    def destinations(self) -> dict[str, bool]:
        return {self.url: True}

    def check(self, engine: Engine) -> None:
        self.score([], engine)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        # Its clients differ on the name of this field.
        pinned = dict.fromkeys(("modelVersion", "version"), self.api_version) if self.api_version else {}
        service = ScoringService(
            name="GPTZero",
            address=self.url,
            path="v2/predict/text",
            key_variable=self.key_variable,
            key_header="x-api-key",
            identity=(self.name, self.url, self.api_version),
            max_characters=_GPTZERO_CHARACTERS,
            body=lambda text: {"document": text} | pinned,
            read=lambda answer: _score_and_note(answer, self.api_version),
        )
        return engine.ask(service, texts)


def _score_and_note(answer: Any, pinned: str | None) -> tuple[float, str]:
    try:
        document, field = answer["documents"][0], "class_probabilities.ai"
        if (value := (document.get("class_probabilities") or {}).get("ai")) is None:
            value, field = document["completely_generated_prob"], "completely_generated_prob"
        version = str(answer.get("version") or answer.get("modelVersion") or document.get("version") or "")
    except (LookupError, TypeError, AttributeError):
        raise Refusal("GPTZero's answer holds no score") from None
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise Refusal("GPTZero's score is not a number from 0 to 1")
    if pinned and version and not version.startswith(pinned):
        raise InputError(f"GPTZero answered with another version than {pinned}: correct api_version, or leave it out.")
    return value, f"{field}, version {version or 'unknown'}"


@register("scores")
class Scores(Detector):
    """Takes the scores that another tool gave your texts, such as a commercial product. They can be on any scale.

    They come from a table of ids and scores, or from a column of the data. The raw value is the number given, and 85%
    is 0.85.

    A blank, `*%`, `<1%`, other text and a missing id are refusals. So are -1, -9, -99, -999 and -9999 among scores that
    are otherwise never negative, as they mark failures. Mixed scales, or one id with two scores, are an error.

    Type a threshold as the scores are typed, or as a percentage. With `higher=human`, the texts below it are flagged.
    Beside other detectors, a percentage applies only to the imported scores, and any other number to all. A folder that
    was calibrated on one table takes another as `-d FOLDER:file=TABLE`. `--min-words` does not apply.
    """

    paper = "whatever made the scores"
    cost = "none here"
    imports_scores = True

    file: str | None = None
    """A csv, tsv, xlsx, jsonl or json table with the columns id and score. Left empty, the data's own is read."""
    column: str = "score"
    """The column that holds the scores."""
    id_column: str = "id"
    """The column of that table that identifies each text, such as Submission ID."""
    higher: Literal["machine", "human"] = "machine"
    """Which class gets the higher scores."""

    @field_validator("file")
    @classmethod
    def _absolute(cls, file: str | None) -> str | None:
        """A calibrated copy must find it from any working folder."""
        return file and os.path.abspath(os.path.expanduser(file))  # noqa: PTH100, PTH111

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        raise InputError(f"{self.name} has scores only for the records of a data set: use mgt evaluate or mgt score.")

    def score_table(self) -> str | None:
        return self.file

    def look_up_scores(self, records: Sequence[Record], monitor: Monitor) -> list[Score]:
        from mgt_core.contracts import read_scores  # it imports every reader of tables

        values = read_scores(self.file, self.column, records, monitor, self.id_column)
        sign = 1 if self.higher == "machine" else -1
        return [Score(refused=value) if isinstance(value, str) else Score(sign * value, value) for value in values]
