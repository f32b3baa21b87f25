"""Ensemble members for the supplementary features: sounds, cycles, whole recordings, logs."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.evaluation.aggregation import find_first_rows
from faultsift.evaluation.splits import Folds
from faultsift.features.registry import select_families
from faultsift.models.fitted.base import ColumnSelector, Fitted, Pipeline
from faultsift.models.scaling import fit_mean_imputer
from faultsift.tuning.auto.candidates import CandidateFactory, find_family_columns
from faultsift.tuning.auto.ensemble import EnsembleMember
from faultsift.tuning.result import predict_out_of_fold

type _FitClassifier = Callable[[Floats, Indices], Fitted]
#: Returns the final fit function and the out-of-fold scores for a table and its folds.
type _Tuner = Callable[[FeatureTable, Folds], tuple[_FitClassifier, Floats]]

#: The family of cycle features that only the forest reads. A ridge of it adds no accuracy.
_TREE_FAMILY = "interval-quantiles"
#: The inner folds only weight a forest, for which fewer trees than in its final fit suffice.
_INNER_TREE_COUNT = 20
#: A log is thinned to no fewer rows than this, and by no more than this factor.
_MIN_LOG_ROWS, _MAX_LOG_STRIDE = 1000, 8


@dataclass(frozen=True, eq=False)
class WideFactory:
    """Builds the members that read many columns, on one training set."""

    base: CandidateFactory

    def make_window_members(self, families: Sequence[str]) -> list[EnsembleMember]:
        """Return the members that classify each window or cycle, until the deadline."""
        select = partial(
            select_families, select_families(families, lambda step: not step.is_pooled)
        )
        direct_families = select(lambda step: not step.is_projection)
        if select(lambda step: step.is_for_cycles):
            # In one ridge, the widest family would dominate whether or not it is informative.
            subsets = [
                *((family,) for family in select(lambda step: step.is_projection)),
                tuple(family for family in direct_families if family != _TREE_FAMILY),
            ]
            plans = [(self._make_ridge, subset) for subset in subsets]
        else:
            plans = [(self.base.make_lda, select(lambda step: step.is_supplementary))]
        physical = select(lambda step: step.is_machine_invariant and step.is_supplementary)
        plans.append((self.base.make_lda, physical))
        plans.append((self._make_forest, direct_families))
        return self._run_plans(plans)

    def make_recording_members(self, families: Sequence[str]) -> list[EnsembleMember]:
        """Return the members that read one row for each recording, until the deadline."""
        pooled = select_families(families, lambda step: step.is_pooled)
        plans = [(self._make_ridge, (family,)) for family in pooled]
        return self._run_plans([*plans, (self._make_forest, pooled)])

    def make_log_members(self, families: Sequence[str]) -> list[EnsembleMember]:
        """Return the members for the rows of a log, with their history, until the deadline."""
        return self._run_plans([(self.base.make_lda, families), (self._make_forest, families)])

    def _run_plans(
        self, plans: Sequence[tuple[Callable[[Sequence[str]], EnsembleMember], Sequence[str]]]
    ) -> list[EnsembleMember]:
        deadline = self.base.deadline or math.inf
        return [
            make(families) for make, families in plans if families and time.monotonic() < deadline
        ]

    def _make_ridge(self, families: Sequence[str]) -> EnsembleMember:
        return self._make_member("ridge", _tune_ridge, tuple(families))

    def _make_forest(self, families: Sequence[str]) -> EnsembleMember:
        return self._make_member("extra trees", self._tune_forest, tuple(families))

    def _make_member(self, name: str, tune: _Tuner, families: tuple[str, ...]) -> EnsembleMember:
        """Return a member that, if `families` are pooled, reads one row for each recording."""
        is_pooled = families == select_families(families, lambda step: step.is_pooled)
        table, folds = self.base.table, self.base.folds
        values = table.values.take(find_family_columns(table, families), axis=1)
        table = replace(table, values=values, names=(), families=())
        if is_pooled:
            cases, first_rows = folds.cases, find_first_rows(folds.cases)
            pairs = [
                (np.unique(cases[train]), np.unique(cases[test])) for train, test in folds.pairs
            ]
            fit_classifier, scores = tune(table.take_rows(first_rows), replace(folds, pairs=pairs))
            scores = scores[cases]
        else:
            pairs = [(train[_thin_rows(table, train)], test) for train, test in folds.pairs]
            fit_classifier, scores = tune(table, replace(folds, pairs=pairs))

        def fit(training: FeatureTable) -> Fitted:
            selector = ColumnSelector(columns=find_family_columns(training, families))
            rows = find_first_rows(training.recordings) if is_pooled else _thin_rows(training)
            values = training.values[rows].take(selector.columns, axis=1)
            classifier = fit_classifier(values, training.labels[rows])
            return Pipeline(links=(selector, classifier))

        return EnsembleMember(f"{name} of {' + '.join(families)}", families, fit, scores)

    def _tune_forest(self, table: FeatureTable, folds: Folds) -> tuple[_FitClassifier, Floats]:
        from faultsift.models.tree_ensembles import fit_extra_trees

        seed = self.base.seed

        def fit_classifier(values: Floats, labels: Indices) -> Fitted:
            imputer, imputed_values = _impute_means(values)
            return Pipeline(links=(imputer, fit_extra_trees(imputed_values, labels, seed)))

        # Imputation does not read the labels, so the inner folds share it.
        imputed = replace(table, values=_impute_means(table.values)[1])

        def fit_inner(part: FeatureTable) -> Fitted:
            return fit_extra_trees(part.values, part.labels, seed, n_trees=_INNER_TREE_COUNT)

        return fit_classifier, predict_out_of_fold(fit_inner, imputed, folds)


def has_history(table: FeatureTable) -> bool:
    """Return whether each row of a user's `table` also covers the rows before it."""
    return table.tabular and bool(table.stops[0] - table.starts[0] > 1)


def _thin_rows(table: FeatureTable, rows: Indices | slice = slice(None)) -> Indices | slice:
    """Return which of `rows` to fit to. Neighbouring rows of a long log are nearly equal."""
    labels = table.labels[rows]
    stride = min(len(labels) // _MIN_LOG_ROWS, _MAX_LOG_STRIDE) if has_history(table) else 0
    if stride < 2:
        return slice(None)
    is_rare = np.bincount(labels) < stride * _MIN_LOG_ROWS / 10
    return np.flatnonzero((np.arange(len(labels)) % stride == 0) | is_rare[labels])


def _impute_means(values: Floats) -> tuple[Fitted, Floats]:
    imputer = fit_mean_imputer(values)
    return imputer, imputer.apply(values) if np.isnan(values).any() else values


def _tune_ridge(table: FeatureTable, folds: Folds) -> tuple[_FitClassifier, Floats]:
    from faultsift.tuning.auto.ridge import tune_ridge

    return tune_ridge(table.values, table.labels, folds.pairs)
