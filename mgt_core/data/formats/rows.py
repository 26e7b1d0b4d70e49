"""The tables and rows that every format is read into, before any column has a meaning."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mgt_core.data.names import NamePath

CUT = "the file ends in the middle of this item, so it may be an incomplete download"


@dataclass(slots=True)
class RawRow:
    """One item of a file. `where` locates it for the user; `problem` says why it has no values."""

    where: str
    values: dict[str, Any]
    problem: str | None = None
    name_path: NamePath = ()
    """The keys or elements that it stands under."""


@dataclass
class RawTable:
    """A file, a sheet or a split. `stem` starts the ids of its records.

    Its `name_path` may give a label, and its name a `split`. Both hold for the rows that do not say otherwise.
    """

    file: str
    stem: str
    rows: Iterable[RawRow]
    name_path: NamePath = ()
    split: str | None = None
    optional: bool = False
    """Whether it was found beside other things, so that it is only reported if it holds no texts."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each column that stores classes by number, their names."""
