"""Typed settings. Their fields are the only statement of a parameter: forms, options and docs derive from them."""

from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Final, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from mgt_core.contracts.events import InputError, did_you_mean


@dataclass(frozen=True)
class ModelRole:
    """Marks a field as a model: a Hub id, `id@revision` or a folder. Forms offer the suggestions."""

    suggestions: tuple[str, ...]


DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_GENERATOR = "HuggingFaceTB/SmolLM2-360M-Instruct"
_GPT2, _SMALL_CHAT = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
_BASE_MODELS = ("EleutherAI/gpt-neo-125m", _GPT2, "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M")
_ENCODERS = ("FacebookAI/roberta-base", "distilbert/distilroberta-base", "FacebookAI/xlm-roberta-base")
_EMBEDDERS = (DEFAULT_EMBEDDER, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")

CausalModel = Annotated[str, ModelRole((*_BASE_MODELS, _SMALL_CHAT, DEFAULT_GENERATOR))]
EncoderModel = Annotated[str, ModelRole(_ENCODERS)]
EmbeddingModel = Annotated[str, ModelRole(_EMBEDDERS)]
Seq2SeqModel = Annotated[str, ModelRole(())]
GeneratorModel = Annotated[str, ModelRole((DEFAULT_GENERATOR, _SMALL_CHAT, _GPT2, "google/flan-t5-base"))]
"""A local model of either kind, or a server: `openai:MODEL[@URL]` or `openai-completions:MODEL[@URL]`."""
TaskName = Literal["detection", "spans", "editing", "attribution"]
DETECTION: Final = "detection"
SPANS: Final = "spans"
EDITING: Final = "editing"
ATTRIBUTION: Final = "attribution"
WINDOW_WORDS = 60
"""The usual length of a sliding window, a little above the shortest text that is scored."""
DEFAULT_BASE_RATE = 0.02
CHAT, COMPLETIONS = "openai:", "openai-completions:"


def is_server(model: str) -> bool:
    """Whether a model's name stands for a server, which is sent the texts and gives no probabilities."""
    return model.startswith((CHAT, COMPLETIONS))


@dataclass(frozen=True)
class Parameter:
    """One field, described for a front end. `type` is the type of one value, also where `many` are taken."""

    name: str
    type: type
    default: Any
    help: str
    required: bool
    optional: bool
    many: bool
    choices: tuple[Any, ...]
    role: ModelRole | None


def _describe(name: str, info: FieldInfo) -> Parameter:
    annotation: Any = info.annotation
    metadata = list(info.metadata)
    optional = False
    if get_origin(annotation) in (Union, UnionType):
        members = [member for member in get_args(annotation) if member is not type(None)]
        optional = len(members) < len(get_args(annotation))
        annotation = members[0] if len(members) == 1 else str
    many = get_origin(annotation) in (tuple, list)
    if many:
        annotation = get_args(annotation)[0]
    if get_origin(annotation) is Annotated:
        annotation, *inner = get_args(annotation)
        metadata += inner
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    return Parameter(
        name=name,
        type=type(choices[0]) if choices else annotation,
        default=None if info.is_required() else info.get_default(call_default_factory=True),
        help=info.description or "",
        required=info.is_required(),
        optional=optional,
        many=many,
        choices=choices,
        role=next((item for item in metadata if isinstance(item, ModelRole)), None),
    )


class Settings(BaseModel):
    """Immutable, validated settings. The docstring under a field is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parameters(cls) -> list[Parameter]:
        """Its fields, described for a form or a command line."""
        return [_describe(name, info) for name, info in cls.model_fields.items()]

    @classmethod
    def create(cls, owner: str, /, **values: Any) -> Self:
        """Validate a user's values, and say in plain words what `owner` needs instead."""
        try:
            return cls(**values)
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                name = str(problem["loc"][0]) if problem["loc"] else None
                why = problem["msg"].removeprefix("Value error, ")
                if problem["type"] == "extra_forbidden":
                    known = ", ".join(cls.model_fields) or "none"
                    hint = did_you_mean(str(name), cls.model_fields) or f"It takes: {known}."
                    problems.append(f"there is no parameter {name!r}. {hint.removesuffix('.')}")
                elif problem["type"] == "missing":
                    problems.append(f"{name} is required")
                else:
                    problems.append(f"{name}={problem['input']!r} is not valid: {why}" if name else why)
            raise InputError(f"{owner}: {'; '.join(problems)}.".replace("?.", "?")) from None
