"""Spans and classes on their way through attacks, the defence and stored runs. Every text is synthetic."""

import json
import re

import pytest

import mgt_core
from mgt_core.contracts import Detector, InputError, Record, Score, Span, TextAttack, register
from mgt_core.store.evaluations import Evaluation
from mgt_core.text.defence import Defence
from tests import synthetic

MARKED = "Zebra quartz jumps"
INVISIBLE = "\u200b"


def mixed(number):
    """A text whose last words stand for a machine's."""
    start = len(opening := synthetic.text(number) + "  ")
    spans = (Span(0, start, "human"), Span(start, start + len(MARKED), "machine"))
    return Record(f"m{number}", opening + MARKED, 1, author_class="mixed", spans=spans)


def part(text, spans):
    [span] = (span for span in spans if span.label == "machine")
    return text[span.start : span.end]


RECORDS = [*map(mixed, range(4)), *(Record(f"h{n}", synthetic.text(n, 0), 0) for n in range(4))]


@pytest.fixture
def marker():
    @register("marker")
    class Marker(Detector):
        outputs = ("score", "spans", "classes")

        def score(self, texts, engine):
            found = [tuple(Span(*m.span(), "machine", 0.9) for m in re.finditer(MARKED, text)) for text in texts]
            return [Score(len(own), len(own), spans=own, classes={"mixed": len(own)}) for own in found]

    return Marker


@pytest.mark.parametrize("attack", ["zero-width", "homoglyph", "case-flip:rate=0.5+zero-width"])
def test_an_attack_that_edits_characters_carries_the_spans(attack):
    result = mgt_core.attack(RECORDS, attacks=attack)
    for copy in result.attacked:
        assert (copy.meta["attack"]["status"], copy.meta["attack"]["spans"]) == ("changed", "carried")
        assert Defence().apply(part(copy.text, copy.spans)).lower() == MARKED.lower()
    assert [record.spans for record in mgt_core.load_data(result.path)][8:] == [c.spans for c in result.attacked]


def test_an_attack_that_writes_drops_the_spans_and_says_so(monitor):
    @register("rewrite")
    class Rewrite(TextAttack):
        writes = True

        def apply(self, text, rng):
            return text[::-1]

    copies = mgt_core.attack(RECORDS, attacks="rewrite", monitor=monitor).attacked
    assert {(c.spans, c.machine_share, c.meta["attack"]["spans"]) for c in copies} == {((), None, "dropped")}
    assert any("4 texts lost their spans" in warning for warning in monitor.warnings)


def test_defended_records_keep_their_spans(mgt, tmp_path):
    attacked = mgt_core.attack(RECORDS, attacks="zero-width").path
    mgt("data", attacked, "--defend", "--out", tmp_path / "defended.jsonl")
    assert {part(r.text, r.spans) for r in mgt_core.load_data(tmp_path / "defended.jsonl") if r.label} == {MARKED}


def test_a_detector_behind_the_defence_gives_spans_in_the_text_as_it_was_given(marker):
    options = {"detector": "marker", "split": "none", "defend": True, "normalise_whitespace": True}
    folder = mgt_core.train(RECORDS, **options).path
    text = INVISIBLE * 3 + mixed(9).text.replace(" ", f"{INVISIBLE}   ") + " The end."
    for _ in ("computed", "cached"):
        [found] = mgt_core.detect(text, detectors=folder, any_text=True)
        assert part(text, found.spans) == MARKED.replace(" ", f"{INVISIBLE}   ")
        assert json.loads(json.dumps(found.to_json()))["classes"] == {"mixed": 1}


def test_a_stored_run_keeps_the_true_and_the_found_spans(marker, tmp_path):
    run = mgt_core.evaluate(RECORDS, detectors="marker", split="none")
    for opened in (Evaluation.read(run.path), mgt_core.compare(run.path, out=tmp_path / "copy")):
        row, truth = opened.predictions[0], RECORDS[0]
        assert (row.true_spans, row.author_class, row.classes) == (truth.spans, "mixed", {"mixed": 1})
        assert (part(truth.text, row.spans), row.machine_share) == (MARKED, len(MARKED) / len(truth.text))
        assert (opened.summary.task, opened.predictions[-1].spans) == ("detection", None)
    mgt_core.score(RECORDS, detectors="marker", out=tmp_path / "scores.jsonl")
    first, *_, last = map(json.loads, (tmp_path / "scores.jsonl").read_text().splitlines())
    assert (Span(**first["spans"][0]), "spans" in last) == (run.predictions[0].spans[0], False)


def test_a_run_of_another_task_or_with_a_third_label_is_refused(marker):
    run = mgt_core.evaluate(RECORDS, detectors="marker", split="none")
    table, summary = run.path / "predictions.csv", run.path / "summary.json"
    table.write_text(table.read_text().replace(",false,1,", ",false,2,", 1))
    with pytest.raises(InputError, match="Cannot read"):
        Evaluation.read(run.path)
    summary.write_text(summary.read_text().replace('"task": "detection"', '"task": "dating"'))
    with pytest.raises(InputError, match="is for the task dating"):
        Evaluation.read(run.path)


@pytest.mark.parametrize(
    ("outputs", "end", "message"), [(("score",), 1, 'add "spans"'), (("score", "spans"), 9999, "ends after its text")]
)
def test_spans_must_be_declared_and_lie_in_the_text(outputs, end, message, marker, monkeypatch):
    monkeypatch.setattr(marker, "outputs", outputs)
    monkeypatch.setattr(marker, "score", lambda *given: [Score(1, 1, spans=(Span(0, end, "machine"),))])
    with pytest.raises(InputError, match=message):
        mgt_core.detect(RECORDS[0].text, detectors="marker")
