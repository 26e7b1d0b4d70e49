"""A reasoning model's thinking never becomes a machine text, an attacked text or a detector's input."""

import itertools
import json
from types import SimpleNamespace

import pytest

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Prompt
from mgt_core.engine.generate import decoding
from mgt_core.engine.generate.local import _in_chat_template
from tests import synthetic
from tests.servers import retry_at_once, serving
from tests.stand_in import passage

ROWS = synthetic.pairs(2, sentences=12)
TEXT = ROWS[1]["text"]
# No wording gives it away, and it would pass every check that a text must pass.
THOUGHT = synthetic.text("thought", sentences=14).replace("The", "Pondering")
NO_ANSWER = "gave its thinking and no answer"
TAGS = [
    ("<think>\n", "\n</think>\n\n"),
    ("", "\n</think>\n\n"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("<THINK>", "</THINK>"),
    ("<think>", "</think>\n<answer>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>\n<|begin_of_solution|>\n"),
    ("Here is my thought process:\n", "\nHere is my response:\n"),
    ("Thinking...\n", "\n...done thinking.\n\n"),
]


def tagged(start, end):
    return lambda answer: {"content": start + THOUGHT + end + answer}


FINISHED = {
    **{start + end: tagged(start, end) for start, end in TAGS},
    "reasoning_content": lambda answer: {"content": answer, "reasoning_content": THOUGHT},
    "reasoning": lambda answer: {"content": answer, "reasoning": THOUGHT},
    "parts": lambda answer: {"content": [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": answer}]},
}
# What is left of a reply at the limit, and how the same server answers when it has room.
UNFINISHED = {
    "open block": ({"content": f"<think>{THOUGHT}"}, tagged(*TAGS[0])),
    "after a preamble": ({"content": f"Well.\n[THINK]{THOUGHT}"}, tagged(*TAGS[0])),
    "no tag": ({"content": THOUGHT}, tagged(*TAGS[1])),
    "no tag, from a parser": ({"content": THOUGHT}, FINISHED["reasoning_content"]),
    "own field": ({"content": None, "reasoning_content": THOUGHT}, FINISHED["reasoning_content"]),
    "both fields": ({"content": THOUGHT, "reasoning": THOUGHT}, FINISHED["reasoning"]),
    "hidden": ({"content": ""}, lambda answer: {"content": answer}),
    "wording": ({"content": f"Okay, so the user wants me to go on. {THOUGHT}"}, lambda answer: {"content": answer}),
}


def plain(answer):
    return {"content": answer}


@pytest.fixture
def stand(monkeypatch):
    """`message(answer)` is its reply, unless `cut` gives what is left of one that has under `needs` tokens."""

    def answer(request):
        body = json.loads(request.body)
        stand.prompts.append(prompt := body["messages"][0]["content"])
        rewrite = passage(SimpleNamespace(text=prompt)).swapcase()
        text = synthetic.text(body["seed"], sentences=14) if prompt.startswith("Continue") else rewrite
        if fault := stand.fault(body):
            return fault
        if body["max_tokens"] < (1000 if "2 plus 3" in prompt else stand.needs) and stand.cut:
            return 200, {"choices": [{"message": stand.cut(text), "finish_reason": "length"}]}, {}
        return 200, {"choices": [{"message": stand.message(text), "finish_reason": "stop"}]}, {}

    retry_at_once(monkeypatch)
    monkeypatch.delenv("MGT_API_KEY", raising=False)
    with serving(answer) as address:
        name = f"openai:any@{address}/v1"
        yield (
            stand := SimpleNamespace(
                needs=20_000, prompts=[], name=name, message=plain, cut=None, fault=lambda body: None
            )
        )


def built(model, **options):
    try:
        return [record.text for record in mgt_core.build(ROWS, generator=model, no_cache=True, **options).dataset]
    except InputError as error:
        return str(error)


def attacking(name):
    def attack(model):
        [copy] = mgt_core.attack(ROWS[:2], attacks=f'{name}:model="{model}",rate=0.25', no_cache=True).attacked
        return [copy.text] if copy.text else copy.meta["attack"]["reason"]

    return attack


def detecting(spec):
    def detect(model):
        [found] = mgt_core.detect(TEXT, detectors=spec.format(model), no_cache=True)
        return found.refused or [found.raw]

    return detect


REWRITERS = ["paraphrase-llm", "paraphrase-sentence", "paraphrase-dipper", "back-translation", "humanize"]
USES = {
    "build": built,
    "raidar": detecting("raidar:rewriter={}"),
    "dna-gpt": detecting("dna-gpt:model={},mode=black-box,generations=2,weights=demo"),
    **{name: attacking(name) for name in REWRITERS},
}
"""Each gives a list of what it made, or the reason why it made nothing."""
every_use = pytest.mark.parametrize("use", USES.values(), ids=USES)


@every_use
def test_an_answer_after_thinking_gives_what_the_answer_alone_gives(stand, use):
    expected = use(stand.name)
    assert isinstance(expected, list)
    for name, stand.message in FINISHED.items():
        assert use(stand.name) == expected, name


@every_use
def test_a_reply_that_ends_while_thinking_is_rejected_for_that(stand, use):
    for name, (left, stand.message) in UNFINISHED.items():
        stand.cut = lambda text, left=left: left
        assert NO_ANSWER in use(stand.name), name


@every_use
def test_a_model_that_needs_room_to_think_is_given_it(stand, use):
    expected, stand.needs = use(stand.name), 3000
    for name, (left, stand.message) in UNFINISHED.items():
        stand.cut = lambda text, left=left: left
        assert use(stand.name) == expected, name


def test_the_room_shrinks_to_what_the_server_allows_and_few_replies_are_wasted(stand):
    too_many = 400, {"error": "max_tokens is too large: this model supports at most 4096 completion tokens"}, {}
    stand.cut, stand.needs = lambda text: plain(""), 2000
    stand.fault = lambda body: body["max_tokens"] > 4096 and too_many
    result = mgt_core.build(synthetic.pairs(10, sentences=12), generator=stand.name, concurrency=1)
    assert (result.summary.pairs, result.summary.failed_attempts) == (10, {})
    assert {record.meta["generation"]["thinking_tokens_allowed"] for record in result.dataset if record.label} == {2048}
    assert len(stand.prompts) <= 2 * 10 + 3


@pytest.mark.parametrize("name", ["build", "raidar", "dna-gpt"])
def test_an_ordinary_reply_that_meets_the_limit_is_used(stand, name):
    expected = USES[name](stand.name)
    stand.cut = plain
    assert USES[name](stand.name) == expected


def test_an_answer_that_is_cut_off_after_its_thinking_makes_a_pair_but_is_no_rewrite(stand):
    expected = built(stand.name)
    stand.message = stand.cut = tagged(*TAGS[1])
    assert built(stand.name) == expected
    assert "cut off" in USES["raidar"](stand.name)
    stand.message, stand.cut = plain, lambda text: plain(text[:40])
    assert "cut off" in USES["raidar"](stand.name)


def test_the_question_about_thinking_is_paid_once_and_the_advice_helps(stand):
    stand.message, stand.cut = tagged(*TAGS[1]), lambda text: plain(THOUGHT)
    for limit in (1, 2):
        with pytest.raises(InputError, match='"max_tokens": 30000'):
            mgt_core.build(ROWS, generator=stand.name, limit=limit)
    assert sum("Continue" not in prompt for prompt in stand.prompts) == 1
    assert mgt_core.build(ROWS, generator=stand.name, extra_body={"max_tokens": 30000}).summary.pairs == 2


def test_a_stopped_build_saves_no_thinking(stand, monitor, tmp_path):
    stand.message, stand.cut = tagged(*TAGS[1]), lambda text: monitor.cancel() or plain(THOUGHT)
    with pytest.raises(Cancelled):
        mgt_core.build(ROWS, generator=stand.name, monitor=monitor, out=tmp_path / "out")
    assert not (tmp_path / "out/data.jsonl").read_text()


@pytest.mark.parametrize("status", [400, 500])
def test_a_server_with_a_small_context_still_builds(stand, status):
    expected = built(stand.name)
    stand.cut, stand.fault = plain, lambda body: body["max_tokens"] >= 1000 and (status, {}, {})
    assert built(stand.name) == expected


def test_a_server_that_fails_before_that_question_leaves_no_thinking_in_the_data(stand, tmp_path):
    stand.cut, stand.fault = lambda text: plain(THOUGHT), lambda body: len(stand.prompts) > 2 and (503, {}, {})
    assert "status 503" in built(stand.name, out=tmp_path / "out")
    assert not (tmp_path / "out/data.jsonl").read_text()


@pytest.mark.parametrize(
    ("start", "given", "thought"),
    [
        ("Alright, the user has provided a text.", "", True),
        ("Hmm, let me rewrite this passage.", "", True),
        ("We need to continue the text for 75 words.", "", True),
        ("*Thinking...*\n\n> It is about a river.\n", "", True),
        ("Thinking... that is what he did.", "", False),
        ("Thinking Process:\n1.", "", True),
        ("Okay, so the user wants a fast app.", "It began. Well, OK, the user wants speed.", False),
        ("The user wants a simple interface.", "", False),
        ("Okay, so we went home.", "", False),
        ("We need to improve our schools.", "", False),
        ("analysis of the data shows it.", "", False),
    ],
)
def test_wording_marks_thinking_and_not_prose_that_resembles_it(stand, engine, start, given, thought):
    stand.message = lambda text: plain(f"{start} {TEXT}")
    [written] = engine.write(stand.name, [Prompt(text=f"Rewrite: {given}", origin="", seed=0)])
    assert written.text == ("" if thought else f"{start} {TEXT}")


def test_a_tag_in_the_text_itself_cannot_shorten_its_rewrite(stand):
    text = f"{TEXT[:100]} </think> {TEXT}"
    assert "holds a tag" in mgt_core.detect(text, detectors=f"raidar:rewriter={stand.name}")[0].refused
    [copy] = mgt_core.attack([{"text": text, "label": 1}], attacks=f'paraphrase-llm:model="{stand.name}"').attacked
    assert "holds a tag" in copy.meta["attack"]["reason"]


@pytest.fixture
def local(tiny, tmp_path, monkeypatch):
    """A chat model whose turn begins with `turn`, and whose every reply is `script`."""

    def make(turn="", script=None, special=()):
        words = tiny.tokenizer()
        words.chat_template = tiny.CHAT + turn
        words.add_tokens(list(special), special_tokens=True)
        folder = tiny.gpt2(tmp_path / f"local-{next(numbers)}", positions=2048, words=words)
        if script is not None:
            ids, places = [*words(script).input_ids, words.eos_token_id], {}

            def scripted(logits, settings, seen, generators, *more):
                return logits.new_tensor([next(places.setdefault(g, itertools.cycle(ids))) for g in generators]).long()

            monkeypatch.setattr(decoding, "draw", scripted)
        return folder

    numbers = itertools.count()
    return make


@pytest.mark.parametrize(
    ("turn", "closed"),
    [
        ("<think>\n{{ '' }}", "<think>\n\n</think>\n\n"),
        ("<thought>Okay,", "<thought>Okay,\n</thought>\n\n"),
        ("<think></think>", "<think></think>"),
        ("<|start|>assistant", "<|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_a_block_that_the_chat_template_opens_is_closed_before_the_reply_begins(local, engine, turn, closed):
    [loaded] = engine.load([local(turn)], "causal")
    text, ids = _in_chat_template(loaded, "Say <think>", "It began")
    assert (
        text == loaded.tokenizer.decode(ids) == f"<|endoftext|>user: Say <think>\n<|endoftext|>reply: {closed}It began"
    )


@pytest.mark.parametrize("special", [(), ("[THINK]", "[/THINK]", "<|other|>")])
@pytest.mark.parametrize("name", ["build", "raidar", "paraphrase-llm"])
def test_a_local_model_s_thinking_is_removed_also_when_its_tags_are_control_tokens(local, name, special):
    answer, start = synthetic.text("answer", sentences=12), "[THINK]Pondering.[/THINK]" + "".join(special[2:])
    expected = USES[name](local(script=answer, special=special))
    assert isinstance(expected, list)
    assert USES[name](local(script=start + answer, special=special)) == expected
    assert NO_ANSWER in USES[name](local(script=f"[THINK]{answer}", special=special))


def test_white_box_dna_gpt_takes_no_probability_from_thinking(local):
    model = local(script="Pondering.</think> A river.")
    assert "after thinking" in detecting("dna-gpt:model={},generations=1")(model)


def test_thinking_in_the_log_of_an_earlier_build_makes_no_pair(rewriter, tmp_path):
    log = mgt_core.build(ROWS, generator=rewriter, out=tmp_path / "out").path / "replies.log"
    log.write_text(log.read_text().replace("reply: ", r"reply: <think>\n"))
    assert NO_ANSWER in built(rewriter, out=tmp_path / "out")
