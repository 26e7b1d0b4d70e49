"""A finished run is replaced only by one with the same inputs and results. All texts and scores are synthetic."""

import re
import shutil
from pathlib import Path

import pytest

import mgt_core
from mgt_core.contracts import InputError, register
from tests import synthetic
from tests.data import writers

ROWS = synthetic.marked(synthetic.split_pairs())
PLUGIN = '''
from mgt_core.contracts import TextAttack, TextDetector, register


@register("counted")
class Counted(TextDetector):
    """How often a letter occurs."""

    def statistic(self, text):
        return text.count("{letter}")


@register("prefixed")
class Prefixed(TextAttack):
    """Puts a letter in front."""

    def apply(self, text, rng):
        return "{letter} " + text
'''


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def imported_file(second, **_):
    writers.table(Path("theirs.csv"), [{"id": row["id"], "score": row["label"] ^ second} for row in ROWS])
    return {"detectors": "scores:file=theirs.csv"}


def imported_column(second, **_):
    return {"detectors": "scores", "data": [row | {"score": row["label"] ^ second} for row in ROWS]}


def other_column(second, **_):
    return {"detectors": "stylometric", "data": [row | {"source": "ab"[second]} for row in ROWS]}


def detector_code(second, **_):
    Path("mine.py").write_text(PLUGIN.format(letter="YN"[second]))
    return {"detectors": "counted", "plugins": "mine.py"}


def attack_code(second, **_):
    return detector_code(second) | {"detectors": "stylometric", "attacks": "prefixed"}


def attack_file(second, **_):
    Path("words.txt").write_text(f"river: {('stream', 'brook')[second]}")
    return {"detectors": "stylometric", "attacks": "synonym:thesaurus=words.txt"}


def trained_weights(second, **_):
    rows = synthetic.marked(synthetic.pairs(20, 100 + 100 * second))
    return {"detectors": mgt_core.train(rows, detector="ensemble:members=[]", out="mine", overwrite=True).path}


def put_model(folder):
    """As new files, since a model that is still loaded for later tests has the old ones mapped."""
    shutil.rmtree("model", ignore_errors=True)
    shutil.copytree(folder, "model")


def model_weights(second, models):
    put_model(models[second])
    return {"detectors": "likelihood:model=model"}


def stored(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def run(verb, data=ROWS, **options):
    if verb == "train":
        options["detector"] = options.pop("detectors")
    return getattr(mgt_core, verb)(data, out="run", **options)


CHANGES = [
    (imported_file, "the file theirs.csv of scores"),
    (imported_column, "the columns of records"),
    (detector_code, "the code of counted"),
    (model_weights, "the model model"),
]
OF_EVALUATIONS = [
    (other_column, "the columns of records"),
    (attack_code, "the code of prefixed"),
    (attack_file, "the file words.txt of synonym"),
    (trained_weights, "the trained detector mine"),
]


@pytest.mark.parametrize(
    ("verb", "prepare", "named"),
    [*(("evaluate", *each) for each in (*CHANGES, *OF_EVALUATIONS)), *(("train", *each) for each in CHANGES)],
)
def test_a_changed_input_is_named_and_the_finished_run_stays(verb, prepare, named, model, sibling):
    for _ in range(2):
        run(verb, **prepare(0, models=(model, sibling)))
    before, changed = stored("run"), prepare(1, models=(model, sibling))
    with pytest.raises(InputError, match=f"a change to {named}.*--overwrite"):
        run(verb, **changed)
    assert stored("run") == before
    run(verb, **changed, overwrite=True)
    assert stored("run") != before


@pytest.mark.parametrize("verb", ["evaluate", "train"])
def test_other_results_from_an_unknown_cause_are_put_aside_whole(verb):
    weight = [1]
    register("mine")(lambda texts: [weight[0] * text.count("Y") + len(text) % 3 for text in texts])
    run(verb, detectors="mine")
    before, weight[0] = stored("run"), 2
    with pytest.raises(InputError, match="holds other results") as error:
        run(verb, detectors="mine")
    assert stored("run") == before
    aside = Path(re.search(r"are in (.*)\. To", str(error.value))[1])
    assert {file.relative_to(aside) for file in stored(aside)} == {file.relative_to("run") for file in before}


def test_a_run_gains_a_detector_that_had_failed_but_does_not_lose_one():
    works = [False]
    register("flaky")(lambda texts: [len(text) for text in texts] if works[0] else 1 / 0)
    for works[0], count in ((False, 1), (True, 2)):
        assert len(run("evaluate", detectors=["stylometric", "flaky"]).results) == count
    works[0] = False
    with pytest.raises(InputError, match="holds other results"):
        run("evaluate", detectors=["stylometric", "flaky"])


def test_a_path_is_always_a_folder_and_a_name_that_means_two_things_is_refused(mgt):
    text = ROWS[1]["text"]
    with pytest.raises(InputError, match="no folder"):
        mgt_core.detect(text, detectors=Path("stylometric"))
    for name in ("stylometric", "stylometric", "ensemble", "@fast"):
        folder = mgt_core.train(ROWS, detector="stylometric", out=name).path
        [by_path], [by_full_path] = (mgt_core.detect(text, detectors=each) for each in (folder, folder.absolute()))
        assert (by_path.probability, by_path.trained_on) == (by_full_path.probability, by_full_path.trained_on)

    for verb, given in (("detect", text), ("score", ROWS), ("evaluate", ROWS)):
        with pytest.raises(InputError, match=r'both a method and a trained detector.*\./stylometric.*"stylometric:"'):
            getattr(mgt_core, verb)(given, detectors="stylometric")
    [mine], [method] = (mgt_core.score(ROWS[:1], detectors=each) for each in ("./stylometric", "stylometric:"))
    assert (mine.score != method.score, method.detector) == (True, "stylometric")
    assert "both a method" in mgt("detect", "--text", text, "-d", "ensemble", code=2).err


def test_a_finished_build_is_not_replaced_by_that_of_other_weights_or_after_an_edit(model, sibling):
    def build(weights, limit):
        put_model(weights)
        humans = [{"text": synthetic.text(n, 0, 12), "label": 0} for n in range(6)]
        return mgt_core.build(humans, generator="model", limit=limit, out="run")

    data = build(model, 2).path / "data.jsonl"
    data.write_text(data.read_text().replace('"label": 1', '"label": 0', 1))
    before = data.read_bytes()
    for weights, limit, message in ((sibling, 3, "holds a finished build"), (model, 2, "holds other results")):
        with pytest.raises(InputError, match=message):
            build(weights, limit)
    assert data.read_bytes() == before


def test_a_study_trains_again_only_when_an_input_has_changed(mgt):
    Path("study.yaml").write_text("train: {data: data.jsonl, detector: 'ensemble:members=[]', out: mine}")
    for source, is_kept in (("a", False), ("a", True), ("b", False)):
        synthetic.write_jsonl(Path("data.jsonl"), [row | {"source": source} for row in ROWS])
        assert ("already holds this training" in mgt("run", "study.yaml", "--overwrite").err) == is_kept


def test_a_parameter_that_has_the_name_of_the_run_s_folder_is_no_file():
    rows = [row | {"run": row["label"]} for row in ROWS]
    assert [len(run("evaluate", rows, detectors="scores:column=run").results) for _ in range(3)] == [1] * 3
