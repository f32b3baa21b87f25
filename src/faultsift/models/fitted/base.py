"""The base class of fitted models, and models that combine other models."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from faultsift.data import Floats
from faultsift.settings import Settings

#: The score of a class that was absent from the training data.
UNSEEN_CLASS_SCORE = -1e6


def _validate_floats(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "fiu" or np.isnan(array).any():
        raise ValueError("expected an array of numbers")
    return np.asarray(array, dtype=np.float64, order="C")


def _validate_integers(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "iu":
        raise ValueError("expected an array of integers")
    return np.asarray(array, dtype=np.intp, order="C")


FloatArray = Annotated[np.ndarray, AfterValidator(_validate_floats)]
IntArray = Annotated[np.ndarray, AfterValidator(_validate_integers)]


class Fitted(Settings):
    """A fitted map from rows to rows. A classifier outputs one score per class; higher is better.

    Fields are arrays, JSON scalars, other fitted models or tuples of these. A model file is
    untrusted input, so a subclass declares `shapes`, and validates in `check_fields` whatever
    else `apply` requires to stay in bounds and to terminate.
    """

    #: The name under which model files store this class. It never changes.
    kind: ClassVar[str]
    #: The axis names of each array field, such as ``{"weights": "inputs outputs"}``.
    shapes: ClassVar[dict[str, str]] = {}
    #: The fields that hold indices into an axis of the enclosing model, with that axis's name.
    index_axes: ClassVar[dict[str, str]] = {}
    kinds: ClassVar[dict[str, type[Fitted]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            Fitted.kinds[cls.kind] = cls

    def apply(self, values: Floats) -> Floats:
        """Map (n_rows, n_inputs) to (n_rows, n_outputs), leaving `values` unchanged."""
        raise NotImplementedError

    def check_fields(self) -> None:
        """Raise `ValueError` if the fields are inconsistent."""

    def check_axes(self, outer_sizes: Mapping[str, int]) -> None:
        """Raise `ValueError` unless the fields fit the enclosing model's `outer_sizes`, by axis."""
        self._check_shapes(dict(outer_sizes))
        for name, axis in self.index_axes.items():
            indices = getattr(self, name)
            if indices is not None and not np.isin(indices, range(outer_sizes[axis])).all():
                raise ValueError(f"{name} must index an axis of {outer_sizes[axis]} ({axis})")

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        self._check_shapes({})
        self.check_fields()
        return self

    def _check_shapes(self, sizes: dict[str, int]) -> None:
        for name, axes in self.shapes.items():
            shape = getattr(self, name).shape
            if len(shape) != len(axes.split()) or any(
                sizes.setdefault(axis, size) != size
                for axis, size in zip(axes.split(), shape, strict=True)
            ):
                raise ValueError(f"{name} has shape {shape}, which does not fit ({axes})")


class Pipeline(Fitted):
    """Applies the models in `links` in sequence."""

    kind = "chain"
    links: tuple[Fitted, ...]

    def apply(self, values: Floats) -> Floats:
        for link in self.links:
            values = link.apply(values)
        return values


class ColumnSelector(Fitted):
    """Selects the columns at the indices `columns`."""

    kind = "columns"
    shapes: ClassVar = {"columns": "outputs"}
    columns: IntArray

    def apply(self, values: Floats) -> Floats:
        return values[:, self.columns]


class ClassScoreExpander(Fitted):
    """Expands the scores of the classes `present` in training to all `n_classes` classes."""

    kind = "all-classes"
    shapes: ClassVar = {"present": "inputs"}
    present: IntArray
    n_classes: int = Field(ge=1, le=10_000)

    def apply(self, values: Floats) -> Floats:
        scores = np.full((len(values), self.n_classes), UNSEEN_CLASS_SCORE)
        scores[:, self.present] = values
        return scores


class AffineScaler(Fitted):
    """``(value - centre) * gain`` for each column, after replacing NaN with `fill`."""

    kind = "rescale"
    shapes: ClassVar = {"fill": "inputs", "centre": "inputs", "gain": "inputs"}
    fill: FloatArray
    centre: FloatArray
    gain: FloatArray

    def apply(self, values: Floats) -> Floats:
        result = values - self.centre
        if (is_missing := np.isnan(values)).any():
            np.copyto(result, self.fill - self.centre, where=is_missing)
        result *= self.gain
        return result


class ConstantClassifier(Fitted):
    """The classifier of a training set that holds one class."""

    kind = "constant"

    def apply(self, values: Floats) -> Floats:
        return np.zeros((len(values), 1))


class FeatureUnion(Fitted):
    """Applies each of `parts` to the input, and concatenates their output columns."""

    kind = "side-by-side"
    parts: tuple[Fitted, ...] = Field(min_length=1)

    def apply(self, values: Floats) -> Floats:
        return np.hstack([part.apply(values) for part in self.parts])
