"""The fine-tuning loop for a two-class encoder."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from torch.nn import functional

from mgt_core.contracts import Engine, InputError, Loss, Record
from mgt_core.contracts.hashing import derive_seed
from mgt_core.models import classifier
from mgt_core.models.identity import loading_notice, resolve
from mgt_core.models.loading import Loaded, load
from mgt_core.models.vocabulary import quietly

_WARM_UP_SHARE = 0.06
_MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Recipe:
    model: str
    epochs: int
    learning_rate: float
    batch_size: int
    weight_decay: float
    max_tokens: int


def fine_tune(
    recipe: Recipe, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
) -> None:
    """Train all weights with AdamW in float32, and save those of the epoch with the lowest validation loss."""
    # The new head and dropout draw from torch's global generator, which is put back afterwards.
    with torch.random.fork_rng(devices=[engine.device] if engine.device.startswith("cuda") else []):
        torch.manual_seed(derive_seed("fine-tune", engine.seed))
        model = resolve(recipe.model, "float32")
        engine.monitor.log(loading_notice(model, engine.device))
        loaded = load(model, "new classifier", engine.device)
        _train(loaded, recipe, train, validation, engine, folder)


def _train(
    loaded: Loaded,
    recipe: Recipe,
    train: Sequence[Record],
    validation: Sequence[Record],
    engine: Engine,
    folder: Path,
) -> None:
    model, monitor = loaded.model, engine.monitor
    rows = classifier.encode(loaded, [record.text for record in train], recipe.max_tokens)
    labels = torch.tensor([record.label for record in train], device=engine.device)
    held_rows = classifier.encode(loaded, [record.text for record in validation], recipe.max_tokens)
    held_labels = torch.tensor([record.label for record in validation], dtype=torch.float32)

    steps = recipe.epochs * math.ceil(len(rows) / recipe.batch_size)
    optimizer = torch.optim.AdamW(model.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, int(_WARM_UP_SHARE * steps), steps)
    rng = random.Random(derive_seed("epochs", engine.seed))
    best, step = math.inf, 0
    for epoch in range(1, recipe.epochs + 1):
        model.train()
        order = rng.sample(range(len(rows)), len(rows))
        for start in range(0, len(order), recipe.batch_size):
            monitor.check()
            batch = order[start : start + recipe.batch_size]
            loss = functional.cross_entropy(classifier.logits(loaded, [rows[i] for i in batch]), labels[batch])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            step += 1
            monitor.emit(Loss("training", step, _finite(loss)))
            monitor.progress("Training", step, steps)

        model.eval()
        margins = classifier.margins(loaded, held_rows, None, monitor)
        held_loss = _finite(functional.binary_cross_entropy_with_logits(margins, held_labels))
        monitor.emit(Loss("validation", step, held_loss))
        note = ", the best so far" if held_loss < best else ""
        monitor.log(f"Epoch {epoch} of {recipe.epochs}: validation loss {held_loss:.4f}{note}.")
        if held_loss < best:
            best = held_loss
            with quietly():
                model.save_pretrained(folder)
                loaded.tokenizer.save_pretrained(folder)


def _finite(loss: torch.Tensor) -> float:
    if not loss.isfinite():
        raise InputError("Training diverged: the loss is no longer a number. Lower learning_rate.")
    return float(loss.item())
