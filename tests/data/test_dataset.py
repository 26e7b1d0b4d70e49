"""Spans, author classes and machine shares, from reading to saving. The texts are synthetic."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core import load_data
from mgt_core.contracts import InputError, Record, Span
from mgt_core.contracts.digests import digest, text_digest
from mgt_core.data import spilling
from mgt_core.data.columns import find_column, values_of
from mgt_core.data.dataset import save_records
from mgt_core.workflows.data import inspect_data
from tests.data import writers


def written_by(id, *parts):
    """A record from its parts, each a label and a text."""
    text, spans = "", []
    for label, part in parts:
        spans.append(Span(len(text), len(text := text + part), label))
    return Record(id, text, 1, author_class="mixed", spans=tuple(spans))


def parts_of(record):
    return [(span.label, record.text[span.start : span.end]) for span in record.spans]


PLAIN = Record("plain", "One é.", 0, meta={"topic": "a"})
MIXED = replace(written_by("mixed", ("human", "By hand. "), ("gpt-4", "No.")), machine_share=0.25)
RECORDS = [PLAIN, MIXED, Record("share", "Two.", 0, machine_share=0.0), Record("class", "Six.", 1, author_class="x")]


@pytest.mark.parametrize("held", [0, 10**6], ids=["on disk", "in memory"])
def test_they_survive_every_way_in_and_out(tmp_path, monkeypatch, held):
    monkeypatch.setattr(spilling, "HELD_CHARACTERS", held)
    dataset = load_data(RECORDS)
    inspect_data(RECORDS, out=tmp_path / "all.jsonl")
    for again in (dataset, [dataset], dataset.frame(), tmp_path / "all.jsonl"):
        assert load_data(again).records == RECORDS
    inspect_data(tmp_path / "all.jsonl", limit=3, out=tmp_path / "some.jsonl")
    sampled = load_data(tmp_path / "some.jsonl").records
    assert [record in RECORDS for record in sampled] == [True] * 3


def test_a_record_without_them_is_saved_and_digested_as_in_format_1(tmp_path):
    save_records(tmp_path / "a.jsonl", RECORDS)
    first, *others = (tmp_path / "a.jsonl").read_text("utf-8").splitlines()
    assert first == (
        '{"id": "plain", "text": "One é.", "label": 0, "source": null, "lang": null, "model": null, "attack": null, '
        '"base_id": null, "group": null, "split": null, "meta": {"topic": "a"}, "format": "mgt-records/1"}'
    )
    assert {json.loads(line)["format"] for line in others} == {"mgt-records/2"}
    expected = text_digest(digest("plain", "One é.", 0, None, None, None, None))
    assert load_data([PLAIN]).info().sha256 == load_data([replace(PLAIN, author_class="x")]).info().sha256 == expected
    assert "spans" not in load_data([PLAIN]).frame()


@pytest.mark.parametrize("number", [np.int64, np.float32, float])
def test_any_type_of_number_gives_the_same_spans(number):
    plain, other = (load_data([Record("a", "abcd", 1, spans=(Span(n(1), n(2), "x", n(1)),))]) for n in (int, number))
    assert (other.records, other.info()) == (plain.records, plain.info())


def test_spans_count_in_the_digest():
    variants = (MIXED.spans, MIXED.spans[:1], (Span(0, 9, "edited"),), ())
    assert len({load_data([replace(MIXED, spans=spans)]).info().sha256 for spans in variants}) == 4


def test_the_share_follows_from_the_spans_unless_it_is_given():
    assert load_data([replace(MIXED, machine_share=None, spans=MIXED.spans[::-1])]).records == [MIXED]
    assert load_data([{"text": "abcd", "spans": [Span(1, 2, "machine")]}]).records[0].machine_share == 0.25
    assert load_data([replace(MIXED, machine_share=0.5)]).records[0].machine_share == 0.5


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"spans": [{"start": 2, "end": 5, "label": "machine"}]}, "ends at 5, but its text has 4"),
        ({"spans": [{"start": at, "end": at + 2, "label": "machine"} for at in (1, 0)]}, "0-2 and 1-3 overlap"),
        ({"spans": [{"start": 2, "end": 1, "label": "machine"}]}, "a later end"),
        ({"spans": [{"start": 0.5, "end": 1, "label": "machine"}]}, "a later end"),
        ({"spans": [{"start": 0, "end": 1, "label": 1}]}, "a label"),
        ({"spans": [[0, 1]]}, "not a list"),
        ({"spans": 7}, "not a list"),
    ],
)
def test_spans_that_cannot_be_true_are_an_error_with_the_record_s_id(tmp_path, fields, reason):
    rows = [{"id": id, "text": "abcd", "label": 1, "format": "mgt-records/2"} for id in ("good", "bad")]
    with pytest.raises(InputError, match=f"record 'bad'.*{reason}"):
        load_data(writers.table(tmp_path / "a.jsonl", [rows[0], rows[1] | fields]))


@pytest.mark.parametrize("share", [40, "half"])
def test_a_share_that_cannot_be_true_is_skipped_with_its_reason(tmp_path, share):
    reason, fields = "from 0 to 1", {"machine_share": share}
    rows = [{"text": "abcd", "label": 1, "format": "mgt-records/2"} | more for more in ({}, fields)]
    dataset = load_data(writers.table(tmp_path / "a.jsonl", rows))
    assert (len(dataset), dataset.skipped[0].where) == (1, "line 2")
    assert reason in dataset.skipped[0].reason


@pytest.mark.parametrize("tag", [{}, {"format": "mgt-records/1"}])
@pytest.mark.parametrize("spans", [[{"start": 0, "end": 3, "label": "PERSON"}], [], "two", 3])
def test_a_user_s_columns_of_the_same_names_stay_metadata(tmp_path, tag, spans):
    theirs = {"spans": spans, "author_class": "year 9", "machine_share": 40}
    dataset = load_data(writers.table(tmp_path / "a.jsonl", [{"text": "Ann ran", "label": "gpt-4"} | theirs | tag]))
    save_records(tmp_path / "b.jsonl", dataset)
    [record] = load_data(tmp_path / "b.jsonl")
    assert (record.meta, record.spans, record.author_class, record.machine_share) == (theirs, (), "gpt-4", None)
    assert dataset.frame().loc[0, list(theirs)].to_dict() == theirs
    assert values_of("author_class", [record]) == ["year 9"]


def test_results_can_be_sliced_by_them():
    assert values_of(find_column("Author class", RECORDS, ""), RECORDS[1::2]) == ["mixed", "x"]
    assert values_of(find_column("machine_share", RECORDS[2:], ""), RECORDS[2:]) == ["0.0", "(not stated)"]


@given(st.lists(st.tuples(st.sampled_from(["human", "machine"]), st.text("ab \n\t", min_size=1)), max_size=6))
def test_normalising_whitespace_leaves_each_letter_with_its_author(parts):
    def letters(record):
        return [(label, letter) for label, part in parts_of(record) for letter in part if letter.isalpha()]

    before = written_by("a", *parts, ("machine", "c"))
    [after] = load_data([before], normalise_whitespace=True)
    assert (after.text, letters(after)) == (" ".join(before.text.split()), letters(before))
    machine = "".join(part for label, part in parts_of(after) if label == "machine")
    assert after.machine_share == len(machine) / len(after.text)


def test_matching_lengths_cuts_spans_and_never_leaves_a_machine_text_without_its_machine_part():
    mixed = written_by("m", ("human", "It rained. We left. "), ("machine", "Go home. Then we all ate."))
    share_only = Record("s", "It was cold. We left. Then all ate.", 1, machine_share=0.5)
    _, cut, unknown = load_data([Record("h", "It snowed.", 0), mixed, share_only], match_lengths=True)
    assert parts_of(cut) == [("human", "It rained. We left. "), ("machine", "Go home.")]
    assert (cut.machine_share, unknown.text, unknown.machine_share) == (8 / 28, "It was cold.", None)
