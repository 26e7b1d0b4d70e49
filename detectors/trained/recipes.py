"""The recipes of the fine-tuned detectors. Their networks and losses need torch, and lie in the files beside this."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from mgt_core.contracts import (
    Detector,
    EncoderModel,
    Engine,
    InputError,
    ModelRole,
    Recipe,
    Record,
    Refusal,
    Score,
    Seq2SeqModel,
    TrainedNetwork,
    register,
)

from ._passages import PlainText, read_tokens
from ._sentences import CLASSES

if TYPE_CHECKING:
    from mgt_core.contracts import Encoder, Learner

_SMALL, _LARGE = "distilbert/distilroberta-base", "FacebookAI/roberta-large"
_MULTILINGUAL = "FacebookAI/xlm-roberta-base"
_TAGGER, _SMALL_TAGGER = "dslim/bert-base-NER", "dslim/distilbert-NER"
_ADAPTER_FILE = "adapter.safetensors"
TaggerModel = Annotated[str, ModelRole((_TAGGER, _SMALL_TAGGER))]
QUICK = {"model": _SMALL, "max_tokens": 128, "batch_size": 8, "learning_rate": 5e-5, "freeze_embeddings": True}
"""What the presets for a CPU share."""


@register("finetuned")
class Finetuned(Recipe):
    """Trains a ready-made neural network further, on your own human and machine texts.

    It gives any Hugging Face encoder a two-class head. The raw value is the machine logit minus the human logit, so
    machine text is higher.
    """

    paper = "Liu et al. 2019, arXiv:1907.11692 (the default encoder)"
    presets = {
        "cpu": QUICK | {"epochs": 3, "max_tokens": 256},
        "mgteval": {"learning_rate": 5e-5, "weight_decay": 0, "batch_size": 32},
    }


@register("longformer")
class Longformer(Recipe):
    """Trains a neural network that reads four times as much of a text as most do. It may learn to go by length or
    endings, so audit your data before you trust it.

    It fine-tunes a Longformer, whose attention slides along the text. The raw value is the machine logit minus the
    human logit.
    """

    paper = "Beltagy et al. 2020, arXiv:2004.05150; as a detector, Li et al., ACL 2024"
    defaults = {"model": "allenai/longformer-base-4096", "max_tokens": 2048, "batch_size": 2}
    presets = {
        "cpu": {"epochs": 1, "max_tokens": 512, "train_size": 48, "learning_rate": 5e-5, "freeze_embeddings": True},
        "mage": {"learning_rate": 3e-5, "epochs": 5, "accumulation": 8},
    }

    def learner(self, engine: Engine) -> "Learner":
        if (kind := engine.architecture(self.model)) != "longformer":
            raise InputError(f"{self.model} is a {kind} model, not a Longformer: train it as finetuned.")
        return super().learner(engine)


@register("mpu")
class Mpu(Recipe):
    """Trains a neural network for short texts. It allows for the fact that a very short machine text may look just like
    a person's.

    This is multiscale positive-unlabelled training: sentences are dropped at random, and a further loss treats short
    machine texts as unlabelled. The raw value is the machine logit minus the human one.

    Unlike its authors' code, it removes spaces before punctuation only from its training texts.
    """

    paper = "Tian et al., ICLR 2024, arXiv:2305.18149"
    defaults = {
        "learning_rate": 5e-5,
        "weight_decay": 0.0,
        "epochs": 1,
        "batch_size": 32,
        "warm_up": 0.0,
        "schedule": "constant",
    }
    presets = {
        "cpu": QUICK | {"epochs": 3, "max_tokens": 256},
        "bert": {"model": "google-bert/bert-base-cased", "pu_weight": 0.5, "prior": 0.3, "short_tokens": 60},
    }

    sentence_dropout: float = Field(0.25, ge=0, lt=1)
    """The chance that a sentence is left out, each time that its text is drawn."""
    pu_weight: float = Field(0.4, ge=0)
    """The weight of the positive-unlabelled loss beside cross-entropy."""
    prior: float = Field(0.2, gt=0, lt=1)
    """The chance that one token looks clearly human, from which the prior of each length follows."""
    short_tokens: int = Field(55, ge=1)
    """Machine texts under this many tokens are unlabelled, and human texts from it on are the positives."""

    def learner(self, engine: Engine) -> "Learner":
        from .mpu import MpuLearner

        return MpuLearner(self, engine, self.sentence_dropout, self.pu_weight, self.prior, self.short_tokens)


@register("pecola")
class Pecola(Recipe):
    """Trains a neural network from few texts, by adding copies of them in which some words are hidden or replaced.

    It trains on each text, a copy with masked words and a copy in which T5 refills them, sparing its keywords. A margin
    loss draws each class together. The raw value is the machine logit minus the human logit.

    Keyword weights apply to a mean of the tokens, where the authors' code applies them to coordinates by mistake. The
    margin loss is added once a batch. Keywords follow YAKE's formulas, with an English stop list. A copy that cannot be
    refilled is counted and left out.
    """

    paper = "Liu et al., ACL 2024, arXiv:2402.00263"
    cost = "perturbing and training, then one encoder pass"
    defaults = {"learning_rate": 1e-5, "epochs": 30, "batch_size": 16, "warm_up": 0.0}
    presets = {"cpu": QUICK | {"filler": "google-t5/t5-small", "epochs": 1, "validations": 3}}

    filler: Seq2SeqModel = "google-t5/t5-large"
    """The T5 model that refills the masked words. Only training needs it."""
    mask_rate: float = Field(0.1, gt=0, le=0.3)
    """The share of a text's words that is masked."""
    keywords: int = Field(20, ge=0)
    """How many of a text's keywords are never masked, and weigh more in its representation."""
    margin_weight: float = Field(0.9, ge=0)
    """The weight of the margin loss beside cross-entropy."""

    def learner(self, engine: Engine) -> "Learner":
        from .pecola import PecolaLearner

        return PecolaLearner(self, engine, self.filler, self.mask_rate, self.keywords, self.margin_weight)


class TrainedCoco(TrainedNetwork):
    """Scores with what `Coco` saved."""

    name = "coco"

    tagger: TaggerModel

    def prepare(self, encoder: "Encoder", texts: Sequence[str], engine: Engine) -> Callable[..., Any]:
        from .coco import graphs_of, load_scorer

        return load_scorer(Path(self.model), encoder, graphs_of(texts, encoder, self.tagger, engine))


@register("coco")
class Coco(Recipe):
    """Trains a neural network that also follows how the people, places and organisations in a text recur from sentence
    to sentence.

    It joins an encoder to a graph network over the text's named entities, which captures its coherence, and trains
    both with a contrastive loss. The raw value is the machine logit minus the human logit.

    It is the authors' released default, without a memory bank. A BERT tagger finds the entities, which are chained in
    the text's order.
    """

    paper = "Liu et al., EMNLP 2023, arXiv:2212.10341"
    cost = "training, then a tagger pass and an encoder pass"
    defaults = {"learning_rate": 1e-5, "epochs": 15, "batch_size": 16, "warm_up": 0.0}
    presets = {"cpu": QUICK | {"epochs": 4, "tagger": _SMALL_TAGGER}}

    tagger: TaggerModel = _TAGGER
    """The model that finds named entities, in training and in scoring."""
    contrastive_share: float = Field(0.6, ge=0, lt=1)
    """The weight of the contrastive loss. Cross-entropy has the rest."""
    temperature: float = Field(0.2, gt=0)
    """Cosines are divided by this in the contrastive loss."""

    def learner(self, engine: Engine) -> "Learner":
        from .coco import CocoLearner

        return CocoLearner(self, engine, self.tagger, self.contrastive_share, self.temperature)

    def load(self, folder: Path) -> Detector:
        return TrainedCoco(model=str(folder), tagger=self.tagger, max_tokens=self.max_tokens)


class TrainedDetective(TrainedNetwork):
    """Scores with what `Detective` saved."""

    name = "detective"

    neighbours: int
    temperature: float

    def prepare(self, encoder: "Encoder", texts: Sequence[str], engine: Engine) -> Callable[..., Any]:
        from .detective import Index, embed

        index = Index.load(Path(self.model), encoder.device)
        return lambda indices, rows: index.log_odds(embed(encoder, rows), self.neighbours, self.temperature)


@register("detective")
class Detective(Recipe):
    """Learns the style of each generator, and then looks up which training texts a text is most like.

    It places texts by generator, family of generators and class, and reads the columns model and family. The raw value
    is the log-odds of the machine neighbours' share of the similarity.

    The authors' majority vote has too few values for a low false-positive rate, so we weigh neighbours by their
    similarity. An anchor is not its own positive, and the warm-up is a share of the steps. To add texts without
    training, give `detective:model=DIR/weights,epochs=0` all the texts.
    """

    paper = "Guo et al., NeurIPS 2024, arXiv:2410.20964"
    cost = "training, then one encoder pass and a search"
    defaults = {
        "model": "princeton-nlp/unsup-simcse-roberta-base",
        "weight_decay": 1e-4,
        "batch_size": 32,
        "schedule": "cosine",
        "freeze_embeddings": True,
    }
    presets = {"cpu": QUICK | {"epochs": 3, "batch_size": 16}}

    epochs: int = Field(50, ge=0, le=1000)
    """Passes over the training texts. With 0, the model is left as it is and the texts are only indexed."""
    neighbours: int = Field(5, ge=1)
    """How many of the nearest training texts of each class count."""
    temperature: float = Field(0.07, gt=0)
    """Cosines are divided by this, in the loss and in weighing neighbours."""

    def learner(self, engine: Engine) -> "Learner":
        from .detective import DetectiveLearner

        return DetectiveLearner(self, engine, self.neighbours, self.temperature)

    def load(self, folder: Path) -> Detector:
        settings = self.model_dump(include={"max_tokens", "neighbours", "temperature"})
        return TrainedDetective(model=str(folder), **settings)


@register("greater")
class Greater(Recipe):
    """Trains a neural network against an attacker, who swaps the most telling words of machine texts until the network
    is fooled. The network then learns from those texts.

    The raw value is the machine logit minus the human logit.

    Unlike its authors' code, it updates after each batch, trains its surrogate for one epoch, and aligns its models'
    tokens by character. Training fails if no attack changed a text.
    """

    paper = "Li et al., ACL 2025, arXiv:2502.12734"
    cost = "training with two helper models, then one encoder pass"
    defaults = {
        "model": "FacebookAI/xlm-roberta-base",
        "learning_rate": 1e-5,
        "weight_decay": 0.0,
        "epochs": 6,
        "warm_up": 0.0,
        "schedule": "constant",
        "label_smoothing": 0.01,
    }
    presets = {"cpu": QUICK | {"masked_model": _SMALL, "surrogate": _SMALL, "epochs": 2, "validations": 2}}

    masked_model: EncoderModel = _LARGE
    """The masked language model that proposes other tokens. Only training needs it."""
    surrogate: EncoderModel = _LARGE
    """The backbone of a plain detector that is trained first. Its gradients teach the adversary which tokens tell."""
    surrogate_epochs: int = Field(1, ge=1, le=1000)
    """The surrogate's passes over the training texts."""
    attack_share: float = Field(0.2, gt=0, le=1)
    """The share of the machine training texts that is attacked, anew in each epoch."""
    edit_rate: float = Field(0.12, gt=0, le=1)
    """The most of a text's tokens that the adversary may change."""

    def _surrogate(self) -> Recipe:
        return self.plain(model=self.surrogate, epochs=self.surrogate_epochs, label_smoothing=0)

    def learner(self, engine: Engine, surrogate: "Learner | None" = None) -> "Learner":
        """Without a trained surrogate it gets an untrained one, which takes as long and so serves an estimate."""
        from .greater import GreaterLearner

        surrogate = surrogate or self._surrogate().learner(engine)
        return GreaterLearner(self, engine, surrogate, self.masked_model, self.attack_share, self.edit_rate)

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        def learner(engine: Engine) -> "Learner":
            return self.learner(engine, self._surrogate().train(train, validation, engine, "surrogate").learner)

        return self.train(train, validation, engine, learner=learner).save(folder)

    def estimate(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine) -> float:
        return super().estimate(train, validation, engine) + self._surrogate().estimate(train, validation, engine)


class TrainedSpans(Detector):
    """Scores with what `Spans` saved: a token classifier, or an adapter that makes one of `model`."""

    name = "spans"
    outputs = ("score", "spans")
    uses_defence = True

    model: EncoderModel
    max_tokens: int
    adapter: Path | None = None

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        model = engine.adapted(self.model, self.adapter) if self.adapter else self.model
        documents = [PlainText(text) for text in texts]
        plain = [document.plain for document in documents if document.plain]
        found = dict(zip(plain, engine.token_scores(model, plain, self.max_tokens), strict=True))
        return [
            Score(refused=str(tokens))
            if isinstance(tokens := found.get(document.plain), Refusal)
            else document.score(partial(read_tokens, tokens))
            for document in documents
        ]


@register("spans")
class Spans(Recipe):
    """Trains a neural network to mark each sentence as human, edited or generated. It learns from texts whose machine
    parts are marked, or from machine texts beside their human originals.

    An encoder labels each token, and the sentences are marked by those labels. The raw value is the margin of the most
    machine-like passage, higher for machine text.

    It learns from sentences as `ngrams` does. With an adapter it saves only that: 8 MB at the default rank, and 15 MB
    with `preset=gpu`. Its first use then keeps a merged copy of the backbone, which `mgt cache --clear` removes.
    """

    paper = "LoRA: Hu et al., ICLR 2022, arXiv:2106.09685"
    cost = "training, then two encoder passes"
    outputs = ("score", "spans")
    class_names = CLASSES
    defaults = {
        "model": "answerdotai/ModernBERT-base",
        "adapter": "lora",
        "lora_rank": 16,
        "lora_alpha": 32,
        "lora_dropout": 0.0,
        "learning_rate": 5e-4,
        "batch_size": 32,
        "warm_up": 0.04,
    }
    presets = {
        "cpu": {"model": _SMALL, "max_tokens": 256, "batch_size": 8, "learning_rate": 1e-3, "epochs": 2},
        "gpu": {"lora_rank": 32, "learning_rate": 8e-4, "batch_size": 64, "precision": "bfloat16"},
        # At the rate of the preset cpu, this encoder learns nothing.
        "multilingual": {"model": _MULTILINGUAL, "max_tokens": 128, "batch_size": 8, "learning_rate": 3e-4},
    }

    max_tokens: int = Field(512, ge=8)
    """The size of a window. A longer text is read in windows that overlap."""
    splice_share: float = Field(0.25, ge=0, le=1)
    """The share of the training windows that is spliced from two texts, to teach where an author changes."""
    noise: bool = True
    """Give texts of both classes typos, other dashes and the like in training, so that tidiness decides nothing."""

    def learner(self, engine: Engine) -> "Learner":
        from .spans import SpanLearner

        return SpanLearner(self, engine, self.splice_share, self.noise, _ADAPTER_FILE)

    def load(self, folder: Path) -> Detector:
        if self.adapter == "none":
            return TrainedSpans(model=str(folder), max_tokens=self.max_tokens)
        return TrainedSpans(model=self.model, max_tokens=self.max_tokens, adapter=folder / _ADAPTER_FILE)
