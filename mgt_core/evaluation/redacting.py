"""Leaving users' texts out of an evaluation, whose files people forward. Any column may hold a prompt or a text.

Without `--with-texts`, a column with any value over 60 characters is left out. In a column that names groups, such a
value becomes a number, which is the same in every run. `--no-texts` also drops long notes on how a text was made, and
the paths of detectors. An error that quotes 40 characters of a text is saved without them.
"""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import Record
from mgt_core.data.columns import META, NAMING, alias, is_long, may_be_text, shown
from mgt_core.data.names import normal
from mgt_core.data.splits import Splits
from mgt_core.store.evaluations import EvaluationSummary, Result
from mgt_core.store.predictions import Outcomes, Subject, Subjects
from mgt_core.text.segment import count_words

_FACTS = ("attack", "generation", "defence")
"""The entries of `meta` in which MGT Lab notes how a text was made."""
_LISTS_OF_NAMES = ("steps", "copied")
_WITH_TEXTS = ("mistakes", "marked")
_NAMED_IN = ("results", "transfers", "left_out", "audits", "slices", "warnings")


def without_texts(
    summary: EvaluationSummary, outcomes: Sequence[Outcomes], by: Collection[str] = (), *, strict: bool = False
) -> tuple[EvaluationSummary, list[Outcomes]]:
    """Copies without the texts that a report would show, and without any further column that has a long value.

    In the columns that name groups of texts, and those of `by`, a long value gets a number instead.
    `strict` also drops our own notes on how a text was made, long generators' names, and the paths of detectors.
    """
    certificates = [result.certificate for result in summary.results if result.certificate]
    grouping = [*by, *summary.columns, *(each.column for each in certificates if each.column)]
    kept = {normal(name.removeprefix(META)) for name in grouping}
    conditions = list(dict.fromkeys(table.subjects for table in outcomes))
    aliases: dict[str, str] = {}

    def is_text(column: str, value: Any) -> bool:
        return is_long(value) if strict else may_be_text(column, value)

    def named(column: str, value: Any) -> Any:
        return aliases.setdefault(str(value).strip(), alias(value)) if is_text(column, value) else value

    wordy = {
        key
        for subjects in conditions
        for each in subjects.items
        for key, value in each.meta.items()
        if (strict or key not in _FACTS or each.facts(key) is None) and is_text(key, value)
    }
    dropped = {key for key in wordy if normal(key) not in kept}

    def bare(subject: Subject) -> Subject:
        names: dict[str, Any] = {name: named(name, getattr(subject, name)) for name in NAMING}
        meta = {}
        for key, value in subject.meta.items():
            if not strict and key in _FACTS and (facts := subject.facts(key)) is not None:
                meta[key] = value if (rest := _bare(facts)) == facts else rest
            elif key not in dropped:
                meta[key] = named(key, value)
        return replace(subject, **names, meta=meta)

    cleared = {each: Subjects(list(map(bare, each.items))) for each in conditions}
    # These values may be those of training texts alone.
    for transfer in summary.transfers:
        named(transfer.column, transfer.fitted_on)
    for cell in summary.left_out:
        named(cell.column, cell.left_out)
    for certificate in certificates:
        for group in certificate.groups:
            named(str(certificate.column), group)

    changes: dict[str, Any] = {
        name: [each.model_copy(update={"text": None}) for each in getattr(summary, name)] for name in _WITH_TEXTS
    }
    changes["long_columns"] = [*summary.long_columns, *sorted(dropped - {*summary.long_columns})]
    if aliases:
        stored = summary.model_dump(mode="json", include=set(_NAMED_IN))
        renamed = EvaluationSummary.model_validate(_renamed(stored, aliases))
        changes |= {name: getattr(renamed, name) for name in _NAMED_IN}
    if strict:
        changes["results"] = list(map(_without_path, changes.get("results", summary.results)))
    return summary.model_copy(update=changes), [replace(table, subjects=cleared[table.subjects]) for table in outcomes]


def _without_path(result: Result) -> Result:
    is_elsewhere = Path(result.detector_folder or "").is_absolute()
    return result.model_copy(update={"detector_folder": None}) if is_elsewhere else result


def _bare(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Our notes without a prompt, or any prose that another tool has put under the same name."""
    return {
        key: _bare(value) if isinstance(value, dict) else value
        for key, value in facts.items()
        if key != "prompt"
        and (isinstance(value, dict) or key in _LISTS_OF_NAMES or not is_long(value) or count_words(str(value)) == 1)
    }


def _renamed(stored: Any, aliases: Mapping[str, str]) -> Any:
    longest_first = sorted(aliases, key=len, reverse=True)

    @functools.cache
    def text(item: str) -> str:
        for value in longest_first if is_long(item) else ():
            item = item.replace(value, aliases[value])
        return item

    def walk(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: walk(value) for key, value in item.items()}
        return list(map(walk, item)) if isinstance(item, list) else text(item) if isinstance(item, str) else item

    return walk(stored)


def with_short_groups(splits: Splits, column: str | None) -> Splits:
    """A trained detector may be published, so its certificate names a group with a long value by a number."""
    if column is None:
        return splits
    wanted = normal(column)

    def short(record: Record) -> Record:
        names: dict[str, Any] = {name: shown(name, value) for name in NAMING if (value := getattr(record, name))}
        meta = {key: shown(key, value) for key, value in record.meta.items() if normal(key) == wanted}
        return replace(record, **names, meta={**record.meta, **meta})

    return replace(splits, train=list(map(short, splits.train)), validation=list(map(short, splits.validation)))
