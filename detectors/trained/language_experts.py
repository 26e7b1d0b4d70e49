"""A classifier for each language, and one for all the others."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from mgt_core.contracts import (
    HUMAN,
    MACHINE,
    Calibration,
    Detector,
    Engine,
    InputError,
    Recipe,
    Record,
    Score,
    TrainedEncoder,
    code_of,
    language_of,
    register,
)

from ..external import machine_classes
from .recipes import QUICK

_FALLBACK = "unknown"
_FILE, _FORMAT, _FIRST_FORMAT = "experts.json", "mgt-experts/2", "mgt-experts/1"
_FEWEST_HELD_OUT = 5
_Splits = tuple[list[Record], list[Record]]
"""One expert's training and validation texts."""


def _by_language(items: Sequence[str]) -> dict[str, str]:
    pairs = [item.partition("=") for item in items]
    models = {_FALLBACK if name == _FALLBACK else code_of(name) or "": model.strip() for name, _, model in pairs}
    if len(models) < len(pairs) or not all([*models, *models.values()]):
        raise ValueError("give each language once, as in [de=owner/model,fr=owner/other]")
    return models


ByLanguage = Annotated[tuple[str, ...], AfterValidator(lambda items: items if _by_language(items) else ())]


def _language(record: Record) -> str:
    """The data's language column if it names one, and otherwise the identifier's guess."""
    return code_of(record.lang or "") or language_of(record.text)


class Expert(TrainedEncoder):
    """One classifier. Its calibration turns its margin into log-odds, the scale that all experts share."""

    name = "language-experts"

    calibration: Calibration | None = None

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        scores = super().score(texts, engine)
        if not self.calibration:
            return scores
        log_odds = (None if score.refused else self.calibration.log_odds(score) for score in scores)
        return [replace(score, value=value, raw=value) for score, value in zip(scores, log_odds, strict=True)]


class TrainedExperts(Detector):
    """Scores with what `LanguageExperts` saved."""

    name = "language-experts"
    has_experts = True

    experts: dict[str, Expert]

    def models(self) -> dict[str, str]:
        return {f"expert {language}": expert.model for language, expert in self.experts.items()}

    def expert_for(self, record: Record) -> tuple[str, Detector]:
        name = language if (language := _language(record)) in self.experts else _FALLBACK
        return f"expert: {name}", self.experts[name]

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        routes = [(text, *self.expert_for(Record("", text))) for text in texts]
        return [replace(expert.score([text], engine)[0], note=note) for text, note, expert in routes]


def _has_each_class(records: Sequence[Record], least: int) -> bool:
    counts = Counter(record.label for record in records)
    return min(counts[HUMAN], counts[MACHINE]) >= least


@register("language-experts")
class LanguageExperts(Recipe):
    """Trains a neural network for each language in your data, and one more for all other languages.

    That last one learns from all texts. A text goes to one of these experts, by its language column or else by a
    language identifier. The raw value is that expert's calibrated log-odds of machine text.
    """

    paper = "Spiegel and Macko, ACL 2024 demonstrations, arXiv:2311.12574"
    cost = "a training for each language, then one encoder pass"
    defaults = {"model": "FacebookAI/xlm-roberta-base", "batch_size": 16, "accumulation": 4}
    presets = {
        "cpu": QUICK
        | {"model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "accumulation": 1, "epochs": 4}
        | {"max_tokens": 256}
    }

    backbones: ByLanguage = ()
    """Other backbones for some languages, as [de=owner/model]."""
    ready: ByLanguage = ()
    """Trained classifiers to use as they are, as [ru=owner/model]. Their labels must name the machine class."""
    min_texts: int = Field(20, ge=2)
    """A language gets an expert if it has this many training texts of each class, and five to validate on."""

    def models(self) -> dict[str, str]:
        named = _by_language(self.backbones) | _by_language(self.ready)
        return super().models() | {f"model for {language}": model for language, model in named.items()}

    def _plan(self, train: Sequence[Record], validation: Sequence[Record]) -> tuple[dict[str, _Splits], list[str]]:
        """Each expert's texts, and the languages that have too few for one."""
        texts: dict[str, _Splits] = defaultdict(lambda: ([], []))
        for side, records in enumerate((train, validation)):
            for record in records:
                texts[_language(record)][side].append(record)
        plan, ready = {_FALLBACK: ([*train], [*validation])}, _by_language(self.ready)
        for name in sorted({*texts, *ready} - {_FALLBACK}):
            if name in ready or all(map(_has_each_class, texts[name], (self.min_texts, _FEWEST_HELD_OUT))):
                plan[name] = texts[name]
        return plan, sorted({*texts, *_by_language(self.backbones)} - {*plan})

    def _recipes(self, plan: dict[str, _Splits]) -> dict[str, Recipe]:
        """The experts to train. If the data has only one language, its expert would repeat the fallback."""
        ready, backbones = _by_language(self.ready), _by_language(self.backbones)
        recipes = {name: self.plain(model=backbones.get(name, self.model)) for name in plan if name not in ready}
        fallback = recipes.get(_FALLBACK), len(plan[_FALLBACK][0])
        return {name: r for name, r in recipes.items() if name == _FALLBACK or (r, len(plan[name][0])) != fallback}

    def estimate(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine) -> float:
        plan, _ = self._plan(train, validation)
        return sum(recipe.estimate(*plan[name], engine) for name, recipe in self._recipes(plan).items())

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        plan, others = self._plan(train, validation)
        if others:
            engine.monitor.warn(f"These languages have too few texts for an expert of their own: {', '.join(others)}.")
        ready, facts, recipes = {}, dict[str, Any](), self._recipes(plan)
        for name, model in _by_language(self.ready).items():
            classes = machine_classes(model, (), engine)
            ready[name] = Expert(model=engine.exact_name(model), machine=classes, max_tokens=self.max_tokens)
        for name, recipe in recipes.items():
            engine.monitor.log(f"The expert for {name} has {len(plan[name][0]):,} training texts.")
            trained = recipe.train(*plan[name], engine, f"expert for {name}").save(folder / name)
            facts |= {f"{fact} ({name})": value for fact, value in trained.items()}
        stored = {}
        for name, (_, held_out) in plan.items():
            subfolder = name if name in recipes else _FALLBACK
            expert = ready.get(name) or Expert(model=str(folder / subfolder), max_tokens=self.max_tokens)
            stored[name] = _calibrated(name, expert, held_out, engine).model_dump(exclude={"classifier"})
            if name not in ready:
                stored[name] |= {"model": None, "folder": subfolder}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _FILE).write_text(json.dumps({"format": _FORMAT, "experts": stored}, indent=2), encoding="utf-8")
        return {"experts": ", ".join(stored)} | facts

    def load(self, folder: Path) -> Detector:
        try:
            stored = json.loads((folder / _FILE).read_bytes())
            if stored["format"] not in (_FORMAT, _FIRST_FORMAT):
                raise InputError(f"{folder / _FILE} has the format {stored['format']}: upgrade MGT Lab.")
            for expert in stored["experts"].values():
                expert["model"] = expert["model"] or str(folder / re.sub("[^a-z]", "", expert.pop("folder")))
                if stored["format"] == _FIRST_FORMAT:  # it did not store how many texts the calibration had
                    expert["calibration"] = Calibration((expert.pop("scale"),), expert.pop("shift"), 0, 0)
            return TrainedExperts(experts={_FALLBACK: stored["experts"][_FALLBACK]} | stored["experts"])
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"Cannot read {folder / _FILE}: copy the whole detector folder.") from error


def _calibrated(name: str, expert: Expert, validation: Sequence[Record], engine: Engine) -> Expert:
    """Experts differ in confidence, so one threshold would mean another false-positive rate in each language."""
    from mgt_core.contracts import Unfittable, calibrate  # they import SciPy

    scores = expert.score([record.text for record in validation], engine)
    scored = [(r.label == MACHINE, s.features) for r, s in zip(validation, scores, strict=True) if not s.refused]
    try:
        fitted = calibrate(np.array([label for label, _ in scored], bool), np.array([value for _, value in scored]))
    except Unfittable as problem:
        engine.monitor.warn(f"The expert for {name} keeps its own scale, as it cannot be calibrated: {problem}.")
        return expert
    if fitted.reverses:
        engine.monitor.warn(f"The expert for {name} did worse than chance on its validation texts, and is reversed.")
    return expert.model_copy(update={"calibration": fitted})
