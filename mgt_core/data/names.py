"""The names that people give to columns, classes, splits and generators."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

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
WITNESS_COLUMNS = _words("model generator source src author writer role label_name label_text") | CLASS_COLUMNS
"""These may say who wrote a text, and so confirm or contradict its label."""
PERSON_COLUMNS = _words("author writer written_by")
"""Those of them in which Claude may well be a person."""
ANSWERS = dict.fromkeys(("0", "false", "no", "n", "f"), 0) | dict.fromkeys(("1", "true", "yes", "y", "t"), 1)
NOT_ATTACKED = _words("none gen src clean original no no_attack false 0 na n_a nan null")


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
    return bool(_GENERATOR.search(normal(name))) and "human" not in normal(name)


def is_generator(name: str) -> bool:
    """Whether the name is a model's and nothing more: GPT-4o mini, but not pre-GPT or chatgpt_study."""
    words = (word for word in normal(name).split("_") if word not in _MODEL_WORDS and word.isalpha())
    return mentions_generator(name) and all(map(_GENERATOR.search, words))


def names_only_a_generator(name: str) -> bool:
    """Whether it mentions a generator and cannot be a person: GPT-4 or Claude Opus, but not Claude or Villamar."""
    return mentions_generator(name) and any(map(_COINED.fullmatch, normal(name).split("_")))


def class_named(name: str) -> int | None:
    """The class of a label, a sheet or a folder, which may also be named after a generator."""
    return MACHINE if is_generator(name) else class_of(name)


def is_attack(name: object) -> bool:
    return name is not None and normal(str(name)) not in ("", *NOT_ATTACKED)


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

    def is_label(self, name: str) -> bool:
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
        known = sum(self.is_text(cell) or self.is_label(cell) or normal(cell) in _COMMON for cell in cells)
        return known + (self.names_texts(cells) and not any(map(self.is_text, cells))) * 2
