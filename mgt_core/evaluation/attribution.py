"""The task attribution: whether a detector names the right generator, and answers unknown for one that is new.

| Key | Meaning |
|---|---|
| `macro_f1` | the mean F1 of the classes that the test texts have, including human and unknown |
| `generator_accuracy` | the share of machine texts with the right answer |
| `unknown_recall`, `false_unknown_rate` | the share of new, and of known, generators' texts that is called unknown |
| `human_named_rate` | the share of human texts with any answer but human. `--fpr` bounds it |
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mgt_core.contracts import HUMAN, HUMAN_CLASS, UNKNOWN_CLASS, InputError, Metric, Record
from mgt_core.data.authorship import generator_of
from mgt_core.data.columns import family_of
from mgt_core.data.names import normal
from mgt_core.data.splits import Splits
from mgt_core.stats import tasks as stats
from mgt_core.stats.intervals import proportion
from mgt_core.store.predictions import Outcomes
from mgt_core.store.tasks import Attributions, ClassResult

KEYS = ("macro_f1", "generator_accuracy", "unknown_recall", "false_unknown_rate", "human_named_rate")
_LISTED = 30


def lack(records: Sequence[Record]) -> str | None:
    """Why the task cannot be done on these records, if it cannot."""
    if any(map(generator_of, records)):
        return None
    return "no machine text names its generator. Add a column called model"


def without_generators(splits: Splits, names: Collection[str]) -> Splits:
    """Keep these generators, or families of them, out of training. Their test texts stay."""

    def names_of(record: Record) -> set[str]:
        return {str(record.model), str(family_of(record))} if generator_of(record) else set()

    wanted = set(map(normal, names))
    known = {normal(name): name for record in [*splits.fitting, *splits.test] for name in names_of(record)}
    if absent := [name for name in names if normal(name) not in known]:
        listed = ", ".join(sorted(known.values())[:_LISTED])
        raise InputError(f"No text is by {absent[0]}. For --unknown, choose from: {listed}.")
    train, validation = (
        [record for record in part if wanted.isdisjoint(map(normal, names_of(record)))]
        for part in (splits.train, splits.validation)
    )
    return replace(splits, train=train, validation=validation)


def answer_of(classes: Mapping[str, float], prediction: int | None) -> str:
    """The class with the highest score. A text that is not flagged is given to no generator."""
    return HUMAN_CLASS if prediction == HUMAN else max(classes, key=classes.__getitem__)


def _right_answer(record: Record, classes: Mapping[str, str]) -> str | None:
    """Its generator or that one's family, whichever the detector knows. None if the data does not name it."""
    if record.label == HUMAN or not generator_of(record):
        return HUMAN_CLASS if record.label == HUMAN else None
    names = (str(name).casefold() for name in (record.model, family_of(record)))
    return next((classes[name] for name in names if name in classes), UNKNOWN_CLASS)


def measure(table: Outcomes, records: Mapping[str, Record]) -> tuple[dict[str, Metric], Attributions | None]:
    """Over the texts that got an answer, and whose right answer is known."""
    known = {name for classes in table.classes if classes for name in classes}
    by_lower_case = {name.casefold(): name for name in sorted(known)}
    tested = [records[subject.id] for subject in table.subjects.items]
    pairs = {
        place: (right, answer_of(classes, int(table.prediction[place])))
        for place, (record, classes) in enumerate(zip(tested, table.classes, strict=True))
        if classes and (right := _right_answer(record, by_lower_case))
    }
    if not pairs:
        return dict.fromkeys(KEYS, Metric(reason="no text with a known author got an answer")), None
    used = known | {name for pair in pairs.values() for name in pair}
    names = sorted(used, key=lambda name: (name != HUMAN_CLASS, name == UNKNOWN_CLASS, name.casefold()))
    numbers = {name: number for number, name in enumerate(names)}
    truth, answers = np.array([[numbers[name] for name in pair] for pair in pairs.values()]).T
    groups, seed = table.subjects.families[list(pairs)], table.seed
    is_human, is_new = (truth == numbers.get(name) for name in (HUMAN_CLASS, UNKNOWN_CLASS))
    is_known, is_right, is_unknown = ~is_human & ~is_new, truth == answers, answers == numbers.get(UNKNOWN_CLASS)
    shares = {
        "generator_accuracy": (is_right, ~is_human, "no machine text got an answer"),
        "unknown_recall": (is_right, is_new, "it knows every generator of the test texts. Pass --unknown NAME"),
        "false_unknown_rate": (is_unknown, is_known, "it knows no generator of the test texts"),
        "human_named_rate": (~is_right, is_human, "no human text got an answer"),
    }
    metrics = {"macro_f1": stats.macro_f1(truth, answers, groups, seed)}
    metrics |= {key: proportion(hits[of], groups[of], seed, why) for key, (hits, of, why) in shares.items()}

    def row(number: int) -> ClassResult:
        true, answered = truth == number, answers == number
        counts = np.column_stack([true & answered, answered, true]).astype(np.int64)
        return ClassResult(
            name=names[number],
            answers=np.bincount(answers[true], minlength=len(names)).tolist(),
            metrics=stats.precision_recall_f1(counts, groups, seed, "it never gave that answer"),
        )

    new = {str(tested[place].model) for place, (right, _) in pairs.items() if right == UNKNOWN_CLASS}
    return metrics, Attributions(answers=names, rows=list(map(row, np.unique(truth))), new_generators=sorted(new))
