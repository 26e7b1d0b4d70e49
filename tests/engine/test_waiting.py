"""What would make a GPU wait for the CPU, or the CPU for a GPU. It is counted here, so that no GPU is needed."""

import dataclasses
import threading
from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode

import mgt_core
from mgt_core.contracts import Cancelled, Monitor, Progress, TokenRequest
from mgt_core.engine import forward, scoring
from mgt_core.engine.engine import LocalEngine
from mgt_core.engine.generate import decoding
from mgt_core.engine.generate.requests import Sampling
from mgt_core.models import batching
from tests import synthetic

TEXTS = [synthetic.text(n, n % 2, sentences=n + 2) for n in range(12)]
COPIES = {"cpu", "item", "tolist", "nonzero", "equal", "allclose", "__bool__", "__float__", "__int__", "__index__"}


class Copies(TorchFunctionMode):
    """Lists each call that would bring numbers from a device to the CPU, and each run of the model."""

    def __init__(self, network):
        super().__init__()
        self.seen, self._network, self._inside = [], network, False

    def __enter__(self):
        def enter(*given):
            self._inside = True

        def leave(*given):
            self._inside = False
            self.seen.append("model")

        self._hooks = self._network.register_forward_pre_hook(enter), self._network.register_forward_hook(leave)
        return super().__enter__()

    def __exit__(self, *error):
        for hook in self._hooks:
            hook.remove()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function.__name__ in COPIES and not self._inside:
            self.seen.append(function.__name__)
        return function(*arguments, **options or {})


def test_a_pass_copies_each_batch_back_once_and_only_after_the_last_has_begun(monitor, model, mixed, monkeypatch):
    engine, waits = LocalEngine(monitor, device="cpu", cache=False, batch_size=4), []
    [loaded] = engine.load([model], "causal")
    monkeypatch.setattr(batching.Stopwatch, "lap", lambda watch: waits.append(watch._devices) or 0.0)
    monkeypatch.setattr(loaded, "device", "cpu:0")
    monkeypatch.setattr(batching, "release_memory", lambda device: None)
    monkeypatch.setattr(forward, "_ACCELERATOR_LOGITS", 10_000)
    with Copies(loaded.model.base_model) as copies:
        engine.token_stats(TokenRequest(model, samples=5), TEXTS)
    assert copies.seen == ["model"] * 3 + ["cpu"] * 3
    assert sum(map(len, waits)) == 2  # before and after the whole pass


def test_an_encoder_does_likewise(monitor, head):
    engine = LocalEngine(monitor, device="cpu", cache=False, batch_size=4)
    with Copies(engine.load([head], "classifier")[0].model) as copies:
        engine.classify(head, TEXTS, 64)
    assert copies.seen[:6] == ["model"] * 3 + ["cpu"] * 3


@pytest.mark.parametrize("count", [2, 30])
def test_writing_copies_once_a_token_however_many_rows_there_are(engine, model, count, monkeypatch):
    [loaded] = engine.load([model], "causal")
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    settings = [Sampling(1, 1, 0, 1), Sampling(0.8, 0.9, 0, 1.2), Sampling(1, 1, 5, 1)]
    rows = [decoding.EncodedPrompt([5, 6 + n], settings[n % 3], n, 6 - n % 2, 6) for n in range(count)]
    with Copies(loaded.model) as copies:
        decoding.generate(loaded, rows, lambda step: None)
    assert copies.seen[copies.seen.index("model") :] == ["model", "tolist"] * 6


def test_a_gpu_is_timed_by_events_that_are_read_only_at_the_end(monkeypatch):
    clock, calls = iter([0, 250, 300, 800]), []

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self, stream):
            self.at = next(clock)
            calls.append(stream)

        def synchronize(self):
            calls.append("wait")

        def elapsed_time(self, other):
            return other.at - self.at

    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: device)
    timeline = batching.Timeline()
    for device in ("cuda:0", "cuda:1"):
        with timeline.step("reading", device):
            pass
    assert calls == ["cuda:0", "cuda:0", "cuda:1", "cuda:1"]
    assert timeline.seconds() == {"reading": 0.75}


def test_batches_grow_with_the_free_memory(engine, model, monkeypatch):
    config = SimpleNamespace(hidden_size=2560, num_hidden_layers=32, num_attention_heads=20)
    large = dataclasses.replace(engine.load([model], "causal")[0], device="cuda:0")
    large.config = SimpleNamespace(get_text_config=lambda: config)
    found = []
    for gigabytes in (0, 2, 16, 1000):
        monkeypatch.setattr(batching, "free_memory", lambda device, free=gigabytes: free * 10**9)
        found.append((batching.token_budget(large), batching.reply_budget(large, 300)))
    assert found == [(1, 1), (1024, 2), (8192, 16), (65536, 512)]


@pytest.fixture
def accelerated(monkeypatch):
    monkeypatch.setattr(LocalEngine, "accelerated", True)
    monkeypatch.setattr(scoring, "_ACCELERATOR_CHUNK", 4)


def test_the_device_reads_the_next_chunk_while_the_last_is_scored_and_stored(model, request, monkeypatch, passes):
    rows, specs = synthetic.pairs(6), [f"{name}:model={model}" for name in ("lrr", "lastde-pp")]
    expected = mgt_core.score(rows, detectors=specs, no_cache=True)
    request.getfixturevalue("accelerated")
    begun, copy_back, score_chunk = threading.Semaphore(0), forward._copy_back, scoring._score_chunk
    ahead = iter([2, 1, 0])

    def scored(*given):
        assert all(begun.acquire(timeout=60) for _ in range(next(ahead)))
        return score_chunk(*given)

    monkeypatch.setattr(forward, "_copy_back", lambda *given: begun.release() or copy_back(*given))
    monkeypatch.setattr(scoring, "_score_chunk", scored)
    passes.clear()
    assert mgt_core.score(rows, detectors=specs) == expected
    assert len(passes) == len(rows)


def test_a_stop_ends_the_reading_ahead_and_keeps_what_was_scored(model, accelerated, passes):
    rows, spec = synthetic.pairs(10), f"rank:model={model}"
    stopping = Monitor(lambda event: isinstance(event, Progress) and event.done and stopping.cancel())
    threads = threading.active_count()
    with pytest.raises(Cancelled):
        mgt_core.score(rows, detectors=spec, monitor=stopping)
    assert threading.active_count() <= threads
    mgt_core.score(rows, detectors=spec)
    assert all(passes.count(each) == 1 for each in passes[:4])
