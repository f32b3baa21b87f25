"""A fitted anomaly detector: scores the deviation of each row from the healthy training data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import Fitted, FloatArray, IntArray

#: The statistic that caused a score: see `Monitor`. "relation" is a regression residual.
Cause = Literal["value", "level", "step", "activity", "relation"]

#: Spans of the moving averages, in rows. A long-span deviation must persist in the short span.
LONG_SPAN, SHORT_SPAN = 32, 8
#: Number of rows between two updates of a drifting level.
STRIDE = 8
#: Number of rows that each statistic of a log averages: see `Monitor`.
STATISTIC_SPANS = (1, SHORT_SPAN, LONG_SPAN, 1, LONG_SPAN)
_CAUSES: tuple[Cause, ...] = ("value", "level", "level", "step", "activity")
#: Standardised values are clipped here, which keeps their cumulative sums finite and accurate.
_MAX_Z_SCORE = 1e6
#: No column counts for more than this many standard deviations in the choice of a row's regime.
_MAX_REGIME_Z_SCORE = 6.0


@dataclass(frozen=True, eq=False)
class StreamState:
    """All that the scores of a log's next rows depend on."""

    #: The last `LONG_SPAN` rows of each channel, before and after drift removal. NaN if absent.
    channels: Floats
    detrended: Floats
    #: The level and the half-width of the band of each channel: see `DriftCompensator`.
    level: Floats
    band: Floats
    #: The number of rows since the last update of `level`; less than `STRIDE`.
    phase: int


@dataclass(frozen=True, eq=False)
class RowScores:
    """The score of each row, with the input column and the statistic that determine it."""

    scores: Floats
    columns: Indices
    causes: list[Cause]
    #: ``None`` unless the rows are a log.
    state: StreamState | None


class RegimeScaler(Fitted):
    """Standardises each row with the centre and scale of its most likely operating regime."""

    kind = "monitor-regimes"
    shapes: ClassVar = {"centres": "regimes inputs", "scales": "regimes inputs"}
    centres: FloatArray
    scales: FloatArray

    def check_fields(self) -> None:
        if not (self.scales.size and (self.scales > 0).all()):
            raise ValueError("scales must be above zero")

    def find_regimes(self, values: Floats) -> Indices:
        """Return the index of each row's regime. One faulty column does not change it."""
        costs = []
        for centre, scale in zip(self.centres, self.scales, strict=True):
            with np.errstate(over="ignore"):
                z_scores = np.minimum(np.abs(values - centre) / scale, _MAX_REGIME_Z_SCORE)
            costs.append(np.nansum(z_scores**2 + 2 * np.log(scale), axis=1))
        return np.argmin(costs, axis=0)

    def apply(self, values: Floats) -> Floats:
        regimes = self.find_regimes(values)
        with np.errstate(over="ignore"):
            return (values - self.centres[regimes]) / self.scales[regimes]


class MonitorChannels(Fitted):
    """The standardised columns, followed by the residuals of regressing some on the others."""

    kind = "monitor-channels"
    shapes: ClassVar = {
        "centre": "inputs",
        "scale": "inputs",
        "weights": "inputs relations",
        "explained": "relations",
    }
    centre: FloatArray
    #: Zero for a column that is ignored.
    scale: FloatArray
    weights: FloatArray
    #: The target column of each regression.
    explained: IntArray

    def check_fields(self) -> None:
        if ((self.explained < 0) | (self.explained >= len(self.centre))).any():
            raise ValueError("explained contains a column index that is out of range")

    def apply(self, values: Floats) -> Floats:
        """Return the channels. NaN propagates to the residuals that depend strongly on it."""
        with np.errstate(over="ignore"):
            standardized = (values - self.centre) / np.where(self.scale > 0, self.scale, np.nan)
        standardized = np.clip(standardized, -_MAX_Z_SCORE, _MAX_Z_SCORE)
        is_missing = np.isnan(standardized)
        residuals = np.where(is_missing, 0.0, standardized) @ self.weights
        residuals[is_missing @ self.weights**2 > 0.1] = np.nan
        return np.hstack([standardized, residuals])

    def get_source_columns(self) -> Indices:
        """Return the index of the input column that each channel is attributed to."""
        return np.concatenate([np.arange(len(self.centre)), self.explained])


class DriftCompensator(Fitted):
    """Removes healthy drift from the channels of a log, and preserves jumps.

    Every `STRIDE` rows, each channel's level moves towards its recent mean, unless the difference
    is a jump. After a jump the level is held, and a dead band around it widens at the healthy
    drift rate. The jump is thus reported until the channel returns or the band includes it.
    Neither the level nor the band goes beyond `bound`, so unlimited drift is reported too.
    """

    kind = "monitor-drift"
    shapes: ClassVar = dict.fromkeys(("free", "reach", "jump", "slew", "pace"), "channels")
    #: 1 for a random-walk channel, of which only changes are informative; else 0.
    free: IntArray
    #: Initial half-width of the band: the allowed offset of a new stream from the training mean.
    reach: FloatArray
    #: Maximum distance of the recent mean from the band at which the level still tracks it.
    jump: FloatArray
    #: Maximum change of the level in one stride.
    slew: FloatArray
    #: Growth of the band in one stride.
    pace: FloatArray
    #: Maximum distance of the band from the training mean. ``None`` in a format 1 file.
    bound: FloatArray | None = None

    def check_fields(self) -> None:
        if self.bound is not None and self.bound.shape != self.free.shape:
            raise ValueError("bound must have one value for each channel")

    def make_initial_state(self) -> StreamState:
        """Return the state before the first row of a log."""
        history = np.full((LONG_SPAN, len(self.free)), np.nan)
        return StreamState(history, history, np.zeros(len(self.free)), self.reach, 0)

    def remove_drift(self, channels: Floats, state: StreamState) -> tuple[Floats, StreamState]:
        """Return how far `channels`, which follow `state`, are outside the band; and the new state.

        The first result starts with the `LONG_SPAN` rows of ``state.detrended``.
        """
        history = np.vstack([state.channels, channels])
        block_ends = slice(LONG_SPAN + STRIDE - 1 - state.phase, None, STRIDE)
        short_means, long_means = (
            compute_trailing_mean(history, span, 1)[block_ends] for span in (STRIDE, LONG_SPAN)
        )
        means = np.where(self.free, short_means, long_means)
        bound = np.inf if self.bound is None else self.bound
        levels, bands = np.empty((2, len(means) + 1, channels.shape[1]))
        levels[0], bands[0] = state.level, state.band
        for block, mean in enumerate(means):
            level, band = levels[block], bands[block]
            is_tracked = np.abs(mean - level) <= band + self.jump
            max_change = band + self.slew
            tracked_level = mean.clip(level - max_change, level + max_change).clip(-bound, bound)
            levels[block + 1] = np.where(is_tracked, tracked_level, level)
            bands[block + 1] = np.where(is_tracked, band / 2, band + self.pace)
        block_of_row = (state.phase + np.arange(len(channels))) // STRIDE
        lower, upper = np.maximum(levels - bands, -bound), np.minimum(levels + bands, bound)
        offsets = channels - channels.clip(lower[block_of_row], upper[block_of_row])
        detrended = np.vstack([state.detrended, offsets])
        phase = (state.phase + len(channels)) % STRIDE
        return detrended, StreamState(
            history[-LONG_SPAN:], detrended[-LONG_SPAN:], levels[-1], bands[-1], phase
        )


class Monitor(Fitted):
    """Scores the rows of one stream, in time order. A score above 1 is an alarm.

    Each channel has one statistic, its value. In a log (a time series) it has five: the value,
    its short and long moving averages, its first difference, and the moving average of absolute
    differences. The score is the largest ratio of a statistic to its threshold, and is causal.
    """

    kind = "monitor"
    shapes: ClassVar = {"knees": "inputs", "activity": "channels", "limits": "views channels"}
    #: See `compress_range`.
    knees: FloatArray
    channels: MonitorChannels
    #: None unless the training data was a log.
    drift: DriftCompensator | None
    #: Each channel's mean absolute change from row to row while healthy.
    activity: FloatArray
    #: The alarm threshold of each statistic and channel.
    limits: FloatArray
    #: The fraction of healthy rows that the thresholds were calibrated to flag.
    false_alarm_rate: float = Field(gt=0, lt=1)
    #: Applied after `knees` and before `channels`. ``None`` if the data has one regime.
    regimes: RegimeScaler | None = None

    def check_fields(self) -> None:
        n_channels = len(self.channels.get_source_columns())
        if self.limits.shape != (len(STATISTIC_SPANS) if self.drift else 1, n_channels):
            raise ValueError("limits must have one value for each statistic and channel")
        if len(self.knees) != len(self.channels.centre):
            raise ValueError("knees must have one value for each input column")
        if not (self.limits > 0).all():
            raise ValueError("limits must be above zero")
        if self.drift and len(self.drift.free) != n_channels:
            raise ValueError("drift must have one value for each channel")
        if self.regimes and self.regimes.centres.shape[1] != len(self.knees):
            raise ValueError("regimes must have one value for each input column")

    def apply(self, values: Floats) -> Floats:
        """Return the scores, of shape (n_rows, 1)."""
        return self.score_rows(values).scores[:, None]

    def score_rows(self, values: Floats, state: StreamState | None = None) -> RowScores:
        """Score the rows of a stream that follow `state` or, by default, start the stream."""
        statistics, state = self.compute_statistics(values, state)
        ratios = np.zeros((len(values), self.limits.shape[1]))
        statistic_indices = np.zeros(ratios.shape, np.uint8)
        for index, statistic in enumerate(statistics):
            statistic /= self.limits[index]
            statistic_indices[statistic > ratios] = index
            np.fmax(ratios, statistic, out=ratios)
        channels = ratios.argmax(axis=1)
        source_columns = self.channels.get_source_columns()[channels]
        # The cause is "relation" only if the column's own statistics are below their thresholds.
        source_cells = np.arange(len(values)), source_columns
        is_relation_broken = (channels != source_columns) & (ratios[source_cells] <= 1)
        causes: list[Cause] = [
            "relation" if is_broken else _CAUSES[statistic_index]
            for is_broken, statistic_index in zip(
                is_relation_broken.tolist(), statistic_indices[source_cells].tolist(), strict=True
            )
        ]
        return RowScores(ratios.max(axis=1), source_columns, causes, state)

    def compute_statistics(
        self, values: Floats, state: StreamState | None = None
    ) -> tuple[Iterator[Floats], StreamState | None]:
        """Return each statistic's absolute deviation, (n_rows, n_channels), and the new state.

        An undefined statistic is NaN.
        """
        values = compress_range(values, self.knees)
        channels = self.channels.apply(self.regimes.apply(values) if self.regimes else values)
        if self.drift is None:
            return iter([np.abs(channels)]), None
        state = state or self.drift.make_initial_state()
        detrended, next_state = self.drift.remove_drift(channels, state)
        statistics = self._iter_log_statistics(np.vstack([state.channels, channels]), detrended)
        return (statistic[LONG_SPAN:] for statistic in statistics), next_state

    def get_regime_centres(self, values: Floats) -> Floats | None:
        """Return the medians of each row's regime, or ``None`` if there is only one regime."""
        if self.regimes is None:
            return None
        centres, is_compressed = self.regimes.centres.copy(), self.knees > 0
        centres[:, is_compressed] = np.sinh(centres[:, is_compressed]) * self.knees[is_compressed]
        return centres[self.regimes.find_regimes(compress_range(values, self.knees))]

    def _iter_log_statistics(self, channels: Floats, detrended: Floats) -> Iterator[Floats]:
        yield np.abs(detrended)
        recent = compute_trailing_mean(detrended, SHORT_SPAN)
        yield np.abs(recent)
        yield _limit_to_recent(compute_trailing_mean(detrended, LONG_SPAN), recent)
        steps = np.abs(np.diff(channels, axis=0, prepend=np.nan))
        excess_activity = steps - self.activity
        yield steps
        yield _limit_to_recent(
            compute_trailing_mean(excess_activity, LONG_SPAN),
            compute_trailing_mean(excess_activity, 2 * SHORT_SPAN),
        )


def aggregate_window_scores(scores: Floats) -> float:
    """Return one score for a recording: the maximum over segments of the median window score.

    The segment length grows with the logarithm of the number of windows. That keeps false alarms
    from accumulating, yet detects a fault in a small part of the recording.
    """
    length = min(len(scores), math.ceil(2 * math.log2(len(scores) + 1)))
    segments = np.lib.stride_tricks.sliding_window_view(scores, length)
    return float(np.median(segments[:: -max(1, length // 8)], axis=1).max())


def compress_range(values: Floats, knees: Floats) -> Floats:
    """Apply ``arcsinh(value / knee)``, logarithmic above the knee, to columns with knee > 0."""
    is_compressed, compressed = knees > 0, values.astype(np.float64)
    with np.errstate(over="ignore"):
        compressed[:, is_compressed] = np.arcsinh(values[:, is_compressed] / knees[is_compressed])
    return compressed


def compute_trailing_mean(values: Floats, span: int, min_count: int | None = None) -> Floats:
    """Return the trailing moving average over `span` rows, ignoring NaN.

    The result is NaN where it has fewer than `min_count` values (default: ``span // 2 + 1``).
    """
    is_present = ~np.isnan(values)
    sums, counts = (
        np.cumsum(np.where(is_present, values, 0.0), axis=0),
        np.cumsum(is_present, axis=0),
    )
    sums[span:] -= sums[:-span]
    counts[span:] -= counts[:-span]
    return sums / np.where(counts >= (min_count or span // 2 + 1), counts, np.nan)


def _limit_to_recent(long_mean: Floats, recent: Floats) -> Floats:
    """Clip `long_mean` to the `recent` mean of equal sign, so an alarm ends with its cause."""
    return np.clip(recent * np.sign(long_mean), 0.0, np.abs(long_mean))
