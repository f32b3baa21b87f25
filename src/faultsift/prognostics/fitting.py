"""Fitting the regressors to histories, of which some may be right-censored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import AffineScaler, FeatureUnion, Fitted, Pipeline
from faultsift.models.fitted.linear import Linear, ReLU
from faultsift.models.trees import pack_forest
from faultsift.parallel import parallel_map
from faultsift.prognostics.histories import History
from faultsift.prognostics.normalization import IndicatorNormalizer
from faultsift.prognostics.regressors import (
    AgeRegressor,
    HealthProjection,
    LifeFractionRegressor,
    compute_trend_features,
)
from faultsift.prognostics.smoothing import compute_history_features, split_history_features

_COMPONENT_COUNT = 3
#: The ridge penalty of the health index, for each row.
_HEALTH_INDEX_PENALTY = 0.02
_HIDDEN_LAYER_SIZES = (32, 32)
#: The L2 penalty. Below `_LARGE_FLEET_SIZE` units it grows in inverse proportion to their count.
_NETWORK_PENALTY, _LARGE_FLEET_SIZE = 0.1, 30
#: The standard deviation of the log of the random time stretch, times the unit count.
_TIME_STRETCH = 1.0
#: Each epoch draws up to `_MAX_EPOCH_ROWS` new rows, so the fit time is bounded for any fleet.
_EPOCH_COUNT, _MAX_EPOCH_ROWS = 36, 6000
#: The weights of this many last epochs are averaged, which removes most of the optimiser's noise.
_AVERAGED_EPOCH_COUNT = 12
#: The ridge penalty of the life fraction model, for each row and each of its features.
_LIFE_FRACTION_PENALTY = 0.0015
_TREE_COUNT, _MAX_FOREST_ROWS = 50, 3000


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The rows of several histories, one history after another."""

    features: Floats
    #: The index of each row's unit in `lives` and `has_failed`.
    units: Indices
    #: For a unit that has not failed, a lower bound of its life.
    lives: Floats
    has_failed: np.ndarray
    typical_life: float
    horizon: float

    @classmethod
    def from_histories(
        cls,
        histories: Sequence[History],
        normalizer: IndicatorNormalizer,
        typical_life: float,
        horizon: float,
    ) -> Self:
        """Return the features of every row of `histories`."""
        features = [
            compute_history_features(history.ages, normalizer.apply(history.values), typical_life)
            for history in histories
        ]
        return cls(
            np.vstack(features),
            np.repeat(np.arange(len(histories)), [len(history.ages) for history in histories]),
            np.array([history.duration for history in histories]),
            np.array([history.has_failed for history in histories]),
            typical_life,
            horizon,
        )

    @property
    def targets(self) -> Floats:
        """Each row's RUL, capped at `horizon`."""
        return np.minimum(self.lives[self.units] - self.features[:, 0], self.horizon)


def fit_regressor(method: str, rows: TrainingRows, n_networks: int, seed: int) -> Fitted:
    """Fit the regressor of `method`, one of `METHODS`.

    A model of the failed units first imputes the remaining life of each censored unit from its
    last row. The Kaplan-Meier estimate of ``age`` needs no imputation.
    """
    fit = METHODS[method]
    if method != "age" and not rows.has_failed.all():
        is_failed_row = rows.has_failed[rows.units]
        failed = replace(
            rows, features=rows.features[is_failed_row], units=rows.units[is_failed_row]
        )
        last_rows = rows.features[np.bincount(rows.units).cumsum() - 1]
        imputed = fit(failed, 1, seed).apply(last_rows)[:, 0].clip(0)
        rows = replace(rows, lives=np.where(rows.has_failed, rows.lives, rows.lives + imputed))
    return fit(rows, n_networks, seed)


def estimate_life_distribution(lives: Floats, has_failed: np.ndarray) -> tuple[Floats, Floats]:
    """Return sorted `lives` and their Kaplan-Meier probabilities. The longest takes the rest."""
    order = np.lexsort([~has_failed, lives])
    survival = np.cumprod(1 - has_failed[order] / np.arange(len(lives), 0, -1))
    return lives[order], -np.diff(survival[:-1], prepend=1.0, append=0.0)


def _fit_age(rows: TrainingRows, n_networks: int, seed: int) -> Fitted:
    lives, probabilities = estimate_life_distribution(rows.lives, rows.has_failed)
    horizon = min(rows.horizon, lives[-1])
    return AgeRegressor(lives=lives, probabilities=probabilities, horizon=horizon)


def _fit_life_fraction(rows: TrainingRows, n_networks: int, seed: int) -> Fitted:
    """Fit the mean of a ridge regression and extra trees, with equal weight for each unit."""
    from sklearn.ensemble import ExtraTreesRegressor

    inputs = compute_trend_features(rows.features)
    fractions = rows.features[:, 0] / np.maximum(rows.lives[rows.units], 1e-300)
    weights = 1 / np.bincount(rows.units)[rows.units]
    ridge = _fit_ridge(inputs, fractions, _LIFE_FRACTION_PENALTY * inputs.shape[1], weights)
    sample = slice(None, None, len(inputs) // _MAX_FOREST_ROWS + 1)
    forest = ExtraTreesRegressor(
        _TREE_COUNT, min_samples_leaf=5, max_features=0.2, max_leaf_nodes=100, random_state=seed
    ).fit(inputs[sample], fractions[sample], weights[sample])
    parts = FeatureUnion(parts=(ridge, pack_forest(forest.estimators_)))
    model = Pipeline(links=(parts, Linear(weights=np.full((2, 1), 0.5), bias=np.zeros(1))))
    return LifeFractionRegressor(model=model, typical_life=rows.typical_life)


def _fit_network(rows: TrainingRows, n_networks: int, seed: int) -> Fitted:
    """Fit an ensemble of multilayer perceptrons to the outputs of a `HealthProjection`."""
    _, baseline, fast, _, _ = split_history_features(rows.features)
    changes, targets = fast - baseline, rows.targets
    health_index = _fit_ridge(changes, targets, _HEALTH_INDEX_PENALTY).weights
    components = np.linalg.eigh(changes.T @ changes)[1][:, ::-1][:, :_COMPONENT_COUNT]
    projection = HealthProjection(directions=np.hstack([health_index, components]))
    inputs = projection.apply(rows.features)
    means, scales = inputs.mean(axis=0), inputs.std(axis=0)
    scaler = AffineScaler(fill=means, centre=means, gain=1 / np.where(scales > 0, scales, np.inf))
    target_mean, target_scale = targets.mean(), targets.std() or 1.0
    n_units, remaining = len(np.unique(rows.units)), rows.lives[rows.units] - rows.features[:, 0]
    n_rows = min(len(inputs), _MAX_EPOCH_ROWS)

    def iter_epochs(rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        for _ in range(_EPOCH_COUNT):
            sample = rng.choice(len(inputs), n_rows, replace=False)
            # Stretching time at random keeps a small fleet from being memorised by its ages.
            stretches = rng.lognormal(0, _TIME_STRETCH / n_units, n_rows)
            epoch_inputs = inputs[sample]
            epoch_inputs[:, 0] *= stretches
            epoch_targets = np.minimum(remaining[sample] * stretches, rows.horizon)
            yield scaler.apply(epoch_inputs), (epoch_targets - target_mean) / target_scale

    def fit_member(index: int) -> Fitted:
        rng = np.random.default_rng([seed, index])
        penalty = _NETWORK_PENALTY * max(1, _LARGE_FLEET_SIZE / n_units)
        return _fit_perceptron(iter_epochs(rng), n_rows, penalty, int(rng.integers(2**31)))

    networks = parallel_map(fit_member, range(n_networks))
    average = Linear(
        weights=np.full((n_networks, 1), target_scale / n_networks), bias=np.array([target_mean])
    )
    return Pipeline(links=(projection, scaler, FeatureUnion(parts=tuple(networks)), average))


def _fit_ridge(
    inputs: Floats, targets: Floats, penalty_per_row: float, weights: Floats | None = None
) -> Linear:
    from sklearn.linear_model import Ridge

    total_weight = len(inputs) if weights is None else weights.sum()
    model = Ridge(penalty_per_row * total_weight).fit(inputs, targets, sample_weight=weights)
    return Linear(weights=model.coef_[:, None], bias=np.array([model.intercept_]))


def _fit_perceptron(
    epochs: Iterator[tuple[Floats, Floats]], n_rows: int, penalty: float, seed: int
) -> Fitted:
    """Fit to `epochs`, each of which has inputs and targets for `n_rows` shuffled rows."""
    from sklearn.neural_network import MLPRegressor

    model = MLPRegressor(
        hidden_layer_sizes=_HIDDEN_LAYER_SIZES,
        alpha=penalty,
        batch_size=int(np.clip(n_rows // 8, 1, 128)),
        learning_rate_init=0.005,
        shuffle=False,
        random_state=seed,
    )
    snapshots = []
    for epoch, (inputs, targets) in enumerate(epochs):
        model.partial_fit(inputs, targets)
        if len(model.loss_curve_) <= epoch:  # scikit-learn catches an interrupt and returns.
            raise KeyboardInterrupt
        snapshots.append([array.copy() for array in (*model.coefs_, *model.intercepts_)])
    averages = [
        np.mean(arrays, axis=0) for arrays in zip(*snapshots[-_AVERAGED_EPOCH_COUNT:], strict=True)
    ]
    n_layers, layers = len(model.coefs_), list[Fitted]()
    for weights, bias in zip(averages[:n_layers], averages[n_layers:], strict=True):
        layers += [Linear(weights=weights, bias=bias), ReLU()]
    return Pipeline(links=tuple(layers[:-1]))


#: Simplest first.
METHODS: dict[str, Callable[[TrainingRows, int, int], Fitted]] = {
    "age": _fit_age,
    "life-fraction": _fit_life_fraction,
    "network": _fit_network,
}
