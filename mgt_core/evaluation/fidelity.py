"""When an attacked text counts as intact, and the worst case among a text's intact copies."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, Record
from mgt_core.contracts.records import attack_facts

LIGHT_EDIT = 0.1
"""A reader still gets the meaning if up to this share of the visible characters is edited. Beyond, a model judges."""
UNTOUCHED = {"numbers_kept": 1.0, "names_kept": 1.0, "visible_edit_rate": 0.0, "similarity": 1.0}


def is_intact(facts: Mapping[str, Any], similarity_floor: float) -> bool | None:
    """Whether a copy has the numbers, the names and the meaning of its clean form. None if that was not measured."""
    if facts.get("visible_edit_rate") is None:
        return None
    if not (facts["numbers_kept"] and facts["names_kept"]):
        return False
    if facts["visible_edit_rate"] <= LIGHT_EDIT:
        return True
    return None if facts.get("similarity") is None else bool(facts["similarity"] >= similarity_floor)


def worst_case(
    clean: Sequence[Record],
    copies: Sequence[Record],
    lead: Callable[[Record], float | None],
    similarity_floor: float,
    budget: float,
) -> list[Record]:
    """The clean human texts, and for each machine text the form that a detector finds least machine-like.

    `lead` is a text's score less its threshold. A copy competes if it is intact, and has no more than the budget's
    share of its visible characters edited. The clean text always competes, as an attacker need not attack.
    """
    rivals = defaultdict(list)
    for copy in copies:
        facts = attack_facts(copy)
        if is_intact(facts, similarity_floor) and min(facts["visible_edit_rate"], 1) <= budget:
            rivals[copy.base_id].append(copy)
    chosen = [record for record in clean if record.label == HUMAN]
    for record in (record for record in clean if record.label == MACHINE):
        itself = replace(record, base_id=record.id, meta={**record.meta, "attack": UNTOUCHED})
        leads = [(value, form) for form in (itself, *rivals[record.id]) if (value := lead(form)) is not None]
        chosen.append(min(leads, key=lambda pair: pair[0])[1] if leads else itself)
    return chosen
