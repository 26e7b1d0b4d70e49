from collections import Counter

import pytest

from mgt_core import load_data
from mgt_core.contracts import InputError
from mgt_core.workflows.data import inspect_data, preview_data
from tests import synthetic
from tests.data import writers


def test_converting_on_disk_gives_the_records_of_reading_in_memory(tmp_path):
    rows = [row | {"id": row["group"], "note": "é"} for row in synthetic.pairs(20)]
    file = writers.table(tmp_path / "a.csv.gz", rows)
    assert inspect_data(file, out=tmp_path / "b.jsonl").counts == {"human": 20, "machine": 20, "unlabelled": 0}
    assert load_data(tmp_path / "b.jsonl").records == load_data(file).records
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv.gz", "b.jsonl"}


def test_a_sample_is_seeded_and_stratified_though_all_humans_come_first(tmp_path):
    rows = sorted(synthetic.pairs(50), key=lambda row: row["label"])

    def sample(seed):
        inspect_data(rows, limit=10, seed=seed, out=tmp_path / "a.jsonl", overwrite=True)
        return load_data(tmp_path / "a.jsonl").records

    assert sample(0) == sample(0) != sample(1)
    assert Counter(record.label for record in sample(0)) == {0: 5, 1: 5}


def test_an_output_is_never_put_where_it_would_be_read_as_data(tmp_path, data):
    with pytest.raises(InputError, match="would be read as data"):
        inspect_data(tmp_path, out=tmp_path / "new.jsonl")


def test_a_preview_shows_a_table_that_cannot_be_read_yet(tmp_path):
    file = writers.table(tmp_path / "a.xlsx", [{"Words": f"text {n}", "By": n % 2 + 1} for n in range(300)])
    found = preview_data(file)
    assert (found.columns, found.labels, len(found.rows)) == (["Words", "By"], ["1", "2"], 5)
    assert "no text column" in found.problem
    assert "100 human" in preview_data(file, text_column="Words", label_column="By", human_label=2).reading
