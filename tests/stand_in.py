"""An engine without models. Its answers are functions of what it is asked, and it keeps all that it was asked."""

import random
import re
from types import SimpleNamespace

import numpy as np

from mgt_core.contracts import Monitor, Refusal, Written
from mgt_core.contracts.specs import parse_attacks
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.attacks import attack_texts
from mgt_core.store.runs import ModelInfo
from mgt_core.text import segment

_PASSAGE = re.compile(
    r"(?s).*(?:Text:\n|alone\.\n\n|that it says: |add nothing: |<sent> )(.*?)(?: </sent>|\n\nRewrite the Text.*)?"
)


def passage(prompt):
    found = _PASSAGE.fullmatch(prompt.text)
    return found[1] if found else prompt.text


def reworded(prompt):
    return Written(f"{passage(prompt)} zz{prompt.seed % 1000}")


class StandIn(LocalEngine):
    def __init__(self, seed=0, reply=reworded, kind="llama", **settings):
        super().__init__(Monitor(lambda event: None), device="cpu", cache=False, seed=seed, **settings)
        self.reply, self.kind, self.calls = reply, kind, []

    def resolve(self, name):
        return ModelInfo(source=name, revision=name, dtype="none")

    def architecture(self, model):
        return self.kind

    def split(self, model, text, *, tokens, words=None, share=1):
        return segment.split_evenly(
            text, lambda piece: max(len(piece) / 4 / tokens, len(piece.split()) / (words or 1e9))
        )

    def write(self, model, prompts):
        self.calls.append((model, prompts))
        return [self.reply(prompt) for prompt in prompts]

    def fill(self, model, texts):
        self.calls.append((model, texts))
        return [(f"zz{text.seed % 1000}",) * (len(text.parts) - 1) for text in texts]

    def unmask(self, model, texts, top):
        self.calls.append((model, texts))
        return [{"zebra": random.Random(text.parts[0]).random(), "zebras": 0.5, "the": 0.9} for text in texts]

    def embed(self, model, texts):
        return [np.ones(1) for _ in texts]

    def token_spans(self, model, text):
        return [match.span() for match in re.finditer(r"\s*\S{1,4}", text)]

    def token_stats(self, request, texts):
        """Every token costs one nat, so the shortest words are the likeliest."""
        self.calls.append((request.model, texts))
        return [SimpleNamespace(log_prob=-np.ones(len(self.token_spans("", text)) - 1)) for text in texts]


def attacked(spec, text, engine=None, seed=0, variant=1):
    """The text, or the reason for the failure as a `Refusal`."""
    [chain] = parse_attacks([spec])
    return attack_texts([text], chain, engine or StandIn(seed), variant)[0]


def failure(result):
    return str(result) if isinstance(result, Refusal) else None
