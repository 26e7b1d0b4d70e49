"""Fast-DetectGPT in its analytic form, which needs no sampling."""

import math

from mgt_core.contracts import CausalModel, OneModelDetector, Refusal, TokenRequest, TokenStats, register

from ._presets import FALCON, FALCON_INSTRUCT, GPT_J, GPT_NEO


@register("fast-detectgpt")
class FastDetectGpt(OneModelDetector):
    """How far the text's log-probability lies above that of sampled text, in standard deviations. Machine text
    is higher.

    It is made of sums over tokens, so its magnitude grows with the text's length.
    """

    paper = "Bao et al. 2024, arXiv:2310.05130"
    cost = "one shared forward pass, or two with a reference model"
    groups = ("fast", "zero-shot")
    presets = {
        "paper": {"model": GPT_NEO, "reference": GPT_J},
        "falcon": {"model": FALCON_INSTRUCT, "reference": FALCON},
    }

    reference: CausalModel | None = None
    """The model that alternative tokens are drawn from. Left empty, it is the scoring model."""

    def request(self) -> TokenRequest:
        return TokenRequest(self.model, self.reference)

    def statistic(self, tokens: TokenStats) -> float:
        variance = tokens.variance.sum()
        if variance == 0:
            raise Refusal("the model is certain of every token, so there is no spread to compare with")
        return float(tokens.log_prob.sum() + tokens.cross_entropy.sum()) / math.sqrt(variance)
