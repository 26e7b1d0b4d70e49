"""Gold spans as other data sets store them. Every text is synthetic."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core import load_data
from mgt_core.contracts import InputError, Span
from mgt_core.data.dataset import save_records
from mgt_core.workflows.data import tasks_of
from tests import synthetic
from tests.data import writers

SENTENCES = ["It rained all day.", "We left.", "Boats went by.", "Lamps came on."]
TEXT = " ".join(SENTENCES)
ENDING = (Span(28, 57, "machine"),)
FORMS = {
    "pairs": {"text": TEXT, "label": 1, "machine_spans": [[28, 57]]},
    "one pair": {"text": TEXT, "label": "mixed", "AI spans": [28, 57]},
    "objects": {"text": TEXT, "machine_spans": [{"start": 28, "end": 57}]},
    "authors": {
        "text": TEXT,
        "spans": [{"start": 28, "end": 57, "label": "AI"}, {"start": 0, "end": 27, "label": "Human"}],
    },
    "inside meta": {"text": TEXT, "label": 1, "meta": json.dumps({"machine_spans": [[28, 57]]})},
    "labels": {"text": TEXT, "sentence_labels": [0, 0, 1, 1]},
    "sentences": {"sentences": SENTENCES, "sentence_labels": ["human", "human", "machine", "GPT-4"]},
    "sentences and labels": {"sentences": SENTENCES, "labels": [0, 0, 1, 1]},
    "labelled sentences": {
        "sentences": [{"text": s, "label": ("human", "AI")[n // 2]} for n, s in enumerate(SENTENCES)]
    },
    "boundary": {"text": TEXT, "boundary_word": 6},
}


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_record(tmp_path, form, suffix):
    nests = suffix in (".jsonl", ".parquet")
    row = {key: cell if nests or not isinstance(cell, list) else repr(cell) for key, cell in FORMS[form].items()}
    [record] = dataset = load_data(writers.table(tmp_path / f"a{suffix}", [{"id": "a"} | row]))
    assert (record.text, record.label, record.spans, record.author_class) == (TEXT, 1, ENDING, "mixed")
    assert (record.machine_share, record.meta) == (29 / 57, {})
    save_records(tmp_path / "saved.jsonl", dataset)
    assert load_data(tmp_path / "saved.jsonl").records == [record]


def test_arrays_of_numpy_and_their_printed_form():
    cells = (np.array([[0, 18], [28, 57]]), str(np.array([[0, 18], [28, 57]])))
    for cell in cells:
        assert load_data([{"text": TEXT, "machine_spans": cell}]).records[0].spans == (Span(0, 18, "machine"), *ENDING)


def test_a_text_without_machine_parts_is_human_and_an_empty_cell_says_nothing():
    rows = [{"text": TEXT, "machine_spans": []}, {"text": TEXT, "label": 1, "machine_spans": ""}]
    assert [(record.label, record.spans) for record in load_data(rows)] == [(0, ()), (1, ())]


@given(st.lists(st.text("ab\n", max_size=3), min_size=1, max_size=8), st.text("ab", min_size=1))
def test_a_boundary_counts_the_pieces_between_single_spaces_as_semeval_does(pieces, ending):
    human = " ".join(pieces)
    row = {"text": f"{human} {ending}", "label": len(human.split(" "))}
    [record] = load_data([row], span_column="label")
    assert [record.text[span.start : span.end] for span in record.spans] == [ending]


def test_semeval_c_is_told_from_ratings(tmp_path):
    rows = [{"id": f"chatgpt/{n}", "text": synthetic.text(n), "label": n} for n in range(20)]
    dataset = load_data(writers.table(tmp_path / "dev.jsonl", rows))
    assert (dataset.shape, dataset.counts()["machine"]) == ("semeval-c", 20)
    assert [len(r.text[: r.spans[0].start].split()) for r in dataset] == list(range(20))
    with pytest.raises(InputError, match="not clear whether"):
        load_data([row | {"label": 1 + row["label"] % 10} for row in rows])


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ({"machine_spans": [[0, 20], [19, 30]]}, "0-20 and 19-30 overlap"),
        ({"machine_spans": [[28, 58]]}, "ends at 58, but its text has 57"),
        ({"machine_spans": [[9, 2]]}, "a later end"),
        ({"machine_spans": [[-1, 2]]}, "a later end"),
        ({"machine_spans": [1, 2, 3, 4]}, "a start and an end"),
        ({"boundary_word": "28-57"}, "neither a list"),
        ({"machine_spans": 5}, "a start and an end"),
        ({"sentence_labels": [0, 1]}, "2 sentence labels for 4 sentences"),
        ({"sentence_labels": [0, 0, 2, 1]}, "label '2'"),
        ({"sentence_labels": [0], "sentences": ["It snowed."]}, "sentence 1 is not in its text"),
        ({"boundary_word": 13}, "at word 13, but its text has 12"),
        ({"machine_spans": [[28, 57]], "label": 0}, "labelled human, but"),
        ({"machine_spans": [], "label": 1}, "labelled machine, but"),
    ],
)
def test_what_cannot_be_true_is_an_error_with_the_record_s_id(cells, problem):
    with pytest.raises(InputError, match=f"record 'essay 7'.*{problem}"):
        load_data([{"id": "fine", "text": TEXT, "label": 0}, {"id": "essay 7", "text": TEXT} | cells])


def test_a_doubtful_name_holds_spans_only_when_the_user_says_so(tmp_path):
    rows = [{"text": TEXT, "label": 1, "spans": [[28, 57]]}]
    assert load_data(rows).records[0].meta == {"spans": [[28, 57]]}
    assert load_data(rows, span_column="Spans").records[0].spans == ENDING
    assert "spans" in tasks_of(writers.table(tmp_path / "a.jsonl", rows))
    with pytest.raises(InputError, match="no column parts"):
        load_data(rows, span_column="parts")


def test_the_real_mixed_texts(shared):
    dataset = load_data(shared / "data/corpus/segmentation.parquet")
    assert [sum(len(record.spans) == count for record in dataset) for count in (0, 1)] == [358, 431]


@pytest.mark.parametrize(
    ("key", "names"), [("author", ("human", "AI")), ("Type", ("Human", "gpt-4")), ("is_ai", (0, 1))]
)
def test_the_author_of_a_span_may_stand_under_another_name(key, names):
    spans = [{"start": 0, "end": 27, key: names[0]}, {"start": 28, "end": 57, key: names[1]}]
    assert load_data([{"text": TEXT, "spans": spans}], span_column="spans").records[0].spans == ENDING


@pytest.mark.parametrize("row_end", ["\n", "\r\n"])
def test_windows_line_ends_in_a_cell_never_move_its_spans(tmp_path, row_end):
    def read(inside):
        (file := tmp_path / "a.csv").write_bytes(
            f'id,text,machine_spans{row_end}a,"A.{inside}B. C.","[[3, 5]]"{row_end}'.encode()
        )
        return load_data(file).records[0]

    assert read("\n").spans == (Span(3, 5, "machine"),)
    with pytest.raises(InputError, match=r"record 'a'.*Windows line ends"):
        read("\r\n")
