"""Attacks that adapt to a detector which the attacker holds: the judge."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from mgt_core import contracts  # `open_judge` lies above the attacks, so it is looked up only when called
from mgt_core.contracts import Attack, Engine, InputError, Prompt, Record, Refusal, is_server, register, registry
from mgt_core.contracts.specs import parse_attacks, parse_detectors
from mgt_core.models.runtime import destinations
from mgt_core.text.defence import visible
from mgt_core.text.fidelity import keeps_names, keeps_numbers

from ._steps import AttackJob
from .paraphrase import LlmParaphrase

_NARROWING = 0.8


class _Adaptive(Attack):
    slow = True

    judge: str = "default"
    """The detector that the attacker tests its copies on: default, another name, or a trained detector's folder."""

    def check(self, engine: Engine) -> None:
        contracts.open_judge(self.judge, engine)

    def destinations(self) -> dict[str, bool]:
        """Those of a judge that is given as a spec. A trained folder's are checked when it is opened."""
        name, found = self.judge.partition(":")[0].strip(), dict[str, bool]()
        for method in parse_detectors(self.judge) if name in registry.available("detectors") or name[:1] == "@" else ():
            found |= destinations(method)
        return found

    def caveat(self) -> str | None:
        return f"{self.name} adapts to {self.judge}. Only its effect on the other detectors shows how it transfers."


@register("best-of")
class BestOf(_Adaptive):
    """Runs another attack several times, and keeps the result that the attacker's detector finds most human.

    Results that keep the text's numbers and names come before all that do not.
    """

    paper = "best-of-N sampling, as in Hughes et al. 2024, arXiv:2412.03556"
    cost = "the other attack and the judge, once for each run"

    attack: str = "synonym"
    """The attack to repeat. Put quotes around one that has parameters or is a chain, as in attack="typo:rate=0.1"."""
    runs: int = Field(8, ge=1, le=1000)
    """How often it is run on each text."""
    rate: float | None = Field(None, ge=0, le=1)
    """Replaces that attack's own rate."""

    def _steps(self) -> list[Attack]:
        chain, *others = parse_attacks([self.attack])
        if others:
            raise InputError(f"{self.attack} stands for {len(others) + 1} attacks: give best-of one, or one chain.")
        rate = {} if self.rate is None else {"rate": self.rate}
        return [step.create(step.name, **step.model_dump() | rate) if rate else step for step in chain.steps]

    def models(self) -> dict[str, str]:
        return {f"{key} of {step.name}": name for step in self._steps() for key, name in step.models().items()}

    def passes(self) -> dict[str, float]:
        return {f"{key} of {step.name}": self.runs * n for step in self._steps() for key, n in step.passes().items()}

    def server_requests(self, text: str) -> float:
        return self.runs * sum(step.server_requests(text) for step in self._steps() if step.models())

    def destinations(self) -> dict[str, bool]:
        of_steps = {address: named for step in self._steps() for address, named in step.destinations().items()}
        return super().destinations() | of_steps

    def has_model_words(self) -> bool:
        return any(step.has_model_words() for step in self._steps())

    def shown_texts(self, seed: int) -> list[Record]:
        return [record for step in self._steps() for record in step.shown_texts(seed)]

    def check(self, engine: Engine) -> None:
        super().check(engine)
        for step in self._steps():
            step.check(engine)

    def caveat(self) -> str | None:
        return " ".join(filter(None, [super().caveat(), *(step.caveat() for step in self._steps())]))

    def run(self, texts: Sequence[str], rngs: Sequence[random.Random], engine: Engine) -> list[str | Refusal]:
        tries: list[str | Refusal] = [text for text in texts for _ in range(self.runs)]
        draws = [random.Random(rng.getrandbits(60)) for rng in rngs for _ in range(self.runs)]
        for step in self._steps():
            going = {place: text for place, text in enumerate(tries) if isinstance(text, str)}
            for place, new in zip(going, step.run([*going.values()], [draws[n] for n in going], engine), strict=True):
                tries[place] = new
        return [self._best(text, tries[n * self.runs : (n + 1) * self.runs], engine) for n, text in enumerate(texts)]

    def _best(self, text: str, tries: Sequence[str | Refusal], engine: Engine) -> str | Refusal:
        made = list(dict.fromkeys(each for each in tries if isinstance(each, str)))
        if len(made) <= 1:
            return made[0] if made else tries[0]
        scores, clean = contracts.open_judge(self.judge, engine).scores(made), visible(text)
        if all(score is None for score in scores):
            return Refusal(f"{self.judge} gave none of the tries a score")

        def merit(place: int) -> tuple[bool, bool, float]:
            seen, score = visible(made[place]), scores[place]
            keeps_facts = keeps_numbers(clean, seen) and keeps_names(clean, seen)
            return score is None, not keeps_facts, math.inf if score is None else score

        return made[min(range(len(made)), key=merit)]


@register("guided-paraphrase")
class GuidedParaphrase(_Adaptive, LlmParaphrase):
    """Rewrites a text word by word, each time taking the likely word that the attacker's detector finds most human.

    It rewrites one passage at a time, and the judge sees that passage alone. The authors rewrite a whole text, with
    another prompt. A reply that is rejected is written again from fewer candidates.
    """

    paper = "Cheng et al. 2025, arXiv:2506.07001"
    cost = "a generation as long as the text, and the judge for each candidate of each token"
    presets = {
        "paper": {"model": "meta-llama/Meta-Llama-3-8B-Instruct", "judge": "openai-detector-large", "top_p": 0.99}
    }

    temperature: float = Field(0.6, gt=0, le=10)
    """Higher values make more tokens candidates."""
    top_p: float = Field(0.9, gt=0, le=1)
    """The candidates are the likeliest tokens that hold this share of the probability."""
    candidates: int = Field(50, ge=1, le=1000)
    """The most candidates for one token."""

    def check(self, engine: Engine) -> None:
        if is_server(self.model):
            raise InputError(f"{self.model} is a server, whose tokens cannot be steered: give a local model.")
        super().check(engine)

    def adjusted(self, prompt: Prompt, job: AttackJob, attempt: int) -> Prompt:
        judge = contracts.open_judge(self.judge, job.engine)
        return replace(prompt, judge=judge, candidates=self.candidates, top_p=self.top_p * _NARROWING**attempt)
