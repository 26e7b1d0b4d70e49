"""What a user can say about how to read and clean data. Every verb that takes data has these options."""

import codecs
import operator
import unicodedata
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mgt_core.contracts import HUMAN, MACHINE
from mgt_core.contracts.settings import Settings

# The full-width forms of ASCII, a true minus, and the Arabic signs for percent, decimals and thousands.
_SIGNS = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans("\u2212\u066a\u066b\u066c", "-%.,")


class Percentage(float):
    """A share that was typed with a % sign: 85% is 0.85."""


def in_ascii(typed: str) -> str:
    """With the digits and signs of any script turned into ours. A superscript or a fraction is no digit."""
    if typed.isascii():
        return typed
    return "".join(str(unicodedata.decimal(letter, letter)) for letter in typed.translate(_SIGNS))


def share_of(percent: str | float) -> Percentage:
    """Divided as a decimal, so that a score and a threshold that were typed alike are equal."""
    return Percentage(Decimal(str(percent)) / 100)


def _names(value: Any) -> Any:
    return [str(name) for name in (value if isinstance(value, list | tuple) else [value])]


def _known_encoding(name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
    except LookupError:
        raise ValueError("give the name of a text encoding, such as cp1251") from None
    return name and codecs.lookup(name).name


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Encoding = Annotated[str | None, AfterValidator(_known_encoding)]


class ReadOptions(Settings):
    """How to read and clean data. The docstring of each field is the help of its option."""

    text_column: str | None = None
    """The column that holds the texts, if it is not recognised."""
    label_column: str | None = None
    """The column that says who wrote each text, if it is not recognised."""
    # A stored build is found again by its options, so this one shows among them only if it is given.
    id_column: str | None = Field(default=None, exclude_if=operator.not_)
    """The column that identifies each text, such as Submission ID, if it is not called id."""
    span_column: str | None = None
    """The column that says who wrote each part, if it is not recognised: character spans, a label for each
    sentence, or the index of the word where a machine takes over."""
    human_label: Names = ()
    """The label that marks human texts. Every other label then means machine. Repeat it for several."""
    human_column: Names = ()
    """For a table with several texts in each row: a column of human texts. Repeat it for several."""
    machine_column: Names = ()
    """For a table with several texts in each row: a column of machine texts. Repeat it for several."""
    assume: Literal["human", "machine"] | None = None
    """Who wrote the texts that have no label."""
    ignore_split: bool = False
    """Ignore the data's own division into training and test texts, which a column or its file names may give."""
    encoding: Encoding = None
    """The encoding of text files that are not in Unicode, such as cp1251 or gbk, if it is not recognised."""
    reader: str | None = None
    """A plug-in that reads your own file format, as name or name:key=value."""
    normalise_whitespace: bool = False
    """Turn every run of whitespace into one space, and trim both ends."""
    match_lengths: bool = False
    """Cut texts at sentence ends, so that human and machine texts are about equally long."""
    drop_duplicates: bool = False
    """Keep one of each set of copies or near copies. Drop any text that is labelled both human and machine."""

    @property
    def assumed(self) -> int | None:
        """The label that `assume` stands for."""
        return {"human": HUMAN, "machine": MACHINE, None: None}[self.assume]

    @property
    def compared_columns(self) -> tuple[str, ...]:
        """The columns for whose values a verb gives rates or certifies a threshold."""
        return ()

    @property
    def expects_spans(self) -> bool:
        """Whether the verb needs gold spans, so that a column which might hold them is taken to."""
        return False

    @property
    def cleans(self) -> bool:
        return self.normalise_whitespace or self.match_lengths or self.drop_duplicates

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if (self.human_column or self.machine_column) and (self.text_column or self.label_column or self.human_label):
            raise ValueError("give either human_column and machine_column, or the text and label options")
        return self
