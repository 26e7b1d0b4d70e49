"""Base classes of detectors, attacks, readers and analyses. docs/plugins.md shows how to write one."""

import inspect
import math
import random
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field

from mgt_core.contracts.code import definition_digest, plugin_digest
from mgt_core.contracts.engine import Engine, TokenRequest, TokenStats
from mgt_core.contracts.errors import InputError, Refusal
from mgt_core.contracts.events import Monitor
from mgt_core.contracts.honest import Raw, Score
from mgt_core.contracts.records import Record
from mgt_core.contracts.settings import CausalModel, Parameter, Settings

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_MODEL = "EleutherAI/gpt-neo-125m"
Classifier = Literal[
    "logistic-regression", "nearest-neighbours", "svc", "decision-tree", "random-forest", "mlp", "adaboost"
]
LOGISTIC: Classifier = "logistic-regression"
WRITING_PASSES = 7
"""About what writing a text costs, against reading it."""
T = TypeVar("T")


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
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split("\n\n")[0].split())

    def models(self) -> dict[str, str]:
        """The models that it names, by parameter."""
        return {p.name: model for p in self.parameters() if p.role and (model := getattr(self, p.name))}

    def passes(self) -> dict[str, float]:
        """For each of `models`, about how many forward passes a text costs. It serves only estimates of time."""
        return dict.fromkeys(self.models(), 1)

    def check(self, engine: Engine) -> None:
        """Raise `InputError` for whatever would fail later. It is called before any work is done."""

    def destinations(self) -> dict[str, bool]:
        """The addresses, beside its models', that it sends texts to, and whether a stored folder could choose each."""
        return {}


class Attack(Plugin):
    """Changes texts so that detectors miss them. One that needs no model extends `TextAttack`."""

    writes: ClassVar[bool] = False
    """Whether a model chooses words of the result, so that an attacked human text is no longer wholly human."""

    @abstractmethod
    def run(self, texts: Sequence[str], rngs: Sequence[random.Random], engine: Engine) -> Sequence[str | Refusal]:
        """Each attacked text, or why the attack failed on it. All of a text's randomness must come from its `rng`."""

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


class Detector(Plugin):
    """Turns texts into scores. Most detectors extend one of the narrower classes below."""

    direction: ClassVar[Literal["higher", "lower"]] = "higher"
    """Where machine text lies on the scale of a scalar raw value."""
    features: ClassVar[tuple[str, ...]] = ()
    """The names of the raw values, if they form a vector."""
    cached: ClassVar[bool] = True
    """Whether its scores depend on its code, parameters and models alone, and so can be kept."""

    classifier: Classifier = LOGISTIC
    """What is fitted to the detector's values when it is trained."""

    def requests(self) -> tuple[TokenRequest, ...]:
        """The statistics that `score` will ask for, so that the engine can share passes between detectors."""
        return ()

    @abstractmethod
    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        """One score for each text, in order, that does not depend on the other texts."""

    def member_versions(self) -> dict[str, int]:
        """For each other detector that it is built on, the version whose numbers it gets."""
        return {}

    def parts(self) -> Sequence[Plugin]:
        """The other detectors that it is built on, unless they stand in for an earlier version."""
        return ()

    def combine(self, features: tuple[float, ...]) -> float | None:
        """The score of a feature vector before anything is fitted, if the method has one."""
        return None

    def _measure(self, statistic: Callable[[T], Raw], subject: T | Refusal, share_read: float = 1.0) -> Score:
        if isinstance(subject, Refusal):
            return Score(refused=str(subject))
        try:
            raw = statistic(subject)
        except Refusal as refusal:
            return Score(refused=str(refusal))
        numbers = tuple(map(float, raw)) if isinstance(raw, tuple) else (float(raw),)
        if not all(map(math.isfinite, numbers)):
            return Score(refused="the statistic is not a finite number")
        if isinstance(raw, tuple):
            return Score(self.combine(numbers), numbers, share_read=share_read)
        return Score(numbers[0] if self.direction == "higher" else -numbers[0], numbers[0], share_read=share_read)


class TextDetector(Detector):
    """A detector that needs no model."""

    cost = "no model"

    @abstractmethod
    def statistic(self, text: str) -> Raw:
        """The method's own value. Raise `Refusal` for a text that has none."""

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return [self._measure(self.statistic, text) for text in texts]


class TokenDetector(Detector):
    """A detector that is arithmetic on token statistics."""

    max_tokens: int | None = Field(None, ge=2)
    """Read only this many tokens, as some papers do. Left empty, the whole text is read."""

    @abstractmethod
    def request(self) -> TokenRequest:
        """The models whose statistics `statistic` receives."""

    @abstractmethod
    def statistic(self, tokens: TokenStats) -> Raw:
        """The method's own value. Raise `Refusal` for a text that has none."""

    def requests(self) -> tuple[TokenRequest, ...]:
        request = self.request()
        return (replace(request, max_tokens=self.max_tokens) if self.max_tokens else request,)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return [
            self._measure(self.statistic, tokens, getattr(tokens, "share_read", 1.0))
            for tokens in engine.token_stats(self.requests()[0], texts)
        ]


class OneModelDetector(TokenDetector):
    """A token detector with a `model` parameter."""

    cost = "one shared forward pass"

    model: CausalModel = DEFAULT_MODEL
    """The language model that scores the text."""

    def request(self) -> TokenRequest:
        return TokenRequest(self.model)


class RecordDetector(Detector):
    """Looks up the scores that records were given elsewhere. It reads no text."""

    file: str | None = None
    """The table that it finds them in, by id. Without one they are part of the records."""

    @abstractmethod
    def look_up(self, records: Sequence[Record], monitor: Monitor) -> list[Score]:
        """One score for each record of a data set."""

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        raise InputError(f"{self.name} has scores only for the records of a data set: use mgt evaluate or mgt score.")


class Router(Detector):
    """Hands each record to one of several detectors."""

    @abstractmethod
    def route(self, record: Record) -> tuple[str, Detector]:
        """A note that names the route, and the detector at its end."""

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        routes = [self.route(Record("", text)) for text in texts]
        return [replace(to.score([text], engine)[0], note=note) for text, (note, to) in zip(texts, routes, strict=True)]


class PassageDetector(Detector):
    """Scores a text by its passages, in a form that no layout or invisible character changes."""

    @abstractmethod
    def passages(self, text: str) -> list[str]:
        """The parts that it reads."""

    @abstractmethod
    def passage_requests(self) -> tuple[TokenRequest, ...]:
        """The statistics that it asks for of each."""


class TrainableDetector(Plugin):
    """A recipe for a detector with weights of its own. It holds only settings; what it learns is a folder."""

    @abstractmethod
    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> Mapping[str, Any] | None:
        """Learn from `train`, select on `validation`, and write the result into `folder` without pickles.

        It may return facts for the model card, as JSON values by name.
        """

    def estimate(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine) -> float | None:
        """About how many seconds `fit` would take, if it can tell."""
        return None

    @abstractmethod
    def load(self, folder: Path) -> Detector:
        """The detector that scores with what `fit` wrote."""
