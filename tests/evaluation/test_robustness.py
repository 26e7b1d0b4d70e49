"""Robustness figures, worked by hand on a detector that reads its score from the text."""

import json
import math
import random

import pandas as pd
import pytest

import mgt_core
from mgt_core.contracts import Refusal, TextAttack, TextDetector, TokenRequest, register
from mgt_core.report.attack_tables import robustness_tables
from mgt_core.report.figures.metrics import heat_map, strength_curves
from mgt_core.store.evaluations import Evaluation
from mgt_core.workflows.data import inspect_data
from tests import synthetic

HIDDEN = "\u200b"


@pytest.fixture
def stated():
    @register("stated")
    class Stated(TextDetector):
        def statistic(self, text):
            if "refuse" in text:
                raise Refusal("asked to")
            return float(text.split()[0]) - 10 * text.count(HIDDEN) + sum(map(str.isupper, text))

    return {"detectors": "stated", "min_words": 0, "split": "none", "threshold": 0}


def machine(n, score, **more):
    return {"id": f"m{n}", "text": f"{score} machine {n}", "label": 1, **more}


def copy(n, text, attack="x", tag=""):
    return {"id": f"{attack}{n}{tag}", "text": f"{text} copy {n}", "label": 1, "attack": attack, "base_id": f"m{n}"}


HUMANS = [{"id": f"h{n}", "text": f"{-1 - n} human", "label": 0} for n in range(4)]
# Of ten machine texts eight are caught. Once attacked, three of those escape and one of the other two is caught.
CLEAN = [machine(n, 1 if n < 8 else -1) for n in range(10)]
AFTER = [f"1 {HIDDEN}", f"1 {HIDDEN}", "-1", "1", "1", "1", "1", "1", "1", "-1"]


def values(result, *keys):
    return [result.metrics[key].value for key in keys]


@pytest.mark.parametrize("order", range(3))
def test_the_worked_case_in_any_row_order(stated, order):
    rows = [*HUMANS, *CLEAN, *(copy(n, text) for n, text in enumerate(AFTER))]
    random.Random(order).shuffle(rows)
    run = mgt_core.evaluate(rows, defend=True, **stated)
    _, attacked, _, defended = run.results
    assert [result.defended for result in run.results] == [False, False, True, True]
    assert values(attacked, "asr", "caught_clean", "caught_attacked", "recall") == [3 / 8, 0.8, 0.6, 0.6]
    assert (attacked.n_caught_clean, attacked.n_newly_caught) == (8, 1)
    assert (attacked.metrics["asr"].low, attacked.metrics["asr"].high) == pytest.approx((0.0852, 0.7551), abs=1e-4)
    assert values(defended, "asr", "caught_defended", "recovery") == [1 / 8, 0.8, 1]
    [row] = next(table for table in robustness_tables(run.summary) if "Recovered" in table.headers).rows
    assert [cell.text for cell in row] == ["stated", "x", "80.0%", "60.0%", "80.0%", "100.0%"]


def test_recovery_is_partial_nothing_or_undefined(stated):
    attacks = {"half": [f"1 {HIDDEN}", "-1", "1"], "none": ["-1", "refuse", "1"], "harmless": ["1", "1", "1"]}
    rows = [copy(n, text, attack=f"{name}-a") for name, texts in attacks.items() for n, text in enumerate(texts)]
    run = mgt_core.evaluate([*HUMANS, *CLEAN, *rows], defend=True, **stated)
    recovered = [result.metrics["recovery"] for result in run.results if result.defended and result.attack]
    assert [metric.value for metric in recovered] == [0.5, 0, None]
    assert "nothing to recover" in recovered[2].reason


def test_one_escaped_variant_is_a_success_and_an_unpaired_copy_is_never_guessed(stated, monitor):
    rows = [copy(0, "1"), copy(0, "-1", tag="b"), copy(1, "1"), copy(1, "2", tag="b"), copy(77, "-1")]
    run = mgt_core.evaluate([*HUMANS, *CLEAN, *rows], monitor=monitor, **stated)
    assert values(run.results[1], "asr", "caught_attacked", "recall") == [0.5, 0.75, 0.6]
    assert (run.results[1].n_caught_clean, run.summary.attacks[0].n_unpaired) == (2, 1)
    assert any("no base_id that names a clean" in warning for warning in monitor.warnings)


def test_raid_s_rows_and_attack_aligned_records_pair_by_their_ids(stated, tmp_path):
    def raid(id, text, attack="none", base=None, model="gpt4"):
        return {
            "id": id,
            "adv_source_id": base or id,
            "source_id": base or id,
            "model": model,
            "attack": attack,
            "generation": text,
        }

    rows = [raid("y", "-1 b2", "synonym", "b"), raid("a", "1 a"), raid("x", "1 a2", "synonym", "a"), raid("b", "-1 b")]
    pd.DataFrame([*rows, raid("h", "-5 h", model="human")]).to_csv(file := tmp_path / "raid.csv", index=False)
    aligned = [
        {"sample": [{"text": text, "attack": "typo"}], "meta": {"base_id": base, "active_attack": "text_typo"}}
        for base, text in (("m9", "-1 nine"), ("m0", "1 zero"))
    ]
    (folder := tmp_path / "aligned").mkdir()
    synthetic.write_jsonl(folder / "attacked.jsonl", aligned)
    synthetic.write_jsonl(folder / "clean.jsonl", [*HUMANS, *CLEAN])
    for source in (file, folder):
        result = mgt_core.evaluate(source, **stated).results[1]
        assert (*values(result, "asr", "caught_clean"), result.n_caught_clean) == (0, 0.5, 1)


def test_unchanged_texts_count_and_failed_ones_are_stored_and_counted_apart(stated, monitor):
    @register("uneven")
    class Uneven(TextAttack):
        def apply(self, text, rng):
            if text.endswith(("0", "1")):
                raise Refusal("it is too hard")
            return "-" + text if text.endswith("2") else text

    stored = mgt_core.attack([*HUMANS, *CLEAN], attacks="uneven", monitor=monitor)
    assert [r.meta["attack"]["status"] for r in stored.attacked[:4]] == ["failed", "failed", "changed", "unchanged"]
    assert mgt_core.load_data(stored.path).records == stored.dataset.records
    assert "failed on 2 of 10 texts, which leave its rates: it is too hard" in monitor.warnings[-1]
    for run in (
        mgt_core.evaluate(stored.path, **stated),
        mgt_core.evaluate([*HUMANS, *CLEAN], attacks="uneven", **stated),
    ):
        [summary], result = run.summary.attacks, run.results[1]
        assert (summary.n_changed, summary.n_unchanged, summary.failure_reasons) == (1, 7, {"it is too hard": 2})
        assert (result.metrics["asr"].value, result.n_caught_clean, result.n_machine, result.n_refused) == (
            1 / 6,
            6,
            8,
            0,
        )
    for options in ({"limit": 6}, {"audit": True}, {"defend": True}, {"drop_duplicates": True}):
        assert not inspect_data(stored.path, **options).skipped


def test_variants_differ_and_humans_are_attacked_only_as_a_control(data, model):
    copies = mgt_core.attack(data, attacks="typo", variants=3).attacked
    assert (len({c.id for c in copies}), len({c.text for c in copies}), {c.label for c in copies}) == (60, 60, {1})
    run = mgt_core.evaluate(data, detectors=f"log-rank:model={model}", attacks="typo:rate=1", attack_humans=True)
    assert [result.attack for result in run.results] == [None, "typo:rate=1", "typo:rate=1 (humans too)"]
    humans = [[p.score for p in run.predictions if p.attack == r.attack and not p.label] for r in run.results]
    assert humans[0] == humans[1] != humans[2]


def test_the_defence_has_its_own_calibration_which_its_folder_keeps(stated, monitor, tmp_path):
    train = [
        {"text": f"{n} {HIDDEN * label} t", "label": label}
        for label in (0, 1)
        for n in range(20 * label, 20 * label + 3)
    ]
    test = [{"text": f"1 h{HIDDEN}", "label": 0}, {"text": "2 h", "label": 0}, {"text": "21 m", "label": 1}]
    options = {"min_words": 0, "defend": True, "monitor": monitor}
    run = mgt_core.evaluate(test, train=train, detectors="stated", **options)
    plain, defended = run.results
    assert (plain.threshold, defended.threshold) == pytest.approx((6, 11), abs=1e-3)
    assert [row.score for row in Evaluation.read(run.path).predictions] == [-9, 2, 21, 1, 2, 21]
    assert run.summary.defences[0].sentence.startswith(
        "Of the clean texts, the defence altered 1 of 2 human, 0 of 1 machine"
    )

    folders = [run.path / result.detector_folder for result in run.results]
    assert [
        answer.score for answer in mgt_core.detect(f"5 {HIDDEN}", detectors=folders, min_words=0, any_text=True)
    ] == [-5, 5]
    again = mgt_core.evaluate(test, detectors=folders, **options)
    assert [(r.defended, round(r.threshold)) for r in again.results] == [(False, 6), (True, 6), (True, 11)]
    assert any("keeps its stored threshold behind the defence" in warning for warning in again.summary.warnings)
    assert mgt_core.train(train, detector="stated", split="none", **options).fit.threshold == defended.threshold

    summary = json.loads((folders[1] / "summary.json").read_text())
    summary["fit"]["defence_version"] = 0
    (folders[1] / "summary.json").write_text(json.dumps(summary))
    [outdated] = mgt_core.detect("5", detectors=folders[1], min_words=0)
    assert "another version of the Unicode defence" in outdated.undecided


def test_a_text_that_the_defence_leaves_alone_is_scored_once(data, model, passes):
    mgt_core.evaluate(data, detectors=f"rank:model={model}", attacks="zero-width", defend=True, no_cache=True)
    assert len(passes) == len(set(passes)) == 40 + 40 + 20


def test_a_disguised_training_text_is_never_a_test_text():
    rows = synthetic.pairs(12)
    folder = mgt_core.train(rows[:16], detector="stylometric", split="none").path
    copies = mgt_core.attack(rows, attacks="homoglyph:rate=1+zero-width").attacked
    alone = [{"id": each.id, "text": each.text, "label": 1} for each in copies]
    assert mgt_core.evaluate(alone, detectors=folder, defend=True).results[0].n_machine == 4
    [result] = mgt_core.evaluate(alone, train=rows[:16], detectors="stylometric").results
    assert (result.n_machine + result.n_refused, result.n_leaked) == (4, 8)


def test_a_figure_sets_a_subset_beside_its_own_clean_rate_and_leaves_refusals_out(stated):
    @register("partial")
    class Partial(TextAttack):
        rate: float = 1

        def apply(self, text, rng):
            if text.startswith("-"):
                raise Refusal("not this one")
            return text

    unpaired = [copy(70, "1", "lost"), copy(71, "refuse", "lost")]
    run = mgt_core.evaluate([*HUMANS, *CLEAN, *unpaired], attacks="partial:rate=[0.1,0.2]", **stated)
    assert [row[0] for row in heat_map(run.results).data[0].text] == ["80%", "100%", *["100% (from 100%)"] * 2]
    assert strength_curves(run).data[0].y == (1, 1, 1)


def test_data_is_defended_into_a_file(tmp_path):
    rows = [{"text": text, "label": 0} for text in (f"w{HIDDEN}\u043erd", "plain", HIDDEN, "café")]
    result = inspect_data(rows, defend=True, out=tmp_path / "out.jsonl")
    assert [record.text for record in mgt_core.load_data(tmp_path / "out.jsonl")] == ["word", "plain", "café"]
    assert result.to_json()["defence"]["changes"] == {"invisible": 2, "look-alike": 1}
    assert [item.reason for item in result.skipped] == ["it has only invisible characters"]


def test_a_destroyed_text_is_no_evasion_above_the_floor(stated, encoder, model, engine):
    texts = [f"1 {synthetic.text(n).lower()}" for n in range(3)]
    clean = [machine(n, 1) | {"text": text} for n, text in enumerate(texts)]
    after = [f"1 {HIDDEN}{texts[0][2:]}", "-1 " + "zq" * 90, texts[2]]
    rows = [*HUMANS, *clean, *(copy(n, "") | {"text": text} for n, text in enumerate(after))]
    assert "--damage similarity" in mgt_core.evaluate(rows, **stated).results[1].metrics["asr_similar"].reason
    models = {"embedder": encoder, "perplexity_model": model, "damage": ["similarity", "perplexity"]}
    run = mgt_core.evaluate(rows, similarity_floor=0.99, **models, **stated)
    assert values(run.results[1], "asr", "asr_similar") == [2 / 3, 1 / 3]
    before, worse = (each.log_prob.mean() for each in engine.token_stats(TokenRequest(model), [texts[1], after[1]]))
    assert run.summary.attacks[0].damage["perplexity_ratio"] == pytest.approx(math.exp(before - worse) ** (1 / 3))
    assert {each.source for each in run.summary.models} == {encoder, model}


def test_sensitivity_sets_each_shift_beside_the_gap(stated):
    rows = [("-3 a", 0), ("-1 B B", 0), ("3 c", 1), ("3 D D D D", 1), ("9 REFUSE", 1)]
    run = mgt_core.evaluate([{"text": text, "label": label} for text, label in rows], sensitivity=True, **stated)
    found = {each.choice: each for each in run.summary.sensitivities}
    lower = found.pop("lower-case")
    assert (lower.human_shift, lower.machine_shift, lower.mean_absolute_shift) == (-1, -2, 1.5)
    assert (lower.n_texts, lower.n_changed, lower.n_newly_refused, lower.n_flipped) == (4, 2, 1, 1)
    assert lower.gap == pytest.approx(25 / 3 + 1)
    assert [(each.n_changed, each.mean_absolute_shift) for each in found.values()] == [(0, 0)] * 3
