"""The training loop of every trained detector: steps, validation, early stopping and resuming."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

from mgt_core.contracts import HUMAN, MACHINE, Cancelled, Loss, Record
from mgt_core.contracts.digests import derive_seed, digest, library_digest
from mgt_core.contracts.events import duration
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.devices import Stopwatch
from mgt_core.store import checkpoints
from mgt_core.training.checkpoint import State, Stepper, finite, training_on
from mgt_core.training.learner import Example, Learner, Step
from mgt_core.training.recipe import Recipe

# Texts are sorted by length only among this many batches, so that their company changes from epoch to epoch.
_BATCHES_SORTED = 20
CHECKPOINT_SECONDS = 60.0
# A large model's checkpoints are rarer, so that writing them takes at most this share of the time.
_CHECKPOINT_SHARE = 0.03
_STEPS_TIMED = 5
MakeLearner = Callable[[LocalEngine], Learner]
_CPU_TEXTS = 20
_ACCELERATOR_BATCHES = 8


def sample(records: Sequence[Record], size: int | None, seed: int) -> list[Record]:
    """A sample with the classes in their proportions, and never without one. A smaller one is part of a larger."""
    if size is None or size >= len(records):
        return list(records)
    drawn = sorted(records, key=lambda record: derive_seed("train size", seed, record.text))
    humans, machines = ([record for record in drawn if record.label == label] for label in (HUMAN, MACHINE))
    count = min(max(round(size * len(humans) / len(records)), 1), size - 1)
    return [*humans[:count], *machines[: size - count]]


def epoch_batches(examples: Sequence[Example], size: int, rng: random.Random) -> list[list[Example]]:
    """Batches of like lengths, in a random order.

    Texts are ranked by length within their class. Otherwise classes that differ in length would fill batches of
    their own, in which a contrastive loss has nothing to contrast.
    """
    shuffled, batches = rng.sample(examples, len(examples)), []
    for start in range(0, len(shuffled), size * _BATCHES_SORTED):
        classes = defaultdict(list)
        for example in sorted(shuffled[start : start + size * _BATCHES_SORTED], key=lambda each: -len(each.ids)):
            classes[example.label].append(example)
        places = [((rank + 0.5) / len(own), each) for own in classes.values() for rank, each in enumerate(own)]
        ranked = [example for _, example in sorted(places, key=lambda place: place[0])]
        batches += [ranked[first : first + size] for first in range(0, len(ranked), size)]
    return rng.sample(batches, len(batches))


@dataclass(frozen=True)
class Trained:
    """A learner with its best weights, and what the model card says about their training."""

    learner: Learner
    facts: dict[str, Any]


def train(
    recipe: Recipe,
    records: Sequence[Record],
    validation: Sequence[Record],
    engine: LocalEngine,
    part: str = "",
    make: MakeLearner | None = None,
) -> Trained:
    """`part` names one of several networks of a detector. `make` stands in for the recipe's own learner."""
    records = sample(records, recipe.train_size, engine.seed)
    with training_on(engine):
        learner = (make or recipe.learner)(engine)
        loop = _Loop(learner, learner.training_examples(records), learner.examples(validation), part)
        facts = loop.run(_key(recipe, records, validation, engine))
    return Trained(learner, {"training texts": len(records), "validation texts": len(validation)} | facts)


def _key(recipe: Recipe, records: Sequence[Record], validation: Sequence[Record], engine: LocalEngine) -> str:
    """A digest of all that the weights depend on, by which the same command finds its checkpoint."""
    settings = recipe.model_dump(mode="json") | {key: engine.identity(name) for key, name in recipe.models().items()}
    data = [[digest(r.text, r.label, r.model, r.meta.get("family")) for r in own] for own in (records, validation)]
    return digest(type(recipe).__name__, recipe.version, recipe.code, library_digest(), settings, data, engine.seed)


class _Loop:
    def __init__(self, learner: Learner, examples: Sequence[Example], held_out: Sequence[Example], part: str) -> None:
        self._learner, self._examples, self._held_out, self._part = learner, examples, held_out, part
        self._recipe, self._engine, self._monitor = learner.recipe, learner.engine, learner.engine.monitor
        self._stepper = Stepper(learner)
        self._per_epoch = math.ceil(len(examples) / (self._recipe.batch_size * self._recipe.accumulation))
        self._total = self._recipe.epochs * self._per_epoch
        self._task = f"Training the {part}" if part else "Training"
        self._whole = True
        """False while a step is half applied, when the state must not be saved."""

    def run(self, key: str) -> dict[str, Any]:
        file = checkpoints.place(key)
        self._engine.checkpoints.append(file)
        state = State(self._learner, self._stepper, file)
        if file.exists():
            self._resume(state)
        course = state.course
        if not course.finished:
            try:
                self._advance(state)
            except (Cancelled, KeyboardInterrupt):
                if self._whole and course.step:
                    state.save()
                    self._monitor.log(f"Stopped after step {course.step:,}. The same settings resume from there.")
                raise
            course.finished = True
            state.save()  # the run may yet be stopped in scoring, or in training another detector
        state.use_best()
        self._learner.settle()
        self._learner.zero_grad()
        facts = {"trained parameters": state.size, "steps": course.step, "steps planned": self._total}
        facts |= {"best step": course.best_step or 0}
        return facts | {"validation loss": round(course.best_loss, 5)} | self._learner.facts(course.counts)

    def _resume(self, state: State) -> None:
        if not state.restore():
            self._monitor.log("The checkpoint of this training is damaged, so it starts again.")
            return
        self._monitor.log(f"{self._task} resumes from its checkpoint, after step {state.course.step:,}.")
        for loss in state.course.losses:
            self._monitor.emit(loss)

    def _steps(self, first: int) -> Iterator[tuple[Step, list[list[Example]]]]:
        recipe, seed = self._recipe, self._engine.seed
        for epoch in range(first // self._per_epoch, recipe.epochs):
            batches = epoch_batches(self._examples, recipe.batch_size, random.Random(derive_seed("epoch", seed, epoch)))
            for place in range(max(first - epoch * self._per_epoch, 0), self._per_epoch):
                number = epoch * self._per_epoch + place
                step = Step(number, self._total, epoch, random.Random(derive_seed("step", seed, number)))
                yield step, batches[place * recipe.accumulation : (place + 1) * recipe.accumulation]

    def _advance(self, state: State) -> None:
        course, first = state.course, state.course.step
        began = time.monotonic()
        next_checkpoint = began + CHECKPOINT_SECONDS
        if self._should_end(state):  # the run was stopped in a validation, or has no steps
            return
        for step, batches in self._steps(first):
            loss = Loss("training", step.number + 1, self._stepper.gradients(batches, step), part=self._part)
            self._whole = False
            self._stepper.update(step)
            course.step += 1
            course.counts.update(step.counts)
            course.losses.append(loss)
            self._whole = True
            self._monitor.emit(loss)
            self._monitor.progress(self._task, course.step, self._total)
            if course.step - first == _STEPS_TIMED < self._total - first:
                left = (time.monotonic() - began) / _STEPS_TIMED * (self._total - course.step)
                self._monitor.log(f"At this pace the other {self._total - course.step:,} steps take {duration(left)}.")
            if self._should_end(state):
                return
            if (now := time.monotonic()) >= next_checkpoint:
                state.save()
                saving = time.monotonic() - now
                next_checkpoint = now + (CHECKPOINT_SECONDS and max(CHECKPOINT_SECONDS, saving / _CHECKPOINT_SHARE))

    def _should_end(self, state: State) -> bool:
        """Validate if that is due."""
        course, patience = state.course, self._recipe.patience
        before, now = (step * self._recipe.validations // self._per_epoch for step in (course.step - 1, course.step))
        due = course.step == self._total or (course.step and now > before)
        if due and course.validated_step != course.step:
            self._validate(state)
        if early := 0 < patience <= course.worse and course.step < self._total:
            self._monitor.log(f"Stopping early: the last {patience} validations gave no lower loss.")
        return early or course.step == self._total

    def _validate(self, state: State) -> None:
        self._learner.settle()
        margins = self._learner.margins(self._held_out)
        labels = torch.tensor([float(example.label) for example in self._held_out])
        value = finite(functional.binary_cross_entropy_with_logits(margins, labels))
        loss = Loss(
            "validation", state.course.step, value, ((margins > 0) == labels).double().mean().item(), self._part
        )
        self._whole = False
        best = state.note_validation(value)
        state.course.losses.append(loss)
        self._whole = True
        self._monitor.emit(loss)
        self._monitor.log(
            f"Epoch {loss.step / self._per_epoch:.3g} of {self._recipe.epochs}: validation accuracy "
            f"{loss.accuracy:.1%}, loss {value:.4f}{', the best so far' * best}."
        )


def rehearse(
    recipe: Recipe,
    records: Sequence[Record],
    validation: Sequence[Record],
    engine: LocalEngine,
    make: MakeLearner | None = None,
) -> float:
    """The seconds that it takes unless it stops early. Loading and checkpoints are left out."""
    records, rng = sample(records, recipe.train_size, engine.seed), random.Random(0)
    wanted = _CPU_TEXTS if engine.device == "cpu" else max(_ACCELERATOR_BATCHES * recipe.batch_size, _CPU_TEXTS)
    few, step = sample(records, wanted, engine.seed), Step(0, 1, 0, rng)
    with training_on(engine):
        learner = (make or recipe.learner)(engine)
        learner.rehearsing = True
        stepper = Stepper(learner)
        # The first time, models are loaded and memory is set up.
        stepper.gradients([learner.training_examples(validation[:1])[:1] * 2], step)
        stepper.update(step)

        watch = Stopwatch([engine.device])
        examples = learner.training_examples(few)
        preparing = watch.lap()
        stepper.gradients(epoch_batches(examples, recipe.batch_size, rng), step)
        learning = watch.lap()
        stepper.update(step)
        updating = watch.lap()
        learner.settle()
        settling = watch.lap()
        held_out = learner.examples(validation[:wanted])
        reading = watch.lap()
        learner.margins(held_out)
        scoring = watch.lap()

    more, more_held_out = len(records) / len(few), len(validation) / len(held_out)
    steps = math.ceil(len(examples) * more / (recipe.batch_size * recipe.accumulation))
    validations = recipe.epochs * min(recipe.validations, steps) + 1
    return (
        preparing * more
        + reading * more_held_out
        + recipe.epochs * (learning * more + updating * steps)
        + validations * (settling * more + scoring * more_held_out)
    )
