"""The three ways in which work ends early."""

from collections.abc import Iterable
from difflib import get_close_matches

NOT_FINITE = "the model's output is not a finite number"
"""The reason for a refusal when a model overflows, as it can in 16 bits."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the fix."""


class Cancelled(Exception):
    """The user stopped the run."""


class Refusal(Exception):
    """One text cannot be handled. The message is the reason; it is counted and the run goes on."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A question that names the nearest of the known names, or nothing if none is near."""
    return "".join(f"Did you mean {close!r}?" for close in get_close_matches(name, list(known), n=1))
