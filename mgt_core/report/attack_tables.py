"""Tables about attacks and the defence, and the characters that an attack changed."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import regex
from rapidfuzz.distance import Indel, Levenshtein

from mgt_core.report.tables import Absent, Cell, Row, Table, metric_cells, result_table, tabulate
from mgt_core.report.wording import number, short_name
from mgt_core.store.calibration import percent
from mgt_core.store.evaluations import HUMANS_TOO, WORST_CASE, AttackSummary, EvaluationSummary, Result, Sensitivity

_DAMAGE = {
    "edit_rate": ("Characters edited", "{:.1%}"),
    "word_edit_rate": ("Words edited", "{:.1%}"),
    "length_ratio": ("Length", "×{:.2f}"),
    "reading_ease_change": ("Reading ease", "{:+z.1f}"),
    "perplexity_ratio": ("Perplexity", "×{:.2f}"),
    "similarity": ("Similarity", "{:.2f}"),
    "numbers_kept": ("Texts with the same numbers", "{:.0%}"),
    "names_kept": ("Texts with the same names", "{:.0%}"),
}
MarkedText = list[tuple[str, str]]
"""Pieces of a text. One that was changed has a description, and the others have an empty string."""
_SHOWN_CHARACTERS = 5000
_PIECE = regex.compile(r"\s+|[^\s\p{Han}]+|\p{Han}")
_UNSEEN = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}\p{Cc}\p{Z}--[\n ]]", regex.V1)
_SHORT_NAMES = {"\u200b": "ZWSP", "\u200c": "ZWNJ", "\u200d": "ZWJ", "\u2060": "WJ", "\v": "VT", "\t": "TAB"}
_MOST_NAMED = 5
_ALIKE = 0.4


def robustness_tables(summary: EvaluationSummary) -> list[Table]:
    """The rates under attack, the attacks' success and damage, and the sensitivity to preprocessing."""
    attacked = [result for result in summary.results if result.attack]
    return [
        _side_by_side([result for result in attacked if "caught_clean" in result.metrics], summary),
        _success(attacked, summary),
        damage_table(summary.attacks),
        _sensitivity(summary.sensitivities),
    ]


def _side_by_side(attacked: Sequence[Result], summary: EvaluationSummary) -> Table:
    defended = {(r.detector, r.attack): r for r in attacked if "recovery" in r.metrics}
    defence_columns = {"Defended": "caught_defended", "Recovered": "recovery"} if defended else {}

    def cells(result: Result) -> Row:
        rates = metric_cells(result, {"Clean": "caught_clean", "Attacked": "caught_attacked"})
        if other := defended.get((result.detector, result.attack)):
            return rates | metric_cells(other, defence_columns)
        why = "it was trained behind the defence" if result.defended else "it cannot score a text anew"
        return rates | dict.fromkeys(defence_columns, Absent(why))

    caption = "The share of machine texts that are flagged before and after the attack, among those with both scores."
    if defended:
        caption += " Recovered says how much of that drop the defence undoes."
    caption = " ".join([caption, *(defence.sentence for defence in summary.defences)])
    title = "Clean, attacked and defended" if defended else "Clean and attacked"
    return result_table(title, caption, [result for result in attacked if "recovery" not in result.metrics], cells)


def _success(attacked: Sequence[Result], summary: EvaluationSummary) -> Table:
    failed = {attack.attack: attack.n_failed for attack in summary.attacks}
    judges = {each.attack: {step.parameters.get("judge") for step in each.steps} - {None} for each in summary.attacks}
    rates = {"Success rate": "asr_intact", "With damaged texts too": "asr"}
    if "similarity" in summary.config.get("damage", ()):
        rates[f"At similarity ≥ {summary.config.get('similarity_floor')}"] = "asr_similar"

    adapts = any(judges.values())

    def cells(result: Result) -> Row:
        counts = {
            "Caught when clean": None if result.untested else result.n_caught_clean,
            "Escaped intact": None if result.untested else result.n_escaped_intact,
            "Escaped in all": None if result.untested else result.n_escaped,
            # A run of format 1 stored no such count, and `recount` gives it one wherever it is not 0.
            "Copies without a score": None if result.n_caught_clean is None else result.n_unscored or 0,
            "Newly caught": None if result.untested else result.n_newly_caught,
            "Attack failed": failed.get(str(result.attack).removesuffix(HUMANS_TOO)),
        }
        row = metric_cells(result, rates) | {header: "n/a" if n is None else f"{n:,}" for header, n in counts.items()}
        if held := judges.get(str(result.attack).removesuffix(HUMANS_TOO)):
            return row | {"Adapted to": "this detector" if result.detector in held else "another (transfer)"}
        return row | ({"Adapted to": "this detector" if result.attack == WORST_CASE else "none"} if adapts else {})

    caption = (
        "An attack succeeds on a machine text that was caught if its copy escapes intact. Intact means with the same "
        "numbers, names and meaning. Copies that got no score, or on which the attack failed, are left out of the "
        "rate and counted beside it."
    )
    return result_table("Attack success", caption, attacked, cells)


def damage_table(attacks: Sequence[AttackSummary]) -> Table:
    """How many texts each attack changed, and by how much."""
    unmeasured = Absent("it was not measured for this attack")

    def row(attack: AttackSummary) -> Row:
        counts = f"{attack.n_changed:,} / {attack.n_unchanged:,} / {attack.n_failed:,}"
        unpaired = f"{attack.n_unpaired:,} without a clean form" if attack.n_unpaired else ""
        cells: Row = {"Attack": attack.attack, "Changed / unchanged / failed": Cell(counts, unpaired)}
        for key, (header, style) in _DAMAGE.items():
            if any(key in other.damage for other in attacks):
                cells[header] = style.format(attack.damage[key]) if key in attack.damage else unmeasured
        return cells

    caption = "How far the attacked machine texts differ from their originals, on average."
    return tabulate("Damage to the text", caption, map(row, attacks))


def _sensitivity(changes: Sequence[Sensitivity]) -> Table:
    no_gap, unscored = Absent("there is no gap"), Absent("it needs texts of that class with a score")

    def row(change: Sensitivity) -> Row:
        shift, flipped = change.mean_absolute_shift, change.n_flipped
        refused = f"{change.n_newly_refused:,} refused" if change.n_newly_refused else ""
        return {
            "Detector": short_name(change.detector),
            "Change": change.choice,
            "Texts changed": Cell(f"{change.n_changed:,} of {change.n_texts:,}", refused),
            "Move": percent(shift / abs(change.gap)) if shift is not None and change.gap else no_gap,
            "Human shift": unscored if change.human_shift is None else number(change.human_shift),
            "Machine shift": unscored if change.machine_shift is None else number(change.machine_shift),
            "Gap": no_gap if change.gap is None else number(change.gap),
            "Verdicts flipped": Absent("there is no threshold") if flipped is None else f"{flipped:,}",
        }

    caption = (
        "How far a harmless change moves the scores of the clean test texts. The gap is the mean machine score minus "
        "the mean human score, and the move is the mean size of a text's shift as a share of it."
    )
    return tabulate("Sensitivity to preprocessing", caption, map(row, changes))


def _shown(piece: str) -> str:
    """A changed piece, with a sign for each character that a page would not show."""
    named = _UNSEEN.sub(lambda match: f"⟨{_SHORT_NAMES.get(match[0], f'U+{ord(match[0]):04X}')}⟩", piece)
    return (named if _UNSEEN.sub("", piece).strip() else named.replace(" ", "␣")).replace("\n", "¶\n")


def _described(piece: str) -> str:
    """Name a piece's characters beyond ASCII, as the eye cannot tell look-alikes apart."""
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


def mark_changes(before: str, after: str) -> tuple[MarkedText, MarkedText]:
    """Both texts in pieces, with the changed pieces described. Long texts are cut at about `_SHOWN_CHARACTERS`."""
    left: MarkedText = []
    right: MarkedText = []
    room, ratio = _SHOWN_CHARACTERS, len(after) / max(len(before), 1)
    # Twice as much is compared as is shown, so that the cut never looks like a change.
    for old, new in _pairs(before[: 2 * room], after[: round(2 * room * ratio)] if len(before) > 2 * room else after):
        if room <= 0:
            break
        for side, piece in ((left, old[:room]), (right, new[: room if old == new else 2 * _SHOWN_CHARACTERS])):
            if piece:
                side.append((piece, "") if old == new else (_shown(piece), _described(piece)))
        room -= len(old)
    if len(before) > _SHOWN_CHARACTERS:
        for side in (left, right):
            side.append((" […]", ""))
    return left, right
