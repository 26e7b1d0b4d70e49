"""The names that people give to columns, classes and generators, and what a folder's name says about its texts.

Some names state a class, such as human. Others only suggest one: Claude is also a pupil, and AI a subject.

Sheets, JSON keys and XML elements label their texts as folders do. So does a table called `human.csv` or `ai.csv`.

| Folders | Read as | With `--assume human` |
|---|---|---|
| `human/Claude`, `human/AI`, `AI/human`, `gpt-4/human` | human | the same |
| `machine/Claude`, `gpt-4` | machine | the same, but an error if there are no other texts |
| `Claude`, alone or beside `Tom`; `students/AI` | no label | human |
| `Claude` beside `human`, `students` or `gpt-4` | machine | an error |
| `AI` alone | machine | human |
| `AI` beside `human`, `students` or `gpt-4` | machine | the same |
| `AI` beside `History` | no label | an error |
| `human/gpt-4`, `human/machine`, `machine/human` | an error | an error |
"""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from mgt_core.contracts import HUMAN, MACHINE, InputError
from mgt_core.data.options import ReadOptions


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


TEXT_COLUMNS = _words(
    "text texts essay essay_text full_text content document body article passage paragraph sentence abstract review "
    "response answer generation"
)
PAIR_COLUMNS = ("sample", "sampled", "rewritten", "polished")
"""The machine side of a row whose human side is `original`."""
LABEL_COLUMNS = _words("label labels")
"""In these, 0 is human and 1 is machine by convention."""
CLASS_COLUMNS = _words("class target y multi_label author_type written_by")
"""These hold labels too, but follow no convention."""
WRITER_COLUMNS = _words("model generator source src author writer role label_name label_text") | CLASS_COLUMNS
"""These may say who wrote a text, and so confirm or contradict its label."""
PERSON_COLUMNS = _words("author writer written_by")
"""Those of them in which Claude may well be a person."""
ANSWERS = dict.fromkeys(("0", "false", "no", "n", "f"), 0) | dict.fromkeys(("1", "true", "yes", "y", "t"), 1)
TRUTH = {"0": HUMAN, "false": HUMAN, "1": MACHINE, "true": MACHINE}
"""The labels that need no explanation in a column called label."""
EDITS = _words("edited polished rewritten polish rewrite")
"""What data calls a person's text that a machine has reworked."""
MIXES = _words("mixed hybrid")
NOT_ATTACKED = _words("none gen src clean original no no_attack false 0 na n_a nan null")
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)
SPLIT_VALUES = SPLIT_NAMES | {"calibration": "validation"} | dict.fromkeys(("unseen", "holdout", "held_out"), "test")
"""A column of splits may also hold these. As the name of a file or folder they say too little."""

_LONGEST_NAME = 100
_COMMON = _words("id model source split sampled generated prompt question")
_CLASS = re.compile(
    r"(?:is_?)?(?:(?P<human>humans?)|machines?|ai|llms?|mgt|generated|synthetic|bot)"
    r"(?:_?(?:written|generated|authored|made))?(?:_(?:texts?|essays?))?"
)
_GENERATOR = re.compile(
    r"gpt|llama|mistral|mixtral|qwen|davinci|glm|stablelm|deepseek|smollm|flan_?t5|baichuan|moonshot|(?<![a-z])"
    r"(?:claude|gemini|gemma|cohere|bloomz?|dolly|vicuna|alpaca|falcon|grok|opt|mpt|phi|palm|bard|copilot)(?![a-z])"
)
_FAMILIES = {
    "GPT-Neo": r"gpt_?(?:neo|j)",
    "GPT": r"gpt|davinci|(?<![a-z0-9])o[134](?![a-z0-9])",
    "DeepSeek": "deepseek",
    "Claude": "claude",
    "Gemini": "gemini",
    "Gemma": "gemma",
    "Llama": "llama",
    "Mistral": "mistral|mixtral",
    "Qwen": "qwen|qwq",
    "Cohere": "cohere|command",
    "T5": r"(?<![a-z])t5",
}
_COINED = re.compile(
    r"\w*gpt\w*|(?:code|meta|open|tiny)?llama\d*|(?:chat)?glm\w*|qwen(?:\d\w*)?|t5|flant5"
    r"|mixtral|davinci\d*|stablelm\w*|deepseek\w*|smollm\w*|baichuan\d*|cohere|bloomz|grok\d*|copilot"
    r"|chat|flash|haiku|instruct|opus|sonnet|turbo"
)
"""Words of generators' names that no person is called by."""
_MODEL_WORDS = _words(
    "base chat flan flash google haiku hf iml instruct it j large lora max meta mini neo openai opus pro small sonnet "
    "text texts essays turbo xl"
)
_ABBREVIATIONS = re.compile(r"ai|llms?|mgt|bot")
_PEOPLE = re.compile(r"(?:students?|pupils?|people|real|originals?)(?:_(?:written|texts?|essays?))?")
_VERSION = re.compile(r"[-_:]v?(?:\d(?!\d)|\d+[bBmM])")
"""Such as that of gemma-2 or gemma-27b. A longer number is a pupil's, or a year."""


@functools.lru_cache(maxsize=4096)
def normal(name: str) -> str:
    """A name without its case or width, and with one underscore for any spaces or punctuation inside it."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def class_of(name: str) -> int | None:
    """The class that a word such as Human, AI-generated or is_ai stands for."""
    match = _CLASS.fullmatch(normal(name))
    return match and (HUMAN if match["human"] else MACHINE)


@functools.lru_cache(maxsize=4096)
def mentions_generator(name: str) -> bool:
    """Whether a well-known generator appears in the name, and the word human does not."""
    return bool(_GENERATOR.search(normal(name))) and "human" not in normal(name)


def is_generator(name: str) -> bool:
    """Whether the name is a model's and nothing more: GPT-4o mini, but not pre-GPT or chatgpt_study."""
    words = (word for word in normal(name).split("_") if word not in _MODEL_WORDS and word.isalpha())
    return mentions_generator(name) and all(map(_GENERATOR.search, words))


def names_only_a_generator(name: str) -> bool:
    """Whether it mentions a generator and cannot be a person: GPT-4 or Claude Opus, but not Claude or Villamar."""
    return mentions_generator(name) and any(map(_COINED.fullmatch, normal(name).split("_")))


def class_named(name: str) -> int | None:
    """The label (0 human, 1 machine) that a word such as Human, AI or GPT-4 stands for, or None."""
    return MACHINE if is_generator(name) else class_of(name)


@functools.lru_cache(maxsize=4096)
def model_family(generator: str) -> str:
    """Such as Llama for meta-llama/Llama-3.1-8B. A name that is not known gives its first word."""
    name = normal(generator.partition("@")[0].removeprefix("openai:").rstrip("/").rpartition("/")[2])
    known = next((family for family, pattern in _FAMILIES.items() if re.search(pattern, name)), None)
    return known or (word[0] if (word := re.search(r"[^\W\d_]+", name)) else generator)


def is_edit(word: str) -> bool:
    """Whether a word such as polished stands for a person's text that a machine has reworked."""
    return word in EDITS


def is_attack(name: object) -> bool:
    """Whether a cell names an attack, and is no way of saying that there was none."""
    return name is not None and normal(str(name)) not in ("", *NOT_ATTACKED)


class ColumnRecogniser:
    """Knows the usual names of columns and the user's, and so tells a header or an XML record from its surroundings."""

    def __init__(self, options: ReadOptions) -> None:
        chosen = options.text_column, *options.human_column, *options.machine_column
        self._texts = TEXT_COLUMNS | {"original", "human_text", "best_answer"} | set(map(normal, filter(None, chosen)))
        self._labels = LABEL_COLUMNS | CLASS_COLUMNS | {normal(options.label_column or "label")}
        self._common = _COMMON | {normal(options.id_column or "id")}

    def is_text(self, name: str) -> bool:
        """Whether a column of this name holds texts."""
        return normal(name) in self._texts

    def is_needed(self, name: str) -> bool:
        """Whether a row that lacks this column is broken."""
        return self.is_text(name) or normal(name) in self._labels or class_of(name) is not None

    def is_label(self, name: str) -> bool:
        """Whether a column of this name holds labels."""
        return normal(name) in self._labels or (class_of(name) is not None and normal(name).startswith("is"))

    def names_texts(self, names: Iterable[str]) -> bool:
        """Whether these are the columns of a table of texts."""
        names = [name for name in names if len(name) < _LONGEST_NAME]
        wide = any(normal(n).startswith("human") for n in names) and any(class_named(n) == MACHINE for n in names)
        return wide or any(map(self.is_text, names))

    def header_score(self, cells: Sequence[str]) -> int:
        """How many of the cells are known names. A row with a number or a long text is data, whatever else it has."""
        if any(len(cell) >= _LONGEST_NAME or normal(cell).replace("_", "").isdigit() for cell in cells[1:]):
            return 0
        known = sum(self.is_text(cell) or self.is_label(cell) or normal(cell) in self._common for cell in cells)
        is_wide = self.names_texts(cells) and not any(map(self.is_text, cells))
        return known + 2 if is_wide else known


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
    """The name of a folder, file, sheet, key or element. `beside` has the senses of all the names at its level."""

    text: str
    sense: Sense
    beside: frozenset[Sense] = frozenset()


NamePath = tuple[Name, ...]
"""The names that a text stands under, from the outermost inwards."""


class NameLabel(NamedTuple):
    """The label that a path of names gives, the name that it comes `by`, and the generator, if one is named."""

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
    """The senses of the names at one level, for `Name.beside`."""
    return frozenset(map(sense_of, names))


def has_both_classes(level: frozenset[Sense]) -> bool:
    """Whether one of these names says human, and another at least suggests machines."""
    return Sense.HUMAN in level and bool(level - {Sense.HUMAN, Sense.PEOPLE, Sense.OTHER})


def named(text: str, beside: frozenset[Sense] = frozenset()) -> Name:
    """A `Name` with its sense looked up."""
    return Name(text, sense_of(text), beside)


def file_named(stem: str, beside: frozenset[Sense] = frozenset()) -> Name:
    """A table called gpt-4.csv often holds both classes, so a generator's name there labels nothing."""
    return Name(stem, Sense.OTHER if is_generator(stem) else sense_of(stem), beside)


def stated_by(name_path: NamePath) -> Name | None:
    """The innermost name that says human or machine in so many words."""
    plain = (name for name in reversed(name_path) if name.sense in (Sense.HUMAN, Sense.MACHINE))
    return next((name for name in plain if re.search("human|machine", normal(name.text))), None)


def label_from_names(name_path: NamePath, assumed: int | None) -> NameLabel:
    """The label of the texts under these names. A stated class wins over a suggested one.

    `assumed` is the label that the user gave to texts without one.
    """
    model = next((name.text for name in reversed(name_path) if is_generator(name.text)), None)
    for index, name in enumerate(name_path):
        if name.sense in (Sense.HUMAN, Sense.MACHINE):
            _check_inside(name, name_path[index + 1 :])
            return NameLabel(HUMAN, name.text) if name.sense is Sense.HUMAN else NameLabel(MACHINE, name.text, model)
    if generators := [name for name in name_path if name.sense is Sense.GENERATOR]:
        return NameLabel(MACHINE, generators[-1].text, model)
    guesses = [name for name in reversed(name_path) if name.sense in (Sense.LIKELY, Sense.PERSON)]
    for name in guesses:
        outer = name_path[: name_path.index(name)]
        is_among_people = any(
            above.sense is Sense.PEOPLE or "human" in normal(above.text).split("_") for above in outer
        )
        if assumed != MACHINE and is_among_people and not name.beside & {Sense.HUMAN, Sense.PEOPLE}:
            continue
        if assumed == MACHINE or _means_machine(name, assumed):
            return NameLabel(MACHINE, name.text, model)
    return NameLabel(passed_over=guesses[0].text if guesses else "")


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
