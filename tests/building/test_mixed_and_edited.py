"""Mixed and edited texts, from a stand-in server and a tiny local model. All texts here are synthetic."""

import json
import random
import re
from statistics import fmean, pstdev

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.store.builds import Journal
from mgt_core.text.segment import count_words, editing_distance, sentences
from tests import synthetic
from tests.servers import serving

MODES = ["ending", "paragraphs", "sentences"]


def english(seed, label, count):
    return synthetic.text(seed, label, count)


def chinese(seed, label, count):
    """Random characters, from one range for each class."""
    rng, first = random.Random(seed), 0x4E00 + 500 * label
    return "".join(
        "".join(chr(first + rng.randrange(500)) for _ in range(12)) + rng.choice("。。!?") for _ in range(count)
    )


def sources(count, write=english, between="\n\n"):
    return [
        {
            "id": f"h{n}",
            "label": 0,
            "text": between.join(write(f"{n} {p}", 0, 2 + (n + p) % 3) for p in range(5 + n % 4)),
        }
        for n in range(count)
    ]


@pytest.fixture
def served(monitor):
    """Builds with a server that gives `reply(prompt, seed)`."""

    def answer(request):
        build.prompts.append(prompt := (body := json.loads(request.body))["messages"][0]["content"])
        choice = {"message": {"content": build.reply(prompt, body["seed"])}, "finish_reason": build.finish}
        return 200, {"choices": [choice]}, {}

    def build(data, reply=lambda prompt, seed: english(seed, 1, 30), finish="stop", **options):
        build.reply, build.finish, build.prompts = reply, finish, []
        return mgt_core.build(data, generator=f"openai:small@{address}/v1", monitor=monitor, **options)

    with serving(answer) as address:
        yield build


def with_humans(result):
    humans = {record.group: record for record in result.dataset if record.label == 0}
    assert len(humans) == result.dataset.counts()["human"]
    return [(humans[record.group], record) for record in result.dataset if record.label == 1]


def parts(record, label):
    return [record.text[span.start : span.end].strip() for span in record.spans if span.label == label]


def assert_exact(human, mixed):
    assert (mixed.author_class, mixed.split) == ("mixed", human.split)
    assert "".join(mixed.text[span.start : span.end] for span in mixed.spans) == mixed.text
    assert re.fullmatch(".+".join(map(re.escape, parts(mixed, "human"))) + ".*", human.text)
    assert not any(sentence in human.text for part in parts(mixed, "machine") for sentence in sentences(part))
    assert mixed.machine_share == pytest.approx(sum(map(len, parts(mixed, "machine"))) / len(mixed.text))
    assert count_words(mixed.text) == pytest.approx(count_words(human.text), rel=0.1)


@pytest.mark.parametrize("write", [english, chinese])
@pytest.mark.parametrize("mode", MODES)
def test_mixed_texts_have_exact_spans_near_the_share_and_pass_the_audit(served, mode, write):
    result = served(sources(40, write), lambda prompt, seed: write(seed, 1, 30), mode=mode)
    assert mgt_core.load_data(result.path).records == result.dataset.records
    assert result.summary.pairs == 40
    for human, mixed in with_humans(result):
        assert_exact(human, mixed)
        assert write is english or " " not in mixed.text + human.text
    shares = [mixed.machine_share for _, mixed in with_humans(result)]
    assert fmean(shares) == pytest.approx(0.4, abs=0.05)
    assert pstdev(shares) > 0.05
    assert {"seam-place", "seam-look"} <= {finding.check for finding in result.summary.audit.findings}
    assert not result.summary.audit.problems


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(MODES), st.floats(0.15, 0.7), st.sampled_from(["\n", "\r\n\r\n", " \n \n\t", "\u00a0\n\n"]))
def test_spans_are_exact_at_any_share_and_spacing(served, mode, share, between):
    for human, mixed in with_humans(served(sources(3, between=between), mode=mode, share=share)):
        assert_exact(human, mixed)


def test_each_mode_replaces_its_own_unit_which_the_generator_never_sees(served):
    [source] = sources(1)
    result = served([source], mode=MODES, share=[0.3, 0.5])
    paragraphs = source["text"].split("\n\n")
    assert len(with_humans(result)) == 6
    for human, mixed in with_humans(result):
        mode, kept = mixed.meta["generation"]["mode"], " ".join(parts(mixed, "human"))
        assert mixed.meta["variant"] == f"mode={mode},share={mixed.meta['generation']['share']}"
        assert mode != "ending" or [span.label for span in mixed.spans] == ["human", "machine"]
        assert mode != "paragraphs" or kept == " ".join(p for p in paragraphs if p in kept)
        first_replaced = next(sentence for sentence in sentences(human.text) if sentence not in kept)
        assert first_replaced not in mixed.meta["generation"]["prompt"]


def test_no_mixed_text_is_longer_than_a_human_one_can_be(served):
    def uneven(prompt, seed):
        return re.sub("river|farmer|engine", "old old mill", english(seed, 1, 30))

    result = served(sources(12), uneven, mode=["ending", "sentences"], max_words=72)
    assert 66 < max(count_words(mixed.text) for _, mixed in with_humans(result)) <= 72


def test_a_text_that_cannot_be_mixed_is_counted_with_its_reason(served):
    text = english("flat", 0, 20)
    wrapped = {"id": "wrapped", "label": 0, "text": re.sub(r"(.{60}\S*) ", "\\1\n", english("wrapped", 0, 20))}
    summary = served([*sources(1), {"id": "flat", "label": 0, "text": text}, wrapped], mode="paragraphs").summary
    assert {r.id for r in summary.rejected if "no paragraph to replace" in r.reason} == {"flat", "wrapped"}
    assert summary.pairs == 1


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (lambda prompt, seed: " ".join(sentences(sources(1)[0]["text"])[::-1]), "copies the human text"),
        (lambda prompt, seed: f"and {english(seed, 1, 30)}", "does not begin a sentence"),
        (lambda prompt, seed: english(seed, 1, 30).replace(".", ","), "no sentence end"),
    ],
)
def test_a_passage_that_would_make_the_spans_false_or_show_its_seam_is_rejected(served, reply, reason):
    with pytest.raises(InputError, match=reason):
        served(sources(1), reply, mode="ending")


@pytest.mark.parametrize(("own", "other"), [("“{}’s”", '"{}\'s"'), ('"{}\'s"', "“{}’s”")])
def test_the_generator_s_quotation_marks_follow_the_writer_s(served, own, other):
    def quoting(style, text):
        return re.sub("quiet|green|early|heavy", lambda word: style.format(word[0]), text)

    data = [row | {"text": quoting(own, row["text"])} for row in sources(1)]
    [(_, mixed)] = with_humans(served(data, lambda _, seed: quoting(other, english(seed, 1, 30)), mode="ending"))
    [passage] = parts(mixed, "machine")
    assert passage == quoting(own, re.sub("""[“"]|['’]s[”"]""", "", passage)) != re.sub('[“"]', "", passage)


def test_a_local_model_mixes_and_resumes_from_the_journal(model, tmp_path, no_models):
    options = {"generator": model, "mode": ["ending", "sentences"], "max_words": 72, "out": tmp_path / "out"}
    result = mgt_core.build(sources(3), **options)
    assert result.summary.pairs == 6
    for human, mixed in with_humans(result):
        assert_exact(human, mixed)
    kept = Journal(result.path).replies
    no_models()
    assert mgt_core.build(sources(3), **options).dataset.records == result.dataset.records
    assert Journal(result.path).replies == kept


def editor(prompt, seed):
    """Changes no word, one in 20, one in 4 or every word but the stops, by what is asked."""
    request, text = prompt.split("\n\n")
    step = {"Correct": 10**6, "Polish": 20, "Edit": 4, "Rewrite": 1}[request.split()[0]]
    words = [f"x{word}" if n % step == step - 1 else word for n, word in enumerate(text.split())]
    return "Sure! Here is the edited text:\n\n" + " ".join(words) + "\n\nI made these changes:\n- Some words."


def test_each_degree_of_editing_records_its_distance_and_an_unchanged_copy_is_kept(served, monitor):
    result = served(sources(12), editor, mode="edit")
    assert mgt_core.load_data(result.path).records == result.dataset.records
    expected = {"grammar": 0, "light": 1 / 20, "heavy": 1 / 4, "rewrite": 1}
    assert [edited.meta["degree"] for _, edited in with_humans(result)] == list(expected) * 12
    for human, edited in with_humans(result):
        assert edited.author_class == "edited"
        assert edited.meta["distance"] == editing_distance(human.text, edited.text)
        assert edited.meta["distance"] == pytest.approx(expected[edited.meta["degree"]], abs=0.01)
    assert (result.summary.unchanged, result.summary.failed_attempts) == (12, {})
    assert "12 edits changed no word" in " ".join(monitor.warnings)
    assert {finding.check for finding in result.summary.audit.problems} <= {"balance"}


@pytest.mark.parametrize("start", ["Of course! ", "I cannot help you today. ", "Okay, so the user wants me to go. "])
def test_the_writer_s_own_words_are_not_taken_for_the_generator_s(served, start):
    data = [row | {"text": start + row["text"]} for row in sources(1)]
    [(human, edited)] = with_humans(served(data, lambda prompt, _: prompt.split("\n\n")[1], degree="grammar"))
    assert edited.text == human.text


@pytest.mark.parametrize(("count", "finish", "reason"), [(9, "stop", "longer or shorter"), (14, "length", "past its")])
def test_an_edit_that_lost_part_of_the_text_is_rejected(served, count, finish, reason):
    with pytest.raises(InputError, match=reason):
        served(sources(1), lambda prompt, seed: english(seed, 1, count), finish, degree="heavy")


def test_another_share_does_not_replace_a_finished_build(served, tmp_path):
    served(sources(1), mode="ending", out=tmp_path / "out")
    with pytest.raises(InputError, match="holds a finished build"):
        served(sources(1), mode="ending", share=0.6, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": ["continue", "ending"]}, "build each kind apart"),
        ({"share": 0.5}, "share needs the mode"),
        ({"mode": "polish", "degree": "light"}, "degree needs the mode edit"),
        ({"mode": "ending", "share": 50}, "share"),
        ({"mode": "edit", "untrimmed": True}, "do not apply"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        mgt_core.build(sources(1), **options)


def test_what_is_built_is_evaluated_on_its_task(served):
    options = {"detectors": "stylometric", "split": "5:2:3", "ignore_split": True}
    mixed = served(sources(20), mode="ending")
    [result] = mgt_core.evaluate(mixed.path, task="spans", window=12, **options).results
    assert result.spans.n_with_boundary == result.n_machine > 0

    edited = served(sources(20), editor, mode="edit")
    [result] = mgt_core.evaluate(edited.path, task="editing", **options).results
    assert {each.name for each in result.editing.by_degree} == {"grammar", "light", "heavy", "rewrite"}
