"""Base classes of detectors, attacks and readers. docs/plugins.md shows how to write one."""

import hashlib
import inspect
import math
import random
import sys
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from mgt_core.contracts.engine import Engine, TokenRequest, TokenStats
from mgt_core.contracts.errors import Refusal
from mgt_core.contracts.honest import Raw, Score
from mgt_core.contracts.records import Record
from mgt_core.contracts.settings import CausalModel, Settings

DEFAULT_MODEL = "EleutherAI/gpt-neo-125m"
T = TypeVar("T")


class Plugin(Settings):
    """A named method. Its fields are its parameters, and its docstring's first paragraph describes it."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it whenever the method's output changes: stored calibrations of other versions are refused."""
    paper: ClassVar[str] = ""
    cost: ClassVar[str] = ""
    groups: ClassVar[tuple[str, ...]] = ()
    """The `@name` presets that include it."""
    code: ClassVar[str] = ""
    """A digest of the file that defined it, as that file was then."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        file = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
        # A class typed into a notebook has no file, and its scores are reused only while that class lives.
        cls.code = hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else uuid.uuid4().hex

    @classmethod
    def description(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split("\n\n")[0].split())

    def models(self) -> dict[str, str]:
        """The models that it names, by parameter."""
        return {p.name: model for p in self.parameters() if p.role and (model := getattr(self, p.name))}


class Attack(Plugin):
    """Changes a text so that detectors miss it."""

    @abstractmethod
    def apply(self, text: str, rng: random.Random) -> str:
        """Return the attacked text. All randomness must come from `rng`."""


class Reader(Plugin):
    """Reads a file format of your own."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings of the files to read in a folder, such as ".log". By default it is every file."""

    @abstractmethod
    def read(self, path: Path) -> Iterable[Record | Mapping[str, Any]]:
        """A record or a row for each item. Rows are then understood like those of any table."""


class Detector(Plugin):
    """Turns texts into scores. Most detectors extend one of the narrower classes below."""

    direction: ClassVar[Literal["higher", "lower"]] = "higher"
    """Where machine text lies on the scale of a scalar raw value."""
    features: ClassVar[tuple[str, ...]] = ()
    """The names of the raw values, if they form a vector."""

    def requests(self) -> tuple[TokenRequest, ...]:
        """The statistics that `score` will ask for, so that the engine can share passes between detectors."""
        return ()

    @abstractmethod
    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        """One score for each text, in order, that does not depend on the other texts."""

    def combine(self, features: tuple[float, ...]) -> float | None:
        """The score of a feature vector before anything is fitted, if the method has one."""
        return None

    def _measure(self, statistic: Callable[[T], Raw], subject: T) -> Score:
        try:
            raw = statistic(subject)
        except Refusal as refusal:
            return Score(refused=str(refusal))
        numbers = tuple(map(float, raw)) if isinstance(raw, tuple) else (float(raw),)
        if not all(map(math.isfinite, numbers)):
            return Score(refused="the statistic is not a finite number")
        if isinstance(raw, tuple):
            return Score(self.combine(numbers), numbers)
        return Score(numbers[0] if self.direction == "higher" else -numbers[0], numbers[0])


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

    @abstractmethod
    def request(self) -> TokenRequest:
        """The models whose statistics `statistic` receives."""

    @abstractmethod
    def statistic(self, tokens: TokenStats) -> Raw:
        """The method's own value. Raise `Refusal` for a text that has none."""

    def requests(self) -> tuple[TokenRequest, ...]:
        return (self.request(),)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return [
            self._measure(self.statistic, tokens) if tokens else Score(refused="too short: under two tokens")
            for tokens in engine.token_stats(self.request(), texts)
        ]


class OneModelDetector(TokenDetector):
    """A token detector with a `model` parameter."""

    cost = "one shared forward pass"

    model: CausalModel = DEFAULT_MODEL
    """The language model that scores the text."""

    def request(self) -> TokenRequest:
        return TokenRequest(self.model)


class TrainableDetector(Plugin):
    """A recipe for a detector with weights of its own. It holds only settings; what it learns is a folder."""

    @abstractmethod
    def fit(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path) -> None:
        """Learn from `train`, select on `validation`, and write the result into `folder` without pickles."""

    @abstractmethod
    def load(self, folder: Path) -> Detector:
        """The detector that scores with what `fit` wrote."""
