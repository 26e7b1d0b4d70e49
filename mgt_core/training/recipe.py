"""The base classes of fine-tuned detectors: the recipe that trains one, and the detectors that score with it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from mgt_core.contracts import Detector, EncoderModel, Engine, Record, Score
from mgt_core.training.settings import TrainingSettings

if TYPE_CHECKING:
    from mgt_core.engine.encoders import Encoder, Margins
    from mgt_core.engine.engine import LocalEngine
    from mgt_core.training.learner import Learner
    from mgt_core.training.loop import Trained


class Recipe(TrainingSettings):
    """An encoder with a classification head, trained on cross-entropy. A method overrides `learner`."""

    cost = "training, then one encoder pass"
    groups = ("trained",)

    def learner(self, engine: Engine) -> "Learner":
        """The untrained network with its loss."""
        from mgt_core.training.learner import Learner

        return Learner(self, engine)

    def passes(self) -> dict[str, float]:
        return super().passes() | {"model": 1 + 3 * self.epochs}  # a step costs about three passes

    def plain(self, **changes: Any) -> "Recipe":
        """Plain fine-tuning with this recipe's settings and these changes, for a method that trains more networks."""
        return Recipe(**self.model_dump(include=set(Recipe.model_fields)) | changes)

    def train(
        self,
        train: Sequence[Record],
        validation: Sequence[Record],
        engine: Engine,
        part: str = "",
        learner: "Callable[[Engine], Learner] | None" = None,
    ) -> "Trained":
        """Train without saving. `part` names one of a detector's networks, and `learner` replaces `self.learner`."""
        from mgt_core.training import loop

        with loop.training_on(engine):
            return loop.train((learner or self.learner)(engine), train, validation, part)

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        return self.train(train, validation, engine).save(folder)

    def estimate(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine) -> float:
        from mgt_core.training import loop

        with loop.training_on(engine):
            return loop.estimate(self.learner(engine), train, validation)

    def load(self, folder: Path) -> Detector:
        machine = tuple(range(1, len(self.class_names)))
        return TrainedEncoder(model=str(folder), max_tokens=self.max_tokens, machine=machine)


class TrainedEncoder(Detector):
    """Scores with a saved encoder and its classification head: the log-odds of the `machine` classes."""

    name = "trained encoder"

    model: EncoderModel
    max_tokens: int
    machine: tuple[int, ...] = (1,)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return engine.classify(self.model, texts, self.max_tokens, self.machine)


class TrainedNetwork(Detector):
    """Scores with a saved encoder and layers of the method's own. The engine does the batching and the timing."""

    model: EncoderModel
    max_tokens: int

    @abstractmethod
    def prepare(self, encoder: "Encoder", texts: Sequence[str], engine: Engine) -> "Margins":
        """Load those layers, and return a function from a batch's indices in `texts` and token ids to raw values."""

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return cast("LocalEngine", engine).run_encoder(
            self.model, "encoder", texts, self.max_tokens, lambda encoder: self.prepare(encoder, texts, engine)
        )
