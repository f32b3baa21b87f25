"""Stacking: a weighted sum of several models' scores, with weights fitted out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.evaluation.aggregation import aggregate_scores, find_first_rows
from faultsift.evaluation.metrics import compute_balanced_weights
from faultsift.evaluation.splits import Folds
from faultsift.models.fitted.base import UNSEEN_CLASS_SCORE, FeatureUnion, Fitted, Pipeline
from faultsift.models.fitted.linear import Linear, LogSoftmax
from faultsift.tuning.result import FitFunction

#: L2 penalty on the weights, divided by the group count. It spreads weight over similar members.
_L2_PENALTY = 2.0
#: A member with a smaller fraction of the total weight is dropped, which saves its final fit.
_MIN_WEIGHT_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class EnsembleMember:
    """A base model, and its out-of-fold scores for each row."""

    name: str
    families: tuple[str, ...]
    fit: FitFunction
    scores: Floats


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Members, their weights, and their combined out-of-fold performance."""

    members: tuple[EnsembleMember, ...]
    weights: Floats
    #: Added for each class. It corrects the bias of trees and SVMs towards frequent classes.
    bias: Floats
    #: Half the Brier score of each tested case: 0 if certain and correct, 1 if certain and wrong.
    losses: Floats
    #: Balanced accuracy on those cases, rescaled so that chance is 0 and no error is 1.
    skill: float

    def compute_out_of_fold_scores(self) -> Floats:
        """Return each row's out-of-fold scores."""
        scores = np.tensordot(self.weights, [member.scores for member in self.members], 1)
        return np.where(
            self.members[0].scores == UNSEEN_CLASS_SCORE, UNSEEN_CLASS_SCORE, scores + self.bias
        )

    def fit(self, table: FeatureTable) -> Fitted:
        """Fit each member to a table that holds every class."""
        parts = FeatureUnion(parts=tuple(member.fit(table) for member in self.members))
        weights = np.kron(self.weights[:, None], np.eye(len(self.bias)))
        return Pipeline(links=(parts, Linear(weights=weights, bias=self.bias)))


@dataclass(frozen=True, eq=False)
class EnsembleSelector:
    """Fits and compares ensembles on the cases whose class occurs in their fold's training rows."""

    #: The case of each row, and which cases are tested.
    cases: Indices
    is_tested: np.ndarray
    #: For each tested case: its class, its group index, and the classes of its training fold.
    y_true: Indices
    groups: Indices
    is_candidate_class: np.ndarray
    #: For each class, the negative log of its fraction of the rows.
    negative_log_priors: Floats

    @classmethod
    def from_folds(cls, table: FeatureTable, folds: Folds) -> Self:
        """Find the cases that `folds` test."""
        n_classes, first_rows = len(table.classes), find_first_rows(folds.cases)
        is_candidate_class = np.zeros((len(first_rows), n_classes), dtype=bool)
        for train, test in folds.pairs:
            is_candidate_class[folds.cases[test]] = (
                np.bincount(table.labels[train], minlength=n_classes) > 0
            )
        y_true = table.labels[first_rows]
        is_tested = is_candidate_class[np.arange(len(y_true)), y_true] & (
            is_candidate_class.sum(axis=1) > 1
        )
        groups = np.unique(folds.groups[first_rows][is_tested], return_inverse=True)[1]
        negative_log_priors = -np.log(np.bincount(table.labels) / len(table))
        return cls(
            folds.cases,
            is_tested,
            y_true[is_tested],
            groups,
            is_candidate_class[is_tested],
            negative_log_priors,
        )

    @property
    def n_groups(self) -> int:
        return int(self.groups.max(initial=-1)) + 1

    def fit_ensemble(self, members: Sequence[EnsembleMember]) -> Ensemble:
        """Fit non-negative weights for `members` that minimise the class-balanced log loss."""
        if not self.n_groups:
            return Ensemble(
                (members[0],), np.ones(1), np.zeros_like(self.negative_log_priors), np.empty(0), 0.0
            )
        case_scores = [
            aggregate_scores(member.scores, self.cases)[self.is_tested] for member in members
        ]
        terms = np.array(
            [*case_scores, np.broadcast_to(self.negative_log_priors, self.is_candidate_class.shape)]
        )
        terms *= self.is_candidate_class
        weights = self._fit_weights(terms)
        if not weights[:-1].any():  # No member beats chance, but one is required.
            weights[0], weights[-1] = 1e-3, 0
        weights[:-1] *= weights[:-1] >= min(
            _MIN_WEIGHT_FRACTION * weights[:-1].sum(), weights[:-1].max()
        )
        kept_indices = np.flatnonzero(weights[:-1])
        log_probabilities, chance_accuracy = (
            self._compute_log_probabilities(weights, terms),
            1 / len(self.negative_log_priors),
        )
        skill = (
            compute_balanced_weights(self.y_true)
            @ (log_probabilities.argmax(axis=1) == self.y_true)
            - chance_accuracy
        ) / (1 - chance_accuracy)
        residuals = np.exp(log_probabilities) - np.eye(len(self.negative_log_priors))[self.y_true]
        # The weights were fitted to these cases. Akaike's final prediction error corrects for that.
        losses = (residuals**2).sum(axis=1) / 2 * (1 + 2 * len(kept_indices) / self.n_groups)
        kept_members = tuple(members[index] for index in kept_indices.tolist())
        return Ensemble(
            kept_members,
            weights[kept_indices],
            weights[-1] * self.negative_log_priors,
            losses,
            float(skill),
        )

    def compute_loss(self, ensemble: Ensemble) -> float:
        """Return the class-balanced mean of the losses of `ensemble`."""
        return (
            float(compute_balanced_weights(self.y_true) @ ensemble.losses) if self.n_groups else 0.0
        )

    def is_significantly_better(
        self, challenger: Ensemble, incumbent: Ensemble, margin: float, z_threshold: float
    ) -> bool:
        """Return whether the loss falls by more than `margin` and `z_threshold` standard errors."""
        if (gain := self.compute_loss(incumbent) - self.compute_loss(challenger)) <= margin:
            return False
        gains, counts = incumbent.losses - challenger.losses, np.bincount(self.y_true)
        centred_gains = gains - np.bincount(self.y_true, gains)[self.y_true] / counts[self.y_true]
        group_sums = np.bincount(self.groups, compute_balanced_weights(self.y_true) * centred_gains)
        degrees_of_freedom = max(self.n_groups - int(np.count_nonzero(counts)), self.n_groups / 2)
        return bool(
            gain > z_threshold * np.sqrt((group_sums**2).sum() * self.n_groups / degrees_of_freedom)
        )

    def _compute_log_probabilities(self, weights: Floats, terms: Floats) -> Floats:
        return LogSoftmax().apply(
            np.where(self.is_candidate_class, np.tensordot(weights, terms, 1), UNSEEN_CLASS_SCORE)
        )

    def _fit_weights(self, terms: Floats) -> Floats:
        from scipy.optimize import minimize

        case_weights = compute_balanced_weights(self.y_true)[:, None]
        one_hot = np.eye(len(self.negative_log_priors))[self.y_true]
        ridge = _L2_PENALTY / self.n_groups * np.r_[np.ones(len(terms) - 1), 0.1]

        def compute_objective(weights: Floats) -> tuple[float, Floats]:
            log_probabilities = self._compute_log_probabilities(weights, terms)
            gradient = np.tensordot(terms, case_weights * (np.exp(log_probabilities) - one_hot), 2)
            return ridge @ weights**2 / 2 - (
                case_weights * one_hot * log_probabilities
            ).sum(), gradient + ridge * weights

        initial_weights, bounds = np.full(len(terms), 1 / len(terms)), [(0, None)] * len(terms)
        return minimize(
            compute_objective, initial_weights, jac=True, method="L-BFGS-B", bounds=bounds
        ).x
