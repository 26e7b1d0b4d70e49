"""Synthetic fixtures. No person wrote any text here: label 0 only stands in for the human class.

Both classes use the same words. Label 1 keeps a fixed word order, which the tiny models learn, and label 0
scrambles it, so a likelihood detector can tell them apart.
"""

import json
import random

from mgt_core.contracts import Record

SLOTS = [
    ["The", "A", "One", "Each"],
    ["quiet", "green", "early", "heavy", "narrow", "bright"],
    ["river", "farmer", "engine", "window", "teacher", "market", "garden"],
    ["carries", "follows", "opens", "watches", "paints", "lifts"],
    ["some", "many", "those", "several"],
    ["stones", "letters", "boats", "apples", "clouds", "bridges", "lamps"],
]


def text(seed, label=1, sentences=10):
    rng = random.Random(f"{seed} {label}")
    parts = []
    for _ in range(sentences):
        first, *rest = (rng.choice(slot) for slot in SLOTS)
        if label == 0:
            rng.shuffle(rest)
        parts.append(" ".join([first, *rest]) + ".")
    return " ".join(parts)


def pairs(count, first=0, sentences=10, **extra):
    """Flat rows, two for each group."""
    return [
        {"id": f"{'hm'[label]}{n}", "text": text(n, label, sentences), "label": label, "group": f"g{n}", **extra}
        for n in range(first, first + count)
        for label in (0, 1)
    ]


def split_pairs(train=20, validation=5, test=20):
    return [
        *pairs(train, split="train"),
        *pairs(validation, train, split="validation"),
        *pairs(test, train + validation, split="test"),
    ]


def marked(rows):
    """With an opening that gives the label away, which a tiny encoder learns in a few steps."""
    return [row | {"text": ("Yes. " if row["label"] else "No! ") * 9 + row["text"]} for row in rows]


def scored(count):
    """Pairs with three columns of made-up scores. The second writer scores higher, and the hard generator lower."""
    rng, rows = random.Random(0), []
    for number in range(count):
        for row in pairs(1, number, sentences=rng.choice([10, 20])):
            row |= {"source": ("essays", "news")[number % 2], "writer": ("first", "second")[number % 3 == 0]}
            row["model"] = ("easy", "hard")[number // 2 % 2] if row["label"] else None
            signal = {"easy": 3.5, "hard": 1.5, None: 1.2 * (row["writer"] == "second")}[row["model"]]
            row |= {"strong": rng.gauss(signal, 1), "twin": rng.gauss(signal, 1)}
            rows.append(row | {"weak": "" if number % 25 == 0 else rng.gauss(0.3 + 0.3 * row["label"], 1)})
    return rows


def records(rows):
    return [Record(**row) for row in rows]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def mixed(count):
    """For each number, a text of label 0 and one that turns into label 1 after some of its twenty sentences."""
    rows = []
    for n in range(count):
        opening, ending = text(f"opening {n}", 0, 6 + n % 9), text(n, 1, 14 - n % 9)
        spans = [[len(opening) + 1, len(opening) + 1 + len(ending)]]
        rows.append({"id": f"h{n}", "text": text(n, 0, 20), "label": 0, "pair_id": n})
        rows.append({"id": f"m{n}", "text": f"{opening} {ending}", "label": 1, "pair_id": n, "machine_spans": spans})
    return rows


def edited(count):
    """Texts of label 0, each with three copies in which more and more sentences are of label 1."""
    rows = []
    for n in range(count):
        own, other = (text(n, label).split(". ") for label in (0, 1))
        rows.append({"id": f"h{n}", "text": ". ".join(own), "label": 0, "pair_id": n})
        for degree, size in {"grammar": 1, "light": 4, "rewrite": 10}.items():
            copy = {"id": f"{degree}{n}", "text": ". ".join(other[:size] + own[size:]), "degree": degree}
            rows.append(copy | {"label": 1, "pair_id": n})
    return rows


SIGNATURES = {"human": "No!", "gpt-4o": "Yes.", "gpt-4": "Yes, yes.", "Llama-3-8B": "Oh?", "Qwen2-7B": "Ah;"}


def signed(count):
    """Texts by a person's stand-in and four generators, each with an opening that gives it away."""
    return [
        {"id": f"{name} {n}", "text": f"{mark} " * 9 + text(f"{name} {n}"), "label": int(name != "human")}
        | {"model": name, "source": ("essays", "news")[n % 2]}
        for n in range(count)
        for name, mark in SIGNATURES.items()
    ]
