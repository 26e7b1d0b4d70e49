"""The promises of the attacks in which a model writes: what it is asked, and what is made of its replies."""

import json
import re

import pytest

import mgt_core
from mgt_core.contracts import InputError, Refusal, Written, specs
from mgt_core.evaluation.attacks import attack_texts
from mgt_core.workflows.attack import SAMPLE_TEXT
from tests import synthetic
from tests.servers import serving
from tests.stand_in import StandIn, attacked, failure, passage

REWRITERS = ["paraphrase-llm", "paraphrase-sentence", "paraphrase-dipper", "back-translation", "humanize"]
SENTENCES = [f"The {name} carries many stones and letters." for name in ["river", "farmer", "cart", "ship", "mule"]]
TEXT = " ".join(SENTENCES)


def asked(engine):
    return [prompt for _, prompts in engine.calls for prompt in prompts]


def shouted(prompt):
    return Written(passage(prompt).upper())


@pytest.mark.parametrize("name", REWRITERS)
def test_markers_headings_code_and_the_space_between_paragraphs_stay(name):
    wrapped = "This is the line that is long enough to have been wrapped by the\nprogram that wrote it."
    page = "# A title\r\n\r\n  {}\n\n\n- {}\n2. {}\n```\nprint of the four words here\n```\n{} \n"
    text = page.format(*SENTENCES[:3], wrapped)
    expected = page.format(*map(str.upper, SENTENCES[:3]), wrapped.upper().replace("\n", " "))
    assert attacked(name, text, StandIn(reply=shouted)) == expected


@pytest.mark.parametrize("name", REWRITERS)
@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (lambda prompt: Written(" \n"), "was empty"),
        (lambda prompt: Written(passage(prompt), cut_off=True), "was cut off"),
        (lambda prompt: Written("I'm sorry, but I cannot help with that."), "declined"),
        (lambda prompt: Written(prompt.text), "repeated its prompt"),
        (lambda prompt: Written("Stones."), "shorter|something else"),
        (lambda prompt: Written(passage(prompt) * 9), "much longer"),
    ],
)
def test_a_bad_reply_is_tried_five_times_and_is_then_a_failure(name, reply, reason):
    engine = StandIn(reply=reply)
    text = "The river carries many stones and letters to the market in the early hours of the day."
    assert re.search(f"({reason}).*in 5 attempts", failure(attacked(name, text, engine)))
    assert len({prompt.seed for prompt in asked(engine)}) == 5


def test_a_table_a_title_and_one_line_of_code_keep_their_lines():
    title, row = (
        "A long title about the river and all the stones that it carries",
        f"| {SENTENCES[0]} | {SENTENCES[1]} |",
    )
    page = f"{{}}\n{{}}\n```pip install the river now```\n{row}\n{row}\n{{}}"
    parts = (title, *SENTENCES[:2])
    assert attacked("paraphrase-llm", page.format(*parts), StandIn(reply=shouted)) == page.format(
        *map(str.upper, parts)
    )


def test_a_reply_that_was_stopped_at_a_blank_line_must_be_nearly_whole():
    half = " ".join(SENTENCES[:3])
    assert attacked("paraphrase-llm", TEXT, StandIn(reply=lambda prompt: Written(half))) == half
    assert "much shorter" in failure(
        attacked("paraphrase-llm", TEXT, StandIn(reply=lambda prompt: Written(f"{half}\n\n")))
    )


def test_a_preamble_is_stripped_a_copy_is_asked_for_again_and_a_stray_reply_fails():
    replies = iter([SENTENCES[0], "Sure! Here is the rewritten text:\n\nStones and letters go down the river."])
    engine = StandIn(reply=lambda prompt: Written(next(replies)))
    assert attacked("paraphrase-llm", SENTENCES[0], engine) == "Stones and letters go down the river."
    assert attacked("paraphrase-llm", TEXT, StandIn(reply=lambda prompt: Written(passage(prompt)))) == TEXT
    stray = StandIn(reply=lambda prompt: Written("Nobody knows what became of that film."))
    assert "something else" in failure(attacked("paraphrase-llm", SENTENCES[0], stray))


def test_texts_share_calls_and_one_failure_spares_the_others():
    def reply(prompt):
        return Refusal("no answer") if "farmer" in prompt.text else shouted(prompt)

    engine, [chain] = StandIn(reply=reply, batch_size=8), specs.parse_attacks(["back-translation"])
    first, second, third = attack_texts(SENTENCES[:3], chain, engine)
    assert (first, failure(second), third) == (SENTENCES[0].upper(), "no answer", SENTENCES[2].upper())
    assert [len(prompts) for _, prompts in engine.calls[:2]] == [3, 2]
    assert {prompt.origin for prompt in asked(engine)} == {""}


def test_sentences_are_paraphrased_one_by_one_and_a_long_one_in_pieces():
    engine = StandIn(reply=shouted, kind="pegasus")
    assert attacked("paraphrase-sentence", TEXT, engine) == TEXT.upper()
    assert [(prompt.text, prompt.top_p, prompt.temperature) for prompt in asked(engine)] == [
        (s, 0.96, 1) for s in SENTENCES
    ]
    endless = "and the river carries stones " * 200 + "home."
    assert attacked("paraphrase-sentence", endless, engine) == endless.upper()
    assert len(engine.calls[-1][1]) > 2


def test_dipper_gets_its_codes_its_own_earlier_output_and_a_window():
    engine = StandIn(reply=shouted)
    assert attacked("paraphrase-dipper:preset=paper,lexical=60,order=0", TEXT, engine) == TEXT.upper()
    first, second = " ".join(SENTENCES[:3]), " ".join(SENTENCES[3:])
    assert [prompt.text for prompt in asked(engine)] == [
        f"lexical = 40, order = 100 <sent> {first} </sent>",
        f"lexical = 40, order = 100 {first.upper()} <sent> {second} </sent>",
    ]
    with pytest.raises(InputError, match="lexical='50' is not valid"):
        attacked("paraphrase-dipper:lexical=50", TEXT)


@pytest.mark.parametrize(
    ("text", "trip"),
    [
        (TEXT, ["en-de", "de-en"]),
        ("La rivière emporte beaucoup de pierres et de lettres vers la mer.", ["fr-en", "en-fr"]),
    ],
)
def test_back_translation_goes_out_and_back_by_the_text_s_own_language(text, trip):
    engine = StandIn(reply=lambda prompt: Written(prompt.text), kind="marian")
    assert attacked("back-translation:preset=paper,rounds=2", text, engine) == text
    assert [model for model, _ in engine.calls] == [f"Helsinki-NLP/opus-mt-{pair}" for pair in trip] * 2
    assert {prompt.beams for prompt in asked(engine)} == {5}


def test_back_translation_fails_if_the_text_stays_in_the_pivot_and_needs_a_pair_of_models():
    german = StandIn(reply=lambda prompt: Written("Der Fluss trägt viele Steine und Briefe bis zum Meer."))
    assert failure(attacked("back-translation", SENTENCES[0], german)) == "the text came back in German"
    assert "Flan-T5 cannot translate Russian" in failure(
        attacked("back-translation", "Река несёт много камней и писем.")
    )
    with pytest.raises(InputError, match="translates one way only"):
        attacked("back-translation:model=one/way", TEXT, StandIn(kind="marian"))


def test_spans_keep_their_buffers_meet_the_rate_and_leave_the_other_words_in_order():
    text, engine = " ".join(f"w{n}" for n in range(2000)), StandIn()
    words = attacked("span:rate=0.6", text, engine).split(" ")
    kept = [int(word[1:]) for word in words if word[0] == "w"]
    assert (len(kept), len(words) - len(kept)) == (1400, 300)
    assert kept == sorted(kept)
    assert not re.search(r"zz\d+ zz", " ".join(words))
    assert max(len(gaps.parts) for gaps in asked(engine)) <= 17


def test_contextual_synonyms_keep_their_budget_their_ending_and_twenty_words_of_context():
    text, engine = " ".join([SAMPLE_TEXT] * 3), StandIn()
    result = attacked("synonym-contextual:rate=0.1", text, engine)
    swaps = [(old, new) for old, new in zip(text.split(" "), result.split(" "), strict=True) if old != new]
    assert len(swaps) == len(text.split()) // 10
    assert all(re.sub(r"[a-z]+", lambda word: "zebra" + "s" * word[0].endswith("s"), old) == new for old, new in swaps)
    assert max(len(part.split()) for gaps in asked(engine) for part in gaps.parts[:1]) == 20
    assert attacked("synonym-contextual:min_probability=1", text) == text


def test_humanize_shows_training_texts_of_both_classes_and_the_whole_target(data):
    records, engine = mgt_core.load_data(data).records, StandIn()
    attacked(f"humanize:examples={data},example_words=60", own := records[1].text, engine)
    [prompt] = asked(engine)
    shown = [record for record in records if record.text in prompt.text.replace(own, "", 1)]
    assert sorted((record.split, record.label) for record in shown) == [("train", 0)] * 3 + [("train", 1)] * 3
    assert records[1] not in shown
    assert passage(prompt) == own


def test_no_run_tests_on_a_text_that_humanize_would_show(data, rewriter):
    with pytest.raises(InputError, match="texts that it attacks"):
        mgt_core.attack(synthetic.pairs(9), attacks=f"humanize:model={rewriter},examples={data}")
    with pytest.raises(InputError, match="or test texts"):
        mgt_core.evaluate(
            data, split="none", detectors="stylometric", attacks=f"humanize:model={rewriter},examples={data}"
        )


@pytest.mark.parametrize("name", REWRITERS)
def test_a_server_rewrites_and_its_cut_off_reply_is_a_failure(name, monitor):
    def answer(request):
        [message] = json.loads(request.body)["messages"]
        source = passage(type("Prompt", (), {"text": message["content"]}))
        choice = {
            "message": {"content": source.swapcase()},
            "finish_reason": "length" if "farmer" in source else "stop",
        }
        return 200, {"choices": [choice]}, {}

    rows = [{"text": sentence, "label": 1} for sentence in SENTENCES[:2]]
    with serving(answer) as address:
        done, failed = mgt_core.attack(rows, attacks=f'{name}:model="openai:m@{address}/v1"', monitor=monitor).attacked
    assert done.text == (SENTENCES[0] if name == "back-translation" else SENTENCES[0].swapcase())
    assert (failed.text, failed.meta["attack"]["reason"]) == ("", "the reply was cut off, in 5 attempts")
    assert any(f"sends the texts to {address}" in warning for warning in monitor.warnings)


def test_a_stand_in_for_the_published_model_is_named_in_a_warning(monitor, rewriter):
    mgt_core.attack(synthetic.pairs(1, sentences=1), attacks=f"paraphrase-dipper:model={rewriter}", monitor=monitor)
    assert "as a stand-in" in monitor.warnings[0]
