import re
from pathlib import Path

import pytest

import mgt_core
from mgt_core.contracts import InputError, TextDetector, register, registry
from tests import synthetic

PLUGIN = """
from mgt_core.contracts import TextDetector, register

@register("{name}")
class Mine(TextDetector):
    def statistic(self, text):
        return {value}
"""


def test_the_documented_plugins_run(tmp_path, data, model):
    guide = (Path(__file__).parents[2] / "docs/plugins.md").read_text(encoding="utf-8")
    (file := tmp_path / "mine.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)))
    run = mgt_core.evaluate(data, plugins=file, detectors=f"top-share:model={model},k=3", attacks="shout")
    clean, shouted = run.results
    assert clean.metrics["auroc"].value > 0.95
    assert shouted.metrics["asr"].value > 0.5
    (tmp_path / "chat.log").write_text("student: one two\nassistant: three four\n")
    assert [record.label for record in mgt_core.load_data(tmp_path / "chat.log", reader="chat-log")] == [0, 1]


def test_editing_a_plugin_is_not_hidden_by_the_cache(tmp_path):
    for value in (1, 22):
        (file := tmp_path / "mine.py").write_text(PLUGIN.format(name="mine", value=value))
        [answer] = mgt_core.detect(synthetic.text(0), plugins=file, detectors="mine")
        assert answer.score == value


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (PLUGIN.format(name="log-rank", value=1), "is taken"),
        (PLUGIN.format(name="My Detector", value=1), "lower case with hyphens"),
        ("import no_such_package", "ModuleNotFoundError"),
    ],
)
def test_a_faulty_plugin_is_reported(tmp_path, code, message):
    (file := tmp_path / "mine.py").write_text(code)
    with pytest.raises(InputError, match=message):
        registry.load_files([file])


def test_an_incomplete_plugin_is_refused():
    with pytest.raises(InputError, match="must define statistic"):
        register("unfinished")(type("Unfinished", (TextDetector,), {"__module__": __name__}))


def test_entry_points_add_plugins_and_a_broken_one_is_listed(tmp_path, monkeypatch):
    (tmp_path / "their_plugin.py").write_text(PLUGIN.format(name="theirs", value=1))
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[mgt_core.plugins]\ngood = their_plugin\nbad = no_such_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_broken", {})
    registry._discover.cache_clear()
    assert "theirs" in registry.available("detectors")
    assert "no_such_module" in registry.broken()["bad"]


def test_detectors_from_one_factory_do_not_share_cached_scores():
    def make(value):
        @register(f"constant-{value}")
        class Constant(TextDetector):
            def statistic(self, text):
                return value

        return Constant.name

    assert [mgt_core.detect(synthetic.text(0), detectors=make(value))[0].score for value in (1, 2)] == [1, 2]


def test_a_plugin_edited_while_it_is_loaded_does_not_poison_the_cache(tmp_path):
    (file := tmp_path / "mine.py").write_text(PLUGIN.format(name="mine", value=1))
    registry.load_files([file])
    file.write_text(PLUGIN.format(name="mine", value=2))
    scores = [mgt_core.detect(synthetic.text(0), detectors="mine", plugins=files)[0].score for files in ([], [file])]
    assert scores == [1, 2]
