import csv
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mgt_core import load_data
from mgt_core.contracts import InputError, Record
from mgt_core.data.dataset import save_records

reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
texts = st.text(min_size=1).filter(str.strip)
names = st.text("abc07-", min_size=1)
records = st.lists(
    st.builds(
        Record,
        id=names,
        text=texts,
        label=st.sampled_from([0, 1, None]),
        group=st.none() | names,
        split=st.sampled_from([None, "train", "validation", "test"]),
        meta=st.dictionaries(names, st.integers() | st.text() | st.lists(st.booleans())),
    ),
    min_size=1,
    unique_by=lambda record: record.id,
)


def load(tmp_path, name, content):
    (file := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_data(file)


def essentials(dataset):
    return [(record.id, record.text, record.label) for record in dataset]


@reuses_folder
@given(records)
def test_saved_records_read_back_whole(tmp_path, records):
    save_records(tmp_path / "saved.jsonl", records)
    assert load_data(tmp_path / "saved.jsonl").records == records


@reuses_folder
@given(
    st.lists(texts.filter(lambda text: not {"\r", "\0"} & set(text)), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_text_survives_csv(tmp_path, texts, delimiter, encoding):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([["label", "text"], *(["1", text] for text in texts)])
    assert [record.text for record in load(tmp_path, "a.csv", content.getvalue().encode(encoding))] == texts


@reuses_folder
@given(st.binary() | st.text('{}[]",:text1\n').map(str.encode), st.sampled_from(["a.csv", "a.json", "a.jsonl"]))
def test_any_bytes_give_records_or_a_message(tmp_path, content, name):
    try:
        outcome = load(tmp_path, name, content).records
    except InputError as error:
        outcome = str(error)
    assert outcome


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,text,label\n007,NA,0\n8,café,1\n"),
        ("a.csv", "Export\r\n\r\nID;Text;Label\r\n007;NA;Human\r\n;;\r\n8;café;AI\r\n".encode("cp1252")),
        ("a.csv", "id,text,label\r007,NA,0.0\r8,café,1.0\r"),
        ("a.jsonl", '{"id": "007", "text": "NA", "label": 0}\n\n{"id": 8, "text": "café", "label": "machine"}'),
        ("a.json", '[{"id": "007", "text": "NA", "label": 0}, {"id": 8, "text": "café", "label": 1}]'),
    ],
)
def test_files_as_people_save_them_give_the_same_records(tmp_path, name, content):
    assert essentials(load(tmp_path, name, content)) == [("007", "NA", 0), ("8", "café", 1)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps({"original": ["h1", "h2"], "sampled": ["m1", "m2"]})),
        ("a.csv", "original,sampled\nh1,m1\nh2,m2\n"),
    ],
)
def test_pairs_become_two_records_of_one_group(tmp_path, name, content):
    assert [(r.id, r.text, r.label, r.group) for r in load(tmp_path, name, content)] == [
        ("a-1-human", "h1", 0, "a-1"),
        ("a-1-machine", "m1", 1, "a-1"),
        ("a-2-human", "h2", 0, "a-2"),
        ("a-2-machine", "m2", 1, "a-2"),
    ]


def test_repeated_ids_become_unique_and_tie_their_records_together():
    dataset = load_data([{"id": id, "text": "x"} for id in ("same", "same", "records-1")])
    assert len({record.id for record in dataset}) == 3
    assert [record.group for record in dataset] == ["same", "same", None]


def test_every_bad_row_is_listed_with_its_line(tmp_path):
    dataset = load(tmp_path, "a.jsonl", '{"text": "kept"}\n{"text": " "}\n[1]\n{"text": "\\ud800"}\n{"text": "cut')
    assert [record.text for record in dataset] == ["kept"]
    assert [item.where for item in dataset.skipped] == ["line 2", "line 3", "line 4", "line 5"]
    assert "4 of 5" in dataset.warnings[0]


def test_a_folder_is_one_data_set(tmp_path):
    (tmp_path / "data/deep").mkdir(parents=True)
    (tmp_path / "data/a.csv").write_text("text,label\none,0\n")
    (tmp_path / "data/deep/a.jsonl").write_text('{"text": "two", "label": 1}')
    assert essentials(load_data(tmp_path / "data")) == [("a-1", "one", 0), ("deep/a-1", "two", 1)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "holds no records"),
        ("a.csv", "colour,size\nred,1\n", "no text column"),
        ("a.csv", "text,label\nx,maybe\n", "line 2.*'maybe'"),
        ("a.csv", 'text,label\n"x,1\n', "line 2: a quote is not closed"),
        ("a.csv", "text,Text\nx,y\n", "same name"),
        ("a.csv", b"PK\x03\x04\x14\0\0\0\x08\0", "not a plain text file"),
        ("a.json", "[" * 100_000, "nested deeper than the limit"),
        ("a.json", '{"original": ["a"], "sampled": []}', "equally long"),
        ("a.jsonl", '{"text": "x", "format": "mgt-records/3"}', "Upgrade"),
        ("a.jsonl", '{"text": "x", "label": 1, "model": "human"}', "1 for human"),
        ("a.exe", "text", "convert it"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, name, content)
