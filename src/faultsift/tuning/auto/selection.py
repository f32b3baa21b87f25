"""Selection of features and models by the ``auto`` recipe, on one training set.

Forward selection runs over feature sets in order of decreasing invariance, from features that are
comparable on any machine to those that depend on the sensor's gain. With few units, a less
invariant set often scores better by chance, and no fold measures its loss of generalisation to
other machines. Each step therefore requires a significant improvement, and so does the step from
linear models to trees and SVMs.

The supplementary features, for sounds, cycles and whole recordings, come last, in one ensemble.
They replace physical features only if they are clearly better, and any other features by default.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from faultsift.data import FeatureTable, Indices
from faultsift.evaluation.splits import Folds
from faultsift.features.registry import select_families
from faultsift.features.steps.spectrogram import measure_level_variation
from faultsift.models.scaling import sample_balanced_rows
from faultsift.tuning.auto.candidates import CandidateFactory, find_family_columns
from faultsift.tuning.auto.ensemble import Ensemble, EnsembleMember, EnsembleSelector
from faultsift.tuning.auto.wide import WideFactory, has_history
from faultsift.tuning.defects import find_bearing_defect_classes
from faultsift.tuning.result import TuningResult


class _RequiredGain(NamedTuple):
    """The loss reduction that a candidate must exceed, absolutely and in standard errors."""

    margin: float
    z_threshold: float


class _FeatureSet(NamedTuple):
    families: tuple[str, ...]
    #: The invariance lost: 0 none, 1 to bearing type or rate, 2 to sensor gain as well.
    invariance_rank: int


class _Trial(NamedTuple):
    feature_set: _FeatureSet
    ensemble: Ensemble


#: For a feature set that loses no further invariance, and for one that does.
_SAME_RANK_GAIN, _HIGHER_RANK_GAIN = _RequiredGain(0.01, 1.0), _RequiredGain(0.03, 2.0)
#: Leaving rank 0 requires a further ``_GEOMETRY_PENALTY / max(unit_count, _MIN_UNIT_COUNT)``:
#: with few held-out units, features that only identify the machine can score perfectly.
_GEOMETRY_PENALTY, _MIN_UNIT_COUNT = 1.5, 10
#: That penalty applies only if the rank-0 ensemble has at least this `Ensemble.skill`.
_MIN_GEOMETRY_SKILL = 0.3
#: Without speeds, modulation features of at least this skill are physical evidence. Supplementary
#: features replace them only if they add `_MIN_SKILL_GAIN`.
_MIN_PHYSICAL_SKILL, _MIN_SKILL_GAIN = 0.5, 0.05
#: A process is not steady if its band levels vary by more than this between windows.
_MAX_STEADY_VARIATION_DB = 1.5
#: With geometry and fewer groups than this, only linear models are evaluated.
_MIN_GROUPS_FOR_FLEXIBLE_MODELS = 50
#: Large training sets use only as many inner folds as it takes to test `_TARGET_TEST_ROWS` rows,
#: counting at most `_MAX_ROWS_PER_GROUP` of each group.
_TARGET_TEST_ROWS, _MAX_ROWS_PER_GROUP = 1500, 15
#: Approximate limit on the total number of training rows of those folds.
_MAX_TRAINING_ROWS = 15_000


def select_model(
    table: FeatureTable, folds: Folds, *, seed: int, deadline: float | None
) -> TuningResult:
    """Select feature families of `table`, and an ensemble of models that use them."""
    folds = _subsample_folds(folds, table.labels, seed)
    search = _Search(CandidateFactory(table, folds, seed, deadline))
    families = _list_usable_families(table, folds)
    select = partial(select_families, families)
    supplementary = select(lambda step: step.is_supplementary)
    primary = tuple(family for family in families if family not in supplementary)
    if has_history(table):
        members = search.wide_factory.make_log_members(families)
        search.best = search.run_trial(_FeatureSet(families, 2), members)
    elif supplementary and not select(lambda step: step.requires_speed):
        search.select_without_speed(primary, families)
    else:
        search.select_feature_set(_list_feature_sets(table, primary, folds.split == "unit"))
        search.add_flexible_models()
        if supplementary and search.should_evaluate(candidate := _FeatureSet(families, 2)):
            search.challenge(candidate, search.list_wide_members(families))

    selected, ensemble = search.best
    used_families = {family for member in ensemble.members for family in member.families}
    chosen_families = [family for family in selected.families if family in used_families]
    details = {
        "families": chosen_families,
        "models": _get_weight_fractions(ensemble),
        "candidates": [
            {
                "families": list(feature_set.families),
                "models": _get_weight_fractions(result),
                "loss": search.selector.compute_loss(result),
                "chosen": result is ensemble,
            }
            for feature_set, result in search.trials
        ],
    }
    columns = find_family_columns(table, chosen_families)
    return TuningResult(ensemble.fit, columns, details, ensemble.compute_out_of_fold_scores())


class _Search:
    """The trials on one training set, and the best so far."""

    best: _Trial

    def __init__(self, factory: CandidateFactory) -> None:
        self.factory, self.wide_factory = factory, WideFactory(factory)
        self.selector = EnsembleSelector.from_folds(factory.table, factory.folds)
        self.make_lda = cache(factory.make_lda)
        self.trials: list[_Trial] = []

    def run_trial(self, candidate: _FeatureSet, members: Sequence[EnsembleMember]) -> _Trial:
        """Fit an ensemble of `members`, or of LDAs if the deadline has left none."""
        ensemble = self.selector.fit_ensemble(members or self.list_ldas(candidate))
        self.trials.append(_Trial(candidate, ensemble))
        return self.trials[-1]

    def list_ldas(self, candidate: _FeatureSet) -> list[EnsembleMember]:
        subsets = dict.fromkeys([candidate.families, *((name,) for name in candidate.families)])
        return list(map(self.make_lda, subsets))

    def list_wide_members(self, families: Sequence[str]) -> list[EnsembleMember]:
        return [
            *self.best.ensemble.members,
            *self.wide_factory.make_recording_members(families),
            *self.wide_factory.make_window_members(families),
        ]

    def get_required_gain(self, candidate: _FeatureSet) -> _RequiredGain:
        selected, ensemble = self.best
        if candidate.invariance_rank <= selected.invariance_rank:
            return _SAME_RANK_GAIN
        if selected.invariance_rank or ensemble.skill < _MIN_GEOMETRY_SKILL:
            return _HIGHER_RANK_GAIN
        unit_count = self.selector.n_groups if self.factory.folds.split == "unit" else 0
        penalty = _GEOMETRY_PENALTY / max(unit_count, _MIN_UNIT_COUNT)
        return _HIGHER_RANK_GAIN._replace(margin=_HIGHER_RANK_GAIN.margin + penalty)

    def should_evaluate(self, candidate: _FeatureSet) -> bool:
        """Return whether there is time left, and enough loss for `candidate` to reduce."""
        if self.factory.deadline and time.monotonic() > self.factory.deadline:
            return False
        loss = self.selector.compute_loss(self.best.ensemble)
        return loss > self.get_required_gain(candidate).margin

    def challenge(self, candidate: _FeatureSet, members: Sequence[EnsembleMember]) -> None:
        """Make the ensemble of `members` the best if it is significantly better."""
        trial, gain = self.run_trial(candidate, members), self.get_required_gain(candidate)
        if self.selector.is_significantly_better(trial.ensemble, self.best.ensemble, *gain):
            self.best = trial

    def select_feature_set(self, feature_sets: Sequence[_FeatureSet]) -> None:
        """Run forward selection with LDAs."""
        self.best = self.run_trial(feature_sets[0], self.list_ldas(feature_sets[0]))
        for candidate in feature_sets[1:]:
            if self.should_evaluate(candidate):
                self.challenge(candidate, self.list_ldas(candidate))

    def add_flexible_models(self) -> None:
        """Add trees and SVMs: always for a table, and otherwise if significantly better."""

        def list_members(candidate: _FeatureSet) -> list[EnsembleMember]:
            flexible_models = self.factory.iter_flexible_models(candidate.families)
            return [*self.list_ldas(candidate), *flexible_models]

        table, n_groups = self.factory.table, self.selector.n_groups
        if table.tabular and n_groups:
            self.best = self.run_trial(self.best.feature_set, list_members(self.best.feature_set))
        elif not _has_geometry(table) or n_groups >= _MIN_GROUPS_FOR_FLEXIBLE_MODELS:
            best, _ = min(self.trials, key=lambda trial: self.selector.compute_loss(trial.ensemble))
            # Flexible models do not generalise to other machines, whatever their features.
            candidate = best._replace(invariance_rank=max(best.invariance_rank, 1))
            if self.should_evaluate(candidate):
                self.challenge(candidate, list_members(candidate))

    def select_without_speed(self, primary: tuple[str, ...], families: tuple[str, ...]) -> None:
        """Select between the `primary` families and all `families`, which have no shaft speed."""
        table, wide = self.factory.table, self.wide_factory
        select, all_set = partial(select_families, families), _FeatureSet(families, 2)
        modulation, pooled = (
            select(lambda step: step.is_fallback),
            select(lambda step: step.is_pooled),
        )
        has_cycles = bool(select(lambda step: step.is_for_cycles))
        # A window shows one phase of an unsteady process, so models of windows transfer badly.
        is_unsteady = bool(pooled) and measure_level_variation(table) > _MAX_STEADY_VARIATION_DB
        min_skill, members = -np.inf, []
        if first_families := modulation if has_cycles or is_unsteady else primary:
            by_unit = self.factory.folds.split == "unit"
            self.select_feature_set(_list_feature_sets(table, first_families, by_unit))
            selected, incumbent = self.best
            if selected.families == modulation and incumbent.skill >= _MIN_PHYSICAL_SKILL:
                min_skill = incumbent.skill + _MIN_SKILL_GAIN
            if min_skill > 1 or incumbent.skill > 1 - 1e-9:
                return
            members = list(incumbent.members)
        recording_members = wide.make_recording_members(families)

        def list_all_members() -> list[EnsembleMember]:
            return [*members, *recording_members, *wide.make_window_members(families)]

        if is_unsteady:
            trial = self.run_trial(_FeatureSet(pooled, 1), recording_members)
        else:
            trial = self.run_trial(all_set, list_all_members())
        if trial.ensemble.skill >= min_skill:
            self.best = trial
        if is_unsteady and self.should_evaluate(all_set):
            self.challenge(all_set, list_all_members())


def _has_geometry(table: FeatureTable) -> bool:
    return bool(select_families(table.families, lambda step: step.requires_geometry))


def _list_usable_families(table: FeatureTable, folds: Folds) -> tuple[str, ...]:
    """Return the families, without supplementary ones that have no value or would leak."""
    families = tuple(dict.fromkeys(table.families))
    excluded = [
        family
        for family in select_families(families, lambda step: step.is_multichannel)
        if np.isnan(table.values[:, find_family_columns(table, (family,))]).all()
    ]
    if folds.split == "time":  # Pooled columns are equal in all blocks of a recording.
        excluded += select_families(families, lambda step: step.is_pooled)
    return tuple(family for family in families if family not in excluded) or families


def _list_feature_sets(
    table: FeatureTable, all_families: tuple[str, ...], by_unit: bool
) -> list[_FeatureSet]:
    """Return the distinct, non-empty feature sets to evaluate, the most invariant first."""
    select = partial(select_families, all_families)
    machine_invariant = select(lambda step: step.is_machine_invariant)
    order_domain = select(lambda step: step.is_machine_invariant or step.requires_speed)
    if _has_geometry(table):
        bearing = select(lambda step: step.measures_bearing_faults)
        # Fault orders can separate bearing defects from each other and from one further class.
        is_sufficient = bearing and np.count_nonzero(~find_bearing_defect_classes(table)) < 2
        candidates = [
            _FeatureSet(bearing if is_sufficient else machine_invariant, 0),
            _FeatureSet(machine_invariant, 1),
            _FeatureSet(order_domain, 1),
        ]
    else:
        # Resonances are independent of speed, but differ between machines.
        resonances = select(lambda step: step.measures_resonances)
        has_order_spectrum = order_domain != machine_invariant
        periodic = order_domain if has_order_spectrum else select(lambda step: step.is_fallback)
        candidates = [_FeatureSet(periodic, 1), _FeatureSet(resonances, 1)]
        if not by_unit:
            candidates.reverse()
    gain_dependent = select(lambda step: not step.is_gain_invariant)
    gain_invariant = tuple(family for family in all_families if family not in gain_dependent)
    candidates += [_FeatureSet(gain_invariant, 1), _FeatureSet(all_families, 2)]
    distinct: dict[tuple[str, ...], _FeatureSet] = {}
    for candidate in candidates:
        distinct.setdefault(candidate.families, candidate)
    return [candidate for candidate in distinct.values() if candidate.families]


def _subsample_folds(folds: Folds, labels: Indices, seed: int) -> Folds:
    """Limit the number of folds and their training rows, for a large training set."""

    def subsample_rows(rows: Indices) -> Indices:
        fraction = _MAX_TRAINING_ROWS / len(pairs) / len(rows)
        is_kept = np.random.default_rng(seed).random(len(rows)) < fraction
        # A class-balanced sample is always included, so that rare classes remain.
        is_kept[sample_balanced_rows(labels[rows], _MAX_TRAINING_ROWS // 50)] = True
        return rows[is_kept]

    group_sizes = (np.unique(folds.groups[test], return_counts=True)[1] for _, test in folds.pairs)
    test_counts = np.cumsum([np.minimum(sizes, _MAX_ROWS_PER_GROUP).sum() for sizes in group_sizes])
    pairs = folds.pairs[: np.searchsorted(test_counts, _TARGET_TEST_ROWS) + 1]
    return replace(folds, pairs=[(subsample_rows(train), test) for train, test in pairs])


def _get_weight_fractions(ensemble: Ensemble) -> dict[str, float]:
    fractions = (ensemble.weights / ensemble.weights.sum()).round(3).tolist()
    return dict(zip((member.name for member in ensemble.members), fractions, strict=True))
