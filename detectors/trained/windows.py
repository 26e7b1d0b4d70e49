"""Any detector as one that marks sentences: it scores sliding windows, and learns which of them are a machine's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from mgt_core import contracts
from mgt_core.contracts import HUMAN, MACHINE, Detector, Engine, InputError, Record, Score, register

from ._members import FittedStack, Stacking

_OF_ONE_AUTHOR = 0.9
"""A training window is used if one author has this share of it."""


class FittedWindows(FittedStack):
    """Scores with what `SlidingWindows` saved."""

    name = "windows"
    outputs = ("score", "spans")

    words: int

    def passages_read(self, text: str) -> list[str]:
        return contracts.Windows(text, self.words).texts

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return contracts.Windows.score_texts(
            texts, self.words, lambda parts: map(self._margin, self.values(parts, engine))
        )

    def _margin(self, values: Score) -> Score:
        if values.refused:
            return values
        margin = math.fsum(self._arrays["weights"] * (*values.features, 1))
        return Score(margin, margin, share_read=values.share_read)


@register("windows")
class SlidingWindows(Stacking):
    """Marks sentences with detectors that give only one score. They score overlapping stretches of the text, called
    windows.

    A sentence gets the mean log-odds of its windows. The raw value is that of the highest sentence, higher for machine
    text.
    """

    paper = "our own"
    cost = "twice that of its members"
    outputs = ("score", "spans")
    stored_as = "mgt-windows/1"

    members: tuple[str, ...] = Field(("fast-detectgpt",), min_length=1)
    """The detectors that score each window, as [lrr,"gltr:model=ID"]. One with weights of its own is trained first."""
    words: int = Field(contracts.WINDOW_WORDS, ge=10)
    """A window holds whole sentences, with at least this many words."""

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        cut = ([window for record in split for window in self._windows(record)] for split in (train, validation))
        members, unseen = self.train_members(next(cut), next(cut), engine, folder)
        windows, features = self.measured(members, unseen, engine)
        try:
            fitted = contracts.calibrate(np.array([window.label == MACHINE for window in windows]), features)
        except contracts.Unfittable as problem:
            raise InputError(f"windows cannot be fitted: {problem}. Give more texts, or fewer words.") from None
        # How much of the training texts a machine wrote should not decide what is marked.
        bias = fitted.bias + math.log(fitted.n_human / fitted.n_machine)
        self.save(folder, {"weights": np.array([*fitted.weights, bias])}, engine, words=self.words)
        return {"human windows": fitted.n_human, "machine windows": fitted.n_machine}

    def _windows(self, record: Record) -> Iterator[Record]:
        """The windows of a text that have one author, if it is known who wrote which part."""
        if (truth := contracts.machine_parts(record)) is None:
            return
        for start, end in contracts.Windows(record.text, self.words).bounds:
            share = sum(max(min(end, part.end) - max(start, part.start), 0) for part in truth) / (end - start)
            if max(share, 1 - share) >= _OF_ONE_AUTHOR:
                label, group = MACHINE if share > 0.5 else HUMAN, record.group or record.id
                window = replace(record, id=f"{record.id} at {start}", text=record.text[start:end], group=group)
                yield replace(window, label=label, spans=(), machine_share=None, author_class=None, meta={})

    def load(self, folder: Path) -> Detector:
        return self.open(folder, FittedWindows)
