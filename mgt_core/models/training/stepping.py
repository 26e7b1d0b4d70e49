"""One step of the optimiser."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from mgt_core.contracts import Engine, InputError
from mgt_core.contracts.hashing import derive_seed
from mgt_core.models.memory import is_out_of_memory
from mgt_core.models.training.learner import Example, Learner, Step
from mgt_core.models.vocabulary import quietly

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
