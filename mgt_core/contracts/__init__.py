"""All that a plug-in needs: the types that every layer shares, and helpers from the layers above. See docs/plugins.md.

The helpers load on first use, so importing this package imports no torch, SciPy or scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mgt_core.contracts.detectors import (
    DEFAULT_MODEL,
    WRITING_PASSES,
    Detector,
    Method,
    OneModelDetector,
    TextDetector,
    TokenDetector,
    TrainableDetector,
)
from mgt_core.contracts.digests import derive_seed
from mgt_core.contracts.engine import (
    REWRITE_LEAD_IN,
    WATERMARK_KEY,
    Engine,
    Gaps,
    HiddenStates,
    Judge,
    Prompt,
    ScoringService,
    TokenRequest,
    TokenScores,
    TokenStats,
    Traces,
    Watermark,
    Witness,
    Written,
)
from mgt_core.contracts.events import Cancelled, Event, InputError, Loss, Message, Monitor, Progress, Refusal
from mgt_core.contracts.plugins import Analysis, Attack, Reader, TextAttack
from mgt_core.contracts.records import HUMAN, MACHINE, Record, Span
from mgt_core.contracts.registry import find_detector, register
from mgt_core.contracts.scores import HUMAN_CLASS, UNKNOWN_CLASS, Calibration, Metric, Probability, Score
from mgt_core.contracts.settings import (
    DEFAULT_GENERATOR,
    WINDOW_WORDS,
    CausalModel,
    EmbeddingModel,
    EncoderModel,
    GeneratorModel,
    ModelRole,
    Seq2SeqModel,
    is_server,
)
from mgt_core.contracts.specs import parse_detectors

if TYPE_CHECKING:
    from mgt_core.data.authorship import generator_of, how_made, machine_parts
    from mgt_core.data.columns import family_of
    from mgt_core.data.imported import read_scores
    from mgt_core.data.names import class_named, is_edit
    from mgt_core.data.splits import assign_splits, balanced, families
    from mgt_core.detection.judge import open_judge
    from mgt_core.engine.encoders import Encoder
    from mgt_core.engine.scoring import score_with
    from mgt_core.stats.calibration import Unfittable, calibrate, check_classes, standardisation
    from mgt_core.text.language import code_of, language_of
    from mgt_core.text.normalise import passages, plain_prose
    from mgt_core.text.offsets import with_offsets
    from mgt_core.text.replies import check_untagged, declines
    from mgt_core.text.segment import count_words, sentence_spans, sentences, word_spans
    from mgt_core.text.windows import Windows
    from mgt_core.training.learner import Example, Learner, ParameterGroup, Step
    from mgt_core.training.recipe import Recipe, TrainedEncoder, TrainedNetwork

__all__ = [
    "DEFAULT_GENERATOR", "DEFAULT_MODEL", "HUMAN", "HUMAN_CLASS", "MACHINE", "REWRITE_LEAD_IN", "UNKNOWN_CLASS",
    "WATERMARK_KEY", "WINDOW_WORDS", "WRITING_PASSES", "Analysis", "Attack", "Calibration", "Cancelled", "CausalModel",
    "Detector", "EmbeddingModel", "Encoder", "EncoderModel", "Engine", "Event", "Example", "Gaps", "GeneratorModel",
    "HiddenStates", "InputError", "Judge", "Learner", "Loss", "Message", "Method", "Metric", "ModelRole", "Monitor",
    "OneModelDetector", "ParameterGroup", "Probability", "Progress", "Prompt", "Reader", "Recipe", "Record", "Refusal",
    "Score", "ScoringService", "Seq2SeqModel", "Span", "Step", "TextAttack", "TextDetector", "TokenDetector",
    "TokenRequest", "TokenScores", "TokenStats", "Traces", "TrainableDetector", "TrainedEncoder", "TrainedNetwork",
    "Unfittable", "Watermark", "Windows", "Witness", "Written", "assign_splits", "balanced", "calibrate",
    "check_classes", "check_untagged", "class_named", "code_of", "count_words", "declines", "derive_seed", "families",
    "family_of", "find_detector", "generator_of", "how_made", "is_edit", "is_server", "language_of", "machine_parts",
    "open_judge", "parse_detectors", "passages", "plain_prose", "read_scores", "register", "score_with",
    "sentence_spans", "sentences", "standardisation", "with_offsets", "word_spans",
]  # fmt: skip

_HELPERS = {
    "data.authorship": ("generator_of", "how_made", "machine_parts"),
    "data.columns": ("family_of",),
    "data.imported": ("read_scores",),
    "data.names": ("class_named", "is_edit"),
    "data.splits": ("assign_splits", "balanced", "families"),
    "detection.judge": ("open_judge",),
    "engine.encoders": ("Encoder",),
    "engine.scoring": ("score_with",),
    "stats.calibration": ("Unfittable", "calibrate", "check_classes", "standardisation"),
    "text.language": ("code_of", "language_of"),
    "text.normalise": ("passages", "plain_prose"),
    "text.offsets": ("with_offsets",),
    "text.replies": ("check_untagged", "declines"),
    "text.segment": ("count_words", "sentence_spans", "sentences", "word_spans"),
    "text.windows": ("Windows",),
    "training.learner": ("Example", "Learner", "ParameterGroup", "Step"),
    "training.recipe": ("Recipe", "TrainedEncoder", "TrainedNetwork"),
}

if not TYPE_CHECKING:  # a type checker would take every misspelt name for one of these

    def __getattr__(name: str) -> Any:
        for module, names in _HELPERS.items():
            if name in names:
                return getattr(import_module(f"mgt_core.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
