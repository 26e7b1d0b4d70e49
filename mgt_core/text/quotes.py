"""Keeping users' texts out of saved messages. A server or a plug-in may quote the text that it failed on."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from mgt_core.contracts import InputError, Monitor, Record
from mgt_core.text.segment import collapse_whitespace

_SHORTEST_QUOTE = 40
_WINDOW = _SHORTEST_QUOTE // 2
"""A text is looked up in steps of this many characters, one of which lies wholly inside any quote."""
_GAP = "[…]"


def without_quotes(messages: Collection[str], texts: Iterable[str]) -> dict[str, str]:
    """Each message, with a gap wherever it shares 40 characters or more with one of the texts."""
    plain = {message: collapse_whitespace(message) for message in messages if len(message) >= _SHORTEST_QUOTE}
    windows: dict[str, list[tuple[str, int]]] = {}
    for message, line in plain.items():
        for at in range(len(line) - _WINDOW + 1):
            windows.setdefault(line[at : at + _WINDOW], []).append((message, at))
    quoted: dict[str, set[int]] = {}
    for text in map(collapse_whitespace, texts if windows else ()):
        for start in range(0, len(text), _WINDOW):
            for message, at in windows.get(text[start : start + _WINDOW], ()):
                around = text[max(start - _WINDOW, 0) : start + _SHORTEST_QUOTE]
                for first in range(max(at - _WINDOW, 0), min(at, len(plain[message]) - _SHORTEST_QUOTE) + 1):
                    if plain[message][first : first + _SHORTEST_QUOTE] in around:
                        quoted.setdefault(message, set()).update(range(first, first + _SHORTEST_QUOTE))
    return {whole: _with_gaps(plain[whole], quoted[whole]) if whole in quoted else whole for whole in messages}


def _with_gaps(message: str, hidden: set[int]) -> str:
    kept = (letter if at not in hidden else "" if at - 1 in hidden else _GAP for at, letter in enumerate(message))
    return "".join(kept)


@contextmanager
def unquoted(records: Iterable[Record], monitor: Monitor, failures: dict[str, str]) -> Iterator[None]:
    """When the block ends, take quotes of these records out of the warnings, the failures and its own error."""

    def clear(*more: str) -> dict[str, str]:
        cleared = without_quotes([*monitor.warnings, *failures.values(), *more], (record.text for record in records))
        monitor.warnings[:] = dict.fromkeys(cleared[warning] for warning in monitor.warnings)
        failures.update({name: cleared[reason] for name, reason in failures.items()})
        return cleared

    try:
        yield
    except InputError as error:
        error.args = (clear(str(error))[str(error)],)
        raise
    except BaseException:
        clear()
        raise
    clear()
