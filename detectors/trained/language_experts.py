"""A classifier for each language, and one for all the others."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from mgt_core.contracts import MACHINE, Detector, Engine, InputError, Record, Score, register
from mgt_core.contracts.records import smaller_class
from mgt_core.training.recipe import QUICK, Recipe, TrainedEncoder, local

FALLBACK = "unknown"
EXPERTS, FORMAT = "experts.json", "mgt-experts/1"
_FEWEST_HELD_OUT = 5


def _by_language(items: Sequence[str]) -> dict[str, str]:
    from mgt_core.text.language import code_of

    pairs = [item.partition("=") for item in items]
    found = {FALLBACK if name == FALLBACK else code_of(name): model.strip() for name, _, model in pairs}
    if len(found) < len(pairs) or not all([*found, *found.values()]):
        raise ValueError("give each language once, as in [de=owner/model,fr=owner/other]")
    return {str(language): model for language, model in found.items()}


ByLanguage = Annotated[tuple[str, ...], AfterValidator(lambda items: items if _by_language(items) else ())]


def language(record: Record) -> str:
    """The data's own language column if it names one, and otherwise the identifier's guess."""
    from mgt_core.text.language import code_of, language_of

    return code_of(record.lang or "") or language_of(record.text)


class Expert(TrainedEncoder):
    """One classifier, with its margin brought to the log-odds that all experts share."""

    name = "language-experts"

    machine: tuple[int, ...] = (1,)
    scale: float = 1.0
    shift: float = 0.0

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        scores = engine.classify(self.model, texts, self.max_tokens, self.machine)
        odds = (None if score.value is None else self.scale * score.value + self.shift for score in scores)
        return [replace(score, value=value, raw=value) for score, value in zip(scores, odds, strict=True)]


class TrainedExperts(Detector):
    """Scores with what `LanguageExperts` saved."""

    name = "language-experts"
    has_experts = True

    experts: dict[str, Expert]

    def models(self) -> dict[str, str]:
        return {f"expert {language}": expert.model for language, expert in self.experts.items()}

    def expert_for(self, record: Record) -> tuple[str, Detector]:
        name = found if (found := language(record)) in self.experts else FALLBACK
        return f"expert: {name}", self.experts[name]

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        routes = [self.expert_for(Record("", text)) for text in texts]
        return [replace(to.score([text], engine)[0], note=note) for text, (note, to) in zip(texts, routes, strict=True)]


@dataclass(frozen=True)
class _Course:
    """The texts of one expert."""

    train: Sequence[Record]
    validation: Sequence[Record]


@register("language-experts")
class LanguageExperts(Recipe):
    """Fine-tunes a classifier for each language of the data, and one on all texts for any other language. A text goes
    to one of them, by its language column or else by a language identifier. The raw value is that expert's
    calibrated log-odds of machine text.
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

    def _plan(self, train: Sequence[Record], validation: Sequence[Record]) -> tuple[dict[str, _Course], list[str]]:
        """Each expert's texts, and the languages that have too few for one."""
        texts: dict[str, tuple[list[Record], list[Record]]] = defaultdict(lambda: ([], []))
        for side, records in enumerate((train, validation)):
            for record in records:
                texts[language(record)][side].append(record)
        ready = _by_language(self.ready)
        courses = {
            name: _Course(*texts[name])
            for name in sorted({*texts, *ready})
            if name in ready
            or (smaller_class(texts[name][0]) >= self.min_texts and smaller_class(texts[name][1]) >= _FEWEST_HELD_OUT)
        }
        others = sorted({*texts, *_by_language(self.backbones)} - {*courses, FALLBACK})
        return {FALLBACK: _Course(train, validation)} | {k: v for k, v in courses.items() if k != FALLBACK}, others

    def _recipes(self, courses: dict[str, _Course]) -> dict[str, Recipe]:
        """Those to train. The expert of the data's only language would be the fallback over again."""
        ready, backbones = _by_language(self.ready), _by_language(self.backbones)
        recipes = {name: self.plain(model=backbones.get(name, self.model)) for name in courses if name not in ready}
        return {
            name: recipe
            for name, recipe in recipes.items()
            if name == FALLBACK
            or (recipe, len(courses[name].train)) != (recipes.get(FALLBACK), len(courses[FALLBACK].train))
        }

    def estimate(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine) -> float:
        courses, _ = self._plan(train, validation)
        recipes = self._recipes(courses).items()
        return sum(recipe.estimate(courses[name].train, courses[name].validation, engine) for name, recipe in recipes)

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        from mgt_core.models.hub import pinned_name
        from mgt_core.training import loop

        from ..external.classifier import machine_classes

        courses, others = self._plan(train, validation)
        if others:
            engine.monitor.warn(f"These languages have too few texts for an expert of their own: {', '.join(others)}.")
        experts, facts, recipes = {}, dict[str, Any](), self._recipes(courses)
        for name, model in _by_language(self.ready).items():
            source, classes = pinned_name(local(engine).resolve(model)), machine_classes(model, (), engine)
            experts[name] = Expert(model=source, machine=classes, max_tokens=self.max_tokens)
        for name, recipe in recipes.items():
            course = courses[name]
            engine.monitor.log(f"The expert for {name} has {len(course.train):,} training texts.")
            trained = loop.train(recipe, course.train, course.validation, local(engine), f"expert for {name}")
            trained.learner.save(folder / name)
            facts |= {f"{fact} ({name})": value for fact, value in trained.facts.items()}
            del trained
        stored = {}
        for name, course in courses.items():
            own = name if name in recipes else FALLBACK
            expert = experts.get(name) or Expert(model=str(folder / own), max_tokens=self.max_tokens)
            stored[name] = _calibrated(name, expert, course.validation, engine).model_dump(exclude={"classifier"})
            stored[name] |= {} if name in experts else {"model": None, "folder": own}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / EXPERTS).write_text(json.dumps({"format": FORMAT, "experts": stored}, indent=2), encoding="utf-8")
        return {"experts": ", ".join(stored)} | facts

    def load(self, folder: Path) -> Detector:
        try:
            stored = json.loads((folder / EXPERTS).read_bytes())
            if stored["format"] != FORMAT:
                raise InputError(f"{folder / EXPERTS} has the format {stored['format']}: upgrade MGT Lab.")
            for each in stored["experts"].values():
                each["model"] = each["model"] or str(folder / re.sub("[^a-z]", "", each.pop("folder")))
            return TrainedExperts(experts={FALLBACK: stored["experts"][FALLBACK]} | stored["experts"])
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"Cannot read {folder / EXPERTS}: copy the whole detector folder.") from error


def _calibrated(name: str, expert: Expert, validation: Sequence[Record], engine: Engine) -> Expert:
    """Experts differ in confidence, so one threshold would mean another false-positive rate in each language."""
    import numpy as np

    from mgt_core.stats.calibration import Unfittable, calibrate

    scores = expert.score([record.text for record in validation], engine)
    scored = [(r.label == MACHINE, s.features) for r, s in zip(validation, scores, strict=True) if not s.refused]
    try:
        fitted = calibrate(np.array([label for label, _ in scored], bool), np.array([value for _, value in scored]))
    except Unfittable as problem:
        engine.monitor.warn(f"The expert for {name} keeps its own scale, as it cannot be calibrated: {problem}.")
        return expert
    if fitted.reverses:
        engine.monitor.warn(f"The expert for {name} did worse than chance on its validation texts, and is reversed.")
    return expert.model_copy(update={"scale": fitted.weights[0], "shift": fitted.bias})
