"""The tasks beyond detection, from the data to the report. Every text is synthetic."""

import json
import re

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import confusion_matrix, f1_score

import mgt_core
from mgt_core.contracts import Detector, InputError, Score, Span, register, sentence_spans, sentences
from mgt_core.data.names import model_family
from mgt_core.report.page import findings_of
from mgt_core.store.evaluations import Evaluation
from mgt_core.workflows.data import tasks_of
from tests import synthetic

SPLIT = {"split": "5:2:3"}


def is_ordered(sentence):
    return all(word in slot for word, slot in zip(sentence[:-1].split(), synthetic.SLOTS, strict=False))


@pytest.fixture(autouse=True)
def detectors():
    @register("order")
    def order(texts):
        return [np.mean(list(map(is_ordered, sentences(text)))) for text in texts]

    @register("capitals")
    class Capitals(Detector):
        """Marks the sentences that begin with Z."""

        outputs = ("score", "spans")

        def score(self, texts, engine):
            marks = [tuple(Span(a, b, "machine") for a, b in sentence_spans(t) if t[a] == "Z") for t in texts]
            return [Score(len(own), len(own), spans=own) for own in marks]

    @register("opening")
    class Opening(Detector):
        features = ("no", "yes", "comma", "oh")

        def score(self, texts, engine):
            noise = [len(text) % 7 / 7 for text in texts]
            return [
                Score(raw=tuple(t.count(w) + n for w in ("No!", "Yes", ",", "Oh?")))
                for t, n in zip(texts, noise, strict=True)
            ]


def values(result, *keys):
    return [result.metrics[key].value for key in keys]


def report(run):
    return (run.path / "report.html").read_text(encoding="utf-8")


WORKED = [
    {"id": "late", "text": "Aa bb. Cc dd. Zz ee. Zz ff.", "machine_spans": [[7, 27]]},
    {"id": "missed", "text": "Aa bb cc. Dd ee.", "machine_spans": [[10, 16]]},
    {"id": "accused", "text": "Zz gg. Hh ii.", "label": 0},
    {"id": "cleared", "text": "Jj kk. Ll mm.", "label": 0},
    {"id": "unlocated", "text": "Zz nn. Oo pp.", "label": "mixed"},
]


def test_the_metrics_of_spans_worked_by_hand():
    run = mgt_core.evaluate(WORKED, task="spans", detectors="capitals", split="none", min_words=0)
    [result] = run.results
    # Each of the short sentences has 5 characters. Four are a machine's, and three are marked, two of them rightly.
    for unit in ("char", "sentence"):
        assert values(result, f"{unit}_precision", f"{unit}_recall", f"{unit}_f1") == pytest.approx(
            [2 / 3, 2 / 4, 4 / 7]
        )
    assert values(result, "boundary_error", "share_error", "false_mark_rate") == pytest.approx(
        [2, (1 / 4 + 5 / 12) / 2, 0.5]
    )
    assert (result.spans.n_unknown, result.spans.window_words) == (1, None)
    assert {(each.id, *each.truth, *each.marks) for each in run.summary.marked} == {
        ("late", (7, 27), (14, 27)),
        ("missed", (10, 16)),
        ("accused", (0, 6)),
    }


def test_a_text_that_is_not_flagged_shows_no_mark():
    options = {"task": "spans", "detectors": "capitals", "split": "none", "min_words": 0}
    [result] = mgt_core.evaluate(WORKED, threshold=1.5, **options).results
    assert values(result, "char_precision", "false_mark_rate") == [1, 0]


@pytest.mark.parametrize("with_texts", [False, True])
def test_the_report_shows_truth_above_prediction_and_texts_only_on_request(with_texts, tmp_path):
    rows = [row | {"text": row["text"].replace("Cc dd", "<i>dd")} for row in WORKED]
    run = mgt_core.evaluate(rows, task="spans", detectors="capitals", split="none", min_words=0, with_texts=with_texts)
    assert re.search(r"<span>Truth</span>.*?left: 25.93%; width: 74.07%.*?<span>capitals</span>", report(run), re.S)
    assert ("&lt;i&gt;dd" in report(run), "<i>dd" in report(run)) == (with_texts, False)
    shared = mgt_core.compare(run.path, out=tmp_path / "shared")
    assert not any("Zz ee" in file.read_text() for file in shared.path.rglob("*.*"))
    assert (shared.summary.task, shared.results[0].metrics) == ("spans", run.results[0].metrics)


def test_a_detector_without_spans_learns_from_windows_and_then_marks_single_texts():
    options = {"task": "spans", "window": 12, **SPLIT}
    run = mgt_core.evaluate(synthetic.mixed(30), detectors="order", attacks="whitespace", defend=True, **options)
    for result in run.results:
        assert result.metrics["char_f1"].value > 0.9
        assert (result.spans.window_words, result.metrics["boundary_error"].value <= 6) == (12, True)
    trained = mgt_core.train(synthetic.mixed(30), detector="order", **options)
    assert trained.summary.results[-1].metrics["char_f1"] == run.results[0].metrics["char_f1"]
    row = synthetic.mixed(31)[-1]
    [answer] = mgt_core.detect(row["text"], detectors=trained.path, any_text=True)
    assert (answer.verdict, answer.machine_share) == ("mixed", pytest.approx(0.5, abs=0.06))


def test_a_trained_detector_or_a_fixed_threshold_marks_by_windows_without_fitting():
    folder = mgt_core.train(synthetic.split_pairs(), detector="order").path
    rows = synthetic.mixed(70)[100:]
    for given in ({"detectors": folder}, {"detectors": "order", "threshold": 0.5}):
        [result] = mgt_core.evaluate(rows, task="spans", window=12, split="none", **given).results
        assert result.metrics["char_f1"].value > 0.9
    with pytest.raises(InputError, match="order needs training texts"):
        mgt_core.evaluate(rows, task="spans", detectors="order", split="none")


def test_a_certified_threshold_bounds_the_texts_with_any_false_mark():
    run = mgt_core.evaluate(synthetic.mixed(120), task="spans", detectors="order", window=10, fpr=0.1, split="6:1:3")
    [result] = run.results
    assert result.certificate.fpr == 0.1
    assert result.metrics["false_mark_rate"].value <= result.metrics["fpr"].value <= 0.1


@pytest.mark.parametrize("name", ["order", "ngrams", "spans", "finetuned"])
def test_data_in_which_every_text_is_mixed_trains_every_kind_of_detector(name, small):
    rows = [row for row in synthetic.mixed(40) if row["label"]]
    rows = [{"id": r["id"], "text": r["text"], "label": r["text"][: r["machine_spans"][0][0]].count(" ")} for r in rows]
    spec = small(name) if name in ("spans", "finetuned") else name
    run = mgt_core.evaluate(rows, task="spans", detectors=spec, window=18, min_words=20, **SPLIT)
    [result] = run.results
    assert (result.spans.n_with_boundary, result.spans.n_human) == (12, 0)
    assert result.metrics["boundary_error"].value < (10 if name in ("order", "ngrams") else 90)
    assert "cannot tell how often anyone would be falsely accused" in findings_of(run).limits


def test_flag_rates_and_the_correlation_follow_the_measured_distance():
    run = mgt_core.evaluate(
        synthetic.edited(12), task="editing", detectors="order", threshold=0.3, split="none", attacks="typo"
    )
    rates, frame = run.results[0].editing, run.frame()
    clean, attacked = (frame[(frame.label == 1) & side] for side in (frame.attack.isna(), frame.attack.notna()))
    assert [(each.name, each.n_texts, each.flagged.value) for each in (rates.originals, *rates.by_degree)] == [
        ("not edited", 12, 0),
        ("grammar", 12, 0),
        ("light", 12, 1),
        ("rewrite", 12, 1),
    ]
    assert [each.distance for each in rates.by_degree] == pytest.approx([0.1, 0.36, 0.88], abs=0.05)
    assert sum(each.n_texts for each in rates.by_distance) == 36
    assert list(attacked["meta.distance"]) == list(clean["meta.distance"])
    expected = spearmanr(clean["meta.distance"], clean.score).statistic
    assert run.results[0].metrics["distance_correlation"].value == pytest.approx(expected)
    assert "When only the grammar was fixed" in findings_of(run).detectors[0][1]
    curve = run.figures()["editing"].data[0]
    assert (curve.x[0], curve.y[0], curve.y[-1]) == (0, 0, 1)


def test_a_stated_distance_wins_and_needs_no_original():
    rows = [{"id": id, "text": synthetic.text(id), "label": 1, "Distance": id} for id in ("0,25", "30%", "0.9")]
    options = {"task": "editing", "detectors": "order", "threshold": 0.5}
    assert list(mgt_core.evaluate(rows, **options).frame()["meta.distance"]) == [0.25, 0.3, 0.9]
    with pytest.raises(InputError, match=r"record '0\.9' has the distance '90'"):
        mgt_core.evaluate([*rows[:2], rows[2] | {"Distance": 90}], **options)


def test_many_edits_of_each_original_do_not_pull_the_threshold_down():
    [result] = mgt_core.evaluate(synthetic.edited(30), task="editing", detectors="order", **SPLIT).results
    assert (result.threshold_policy, result.metrics["fpr"].value < 0.2) == ("youden", True)


FEATURES = "attribution-features:members=[opening]"


def test_attribution_is_counted_as_scikit_learn_counts_it():
    run = mgt_core.evaluate(synthetic.signed(30), task="attribution", detectors=FEATURES, unknown="qwen", **SPLIT)
    [result], rows = run.results, list(run.predictions)
    truth = ["unknown" if row.model == "Qwen2-7B" else row.model for row in rows]
    answers = [max(row.classes, key=row.classes.get) if row.prediction else "human" for row in rows]
    matrix = result.attribution
    assert (matrix.answers, matrix.new_generators) == (
        ["human", "gpt-4", "gpt-4o", "Llama-3-8B", "unknown"],
        ["Qwen2-7B"],
    )
    assert [row.answers for row in matrix.rows] == confusion_matrix(truth, answers, labels=matrix.answers).tolist()
    assert result.metrics["macro_f1"].value == pytest.approx(f1_score(truth, answers, average="macro"))
    assert result.metrics["macro_f1"].value > 0.8
    assert result.metrics["unknown_recall"].value > 0.8 > 0.3 > result.metrics["false_unknown_rate"].value
    assert "generators" in run.figures()
    assert Evaluation.read(run.path).results == run.results


def test_an_encoder_names_families_and_is_a_plain_model_on_disk(small):
    spec = small("attribution-encoder", by="family", epochs=10, unknown_rate=0)
    trained = mgt_core.train(synthetic.signed(20), task="attribution", detector=spec, **SPLIT)
    assert list(json.loads((trained.path / "config.json").read_text())["id2label"].values()) == [
        "human",
        "GPT",
        "Llama",
        "Qwen",
    ]
    assert trained.summary.results[-1].metrics["macro_f1"].value == 1
    human, *_, qwen = mgt_core.detect(
        [row["text"] for row in synthetic.signed(21)[-5:]], detectors=trained.path, any_text=True
    )
    assert (
        "this detector knows is Qwen" in mgt_core.report.wording.lead(qwen)[0],
        mgt_core.report.wording.describe_author(human),
    ) == (True, None)


@pytest.mark.parametrize("name", ["features", "encoder"])
def test_attribution_needs_no_human_texts(name, small, mgt):
    rows = [row for row in synthetic.signed(20) if row["label"]]
    spec = FEATURES if name == "features" else small("attribution-encoder", epochs=10)
    run = mgt_core.evaluate(rows, task="attribution", detectors=spec, **SPLIT)
    assert run.results[0].metrics["macro_f1"].value > 0.7
    folder = run.path / run.results[0].detector_folder
    printed = mgt("detect", "--text", synthetic.signed(21)[-2]["text"], "-d", folder).out
    assert ("Inconclusive" in printed, "If a machine wrote it" in printed) == (True, True)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("chatgpt-4o-latest", "GPT"),
        ("openai:o3-mini@http://localhost/v1", "GPT"),
        ("EleutherAI/gpt-neo-125m", "GPT-Neo"),
        ("meta-llama/Meta-Llama-3-8B-Instruct", "Llama"),
        ("DeepSeek-R1-Distill-Llama-8B", "DeepSeek"),
        ("mixtral-8x7b", "Mistral"),
        ("HuggingFaceTB/SmolLM2-360M", "smollm"),
    ],
)
def test_families(name, family):
    assert model_family(name) == family


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (synthetic.pairs(5), {"task": "spans"}, "no text says which parts"),
        (synthetic.mixed(5), {"task": "editing"}, "no edited text comes with its original"),
        (synthetic.pairs(5), {"task": "attribution", "detectors": FEATURES}, "no machine text names its generator"),
        (synthetic.signed(5), {"task": "attribution"}, "order names no generator"),
        (
            synthetic.signed(9),
            {"task": "attribution", "detectors": FEATURES, "unknown": "x"},
            "choose from: GPT, Llama",
        ),
        (synthetic.mixed(5), {"task": "spans", "detectors": "scores:column=pair_id"}, "cannot mark parts"),
        (synthetic.pairs(5), {"unknown": "gpt-4"}, "unknown needs the task attribution"),
    ],
)
def test_what_a_task_lacks_is_named(rows, options, message):
    with pytest.raises(InputError, match=message):
        mgt_core.evaluate(rows, **{"detectors": "order"} | options)


def test_the_data_decides_which_tasks_are_offered(tmp_path):
    data = {"spans": synthetic.mixed(3), "editing": synthetic.edited(3), "attribution": synthetic.signed(3)}
    for task, rows in data.items():
        late = [*({"text": synthetic.text(n, 0), "label": 0} for n in range(300)), *rows]
        assert tasks_of(synthetic.write_jsonl(tmp_path / f"{task}.jsonl", late)) == ["detection", task]
    assert tasks_of("example") == ["detection"]


def test_runs_of_different_tasks_are_not_merged():
    runs = [mgt_core.evaluate(WORKED, task=t, detectors="capitals", split="none").path for t in ("spans", "detection")]
    with pytest.raises(InputError, match="give runs of one task"):
        mgt_core.compare(runs)


@pytest.mark.parametrize(
    ("column", "field"), [("domain", "topic"), ("source", "source"), ("model", "model"), ("lang", "lang")]
)
def test_leaving_out_equals_a_fit_on_the_other_values(column, field):
    rows = synthetic.scored(120)
    rows = [r | {"lang": "de" if n % 6 < 2 else "fr", "topic": "abc"[n // 8 % 3]} for n, r in enumerate(rows)]
    rows = [r | {"domain": r["topic"], "split": "train" if n < 140 else "test"} for n, r in enumerate(rows)]
    options = {"detectors": "scores:column=strong"}
    run = mgt_core.evaluate(rows, leave_out=column, **options)
    cells = {(cell.left_out, cell.tested_on): cell for cell in run.summary.left_out}
    names = {row[field] for row in rows} - {None}
    assert cells.keys() == {(out, tested) for out in (None, *names) for tested in names}
    for out, tested in ((None, min(names)), (min(names), min(names)), (min(names), max(names))):
        kept = [r for r in rows if (r[field] in (tested, None) if r["split"] == "test" else not out or r[field] != out)]
        [expected] = mgt_core.evaluate(kept, **options).results
        assert values(cells[out, tested], "recall", "fpr") == values(expected, "recall", "fpr")
    assert "leave-out" in run.figures()
    assert "TPR, left out" in report(run)


def test_a_generator_that_is_left_out_should_be_called_unknown():
    spec = f"{FEATURES},by=family"
    run = mgt_core.evaluate(synthetic.signed(30), task="attribution", detectors=spec, leave_out="model-family", **SPLIT)
    right = {(cell.left_out, cell.tested_on): cell.metrics["generator_accuracy"].value for cell in run.summary.left_out}
    assert len(right) == 12
    assert min(right[None, "GPT"], right["Qwen", "Qwen"]) > 0.7


def test_three_classes_are_not_taken_for_boundaries():
    rows = [{"text": synthetic.text(n), "label": n % 3} for n in range(9)]
    with pytest.raises(InputError, match="not clear whether the label '2'"):
        mgt_core.evaluate(rows, task="spans", detectors="capitals")


def test_the_truth_is_never_guessed_for_a_mixed_text_or_its_attacked_copy():
    rows = [row | {"Kind": "essay"} for row in WORKED]
    rows += [{"id": "whole", "text": "Zz qq. Zz rr.", "label": 1}]
    rows += [
        {"id": f"{r['id']}+", "text": f" {r['text']}", "label": 1, "attack": "spacing", "base_id": r["id"]}
        for r in (rows[0], rows[-1])
    ]
    run = mgt_core.evaluate(rows, task="spans", detectors="capitals", split="none", min_words=0)
    clean, attacked = run.results
    assert (clean.spans.n_unknown, attacked.metrics["char_f1"].value) == (1, None)
    assert "do not say which parts" in report(run)


def test_marking_is_learnt_from_whole_texts_and_false_marks_are_counted_in_human_texts_alone():
    folder = mgt_core.train(synthetic.split_pairs(), task="spans", detector="order", window=12).path
    humans = [row for row in synthetic.pairs(10, 100) if not row["label"]]
    [result] = mgt_core.evaluate(humans, task="spans", detectors=folder).results
    assert (result.spans.n_human, result.spans.window_words, result.metrics["char_f1"].value) == (10, 12, None)
    with pytest.raises(InputError, match="windows of 12 words"):
        mgt_core.evaluate(humans, task="spans", detectors=folder, window=20)


def test_parts_of_texts_fill_in_for_few_humans_but_certify_nothing():
    rows = [row for row in synthetic.mixed(60) if row["label"] or row["id"] == "h0"]
    options = {"task": "spans", "detectors": "order", "window": 12, "min_words": 20, **SPLIT}
    assert mgt_core.evaluate(rows, **options).results[0].metrics["char_f1"].value > 0.8
    with pytest.raises(InputError, match="unrelated human texts"):
        mgt_core.evaluate(rows, fpr=0.3, **options)


def test_texts_that_are_no_edits_are_in_no_figure_on_editing():
    rows = [row for row in synthetic.edited(8) if row.get("degree") in (None, "grammar")]
    rows = [row | {"degree": "Grammar"} if row["id"] == "grammar0" else row for row in rows]
    rows += [{"text": synthetic.text(f"new {n}"), "label": 1, "pair_id": n} for n in range(8)]
    run = mgt_core.evaluate(rows, task="editing", detectors="order", threshold=0.3, split="none")
    [result] = run.results
    assert (result.n_machine, result.metrics["recall"].value) == (8, 0)
    assert [(each.name, each.n_texts) for each in result.editing.by_degree] == [("grammar", 8)]
    assert any("8 machine texts are left out" in warning for warning in run.summary.warnings)


def test_letter_case_changes_no_generator_family_or_domain():
    rows = synthetic.signed(30)
    shouted = [
        r | {key: r[key].upper() for key in ("model", "source")} if n % 7 == 0 else r for n, r in enumerate(rows)
    ]
    options = {"task": "attribution", "detectors": FEATURES, "leave_out": "domain", **SPLIT}
    plain, other = (mgt_core.evaluate(each, **options) for each in (rows, shouted))
    assert other.results[0].metrics["macro_f1"] == plain.results[0].metrics["macro_f1"]
    assert other.summary.left_out == plain.summary.left_out
    named = [row | {"Family": "open" if "-7B" in row["model"] or "-8B" in row["model"] else "closed"} for row in rows]
    trained = mgt_core.train(named, task="attribution", detector=f"{FEATURES},by=family", **SPLIT)
    assert trained.summary.training["classes"] == ["human", "closed", "open"]
    with pytest.raises(InputError, match="--unknown can keep nothing from it"):
        mgt_core.evaluate(rows, task="attribution", detectors=trained.path, unknown="Qwen")


def test_a_detector_that_marks_is_never_turned_round_to_flag_what_it_does_not_mark():
    rows = [row | {"text": "Zz. " * (3 - 2 * row["label"]) + row["text"]} for row in synthetic.split_pairs()]
    run = mgt_core.evaluate(rows, detectors="capitals")
    assert [(row.score, row.probability) for row in run.predictions][:2] == [(3, None), (1, None)]


def test_dropping_duplicates_keeps_the_edits_that_changed_little_or_nothing():
    rows = [row | {"kind": "polished"} if row["label"] else row for row in synthetic.edited(3)]
    rows += [rows[1] | {"id": "unchanged", "text": rows[0]["text"]}, rows[0] | {"id": "z", "pair_id": 9}]
    kept = mgt_core.load_data(rows, drop_duplicates=True)
    assert [record.id for record in kept] == [row["id"] for row in rows[:-1]]
