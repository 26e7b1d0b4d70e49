"""One text and what is known about it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, TypeVar, overload

T = TypeVar("T")
HUMAN: Final = 0
MACHINE: Final = 1
SPLITS: Final = ("train", "validation", "test")
FAILED: Final = "failed"


class Lazy(Sequence[T]):
    """A sequence that computes `make(source)` whenever an item is read, so that the items need not fit in memory."""

    def __init__(self, make: Callable[[Any], T], sources: Sequence[Any]) -> None:
        self._make, self._sources = make, sources

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._sources)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return list(map(self._make, self._sources[index]))
        return self._make(self._sources[index])


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `text[start:end]` and who wrote them: "human", "machine", or another class such as "edited".

    On a record it is the truth. On a score it is a detector's finding, and `score` is higher for machine-like text.
    """

    start: int
    end: int
    label: str
    score: float | None = None

    def __post_init__(self) -> None:
        if not (0 <= self.start < self.end and self.label and math.isfinite(self.score or 0.0)):
            raise ValueError("a span starts before it ends, and has a label and no score that is not finite")


@dataclass(frozen=True, slots=True)
class Record:
    """A text with its label (0 human, 1 machine, None unknown) and origin.

    `model` is the generator. An attacked text names its `attack` and, in `base_id`, the record that it was
    made from. Records with the same `group` always stay in one split.
    """

    id: str
    text: str
    label: int | None = None
    source: str | None = None
    lang: str | None = None
    model: str | None = None
    attack: str | None = None
    base_id: str | None = None
    group: str | None = None
    split: str | None = None
    meta: Mapping[str, Any] = field(default_factory=dict)
    author_class: str | None = None
    """Who wrote it, where the data says more than `label` can: "mixed", "edited" or a generator's name, for example."""
    machine_share: float | None = None
    """The share of its characters that a machine wrote, from 0 to 1, if that is known."""
    spans: tuple[Span, ...] = ()
    """Who wrote each part, if that is known."""


def texts_of(records: Sequence[Record]) -> Sequence[str]:
    """The texts, each read only when it is needed."""
    return Lazy(lambda record: record.text, records)


def smaller_class(records: Sequence[Record]) -> int:
    """The number of human texts or of machine texts, whichever is lower."""
    return min(sum(record.label == label for record in records) for label in (HUMAN, MACHINE))


def attack_facts(record: Record) -> Mapping[str, Any]:
    """How an attacked text was made, and its damage, as far as is known."""
    facts = record.meta.get("attack")
    return facts if isinstance(facts, Mapping) else {}


def has_failed(record: Record) -> bool:
    """Whether the record stands for a failed attack. It has no text, so nothing can be mistaken for a result."""
    return record.attack is not None and not record.text


def free_id(wanted: str, taken: set[str]) -> str:
    """An id that is not yet taken, as close to `wanted` as can be. It is added to `taken`."""
    while wanted in taken:
        wanted += "+"
    taken.add(wanted)
    return wanted
