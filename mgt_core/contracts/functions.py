"""A plain function from texts to scores, as a detector."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, ClassVar, get_type_hints

from pydantic import create_model

from mgt_core.contracts.code import definition_digest
from mgt_core.contracts.engine import Engine
from mgt_core.contracts.errors import Cancelled, InputError, Refusal
from mgt_core.contracts.hashing import digest
from mgt_core.contracts.honest import Score
from mgt_core.contracts.plugins import Detector

ScoringFunction = Callable[..., Iterable[Any]]


class FunctionDetector(Detector):
    function: ClassVar[ScoringFunction]
    cost = "your own function"
    cached = False  # it may depend on globals and files, of which nothing is known

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        arguments = {name: value for name, value in self if name not in Detector.model_fields}
        try:
            given = type(self).function(list(texts), **arguments)
            values = [given] * len(texts) if isinstance(given, Mapping | Set) else list(given)
        except Refusal as refusal:  # about one of them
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
    """Its arguments after the first become the detector's parameters."""
    name, hints = function.__name__, get_type_hints(function)
    fields: dict[str, Any] = {}
    for key, each in list(inspect.signature(function).parameters.items())[1:]:
        if key in Detector.model_fields or key in ("name", "preset") or hasattr(FunctionDetector, key):
            raise InputError(f"The parameter {key!r} of {name} has a name that every detector uses: rename it.")
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            plain = type(each.default) if isinstance(each.default, bool | int | float | str) else str | None
            fields[key] = (hints.get(key, plain), ... if each.default is each.empty else each.default)
    described = inspect.getdoc(function) or "A function of your own. Higher scores are more machine-like."
    detector = create_model(
        name, __base__=FunctionDetector, __module__=function.__module__, __doc__=described, **fields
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
        return repr([code.co_code, *(each for each in code.co_consts if not inspect.iscode(each))])
