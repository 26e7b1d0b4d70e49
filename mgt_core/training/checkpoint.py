"""How far a training has come, its best weights so far, and the one safetensors file that it resumes from."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from mgt_core.contracts import Loss
from mgt_core.store import checkpoints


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
    """All that a training needs to go on. It holds only trainable parameters, so that of an adapter is small."""

    def __init__(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, scaler: Any, file: Path) -> None:
        self.state = TrainState()
        self.parameters = {name: weights for name, weights in model.named_parameters() if weights.requires_grad}
        self._best: dict[str, torch.Tensor] = {}
        self._optimizer, self._scaler, self._file = optimizer, scaler, file

    def note_validation(self, loss: float) -> bool:
        """Keep the weights if they are the best so far, and say whether they are."""
        state = self.state
        state.validated_step = state.step
        if state.best_step is not None and loss >= state.best_loss:
            state.validations_since_best += 1
            return False
        self._best = {name: weights.detach().to("cpu", copy=True) for name, weights in self.parameters.items()}
        state.best_step, state.best_loss, state.validations_since_best = state.step, loss, 0
        return True

    def use_best(self) -> None:
        """Give the model the weights that had the lowest validation loss."""
        self._use(self._best)

    @torch.no_grad()
    def _use(self, weights: dict[str, torch.Tensor]) -> None:
        for name, parameter in self.parameters.items():
            parameter.copy_(weights[name])

    def save(self) -> None:
        """Replace the file. Once training has finished, it holds only the best weights."""
        parts: dict[str, Mapping[str, torch.Tensor]] = {"best": self._best}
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
        self.state, self._best = state, parts.pop("best", {})
        if not state.finished:
            self._use(parts.pop("now"))
            moments = {int(index): tensors for index, tensors in parts.items()}
            self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
            self._scaler.load_state_dict(state.scaler)
        return True
