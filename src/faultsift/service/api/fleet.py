"""The fleet: measurements, the status of units, alarms and repairs."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Path, Query
from fastapi.responses import JSONResponse
from pydantic import Field, PositiveFloat

from faultsift.fleet import AddOutcome, UnitStatus
from faultsift.service.api.requests import FilesForm, make_processor, respond_from_executor
from faultsift.service.fields import MachineFields, OptionalText, Rate, RequestModel, Text
from faultsift.service.messages import translate_for_api
from faultsift.service.state import AppState, StateDependency
from faultsift.workflow.fleet import get_fleet_status

router = APIRouter(prefix="/fleet", tags=["Fleet"])

Document = dict[str, Any]
MeasurementId = Annotated[int, Path(ge=1, lt=2**63, description="The id of a measurement.")]
UnitName = Annotated[str, Query(max_length=200, description="The name of a unit.")]
Note = Annotated[str, Field(max_length=2000, description="Free text.")]


class UnitRequest(RequestModel):
    """Selects a unit."""

    unit: Text = Field(description="The name of a unit.")


class FactsRequest(UnitRequest, MachineFields):
    """Facts that apply to each later recording of the unit that lacks them."""

    rate: Rate | None = Field(None, description="The sampling rate in Hz.")
    description: OptionalText = Field(None, description="Free text.")


class LimitRequest(UnitRequest):
    """Upper limits on one indicator. Without either, its limits are removed."""

    indicator: Text = Field(description="Such as velocity_rms_mm_s, rms or kurtosis.")
    warning: PositiveFloat | None = Field(None, description="The warning limit.")
    alarm: PositiveFloat | None = Field(None, description="The alarm limit.")
    channel: OptionalText = Field(None, description="The default is every channel.")


class AcknowledgementRequest(UnitRequest):
    """The alarms to acknowledge."""

    alarm_id: int | None = Field(None, description="The default is every open alarm of the unit.")
    note: Note = ""


class RepairRequest(UnitRequest):
    """A repair."""

    time: float | OptionalText = Field(None, description="The default is the latest measurement's.")
    note: Note = ""


class CorrectionRequest(RequestModel):
    """The true label of a measurement."""

    label: Text = Field(description="The true label.")
    note: Note = ""


class SearchQuery(RequestModel):
    """Filters of the history."""

    unit: OptionalText = Field(None, description="The name of a unit.")
    start: OptionalText = Field(None, description="The earliest time.")
    end: OptionalText = Field(None, description="The latest time. A date includes its whole day.")
    corrected: bool = Field(False, description="Whether to list only corrected verdicts.")

    def to_filters(self) -> dict[str, Any]:
        """Return keyword arguments for `FleetDatabase.search_measurements`."""
        is_date = self.end and len(self.end) == 10 and self.end[4] == self.end[7] == "-"
        end = f"{self.end}T23:59:59.999999" if is_date else self.end
        return {"unit": self.unit, "start": self.start, "end": end, "corrected": self.corrected}


class PagedSearchQuery(SearchQuery):
    """Filters of the history, and the page of it to return."""

    limit: int = Field(100, ge=1, le=10_000, description="The maximum number of entries.")
    offset: int = Field(0, ge=0, lt=2**31, description="The number of entries to skip.")


def load_fleet_status(app_state: AppState, unit: str | None = None) -> list[UnitStatus]:
    """Return the units, worst first, with their remaining life if there is a model for it."""
    path = app_state.rul_model_path
    return get_fleet_status(
        app_state.database, unit=unit, rul_model=path if path.is_file() else None
    )


@router.post("/measurements")
async def add_measurements(
    app_state: StateDependency,
    form: Annotated[FilesForm, Form(media_type="multipart/form-data")],
    model: Annotated[str | None, Query(description="A model that also gives a verdict.")] = None,
) -> JSONResponse:
    """Analyze recordings and add them to their units. Each is added, a duplicate or refused."""

    def add() -> list[Document]:
        diagnoser = app_state.get_model(model).model if model else None
        processor = make_processor(app_state, diagnoser, keep=True)
        items, documents = form.process_recordings(processor), []
        for item, outcome in zip(items, processor.store_measurements(items), strict=True):
            result = item.verdict or item.analysis
            assert result
            outcome = outcome or AddOutcome(result.file, "refused", None, result.reason)
            documents.append(outcome.to_dict() | {"reason": translate_for_api(outcome.reason)})
        return documents

    return await respond_from_executor(app_state, add)


@router.get("/measurements")
def search_measurements(
    app_state: StateDependency, query: Annotated[PagedSearchQuery, Query()]
) -> JSONResponse:
    """Find analyses and verdicts by unit and time, newest first."""
    entries = app_state.database.search_measurements(
        **query.to_filters(), limit=query.limit, offset=query.offset
    )
    return _list_records(entries)


@router.get("/measurements/{measurement_id}")
def get_measurement(app_state: StateDependency, measurement_id: MeasurementId) -> Document:
    """Return one measurement with its findings, verdicts and correction."""
    return app_state.database.get_measurement(measurement_id).to_dict()


@router.post("/measurements/{measurement_id}/correction")
def record_correction(
    app_state: StateDependency, measurement_id: MeasurementId, body: CorrectionRequest
) -> Document:
    """Record the true label of a measurement."""
    return app_state.database.record_correction(measurement_id, body.label, body.note).to_dict()


@router.get("/status")
def get_status(app_state: StateDependency) -> JSONResponse:
    """Return the state, reason and remaining life of every unit, worst first."""
    return _list_records(load_fleet_status(app_state))


@router.get("/history")
def get_history(app_state: StateDependency, unit: UnitName) -> JSONResponse:
    """Return the measurements of a unit, oldest first."""
    return _list_records(app_state.database.get_history(unit))


@router.get("/trends")
def get_trends(app_state: StateDependency, unit: UnitName) -> JSONResponse:
    """Return each indicator of a unit over time, with its baseline and thresholds."""
    return _list_records(app_state.database.get_trends(unit))


@router.get("/alarms")
def list_alarms(
    app_state: StateDependency,
    unit: Annotated[str | None, Query(description="The default is every unit.")] = None,
    open_only: Annotated[bool, Query(description="Whether to omit cleared alarms.")] = False,
) -> JSONResponse:
    """List alarms, newest first."""
    return _list_records(app_state.database.get_alarms(unit, open_only))


@router.post("/acknowledgements")
def acknowledge_alarms(app_state: StateDependency, body: AcknowledgementRequest) -> JSONResponse:
    """Acknowledge alarms, and return those that changed."""
    return _list_records(app_state.database.acknowledge_alarms(**body.model_dump()))


@router.post("/repairs")
def record_repair(app_state: StateDependency, body: RepairRequest) -> Document:
    """Record a repair, which clears the unit's alarms and starts a new baseline."""
    return app_state.database.record_repair(**body.model_dump()).to_dict()


@router.get("/units")
def list_units(app_state: StateDependency) -> JSONResponse:
    """List every unit with its facts and limits."""
    return _list_records(app_state.database.get_units())


@router.post("/units")
def set_facts(app_state: StateDependency, body: FactsRequest) -> Document:
    """Create a unit or change its facts. An omitted fact stays, and null removes one."""
    facts = body.model_dump(exclude_unset=True, exclude={"unit"})
    changes = {name: "" if value is None else value for name, value in facts.items()}
    return app_state.database.set_facts(body.unit, **changes).to_dict()


@router.post("/limits")
def set_limit(app_state: StateDependency, body: LimitRequest) -> Document:
    """Set or remove the limits of an indicator, and evaluate the unit's history again."""
    return app_state.database.set_limit(**body.model_dump()).to_dict()


def _list_records(records: list[Any]) -> JSONResponse:
    return JSONResponse([record.to_dict() for record in records])
