"""Near copies, found in time that grows in step with the number of texts.

Two texts are near copies if they share 80% of their distinct 8-byte runs, whatever their case and spacing.
That is about one word in twenty changed, in any script. MinHash proposes pairs, and each is then checked exactly.
"""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mgt_core.contracts import Monitor
from mgt_core.text.segment import fingerprint, normal_bytes

SIMILARITY = 0.8
# A pair at 0.8 agrees on a whole band with probability 0.41, so all 16 miss it about twice in 10,000.
_BANDS, _ROWS = 16, 4
_LEAST_AGREEMENT = 0.6
# Without the other text, 64 hashes place a similarity to about 0.05. This errs towards calling it a near copy.
_SKETCH_AGREEMENT = 0.75
_SKETCH = "~"
_RUNS_AT_ONCE = 4096
_CHECK_EVERY = 1000
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# Trained detectors store sketches, so changing these or `_signature` needs another `_SKETCH` prefix.
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"minhash").digest(4 * _BANDS * _ROWS), "<u4")[:, None] | np.uint32(1)

Signatures = NDArray[np.uint8]
"""A row of MinHash values for each text, each cut to a byte."""


@dataclass
class _Memory:
    """What has been worked out, by the texts' fingerprints. It holds no text."""

    signatures: dict[str, bytes] = field(default_factory=dict)
    near: dict[tuple[str, str], bool] = field(default_factory=dict)


_MEMORY: ContextVar[_Memory | None] = ContextVar("near copies", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Within this, each text is hashed once and each pair is checked once, however often they are asked about."""
    token = _MEMORY.set(_MEMORY.get() or _Memory())
    try:
        yield
    finally:
        _MEMORY.reset(token)


def clusters(texts: Sequence[str], monitor: Monitor | None = None) -> list[int]:
    """A number for each text, which it shares with its copies and near copies, and with theirs."""
    from scipy.cluster.hierarchy import DisjointSet  # takes half a second to import

    prints, signatures = _signatures(texts, monitor)
    # One text stands for its copies. They are sorted by content, so that the order of the rows changes nothing.
    places = {key: index for index, key in enumerate(prints)}
    distinct = np.array([places[key] for key in sorted(places)], np.int64)
    copies, near = DisjointSet(places.values()), (_MEMORY.get() or _Memory()).near
    for band in _bands(signatures):
        # Each text is compared with its neighbour in the bucket alone, so a large bucket costs no more.
        order = distinct[np.argsort(band[distinct], kind="stable")]
        alike = band[order[1:]] == band[order[:-1]]
        ones, others = order[:-1][alike], order[1:][alike]
        likely = (signatures[ones] == signatures[others]).mean(1) >= _LEAST_AGREEMENT
        for one, other in zip(ones[likely].tolist(), others[likely].tolist(), strict=True):
            if not copies.connected(one, other):
                if (pair := (prints[one], prints[other])) not in near:
                    near[pair] = similarity(texts[one], texts[other]) >= SIMILARITY
                if near[pair]:
                    copies.merge(one, other)
    return [copies[places[key]] for key in prints]


def sketches(texts: Iterable[str]) -> list[str]:
    """For each text, a short string by which `resemble` knows its near copies when the text itself is gone."""
    return [_SKETCH + base64.b64encode(row.tobytes()).decode() for row in _signatures(texts)[1]]


def resemble(texts: Sequence[str], stored: Iterable[str]) -> list[bool]:
    """Whether each text is a near copy of one whose sketch is among these stored fingerprints and sketches."""
    is_near = np.zeros(len(texts), bool)
    known = _as_rows(sorted(base64.b64decode(item[1:]) for item in stored if item.startswith(_SKETCH)))
    if len(known):
        signatures = _signatures(texts)[1]
        for theirs, ours in zip(_bands(known), _bands(signatures), strict=True):
            order = np.argsort(theirs, kind="stable")
            nearest = order[np.searchsorted(theirs[order], ours).clip(max=len(known) - 1)]
            is_near |= (known[nearest] == signatures).mean(1) >= _SKETCH_AGREEMENT
    return list(is_near.tolist())


def similarity(one: str, other: str) -> float:
    """The Jaccard similarity of two texts' sets of 8-byte runs."""
    first, second = set(_runs(one).tolist()), set(_runs(other).tolist())
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared)


def _runs(text: str) -> NDArray[np.uint64]:
    content = normal_bytes(text).ljust(8)
    return np.ndarray((len(content) - 7,), "<u8", content, strides=(1,))


def _signature(text: str) -> bytes:
    mixed = _runs(text) * _MIXER
    hashes = (((mixed ^ (mixed >> np.uint64(32))) * _MIXER) >> np.uint64(32)).astype(np.uint32)
    starts = range(0, len(hashes), _RUNS_AT_ONCE)
    least = np.min([(_MULTIPLIERS * hashes[at : at + _RUNS_AT_ONCE]).min(1) for at in starts], 0)
    return bytes(((least * _MIXER) >> np.uint64(56)).astype(np.uint8))


def _signatures(texts: Iterable[str], monitor: Monitor | None = None) -> tuple[list[str], Signatures]:
    """Each text's fingerprint and signature."""
    known, prints = (_MEMORY.get() or _Memory()).signatures, []
    for index, text in enumerate(texts):
        if monitor and index % _CHECK_EVERY == 0:
            monitor.check()
        prints.append(key := fingerprint(text))
        if key not in known:
            known[key] = _signature(text)
    return prints, _as_rows(known[key] for key in prints)


def _as_rows(signatures: Iterable[bytes]) -> Signatures:
    return np.frombuffer(b"".join(signatures), np.uint8).reshape(-1, _BANDS * _ROWS)


def _bands(signatures: Signatures) -> NDArray[np.uint32]:
    """A row for each band, whose four bytes make one number for each text."""
    return signatures.view("<u4").T
