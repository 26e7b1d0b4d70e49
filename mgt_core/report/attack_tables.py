"""Tables about attacks and the defence, and the characters that an attack changed."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import regex
from rapidfuzz.distance import Indel, Levenshtein

from mgt_core.report.cells import Cell, Cells, Table, number, percent, result_table, short_name
from mgt_core.store.analyses import HUMANS_TOO, AttackSummary, Sensitivity
from mgt_core.store.evaluations import EvaluationSummary, Result

_DAMAGE = {
    "edit_rate": ("Characters edited", "{:.1%}"),
    "word_edit_rate": ("Words edited", "{:.1%}"),
    "length_ratio": ("Length", "×{:.2f}"),
    "reading_ease_change": ("Reading ease", "{:+z.1f}"),
    "perplexity_ratio": ("Perplexity", "×{:.2f}"),
    "similarity": ("Similarity", "{:.2f}"),
}
Runs = list[tuple[str, str]]
"""Pieces of a text. One that was changed has a description, and the others have an empty string."""
SHOWN_CHARACTERS = 5000
_PIECE = regex.compile(r"\s+|[^\s\p{Han}]+|\p{Han}")
_UNSEEN = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}\p{Cc}\p{Z}--[\n ]]", regex.V1)
_SHORT_NAMES = {"\u200b": "ZWSP", "\u200c": "ZWNJ", "\u200d": "ZWJ", "\u2060": "WJ", "\v": "VT", "\t": "TAB"}
_MOST_NAMED = 5
_ALIKE = 0.4


def robustness_tables(summary: EvaluationSummary) -> list[Table]:
    attacked = [result for result in summary.results if result.attack]
    return [
        _side_by_side([result for result in attacked if "caught_clean" in result.metrics], summary),
        _success(attacked, summary),
        damage_table(summary.attacks),
        _sensitivity(summary.sensitivities),
    ]


def _side_by_side(attacked: Sequence[Result], summary: EvaluationSummary) -> Table:
    defended = {(r.detector, r.attack): r for r in attacked if "recovery" in r.metrics}

    def row(result: Result, cells: Cells) -> list[Cell]:
        shown = [cells.metric(result.metrics[key]) for key in ("caught_clean", "caught_attacked")]
        if other := defended.get((result.detector, result.attack)):
            return shown + [cells.metric(other.metrics[key]) for key in ("caught_defended", "recovery")]
        why = "it was trained behind the defence" if result.defended else "it cannot score a text anew"
        return shown + [cells.absent(why) for _ in range(2 * bool(defended))]

    caption = "Of the machine texts with a score before and after the attack, the share flagged at the fixed threshold."
    if defended:
        caption += " Recovered is the share of the attack's toll that the defence wins back."
    return result_table(
        "Clean, attacked and defended" if defended else "Clean and attacked",
        " ".join([caption, *(each.sentence for each in summary.defences)]),
        ["Clean", "Attacked", *["Defended", "Recovered"] * bool(defended)],
        [result for result in attacked if "recovery" not in result.metrics],
        row,
    )


def _success(attacked: Sequence[Result], summary: EvaluationSummary) -> Table:
    similar = any("similarity" in each.damage for each in summary.attacks)
    failed = {each.attack: each.n_failed for each in summary.attacks}

    def row(result: Result, cells: Cells) -> list[Cell]:
        rates = [cells.metric(result.metrics[key]) for key in ("asr", *["asr_similar"] * similar)]
        failures = failed.get(str(result.attack).removesuffix(HUMANS_TOO))
        caught, newly = (None, None) if result.untested else (result.n_caught_clean, result.n_newly_caught)
        # A run of format 1 has no count of its own, and `recount` gives it one wherever it is not 0.
        unscored = None if result.n_caught_clean is None else result.n_unscored or 0
        counts = (caught, unscored, newly, failures)
        return [*rates, *(Cell("n/a" if n is None else f"{n:,}") for n in counts)]

    floor = [f"At similarity ≥ {summary.config.get('similarity_floor')}"] * similar
    return result_table(
        "Attack success",
        "Of the machine texts caught when clean, the share of which an attacked copy escapes. Copies that got no "
        "score, or on which the attack failed, are left out of that share and counted beside it.",
        ["Success rate", *floor, "Caught when clean", "Copies without a score", "Newly caught", "Attack failed"],
        attacked,
        row,
    )


def damage_table(attacks: Sequence[AttackSummary]) -> Table:
    cells, shown = Cells(), [key for key in _DAMAGE if any(key in each.damage for each in attacks)]
    rows = [
        [
            Cell(each.attack),
            Cell(
                f"{each.n_changed:,} / {each.n_unchanged:,} / {each.n_failed:,}",
                f"{each.n_unpaired:,} without a clean form" * bool(each.n_unpaired),
            ),
            *(
                Cell(_DAMAGE[key][1].format(each.damage[key])) if key in each.damage else cells.absent("no copy has it")
                for key in shown
            ),
        ]
        for each in attacks
    ]
    headers = ["Attack", "Changed / unchanged / failed", *(_DAMAGE[key][0] for key in shown)]
    caption = "Means over the attacked machine texts, each against its own clean form."
    return Table("Damage to the text", caption, headers, rows, cells.notes)


def _sensitivity(found: Sequence[Sensitivity]) -> Table:
    cells = Cells()

    def figure(value: float | None, reason: str) -> Cell:
        return cells.absent(reason) if value is None else Cell(number(value))

    def row(each: Sensitivity) -> list[Cell]:
        shift, unscored = each.mean_absolute_shift, "it needs texts of that class with a score"
        return [
            Cell(short_name(each.detector)),
            Cell(each.choice),
            Cell(
                f"{each.n_changed:,} of {each.n_texts:,}",
                f"{each.n_newly_refused:,} refused" * bool(each.n_newly_refused),
            ),
            Cell(percent(shift / abs(each.gap))) if shift is not None and each.gap else cells.absent("there is no gap"),
            figure(each.human_shift, unscored),
            figure(each.machine_shift, unscored),
            figure(each.gap, "there is no gap"),
            cells.absent("there is no threshold") if each.n_flipped is None else Cell(f"{each.n_flipped:,}"),
        ]

    return Table(
        "Sensitivity to preprocessing",
        "How far a harmless change moves the scores of the clean test texts. The gap is the mean machine score minus "
        "the mean human score, and the move is the mean size of a text's shift as a share of it.",
        ["Detector", "Change", "Texts changed", "Move", "Human shift", "Machine shift", "Gap", "Verdicts flipped"],
        list(map(row, found)),
        cells.notes,
    )


def _shown(piece: str) -> str:
    """A changed piece, with a sign for each character that a page would not show."""
    named = _UNSEEN.sub(lambda match: f"⟨{_SHORT_NAMES.get(match[0], f'U+{ord(match[0]):04X}')}⟩", piece)
    return (named if _UNSEEN.sub("", piece).strip() else named.replace(" ", "␣")).replace("\n", "¶\n")


def _described(piece: str) -> str:
    """Look-alikes cannot be told apart by looking, so they are named."""
    odd = [letter for letter in dict.fromkeys(piece) if not letter.isascii()][:_MOST_NAMED]
    return ", ".join(f"U+{ord(letter):04X} {unicodedata.name(letter, '')}".strip() for letter in odd) or "changed"


def _aligned(before: Sequence[str], after: Sequence[str], metric: Any = Levenshtein) -> Iterator[tuple[str, str]]:
    for edit in metric.opcodes(before, after):
        yield "".join(before[edit.src_start : edit.src_end]), "".join(after[edit.dest_start : edit.dest_end])


def _pairs(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Parts that correspond: letter by letter where the texts are alike, and word by word where they are not."""
    if _UNSEEN.sub("", before).split() == _UNSEEN.sub("", after).split():
        yield from _aligned(before, after, Indel)
        return
    for old, new in _aligned(_PIECE.findall(before), _PIECE.findall(after)):
        # A swap of look-alikes keeps the length, however few letters it leaves.
        alike = Levenshtein.normalized_distance(old, new) <= _ALIKE or (len(old) == len(new) and not new.isascii())
        yield from _aligned(old, new) if alike else [(old, new)]


def mark_changes(before: str, after: str) -> tuple[Runs, Runs]:
    """Both texts up to about `SHOWN_CHARACTERS`."""
    left: Runs = []
    right: Runs = []
    room, ratio = SHOWN_CHARACTERS, len(after) / max(len(before), 1)
    # Twice as much is compared as is shown, so that the cut never looks like a change.
    for old, new in _pairs(before[: 2 * room], after[: round(2 * room * ratio)] if len(before) > 2 * room else after):
        if room <= 0:
            break
        for runs, piece in ((left, old[:room]), (right, new[: room if old == new else 2 * SHOWN_CHARACTERS])):
            if piece:
                runs.append((piece, "") if old == new else (_shown(piece), _described(piece)))
        room -= len(old)
    if len(before) > SHOWN_CHARACTERS:
        for runs in (left, right):
            runs.append((" […]", ""))
    return left, right
