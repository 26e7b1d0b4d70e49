"""The training loop of every fine-tuned detector, with validation, early stopping, resuming and a time estimate."""

import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, cast

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from mgt_core.contracts import HUMAN, MACHINE, Cancelled, Engine, InputError, Loss, Record
from mgt_core.contracts.digests import derive_seed, digest, library_digest
from mgt_core.contracts.events import duration
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.batching import Stopwatch
from mgt_core.models.costs import is_out_of_memory
from mgt_core.models.loading import quietly
from mgt_core.store import checkpoints
from mgt_core.training.learner import Example, Learner, Step
from mgt_core.training.settings import TrainingSettings

CHECKPOINT_SECONDS = 60.0
# A large model's checkpoints are rarer, so that writing them takes at most this share of the time.
_CHECKPOINT_SHARE = 0.03
_STEPS_BEFORE_FORECAST = 5
_MAX_GRADIENT_NORM = 1.0
# Texts are sorted by length only among this many batches, so that their neighbours change from epoch to epoch.
_BATCHES_SORTED = 20
# How much an estimate trains on.
_CPU_TEXTS, _ACCELERATOR_BATCHES = 20, 8


@dataclass(frozen=True)
class Trained:
    """A learner with its best weights, and what the model card says about their training."""

    learner: Learner
    facts: dict[str, Any]

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the weights and return the facts, as `fit` must."""
        self.learner.save(folder)
        return self.facts


def train(learner: Learner, records: Sequence[Record], validation: Sequence[Record], part: str) -> Trained:
    """Train a new learner, or resume from the checkpoint that the same settings and data have left."""
    engine = cast(LocalEngine, learner.engine)
    records = sample(records, learner.recipe.train_size, engine.seed)
    examples, held_out = learner.training_examples(records), learner.examples(validation)
    engine.checkpoints.append(file := checkpoints.place(_key(learner.recipe, records, validation, engine)))
    facts = _Loop(learner, examples, held_out, part, file).run()
    return Trained(learner, {"training texts": len(records), "validation texts": len(validation)} | facts)


def estimate(learner: Learner, records: Sequence[Record], validation: Sequence[Record]) -> float:
    """The seconds that `train` takes without loading, checkpoints or an early stop, from a few real steps."""
    recipe, engine = learner.recipe, learner.engine
    records = sample(records, recipe.train_size, engine.seed)
    size = _CPU_TEXTS if engine.device == "cpu" else max(_ACCELERATOR_BATCHES * recipe.batch_size, _CPU_TEXTS)
    few, few_held_out = sample(records, size, engine.seed), validation[:size]
    learner.estimating = True
    stepper = Stepper(learner)

    def run_epoch(examples: Sequence[Example]) -> None:
        for step, batches in _epoch_steps(learner, examples, 0):
            stepper.gradients(batches, step)
            stepper.update(step)

    run_epoch(learner.training_examples(validation[:1])[:1] * 2)  # not timed: it loads models and sets up memory
    watch = Stopwatch([engine.device])
    examples, preparing = learner.training_examples(few), watch.lap()
    run_epoch(examples)
    epoch = watch.lap()
    learner.refresh()
    refreshing = watch.lap()
    learner.validate(learner.examples(few_held_out))
    validating = watch.lap() * len(validation) / len(few_held_out)
    scale = len(records) / len(few)
    validations = recipe.epochs * min(recipe.validations, _steps_per_epoch(recipe, len(examples) * scale)) + 1
    return scale * (preparing + recipe.epochs * epoch + validations * refreshing) + validations * validating


def sample(records: Sequence[Record], size: int | None, seed: int) -> list[Record]:
    """A stratified sample with at least one text of each class. A smaller one is part of a larger."""
    if size is None or size >= len(records):
        return list(records)
    drawn = sorted(records, key=lambda record: derive_seed("train size", seed, record.text))
    humans, machines = ([record for record in drawn if record.label == label] for label in (HUMAN, MACHINE))
    count = min(max(round(size * len(humans) / len(records)), 1), size - 1)
    return [*humans[:count], *machines[: size - count]]


def _key(recipe: TrainingSettings, records: Sequence[Record], validation: Sequence[Record], engine: LocalEngine) -> str:
    """A digest of all that the weights depend on, by which the same command finds its checkpoint."""
    settings = recipe.model_dump(mode="json") | {key: engine.identity(name) for key, name in recipe.models().items()}
    # A learner may take its targets from any of these. Ids are left out, as they change when a file is renamed.
    data = [
        [digest(r.text, r.label, r.model, r.source, r.lang, r.author_class, repr((r.meta, r.spans))) for r in split]
        for split in (records, validation)
    ]
    return digest(type(recipe).__name__, recipe.version, recipe.code, library_digest(), settings, data, engine.seed)


def epoch_batches(examples: Sequence[Example], size: int, rng: random.Random) -> list[list[Example]]:
    """Batches of like lengths, in a random order.

    Texts are ranked by length within their class. Otherwise classes that differ in length would fill batches of
    their own, in which a contrastive loss has nothing to contrast.
    """
    shuffled, batches = rng.sample(examples, len(examples)), []
    for start in range(0, len(shuffled), size * _BATCHES_SORTED):
        classes = defaultdict(list)
        for example in sorted(shuffled[start : start + size * _BATCHES_SORTED], key=lambda e: -len(e.ids)):
            classes[example.label].append(example)
        quantiles = [((rank + 0.5) / len(group), e) for group in classes.values() for rank, e in enumerate(group)]
        ranked = [example for _, example in sorted(quantiles, key=lambda pair: pair[0])]
        batches += [ranked[first : first + size] for first in range(0, len(ranked), size)]
    return rng.sample(batches, len(batches))


def _steps_per_epoch(recipe: TrainingSettings, examples: float) -> int:
    return math.ceil(examples / (recipe.batch_size * recipe.accumulation))


def _epoch_steps(
    learner: Learner, examples: Sequence[Example], epoch: int
) -> Iterator[tuple[Step, list[list[Example]]]]:
    """Each step of one epoch, with its batches."""
    recipe, seed = learner.recipe, learner.engine.seed
    batches = epoch_batches(examples, recipe.batch_size, random.Random(derive_seed("epoch", seed, epoch)))
    per_epoch = _steps_per_epoch(recipe, len(examples))
    for index in range(per_epoch):
        number = epoch * per_epoch + index
        step = Step(number, max(recipe.epochs, 1) * per_epoch, epoch, random.Random(derive_seed("step", seed, number)))
        yield step, batches[index * recipe.accumulation : (index + 1) * recipe.accumulation]


@contextmanager
def training_on(engine: Engine) -> Iterator[None]:
    """Seed torch's global generator for new layers and dropout, restore it afterwards, and explain a full memory."""
    device = engine.device
    try:
        with torch.random.fork_rng(devices=[device] if device.startswith("cuda") else []), quietly():
            torch.manual_seed(derive_seed("training", engine.seed))
            yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"Memory ran out in training on {device}. Lower batch_size and raise accumulation, lower max_tokens, or "
            "set precision=bfloat16 or adapter=qlora."
        ) from None


def _finite(loss: float) -> float:
    """The loss as it is, or an `InputError` if training has diverged."""
    if not math.isfinite(loss):
        raise InputError("Training diverged: the loss is no longer a number. Lower learning_rate, or use float32.")
    return loss


def _mixed_precision(name: str, device: str) -> torch.dtype:
    if name != "auto":
        return cast(torch.dtype, getattr(torch, name))
    if not device.startswith("cuda"):
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


class Stepper:
    """AdamW with gradient accumulation, clipping and mixed precision. Weight decay applies to matrices only."""

    def __init__(self, learner: Learner) -> None:
        recipe, device = learner.recipe, learner.encoder.device
        self._learner, self._groups = learner.to(device), learner.parameter_groups()
        self._device_type, self._dtype = device.partition(":")[0], _mixed_precision(recipe.precision, device)
        parts = [
            {"params": parameters, "weight_decay": recipe.weight_decay if is_matrix else 0.0, "group": number}
            for number, group in enumerate(self._groups)
            for is_matrix in (True, False)
            if (parameters := [p for p in group.parameters if p.requires_grad and (p.dim() > 1) == is_matrix])
        ]
        self.optimizer = torch.optim.AdamW(parts, fused=True, **learner.adam_options)
        # Small gradients vanish in float16 unless the loss is scaled up first.
        self.scaler = torch.amp.GradScaler(self._device_type, enabled=self._dtype == torch.float16)

    def gradients(self, batches: Sequence[Sequence[Example]], step: Step) -> float:
        """Add up the gradients of a step's batches, and return their mean loss. No weight changes yet."""
        learner, texts, losses = self._learner, sum(map(len, batches)), []
        torch.manual_seed(step.rng.getrandbits(60))
        self.optimizer.zero_grad()
        for batch in batches:
            learner.engine.monitor.check()
            augmented = learner.augment(batch, step)
            learner.train()
            with torch.autocast(self._device_type, self._dtype, enabled=self._dtype != torch.float32):
                loss = learner.loss(augmented) * len(batch) / texts
            self.scaler.scale(loss).backward()
            losses.append(loss.detach())
        return _finite(sum(torch.stack(losses).tolist()))

    def update(self, step: Step) -> None:
        """Clip the gradients and change the weights."""
        self.scaler.unscale_(self.optimizer)
        for group in self._groups:
            torch.nn.utils.clip_grad_norm_(group.parameters, _MAX_GRADIENT_NORM)
        for part in self.optimizer.param_groups:
            part["lr"] = self._groups[part["group"]].learning_rate(step)
        self.scaler.step(self.optimizer)
        self.scaler.update()


class TrainState(BaseModel):
    """The part of a checkpoint that is not a tensor."""

    step: int = 0
    best_step: int | None = None
    best_loss: float = 0.0
    validated_step: int | None = None
    validations_since_best: int = 0
    finished: bool = False
    losses: list[Loss] = []
    counts: Counter[str] = Counter()
    scaler: dict[str, Any] = {}


class Checkpoint:
    """All that a training needs to go on, in one safetensors file. Frozen parameters are left out."""

    def __init__(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, scaler: Any, file: Path) -> None:
        self.state = TrainState()
        self.parameters = {name: weights for name, weights in model.named_parameters() if weights.requires_grad}
        self.best: dict[str, torch.Tensor] = {}
        self._optimizer, self._scaler, self._file = optimizer, scaler, file

    def note_validation(self, loss: float) -> bool:
        """Keep the weights if they are the best so far, and say whether they are."""
        state = self.state
        state.validated_step = state.step
        if state.best_step is not None and loss >= state.best_loss:
            state.validations_since_best += 1
            return False
        self.best = {name: weights.detach().to("cpu", copy=True) for name, weights in self.parameters.items()}
        state.best_step, state.best_loss, state.validations_since_best = state.step, loss, 0
        return True

    @torch.no_grad()
    def use(self, weights: dict[str, torch.Tensor]) -> None:
        """Give the model these weights."""
        for name, parameter in self.parameters.items():
            parameter.copy_(weights[name])

    def save(self) -> None:
        """Replace the file. Once training has finished, it holds only the best weights."""
        parts: dict[str, Mapping[str, torch.Tensor]] = {"best": self.best}
        if not self.state.finished:
            parts["now"] = self.parameters
            parts |= {str(index): moments for index, moments in self._optimizer.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": t.detach().contiguous() for part in parts for name, t in parts[part].items()}
        self.state.scaler = self._scaler.state_dict()
        with checkpoints.replacing(self._file) as draft:
            try:
                save_file(tensors, draft, {"state": self.state.model_dump_json()})
            except SafetensorError as error:
                raise OSError(f"Cannot write the checkpoint {self._file} ({error}): free some disk space.") from error

    def restore(self) -> bool:
        """Load the file, and say whether it could be read."""
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        try:
            with safe_open(self._file, "pt") as file:
                state = TrainState.model_validate_json(file.metadata()["state"])
                for key in file.keys():  # noqa: SIM118 - it cannot be iterated
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key).clone()  # a view would keep the file open
        except (SafetensorError, ValidationError):
            return False
        self.state, self.best = state, parts.pop("best", {})
        if not state.finished:
            self.use(parts.pop("now"))
            moments = {int(index): tensors for index, tensors in parts.items()}
            self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
            self._scaler.load_state_dict(state.scaler)
        return True


class _Loop:
    def __init__(
        self, learner: Learner, examples: Sequence[Example], held_out: Sequence[Example], part: str, file: Path
    ) -> None:
        self._learner, self._examples, self._held_out, self._part = learner, examples, held_out, part
        self._recipe, self._monitor, self._stepper = learner.recipe, learner.engine.monitor, Stepper(learner)
        self._per_epoch = _steps_per_epoch(self._recipe, len(examples))
        self._total = self._recipe.epochs * self._per_epoch
        self._task = f"Training the {part}" if part else "Training"
        self._checkpoint = Checkpoint(learner, self._stepper.optimizer, self._stepper.scaler, file)
        self._consistent = True
        """False while a step is half applied, when no checkpoint may be saved."""
        if file.exists():
            self._resume()
        self._state = self._checkpoint.state

    def run(self) -> dict[str, Any]:
        """Leave the learner with its best weights, and return the facts for its card."""
        state, checkpoint = self._state, self._checkpoint
        if not state.finished:
            try:
                self._advance()
            except (Cancelled, KeyboardInterrupt):
                if self._consistent and state.step:
                    checkpoint.save()
                    self._monitor.log(f"Stopped after step {state.step:,}. The same settings resume from there.")
                raise
            state.finished = True
            checkpoint.save()  # the run may yet be stopped in scoring, or in training another detector
        checkpoint.use(checkpoint.best)
        self._learner.refresh()
        self._learner.zero_grad()
        return {
            "trained parameters": sum(parameter.numel() for parameter in checkpoint.parameters.values()),
            "steps": state.step,
            "steps planned": self._total,
            "best step": state.best_step or 0,
            "validation loss": round(state.best_loss, 5),
        } | self._learner.facts(state.counts)

    def _resume(self) -> None:
        if not self._checkpoint.restore():
            self._monitor.log("The checkpoint of this training is damaged, so it starts again.")
            return
        self._monitor.log(f"{self._task} resumes from its checkpoint, after step {self._checkpoint.state.step:,}.")
        for loss in self._checkpoint.state.losses:
            self._monitor.emit(loss)

    def _advance(self) -> None:
        state, first = self._state, self._state.step
        began = time.monotonic()
        next_checkpoint = began + CHECKPOINT_SECONDS
        if self._should_end():  # the run was stopped in a validation, or has no steps
            return
        epochs = range(first // self._per_epoch, self._recipe.epochs)
        steps = (pair for epoch in epochs for pair in _epoch_steps(self._learner, self._examples, epoch))
        for step, batches in islice(steps, first % self._per_epoch, None):
            loss = Loss("training", step.number + 1, self._stepper.gradients(batches, step), part=self._part)
            self._consistent = False
            self._stepper.update(step)
            state.step += 1
            state.counts.update(step.counts)
            state.losses.append(loss)
            self._consistent = True
            self._monitor.emit(loss)
            self._monitor.progress(self._task, state.step, self._total)
            if state.step - first == _STEPS_BEFORE_FORECAST and (left := self._total - state.step):
                seconds = (time.monotonic() - began) / _STEPS_BEFORE_FORECAST * left
                self._monitor.log(f"At this pace the other {left:,} steps take {duration(seconds)}.")
            if self._should_end():
                return
            if (now := time.monotonic()) >= next_checkpoint:
                self._checkpoint.save()
                saving = time.monotonic() - now
                next_checkpoint = now + (CHECKPOINT_SECONDS and max(CHECKPOINT_SECONDS, saving / _CHECKPOINT_SHARE))

    def _should_end(self) -> bool:
        """Validate if that is due, and say whether the last step has been taken or patience has run out."""
        state, patience = self._state, self._recipe.patience
        before, now = (step * self._recipe.validations // self._per_epoch for step in (state.step - 1, state.step))
        due = state.step == self._total or (state.step and now > before)
        if due and state.validated_step != state.step:
            self._validate()
        if early := 0 < patience <= state.validations_since_best and state.step < self._total:
            self._monitor.log(f"Stopping early: the last {patience} validations gave no lower loss.")
        return early or state.step == self._total

    def _validate(self) -> None:
        self._learner.refresh()
        value, accuracy = self._learner.validate(self._held_out)
        loss = Loss("validation", self._state.step, _finite(value), accuracy, self._part)
        self._consistent = False
        remark = ", the best so far" if self._checkpoint.note_validation(value) else ""
        self._state.losses.append(loss)
        self._consistent = True
        self._monitor.emit(loss)
        self._monitor.log(
            f"Epoch {loss.step / self._per_epoch:.3g} of {self._recipe.epochs}: validation accuracy "
            f"{accuracy:.1%}, loss {value:.4f}{remark}."
        )
