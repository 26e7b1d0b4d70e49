"""One suite for every registered detector, so that a new file is tested on arrival."""

import functools

import numpy as np
import pytest
from mgt_core.detectors.external import Classifier

import mgt_core
from mgt_core.contracts import digests, registry
from mgt_core.contracts.specs import format_spec
from tests import synthetic

TEXTS = [synthetic.text(n, n % 2, sentences=12 + 3 * n) for n in range(4)]
HUGE = synthetic.text(0, sentences=250)
SPACED = [HUGE, "🙂 " * 70, "Слово за словом. " * 24, "<|endoftext|> <extra_id_0> The river. " * 20]
UNSPACED = ["字文句子。" * 60, "a", "...", "\x00 \x1b x"]
# Fewer and shorter variants than the defaults, for speed.
SMALL = {"perturbations": 3, "copies": 3, "generations": 3, "new_tokens": 20}
# They read no text, ask a service, or are `classifier` with other defaults, and have tests of their own.
ELSEWHERE = {"scores", "gptzero"} | {
    name for name, plugin in registry.available("detectors").items() if Classifier in plugin.__mro__[1:]
}
FITTED_ON = {"adadetectgpt": "model", "repreguard": "deep"}
CACHE_OFF = {"no_cache": True, "min_words": 0, "any_text": True}


@pytest.fixture(params=[name for name in registry.available("detectors") if name not in ELSEWHERE])
def plugin(request):
    return registry.find("detectors", request.param)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Each method is trained once."""
    rows = [
        row | {"model": "ab"[n // 2 % 2] if row["label"] else None} for n, row in enumerate(synthetic.split_pairs())
    ]
    return functools.cache(lambda spec: str(mgt_core.train(rows, detector=spec, out=tmp_path_factory.mktemp("d")).path))


@pytest.fixture
def spec(plugin, request, trained, monkeypatch):
    monkeypatch.setattr("mgt_core.engine.generate.local.reply_tokens", lambda tokens: 8)  # the tiny model never stops
    monkeypatch.setenv("MGT_WATERMARK_KEY", "a key for tests")
    if plugin.name == "ensemble":
        return trained(request.getfixturevalue("stack")())
    if "members" in plugin.model_fields:
        member = format_spec("likelihood", {"model": request.getfixturevalue("model")})
        return trained(format_spec(plugin.name, {"members": [member]}))
    if plugin.name == "ngrams":
        return trained(plugin.name)
    if plugin.name in FITTED_ON:
        return trained(format_spec(plugin.name, {"model": request.getfixturevalue(FITTED_ON[plugin.name])}))
    if plugin.has_weights:
        return trained(request.getfixturevalue("small")(plugin.name))
    if plugin.name == "classifier":
        return format_spec(plugin.name, {"model": request.getfixturevalue("head"), "machine": 1})
    stand_ins = {"observer": "model", "performer": "sibling", "base": "sibling"}
    models = {name: request.getfixturevalue(stand_ins.get(name, name)) for name in plugin().models()}
    return format_spec(plugin.name, models | {key: size for key, size in SMALL.items() if key in plugin.model_fields})


def is_encoder(plugin):
    """Whether it cuts a long text, and lets texts share a batch."""
    return plugin.name in ("classifier", "attribution-encoder", "repreguard", "imbd", "ddl") or (
        "trained" in plugin.groups and "spans" not in plugin.outputs
    )


def raws(texts, spec, **options):
    return [answer.raw for answer in mgt_core.detect(texts, detectors=spec, **CACHE_OFF | options)]


def test_a_score_depends_on_the_seed_and_the_text_alone(plugin, spec):
    together = raws(TEXTS, spec, batch_size=4)
    assert None not in together
    assert len(set(together)) >= len(TEXTS) - 1
    assert raws(TEXTS[::-1], spec, batch_size=4) == together[::-1]
    alone = [raws([text], spec, batch_size=1)[0] for text in TEXTS]
    assert alone == (pytest.approx(together, abs=1e-4) if is_encoder(plugin) else together)
    is_random = plugin.slow or plugin.name == "lastde-pp"
    assert (raws(TEXTS, spec, batch_size=4, seed=1) != together) == is_random


def test_a_padded_batch_as_on_a_gpu_differs_only_by_rounding(plugin, spec, request):
    alone = raws(TEXTS, spec)
    request.getfixturevalue("mixed")
    # Rounding can move one of Lastde's cosines into the next bin.
    tolerance = {"rel": 0.1, "abs": 0.1} if "lastde" in plugin.name else {"rel": 1e-3, "abs": 1e-4}
    assert raws(TEXTS, spec, batch_size=16) == [pytest.approx(raw, **tolerance) for raw in alone]


def test_odd_texts_are_scored_or_refused_and_disturb_no_other(plugin, spec):
    *answers, ordinary = mgt_core.detect([*SPACED, *UNSPACED, "", "\ud800", TEXTS[0]], detectors=spec, **CACHE_OFF)
    assert ordinary.raw == pytest.approx(raws(TEXTS[:1], spec)[0], abs=1e-4)
    # An odd text's raw value has the shape that the method declares, like that of any other text.
    features = getattr(plugin, "features", ())
    assert {np.shape(answer.raw) for answer in answers if not answer.refused} == {(len(features),) if features else ()}
    assert [answer.refused for answer in (answers[0], *answers[2 : len(SPACED)])] == [None] * 3
    assert (answers[0].share_read < 1) == is_encoder(plugin)
    assert all(answer.refused for answer in answers[-2:])


def test_the_end_of_a_long_text_counts_unless_it_is_cut(plugin, spec, monkeypatch):
    # Seeds come from the text, and would make the two scores differ by themselves.
    real = digests.digest
    monkeypatch.setattr(digests, "digest", lambda *parts: real(*(part for part in parts if len(str(part)) < 50)))
    opening = synthetic.text(0, int(plugin.name != "windows"), 60)  # that one scores a text by its highest sentence
    texts = [f"{opening} {synthetic.text(1, label)}" for label in (0, 1)]
    limits = () if "spans" in plugin.outputs or plugin.has_weights else ("max_words", "max_tokens")
    limit = next((name for name in limits if name in plugin.model_fields), None)
    if is_encoder(plugin):
        one, other = raws([f"{HUGE} {synthetic.text(1, label)}" for label in (0, 1)], spec)
        assert one == pytest.approx(other, abs=1e-5)
        return
    assert len(set(raws(texts, spec))) == 2
    if limit:
        one, other = mgt_core.detect(texts, detectors=f"{spec},{limit}=105", no_cache=True)
        assert 0.1 < one.share_read <= 0.25
        assert one.raw == other.raw


def test_length_is_not_counted_by_spaces_alone(plugin, spec):
    short, *others = mgt_core.detect(["word " * 49, "word " * 50, "字文句子" * 25], detectors=spec, any_text=True)
    assert (short.refused, short.score, short.verdict) == ("too short: under 50 words", None, None)
    assert all(each.refused is None or (plugin.slow and "between spaces" in each.refused) for each in others)


def test_a_repeat_comes_from_the_cache(spec, no_models):
    first = raws(TEXTS[:2], spec, no_cache=False)
    no_models()
    assert raws(TEXTS[:2], spec, no_cache=False) == first


@pytest.mark.parametrize("method", [*registry.available("detectors").values(), *registry.available("attacks").values()])
def test_every_plugin_describes_itself(method):
    assert all((method.description(), method.paper, method.cost))
    assert all(parameter.help for parameter in method.parameters())
