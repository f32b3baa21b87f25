"""The mapping from a step's ``kind`` to its class: built-in, registered or from an entry point."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache, reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, get_args

from pydantic import Field, PlainValidator, SerializeAsAny, TypeAdapter, ValidationInfo
from pydantic_core import PydanticKnownError

from faultsift.errors import RecipeError
from faultsift.features.steps.bands import BandSpectrum, Modulation, Velocity
from faultsift.features.steps.base import Step
from faultsift.features.steps.bearings import FaultOrderEvidence
from faultsift.features.steps.entropy import Entropy
from faultsift.features.steps.levels import Levels
from faultsift.features.steps.modes import ModeEntropy
from faultsift.features.steps.multichannel import Correlations, ThreePhase
from faultsift.features.steps.recording_statistics import RecordingStatistics
from faultsift.features.steps.rotation import GearMesh, OrderSpectrum, ShaftOrders
from faultsift.features.steps.shapes import (
    Convolutions,
    CycleProfile,
    IntervalQuantiles,
    LocalConvolutions,
)
from faultsift.features.steps.spectrogram import MelBands, RecordingMelBands
from faultsift.features.steps.statistics import PacketEnergies, Statistics

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINT_GROUP = "faultsift.steps"
#: The family of the columns of a user's table. No step may use it as its kind.
TABLE_FAMILY = "table"

BUILT_IN_STEPS: tuple[type[Step], ...] = (
    FaultOrderEvidence,
    ShaftOrders,
    GearMesh,
    OrderSpectrum,
    BandSpectrum,
    Modulation,
    Velocity,
    Statistics,
    PacketEnergies,
    Entropy,
    ModeEntropy,
    Levels,
    MelBands,
    RecordingMelBands,
    RecordingStatistics,
    IntervalQuantiles,
    Convolutions,
    LocalConvolutions,
    CycleProfile,
    Correlations,
    ThreePhase,
)
_step_classes = {step.model_fields["kind"].default: step for step in BUILT_IN_STEPS}


def register_step[StepType: Step](step_class: type[StepType]) -> type[StepType]:
    """Make a `Step` subclass available to recipes and model files under its ``kind``.

    Returns `step_class`, so it also works as a class decorator. Registering a class of the same
    qualified name again replaces it. An installed package can instead declare an entry point in
    the group ``faultsift.steps``, named after the kind.

    Raises
    ------
    RecipeError
        If `step_class` is not a complete step, or another class has its kind.
    """
    kind = _check_step_class(step_class)
    existing = _step_classes.get(kind, step_class)
    if kind == TABLE_FAMILY or _format_class(existing) != _format_class(step_class):
        owner = "the columns of tables" if kind == TABLE_FAMILY else _format_class(existing)
        raise RecipeError(
            f"Cannot register {_format_class(step_class)}: the kind {kind!r} is already used by "
            f"{owner}. Choose another kind."
        )
    _step_classes[kind] = step_class
    return step_class


def find_step_class(kind: str) -> type[Step] | None:
    """Return the class of `kind`, importing its entry point if necessary, or ``None``."""
    if kind not in _step_classes and kind != TABLE_FAMILY:
        for entry_point in _list_entry_points().select(name=kind):
            description = f"The {ENTRY_POINT_GROUP} entry point {kind} = {entry_point.value!r}"
            try:
                step_class = entry_point.load()
            except Exception as error:  # Importing third-party code can raise anything.
                raise RecipeError(
                    f"{description} cannot be loaded: {error!r}. Reinstall its package."
                ) from error
            if (declared_kind := _check_step_class(step_class)) != kind:
                raise RecipeError(
                    f"{description} has the kind {declared_kind!r}. "
                    "Name the entry point after the kind."
                )
            register_step(step_class)
    return _step_classes.get(kind)


def get_step_classes() -> Mapping[str, type[Step]]:
    """Return the classes by kind. An entry point is included once it has been loaded."""
    return dict(_step_classes)


def select_families(
    families: Iterable[str], predicate: Callable[[type[Step]], bool]
) -> tuple[str, ...]:
    """Return the distinct `families`, in order, whose step class satisfies `predicate`.

    A family without a step class, such as `TABLE_FAMILY`, is never selected.

    >>> select_families(["statistics", "gear-mesh", "table"], lambda step: step.requires_geometry)
    ('gear-mesh',)
    """
    return tuple(
        family
        for family in dict.fromkeys(families)
        if (step_class := find_step_class(family)) and predicate(step_class)
    )


def _check_step_class(step_class: object) -> str:
    """Return the kind of `step_class`, after checking that it implements the step interface."""
    if not (isinstance(step_class, type) and issubclass(step_class, Step)):
        raise RecipeError(f"A step must be a subclass of faultsift.Step, got {step_class!r}.")
    field = step_class.model_fields["kind"]
    if not isinstance(field.default, str) or get_args(field.annotation) != (field.default,):
        raise RecipeError(
            f"{_format_class(step_class)} must declare its kind as "
            'kind: Literal["my-step"] = "my-step".'
        )
    for method in ("get_feature_names", "compute"):
        if getattr(step_class, method) is getattr(Step, method):
            raise RecipeError(f"{_format_class(step_class)} must implement {method}().")
    return field.default


def _format_class(step_class: type) -> str:
    return f"{step_class.__module__}.{step_class.__qualname__}"


def _list_entry_points() -> EntryPoints:
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


@cache
def _make_adapter(step_classes: tuple[type[Step], ...]) -> TypeAdapter[Step]:
    union: Any = reduce(or_, step_classes)
    return TypeAdapter(Annotated[union, Field(discriminator="kind")])


def _validate_step(value: Any, info: ValidationInfo) -> Step:
    """Validate `value` against the union of the step classes that are registered at call time."""
    kind = value.get("kind") if isinstance(value, dict) else getattr(value, "kind", None)
    if isinstance(kind, str) and find_step_class(kind) is None:
        kinds = dict.fromkeys([*_step_classes, *sorted(_list_entry_points().names)])
        expected = ", ".join(map(repr, kinds))
        raise PydanticKnownError(
            "union_tag_invalid", {"discriminator": "'kind'", "tag": kind, "expected_tags": expected}
        )
    adapter = _make_adapter(tuple(_step_classes.values()))
    if info.mode == "json":  # Strict JSON mode accepts a list for a tuple, but not "3" for 3.
        return adapter.validate_json(json.dumps(value), strict=True)
    return adapter.validate_python(value)


#: The type of a pydantic field that holds any registered step.
AnyStep = Annotated[Step, PlainValidator(_validate_step), SerializeAsAny()]
