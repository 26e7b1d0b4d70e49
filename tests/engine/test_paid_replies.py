"""A reply is paid for once, whatever run asks for it."""

import importlib.metadata
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import mgt_core
from mgt_core.contracts import InputError, Prompt, Written
from mgt_core.engine import cache
from mgt_core.engine.engine import LocalEngine
from mgt_core.models import devices
from mgt_core.store.builds import BuildSummary
from mgt_core.store.cache import Cache
from mgt_core.store.files import VISITOR_LIMITS, VisitorLimits
from mgt_core.workflows.cache import cache_contents, clear_cache
from tests import synthetic
from tests.servers import retry_at_once, serving
from tests.store.earlier import store_raw

ROWS = synthetic.pairs(10, sentences=12)
TEXT = ROWS[1]["text"]
DECLINED = 200, {"choices": [{"message": {"content": None, "refusal": "No."}}]}, {}


def answered(body):
    """As both a generator and GPTZero would."""
    choice = {"message": {"content": synthetic.text(body.get("seed"), sentences=14)}}
    return 200, {"choices": [choice], "documents": [{"completely_generated_prob": 0.25}]}, {}


@pytest.fixture
def stand(monkeypatch):
    """`paid` has the requests that got status 200."""

    def answer(request):
        found = stand.answer(json.loads(request.body))
        if found[0] == 200:
            stand.paid.append(request.body)
        return found

    retry_at_once(monkeypatch)
    monkeypatch.setenv("GPTZERO_API_KEY", "made-up")
    monkeypatch.delenv("MGT_API_KEY", raising=False)
    with serving(answer) as address:
        yield (stand := SimpleNamespace(paid=[], answer=answered, address=address, name=f"openai:any@{address}/v1"))


def build(stand, **options):
    return [record.text for record in mgt_core.build(ROWS[:4], generator=stand.name, **options).dataset]


def attack(stand, **options):
    return mgt_core.attack(ROWS[:2], attacks=f'paraphrase-llm:model="{stand.name}"', **options).attacked[0].text


def raw(spec):
    def ask(stand, **options):
        return mgt_core.detect(TEXT, detectors=spec.format(**vars(stand)), **options)[0].raw

    return ask


ASKERS = {
    "build": build,
    "attack": attack,
    "raidar": raw("raidar:rewriter={name}"),
    "dna-gpt": raw("dna-gpt:model={name},mode=black-box,generations=2"),
    "gptzero": raw("gptzero:url={address}"),
}
every_asker = pytest.mark.parametrize("ask", ASKERS.values(), ids=ASKERS)


@pytest.mark.parametrize("named", [False, True])
def test_a_failed_build_and_then_other_limits_and_folders_pay_for_each_request_once(stand, tmp_path, named):
    def run(limit, folder):
        out = tmp_path / folder if named else None
        return mgt_core.build(ROWS, generator=stand.name, limit=limit, concurrency=1, out=out)

    stand.answer = lambda body: answered(body) if len(stand.paid) < 5 else (401, {}, {})
    with pytest.raises(InputError, match="it resumes"):
        run(10, "failed")
    stand.answer = answered
    first, again = run(8, "first"), run(8, "again")
    assert first.summary.pairs == len(stand.paid) == 8
    assert again.dataset.records == first.dataset.records
    assert len((again.path / "replies.log").read_text().splitlines()) == 1 + 8
    assert run(10, "more").summary.pairs == len(stand.paid) == 10


@every_asker
def test_nothing_about_this_computer_or_its_score_cache_makes_a_run_pay_again(stand, ask, monkeypatch):
    monkeypatch.setenv("MGT_CACHE_GB", "0")
    expected, paid = ask(stand), len(stand.paid)
    assert expected is not None
    version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "99" if name == "numpy" else version(name))
    monkeypatch.setattr("mgt_core.engine.engine.library_digest", lambda: "after an upgrade")
    monkeypatch.setattr(cache, "VERSION", cache.VERSION + 1)
    monkeypatch.setattr(devices, "device_name", lambda name: "a GPU")
    clear_cache()
    assert ask(stand, dtype="bfloat16", trust_remote_code=True, batch_size=3, min_words=40) == expected
    assert len(stand.paid) == cache_contents()["replies"]["entries"] == paid > 0


@every_asker
def test_without_the_cache_nothing_is_read_or_left_behind(stand, ask, home):
    ask(stand, no_cache=True)
    assert not list(home.rglob("*.sqlite3"))
    once = len(stand.paid)
    ask(stand)
    ask(stand, no_cache=True)
    assert len(stand.paid) == 3 * once


@every_asker
@pytest.mark.parametrize(
    "fault",
    [
        (503, {}, {}),
        (400, {"error": "The maximum context length is 10."}, {}),
        (200, {"choices": [{"message": {"content": "Half a"}, "finish_reason": "error"}]}, {}),
    ],
    ids=["down", "rejected", "broke off"],
)
def test_a_failure_is_never_kept_as_an_answer(stand, ask, fault):
    expected, once = ask(stand, no_cache=True), len(stand.paid)
    stand.answer = lambda body: fault
    if ask is build:
        with pytest.raises(InputError):
            ask(stand)
    else:
        assert not ask(stand)
    stand.answer, stand.paid = answered, []
    assert (ask(stand), len(stand.paid)) == (expected, once)


@pytest.mark.parametrize("name", ["attack", "raidar", "dna-gpt"])
def test_a_model_that_declines_is_paid_once(stand, name):
    stand.answer = lambda body: DECLINED
    assert not ASKERS[name](stand)
    assert not ASKERS[name](stand)
    assert len(stand.paid) == len(set(stand.paid)) > 0


def test_another_model_or_other_fields_get_replies_of_their_own(stand):
    build(stand)
    build(stand, extra_body={"effort": "low"})
    stand.name = stand.name.replace("any", "other")
    build(stand)
    assert len(set(stand.paid)) == 3 * 2


def test_a_build_s_texts_cannot_be_read_from_the_file_and_no_visitor_gets_another_s(stand, home, tmp_path):
    texts = build(stand)
    stored = (home / "replies.sqlite3").read_bytes()
    assert not any(text[:20].encode() in stored for text in (*texts, ROWS[0]["text"]))
    token = VISITOR_LIMITS.set(VisitorLimits(tmp_path / "visitor", 100, 10**4, 10**6, (stand.name,)))
    try:
        build(stand)
    finally:
        VISITOR_LIMITS.reset(token)
    assert len(stand.paid) == 2 * 2
    assert (home / "replies.sqlite3").read_bytes() == stored


def test_a_damaged_file_of_replies_is_neither_deleted_nor_paid_for_again_unasked(stand, home):
    build(stand)
    (file := home / "replies.sqlite3").write_bytes(damaged := b"damage" + file.read_bytes()[6:])
    with pytest.raises(InputError, match=r"replies\.sqlite3 cannot be used.*move it away"):
        build(stand)
    assert (len(stand.paid), file.read_bytes()) == (2, damaged)


RELEASED = json.loads(Path(__file__).with_name("released-replies.json").read_text())


def test_the_replies_that_the_first_release_cached_are_found_and_outlive_the_cache(monitor, monkeypatch):
    """The entries come from a stand-in. They also pin the keys: with others, users would pay again."""
    monkeypatch.setenv("GPTZERO_API_KEY", "made-up")
    store_raw(Cache(), {name: bytes.fromhex(stored) for name, stored in RELEASED.items()})
    monkeypatch.setattr("mgt_core.engine.client.Client.post", lambda *given: pytest.fail("a request was sent"))
    for _ in range(2):
        prompt = Prompt(text="Rewrite this.", origin="", seed=1)
        assert LocalEngine(monitor).write("openai:any@http://127.0.0.1:1/v1", [prompt]) == [Written("A river.")]
        assert mgt_core.detect(synthetic.text(0), detectors="gptzero:url=http://127.0.0.1:1")[0].raw == 0.25
        clear_cache()


def test_a_build_of_the_first_format_resumes_from_its_own_log(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parents[1] / "store/format-1/build", tmp_path / "build")
    stored, [writer] = mgt_core.load_data(folder).records, BuildSummary.read(folder).models
    monkeypatch.setattr(LocalEngine, "resolve", lambda self, name: writer)
    monkeypatch.setattr("mgt_core.models.hub.announce", lambda *given: None)
    monkeypatch.setattr(
        "mgt_core.engine.generate.local.LocalGenerator.write", lambda *given: pytest.fail("it asked again")
    )
    sources = [row for row in synthetic.pairs(3, sentences=12) if row["label"] == 0]
    assert mgt_core.build(sources, generator="writer", out=folder, overwrite=True).dataset.records == stored
