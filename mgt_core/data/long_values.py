"""Values of a column that are long enough to be someone's text, and the numbers that stand in for them."""

from typing import Any

from mgt_core.contracts.hashing import digest
from mgt_core.data.columns import GENERATOR

LONGEST_LABEL = 60
NAMING = ("source", "lang", "model", "group")
"""The fields of a record that the user's columns fill."""
_SPECS = ("model", GENERATOR, "variant")


def is_long(value: Any) -> bool:
    """Whether it is longer than a label."""
    return len(str(value).strip()) > LONGEST_LABEL


def may_be_text(column: str, value: Any) -> bool:
    """Whether it is long, and not a generator's address or a build's list of settings, which have no spaces."""
    return is_long(value) and not (column in _SPECS and str(value).isascii() and len(str(value).split()) == 1)


def alias(value: Any) -> str:
    """A number that is the same in every run, so that runs can be merged and a certificate finds its groups."""
    return f"(long value {int(digest(str(value).strip()), 16) % 10**9})"


def shown(column: str, value: str) -> str:
    """The value, or its alias if it may be a text."""
    return alias(value) if may_be_text(column, value) else value
