import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest

import mgt_core
from mgt_core.contracts import InputError, registry
from mgt_core.detection.load import load_detectors
from mgt_core.store.evaluations import Evaluation
from tests import synthetic

ALONE = ["unshare", "--map-root-user", "--net"]


def test_two_workers_give_the_local_scores_through_a_kill_and_a_restart(model, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ALONE, "true"], capture_output=True, check=False).returncode:
        pytest.skip("Ray is started only in a network namespace of its own, and none can be made here")
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    with tempfile.TemporaryDirectory() as short:  # for the names of Ray's sockets
        variables = kept | {"PYTHONPATH": str(Path(__file__).parents[2]), "RAY_TMPDIR": short, "HOME": short}
        command = [*ALONE, sys.executable, Path(__file__).with_name("on_ray.py"), model]
        subprocess.run(command, cwd=tmp_path, env=variables, check=True, timeout=600)
        assert not Path(short, ".ray").exists()

    local, ray = (Evaluation.read(tmp_path / name) for name in ("local", "ray"))
    assert (len(ray.results), ray.summary.failures, (tmp_path / "killed").exists()) == (4, {}, True)
    assert [(row.id, row.meta, row.score) for row in ray.predictions] == [
        (row.id, row.meta, pytest.approx(row.score, rel=1e-5)) for row in local.predictions
    ]
    weights = defaultdict(list)
    for line in (tmp_path / "weights").read_text().splitlines():
        weights[line.split()[0]].append(line.split()[1])
    assert len(weights) >= 2
    assert all(len(set(loaded)) == 1 for loaded in weights.values())

    found = json.loads((tmp_path / "found.json").read_text())
    assert found.pop("kept") + found.pop("counted again") == 192
    assert found == {"lengths": True, "failures": {"faulty": "Its own words."}, "left": [], "sought a route": 0}


@pytest.mark.parametrize("name", ["detective", "language-experts", "ensemble"])
def test_a_trained_detector_scores_alike_once_it_is_sent_to_a_worker(name, small, stack, data, engine):
    from ray import cloudpickle

    folder = mgt_core.train(data, detector=stack() if name == "ensemble" else small(name), limit=40).path
    [fitted], texts = load_detectors([str(folder)], engine), [synthetic.text(0)]
    scores = fitted.scorer.score(texts, engine)
    assert cloudpickle.loads(cloudpickle.dumps(fitted.scorer)).score(texts, engine) == scores


def test_every_method_can_be_sent_to_a_worker():
    from ray import cloudpickle

    plugins = [*registry.available("detectors").values(), *registry.available("attacks").values()]
    methods = [plugin.model_construct() for plugin in plugins]
    assert cloudpickle.loads(cloudpickle.dumps(methods)) == methods


def test_without_ray_the_engine_says_how_to_get_it(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"pip install '.\[ray\]'"):
        mgt_core.score(data, detectors="stylometric", engine="ray")
