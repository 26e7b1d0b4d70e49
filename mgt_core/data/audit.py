"""Looks for what would make a benchmark on this data mislead, and says what to do about it.

The checks are `balance`, `duplicates`, `near-duplicates`, `conflicts`, `overlap`, `length`, `layout`, `seam-place` and
`seam-look`. Length or layout is a shortcut if it alone gives an AUROC above 0.6, with an interval above 0.5. Layout
means spacing, line breaks and the last character. Both AUROCs come from gradient boosting in five folds, on up to
10,000 texts, and need 10 unrelated texts of each class. On closely matched pairs they tend to fall a little below 0.5.

`--normalise-whitespace` also undoes a stored whitespace attack. `--drop-duplicates` also drops training texts that are
tied to test texts. `--match-lengths` leaves out a text that has no sentence end.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import ks_2samp

from mgt_core.contracts import HUMAN, MACHINE, Metric, Monitor, Record
from mgt_core.contracts.digests import derive_seed
from mgt_core.data import splits
from mgt_core.data.authorship import is_derived
from mgt_core.data.seams import check_seams
from mgt_core.stats.intervals import Flags, Floats, Integers, numbered
from mgt_core.stats.metrics import ranking_metrics
from mgt_core.store.evaluations import Audit, Finding, Lengths
from mgt_core.text.segment import count_words, ends_a_sentence, fingerprint

FOLDS = 5
MIN_GROUPS = 10
SHORTCUT_AUROC = 0.6
SHORTCUT_TEXTS = 10_000
"""Larger data is judged on a sample of this size, which places an AUROC to about 0.01."""
_SEAM_TEXTS = 2000
_IMBALANCE = 3
_EXAMPLES = 5
_BINS = 30
_NORMALISE = "To give all texts the same spacing, pass --normalise-whitespace."
_MATCH = "To cut the texts to similar lengths, at sentence ends, pass --match-lengths."
_DROP = "To drop the copies, pass --drop-duplicates."
_DOUBLE_SPACE = re.compile(r"[^\S\n]{2}|[^\S \n]")
# Counts are taken per character, so that layout does not measure length again.
_LAYOUT: dict[str, Callable[[str], float]] = {
    "whitespace at the start": lambda text: len(text) - len(text.lstrip()),
    "whitespace at the end": lambda text: len(text) - len(text.rstrip()),
    "line breaks": lambda text: text.strip().count("\n") / len(text),
    "blank lines": lambda text: text.strip().count("\n\n") / len(text),
    "double or unusual spaces": lambda text: len(_DOUBLE_SPACE.findall(text.strip())) / len(text),
    "unfinished last sentences": ends_a_sentence,
    "the final punctuation mark": lambda text: text.rstrip().endswith(".") or not ends_a_sentence(text),
}
_REMEDIES = {
    "unfinished last sentences": _MATCH,
    "the final punctuation mark": "No cleaning removes that. Trust only detectors that beat the stylometric control.",
}


def audit(name: str, records: Sequence[Record], seed: int, monitor: Monitor) -> Audit:
    """Check the balance, copies, overlap and shortcuts. Attacked texts are left out: they are near copies by design."""
    clean = [record for record in records if record.attack is None]
    prints = [fingerprint(record.text) for record in clean]
    cluster = splits.near_copies(clean, monitor)
    family = splits.families(clean, cluster)
    words = {record.id: count_words(record.text) for record in clean}
    labelled = splits.sample([record for record in clean if record.label is not None], SHORTCUT_TEXTS, seed)
    monitor.check()
    lengths, edges = _lengths(clean, words)
    findings = [
        _balance(clean, len(records) - len(clean)),
        *_copies(clean, prints, cluster),
        _conflicts(clean, prints),
        _overlap(clean, family),
        *_shortcuts(sorted(labelled, key=lambda r: (r.text, r.label)), words, family, seed),
        *check_seams(splits.sample([record for record in clean if record.spans], _SEAM_TEXTS, seed), family),
    ]
    return Audit(dataset=name, texts=len(clean), lengths=lengths, bin_edges=edges, findings=findings)


def _lengths(records: Sequence[Record], words: dict[str, int]) -> tuple[dict[str, Lengths], list[float]]:
    if not records:
        return {}, []
    longest = float(np.quantile(list(words.values()), 0.99, method="higher"))
    edges = np.histogram_bin_edges([min(words.values()), longest], _BINS)
    lengths = {}
    for name, label in (("human", HUMAN), ("machine", MACHINE), ("unlabelled", None)):
        if counts := [words[record.id] for record in records if record.label == label]:
            least, low, median, high, most = np.quantile(counts, [0, 0.25, 0.5, 0.75, 1]).tolist()
            histogram = np.histogram(np.minimum(counts, longest), edges)[0].tolist()
            lengths[name] = Lengths(
                texts=len(counts), least=least, low=low, median=median, high=high, most=most, histogram=histogram
            )
    return lengths, edges.tolist()


def _balance(records: Sequence[Record], attacked: int) -> Finding:
    counts = Counter(record.label for record in records)
    fewer, more = sorted((counts[HUMAN], counts[MACHINE]))
    sentence = f"There are {counts[HUMAN]:,} human and {counts[MACHINE]:,} machine texts"
    sentence += f", and {counts[None]:,} without a label." if counts[None] else "."
    sentence += f" Another {attacked:,} are attacked, and were not audited." if attacked else ""
    remedy = None
    if not records:
        remedy = "Audit the data from before the attack."
    elif not more:
        remedy = "Name the labels with --label-column, or give all one class with --assume."
    elif not fewer:
        remedy = "Only one error rate can be measured. Add the other class; Build writes machine texts."
    elif more > _IMBALANCE * fewer:
        remedy = "Accuracy, precision and probabilities lean to the larger class. Compare by TPR, FPR and AUROC."
    return Finding(check="balance", sentence=sentence, remedy=remedy)


def _counted(check: str, records: Sequence[Record], none: str, some: str, remedy: str = _DROP) -> Finding:
    amount = "1 text" if len(records) == 1 else f"{len(records):,} texts"
    return Finding(
        check=check,
        sentence=some.format(amount) if records else none,
        remedy=remedy if records else None,
        count=len(records),
        examples=[record.id for record in records[:_EXAMPLES]],
    )


def _copies(records: Sequence[Record], prints: Sequence[str], cluster: dict[str, int]) -> list[Finding]:
    """Within a class only: a polished text is meant to be near its source."""
    first, exact, near = dict[tuple[object, int | None], Record](), list[Record](), list[Record]()
    for record, key in zip(records, prints, strict=True):
        earlier = [first.setdefault((tie, record.label), record) for tie in (key, cluster[record.id])]
        for found, other in zip((exact, near), earlier, strict=True):
            if other is not record and not (is_derived(record) and other.group == record.group):
                found.append(record)
                break
    harm = "which makes the sample look larger than it is."
    return [
        _counted("duplicates", exact, "No text repeats another.", f"Exact copies account for {{}}, {harm}"),
        _counted("near-duplicates", near, "No text nearly repeats another.", f"Near copies account for {{}}, {harm}"),
    ]


def _conflicts(records: Sequence[Record], prints: Sequence[str]) -> Finding:
    copies = defaultdict[str, dict[int | None, Record]](dict)
    for record, key in zip(records, prints, strict=True):
        copies[key].setdefault(record.label, record)
    pairs = [(labels[HUMAN], labels[MACHINE]) for labels in copies.values() if labels.keys() >= {HUMAN, MACHINE}]
    # An edit that changed nothing is a result, and no mistake in the labels.
    both = [machine for human, machine in pairs if not (is_derived(machine) and machine.group == human.group)]
    some = "Both labels, human and machine, are given to {}."
    return _counted(
        "conflicts", both, "No text has both labels.", some, "Correct the labels, or pass --drop-duplicates."
    )


def _overlap(records: Sequence[Record], family: dict[str, str]) -> Finding:
    fitted = {family[record.id] for record in records if record.split in ("train", "validation")}
    test = [record for record in records if record.split == "test"]
    if not (fitted and test):
        return Finding(check="overlap", sentence="There is no training split beside a test split to overlap with it.")
    return _counted(
        "overlap",
        [record for record in test if family[record.id] in fitted],
        "No test text has a copy or a partner among the training texts.",
        "A copy, near copy or partner of {} of the test split is among the training texts, so a test leaves them out.",
        "To drop those training texts instead, pass --drop-duplicates.",
    )


def _shortcuts(records: Sequence[Record], words: dict[str, int], family: dict[str, str], seed: int) -> list[Finding]:
    labels = np.array([record.label == MACHINE for record in records], bool)
    groups = np.unique([family[record.id] for record in records], return_inverse=True)[1]
    length = np.array([[words[record.id]] for record in records], float)
    layout = np.array([[measure(record.text) for measure in _LAYOUT.values()] for record in records], float)
    by_length, by_layout = (_cross_validated_auroc(features, labels, groups, seed) for features in (length, layout))
    clue = ""
    if _is_shortcut(by_layout):  # the feature whose distributions lie furthest apart in the two classes
        clue = list(_LAYOUT)[np.argmax(ks_2samp(layout[labels], layout[~labels], method="asymp").statistic)]
    remedy = _REMEDIES.get(clue, _NORMALISE)
    return [_shortcut("length", by_length, "", _MATCH), _shortcut("layout", by_layout, f", mostly by {clue}", remedy)]


def _folds(labels: Flags, groups: Integers, seed: int) -> Integers:
    """Deal whole groups in turn, one mix of classes after another, so that every fold has its share of each."""
    _, members = numbered(groups)
    mix = 2 * (np.bincount(members, labels) > 0) + (np.bincount(members, ~labels) > 0)
    order = np.lexsort([np.random.default_rng(derive_seed("folds", seed)).random(len(mix)), mix])
    return np.asarray(np.argsort(order)[members] % FOLDS)


def _cross_validated_auroc(features: Floats, labels: Flags, groups: Integers, seed: int) -> Metric:
    """The AUROC of gradient boosting on texts of groups that it was not fitted on.

    Folds must follow groups. Otherwise a text's equally long partner, with the other label, is in the training
    fold, and the AUROC falls far below one half.
    """
    if min(len(np.unique(groups[side])) for side in (labels, ~labels)) < MIN_GROUPS:
        return Metric(reason=f"it needs {MIN_GROUPS} unrelated texts of each class")
    from sklearn.ensemble import GradientBoostingClassifier  # takes seconds to import
    from sklearn.utils.class_weight import compute_sample_weight

    folds, scores = _folds(labels, groups, seed), np.zeros(len(labels))
    for fold in range(FOLDS):
        fit = folds != fold
        model = GradientBoostingClassifier(n_estimators=40, max_depth=2, min_samples_leaf=5, random_state=0)
        # Equal class weights keep a fold's own class mix from showing in its scores, as rounding does its noise.
        model.fit(features[fit], labels[fit], compute_sample_weight("balanced", labels[fit]))
        scores[~fit] = model.decision_function(features[~fit]).round(8)
    return ranking_metrics(labels, scores, groups, seed)["auroc"]


def _is_shortcut(auroc: Metric) -> bool:
    return (auroc.value or 0) > SHORTCUT_AUROC and (auroc.low or 0) > 0.5


def _shortcut(check: str, auroc: Metric, clue: str, remedy: str) -> Finding:
    subject = f"{check.capitalize()} alone"
    if auroc.reason:
        return Finding(check=check, sentence=f"{subject} was not tested: {auroc.reason}.", auroc=auroc)
    figure = f"AUROC {auroc.value:.2f} (95% interval {auroc.low:.2f}–{auroc.high:.2f})"
    if not _is_shortcut(auroc):
        return Finding(check=check, sentence=f"{subject} does not give the machine texts away: {figure}.", auroc=auroc)
    sentence = f"{subject} tells the classes apart at {figure}{clue}, so detectors may look better than they are."
    return Finding(check=check, sentence=sentence, remedy=remedy, auroc=auroc)
