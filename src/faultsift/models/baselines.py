"""Standard classifiers with fixed default settings, converted to plain arrays.

Each function takes finite, scaled values, labels 0..k-1 that all occur, and a seed. It returns a
model that outputs one log probability for each class. Class weights are balanced, except in
``knn`` and ``mlp``.
"""

from collections.abc import Callable

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import Fitted, Pipeline
from faultsift.models.fitted.bayes import NaiveBayes
from faultsift.models.fitted.linear import (
    LogSoftmax,
    LogVoteFractions,
)
from faultsift.models.fitted.neighbours import NeighbourClassifier
from faultsift.models.linear import fit_lda, fit_logistic_regression
from faultsift.models.trees import from_forest

#: Maximum total leaf count of a forest, which limits the model file to a few megabytes.
_MAX_FOREST_LEAVES = 200_000


def fit_knn(values: Floats, labels: Indices, seed: int) -> Fitted:
    """Fit a k-nearest-neighbours classifier with k = 5."""
    classifier = NeighbourClassifier(rows=values, labels=labels, count=min(5, len(values)))
    return Pipeline(links=(classifier, LogVoteFractions()))


def fit_naive_bayes(values: Floats, labels: Indices, seed: int) -> Fitted:
    """Fit a normal distribution to each column of each class."""
    classes = [values[labels == label] for label in range(labels.max() + 1)]
    variance_floor = 1e-9 * (values.var(axis=0).max() or 1.0)
    model = NaiveBayes(
        means=np.array([rows.mean(axis=0) for rows in classes]),
        variances=np.array([rows.var(axis=0) + variance_floor for rows in classes]),
        log_priors=np.zeros(len(classes)),
    )
    return Pipeline(links=(model, LogSoftmax()))


def fit_decision_tree(values: Floats, labels: Indices, seed: int) -> Fitted:
    """Fit one decision tree with no depth limit."""
    from sklearn.tree import DecisionTreeClassifier

    model = DecisionTreeClassifier(class_weight="balanced", random_state=seed)
    return from_forest([model.fit(values, labels)])


def fit_random_forest(values: Floats, labels: Indices, seed: int) -> Fitted:
    """Fit a random forest of 100 trees."""
    from sklearn.ensemble import RandomForestClassifier

    model = RandomForestClassifier(class_weight="balanced", random_state=seed)
    if len(values) > (max_leaves := _MAX_FOREST_LEAVES // model.n_estimators):
        model.set_params(max_leaf_nodes=max_leaves)
    return from_forest(model.fit(values, labels).estimators_)


def fit_extra_trees(values: Floats, labels: Indices, seed: int) -> Fitted:
    """Fit the extremely randomised trees of the ``auto`` recipe."""
    from faultsift.models import tree_ensembles

    return tree_ensembles.fit_extra_trees(values, labels, seed)


def fit_gradient_boosting(values: Floats, labels: Indices, seed: int) -> Fitted:
    """Fit the boosted trees of the ``auto`` recipe, with depth 6 for every table size."""
    from faultsift.models import tree_ensembles

    return tree_ensembles.fit_boosted_trees(values, labels, seed, max_depth=6)


def fit_mlp(values: Floats, labels: Indices, seed: int) -> Fitted:
    """Fit a network with one hidden layer of 100 units, for at most 200 epochs."""
    from faultsift.models import mlp

    return mlp.fit_mlp(values, labels, seed)


BASELINES: dict[str, Callable[[Floats, Indices, int], Fitted]] = {
    "logistic": lambda values, labels, seed: fit_logistic_regression(values, labels),
    "lda": lambda values, labels, seed: fit_lda(values, labels),
    "knn": fit_knn,
    "naive-bayes": fit_naive_bayes,
    "tree": fit_decision_tree,
    "forest": fit_random_forest,
    "extra-trees": fit_extra_trees,
    "boosting": fit_gradient_boosting,
    "mlp": fit_mlp,
}
