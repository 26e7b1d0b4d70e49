"""IRM, DivEye, AdaDetectGPT and RepreGuard, each against a plain and slow form of its formula."""

import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from mgt_core.detectors.trained import adadetectgpt, repreguard
from mgt_core.detectors.trained._pairs import pairs_of
from mgt_core.detectors.zero_shot.surprisal import DivEye
from safetensors.numpy import load_file
from scipy import linalg, stats

import mgt_core
from mgt_core.contracts import InputError, Refusal, TokenRequest, Witness
from tests import synthetic

TEXT = synthetic.text("new", 0)
ROWS = synthetic.split_pairs(12, 5, 6)
TRAIN = [row for row in ROWS if row["split"] == "train"]


def read(folder, text, **options):
    ids = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")["input_ids"][:, :130]
    with torch.no_grad():
        return transformers.AutoModelForCausalLM.from_pretrained(folder)(ids, **options), ids[0, 1:].numpy()


def log_probabilities(folder, text):
    output, following = read(folder, text)
    rows = output.logits[0, :-1].double().log_softmax(1).numpy()
    return rows, rows[np.arange(len(rows)), following]


def raw(spec):
    return mgt_core.detect(TEXT, detectors=spec)[0].raw


def test_irm_is_the_sum_of_the_log_ratios(model, sibling, tiny, tmp_path):
    expected = log_probabilities(model, TEXT)[1].sum() - log_probabilities(sibling, TEXT)[1].sum()
    assert raw(f"irm:model={model},base={sibling}") == pytest.approx(expected, abs=1e-2)
    assert raw(f"irm:model={sibling},base={model}") == pytest.approx(-expected, abs=1e-2)
    assert raw(f"irm:model={model},base={model}") == 0 != round(expected)
    with pytest.raises(InputError, match="different tokenizers"):
        raw(f"irm:model={model},base={tiny.gpt2(tmp_path / 'other', words=tiny.tokenizer(300))}")


def test_diveye_s_features_are_those_of_the_paper(model):
    surprisal = -log_probabilities(model, TEXT)[1]
    first = surprisal[1:] - surprisal[:-1]
    second = first[1:] - first[:-1]
    bins = Counter(min(int(20 * (value - second.min()) / np.ptp(second)), 19) for value in second)
    expected = [
        *(surprisal.mean(), stats.tstd(surprisal, ddof=0), stats.moment(surprisal, 2)),
        *(stats.skew(surprisal), stats.kurtosis(surprisal), first.mean(), stats.tstd(first, ddof=0)),
        *(stats.moment(second, 2), stats.entropy([*bins.values()]), stats.pearsonr(second[:-1], second[1:])[0]),
    ]
    assert raw(f"diveye:model={model}") == pytest.approx(expected, abs=1e-3)


def test_only_diveye_s_last_five_features_depend_on_the_order_and_a_flat_text_is_refused():
    series = -np.random.default_rng(0).exponential(size=60)
    one, other = (DivEye().statistic(SimpleNamespace(log_prob=each)) for each in (series, np.sort(series)))
    assert np.isclose(one, other).tolist() == [True] * 5 + [False] * 5
    for odd in (series[:9], np.full(60, -2.0)):
        with pytest.raises(Refusal):
            DivEye().statistic(SimpleNamespace(log_prob=odd))


def spline(z, first, degree=2):
    """Cox and de Boor's recursion."""
    knots = -44.8576 + 6.4128 * np.arange(10)
    if not degree:
        return ((knots[first] <= z) & (z < knots[first + 1])).astype(float)
    rising = (z - knots[first]) * spline(z, first, degree - 1)
    return (rising + (knots[first + degree + 1] - z) * spline(z, first + 1, degree - 1)) / (6.4128 * degree)


def basis(z):
    z = np.maximum(z, -32)
    return np.stack([np.ones_like(z), *(spline(z, first) for first in range(7))], -1)


def test_adadetectgpt_fits_and_scores_as_the_paper_says(model, sibling):
    spread, gap = np.zeros((8, 8)), np.zeros(8)
    for row in TRAIN:
        values = basis(log_probabilities(model, row["text"])[1])
        spread += np.cov(values.T) / len(values)
        gap += values.mean(0) * (1 if row["label"] else -1)
    eigenvalues, vectors = linalg.eigh(spread)
    beta = vectors @ np.diag(np.maximum(eigenvalues, 1e-12) ** -0.5) @ vectors.T @ gap
    (rows, chosen), weights = log_probabilities(model, TEXT), np.exp(log_probabilities(sibling, TEXT)[0])
    witness = basis(rows) @ beta
    mean = (weights * witness).sum(1)
    expected = ((basis(chosen) @ beta).sum() - mean.sum()) / np.sqrt(((weights * witness**2).sum(1) - mean**2).sum())

    trained = mgt_core.train(ROWS, detector=f"adadetectgpt:model={model},reference={sibling}")
    assert raw(trained.path) == pytest.approx(expected, rel=2e-3)
    assert trained.summary.results[1].metrics["auroc"].value == 1


def test_the_witness_is_the_weighted_splines_down_to_its_floor():
    weights, z = np.random.default_rng(0).normal(size=7), np.linspace(-40, 0, 400)
    witness, kept = adadetectgpt.witness_of(weights), np.maximum(z, -32)
    curve = witness.slope * kept + sum(bend * np.minimum(kept - knot, 0) ** 2 for knot, bend in witness.bends)
    assert np.ptp(curve - basis(z)[:, 1:] @ weights) < 1e-9


def test_a_straight_witness_gives_fast_detectgpt(engine, model):
    expected = raw(f"fast-detectgpt:model={model}")
    for slope in (1, 3.5):
        [score] = adadetectgpt.WitnessDetector(model=model, witness=Witness(slope)).score([TEXT], engine)
        assert score.raw == pytest.approx(expected, abs=1e-4)
    [plain], [bent] = (engine.token_stats(TokenRequest(model, witness=w), [TEXT]) for w in (None, Witness(2)))
    assert bent.log_prob == pytest.approx(2 * plain.log_prob)


def test_repreguard_recovers_a_planted_gap_with_its_sign():
    rng = np.random.default_rng(0)
    planted = linalg.orth(rng.normal(size=(16, 3))).T
    gaps = 3 * planted + rng.normal(size=(200, 3, 16))
    for sign in (1, -1):
        centres, directions = repreguard.fit_directions(sign * gaps, random.Random(0))
        assert (directions * planted).sum(1) == pytest.approx([sign] * 3, abs=0.03)
        assert np.abs(centres).max() < 0.3


def test_repreguard_fits_on_the_ends_of_the_texts_and_scores_all_tokens_but_the_first(deep):
    def states(text):
        return torch.cat(read(deep, text, output_hidden_states=True)[0].hidden_states)[2:].double().numpy()

    def end(text):
        layers = states(text)
        return layers[:, -(layers.shape[1] // 10 - 1) :].mean(1)

    trained = mgt_core.train(ROWS, detector=f"repreguard:model={deep}")
    fitted = load_file(trained.path / "weights/directions.safetensors")
    gaps = np.array(
        [end(machine["text"]) - end(human["text"]) for human, machine in zip(TRAIN[::2], TRAIN[1::2], strict=True)]
    )
    for layer, (centre, direction) in enumerate(zip(fitted["centres"], fitted["directions"], strict=True)):
        # Turning a pair round does not change its outer product.
        scatter = gaps[:, layer].T @ gaps[:, layer] - len(gaps) * np.outer(centre, centre)
        assert abs(linalg.eigh(scatter)[1][:, -1] @ direction) == pytest.approx(1, abs=1e-4)
        assert (gaps[:, layer] @ direction > 0).mean() >= 0.5
    by_token = [
        (state - centre) @ direction
        for layer, centre, direction in zip(states(TEXT), fitted["centres"], fitted["directions"], strict=True)
        for state in layer[1:]
    ]
    assert raw(trained.path) == pytest.approx(np.mean(by_token), abs=1e-5)
    assert (trained.summary.training["training pairs"], trained.summary.training["pairs made at random"]) == (12, 0)


def test_repreguard_refuses_a_model_with_one_layer(model):
    with pytest.raises(InputError, match="two layers or more"):
        mgt_core.train(ROWS, detector=f"repreguard:model={model}")


def test_related_texts_are_paired_first_and_the_rest_at_random():
    rows = [*synthetic.pairs(3), *(row | {"group": None} for row in synthetic.pairs(4, 3)[1:])]
    pairs = pairs_of(synthetic.records(rows), 0)
    assert [pair.is_related for pair in pairs] == [True] * 3 + [False] * 3
    assert all(
        pair.human.group == pair.machine.group and (pair.human.label, pair.machine.label) == (0, 1) for pair in pairs
    )
    assert pairs == pairs_of(synthetic.records(rows[::-1]), 0)


def test_irm_diveye_and_adadetectgpt_add_no_pass_to_a_run_that_uses_their_models(model, sibling, passes):
    old = [f"likelihood:model={model}", f"binoculars:observer={sibling},performer={model}"]
    new = [f"irm:model={model},base={sibling}", f"diveye:model={model}", f"adadetectgpt:model={model}"]
    run = mgt_core.evaluate(ROWS, detectors=old + new)
    assert [result.metrics["auroc"].value is not None for result in run.results] == [True] * 5
    assert set(Counter(passes).values()) == {1}
