"""What each hand-written part of the decoder gains over a plain `model.generate`: python -m benchmarks.decoding

The baseline is one call of `model.generate`, with the same logits processor, which draws each row's token with that
row's own generator. It exits with 1 if any way writes other tokens, or if the whole gains under 10% on a causal model.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
import transformers

from benchmarks.texts import prose
from mgt_core.contracts import DEFAULT_MODEL
from mgt_core.contracts.events import silent
from mgt_core.engine.generate import sampling
from mgt_core.engine.generate.requests import Sampling
from mgt_core.engine.generate.sampling import Completion, EncodedPrompt
from mgt_core.models.batching import pad
from mgt_core.models.loading import LoadedModel, quietly
from mgt_core.models.runtime import Runtime

WRITER, FILLER = "HuggingFaceTB/SmolLM2-135M-Instruct", "google-t5/t5-small"
LEAST_GAIN = 1.1
Decoder = Callable[[LoadedModel, Sequence[EncodedPrompt], Callable[[int], None]], list[Completion]]


def plain(loaded: LoadedModel, prompts: Sequence[EncodedPrompt], on_step: Callable[[int], None]) -> list[Completion]:
    """The library's own loop and cache, for the whole batch."""
    causal = not loaded.config.is_encoder_decoder
    stops = sampling._reset_defaults(loaded)
    ids, mask = pad([prompt.ids for prompt in prompts], stops[0], loaded.device, left=causal)
    sampler = sampling._Sampler(prompts, stops, causal, on_step)
    with torch.inference_mode(), quietly():
        loaded.model.generate(
            input_ids=ids,
            attention_mask=mask,
            do_sample=False,
            max_new_tokens=max(prompt.max_tokens for prompt in prompts),
            logits_processor=transformers.LogitsProcessorList([sampler]),
        )
    return sampler.completions


def with_library_cache(*arguments: Any) -> list[Completion]:
    """The shipped decoder without its preallocated cache."""
    with mock.patch.object(sampling, "_preallocate", return_value=None):
        return sampling.generate(*arguments)


def workloads(runtime: Runtime) -> Iterator[tuple[str, LoadedModel, list[EncodedPrompt]]]:
    """One batch from each of the three users of the decoder. T5 gets none of the hand-written parts."""
    [writer] = runtime.load([WRITER], "causal")
    build = Sampling(0.8, 0.95, 0, 1)
    lengths = range(220, 60, -10)
    rows = zip(writer.encode(prose(len(lengths), 80)), lengths, strict=True)
    yield "Build, 16 replies of 70 to 220 tokens", writer, [EncodedPrompt(ids, build, n, n, n) for ids, n in rows]

    [scorer] = runtime.load([DEFAULT_MODEL], "causal")
    [half] = scorer.encode(prose(1, 200))
    rows_of_one_text = [EncodedPrompt(half, Sampling(0.7, 1, 0, 1), seed, 100, 100) for seed in range(10)]
    yield "DNA-GPT, 10 continuations of 200 tokens by 100", scorer, rows_of_one_text

    [filler] = runtime.load([FILLER], "seq2seq")
    words = prose(1, 200)[0].split()
    gapped = " ".join(word if n % 12 else f"<extra_id_{n // 12}>" for n, word in enumerate(words))
    [ids] = filler.encode([gapped], split_special_tokens=False)
    yield "DetectGPT, 20 fills", filler, [EncodedPrompt(ids, Sampling(1, 1, 50, 1), seed, 60) for seed in range(20)]


def main() -> None:
    """Time each batch once in each way."""
    passed = True
    for name, loaded, prompts in workloads(Runtime(silent(), device="cpu")):
        print(name)
        plain(loaded, [EncodedPrompt(prompts[0].ids, prompts[0].sampling, 0, 2)], lambda step: None)  # to warm up
        ways: dict[str, Decoder] = {"as shipped": sampling.generate, "model.generate": plain}
        if len({tuple(prompt.ids) for prompt in prompts}) == 1 and not loaded.config.is_encoder_decoder:
            ways["the shared prompt alone"] = with_library_cache
        seconds, tokens = {}, {}
        for way, decode in ways.items():
            began = time.perf_counter()
            tokens[way] = [completion.tokens for completion in decode(loaded, prompts, lambda step: None)]
            seconds[way] = time.perf_counter() - began
            same = sum(one == other for one, other in zip(tokens[way], tokens["as shipped"], strict=True))
            ratio = seconds[way] / seconds["as shipped"]
            print(
                f"  {way:26}{seconds[way]:6.1f} s  {ratio:.2f} times  {same} of {len(prompts)} texts alike", flush=True
            )
            passed &= same == len(prompts)
        passed &= loaded.config.is_encoder_decoder or seconds["model.generate"] >= LEAST_GAIN * seconds["as shipped"]
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
