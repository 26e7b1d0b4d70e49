"""The options that several verbs share, in groups. Like the verbs' configs, it imports nothing heavy."""

import json
import math
import operator
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from mgt_core.contracts.settings import (
    ATTRIBUTION,
    DEFAULT_EMBEDDER,
    DETECTION,
    SPANS,
    WINDOW_WORDS,
    CausalModel,
    EmbeddingModel,
    Settings,
    TaskName,
)
from mgt_core.contracts.specs import parse_value
from mgt_core.data.options import Encoding, ReadOptions, in_ascii

POLICIES = ("probability", "accuracy", "f1", "youden", "certified")
DEFAULT_FPR = 0.01
_FLAGS = {
    "detector": ("-d", "--detector"),
    "detectors": ("-d", "--detector"),
    "attacks": ("-a", "--attack"),
    "plugins": ("--plugin",),
}


def flags_of(option: str) -> tuple[str, ...]:
    """The command-line flags of an option, the shortest first."""
    return _FLAGS.get(option, (f"--{option.replace('_', '-')}",))


def as_list(value: Any) -> Any:
    """Let one spec stand for a list of one, and a path for its text."""
    items = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]


def _threshold(value: Any) -> str | float | None:
    """A policy, a number, or a percentage. That stays text, as only the scores can tell which number it stands for."""
    if value is None or value in POLICIES:
        return None if value is None else str(value)
    typed = in_ascii(str(value)).strip()
    digits = typed.removesuffix("%").strip()
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", digits):
        raise ValueError("its comma could mark decimals or thousands, so write it with a point or without the comma")
    try:
        number = float(digits.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"give a number or one of {', '.join(POLICIES)}")
    return f"{str(number).removesuffix('.0')}%" if typed.endswith("%") else number


def _sweep(value: Any) -> Any:
    """One value, a list, or a list written as [a,b]."""
    listed = (parse_value(v, v) if isinstance(v, str) and v.startswith("[") else [v] for v in as_list(value))
    return [item for values in listed for item in values]


# A stored run is found again by its options, so one that is newer than the run must not show among them.
IF_GIVEN = Field(exclude_if=operator.not_)
Sweep = BeforeValidator(_sweep)
Specs = Annotated[tuple[str, ...], BeforeValidator(as_list)]
# Unlike Path's own method, this one accepts a name such as ~$a, which is no user's.
OutputPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]  # noqa: PTH111


class VerbOptions(Settings):
    """The options of every verb."""

    seed: int = 0
    """Fixes every random choice, so that the same seed gives the same splits, samples, attacks and training."""
    plugins: Annotated[tuple[Path, ...], BeforeValidator(as_list)] = ()
    """A Python file that registers your own detectors, attacks or readers. Repeat it for several."""


class OutputOptions(VerbOptions):
    """The options of every verb that writes a result."""

    out: OutputPath | None = None
    """The folder to write. By default it is a new one in the workspace."""
    overwrite: bool = False
    """Replace other results that are already there."""


class DatasetOptions(ReadOptions, OutputOptions):
    """The options of every verb that takes a data set."""


class RayOptions(Settings):
    """The options that spread the work over Ray."""

    engine: Literal["local", "ray"] = "local"
    """Where scoring and attacks run: in this process, or on Ray. RAY_ADDRESS names a cluster to join."""
    workers: int | None = Field(None, ge=1)
    """Ray's workers. By default there is one for each GPU, or else for each core that memory allows."""

    @model_validator(mode="after")
    def _on_ray(self) -> Self:
        if self.workers and self.engine != "ray":
            raise ValueError("workers needs the engine ray")
        return self


class ModelOptions(VerbOptions):
    """The options of every verb that may run a model."""

    device: str = "auto"
    """auto, cpu, mps, cuda or cuda:N. With several, such as cuda:0,cuda:1, each model goes to one of them."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """How exactly models calculate. float16 and bfloat16 need half the memory of float32, and change scores a little.
    They are slow on most CPUs, so auto chooses them only on an NVIDIA GPU."""
    quantization: Literal["8bit", "4bit"] | None = None
    """Shrink each model to 8 or 4 bits a number, so that a large one fits. This needs the package bitsandbytes. It
    saves no time, and can change scores a lot."""
    batch_size: int | None = Field(None, ge=1)
    """The most texts in one batch. By default batches are sized for the device."""
    limit: int | None = Field(None, ge=1)
    """Use a random sample of this many texts, with the same mix of human and machine texts."""
    no_cache: bool = False
    """Compute every score afresh, ask servers again even if that costs money, and keep none of it for later."""
    min_words: int = Field(50, ge=0)
    """A text with fewer words is not judged. With 0, every text is."""
    trust_remote_code: bool = False
    """Let this run's models run the Python code that some come with. Read that code first."""
    concurrency: int = Field(4, ge=1, le=256)
    """How many requests are sent to a server at once."""
    timeout: float = Field(120, gt=0)
    """Seconds to wait for a server's answer."""
    retries: int = Field(6, ge=0, le=100)
    """How often a request is repeated after a time-out, a rate limit or a server's fault."""
    extra_body: str | None = Field(None, exclude_if=operator.not_)
    """A JSON object of further fields for each request to a server; null removes a field. It is saved."""

    @field_validator("extra_body", mode="before")
    @classmethod
    def _json_object(cls, value: Any) -> Any:
        value = json.dumps(value) if isinstance(value, dict) else value
        if isinstance(value, str) and not isinstance(json.loads(value), dict):
            raise ValueError("give a JSON object")
        return value


class DefenceOptions(Settings):
    """The options of the Unicode defence."""

    defend: bool = False
    """Remove invisible characters and replace look-alike letters in every text. This is the Unicode defence."""
    defend_also: Annotated[tuple[Literal["accents", "whitespace"], ...], Sweep] = ()
    """Have the defence also strip accents or collapse whitespace, which changes real text. Repeat it for several."""

    @model_validator(mode="after")
    def _defends(self) -> Self:
        if self.defend_also and not self.defend:
            raise ValueError("defend_also needs defend")
        return self


class AttackOptions(Settings):
    """The options for making attacked copies and measuring their damage."""

    variants: int = Field(1, ge=1, le=100)
    """How many copies each attack makes of a text, each with other random changes."""
    attack_humans: bool = False
    """Attack the human texts too, to see whether the changes alone get them flagged."""
    damage: Annotated[tuple[Literal["similarity", "perplexity"], ...], Sweep] = ()
    """Also measure how far an attack changes the meaning (similarity) or the fluency (perplexity). Each needs a
    model. Repeat it for several."""
    embedder: EmbeddingModel = DEFAULT_EMBEDDER
    """The model that measures how close two texts are in meaning."""
    perplexity_model: CausalModel = "openai-community/gpt2"
    """The language model that measures fluency. A text that it finds hard to predict has a high perplexity."""

    @property
    def damage_models(self) -> list[str]:
        return [self.embedder if kind == "similarity" else self.perplexity_model for kind in self.damage]


class FitOptions(DatasetOptions, DefenceOptions, ModelOptions, RayOptions):
    """The options for the task, for splitting data and for fixing a threshold, which `train` and `evaluate` share."""

    task: TaskName = DETECTION
    """The question to answer. Did a machine write the text (detection)? Which parts of it (spans)? Is a person's text
    flagged once a machine has edited it (editing)? Which model wrote it (attribution)?"""
    window: int = Field(WINDOW_WORDS, ge=10)
    """For spans: a detector that marks no sentences by itself scores sliding windows of about this many words."""
    unknown: Specs = ()
    """For attribution: keep this generator or family out of training, to test the answer unknown. Repeat it for
    several."""
    split: str | None = None
    """The shares of training, validation and test texts, if the data has no split of its own. By default 8:1:1.
    With none, every text is tested and nothing is trained."""
    threshold: Annotated[str | float | None, BeforeValidator(_threshold)] = None
    """A text that scores above the threshold is flagged. Give a number, or a rule that sets it on the training
    texts: probability (the default: flag above 50%), accuracy, f1, youden or certified. For imported scores, write
    the number as they are written, such as 50%."""
    fpr: float | None = Field(None, ge=1e-6, le=0.5)
    """Set the threshold so that it flags at most this share of human texts, such as 0.01 for 1%. This certifies
    it, and needs only human texts."""
    confidence: float = Field(0.95, ge=0.5, le=0.999999)
    """How sure you want to be that the true false-positive rate is no higher."""
    bands: Annotated[tuple[PositiveInt, ...], Sweep, Field(max_length=20)] = ()
    """Give short and long texts their own thresholds. Name the lengths in words that divide them, as [100,200]."""
    worst_group: str | None = None
    """Make the false-positive rate hold for each group in this column, such as first language."""

    @property
    def compared_columns(self) -> tuple[str, ...]:
        return (self.worst_group,) if self.worst_group else ()

    @property
    def expects_spans(self) -> bool:
        return self.task == SPANS

    @property
    def has_fixed_threshold(self) -> bool:
        return self.threshold not in (None, *POLICIES)

    @property
    def certified_fpr(self) -> float | None:
        return self.fpr or (DEFAULT_FPR if self.threshold == "certified" else None)

    @model_validator(mode="after")
    def _certifies(self) -> Self:
        if self.fpr and self.threshold not in (None, "certified"):
            raise ValueError("fpr certifies the threshold, so leave threshold out")
        if (self.bands or self.worst_group) and not self.certified_fpr:
            raise ValueError("bands and worst_group need fpr")
        return self

    @model_validator(mode="after")
    def _of_its_task(self) -> Self:
        if self.window != WINDOW_WORDS and self.task != SPANS:
            raise ValueError("window needs the task spans")
        if self.unknown and self.task != ATTRIBUTION:
            raise ValueError("unknown needs the task attribution")
        return self


class ReportOptions(Settings):
    """The options for what a report shows."""

    by: Specs = ()
    """Also give the rates for each value of this column, such as writer. Repeat it for several."""
    with_texts: bool = False
    """Also save and show the texts of the worst mistakes, and columns with long values. Mind who gets the files."""
    no_texts: bool = False
    """Reports hold no texts by default. This also leaves out how each text was made, and the detectors' paths."""

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if self.with_texts and self.no_texts:
            raise ValueError("with_texts and no_texts contradict each other, so give one of them")
        return self


class DocumentOptions(ModelOptions):
    """The options of the verbs that take a pile of documents."""

    encoding: Encoding = None
    """The encoding of text files that are not in Unicode, such as cp1251 or gbk, if it is not recognised."""
    text_column: str | None = None
    """In a table, the column that holds the texts, if it is not recognised."""
