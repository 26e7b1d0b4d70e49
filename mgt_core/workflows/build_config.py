"""The options of Build. Like those of the other verbs, they import nothing heavy."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    field_validator,
    model_validator,
)

from mgt_core.contracts.settings import COMPLETIONS, DEFAULT_GENERATOR, GeneratorModel, is_server
from mgt_core.contracts.specs import MAX_SWEEP
from mgt_core.workflows.options import IF_GIVEN, DatasetOptions, ModelOptions, OutputPath, Sweep

_WholeMode = Literal["continue", "rewrite", "polish", "topic", "answer", "template"]
_MixedMode = Literal["ending", "paragraphs", "sentences"]
_Degree = Literal["grammar", "light", "heavy", "rewrite"]
_KINDS = {"edit": "edited"} | dict.fromkeys(get_args(_MixedMode), "mixed")
_DEFAULT_SHARE = 0.4
LOCAL_SAMPLING = {"temperature": 0.8, "top_p": 0.95}
"""What a local model writes with unless the user says otherwise. A server is sent only what the user has set."""
EVASION_GRID = {
    "temperature": (0.8, 1.1),
    "top_p": (0.95, 1.0),
    "repetition_penalty": (1.0, 1.2),
    "style": ("plain", "person"),
}


class BuildConfig(DatasetOptions, ModelOptions):
    """The options of `build`."""

    swept: ClassVar[tuple[str, ...]] = (
        "generator",
        "mode",
        "share",
        "degree",
        "temperature",
        "top_p",
        "top_k",
        "repetition_penalty",
        "style",
        "max_words",
        "generation_seed",
    )
    """Each takes several values, and every combination of them writes a partner for each human text."""

    generator: Annotated[tuple[GeneratorModel, ...], Sweep, Field(min_length=1)] = (DEFAULT_GENERATOR,)
    """The model that writes: a Hugging Face id, a folder, or openai:MODEL[@URL]. Repeat it for several."""
    mode: Annotated[tuple[Literal[_WholeMode, _MixedMode, "edit"], ...], Sweep] = ()
    """What the model does with a human text. By default it continues the opening. With ending, paragraphs or
    sentences, it replaces only a part."""
    share: Annotated[tuple[Annotated[float, Field(ge=0.05, le=0.95)], ...], Sweep, IF_GIVEN] = ()
    """How much of a mixed text the generator writes, on average. By default it is 0.4."""
    degree: Annotated[tuple[_Degree, ...], Sweep, IF_GIVEN] = ()
    """How strongly the mode edit changes a text. By default each text is edited to all four degrees."""
    template: str | None = None
    """Your own prompt, with fields such as {text}, {opening}, {words} or any column's name."""
    out: OutputPath | None = None
    """The folder to write, or to resume. By default it is one in the workspace."""
    limit: int | None = Field(None, ge=1)
    """Use this many of the human texts, chosen at random. By default all are used."""
    split: str | None = None
    """The shares of training, validation and test texts, or none. By default the data's own split, or else 8:1:1."""
    max_words: Annotated[tuple[PositiveInt, ...], Sweep, Field(min_length=1)] = (300,)
    """Longer human texts are cut at a sentence end before this length."""
    temperature: Annotated[tuple[Annotated[float, Field(ge=0, le=10)], ...], Sweep] = ()
    """Higher values give more unusual words, and 0 always takes the likeliest. By default 0.8, or a server's own."""
    top_p: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], Sweep] = ()
    """Choose each word among the likeliest ones, which together have this probability. By default 0.95, or a server's
    own."""
    top_k: Annotated[tuple[NonNegativeInt, ...], Sweep, Field(min_length=1)] = (0,)
    """Choose each word among this many of the likeliest ones. 0 means all."""
    repetition_penalty: Annotated[tuple[PositiveFloat, ...], Sweep, Field(min_length=1)] = (1.0,)
    """Above 1, words that have already appeared become less likely."""
    style: Annotated[tuple[Literal["plain", "person", "student", "casual"], ...], Sweep, IF_GIVEN] = ()
    """Ask the generator to write like a person, like a student, or casually. plain asks for no style."""
    evasion: Annotated[bool, IF_GIVEN] = False
    """Write 16 machine texts for each human one, with settings that someone might try in order to escape detection.
    They combine two values each of temperature, top_p, repetition_penalty and style, unless you give your own."""
    watermark: Annotated[Literal["greenlist", "synthid"] | None, IF_GIVEN] = None
    """Hide a pattern in the choice of words, which the detector for this watermark can find. The generator cannot be a
    server. The secret key is read from the environment variable MGT_WATERMARK_KEY, and is never saved."""
    generation_seed: Annotated[tuple[int, ...], Sweep] = ()
    """Seeds the writing alone, to get several samples. By default it is the seed."""
    keep_prefix: bool = False
    """Keep the human opening at the start of both texts, as MGT-Eval does. Machine texts are then partly human."""
    prefix_words: int | None = Field(None, ge=1)
    """Make the opening exactly this many words, instead of the first whole sentences."""
    untrimmed: bool = False
    """Keep whole human texts and whole generations. Length and layout may then tell the classes apart."""

    @property
    def modes(self) -> tuple[str, ...]:
        return self.mode or ("template" if self.template else "edit" if self.degree else "continue",)

    @property
    def kind(self) -> str:
        """What the partners are: "whole" machine texts, "mixed" texts or "edited" ones."""
        return _KINDS.get(self.modes[0], "whole")

    @property
    def axes(self) -> dict[str, tuple[Any, ...]]:
        """The values of each swept option, with their defaults. An option that the modes do not have is None."""
        return {name: getattr(self, name) for name in self.swept} | {
            **{name: getattr(self, name) or (value,) for name, value in LOCAL_SAMPLING.items()},
            "mode": self.modes,
            "style": self.style or ("plain",),
            "share": self.share or (_DEFAULT_SHARE if self.kind == "mixed" else None,),
            "degree": self.degree or (get_args(_Degree) if self.kind == "edited" else (None,)),
            "generation_seed": self.generation_seed or (self.seed,),
        }

    @property
    def combinations(self) -> int:
        return math.prod(map(len, self.axes.values()))

    @model_validator(mode="before")
    @classmethod
    def _with_the_grid(cls, values: Any) -> Any:
        is_asked = isinstance(values, dict) and TypeAdapter(bool).validate_python(values.get("evasion", False))
        unset: Any = (None, (), [])
        return values | {k: grid for k, grid in EVASION_GRID.items() if values.get(k) in unset} if is_asked else values

    @model_validator(mode="after")
    def _can_steer(self) -> Self:
        takes_style = self.kind == "whole" and not any(name.startswith(COMPLETIONS) for name in self.generator)
        if {*self.style} - {"plain"} and not takes_style:
            raise ValueError("a style needs whole machine texts, and a generator that follows instructions")
        if self.watermark and any(map(is_server, self.generator)):
            raise ValueError("a watermark needs a local generator, as a server chooses its tokens by itself")
        if self.watermark and (0 in self.temperature or 1 in self.top_k):
            raise ValueError("a watermark needs a choice of tokens, so temperature cannot be 0, nor top_k 1")
        return self

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if min(self.max_words) < self.min_words:
            raise ValueError("max_words must not be below min_words")
        if bool(self.template) != ("template" in self.modes):
            raise ValueError("a template and the mode template go together")
        if self.keep_prefix and self.modes != ("continue",):
            raise ValueError("keep_prefix needs the mode continue")
        if any(_KINDS.get(mode, "whole") != self.kind for mode in self.modes):
            raise ValueError("whole, mixed and edited texts cut the human text differently, so build each kind apart")
        if self.share and self.kind != "mixed":
            raise ValueError("share needs the mode ending, paragraphs or sentences")
        if self.degree and self.kind != "edited":
            raise ValueError("degree needs the mode edit")
        if (self.untrimmed or self.prefix_words) and self.kind != "whole":
            raise ValueError("untrimmed and prefix_words do not apply to mixed or edited texts")
        if self.combinations > MAX_SWEEP:
            raise ValueError(f"a sweep may have up to {MAX_SWEEP:,} combinations")
        return self

    @field_validator(*swept)
    @classmethod
    def _once_each(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(values))
