"""Migrations that keep the model files of earlier releases loadable.

To change what a model file stores, increment `FORMAT_VERSION`, add the conversion to
`FORMAT_MIGRATIONS`, and run ``tests/diagnoser/make_fixtures.py``. To increment the ``version`` of
a feature step, add an entry to its ``migrations``.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from faultsift.diagnoser.decision import is_healthy_name
from faultsift.diagnoser.input_checks import make_default_input_checks
from faultsift.diagnoser.missing_features import MissingFeatureCheck
from faultsift.diagnoser.partial_faults import make_default_fault_locator
from faultsift.diagnoser.physics_fitting import make_default_physics_check
from faultsift.errors import ModelFileError, RecipeError
from faultsift.features.registry import ENTRY_POINT_GROUP, find_step_class
from faultsift.files import PathLike
from faultsift.models.archive import FormatMigration, Header
from faultsift.models.serialization import decode_model, encode_model

FORMAT_VERSION = 2
#: The steps of a format 1 model correct this relative error of the stated speed themselves.
_FORMAT_1_SPEED_TOLERANCE = 0.06


def compute_model_id(description: object, arrays: Iterable[np.ndarray]) -> str:
    """Return 12 hex digits of the SHA-256 of the JSON value `description` and of `arrays`."""
    digest = hashlib.sha256(json.dumps(description).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:12]


def _migrate_format_1(header: Header, arrays: list[np.ndarray]) -> None:
    """Add the model id, and the checks that need no training data."""
    fields = header["diagnoser"]
    fields["model_id"] = compute_model_id(header, arrays)
    model = decode_model(header["judge"], arrays)
    layout, classes = fields["layout"], fields["classes"]
    checks = make_default_input_checks(model, tabular=layout["kind"] == "table")
    if layout["kind"] == "signals":
        layout["nominal_speed_tolerance"] = _FORMAT_1_SPEED_TOLERANCE
        healthy = None if fields["healthy"] is None else classes.index(fields["healthy"])
        # Format 1 has no findings by class. Here a class's name can only make a status stricter.
        named = [index for index, name in enumerate(classes) if is_healthy_name(name)]
        physics = make_default_physics_check(
            model,
            [step["kind"] for channel in layout["inputs"] for step in channel["steps"]],
            len(classes),
            named[0] if healthy is None and len(named) == 1 else healthy,
            running_inputs=len(layout["inputs"]) if layout["rpm_range"] else 0,
        )
        is_required = np.ones(len(model.columns), np.intp)
        checks = (physics, MissingFeatureCheck(is_required=is_required), *checks)
        if not model.is_healthy_only:
            locator = make_default_fault_locator(
                len(classes), healthy, allows_steps=not layout["rpm_range"]
            )
            header["judge"]["fields"]["locator"] = encode_model(locator, arrays)
    header["judge"]["fields"]["checks"] = encode_model(checks, arrays)


#: Entry ``n`` converts format ``n`` to ``n + 1``, for every ``n`` below `FORMAT_VERSION`.
FORMAT_MIGRATIONS: dict[int, FormatMigration] = {1: _migrate_format_1}


def migrate_steps(header: Header, path: PathLike) -> None:
    """Convert the parameters of the feature steps in `header` to the installed versions, in place.

    Raises
    ------
    ModelFileError
        If a step is not registered, is newer than the installed one, or has no migration.
    """
    for channel in header["diagnoser"]["layout"].get("inputs", ()):
        channel["steps"] = [
            _migrate_step(parameters, header["step_versions"][parameters["kind"]], path)
            for parameters in channel["steps"]
        ]


def _migrate_step(parameters: dict[str, Any], version: int, path: PathLike) -> dict[str, Any]:
    kind = parameters["kind"]
    try:
        step_class = find_step_class(kind)
    except RecipeError as error:
        raise ModelFileError(f"{path} needs the feature step {kind!r}. {error}") from error
    if step_class is None:
        raise ModelFileError(
            f"{path} needs the feature step {kind!r:.100}, which is not registered. Install the "
            f"package that provides it through the entry point group {ENTRY_POINT_GROUP!r}, call "
            "faultsift.register_step before loading, or upgrade faultsift."
        )
    if version == step_class.version:
        return parameters
    requirement = (
        f"{path} needs version {version} of the feature step {kind!r}, but version "
        f"{step_class.version} is installed"
    )
    if version > step_class.version:
        raise ModelFileError(f"{requirement}. Upgrade the package that provides it.")
    if version not in step_class.migrations:
        raise ModelFileError(
            f"{requirement} and has no migration from {version}. Train the model again, or "
            "install the release that it was trained with."
        )
    migrated = step_class.migrations[version](dict(parameters))
    # A migration may switch to version 1 of another kind that keeps the old computation.
    return _migrate_step(migrated, version + 1 if migrated["kind"] == kind else 1, path)
