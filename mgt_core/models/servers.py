"""Where a server is, and which key it gets. Nothing here sends a request."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import urlsplit

from mgt_core.contracts import InputError

OPENAI = "https://api.openai.com/v1"
_typed_keys: ContextVar[Mapping[str, str] | None] = ContextVar("typed_keys", default=None)


def name_and_address(spec: str) -> tuple[str, str, bool]:
    """The model, its server's address, and whether the spec itself names that address."""
    name, *named = re.split(r"@(?=\w+://)", spec.partition(":")[2], maxsplit=1)
    address = (named[0] if named else os.environ.get("OPENAI_BASE_URL") or OPENAI).rstrip("/")
    check_address(address, "MGT_API_KEY")
    if not name or re.search(r"@(localhost|[\d.]+)|@[\w.-]+:\d", name):
        raise InputError(f"The generator {spec} is not valid: give openai:MODEL, or openai:MODEL@http://HOST/v1.")
    return name, address, bool(named)


def check_address(address: str, key_variable: str) -> None:
    """Refuse an address that could hold a secret, as addresses are saved with the run."""
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.username or parts.password or parts.query or parts.fragment:
        raise InputError(
            "A server's address must look like http://localhost:8000/v1, without a user, password or query. "
            f"Put its key in {key_variable}."
        )


@contextmanager
def typed_keys(keys: Mapping[str, str]) -> Iterator[None]:
    """Let keys from password fields stand in for their environment variables, on this thread alone."""
    token = _typed_keys.set(keys)
    try:
        yield
    finally:
        _typed_keys.reset(token)


def read_key(variable: str) -> str:
    """The key that was typed for this environment variable, or else its value. It may be empty."""
    key = ((_typed_keys.get() or {}).get(variable) or os.environ.get(variable, "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has: set it again.")
    return key
