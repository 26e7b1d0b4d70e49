"""What hosted providers refuse and how they say so, against a stand-in that answers as their users have reported."""

import json
import re
from types import SimpleNamespace

import pytest

import mgt_core
from mgt_core.contracts import InputError, Message
from mgt_core.engine.client import Client
from mgt_core.engine.generate.server import ServerGenerator
from tests import synthetic
from tests.servers import free_port, retry_at_once, serving
from tests.stand_in import passage

ROWS = synthetic.pairs(4, sentences=12)


def error(message, status=400, **fields):
    return status, {"error": {"message": message, **fields}}, {}


def openai(body):
    if "max_tokens" in body:
        return error("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if body.get("temperature", 1) != 1:
        return error("Unsupported value: 'temperature' does not support that. Only the default (1) is supported.")
    if "top_p" in body:
        return error("Unsupported parameter: 'top_p' is not supported with this model.")
    return body["max_completion_tokens"] < 2000 and error("Could not finish the message because of max_tokens.")


def claude(body):
    return {"temperature", "top_p"} <= body.keys() and error("`temperature` and `top_p` cannot both be specified.")


def newer_claude(body):
    return body.get("temperature", 1) < 1 and error("`temperature` is deprecated for this model.")


def gemini(body):
    if "seed" in body:
        return 400, [error('Invalid JSON payload received. Unknown name "seed": Cannot find field.')[1]], {}
    cut = {"choices": [{"message": {"content": "The quiet"}, "finish_reason": "length"}]}
    usage = {"prompt_tokens": 50, "completion_tokens": 2, "total_tokens": 50 + body["max_tokens"]}
    return body["max_tokens"] < 2000 and (200, cut | {"usage": usage}, {})


@pytest.fixture
def stand(monkeypatch):
    """It answers unless `fault(body)` gives something else. `answered` has the requests that it did answer."""

    def answer(request):
        stand.request, prompt = request, (body := json.loads(request.body))["messages"][0]["content"]
        if fault := stand.fault(body):
            return fault
        stand.answered.append(body)
        text = passage(SimpleNamespace(text=prompt)).swapcase()
        text = synthetic.text(prompt, sentences=14) if prompt.startswith("Continue") else text
        return 200, {"model": "any-2026-01-01", "choices": [{"message": {"content": text}}]}, {}

    retry_at_once(monkeypatch)
    monkeypatch.delenv("MGT_API_KEY", raising=False)
    with serving(answer) as address:
        yield (stand := SimpleNamespace(answered=[], name=f"openai:any@{address}/v1", fault=lambda body: None))


def build(name, **options):
    return mgt_core.build(ROWS, generator=name, **options).summary.pairs


def attack(name, **options):
    return sum(
        bool(r.text) for r in mgt_core.attack(ROWS, attacks=f'paraphrase-llm:model="{name}"', **options).attacked
    )


def scoring(spec):
    def score(name, **options):
        return sum(not item.refused for item in mgt_core.score(ROWS[::2], detectors=spec.format(name), **options))

    return score


USES = {
    "build": build,
    "attack": attack,
    "raidar": scoring("raidar:rewriter={}"),
    "dna-gpt": scoring("dna-gpt:model={},mode=black-box,generations=2"),
}
"""Each says for how many of four texts it had a result."""
every_use = pytest.mark.parametrize("use", USES.values(), ids=USES)


@every_use
@pytest.mark.parametrize("provider", [openai, claude, newer_claude, gemini])
def test_the_defaults_work_with_each_provider(stand, provider, use):
    stand.fault = provider
    assert use(stand.name) == 4


def test_build_sends_and_records_only_the_sampling_settings_that_were_given(stand):
    for given in ({}, {"temperature": 0.8}, {"temperature": 0.8, "top_p": 0.95}):
        made = mgt_core.build(ROWS[:1], generator=stand.name, **given).dataset.records[1].meta["generation"]
        for held in (stand.answered.pop(), made):
            assert {name: held[name] for name in ("temperature", "top_p", "top_k") if name in held} == given
        assert made["served_model"] == "any-2026-01-01"


def test_a_served_build_that_sent_the_former_defaults_resumes_unpaid(stand):
    stand.fault = lambda body: len(stand.answered) == 2 and error("No credit.", 402)
    with pytest.raises(InputError, match="it resumes"):
        build(stand.name, temperature=0.8, top_p=0.95, concurrency=1, no_cache=True)
    stand.fault = lambda body: None
    assert build(stand.name, no_cache=True) == len(stand.answered) == 4


def test_a_default_that_was_refused_is_reported_and_a_chosen_value_is_never_dropped(stand, monitor):
    stand.fault = openai
    attack(stand.name, monitor=monitor)
    assert "any refuses temperature=0.9, so it wrote with its own temperature." in monitor.warnings
    with pytest.raises(InputError, match="Leave temperature at its default"):
        mgt_core.attack(ROWS, attacks=f'paraphrase-llm:model="{stand.name}",temperature=0.5')
    with pytest.raises(InputError, match="Leave temperature at its default"):
        build(stand.name, temperature=0.8)


@every_use
@pytest.mark.parametrize(
    "fault",
    [
        error("Your prompt may be violating our usage policy.", code="invalid_prompt"),
        error("This model requires moderation. Your input was flagged.", 403),
        (200, error("Your input was flagged.", code=403)[1], {}),
        (200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, {}),
        (200, {"choices": []}, {}),
        (200, {"choices": [{"message": {"content": None}, "finish_reason": "stop"}]}, {}),
    ],
)
def test_a_flagged_or_empty_reply_costs_only_its_own_text(stand, use, fault):
    starts = [row["text"][:30] for row in ROWS[:2]]
    stand.fault = lambda body: any(start in body["messages"][0]["content"] for start in starts) and fault
    assert use(stand.name) == 3


def test_a_fault_that_comes_with_status_200_is_retried_or_reported_as_itself(stand):
    faults = [(200, error("Provider returned error", code=502)[1], {})] * 2
    stand.fault = lambda body: faults and faults.pop()
    assert build(stand.name) == 4
    stand.fault = lambda body: (200, error("Insufficient credits", code=402)[1], {})
    with pytest.raises(InputError, match="status 402: Insufficient credits"):
        build(stand.name, seed=1)


def test_an_error_inside_a_list_is_shown(stand):
    stand.fault = lambda body: (400, [error("API key not valid")[1]], {})
    with pytest.raises(InputError, match=r"status 400: API key not valid\."):
        build(stand.name)


def test_an_address_of_azure_s_keeps_its_version_and_gets_the_key_in_its_header(stand, monkeypatch):
    monkeypatch.setenv("MGT_API_KEY", "made-up")
    assert build(f"{stand.name}?api-version=2025-04-01-preview") == 4
    assert stand.request.path == "/v1/chat/completions?api-version=2025-04-01-preview"
    assert stand.request.headers["api-key"] == "made-up"
    with pytest.raises(InputError, match="MGT_API_KEY"):
        build(f"{stand.name}?api-version=2025-04-01&key=secret")


@every_use
def test_every_use_takes_the_same_options_and_other_fields_get_other_replies(stand, use):
    for effort in ("low", "high"):
        stand.answered.clear()
        assert use(stand.name, extra_body={"effort": effort, "temperature": None}) == 4
        assert {(body["effort"], body.get("temperature")) for body in stand.answered} == {(effort, None)}
    with pytest.raises(InputError, match="ConnectError, 2 times"):
        use(f"openai:any@http://127.0.0.1:{free_port()}/v1", retries=1)


@every_use
def test_the_requests_are_announced_before_the_first_is_sent(stand, use, monitor, events, monkeypatch):
    write, said = ServerGenerator.write, []
    monkeypatch.setattr(ServerGenerator, "write", lambda *given: (said.append(list(events)), write(*given)))
    use(stand.name, monitor=monitor)
    [sentence] = [event.text for event in said[0] if isinstance(event, Message) and "about to send" in event.text]
    requests, *tokens = (int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", sentence))
    assert requests == len(stand.answered)
    assert all(tokens)


def test_a_dry_run_counts_the_requests_and_sends_none(stand, mgt, tmp_path):
    data = synthetic.write_jsonl(tmp_path / "data.jsonl", ROWS)
    (tmp_path / "study.yaml").write_text(json.dumps({"build": {"data": str(data), "generator": stand.name}}))
    assert (
        "gets 4 requests or more, and writes about 389 tokens" in mgt("run", tmp_path / "study.yaml", "--dry-run").out
    )
    assert not stand.answered


def test_three_retries_outlast_a_rate_limit_of_a_minute(monitor):
    client, pauses = Client("any", "http://127.0.0.1/v1", "MGT_API_KEY", None, monitor), []
    client._stop = SimpleNamespace(wait=pauses.append)
    for attempt in (1, 2, 3):
        client._pause(SimpleNamespace(attempt=attempt, status_code=429, reason="http", server_delay=None))
    assert 60 < sum(pauses) < 120
