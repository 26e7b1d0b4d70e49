"""GPTZero's contract, against a stand-in on this computer."""

import json
from collections import Counter
from contextlib import ExitStack

import pytest

import mgt_core
from mgt_core.contracts import InputError, registry
from mgt_core.models.runtime import typed_keys
from tests import synthetic
from tests.servers import retry_at_once, serving

KEY, TEXTS = "0123-a-made-up-key-4567", [synthetic.text(n, n % 2) for n in range(3)]


def document(**fields):
    return 200, {"version": "2024-11-04-base", "scanId": "1", "documents": [fields]}, {}


@pytest.fixture
def stand(monkeypatch):
    """Serve `answer(text, how often it was sent)`, and return the spec and the requests."""
    monkeypatch.setenv("GPTZERO_API_KEY", KEY)
    retry_at_once(monkeypatch)
    with ExitStack() as stack:

        def start(answer):
            requests, times = [], Counter()

            def handle(request):
                requests.append((request.command, request.path, request.headers["x-api-key"], json.loads(request.body)))
                times[text := json.loads(request.body)["document"]] += 1
                return answer(text, times[text])

            return f"gptzero:url={stack.enter_context(serving(handle))}", requests

        yield start


def test_the_request_the_score_and_the_cache(stand, monitor):
    spec, requests = stand(lambda text, times: document(completely_generated_prob=0.9, class_probabilities={"ai": 0.1}))
    [found] = mgt_core.detect(TEXTS[0], detectors=spec, monitor=monitor)
    assert requests == [("POST", "/v2/predict/text", KEY, {"document": TEXTS[0]})]
    assert (found.score, found.probability, found.note) == (
        0.1,
        None,
        "class_probabilities.ai, version 2024-11-04-base",
    )
    assert "sends the texts to http://127.0.0.1" in monitor.warnings[0]
    assert mgt_core.detect(TEXTS[0], detectors=spec, seed=5)[0].score == 0.1
    assert len(requests) == 1
    [long] = mgt_core.detect("word " * 60_000, detectors=f"{spec},api_version=2024-11-04-base")
    assert (long.share_read, len(requests[1][3].pop("document"))) == (0.5, 150_000)
    assert requests[1][3] == dict.fromkeys(("modelVersion", "version"), "2024-11-04-base")


def test_a_version_that_the_service_ignores_ends_the_run_and_is_not_kept(stand):
    spec, requests = stand(lambda text, times: document(completely_generated_prob=0.9))
    for sent in (1, 2):
        with pytest.raises(InputError, match="another version than v9"):
            mgt_core.detect(TEXTS[0], detectors=f"{spec},api_version=v9")
        assert len(requests) == sent


@pytest.mark.parametrize("fault", [(429, {}, {"Retry-After": "0.01"}), (500, {}, {}), (503, b"<html>", {}), None])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_a_refusal_that_is_not_kept(fault, stand):
    spec, requests = stand(
        lambda text, n: document(class_probabilities={"ai": 0}) if n > 2 + 2 * TEXTS.index(text) else fault
    )
    passing, lasting = mgt_core.detect(TEXTS[:2], detectors=spec)
    assert (passing.score, passing.note.split(",")[0]) == (0, "class_probabilities.ai")
    assert (lasting.score, lasting.refused.endswith("4 times"), len(requests)) == (None, True, 3 + 4)
    assert [each.score for each in mgt_core.detect(TEXTS[:2], detectors=spec)] == [0, 0]
    assert len(requests) == 8


@pytest.mark.parametrize(
    "answer",
    [
        (400, {"error": "too short"}, {}),
        (302, {}, {"Location": "/elsewhere"}),
        (200, b"not JSON", {}),
        (200, {"documents": []}, {}),
        document(),
        *(document(completely_generated_prob=value) for value in (-1, 2, "0.5", True, float("nan"))),
    ],
)
def test_any_other_failure_is_a_refusal_at_once(answer, stand):
    spec, requests = stand(lambda text, times: answer)
    [found] = mgt_core.detect(TEXTS[0], detectors=spec)
    assert (found.score, "GPTZero" in found.refused, len(requests)) == (None, True, 1)


def test_a_dead_service_is_soon_left_alone(stand):
    spec, requests = stand(lambda text, times: (500, {}, {}))
    assert all(item.refused for item in mgt_core.score(synthetic.pairs(30), detectors=spec))
    assert len(requests) <= 4 * 12


def test_the_key_reaches_no_log_and_no_file(stand, monitor, events, home, monkeypatch):
    def answer(text, times):
        good = {"version": KEY, "documents": [{"completely_generated_prob": len(text) / 1000}]}
        return (200, good, {}) if times > 1 else (500, {"error": KEY}, {})

    mgt_core.evaluate(synthetic.split_pairs(3, 2, 2), detectors=stand(answer)[0], monitor=monitor)
    spec, requests = stand(lambda text, times: (401, {"error": f"{KEY} is wrong"}, {}))
    with pytest.raises(InputError, match=r"\[key\] is wrong. Check GPTZERO_API_KEY"):
        mgt_core.evaluate(synthetic.split_pairs(), detectors=spec, monitor=monitor)
    assert KEY not in str(events)
    assert not [file for file in home.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
    monkeypatch.delenv("GPTZERO_API_KEY")
    with pytest.raises(InputError, match="needs a key"):
        mgt_core.detect(TEXTS[0], detectors=spec)
    with typed_keys({"GPTZERO_API_KEY": "typed"}), pytest.raises(InputError, match="status 401"):
        mgt_core.detect(TEXTS[0], detectors=spec)
    assert requests[-1][2] == "typed"


def test_neither_a_group_nor_a_stranger_s_folder_sends_text_away(stand, tmp_path):
    assert not registry.find("detectors", "gptzero").groups
    spec, requests = stand(lambda text, times: document(completely_generated_prob=len(text) / 1000))
    folder = mgt_core.train(synthetic.split_pairs(5, 2, 0), detector=spec, out=tmp_path / "theirs").path
    requests.clear()
    with pytest.raises(InputError, match="would send your texts"):
        mgt_core.detect("new " * 60, detectors=folder)
    assert not requests
