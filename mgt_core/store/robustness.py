"""The stored form of what the attacks, the defence and preprocessing did to a data set's test texts."""

from typing import Any

from pydantic import BaseModel

HUMANS_TOO = " (humans too)"
"""Ends the name of a condition in which the human texts are attacked as well."""
NOT_TESTED = "not tested under attack"
"""Begins the reason of every rate of a result in which no attacked text has a score."""


class AttackStep(BaseModel):
    name: str
    version: int
    parameters: dict[str, Any]


class AttackSummary(BaseModel):
    """One attack's copies of the machine texts, whatever any detector made of them."""

    dataset: str
    attack: str
    steps: list[AttackStep]
    """Empty if the copies were made elsewhere."""
    n_changed: int
    n_unchanged: int
    n_failed: int
    n_unpaired: int
    """Copies whose clean form is not among the test texts."""
    failure_reasons: dict[str, int]
    damage: dict[str, float]
    """Means over the paired copies. That of the perplexity ratio is geometric."""


class DefenceSummary(BaseModel):
    """What the defence did to texts that no attack had touched."""

    dataset: str
    texts: dict[str, int]
    altered: dict[str, int]
    """Like `texts`, by class: human, machine and unlabelled."""
    changes: dict[str, int]
    """The characters that changed, by kind."""

    @property
    def sentence(self) -> str:
        if not any(self.texts.values()):
            return "There is no clean text to show what the defence does to one."
        classes = ", ".join(f"{self.altered[name]:,} of {n:,} {name}" for name, n in self.texts.items() if n)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.changes.items())
        return f"Of the clean texts, the defence altered {classes}" + f" (characters: {kinds})" * bool(kinds) + "."


class Sensitivity(BaseModel):
    """How one preprocessing choice moves one detector's scores of the clean test texts."""

    dataset: str
    detector: str
    choice: str
    n_texts: int
    """Those with a score both before and after."""
    n_changed: int
    n_newly_refused: int
    n_flipped: int | None
    """Verdicts that changed at the fixed threshold, if there is one."""
    gap: float | None
    """The mean machine score minus the mean human score, before."""
    mean_absolute_shift: float | None
    human_shift: float | None
    machine_shift: float | None
