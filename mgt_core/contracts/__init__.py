"""The types that every layer and every plug-in shares. Nothing here imports torch."""

from mgt_core.contracts.detectors import (
    DEFAULT_MODEL,
    Detector,
    OneModelDetector,
    TextDetector,
    TokenDetector,
    TrainableDetector,
)
from mgt_core.contracts.engine import Engine, Gaps, Prompt, ScoringService, TokenRequest, TokenStats, Written
from mgt_core.contracts.errors import Cancelled, InputError, Refusal
from mgt_core.contracts.events import Event, Loss, Message, Monitor, Progress
from mgt_core.contracts.plugins import Analysis, Attack, Reader, TextAttack
from mgt_core.contracts.records import HUMAN, MACHINE, Record, Span
from mgt_core.contracts.registry import register
from mgt_core.contracts.scores import Calibration, Metric, Probability, Score
from mgt_core.contracts.settings import CausalModel, EmbeddingModel, EncoderModel, GeneratorModel, Seq2SeqModel

__all__ = [
    "DEFAULT_MODEL",
    "HUMAN",
    "MACHINE",
    "Analysis",
    "Attack",
    "Calibration",
    "Cancelled",
    "CausalModel",
    "Detector",
    "EmbeddingModel",
    "EncoderModel",
    "Engine",
    "Event",
    "Gaps",
    "GeneratorModel",
    "InputError",
    "Loss",
    "Message",
    "Metric",
    "Monitor",
    "OneModelDetector",
    "Probability",
    "Progress",
    "Prompt",
    "Reader",
    "Record",
    "Refusal",
    "Score",
    "ScoringService",
    "Seq2SeqModel",
    "Span",
    "TextAttack",
    "TextDetector",
    "TokenDetector",
    "TokenRequest",
    "TokenStats",
    "TrainableDetector",
    "Written",
    "register",
]
