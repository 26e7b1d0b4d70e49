"""The references that gather the docstrings of modules by topic, and the fields of the stored formats."""

import importlib

from pydantic import BaseModel

from docs.generate.markdown import Blocks, describe_class, details, module
from mgt_core.contracts import Record, Span
from mgt_core.store.predictions import Prediction, Subject
from mgt_core.workflows.score import RecordScore

# For each topic, the modules of mgt_core that explain it, each under a title.
_RULES = {
    "Documents": {
        "Folders and archives": "data.submissions",
        "Parts that are left out": "text.left_out",
        "Languages, code and repetition": "text.language",
        "Words and sentences": "text.segment",
    },
    "Reading data": {
        "Shapes of tables": "data.schema",
        "Labels": "data.labels",
        "Labels from names": "data.names",
        "Spans in other data sets": "data.gold_spans",
        "Encodings and size limits": "data.formats.decoding",
        "Folders and the Hub": "data.sources",
        "Families and splits": "data.splits",
    },
    "The audit": {"Checks and remedies": "data.audit", "Near copies": "data.duplicates", "Seams": "data.seams"},
    "Building data": {
        "Rejected replies": "building.prompts",
        "Mixed texts": "building.mixing",
        "Edited texts": "building.editing",
        "Servers": "engine.generate.server",
    },
    "Calibration and thresholds": {
        "The method": "stats.calibration",
        "Lengths and languages": "detection.certify",
        "Classifiers": "stats.classifiers",
    },
    "Metrics": {
        "Detection": "stats.metrics",
        "Intervals": "stats.intervals",
        "Under attack": "evaluation.metrics",
        "Breakdowns": "evaluation.analyses",
        "Transfer and leaving out": "evaluation.generalisation",
    },
    "Tasks": {"Spans": "evaluation.spans", "Editing": "evaluation.editing", "Attribution": "evaluation.attribution"},
    "Running": {"The defence": "text.defence", "Ray": "engine.cluster"},
}
_FORMATS = {
    "Replacing a run": "store.run_folder",
    "Trained detectors": "store.detectors",
    "Evaluations": "store.evaluations",
    "Texts in an evaluation": "evaluation.redacting",
    "The cache": "store.cache",
}
_STORED = ("runs", "builds", "detectors", "calibration", "evaluations", "tasks")


def rules() -> Blocks:
    yield "# Exact rules"
    for topic, modules in _RULES.items():
        yield f"## {topic}"
        for title, name in modules.items():
            yield from (f"### {title}", details(f"mgt_core.{name}"))


def formats() -> Blocks:
    yield from ("# Stored formats", details("mgt_core.store"))
    for title, name in _FORMATS.items():
        yield from (f"## {title}", module(f"mgt_core.{name}"))
    yield "## Fields of records, scores and predictions"
    for row in (Record, Span, RecordScore, Subject, Prediction):
        yield from describe_class(row, methods=False)
    yield "## Fields of summary.json"
    for name in (f"mgt_core.store.{each}" for each in _STORED):
        for kind in vars(importlib.import_module(name)).values():
            if isinstance(kind, type) and issubclass(kind, BaseModel) and kind.__module__ == name:
                yield from describe_class(kind, methods=False)


def shipped() -> Blocks:
    yield "# How the shipped detectors were made"
    yield from ("## The default detector", module("calibrations.default"), details("calibrations.sources"))
    yield from ("## The ensemble and Lastde++", *(module(f"calibrations.{name}") for name in ("refit", "held_out")))
    yield details("calibrations.corpus")
