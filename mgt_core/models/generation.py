"""Writing a data set's machine texts with a local causal or sequence-to-sequence model."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mgt_core.contracts.errors import NOT_FINITE
from mgt_core.models.batching import within_memory
from mgt_core.models.decoding import Output, Row, chat_ids, generate, reply_text, row_batches
from mgt_core.models.loading import Loaded, generator_task
from mgt_core.models.runtime import Runtime
from mgt_core.models.writing import Deliver, Request, Sampling
from mgt_core.store.builds import Reply

BATCH_SIZE = 32
# A chat model finds its reply already begun with the opening, which leaves it no place for a preamble.
_BEGUN = "Write a passage of at least {words} words, in plain prose, that begins as follows.\n\n{opening}"
# The text runs past its target, so that there are sentence ends on both sides of it to choose from.
_SPARE_TOKENS = 24
_SPARE_SHARE = 0.1
_PREAMBLE_TOKENS = 24
_PROGRESS_EVERY = 8


class LocalWriter:
    free_rows = 8

    def __init__(self, name: str, runtime: Runtime) -> None:
        self.name, self._runtime = name, runtime
        self.info = runtime.resolve(name)
        self.identity: object = list(runtime.identity(name))

    def write(self, requests: Sequence[Request], deliver: Deliver) -> None:
        monitor = self._runtime.monitor
        [loaded] = self._runtime.load([self.name], generator_task(self.info))
        follows = loaded.tokenizer.chat_template or loaded.config.is_encoder_decoder
        if not follows and not all(request.opening for request in requests):
            monitor.warn(f"{self.name} has no chat template, so it continues a prompt rather than following it.")
        tasks = []
        for request in requests:
            prompt, row = _row(loaded, request)
            if row.max_tokens > 0:
                tasks.append((request, prompt, row))
            else:
                deliver(request, Reply(prompt=prompt, refused="the prompt fills the generator's context"))
        rows = [row for _, _, row in tasks]

        def run(batch: Sequence[int]) -> list[Output]:
            def on_step(step: int) -> None:
                monitor.check()
                if step % _PROGRESS_EVERY == 0:
                    monitor.progress("Writing a batch, in tokens", step, rows[batch[0]].max_tokens)

            return generate(loaded, [rows[index] for index in batch], on_step)

        batches = row_batches(rows, loaded, self._runtime.batch_size or BATCH_SIZE)
        for batch, outputs in within_memory(batches, run, [loaded], monitor):
            for (request, prompt, row), output in zip((tasks[index] for index in batch), outputs, strict=True):
                text = reply_text(loaded, output.tokens)
                settings = {"min_tokens": row.min_tokens, "max_tokens": row.max_tokens}
                refused = None if math.isfinite(output.log_prob) else NOT_FINITE
                reply = Reply(prompt=prompt, text=text, settings=settings, refused=refused, cut_off=output.cut_off)
                deliver(request, reply)

    def was_thinking(self, text: str, cut_off: bool) -> bool:
        """Never, as a block that the chat template opens is closed before the model writes."""
        return False

    def applied(self, sampling: Sampling, reply: Reply | None = None) -> dict[str, Any]:
        return asdict(sampling)

    def recorded(self, request: Request, reply: Reply) -> dict[str, Any]:
        return {"seed": request.seed, **asdict(request.sampling)}


def _row(loaded: Loaded, request: Request) -> tuple[str, Row]:
    """The text that the model reads for a request, and its row."""
    opening, seq2seq = request.opening, loaded.config.is_encoder_decoder
    if loaded.tokenizer.chat_template and not seq2seq:
        prompt = _BEGUN.format(words=2 * request.words, opening=opening) if opening else request.prompt.strip()
        text, ids = chat_ids(loaded, prompt, opening)
    else:
        text = request.prompt if seq2seq else opening or request.prompt
        ids = loaded.encode([text])[0]
    target = len(loaded.encode([request.like])[0])
    wanted = int(target * (1 + _SPARE_SHARE)) + _SPARE_TOKENS + (0 if opening else _PREAMBLE_TOKENS)
    room = loaded.context - len(ids) if not seq2seq else loaded.context * (len(ids) <= loaded.context)
    # An answer that is forced past its end turns to filler, so only a continuation has a least length.
    least = int(target * (1 - _SPARE_SHARE)) if opening else 0
    return text, Row(
        ids=ids, sampling=request.sampling, seed=request.seed, min_tokens=least, max_tokens=min(wanted, room)
    )
