"""Digests and seeds that are the same in every process, on every machine and in every release."""

import hashlib
import json


def digest(*parts: object) -> str:
    """The SHA-256 of JSON-serialisable values, in hexadecimal."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def derive_seed(*parts: object) -> int:
    """A 60-bit seed that depends on the parts alone, so that order and batching cannot change a draw."""
    return int(digest(*parts)[:15], 16)
