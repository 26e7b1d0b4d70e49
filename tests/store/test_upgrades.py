"""What becomes of stored work when the format, a detector or the defence gets a new version. Texts are synthetic."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import mgt_core
from mgt_core.contracts import InputError, TextDetector, register, registry
from mgt_core.data.dataset import load_example
from mgt_core.store import runs
from mgt_core.store.builds import BuildSummary
from mgt_core.store.detectors import DetectorSummary
from mgt_core.store.evaluations import EvaluationSummary
from tests import synthetic

FIRST = Path(__file__).parent / "format-1"
KINDS = {kind.expected_kind(): kind for kind in (BuildSummary, DetectorSummary, EvaluationSummary)}
TRAINED = sorted(each.name for each in (FIRST / "trained").iterdir())
MACHINE = synthetic.marked([{"text": synthetic.text(500), "label": 1}])[0]["text"]


def leaves(item, path=()):
    if not isinstance(item, dict | list):
        return {path: item}
    pairs = item.items() if isinstance(item, dict) else enumerate(item)
    return {key: leaf for name, value in pairs for key, leaf in leaves(value, (*path, name)).items()}


@pytest.mark.parametrize("later", [0, 1, 5])
def test_every_stored_value_survives_this_format_and_later_ones(later, monkeypatch):
    monkeypatch.setattr(runs, "FORMAT", runs.FORMAT + later)
    for file in Path(__file__).parent.glob("format-*/**/summary.json"):
        content = file.read_bytes()
        stored = json.loads(content)
        opened = leaves(KINDS[stored["kind"]].read(file.parent).model_dump(mode="json"))
        known = {key: value for key, value in leaves(stored).items() if value is not None}
        assert {key: opened.get(key) for key in known} == known | {("format",): runs.FORMAT}, file
        assert file.read_bytes() == content


@pytest.mark.parametrize("name", TRAINED)
def test_released_folders_keep_their_calibration(name):
    """If this fails after a version was raised, give that detector a `migrate` that restores its old numbers."""
    [found] = mgt_core.detect(MACHINE, detectors=FIRST / "trained" / name)
    assert found.threshold == json.loads((FIRST / "trained" / name / "summary.json").read_text())["fit"]["threshold"]


def test_every_built_in_detector_can_give_the_numbers_of_its_first_version():
    for name, plugin in registry.available("detectors").items():
        assert plugin.restore(name, 1, {"model": "any"} if name == "classifier" else {})[1] == 1, name


@pytest.mark.parametrize(
    ("folder", "detector"), [("encoder", "finetuned"), ("network", "detective"), ("ensemble", "stylometric")]
)
def test_a_new_version_opens_an_old_folder_and_gives_verdicts_only_if_it_restores_the_old_numbers(
    folder, detector, monkeypatch
):
    def answer():
        return mgt_core.detect(MACHINE, detectors=FIRST / "trained" / folder)[0]

    before, plugin = answer(), registry.find("detectors", detector)
    monkeypatch.setattr(plugin, "version", plugin.version + 1)
    outdated = answer()
    assert (outdated.raw, outdated.verdict, outdated.probability) == (before.raw, "inconclusive", None)
    assert f"another version of {detector}" in outdated.undecided
    monkeypatch.setattr(plugin, "migrate", classmethod(lambda cls, version, parameters: parameters))
    assert answer() == before


def test_a_migration_can_rename_a_parameter_and_keep_an_old_formula(tmp_path):
    class Old(TextDetector):
        letter: str = "Y"

        def statistic(self, text):
            return text.count(self.letter)

    class New(TextDetector):
        version = 2
        sign: str = "N"
        relative: bool = True

        @classmethod
        def migrate(cls, version, parameters):
            return {"sign": parameters["letter"], "relative": False}

        def statistic(self, text):
            return text.count(self.sign) / (len(text) if self.relative else 1)

    register("counted")(Old)
    folder = mgt_core.train(synthetic.marked(synthetic.split_pairs()), detector="counted").path
    before = mgt_core.detect(MACHINE, detectors=folder)
    register("counted")(New)
    assert mgt_core.detect(MACHINE, detectors=folder) == before
    assert before[0].verdict == "machine"


def test_an_outdated_folder_is_evaluated_without_its_threshold_and_can_be_certified_anew(monkeypatch):
    plugin, rows = registry.find("detectors", "finetuned"), synthetic.marked(synthetic.pairs(60, 600))
    monkeypatch.setattr(plugin, "version", plugin.version + 1)
    [result] = mgt_core.evaluate(rows, detectors=FIRST / "trained/encoder").results
    assert (result.metrics["auroc"].value, "another version" in result.metrics["fpr"].reason) == (1, True)
    renewed = mgt_core.train(rows, detector=FIRST / "trained/encoder", fpr=0.05)
    assert mgt_core.detect(MACHINE, detectors=renewed.path)[0].verdict == "machine"


@pytest.mark.parametrize("way", ["defended", "ensemble", "released ensemble"])
def test_a_calibration_behind_the_defence_holds_only_for_that_version_of_it(way, monkeypatch):
    options = {"detector": "stylometric", "defend": True} if way == "defended" else {"detector": "ensemble:members=[]"}
    released = way == "released ensemble"
    folder = FIRST / "trained/ensemble" if released else mgt_core.train(synthetic.split_pairs(), **options).path
    assert mgt_core.detect(MACHINE, detectors=folder)[0].threshold is not None
    monkeypatch.setattr("mgt_core.detection.fitted.DEFENCE_VERSION", 99)
    [found] = mgt_core.detect(MACHINE, detectors=folder)
    assert (found.threshold, "another version of the Unicode defence" in found.undecided) == (None, True)


@pytest.mark.weights
def test_the_default_s_certificate_holds_only_for_its_version_of_the_defence(monkeypatch):
    text = next(iter(load_example())).text
    assert "certified" in mgt_core.detect(text)[0].certificate
    monkeypatch.setattr("mgt_core.detection.fitted.DEFENCE_VERSION", 99)
    assert (mgt_core.detect(text)[0].certificate, mgt_core.detect(text)[0].verdict) == (None, "inconclusive")


@pytest.mark.parametrize(
    ("stored", "kept"), [(["en"], ["en"]), (["code or tables", "en"], ["en"]), (["de", "en"], []), (["zh"], ["zh"])]
)
def test_a_released_folder_keeps_only_the_kind_of_text_that_it_surely_had_enough_of(stored, kept, tmp_path):
    file = shutil.copytree(FIRST / "trained/svc", tmp_path / "svc") / "summary.json"
    summary = json.loads(file.read_text())
    summary["fit"]["scope"]["kinds"] = stored
    file.write_text(json.dumps(summary))
    scope = DetectorSummary.read(file.parent).fit.scope
    assert (scope.kinds, sorted([*scope.kinds, *scope.refused_kinds])) == (kept, stored)


def test_a_released_folder_has_no_machine_scores_and_so_calls_no_text_human():
    text = synthetic.marked([{"text": synthetic.text(500, 0), "label": 0}])[0]["text"]
    [found] = mgt_core.detect(text, detectors=FIRST / "trained/encoder")
    assert (found.probability < 0.5, found.verdict, "not flagged" in found.undecided) == (True, "inconclusive", True)


def test_a_released_folder_that_lacks_a_file_says_so(tmp_path):
    (shutil.copytree(FIRST / "trained/ensemble", tmp_path / "copy") / "weights/members.json").unlink()
    with pytest.raises(InputError, match="copy the whole folder"):
        DetectorSummary.read(tmp_path / "copy")


SCRIPT = """
from pathlib import Path

from mgt_core.contracts import TextDetector, register

SCALE = 1
UNUSED = 1


def count(text):
    from counting import LETTER

    return SCALE * text.count(LETTER)  # a comment


@register("by-function")
def by_function(texts):
    return [count(text) for text in texts]


@register("by-class")
class ByClass(TextDetector):
    'A docstring.'

    file: str = "offset.txt"

    def statistic(self, text):
        return count(text) + float(Path(self.file).read_text())
"""


@pytest.mark.parametrize("detector", ["by-function", "by-class", "ensemble:members=[by-class]"])
@pytest.mark.parametrize(
    ("file", "old", "new", "matters"),
    [
        ("mine.py", "SCALE = 1", "SCALE = 2", True),
        ("mine.py", "SCALE * text", "SCALE + text", True),
        ("counting.py", "Y", "N", True),
        ("offset.txt", "0", "5", "class"),
        ("mine.py", "UNUSED = 1", "UNUSED = 2", False),
        ("mine.py", "comment", "remark", False),
        ("mine.py", "A docstring", "Other words", False),
    ],
)
def test_a_folder_gives_verdicts_only_while_the_user_s_code_is_the_same(
    detector, file, old, new, matters, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name, content in {"mine.py": SCRIPT, "counting.py": "LETTER = 'Y'", "offset.txt": "0"}.items():
        Path(name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "counting", None)
    del sys.modules["counting"]
    folder = mgt_core.train(synthetic.marked(synthetic.split_pairs()), detector=detector, plugins="mine.py").path
    Path(file).write_text(Path(file).read_text().replace(old, new))
    [found] = mgt_core.detect(MACHINE, detectors=folder, plugins="mine.py")
    is_outdated = matters in detector if isinstance(matters, str) else matters
    assert found.verdict == ("inconclusive" if is_outdated else "machine")
