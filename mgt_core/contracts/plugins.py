"""The base class of all plug-ins, and those of attacks, readers and analyses.

A plug-in's typed fields are its parameters, and the docstring under a field is its help. Type a model as `CausalModel`,
`EncoderModel`, `EmbeddingModel`, `Seq2SeqModel`, `GeneratorModel` or `Annotated[str, ModelRole(suggestions)]`, so that
its revision is recorded. The names `classifier` and, in a token detector, `max_tokens` are taken. In a long `score`,
call `engine.monitor.check()` between batches so that Stop works.

The cache notices edits to a plug-in's file, to your files that it imports or names, and new versions of the packages
that it imports. If its scores depend on anything else, set `cached = False`. A plain function is never cached. Give
`--plugin` again whenever you load a detector that was trained from one.

Suppose that a detector should now skip a text's first five tokens. That changes its numbers, so raise its `version`.
Let `migrate` restore the old behaviour for the folders that were trained before:

    version = 2
    skip: int = 5

    @classmethod
    def migrate(cls, version, parameters):
        return parameters | {"skip": 0}

Without `migrate`, those folders give raw scores and no verdicts. So they do after any edit to the code, constants or
files that the detector uses. Comments and docstrings do not count.
"""

import inspect
import random
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from mgt_core.contracts.digests import definition_digest, plugin_digest
from mgt_core.contracts.engine import Engine
from mgt_core.contracts.events import InputError, Refusal
from mgt_core.contracts.records import Record
from mgt_core.contracts.settings import Parameter, Settings

if TYPE_CHECKING:
    import pandas as pd


class Plugin(Settings):
    """A named method. Its fields are its parameters, and its docstring's first paragraph describes it."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it whenever the method's output changes. `migrate` then says what becomes of folders trained before."""
    paper: ClassVar[str] = ""
    cost: ClassVar[str] = ""
    groups: ClassVar[tuple[str, ...] | Mapping[str, Mapping[str, Any]]] = ()
    """The `@name` groups that include it, or for each of them the parameters that it has there."""
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Named sets of parameters, chosen with `preset=NAME`. A parameter that is given as well wins."""
    slow: ClassVar[bool] = False
    """Whether a text costs many forward passes. A public demo leaves it out."""
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Other defaults for parameters that it inherits, which keep their limits and help."""
    key_variable: ClassVar[str] = ""
    """The environment variable that holds the key of its service. The app offers a password field for it."""
    code: ClassVar[str] = ""
    """A digest of the user's code that defined it and its bases, as it was then. It is empty for a built-in one."""
    definition_code: ClassVar[str] = ""
    """The same for only the statements that it uses. A trained folder gives verdicts while they are unchanged."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.code += plugin_digest(cls.__module__)
        cls.definition_code += definition_digest(cls.__module__, cls.__qualname__.partition(".")[0])

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for name, value in vars(cls).get("defaults", {}).items():
            cls.model_fields[name].default = value

    @classmethod
    def create(cls, owner: str, /, **values: Any) -> Self:
        """Validate a user's values, on top of those of the preset that they name."""
        if "preset" in values and "preset" not in cls.model_fields:
            if (name := str(values.pop("preset"))) not in cls.presets:
                raise InputError(f"{owner} has no preset {name!r}. Choose from: {', '.join(cls.presets) or 'none'}.")
            values = {**cls.presets[name], **values}
        return super().create(owner, **values)

    @classmethod
    def migrate(cls, version: int, parameters: dict[str, Any]) -> dict[str, Any] | None:
        """The parameters with which it gives the same numbers as an earlier version gave with these.

        If there are none, a folder trained with that version still scores, but gives no verdict.
        """
        return None

    @classmethod
    def restore(cls, owner: str, version: int, parameters: dict[str, Any]) -> tuple[Self, int]:
        """A stored method, and the version whose numbers it gives."""
        migrated = cls.migrate(version, dict(parameters)) if version < cls.version else None
        if migrated is None and version != cls.version and (gone := parameters.keys() - cls.model_fields.keys()):
            raise InputError(
                f"{owner} was trained with another version of {cls.name}, which had the parameter {min(gone)}. Train "
                "it again, or have the plug-in's migrate turn the old parameters into the new ones."
            )
        if migrated is None:
            return cls.create(owner, **parameters), cls.version
        return cls.create(owner, **migrated), version

    @classmethod
    def parameters(cls) -> list[Parameter]:
        """The models first, then the method's own parameters, then those that it shares with others."""
        order = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
        return sorted(super().parameters(), key=lambda p: (not p.role, order.index(p.name)))

    @classmethod
    def description(cls) -> str:
        """The first paragraph of its docstring, on one line."""
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split("\n\n")[0].split())

    def models(self) -> dict[str, str]:
        """The models that it names, by parameter."""
        return {p.name: model for p in self.parameters() if p.role and (model := getattr(self, p.name))}

    def passes(self) -> dict[str, float]:
        """For each of `models`, about how many forward passes a text costs. It serves only estimates of time."""
        return dict.fromkeys(self.models(), 1)

    def server_requests(self, text: str) -> float:
        """About how many requests a text costs if its model is a server. A paid run announces their sum."""
        return 1

    def left_at_default(self, *names: str) -> tuple[str, ...]:
        """Those of these parameters that have their default values."""
        return tuple(name for name in names if getattr(self, name) == type(self).model_fields[name].default)

    def check(self, engine: Engine) -> None:
        """Raise `InputError` for whatever would fail later. It is called before any work is done."""

    def destinations(self) -> dict[str, bool]:
        """Each address that it sends texts to, apart from its models, and whether a parameter sets that address."""
        return {}


class Attack(Plugin):
    """Changes texts so that detectors miss them. One that needs no model extends `TextAttack`."""

    writes: ClassVar[bool] = False
    """Whether a model chooses words of the result, so that an attacked human text is no longer wholly human."""

    @abstractmethod
    def run(self, texts: Sequence[str], rngs: Sequence[random.Random], engine: Engine) -> Sequence[str | Refusal]:
        """Each attacked text, or why the attack failed on it. All of a text's randomness must come from its `rng`."""

    def has_model_words(self) -> bool:
        """`writes`, for an attack in which that depends on the parameters."""
        return self.writes

    def caveat(self) -> str | None:
        """What a reader of its results must be told, with these parameters."""
        return None

    def shown_texts(self, seed: int) -> Sequence[Record]:
        """The labelled texts that it learns from. A run refuses to test on any of them."""
        return ()


class TextAttack(Attack):
    """An attack that needs no model."""

    cost = "no model"

    @abstractmethod
    def apply(self, text: str, rng: random.Random) -> str:
        """The attacked text. Raise `Refusal` for a text that the attack does not apply to."""

    def run(self, texts: Sequence[str], rngs: Sequence[random.Random], engine: Engine) -> Sequence[str | Refusal]:
        results: list[str | Refusal] = []
        for text, rng in zip(texts, rngs, strict=True):
            try:
                results.append(self.apply(text, rng))
            except Refusal as refusal:
                results.append(refusal)
        return results


class Reader(Plugin):
    """Reads a file format of your own."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings of the files to read in a folder, such as ".log". By default it is every file."""

    @abstractmethod
    def read(self, path: Path) -> Iterable[Record | Mapping[str, Any]]:
        """A record or a row for each item. Rows are then understood like those of any table."""


class Analysis(Plugin):
    """Adds a section of your own to every report."""

    @abstractmethod
    def run(self, predictions: "pd.DataFrame") -> Any:
        """From one data set's rows of predictions.csv to a string, a DataFrame, a Plotly figure or a list of them."""
