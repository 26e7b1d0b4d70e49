"""A plug-in's prompts, answered by a server."""

import time
from collections.abc import Callable, Sequence

from mgt_core.contracts import InputError, Monitor, Prompt
from mgt_core.models.costs import Work
from mgt_core.models.memo import Entry
from mgt_core.models.server import ServerWriter
from mgt_core.models.writing import Request, Sampling, asked_to_continue, estimated_tokens, reply_tokens
from mgt_core.store.builds import Reply
from mgt_core.store.cache import PaidReplies

_CONCURRENCY, _TIMEOUT_SECONDS, _RETRIES = 4, 120, 3
# More than one text asks for, so that a text which the server cannot handle is a refusal and not the end of the run.
_FAILURES_IN_A_ROW = 40


class Served:
    def __init__(self, spec: str, replies: PaidReplies, monitor: Monitor) -> None:
        self.writer = ServerWriter(
            spec, _CONCURRENCY, _TIMEOUT_SECONDS, _RETRIES, {}, replies, monitor, _FAILURES_IN_A_ROW
        )

    def write(self, prompts: Sequence[Prompt], keep: Callable[[dict[int, Entry]], None]) -> None:
        """Keep each reply as it arrives. It is charged the time since the one before."""
        requests = [_request(prompt) for prompt in prompts]
        for asked in {request.sampling for request in requests}:
            if (most := self.writer.applied(asked)["temperature"]) != asked.temperature:
                raise InputError(f"{self.writer.name} would cap the temperature at {most:g}: give that or less.")
        places = {id(request): index for index, request in enumerate(requests)}
        last = time.perf_counter()

        def deliver(request: Request, reply: Reply) -> None:
            nonlocal last
            began, last = last, time.perf_counter()
            value = reply.refused or [reply.text, None, None, reply.cut_off]
            keep({places[id(request)]: Entry(value, Work(last - began), paid=reply.ran)})

        self.writer.ask(requests, deliver)


def _request(prompt: Prompt) -> Request:
    return Request(
        prompt=asked_to_continue(prompt.text) if prompt.continues else prompt.text,
        like="",
        words=0,
        sampling=Sampling(prompt.temperature, prompt.top_p, 0, 1),
        seed=prompt.seed,
        opening=prompt.text if prompt.continues else "",
        max_tokens=prompt.max_tokens or reply_tokens(estimated_tokens(prompt.text)),
    )
