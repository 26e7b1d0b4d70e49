"""Real models against the scores that the methods' authors' own code gave."""

import json

import numpy as np
import pytest

import mgt_core

pytestmark = pytest.mark.weights

NEO = "EleutherAI/gpt-neo-125m@21def0189f5705e2521767faed922f1f15e7d7db"
GPT2 = "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e"
SMOL = "HuggingFaceTB/SmolLM2-135M@93efa2f097d58c2a74874c7e644dbc9b0cee75a2"
SMOL_INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
RELATIVE = {"rel": 1e-3}
# The reference's key, then our spec, the sign of a machine-like score, and the tolerance.
KEYS = {
    "likelihood": (f"likelihood:model={NEO}", 1, RELATIVE),
    "rank": (f"rank:model={NEO}", 1, RELATIVE),
    "logrank": (f"log-rank:model={NEO}", 1, RELATIVE),
    "entropy": (f"entropy:model={NEO}", -1, RELATIVE),
    "lrr": (f"lrr:model={NEO}", 1, RELATIVE),
    "gltr": (f"gltr:model={NEO}", None, {"abs": 1 / 290}),  # one token of the longest text
    "fast_detectgpt": (f"fast-detectgpt:model={NEO}", 1, {"abs": 5e-3}),
    "fast_detectgpt_ref_gpt2": (f"fast-detectgpt:model={NEO},reference={GPT2}", 1, {"abs": 5e-3}),
    "binoculars": (f"binoculars:observer={SMOL},performer={SMOL_INSTRUCT}", -1, {"abs": 5e-4}),
    "dna_detectllm": (f"dna-detectllm:observer={SMOL},performer={SMOL_INSTRUCT}", -1, {"abs": 5e-4}),
    "llm_deviation": (f"llm-deviation:model={NEO}", -1, RELATIVE),
    "mfd": (f"mfd:model={NEO}", None, RELATIVE),
    "s5": (f"s5:model={NEO}", None, RELATIVE),
    "lastde": (f"lastde:model={NEO}", 1, {"rel": 0.06}),
}


@pytest.fixture
def rows(shared):
    return [json.loads(line) for line in (shared / "reference/scores.jsonl").read_bytes().splitlines()]


def score(rows, specs, **options):
    texts = [{"id": row["id"], "text": row["text"]} for row in rows]
    found = mgt_core.score(texts, detectors=specs, min_words=0, no_cache=True, **options)
    return {(item.id, item.detector): item for item in found}


@pytest.mark.parametrize("padded", [False, True])
def test_scores_match_the_authors_code(rows, request, padded):
    if padded:
        request.getfixturevalue("mixed")
    found = score(rows, [spec for spec, _, _ in KEYS.values()], batch_size=8)
    assert len(rows) == 16
    assert rows[0]["scores"].keys() == {*KEYS, "lastde_pp_mean", "lastde_pp_std"}
    gaps = [abs(found[row["id"], KEYS["lastde"][0]].raw / row["scores"]["lastde"] - 1) for row in rows]
    assert np.median(gaps) < 0.01
    for row in rows:
        for key, (spec, sign, tolerance) in KEYS.items():
            item = found[row["id"], spec]
            assert item.raw == pytest.approx(row["scores"][key], **tolerance), (row["id"], key)
            assert item.score == (sign and sign * item.raw)


def test_lastde_pp_matches_the_authors_code_within_sampling_error(rows):
    spec = f"lastde-pp:model={NEO}"
    ours = np.array([[item.raw for item in score(rows, spec, seed=seed).values()] for seed in range(5)])
    means, spreads = (np.array([row["scores"][f"lastde_pp_{key}"] for row in rows]) for key in ("mean", "std"))
    assert (np.abs(ours.mean(0) - means) < 0.35 + 0.1 * np.abs(means)).all()
    # Five seeds tell little of one text's spread, so the texts are pooled: by logarithms, or the widest would decide.
    assert 2 / 3 < np.exp(np.log(ours.std(0, ddof=1) / spreads).mean()) < 3 / 2
