"""How well a few surface features alone tell the classes apart."""

import numpy as np
from scipy.stats import ks_2samp

from mgt_core.contracts import Metric
from mgt_core.contracts.hashing import derive_seed
from mgt_core.stats.intervals import Flags, Floats, Integers
from mgt_core.stats.ranking import ranking_metrics

FOLDS = 5
MIN_GROUPS = 10


def _folds(labels: Flags, groups: Integers, seed: int) -> Integers:
    """Deal whole groups in turn, one mix of classes after another, so that every fold has its share of each."""
    _, members = np.unique(groups, return_inverse=True)
    mix = 2 * (np.bincount(members, labels) > 0) + (np.bincount(members, ~labels) > 0)
    order = np.lexsort([np.random.default_rng(derive_seed("folds", seed)).random(len(mix)), mix])
    return np.asarray(np.argsort(order)[members] % FOLDS)


def cross_validated_auroc(features: Floats, labels: Flags, groups: Integers, seed: int) -> Metric:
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


def strongest(features: Floats, labels: Flags) -> int:
    """The feature whose distributions lie furthest apart in the two classes."""
    return int(np.argmax(ks_2samp(features[labels], features[~labels], method="asymp").statistic))
