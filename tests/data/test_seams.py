import random

import pytest

from mgt_core import load_data
from mgt_core.contracts import Monitor, Record, Span
from mgt_core.data.audit import audit
from mgt_core.text.segment import sentences
from tests import synthetic


def spliced(before=" ", after=" ", human=str, machine=str, place=None, count=40):
    """Synthetic texts of 12 to 40 sentences, with a machine passage inside."""
    rng, records = random.Random(0), []
    for n in range(count):
        own = sentences(synthetic.text(n, 0, total := rng.randint(12, 40)))
        first = place(total) if place else rng.randint(1, total - 5)
        head, tail = human(" ".join(own[:first])), human(" ".join(own[first + 3 :]))
        middle = machine(synthetic.text(n, 1, 3))
        start = len(head + before)
        span = Span(start, start + len(middle), "machine")
        records.append(Record(f"m{n}", head + before + middle + after + tail, 1, spans=(span,)))
    return records


def problems(records):
    return {f.check: f.sentence for f in audit("data", records, 0, Monitor()).problems if f.check.startswith("seam")}


@pytest.mark.parametrize(
    ("fault", "check", "clue"),
    [
        ({"before": "  "}, "seam-look", "a double or unusual space where machine text begins in 100%"),
        ({"after": "\u00a0"}, "seam-look", "unusual space where machine text ends"),
        ({"before": "\n"}, "seam-look", "a line break"),
        ({"after": "\n\n"}, "seam-look", "a blank line"),
        ({"before": ""}, "seam-look", "no space"),
        ({"machine": lambda text: f" {text}"}, "seam-look", "double"),
        ({"machine": lambda text: f"# Continuation {text}"}, "seam-look", "a sign such as #"),
        ({"machine": str.lower}, "seam-look", "a small letter"),
        ({"human": str.lower}, "seam-look", "a capital letter"),
        ({"machine": lambda text: text[:-1]}, "seam-look", "a capital letter where machine text ends"),
        ({"human": lambda text: text.replace(". ", ".  ")}, "seam-look", "a single space"),
        (
            {"human": lambda text: text.replace("s ", "’s "), "machine": lambda text: text.replace("s ", "'s ")},
            "seam-look",
            "quotation marks",
        ),
        ({"place": lambda total: 4}, "seam-place", "after about 24 words"),
        ({"place": lambda total: total // 2}, "seam-place", "% of the text"),
        ({"place": lambda total: total - 5}, "seam-place", "30 words before the end"),
    ],
)
def test_a_planted_fault_is_found_and_named(fault, check, clue):
    [(found, sentence)] = problems(spliced(**fault)).items()
    assert (found, clue in sentence) == (check, True), sentence


@pytest.mark.parametrize(
    "habit",
    [
        {},
        {"before": "  ", "after": "  ", "human": lambda text: text.replace(". ", ".  ")},
        {"human": str.lower, "machine": str.lower},
        {"before": "", "after": "", "human": lambda text: text.replace(". ", ".")},
        {"human": lambda text: text.replace(". Each", '. "Each')},
        dict.fromkeys(["human", "machine"], lambda text: text.replace(".", "").lower()),
    ],
)
def test_a_seam_that_looks_like_the_writer_s_own_joins_passes(habit):
    assert not problems(spliced(**habit))


def test_a_fault_in_a_third_of_the_texts_is_found():
    assert "seam-look" in problems(spliced(before="\n", count=120)[:40] + spliced(count=120)[40:])


def test_normalising_whitespace_hides_a_seam_of_spacing():
    assert not problems(load_data(spliced(before="\n"), normalise_whitespace=True).records)


def test_few_mixed_texts_get_a_reason_and_other_data_no_finding():
    assert "needs 10" in audit("data", spliced(count=9), 0, Monitor()).findings[-1].sentence
    assert audit("data", synthetic.records(synthetic.pairs(12)), 0, Monitor()).findings[-1].check == "layout"
