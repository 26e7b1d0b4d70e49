"""Writing texts with any server that speaks OpenAI's API, such as vLLM, Ollama or OpenAI itself."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import httpx2

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.settings import CHAT
from mgt_core.models.costs import Work
from mgt_core.models.memo import Entry, PaidMemo
from mgt_core.models.service import Service, TryAgain, check_address, retry_after
from mgt_core.models.writing import Deliver, Request, estimated_tokens, request_key
from mgt_core.store.builds import Reply
from mgt_core.store.cache import PaidReplies

OPENAI = "https://api.openai.com/v1"
_TRANSIENT = {408, 409, 425, 429, 500, 502, 503, 504, 529}
_ABOUT_ONE_TEXT = re.compile(r"context.(length|window)|content.(filter|policy|management)|too long", re.IGNORECASE)


def name_and_address(spec: str) -> tuple[str, str, bool]:
    """The model, its server's address, and whether the spec itself names that address."""
    name, *named = re.split(r"@(?=\w+://)", spec.partition(":")[2], maxsplit=1)
    address = (named[0] if named else os.environ.get("OPENAI_BASE_URL") or OPENAI).rstrip("/")
    check_address(address)
    if not name or re.search(r"@(localhost|[\d.]+)|@[\w.-]+:\d", name):
        raise InputError(f"The generator {spec} is not valid: give openai:MODEL, or openai:MODEL@http://HOST/v1.")
    return name, address, bool(named)


class ServerWriter(Service[Request, Reply]):
    """`openai:MODEL` goes to OPENAI_BASE_URL with OPENAI_API_KEY, and `openai:MODEL@URL` there with MGT_API_KEY.

    The two variables differ so that a key for OpenAI is never sent to a server that was named in passing.
    A request that has used up its retries ends the run, unless `tolerance` lets so many in a row be refusals.
    """

    free_rows = 0

    def __init__(
        self,
        spec: str,
        concurrency: int,
        timeout: float,
        retries: int,
        extra: Mapping[str, Any],
        replies: PaidReplies,
        monitor: Monitor,
        tolerance: int = 0,
    ) -> None:
        self._chat = spec.startswith(CHAT)
        name, address, named = name_and_address(spec)
        variable = "MGT_API_KEY" if named else "OPENAI_API_KEY"
        super().__init__(name, address, variable, concurrency, timeout, retries, monitor)
        if not self._key and address == OPENAI:
            raise InputError(f"{spec} needs a key: set {variable}. For another server, add @URL to the name.")
        self.identity: object = [address, self._chat, name, dict(extra)]
        self._extra, self._replies, self._length_field = extra, replies, "max_tokens"
        self._tolerance, self._failed = tolerance, 0

    def write(self, requests: Sequence[Request], deliver: Deliver) -> None:
        """Only those requests are sent that no run has had answered."""
        memo, keys = PaidMemo(self._replies), {request: request_key(self, request) for request in requests}
        memo.fetch(keys.values())
        known = {request: Reply(**memo.held[key].value) for request, key in keys.items() if key in memo.held}
        if known:
            self._monitor.log(f"{len(known):,} earlier replies of {self.name} are used again. --no-cache asks afresh.")
        for request, reply in known.items():
            deliver(request, reply)

        def keep(request: Request, reply: Reply) -> None:
            try:
                if reply.ran:
                    memo.keep({keys[request]: Entry(reply.model_dump(), Work())}, "generations")
            finally:  # the two may lie on different disks, and either spares paying again
                deliver(request, reply)

        self.ask([request for request in keys if request not in known], keep)

    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._key}"} if self._key else {}

    def _body(self, request: Request) -> tuple[str, dict[str, Any]]:
        sampling = request.sampling
        prompt = request.prompt if self._chat else request.opening or request.prompt
        body = {
            "model": self.name,
            **({"messages": [{"role": "user", "content": prompt}]} if self._chat else {"prompt": prompt}),
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": request.seed % 2**31,
            self._length_field: request.max_tokens or estimated_tokens(request.like) + 64,
            # These two are not in OpenAI's API, and a strict server refuses them, so they go only if they are set.
            "top_k": sampling.top_k or None,
            "repetition_penalty": None if sampling.repetition_penalty == 1 else sampling.repetition_penalty,
        }
        return prompt, {key: value for key, value in (body | dict(self._extra)).items() if value is not None}

    def _attempt(self, client: httpx2.Client, question: Request) -> Reply:
        prompt, body = self._body(question)
        response = self._post(client, f"{'chat/' * self._chat}completions", body)
        if response.is_success:
            self._failed = 0
            return self._reply(response, prompt, body)
        status, message = response.status_code, self._message(response)
        if status == 400 and "max_completion_tokens" in message and "max_tokens" in body.keys() - self._extra:
            self._length_field = "max_completion_tokens"  # the only name that OpenAI's newer models take
            return self._attempt(client, question)
        if status == 413 or (status == 400 and _ABOUT_ONE_TEXT.search(message)):
            return Reply(prompt=prompt, refused="the server rejected the prompt for its length or content")
        if status not in _TRANSIENT or "insufficient_quota" in response.text:
            fix = f"Check {self._variable}" if status in (401, 403) else "Check the model, address and settings"
            raise self._failure(f"status {status}: {message}", fix)
        raise TryAgain(f"status {status}: {message}", retry_after(response.headers))

    def _give_up(self, question: Request, problem: str, failures: int) -> Reply:
        self._failed += 1
        if self._failed <= self._tolerance:
            refused = f"the server gave {problem.partition(':')[0]}, {failures} times"
            return Reply(prompt=self._body(question)[0], refused=refused)
        fix = "Check the server" + ("" if self._tolerance else ", or raise --timeout or --retries")
        raise self._failure(f"{problem}, {failures} times", fix)

    def _reply(self, response: httpx2.Response, prompt: str, body: dict[str, Any]) -> Reply:
        try:
            choice = response.json()["choices"][0]
            text = (choice["message"].get("content") if self._chat else choice["text"]) or ""
            declined = choice.get("finish_reason") == "content_filter" or (
                self._chat and choice["message"].get("refusal")
            )
            text = self._hide_key(text.rstrip())
            if choice.get("finish_reason") == "error":
                raise TryAgain("a reply that broke off with an error")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure("an answer that is not a completion", "Check that the address ends in /v1") from None
        sent = {key: value for key, value in body.items() if key not in ("model", "messages", "prompt")}
        settings = {"server": self._address, "sent": sent}
        refused, cut_off = "the generator refused" if declined else None, choice.get("finish_reason") == "length"
        return Reply(prompt=prompt, text=text, settings=settings, refused=refused, cut_off=cut_off)

    def _hide_key(self, text: str) -> str:
        # Local servers take placeholders such as "none" for a key, and those are ordinary words.
        return text.replace(self._key, "[key]") if len(self._key) >= 12 else text
