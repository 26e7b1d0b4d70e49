"""The base classes of detectors, and the adapter that makes one of a plain function. See docs/plugins.md."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar, get_type_hints

from pydantic import Field, create_model

from mgt_core.contracts.digests import definition_digest, digest
from mgt_core.contracts.engine import Engine, TokenRequest, TokenStats
from mgt_core.contracts.events import Cancelled, InputError, Monitor, Refusal
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.records import Record
from mgt_core.contracts.scores import Raw, Score
from mgt_core.contracts.settings import CausalModel

DEFAULT_MODEL = "EleutherAI/gpt-neo-125m"
Classifier = Literal[
    "logistic-regression", "nearest-neighbours", "svc", "decision-tree", "random-forest", "mlp", "adaboost",
    "gradient-boosting",
]  # fmt: skip
LOGISTIC: Classifier = "logistic-regression"
WRITING_PASSES = 2.5
"""Writing a text costs about this many times as much as reading it, in a batch of ten or more."""
Output = Literal["score", "spans", "classes"]
T = TypeVar("T")
ScoringFunction = Callable[..., Iterable[Any]]


class Method(Plugin):
    """What a detector and the recipe for a trained one both declare. The core goes by this, and not by their class."""

    # Parameters share a namespace with these attributes, so give a new one a name that no parameter would have.
    outputs: ClassVar[tuple[Output, ...]] = ("score",)
    """What its scores hold. With "spans" or "classes", it fills that field of `Score` too."""
    imports_scores: ClassVar[bool] = False
    """Whether it reads no text, but looks up scores that records were given elsewhere. See `look_up_scores`."""
    has_weights: ClassVar[bool] = False
    """Whether it must learn weights before it can score, as a `TrainableDetector` does."""

    def requests(self) -> tuple[TokenRequest, ...]:
        """The statistics that `score` will ask for, so that the engine can share passes between detectors."""
        return ()

    def score_table(self) -> str | None:
        """The file that it imports scores from, if they are not part of the records."""
        return None

    def look_up_scores(self, records: Sequence[Record], monitor: Monitor) -> list[Score]:
        """One score for each record of a data set. A method that declares `imports_scores` defines it."""
        raise InputError(f"{self.name} declares imports_scores, so it must define look_up_scores.")


class Detector(Method):
    """Turns texts into scores. Most detectors extend one of the narrower classes below."""

    direction: ClassVar[Literal["higher", "lower"]] = "higher"
    """Where machine text lies on the scale of a scalar raw value."""
    features: ClassVar[tuple[str, ...]] = ()
    """The names of the raw values, if they form a vector."""
    cached: ClassVar[bool] = True
    """Whether its scores depend on its code, parameters and models alone, and so can be kept."""
    has_experts: ClassVar[bool] = False
    """Whether it hands each record to one of several detectors. See `expert_for`."""
    uses_defence: ClassVar[bool] = False
    """Whether it puts every text through the Unicode defence by itself."""

    classifier: Classifier = LOGISTIC
    """What is fitted to the detector's values when it is trained."""

    @abstractmethod
    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        """One score for each text, in order, that does not depend on the other texts."""

    def passages_read(self, text: str) -> list[str] | None:
        """The passages that it scores a text by, if it does not read it whole. `requests` then apply to those."""
        return None

    def expert_for(self, record: Record) -> "tuple[str, Detector]":
        """A note that names the expert for this record, and that expert. One that declares `has_experts` defines it."""
        raise InputError(f"{self.name} declares has_experts, so it must define expert_for.")

    def member_versions(self) -> dict[str, int]:
        """For each other detector that it is built on, the version whose numbers it gets."""
        return {}

    def built_on(self) -> Sequence[Plugin]:
        """The other detectors that it is built on, unless they stand in for an earlier version."""
        return ()

    def combine(self, features: tuple[float, ...]) -> float | None:
        """The score of a feature vector before anything is fitted, if the method has one."""
        return None

    def score_from(self, statistic: Callable[[T], Raw], subject: T | Refusal, share_read: float = 1.0) -> Score:
        """The `Score` for `statistic(subject)`, signed by `direction`. A value that is not finite is refused."""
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
        return [self.score_from(self.statistic, text) for text in texts]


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
            self.score_from(self.statistic, tokens, getattr(tokens, "share_read", 1.0))
            for tokens in engine.token_stats(self.requests()[0], texts)
        ]


class OneModelDetector(TokenDetector):
    """A token detector with a `model` parameter."""

    cost = "one shared forward pass"

    model: CausalModel = DEFAULT_MODEL
    """The language model that scores the text."""

    def request(self) -> TokenRequest:
        return TokenRequest(self.model)


class TrainableDetector(Method):
    """A recipe for a detector with weights of its own. It holds only settings; what it learns is a folder."""

    has_weights = True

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


class _FunctionDetector(Detector):
    function: ClassVar[ScoringFunction]
    cost = "your own function"
    cached = False  # it may depend on globals and files, of which nothing is known

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        arguments = {name: value for name, value in self if name not in Detector.model_fields}
        try:
            given = type(self).function(list(texts), **arguments)
            values = [given] * len(texts) if isinstance(given, Mapping | Set) else list(given)
        except Refusal as refusal:  # it refused one of the texts, so find out which
            alone = (score for text in texts for score in self.score([text], engine))
            return list(alone) if texts[1:] else [Score(refused=str(refusal) or "the function refused it")]
        except (Cancelled, InputError):
            raise
        except Exception as error:
            raise InputError(
                f"The function of {self.name} failed: {type(error).__name__}: {error}. "
                "It must take a list of texts and return a number for each."
            ) from error
        if len(values) != len(texts):
            raise InputError(f"The function of {self.name} gave {len(values)} scores for {len(texts)} texts: fix it.")
        return [self._score(value) for value in values]

    def _score(self, value: Any) -> Score:
        if value is None or isinstance(value, Refusal):
            return Score(refused=str(value or "") or "the function gave no score")
        try:
            number = float(value if not isinstance(value, str | bytes) else None)  # type: ignore[arg-type]
        except (TypeError, ValueError, RuntimeError):
            raise InputError(
                f"The function of {self.name} gave a {type(value).__name__}: return one number for each text, or None."
            ) from None
        return Score(number, number) if math.isfinite(number) else Score(refused="the function's score is not finite")


def as_detector(function: ScoringFunction) -> type[Detector]:
    """A detector class for a scoring function. The function's arguments after the first become its parameters."""
    name, hints = function.__name__, get_type_hints(function)
    fields: dict[str, Any] = {}
    for key, argument in list(inspect.signature(function).parameters.items())[1:]:
        # `outputs` is read from the class, so it stays free as the name of a parameter.
        if key in (*Detector.model_fields, "name", "preset") or (key != "outputs" and hasattr(_FunctionDetector, key)):
            raise InputError(f"The parameter {key!r} of {name} has a name that every detector uses: rename it.")
        if argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL):
            default = argument.default
            inferred = type(default) if isinstance(default, bool | int | float | str) else str | None
            fields[key] = (hints.get(key, inferred), ... if default is argument.empty else default)
    described = inspect.getdoc(function) or "A function of your own. Higher scores are more machine-like."
    detector = create_model(
        name, __base__=_FunctionDetector, __module__=function.__module__, __doc__=described, **fields
    )
    detector.function = function
    # A trained folder gives verdicts only while the function, and what it uses, is as it was.
    detector.definition_code = definition_digest(function.__module__, function.__qualname__.partition(".")[0])
    detector.version = int(digest(_source(function))[:8], 16)
    return detector


def _source(function: ScoringFunction) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # it was typed at a prompt
        code = function.__code__
        return repr([code.co_code, *(value for value in code.co_consts if not inspect.iscode(value))])
