"""Build through an OpenAI-compatible server, against a stand-in."""

import email.utils
import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from unittest.mock import ANY

import pytest

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Monitor, Span
from mgt_core.engine.client import Client
from tests import synthetic
from tests.servers import retry_at_once, serving

KEY = "not-a-real-secret-0123456789"
SOURCES = [
    row | {"question": f"What is {row['id']}?", "genre": "fable"}
    for row in synthetic.pairs(8, sentences=12)
    if row["label"] == 0
]


def completion(body):
    text = f"Sure! Here is the text:\n\n{synthetic.text(body['seed'], sentences=14)}"
    return 200, {"choices": [{"message": {"content": text}, "text": text}]}, {}


class Stand:
    """Answers with the scripted faults first, and then with completions."""

    def __init__(self):
        self.faults, self.bodies, self.keys, self.times = [], [], [], []
        self.answer = completion

    def __call__(self, request):
        self.request = request
        self.bodies.append(body := json.loads(request.body))
        self.keys.append(request.headers.get("Authorization"))
        self.times.append(time.monotonic())
        return self.faults.pop(0) if self.faults else self.answer(body)


@pytest.fixture
def stand(monkeypatch, tmp_path, monitor):
    with serving(stand := Stand()) as address:
        stand.address = f"{address}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", stand.address)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.delenv("MGT_API_KEY", raising=False)
        retry_at_once(monkeypatch)
        usual = {"generator": "openai:small:1b", "out": tmp_path / "out", "concurrency": 1, "monitor": monitor}
        stand.build = lambda count=1, **options: mgt_core.build(SOURCES[:count], **usual | options)
        yield stand


@pytest.mark.parametrize(
    ("options", "shown", "human_words"),
    [
        ({}, " ".join(SOURCES[0]["text"].split()[:12]), 60),
        ({"mode": "topic"}, " ".join(SOURCES[0]["text"].split()[:12]), 60),
        ({"mode": "rewrite"}, SOURCES[0]["text"], 72),
        ({"mode": "polish"}, SOURCES[0]["text"], 72),
        ({"mode": "answer"}, "What is h0?", 72),
        ({"template": 'As {"JSON": 1}, a {Genre} of {words} words'}, 'As {"JSON": 1}, a fable of 90 words', 72),
    ],
    ids=["continue", "topic", "rewrite", "polish", "answer", "template"],
)
def test_each_mode_sends_its_prompt_and_keeps_only_the_text(stand, options, shown, human_words):
    human, machine = stand.build(temperature=0.5, top_k=7, **options).dataset
    [body] = stand.bodies
    assert body["messages"][0]["content"] == machine.meta["generation"]["prompt"]
    assert body["messages"][0]["content"].endswith(shown)
    assert (body["model"], body["temperature"], body["top_k"]) == (machine.model, 0.5, 7)
    assert "repetition_penalty" not in body
    assert synthetic.text(body["seed"], sentences=14).startswith(machine.text)
    assert len(human.text.split()) == len(machine.text.split()) == human_words


def test_a_source_s_authorship_follows_its_cut_and_is_not_passed_to_its_partner(stand):
    spans = [Span(0, len(SOURCES[0]["text"]), "human")]
    source = SOURCES[0] | {"spans": spans, "author_class": "human"}
    human, machine = mgt_core.build([source], generator="openai:any").dataset
    assert [(span.start, span.end) for span in human.spans] == [(0, len(human.text))]
    assert (machine.spans, machine.author_class, machine.machine_share) == ((), None, None)


def test_local_and_served_generators_build_one_data_set(stand, model):
    result = stand.build(2, generator=[model, "openai:chat", "openai-completions:base"])
    assert [record.model for record in result.dataset] == [None, model, "chat", "base"] * 2
    assert ["prompt" in body for body in stand.bodies] == [False, False, True, True]


def test_requests_run_at_once_up_to_the_limit(stand):
    gate, running, most = threading.Barrier(4, timeout=30), [], []

    def answer(body):
        running.append(1)
        most.append(len(running))
        gate.wait()
        running.pop()
        return completion(body)

    stand.answer = answer
    assert stand.build(8, concurrency=4).summary.pairs == 8
    assert max(most) == 4


def test_passing_faults_are_retried(stand):
    stand.faults = [(500, b"<html>", {}), None, (503, {}, {"Retry-After": "soon"}), (429, {}, {"Retry-After": "0.3"})]
    assert stand.build().summary.pairs == 1
    assert stand.bodies == stand.bodies[:1] * 5
    assert stand.times[4] - stand.times[3] >= 0.3


def test_a_silent_server_times_out(stand):
    release = threading.Event()
    stand.answer = lambda body: release.wait(30) and None
    with pytest.raises(InputError, match=r"no answer within 0\.1 s, 2 times"):
        stand.build(timeout=0.1, retries=1)
    release.set()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            (401, {"error": {"message": f"Wrong key {KEY}, or sk-ab***yz"}}, {}),
            r"key \[key\], or \[key\]. Check OPENAI_",
        ),
        ((404, {"detail": "no such model"}, {}), "no such model"),
        ((429, {"error": {"code": "insufficient_quota"}}, {}), "status 429"),
        ((429, {}, {"Retry-After": email.utils.formatdate(time.time() + 10**5, usegmt=True)}), "asks for a pause"),
        ((200, b"<html>", {}), "not a completion"),
        ((307, b"", {"Location": "/elsewhere"}), "status 307"),
    ],
)
def test_a_lasting_fault_ends_the_build_at_once_and_shows_no_key(stand, tmp_path, events, fault, message):
    stand.faults = [fault]
    with pytest.raises(InputError, match=message):
        stand.build(8)
    assert stand.keys == [f"Bearer {KEY}"]
    assert KEY not in str([events, *(file.read_text() for file in (tmp_path / "out").iterdir())])


def test_a_build_that_fails_or_is_stopped_resumes_without_paying_twice(stand, monitor, tmp_path):
    stand.answer = lambda body: completion(body) if len(stand.bodies) <= 3 else (401, {}, {})
    with pytest.raises(InputError, match="it resumes"):
        stand.build(8)
    assert len(mgt_core.load_data(tmp_path / "out")) == 6
    stand.bodies.pop()

    stand.answer = lambda body: (monitor.cancel(), time.sleep(0.5), completion(body))[-1]
    with pytest.raises(Cancelled):
        stand.build(8, concurrency=2)
    stand.answer = completion
    assert stand.build(8, monitor=None).summary.pairs == len(stand.bodies) == 8
    assert KEY not in str([file.read_text() for file in (tmp_path / "out").iterdir()])


def test_replies_that_cannot_be_used_are_counted_by_reason(stand):
    stand.faults = [
        (400, {"error": {"message": "The maximum context length is 10."}}, {}),
        (200, {"choices": [{"message": {"content": None, "refusal": "No."}}]}, {}),
    ]
    summary = stand.build().summary
    assert (summary.pairs, list(summary.failed_attempts.values())) == (1, [1, 1])


def test_a_server_that_ignores_the_seed_is_noticed(stand, monitor):
    stand.answer = lambda body: (200, {"choices": [{"message": {"content": "Always the same."}}]}, {})
    with pytest.raises(InputError, match="too short"):
        stand.build()
    assert len(stand.bodies) == 2
    assert "ignoring the sampling settings" in monitor.warnings[0]


def test_the_length_field_follows_what_the_server_asks_for(stand):
    stand.faults = [(400, {"error": {"message": "Use 'max_completion_tokens' instead."}}, {})]
    stand.build(temperature=0.5, top_p=0.9, extra_body={"top_p": None, "effort": "low"})
    assert stand.bodies[1].keys() == {"model", "messages", "temperature", "seed", "max_completion_tokens", "effort"}


def sampling_of(record):
    names = ("temperature", "top_p", "top_k", "repetition_penalty", "seed")
    return {name: value for name, value in record.meta["generation"].items() if name in names}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"top_k": 7, "repetition_penalty": 1.2},
        {"extra_body": {"top_p": None, "temperature": 0.3}},
        {"top_k": 7, "extra_body": {"top_k": None, "seed": 5, "repetition_penalty": 1.1}},
    ],
)
def test_a_record_holds_the_settings_that_were_sent_and_no_others(stand, options):
    machine = stand.build(**options).dataset.records[1]
    assert sampling_of(machine) == {
        k: v for k, v in stand.bodies[0].items() if k not in ("model", "messages", "max_tokens")
    }


def test_a_label_names_no_value_that_the_server_chose(stand):
    machines = stand.build(top_k=[0, 7]).dataset.records[1:]
    assert [record.meta["variant"] for record in machines] == ["top_k=default", "top_k=7"]


@pytest.fixture
def pose(stand, monkeypatch):
    """Make the stand-in pass for a server of this kind, and return the generator's name."""

    def as_(software):
        fields = {"system_fingerprint": "fp_ollama"} if software == "Ollama" else {}
        stand.answer = lambda body: (200, completion(body)[1] | fields, {})
        if software == "llama.cpp":
            monkeypatch.setattr(BaseHTTPRequestHandler, "version_string", lambda self: software)
        if software != "Anthropic":
            return "openai:any"
        post = Client.post  # the name is Anthropic's, but every request goes to the stand-in
        monkeypatch.setattr(Client, "post", lambda self, path, body: post(self, f"{stand.address}/{path}", body))
        return "openai:any@https://api.anthropic.com/v1"

    return as_


@pytest.mark.parametrize(
    ("software", "applied"),
    [
        ("Ollama", {"temperature": 1.5, "top_p": 0.95, "seed": ANY}),
        ("llama.cpp", {"temperature": 1.5, "top_p": 0.95, "top_k": 7, "seed": ANY}),
        ("Anthropic", {"temperature": 1, "top_p": 0.95, "top_k": 7}),
    ],
)
def test_a_setting_that_a_server_is_known_to_ignore_is_not_recorded(stand, pose, monitor, software, applied):
    options = {"generator": pose(software), "temperature": 1.5, "top_p": 0.95, "top_k": 7, "repetition_penalty": 1.2}
    for _ in ("asked", "from the log"):
        assert sampling_of(stand.build(**options).dataset.records[1]) == applied
        assert f"{software} does not apply repetition_penalty=1.2" in " ".join(monitor.warnings)


@pytest.mark.parametrize(
    ("software", "options"),
    [
        ("Ollama", {"top_k": [0, 7]}),
        ("Ollama", {"repetition_penalty": [1.1, 1.2]}),
        ("llama.cpp", {"repetition_penalty": [1, 1.2]}),
        ("Anthropic", {"temperature": [0.5, 1, 1.2]}),
        ("any", {"top_p": [0.5, 0.9], "extra_body": {"top_p": None}}),
        ("any", {"temperature": [0.5, 0.9], "extra_body": {"temperature": 1}}),
    ],
)
def test_a_sweep_over_a_setting_that_has_no_effect_makes_no_data(stand, pose, tmp_path, software, options):
    with pytest.raises(InputError, match=f"A sweep over {next(iter(options))} would give different labels"):
        stand.build(2, generator=pose(software), **options)
    assert not any(file.read_text() for file in tmp_path.glob("out/data.jsonl"))
    assert bool(stand.bodies) == (software in ("Ollama", "llama.cpp"))


@pytest.mark.parametrize("options", [{"temperature": [0.5, 1]}, {"generation_seed": [1, 2]}])
def test_a_sweep_on_a_server_that_never_samples_makes_no_data(stand, tmp_path, options):
    stand.answer = lambda body: completion({"seed": body["messages"]})
    with pytest.raises(InputError, match="wrote the same 4 texts"):
        stand.build(4, **options)
    assert not (tmp_path / "out/data.jsonl").read_text()
    assert stand.build(4, temperature=0, generation_seed=[1, 2]).summary.pairs == 8


def test_an_attack_does_not_run_at_another_temperature_than_it_records(stand, pose):
    with pytest.raises(InputError, match="cap the temperature at 1"):
        mgt_core.attack(synthetic.pairs(1), attacks=f'paraphrase-llm:model="{pose("Anthropic")}",temperature=1.5')


@pytest.mark.parametrize("field", ["model", "messages", "prompt"])
def test_no_extra_field_replaces_what_a_record_names(stand, field):
    with pytest.raises(InputError, match="cannot set the model or the prompt"):
        stand.build(extra_body={field: "another"})


def test_a_named_server_never_gets_the_key_for_openai(stand, monkeypatch):
    stand.build(generator=f"openai:one@{stand.address}")
    monkeypatch.setenv("MGT_API_KEY", "its-own")
    stand.build(generator=f"openai:other@{stand.address}", overwrite=True)
    assert stand.keys == [None, "Bearer its-own"]


def test_an_address_that_could_hold_a_secret_is_refused_unseen(stand, tmp_path):
    for address in (stand.address.replace("//", "//user:hunter2@"), f"{stand.address}?key=hunter2"):
        with pytest.raises(InputError, match="MGT_API_KEY") as error:
            stand.build(generator=f"openai:model@{address}")
        assert "hunter2" not in str(error.value)
    assert not (tmp_path / "out").exists()


def test_a_generator_that_makes_no_pair_is_given_up_early(stand, tmp_path):
    stand.answer = lambda body: (200, {"choices": [{"message": {"content": ""}}]}, {})
    with pytest.raises(InputError, match=r"is empty \(20\)"):
        mgt_core.build(synthetic.pairs(200, sentences=12), generator="openai:silent", out=tmp_path / "out")
    assert len(stand.bodies) == 20 * 3


def test_no_setting_of_openai_s_client_reaches_a_server(stand, monkeypatch):
    for name in ("ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Key: {KEY}\nAuthorization: Bearer {KEY}")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{stand.address}/elsewhere")
    stand.build(generator=f"openai:one@{stand.address}")
    assert (stand.request.path, stand.keys) == ("/v1/chat/completions", [None])
    assert KEY not in str(stand.request.headers)


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "600"}], ids=["backoff", "asked for"])
def test_stopping_cuts_the_pause_before_a_retry_short(stand, monkeypatch, headers):
    monkeypatch.setattr("mgt_core.engine.client._FIRST_BACKOFF_SECONDS", 600)
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds and pytest.fail("nothing can wake it from that sleep"))
    monitor = Monitor(lambda event: "Trying again" in getattr(event, "text", "") and monitor.cancel())
    stand.faults = [(429, {}, headers)]
    with pytest.raises(Cancelled):
        stand.build(monitor=monitor)
    assert len(stand.bodies) == 1


def test_the_client_is_imported_only_for_a_server():
    code = (
        "import sys, mgt_core.workflows.study, mgt_core.cli; mgt_core.create_app(); sys.exit('openai' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
