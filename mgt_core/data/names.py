"""The names that people give to columns, classes, splits and generators."""

import functools
import re
from collections.abc import Iterable

from mgt_core.contracts import HUMAN, MACHINE
from mgt_core.data.options import ReadOptions


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


TEXT_COLUMNS = _words(
    "text texts essay essay_text full_text content document body article passage paragraph sentence abstract review "
    "response answer generation"
)
PAIR_COLUMNS = ("sample", "sampled", "rewritten")
"""The machine side of a row whose human side is `original`."""
LABEL_COLUMNS = _words("label labels")
"""In these, 0 is human and 1 is machine by convention."""
CLASS_COLUMNS = _words("class target y multi_label author_type written_by")
"""These hold labels too, but follow no convention."""
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)

_CLASS = re.compile(
    r"(?:is_?)?(?:(?P<human>humans?)|machines?|ai|llms?|mgt|generated|synthetic|bot)"
    r"(?:_?(?:written|generated|authored|made))?(?:_(?:texts?|essays?))?"
)
_GENERATOR = re.compile(
    r"gpt|llama|claude|gemini|gemma|mistral|mixtral|qwen|davinci|cohere|bloom|dolly|glm|stablelm|vicuna|alpaca|"
    r"deepseek|falcon|smollm|grok|flan_?t5|(?<![a-z])(?:opt|mpt|phi|palm|bard)(?![a-z])"
)


@functools.lru_cache(maxsize=4096)
def normal(name: str) -> str:
    """A name without its case, and with one underscore for any spaces or punctuation inside it."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def class_of(name: str) -> int | None:
    """The class that a word such as Human, AI-generated or is_ai stands for."""
    match = _CLASS.fullmatch(normal(name))
    return match and (HUMAN if match["human"] else MACHINE)


def is_generator(name: str) -> bool:
    return bool(_GENERATOR.search(normal(name))) and "human" not in normal(name)


class Vocabulary:
    """Tells a table's header, or an XML record, from whatever stands around it."""

    def __init__(self, options: ReadOptions) -> None:
        self._texts = set(map(normal, filter(None, (options.text_column, *options.human_column))))
        self._texts |= set(map(normal, options.machine_column))
        self._labels = LABEL_COLUMNS | CLASS_COLUMNS | {normal(options.label_column or "label")}

    def is_text(self, name: str) -> bool:
        name = normal(name)
        return name in self._texts or name in TEXT_COLUMNS or name in ("original", "human_text", "best_answer")

    def is_needed(self, name: str) -> bool:
        """Whether a row that lacks this column is broken."""
        return self.is_text(name) or normal(name) in self._labels or class_of(name) is not None

    def header_score(self, cells: Iterable[str]) -> int:
        """How much these cells look like a header; 0 if none names a column of texts."""
        names = [cell for cell in cells if 0 < len(cell) < 100]
        wide = any(normal(n).startswith("human") for n in names) and any(
            is_generator(n) or class_of(n) == MACHINE for n in names
        )
        # A header has no numbers, while a row such as "essay, 1, human" may hold all the right words.
        if not (wide or any(map(self.is_text, names))) or any(normal(n).isdigit() for n in names[1:] if wide):
            return 0
        return 1 + len(names)
