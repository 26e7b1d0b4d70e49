"""scikit-learn's classifiers, fitted with their default settings and then kept as plain arrays.

Arrays need no pickle, and give the same margins whatever scikit-learn changes later.

`classifier=` chooses one. Features are standardised first, which IMGTB does not do, and the MLP may take 1,000 epochs.
The score is the classifier's margin, calibrated by five-fold cross-validation. A tree has only two scores and five
neighbours have six, so they seldom reach a low false-positive rate. SVC is slow beyond some ten thousand texts.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgt_core.contracts import Score
from mgt_core.stats.calibration import Unfittable, canonical_order, check_classes, standardisation
from mgt_core.stats.intervals import Flags, Floats, Integers

Arrays = Mapping[str, NDArray[Any]]

_FOLDS = 5
_NEIGHBOURS = 5
_MLP_EPOCHS = 1000
_BOOSTING = {"n_estimators": 200, "max_depth": 12, "subsample": 0.7, "max_features": 0.8, "min_samples_leaf": 5}
"""DivEye's settings. It starts from even odds, which the calibration then corrects."""


@dataclass(frozen=True)
class Classifier:
    """A kind of classifier, with the arrays that it learnt."""

    kind: str
    arrays: Arrays

    def margin(self, features: tuple[float, ...] | Floats) -> float:
        """Higher for machine-like features, and 0 where scikit-learn's own prediction changes."""
        point = (np.asarray(features, np.float64) - self.arrays["centre"]) / self.arrays["scale"]
        return float(_MARGINS[self.kind](self.arrays, point))

    def score(self, score: Score) -> Score:
        """A detector's score turned into the margin of its features."""
        margin = self.margin(score.features)
        return Score(margin, margin)


def fit_classifier(
    kind: str, labels: Flags, features: Floats, groups: Integers, seed: int
) -> tuple[Classifier, Floats]:
    """The classifier, and each text's margin from one that saw no text of its group.

    A tree or a neighbour is sure of its own training texts, so only those margins can be calibrated on.
    """
    from sklearn.model_selection import StratifiedGroupKFold  # takes seconds to import

    check_classes(labels)
    order = canonical_order(labels, features)
    labels, features = labels[order], features[order]
    numbers: dict[int, int] = {}
    groups = np.array([numbers.setdefault(group, len(numbers)) for group in groups[order].tolist()])
    folds = min(_FOLDS, *(len(set(groups[side])) for side in (labels, ~labels)))
    splits = list(StratifiedGroupKFold(folds).split(features, labels, groups)) if folds > 1 else []
    if not splits or any(len(set(labels[train])) < 2 for train, _ in splits):
        raise Unfittable(f"{kind} is cross-validated, which needs more unrelated texts of each class")
    margins = np.empty(len(labels))
    for train, held in splits:
        partial = _fit(kind, labels[train], features[train], seed)
        margins[order[held]] = [partial.margin(row) for row in features[held]]
    return _fit(kind, labels, features, seed), margins


def estimator(kind: str, texts: int, seed: int) -> Any:
    """The unfitted scikit-learn estimator of this kind, for so many training texts."""
    from sklearn import ensemble, neighbors, neural_network, svm, tree

    seed %= 2**32
    return {
        "nearest-neighbours": neighbors.KNeighborsClassifier(min(_NEIGHBOURS, texts)),
        "svc": svm.SVC(),
        "decision-tree": tree.DecisionTreeClassifier(random_state=seed),
        "random-forest": ensemble.RandomForestClassifier(random_state=seed),
        "mlp": neural_network.MLPClassifier(max_iter=_MLP_EPOCHS, random_state=seed),
        "adaboost": ensemble.AdaBoostClassifier(random_state=seed),
        "gradient-boosting": ensemble.GradientBoostingClassifier(**_BOOSTING, init="zero", random_state=seed),
    }[kind]


def _fit(kind: str, labels: Flags, features: Floats, seed: int) -> Classifier:
    from sklearn.exceptions import ConvergenceWarning

    centre, scale = standardisation(features)
    points, model = (features - centre) / scale, estimator(kind, len(labels), seed)
    with warnings.catch_warnings():
        # An MLP that is still improving after its last epoch is judged by cross-validation like any other.
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            model.fit(points, labels)
        except ValueError as error:
            if "worse than random" not in str(error):
                raise
            raise Unfittable("adaboost found no split that beats chance") from error
    arrays = {"centre": centre, "scale": scale} | _export(kind, model, points, labels)
    return Classifier(kind, {name: np.ascontiguousarray(array) for name, array in arrays.items()})


def _export(kind: str, model: Any, points: Floats, labels: Flags) -> dict[str, Any]:
    if kind == "nearest-neighbours":
        return {"points": points, "labels": labels, "neighbours": [model.n_neighbors]}
    if kind == "svc":
        gamma = 1 / (points.shape[1] * points.var())
        vectors, weights = model.support_vectors_, model.dual_coef_[0]
        return {"points": vectors, "weights": weights, "bias": model.intercept_, "gamma": [gamma]}
    if kind == "mlp":
        layers = model.coefs_ + model.intercepts_
        return dict(zip(("hidden", "output", "hidden bias", "output bias"), layers, strict=True))
    trees = [member.tree_ for member in _members(kind, model)]
    shares = [tree.value[:, 0, -1] for tree in trees]
    if kind == "gradient-boosting":
        values = [model.learning_rate * steps for steps in shares]
    elif kind == "adaboost":
        weights = 2 * model.estimator_weights_ / model.estimator_weights_.sum()
        values = [np.where(share > 0.5, weight, -weight) for share, weight in zip(shares, weights, strict=False)]
    else:
        values = [(share - 0.5) / len(trees) for share in shares]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.concatenate([np.stack([tree.children_left, tree.children_right], 1) for tree in trees])
    return {
        "roots": roots,
        "children": np.where(children < 0, -1, children + np.repeat(roots, sizes)[:, None]),
        "feature": np.concatenate([tree.feature for tree in trees]),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate(values),
    }


def _members(kind: str, model: Any) -> Any:
    return model.estimators_[:, 0] if kind == "gradient-boosting" else getattr(model, "estimators_", [model])


def _neighbours(arrays: Arrays, point: Floats) -> Any:
    """Training texts that tie with the furthest neighbour all vote, so that their order cannot matter."""
    distances, last = ((arrays["points"] - point) ** 2).sum(1), arrays["neighbours"][0] - 1
    return arrays["labels"][distances <= np.partition(distances, last)[last]].mean() - 0.5


def _svc(arrays: Arrays, point: Floats) -> Any:
    kernel = np.exp(-arrays["gamma"] * ((arrays["points"] - point) ** 2).sum(1))
    return kernel @ arrays["weights"] + arrays["bias"][0]


def _mlp(arrays: Arrays, point: Floats) -> Any:
    hidden = np.maximum(point @ arrays["hidden"] + arrays["hidden bias"], 0)
    return (hidden @ arrays["output"] + arrays["output bias"])[0]


def _trees(arrays: Arrays, point: Floats) -> Any:
    nodes, children = arrays["roots"].copy(), arrays["children"]
    rounded = point.astype(np.float32)  # as scikit-learn's trees see it
    # A child always comes after its parent, so the walk ends whatever a file holds.
    while (going := children[nodes].min(1) > nodes).any():
        at = nodes[going]
        nodes[going] = children[at, (rounded[arrays["feature"][at]] > arrays["threshold"][at]).astype(int)]
    # Rounded, so that equal votes tie whichever trees cast them.
    return arrays["value"][nodes].sum().round(12)


_MARGINS: dict[str, Callable[[Arrays, Floats], Any]] = {
    "nearest-neighbours": _neighbours,
    "svc": _svc,
    "decision-tree": _trees,
    "random-forest": _trees,
    "mlp": _mlp,
    "adaboost": _trees,
    "gradient-boosting": _trees,
}
