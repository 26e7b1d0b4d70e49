from pathlib import Path

import pytest
import yaml

import mgt_core
from mgt_core.contracts import InputError, registry
from mgt_core.models.training import loop
from mgt_core.workflows.study import run_study
from tests import synthetic

EXAMPLE = Path(__file__).parents[2] / "examples/train-all.yaml"


def test_the_example_trains_every_method_and_a_repeat_trains_none(small, data, monitor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = yaml.safe_load(EXAMPLE.read_text())
    for item in study["train"]["each"]:
        item["detector"] += "," + small(item["detector"].partition(":")[0]).partition(":")[2]
    (file := tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    folders = list(run_study(file, data, monitor))
    assert sorted(folder.name for folder in folders) == registry.group("detectors", "trained")
    assert all(answer.verdict for answer in mgt_core.detect(synthetic.text(99), detectors=folders))
    monkeypatch.setattr(loop, "train", lambda *given: 1 / 0)
    assert list(run_study(file, data, monitor)) == folders
    other = tmp_path / "other.jsonl"
    other.write_text(data.read_text().replace("river", "stream"))
    with pytest.raises(ZeroDivisionError):
        list(run_study(file, other, monitor))
    (folders[1] / "weights/model.safetensors").unlink()
    with pytest.raises(ZeroDivisionError):
        list(run_study(file, data, monitor))


def test_sections_run_in_their_natural_order_and_items_override_them(data, monitor, tmp_path):
    trained = str(tmp_path / "trained")
    study = {
        "data": str(data),
        "evaluate": {"detectors": [trained], "seed": 1, "each": [{}, {"seed": 2}]},
        "train": {"detector": "stylometric", "out": trained, "min-words": 5},
    }
    (file := tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    seeds = [yaml.safe_load((path / "summary.json").read_text())["seed"] for path in run_study(file, None, monitor)]
    assert seeds == [0, 1, 2]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("evalute: {}", "Did you mean 'evaluate'"),
        ("evaluate: {sede: 1}", "no parameter 'sede'"),
        ("evaluate: {detectors: 'lrr:modle=a'}", "no parameter 'modle'"),
        ("evaluate: {plugins: a.py}", "cannot run code"),
        ("evaluate: {trust-remote-code: true}", "cannot run code"),
        ("evaluate: {detectors: 'gptzero:url=https://a.invalid'}", "would send your texts"),
        ("build: {generator: 'openai:a@https://a.invalid/v1'}", "would send your texts"),
        ("evaluate: [1]", "must hold options"),
        ("evaluate: {", "not valid YAML"),
        ("format: 2", "upgrade"),
    ],
)
def test_the_whole_file_is_checked_before_anything_runs(rest, message, monitor, tmp_path, home):
    (file := tmp_path / "study.yaml").write_text(f"data: example\ntrain: {{detector: stylometric}}\n{rest}\n")
    with pytest.raises(InputError, match=message):
        list(run_study(file, None, monitor))
    assert not home.exists()
