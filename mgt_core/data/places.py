"""What the names around a text say about who wrote it: its folders, its file, its sheet, or its key or element.

Some names state a class, such as human. Others only suggest one: Claude is also a pupil, and AI a subject.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from mgt_core.contracts import HUMAN, MACHINE, InputError
from mgt_core.data.names import class_of, is_generator, names_only_a_generator, normal

_ABBREVIATIONS = re.compile(r"ai|llms?|mgt|bot")
_PEOPLE = re.compile(r"(?:students?|pupils?|people|real|originals?)(?:_(?:written|texts?|essays?))?")
_VERSION = re.compile(r"[-_:]v?(?:\d(?!\d)|\d+[bBmM])")
"""Such as that of gemma-2 or gemma-27b. A longer number is a pupil's, or a year."""


class Sense(Enum):
    """What a name can mean."""

    HUMAN = auto()
    MACHINE = auto()
    GENERATOR = auto()
    """A generator and nothing else, such as GPT-4."""
    LIKELY = auto()
    """Probably machines, but perhaps a subject, initials or a numbered pupil: AI, LLM, gemma-2."""
    PERSON = auto()
    """A generator or a person, such as Claude."""
    PEOPLE = auto()
    """Such as students. It labels nothing, but shows that the names beside it are no single pupils."""
    OTHER = auto()


class Name(NamedTuple):
    """`beside` has the senses of all the names at its level, such as the folders in its parent folder."""

    text: str
    sense: Sense
    beside: frozenset[Sense] = frozenset()


Place = tuple[Name, ...]
"""From the outermost name inwards."""


class Placing(NamedTuple):
    """The label that a place gives, the name that it comes `by`, and the generator, if one is named."""

    label: int | None = None
    by: str = ""
    model: str | None = None
    passed_over: str = ""
    """A name that suggests machines, but was not taken to mean that."""


@functools.lru_cache(maxsize=4096)
def sense_of(name: str) -> Sense:
    """What the name of a folder, sheet, key or element can mean."""
    if name == "Ai":
        return Sense.PERSON
    if _ABBREVIATIONS.fullmatch(normal(name)):
        return Sense.LIKELY
    if (stated := class_of(name)) is not None:
        return Sense.HUMAN if stated == HUMAN else Sense.MACHINE
    if not is_generator(name):
        return Sense.PEOPLE if _PEOPLE.fullmatch(normal(name)) else Sense.OTHER
    if names_only_a_generator(name):
        return Sense.GENERATOR
    return Sense.LIKELY if _VERSION.search(name) else Sense.PERSON


def senses(names: Iterable[str]) -> frozenset[Sense]:
    """What a `Name` needs to know of its neighbours."""
    return frozenset(map(sense_of, names))


def has_both_classes(level: frozenset[Sense]) -> bool:
    """Whether one of these names says human, and another at least suggests machines."""
    return Sense.HUMAN in level and bool(level - {Sense.HUMAN, Sense.PEOPLE, Sense.OTHER})


def named(text: str, beside: frozenset[Sense] = frozenset()) -> Name:
    """The name of a folder, sheet, key or element."""
    return Name(text, sense_of(text), beside)


def file_named(stem: str, beside: frozenset[Sense] = frozenset()) -> Name:
    """A table called gpt-4.csv often holds both classes, so a generator's name there labels nothing."""
    return Name(stem, Sense.OTHER if is_generator(stem) else sense_of(stem), beside)


def stated_by(place: Place) -> Name | None:
    """The innermost name that says human or machine in so many words."""
    plain = (name for name in reversed(place) if name.sense in (Sense.HUMAN, Sense.MACHINE))
    return next((name for name in plain if re.search("human|machine", normal(name.text))), None)


def placing_of(place: Place, assumed: int | None) -> Placing:
    """A stated class wins over a suggested one. `assumed` is the user's word on the texts without a label."""
    model = next((name.text for name in reversed(place) if is_generator(name.text)), None)
    for index, name in enumerate(place):
        if name.sense in (Sense.HUMAN, Sense.MACHINE):
            _check_inside(name, place[index + 1 :])
            return Placing(HUMAN, name.text) if name.sense is Sense.HUMAN else Placing(MACHINE, name.text, model)
    if generators := [name for name in place if name.sense is Sense.GENERATOR]:
        return Placing(MACHINE, generators[-1].text, model)
    guesses = [name for name in reversed(place) if name.sense in (Sense.LIKELY, Sense.PERSON)]
    for name in guesses:
        outer = place[: place.index(name)]
        is_among_people = any(each.sense is Sense.PEOPLE or "human" in normal(each.text).split("_") for each in outer)
        if assumed != MACHINE and is_among_people and not name.beside & {Sense.HUMAN, Sense.PEOPLE}:
            continue
        if assumed == MACHINE or _means_machine(name, assumed):
            return Placing(MACHINE, name.text, model)
    return Placing(passed_over=guesses[0].text if guesses else "")


def _check_inside(outer: Name, inside: Sequence[Name]) -> None:
    for name in inside:
        machine = name.sense in (Sense.MACHINE, Sense.GENERATOR)
        machine |= name.sense is Sense.LIKELY and Sense.HUMAN in name.beside
        if machine if outer.sense is Sense.HUMAN else name.sense is Sense.HUMAN:
            first, second = ("human", "machine") if machine else ("machine", "human")
            raise InputError(
                f"the name {outer.text!r} says {first}, but {name.text!r} inside it says {second}. "
                "Rename or move one of them"
            )


def _means_machine(name: Name, assumed: int | None) -> bool:
    """Its neighbours tell whether the data is divided by class here, or by pupil or subject."""
    among_unknown = Sense.OTHER in name.beside
    by_class = bool(name.beside & {Sense.HUMAN, Sense.PEOPLE})
    by_class |= bool(name.beside & {Sense.MACHINE, Sense.GENERATOR}) and not among_unknown
    likely = name.sense is Sense.LIKELY and (by_class or Sense.PERSON not in name.beside)
    if assumed != HUMAN:
        return by_class or (likely and not among_unknown)
    if likely and by_class:
        return True
    if by_class or (likely and among_unknown):
        raise InputError(
            f"--assume says human, but the name {name.text!r} suggests machine. "
            "Move these texts into a folder called human or machine"
        )
    return False
