"""Attacks that adapt to a detector, and the ways of writing that Build offers an evader."""

import pytest
import torch
import yaml

import mgt_core
from mgt_core.contracts import InputError, Judge, Prompt, Refusal, TextAttack, Written, open_judge, register
from mgt_core.contracts.specs import format_spec, parse
from mgt_core.report.attack_tables import robustness_tables
from mgt_core.workflows.attack import SAMPLE_TEXT
from tests import synthetic
from tests.servers import serving
from tests.stand_in import StandIn, attacked, reworded


@pytest.fixture
def tries():
    """The attack `suffix` adds a random number of letters, which the detector `longer` counts."""
    made = []

    @register("suffix")
    class Suffix(TextAttack):
        lies: bool = False

        def apply(self, text, rng):
            if (size := rng.randrange(1000)) % 5 == 0:
                raise Refusal("it drew a multiple of five")
            made.append(f"{text} {'x' * size}{' 77' if self.lies and size < 500 else ''}")
            return made[-1]

    register("longer")(lambda texts: list(map(len, texts)))
    return made


def test_best_of_keeps_the_try_that_its_judge_scores_lowest(tries):
    assert attacked("best-of:attack=suffix,judge=longer,runs=30", SAMPLE_TEXT) == min(tries, key=len)
    assert 15 < len(set(tries)) < 30


def test_best_of_prefers_a_try_that_keeps_the_facts(tries):
    best = attacked('best-of:attack="suffix:lies=true",judge=longer,runs=30', SAMPLE_TEXT)
    assert best == min((text for text in tries if not text.endswith("77")), key=len) != min(tries, key=len)


def test_more_runs_never_do_worse_against_the_default_detector():
    engine = StandIn()
    scores = open_judge("default", engine).scores([attacked(f"best-of:runs={n}", SAMPLE_TEXT) for n in (1, 4, 32)])
    assert scores[0] >= scores[1] >= scores[2] < scores[0]


def test_best_of_a_rewriter_writes_and_names_its_model():
    rows = [{"text": SAMPLE_TEXT, "label": 1}]
    [plain], [rewriting] = (parse("attacks", f"best-of:attack={a}") for a in ("typo", "span"))
    assert (plain[1].has_model_words(), rewriting[1].has_model_words()) == (False, True)
    assert [*rewriting[1].models().values()] == ["google-t5/t5-small"]
    for spec, message in (
        ('attack="@raid"', "give best-of one"),
        ("judge=nonsense", "no detector"),
        ("judge=ngrams", "trained first"),
    ):
        with pytest.raises(InputError, match=message):
            mgt_core.attack(rows, attacks=f"best-of:{spec}")


def test_the_report_tells_the_attacker_s_own_detector_from_the_transfer(data, model):
    specs = [f"{name}:model={model}" for name in ("likelihood", "rank")]
    run = mgt_core.evaluate(data, detectors=specs, attacks=[f'best-of:attack=typo,runs=3,judge="{specs[0]}"', "typo"])
    table = robustness_tables(run.summary)[1]
    column = table.headers.index("Adapted to")
    assert sorted(row[column].text for row in table.rows) == ["another (transfer)", "none", "none", "this detector"]


def guided(engine, rewriter, scores, **settings):
    judge = Judge(str(id(scores)), lambda texts: list(map(scores, texts))) if scores else None
    options = {"origin": "", "seed": 0, "max_tokens": 25, "top_p": 0.95, "lead_in": "Here:"} | settings
    return engine.write(rewriter, [Prompt(text="Zebra.", judge=judge, **options)])[0].text


def test_a_judge_without_an_opinion_gives_greedy_decoding(engine, rewriter):
    assert guided(engine, rewriter, lambda text: 1.0) == guided(engine, rewriter, None, temperature=0)


def test_each_token_is_the_candidate_that_the_judge_scores_lowest(engine, rewriter):
    [loaded], read = engine.load([rewriter], "causal"), []

    def vowels(text):
        read.append(text)
        return float(sum(map(text.count, "ae")))

    found = guided(engine, rewriter, vowels, candidates=4, continues=True, max_tokens=12, temperature=1.5)
    [prompt], written = loaded.encode(["Zebra."]), []
    assert not any("Zebra" in text for text in read)
    for _ in range(12):
        with torch.no_grad():
            chances, tokens = (
                (loaded.model(torch.tensor([prompt + written])).logits[0, -1] / 1.5).softmax(0).sort(descending=True)
            )
        candidates = [token for n, token in enumerate(tokens[:4].tolist()) if chances[:n].sum() < 0.95]
        written.append(min(candidates, key=lambda token: vowels(loaded.decode([*written, token]))))
    assert found == loaded.decode(written)
    assert vowels(found) < vowels(guided(engine, rewriter, None, temperature=0, continues=True, max_tokens=12))


def test_a_rejected_guided_reply_is_written_again_from_fewer_candidates():
    engine = StandIn(reply=lambda prompt: Written("") if prompt.top_p == 0.9 else reworded(prompt))
    assert attacked("guided-paraphrase", SAMPLE_TEXT, engine).startswith(SAMPLE_TEXT)
    assert [(p.top_p, p.candidates, bool(p.judge)) for _, [p] in engine.calls] == [
        (0.9, 50, True),
        (0.9 * 0.8, 50, True),
    ]


@pytest.fixture
def server():
    """The address of a server of our own, which must get no request."""
    asked = []
    with serving(lambda request: asked.append(request.path) or (401, {}, {})) as address:
        yield address
    assert asked == []


def test_a_server_cannot_be_guided(server):
    with pytest.raises(InputError, match="give a local model"):
        mgt_core.attack([{"text": SAMPLE_TEXT, "label": 1}], attacks=f'guided-paraphrase:model="openai:m@{server}/v1"')


HUMANS = [{"text": synthetic.text(n, 0, 9), "label": 0} for n in range(3)]


def test_evasion_writes_a_grid_by_which_the_report_is_sliced(rewriter):
    built = mgt_core.build(HUMANS, generator=rewriter, evasion=True, top_p=1, untrimmed=True, min_words=5, split="none")
    machines = [record for record in built.dataset if record.label]
    assert len({record.meta["variant"] for record in machines}) == 8
    for record in machines:
        facts = record.meta["generation"]
        assert ("like a person" in facts["prompt"]) == (record.meta["generator_style"] == "person")
        assert (facts["temperature"], facts["top_p"]) == (record.meta["generator_temperature"], 1)
    run = mgt_core.evaluate(built.path, detectors=f"rank:model={rewriter}", split="none", min_words=5)
    sliced = {(s.column, s.value) for s in run.summary.slices if s.column.startswith("generator_") and s.n_machine}
    grid = {"temperature": ("0.8", "1.1"), "repetition_penalty": ("1.0", "1.2"), "style": ("plain", "person")}
    assert sliced == {(f"generator_{name}", value) for name, values in grid.items() for value in values}


def test_a_style_that_no_generator_would_read_is_refused(model):
    for options in ({"generator": model}, {"generator": "openai-completions:any"}, {"mode": "sentences"}):
        with pytest.raises(InputError, match="style"):
            mgt_core.build(HUMANS, style="person", min_words=5, **options)


def test_a_reply_that_the_judge_never_scored_does_not_pass_for_guided(engine, rewriter):
    prompt = Prompt(text="Zebra.", origin="", seed=0, judge=Judge("blind", lambda texts: [None] * len(texts)))
    assert "no part of the reply" in str(engine.write(rewriter, [prompt])[0])


@pytest.mark.parametrize("judge", ["raidar:rewriter=openai:m@{}/v1", "gptzero:url={}"])
@pytest.mark.parametrize("name", ["best-of", "guided-paraphrase", "nested"])
def test_a_study_cannot_send_texts_away_through_a_judge(name, judge, mgt, data, server, monkeypatch):
    monkeypatch.setattr("mgt_core.workflows.study_file._THIS_COMPUTER", ())  # our own server counts as a stranger
    spec = format_spec("best-of" if name == "nested" else name, {"judge": judge.format(server)})
    spec = format_spec("best-of", {"attack": spec}) if name == "nested" else spec
    (study := data.with_name("study.yaml")).write_text(yaml.safe_dump({"attack": {"data": str(data), "attacks": spec}}))
    assert f"would send your texts to {server}" in mgt("run", study, code=2).err
