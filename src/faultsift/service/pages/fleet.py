"""The pages of the fleet, of a unit, and of the history."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import Field

from faultsift.data.dates import parse_time
from faultsift.errors import InputError
from faultsift.fleet import INDICATORS, get_indicator_label
from faultsift.prognostics.model_file import load_rul_model
from faultsift.service.api import fleet as api
from faultsift.service.fields import TypedNumber, TypedRate, TypedSpeed
from faultsift.service.pages.results import PAGE_SIZE, PageNumber
from faultsift.service.pages.uploads import Redirect
from faultsift.service.processing import Processor, get_current_time
from faultsift.service.rendering import render_page
from faultsift.service.results import Result
from faultsift.service.state import StateDependency
from faultsift.service.uploads import move_file, store_uploads
from faultsift.text import normalize_name

router = APIRouter()

_RELOAD = {"next": ""}
_UNIT_HISTORY_SIZE = 10


class FactsForm(api.FactsRequest):
    """A unit's facts as a person types them."""

    rate: TypedRate = None
    rpm: TypedSpeed = None
    pulses_per_revolution: TypedNumber = None


class LimitForm(api.LimitRequest):
    """Limits as a person types them."""

    warning: TypedNumber = None
    alarm: TypedNumber = None


class HistoryQuery(api.SearchQuery):
    """The filters and the page of the history."""

    page: int = Field(1, ge=1, lt=10**6)


@router.get("/fleet")
def show_fleet_page(
    app_state: StateDependency, search: str = "", page: PageNumber = 1
) -> HTMLResponse:
    statuses = api.load_fleet_status(app_state)
    matches = [
        status for status in statuses if normalize_name(search) in normalize_name(status.unit)
    ]
    return render_page(
        app_state,
        "fleet.html",
        statuses=statuses,
        rows=matches[(page - 1) * PAGE_SIZE : page * PAGE_SIZE],
        match_count=len(matches),
        page=page,
        page_size=PAGE_SIZE,
        search=search,
        has_rul_model=app_state.rul_model_path.is_file(),
    )


@router.post("/fleet/example")
def add_example_fleet(app_state: StateDependency) -> Redirect:
    from faultsift.datasets.degradation import simulate_degrading_fleet

    recordings = [
        replace(recording, unit=f"simulated {recording.unit}")
        for recording in simulate_degrading_fleet()
    ]
    processor = Processor(app_state, None, get_current_time())
    processor.store_measurements(processor.process_recordings(recordings))
    return _RELOAD


@router.get("/fleet/unit")
def show_unit_page(app_state: StateDependency, name: str) -> HTMLResponse:
    database = app_state.database
    [status] = api.load_fleet_status(app_state, name)
    entries = database.search_measurements(name, limit=_UNIT_HISTORY_SIZE)
    return render_page(
        app_state,
        "unit.html",
        status=status,
        unit=next(unit for unit in database.get_units() if unit.name == status.unit),
        alarms=database.get_alarms(name),
        repairs=database.get_repairs(name),
        rows=[(entry, Result.from_history(entry)) for entry in entries],
        indicators=INDICATORS,
    )


@router.get("/fleet/unit/trends")
def get_trend_data(app_state: StateDependency, name: str) -> JSONResponse:
    database = app_state.database
    return JSONResponse(
        {
            "trends": [
                trend.to_dict() | {"title": get_indicator_label(trend.indicator)}
                for trend in database.get_trends(name)
            ],
            "repairs": [repair.to_dict() for repair in database.get_repairs(name)],
        }
    )


@router.get("/fleet/unit/waterfall")
def get_waterfall_data(
    app_state: StateDependency, name: str, kind: str, channel: str = ""
) -> JSONResponse:
    waterfall = app_state.database.get_waterfall(name, channel or None, kind)
    return JSONResponse(waterfall and waterfall.to_dict())


@router.post("/fleet/acknowledgements")
def acknowledge_alarms(app_state: StateDependency, form: api.AcknowledgementRequest) -> Redirect:
    api.acknowledge_alarms(app_state, form)
    return _RELOAD


@router.post("/fleet/repairs")
def record_repair(app_state: StateDependency, form: api.RepairRequest) -> Redirect:
    time = None if form.time is None else parse_time(form.time)
    app_state.database.record_repair(form.unit, time, form.note)
    return _RELOAD


@router.post("/fleet/units")
def set_facts(app_state: StateDependency, form: FactsForm) -> Redirect:
    api.set_facts(app_state, form)
    return _RELOAD


@router.post("/fleet/limits")
def set_limit(app_state: StateDependency, form: LimitForm) -> Redirect:
    api.set_limit(app_state, form)
    return _RELOAD


@router.post("/fleet/unit/delete")
def delete_unit_history(app_state: StateDependency, form: api.UnitRequest) -> Redirect:
    database = app_state.database
    database.remove_measurements(entry.id for entry in database.get_history(form.unit))
    return {"next": "/fleet"}


@router.post("/fleet/rul-model")
def set_rul_model(app_state: StateDependency, file: UploadFile) -> Redirect:
    upload = app_state.staging.create_upload(evictable=False)
    try:
        [name] = store_uploads([(file.filename or "", file.file)], upload.directory)
        load_rul_model(upload.directory / name)
        move_file(upload.directory / name, app_state.root, app_state.rul_model_path.name)
    finally:
        app_state.staging.discard_upload(upload)
    return _RELOAD


@router.post("/fleet/rul-model/delete")
def delete_rul_model(app_state: StateDependency) -> Redirect:
    app_state.rul_model_path.unlink(missing_ok=True)
    return _RELOAD


@router.get("/history")
def show_history_page(
    app_state: StateDependency, query: Annotated[HistoryQuery, Query()]
) -> HTMLResponse:
    database, filters = app_state.database, query.to_filters()
    entries, match_count, error = [], 0, ""
    try:
        match_count = database.count_measurements(**filters)
        offset = (query.page - 1) * PAGE_SIZE
        entries = database.search_measurements(**filters, limit=PAGE_SIZE, offset=offset)
    except InputError as input_error:
        error = str(input_error)
    return render_page(
        app_state,
        "history.html",
        rows=[(entry, Result.from_history(entry)) for entry in entries],
        match_count=match_count,
        page=query.page,
        page_size=PAGE_SIZE,
        query=query.model_dump(exclude={"page"}, exclude_defaults=True),
        error=error,
        unit_names=[unit.name for unit in database.get_units()],
    )
