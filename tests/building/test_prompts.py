from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core.building import prompts
from mgt_core.building.pairs import Pairs
from mgt_core.contracts import Refusal
from mgt_core.text import replies
from mgt_core.text.segment import count_words
from tests import synthetic

HUMAN = synthetic.text(0, label=0, sentences=20)
EXCERPT = prompts.excerpt(HUMAN, 50, 300, opening=True)
GOOD = synthetic.text(1, sentences=20)


def check(text, mode="continue"):
    prompts.check_text(text, EXCERPT, mode, prompts.TEMPLATES[mode], 50)


@given(st.lists(st.integers(9, 40), min_size=1, max_size=4))
def test_all_partners_match_one_human_text_and_end_at_a_sentence_end(sizes):
    generated = {n: f"{synthetic.text(n + 1, sentences=size)} And then a cut" for n, size in enumerate(sizes)}
    human, machines = prompts.common_cut(EXCERPT.rest, generated, 50, 300)
    assert HUMAN.startswith(EXCERPT.lead + human)
    assert machines.keys() == generated.keys()
    for text in machines.values():
        assert abs(count_words(text) - count_words(human)) <= 0.1 * count_words(human)
        assert text[-1] == human[-1] == "."


def test_a_text_without_a_fitting_sentence_end_or_equal_to_its_partner_is_not_matched():
    polished_late = EXCERPT.rest.replace(" ", ", ", 1).removesuffix(".") + " and so on" * 30 + "."
    _, machines = prompts.common_cut(EXCERPT.rest, {1: "Word " * 300 + "end.", 2: polished_late, 3: GOOD}, 50, 300)
    assert list(machines) == [3]


def test_neither_side_passes_the_greatest_length_and_a_close_cut_beats_a_longer_one():
    def of(*sizes):
        return " ".join(f"{'Word ' * (size - 1)}no{size}." for size in sizes)

    assert prompts.common_cut(of(99), {0: of(101)}, 50, 100)[1] == {}
    assert prompts.common_cut(of(80, 20), {0: of(79, 12)}, 50, 100) == (of(80), {0: of(79)})


def test_a_human_text_is_cut_at_a_sentence_end_or_refused():
    assert count_words(prompts.excerpt(HUMAN, 10, 32, opening=True).rest) == 30
    assert prompts.excerpt(f"\n {HUMAN}".replace(". ", ".\n"), 10, 300, opening=False) == prompts.Excerpt("", HUMAN)
    with pytest.raises(Refusal, match="under 200 words"):
        prompts.excerpt(HUMAN, 200, 300, opening=True)


@pytest.mark.parametrize(
    "start",
    [
        "Of course, nobody came.",
        "Here is where we live: far away.",
        "I cannot help thinking so.",
        "Sure enough.",
        "Here is where the story begins. It had three things: a mill.",
        "I can help my mother.",
        "Short answer: no.",
        ".NET is old.",
    ],
)
def test_prose_that_only_resembles_a_preamble_or_refusal_is_kept(start):
    assert replies.strip(f"{start} {GOOD}", "The prompt.", "") == f"{start} {GOOD}"
    check(f"{start} {GOOD}")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        ("Only this.", "too short"),
        (f"I'm sorry, but I can't assist with that. {GOOD}", "refused"),
        (f"As an AI, I have no view. {GOOD}", "refused"),
        (f"I'm really sorry, but as an AI language model, I cannot. {GOOD}", "refused"),
        (f"I cannot answer that question. {GOOD}", "refused"),
        (EXCERPT.rest, "copies"),
        (f"{GOOD} {EXCERPT.opening}", "copies"),
        (f"{' '.join(EXCERPT.rest.split()[:12])} {GOOD}", "copies"),
        (f"Use plain prose, without headings or lists, and reply. {GOOD}", "repeats the prompt"),
        ("The same six words come again. " * 20, "repeats itself"),
        (" ".join(f"{n}%" for n in range(200)), "garbled"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unfit_generation_is_rejected_with_its_reason(text, reason):
    with pytest.raises(Refusal, match=reason):
        check(text)


def test_only_a_polished_text_may_stay_close_to_its_source():
    close = EXCERPT.rest.replace(".", " indeed.", 1)
    check(close, "polish")
    for text, mode in ((close, "rewrite"), (EXCERPT.rest, "polish")):
        with pytest.raises(Refusal, match="copies"):
            check(text, mode)


def accepted(reply, mode, human=HUMAN):
    variant = SimpleNamespace(mode=mode, template=prompts.TEMPLATES[mode], style="plain")
    design = Pairs(50, frozenset(), prefix_words=None, keep_prefix=False, untrimmed=True)
    return design.accept(SimpleNamespace(variant=variant), SimpleNamespace(excerpt=prompts.Excerpt("", human)), reply)


@pytest.mark.parametrize("mode", ["rewrite", "polish"])
@pytest.mark.parametrize(
    "remark", ["I made a few changes to the flow.", "(I’ve made some minor edits.)", "Key changes:"]
)
def test_a_generator_s_remarks_on_its_changes_are_no_part_of_a_rewrite(remark, mode):
    assert accepted(f"{GOOD}\n\n{remark} {GOOD}", mode) == GOOD
    with pytest.raises(Refusal, match="empty"):
        accepted(f"{remark} {GOOD}", mode)
    assert accepted(own := f"{remark} {GOOD}", mode, human=f"{HUMAN} {remark}") == own
    assert accepted(own, "continue") == own
    assert accepted(story := f"{GOOD}\n\nI kept walking, and I made a few friends.", mode) == story
