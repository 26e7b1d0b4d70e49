"""The AUROC of detectors on the first pairs of a paired data set: python -m benchmarks.auroc DATA SPEC...

Whitespace is collapsed first, so that line breaks cannot give the labels away. A feature vector is scored by
logistic regression in five-fold cross-validation, which keeps the two texts of a pair in one fold.
"""

import argparse
from dataclasses import replace

import numpy as np

import mgt_core
from mgt_core.cli.output import terminal_monitor
from mgt_core.contracts import MACHINE
from mgt_core.stats.calibration import calibrate
from mgt_core.stats.intervals import Flags, Floats, Integers
from mgt_core.stats.metrics import ranking_metrics
from mgt_core.text.segment import collapse_whitespace

_FOLDS = 5


def cross_validated(labels: Flags, features: Floats, pairs: Integers) -> Floats:
    scores = np.empty(len(labels))
    for fold in range(_FOLDS):
        held = pairs % _FOLDS == fold
        fitted = calibrate(labels[~held], features[~held])
        scores[held] = features[held] @ fitted.weights + fitted.bias
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("detectors", nargs="+")
    parser.add_argument("--pairs", type=int, default=50)
    parser.add_argument("--keep-layout", action="store_true", help="Do not collapse whitespace.")
    arguments = parser.parse_args()

    records = mgt_core.load_data(arguments.data).records
    first = list(dict.fromkeys(record.group for record in records))[: arguments.pairs]
    prepare = str if arguments.keep_layout else collapse_whitespace
    chosen = {r.id: replace(r, text=prepare(r.text)) for r in records if r.group in first}
    with terminal_monitor() as monitor:
        found = mgt_core.score(list(chosen.values()), detectors=arguments.detectors, min_words=0, monitor=monitor)
    for detector in dict.fromkeys(item.detector for item in found):
        items = [item for item in found if item.detector == detector and not item.refused]
        labels = np.array([chosen[item.id].label == MACHINE for item in items])
        pairs = np.array([first.index(chosen[item.id].group) for item in items])
        if any(item.score is None for item in items):
            scores = cross_validated(labels, np.array([item.raw for item in items]), pairs)
        else:
            scores = np.array([item.score for item in items])
        auroc = ranking_metrics(labels, scores, pairs, 0, 0)["auroc"]
        figure = auroc.reason or f"{auroc.value:.3f} ({auroc.low:.2f} to {auroc.high:.2f})"
        refused, zeros = len(chosen) - len(items), (scores == 0).sum()
        print(f"{detector}: AUROC {figure}; {refused} of {len(chosen)} texts refused; {zeros} scores of 0")


if __name__ == "__main__":
    main()
