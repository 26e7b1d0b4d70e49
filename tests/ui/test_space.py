"""What `mgt space` uploads, run with the real `spaces` package. Stand-ins play the Hub and ZeroGPU's scheduler."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import huggingface_hub
import psutil
import pytest
import yaml
from huggingface_hub import constants

import mgt_core
from mgt_core.ui.space import write_space
from tests import synthetic
from tests.servers import free_port, serving, wait_for
from tests.ui.apps import PLUGINS, App
from tests.ui.test_public import connect, refusal, until, upload

# There is no GPU to hand over, so the forked process works on the CPU. Only it may load a model.
START = f"""
import os, runpy, sys, torch, unittest.mock
if not torch.version.cuda:  # the package's changes to torch need a CUDA build
    answers = {{"is_in_bad_fork.return_value": False, "size.return_value": 0, "pack.return_value": 0}}
    sys.modules["spaces.zero.torch"] = unittest.mock.Mock(**answers)
import spaces.zero
spaces.zero.torch.init = spaces.zero.torch.move = lambda *given, **named: None
import mgt_core
from mgt_core.models import devices
assert mgt_core.__file__.startswith(os.getcwd())
parent, load = os.getpid(), devices.load
devices.load = lambda *given: load(*given) if os.getpid() != parent else os._exit(1)
mgt_core.contracts.registry.load_files([__import__("pathlib").Path({str(PLUGINS)!r})])
runpy.run_path("app.py")
"""
TEXT = synthetic.text(0)


@pytest.fixture(scope="module")
def space(tmp_path_factory, model, backbone):
    def scheduler(request):
        address = urlsplit(request.path)
        space.asked.append((address.path, parse_qs(address.query)))
        if space.quota_used and address.path == "/schedule":
            return 429, {"left": 0, "wait": 3600}, {"Content-Type": "application/json"}
        loan = {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "none", "allowToken": "made-up"}
        return 200, loan, {"Content-Type": "application/json"}

    folder, port = tmp_path_factory.mktemp("space"), free_port()
    write_space(folder / "repository", "zero-a10g")
    space = SimpleNamespace(asked=[], quota_used=False, folder=folder, address=f"http://127.0.0.1:{port}/")
    space.count = lambda path: sum(asked == path for asked, _ in space.asked)
    with ExitStack() as stack:
        settings = {"SPACES_ZERO_GPU": "true", "PYTHONPATH": ""}
        settings |= {"SPACES_ZERO_DEVICE_API_URL": stack.enter_context(serving(scheduler)), "GRADIO_SERVER_PORT": port}
        settings |= {
            "MGT_HOME": folder / "home",
            "GRADIO_TEMP_DIR": folder / "gradio",
            "MGT_TEST_GATE": folder / "gate",
        }
        settings |= {"MGT_PUBLIC_MODELS": f"{model},{backbone}", "MGT_PUBLIC_GPU_SECONDS": 10}
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        log = stack.enter_context((folder / "log").open("w"))
        command = [sys.executable, "-u", "-c", START]
        app = subprocess.Popen(command, cwd=folder / "repository", env=environment, stdout=log, stderr=log)
        stack.callback(stack.enter_context(app).terminate)
        wait_for(app, port)
        space.client = connect(space.address)
        yield space
        for worker in psutil.Process(app.pid).children():  # the forked worker would outlive the app
            worker.kill()


def test_it_reports_its_gpu_function_at_startup_and_borrows_nothing_for_the_default_detector(space):
    before = space.count("/schedule")
    assert space.client.predict(TEXT, api_name="/detect")["detections"]
    assert (space.count("/startup-report"), space.count("/schedule")) == (1, before)


def test_each_verb_runs_its_models_in_a_loan_and_gives_what_it_gives_elsewhere(space, data, model, small):
    client, spec = space.client, {"detectors": [f"likelihood:model={model}"]}
    [found] = client.predict(TEXT, spec, api_name="/detect")["detections"]
    assert found["score"] == pytest.approx(mgt_core.detect(TEXT, **spec)[0].score)
    name = upload(client, data)
    assert (
        client.predict(name, {"generator": model, "limit": 2, "min_words": 20}, api_name="/build")["summary"]["pairs"]
        == 2
    )
    [result] = client.predict(name, spec, api_name="/evaluate")["summary"]["results"]
    assert result["metrics"]["auroc"]["value"] == mgt_core.evaluate(data, **spec).results[0].metrics["auroc"].value
    assert client.predict(name, spec, api_name="/score")["name"]
    damage = {"attacks": "typo", "damage": "perplexity", "perplexity_model": model}
    assert client.predict(name, damage, api_name="/attack")["name"]
    trained = client.predict(name, {"detector": small("mpu")}, api_name="/train")["name"]
    assert client.predict(TEXT, {"detectors": trained}, api_name="/detect")["detections"]
    until(lambda: space.count("/release") == space.count("/schedule") >= 7)
    assert all(int(query["durationSeconds"][0]) <= 15 for path, query in space.asked if path == "/schedule")


def test_a_long_job_hands_the_gpu_back_in_time_and_goes_on(space, data, model):
    before, detectors = space.count("/schedule"), [f"likelihood:model={model}", "waiting"]
    job = space.client.submit(upload(space.client, data), {"detectors": detectors}, api_name="/score")
    until(lambda: space.count("/schedule") == before + 2)
    (gate := space.folder / "gate").touch()
    assert job.result()["name"]
    gate.unlink()


def test_a_visitor_reads_why_a_job_failed_and_the_log_holds_no_text(space, model):
    spec = f"likelihood:model={model}"
    assert "failed" in str(space.client.predict(TEXT, {"detectors": [spec, "broken"]}, api_name="/detect"))
    assert "has no chat template" in refusal(
        space.client, "attack", "example", {"attacks": f"paraphrase-llm:model={model}"}
    )
    space.quota_used = True
    try:
        assert "GPU limit" in refusal(space.client, "detect", TEXT, {"detectors": spec})
    finally:
        space.quota_used = False
    assert TEXT[:40] not in (space.folder / "log").read_text()


@pytest.mark.browser
def test_the_page_shows_a_loan_s_progress_and_stop_ends_it(space, page, model):
    app = App(page, space.address)
    app.open("Evaluate")
    app.unfold("This form as a command")
    app.field("evaluate-yaml").fill(f"evaluate: {{data: example, detectors: [waiting, 'likelihood:model={model}']}}")
    app["evaluate-load"].click()
    page.get_by_text("Loaded into the form above.").wait_for()
    app["evaluate-run"].click()
    page.get_by_text("Waiting: ").wait_for()
    app["evaluate-stop"].click()
    app.wait("evaluate", "Stopped")
    until(lambda: space.count("/release") >= space.count("/schedule") - 1)


def test_one_command_uploads_the_package_and_nothing_else(mgt, monkeypatch, tmp_path):
    created = []

    def create(self, name, **options):
        created.append(options)
        return huggingface_hub.RepoUrl(f"{constants.ENDPOINT}/spaces/{name}")

    def receive(self, folder_path, **options):
        shutil.copytree(folder_path, tmp_path / "sent")

    monkeypatch.setattr(huggingface_hub.HfApi, "create_repo", create)
    monkeypatch.setattr(huggingface_hub.HfApi, "upload_folder", receive)
    assert mgt("space", "someone/lab").out.endswith("/spaces/someone/lab\n")
    assert (created[0]["space_hardware"], created[0]["space_sdk"]) == ("zero-a10g", "gradio")
    assert {file.name for file in (tmp_path / "sent").iterdir()} == {
        "README.md",
        "requirements.txt",
        "app.py",
        "mgt_core",
    }
    needs = (tmp_path / "sent/requirements.txt").read_text().split()
    assert [line for line in needs if line.startswith(("torch", "spaces", "pytest"))] == ["torch==2.8.0", "spaces"]
    ours, sent = (
        yaml.safe_load((folder / "README.md").read_text(encoding="utf-8").split("---\n")[1])
        for folder in (Path(__file__).parents[2], tmp_path / "sent")
    )
    assert sent.items() <= ours.items()


@pytest.mark.parametrize(("status", "advice"), [(401, "hf auth login"), (402, "A free account gets only ZeroGPU")])
def test_the_hub_s_refusal_gets_its_fix(mgt, monkeypatch, status, advice):
    with serving(lambda request: (status, {"error": "No."}, {})) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        assert advice in mgt("space", "someone/lab", "--hardware", "cpu-basic", code=2).err
    assert "(ConnectError). Check the network" in mgt("space", "someone/lab", code=2).err
    assert "Choose from" in mgt("space", "someone/lab", "--hardware", "free", code=2).err
