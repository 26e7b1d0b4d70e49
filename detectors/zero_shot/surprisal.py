"""DivEye: how the surprise of a text's tokens varies."""

import numpy as np

from mgt_core.contracts import OneModelDetector, Refusal, TokenStats, register

_FEWEST_TOKENS, _BINS = 11, 20
_NO_SPREAD = 1e-12


@register("diveye")
class DivEye(OneModelDetector):
    """Looks at how unevenly the surprising words are spread over a text. People tend to be more uneven than machines.
    It must be trained first.

    It has ten measures of how much the tokens' surprisal varies, and of how it changes from one token to the next.

    The authors fit XGBoost. This fits scikit-learn's gradient boosting with the same trees, depth and subsampling,
    and at least five texts in a leaf.
    """

    paper = "Basani and Chen 2025, arXiv:2509.18880"
    presets = {"paper": {"model": "openai-community/gpt2", "max_tokens": 1024}}
    defaults = {"classifier": "gradient-boosting"}
    features = (
        *("mean", "standard deviation", "variance", "skewness", "excess kurtosis"),
        *("mean change", "standard deviation of the changes"),
        *("variance of the second changes", "entropy of the second changes", "autocorrelation of the second changes"),
    )

    def statistic(self, tokens: TokenStats) -> tuple[float, ...]:
        surprisal = -tokens.log_prob
        if len(surprisal) + 1 < _FEWEST_TOKENS:
            raise Refusal(f"too short: under {_FEWEST_TOKENS} tokens")
        # The authors take the second changes of the log-probabilities. The sign decides a value on a bin's edge.
        changes, second = np.diff(surprisal), np.diff(tokens.log_prob, 2)
        if min(second[1:].std(), second[:-1].std()) < _NO_SPREAD:
            raise Refusal("the surprisal does not vary, so it has no skewness or autocorrelation")
        standardised = (surprisal - surprisal.mean()) / surprisal.std()
        counts = np.histogram(second, _BINS)[0]
        shares = counts[counts > 0] / len(second)
        return (
            *(surprisal.mean(), surprisal.std(), surprisal.var()),
            *(np.mean(standardised**3), np.mean(standardised**4) - 3),
            *(changes.mean(), changes.std()),
            *(second.var(), -(shares * np.log(shares)).sum(), np.corrcoef(second[:-1], second[1:])[0, 1]),
        )
