"""How long a training will take, found by timing each of its parts on a few texts."""

import math
import random
from collections.abc import Sequence

from mgt_core.contracts import Record
from mgt_core.models.devices import Stopwatch
from mgt_core.models.engine import LocalEngine
from mgt_core.models.training.learner import Step
from mgt_core.models.training.loop import MakeLearner
from mgt_core.models.training.order import epoch_batches, sample
from mgt_core.models.training.recipe import Recipe
from mgt_core.models.training.stepping import Stepper, training_on

_CPU_TEXTS = 20
_ACCELERATOR_BATCHES = 8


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
