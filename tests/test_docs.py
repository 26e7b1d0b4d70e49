"""The docs' links lead somewhere, the reference is fresh and whole, and the commands and snippets run as typed."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

import mgt_core
from docs import generate
from mgt_core.contracts import TextAttack, registry
from mgt_core.contracts.detectors import DEFAULT_MODEL
from mgt_core.contracts.settings import DEFAULT_GENERATOR
from mgt_core.workflows.study_file import calls_in
from tests import synthetic
from tests.data import writers
from tests.released.interface import NAMES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")])
GUIDES = [f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")) if page.stem != "glossary"]
# The app serves until it is interrupted, so the tests in ui/ start it instead.
WITH_COMMANDS = ["README.md", "CONTRIBUTING.md", *(page for page in GUIDES if page != "docs/serving.md")]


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
    sources = ("mgt_core", "detectors", "attacks", "benchmarks", "calibrations")
    for file in (*(file for name in sources for file in (ROOT / name).rglob("*.py")), *ROOT.glob("examples/*.yaml")):
        for target in re.findall(r"docs/[\w/-]+\.md", file.read_text(encoding="utf-8")):
            assert (ROOT / target).exists(), (file, target)


def test_the_readme_lists_every_page_and_counts_the_methods_rightly():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
    for kind in ("detectors", "attacks"):
        assert re.findall(rf"^\| {kind.title()} \| (\d+)", readme, re.MULTILINE) == [str(len(registry.available(kind)))]


def test_the_reference_is_fresh():
    saved, fresh = {page.name: page.read_text(encoding="utf-8") for page in generate.FOLDER.iterdir()}, generate.pages()
    assert [name for name in saved | fresh if saved.get(name) != fresh.get(name)] == [], generate.__doc__


def test_every_released_name_is_in_the_docs():
    text = "\n".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md"))
    shown = " ".join(re.findall(r"`[^`\n]+`|^#+ .*", text, re.MULTILINE))
    names = {line.split()[-1].removesuffix("=") for line in NAMES.read_text(encoding="utf-8").splitlines()}
    assert {name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", shown)} == set()


def test_the_citation_names_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_bytes())["version"] == mgt_core.__version__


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
    writers.table(Path("theirs.csv"), [{"id": f"all-{n}", "score": n % 100} for n in range(1, 401)])
    writers.essay_files(tmp_path, [synthetic.text(900 + n, sentences=15) for n in range(6)])
    writers.packed(Path("class.zip"), {f"{n}/essay.txt": synthetic.text(n) for n in range(3)})
    Path("old-essays").mkdir()
    for number in range(300):
        Path(f"old-essays/{number}.txt").write_text(synthetic.text(number, 0))
    Path("study.yaml").write_text(blocks("docs/evaluating.md", "yaml")[0])


@pytest.mark.parametrize("page", GUIDES)
def test_each_page_opens_with_a_command(page):
    assert re.match(r"# .*\n\n```sh\n(mgt|python3 run\.py)\b", (ROOT / page).read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", WITH_COMMANDS)
def test_the_commands_run_as_typed(page, desk, mgt):
    Path("mine.py").write_text("\n".join(blocks(page, "python")))
    lines = [line.partition("#")[0].strip() for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [line for line in lines if line.startswith("mgt ")]
    assert commands
    for command in commands:
        assert mgt(*shlex.split(command)[1:]).out, command


def test_the_quick_starts_snippet_runs(desk, capsys):
    [snippet] = blocks("docs/index.md", "python")
    exec(snippet, {})
    assert "Metric(value=" in capsys.readouterr().out
