"""The software behind a server, and what it is known to do with sampling settings without saying so."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2

OLLAMA, LLAMA_CPP, ANTHROPIC, TRANSFORMERS = "Ollama", "llama.cpp", "Anthropic", "transformers serve"

_SAMPLING = ("temperature", "top_p", "top_k", "repetition_penalty", "seed")
_IGNORED = {
    OLLAMA: ("top_k", "repetition_penalty"),
    LLAMA_CPP: ("repetition_penalty",),  # its own name is repeat_penalty
    ANTHROPIC: ("repetition_penalty", "seed"),
}


def at_address(address: str) -> str | None:
    """The software, if the address gives it away."""
    return ANTHROPIC if urlsplit(address).hostname == "api.anthropic.com" else None


def behind(response: httpx2.Response) -> str | None:
    """The software, if a completion gives it away."""
    completion, server = response.json(), response.headers.get("server")
    if completion.get("system_fingerprint") == "fp_ollama":
        return OLLAMA
    if server == "uvicorn" and completion.get("id") == response.headers.get("x-request-id", ""):
        return TRANSFORMERS
    return LLAMA_CPP if server == LLAMA_CPP else None


def applied(sent: Mapping[str, Any], software: str | None) -> dict[str, Any]:
    """The sampling settings of a request, as they take effect. Those that the server chooses are absent."""
    settings = {name: sent[name] for name in _SAMPLING if name in sent and name not in _IGNORED.get(software or "", ())}
    if software == ANTHROPIC and "temperature" in settings:
        settings["temperature"] = min(settings["temperature"], 1.0)
    return settings
