"""The optimiser's steps, how far a training has come, and its checkpoint: one safetensors file."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from mgt_core.contracts import Engine, InputError, Loss
from mgt_core.contracts.digests import derive_seed
from mgt_core.models.costs import is_out_of_memory
from mgt_core.models.loading import quietly
from mgt_core.store import checkpoints
from mgt_core.training.learner import Example, Learner, Step

_MAX_GRADIENT_NORM = 1.0


@contextmanager
def training_on(engine: Engine) -> Iterator[None]:
    """New layers and dropout draw from torch's global generator, which is seeded here and put back afterwards."""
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


def finite(loss: torch.Tensor) -> float:
    if not loss.isfinite():
        raise InputError("Training diverged: the loss is no longer a number. Lower learning_rate, or use float32.")
    return float(loss.item())


class Stepper:
    def __init__(self, learner: Learner) -> None:
        self._learner, recipe = learner.to(learner.loaded.device), learner.recipe
        self._groups = learner.groups()
        self._kind, self._dtype = learner.loaded.device.partition(":")[0], getattr(torch, recipe.precision)
        parts = [
            {"params": own, "weight_decay": recipe.weight_decay * is_matrix, "group": number}
            for number, group in enumerate(self._groups)
            for is_matrix in (True, False)
            if (own := [parameter for parameter in group.parameters if (parameter.dim() > 1) == is_matrix])
        ]
        self.optimizer = torch.optim.AdamW(parts, fused=True, **learner.adam)
        # Small gradients vanish in float16 unless the loss is scaled up first.
        self.scaler = torch.amp.GradScaler(self._kind, enabled=self._dtype == torch.float16)

    def gradients(self, batches: Sequence[Sequence[Example]], step: Step) -> float:
        """Add up the gradients of a step's batches, and return their mean loss. No weight changes yet."""
        learner, texts, mean = self._learner, sum(map(len, batches)), 0.0
        torch.manual_seed(step.rng.getrandbits(60))
        self.optimizer.zero_grad()
        for batch in batches:
            learner.engine.monitor.check()
            augmented = learner.augment(batch, step)
            learner.train()
            with torch.autocast(self._kind, self._dtype, enabled=self._dtype != torch.float32):
                loss = learner.loss(augmented) * len(batch) / texts
            self.scaler.scale(loss).backward()
            mean += finite(loss)
        return mean

    def update(self, step: Step) -> None:
        self.scaler.unscale_(self.optimizer)
        for group in self._groups:
            torch.nn.utils.clip_grad_norm_(group.parameters, _MAX_GRADIENT_NORM)
        for part in self.optimizer.param_groups:
            part["lr"] = self._groups[part["group"]].rate(step)
        self.scaler.step(self.optimizer)
        self.scaler.update()


class TrainState(BaseModel):
    """All that is not a tensor."""

    step: int = 0
    best_step: int | None = None
    best_loss: float = 0.0
    validated_step: int | None = None
    worse: int = 0
    """Validations since the best one."""
    finished: bool = False
    losses: list[Loss] = []
    counts: Counter[str] = Counter()
    scaler: dict[str, Any] = {}


class State:
    """Only trainable parameters are held, so the checkpoint of an adapter is small."""

    def __init__(self, learner: Learner, stepper: Stepper, file: Path) -> None:
        self.course = TrainState()
        self._parameters = {name: each for name, each in learner.named_parameters() if each.requires_grad}
        self._best: dict[str, torch.Tensor] = {}
        self._stepper, self._file = stepper, file

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self._parameters.values())

    def note_validation(self, loss: float) -> bool:
        """Keep the weights if they are the best so far, and say whether they are."""
        course = self.course
        better = loss < (math.inf if course.best_step is None else course.best_loss)
        if better:
            self._best = {name: each.detach().to("cpu", copy=True) for name, each in self._parameters.items()}
            course.best_step, course.best_loss = course.step, loss
        course.validated_step, course.worse = course.step, 0 if better else course.worse + 1
        return better

    def use_best(self) -> None:
        self._use(self._best)

    @torch.no_grad()
    def _use(self, weights: dict[str, torch.Tensor]) -> None:
        for name, parameter in self._parameters.items():
            parameter.copy_(weights[name])

    def save(self) -> None:
        parts: dict[str, Mapping[str, torch.Tensor]] = {"best": self._best}
        if not self.course.finished:
            parts["now"] = self._parameters
            parts |= {str(index): own for index, own in self._stepper.optimizer.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": t.detach().contiguous() for part, own in parts.items() for name, t in own.items()}
        self.course.scaler = self._stepper.scaler.state_dict()
        with checkpoints.replacing(self._file) as draft:
            try:
                save_file(tensors, draft, {"course": self.course.model_dump_json()})
            except SafetensorError as error:
                raise OSError(f"Cannot write the checkpoint {self._file} ({error}): free some disk space.") from error

    def restore(self) -> bool:
        """Take up the checkpoint, and say whether it could be read."""
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        try:
            with safe_open(self._file, "pt") as file:
                course = TrainState.model_validate_json(file.metadata()["course"])
                for key in file.keys():  # noqa: SIM118 - it cannot be iterated
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key).clone()  # a view would keep the file open
        except (SafetensorError, ValidationError):
            return False
        self.course, self._best = course, parts.pop("best", {})
        if not course.finished:
            optimizer = self._stepper.optimizer
            self._use(parts.pop("now"))
            moments = {int(index): own for index, own in parts.items()}
            optimizer.load_state_dict({"state": moments, "param_groups": optimizer.state_dict()["param_groups"]})
            self._stepper.scaler.load_state_dict(course.scaler)
        return True
