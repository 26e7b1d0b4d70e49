"""The default detector as it is shipped. The human texts are real State of the Union addresses."""

import subprocess
import sys

import pytest

import mgt_core
from calibrations import default, sources
from mgt_core.contracts import HUMAN, MACHINE, InputError, Record, count_words, registry
from mgt_core.data.dataset import load_example, speech_paragraphs
from mgt_core.store.detectors import DEFAULT, SHIPPED, WEIGHTS, DetectorSummary
from tests import synthetic

HUMANS, MACHINES = ([record.text for record in load_example() if record.label == label] for label in (HUMAN, MACHINE))
SPEECHES = sorted({record.meta["speech"] for record in load_example() if record.label == HUMAN})


def is_flagged(answer):
    return answer.verdict in ("machine", "mixed")


@pytest.fixture(scope="module")
def clearest():
    """The three machine texts of the example that score highest."""
    return [answer.text for answer in sorted(mgt_core.detect(MACHINES), key=lambda answer: -answer.score)[:3]]


def test_it_is_of_its_present_version_and_certified_at_every_length():
    summary = DetectorSummary.read(SHIPPED / DEFAULT)
    fit, [strict] = summary.fit, summary.fit.stricter
    assert fit.version == registry.find("detectors", fit.name).version
    assert (fit.certificate.fpr, strict.fpr, fit.scope.kinds) == (0.01, 0.001, ["en"])
    for usual, band in zip(fit.certificate.bands, strict.bands, strict=True):
        assert usual.n_human >= 299
        assert band.threshold >= usual.threshold if band.n_human >= 2995 else band.threshold is None
    assert sum(file.stat().st_size for file in (SHIPPED / DEFAULT / WEIGHTS).iterdir()) < 16e6
    assert '"/' not in (SHIPPED / DEFAULT / "summary.json").read_text("utf-8")


def test_it_tells_the_example_s_classes_apart():
    humans, machines = (sum(map(is_flagged, mgt_core.detect(texts))) / len(texts) for texts in (HUMANS, MACHINES))
    assert humans <= 0.02 < 0.3 < machines


@pytest.mark.parametrize("attack", ["homoglyph", "zero-width", "case-flip", "insert-paragraphs"])
def test_what_a_reader_would_not_notice_changes_no_verdict(attack, clearest):
    clean, attacked = mgt_core.detect(clearest[0], attacks=attack)
    assert (attacked.text != clean.text, attacked.verdict) == (True, "machine")
    assert attacked.score == pytest.approx(clean.score, abs=0.05)


@pytest.mark.parametrize("speeches", [1, 12])
def test_three_machine_paragraphs_in_a_long_text_are_marked_and_nothing_else(speeches, clearest):
    paragraphs = [paragraph for name in SPEECHES[:speeches] for paragraph in speech_paragraphs(name)]
    before, after = ("\n\n".join(half) for half in (paragraphs[:20], paragraphs[20:]))
    inserted = "\n\n".join(clearest)
    clean, mixed = mgt_core.detect([f"{before}\n\n{after}", f"{before}\n\n{inserted}\n\n{after}"])
    assert (clean.machine_share, mixed.verdict, mixed.share_read) == (0, "mixed", 1)
    marks = [span for span in mixed.spans if span.label != "human"]
    assert (marks[0].start, marks[-1].end) == pytest.approx((len(before), len(before) + len(inserted)), abs=400)


def test_a_lower_rate_takes_a_higher_threshold_or_says_how_to_get_one(clearest):
    usual, lenient, strict = (mgt_core.detect(clearest[0], fpr=fpr)[0] for fpr in (None, 0.05, 0.001))
    assert (usual.threshold == lenient.threshold < strict.threshold, usual.fpr, strict.fpr) == (True, 0.01, 0.001)
    assert "at most 0.1%" in strict.certificate
    with pytest.raises(InputError, match=r"certified for a false-positive rate of 0.01 and 0.001. To certify 0.0001"):
        mgt_core.detect(clearest[0], fpr=0.0001)
    with pytest.raises(InputError, match="certified for no false-positive rate"):
        mgt_core.detect(clearest[0], detectors="stylometric", fpr=0.01)


def test_a_threshold_of_your_own_replaces_both_of_the_shipped_ones():
    rows = [{"text": synthetic.text(n, 0), "label": 0} for n in range(70)]
    fit = mgt_core.train(rows, detector="default", fpr=0.05, split="none").fit
    assert (fit.certificate.fpr, fit.certificate.n_human, fit.stricter) == (0.05, 70, [])


def test_a_folder_that_is_called_default_is_never_taken_for_it(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = mgt_core.train(data, detector="stylometric", out="default").path
    with pytest.raises(InputError, match=r"Give ./default for the trained one, or shipped:default"):
        mgt_core.detect(HUMANS[0], detectors="default")
    shipped, own = (
        mgt_core.detect(HUMANS[0])[0],
        mgt_core.detect(HUMANS[0], detectors=folder.relative_to(folder.parent))[0],
    )
    assert (bool(shipped.spans), bool(own.spans)) == (True, False)


def test_it_needs_no_torch():
    program = "import sys, mgt_core; assert mgt_core.detect(sys.argv[1])[0].verdict and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, HUMANS[0]], check=True)


@pytest.mark.parametrize(("count", "above"), [(1000, 4), (400, 3)])
def test_the_source_that_scores_highest_sets_the_threshold(count, above, monkeypatch):
    """Of 1,000 texts, 4 may be flagged for a bound of 1% at 95% confidence. A smaller source must show under 1%."""
    monkeypatch.setattr(default, "BAND_EDGES", ())
    sizes = [("plain", 5000, 0), ("formal", count, 5), *((f"small {n}", 200, 0) for n in range(20))]
    scores = [
        (Record("", "word", HUMAN, source=source, meta={"writer": None, "words": 1}), offset + n / size)
        for source, size, offset in sizes
        for n in range(size)
    ]
    [band] = default.certificate_for(scores, 0.01).bands
    assert band.worst_group == "formal"
    assert sum(value > band.threshold for _, value in scores) == above


def test_no_calibration_text_is_of_a_source_or_repeats_a_text_that_the_fit_has():
    def records(source, numbers):
        return [
            Record(f"{source}{n}", synthetic.text(n, 0, 40), HUMAN, source, group=f"{source}{n}", meta={"domain": ""})
            for n in numbers
        ]

    inside, outside = records("m4", range(30)), records("l2r", range(20, 40))
    texts = sources.calibration_texts([*inside, *outside], sources.fold_of(inside[0]))
    assert {record.source for record in texts} == {"m4"}
    assert not any(record.text[:200] in text.text for record in outside for text in texts)
    assert [sum(low <= count_words(r.text) < high for r in texts) for low, high in ((50, 100), (100, 200))] == [20, 20]
