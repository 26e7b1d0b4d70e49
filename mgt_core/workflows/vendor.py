"""Auditing a vendor: its scores, tested on every text and at its own threshold. It is one use of `evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mgt_core.contracts import InputError, specs
from mgt_core.data.imported import first_scores, parse_scores
from mgt_core.data.names import LABEL_COLUMNS, normal
from mgt_core.data.splits import NO_SPLIT
from mgt_core.workflows.data import Preview
from mgt_core.workflows.options import POLICIES

_ROWS_LOOKED_AT = 200
_ID = "id"


@dataclass(frozen=True)
class VendorScores:
    """Where a vendor's scores are, and how it reads them. Without a `file`, they are a column of the data."""

    file: str | None
    column: str | None
    id_column: str | None
    threshold: str
    low_is_machine: bool = False

    def keywords(self) -> dict[str, Any]:
        """Those of `evaluate`. Nothing is held back for training, and no threshold of ours is fitted."""
        if not self.column:
            raise InputError("Choose the column that holds the vendor's scores.")
        if self.file and not self.id_column:
            raise InputError("Choose the column of the vendor's file that identifies each text.")
        if self.threshold in ("", *POLICIES):
            raise InputError("Give the score above which the vendor flags a text, such as 20%.")
        values = {"file": self.file, "id_column": self.id_column} if self.file else {}
        values |= {"column": self.column} | ({"higher": "human"} if self.low_is_machine else {})
        return {"detectors": [specs.format_spec("scores", values)], "threshold": self.threshold, "split": NO_SPLIT}

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """What gave these keywords."""
        given = specs.parse_detectors(keywords["detectors"][0])[0].model_dump()
        threshold = str(keywords["threshold"]).removesuffix(".0")
        return cls(given["file"], given["column"], given["id_column"], threshold, given["higher"] == "human")


@dataclass(frozen=True)
class VendorColumns:
    """The columns to choose from. A wrong one gives wrong rates, so one is suggested only if it has no rival."""

    of_texts: list[str]
    of_scores: list[str]
    text_id: str | None
    score_id: str | None
    score: str | None


def vendor_columns(texts: Preview | None, file: Path | None) -> VendorColumns:
    """From the first rows of the texts, and of the vendor's file if there is one."""
    of_texts = texts.columns if texts else []
    rows = first_scores(file, _ROWS_LOOKED_AT) if file else texts.rows if texts else []
    of_scores = list(dict.fromkeys(key for row in rows for key in row))
    ids = [[name for name in names if normal(name).split("_")[-1] == _ID] for names in (of_texts, of_scores)]
    shared = {*map(normal, ids[0])} & {*map(normal, ids[1])}
    text_id, score_id = (_only([name for name in names if not shared or normal(name) in shared]) for names in ids)
    others = (name for name in of_scores if name not in ids[1] and normal(name) not in LABEL_COLUMNS)
    score = _only([name for name in others if _has_numbers([row.get(name) for row in rows])])
    return VendorColumns(of_texts, of_scores, text_id, score_id, score)


def _only(names: Sequence[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _has_numbers(cells: Sequence[Any]) -> bool:
    try:
        return any(isinstance(value, float) for value in parse_scores(cells, ""))
    except InputError:  # they are numbers, but the run will ask how to read them
        return True
