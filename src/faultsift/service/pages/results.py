"""The home page's analysis, the pages of results, and corrections."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from faultsift.errors import InputError
from faultsift.fleet import HistoryEntry
from faultsift.service.api.fleet import MeasurementId, Note
from faultsift.service.batches import (
    describe_upload,
    format_batch_csv,
    process_batch,
    replace_form,
    restore_verdicts,
)
from faultsift.service.fields import RequestModel, Text
from faultsift.service.inputs import MissingFacts
from faultsift.service.limits import RequestError
from faultsift.service.messages import name_fields
from faultsift.service.pages.projects import list_projects_with_changes, render_project_page
from faultsift.service.pages.uploads import Redirect, UploadDependency, UploadForm
from faultsift.service.plots import collect_plot_data
from faultsift.service.projects.corrections import add_corrected_recording
from faultsift.service.rendering import make_attachment_header, render_page
from faultsift.service.results import OUTCOME_COLORS, Result, ResultBatch
from faultsift.service.state import AppState, LoadedModel, StateDependency

router = APIRouter()

PAGE_SIZE = 100
PageNumber = Annotated[int, Query(ge=1, lt=10**6)]

_SORT_KEYS: dict[str, Any] = {
    "urgency": lambda result: result.urgency_key,
    "input": lambda _: 0,
    "unit": lambda result: (result.unit is None, result.unit or ""),
    "time": lambda result: (str(type(result.time)), result.time or 0),
}


class CorrectionForm(RequestModel):
    """The true label of a result."""

    label: Text
    note: Note = ""
    #: Set by the button that also adds the recording to the training data.
    train: bool = False


def _get_batch(app_state: StateDependency, batch_id: str) -> ResultBatch:
    return app_state.results.get_batch(batch_id)


BatchDependency = Annotated[ResultBatch, Depends(_get_batch)]


def _get_result(batch: BatchDependency, index: int) -> Result:
    if not 0 <= index < len(batch.results):
        raise RequestError(404, "There is no such result.")
    return batch.results[index]


ResultDependency = Annotated[Result, Depends(_get_result)]


def get_form_context(app_state: AppState, batch_id: str) -> dict[str, Any]:
    """Return the unit names, and the form values of the batch `batch_id` if it exists."""
    form = {}
    with suppress(RequestError):
        form = app_state.results.get_batch(batch_id).form
    return {
        "form": {name: value for name, value in form.items() if name != "time"},
        "unit_names": [unit.name for unit in app_state.database.get_units()],
    }


def process_upload(
    app_state: AppState, form: UploadForm, loaded_model: LoadedModel | None
) -> dict[str, Any]:
    """Store the results for an upload, or else keep it staged and return the missing facts."""
    upload = form.upload
    batch = describe_upload(upload, loaded_model, form.fields)
    outcome = process_batch(
        app_state, batch, upload.directory, check_facts="force" not in form.fields
    )
    if isinstance(outcome, MissingFacts):
        return {"missing": asdict(outcome), "upload": upload.id}
    app_state.results.save_batch(outcome, upload.directory)
    app_state.staging.discard_upload(upload)
    return _redirect_to_batch(outcome)


@router.get("/")
def show_home_page(app_state: StateDependency, like: str = "", unit: str = "") -> HTMLResponse:
    context = get_form_context(app_state, like)
    context["form"] |= {"unit": unit} if unit else {}
    entries = app_state.database.search_measurements(limit=5)
    return render_page(
        app_state,
        "home.html",
        statuses=app_state.database.get_status(),
        recent=[(entry, Result.from_history(entry)) for entry in entries],
        projects=list_projects_with_changes(app_state),
        default_model=app_state.default_model,
        **context,
    )


@router.post("/analyze")
def analyze_uploads(app_state: StateDependency, form: UploadDependency) -> dict[str, Any]:
    return process_upload(app_state, form, None)


@router.post("/analyze/example")
def analyze_example(app_state: StateDependency) -> dict[str, Any]:
    from faultsift.datasets import save_recordings, simulate_fleet

    upload = app_state.staging.create_upload()
    fleet = simulate_fleet(units_per_class=1, recordings_per_unit=1, seed=1)
    recording = next(recording for recording in fleet if recording.label == "inner")
    save_recordings([replace(recording, unit=None)], upload.directory / "simulated.csv")
    upload.scan_directory()
    return process_upload(app_state, UploadForm(upload, {}), None)


@router.get("/results/{batch_id}")
def show_batch_page(
    app_state: StateDependency,
    batch: BatchDependency,
    outcome: str = "",
    search: str = "",
    sort: str = "urgency",
    page: PageNumber = 1,
) -> HTMLResponse:
    def is_match(result: Result) -> bool:
        text = f"{result.file} {result.unit or ''} {(result.verdict or {}).get('label') or ''}"
        return outcome in ("", result.outcome) and search.strip().casefold() in text.casefold()

    get_key = _SORT_KEYS.get(sort, _SORT_KEYS["urgency"])
    matches = [(index, result) for index, result in enumerate(batch.results) if is_match(result)]
    matches.sort(key=lambda match: get_key(match[1]))
    counts = Counter(result.outcome for result in batch.results)
    return _render_result_page(
        app_state,
        "batch.html",
        batch,
        counts={name: counts[name] for name in OUTCOME_COLORS if counts[name]},
        rows=matches[(page - 1) * PAGE_SIZE : page * PAGE_SIZE],
        match_count=len(matches),
        page=page,
        page_size=PAGE_SIZE,
        query={"outcome": outcome, "search": search, "sort": sort},
    )


@router.get("/results/{batch_id}/table.csv")
def download_table(app_state: StateDependency, batch: BatchDependency) -> Response:
    model = app_state.get_model(batch.model, batch.model_version).model if batch.model else None
    headers = make_attachment_header("verdicts" if model else "analyses", ".csv")
    return Response(format_batch_csv(batch, model), headers=headers, media_type="text/csv")


@router.get("/results/{batch_id}/report.html")
def download_report(app_state: StateDependency, batch: BatchDependency) -> HTMLResponse:
    from faultsift.report.builders import build_diagnosis_report
    from faultsift.workflow.analyze import analyze, build_analysis_report

    sources = [app_state.results.find_source(batch, result) for result in batch.results]
    if batch.model:
        model = app_state.get_model(batch.model, batch.model_version).model
        report = build_diagnosis_report(model, restore_verdicts(batch), sources)
    elif stored_sources := list(filter(None, sources)):
        report = build_analysis_report(analyze(stored_sources, jobs=app_state.jobs), stored_sources)
    else:
        raise _make_expiry_error()
    headers = make_attachment_header("verdicts" if batch.model else "analysis", ".html")
    return HTMLResponse(name_fields(app_state.remove_server_paths(report.html)), headers=headers)


@router.post("/results/{batch_id}/repeat")
def repeat_batch(
    app_state: StateDependency, batch: BatchDependency, form: Annotated[dict[str, str], Body()]
) -> Redirect:
    """Process the files again with other facts, and replace the results."""
    if not (directory := app_state.results.get_files_directory(batch.id)).is_dir():
        raise _make_expiry_error()
    changed = replace_form(batch, form).model_copy(update={"warnings": []})
    repeated = process_batch(app_state, changed, directory, check_facts=False)
    assert isinstance(repeated, ResultBatch)
    app_state.results.save_batch(repeated)
    obsolete_ids = _find_own_measurements(app_state, batch) - {
        result.measurement_id for result in repeated.results
    }
    app_state.database.remove_measurements(sorted(obsolete_ids))
    return _redirect_to_batch(repeated)


@router.post("/results/{batch_id}/delete")
def delete_batch(app_state: StateDependency, batch: BatchDependency) -> Redirect:
    app_state.database.remove_measurements(sorted(_find_own_measurements(app_state, batch)))
    app_state.results.delete_batch(batch)
    return {"next": "/history"}


@router.get("/results/{batch_id}/{index}")
def show_result_page(
    app_state: StateDependency, batch: BatchDependency, index: int, result: ResultDependency
) -> HTMLResponse:
    return _render_result_page(
        app_state,
        "result.html",
        batch,
        result=result,
        entry=_find_entry(app_state, result),
        url=f"/results/{batch.id}/{index}",
        has_source=app_state.results.find_source(batch, result) is not None,
    )


@router.get("/results/{batch_id}/{index}/plots")
def get_plot_data(
    app_state: StateDependency, batch: BatchDependency, result: ResultDependency, channel: str = ""
) -> JSONResponse:
    if not (source := app_state.results.find_source(batch, result)):
        raise _make_expiry_error()
    return JSONResponse(collect_plot_data(source.read(), channel))


@router.post("/results/{batch_id}/{index}/correction")
def correct_result(
    app_state: StateDependency,
    batch: BatchDependency,
    result: ResultDependency,
    form: CorrectionForm,
) -> Redirect:
    if not (entry := _find_entry(app_state, result)):
        raise RequestError(404, "This result is not in the history.")
    if not form.label.strip():
        raise InputError("label must not be blank.")
    if form.train:
        project = app_state.projects.get(batch.model or "")
        if not (source := app_state.results.find_source(batch, result)):
            raise _make_expiry_error()
        model = app_state.get_model(project.id).model
        add_corrected_recording(project, source, form.label.strip(), model, entry.rpm)
    return correct_measurement(app_state, entry.id, form)


@router.get("/measurements/{measurement_id}")
def show_measurement_page(app_state: StateDependency, measurement_id: MeasurementId) -> Response:
    entry = app_state.database.get_measurement(measurement_id)
    result = Result.from_history(entry)
    if location := app_state.results.find_location(result):
        return RedirectResponse("/results/{}/{}".format(*location), 303)
    return _render_result_page(
        app_state,
        "result.html",
        None,
        result=result,
        entry=entry,
        url=f"/measurements/{entry.id}",
        has_source=False,
    )


@router.post("/measurements/{measurement_id}/correction")
def correct_measurement(
    app_state: StateDependency, measurement_id: MeasurementId, form: CorrectionForm
) -> Redirect:
    app_state.database.record_correction(measurement_id, form.label, form.note)
    return {"next": ""}


@router.post("/measurements/{measurement_id}/delete")
def delete_measurement(app_state: StateDependency, measurement_id: MeasurementId) -> Redirect:
    app_state.database.remove_measurements([measurement_id])
    return {"next": "/history"}


def _render_result_page(
    app_state: AppState, template: str, batch: ResultBatch | None, **context: Any
) -> HTMLResponse:
    loaded_model = None
    if batch and batch.model:
        with suppress(RequestError):  # Results outlive their model.
            loaded_model = app_state.get_model(batch.model, batch.model_version)
    project = loaded_model.project if loaded_model else None
    is_correctable = project and loaded_model and not loaded_model.model.is_tabular
    return render_project_page(
        app_state,
        template,
        project,
        batch=batch,
        loaded_model=loaded_model,
        project_labels=project.list_labels() if project and is_correctable else None,
        unit_names=[unit.name for unit in app_state.database.get_units()],
        **context,
    )


def _find_entry(app_state: AppState, result: Result) -> HistoryEntry | None:
    """Return the measurement of `result`, unless it was deleted or its id was given to another."""
    with suppress(InputError):
        entry = app_state.database.get_measurement(result.measurement_id or 0)
        return entry if Result.from_history(entry).time == result.time else None
    return None


def _find_own_measurements(app_state: AppState, batch: ResultBatch) -> set[int]:
    """Return the ids of the measurements that `batch` added, and that still exist."""
    entries = (_find_entry(app_state, result) for result in batch.results if result.is_new)
    return {entry.id for entry in entries if entry}


def _redirect_to_batch(batch: ResultBatch) -> Redirect:
    return {"next": f"/results/{batch.id}" + "/0" * (len(batch.results) == 1)}


def _make_expiry_error() -> RequestError:
    return RequestError(404, "The files of these results are no longer stored. Upload them again.")
