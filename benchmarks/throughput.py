"""Times scoring, writing and fine-tuning against plain batched transformers: python -m benchmarks.throughput

It runs on a GPU if there is one, in the precision that a user gets there. The plain code is timed before and after
ours, on the same texts and with the models already loaded. It exits with 1 if a target is missed.
"""

import argparse
import functools
import platform
import random
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import torch
import transformers

import mgt_core
from benchmarks import untrained
from benchmarks.plain import one_pass_specs
from mgt_core.contracts import Prompt, Record, Step, parse_detectors
from mgt_core.contracts.events import silent
from mgt_core.data.dataset import load_example
from mgt_core.engine.engine import LocalEngine
from mgt_core.models import devices
from mgt_core.models.batching import Stopwatch
from mgt_core.models.costs import tune_allocator
from mgt_core.models.loading import quietly
from mgt_core.training import loop

Job = Callable[[], object]
WORDS, OPENING_WORDS, SAMPLING = 250, 30, {"temperature": 0.8, "top_p": 0.95, "top_k": 50}
TEN_DETECTORS = {("cuda", "125M"): 2.0, ("cuda", "2.7B"): 1.2}


@dataclass(frozen=True)
class Amounts:
    """How many texts are scored, replies written and steps taken, and the plain code's batch."""

    texts: int
    replies: int
    reply_tokens: int
    steps: int
    batch: int


ON_A_CPU, ON_A_GPU = Amounts(16, 32, 48, 2, 4), Amounts(2048, 64, 200, 30, 32)


def measured(job: Job, device: str) -> tuple[float, float]:
    """The seconds, and the most gigabytes that the job held beyond those in use before it."""
    process, done, on_cuda = psutil.Process(), threading.Event(), device.startswith("cuda")
    devices.release_memory(device)
    if on_cuda:
        torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device) if on_cuda else process.memory_info().rss
    sizes = [before]

    def sample() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    watch = Stopwatch([device])
    # The engine measures each pass by itself, and would reset the peak of the whole job.
    with mock.patch.object(torch.cuda, "reset_peak_memory_stats"):
        job()
    seconds = watch.lap()
    done.set()
    return seconds, ((torch.cuda.max_memory_allocated(device) if on_cuda else max(sizes)) - before) / 1e9


def compare(plain: Job, ours: dict[str, tuple[Job, float | None]], device: str) -> bool:
    """Print each job's time as a ratio to the plain one's, and say whether all meet their targets."""
    first, *found, last = (measured(job, device) for job in (plain, *(job for job, _ in ours.values()), plain))
    baseline, met = (first[0] + last[0]) / 2, True
    for (name, (_, target)), (seconds, gigabytes) in zip(ours.items(), found, strict=True):
        is_met = target is None or seconds <= target * baseline
        verdict = f" Target {target}: {'met' if is_met else 'MISSED'}." if target else ""
        print(
            f"{name}: {seconds / baseline:.2f} times plain ({seconds:.1f} s, against {first[0]:.1f} and "
            f"{last[0]:.1f}); working memory {gigabytes:.2f} GB, against {first[1]:.2f}.{verdict}",
            flush=True,
        )
        met &= is_met
    return met


class Causal:
    """One language model, loaded twice: by the engine, and plainly."""

    def __init__(self, folder: str, size: str, device: str, amounts: Amounts) -> None:
        self.folder, self.size, self.device, self.amounts = folder, size, device, amounts
        [loaded] = self.engine().load([folder], "causal")
        print(f"{size} in {loaded.info.precision}: {loaded.bytes / 1e9:.2f} GB of weights")
        with quietly():
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
            auto = transformers.AutoModelForCausalLM
            self.model: Any = auto.from_pretrained(folder, dtype=loaded.model.dtype, device_map={"": device})

    def engine(self) -> LocalEngine:
        return LocalEngine(silent(), device=self.device, cache=False)

    def inputs(self, texts: Sequence[str]) -> Any:
        return self.tokenizer(list(texts), padding=True, return_tensors="pt").to(self.device)

    @torch.inference_mode()
    def read_plainly(self, texts: Sequence[str]) -> None:
        for start in range(0, len(texts), self.amounts.batch):
            self.model(**self.inputs(texts[start : start + self.amounts.batch]), use_cache=False)

    def scoring(self, texts: Sequence[str]) -> bool:
        def score(specs: Sequence[str], some: Sequence[str] = texts) -> None:
            rows = [{"text": text} for text in some]
            found = mgt_core.score(rows, detectors=specs, device=self.device, no_cache=True)
            if refused := {each.refused for each in found if each.refused}:
                sys.exit(f"Texts were refused: {refused}")

        ten = one_pass_specs(self.folder)
        score([*ten, "default"], texts[: self.amounts.batch])
        self.read_plainly(texts[: self.amounts.batch])
        jobs: dict[str, tuple[Job, float | None]] = {
            f"One detector, {self.size}": (functools.partial(score, [f"fast-detectgpt:model={self.folder}"]), None),
            f"Ten detectors, {self.size}": (lambda: score(ten), TEN_DETECTORS.get((self.device[:4], self.size))),
            f"The default detector, in passes of {self.size}": (lambda: score(["default"]), None),
        }
        return compare(lambda: self.read_plainly(texts), jobs, self.device)

    def writing(self, texts: Sequence[str]) -> bool:
        """Every reply has the same length, so that ours gains nothing from those that end early."""
        openings = [" ".join(text.split()[:OPENING_WORDS]) for text in texts[: self.amounts.replies]]
        settings: dict[str, Any] = SAMPLING

        def plainly(tokens: int = self.amounts.reply_tokens) -> None:
            with quietly():
                self.model.generate(**self.inputs(openings), do_sample=True, max_new_tokens=tokens, **settings)

        def ours(tokens: int = self.amounts.reply_tokens) -> None:
            options: dict[str, Any] = {"origin": "", "continues": True, "max_tokens": tokens} | settings
            self.engine().write(self.folder, [Prompt(text=text, seed=n, **options) for n, text in enumerate(openings)])

        plainly(2)
        ours(2)
        return compare(plainly, {f"Generation, {self.size}": (ours, 1.0)}, self.device)


def fine_tuning(folder: str, texts: Sequence[str], device: str, amounts: Amounts) -> bool:
    """Optimiser steps alone, without loading, validation or saving. The labels are synthetic, for timing alone."""
    size, engine = amounts.batch, LocalEngine(silent(), device=device, cache=False)
    records = [Record(str(n), text, n % 2) for n, text in enumerate(texts[: amounts.steps * size])]
    batches = [records[start : start + size] for start in range(0, len(records), size)]
    recipe: Any = parse_detectors(f"finetuned:model={folder},batch_size={size}")[0]
    learner = recipe.learner(engine)
    stepper, tokenizer = loop.Stepper(learner), learner.encoder.tokenizer
    with quietly():
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, device_map={"": device}).train()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5, fused=True)

    def plainly(some: Sequence[Sequence[Record]] = batches) -> None:
        for batch in some:
            inputs = tokenizer([record.text for record in batch], padding=True, return_tensors="pt").to(device)
            with torch.autocast(device.partition(":")[0], torch.bfloat16, enabled=device.startswith("cuda")):
                loss = model(**inputs, labels=torch.tensor([record.label for record in batch], device=device)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()

    def ours(some: Sequence[Sequence[Record]] = batches) -> None:
        for number, batch in enumerate(some):
            step = Step(number, len(some), 0, random.Random(number))
            stepper.gradients([learner.examples(batch)], step)
            stepper.update(step)

    plainly(batches[:1])
    ours(batches[:1])
    return compare(plainly, {"Fine-tuning, the shape of roberta-base": (ours, None)}, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = devices.choose_device(parser.parse_args().device)
    on_cuda, met = device.startswith("cuda"), True
    amounts, corpus = ON_A_GPU if on_cuda else ON_A_CPU, [record.text for record in load_example()]
    words = " ".join(corpus).split()
    texts = [" ".join(words[n * 13 : n * 13 + WORDS]) for n in range(amounts.texts)]
    tune_allocator()
    print(f"{devices.device_name(device)}, {psutil.cpu_count()} cores, {platform.machine()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        for size in untrained.CAUSAL if on_cuda else ["125M"]:
            folder = untrained.save(Path(scratch, size), untrained.CAUSAL[size], corpus, device)
            causal = Causal(folder, size, device, amounts)
            met &= causal.scoring(texts) & causal.writing([" ".join(words[n * 50 :][:50]) for n in range(100)])
        encoder = untrained.save(Path(scratch, "encoder"), untrained.ROBERTA, corpus, device)
        met &= fine_tuning(encoder, texts, device, amounts)
    sys.exit(not met)


if __name__ == "__main__":
    main()
