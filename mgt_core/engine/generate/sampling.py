"""Drawing the next token of every row of a batch at once, on the model's device.

Each row has a random generator of its own. It runs on the CPU, so a text gets the same draws on any device and in
any batch.
"""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from mgt_core.engine.generate.requests import Sampling
from mgt_core.models.batching import send

# On a CPU, sorting a whole vocabulary for each token would cost as much as the model does.
_LIKELIEST, _WIDENING = 512, 8
# Drawing a block and then a token in it takes far fewer random numbers than one for every token.
_BLOCK = 256

Steer = Callable[[Sequence[int], torch.Tensor], torch.Tensor]
"""From a reply's tokens so far, and the log-probabilities that its settings leave, to new logits, on the CPU."""


def draw(
    logits: torch.Tensor,
    sampling: Sampling,
    seen: torch.Tensor,
    generators: Sequence[torch.Generator],
    steers: Sequence[Callable[[torch.Tensor], torch.Tensor]] = (),
) -> torch.Tensor:
    """A token for each row, after the repetition penalty on those `seen`, temperature, top-k and top-p, in that order.

    Each row's steer, if the rows have them, comes last. It overwrites `logits`.
    """
    if sampling.repetition_penalty != 1:
        repeated, penalty = logits.gather(1, seen), sampling.repetition_penalty
        logits.scatter_(1, seen, torch.where(repeated > 0, repeated / penalty, repeated * penalty))
    if sampling.temperature == 0:
        return logits.argmax(1)
    probabilities = logits.div_(sampling.temperature).softmax(1)
    keeps_all = sampling.top_p == 1 and not sampling.top_k
    if steers:
        if not keeps_all:
            weights, tokens = nucleus(probabilities, sampling)
            probabilities = torch.zeros_like(probabilities).scatter_(1, tokens, weights)
        steered = [steer(row) for steer, row in zip(steers, probabilities.log().cpu(), strict=True)]
        return send(_from_all(torch.stack(steered).softmax(1), generators), logits.device)
    if keeps_all:
        return _from_all(probabilities, generators)
    weights, tokens = nucleus(probabilities, sampling)
    total = weights.cumsum(1)
    uniform = _noise(generators, lambda generator: torch.rand(1, generator=generator), logits.device)
    return tokens.gather(1, (total < uniform * total[:, -1:]).sum(1, keepdim=True))[:, 0]


def nucleus(probabilities: torch.Tensor, sampling: Sampling) -> tuple[torch.Tensor, torch.Tensor]:
    """The weights of each row's likeliest tokens, and those tokens. One that top-k or top-p leaves out weighs 0."""
    vocabulary = probabilities.shape[1]
    if sampling.top_k:
        weights, tokens = probabilities.topk(min(sampling.top_k, vocabulary))
        weights = weights / weights.sum(1, keepdim=True)
    elif probabilities.is_cpu:
        weights, tokens = probabilities.topk(min(_LIKELIEST, vocabulary))
        while weights.shape[1] < vocabulary and (weights.sum(1) < sampling.top_p).any():
            weights, tokens = probabilities.topk(min(_WIDENING * weights.shape[1], vocabulary))
    else:  # a GPU sorts faster than it could be asked whether fewer tokens would do
        weights, tokens = probabilities.sort(descending=True)
    return weights.where(weights.cumsum(1) - weights < sampling.top_p, 0), tokens


def _from_all(probabilities: torch.Tensor, generators: Sequence[torch.Generator]) -> torch.Tensor:
    blocks = functional.pad(probabilities, (0, -probabilities.shape[1] % _BLOCK)).unflatten(1, (-1, _BLOCK))
    block = _race(blocks.sum(2), generators)
    return block * _BLOCK + _race(blocks.take_along_dim(block[:, None, None], 1)[:, 0], generators)


def _race(weights: torch.Tensor, generators: Sequence[torch.Generator]) -> torch.Tensor:
    """A weighted draw that rounding almost never changes, whereas in a running total its errors add up."""
    times = _noise(generators, lambda each: torch.empty(weights.shape[1]).exponential_(generator=each), weights.device)
    return (weights / times).argmax(1)


def _noise(
    generators: Sequence[torch.Generator], numbers: Callable[[torch.Generator], torch.Tensor], device: torch.device
) -> torch.Tensor:
    return send(torch.stack(list(map(numbers, generators))), device)
