"""The ensemble's mechanisms, on tiny models and synthetic texts."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from mgt_core.detectors.trained import ensemble
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import mgt_core
from mgt_core.contracts import InputError, Progress, TokenRequest, register
from mgt_core.contracts.specs import parse
from mgt_core.data.splits import balanced
from tests import synthetic

TEXT = synthetic.text(99, sentences=20)


@pytest.fixture(scope="module")
def folder(stack, tmp_path_factory):
    return mgt_core.train(synthetic.split_pairs(), detector=stack(), out=tmp_path_factory.mktemp("stack")).path


def scores(texts, folder, **options):
    return [each.score for each in mgt_core.detect(texts, detectors=folder, **options)]


def test_it_combines_members_of_which_neither_is_enough():
    noise = np.random.default_rng(0).normal(0, 2, 400)
    register("noisy")(lambda texts: [noise[n := int(text.split()[0])] + n % 2 for text in texts])
    register("noise")(lambda texts: [noise[int(text.split()[0])] + int(text.split()[0]) % 7 / 50 for text in texts])
    rows = [{"text": f"{n} {synthetic.text(n)}", "label": n % 2} for n in range(400)]
    specs = ["noisy", "noise", "ensemble:members=[noisy,noise],phrases=false"]
    *alone, together = (
        r.metrics["auroc"].value for r in mgt_core.evaluate(rows, detectors=specs, split="6:1:3").results
    )
    assert max(alone) < 0.75 < 0.9 < together


def test_phrases_alone_learn_word_order_and_the_folder_holds_no_word():
    trained = mgt_core.train(synthetic.split_pairs(), detector="ensemble:members=[]")
    assert trained.summary.results[-1].metrics["auroc"].value > 0.99
    assert not any(b"farmer" in file.read_bytes() for file in trained.path.rglob("*.*"))


def test_phrases_earn_no_trust_from_what_holds_in_one_domain_only():
    labels, domains = np.arange(300) % 2 == 1, np.arange(300) // 2 % 3
    phrases = ensemble.count_phrases([f"topic{domain}{label}" for domain, label in zip(domains, labels, strict=True)])
    known = ensemble.Examples(labels, 0 * domains, 0 * domains, np.arange(300), np.zeros((300, 0)), phrases)
    weak = np.random.default_rng(0).normal(labels, 1)[:, None]
    for own, trusted in ((0 * domains, True), (domains, False)):
        margins = ensemble.fit_stack(replace(known, domains=own, features=weak)).margins(weak, phrases)
        assert (roc_auc_score(labels, margins) > 0.99) == trusted


def test_no_domain_class_or_generator_outweighs_another():
    rows = [(0, 0, 0)] * 9 + [(0, 1, 1)] * 2 + [(0, 1, 2)] * 5 + [(1, 0, 0)] + [(1, 1, 1)] * 3
    domains, labels, generators = np.array(rows).T
    weights = ensemble.Examples(labels == 1, domains, generators, domains, np.zeros((20, 0)), None).weights()
    assert [sum(w for w, row in zip(weights, rows, strict=True) if row == kind) for kind in sorted({*rows})] == (
        pytest.approx([5, 2.5, 2.5, 5, 5])
    )


def test_the_stack_is_scikit_learn_s_machine_and_flags_both_sides_of_the_humans():
    rng, labels, none = np.random.default_rng(0), np.arange(200) % 2 == 1, np.zeros(200, int)
    features = rng.uniform(-1, 1, (200, 2)) * [1, 100] + (labels * np.resize([3, 3, 3, -2], 200))[:, None] * [1, 0]
    examples = ensemble.Examples(labels, none, none, np.arange(200), features, None)
    standard = (features - features.mean(0)) / features.std(0)
    expected = SVC(gamma=0.25).fit(standard, labels).decision_function(standard)
    assert ensemble.fit_stack(examples).margins(features, None) == pytest.approx(expected)
    assert roc_auc_score(labels, expected) > 0.99
    lift = ensemble.fit_stack(replace(examples, scalars=(0,))).margins(features, None) - expected
    humans = features[~labels, 0]
    assert lift == pytest.approx(0.3 * np.maximum(features[:, 0] - humans.mean(), 0) / humans.std(), abs=1e-9)
    phrases = ensemble.count_phrases(
        [f"{n % 7} {('plain', 'ornate')[label]}" for n, label in enumerate(labels.tolist())]
    )
    worded = ensemble.fit_stack(replace(examples, phrases=phrases))
    assert worded.slopes[-1] > 0 == worded.slopes[:-1].max()


def test_the_token_profile_holds_fast_detectgpt_and_what_the_performer_adds(model, sibling, engine):
    [(_, profile)] = parse("detectors", f"token-profile:observer={sibling},performer={sibling}")
    [same] = profile.score([TEXT], engine)
    assert same.raw[0] == same.raw[1] != 0
    assert same.raw[-4:] == pytest.approx([0] * 4)
    [(_, pair)] = parse("detectors", f"token-profile:observer={sibling},performer={model}")
    ordered, scrambled = (
        dict(zip(pair.features, s.raw, strict=True)) for s in pair.score([TEXT, synthetic.text(1, 0)], engine)
    )
    assert ordered["gain in log-probability"] > 0 > scrambled["gain in log-probability"]
    [base] = engine.token_stats(TokenRequest(sibling), [TEXT])
    [(_, fast)] = parse("detectors", f"fast-detectgpt:model={sibling}")
    assert ordered["curvature"] * len(base.rank) ** 0.5 == pytest.approx(fast.score([TEXT], engine)[0].raw)


def test_members_score_only_a_balanced_sample_and_each_model_reads_a_passage_once(stack, passes):
    rows = [row | {"source": "ab"[n % 4 // 2]} for n, row in enumerate(synthetic.split_pairs(test=0))]
    trained = mgt_core.train(rows, detector=stack(sample=3))
    assert trained.summary.training == {"passages": 40, "passages that the members scored": 12}
    assert len(passes) == len(set(passes)) == 2 * (12 + 10)
    records = synthetic.records(rows)
    assert {r.id for r in balanced(records, 3)} < {r.id for r in balanced(records[::-1], 5)}


def test_layout_and_disguises_do_not_move_its_score(folder):
    forms = [TEXT, TEXT.replace(". ", ".\n\n- "), "\u200b".join(TEXT), TEXT.replace("a", "а"), f"**{TEXT}**  \n"]
    assert len(set(scores(forms, folder))) == 1


def test_a_thesis_is_read_whole_with_progress_and_once_however_it_is_explained(folder, passes, monitor, events):
    thesis = " ".join(synthetic.text(n, n >= 30, sentences=12) for n in range(60))
    [found] = mgt_core.detect(thesis, detectors=folder, explain=True, no_cache=True, monitor=monitor)
    assert (" ".join(part.text for part in found.passages), found.share_read) == (thesis, 1)
    assert len(passes) == len(set(passes)) == 2 * (len(found.passages) + 1) == 46  # the one more is its opening
    assert [part.flagged for part in found.passages] == [False] * 11 + [True] * 11
    sizes = [len(part.text) for part in found.passages]
    assert found.score == pytest.approx(np.average([part.score for part in found.passages], weights=sizes))
    assert len([event for event in events if isinstance(event, Progress) and event.task == "Reading passages"]) > 4
    assert "opening of that length is not flagged" in found.undecided


def test_a_member_with_weights_is_trained_on_other_texts_and_moves_with_the_folder(small, stack, tmp_path):
    trained = mgt_core.train(synthetic.split_pairs(30), detector=stack(members=[small("finetuned")]))
    assert trained.summary.training["passages"] == 20
    before = scores(TEXT, trained.path)
    assert scores(TEXT, shutil.move(trained.path, tmp_path / "moved")) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("members=[scores]", "leave it out"),
        ("members=[ensemble]", "leave it out"),
        ("members=[],phrases=no", "nothing"),
    ],
)
def test_members_that_cannot_serve_are_an_error(settings, message):
    with pytest.raises(InputError, match=message):
        mgt_core.train(synthetic.split_pairs(), detector=f"ensemble:{settings}")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "mgt-ensemble/2"}, "upgrade"),
        ({"sha256": "0"}, "has changed"),
        ({"members": None}, "Cannot read"),
        ({"members": [{"name": "gptzero", "version": 1, "parameters": {"url": "http://127.0.0.1:9"}}]}, "would send"),
    ],
)
def test_a_changed_folder_is_refused(change, message, folder, tmp_path):
    file = shutil.copytree(folder, tmp_path / "copy") / "weights/members.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=message):
        scores(TEXT, tmp_path / "copy")
