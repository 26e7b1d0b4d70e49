"""Advice names the command line's flags, as in "pass --split none". The app rewords it to name its own fields."""

from collections.abc import Callable
from contextvars import ContextVar

REWORD: ContextVar[Callable[[str], str]] = ContextVar("reword", default=str)


def advice(message: str) -> str:
    """One of our own messages, in the words of the front end that will show it. Never pass it a user's text."""
    return REWORD.get()(message)
