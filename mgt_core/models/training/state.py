"""How far a training has come, and its checkpoint: one safetensors file that is replaced whole."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from mgt_core.contracts import Loss
from mgt_core.models.training.learner import Learner
from mgt_core.models.training.stepping import Stepper
from mgt_core.store import checkpoints


class Course(BaseModel):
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
        self.course = Course()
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
                course = Course.model_validate_json(file.metadata()["course"])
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
