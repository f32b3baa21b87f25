"""The base models from which the ``auto`` recipe builds its ensemble."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.evaluation.splits import Folds
from faultsift.models.fitted.base import ColumnSelector, Fitted, Pipeline
from faultsift.models.fitted.linear import ProbabilityFloor
from faultsift.models.fitted.scaling import MissingIndicator, PeakRelativeWeighting
from faultsift.models.linear import fit_lda, fit_logistic_regression
from faultsift.models.scaling import fit_quantile_scaler, fit_standard_scaler, sample_balanced_rows
from faultsift.tuning.auto.ensemble import EnsembleMember
from faultsift.tuning.defects import find_bearing_fault_columns, find_fault_order_columns
from faultsift.tuning.result import predict_out_of_fold

FitScaler = Callable[[Floats], Fitted]
FitClassifier = Callable[[Floats, Indices], Fitted]

#: Row limits for tuning an SVM, for fitting it, and for fitting logistic regression.
_TUNING_ROWS, _SVM_ROWS, _LOGISTIC_ROWS = 1000, 4000, 20_000
#: Class limit for boosting (one tree per class and round) and SVMs (one model per class pair).
_MAX_CLASSES = 40
#: A fault order is damped by a factor of e for this much evidence below the strongest order.
_ORDER_DAMPING_WIDTH = 0.6
#: Fixed LDA shrinkage, because the covariance of fault orders differs between rigs.
_ORDER_SHRINKAGE = 0.5


@dataclass(frozen=True, eq=False)
class CandidateFactory:
    """Builds ensemble members from subsets of the feature families of one training set."""

    table: FeatureTable
    folds: Folds
    seed: int
    #: A `time.monotonic` value.
    deadline: float | None

    def make_lda(self, families: Sequence[str]) -> EnsembleMember:
        """Return a shrinkage LDA member, which fits in milliseconds."""
        family_table = self.table.select_columns(find_family_columns(self.table, families))
        order_columns = find_bearing_fault_columns(family_table)
        if not len(order_columns):
            return self._make_member(
                "LDA", families, fit_standard_scaler, _add_probability_floor(fit_lda)
            )
        # A strong defect also raises the other orders, by an amount that differs between rigs.
        damping = PeakRelativeWeighting(
            columns=order_columns,
            leaders=find_fault_order_columns(family_table)[0],
            width=_ORDER_DAMPING_WIDTH,
        )

        def fit_scaler(values: Floats) -> Fitted:
            # The orders share one scale: separate scales would amplify the noise-only columns.
            return Pipeline(
                links=(
                    damping,
                    fit_standard_scaler(damping.apply(values), shared_scale_columns=order_columns),
                )
            )

        fit_classifier = partial(
            fit_lda, shrinkage=_ORDER_SHRINKAGE if len(families) == 1 else None
        )
        return self._make_member(
            "LDA", families, fit_scaler, _add_probability_floor(fit_classifier)
        )

    def iter_flexible_models(self, families: Sequence[str]) -> Iterator[EnsembleMember]:
        """Yield the other members, most often useful first, except those that exceed `deadline`."""
        from faultsift.models.tree_ensembles import fit_boosted_trees, fit_extra_trees

        fit_forest = partial(fit_extra_trees, seed=self.seed)
        fit_boosting = _add_probability_floor(partial(fit_boosted_trees, seed=self.seed))
        fit_logistic = _add_probability_floor(
            _limit_training_rows(fit_logistic_regression, _LOGISTIC_ROWS)
        )
        # With correlated features, class differences can lie in low-variance directions that
        # covariance shrinkage suppresses.
        fit_unshrunk_lda = _add_probability_floor(partial(fit_lda, shrinkage=1e-6))
        # The last value is the approximate fit time relative to LDA. None marks an SVM to tune.
        models: list[tuple[str, FitScaler, FitClassifier | None, float]] = [
            ("LDA without shrinkage", fit_standard_scaler, fit_unshrunk_lda, 1),
            ("extra trees", fit_standard_scaler, fit_forest, 50),
            ("logistic regression on ranks", fit_quantile_scaler, fit_logistic, 15),
        ]
        if (n_classes := len(self.table.classes)) <= _MAX_CLASSES:
            models += [
                ("boosted trees", fit_standard_scaler, fit_boosting, 25 * n_classes),
                ("SVM on ranks", fit_quantile_scaler, None, 50),
                ("SVM", fit_standard_scaler, None, 50),
            ]
        models.append(("extra trees on ranks", fit_quantile_scaler, fit_forest, 50))
        # Each model also needs time for its final fit, in proportion to the rows.
        final_fit_ratio = len(self.table) / sum(len(train) for train, _ in self.folds.pairs)
        overall_start, lda_seconds = time.monotonic(), 0.0
        for name, fit_scaler, fit_classifier, relative_cost in models:
            start = time.monotonic()
            if overall_start + (start - overall_start + relative_cost * lda_seconds) * (
                1 + final_fit_ratio
            ) < (self.deadline or math.inf):
                yield self._make_member(
                    name,
                    families,
                    fit_scaler,
                    fit_classifier or self._tune_svm(families, fit_scaler),
                )
                lda_seconds = lda_seconds or time.monotonic() - start

    def _make_member(
        self,
        name: str,
        families: Sequence[str],
        fit_scaler: FitScaler,
        fit_classifier: FitClassifier,
    ) -> EnsembleMember:
        def fit(table: FeatureTable) -> Fitted:
            preprocessing, values = _fit_preprocessing(table, families, fit_scaler)
            return Pipeline(links=(*preprocessing, fit_classifier(values, table.labels)))

        title = name if self.table.tabular else f"{name} of {' + '.join(families)}"
        family_table = self.table.select_columns(find_family_columns(self.table, families))
        return EnsembleMember(
            title, tuple(families), fit, predict_out_of_fold(fit, family_table, self.folds)
        )

    def _tune_svm(self, families: Sequence[str], fit_scaler: FitScaler) -> FitClassifier:
        """Tune C and gamma on the inner folds, and return a fit function that uses them."""
        from faultsift.models import SVC
        from faultsift.tuning.svm import TunedSVC

        rows = sample_balanced_rows(self.table.labels, _TUNING_ROWS)
        sample = self.table.take_rows(rows)
        pairs = [
            (np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test)))
            for train, test in self.folds.pairs
        ]
        best_parameters: dict[str, Any] = {}
        if pairs := [
            (train, test)
            for train, test in pairs
            if len(test) and len(set(sample.labels[train])) > 1
        ]:
            tuner = TunedSVC(
                budget=24,
                population=8,
                cv=pairs,
                random_state=self.seed,
                class_weight="balanced",
                refit=False,
            )
            if tuner.fit(
                _fit_preprocessing(sample, families, fit_scaler)[1], sample.labels
            ).interrupted_:
                raise KeyboardInterrupt
            best_parameters = tuner.best_params_

        def fit_classifier(values: Floats, labels: Indices) -> Fitted:
            # No convergence warning is needed: the weights reflect out-of-fold performance.
            return (
                SVC(class_weight="balanced", **best_parameters)
                .fit_without_warning(values, labels)
                .fitted_
            )

        return _limit_training_rows(fit_classifier, _SVM_ROWS)


def find_family_columns(table: FeatureTable, families: Sequence[str]) -> Indices:
    """Return the indices of the columns of `table` that belong to `families`."""
    return _find_matching_indices(tuple(table.families), frozenset(families)).copy()


@lru_cache(maxsize=64)
def _find_matching_indices(column_families: tuple[str, ...], families: frozenset[str]) -> Indices:
    return np.flatnonzero(np.fromiter(map(families.__contains__, column_families), bool))


def _fit_preprocessing(
    table: FeatureTable, families: Sequence[str], fit_scaler: FitScaler
) -> tuple[list[Fitted], Floats]:
    """Fit column selection, missing indicators and scaling. Return the steps and their output."""
    links: list[Fitted] = [ColumnSelector(columns=find_family_columns(table, families))]
    values = links[-1].apply(table.values)
    if len(indicator_columns := _find_informative_missing_columns(values, table.labels)):
        links.append(MissingIndicator(columns=indicator_columns))
        values = links[-1].apply(values)
    links.append(fit_scaler(values))
    return links, links[-1].apply(values)


def _find_informative_missing_columns(values: Floats, labels: Indices) -> Indices:
    """Return the columns whose NaN fraction differs between classes, by a chi-squared test."""
    is_missing, counts = np.isnan(values), np.bincount(labels)
    if not is_missing.any():
        return np.empty(0, dtype=np.intp)
    missing_fraction, degrees_of_freedom = is_missing.mean(axis=0), len(counts) - 1
    class_fractions = np.array(
        [is_missing[labels == label].mean(axis=0) for label in range(len(counts))]
    )
    critical_value = degrees_of_freedom + 3 * np.sqrt(2 * degrees_of_freedom)  # About the 2% point.
    return np.flatnonzero(
        counts @ (class_fractions - missing_fraction) ** 2
        > critical_value * missing_fraction * (1 - missing_fraction)
    )


def _add_probability_floor(fit_classifier: FitClassifier) -> FitClassifier:
    """Bound the log probabilities, so that one confident error cannot dominate an ensemble."""
    return lambda values, labels: Pipeline(
        links=(fit_classifier(values, labels), ProbabilityFloor())
    )


def _limit_training_rows(fit_classifier: FitClassifier, max_rows: int) -> FitClassifier:
    def fit_sample(values: Floats, labels: Indices) -> Fitted:
        rows = sample_balanced_rows(labels, max_rows)
        return fit_classifier(values[rows], labels[rows])

    return fit_sample
