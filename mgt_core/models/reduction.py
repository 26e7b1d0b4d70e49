"""From rows of logits to a few numbers a row, in float32 whatever the model's precision."""

import torch


def distributions(scoring: torch.Tensor, reference: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
    """The scoring model's logits and log-probabilities, and the reference model's probabilities."""
    if reference is None:
        logits = scoring.float()
        log_p = logits.log_softmax(1)
        return logits, log_p, log_p.exp()
    # Some models pad their output layer beyond the vocabulary. The cut must come before the softmax.
    width = min(scoring.shape[1], reference.shape[1])
    logits = scoring[:, :width].float()
    return logits, logits.log_softmax(1), reference[:, :width].to(scoring.device).float().softmax(1)


def sample(log_p: torch.Tensor, weights: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
    """The log-probabilities of the tokens that these numbers from [0, 1) draw from each row's weights."""
    total = weights.cumsum(1)
    tokens = torch.searchsorted(total, (uniform * total[:, -1:]).contiguous(), right=True)
    return log_p.gather(1, tokens.clamp_(max=total.shape[1] - 1))


def summarise(logits: torch.Tensor, log_p: torch.Tensor, weights: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Log-probability, rank, cross-entropy, variance and top log-probability. It overwrites `log_p` and `weights`."""
    log_prob, top = log_p.gather(1, target)[:, 0], log_p.amax(1)
    scratch = weights * log_p
    mean = scratch.sum(1, keepdim=True)
    # Compared into floats, which add up several times faster than booleans do, and exactly up to 16 million.
    rank = torch.gt(logits, logits.gather(1, target), out=scratch).sum(1) + 1
    # Centring first keeps the variance from going negative, as E[x²] - E[x]² can by rounding.
    variance = weights.mul_(log_p.sub_(mean).square_()).sum(1)
    return torch.stack([log_prob, rank, -mean[:, 0], variance, top], dim=1)
