"""Binoculars: how surprising a text is, relative to how surprising another model's choices would be."""

from mgt_core.contracts import CausalModel, Refusal, TokenDetector, TokenRequest, TokenStats, register


@register("binoculars")
class Binoculars(TokenDetector):
    """The performer's mean loss, divided by its mean cross-entropy with the observer. Machine text is lower.

    The authors cut texts at 512 tokens; here the whole text is read. Their thresholds belong to Falcon-7B and
    its instruction-tuned form alone, and are not used.
    """

    paper = "Hans et al. 2024, arXiv:2401.12070"
    cost = "two shared forward passes"
    groups = ("zero-shot",)
    direction = "lower"

    observer: CausalModel = "HuggingFaceTB/SmolLM2-135M"
    """The base model, whose predictions weight the cross-entropy."""
    performer: CausalModel = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The instruction-tuned model, which scores the text. It must have the observer's tokenizer."""

    def request(self) -> TokenRequest:
        return TokenRequest(self.performer, self.observer)

    def statistic(self, tokens: TokenStats) -> float:
        # As in the authors' code, this mean includes the row that predicts past the end of the text.
        cross_entropy = (tokens.cross_entropy.sum() + tokens.last_cross_entropy) / (len(tokens.rank) + 1)
        if cross_entropy == 0:
            raise Refusal("both models are certain of every token, so there is nothing to divide by")
        return float(-tokens.log_prob.mean() / cross_entropy)
