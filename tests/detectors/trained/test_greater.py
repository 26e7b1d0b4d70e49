import random

import pytest
import torch
from mgt_core.detectors.trained import greater as search
from mgt_core.detectors.trained.greater import ATTACKS, CHANGED, gradient_norms, scaled

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.training.learner import Step
from mgt_core.training.loop import training_on
from tests import synthetic

TEXT = synthetic.text(0) + "\n\nCafé 🙂  end."
RECORDS = synthetic.records(synthetic.pairs(8))


@pytest.fixture
def adversary(recipe, engine):
    return recipe("greater", max_tokens=512).learner(engine).adversary


@pytest.fixture
def make(recipe):
    return recipe("greater", attack_share=0.5).learner


def attack(adversary, fools):
    """The earlier a token, the more important."""
    tokens = adversary.tokenise(TEXT)
    importance = -torch.arange(len(tokens.editable))
    return tokens, adversary.attack(tokens, importance, lambda texts: list(map(fools, texts)), random.Random(0))


def test_the_search_changes_the_most_important_tokens_within_its_budget(adversary):
    asked = []
    tokens, (last, fooled) = attack(adversary, asked.append)
    budget = int(0.12 * len(tokens.editable))
    assert (fooled, len(asked), last) == (False, budget, asked[-1])
    assert budget > 5
    for count, text in enumerate(asked, 1):
        end = tokens.spans[tokens.editable[count - 1]][1]
        assert text.endswith(TEXT[end:])
        assert not text.startswith(TEXT[:end])
    assert "🙂" not in "".join(TEXT[slice(*tokens.spans[place])] for place in tokens.editable)


def test_a_detector_that_flips_at_once_ends_the_search_at_one_token(adversary):
    asked = []
    _, (text, fooled) = attack(adversary, lambda text: asked.append(text) or True)
    assert (asked, fooled) == ([text], True)
    assert text != TEXT


def test_embeddings_are_probed_and_then_pushed_by_the_authors_lengths(adversary, monkeypatch):
    shifts, logits = [], adversary._logits
    monkeypatch.setattr(adversary, "_logits", lambda *given: (shifts.append(given[2]), logits(*given))[1])
    attack(adversary, lambda text: False)
    probe, push = (each.detach()[0] for each in shifts[5:7])
    assert [probe.norm(dim=1).tolist(), push.norm(dim=1).tolist()] == [pytest.approx([n] * 3) for n in (0.01, 0.3)]
    assert 0 < torch.cosine_similarity(probe.flatten(), push.flatten(), dim=0) < 0.99


def test_several_counts_at_once_as_on_a_gpu_propose_what_each_does_alone(adversary):
    tokens = adversary.tokenise(TEXT)
    places, seeds = tokens.editable[:4], [1, 2, 3, 4]
    clean = adversary._logits(tokens, places, None)[0].detach().log_softmax(1)
    together = adversary._propose(tokens, places, range(1, 5), seeds, clean)
    for count in range(1, 5):
        [alone] = adversary._propose(tokens, places[:count], range(count, count + 1), [count], clean[:count])
        assert [top[:2] for top in alone] == [top[:2] for top in together[count - 1][:count]]


def test_the_head_s_target_is_the_gradient_of_the_surrogate_s_loss(adversary, recipe, engine):
    with training_on(engine):
        surrogate = recipe("finetuned", max_tokens=512).learner(engine)
    tokens = adversary.tokenise(TEXT)
    embeddings = surrogate.model.get_input_embeddings()(torch.tensor([tokens.ids])).detach().requires_grad_()
    surrogate.model(inputs_embeds=embeddings, labels=torch.tensor([1])).loss.backward()
    expected = scaled(embeddings.grad[0, tokens.editable].norm(dim=1))
    torch.testing.assert_close(scaled(gradient_norms(surrogate, tokens)), expected, atol=1e-4, rtol=1e-3)


def test_a_surrogate_with_other_tokens_is_aligned_by_character(adversary, recipe, engine, tiny, tmp_path):
    with training_on(engine):
        letters = tiny.gpt2(tmp_path, words=tiny.tokenizer(258))
        surrogate = recipe("finetuned", model=letters, max_tokens=30).learner(engine)
    tokens = adversary.tokenise(TEXT)
    reached = [tokens.spans[place][0] < 30 for place in tokens.editable]
    assert (gradient_norms(surrogate, tokens) > 0).tolist() == reached


def test_only_marked_machine_texts_are_attacked_and_both_forms_are_learnt(make, engine):
    with training_on(engine):
        learner = make(engine)
    examples = learner.training_examples(RECORDS)
    batch = learner.augment(examples, step := Step(0, 1, 0, random.Random(0)))
    assert [each.text for each in batch[:16]] == [record.text for record in RECORDS]
    assert [example.label for example in examples if example.extra] == [each.label for each in batch[16:]] == [1] * 4
    assert not {each.text for each in batch[16:]} & {record.text for record in RECORDS}
    assert step.counts[CHANGED] == step.counts[ATTACKS] == 4


def test_the_head_learns_its_target_and_the_masked_model_stays(make, recipe, engine, backbone):
    with training_on(engine):
        untrained = make(engine)
    masked = untrained.frozen(backbone, "masked").model
    before = [weights.to_dense().clone() for weights in masked.parameters()]
    trained = recipe("greater", attack_share=0.5).train(RECORDS, RECORDS[:4], engine).learner
    targets = [example.extra for example in untrained.training_examples(RECORDS) if example.extra]

    def error(learner):
        guesses = (scaled(learner.head(learner.adversary.states(each.tokens))[:, 0]) for each in targets)
        return sum((guess - each.importance).square().mean() for guess, each in zip(guesses, targets, strict=True))

    assert error(trained) < error(untrained)
    torch.testing.assert_close([weights.to_dense() for weights in masked.parameters()], before, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in masked.parameters())


def test_the_share_changed_is_recorded_and_none_is_an_error(small, monkeypatch):
    summary = mgt_core.train(synthetic.split_pairs(), detector=small("greater", epochs=2)).summary
    assert summary.training[CHANGED] == summary.training[ATTACKS] == 8
    assert {loss.part for loss in summary.losses} == {"", "surrogate"}
    monkeypatch.setattr(search.Adversary, "_edited", lambda own, tokens, *rest: tokens.text)
    with pytest.raises(InputError, match="changed no text in 4 attacks"):
        mgt_core.train(synthetic.split_pairs(), detector=small("greater"))
