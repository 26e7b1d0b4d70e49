"""The docs' links lead somewhere, their generated page is fresh, and their commands and snippets run as typed."""

import re
import shlex
from pathlib import Path

import pytest

from docs import make_catalogue
from mgt_core.contracts import TextAttack, registry
from mgt_core.contracts.detectors import DEFAULT_MODEL
from mgt_core.contracts.settings import DEFAULT_GENERATOR
from mgt_core.workflows.study import calls_in
from tests import synthetic
from tests.data import writers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*.md")]
GUIDES = ("attacks", "building", "choosing", "comparing", "plugins", "studies", "training")
# These need the real models, a GPU, a server, a cluster, or data that is not ours to ship.
NOT_QUICK = re.compile(r"@raid|localhost|xsum_|preset=gpu|^mgt app|^mgt evaluate (-a homoglyph|$)")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_page_and_heading_that_the_code_or_the_docs_point_to_exists():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            assert (file := page.parent / (target or page.name)).exists(), (page, target)
            assert not anchor or anchor in anchors(file), (page, target, anchor)
    for file in (*(ROOT / "mgt_core").rglob("*.py"), *ROOT.glob("examples/*.yaml")):
        for target in re.findall(r"docs/[\w-]+\.md", file.read_text(encoding="utf-8")):
            assert (ROOT / target).exists(), (file, target)


def test_the_readme_lists_every_page_and_counts_the_methods_rightly():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
    for kind in ("detectors", "attacks"):
        assert set(re.findall(rf"(\d+) {kind}", readme)) == {str(len(registry.available(kind)))}


def test_the_catalogue_is_fresh():
    assert make_catalogue.PAGE.read_text(encoding="utf-8") == make_catalogue.catalogue(), make_catalogue.__doc__


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.yaml")), ids=lambda file: file.name)
def test_each_example_study_is_listed_and_names_only_real_options_and_methods(file):
    assert f"`{file.name}`" in (ROOT / "examples/README.md").read_text(encoding="utf-8")
    assert [method for call in calls_in(file.read_bytes(), file.name, "DATA") for method in call.methods()]


def test_the_robustness_study_has_every_attack_that_needs_no_model():
    call, *_ = calls_in((ROOT / "examples/robustness.yaml").read_bytes(), "robustness.yaml", "DATA")
    free = {name for name, attack in registry.available("attacks").items() if issubclass(attack, TextAttack)}
    assert free <= {method.name for method in call.methods()}


@pytest.fixture
def desk(tmp_path, monkeypatch, model, filler, backbone):
    """A working folder with the files that the docs name, and tiny models in folders named as the default ones."""
    monkeypatch.chdir(tmp_path)
    tiny = {
        DEFAULT_MODEL: model,
        DEFAULT_GENERATOR: model,
        "google-t5/t5-small": filler,
        "distilbert/distilroberta-base": backbone,
    }
    for name, folder in (tiny | {"distilbert/distilgpt2": model}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(folder)

    def essays(first, count):
        return [{"text": synthetic.text(n, 0, 12), "writer": "ab"[n % 2]} for n in range(first, first + count)]

    Path("essays").mkdir()
    writers.table(Path("essays/all.csv"), essays(0, 400))
    writers.table(Path("essays.csv"), essays(0, 40))
    writers.table(Path("other-essays.csv"), essays(400, 300))
    rows = [row | {"source": ("news", "notes")[n // 2 % 2]} for n, row in enumerate(synthetic.pairs(40))]
    for name in ("data.jsonl", "DATA/a.jsonl", "OTHER/a.jsonl"):
        Path(name).parent.mkdir(exist_ok=True)
        synthetic.write_jsonl(Path(name), synthetic.pairs(5, 50) if "OTHER" in name else rows)
    writers.table(Path("theirs.xlsx"), rows)
    writers.table(Path("theirs.csv"), [{"id": f"all-{n}", "score": n} for n in range(1, 401)])
    writers.essay_files(tmp_path, [synthetic.text(900 + n, sentences=15) for n in range(6)])
    writers.packed(Path("class.zip"), {f"{n}/essay.txt": synthetic.text(n) for n in range(3)})
    Path("old-essays").mkdir()
    for number in range(300):
        Path(f"old-essays/{number}.txt").write_text(synthetic.text(number, 0))
    Path("study.yaml").write_text(blocks("docs/studies.md", "yaml")[0])


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in GUIDES)])
def test_the_commands_run_as_typed(page, desk, mgt):
    Path("mine.py").write_text("\n".join(blocks(page, "python")))
    lines = [line.partition("#")[0].strip() for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [line for line in lines if line.startswith("mgt ") and not NOT_QUICK.search(line)]
    assert commands
    for command in commands:
        assert mgt(*shlex.split(command)[1:]).out, command


@pytest.mark.parametrize(("page", "printed"), [("README.md", "Metric(value="), ("docs/usage.md", "too short")])
def test_the_snippets_run(page, printed, desk, capsys):
    [snippet] = blocks(page, "python")
    exec(snippet, {})
    assert printed in capsys.readouterr().out
