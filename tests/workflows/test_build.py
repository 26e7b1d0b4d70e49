import shutil
from collections import Counter

import pytest
import transformers

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Monitor, Progress
from mgt_core.data.text import count_words
from mgt_core.store.builds import BuildSummary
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


def test_a_stopped_build_keeps_its_finished_pairs(model, tmp_path):
    monitor = Monitor(lambda event: isinstance(event, Progress) and event.done and monitor.cancel())
    with pytest.raises(Cancelled):
        mgt_core.build(SOURCES, generator=model, batch_size=2, out=tmp_path / "out", monitor=monitor)
    summary, dataset = BuildSummary.read(tmp_path / "out"), mgt_core.load_data(tmp_path / "out")
    assert summary.status == "cancelled"
    assert 0 < len(dataset) == 2 * summary.pairs < 2 * len(SOURCES)
    assert "incomplete" in dataset.warnings[0]
