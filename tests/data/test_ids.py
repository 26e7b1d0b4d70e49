"""Joining another tool's scores to the texts by an id, whatever its column is called."""

import pytest

import mgt_core
from mgt_core.contracts import InputError
from tests import synthetic

TEXTS = [synthetic.text(number, 0) for number in range(4)]


def write(file, *lines):
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return file


@pytest.fixture
def essays(tmp_path):
    rows = (f"{number};S-{number};{text}" for number, text in enumerate(TEXTS))
    return write(tmp_path / "essays.csv", "Essays of the spring term", "id;Submission ID;Essay", *rows)


def test_any_column_can_be_the_id_on_both_sides(essays, tmp_path):
    rows = (f"S-{number},{10 * number}%" for number in (3, 2, 1, 0))
    scores = write(tmp_path / "theirs.csv", "Exported on Monday", "", "PAPER ID,AI %", *rows)
    spec = f'scores:file={scores},column="AI %",id_column="Paper ID"'
    found = mgt_core.score(essays, detectors=spec, id_column="submission id")
    assert [(each.id, each.score) for each in found] == [("S-0", 0), ("S-1", 0.1), ("S-2", 0.2), ("S-3", 0.3)]
    with pytest.raises(InputError, match="name it with --id-column"):
        mgt_core.score(essays, detectors=spec)


def test_an_id_column_that_is_not_there_is_an_error(essays):
    with pytest.raises(InputError, match=r"has no column Paper \(found: id, Submission ID, Essay\)"):
        mgt_core.load_data(essays, id_column="Paper")


def test_a_document_is_found_by_its_file_name(tmp_path):
    (folder := tmp_path / "essays").mkdir()
    for name, text in zip(("ann.txt", "bo.txt"), TEXTS, strict=False):
        write(folder / name, text)
    scores = write(tmp_path / "theirs.csv", "id,score", "bo.TXT,2", "ann,1")
    assert [each.score for each in mgt_core.score(folder, detectors=f"scores:file={scores}")] == [1, 2]
