"""IMGTB's and MGT-Eval's commands. Their example files are read from ../shared; the others are our own."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from sklearn import metrics

from mgt_core.cli.compat import imgtb_methods, mgt_eval_methods
from mgt_core.contracts import specs
from mgt_core.store.evaluations import Evaluation
from tests import synthetic
from tests.servers import serving

SECRET = "a-made-up-key"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name in ("MGT_API_KEY", "OPENAI_API_KEY", "GPTZERO_API_KEY"):
        monkeypatch.setenv(name, "")


@pytest.fixture
def theirs(mgt):
    """Runs a config of ours in their form."""

    def run(kind, config, *more, code=0):
        Path("theirs.yaml").write_text(yaml.safe_dump(config))
        words = ["imgtb", "--from_config"] if kind == "imgtb" else ["mgt-eval", kind]
        return mgt("compat", *words, "theirs.yaml", *more, code=code)

    return run


@pytest.fixture
def native(theirs):
    return lambda kind, config, *more: yaml.safe_load(theirs(kind, config, "--dry-run", *more).out)


def imgtb(*methods, data=({"filepath": "a.csv"},), **shared):
    return {
        "global": {"name": "log"},
        "data": {"list": list(data)},
        "methods": {"global": shared, "list": list(methods)},
    }


def table(name="table.csv", human="0"):
    rows = [{"text": row["text"], "label": "x" if row["label"] else human} for row in synthetic.pairs(20)]
    pd.DataFrame(rows).to_csv(name, index=False)
    return name


def test_every_example_file_translates_or_names_what_is_missing(mgt, shared):
    files = sorted((shared / "peer-configs").rglob("*.yaml"))
    assert len(files) == 8
    for file in files:
        words = ["imgtb", "--from_config"] if file.parent.name == "imgtb" else ["mgt-eval", file.parent.name]
        if file.name == "build_attack_dataset.yaml":
            assert "attacks_example.json" in mgt("compat", *words, file, "--dry-run", code=2).err
        else:
            printed = mgt("compat", *words, file, "--dry-run")
            assert (yaml.safe_load(printed.out)["format"], "CUDA" in printed.err) == (1, True), file
            assert "remote" not in printed.out
    assert not list(Path().iterdir())


def test_imgtb_s_flags_give_its_results_file_with_the_numbers_of_the_run(mgt, model):
    flags = ["--dataset", table(), "--methods", "EntropyMetric", "GLTRMetric", "--base_model_name", model]
    path = Path(mgt("compat", "imgtb", *flags, "--name", "mine").out.splitlines()[-1])
    assert path == Path("results/logs/mine/benchmark_results.json")
    found, run = json.loads(path.read_text())["table"], Evaluation.read(path.parent / "runs/table")
    assert list(found) == ["EntropyMetric", "GLTRMetric"]
    for entry, result, width in zip(found.values(), run.results, (1, 4), strict=True):
        assert entry["metrics_results"]["test"]["acc"] == pytest.approx(result.metrics["accuracy"].value)
        for part, count in (("train", 28), ("test", 12)):
            labels, predictions = entry["input_data"][part]["label"], entry["predictions"][part]
            assert (len(labels), {len(each) for each in entry["criterion"][part]}) == (count, {width})
            assert entry["metrics_results"][part]["f1"] == pytest.approx(metrics.f1_score(labels, predictions))
            assert predictions == [int(chance > 0.5) for chance in entry["machine_prob"][part]]
        assert not set(entry["input_data"]["train"]["text"]) & set(entry["input_data"]["test"]["text"])
    mgt("compat", "imgtb", *flags, "--name", "mine")
    assert "--overwrite" in mgt("compat", "imgtb", *flags[:4], *flags[5:], "--name", "mine", code=2).err


def test_imgtb_s_file_runs_with_named_splits_a_repeated_method_and_a_classifier(theirs, model, head):
    Path("parts").mkdir()
    for name, first in (("test_a", 0), ("test_b", 50)):
        rows = [{"body": row["text"], "kind": 1 - row["label"], "split": "test"} for row in synthetic.pairs(12, first)]
        pd.DataFrame(rows).to_csv(f"parts/{name}.csv", index=False)
    columns = {"text_field": "body", "label_field": "kind", "human_label": 1}
    parts = {"processor": "train_test_in_multiple_files", "train_split": "test_a", "test_split": "test_b"}
    methods = [
        {"name": "LogRankMetric"},
        {"name": "LogRankMetric", "clf_algo_for_threshold": {"name": "SVC", "gamma": 2}},
        {"name": head, "model_output_machine_label": 1},
    ]
    config = imgtb(*methods, data=[{"filepath": "parts", **columns, **parts}], base_model_name=model, DEVICE="cuda")
    printed = theirs("imgtb", config)
    assert all(words in printed.err for words in ("no effect here: gamma", "CUDA"))
    found = json.loads(Path("results/logs/log/benchmark_results.json").read_text())["parts"]
    assert list(found) == ["LogRankMetric", "LogRankMetric2", head]
    tested = found["LogRankMetric"]["input_data"]["test"]
    assert dict(zip(tested["text"], tested["label"], strict=True)) == {
        row["text"]: row["label"] for row in synthetic.pairs(12, 50)
    }
    assert min(value for [value] in found["LogRankMetric"]["criterion"]["test"]) > 0
    assert found["LogRankMetric"]["metrics_results"]["test"]["acc"] > 0.9
    assert len(Evaluation.read(Path("results/logs/log/report")).by_dataset()) == 1


def test_every_name_of_theirs_becomes_a_valid_spec(native):
    [*runs] = native("imgtb", imgtb(*({"name": name} for name in imgtb_methods.NAMES)))["evaluate"]["each"]
    found = {method.name for run in runs for each in run["detectors"] for _, method in specs.parse("detectors", each)}
    assert found == set(imgtb_methods.NAMES.values())
    for name in (*mgt_eval_methods.METRICS, *mgt_eval_methods.TRAINED, "hf:a/b", "roberta-base"):
        config = {"detector": name, "dataset_train": "a.jsonl", "model1": "one/1", "model2": "two/2"}
        [(_, method)] = specs.parse("detectors", native("train", config)["train"]["detector"])
        assert "one/1" in method.models().values()
    names = [*mgt_eval_methods.TYPES, *mgt_eval_methods._ALIASES]
    listed = {"text_attacks": [{"type": name, "model": "a/b"} for name in names]}
    found = native("attack", {"data": "a.jsonl", "out": "b.jsonl", "attacks_config": listed})["attack"]["attacks"]
    wanted = {name for _, variants in mgt_eval_methods.TYPES.values() for name in variants.values()}
    assert {chain.steps[0].name for chain in specs.parse_attacks(found)} == wanted


@pytest.mark.parametrize(
    ("method", "spec", "threshold"),
    [
        ({"name": "RankMetric"}, "rank:model=openai-community/gpt2-medium", "youden"),
        ({"name": "RankMetric", "threshold": 30, "base_model_name": "a/b"}, "rank:model=a/b", -30),
        ({"name": "LoglikelihoodMetric", "threshold": -3, "base_model_name": "a/b"}, "likelihood:model=a/b", -3),
        ({"name": "EntropyMetric", "threshold": 3, "base_model_name": "a/b"}, "entropy:model=a/b", -3),
        ({"name": "DetectLLM_LLR", "threshold": -1.2, "base_model_name": "a/b"}, "lrr:model=a/b", 1.2),
        ({"name": "BinocularsMetric", "threshold": 0.25}, "binoculars:preset=paper", -0.75),
        ({"name": "roberta-base-openai-detector"}, "openai-detector", 0),
        (
            {"name": "a/b", "finetune": True, "learning_rate": "3e-5"},
            "finetuned:model=a/b,learning_rate=3e-5",
            "probability",
        ),
    ],
)
def test_imgtb_s_methods_keep_their_defaults_and_their_direction(native, method, spec, threshold):
    [run] = native("imgtb", imgtb(method))["evaluate"]["each"]
    assert (run["detectors"], run["threshold"], run["split"]) == ([spec], threshold, "0.7:0:0.3")


def test_mgt_eval_s_four_verbs_hand_their_files_on(theirs, model, backbone):
    synthetic.write_jsonl(Path("human.jsonl"), [row for row in synthetic.pairs(20, sentences=14) if not row["label"]])
    build = {"data": "human.jsonl", "out": "data/b.jsonl", "hf_model": model, "prefix_k_tokens": 6}
    ratios = {"enable_dataset_split": 1, "split_train_ratio": 2, "max_new_tokens": 80, "hf_trust_remote_code": 1}
    assert "cannot turn on remote code" in theirs("build", build | ratios).err
    assert json.loads(Path("data/b.build/summary.json").read_text())["config"]["trust_remote_code"] is False
    theirs("attack", {"data": "data/b.test.jsonl", "out": "data/a.jsonl", "attack_types": "typo,homo"})
    metric = {"detector": "logrank", "model1": model, "device": "cuda:0", "bf16": True}
    detect = {"data": "data/b.test.jsonl", "attack_dataset": "data/a.jsonl", "threshold": 0.7}
    assert "only ranking metrics" in theirs("detect", metric | detect, "--dry-run").err
    theirs("train", metric | {"dataset_train": "data/b.train.jsonl"})
    theirs("detect", metric | detect | {"out": "runs/metric"})
    tuned = {"detector": f"hf:{backbone}", "dataset_train": "data/b.train.jsonl", "dataset_val": "data/b.dev.jsonl"}
    theirs("train", tuned | {"lr": "5e-3", "fp16": True}, "--epochs", 1, "--max_length=32")
    theirs("detect", {"detector": "hfcls", "model1": None, "out": "runs/tuned"} | detect)
    for name in ("metric", "tuned"):
        run = Evaluation.read(Path("runs", name))
        assert {result.attack for result in run.results} == {None, "typo", "diacritic"}
        assert all(row.prediction == (row.probability > 0.7) for row in run.predictions)


def test_a_key_in_their_file_reaches_its_server_and_nothing_else(theirs, tmp_path):
    synthetic.write_jsonl(Path("human.jsonl"), synthetic.pairs(1, sentences=30)[:1])
    sent = []

    def answer(request):
        sent.append(request.headers["Authorization"])
        return 200, {"choices": [{"message": {"content": synthetic.text(9)}, "finish_reason": "stop"}]}, {}

    build = {"data": "human.jsonl", "out": "b.jsonl", "backend": "openai", "api_model": "m", "api_key": SECRET}
    with serving(answer) as address:
        printed = theirs("build", build | {"api_base": f"{address}/v1", "other_key": SECRET})
    Path("theirs.yaml").unlink()
    assert (set(sent), SECRET in printed.out + printed.err) == ({f"Bearer {SECRET}"}, False)
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]
    assert "MGT_TRUSTED_SERVERS" in theirs("build", build | {"api_base": "https://a.invalid"}, code=2).err


SERVERS = [
    {"type": "para", "backend": "api", "model": "m", "base_url": f"https://{n}.invalid", "api_key": n} for n in "ab"
]


@pytest.mark.parametrize(
    ("kind", "config", "words"),
    [
        ("imgtb", imgtb({"name": "EntropyMetrik"}, {"name": "MyOwn"}), ["Did you mean 'EntropyMetric'", "my-own"]),
        ("imgtb", imgtb({"name": "RankMetric"}, data=[{"filepath": "a.csv", "processor": "mine"}]), ["reader mine"]),
        ("imgtb", imgtb({"name": "RankMetric"}, data=[]), ["No data set"]),
        ("imgtb", {"methods": []}, ["must hold keys"]),
        ("train", {"detector": "taste", "dataset_train": "a"}, ["taste is not among"]),
        ("train", {"detector": "lrr"}, ["no dataset_train"]),
        ("detect", {"detector": "coco", "data": "a"}, ["holds no trained coco"]),
        ("detect", {"detector": "lrr", "data": "a", "sample_k": "many"}, ["sample_k must be a number"]),
        ("attack", {"data": "a", "out": "b.jsonl", "attack": ["tyop"]}, ["Did you mean 'typo'"]),
        ("attack", {"data": "a", "out": "b.jsonl", "attacks_config": {"text_attacks": SERVERS}}, ["several servers"]),
    ],
)
def test_all_that_is_missing_is_named(theirs, kind, config, words):
    printed = theirs(kind, config, "--dry-run", code=2).err
    assert all(each in printed for each in words), printed
