import gzip
import json
import zipfile

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mgt_core
from mgt_core import load_data
from mgt_core.contracts import InputError
from mgt_core.data.formats import decoding
from tests.data import writers

TEXT_FORMATS = ["jsonl", "json", "csv", "tsv", "xml"]
FORMATS = [*TEXT_FORMATS, *(f"{name}.gz" for name in TEXT_FORMATS), "xlsx", "xls", "parquet"]
ROWS = [
    {"id": "007", "text": "NA", "label": 0, "genre": "note"},
    {"id": "8", "text": 'Café, "字"; <b>&\n\n\ttwo lines ', "label": 1, "genre": "note"},
]
reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)


def essentials(dataset):
    return [(record.id, record.text, record.label, record.meta) for record in dataset]


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("suffix", FORMATS)
@reuses_folder
@given(texts=st.lists(st.text("aé字 \n\t,;|\"'<&1", min_size=1).filter(str.strip), max_size=5))
def test_what_is_written_in_any_format_reads_back(tmp_path, suffix, texts):
    rows = ROWS + [{"id": f"t{n}", "text": text, "label": n % 2, "genre": "note"} for n, text in enumerate(texts)]
    dataset = load_data(writers.table(tmp_path / f"a.{suffix}", rows))
    assert essentials(dataset) == [(row["id"], row["text"], row["label"], {"genre": "note"}) for row in rows]
    assert not dataset.warnings


@pytest.mark.parametrize("suffix", [*TEXT_FORMATS, "jsonl.gz", "csv.gz", "json.gz", "xml.gz"])
def test_a_download_cut_anywhere_gives_only_whole_records(tmp_path, suffix):
    rows = [{"id": f"r{n}", "text": f'Text {n}, "with" more\nlines é {n**9}.', "label": 1} for n in range(30)]
    content = writers.table(tmp_path / f"a.{suffix}", rows).read_bytes()
    counts = []
    for size in range(len(content) * 2 // 3, len(content) - 12):
        dataset = load_data(written(tmp_path / f"a.{suffix}", content[:size]))
        assert [(r.id, r.text, r.label) for r in dataset] == [tuple(row.values()) for row in rows[: len(dataset)]]
        # Only a cut that falls between two lines leaves no trace.
        assert dataset.warnings or content[size - 1 : size + 1].strip(b"\r\n") != content[size - 1 : size + 1]
        counts.append(len(dataset))
    assert counts == sorted(counts)
    assert counts[-1] >= 28


def test_a_cut_file_of_parallel_lists_gives_its_whole_pairs(tmp_path):
    dataset = load_data(written(tmp_path / "a.json", '{"original": ["h1", "h2", "h3"], "sampled": ["m1", "m2", "m'))
    assert [record.text for record in dataset] == ["h1", "m1", "h2", "m2"]
    assert "incomplete download" in dataset.warnings[0]


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_every_json_layout_of_pandas(tmp_path, orient):
    pd.DataFrame(ROWS).to_json(tmp_path / "a.json", orient=orient)
    assert [each[:3] for each in essentials(load_data(tmp_path / "a.json"))] == [tuple(r.values())[:3] for r in ROWS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '{"version": 1, "data": [{"text": "a b", "label": 0}, {"text": "c d", "label": 1}]}'),
        ("a.json", '{"text": ["a b", "c d"], "label": [0, 1]}'),
        ("a.json", '{"human": ["a b"], "ai": ["c d"]}'),
        ("a.json", '{"text": "a b", "label": 0}\n{"text": "c d", "label": 1}'),
        ("a.jsonl", '{"text": "a b", "label": 0},\n{"text": "c d", "label": 1, }'),
        ("a.jsonl", '[\n{"text": "a b", "label": 0},\n{"text": "c d", "label": 1}\n]'),
        ("a.csv", "Essay\n\nsep=;\nEssay;Is AI\na b;FALSE\nEssay;Is AI\nc d;TRUE\n"),
        ("a.csv", 'text, label\n"a b", human\n"c d", AI'),
        ("a.csv", "text\tlabel\na b\t0\nc d\t1\n".encode("utf-16-le")),
        ("a.xml", '<corpus><title>x</title><text label="human">a b</text><text label="ai">c d</text></corpus>'),
        ("a.xml", '<a><info/><rows><row text="a b" label="0"/><row text="c d" label="1"/></rows></a>'),
        (
            "a.xml",
            '<a xmlns="urn:a"><doc label="0"><text>a <i>b</i></text></doc><doc label="1"><text>c d</text></doc></a>',
        ),
    ],
)
def test_other_layouts_of_the_same_two_records(tmp_path, name, content):
    assert [(r.text, r.label) for r in load_data(written(tmp_path / name, content))] == [("a b", 0), ("c d", 1)]


def test_a_tsv_file_without_quoting_keeps_its_quotation_marks(tmp_path):
    texts = ['"Well," she said', '"Unclosed', "plain"]
    file = written(tmp_path / "a.tsv", "text\tlabel\n" + "".join(f"{text}\t0\n" for text in texts))
    assert [record.text for record in load_data(file)] == texts


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
def test_every_sheet_is_read_or_reported(tmp_path, suffix):
    sheets = {
        "Notes": [["Made in May"]],
        "Human": [["Our essays"], [], ["ID", "Essay"], [1, "a b"], [], [2, None]],
        "AI": [["Essay"], ["c d"]],
    }
    dataset = load_data(writers.workbook(tmp_path / f"a.{suffix}", sheets))
    assert [(r.id, r.text, r.label) for r in dataset] == [("1", "a b", 0), ("a/AI-1", "c d", 1)]
    assert [(item.file[-5:], item.where) for item in dataset.skipped] == [("Notes", "all of it"), ("Human", "row 6")]


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheets_are_left_out_and_named(tmp_path, suffix, state):
    sheets = {"Essays": [["Essay", "Label"], ["a b", 0]], "Old": [["Essay", "Label"], ["c d", 1]]}
    dataset = load_data(writers.workbook(tmp_path / f"a.{suffix}", sheets, {"Old": state}))
    assert essentials(dataset) == [("a-1", "a b", 0, {})]
    assert "were left out: Old." in dataset.warnings[0]


def test_a_workbook_whose_texts_are_all_hidden_says_so(tmp_path):
    file = writers.workbook(tmp_path / "a.xlsx", {"Blank": [], "Old": [["Essay"], ["a b"]]}, {"Old": "hidden"})
    with pytest.raises(InputError, match="hidden sheets: Old"):
        load_data(file)


def test_folders_label_their_documents(tmp_path):
    written(tmp_path / "d/Human/2020/AI.txt", "Plain\r\ntext".encode("utf-16"))
    written(tmp_path / "d/machine/b.md", "# Marked down\n")
    writers.word(tmp_path / "d/machine/c.docx", "One.", "", "Two.")
    writers.pdf(tmp_path / "d/machine/d.pdf", "Portable text.")
    writers.pdf(tmp_path / "d/machine/scan.pdf", "")
    for name in ("machine/broken.docx", "machine/~$c.docx", "README.md", ".git/x.txt", "photo.png"):
        written(tmp_path / "d" / name, "x")
    dataset = load_data(tmp_path / "d")
    assert [each[:3] for each in essentials(dataset)] == [
        ("Human/2020/AI", "Plain\ntext", 0),
        ("machine/b", "# Marked down", 1),
        ("machine/c", "One.\n\nTwo.", 1),
        ("machine/d", "Portable text.", 1),
    ]
    assert ["Word document" in dataset.skipped[0].reason, "scan" in dataset.skipped[1].reason] == [True, True]
    assert "photo.png" in dataset.warnings[0]
    assert load_data([tmp_path / "d/Human", tmp_path / "d/machine/b.md"]).counts()["unlabelled"] == 0


def test_a_word_document_is_read_with_its_tables_and_tracked_changes(tmp_path):
    from docx.oxml import parse_xml

    document = writers.word(tmp_path / "a.docx", "Kept ")
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    for change in (
        "<w:ins {}><w:r><w:t>added</w:t></w:r></w:ins>",
        "<w:del {}><w:r><w:delText>x</w:delText></w:r></w:del>",
    ):
        document.paragraphs[0]._p.append(parse_xml(change.format(space)))
    document.add_table(1, 1).cell(0, 0).text = "In a cell"
    document.save(tmp_path / "a.docx")
    assert mgt_core.detect(tmp_path / "a.docx", detectors="stylometric")[0].text == "Kept added\n\nIn a cell"


def test_file_names_give_the_splits_of_a_folder_whose_ids_start_again(tmp_path):
    for name in ("a_train.csv", "a_dev.csv", "a_test.csv"):
        written(tmp_path / "d" / name, f"id,text\n1,{name}\n")
    records = load_data(tmp_path / "d").records
    assert [record.split for record in records] == ["validation", "test", "train"]
    assert len({record.id for record in records}) == len({record.group for record in records}) == 3


@pytest.mark.parametrize("entity", ['<!ENTITY e "expanded">', '<!ENTITY e SYSTEM "{file}">'])
def test_xml_entities_are_not_expanded(tmp_path, entity):
    declaration = entity.format(file=written(tmp_path / "private.txt", "expanded").as_uri())
    with pytest.raises(InputError, match="never expanded"):
        load_data(written(tmp_path / "a.xml", f"<!DOCTYPE a [{declaration}]><a><row><text>&e;</text></row></a>"))


@pytest.mark.parametrize("suffix", ["jsonl.gz", "json.gz", "xlsx", "docx"])
def test_a_file_that_unpacks_beyond_the_limit_is_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(decoding, "ALWAYS_UNPACKED_BYTES", 10**5)
    file = written(tmp_path / f"a.{suffix}", gzip.compress(b" " * 10**7))
    if not suffix.endswith("gz"):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("part.xml", b" " * 10**7)
    with pytest.raises(InputError, match="unpacks to more than 200 times"):
        load_data(file)


def test_limits_on_size_length_and_nesting(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(decoding.MAX_WHOLE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1,024 MiB"):
        load_data(tmp_path / "big.json")
    with pytest.raises(InputError, match="64 levels"):
        load_data(written(tmp_path / "a.xml", "<a>" * 100))
    rows = [{"text": "kept"}, {"text": "x" * 1_000_001}, {"text": "x", "deep": json.loads("[" * 70 + "]" * 70)}]
    reasons = [item.reason for item in load_data(writers.table(tmp_path / "a.jsonl", rows)).skipped]
    assert ["1,000,000 characters" in reasons[0], "64 levels" in reasons[1]] == [True, True]


@pytest.mark.parametrize("suffix", [*FORMATS, "docx", "pdf"])
@reuses_folder
@given(data=st.data())
def test_a_damaged_file_gives_records_or_a_message(tmp_path, suffix, data):
    file = tmp_path / f"a.{suffix}"
    {"docx": writers.word, "pdf": writers.pdf}.get(suffix, lambda path, _: writers.table(path, ROWS))(file, "Text.")
    content = file.read_bytes()
    at = int(data.draw(st.floats(0, 1)) * len(content))
    file.write_bytes(content[:at] + data.draw(st.binary(max_size=4)) + content[at + data.draw(st.integers(0, 4)) :])
    try:
        outcome = load_data(file).records
    except InputError as error:
        outcome = str(error)
    assert outcome
