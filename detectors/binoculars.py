"""Binoculars and DNA-DetectLLM: how surprising a text is, beside how surprising another model's choices are."""

from mgt_core.contracts import CausalModel, Refusal, TokenDetector, TokenRequest, TokenStats, register

from ._presets import FALCON, FALCON_INSTRUCT


@register("binoculars")
class Binoculars(TokenDetector):
    """The performer's mean loss, divided by its mean cross-entropy with the observer. Machine text is lower.

    The authors' thresholds belong to Falcon-7B and its instruction-tuned form alone, and are not used.
    """

    paper = "Hans et al. 2024, arXiv:2401.12070"
    cost = "two shared forward passes"
    groups = ("zero-shot",)
    presets = {"paper": {"observer": FALCON, "performer": FALCON_INSTRUCT, "max_tokens": 512}}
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
        return self._loss(tokens) / float(cross_entropy)

    def _loss(self, tokens: TokenStats) -> float:
        return -float(tokens.log_prob.mean())


@register("dna-detectllm")
class DnaDetectLlm(Binoculars):
    """Binoculars, with the loss taken midway between the text's own and that of the performer's first choices.
    Machine text is lower.

    That midpoint is the mean loss while the tokens are repaired one by one in a random order.
    """

    paper = "Zhu et al. 2025, arXiv:2509.15550"
    presets = {"paper": {"observer": FALCON, "performer": FALCON_INSTRUCT, "max_tokens": 1024}}

    def _loss(self, tokens: TokenStats) -> float:
        return -float(tokens.log_prob.mean() + tokens.top_log_prob.mean()) / 2
