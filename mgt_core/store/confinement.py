"""The bounds within which a stranger's run works. They hold for one thread, and for those that copy its context."""

from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from mgt_core.contracts import InputError


@dataclass(frozen=True)
class Confinement:
    home: Path
    """In place of `MGT_HOME`, so that neither the workspace nor the cache is shared."""
    rows: int
    characters: int
    unpacked_bytes: int
    models: tuple[str, ...]

    def check_model(self, name: str) -> None:
        """For a Hub id. Some methods choose a model only once they have seen the text."""
        if name not in self.models and name.partition("@")[0] not in self.models:
            raise InputError(f"This server does not run {name}. Its models are: {', '.join(self.models)}.")

    def check(self, rows: int, characters: int) -> None:
        if rows > self.rows:
            raise InputError(f"This server reads up to {self.rows:,} rows: give a smaller data set.")
        if characters > self.characters:
            raise InputError(f"This server reads texts of up to {self.characters:,} characters: give shorter ones.")


CONFINEMENT: ContextVar[Confinement | None] = ContextVar("confinement", default=None)
