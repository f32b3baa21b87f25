"""The base class of feature steps, and the context that a step receives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from faultsift.data import FaultOrders, Floats
from faultsift.settings import Settings
from faultsift.signal.window_spectra import WindowBatch


@dataclass(frozen=True)
class StepContext:
    """The inputs that features may depend on, in addition to the samples."""

    #: The sampling rate of the windows.
    rate_hz: float
    #: The shaft speed, if known.
    rpm: float | None = None
    #: The bearing fault orders and gear mesh order, if known.
    orders: FaultOrders | None = None
    #: The channel's unit of measurement, such as ``"g"``, if known.
    physical_unit: str | None = None
    #: The seed for steps that draw random numbers.
    seed: int = 0


class Step(Settings):
    """The base class of feature steps, which map windows of one channel to feature columns.

    A step is a frozen pydantic model. Its fields are the keys of a ``[[features]]`` table in a
    recipe, and are stored in model files, so they must be JSON-serialisable. A subclass declares
    ``kind: Literal["name"] = "name"``, implements `get_feature_names` and `compute`, and overrides
    the class variables that apply. `register_step` makes it available to recipes.

    Examples
    --------
    >>> from typing import Literal
    >>> import numpy as np
    >>> class PeakToPeak(Step):
    ...     kind: Literal["peak-to-peak"] = "peak-to-peak"
    ...
    ...     def get_feature_names(self):
    ...         return ["peak to peak"]
    ...
    ...     def compute(self, batch, context):
    ...         return np.ptp(batch.samples, axis=1, keepdims=True)
    >>> PeakToPeak().compute(WindowBatch(np.array([[1.0, -2.0, 0.5]])), StepContext(rate_hz=100))
    array([[3.]])
    """

    #: The name of the step in recipes and model files.
    kind: str
    #: The algorithm version, which is part of cache keys and is stored in model files.
    #: Increment it when the output for the same parameters changes.
    version: ClassVar[int] = 1
    #: Key N converts the stored parameters of version N to parameters of version N + 1 that give
    #: the same output. The model loader applies them.
    migrations: ClassVar[Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]]] = {}
    #: Whether the output may be cached on disk. The cache cannot detect edits to `compute`, so
    #: enable it only if `version` is maintained.
    is_cacheable: ClassVar[bool] = False
    #: Whether the step applies to slow channels, whose windows may contain NaN, not to waveforms.
    is_for_slow_channels: ClassVar[bool] = False
    #: Whether the step reads ``context.rpm``.
    requires_speed: ClassVar[bool] = False
    #: Whether the step reads bearing or gear orders from ``context.orders``.
    requires_geometry: ClassVar[bool] = False
    #: Whether the columns are comparable across sampling rates, so that no resampling is needed.
    is_rate_invariant: ClassVar[bool] = False
    #: Whether the columns are independent of the sensor gain.
    is_gain_invariant: ClassVar[bool] = False
    #: Whether each column has the same physical meaning on any machine.
    is_machine_invariant: ClassVar[bool] = False
    #: Whether the columns are evidence at the bearing fault orders, 0 for noise.
    measures_bearing_faults: ClassVar[bool] = False
    #: Whether the columns describe resonances, which depend on the machine but not on its speed.
    measures_resonances: ClassVar[bool] = False
    #: Whether a recipe that selects its features skips the step if every shaft speed is known.
    is_fallback: ClassVar[bool] = False
    #: Whether such a recipe skips the step if every speed and geometry is known. ``auto`` uses it
    #: only if it improves on the other steps, and does not report it as inapplicable.
    is_supplementary: ClassVar[bool] = False
    #: Whether such a recipe skips the step unless each recording is one cycle, in one window.
    is_for_cycles: ClassVar[bool] = False
    #: Whether, in cycles, the step also reads slow, flat, saturated or incomplete channels.
    accepts_process_signals: ClassVar[bool] = False
    #: Whether a row may depend on the other rows of its ``batch.n_channels`` simultaneous windows.
    is_multichannel: ClassVar[bool] = False
    #: Whether `pool_windows` replaces the rows of each recording.
    is_pooled: ClassVar[bool] = False
    #: Whether the columns are many weak projections, which suit a linear model better than trees.
    is_projection: ClassVar[bool] = False

    def resolve_parameters(self, n_samples: int, n_channels: int) -> Self:
        """Return the step with automatic parameters set for the training windows' shape."""
        return self

    def check_channel_count(self, n_channels: int) -> str | None:
        """Return why a multichannel step does not support `n_channels`, or ``None``."""
        return None

    def pool_windows(self, values: Floats) -> Floats:
        """Reduce two or more rows of `compute` to one, of shape (n_columns,), if `is_pooled`."""
        raise NotImplementedError

    def get_feature_names(self) -> list[str]:
        """Return the column names, which may depend only on the step's parameters."""
        raise NotImplementedError

    def describe_features(self, context: StepContext) -> list[str]:
        """Return the column names for a reason, with frequencies in Hz where they are relative."""
        return self.get_feature_names()

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        """Return why windows of `n_samples` are unsupported, with the remedy, or ``None``."""
        return None

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        """Return the features of `batch`, of shape (n_windows, n_columns).

        Each row may depend only on the same row of ``batch.samples``. The batch is shared with
        other steps, so it must not be modified. Non-finite results count as missing values.
        """
        raise NotImplementedError

    def explain(self, values: Floats, context: StepContext) -> str | None:
        """Describe the evidence in one recording's (n_windows, n_columns) `values`, if any."""
        return None


def check_window_length(purpose: str, min_samples: int, n_samples: int) -> str | None:
    """Return an applicability message if `n_samples` is less than `min_samples`."""
    if n_samples >= min_samples:
        return None
    return (
        f"Windows of {n_samples} samples are too short for {purpose}. "
        f"Use windows of at least {min_samples} samples."
    )
