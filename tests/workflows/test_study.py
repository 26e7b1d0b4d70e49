import json
import re
from pathlib import Path

import pytest
import yaml

import mgt_core
from mgt_core.contracts import InputError, registry
from mgt_core.models import hub
from mgt_core.report.tables import seeds_table
from mgt_core.store.evaluations import Evaluation
from mgt_core.training import loop
from mgt_core.workflows import planning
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
        list(run_study(file, other, monitor, overwrite=True))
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
        ("evaluate: {sede: 1}", "no parameter 'sede'. Did you mean 'seed'"),
        ("defaults: {devise: cpu}", "Did you mean 'device'"),
        ("defaults: {plugins: a.py}", "cannot run code"),
        ("evaluate: {each: [{}, {limt: 1}]}", "evaluate 2: .* Did you mean 'limit'"),
        ("evaluate: {detectors: log-rnk}", "Did you mean 'log-rank'"),
        ("evaluate: {detectors: [{model: a}]}", "has no name"),
        ("evaluate: {detectors: trained/absent}", "no earlier run writes it"),
        ("evaluate: {data: absent.jsonl}", "no earlier run writes it"),
        ("evaluate: {seed: [0, 1], out: same}", "two runs write same"),
        ("report:", "no evaluation"),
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


def test_seeds_data_sets_and_two_settings_of_a_detector_end_in_one_report(mgt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, first in (("one", 0), ("two", 100)):
        synthetic.write_jsonl(tmp_path / f"{name}.jsonl", synthetic.pairs(30, first))
    detectors = ["stylometric", {"name": "stylometric", "classifier": "decision-tree"}]
    study = {
        "data": ["one.jsonl", "two.jsonl"],
        "defaults": {"seed": [3, 4], "split": "1:0:1", "min_words": 5},
        "evaluate": {"detectors": detectors, "out": "runs/{seed}"},
        "report": {"out": "all"},
    }
    Path("study.yaml").write_text(yaml.safe_dump(study))
    assert mgt("run", "study.yaml").out.split() == ["runs/3", "runs/4", "all"]
    merged = Evaluation.read(Path("all"))
    aurocs = [r.metrics["auroc"].value for r in merged.results if r.detector == "stylometric" and "one" in r.dataset]
    rows = [[cell.text for cell in row[:5]] for row in seeds_table(merged).rows]
    assert (len(merged.results), len(rows), len(set(aurocs))) == (8, 4, 2)
    assert rows[0] == ["stylometric", "one", "clean", "2", f"{sum(aurocs) / 2:.3f}"]
    assert "Over seeds" in Path("all/report.html").read_text(encoding="utf-8")


def test_a_saved_config_reproduces_its_run_from_any_folder_and_says_what_has_changed(mgt, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    synthetic.write_jsonl(Path("source.jsonl"), synthetic.pairs(12, sentences=12))
    mgt("build", "source.jsonl", "--generator", model, "--split", "2:0:1", "--temperature", 0.6, "--out", "built")
    mgt("train", "built", "-d", "stylometric", "--seed", 5, "--out", "trained")
    mgt("evaluate", "built", "-d", "stylometric", "-a", "typo:rate=0.3", "--seed", 5, "--out", "run")
    monkeypatch.chdir(tmp_path.parent)
    for name, file in (("built", "data.jsonl"), ("trained", "seen.txt"), ("run", "predictions.csv")):
        printed = mgt("run", tmp_path / name / "config.yaml")
        assert (Path(printed.out.strip()) / file).read_bytes() == (tmp_path / name / file).read_bytes()
        assert "may differ" not in printed.err
    (built := tmp_path / "built/data.jsonl").write_text(built.read_text().replace("river", "stream"))
    assert "has changed since: the data built" in mgt("run", tmp_path / "trained").err


def test_a_finished_step_is_done_again_if_its_input_has_changed(data, monitor, tmp_path):
    (file := tmp_path / "study.yaml").write_text("train: {detector: stylometric, each: [{seed: 1}, {seed: 2}]}")

    def first():
        return next(run_study(file, data, monitor))

    assert (path := first()) == first()
    data.write_text(data.read_text().replace("river", "stream"))
    assert first() != path


def test_a_dry_run_lists_the_work_and_writes_and_loads_nothing(mgt, model, data, home, no_models, monkeypatch):
    monkeypatch.chdir(data.parent)
    monkeypatch.setattr(hub, "_needs_no_download", lambda name: name == model)
    monkeypatch.setattr(planning, "_speed", lambda device, rows=None: 1e11)
    no_models()
    large, study = "tiiuae/falcon-7b", data.with_name("study.yaml")

    def plan(*detectors):
        sections = {"build": {"generator": model, "limit": 30, "out": "built"}, "data": str(data)}
        study.write_text(yaml.safe_dump(sections | {"evaluate": {"data": "built", "detectors": list(detectors)}}))
        return mgt("run", study, "--dry-run").out

    def minutes(*detectors):
        return int(re.search(r"Estimated time: about (\d+) minutes", plan(*detectors))[1])

    printed = plan(f"rank:model={large}", "gptzero:url=http://127.0.0.1:1")
    assert all(words in printed for words in ("1. mgt build", "2. mgt evaluate built", "about 60 texts", "14.4 GB"))
    assert "without the server of gptzero" in printed
    # 60 texts of 81 tokens, at two operations for each of 3.6 billion float32 weights, take 350 s, and 30% more.
    assert minutes(f"rank:model={large}") == minutes(f"rank:model={large}", f"lrr:model={large}") == 8
    assert minutes(f"npr:model={large}") > 60
    assert (home.exists(), Path("built").exists()) == (False, False)


def test_the_data_s_path_can_stand_inside_a_name(mgt, data, tmp_path):
    (file := tmp_path / "study.yaml").write_text("evaluate: {data: '{data}/synthetic.jsonl', detectors: stylometric}")
    assert "Set data to one" in mgt("run", file, code=2).err
    assert f"mgt evaluate {data} " in mgt("run", file, "--data", data.parent, "--dry-run").out


@pytest.mark.parametrize(
    ("settings", "skipped"),
    [
        ({"architectures": ["RobertaForMaskedLM"]}, 8000),
        ({"architectures": ["LlamaForCausalLM"], "tie_word_embeddings": False}, 8000),
        ({"architectures": ["GPTNeoForCausalLM"]}, 0),
    ],
)
def test_an_estimate_counts_embeddings_only_as_an_output_layer(settings, skipped, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(settings | {"vocab_size": 1000, "hidden_size": 8}))
    assert hub.looked_up_weights(str(tmp_path)) == skipped


def test_an_attack_that_writes_on_a_cpu_is_estimated_at_the_speed_of_small_batches(mgt, data, monkeypatch):
    monkeypatch.setattr(hub, "_needs_no_download", lambda name: False)
    monkeypatch.setattr(planning, "_speed", lambda device, rows=None: 1e9 * (rows or 26))

    def minutes(**options):
        options |= {"data": str(data), "attacks": "paraphrase-llm:model=tiiuae/falcon-7b", "all_splits": True}
        (study := data.with_name("study.yaml")).write_text(yaml.safe_dump({"attack": options | {"limit": 10}}))
        return int(
            re.search(r"Estimated time: about (\d+) minutes", mgt("run", study, "--dry-run", "--device", "cpu").out)[1]
        )

    # Alone, a text costs a reading and 26 / 1.3 passes. In a batch it costs 3.5 passes.
    assert minutes() == pytest.approx(21 / 3.5 * minutes(batch_size=16), rel=0.05)
