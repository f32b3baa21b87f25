"""The trained model that users hold: feature extractor, decision model and metadata."""

from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from pydantic import Field, model_validator

from faultsift.data import Recording
from faultsift.diagnoser import migrations
from faultsift.diagnoser.anomaly import AnomalyDetector
from faultsift.diagnoser.decision import DecisionModel
from faultsift.diagnoser.log_state import LogState
from faultsift.diagnoser.predictors import Predictor
from faultsift.diagnoser.probe import make_probe
from faultsift.diagnoser.recording_predictor import RecordingPredictor
from faultsift.diagnoser.table_predictor import TablePredictor
from faultsift.diagnoser.verdict import Verdict
from faultsift.errors import InputError
from faultsift.evaluation.result import Evaluation
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.features.tabular.extractor import TableFeatureExtractor
from faultsift.files import PathLike
from faultsift.models.archive import write_archive
from faultsift.models.serialization import encode_model
from faultsift.settings import Settings

if TYPE_CHECKING:
    from pandas import DataFrame

    from faultsift.io import Table

#: The predictor for each ``kind`` of feature extractor.
_PREDICTOR_CLASSES: dict[str, type[Predictor[Any]]] = {
    "signals": RecordingPredictor,
    "table": TablePredictor,
}


class Provenance(Settings):
    """The inputs needed to reproduce a training run."""

    #: The recipe as TOML, including default values.
    recipe_toml: str
    seed: int
    #: The versions of faultsift, Python and the numerical libraries.
    versions: dict[str, str]
    #: The SHA-256 of each training file.
    data_hashes: dict[str, str]


class Diagnoser(Settings):
    """A trained model with its channels, rate, window, features, scaling and thresholds."""

    # Pydantic neither dumps, pickles, copies nor compares a slot, so the training data that
    # `faultsift.training.fit` attaches for the report stays in the process that trained, and a
    # modified copy gets a predictor of its own.
    __slots__ = ("cached_predictor", "training_inputs")

    recipe: str
    classes: tuple[str, ...] = Field(min_length=2)
    #: The class that means no fault, if one was specified.
    healthy: str | None = None
    #: The feature extractor and the decision model. Model files store both field names.
    layout: SignalFeatureExtractor | TableFeatureExtractor = Field(discriminator="kind", repr=False)
    judge: DecisionModel = Field(repr=False)
    #: The cross-validated scores of the recipe.
    evaluation: Evaluation = Field(repr=False)
    #: Recommendations on which data to record next.
    advice: tuple[str, ...] = ()
    #: How the recipe was adapted to the data, such as skipped steps.
    notes: tuple[str, ...] = Field((), repr=False)
    #: The results of hyperparameter tuning or model selection.
    tuning: dict[str, Any] = Field({}, repr=False)
    provenance: Provenance = Field(repr=False)
    #: A hash of the trained model, which every verdict carries. Saving and loading keep it.
    model_id: str = Field("", repr=False)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        columns, feature_count = self.judge.columns, len(self.layout.names())
        if not len(columns) or columns.min() < 0 or columns.max() >= feature_count:
            raise ValueError(f"judge.columns must index the {feature_count} feature columns")
        if self.healthy is not None and self.healthy not in self.classes:
            raise ValueError(f"healthy is {self.healthy!r}, which is not a class")
        if (class_count := len(self.judge.centres)) != len(self.classes):
            raise ValueError(f"judge has {class_count} classes, but {len(self.classes)} are named")
        for part in filter(None, (*self.judge.checks, self.judge.locator)):
            part.check_axes({"classes": class_count, "used": len(columns)})
        return self

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings from the audit of the training data."""
        return self.evaluation.warnings

    @property
    def is_healthy_only(self) -> bool:
        """Whether the model detects anomalies instead of classifying faults."""
        return self.judge.is_healthy_only

    @property
    def has_log_state(self) -> bool:
        """Whether the verdict for a row depends on the preceding rows: see `diagnose_log`."""
        if isinstance(self.layout, TableFeatureExtractor) and self.layout.has_history:
            return True
        return isinstance(self.judge, AnomalyDetector) and self.judge.monitor.drift is not None

    @property
    def is_tabular(self) -> bool:
        """Whether the model diagnoses the rows of tables instead of recordings."""
        return _PREDICTOR_CLASSES[self.layout.kind].is_tabular

    @overload
    def diagnose(self, data: Recording, *, spectra: bool = False) -> Verdict: ...

    @overload
    def diagnose(self, data: Table) -> list[Verdict]: ...

    @overload
    def diagnose(self, data: PathLike | DataFrame, *, spectra: bool = False) -> Any: ...

    def diagnose(self, data: Any, *, spectra: bool = False) -> Verdict | list[Verdict]:
        """Diagnose one recording or, for a model trained on a table, each row of a table.

        `data` may be the path of either. An unusable recording or row gets the status
        ``refused``. The rows of a log must be in time order. With `spectra`, the ``analysis`` of
        a recording's verdict keeps the spectra for plots.

        Raises
        ------
        InputError
            If the file cannot be read, or its sampling rate is unknown.
        """
        return self.get_predictor().diagnose(data, spectra=spectra)

    def diagnose_log(
        self, data: PathLike | DataFrame | Table, state: LogState | None = None
    ) -> tuple[list[Verdict], LogState]:
        """Diagnose the rows of a log that follow `state`, and return the state after them too.

        A log diagnosed in parts gets the scores of the whole. The state of another model is
        ignored, and so is that of a unit whose rows begin before the last time in `state`.

        Raises
        ------
        InputError
            If the model was trained on recordings, `data` cannot be read or `state` is corrupt.
        """
        if not isinstance(predictor := self.get_predictor(), TablePredictor):
            raise InputError("This model was trained on recordings, not on a log. Call diagnose.")
        if not isinstance(state, LogState | None):
            raise InputError(f"state must be a LogState or None, got {type(state).__name__}.")
        return predictor.diagnose_log(data, state)

    def make_refusal(self, file: str, reason: str, **fields: Any) -> Verdict:
        """Return this model's verdict for an input that could not be read."""
        return self.get_predictor().make_refusal(file, reason, **fields)

    def get_predictor(self) -> Predictor[Any]:
        """Return the predictor for the type of input that the model was trained on."""
        predictor: Predictor[Any] | None = getattr(self, "cached_predictor", None)
        if predictor is None:
            healthy_index = None if self.healthy is None else self.classes.index(self.healthy)
            predictor = _PREDICTOR_CLASSES[self.layout.kind](
                self.layout, self.judge, self.classes, healthy_index, self.model_id
            )
            object.__setattr__(self, "cached_predictor", predictor)
        return predictor

    def with_model_id(self) -> Self:
        """Return a copy whose `model_id` is the hash of everything that determines verdicts."""
        arrays: list[np.ndarray] = []
        fields = self.model_dump(mode="json", include={"classes", "healthy", "layout"})
        model_id = migrations.compute_model_id([fields, encode_model(self.judge, arrays)], arrays)
        return self.model_copy(update={"model_id": model_id})

    def save(self, path: PathLike) -> None:
        """Write the model file to `path` atomically. The same model gives the same bytes."""
        arrays: list[np.ndarray] = []
        header = {
            "format": migrations.FORMAT_VERSION,
            "diagnoser": self.model_dump(mode="json", exclude={"judge"}),
            "step_versions": self.layout.get_step_versions(),
            "judge": encode_model(self.judge, arrays),
            "probe": encode_model(make_probe(self.judge, len(self.layout.names())), arrays),
        }
        write_archive(path, header, arrays)

    def summary(self) -> dict[str, Any]:
        """Return the model's metadata and evaluation as JSON-serialisable values."""
        return {
            **self.model_dump(mode="json", exclude={"judge", "evaluation", "layout"}),
            "warnings": list(self.warnings),
            "evaluation": self.evaluation.to_dict(),
            "layout": self.layout.model_dump(mode="json"),
        }
