import itertools
import json
import shutil
from collections import Counter

import pytest
import transformers

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Monitor, Progress
from mgt_core.store.builds import BuildSummary
from mgt_core.text.segment import count_words
from tests import synthetic

SOURCES = [row for row in synthetic.pairs(12, sentences=12) if row["label"] == 0]


def machine_texts(result):
    return {record.group: record.text for record in result.dataset if record.label == 1}


def test_a_build_is_labelled_length_matched_split_and_loadable(model):
    result = mgt_core.build(SOURCES, generator=model, limit=10, split="6:2:2")
    assert mgt_core.load_data(result.path).records == result.dataset.records
    humans, machines = result.dataset.records[::2], result.dataset.records[1::2]
    assert Counter(record.split for record in humans) == {"train": 6, "validation": 2, "test": 2}
    sources = {row["id"]: row["text"] for row in SOURCES}
    for human, machine in zip(humans, machines, strict=True):
        assert (human.label, human.model, machine.label, machine.model) == (0, None, 1, model)
        assert (human.group, human.split) == (machine.group, machine.split)
        assert human.text == sources[human.id][slice(*human.meta["span"])]
        assert count_words(machine.text) == pytest.approx(count_words(human.text), rel=0.1)
        assert machine.meta["generation"]["prompt"] not in machine.text + human.text


def test_texts_depend_on_the_seed_and_not_on_order_or_batch(model):
    first = machine_texts(mgt_core.build(SOURCES[:4], generator=model))
    assert first == machine_texts(mgt_core.build(SOURCES[3::-1], generator=model, batch_size=1))
    assert first != machine_texts(mgt_core.build(SOURCES[:4], generator=model, seed=1))


def test_a_chat_model_is_prompted_through_its_template(tiny, tmp_path):
    words = tiny.tokenizer()
    words.chat_template = tiny.CHAT
    generator = tiny.gpt2(tmp_path / "chat", steps=120, positions=256, words=words)
    machine = mgt_core.build(SOURCES, generator=generator, limit=1).dataset.records[1]
    request, reply = machine.meta["generation"]["prompt"].split("\n<|endoftext|>reply: ")
    assert request.startswith("<|endoftext|>user: Write a passage")
    assert request.endswith(reply)


def test_a_checkpoints_own_decoding_settings_do_not_apply(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    transformers.GenerationConfig(repetition_penalty=5.0, eos_token_id=0).save_pretrained(copy)
    assert machine_texts(mgt_core.build(SOURCES[:2], generator=copy)) == machine_texts(
        mgt_core.build(SOURCES[:2], generator=model)
    )


def test_sources_without_a_partner_are_listed(model):
    extra = [{"id": "short", "text": "Too short.", "label": 0}, SOURCES[0] | {"id": "copy"}]
    summary = mgt_core.build(SOURCES[:2] + extra, generator=model).summary
    assert summary.pairs == 2
    assert sorted(rejection.reason[:20] for rejection in summary.rejected) == [
        "the human text has u",
        "the human text is a ",
    ]


def test_a_generator_that_writes_nothing_usable_is_an_error(tiny, tmp_path):
    with pytest.raises(InputError, match="No pair could be made"):
        mgt_core.build(SOURCES[:1], generator=tiny.gpt2(tmp_path / "untrained"), top_k=1)


def stop_after(batches):
    started = itertools.count()

    def listen(event):
        if isinstance(event, Progress) and event.done == 0 and next(started) == batches:
            monitor.cancel()

    return (monitor := Monitor(listen))


@pytest.mark.parametrize("named", [True, False])
def test_a_stopped_build_keeps_its_pairs_and_resumes_without_writing_any_twice(model, tmp_path, home, named):
    options = {"generator": model, "batch_size": 2} | ({"out": tmp_path / "out"} if named else {})
    with pytest.raises(Cancelled):
        mgt_core.build(SOURCES, monitor=stop_after(2), **options)
    [folder] = [tmp_path / "out"] if named else home.glob("workspace/*")
    summary, dataset = BuildSummary.read(folder), mgt_core.load_data(folder)
    assert summary.status == "cancelled"
    assert 0 < len(dataset) == 2 * summary.pairs < 2 * len(SOURCES)
    assert "incomplete" in dataset.warnings[0]

    with (folder / "replies.log").open("a") as journal:
        journal.write('{"key": "a line torn by a power cu')
    resumed = mgt_core.build(SOURCES, **options)
    assert resumed.path == folder
    assert resumed.dataset.records == mgt_core.build(SOURCES, generator=model).dataset.records
    keys = [json.loads(line)["key"] for line in (folder / "replies.log").read_text().splitlines()[1:]]
    assert len(keys) == len(set(keys))


def test_a_sweep_shares_one_human_text_and_records_each_setting(model):
    result = mgt_core.build(SOURCES[:3], generator=model, temperature="[0.7,1.0]", generation_seed=[1, 2])
    assert result.dataset.counts() == {"human": 3, "machine": 12, "unlabelled": 0}
    assert len({record.text for record in result.dataset}) == 15
    settings = [record.meta["generation"] for record in result.dataset.records[1:5]]
    assert [(s["temperature"], s["generation_seed"]) for s in settings] == [(0.7, 1), (0.7, 2), (1, 1), (1, 2)]
    assert result.dataset.records[2].meta["variant"] == "temperature=0.7,generation_seed=2"


def test_a_sweep_over_lengths_has_a_human_text_for_each(model):
    result = mgt_core.build(SOURCES[:1], generator=model, min_words=20, max_words=[30, 60, 900])
    assert [(r.label, count_words(r.text)) for r in result.dataset] == [(0, 30), (1, 30), (0, 60), (1, 60)]
    assert "no longer than" in result.summary.rejected[0].reason


def test_the_prefix_can_be_kept_and_the_texts_left_whole(model):
    options = {"generator": model, "keep_prefix": True, "prefix_words": 8}
    human, machine = mgt_core.build(SOURCES[:1], **options).dataset
    prefix = machine.text[: machine.meta["generation"]["prefix_characters"]]
    assert prefix.split() == SOURCES[0]["text"].split()[:8] == human.text.split()[:8]
    assert mgt_core.build(SOURCES[:1], untrimmed=True, **options).dataset.records[0].text == SOURCES[0]["text"]


def test_a_build_never_replaces_its_own_input(model, tmp_path):
    folder = mgt_core.build(SOURCES[:2], generator=model, out=tmp_path / "out").path
    for source in (folder, folder / "data.jsonl"):
        with pytest.raises(InputError, match="would be overwritten"):
            mgt_core.build(source, generator=model, out=folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "About {colour}"}, "no value for .colour"),
        ({"template": "Write anything."}, "same for every text"),
        ({"mode": "template"}, "go together"),
        ({"mode": "rewrite", "keep_prefix": True}, "needs the mode continue"),
        ({"mode": "answer"}, "has no question"),
        ({"temperature": [1, -1]}, "temperature"),
        ({"extra_body": "[1]"}, "JSON object"),
    ],
)
def test_a_build_that_cannot_work_says_why(model, options, message):
    with pytest.raises(InputError, match=message):
        mgt_core.build(SOURCES, generator=model, **options)


def test_an_unlabelled_text_is_taken_for_human_only_if_nothing_speaks_against_it(model):
    bare = [{"text": row["text"]} for row in SOURCES[:2]]
    assert mgt_core.build(bare, generator=model).summary.pairs == 2
    assert mgt_core.build([*bare, SOURCES[2]], generator=model).summary.pairs == 1
    with pytest.raises(InputError, match="--assume human"):
        mgt_core.build([row | {"model": "gpt-4"} for row in bare], generator=model)


def test_a_model_that_loves_line_breaks_still_writes_text(model, engine, monitor):
    [loaded] = engine.load([model], "causal")
    [[line_break]] = loaded.encode(["\n"])

    def loving(layer, given, logits):
        logits[..., line_break] += 30

    humans = [{"text": synthetic.text(n, 0, 8), "label": 0} for n in range(3)]
    with loaded.model.get_output_embeddings().register_forward_hook(loving):
        result = mgt_core.build(humans, generator=model, min_words=3, untrimmed=True, monitor=monitor)
    assert result.summary.pairs == 3
    assert not any("\n\n\n" in record.text for record in result.dataset)
    assert not any("sampling settings" in warning for warning in monitor.warnings)
