"""Which of a table's labels mean human. Where that is in doubt, reading stops and says how to settle it.

Words such as Human, AI or a well-known generator's name mean what they say. Mixed, hybrid, edited, polished and
rewritten count as machine. Under `label`, 0 and FALSE are human, unless a column such as `model` shows the reverse.
Under a name such as `is_ai`, the value answers that question. If any label says more than human or machine, each text
keeps its own in `author_class`.
"""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError
from mgt_core.data.names import ANSWERS, EDITS, LABEL_COLUMNS, MIXES, TRUTH, class_named, class_of, is_generator, normal

MAX_LABELS = 1000
_MISSING = {"", "nan", "null", "none", "na", "n/a"}
_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]\d*)?(e[+-]?\d{1,2})?")
_SEMEVAL_B = {"2", "3", "4", "5"}


class LabelColumn:
    """Gathers a label column, and decides what it means once all of it has been seen."""

    def __init__(self, file: str, column: str, human: Sequence[str], names: Sequence[str], needs_proof: bool) -> None:
        self._file, self.column, self._names, self._needs_proof = file, column, names, needs_proof
        self._human = {label_token(label) for label in human}
        self.counts = Counter[str]()
        self.first: dict[str, str] = {}
        """Where each label first stands."""
        self._of_humans: dict[str, str] = {}
        self._of_generators = Counter[str]()

    def note(self, value: Any, writer: int | None, where: str) -> str | None:
        """Count a row's label. `writer` is the class that its other columns point to, if they do."""
        if (label := label_token(value)) is None:
            return None
        if self._names and label.lstrip("-").isdecimal():
            if not 0 <= int(label) < len(self._names):
                return None  # the datasets library writes -1 for a hidden label
            name = self._names[int(label)]
            if label not in self._human and normal(name) != f"label_{label}":
                label = label_token(name) or label
        self.counts[label] += 1
        if label not in self.first:
            self.first[label] = where
            if len(self.first) > MAX_LABELS:
                raise InputError(
                    f"{self._file}: the column {self.column} has over {MAX_LABELS:,} different values, so it "
                    "holds no classes. Name the right one with --label-column."
                )
        if writer == HUMAN:
            self._of_humans.setdefault(label, where)
        elif writer == MACHINE:
            self._of_generators[label] += 1
        return label

    def original(self, value: Any, label: str) -> str:
        """A label that `note` gave, as the table or its class names spell it."""
        if self._names and (number := label_token(value)) != label:
            return self._names[int(number or 0)]
        return value.strip() if isinstance(value, str) else label

    def generator(self, original: str) -> str | None:
        """The generator that a machine text's label names, if it does."""
        is_name = normal(self.column) in ("model", "generator") and says_more(original)
        return original if is_name or is_generator(original) else None

    def meanings(self) -> dict[str, int]:
        """The class of each label. It raises `InputError` where that is in doubt."""
        if self._needs_proof and not self._human and self.counts.keys() <= TRUTH.keys():
            return self._proven()
        meanings = {label: self._meaning(label) for label in self.counts}
        codes = {label: meaning for label, meaning in meanings.items() if class_named(label) is None}
        # The user's word stands unless the file shows every known human text under other labels.
        if not (self._human and HUMAN in map(meanings.get, self._of_humans)):
            for label in self._of_humans.keys() & {label for label in codes if codes[label] == MACHINE}:
                raise InputError(
                    f"{self._file}, {self._of_humans[label]}: a text from a human source has the label {label}, which "
                    f"would mean machine. If this file uses {label} for human, pass --human-label {label}."
                )
        if not self._human and MACHINE not in map(meanings.get, self._of_generators):
            for label in (label for label in codes if self._of_generators[label] == self.counts[label]):
                raise InputError(
                    f"{self._file}, {self.first[label]}: every text with the label {label} names a generator, yet "
                    "that label would mean human. Say which label is human with --human-label."
                )
        return meanings

    @property
    def is_semeval_b(self) -> bool:
        """Whether it has SemEval-2024 B's labels from 2 to 5, each confirmed by a generator's name."""
        return any(0 < self._of_generators[label] == self.counts[label] for label in _SEMEVAL_B)

    @property
    def _one_is_human(self) -> bool:
        """Whether the other columns show human texts under one label alone, and no generator under it."""
        return len(self._of_humans) == 1 and not self._of_generators.keys() & self._of_humans.keys()

    def _proven(self) -> dict[str, int]:
        """MAGE uses 1 for human, but copies of it are often relabelled, so only its sources can tell."""
        if self._one_is_human:
            return {label: HUMAN if label in self._of_humans else MACHINE for label in self.counts}
        if not self._of_humans and len(self.counts) == 1 and self._of_generators.keys() == self.counts.keys():
            return dict.fromkeys(self.counts, MACHINE)
        raise InputError(
            f"{self._file} has MAGE's columns, where 1 is human, but its src values do not confirm that. "
            "Pass --human-label 1 or --human-label 0."
        )

    def _meaning(self, label: str) -> int:
        if label in self._human:
            return HUMAN
        if (named := class_named(label)) is not None:
            return named
        if label in MIXES or label in EDITS:
            return MACHINE
        if self._human or (label in _SEMEVAL_B and self._of_generators[label] == self.counts[label]):
            return MACHINE
        asked = class_of(self.column)  # a column such as is_ai or human holds the answer to a question
        if asked is not None and label in ANSWERS:
            return asked if ANSWERS[label] else 1 - asked
        if normal(self.column) in LABEL_COLUMNS and label in TRUTH:
            return TRUTH[label]
        if self._one_is_human and (label in self._of_humans or self._of_generators[label] == self.counts[label]):
            return HUMAN if label in self._of_humans else MACHINE
        seen = ", ".join(repr(common[:30]) for common, _ in self.counts.most_common(8))
        raise InputError(
            f"{self._file}, {self.first[label]}: it is not clear whether the {self.column} {label[:40]!r} means "
            f"human or machine (found: {seen}). Correct it, or name the human one with --human-label, "
            "which makes every other label machine."
        )


def label_token(value: Any) -> str | None:
    """A label as text, in which 1, 1.0 and "1,0" are all the same. None if it is missing."""
    return None if value is None else _label_token(str(value))


@functools.lru_cache(maxsize=4 * MAX_LABELS)
def _label_token(text: str) -> str | None:
    text = unicodedata.normalize("NFKC", text).strip().casefold()
    if _NUMBER.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return None if text in _MISSING else text


def says_more(label: Any) -> bool:
    """Whether a label would lose something as 0 or 1."""
    word = label_token(label)
    return word is not None and word not in ANSWERS and class_of(word) is None
