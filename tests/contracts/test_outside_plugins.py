"""Whatever a built-in detector does, an outside one can do through `mgt_core.contracts` alone."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import transformers
from scipy.special import expit

import mgt_core
from mgt_core import contracts
from mgt_core.contracts import InputError, Monitor, Span, parse_detectors, registry, score_with
from mgt_core.engine.engine import LocalEngine
from tests import synthetic

ROOT = Path(__file__).parents[2]
ROWS = synthetic.marked(synthetic.split_pairs())
FOCAL = """
from mgt_core.contracts import Learner, Recipe, register

class FocalLearner(Learner):
    def loss(self, batch):
        log_p = self.logits(batch).log_softmax(1)[range(len(batch)), self.labels(batch)]
        return -((1 - log_p.exp()) ** self.recipe.gamma * log_p).mean()

@register("focal")
class Focal(Recipe):
    gamma: float = 2.0

    def learner(self, engine):
        return FocalLearner(self, engine)
"""
GENERATORS = """
from mgt_core.contracts import Learner, Recipe, register

class GeneratorLearner(Learner):
    def target(self, record):
        return self.recipe.class_names.index(record.model or "human")

    def validate(self, examples):
        logits = self.in_batches(self.logits, examples)
        right = logits.argmax(1) == self.labels(examples).cpu()
        return self.cross_entropy(logits.to(self.encoder.device), examples).item(), right.float().mean().item()

@register("generators")
class Generators(Recipe):
    class_names = ("human", "first", "second")

    def learner(self, engine):
        return GeneratorLearner(self, engine)
"""
SENTENCES = """
from mgt_core.contracts import Detector, Score, Span, register, sentence_spans

@register("yes")
class Yes(Detector):
    outputs = {outputs}

    def score(self, texts, engine):
        return [self.one(text) for text in texts]

    def one(self, text):
        spans = tuple(Span(a, b, "machine", 1.0) for a, b in sentence_spans(text) if text[a:b] == "Yes.")
        return Score(len(spans), len(spans), spans=spans, classes={{"agreeable": len(spans), "other": 0.5}})
"""


def plugin(folder, code):
    (file := folder / "mine.py").write_text(code)
    return file


def test_a_fine_tuned_detector_with_a_loss_of_its_own(small, tmp_path):
    def train(name, **settings):
        spec = small(name, epochs=4, **settings)
        return mgt_core.train(ROWS, detector=spec, plugins=plugin(tmp_path, FOCAL), device="cpu")

    def losses(run):
        return [loss.value for loss in run.summary.losses]

    focal, plain = train("focal"), train("finetuned")
    assert focal.summary.results[1].metrics["auroc"].value == 1
    # At first each class has a probability of about a half, which the focal loss squares.
    assert losses(focal)[0] == pytest.approx(losses(plain)[0] / 4, rel=0.1)
    assert losses(train("focal", gamma=0)) == pytest.approx(losses(plain), abs=1e-3)
    human, machine = mgt_core.detect([row["text"] for row in ROWS[-2:]], detectors=focal.path, any_text=True)
    assert human.raw < 0 < machine.raw


def test_a_learner_supplies_its_classes_targets_and_validation_loss(small, tmp_path):
    rows = [row | {"model": ("first", "second")[n // 2 % 2]} if row["label"] else row for n, row in enumerate(ROWS)]
    rows = [row | {"text": row["text"].replace("Yes.", "Oh?")} if row.get("model") == "second" else row for row in rows]
    spec = small("generators", epochs=8)
    trained = mgt_core.train(rows, detector=spec, plugins=plugin(tmp_path, GENERATORS), device="cpu")
    held_out = [row for row in rows if row["split"] == "validation"]
    classify = transformers.pipeline("text-classification", str(trained.path), top_k=None, device="cpu")
    answers = classify([row["text"] for row in held_out], truncation=True, max_length=64)
    truth = [row.get("model", "human") for row in held_out]
    assert [answer[0]["label"] for answer in answers] == truth
    chances = [{item["label"]: item["score"] for item in answer} for answer in answers]
    loss = -np.log([chance[name] for chance, name in zip(chances, truth, strict=True)]).mean()
    assert trained.summary.training["validation loss"] == pytest.approx(loss, abs=1e-4)
    raws = [item.raw for item in mgt_core.score(held_out, detectors=trained.path)]
    assert expit(raws) == pytest.approx([1 - chance["human"] for chance in chances], abs=1e-4)


def test_a_detector_that_declares_spans_and_classes(tmp_path, monitor, events):
    registry.load_files([plugin(tmp_path, SENTENCES.format(outputs=("score", "spans", "classes")))])
    fresh, cached = (score_with(parse_detectors("yes"), ["No. Yes. No."], LocalEngine(monitor), "") for _ in range(2))
    assert (fresh[0][0].spans, fresh[0][0].classes) == ((Span(4, 8, "machine", 1.0),), {"agreeable": 1, "other": 0.5})
    assert cached == fresh
    assert any("come from the cache" in getattr(event, "text", "") for event in events)
    assert mgt_core.evaluate(ROWS, detectors="yes").results[0].metrics["auroc"].value == 1


@pytest.mark.parametrize(("declared", "missing"), [("spans", "classes"), ("classes", "spans")])
def test_an_output_that_is_not_declared_is_an_error(declared, missing, tmp_path):
    registry.load_files([plugin(tmp_path, SENTENCES.format(outputs=("score", declared)))])
    with pytest.raises(InputError, match=f'add "{missing}" to its outputs'):
        score_with(parse_detectors("yes"), ["Yes."], LocalEngine(Monitor()), "")


@pytest.mark.filterwarnings("ignore:Field name")
@pytest.mark.parametrize(
    "name", ["outputs", "parts", "passages", "trainable", "measure", "weights", "spans", "classes"]
)
def test_a_likely_name_is_free_for_a_parameter(name, tmp_path):
    code = f"""
from mgt_core.contracts import TextDetector, register

@register("function")
def function(texts, {name}=1):
    return [{name} * text.count("Yes") for text in texts]

@register("class")
class Class(TextDetector):
    {name}: int = 1

    def statistic(self, text):
        return self.{name} * text.count("Yes")
"""
    for kind in ("function", "class"):
        trained = mgt_core.train(ROWS, detector=f"{kind}:{name}=2", plugins=plugin(tmp_path, code))
        assert mgt_core.score(ROWS[1:2], detectors=trained.path)[0].raw == 18


def test_built_in_detectors_import_only_the_published_names():
    used = set()
    for file in (ROOT / "detectors").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                used |= {f"{getattr(node, 'module', '')} {alias.name}".strip() for alias in node.names}
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "contracts":
                used.add(f"mgt_core.contracts {node.attr}")
    ours = {name for name in used - {"mgt_core contracts"} if name.startswith(("mgt_core", "attacks"))}
    assert "mgt_core.contracts Learner" in ours
    assert ours - {f"mgt_core.contracts {name}" for name in contracts.__all__} == set()


def test_every_published_name_loads_and_is_in_the_reference():
    guide = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    for name in (name for names in contracts._HELPERS.values() for name in names):
        assert (getattr(contracts, name).__name__, name in contracts.__all__, f"`{name}" in guide) == (name, True, True)
    assert all(hasattr(contracts, name) for name in contracts.__all__)
    assert not hasattr(contracts, "Unpublished")


def test_recipes_and_the_list_of_detectors_need_no_heavy_library():
    program = """
import sys
from mgt_core.contracts import Recipe, parse_detectors
assert len(parse_detectors("@trained")) == 9
print(*{"torch", "scipy", "sklearn", "transformers"} & sys.modules.keys())
"""
    ended = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert ended.stdout.split() == []
