"""Routes of a trained model: its report, its download and the diagnosis of uploaded files."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi.responses import FileResponse, HTMLResponse, Response

from faultsift.service.limits import RequestError
from faultsift.service.messages import name_fields
from faultsift.service.pages.projects import render_project_page
from faultsift.service.pages.results import get_form_context, process_upload
from faultsift.service.pages.uploads import UploadDependency, UploadForm
from faultsift.service.projects.store import REPORT_FILENAME
from faultsift.service.rendering import make_attachment_header
from faultsift.service.state import LoadedModel, StateDependency

router = APIRouter(prefix="/models/{model_id}")


def _get_model(
    app_state: StateDependency, model_id: str, version: int | None = None
) -> LoadedModel:
    return app_state.get_model(model_id, version)


ModelDependency = Annotated[LoadedModel, Depends(_get_model)]


@router.get("")
def show_report_page(app_state: StateDependency, loaded_model: ModelDependency) -> HTMLResponse:
    return render_project_page(
        app_state, "report.html", loaded_model.project, loaded_model=loaded_model
    )


@router.get("/report.html")
def get_training_report(loaded_model: ModelDependency, save: bool = False) -> HTMLResponse:
    if loaded_model.project:
        document = loaded_model.file.with_name(REPORT_FILENAME).read_bytes().decode()
    else:
        from faultsift.workflow.reporting import make_report

        document = make_report(loaded_model.model).html
    headers = make_attachment_header(loaded_model.name, ".html") if save else None
    return HTMLResponse(name_fields(document), headers=headers)


@router.get("/model.fsm")
def download_model(loaded_model: ModelDependency) -> Response:
    if not loaded_model.file.is_file():
        raise RequestError(404, "The model's file was moved or deleted after the server started.")
    headers = make_attachment_header(loaded_model.name, ".fsm")
    return FileResponse(loaded_model.file, headers=headers, media_type="application/octet-stream")


@router.get("/diagnose")
def show_diagnose_page(
    app_state: StateDependency, loaded_model: ModelDependency, like: str = ""
) -> HTMLResponse:
    return render_project_page(
        app_state,
        "diagnose.html",
        loaded_model.project,
        loaded_model=loaded_model,
        **get_form_context(app_state, like),
    )


@router.post("/diagnose")
def diagnose_uploads(
    app_state: StateDependency, loaded_model: ModelDependency, form: UploadDependency
) -> dict[str, Any]:
    return process_upload(app_state, form, loaded_model)


@router.post("/example")
def diagnose_example(app_state: StateDependency, loaded_model: ModelDependency) -> dict[str, Any]:
    from faultsift.datasets import save_recordings, simulate_fleet

    upload = app_state.staging.create_upload()
    fleet = simulate_fleet(units_per_class=1, recordings_per_unit=1, seed=1)
    # Without units, simulated machines stay out of the fleet.
    recordings = [replace(recording, unit=None) for recording in fleet]
    save_recordings(recordings, upload.directory / "simulated-new.csv")
    upload.scan_directory()
    return process_upload(app_state, UploadForm(upload, {}), loaded_model)
