"""Each rule of a public app, as `gradio_client` meets it."""

import gzip
import json
import os
import shutil
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

import mgt_core
from tests import synthetic
from tests.servers import serving
from tests.ui.apps import PLUGINS, running

TEXT = synthetic.text(0)
PLAIN = {"detectors": ["stylometric"]}


def connect(address, **options):
    return Client(address, verbose=False, analytics_enabled=False, **options)


def until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


@pytest.fixture(scope="module")
def server(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("public")
    limits = {"MODELS": model, "UPLOAD_MB": 0.2, "CHARACTERS": 3000, "ROWS": 100, "QUEUE": 2, "WORKSPACE_MB": 50}
    variables = {f"MGT_PUBLIC_{name}": value for name, value in limits.items()}
    variables |= {"MGT_HOME": folder / "home", "GRADIO_TEMP_DIR": folder / "gradio", "MGT_TEST_GATE": folder / "gate"}
    variables |= dict.fromkeys(("OPENAI_API_KEY", "GPTZERO_API_KEY"), "a-made-up-key")
    with (folder / "log").open("w") as log, running("--public", "--plugin", PLUGINS, log=log, **variables) as address:
        yield SimpleNamespace(address=address, folder=folder, client=connect(address, download_files=folder / "got"))


@pytest.fixture
def client(server):
    """A new visitor."""
    server.client.reset_session()
    return server.client


@pytest.fixture
def outside():
    """A server that nothing may ask."""
    asked = []
    with serving(lambda request: asked.append(request.path)) as address:
        yield address
    assert not asked


def refusal(client, name, *arguments):
    with pytest.raises(AppError) as raised:
        client.predict(*arguments, api_name=f"/{name}")
    return str(raised.value)


def upload(client, file):
    return client.predict(handle_file(file), api_name="/upload")


def test_only_the_named_endpoints_are_listed_each_with_a_description(client):
    found = client.view_api(return_format="dict")
    names = "detect build attack train score evaluate compare upload download workspace methods"
    assert set(found["named_endpoints"]) == {f"/{name}" for name in names.split()}
    assert not found["unnamed_endpoints"]
    assert all(endpoint["description"] for endpoint in found["named_endpoints"].values())
    methods = client.predict(api_name="/methods")
    assert methods["limits"]["rows"] == 100
    assert {"log-rank", "gptzero"} & set(methods["detectors"]) == {"log-rank"}


def test_the_verbs_work_on_an_upload_and_agree_with_the_library(client, data, model):
    name, spec = upload(client, data), f"log-rank:model={model}"
    attacked = client.predict(name, {"attacks": "typo"}, api_name="/attack")["name"]
    trained = client.predict(name, {"detector": spec}, api_name="/train")["name"]
    [found] = client.predict(TEXT, {"detectors": trained}, api_name="/detect")["detections"]
    [expected] = mgt_core.detect(TEXT, detectors=mgt_core.train(data, detector=spec).path)
    assert (found["verdict"], found["probability"]) == (expected.verdict, pytest.approx(expected.probability))
    scores = client.predict(name, {"detectors": trained}, api_name="/score")["name"]
    assert len(Path(client.predict(scores, api_name="/download")).read_text().splitlines()) == 90
    assert any(
        each.endswith("summary.json")
        for each in zipfile.ZipFile(client.predict(trained, api_name="/download")).namelist()
    )
    built = client.predict(name, {"generator": model, "limit": 2, "min_words": 5}, api_name="/build")
    assert built["summary"]["pairs"] == 2
    run = client.predict(attacked, {"detectors": trained}, api_name="/evaluate")
    assert [each["attack"] for each in run["summary"]["results"]] == [None, "typo"]
    listed = client.predict(api_name="/workspace")
    assert set(listed["data"]) == {"example", name, attacked, built["name"]}
    assert (listed["detectors"][0], listed["runs"]) == (trained, [run["name"]])
    assert client.predict([run["name"]], api_name="/compare")["summary"]["results"] == run["summary"]["results"]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("detect", {"detectors": "log-rank:model=someone/large"}, "does not run someone/large"),
        ("detect", {"detectors": "log-rank"}, "does not run EleutherAI"),
        ("detect", {"detectors": "shipped:ensemble"}, "does not run HuggingFaceTB"),
        ("train", {"detector": 'ensemble:members=["lrr:model=someone/large"]'}, "does not run someone/large"),
        ("attack", {"attacks": "typo+span:model=someone/large"}, "does not run someone/large"),
        ("attack", {"attacks": "typo", "damage": "perplexity"}, "does not run openai-community/gpt2"),
        ("build", {"generator": "someone/large"}, "does not run someone/large"),
        ("detect", {"detectors": "log-rank:model=FOLDER"}, "does not run"),
        ("detect", {"detectors": "FOLDER"}, "not in your workspace"),
        ("detect", {"detectors": "hf:someone/detector"}, "not in your workspace"),
        ("detect", PLAIN | {"files": "FOLDER/log"}, "not in your workspace"),
        ("evaluate", {"train": "FOLDER/log"}, "not in your workspace"),
        ("evaluate", {"detectors": "scores:file=FOLDER/log"}, "set file"),
        ("attack", {"attacks": "synonym:thesaurus=FOLDER/log"}, "set thesaurus"),
        ("evaluate", {"out": "FOLDER/run"}, "set out"),
        ("score", PLAIN | {"raid": "FOLDER/run", "contact": "none"}, "set raid"),
        ("build", {"generator": "openai:any@OUTSIDE"}, "does not run"),
        ("detect", {"detectors": "gptzero:url=OUTSIDE"}, "outside service"),
        ("evaluate", {"detectors": "raidar:rewriter=openai:any@OUTSIDE"}, "does not run openai:"),
        ("detect", {"plugins": "FOLDER/code.py"}, "no plug-in"),
        ("evaluate", {"reader": "any"}, "set reader"),
        ("detect", {"trust_remote_code": True}, "set trust_remote_code"),
        ("detect", {"device": "cpu"}, "set device"),
        ("detect", {"detectors": "detectgpt"}, "too slow"),
        ("attack", {"attacks": "typo", "variants": 5}, "up to 4"),
        ("attack", {"attacks": f"typo:rate={[n / 100 for n in range(1, 18)]}"}, "up to 16 methods"),
        ("detect", {"detectors": "lrr:max_tokens=[&a [1,1],[*a,*a]]"}, "cannot read the value"),
        ("detect", {"detectors": "a" * 401}, "up to 400 characters"),
    ],
)
def test_a_visitor_gets_no_other_model_path_address_code_key_or_size(client, server, outside, name, options, words):
    options = json.loads(json.dumps(options).replace("FOLDER", str(server.folder)).replace("OUTSIDE", outside))
    assert words in refusal(client, name, TEXT if name == "detect" else "example", options)
    assert not (server.folder / "run").exists()


def test_data_comes_only_from_an_upload(client, server, data, outside):
    upload(client, data)
    for name in (str(data), "hf:someone/data", outside, "workspace/../../../../log", "uploads/..", "", "\0"):
        assert refusal(client, "evaluate", name, PLAIN).endswith(("upload it again.", "give some."))
        assert "no such result" in refusal(client, "download", name)
    assert "fetches no address" in refusal(client, "upload", handle_file(f"{outside}/data.jsonl"))
    assert "no uploaded file" in refusal(client, "upload", str(data))
    for route in (f"file={outside}/a", f"proxy={outside}", f"deep_link?session_hash={client.session_hash}"):
        assert httpx.get(f"{server.address}gradio_api/{route}").status_code == 404
    kept = next((server.folder / "home").glob("visitors/*/uploads/*/*"))
    assert httpx.get(f"{server.address}gradio_api/file={kept}").status_code == 403


def test_nobody_can_list_or_use_another_s_texts_or_runs(client, server, data):
    name = upload(client, data)
    trained = client.predict(name, {"detector": "stylometric"}, api_name="/train")["name"]
    [folder] = (server.folder / "home").glob(f"visitors/*/{trained}")
    client.reset_session()
    upload(client, synthetic.write_jsonl(data.with_name("own.jsonl"), synthetic.pairs(1)))
    listed = client.predict(api_name="/workspace")
    assert (len(listed["data"]), listed["detectors"], listed["runs"]) == (2, [], [])
    assert "not in your workspace" in refusal(client, "evaluate", name, PLAIN)
    for other in (trained, str(folder), f"../{folder.parents[1].name}/{trained}"):
        assert "not in your workspace" in refusal(client, "detect", TEXT, {"detectors": other})
        assert "no such result" in refusal(client, "download", other)


def test_texts_stay_out_of_the_log_and_the_shared_cache(client, server, model):
    text = f"Zanzibar {TEXT}"
    assert client.predict(text, {"detectors": f"log-rank:model={model}"}, api_name="/detect")["detections"][0]["score"]
    assert "unexpected ValueError" in refusal(client, "detect", text, {"detectors": "broken"})
    assert "Zanzibar" in refusal(client, "detect", text, {"seed": text[:100]})
    assert "ValueError at" in (server.folder / "log").read_text()
    assert not [file for file in server.folder.rglob("*") if file.is_file() and b"Zanzibar" in file.read_bytes()]
    assert {each.name for each in (server.folder / "home").glob("*")} <= {"visitors"}


def test_sizes_are_capped(client, server, tmp_path):
    assert "up to 3,000 characters" in refusal(client, "detect", "a " * 1501, PLAIN)
    (large := tmp_path / "large.txt").write_text("a " * 150_000)
    with pytest.raises(ValueError, match="exceeds the maximum"):
        upload(client, large)
    assert httpx.post(f"{server.address}gradio_api/upload", files={"files": large.read_bytes()}).status_code == 413
    assert httpx.post(f"{server.address}gradio_api/queue/join", json={"data": ["a" * 1_300_000]}).status_code == 413
    for rows, words in (
        (synthetic.pairs(51), "up to 100 rows"),
        (synthetic.pairs(1, sentences=99), "3,000 characters"),
    ):
        assert words in refusal(
            client, "score", upload(client, synthetic.write_jsonl(tmp_path / "a.jsonl", rows)), PLAIN
        )
    for name in ("packed.txt", "packed.txt.gz"):
        (tmp_path / name).write_bytes(gzip.compress(b"a " * 2_000_000))
    assert "unpacks to over" in refusal(client, "score", upload(client, tmp_path / "packed.txt"), PLAIN)
    assert "does not read" in refusal(client, "upload", handle_file(tmp_path / "packed.txt.gz"))


def test_a_full_workspace_takes_no_more_and_the_demo_still_answers(client, server, data):
    name = upload(client, shutil.copy(data, data.with_stem("heavy")))
    [file] = (server.folder / "home").glob(f"visitors/*/{name}")
    os.truncate(file, 51_000_000)
    assert "over its 50 MB" in refusal(client, "score", "example", PLAIN)
    assert "over its 50 MB" in refusal(client, "upload", handle_file(data))
    assert client.predict(TEXT, PLAIN, api_name="/detect")["detections"]
    file.unlink()


def test_a_full_queue_refuses_and_the_demo_still_answers(client, server, data):
    name = upload(client, data)
    jobs = [client.submit(name, {"detectors": "waiting"}, api_name="/score") for _ in range(3)]
    try:
        until(lambda: any(job.done() for job in jobs))
        assert client.predict(TEXT, PLAIN, api_name="/detect")["detections"]
    finally:
        (server.folder / "gate").touch()
    assert sorted("queue is full" in str(job.future.exception()) for job in jobs) == [False, False, True]


def test_a_space_is_public_by_itself_asks_for_a_login_stops_long_jobs_and_forgets(home, gate, data, tmp_path):
    variables = {
        "SYSTEM": "spaces",
        "SPACE_ID": "someone/lab",
        "MGT_APP_PASSWORD": "made-up",
        "GRADIO_TEMP_DIR": tmp_path / "gradio",
    }
    variables |= {"MGT_PUBLIC_JOB_MINUTES": 0.02, "MGT_PUBLIC_EXPIRY_MINUTES": 0.05}
    with running("--user", "guest", "--plugin", PLUGINS, **variables) as address:
        assert httpx.get(f"{address}config").status_code == 401
        with pytest.raises(ValueError, match="login"):
            connect(address, auth=("guest", "wrong"))
        client = connect(address, auth=("guest", "made-up"))
        assert "not in your workspace" in refusal(client, "evaluate", str(data), PLAIN)
        name = upload(client, data)
        assert "stops a job after 0.02 minutes" in refusal(client, "score", name, {"detectors": "waiting"})
        assert list(home.glob("visitors/*"))
        until(lambda: not [*home.glob("visitors/*"), *tmp_path.glob(f"gradio/*/{data.name}")])
        assert "has expired" in refusal(client, "score", name, PLAIN)
