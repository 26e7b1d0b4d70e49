"""The speed of each attack that needs no model, and of the defence: python -m benchmarks.attacks

Each is timed on 300-word texts, at its defaults and in every published set, and then on the same words as texts that
are a hundred times as long. It exits with 1 if one is under 500 texts a second, or is not linear in the length.
"""

import random
import sys
import time
from collections.abc import Callable, Sequence

from mgt_core.contracts import TextAttack, registry, specs
from mgt_core.data.dataset import load_example
from mgt_core.text.defence import Defence

WORDS, TEXTS, LONGER, ROUNDS = 300, 300, 100, 5
TARGET, MOST_GROWTH = 500, 2
_SETS = ("@mgteval", "@raid", "@ai-detector-bench")
_DEFENDED = (
    *("zero-width", "zero-width:place=after-character,rate=1"),
    *("homoglyph", "homoglyph:rate=1", "diacritic:rate=0.6"),
)
Change = Callable[[str], str]


def seconds(change: Change, texts: Sequence[str]) -> float:
    """The best of a few rounds, as anything else that the machine does can only add to a time."""
    rounds = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        for text in texts:
            change(text)
        rounds.append(time.perf_counter() - began)
    return min(rounds)


def attacks(given: Sequence[str]) -> dict[str, Change]:
    def change(attack: TextAttack) -> Change:
        return lambda text: attack.apply(text, random.Random(len(text)))

    parsed = (item for spec in given for item in specs.parse("attacks", spec))
    return {label: change(attack) for label, attack in parsed if isinstance(attack, TextAttack)}


def main() -> None:
    words = " ".join(record.text for record in load_example()).split()
    step = (len(words) - WORDS) // TEXTS
    # Pure ASCII takes a faster path, which a long text seldom can. A curly quote keeps every text off it.
    short = ["“" + " ".join(words[n * step : n * step + WORDS]) for n in range(TEXTS)]
    # One paragraph, so that nothing gains from being cut at line breaks.
    long = [" ".join(short[start : start + LONGER]) for start in range(0, TEXTS, LONGER)]
    work = {label: (change, short, long) for label, change in attacks([*registry.available("attacks"), *_SETS]).items()}
    work["defence, on clean text"] = Defence().apply, short, long
    for label, change in attacks(_DEFENDED).items():
        work[f"defence, after {label}"] = Defence().apply, list(map(change, short)), list(map(change, long))
    missed = False
    for label, (change, few, many) in work.items():
        rate = TEXTS / (taken := seconds(change, few))
        growth = seconds(change, many) / taken
        met = rate >= TARGET and growth <= MOST_GROWTH
        missed |= not met
        print(
            f"{label}: {rate:,.0f} texts a second; a word of a long text costs {growth:.2f} as much"
            + ": MISSED" * (not met)
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
