"""Steps for the shape of a cycle or transient, at any rate and of any length."""

from functools import lru_cache
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.features.steps.base import Step, StepContext, check_window_length
from faultsift.signal import shapes
from faultsift.signal.window_spectra import WindowBatch

_MIN_POINTS, _MAX_POINTS = 8, 2048
#: Automatic parameters keep the columns, and the kernels, of all channels within these totals.
_MAX_QUANTILE_COLUMNS, _MAX_KERNELS = 4000, 512
_MAX_DEPTH, _MIN_KERNELS = 5, 16
_MAX_LOCAL_KERNELS, _MIN_LOCAL_KERNELS, _MAX_PROFILE_POINTS = 128, 8, 32
_ROUNDING_TOLERANCE = 1e-12


class ShapeStep(Step):
    """A step that stretches each window to `points` samples, so that lengths may differ.

    Missing samples are interpolated. A window without finite samples gives NaN.
    """

    is_cacheable: ClassVar[bool] = True
    is_supplementary: ClassVar[bool] = True
    is_for_cycles: ClassVar[bool] = True
    accepts_process_signals: ClassVar[bool] = True
    #: 0 means the window length in training, at most 2048.
    points: int = Field(0, ge=0, le=8 * _MAX_POINTS)

    @property
    def n_points(self) -> int:
        return max(self.points, _MIN_POINTS)

    def resolve_parameters(self, n_samples: int, n_channels: int) -> Self:
        return self.model_copy(update={"points": self.points or min(n_samples, _MAX_POINTS)})

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        return check_window_length("shape features", 2, n_samples)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        values = self.compute_filled(shapes.fill_missing_samples(batch.samples))
        values[~np.isfinite(batch.samples).any(axis=1)] = np.nan
        return values

    def compute_filled(self, windows: Floats) -> Floats:
        """Return the features of finite `windows`, which have their original length."""
        raise NotImplementedError


class IntervalQuantiles(ShapeStep):
    """Quantiles of intervals of the window, of its two differences and of its spectrum."""

    kind: Literal["interval-quantiles"] = "interval-quantiles"
    #: The number of interval lengths, each half of the previous. 0 means up to 5, by channel count.
    depth: int = Field(0, ge=0, le=8)

    def resolve_parameters(self, n_samples: int, n_channels: int) -> Self:
        step = super().resolve_parameters(n_samples, n_channels)
        depths = (
            depth
            for depth in range(_MAX_DEPTH, 2, -1)
            if n_channels * len(_name_quantiles(step.n_points, depth)) <= _MAX_QUANTILE_COLUMNS
        )
        return step.model_copy(update={"depth": self.depth or next(depths, 2)})

    def get_feature_names(self) -> list[str]:
        return list(_name_quantiles(self.n_points, self.depth or _MAX_DEPTH))

    def compute_filled(self, windows: Floats) -> Floats:
        from scipy.fft import rfft

        values = shapes.resize_rows(windows, self.n_points)
        # The spectrum is taken before resizing, which would shift and attenuate its frequencies.
        centred = windows - windows.mean(axis=1, keepdims=True)
        spectrum = np.abs(rfft(centred, norm="ortho")[:, 1:])
        # Standardisation would amplify a column that holds only rounding errors.
        tolerances = _ROUNDING_TOLERANCE * np.abs(windows).max(axis=1, keepdims=True)
        spectrum = np.sqrt(np.where(spectrum > tolerances, spectrum, 0))
        views = (
            values,
            np.diff(values),
            np.diff(values, 2),
            shapes.resize_rows(spectrum, self.n_points // 2),
        )
        depth = self.depth or _MAX_DEPTH
        *blocks, spectral = (shapes.compute_interval_quantiles(view, depth) for view in views)
        quantiles = np.hstack(blocks)
        return np.hstack([np.where(np.abs(quantiles) > tolerances, quantiles, 0), spectral])


class Convolutions(ShapeStep):
    """Pooled responses of dilated kernels to the window and to its difference."""

    kind: Literal["convolutions"] = "convolutions"
    is_projection: ClassVar[bool] = True
    #: The number of kernels, with four columns each. 0 means 512 for all channels together.
    kernels: int = Field(0, ge=0, le=10_000)

    @property
    def kernels_per_view(self) -> int:
        return -(-(self.kernels or _MAX_KERNELS) // 2)

    def resolve_parameters(self, n_samples: int, n_channels: int) -> Self:
        kernels = self.kernels or max(_MAX_KERNELS // n_channels, _MIN_KERNELS)
        step = super().resolve_parameters(n_samples, n_channels)
        return step.model_copy(update={"kernels": kernels})

    def get_feature_names(self) -> list[str]:
        return list(_name_convolutions(self.kernels_per_view))

    def compute_filled(self, windows: Floats) -> Floats:
        values = shapes.resize_rows(windows, self.n_points)
        return np.hstack(
            [
                shapes.compute_convolution_features(view, self.kernels_per_view)
                for view in (values, np.diff(values))
            ]
        )


class LocalConvolutions(ShapeStep):
    """The square root of each dilated kernel's mean absolute response near six positions."""

    kind: Literal["local-convolutions"] = "local-convolutions"
    is_projection: ClassVar[bool] = True
    #: The number of kernels, with six columns each. 0 means 128 for all channels together.
    kernels: int = Field(0, ge=0, le=1000)

    @property
    def n_kernels(self) -> int:
        return self.kernels or _MAX_LOCAL_KERNELS

    def resolve_parameters(self, n_samples: int, n_channels: int) -> Self:
        kernels = self.kernels or max(_MAX_LOCAL_KERNELS // n_channels, _MIN_LOCAL_KERNELS)
        step = super().resolve_parameters(n_samples, n_channels)
        return step.model_copy(update={"kernels": kernels})

    def get_feature_names(self) -> list[str]:
        return list(_name_local_responses(self.n_kernels))

    def compute_filled(self, windows: Floats) -> Floats:
        values = shapes.resize_rows(windows, self.n_points)
        responses = shapes.compute_local_responses(values, self.n_kernels)
        tolerances = _ROUNDING_TOLERANCE * np.abs(windows).max(axis=1, keepdims=True)
        return np.sqrt(np.where(responses > tolerances, responses, 0))


class CycleProfile(ShapeStep):
    """The window itself, resized to a few points."""

    kind: Literal["cycle-profile"] = "cycle-profile"
    #: 0 means the window length in training, at most 32.
    points: int = Field(0, ge=0, le=_MAX_POINTS)

    def resolve_parameters(self, n_samples: int, n_channels: int) -> Self:
        return super().resolve_parameters(min(n_samples, _MAX_PROFILE_POINTS), n_channels)

    def get_feature_names(self) -> list[str]:
        return list(_name_profile_points(self.n_points))

    def compute_filled(self, windows: Floats) -> Floats:
        return shapes.resize_rows(windows, self.n_points).copy()


@lru_cache(maxsize=64)
def _name_profile_points(n_points: int) -> tuple[str, ...]:
    return tuple(f"value at point {point + 1} of {n_points}" for point in range(n_points))


@lru_cache(maxsize=64)
def _name_local_responses(n_kernels: int) -> tuple[str, ...]:
    return tuple(
        f"kernel {kernel + 1} response near {position:.0%} of the cycle"
        for kernel in range(n_kernels)
        for position in np.linspace(0, 1, shapes.POSITION_COUNT).tolist()
    )


@lru_cache(maxsize=64)
def _name_quantiles(n_points: int, depth: int) -> tuple[str, ...]:
    views = (
        ("value", n_points, "cycle"),
        ("slope", n_points - 1, "cycle"),
        ("curvature", n_points - 2, "cycle"),
        ("spectrum", n_points // 2, "bandwidth"),
    )
    titles = {0.0: "minimum", 0.5: "median", 1.0: "maximum"}
    return tuple(
        f"{titles.get(quantile, f'{quantile:.0%} quantile')} {view}"
        f"{' minus the mean' if index % 2 else ''} at {interval[0] / length:.0%} to "
        f"{(interval[-1] + 1) / length:.0%} of the {axis}"
        for view, length, axis in views
        for level in shapes.plan_intervals(length, depth)
        for interval in level.indices
        for index, quantile in enumerate(level.quantiles.tolist())
    )


@lru_cache(maxsize=64)
def _name_convolutions(n_kernels: int) -> tuple[str, ...]:
    statistics = ("fraction above the low threshold", "fraction above the high threshold")
    return tuple(
        f"{view} kernel {kernel + 1} {statistic}"
        for view in ("value", "slope")
        for kernel in range(n_kernels)
        for statistic in (*statistics, "mean response", "peak response")
    )
