"""A mapping of another tool's, which knows the keys that the translation has used."""

from collections.abc import Iterator, Mapping
from typing import Any

from mgt_core.contracts import InputError

_SWITCHES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Keys:
    """A key that is null or empty counts as absent, and is then looked for in the `parent`."""

    def __init__(self, given: Any, where: str, parent: "Keys | None" = None) -> None:
        if not isinstance(given, dict | None):
            raise InputError(f"{where} must hold keys and their values.")
        self.where, self._parent = where, parent
        self._values = {str(key): value for key, value in (given or {}).items() if value not in (None, "")}
        self._used: set[str] = set()
        self._parts: list[Keys] = []

    def get(self, *names: str, default: Any = None) -> Any:
        """The value of the first of these names that has one. The others count as overruled."""
        self._used.update(names)
        inherited = self._parent.get(*names, default=default) if self._parent else default
        return next((self._values[name] for name in names if name in self._values), inherited)

    def peek(self, name: str) -> Any:
        """A value that does not count as used yet."""
        return self._values.get(name, self._parent and self._parent.peek(name))

    def text(self, *names: str, default: str = "") -> str:
        return str(self._plain(names, default))

    def required(self, *names: str) -> str:
        if not (value := self.text(*names)):
            raise InputError(f"{self.where} has no {names[0]}: add it.")
        return value

    def switch(self, *names: str, default: bool = False) -> bool:
        if (value := _SWITCHES.get(str(self._plain(names, default)).lower())) is None:
            raise InputError(f"In {self.where}, {names[0]} must be true or false.")
        return value

    def number(self, *names: str, default: float = 0) -> float:
        """A whole one comes as an int. YAML reads 5e-5 as text."""
        try:
            value = float(self._plain(names, default))
            return int(value) if value == int(value) else value
        except (ValueError, OverflowError):
            raise InputError(f"In {self.where}, {names[0]} must be a number.") from None

    def _plain(self, names: tuple[str, ...], default: Any) -> Any:
        if not isinstance(value := self.get(*names, default=default), str | int | float):
            raise InputError(f"In {self.where}, {names[0]} must be a single value.")
        return value

    def renamed(self, names: Mapping[str, str]) -> dict[str, Any]:
        """By our names, the values of those of theirs that are given. `|` joins alternatives."""
        found = {ours: self._plain(tuple(theirs.split("|")), "") for ours, theirs in names.items()}
        return {name: value for name, value in found.items() if value != ""}

    def part(self, given: Any, where: str, parent: "Keys | None" = None) -> "Keys":
        """A mapping inside this one."""
        self._parts.append(part := Keys(given, where, parent))
        return part

    def items(self, name: str) -> list[Any]:
        value = self.get(name, default=[])
        return value if isinstance(value, list) else [value]

    def drop(self) -> None:
        """Count all as used, since a warning has said why the whole is left out."""
        self._used.update(self._values)

    def unused(self) -> Iterator[str]:
        """Warnings that name keys, and never a value, which may be a secret."""
        if names := [name for name in self._values if name not in self._used]:
            yield f"In {self.where}, these have no effect here: {', '.join(names)}."
        for part in self._parts:
            yield from part.unused()
