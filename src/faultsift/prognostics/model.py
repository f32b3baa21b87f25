"""The trained RUL model, and its predictions."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from faultsift.data import Floats
from faultsift.errors import InputError
from faultsift.models.fitted.base import Fitted, FloatArray
from faultsift.prognostics.histories import (
    DataKind,
    History,
    HistorySet,
    TimeUnit,
    strip_single_channel,
)
from faultsift.prognostics.intervals import IntervalCalibrator
from faultsift.prognostics.normalization import IndicatorNormalizer
from faultsift.prognostics.results import RulEstimate, RulEvaluation
from faultsift.prognostics.smoothing import (
    clip_history_features,
    compute_history_features,
    split_history_features,
)
from faultsift.settings import Settings
from faultsift.text import format_list

#: An indicator without a valid value in this many last rows makes an estimate uncertain.
_RECENT_ROW_COUNT = 3
#: A feature is out of distribution beyond its training range by this fraction of that range.
_RANGE_TOLERANCE = 0.5
#: A history whose first time is below this fraction of the typical life starts with a new unit.
MAX_START_FRACTION = 0.1
#: With up to this many failed units, a validation is too small to support the status ``ok``.
MAX_SMALL_FLEET = 8


class RulPredictor(Fitted):
    """Maps one history's rows (the age, then the raw columns) to RUL, lower and upper bound."""

    kind = "rul-predictor"
    shapes: ClassVar = {"feature_minima": "features", "feature_maxima": "features"}
    normalizer: IndicatorNormalizer
    typical_life: float = Field(gt=0)
    #: The training range of `compute_history_features`. The first feature is the age.
    feature_minima: FloatArray
    feature_maxima: FloatArray
    regressor: Fitted
    calibrator: IntervalCalibrator

    def apply(self, values: Floats) -> Floats:
        indicators = self.normalizer.apply(values[:, 1:])
        return self.predict(compute_history_features(values[:, 0], indicators, self.typical_life))

    def predict(self, features: Floats) -> Floats:
        """Return RUL, lower and upper bound for each row of `compute_history_features`."""
        clipped = clip_history_features(features, self.feature_minima, self.feature_maxima)
        return self.calibrator.apply(self.regressor.apply(clipped))


class RulModel(Settings):
    """Everything between a unit's history and its remaining useful life."""

    #: ``network``, ``life-fraction``, or ``age``, which uses no sensor.
    method: str
    data_kind: DataKind
    #: The columns that the model reads, and those of them that define the operating regime.
    columns: tuple[str, ...]
    regime_columns: tuple[str, ...]
    unit_column: str
    time_column: str
    #: ``"hours"`` if the training times were dates; ``None`` if they were numbers.
    time_unit: TimeUnit
    #: Whether all training histories started near time 0, so that a time is an age.
    is_time_age: bool
    #: For recordings, the physical units and sampling rates of the training data.
    acquisitions: tuple[str, ...]
    evaluation: RulEvaluation
    warnings: tuple[str, ...]
    seed: int
    version: str
    predictor: RulPredictor = Field(repr=False, exclude=True)

    @property
    def horizon(self) -> float | None:
        """The largest RUL that the model reports, which means "at least"."""
        return self.predictor.calibrator.horizon

    @property
    def regime_count(self) -> int:
        """The number of operating regimes in the training data."""
        return len(self.predictor.normalizer.means)

    def to_dict(self) -> dict[str, Any]:
        """Return the description and the evaluation as plain JSON values."""
        derived = {"horizon": self.horizon, "n_regimes": self.regime_count}
        return self.model_dump(mode="json") | derived

    def predict_histories(self, data: HistorySet) -> list[RulEstimate]:
        """Return an estimate for each history of `data`, whose columns are `columns`."""
        self._check_time_unit(data.time_unit)
        return [self._predict(history, self.is_time_age) for history in data.histories]

    def predict_history(
        self, times: ArrayLike, indicators: Mapping[str, ArrayLike], *, unit: str = ""
    ) -> RulEstimate:
        """Return the estimate at the last of `times`, for a unit that was new at the first.

        `times` are numbers or ``datetime64`` values, in any order. `indicators` has a value for
        each time under each name in `columns`, or under each key of `Analysis.get_indicators` for
        a model of recordings. An absent name counts as missing values.
        """
        times = np.asarray(times)
        is_dated = times.dtype.kind == "M"
        self._check_time_unit("hours" if is_dated else None)
        if self.data_kind == "recordings":
            indicators = strip_single_channel(indicators)
        missing = np.full(times.shape, np.nan)
        columns = [np.asarray(indicators.get(name, missing), float) for name in self.columns]
        if times.ndim != 1 or not times.size or any(c.shape != times.shape for c in columns):
            raise InputError("times and each of indicators must be 1-D, with one non-zero length.")
        order = times.argsort(kind="stable")
        times = times[order]
        ages = (times - times[0]) / (np.timedelta64(1, "h") if is_dated else 1.0)
        if not np.isfinite(ages).all():
            raise InputError("times must be finite. Remove the measurements without a time.")
        first, last = times[[0, -1]].astype(str if is_dated else float).tolist()
        history = History(unit, ages, np.column_stack(columns)[order], first, last)
        return self._predict(history, is_time_age=False)

    def _check_time_unit(self, time_unit: TimeUnit) -> None:
        if time_unit != self.time_unit:
            expected, actual = ("dates", "numbers") if self.time_unit else ("numbers", "dates")
            raise InputError(
                f"The model was trained with {expected} as times, but these times are {actual}. "
                f"Give the times as {expected}, or train with {actual}."
            )

    def _predict(self, history: History, is_time_age: bool) -> RulEstimate:
        predictor = self.predictor
        indicators = predictor.normalizer.apply(history.values)
        features = compute_history_features(history.ages, indicators, predictor.typical_life)[-1:]
        rul, lower, upper = predictor.predict(features)[0].tolist()
        reasons = self._check_domain(indicators, features) if self.method != "age" else []
        longest_life = float(predictor.feature_maxima[0])
        if history.duration > longest_life:
            reasons.append(f"The unit is older than every training unit ({longest_life:g}).")
        if is_time_age and float(history.first_time) > MAX_START_FRACTION * predictor.typical_life:
            reasons.append(
                f"The history starts at time {history.first_time:g}, but the model needs it from "
                "when the unit was new."
            )
        if reasons:  # The calibration does not apply, so the interval spans every training value.
            lower, upper = 0.0, max(upper, self.horizon or longest_life)
        if not self.evaluation.beats_baseline:
            reasons.append("In validation, the model was not significantly better than age alone.")
        elif self.evaluation.n_failed_units <= MAX_SMALL_FLEET:
            reasons.append(f"The model has seen only {self.evaluation.n_failed_units} failures.")
        return RulEstimate(
            unit=history.unit,
            time=history.last_time,
            rul=rul,
            lower=lower,
            upper=upper,
            status="uncertain" if reasons else "ok",
            reason=" ".join(reasons),
            time_unit=self.time_unit,
            horizon=self.horizon,
        )

    def _check_domain(self, indicators: Floats, features: Floats) -> list[str]:
        """Return a reason for each way in which the last row is unlike the training data."""
        predictor, reasons = self.predictor, []
        names = np.array(self.columns)[predictor.normalizer.output_columns]
        is_missing = np.isnan(indicators[-_RECENT_ROW_COUNT:]).all(axis=0)
        if is_missing.all() and self.regime_columns:
            reasons.append(
                f"The last values of {format_list(self.regime_columns)} match no operating regime "
                "of the training data, or all sensor values are missing."
            )
        elif is_missing.any():
            reasons.append(
                f"The last values of column {format_list(names[is_missing])} are missing or far "
                "outside the training range."
            )
        low, high = predictor.feature_minima, predictor.feature_maxima
        is_outside = np.maximum(low - features, features - high) > _RANGE_TOLERANCE * (high - low)
        is_outside = np.any(split_history_features(is_outside)[1:], axis=(0, 1)) & ~is_missing
        if is_outside.any():
            reasons.append(
                f"Column {format_list(names[is_outside])} is outside the training range."
            )
        return reasons
