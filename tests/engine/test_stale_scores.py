"""A cached score is reused only while all that it depends on is the same."""

import importlib.metadata
import subprocess
import sys

import pytest

import mgt_core
from mgt_core.models import devices
from tests import synthetic

ROWS = synthetic.pairs(2)
PLUGIN = '''
from pathlib import Path

from mgt_core.contracts import TextDetector, register


@register("weighed")
class Weighed(TextDetector):
    """The weight that a helper or a file gives."""

    file: str = ""

    def statistic(self, text):
        if self.file:
            return float(Path(self.file).read_text())
        from weighing import outer

        return outer.WEIGHT
'''


def test_another_device_runs_the_model_again_and_the_first_keeps_its_scores(model, passes, monkeypatch):
    def score_on(device):
        monkeypatch.setattr(devices, "device_name", lambda name: device)
        mgt_core.score(ROWS, detectors=f"likelihood:model={model}")
        return len(passes) / len(ROWS)

    assert list(map(score_on, ["cpu", "one GPU", "another GPU", "cpu", "one GPU"])) == [1, 2, 3, 3, 3]


@pytest.mark.parametrize("library", ["torch", "transformers", "tokenizers", "numpy", "bitsandbytes"])
def test_another_version_of_a_library_runs_the_model_again(model, passes, monkeypatch, library):
    mgt_core.score(ROWS, detectors=f"likelihood:model={model}")
    version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "99" if name == library else version(name))
    mgt_core.score(ROWS, detectors=f"likelihood:model={model}")
    assert len(passes) == 2 * len(ROWS)


def test_a_change_to_our_own_helpers_scores_again(events, monitor, monkeypatch):
    def from_cache():
        events.clear()
        mgt_core.score(ROWS, detectors="stylometric", monitor=monitor)
        return any("from the cache" in getattr(event, "text", "") for event in events)

    assert [from_cache(), from_cache()] == [False, True]
    monkeypatch.setattr("mgt_core.engine.engine.library_digest", lambda: "after an upgrade")
    assert not from_cache()


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Its weight comes from a file of the user's that it imports by way of another."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weighing").mkdir()
    (tmp_path / "weighing/__init__.py").touch()
    (tmp_path / "weighing/outer.py").write_text("from inner import WEIGHT")
    (tmp_path / "plugin.py").write_text(PLUGIN)
    return tmp_path / "plugin.py"


def test_an_edit_to_what_a_plugin_imports_gives_new_scores(plugin, tmp_path):
    script = "import mgt_core; print(mgt_core.detect('word ' * 60, detectors='weighed', plugins='plugin.py')[0].score)"
    for weight in (1.0, 20.0):
        (tmp_path / "inner.py").write_text(f"WEIGHT = {weight}")
        assert float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) == weight


def test_an_edit_to_a_file_that_a_parameter_names_gives_new_scores(plugin, tmp_path):
    for weight in (1.0, 2.0):
        (tmp_path / "weight.txt").write_text(str(weight))
        assert mgt_core.score(ROWS, detectors="weighed:file=weight.txt", plugins=plugin)[0].score == weight
