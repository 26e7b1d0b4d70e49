"""Files that invite a wrong reading. Each gives the right records, a warning or an error, and never a quiet guess."""

import json

import pytest

from mgt_core import load_data
from mgt_core.contracts import InputError
from mgt_core.data.splits import families
from tests.data import writers

BOTH = [("one two", 0), ("three four", 1)]


def load(folder, files, **options):
    for name, content in files.items():
        (folder / "d" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "d" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_data(folder / "d" / next(iter(files)) if len(files) == 1 else folder / "d", **options)


def texts(dataset):
    return [(record.text, record.label) for record in dataset]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "text,is_ai,machine_translation\none two,0,not used\nthree four,1,not used\n"},
        {"a.csv": "generation,model,is_ai\none two,none,0\nthree four,mpt,1\n"},
        {"a.csv": "human_text,ai_text,ai_model,coherence_notes\none two,three four,gpt-4-turbo,fine\n"},
        {"a.csv": "essay,label,src\none two,1,cmv_human\nthree four,0,cmv_gpt4\n"},
        {"a.csv": "Essay,Study\ntext,the essay itself\n\ntext,label\none two,0\nthree four,1\n"},
        {"a.csv": "text,label,source\none two,0,bloomberg\nthree four,1,other\n"},
        {"a.json": '{"human": [{"text": "one two"}], "ai": [{"text": "three four"}]}'},
        {"a.json": '{"text": "About.", "rows": [{"text": "one two", "label": 0}, {"text": "three four", "label": 1}]}'},
        {"a.xml": '<a><text>x</text><r label="0" text="one two"/><b><r label="1" text="three four"/></b></a>'},
        {"a.xml": "<a><human><text>one two</text></human><ai><text>three four</text></ai></a>"},
        {
            "a.xml": "<a><r><text><paragraph>one two</paragraph></text><label>0</label></r>"
            "<r><text><paragraph>three four</paragraph></text><label>1</label></r></a>"
        },
        {"a.csv": "ｔｅｘｔ,ｌａｂｅｌ,split\none two,0,ｔｒａｉｎ\nthree four,1,ｔｅｓｔ\n"},
        {"Human/a.txt": "one two", "chatgpt-4o/a.txt": "three four"},
    ],
)
def test_the_right_records(tmp_path, files):
    assert texts(load(tmp_path, files)) == BOTH


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.csv": "text,label,model\na,1,\nb,0,gpt-4\n"}, {}, "names a generator"),
        ({"a.csv": "text,label,is_human\na,1,true\nb,0,false\n"}, {}, "human source has the label 1"),
        ({"a.csv": "text,label,author\na,1,human\nb,0,chatgpt\n"}, {}, "human source has the label 1"),
        ({"a.csv": "text,label,src\na,1,cmv_human\nb,0,cmv_gpt4\n"}, {"human_label": 0}, "human source"),
        ({"a.csv": "text,label\na,Not ChatGPT\nb,ChatGPT\n"}, {}, "not clear"),
        ({"a.csv": "key,story,label,genre\na,b c,human,essay\n"}, {}, "--text-column"),
        ({"ai.csv": "text,author\na,Human\n"}, {}, "'ai' says machine, but the author 'Human' says human"),
    ],
)
def test_a_contradiction_stops_the_reading(tmp_path, files, options, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, files, **options)


def test_a_named_human_label_leaves_plain_words_alone_and_lists_what_became_machine(tmp_path):
    files = {"a.csv": "text,label\na,human\nb,ai\n", "b.csv": "text,label\nc,1\nd,2\ne,unknown\n"}
    dataset = load(tmp_path, files, human_label=1)
    assert ([record.label for record in dataset], dataset.shape) == ([0, 1, 0, 1, 1], "flat")
    assert "read as machine: 2, unknown" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.csv", ["First.", "Review; it was good", "Well, yes."]), ("a.tsv", ['"Starts', "plain", 'ends"'])],
)
def test_unquoted_lines_stay_rows_of_their_own(tmp_path, name, expected):
    ending = "\t0\n" if name == "a.tsv" else "\n"
    content = "text" + ending.replace("0", "label") + "".join(text + ending for text in expected)
    assert [record.text for record in load(tmp_path, {name: content})] == expected


def test_what_first_appears_after_the_sampled_rows_is_read(tmp_path):
    late = load(tmp_path, {"a.csv": "human,Claude\n" + "one two,\n" * 300 + "one two,three four\n"})
    assert texts(late)[-1] == BOTH[1]
    labelled = load(tmp_path, {"a.jsonl": lines(*[{"text": "a"}] * 300, {"text": "b", "label": 1})}, assume="human")
    assert labelled.counts()["machine"] == 1
    row = {"human": "a b", "GPT4": "c d", "Unheard": "e f"}
    wide = load(tmp_path, {"a.jsonl": lines(*[row] * 300, row | {"Claude": "g h"})})
    assert (texts(wide)[-1], wide.records[-1].model) == (("g h", 1), "Claude")
    assert "Unheard" in wide.warnings[0]
    for column, value in (("is_ai", True), ("class", "machine"), ("written_by", "gpt-4")):
        rows = lines(*[{"text": "a"}] * 300, {"text": "b", column: value})
        assert texts(load(tmp_path, {"a.jsonl": rows}, assume="human"))[-2:] == [("a", 0), ("b", 1)]


def test_a_folder_called_ai_is_not_a_class_when_it_is_divided_further(tmp_path):
    load(tmp_path, {"AI/students/a.txt": "a", "AI/chatgpt/a.txt": "b"})
    assert texts(load_data(tmp_path / "d/AI")) == [("b", 1), ("a", None)]


def test_lists_that_numpy_wrote_are_not_joined(tmp_path):
    rows = [{"human_answers": "['a b'\n \"it's c\"]", "chatgpt_answers": "['d']"}]
    assert texts(load_data(writers.table(tmp_path / "a.csv", rows))) == [("a b", 0), ("it's c", 0), ("d", 1)]


def test_an_attack_on_a_human_text_keeps_its_label():
    row = {"label": 0, "sample": [{"text": "a", "attack": "src"}, {"text": "b", "attack": "typo"}]}
    assert texts(load_data([row])) == [("a", 0), ("b", 0)]


def test_windows_1252_is_decided_for_the_whole_file(tmp_path):
    expected = ["groß…", "„groß“", "créé\xa0»", "schön für Kühe"]
    dataset = load(tmp_path, {"a.csv": "\n".join(["text", *expected]).encode("cp1252")})
    assert [record.text for record in dataset] == expected


def test_split_files_keep_their_splits_and_their_own_numbering(tmp_path):
    files = {
        f"{name}.jsonl": lines({"id": 0, "original": f"a {name}", "sampled": f"b {name}"}) for name in ("test", "train")
    }
    folder = load(tmp_path, files | {"submission.csv": "id,score\n0,1\n"})
    for dataset in (folder, load_data([tmp_path / "d" / name for name in files])):
        assert [record.split for record in dataset] == ["test", "test", "train", "train"]
        assert len(set(families(dataset.records).values())) == 2


def test_a_whole_data_set_does_not_become_one_family_unnoticed(tmp_path):
    lists = {name: [f"{name} {n}" for n in range(50)] for name in ("human", "machine")}
    assert len(set(families(load(tmp_path, {"a.json": json.dumps(lists)}).records).values())) == 50
    rows = [{"text": f"t{n}", "family_id": "AB"[n % 2], "split": "train" if n < 40 else "test"} for n in range(50)]
    assert "only 2 groups" in load_data(rows).warnings[0]
    with pytest.raises(InputError, match="correct the groups"):
        load_data(rows, drop_duplicates=True)


@pytest.mark.parametrize("value", [False, "N/A", "no", "no_attack", "Original", 0, "-"])
def test_ways_of_saying_not_attacked(value):
    assert load_data([{"text": "a", "attack": value}]).records[0].attack is None


def test_matching_lengths_never_drops_most_of_a_class():
    with pytest.raises(InputError, match="Most human texts have no sentence end"):
        load_data([{"text": "no end", "label": 0}, {"text": "An end.", "label": 1}], match_lengths=True)
