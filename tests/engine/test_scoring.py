"""The way from a verb to a model."""

import inspect
from pathlib import Path

import pytest

import mgt_core
from mgt_core.engine import forward
from tests import synthetic

CORE = Path(mgt_core.__file__).parent


@pytest.mark.parametrize("verb", ["evaluate", "detect", "detect with the ensemble"])
def test_the_logits_lie_at_most_ten_calls_from_a_verb(verb, model, stack, monkeypatch):
    detector, rows = f"likelihood:model={model}", synthetic.split_pairs(10, 3, 3)
    if verb != "detect":
        detector = mgt_core.train(rows, detector=detector if verb == "evaluate" else stack()).path
    ways, summarise = [], forward.summarise

    def traced(*arguments):
        ours = (frame for frame in inspect.stack(0) if Path(frame.filename).is_relative_to(CORE))
        ways.append(["summarise", *(frame.function for frame in ours)])
        return summarise(*arguments)

    monkeypatch.setattr(forward, "summarise", traced)
    if verb == "evaluate":
        mgt_core.evaluate(rows, detectors=detector, no_cache=True)
    else:
        mgt_core.detect(synthetic.text(99), detectors=detector, no_cache=True)
    assert 0 < len(longest := max(ways, key=len)) <= 10, longest


def test_detectors_share_a_pass_although_one_normalises_whitespace(model, passes):
    rows = synthetic.split_pairs(10, 3, 3)
    folder = mgt_core.train(rows, detector=f"entropy:model={model}", normalise_whitespace=True).path
    passes.clear()
    texts = [synthetic.text(98), synthetic.text(99).replace(". ", ".  ")]
    mgt_core.detect(texts, detectors=[folder, f"likelihood:model={model}"], no_cache=True)
    assert sorted(text for _, text in passes) == sorted([*texts, synthetic.text(99)])
