"""Feature steps as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from faultsift.checks import check_integer, check_positive
from faultsift.data import Floats, parse_orders
from faultsift.errors import InputError, RecipeError
from faultsift.features.computation import apply_steps, split_into_batches
from faultsift.features.extractor import ChannelSpec, SignalFeatureExtractor
from faultsift.features.steps.base import Step, StepContext
from faultsift.parallel import parallel_map


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Apply feature steps to every channel of equal-length cases.

    Each case is one window. `fit` validates the parameters and learns nothing from the samples.

    Parameters
    ----------
    steps : sequence of dict or Step
        The steps, as in a recipe's ``[[features]]`` tables. Each is applied to every channel.
    rate_hz : float
        The sampling rate. It is required.
    rpm : float, optional
        The shaft speed of all cases, for order-domain steps.
    bearing : str, optional
        The bearing or gear, in any form that ``--bearing`` accepts.
    physical_unit : str, optional
        The unit of the samples, such as ``"g"``, for the ``velocity`` step.
    random_state : int, default=0
        The seed for steps that draw random numbers.

    Attributes
    ----------
    n_channels_ : int
        The number of channels seen in `fit`.

    Examples
    --------
    >>> cases = np.random.default_rng(0).standard_normal((4, 2, 512))
    >>> extractor = FeatureExtractor(steps=[{"kind": "statistics"}], rate_hz=8000)
    >>> extractor.fit_transform(cases).shape
    (4, 18)
    >>> extractor.get_feature_names_out()[3]
    'channel 1: RMS'
    """

    def __init__(
        self,
        steps: Sequence[Mapping[str, Any] | Step] = (),
        rate_hz: float | None = None,
        *,
        rpm: float | None = None,
        bearing: str | None = None,
        physical_unit: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.steps = steps
        self.rate_hz = rate_hz
        self.rpm = rpm
        self.bearing = bearing
        self.physical_unit = physical_unit
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Validate the parameters against `X`, of shape (n_cases, n_channels, n_samples).

        A 2-D `X` of shape (n_cases, n_samples) has one channel. `y` is ignored.
        """
        context = self._make_context()
        steps = self._validate_steps(context.rate_hz)
        _, n_channels, n_samples = _check_cases(X, steps, context).shape
        steps = tuple(step.resolve_parameters(n_samples, n_channels) for step in steps)
        inputs = tuple(
            ChannelSpec(name=f"channel {index + 1}", rate_hz=context.rate_hz, steps=steps)
            for index in range(n_channels)
        )
        extractor = SignalFeatureExtractor.model_construct(
            inputs=inputs, seconds=n_samples / context.rate_hz
        )
        self._steps, self._context, self._feature_names = steps, context, extractor.names()
        self.n_channels_ = n_channels
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return the features, of shape (n_cases, n_features), grouped by channel."""
        check_is_fitted(self)
        cases = _check_cases(X, self._steps, self._context)
        n_cases, n_channels, n_samples = cases.shape
        if n_channels != self.n_channels_:
            raise InputError(
                f"X has {n_channels} channels, but the extractor was fitted with "
                f"{self.n_channels_}. Its shape must be (n_cases, n_channels, n_samples)."
            )

        def compute_batch(rows: slice) -> Floats:
            batch = np.ascontiguousarray(cases[rows], dtype=np.float64)
            return apply_steps(self._steps, batch, self._context)

        batches = split_into_batches(n_cases, n_channels * n_samples)
        return np.vstack(parallel_map(compute_batch, batches))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the output column names. `input_features` is ignored."""
        check_is_fitted(self)
        return np.array(self._feature_names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _make_context(self) -> StepContext:
        if self.rate_hz is None:
            raise InputError("rate_hz is None. Set it to the sampling rate of X in Hz.")
        return StepContext(
            rate_hz=check_positive("rate_hz", self.rate_hz),
            rpm=None if self.rpm is None else check_positive("rpm", self.rpm),
            orders=None if self.bearing is None else parse_orders(str(self.bearing)),
            physical_unit=self.physical_unit,
            seed=check_integer("random_state", self.random_state, 0),
        )

    def _validate_steps(self, rate_hz: float) -> tuple[Step, ...]:
        example = "Pass a list such as steps=[{'kind': 'statistics'}]."
        try:
            steps = ChannelSpec(name="", rate_hz=rate_hz, steps=self.steps).steps
        except ValidationError as error:
            detail = error.errors()[0]
            location = ".".join(map(str, detail["loc"]))
            raise RecipeError(f"{location} is invalid: {detail['msg']}. {example}") from error
        if not steps:
            raise RecipeError(f"steps is empty. {example}")
        return steps


def _check_cases(X: ArrayLike, steps: Sequence[Step], context: StepContext) -> NDArray[Any]:
    """Return `X` with shape (n_cases, n_channels, n_samples), if all `steps` apply to it."""
    allows_nan = all(step.is_for_slow_channels or step.accepts_process_signals for step in steps)
    try:
        cases = check_array(
            X,
            dtype=(np.float64, np.float32),
            allow_nd=True,
            ensure_all_finite="allow-nan" if allows_nan else True,
            input_name="X",
        )
    except ValueError as error:
        raise InputError(f"X is not a valid array of cases: {error}") from error
    if cases.ndim > 3 or not cases.size:
        raise InputError(f"X must have shape (n_cases, n_channels, n_samples), got {cases.shape}.")
    cases = cases if cases.ndim == 3 else cases[:, None]
    for step in steps:
        problem = step.check_applicability(context, cases.shape[2])
        if problem := problem or step.check_channel_count(cases.shape[1]):
            raise InputError(f"The step {step.kind!r} cannot be applied to X. {problem}")
    return cases
