"""The three ways in which work ends early."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the fix."""


class Cancelled(Exception):
    """The user stopped the run."""


class Refusal(Exception):
    """One text cannot be handled. The message is the reason; it is counted and the run goes on."""
