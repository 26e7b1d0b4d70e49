"""The stored form of a built data set."""

from typing import ClassVar, Literal

from pydantic import BaseModel

from mgt_core.store.runs import Summary

DATA = "data.jsonl"


class Rejection(BaseModel):
    """A human text that got no machine partner, and is therefore not in the data set."""

    id: str
    reason: str


class BuildSummary(Summary):
    contents: ClassVar[tuple[str, ...]] = (DATA,)

    kind: Literal["build"] = "build"
    pairs: int = 0
    rejected: list[Rejection] = []
    failed_attempts: dict[str, int] = {}
    """Generations that were thrown away, by reason, including those whose retry succeeded."""
