"""The steps of a training: which examples each one learns from, and how it changes the weights."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from mgt_core.contracts import Engine, InputError, derive_seed
from mgt_core.models.costs import is_out_of_memory
from mgt_core.models.loading import quietly
from mgt_core.training.learner import Example, Learner, Step

_MAX_GRADIENT_NORM = 1.0
# Texts are sorted by length only among this many batches, so that their neighbours change from epoch to epoch.
_BATCHES_SORTED = 20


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


def finite(loss: float) -> float:
    """The loss as it is, or an `InputError` if training has diverged."""
    if not math.isfinite(loss):
        raise InputError("Training diverged: the loss is no longer a number. Lower learning_rate, or use float32.")
    return loss


class Stepper:
    """AdamW with gradient accumulation, clipping and mixed precision. Weight decay applies to matrices only."""

    def __init__(self, learner: Learner) -> None:
        recipe, device = learner.recipe, learner.encoder.device
        self._learner, self._groups = learner.to(device), learner.parameter_groups()
        self._device_type, self._dtype = device.partition(":")[0], getattr(torch, recipe.precision)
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
        learner, texts, mean = self._learner, sum(map(len, batches)), 0.0
        torch.manual_seed(step.rng.getrandbits(60))
        self.optimizer.zero_grad()
        for batch in batches:
            learner.engine.monitor.check()
            augmented = learner.augment(batch, step)
            learner.train()
            with torch.autocast(self._device_type, self._dtype, enabled=self._dtype != torch.float32):
                loss = learner.loss(augmented) * len(batch) / texts
            self.scaler.scale(loss).backward()
            mean += finite(loss.item())
        return mean

    def update(self, step: Step) -> None:
        """Clip the gradients and change the weights."""
        self.scaler.unscale_(self.optimizer)
        for group in self._groups:
            torch.nn.utils.clip_grad_norm_(group.parameters, _MAX_GRADIENT_NORM)
        for part in self.optimizer.param_groups:
            part["lr"] = self._groups[part["group"]].learning_rate(step)
        self.scaler.step(self.optimizer)
        self.scaler.update()
