"""Putting a watermark into what a model writes, and counting its traces in a text, with transformers' own processors.

They always run on the CPU, because on another device the same key would give other random numbers.
"""

import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
import transformers

from mgt_core.contracts import Refusal, Traces, Watermark
from mgt_core.engine.generate.sampling import Steer
from mgt_core.models.loading import TokenizerAndConfig
from mgt_core.models.runtime import watermark_key

_SYNTHID_KEYS, _LARGEST_KEY = 9, 2**63 - 1


def _numbers(count: int) -> list[int]:
    """The keys that transformers takes. Whole numbers count as they are, so that texts marked elsewhere are found."""
    key = watermark_key()
    given = [int(number) for number in re.findall(r"\d+", key)] if re.fullmatch(r"\[?[\d, ]{1,999}\]?", key) else []
    if given and (len(given) == 1) == (count == 1) and 0 < min(given) <= max(given) <= _LARGEST_KEY:
        return given
    # An even number would give several tokens the same green list.
    return [int.from_bytes(hashlib.sha256(f"{n} {key}".encode()).digest()[:7]) | 1 for n in range(count)]


def _processor(watermark: Watermark, model: TokenizerAndConfig) -> Any:
    config: Any
    if watermark.scheme == "greenlist":
        config = transformers.WatermarkingConfig(watermark.ratio, watermark.bias, hashing_key=_numbers(1)[0])
    else:
        config = transformers.SynthIDTextWatermarkingConfig(watermark.ngram, _numbers(_SYNTHID_KEYS))
    return config.construct_processor(model.config.get_text_config().vocab_size, "cpu")


def marker(watermark: Watermark, model: TokenizerAndConfig) -> Callable[[Sequence[int]], Steer]:
    """From a prompt's tokens to what marks its reply."""
    shared = functools.cache(lambda: _processor(watermark, model))

    def for_prompt(prompt: Sequence[int]) -> Steer:
        processor = None

        def steer(written: Sequence[int], log_p: torch.Tensor) -> torch.Tensor:
            nonlocal processor
            if not written:  # SynthID's processor remembers its reply, which begins again if memory ran out
                processor = shared() if watermark.scheme == "greenlist" else _processor(watermark, model)
            assert processor
            marked: torch.Tensor = processor(torch.tensor([(written or prompt)[-1:]]), log_p[None])[0]
            return marked

        return steer

    return for_prompt


def traces(watermark: Watermark, model: TokenizerAndConfig, texts: Sequence[str]) -> list[Traces | Refusal]:
    """The hits in each text. Whatever a text repeats counts once, as it is no new evidence."""
    processor, is_greenlist = _processor(watermark, model), watermark.scheme == "greenlist"
    rows = model.encode(texts, add_special_tokens=False) if texts else []
    fewest = 2 if is_greenlist else watermark.ngram
    long_enough = [ids for ids in rows if len(ids) >= fewest]
    found = iter(_green(processor, long_enough) if is_greenlist else [_ones(processor, ids) for ids in long_enough])
    return [next(found) if len(ids) >= fewest else Refusal(f"too short: under {fewest} tokens") for ids in rows]


def _green(processor: Any, rows: Sequence[list[int]]) -> list[Traces]:
    """Drawing a green list is the costly part, so each is drawn once for all the texts."""
    pairs, followers, green = [set(pairwise(ids)) for ids in rows], defaultdict(list), set()
    for before, token in set().union(*pairs):
        followers[before].append(token)
    for before, tokens in followers.items():
        raised = processor(torch.tensor([[before]]), torch.zeros(1, processor.vocab_size))[0]
        green |= {(before, token) for token, bias in zip(tokens, raised[tokens].tolist(), strict=True) if bias}
    return [Traces(len(each & green), len(each), processor.greenlist_size / processor.vocab_size) for each in pairs]


def _ones(processor: Any, ids: list[int]) -> Traces:
    """The writer marks a context only the first time. Two n-grams can also share a bit of the table."""
    ngrams = torch.tensor(ids).unfold(0, processor.ngram_len, 1).tolist()
    firsts = {tuple(ngram[:-1]): ngram for ngram in reversed(ngrams)}
    table = processor.sampling_table
    slots = (processor.compute_ngram_keys(torch.tensor([list(firsts.values())])) % len(table)).unique()
    return Traces(int(table[slots].sum()), len(slots), float(table.double().mean()))
