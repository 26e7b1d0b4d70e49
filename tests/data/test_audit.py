import pytest

from mgt_core import load_data
from mgt_core.contracts import InputError, Monitor
from mgt_core.data.audit import audit
from mgt_core.data.splits import families
from tests import synthetic


def findings(data, **remedies):
    return {f.check: f for f in audit("data", load_data(data, **remedies).records, 0, Monitor()).findings}


def flagged(data, **remedies):
    return {check for check, finding in findings(data, **remedies).items() if finding.flagged}


def uneven_pairs(change=lambda text: text):
    """Pairs of many lengths, each as long on both sides until its machine text is changed."""
    rows = [row for n in range(100) for row in synthetic.pairs(1, n, sentences=9 + n % 37)]
    return [row | {"text": change(row["text"])} if row["label"] else row for row in rows]


def test_matched_pairs_are_at_chance_because_folds_follow_groups():
    found = findings(uneven_pairs())
    assert (found["length"].auroc.value, found["layout"].auroc.value) == (0.5, 0.5)
    assert not any(finding.flagged for finding in found.values())


@pytest.mark.parametrize(
    ("change", "check", "clue", "remedy"),
    [
        (lambda text: text + "\n", "layout", "whitespace at the end", "normalise_whitespace"),
        (lambda text: text.replace(". ", ".  "), "layout", "double", "normalise_whitespace"),
        (lambda text: text + " And", "layout", "unfinished", "match_lengths"),
        (lambda text: f"{text} {synthetic.text(text, sentences=25)}", "length", "", "match_lengths"),
    ],
)
def test_a_shortcut_is_named_and_its_remedy_removes_it(change, check, clue, remedy):
    finding = findings(uneven_pairs(change))[check]
    assert clue in finding.sentence
    assert f"--{remedy.replace('_', '-')}" in finding.remedy
    assert not flagged(uneven_pairs(change), **{remedy: True})


def test_copies_conflicts_and_overlap_are_counted_and_can_be_dropped():
    rows = synthetic.split_pairs()
    train, test = rows[0], rows[-1]
    rows += [
        train | {"id": "copy", "group": None, "text": train["text"].upper() + " "},
        rows[2] | {"id": "conflict", "group": None, "label": 1},
        test | {"id": "near", "group": None, "split": "train", "text": f"Indeed, {test['text']}"},
        test | {"id": "attacked", "attack": "typo", "base_id": test["id"]},
    ]
    found = findings(rows)
    counts = {check: (finding.count, finding.examples) for check, finding in found.items() if finding.flagged}
    assert counts == {
        "duplicates": (1, ["copy"]),
        "near-duplicates": (1, ["near"]),
        "conflicts": (1, ["conflict"]),
        "overlap": (2, ["h44", "m44"]),
    }
    assert not flagged(rows, drop_duplicates=True)
    kept = {record.id for record in load_data(rows, drop_duplicates=True)}
    assert {row["id"] for row in rows} - kept == {"h0", "h1", "conflict", "near"}


def test_dropping_a_copy_keeps_its_partners_together():
    first, second = synthetic.pairs(1), synthetic.pairs(1, 1)
    records = load_data([*first, second[0] | {"text": first[0]["text"]}, second[1]], drop_duplicates=True).records
    assert (len(records), len(set(families(records).values()))) == (3, 1)


def test_small_or_one_sided_data_gets_reasons_instead_of_figures():
    found = findings([row for row in synthetic.pairs(30) if row["label"] == 0])
    assert "Add the other class" in found["balance"].remedy
    assert "needs 10 unrelated texts of each class" in found["length"].sentence
    with pytest.raises(InputError, match="only between two classes"):
        load_data(synthetic.pairs(3)[::2], match_lengths=True)


def test_the_bundled_example_has_no_shortcut():
    found = findings("example")
    assert all(0.4 < found[check].auroc.value < 0.6 for check in ("length", "layout"))
    assert not flagged("example")


@pytest.mark.parametrize(
    ("name", "check"), [("arxiv.qwen3_4b.test.jsonl", "layout"), ("arxiv.llama32_3b.train.build.jsonl", "length")]
)
def test_the_shortcuts_of_published_data_are_found_and_removed(shared, name, check):
    file = shared / "data/paper" / name
    assert findings(file)[check].auroc.low > 0.9
    assert not flagged(file, normalise_whitespace=True, match_lengths=True)
