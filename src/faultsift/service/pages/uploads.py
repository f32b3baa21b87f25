"""Uploads. The browser sends the files in batches, and then names the upload in a final request."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from faultsift.service import limits
from faultsift.service.staging import StagedUpload
from faultsift.service.state import AppState, StateDependency

router = APIRouter()

#: The response to a POST request: under ``next``, the URL to open, or ``""`` to reload.
Redirect = dict[str, str]


@dataclass(frozen=True)
class UploadForm:
    """A form's text fields, and its files together with those of earlier batches."""

    upload: StagedUpload
    fields: dict[str, str]


async def _receive_form(app_state: AppState, request: Request, upload_id: str | None) -> UploadForm:
    async with request.form(max_files=limits.MAX_UPLOAD_FILES) as form:
        fields = {name: value for name, value in form.items() if isinstance(value, str)}
        upload_id = upload_id or fields.get("upload")
        staging = app_state.staging
        upload = staging.get_upload(upload_id) if upload_id else staging.create_upload()
        files = (item for item in form.getlist("file") if isinstance(item, UploadFile))
        try:
            await run_in_threadpool(
                upload.add_files, [(item.filename or "", item.file) for item in files]
            )
        except Exception:
            staging.discard_upload(upload)
            raise
    return UploadForm(upload, fields)


async def _receive_final_form(app_state: StateDependency, request: Request) -> UploadForm:
    return await _receive_form(app_state, request, None)


UploadDependency = Annotated[UploadForm, Depends(_receive_final_form)]


@router.post("/uploads")
def start_upload(app_state: StateDependency) -> dict[str, str]:
    return {"upload": app_state.staging.create_upload().id}


@router.post("/uploads/{upload_id}")
async def add_batch(app_state: StateDependency, upload_id: str, request: Request) -> dict[str, str]:
    return {"upload": (await _receive_form(app_state, request, upload_id)).upload.id}
