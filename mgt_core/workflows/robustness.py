"""Metrics that compare each attacked text with its own clean form. Texts are paired by id alone."""

from collections.abc import Mapping, Sequence

import numpy as np

from mgt_core.contracts import MACHINE, Metric
from mgt_core.contracts.records import attack_facts
from mgt_core.stats.intervals import Flags, proportion
from mgt_core.stats.recovery import recovery
from mgt_core.store.evaluations import Result
from mgt_core.store.predictions import Outcomes, Prediction
from mgt_core.workflows.conditions import Bench

KEYS = ("asr", "asr_similar", "caught_clean", "caught_attacked")
Rows = Mapping[str | None, Outcomes]
"""One detector's predictions, by condition."""

_UNPAIRED = "no attacked text has a clean form with a verdict"


def _verdicts(rows: Rows, attack: str | None) -> dict[str, int | None]:
    return {row.id: row.prediction for row in (rows[attack].rows() if attack in rows else ()) if row.label == MACHINE}


def _paired(rows: Rows, attack: str) -> tuple[list[Prediction], Flags, Flags]:
    """The attacked machine texts whose clean form has a verdict, and which were caught before and after."""
    clean = _verdicts(rows, None)
    copies = [row for row in rows[attack].rows() if row.label == MACHINE and clean.get(row.base_id or "") is not None]
    before = np.array([clean[str(row.base_id)] == MACHINE for row in copies], bool)
    return copies, before, np.array([row.prediction == MACHINE for row in copies], bool)


def add_attack_success(result: Result, bench: Bench, rows: Rows) -> None:
    """A refusal is an escape, or an attack could hide a text by getting it refused."""
    if result.attack is None or result.threshold is None:
        reason = "there is no attack" if result.attack is None else str(result.metrics["recall"].reason)
        result.metrics |= dict.fromkeys(KEYS, Metric(reason=reason))
        return
    copies, before, after = _paired(rows, result.attack)
    groups = bench.groups([row.id for row in copies])
    result.metrics["caught_clean"] = proportion(before, groups, bench.seed, _UNPAIRED)
    result.metrics["caught_attacked"] = proportion(after, groups, bench.seed, _UNPAIRED)

    at_stake = [row for row, caught in zip(copies, before, strict=True) if caught]
    escapes = [row for row in at_stake if row.prediction != MACHINE]
    bases = sorted({str(row.base_id) for row in at_stake})

    def rate(escaped: Sequence[Prediction]) -> Metric:
        gone = {row.base_id for row in escaped}
        hits = np.array([base in gone for base in bases], bool)
        return proportion(hits, bench.groups(bases), bench.seed, "no attacked text has a clean form that was flagged")

    similarity = {row.id: attack_facts(bench.records[row.id]).get("similarity") for row in copies}
    result.metrics["asr"] = rate(escapes)
    result.metrics["asr_similar"] = (
        rate([row for row in escapes if (s := similarity[row.id]) is not None and s >= bench.similarity_floor])
        if not copies or any(each is not None for each in similarity.values())
        else Metric(reason="similarity was not measured; pass --damage similarity")
    )
    result.n_caught_clean = len(bases)
    result.n_evaded_by_refusal = len({r.base_id for r in escapes} - {r.base_id for r in escapes if not r.refused})
    result.n_newly_caught = len({row.base_id for row, new in zip(copies, after & ~before, strict=True) if new})


def add_recovery(result: Result, bench: Bench, plain: Rows, defended: Rows) -> None:
    """For a defended result, on the same texts that the undefended one compares."""
    if result.attack is None:
        return
    copies, clean, attacked = _paired(plain, result.attack)
    if result.threshold is None or not copies:
        reason = result.metrics["recall"].reason or _UNPAIRED
        result.metrics |= dict.fromkeys(("caught_defended", "recovery"), Metric(reason=reason))
        return
    verdicts, groups = _verdicts(defended, result.attack), bench.groups([row.id for row in copies])
    caught = np.array([verdicts[row.id] == MACHINE for row in copies], bool)
    result.metrics["caught_defended"] = proportion(caught, groups, bench.seed, _UNPAIRED)
    result.metrics["recovery"] = recovery(clean, attacked, caught, groups, bench.seed)
