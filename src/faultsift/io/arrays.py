"""Recordings from arrays, as time-series classification libraries store their cases."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faultsift.data import Channel, Recording
from faultsift.errors import InputError
from faultsift.io.labels import unify_labels
from faultsift.io.options import DataOptions

_SHAPE_HINT = "Pass (n_cases, n_channels, n_samples), or a list of (n_channels, n_samples) arrays."


def make_recordings(
    X: ArrayLike | Sequence[ArrayLike],
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    *,
    rate: float | None = None,
    channel_names: Sequence[str] | None = None,
) -> list[Recording]:
    """Return one `Recording` for each case of an array.

    Parameters
    ----------
    X : array_like of shape (n_cases, n_channels, n_samples)
        A 2-D array has one channel. For unequal lengths, pad the end with NaN or pass a list.
    labels : array_like of shape (n_cases,), optional
        The class of each case.
    groups : array_like of shape (n_cases,), optional
        The unit of each case. Validation holds out whole units.
    rate : float, optional
        The sampling rate in Hz. Without it, time is counted in samples, as at 1 Hz.
    channel_names : sequence of str, optional
        The default is ``ch1``, ``ch2`` and so on, as for a WAV file.

    Raises
    ------
    InputError
        If `X` is not numeric, or the shapes of the arguments do not agree.

    Examples
    --------
    >>> [first, _] = make_recordings(np.zeros((2, 3, 50)), ["good", "bad"], rate=100)
    >>> first.name, first.label, len(first.channels)
    ('case 1', 'good', 3)
    """
    if not (isinstance(X, list | tuple) or np.ndim(X) in (2, 3)):  # type: ignore[arg-type]
        raise InputError(f"X has shape {np.shape(X)}. {_SHAPE_HINT}")  # type: ignore[arg-type]
    cases = list(map(_check_case, X if isinstance(X, list | tuple) else np.asarray(X)))
    if len(channel_counts := {len(case) for case in cases}) != 1:
        problem = f"cases of {sorted(channel_counts)} channels" if cases else "no cases"
        raise InputError(f"X has {problem}. {_SHAPE_HINT}")
    names = [f"ch{index + 1}" for index in range(len(cases[0]))]
    if channel_names is not None:
        if not len(channel_names) == len(set(channel_names)) == len(names):
            raise InputError(
                f"channel_names must be {len(names)} distinct names, got {channel_names!r:.80}."
            )
        names = list(map(str, channel_names))
    rate_hz = 1.0 if rate is None else rate
    return [
        Recording(
            tuple(Channel(name, row, rate_hz) for name, row in zip(names, case, strict=True)),
            name=f"case {index + 1}",
            label=label or None,
            unit=unit or None,
        )
        for index, (case, label, unit) in enumerate(
            zip(
                cases,
                _check_annotations("labels", labels, len(cases)),
                _check_annotations("groups", groups, len(cases)),
                strict=True,
            )
        )
    ]


def is_array_input(data: object) -> bool:
    """Return whether `data` is an array of cases, or a list of arrays with one case each."""
    items = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(item, np.ndarray) for item in items)


def convert_array_input(
    data: Any, groups: ArrayLike | None, options: DataOptions
) -> tuple[Any, DataOptions]:
    """Return `data` as recordings if it is an array, and `options` without those that it used."""
    if not is_array_input(data):
        if groups is not None:
            raise InputError("groups applies to an array. For a table, name a column with unit.")
        return data, options
    remaining = options.copy()
    labels: Any = remaining.pop("labels", None)
    return make_recordings(data, labels, groups, rate=remaining.pop("rate", None)), remaining


def _check_case(case: Any) -> np.ndarray:
    """Return `case` with shape (n_channels, n_samples), without its trailing NaN padding."""
    try:
        array = np.asarray(case)
    except ValueError as error:
        raise InputError(f"The channels of a case in X differ in length. {_SHAPE_HINT}") from error
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "biuf":
        raise InputError(
            f"A case in X has shape {array.shape} and dtype {array.dtype}, but must be real "
            f"numbers. {_SHAPE_HINT}"
        )
    array = np.atleast_2d(array)
    has_value = ~np.isnan(array).all(axis=0)
    return array[:, : len(has_value) - has_value[::-1].argmax()]


def _check_annotations(name: str, values: ArrayLike | None, n_cases: int) -> list[str]:
    if values is None:
        return [""] * n_cases
    if (array := np.asarray(values, dtype=object)).shape != (n_cases,):
        raise InputError(
            f"{name} must have one value for each of the {n_cases} cases, got shape {array.shape}."
        )
    return unify_labels(array.tolist())
