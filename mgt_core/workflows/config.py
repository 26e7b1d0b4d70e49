"""The options of each verb: the keywords of its function, and the flags of its command.

This module imports nothing heavy, so that the command line can show its help at once.
"""

import math
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mgt_core.contracts import CausalModel
from mgt_core.contracts.settings import Settings

POLICIES = ("probability", "accuracy", "f1", "youden")
DEFAULT_DETECTOR = "fast-detectgpt"
DEFAULT_DETECTORS = (
    "likelihood",
    "rank",
    "log-rank",
    "entropy",
    "lrr",
    "gltr",
    "fast-detectgpt",
    "stylometric",
)
DEFAULT_ATTACK = "zero-width"
DEFAULT_GENERATOR = "HuggingFaceTB/SmolLM2-360M-Instruct"


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _texts(value: Any) -> Any:
    """Let one spec stand for a list of one, and a path for its text."""
    return [_text(each) for each in (value if isinstance(value, list | tuple) else [value])]


def _threshold(value: Any) -> str | float | None:
    if value is None or value in POLICIES:
        return None if value is None else str(value)
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"give a number or one of {', '.join(POLICIES)}")
    return number


Specs = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Place = Annotated[Path, AfterValidator(Path.expanduser)]


class Common(Settings):
    seed: int = 0
    """Seeds splits, samples, attacks, generation and training."""
    plugins: Annotated[tuple[Path, ...], BeforeValidator(_texts)] = ()
    """A Python file that registers your own detectors or attacks. Repeat it for several."""


class RunsModels(Common):
    device: str = "auto"
    """auto, cpu, mps, cuda or cuda:N."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """The precision that models run at. 16 bits halve the memory but move scores, and are slow on a CPU."""
    batch_size: int | None = Field(None, ge=1)
    """Texts in one batch. By default batches are sized for the device."""
    limit: int | None = Field(None, ge=1)
    """Use a stratified sample of this many records."""
    no_cache: bool = False
    """Neither read nor write the score cache."""
    min_words: int = Field(50, ge=0)
    """Refuse shorter texts. 0 turns that refusal off."""


class Fits(RunsModels):
    split: str | None = None
    """train:validation:test for data without a stored split (8:1:1 by default). none tests on every record
    and fits nothing."""
    threshold: Annotated[str | float | None, BeforeValidator(_threshold)] = None
    """How the threshold is fixed before the test: probability (0.5; the default), accuracy, f1, youden,
    or a number on the score's scale."""
    out: Place | None = None
    """The folder to write. By default it is a new one in the workspace."""


class BuildConfig(RunsModels):
    generator: Annotated[CausalModel, BeforeValidator(_text)] = DEFAULT_GENERATOR
    """The causal model that writes the machine texts: a Hub id or a folder."""
    out: Place | None = None
    """The folder to write. By default it is a new one in the workspace."""
    limit: int | None = Field(None, ge=1)
    """Stop at this many pairs, made from a seeded sample of the human texts."""
    split: str | None = None
    """train:validation:test, or none. By default a stored split is kept, and other data is split 8:1:1."""
    max_words: int = Field(300, ge=1)
    """Longer human texts are cut at a sentence end before this length."""
    temperature: float = Field(0.8, ge=0.01, le=10)
    """Higher values make unlikely tokens more likely."""
    top_p: float = Field(0.95, gt=0, le=1)
    """Sample from the likeliest tokens that hold this share of the probability."""
    top_k: int = Field(0, ge=0)
    """Sample from this many of the likeliest tokens. 0 means all, and 1 is greedy decoding."""

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if self.max_words < self.min_words:
            raise ValueError("max_words must not be below min_words")
        return self


class AttackConfig(Common):
    attacks: Specs = Field(min_length=1)
    """An attack, as name or name:key=value. Repeat it for several; typo+homoglyph is a chain."""
    all_splits: bool = False
    """Attack the machine texts of every stored split, not only those of the test split."""
    out: Place | None = None
    """The .jsonl file to write. By default it is a new one in the workspace."""


class ScoreConfig(RunsModels):
    detectors: Specs = Field(min_length=1)
    """A detector, as name, name:key=value or a trained detector's folder. Repeat it for several."""
    out: Place | None = None
    """The .jsonl file to write. By default none is written."""


class TrainConfig(Fits):
    detector: Annotated[str, BeforeValidator(_text)]
    """The detector to calibrate or fine-tune, as name or name:key=value."""
    split: str | None = None
    """train:validation:test for data without a stored split (8:1:1 by default). none trains on every record."""


class EvaluateConfig(Fits):
    detectors: Specs = ()
    """A detector, as name, name:key=value or a trained detector's folder. Repeat it for several. By default:
    the one-model detectors and stylometric."""
    attacks: Specs = ()
    """An attack on the machine texts of the test set. Repeat it for several; typo+homoglyph is a chain."""


class DetectConfig(RunsModels):
    detectors: Specs = Field((DEFAULT_DETECTOR,), min_length=1)
    """A detector, as name, name:key=value or a trained detector's folder. Only a trained one gives a
    probability and a verdict."""
    attacks: Specs = ()
    """Also score each text under this attack."""
