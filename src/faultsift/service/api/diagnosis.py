"""Diagnosis with a model, and the list of models."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import GenericAlias
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from fastapi import APIRouter, Form, Query, Request
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, Field, create_model

from faultsift import __version__, io
from faultsift.data import Recording
from faultsift.diagnoser.verdict import Verdict
from faultsift.errors import InputError
from faultsift.io.limits import MAX_COLUMNS
from faultsift.io.sample_messages import parse_message
from faultsift.service import limits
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
from faultsift.service.fields import OptionalText, RequestModel
from faultsift.service.inputs import read_tables
from faultsift.service.limits import RequestError
from faultsift.service.processing import Processor
from faultsift.service.state import DEFAULT_MODEL_ID, AppState, StateDependency

if TYPE_CHECKING:
    from faultsift.io import Table

router = APIRouter(tags=["Diagnosis"])

Cell = float | str | None
Documents = list[dict[str, Any]]
_MAX_CELLS = 2**22


def _describe_verdicts() -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI description of a list of verdicts, from the fields of `Verdict`."""
    fields: dict[str, Any] = get_type_hints(Verdict) | {"measurement_id": int | None}
    del fields["analysis"]
    document_class = create_model("Verdict", __doc__=Verdict.__doc__, **fields)
    return {200: {"model": GenericAlias(list, document_class)}}


_VERDICT_RESPONSES = _describe_verdicts()


class ModelQuery(KeepQuery):
    """Selects the model."""

    model: str = Field(DEFAULT_MODEL_ID, description="An id from /api/models.")


class StreamQuery(ModelQuery):
    """Selects the log that rows continue."""

    stream: OptionalText = Field(
        None, description="For a healthy-only model: the name of the log that these rows continue."
    )


class BinaryModelQuery(BinaryQuery, ModelQuery):
    """The model, and the format of binary samples."""


class RowsRequest(RequestModel):
    """Rows of a table."""

    model_config = ConfigDict(strict=True)

    rows: Annotated[
        list[dict[str, Cell] | Annotated[list[Cell], Field(fail_fast=True)]], Field(fail_fast=True)
    ] = Field(min_length=1, description="Each by column name, or as a list in the model's order.")
    unit: OptionalText = Field(None, description="The machine, for rows without a unit column.")

    def to_table(self) -> Table:
        """Return the rows as a table."""
        import pandas as pd

        rows = self.rows
        limits.check_row_count(len(rows))
        if len({len(row) if isinstance(row, list) else None for row in rows}) > 1:
            raise InputError("Send all rows as objects, or all rows as lists of equal length.")
        width = len(rows[0] if isinstance(rows[0], list) else set().union(*rows))
        if width > MAX_COLUMNS or width * len(rows) > _MAX_CELLS:
            raise RequestError(
                413, "There are too many columns or cells. Send the table as a file."
            )
        return io.table_from_frame(pd.DataFrame(rows), Path("rows"))


@router.post("/diagnose", responses=_VERDICT_RESPONSES)
async def diagnose_files(
    app_state: StateDependency,
    query: Annotated[StreamQuery, Query()],
    form: Annotated[FilesForm, Form(media_type="multipart/form-data")],
) -> JSONResponse:
    """Diagnose uploaded files. A table gets one verdict per row."""

    def diagnose(processor: Processor) -> Documents:
        if not (processor.model and processor.model.is_tabular):
            return store_and_serialize(processor, form.process_recordings(processor))
        with form.store_files(app_state) as (directory, names):
            tables = read_tables(directory, names, form)
        if (time := form.to_read_options().time) is not None:
            processor = replace(processor, default_time=time)
        return _diagnose_tables(processor, tables, query.model, query.stream, form.unit)

    return await _run_diagnosis(app_state, query, diagnose)


@router.post(
    "/diagnose/samples", responses=_VERDICT_RESPONSES, openapi_extra=describe_body(SamplesRequest)
)
async def diagnose_samples(
    app_state: StateDependency, query: Annotated[ModelQuery, Query()], request: Request
) -> JSONResponse:
    """Diagnose one recording, sent as numbers in JSON."""
    content = await request.body()

    def diagnose(processor: Processor) -> Documents:
        return _diagnose_recording(processor, parse_message(SamplesRequest, content).to_recording())

    return await _run_diagnosis(app_state, query, diagnose)


@router.post("/diagnose/binary", responses=_VERDICT_RESPONSES, openapi_extra=describe_body(None))
async def diagnose_binary(
    app_state: StateDependency, query: Annotated[BinaryModelQuery, Query()], request: Request
) -> JSONResponse:
    """Diagnose one recording, sent as little-endian 32-bit floats. This is the fastest format."""
    content = await request.body()
    return await _run_diagnosis(
        app_state,
        query,
        lambda processor: _diagnose_recording(processor, query.to_recording(content)),
    )


@router.post(
    "/diagnose/rows", responses=_VERDICT_RESPONSES, openapi_extra=describe_body(RowsRequest)
)
async def diagnose_rows(
    app_state: StateDependency, query: Annotated[StreamQuery, Query()], request: Request
) -> JSONResponse:
    """Diagnose rows with a model that was trained on a table.

    A healthy-only model of a log continues from the previous request with the same stream and unit.
    """
    content = await request.body()

    def diagnose(processor: Processor) -> Documents:
        if not (processor.model and processor.model.is_tabular):
            raise InputError("This model diagnoses recordings. Send a file or samples.")
        body = RowsRequest.model_validate_json(content)
        stream = query.stream or "default"
        return _diagnose_tables(processor, [body.to_table()], query.model, stream, body.unit)

    return await _run_diagnosis(app_state, query, diagnose)


@router.get("/models")
def list_models(app_state: StateDependency) -> list[dict[str, str]]:
    """List the id and name of each model. The one that the server started with is 'default'."""
    return [
        {"id": model_id, "name": app_state.remove_server_paths(name)}
        for model_id, name in app_state.list_model_names().items()
    ]


@router.get("/models/{model}")
def get_model_details(app_state: StateDependency, model: str) -> dict[str, Any]:
    """Return a model's classes, inputs, scores and warnings."""
    loaded_model = app_state.get_model(model)
    details = loaded_model.model.summary()
    # These fields contain training file names, which may be paths on the server.
    del details["evaluation"]["cases"], details["provenance"]["data_hashes"]
    name = app_state.remove_server_paths(loaded_model.name)
    return {"id": loaded_model.id, "name": name, **details}


@router.get("/health")
async def get_health() -> dict[str, str]:
    """Return the status 'ok' and faultsift's version."""
    return {"status": "ok", "version": __version__}


async def _run_diagnosis(
    app_state: AppState, query: ModelQuery, diagnose: Callable[[Processor], Documents]
) -> JSONResponse:
    def run() -> Documents:
        model = app_state.get_model(query.model).model
        return diagnose(make_processor(app_state, model, keep=query.keep))

    return await respond_from_executor(app_state, run)


def _diagnose_recording(processor: Processor, recording: Recording) -> Documents:
    if processor.model and processor.model.is_tabular:
        raise InputError("This model was trained on a table. Send a table file or rows.")
    return store_and_serialize(processor, processor.process_recordings([recording]))


def _diagnose_tables(
    processor: Processor, tables: list[Table], model_id: str, name: str | None, unit: str | None
) -> Documents:
    """Continue the log `name` of `unit` with `tables`. Without a name, each is a separate log."""
    if name is None or processor.model is None:
        return store_and_serialize(processor, processor.process_tables(tables, unit))
    streams = processor.app_state.log_streams
    with streams.open_stream(model_id, processor.model, repr((name, unit))) as stream:
        verdicts = [verdict for table in tables for verdict in stream.diagnose(table)]
        return store_and_serialize(processor, processor.process_rows(verdicts, unit))
