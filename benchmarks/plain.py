"""The baselines: a plain `transformers` pass, and detectors written the obvious way, each with a pass of its own."""

from typing import cast

import torch
import transformers

from mgt_core.contracts import TokenDetector, TokenStats, registry
from mgt_core.models.loading import quietly

ONE_PASS = (
    *("likelihood", "rank", "log-rank", "entropy", "lrr", "gltr"),
    *("fast-detectgpt", "lastde", "lastde-pp", "binoculars"),
)


def one_pass_specs(model: str) -> list[str]:
    return [f"{name}:model={model}" for name in ONE_PASS[:-1]] + [f"binoculars:observer={model},performer={model}"]


class Plain:
    def __init__(self, model: str) -> None:
        with quietly():
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
            self._model = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)

    @torch.inference_mode()
    def forward(self, text: str) -> tuple[torch.Tensor, torch.Tensor]:
        """One text to its logits, and nothing more."""
        ids = self.tokenizer(text, return_tensors="pt")["input_ids"]
        return self._model(input_ids=ids, use_cache=False).logits[0], ids[0, 1:, None]

    def detect(self, name: str, text: str) -> object:
        """A detector's raw value. It computes only the statistics that it needs, and ranks by sorting."""
        logits, targets = self.forward(text)
        log_p = logits.log_softmax(1)
        rows = log_p[:-1]
        # Stand-ins for what the detector does not read.
        rank = entropy = variance = torch.zeros(len(logits))
        sampled = torch.zeros(0)
        if name in ("rank", "log-rank", "lrr", "gltr"):
            rank = (rows.argsort(1, descending=True) == targets).nonzero()[:, 1] + 1
        if name in ("entropy", "fast-detectgpt", "binoculars"):
            entropy = -(log_p.exp() * log_p).sum(1)
        if name == "fast-detectgpt":
            variance = (log_p.exp() * log_p**2).sum(1) - entropy**2
        if name == "lastde-pp":
            sampled = rows.gather(1, rows.exp().multinomial(100, replacement=True))
        columns = (rows.gather(1, targets)[:, 0], rank[: len(rows)], entropy[:-1], variance[:-1], sampled)
        log_prob, ranks, entropies, variances, samples = (column.double().numpy() for column in columns)
        statistic = cast(TokenDetector, registry.find("detectors", name)()).statistic
        return statistic(TokenStats(log_prob, ranks, entropies, variances, float(entropy[-1]), log_prob, samples))
