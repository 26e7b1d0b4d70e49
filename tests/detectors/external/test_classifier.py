import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from scipy.special import expit, logit

import mgt_core
from mgt_core.contracts import InputError, registry
from tests import synthetic

TEXT = synthetic.text(0)
CUSTOM = """
import pathlib, transformers
pathlib.Path({marker!r}).touch()
class Config(transformers.RobertaConfig):
    model_type = "custom-roberta"
class Model(transformers.RobertaForSequenceClassification):
    config_class = Config
"""


def chance(folder, classes):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")
    logits = transformers.AutoModelForSequenceClassification.from_pretrained(folder)(**tokens).logits[0].double()
    return (logits.softmax(0) if len(logits) > 1 else logits.sigmoid())[classes].sum().item()


def raw(spec, text=TEXT, **options):
    return mgt_core.detect(text, detectors=spec, **options)[0].raw


@pytest.mark.parametrize(
    ("labels", "given", "classes"),
    [
        (("Fake", "Real"), "", [0]),
        (("Human", "ChatGPT"), "", [1]),
        (("machine-generated", "human-produced"), "", [0]),
        (("AI", "not AI"), "", [0]),
        (("gpt-4", "human", "llama"), "", [0, 2]),
        (("ai",), "", [0]),
        (("LABEL_0",), ",machine=0", [0]),
        (("LABEL_0", "LABEL_1"), ",machine=label_0", [0]),
        (("human", "mixed", "ai"), ",machine=[mixed,2]", [1, 2]),
    ],
)
def test_the_machine_class_comes_from_a_clear_name_or_from_the_user(labels, given, classes, tiny, tmp_path):
    folder = tiny.classifier(tmp_path / "model", *labels)
    assert raw(f"classifier:model={folder}{given}") == pytest.approx(logit(chance(folder, classes)), abs=1e-4)


@pytest.mark.parametrize(
    ("labels", "given", "message"),
    [
        (("LABEL_0", "LABEL_1"), "", r"do not say .* 0 \(LABEL_0\), 1 \(LABEL_1\)"),
        (("NEGATIVE", "POSITIVE"), "", "do not say"),
        (("0", "1"), "", "do not say"),
        (("human", "translated"), "", "do not say"),
        (("AI-generated", "AI-paraphrased"), "", "do not say"),
        (("ai", "fake"), "", "do not say"),
        (("human", "real"), "", "do not say"),
        (("human", "mixed", "ai"), "", "do not say"),
        (("human",), "", "do not say"),
        (("a", "b"), ",machine=2", "not one class"),
        (("1", "0"), ",machine=1", "not one class"),
        (("a", "b"), ",machine=[a,b]", "every class"),
    ],
)
def test_it_is_never_guessed(labels, given, message, tiny, tmp_path):
    with pytest.raises(InputError, match=message):
        raw(f"classifier:model={tiny.classifier(tmp_path / 'model', *labels)}{given}")


def test_a_checkpoint_without_a_head_is_an_error_and_one_in_torch_s_old_format_loads(backbone, head, tmp_path):
    with pytest.raises(InputError, match="no weights for classifier"):
        raw(f"classifier:model={backbone},machine=1")
    old = shutil.copytree(head, tmp_path / "old", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(load_file(Path(head) / "model.safetensors"), old / "pytorch_model.bin")
    assert raw(f"classifier:model={old},machine=1") == pytest.approx(raw(f"classifier:model={head},machine=1"), 1e-5)
    torch.save({"weight": Path("an object")}, old / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot be loaded"):
        raw(f"classifier:model={old},machine=1")


@pytest.mark.parametrize(
    ("name", "model", "index"),
    [
        ("openai-detector", "openai-community/roberta-base-openai-detector", 0),
        ("openai-detector-large", "openai-community/roberta-large-openai-detector", 0),
        ("simpleai", "Hello-SimpleAI/chatgpt-detector-roberta", 1),
        ("radar", "TrustSafeAI/RADAR-Vicuna-7B", 0),
        ("mage", "yaful/MAGE", 0),
        ("ruatd", "orzhan/ruroberta-ruatd-binary", 0),
        ("roberta-mixed", "andreas122001/roberta-mixed-detector", 1),
        ("tmr", "Oxidane/tmr-ai-text-detector", 1),
        ("modernbert-raid", "GeorgeDrayson/modernbert-ai-detection-raid-mage", 1),
    ],
)
def test_a_published_detector_reads_its_authors_class(name, model, index, head, tiny, tmp_path):
    assert registry.find("detectors", name)().model == model
    assert expit(raw(f"{name}:model={head}")) == pytest.approx(chance(head, [index]), abs=1e-5)
    contrary = tiny.classifier(tmp_path / "model", *("human", "machine")[:: 1 - 2 * index])
    with pytest.raises(InputError, match="says otherwise"):
        raw(f"{name}:model={contrary}")


def test_vanguard_reads_its_one_logit_and_no_class_of_another_head(tiny, tmp_path, head):
    sizes = {"num_labels": 1, "cls_token_id": 0, "sep_token_id": 0}
    auto, config = transformers.AutoModelForSequenceClassification, transformers.ModernBertConfig
    folder = tiny.framed(tmp_path / "model", auto, config, **sizes)
    assert expit(raw(f"vanguard:model={folder}")) == pytest.approx(chance(folder, [0]), abs=1e-5)
    with pytest.raises(InputError, match="single logit"):
        raw(f"vanguard:model={head}")


@pytest.mark.parametrize("has_head", [True, False])
def test_desklib_s_head_reads_the_mean_of_the_states_without_padding(tiny, tmp_path, has_head):
    folder = Path(tiny.framed(tmp_path / "model", transformers.AutoModel, transformers.DebertaV2Config))
    body, words = transformers.AutoModel.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
    layer, texts = torch.nn.Linear(64, 1), [TEXT, synthetic.text(1, sentences=11)]
    expected = [layer(body(**words(text, return_tensors="pt"))[0][0].mean(0)).item() for text in texts]
    whole = torch.nn.ModuleDict({"model": body} | ({"classifier": layer} if has_head else {}))
    save_file({name: weights.clone() for name, weights in whole.state_dict().items()}, tmp_path / "weights")
    (tmp_path / "weights").replace(folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text()) | {"architectures": ["DesklibAIDetectionModel"]}
    (folder / "config.json").write_text(json.dumps(config))
    if not has_head:
        with pytest.raises(InputError, match="no weights for classifier"):
            raw(f"desklib:model={folder}")
        return
    found = mgt_core.detect(texts, detectors=f"desklib:model={folder}", batch_size=2)
    assert [each.raw for each in found] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("labels", [("generated", "human"), ("human", "generated")])
def test_autextification_is_read_by_name(labels, tiny, tmp_path):
    folder = tiny.classifier(tmp_path / "model", *labels)
    assert expit(raw(f"autextification:model={folder}")) == pytest.approx(
        chance(folder, [labels.index("generated")]), 1e-4
    )


def test_mage_reads_plain_ascii_and_refuses_what_has_none(head):
    spec = f"mage:model={head}"
    assert raw(spec, f"“Café”\n\nhttps://a.example/b a@b.example 555-010-0199 {TEXT}") == raw(spec, f'"Cafe" {TEXT}')
    assert raw(spec, f"## **5%** a/b—c , d</s> [()] {TEXT}") == raw(spec, f"5 ab - c, d {TEXT}")
    assert "ASCII" in mgt_core.detect("Слово за словом. " * 30, detectors=spec)[0].refused


def test_remote_code_runs_only_when_this_run_asks_for_it(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    folder, marker = Path(tiny.classifier(tmp_path / "custom", "human", "machine")), tmp_path / "ran"
    spec, expected = f"classifier:model={folder}", chance(folder, [1])
    (folder / "own.py").write_text(CUSTOM.format(marker=str(marker)))
    own = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "custom-roberta", "auto_map": own}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="--trust-remote-code"):
        raw(spec)
    assert not marker.exists()
    assert expit(raw(spec, trust_remote_code=True)) == pytest.approx(expected, abs=1e-5)
    assert marker.exists()


@pytest.mark.weights
def test_openai_s_detector_gives_the_published_scores(shared):
    name = "xsum_gpt-3.5-turbo.raw_data.json"
    folder = shared / "data/fastdetectgpt"
    texts = json.loads((folder / name).read_text())
    published = json.loads((folder / "published_results.json").read_text())[name]["roberta_base_openai_detector_scores"]
    for side in ("original", "sampled"):
        found = mgt_core.detect(texts[side][:4], detectors="openai-detector")
        assert [expit(each.raw) for each in found] == pytest.approx(published[side][:4], rel=0.01)
