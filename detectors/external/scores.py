"""Scores that were computed elsewhere."""

import os
from collections.abc import Sequence
from typing import Literal

from pydantic import field_validator

from mgt_core.contracts import Detector, Engine, InputError, Monitor, Record, Score, register


@register("scores")
class Scores(Detector):
    """Scores from another tool, such as a commercial product, on any scale: from a table of ids and scores, or from
    a column of the data. A missing or unreadable one is a refusal. The raw value is the number given, and 85% is 0.85.
    """

    paper = "whatever made the scores"
    cost = "none here"
    imports_scores = True

    file: str | None = None
    """A csv, tsv, xlsx, jsonl or json table with the columns id and score. Left empty, the data's own is read."""
    column: str = "score"
    """The column that holds the scores."""
    higher: Literal["machine", "human"] = "machine"
    """Which class gets the higher scores."""

    @field_validator("file")
    @classmethod
    def _absolute(cls, file: str | None) -> str | None:
        """A calibrated copy must find it from any working folder."""
        return file and os.path.abspath(os.path.expanduser(file))  # noqa: PTH100, PTH111

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        raise InputError(f"{self.name} has scores only for the records of a data set: use mgt evaluate or mgt score.")

    def score_table(self) -> str | None:
        return self.file

    def look_up_scores(self, records: Sequence[Record], monitor: Monitor) -> list[Score]:
        from mgt_core.contracts import read_scores  # it imports every reader of tables

        values = read_scores(self.file, self.column, records, monitor)
        sign = 1 if self.higher == "machine" else -1
        return [Score(refused=value) if isinstance(value, str) else Score(sign * value, value) for value in values]
