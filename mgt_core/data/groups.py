"""What a column called group holds: families of related texts, or groups of writers such as native and learner."""

from collections import Counter
from collections.abc import Iterable

from mgt_core.data.unions import Unions

_MOST_WRITER_GROUPS = 50
_LEAST_TEXTS, _TEXTS_PER_GROUP = 20, 2
_LEAST_HUMAN_TEXTS = 5


class GroupColumn:
    """Counts the clean texts under each value. Families are many and small, and groups of writers few and large."""

    def __init__(self, is_compared: bool) -> None:
        """`is_compared` says that the user asked for each group's rates, as one does for groups of writers."""
        self._is_compared = is_compared
        self.sizes = Counter[str]()
        self._humans = Counter[str]()

    def note(self, value: str, count: int, could_be_human: bool) -> None:
        """Add texts that have this value."""
        self.sizes[value] += count
        if could_be_human:
            self._humans[value] += count

    @property
    def holds_writer_groups(self) -> bool:
        """A prompt's many generations are a large group too, but hardly any of them is human."""
        count = len(self.sizes)
        if not self._humans or count > _MOST_WRITER_GROUPS:
            return False
        large = self._is_compared or self.sizes.total() >= count * max(_LEAST_TEXTS, _TEXTS_PER_GROUP * count)
        return large and self._humans.total() >= _LEAST_HUMAN_TEXTS * len(self._humans)


class Joiner:
    """A record has one field for its family. Where a group column would part a pair, their groups become one."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._group_of_pair: dict[str, str] = {}

    def learn(self, ties: Iterable[tuple[str, str | None]]) -> None:
        """Take each text's pair and group. Pairs that are whole inside groups may just be numbered anew in each."""
        counts, unions = Counter(ties), Unions[str]()
        parted = {pair for (pair, group), count in counts.items() if count == 1 or group is None}
        links = sorted((group, pair) for pair, group in counts if group and pair in parted)
        for group, pair in links:
            unions.join(self._group_of_pair.setdefault(pair, group), group)
        first: dict[str, str] = {}
        self._names = {group: first.setdefault(unions.root(group), group) for group, _ in links}

    def family(self, group: str | None, pair: str | None) -> str | None:
        """The family of a text with these values."""
        group = group or self._group_of_pair.get(pair or "")
        return self._names.get(group, group) if group else pair
