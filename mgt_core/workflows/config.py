"""The options of each verb: the keywords of its function, and the flags of its command. Build has its own module.

This module imports nothing heavy, so that the command line can show its help at once.
"""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mgt_core.contracts import registry
from mgt_core.contracts.settings import ATTRIBUTION, DEFAULT_BASE_RATE, DETECTION, EDITING, SPANS, TaskName
from mgt_core.workflows.options import (
    DEFAULT_FPR,
    IF_GIVEN,
    AttackOptions,
    DatasetOptions,
    DefenceOptions,
    DocumentOptions,
    FitOptions,
    ModelOptions,
    OutputOptions,
    OutputPath,
    RayOptions,
    ReportOptions,
    Specs,
    as_list,
)

DEFAULT_SIMILARITY_FLOOR = 0.8
DEFAULT_DETECTOR = "default"
DEFAULT_CALIBRATED = "fast-detectgpt"
DEFAULT_DETECTORS = ("likelihood", "rank", "log-rank", "entropy", "lrr", "gltr", "fast-detectgpt", "stylometric")
TASK_DETECTORS: dict[TaskName, tuple[str, ...]] = {
    DETECTION: DEFAULT_DETECTORS,
    SPANS: (DEFAULT_DETECTOR, DEFAULT_CALIBRATED),
    EDITING: (DEFAULT_DETECTOR, DEFAULT_CALIBRATED),
    ATTRIBUTION: ("attribution-features",),
}
"""What an evaluation tests unless it is given detectors."""
DEFAULT_ATTACK = "zero-width"
_MINE_ROUNDS = 2


def _as_name(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _detector(value: Any) -> Any:
    """A path is always a folder, so one that could be read as a spec gets ./ in front."""
    if not isinstance(value, os.PathLike):
        return value
    name = os.fspath(value)
    looks_like_spec = (
        name.startswith("@") or ":" in name or name in (DEFAULT_DETECTOR, *registry.available("detectors"))
    )
    is_bare = not Path(name).is_absolute() and not name.startswith(("~", "."))
    return f"./{name}" if is_bare and (looks_like_spec or not Path(name).is_dir()) else name


def _detectors(value: Any) -> Any:
    return [_detector(item) for item in (value if isinstance(value, list | tuple) else [value])]


Detectors = Annotated[tuple[str, ...], BeforeValidator(_detectors)]


class CompareConfig(ReportOptions, OutputOptions):
    """The options of `compare` and `mgt report`."""


class DataConfig(DatasetOptions, DefenceOptions):
    """The options of `mgt data`."""

    out: OutputPath | None = None
    """Also write the records to this .jsonl file."""
    audit: bool = False
    """Look for duplicates, overlap between splits, and shortcuts in length and layout."""
    limit: int | None = Field(None, ge=1)
    """Keep a random sample of this many texts, with the same mix of human and machine texts."""


class AttackConfig(DatasetOptions, ModelOptions, AttackOptions, RayOptions):
    """The options of `attack`."""

    attacks: Specs = Field(min_length=1)
    """An attack, as name or name:key=value. Repeat it for several; typo+homoglyph is a chain, and @raid a set."""
    min_words: int = Field(0, ge=0)
    """Count shorter texts as failures instead of attacking them."""
    limit: int | None = Field(None, ge=1)
    """Attack a random sample of this many texts. All the originals are still saved."""
    all_splits: bool = False
    """Attack the machine texts of every stored split, not only those of the test split."""
    out: OutputPath | None = None
    """The .jsonl file to write. By default it is a new one in the workspace."""


class ScoreConfig(DatasetOptions, ModelOptions, RayOptions):
    """The options of `score`."""

    detectors: Detectors = Field(min_length=1)
    """A detector, as name, name:key=value, or a trained detector's folder or hf:owner/name. Repeat it for several."""
    out: OutputPath | None = None
    """The .jsonl file to write. By default none is written."""
    raid: OutputPath | None = None
    """Write a submission to RAID's leaderboard into this folder, whose name becomes the detector's."""
    contact: str | None = None
    """The contact that the submission names, such as an e-mail address."""

    @model_validator(mode="after")
    def _submits(self) -> Self:
        if bool(self.raid) != bool(self.contact):
            raise ValueError("raid and contact go together")
        return self


class TrainConfig(FitOptions):
    """The options of `train`."""

    detector: Annotated[str, BeforeValidator(_detector)]
    """The detector to calibrate or fine-tune, as name or name:key=value. With fpr it may be a trained one."""
    split: str | None = None
    """The shares of training, validation and test texts, if the data has no split of its own. By default 8:1:1.
    With none, every text is used for training."""
    defend: bool = False
    """Remove invisible characters and replace look-alike letters first. The trained detector then does so too."""
    attacks: Annotated[Specs, IF_GIVEN] = ()
    """Also learn from copies of the training texts that this attack has disguised. Repeat it for several. If the
    attack has a model rewrite them, only machine texts are copied, as a rewritten human text is no longer human."""
    mine: Annotated[str | None, BeforeValidator(_as_name), IF_GIVEN] = None
    """A further data set of human texts, to cut down false flags. The detector picks those that look most machine-like
    to it, adds them to its training texts, and is trained again."""
    mine_rounds: int = Field(_MINE_ROUNDS, ge=1, le=20, exclude_if=lambda rounds: rounds == _MINE_ROUNDS)
    """How many times the detector picks more human texts and is trained again."""
    mine_size: Annotated[int | None, IF_GIVEN] = Field(None, ge=1)
    """The texts that a round adds. By default it is a fifth of the number of human training texts."""

    @model_validator(mode="after")
    def _hardens(self) -> Self:
        if not self.mine and (self.mine_size or self.mine_rounds != _MINE_ROUNDS):
            raise ValueError("mine_rounds and mine_size need mine")
        if (self.attacks or self.mine) and self.task == ATTRIBUTION:
            raise ValueError("attacks and mine do not apply to the task attribution")
        return self


class EvaluateConfig(ReportOptions, FitOptions, AttackOptions):
    """The options of `evaluate`."""

    detectors: Detectors = ()
    """A detector, as name, name:key=value, or a trained detector's folder or hf:owner/name. Repeat it for several.
    By default: seven that share one pass, and stylometric. Each other task has its own."""
    attacks: Specs = ()
    """An attack on the machine test texts. Repeat it for several; typo+homoglyph is a chain, and @raid a set."""
    defend: bool = False
    """Test each detector again with the Unicode defence, which removes invisible characters and replaces
    look-alike letters."""
    similarity_floor: float = Field(DEFAULT_SIMILARITY_FLOOR, ge=-1, le=1)
    """A rewritten text counts as keeping its meaning if it is at least this similar to the original. 1 is identical."""
    worst_case: Annotated[bool, IF_GIVEN] = False
    """Also test an attacker who tries all your attacks on each text, and hands in the copy with the lowest score. Only
    copies that keep the text's numbers, names and meaning count."""
    damage_budget: float = Field(1, ge=0, le=1, exclude_if=lambda share: share == 1)
    """For the worst case: how much of a text the attacker may visibly change, such as 0.1 for a tenth of it."""
    sensitivity: bool = False
    """Measure how far harmless changes move the scores: tidying spaces, removing Markdown or code, and lower-casing."""
    transfer: str | None = None
    """Also train on one kind of text at a time, and test on every kind. Name the column, such as domain."""
    leave_out: str | None = None
    """Also train without one kind of text at a time, and test on every kind. Name the column: domain, model,
    model-family, lang, source or any other."""
    base_rate: float = Field(DEFAULT_BASE_RATE, gt=0, lt=1)
    """The share of machine texts that you expect in real use. From it, the report works out how many flags would
    be false."""

    @property
    def compared_columns(self) -> tuple[str, ...]:
        return (*self.by, *super().compared_columns)

    @model_validator(mode="after")
    def _has_a_worst_case(self) -> Self:
        if self.damage_budget != 1 and not self.worst_case:
            raise ValueError("damage_budget needs worst_case")
        return self


class CertifyConfig(DocumentOptions):
    """The options of `certify`."""

    name: str
    """What to call the result, such as my-school. You can then choose it as a detector by that name."""
    fpr: float = Field(DEFAULT_FPR, ge=1e-6, le=0.5)
    """The share of human texts that may be flagged by mistake, such as 0.01 for 1%."""
    groups: str | None = None
    """Make the rate hold for each group of writers. Name a table's column, or write folder if each group has its
    own folder."""
    confidence: float = Field(0.95, ge=0.5, le=0.999999)
    """How sure you want to be that the true false-positive rate is no higher."""
    detector: Annotated[str, BeforeValidator(_detector)] = DEFAULT_DETECTOR
    """The detector that gets the threshold."""
    overwrite: bool = False
    """Replace an earlier detector of that name."""

    @field_validator("name")
    @classmethod
    def _free_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w-]{0,79}", name):
            raise ValueError("give letters, digits and hyphens, such as my-school")
        if name.lower() in (DEFAULT_DETECTOR, *registry.available("detectors")):
            raise ValueError("a built-in detector has that name, so choose another")
        return name


class DetectConfig(DocumentOptions, OutputOptions):
    """The options of `detect`."""

    detectors: Detectors = Field((DEFAULT_DETECTOR,), min_length=1)
    """A detector, as name, name:key=value, or a trained detector's folder or hf:owner/name. These come ready:
    default, ensemble and lastde-pp. The others give a verdict once you have trained them."""
    fpr: float | None = Field(None, gt=0, le=0.5)
    """The share of human texts that may be flagged. The default detector is certified for 0.01, which it uses
    unless you give 0.001."""
    attacks: Specs = ()
    """Also score each text under this attack."""
    explain: bool = False
    """Also score each passage by itself. A detector with a language model also shows how predictable each word is."""
    any_text: bool = False
    """Judge quotations, code, tables, repetition and unseen languages too, though no rate was measured on them."""
    exclude: Annotated[tuple[Path, ...], BeforeValidator(as_list)] = ()
    """A document whose wording is left out of every text, such as the assignment. Repeat it for several."""
    out: OutputPath | None = None
    """Also write a table, and a report on each document, into this folder. A run that was stopped goes on there."""
