"""Downloads, from a stand-in for the Hub on this computer."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import huggingface_hub
import pytest
from huggingface_hub import constants

from mgt_core.contracts import Cancelled, InputError, Message, Monitor, Progress
from mgt_core.models import hub
from tests.servers import free_port, serving

COMMIT, MB = "c" * 40, 10**6
SHARDS = {"model-1-of-2.safetensors": 3 * MB, "model-2-of-2.safetensors": 2 * MB}


@pytest.fixture
def stand(tmp_path, monkeypatch):
    """It serves a/b with the files of `sizes`, and lists in `sent` those that were fetched."""
    stand = SimpleNamespace(sizes={}, sent=[])

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path = urlsplit(self.path).path
            name = path.partition(f"/resolve/{COMMIT}/")[2]
            files = [{"type": "file", "path": file, "size": size, "oid": "0"} for file, size in stand.sizes.items()]
            body = json.dumps(files if "/tree/" in path else {"id": "a/b", "sha": COMMIT}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(stand.sizes[name] if name else len(body)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(name.encode()).hexdigest())
            self.end_headers()
            if self.command == "GET":
                stand.sent += [name] if name else []
                self.wfile.write(bytes(stand.sizes[name]) if name else body)

        do_GET = do_HEAD = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        settings = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(tmp_path)}
        for name, value in (settings | {"DOWNLOAD_CHUNK_SIZE": MB, "HF_HUB_OFFLINE": False}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        yield stand
        server.shutdown()


def test_the_size_of_the_weights_that_will_load_is_said_before_any_is_fetched(stand, monitor, events, model):
    stand.sizes = {name: size * 60 for name, size in SHARDS.items()} | {"pytorch_model.bin": 700 * MB, "a.onnx": MB}
    hub.announce([model, "a/b", "a/b"], monitor)
    assert events == [Message("This run downloads about 0.3 GB from the Hugging Face Hub: a/b (0.3 GB).")]
    assert stand.sent == []


@pytest.mark.parametrize(
    ("needed", "others"),
    [
        (SHARDS, ["pytorch_model.bin", "training_args.bin", "onnx/model.safetensors"]),
        ({"model.safetensors": 5 * MB}, [*SHARDS, "pytorch_model.bin"]),
        ({name.replace("model-", "model.safetensors-"): size for name, size in SHARDS.items()}, ["pytorch_model.bin"]),
        ({"pytorch_model.bin": 5 * MB}, ["optimizer.pt", "tf_model.h5"]),
    ],
)
def test_only_the_weights_that_will_load_are_fetched_with_progress(stand, monitor, events, needed, others):
    stand.sizes = needed | dict.fromkeys(others, MB)
    hub.fetch_weights(hub.resolve("a/b", "float32"), monitor)
    assert sorted(stand.sent) == sorted(needed)
    assert [(event.done, event.total) for event in events] == [(done, 5) for done in range(1, 6)]


def test_a_download_stops_in_the_middle_of_a_file(stand, tmp_path):
    stand.sizes = SHARDS
    monitor = Monitor(lambda event: isinstance(event, Progress) and monitor.cancel())
    with pytest.raises(Cancelled):
        hub.fetch_weights(hub.resolve("a/b", "float32"), monitor)
    assert len(stand.sent) == 1
    assert not list(tmp_path.rglob("*.safetensors"))


def test_offline_a_downloaded_model_is_used_and_the_size_of_another_is_unknown(stand, monitor, monkeypatch):
    stand.sizes = {"model.safetensors": MB}
    hub.fetch_weights(online := hub.resolve("a/b", "float32"), monitor)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.fetch_weights(offline := hub.resolve("a/b", "float32"), monitor)
    assert (offline, stand.sent) == (online, ["model.safetensors"])
    assert hub.to_download(["a/b", "a/other"]) == {"a/other": 0}


def test_an_adapter_s_folder_is_told_to_be_merged(tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    with pytest.raises(InputError, match="Merge it first"):
        hub.resolve(str(tmp_path), "float32")


@pytest.mark.parametrize(
    "words",
    [
        ["detect", "--text", "any", "-d", "likelihood:model=a/b"],
        ["detect", "--text", "any", "-d", "hf:a/b"],
        ["data", "hf:a/b"],
    ],
)
def test_a_proxy_s_refusal_gets_its_fix_and_shows_no_password(words, tmp_path):
    with serving(lambda request: (407, b"", {})) as proxy:
        settings = {"HF_ENDPOINT": f"https://127.0.0.1:{free_port()}", "HF_HOME": str(tmp_path)}
        settings["HTTPS_PROXY"] = proxy.replace("//", "//someone:hunter2@")
        kept = {k: v for k, v in os.environ.items() if not (k.startswith("HF_") or k.lower().endswith("_proxy"))}
        command = [sys.executable, "-m", "mgt_core.cli", *words]
        done = subprocess.run(command, env=kept | settings, capture_output=True, text=True, check=False)
    assert (done.returncode, "A proxy refused" in done.stderr, "hunter2" in done.stderr) == (2, True, False), (
        done.stderr
    )
