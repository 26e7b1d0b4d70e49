import json
from collections import Counter

import datasets
import numpy as np
import pandas as pd
import pytest

from mgt_core import load_data
from mgt_core.contracts import InputError
from mgt_core.data.splits import families

H, M, M2 = "the first text", "the second text", "the third text"


def labels(*values, column="label", **options):
    return [r.label for r in load_data([{"text": f"t{n}", column: v} for n, v in enumerate(values)], **options)]


def test_real_files_in_their_native_shapes(shared):
    folder = shared / "data/formats"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        dataset = load_data(folder / name)
        assert dataset.counts() == {"human": expected["human"], "machine": expected["machine"], "unlabelled": 0}
        assert dataset.shape == expected["format"]
        assert [item.where for item in dataset.skipped] == [f"line {n}" for n in expected.get("bad_lines", [])]
        if generators := expected.get("machine_by_generator"):
            assert Counter(record.model for record in dataset if record.label) == generators


@pytest.mark.parametrize(
    ("shape", "row", "models"),
    [
        ("hc3", {"question": "q", "human_answers": [H], "chatgpt_answers": [M, M2]}, ["chatgpt"] * 2),
        ("hc3", {"human_answers": str([H]), "chatgpt_answers": str([M, M2])}, ["chatgpt"] * 2),
        ("m4", {"human_text": H, "machine_text": M, "model": "x", "source_ID": 7.5}, ["x"]),
        ("m4", {"abstract": H, "machine_abstract": M, "model": "x"}, ["x"]),
        ("m4", {"text": H, "machine_answer": M, "model": "x"}, ["x"]),
        ("mgtbench", {"prompt": "p q", "human": H, "Claude": M, "GPT4All": M2}, ["Claude", "GPT4All"]),
        ("mgtbench", {"Best Answer": H, "Correct Answers": "a b", "Any_answer": M}, ["Any"]),
        ("mgtbench", {"answers": str({"text": [H, "other"]}), "chatgpt_answer": M}, ["chatgpt"]),
        ("paired", {"original": [{"text": H}], "sample": [M], "rewritten": [{"text": M2}], "label": 1}, [None] * 2),
        ("paired", {"original": H, "sampled": M, "prompt": [{"text": "p"}], "model": "x"}, ["x"]),
    ],
)
def test_a_row_with_both_classes_becomes_one_group(shape, row, models):
    dataset = load_data([row])
    assert dataset.shape == shape
    assert [(r.text, r.label, r.model) for r in dataset] == list(
        zip([H, M, M2], [0, 1, 1], [None, *models], strict=False)
    )
    assert len({record.group for record in dataset} - {None}) == 1


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"sample": [{"text": M, "attack": "src"}, {"text": M2, "attack": "typo"}]}, [M, M2]),
        (
            {"original": [{"text": H}], "sample": [{"text": M, "attack": "gen"}, {"text": M2, "attack": "typo"}]},
            [H, M, M2],
        ),
        ({"original": [M], "sample": [{"text": M2, "attack": "typo"}], "meta": {"attack_dataset_only": True}}, [M, M2]),
        ({"original": [M], "sample": [{"text": M, "attack": "src"}, {"text": M2, "attack": "typo"}]}, [M, M2]),
    ],
)
def test_an_attack_aligned_row_never_makes_its_machine_original_human(row, expected):
    *_, clean, attacked = dataset = load_data([row])
    assert dataset.shape == "attack-aligned"
    assert [(record.text, record.label) for record in dataset] == [(text, int(text != H)) for text in expected]
    assert (clean.attack, attacked.attack, attacked.base_id) == (None, "typo", clean.id)


def test_raid_keeps_its_attacks_and_families():
    header = ("id", "adv_source_id", "source_id", "model", "attack", "domain", "generation")
    rows = [("a", "a", "a", "human", "none", "news", H), ("b", "b", "a", "mpt", "none", "news", M)]
    dataset = load_data(
        [dict(zip(header, row, strict=True)) for row in [*rows, ("c", "b", "a", "mpt", "number", "", M2)]]
    )
    assert [(r.label, r.attack, r.base_id, r.group) for r in dataset] == [
        (0, None, None, "a"),
        (1, None, None, "a"),
        (1, "number", "b", "a"),
    ]
    assert (dataset.shape, dataset.records[0].source) == ("raid", "news")


def test_semeval_b_counts_every_generator_as_machine():
    models = ["human", "chatGPT", "cohere", "davinci", "bloomz", "dolly"]
    dataset = load_data([{"text": m, "label": n, "model": m, "source": "x", "id": n} for n, m in enumerate(models)])
    assert (dataset.shape, [record.label for record in dataset]) == ("semeval-b", [0, 1, 1, 1, 1, 1])


@pytest.mark.parametrize("human", [0, 1])
def test_mage_is_judged_by_its_sources_however_late_they_come(human):
    rows = [{"text": f"t{n}", "label": 1 - human, "src": "cmv_other"} for n in range(500)]
    dataset = load_data([*rows, {"text": H, "label": human, "src": "cmv_human"}])
    assert (dataset.counts()["machine"], dataset.records[-1].label) == (500, 0)
    for doubtful in (rows, [*rows, *({"text": H, "label": n, "src": "a_human"} for n in (0, 1))]):
        with pytest.raises(InputError, match="do not confirm"):
            load_data(doubtful)


@pytest.mark.parametrize(
    ("column", "human", "machine"),
    [
        ("label", "Human", "AI"),
        ("Label", "0.0", "1,0"),
        ("label", False, "TRUE"),
        ("label", "0e+00", "１"),
        ("label", "human-written", "GPT-4o"),
        ("is_ai", "no", "Yes"),
        ("generated", 0, 1),
        ("is_human", 1, 0),
        ("Human", "TRUE", "FALSE"),
        ("class", "human", "machine generated"),
    ],
)
def test_labels_whose_meaning_is_plain(column, human, machine):
    assert labels(human, machine, None, column=column) == [0, 1, None]


@pytest.mark.parametrize(
    ("column", "one", "other"),
    [
        ("label", 1, 2),
        ("label", -1, 1),
        ("label", "yes", "no"),
        ("label", "real", "fake"),
        ("class", 1, 0),
        ("label", "human", "unsure"),
    ],
)
def test_labels_in_doubt_are_never_guessed(column, one, other):
    with pytest.raises(InputError, match="--human-label"):
        labels(one, other, column=column)
    assert labels(one, other, column=column, human_label=one) == [0, 1]


def test_a_misspelt_human_label_does_not_make_every_text_machine():
    with pytest.raises(InputError, match="No text of records has the label 'studnet'"):
        labels("student", "tool", human_label="studnet")


def test_options_read_any_other_table():
    rows = [{"Words": H, "By": "pupil", "Other words": M}]
    with pytest.raises(InputError, match="--text-column"):
        load_data(rows)
    assert load_data(rows, text_column="words", label_column="By", human_label="Pupil").records[0].label == 0
    assert load_data(rows, text_column="words", assume="machine").records[0].label == 1
    wide = load_data(rows, human_column="Words", machine_column="Other words")
    assert [(record.text, record.label, record.meta) for record in wide] == [
        (H, 0, {"By": "pupil"}),
        (M, 1, {"By": "pupil"}),
    ]
    with pytest.raises(InputError, match="essay and answer"):
        load_data([{"essay": H, "answer": M}])


def test_links_between_records_survive_ids_that_repeat():
    rows = [
        {"id": 1, "text": H, "label": 0},
        {"id": 1, "text": M, "label": 1},
        {"id": 1, "text": M2, "label": 1, "attack": "typo"},
        {"id": "h", "text": "another", "label": 0},
        {"id": "m", "text": "its partner", "label": 1, "human_id": "h"},
    ]
    records = load_data(rows).records
    assert records[2].base_id == records[1].id
    assert sorted(Counter(families(records).values()).values()) == [2, 3]


def test_tables_in_memory():
    frame = pd.DataFrame({"essay": [H, M, None], "is_ai": [0, 1, np.nan], "when": pd.to_datetime(["2020-01-02"] * 3)})
    dataset = load_data(frame)
    assert [(r.label, r.meta) for r in dataset] == [(n, {"when": "2020-01-02 00:00:00"}) for n in (0, 1)]
    assert [item.where for item in dataset.skipped] == ["item 3"]
    assert len(load_data([frame, [{"text": M2}]])) == 3


def test_class_names_decide_over_their_numbers(tmp_path):
    features = datasets.Features(
        {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["ai", "human"])}
    )
    table = datasets.Dataset.from_dict({"text": [M, H, M2], "label": [0, 1, -1]}, features=features)
    table.to_parquet(tmp_path / "a.parquet")
    for data in (table, table.to_iterable_dataset(), tmp_path / "a.parquet"):
        assert [record.label for record in load_data(data)] == [1, 0, None]
    both = load_data(datasets.DatasetDict({"train": table.select([0]), "test": table.select([1])}))
    assert [(record.label, record.split) for record in both] == [(1, "train"), (0, "test")]


@pytest.mark.parametrize(("human", "machine"), [("human", "machine"), ("Human_answer", "GPT4_answer")])
def test_a_folder_with_a_table_for_each_writer(tmp_path, human, machine):
    pd.DataFrame({human: [H]}).to_csv(tmp_path / "human.csv")
    pd.DataFrame({machine: [M, M2]}).to_csv(tmp_path / "machine.csv", index=False)
    assert [(r.text, r.label) for r in load_data(tmp_path)] == [(H, 0), (M, 1), (M2, 1)]


@pytest.mark.parametrize("row", [{"human": H, "unheard_of": M}, {"original": H}, {"human": H, "label": 1}])
def test_a_lone_column_that_leaves_its_class_in_doubt_is_refused(row):
    with pytest.raises(InputError, match="--text-column"):
        load_data([row])
