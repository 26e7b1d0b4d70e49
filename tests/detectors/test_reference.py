"""Real models against the scores that the methods' authors' own code gave."""

import json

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
}


@pytest.mark.parametrize("batch_size", [1, 8])
def test_scores_match_the_authors_code(shared, batch_size):
    file = shared / "reference/scores.jsonl"
    specs = [spec for spec, _, _ in KEYS.values()]
    scores = mgt_core.score(file, detectors=specs, min_words=0, batch_size=batch_size, no_cache=True)
    found = {(item.id, item.detector): item for item in scores}
    rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    assert len(rows) == 16
    for row in rows:
        for key, (spec, sign, tolerance) in KEYS.items():
            item = found[row["id"], spec]
            assert item.raw == pytest.approx(row["scores"][key], **tolerance), (row["id"], key)
            assert item.score == (sign and sign * item.raw)
