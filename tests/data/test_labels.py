"""What a label says beyond 0 and 1 is kept, and a stated class wins over a name that only suggests one."""

import json

import datasets
import pytest

from mgt_core import load_data
from mgt_core.contracts import InputError
from mgt_core.data.dataset import save_records
from tests.data import writers

NAMES = ["human", "GPT-4", "llama", "mixed"]
KEPT = [(0, None, "human"), (1, "GPT-4", "GPT-4"), (1, "llama", "llama"), (1, None, "mixed")]


def rows(names, column="label"):
    return [{"text": f"text {number}", column: name} for number, name in enumerate(names)]


def kept(dataset):
    return [(record.label, record.model, record.author_class) for record in dataset]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "xml", "xlsx", "parquet"])
@pytest.mark.parametrize("column", ["label", "class"])
def test_original_labels_survive_every_format_and_round_trip(tmp_path, suffix, column):
    dataset = load_data(writers.table(tmp_path / f"a.{suffix}", rows(NAMES, column)), human_label="human")
    save_records(tmp_path / "saved.jsonl", dataset)
    for again in (dataset, tmp_path / "saved.jsonl", dataset.frame(), dataset.records):
        assert kept(load_data(again)) == KEPT


def test_class_names_are_kept_rather_than_their_numbers():
    features = datasets.Features({"text": datasets.Value("string"), "label": datasets.ClassLabel(names=NAMES)})
    table = datasets.Dataset.from_list(rows(range(4)), features=features)
    assert kept(load_data(table, human_label="human")) == KEPT


def test_a_label_fills_only_an_empty_model_and_only_of_a_machine_text():
    named = [row | {"model": model} for row, model in zip(rows(NAMES[:3]), [None, "gpt-4-0613", ""], strict=True)]
    assert [record.model for record in load_data(named)] == [None, "gpt-4-0613", "llama"]
    assert kept(load_data(rows(["Claude", "ai"]), human_label="Claude")) == [(0, None, "Claude"), (1, None, "ai")]
    by_model = load_data(rows(["human", "Unheard-7B"], "model"), label_column="model", human_label="human")
    assert [record.model for record in by_model] == [None, "Unheard-7B"]


def test_plain_labels_and_saved_records_get_nothing_added(tmp_path):
    for names in (["Human", "AI"], [0, 1], ["false", "true"]):
        assert [record.meta for record in load_data(rows(names))] == [{}, {}]
    saved = load_data([{"id": "s", "text": "saved", "label": 1}]).records
    assert load_data([saved, rows(NAMES[:3])]).records[:1] == saved


def test_labels_in_rows_that_hold_several_texts_are_kept():
    row = {"original": "a b", "sample": [{"text": "c d"}, {"text": "e f", "label": "mixed"}], "label": "gpt-4"}
    assert kept(load_data([row])) == [(0, None, None), (1, "gpt-4", "gpt-4"), (1, None, "mixed")]
    wide = load_data(
        [{"native": "a", "learner": "b", "x": "c"}], human_column=["native", "learner"], machine_column="x"
    )
    assert kept(wide) == [(0, None, "native"), (0, None, "learner"), (1, "x", None)]


def tree(root, folders):
    for folder in folders.split():
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / "essay.txt").write_text(folder)
    return root


def read(data, **options):
    """Each text is the name of its place."""
    return {r.text: r.model or {0: "human", 1: "machine", None: None}[r.label] for r in load_data(data, **options)}


@pytest.mark.parametrize("assume", [None, "human"])
@pytest.mark.parametrize("name", ["Claude", "Gemma", "AI", "Ai", "LLM", "Villamar", "Gemma_2", "2021/Claude/AI"])
def test_whatever_could_be_a_pupil_is_human_inside_a_folder_called_human(tmp_path, name, assume):
    root = tree(tmp_path / "d", f"human/{name} machine/gpt-4")
    shell = [list(root.glob("*/*")), list(root.glob("*/*/*.txt"))] if "/" not in name else []
    for data in (root, root / "human", [root / "human", root / "machine"], *shell):
        assert read(data, assume=assume)[f"human/{name}"] == "human"


@pytest.mark.parametrize(
    ("folders", "assume", "expected"),
    [
        ("Claude Gemma Tom AI", None, [None] * 4),
        ("Claude Gemma Tom AI", "human", ["human"] * 4),
        ("essays/Claude", None, [None]),
        ("essays/Claude", "human", ["human"]),
        ("Claude Gemma", "machine", ["Claude", "Gemma"]),
        ("Claude Tom ChatGPT", "human", ["human", "human", "ChatGPT"]),
        ("AI History", None, [None, None]),
        ("x/AI", None, ["machine"]),
        ("students/AI human_2024/AI", None, [None, None]),
        ("Gemma_12 Claude_2024", None, [None, None]),
        ("x/AI", "human", ["human"]),
        ("AI students", "human", ["machine", "human"]),
        ("human AI", "human", ["human", "machine"]),
        ("human Claude gpt-4", None, ["human", "Claude", "gpt-4"]),
        ("Claude gpt-4", None, ["Claude", "gpt-4"]),
        ("opt-125m gemma-2-9b", None, ["opt-125m", "gemma-2-9b"]),
        ("machine/gpt-4 machine/Claude machine/other", None, ["gpt-4", "Claude", "machine"]),
        ("AI/human AI/machine gpt-4/human gpt-4/machine", None, ["human", "machine", "human", "gpt-4"]),
    ],
)
def test_folders_at_any_depth(tmp_path, folders, assume, expected):
    assert read(tree(tmp_path / "d", folders), assume=assume) == dict(zip(folders.split(), expected, strict=True))


def test_a_name_that_was_passed_over_is_reported(tmp_path):
    assert "1 texts under Claude have no label" in load_data(tree(tmp_path, "Claude Tom")).warnings[0]


@pytest.mark.parametrize(
    ("folders", "assume", "message"),
    [
        ("human/gpt-4", None, "'human' says human, but 'gpt-4' inside it says machine"),
        ("human/2021/Machine", "human", "'human' says human, but 'Machine' inside it says machine"),
        ("machine/Human", None, "'machine' says machine, but 'Human' inside it says human"),
        ("machine", "human", "--assume says human, but the name 'machine'"),
        ("human", "machine", "--assume says machine, but the name 'human'"),
        ("human Claude", "human", "--assume says human, but the name 'Claude'"),
        ("AI 2019", "human", "--assume says human, but the name 'AI'"),
    ],
)
def test_signs_that_conflict_are_both_named(tmp_path, folders, assume, message):
    with pytest.raises(InputError, match=message):
        load_data(tree(tmp_path / "d", folders), assume=assume)


@pytest.mark.parametrize("kind", ["xlsx", "json", "xml"])
def test_sheets_keys_and_elements_are_read_like_folders(tmp_path, kind):
    def file(stem, *names):
        path = tmp_path / f"{stem}.{kind}"
        if kind == "xlsx":
            return writers.workbook(path, {name: [["text"], [name]] for name in names})
        elements = "".join(f"<{name}><text>{name}</text></{name}>" for name in names)
        path.write_text(
            json.dumps({name: [{"text": name}] for name in names}) if kind == "json" else f"<a>{elements}</a>"
        )
        return path

    assert read(file("human", "Claude", "Tom")) == {"Claude": "human", "Tom": "human"}
    assert read(file("class", "Claude", "Tom")) == {"Claude": None, "Tom": None}
    assert read(file("class", "Claude", "Tom"), assume="human") == {"Claude": "human", "Tom": "human"}
    assert read(file("study", "Human", "Claude")) == {"Human": "human", "Claude": "Claude"}
    with pytest.raises(InputError, match="'human' says human, but 'gpt-4'"):
        load_data(file("human", "gpt-4", "Tom"))


def test_tables_in_named_places(tmp_path):
    def table(name, **row):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return writers.table(path, [row])

    assert read(table("human/AI.csv", text="a b")) == {"a b": "human"}
    assert read(table("a/human.csv", text="a b", author="Claude")) == {"a b": "human"}
    assert read(table("b/labelled.csv", text="a b", author="Gemma Smith", label=0)) == {"a b": "human"}
    assert read(table("c/gpt-4/a.csv", text="a b", label=0).parent) == {"a b": "human"}
    assert read(table("d/machine/gpt-4.csv", text="a b").parent) == {"a b": "gpt-4"}
    assert read(table("e/column.csv", Claude="a b"), assume="human") == {"a b": "human"}
    with pytest.raises(InputError, match="line 2: the name 'human' says human, but the label '1' says machine"):
        load_data(clash := table("f/human.csv", text="a b", label=1))
    assert read(clash, label_column="label") == {"a b": "machine"}
    assert read(clash, human_label=1) == {"a b": "human"}


@pytest.mark.parametrize("name", ["AI", "synthetic", "machine-generated-text"])
def test_a_study_may_be_named_after_machines(tmp_path, name):
    root = tree(tmp_path / name, "human machine")
    writers.table(root / "more.csv", [{"text": "a", "label": 0}])
    assert read(root) == {"human": "human", "machine": "machine", "a": "human"}
