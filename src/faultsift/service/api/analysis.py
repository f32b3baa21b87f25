"""Analysis without a model."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request
from fastapi.responses import JSONResponse

from faultsift.io.sample_messages import parse_message
from faultsift.service.api.requests import (
    BinaryQuery,
    FilesForm,
    KeepQuery,
    SamplesRequest,
    describe_body,
    make_processor,
    respond_from_executor,
    store_and_serialize,
)
from faultsift.service.computation import Processed
from faultsift.service.processing import Processor
from faultsift.service.state import AppState, StateDependency

router = APIRouter(prefix="/analyze", tags=["Analysis"])


@router.post("")
async def analyze_files(
    app_state: StateDependency,
    query: Annotated[KeepQuery, Query()],
    form: Annotated[FilesForm, Form(media_type="multipart/form-data")],
) -> JSONResponse:
    """Return the speed, findings and severity of each uploaded recording."""
    return await _run_analysis(app_state, query, form.process_recordings)


@router.post("/samples", openapi_extra=describe_body(SamplesRequest))
async def analyze_samples(
    app_state: StateDependency, query: Annotated[KeepQuery, Query()], request: Request
) -> JSONResponse:
    """Analyze one recording, sent as numbers in JSON."""
    content = await request.body()

    def process(processor: Processor) -> list[Processed]:
        recording = parse_message(SamplesRequest, content).to_recording()
        return processor.process_recordings([recording])

    return await _run_analysis(app_state, query, process)


@router.post("/binary", openapi_extra=describe_body(None))
async def analyze_binary(
    app_state: StateDependency, query: Annotated[BinaryQuery, Query()], request: Request
) -> JSONResponse:
    """Analyze one recording, sent as little-endian 32-bit floats. This is the fastest format."""
    content = await request.body()
    return await _run_analysis(
        app_state,
        query,
        lambda processor: processor.process_recordings([query.to_recording(content)]),
    )


async def _run_analysis(
    app_state: AppState, query: KeepQuery, process: Callable[[Processor], list[Processed]]
) -> JSONResponse:
    def analyze() -> list[dict[str, Any]]:
        processor = make_processor(app_state, None, keep=query.keep)
        return store_and_serialize(processor, process(processor))

    return await respond_from_executor(app_state, analyze)
