"""What a record says about who wrote it beyond its label: how it was made, by which generator, and which parts."""

from collections.abc import Mapping

from mgt_core.contracts import HUMAN, Record, Span
from mgt_core.contracts.records import attack_facts
from mgt_core.contracts.scores import HUMAN_CLASS, UNKNOWN_CLASS
from mgt_core.data.columns import stated
from mgt_core.data.dataset import machine_spans
from mgt_core.data.names import EDITS, MIXES, normal

_OF_TWO_AUTHORS = {*EDITS, *MIXES, "human-edited"}
WRITTEN_ANEW = frozenset(("generated", "continued", "continue", "topic", "answer", "attacked"))
"""What data calls a text that a machine wrote by itself."""


def how_made(record: Record) -> str:
    """How the data says that a machine text was made, such as "polished". It is empty if it does not say."""
    generation = record.meta.get("generation")
    mode = generation.get("mode") if isinstance(generation, Mapping) else None
    # A column called kind may just as well hold a genre, and an author class may be a generator's name.
    said = (stated(record, "kind"), record.author_class, stated(record, "author_class"), mode)
    return next((word for each in said if (word := str(each).strip().lower()) in _OF_TWO_AUTHORS | WRITTEN_ANEW), "")


def is_derived(record: Record) -> bool:
    """Whether it is an edited or mixed text, which is meant to be near the others of its group."""
    return record.group is not None and record.label != HUMAN and how_made(record) in EDITS | MIXES


def generator_of(record: Record) -> str | None:
    """The model that wrote a machine text, if the data names one."""
    is_named = record.label != HUMAN and normal(record.model or "") not in ("", HUMAN_CLASS, UNKNOWN_CLASS)
    return record.model if is_named else None


def machine_parts(record: Record) -> list[Span] | None:
    """The spans that a machine wrote or edited. It is None for a text of two authors whose parts are not known."""
    if record.spans:
        return machine_spans(record.spans)
    if record.label == HUMAN:
        return []
    is_shared = how_made(record) in _OF_TWO_AUTHORS or record.machine_share not in (None, 1)
    if is_shared or attack_facts(record).get("spans") == "dropped":
        return None
    return [Span(0, len(record.text), "machine")]
