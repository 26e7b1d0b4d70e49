import zlib
from pathlib import Path

import hypothesis
import numpy as np
import pytest

from mgt_core.cli import main
from mgt_core.contracts import Monitor, registry
from mgt_core.contracts.settings import DEFAULT_EMBEDDER
from mgt_core.contracts.specs import format_spec, parse
from mgt_core.engine.engine import LocalEngine
from tests import synthetic

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")

# The path from a file to a verdict and its error rates, and the promises to users. It must take under three minutes.
QUICK = (
    "attacks/test_every_attack.py", "cli/test_commands.py", "contracts/test_scores.py", "contracts/test_specs.py",
    "data/formats/test_documents.py", "data/test_labels.py", "data/test_schema.py", "data/test_splits.py",
    "detection/test_certify.py", "detection/test_verdicts.py", "detectors/zero_shot/test_formulas.py", "released",
    "stats/test_calibration.py", "stats/test_certification.py", "stats/test_metrics.py", "store", "text",
    "workflows/test_detect.py", "workflows/test_evaluate.py",
)  # fmt: skip


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    paths = [(Path(__file__).parent / name).resolve(strict=True) for name in QUICK]
    for item in items:
        if any(map(item.path.is_relative_to, paths)) and not any(map(item.get_closest_marker, ("weights", "browser"))):
            item.add_marker("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has its own cache and workspace, and leaves no plug-in registered."""
    monkeypatch.setenv("MGT_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(registry, "_plugins", {kind: registry.available(kind) for kind in registry._plugins})
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def no_sentence_encoder(request, monkeypatch):
    """Attacks check a rewrite's meaning by default. Counts of words stand in for that model, to spare a download."""
    embed = LocalEngine.embed

    def counted(text):
        vector = np.bincount([zlib.crc32(word.encode()) % 512 for word in ["", *text.split()]], minlength=512)
        return vector / np.linalg.norm(vector)

    def without_download(engine, name, texts):
        return list(map(counted, texts)) if name == DEFAULT_EMBEDDER else embed(engine, name, texts)

    if not request.node.get_closest_marker("weights"):
        monkeypatch.setattr(LocalEngine, "embed", without_download)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference scores and real data, in ../shared, are not part of the project")
    return folder


@pytest.fixture(scope="session")
def tiny():
    from tests import tiny

    return tiny


@pytest.fixture(scope="session")
def model(tiny, tmp_path_factory):
    """A causal model that has learnt the synthetic sentences."""
    return tiny.gpt2(tmp_path_factory.mktemp("model"), steps=120)


@pytest.fixture(scope="session")
def sibling(tiny, tmp_path_factory):
    """A weaker model with the same tokenizer."""
    return tiny.gpt2(tmp_path_factory.mktemp("sibling"), seed=1, steps=15)


@pytest.fixture(scope="session")
def deep(tiny, tmp_path_factory):
    """A causal model with three layers."""
    import transformers

    return tiny.untrained(tmp_path_factory.mktemp("deep"), transformers.LlamaConfig, num_hidden_layers=3)


@pytest.fixture(scope="session")
def encoder(tiny, tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("encoder")
    return tiny.untrained(folder, transformers.RobertaConfig, transformers.AutoModelForMaskedLM)


@pytest.fixture(scope="session")
def filler(tiny, tmp_path_factory):
    return tiny.t5(tmp_path_factory.mktemp("filler"))


@pytest.fixture(scope="session")
def bart(tiny, tmp_path_factory):
    return tiny.bart(tmp_path_factory.mktemp("bart"))


@pytest.fixture(scope="session")
def rewriter(tiny, model, tmp_path_factory):
    return tiny.chat(tmp_path_factory.mktemp("rewriter"), model)


@pytest.fixture(scope="session")
def backbone(tiny, tmp_path_factory):
    import transformers

    return tiny.framed(tmp_path_factory.mktemp("backbone"), transformers.AutoModelForMaskedLM)


@pytest.fixture(scope="session")
def longformer(tiny, tmp_path_factory):
    import transformers

    sizes = {"attention_window": 16, "max_position_embeddings": 1026}
    folder = tmp_path_factory.mktemp("longformer")
    return tiny.framed(folder, transformers.AutoModelForMaskedLM, transformers.LongformerConfig, **sizes)


@pytest.fixture(scope="session")
def tagger(tiny, tmp_path_factory):
    return tiny.tagger(tmp_path_factory.mktemp("tagger"))


@pytest.fixture(scope="session")
def head(tiny, tmp_path_factory):
    """A classifier whose labels have no names."""
    return tiny.classifier(tmp_path_factory.mktemp("head"), "LABEL_0", "LABEL_1")


@pytest.fixture(scope="session")
def small(backbone, longformer, tagger, filler, model):
    """The spec of a trained method with tiny models, and any other settings."""
    own = {
        "longformer": {"model": longformer},
        "coco": {"tagger": tagger},
        "imbd": {"model": model},
        "ddl": {"model": model},
        "pecola": {"filler": filler},
        "greater": {"masked_model": backbone, "surrogate": backbone},
    }
    usual = {"model": backbone, "epochs": 1, "batch_size": 8, "accumulation": 1, "learning_rate": 0.003}
    return lambda name, **settings: format_spec(name, usual | {"max_tokens": 64} | own.get(name, {}) | settings)


@pytest.fixture(scope="session")
def stack(model, sibling):
    """The spec of the ensemble with tiny models, and any other settings."""
    members = [format_spec("token-profile", {"observer": model, "performer": sibling}), "stylometric"]
    return lambda **settings: format_spec("ensemble", {"members": members} | settings)


@pytest.fixture
def recipe(small):
    return lambda name, **settings: parse("detectors", small(name, **settings))[0][1]


@pytest.fixture
def mgt(capsys):
    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert ending.value.code == code, printed.err
        return printed

    return run


@pytest.fixture
def events():
    return []


@pytest.fixture
def monitor(events):
    return Monitor(events.append)


@pytest.fixture
def engine(monitor):
    return LocalEngine(monitor, device="cpu", cache=False)


@pytest.fixture
def data(tmp_path):
    """20 training, 5 validation and 20 test pairs."""
    return synthetic.write_jsonl(tmp_path / "synthetic.jsonl", synthetic.split_pairs())


@pytest.fixture
def mixed(monkeypatch):
    """Batch different texts together, as on a GPU."""
    from mgt_core.models.loading import LoadedModel

    monkeypatch.setattr(LoadedModel, "mixes_texts", True)


@pytest.fixture
def no_models(monkeypatch):
    """Call it, and asking for any model's weights fails the test from then on."""
    return lambda: monkeypatch.setattr(LocalEngine, "load", lambda *given: pytest.fail("a model was needed"))


@pytest.fixture
def passes(monkeypatch):
    """Each (model, text) that is run from now on."""
    from mgt_core.engine import forward

    seen, plan_pass = [], forward.plan_pass

    def spy(requests, texts, runtime):
        models = {runtime.resolve(name).source for r in requests for name in (r.model, r.reference) if name}
        seen.extend((model, text) for model in sorted(models) for text in texts)
        return plan_pass(requests, texts, runtime)

    monkeypatch.setattr(forward, "plan_pass", spy)
    return seen
