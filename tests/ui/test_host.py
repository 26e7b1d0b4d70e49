"""What a host does with calls and files, in this process."""

import re
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest

import mgt_core
from mgt_core.contracts import Detector, InputError, register, registry
from mgt_core.contracts.events import silent
from mgt_core.models.costs import LOADING_LOCK
from mgt_core.models.runtime import import_libraries
from mgt_core.store.files import VISITOR_LIMITS
from mgt_core.ui.app import Api
from mgt_core.ui.host import Host
from mgt_core.ui.public import is_slow
from mgt_core.ui.sources import Limits
from tests import synthetic
from tests.data import writers


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    (tmp_path / "gradio").mkdir()
    return tmp_path / "gradio"


@pytest.fixture
def public():
    host = Host(Limits(rows=90, characters=2000, upload_mb=1))
    token = VISITOR_LIMITS.set(host.visitors.visitor_limits("a visitor"))
    yield host
    VISITOR_LIMITS.reset(token)


def test_files_uploaded_together_are_one_data_set_that_outlives_gradio_s_copies(uploads):
    files = [synthetic.write_jsonl(uploads / f"{n}.jsonl", synthetic.pairs(2, first=10 * n)) for n in range(2)]
    name = Host().receive(*map(str, files))
    assert Host().receive(*map(str, files)) == name
    for file in files:
        file.unlink()
    assert len(mgt_core.load_data(name)) == 8


def test_what_a_visitor_made_can_be_used_and_shows_no_path_of_the_server(public, uploads, home):
    api = Api(public)
    name = public.receive(str(synthetic.write_jsonl(uploads / "full.jsonl", synthetic.split_pairs())))
    trained = api.train(api.attack(name, {"attacks": "typo"})["name"], {"detector": "stylometric"})
    assert str(home) not in str([trained, api.detect(synthetic.text(0), {"detectors": trained["name"]})])
    # Gradio deletes only the file that it is handed.
    assert [Path(api.download(trained["name"]).path)] == list(uploads.rglob("*.zip"))


def test_slow_methods_are_known_inside_trained_folders_and_stacks(public, uploads):
    @register("plodding")
    class Plodding(registry.find("detectors", "stylometric")):
        slow = True

    name = public.receive(str(synthetic.write_jsonl(uploads / "data.jsonl", synthetic.split_pairs())))
    for spec, slow in (("stylometric", False), ("plodding", True), ("ensemble:members=[plodding]", True)):
        trained = Api(public).train(name, {"detector": spec})["name"]
        assert is_slow(public.admit(public.plan("detect", {"texts": "any", "detectors": trained}))) == slow
    assert is_slow(public.plan("try", {"text": "any", "attacks": "paraphrase-llm"}))


@pytest.mark.parametrize("setting", ["template=a/path", "trust_remote_code=true"])
def test_a_plug_in_s_parameter_is_not_trusted_for_its_name(public, setting):
    @register("own")
    class Own(Detector):
        template: str = ""
        trust_remote_code: bool = False

        def score(self, texts, engine):
            raise NotImplementedError

    with pytest.raises(InputError, match="does not let visitors set"):
        public.plan("detect", {"texts": "any", "detectors": f"own:{setting}"})


def test_a_small_file_cannot_unpack_to_a_large_grid_or_text(public, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ300"] = "text", "stray"
    book.save(tmp_path / "honest.xlsx")
    with zipfile.ZipFile(tmp_path / "honest.xlsx") as old, zipfile.ZipFile(tmp_path / "modest.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<dimension[^>]*>", b"", old.read(name)))
    with pytest.raises(InputError, match="near ZZ300"):
        mgt_core.load_data(tmp_path / "modest.xlsx")
    *_, printed = writers.essay_files(tmp_path, [synthetic.text(n, sentences=15) for n in range(6)])
    VISITOR_LIMITS.set(replace(VISITOR_LIMITS.get(), characters=500))
    with pytest.raises(InputError, match="up to 500 characters"):
        writers.read(printed, print)


def test_documents_read_at_once_keep_their_own_texts(tmp_path):
    files = []
    for number in range(4):
        (folder := tmp_path / str(number)).mkdir()
        files += writers.essay_files(folder, [synthetic.text(10 * number + n, sentences=15) for n in range(6)])
    alone = [writers.read(file, print) for file in files]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda file: writers.read(file, print), files * 10)) == alone * 10


def test_a_loaded_detector_answers_while_another_job_loads_a_model(data):
    import_libraries()
    host, found = Host(), []
    folder = str(mgt_core.train(data, detector="stylometric").path)
    call = host.plan("detect", {"texts": synthetic.text(0), "detectors": folder})
    with LOADING_LOCK:
        (demo := threading.Thread(target=lambda: found.extend(host.run(call, silent())))).start()
        demo.join(60)
        assert found
