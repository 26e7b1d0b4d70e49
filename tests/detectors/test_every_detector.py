"""One suite for every registered detector, so that a new file is tested on arrival."""

import pytest

import mgt_core
from mgt_core.contracts import Detector, registry
from mgt_core.contracts.specs import format_spec
from tests import synthetic

TEXTS = [synthetic.text(n, n % 2, sentences=9 + 3 * n) for n in range(5)]
ODD = ["🙂 " * 60, "字文句子。" * 160, "<|endoftext|> " * 60, "word " * 3000, "a", "...", "\x00 \x1b x"]


@pytest.fixture(params=list(registry.available("detectors")))
def spec(request, model, sibling, encoder, data):
    plugin = registry.find("detectors", request.param)
    if not issubclass(plugin, Detector):
        return str(mgt_core.train(data, detector=f"{plugin.name}:model={encoder},epochs=1").path)
    return format_spec(plugin.name, dict(zip(plugin().models(), (model, sibling), strict=False)))


def raws(texts, spec, **options):
    return [answer.raw for answer in mgt_core.detect(texts, detectors=spec, no_cache=True, **options)]


def test_a_score_depends_on_neither_order_nor_batch(spec):
    together = raws(TEXTS, spec, batch_size=5)
    assert len(set(together)) >= len(TEXTS) - 1
    assert raws(TEXTS[::-1], spec, batch_size=5) == together[::-1]
    for text, raw in zip(TEXTS, together, strict=True):
        assert raws([text], spec)[0] == pytest.approx(raw, rel=1e-3, abs=1e-4)


def test_odd_texts_get_a_number_or_a_reason(spec):
    answers = mgt_core.detect([*ODD, "", "\ud800"], detectors=spec, min_words=0)
    assert all((answer.raw is None) != (answer.refused is None) for answer in answers)
    assert not any(answer.refused for answer in answers[1:4])
    assert all(answer.refused for answer in answers[-2:])


def test_length_is_not_counted_by_spaces_alone(spec):
    short, enough, chinese = mgt_core.detect(["word " * 49, "word " * 50, "字文句子" * 200], detectors=spec)
    assert (short.refused, short.score, short.verdict) == ("too short: under 50 words", None, None)
    assert enough.refused is chinese.refused is None


@pytest.mark.parametrize("plugin", [*registry.available("detectors").values(), *registry.available("attacks").values()])
def test_every_plugin_describes_itself(plugin):
    assert all((plugin.description(), plugin.paper, plugin.cost))
    assert all(parameter.help for parameter in plugin.parameters())
