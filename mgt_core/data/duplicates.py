"""Near copies, found in time that grows in step with the number of texts.

Two texts are near copies if they share 80% of their distinct 8-byte runs, whatever their case and spacing.
That is about one word in twenty changed, in any script. MinHash proposes pairs, and each is then checked exactly.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mgt_core.contracts import Monitor
from mgt_core.data.text import normal_bytes
from mgt_core.data.unions import Unions

SIMILARITY = 0.8
# A pair at 0.8 agrees on a whole band with probability 0.41, so all 16 miss it about twice in 10,000.
_BANDS, _ROWS = 16, 4
_LEAST_AGREEMENT = 0.6
_RUNS_AT_ONCE = 4096
_CHECK_EVERY = 1000
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIERS = np.random.default_rng(0).integers(2**32, size=(_BANDS * _ROWS, 1), dtype=np.uint32) | np.uint32(1)


def _runs(text: str) -> NDArray[np.uint64]:
    content = normal_bytes(text).ljust(8)
    return np.ndarray((len(content) - 7,), "<u8", content, strides=(1,))


def _signature(text: str) -> NDArray[np.uint32]:
    mixed = _runs(text) * _MIXER
    hashes = (((mixed ^ (mixed >> np.uint64(32))) * _MIXER) >> np.uint64(32)).astype(np.uint32)
    starts = range(0, len(hashes), _RUNS_AT_ONCE)
    return np.asarray(np.min([(_MULTIPLIERS * hashes[at : at + _RUNS_AT_ONCE]).min(1) for at in starts], 0))


def similarity(one: str, other: str) -> float:
    first, second = set(_runs(one).tolist()), set(_runs(other).tolist())
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared)


def clusters(texts: Sequence[str], monitor: Monitor | None = None) -> list[int]:
    """A number for each text, which it shares with its copies and near copies, and with theirs."""
    signatures = np.empty((len(texts), _BANDS * _ROWS), np.uint32)
    for index, text in enumerate(texts):
        if monitor and index % _CHECK_EVERY == 0:
            monitor.check()
        signatures[index] = _signature(text)
    unions, checked = Unions[int](), set[tuple[int, int]]()
    for band in np.split(signatures, _BANDS, axis=1):
        # Each text is compared with its neighbour in the bucket alone, so a large bucket costs no more.
        order = np.lexsort(band.T)
        alike = (band[order[1:]] == band[order[:-1]]).all(1)
        ones, others = order[:-1][alike], order[1:][alike]
        likely = (signatures[ones] == signatures[others]).mean(1) >= _LEAST_AGREEMENT
        for one, other in zip(ones[likely].tolist(), others[likely].tolist(), strict=True):
            if unions.root(one) != unions.root(other) and (one, other) not in checked:
                checked.add((one, other))
                if texts[one] == texts[other] or similarity(texts[one], texts[other]) >= SIMILARITY:
                    unions.join(one, other)
    return [unions.root(index) for index in range(len(texts))]
