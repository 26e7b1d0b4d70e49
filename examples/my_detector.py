import zlib

from mgt_core.contracts import register


@register("compression")
def compression(texts: list[str], level: int = 9) -> list[float]:
    """The share of a text that zlib saves. Predictable text saves more, so higher is more machine-like."""
    encoded = [text.encode() for text in texts]
    return [1 - len(zlib.compress(content, level)) / len(content) for content in encoded]
