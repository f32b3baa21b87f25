"""The request bodies of the JSON API, and their conversion to results."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import UploadFile
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, Field

from faultsift.data import Recording
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.errors import InputError
from faultsift.io.limits import MAX_CHANNELS
from faultsift.io.sample_messages import Samples, make_recording
from faultsift.service import limits
from faultsift.service.fields import FileFields, Rate, RecordingFields, RequestModel
from faultsift.service.inputs import list_recordings
from faultsift.service.messages import translate_for_api
from faultsift.service.processing import Processed, Processor, get_current_time
from faultsift.service.state import AppState
from faultsift.service.uploads import store_uploads


class KeepQuery(RequestModel):
    """Selects whether the results are stored."""

    keep: bool = Field(True, description="With false, the result is not added to the history.")


class FilesForm(FileFields):
    """Uploaded files."""

    file: list[UploadFile] = Field(
        max_length=limits.MAX_UPLOAD_FILES,
        description="Recordings, with or without a manifest; or tables. Repeat it for several.",
    )

    @contextmanager
    def store_files(self, app_state: AppState) -> Iterator[tuple[Path, list[str]]]:
        """Yield the directory and the names of the files, which are deleted afterwards."""
        upload = app_state.staging.create_upload(evictable=False)
        try:
            uploads = ((item.filename or "", item.file) for item in self.file)
            yield upload.directory, store_uploads(uploads, upload.directory)
        finally:
            app_state.staging.discard_upload(upload)

    def process_recordings(self, processor: Processor) -> list[Processed]:
        """Process the files as recordings."""
        with self.store_files(processor.app_state) as (directory, names):
            return processor.process_recordings(list_recordings(directory, names, self).sources)


class SamplesRequest(RecordingFields):
    """One recording."""

    model_config = ConfigDict(strict=True, allow_inf_nan=True)

    samples: (
        Samples
        | Annotated[list[Samples], Field(fail_fast=True, max_length=MAX_CHANNELS)]
        | Annotated[dict[str, Samples], Field(max_length=MAX_CHANNELS)]
    ) = Field(
        union_mode="left_to_right",
        description="One channel; a list of channels in the model's order; or channels by name.",
    )
    rate: float | Annotated[list[float], Field(fail_fast=True)] = Field(
        description="In Hz: one for all channels, or one for each."
    )

    def to_recording(self) -> Recording:
        """Return the samples with their metadata."""
        samples: Any = self.samples
        if not isinstance(samples, dict) and not (len(samples) and np.ndim(samples[0])):
            samples = [samples]
        return _make_recording(samples, self.rate, self)


class BinaryQuery(KeepQuery, RecordingFields):
    """The format of binary samples."""

    rate: Rate = Field(description="In Hz.")
    channels: int = Field(
        1, ge=1, le=MAX_CHANNELS, description="Interleaved, in the model's order."
    )

    def to_recording(self, content: bytes) -> Recording:
        """Return the samples in `content` with their metadata."""
        if len(content) % (4 * self.channels):
            raise InputError(
                f"The body has {len(content)} bytes, which is not a multiple of one 4-byte float "
                f"for each of channels={self.channels}."
            )
        samples = list(np.frombuffer(content, "<f4").reshape(-1, self.channels).T)
        return _make_recording(samples, self.rate, self)


def describe_body(model_class: type[RequestModel] | None) -> dict[str, Any]:
    """Return the OpenAPI description of a JSON or binary body that a route parses itself."""
    content = (
        {"application/json": {"schema": model_class.model_json_schema()}}
        if model_class
        else {"application/octet-stream": {"schema": {"type": "string"}}}
    )
    return {"requestBody": {"required": True, "content": content}}


def make_processor(app_state: AppState, model: Diagnoser | None, *, keep: bool) -> Processor:
    """Return the processor for a request that arrives now."""
    return Processor(app_state, model, get_current_time(), keep)


def store_and_serialize(processor: Processor, items: Sequence[Processed]) -> list[dict[str, Any]]:
    """Add `items` to the history, and return each verdict or analysis with its id there."""
    documents = []
    for item, outcome in zip(items, processor.store_measurements(items), strict=True):
        result = item.verdict or item.analysis
        assert result
        document = result.to_dict()
        document["reason"] = translate_for_api(result.reason)
        for check in document.get("skipped_checks", ()):
            check["reason"] = translate_for_api(check["reason"])
        documents.append(document | {"measurement_id": outcome and outcome.measurement_id})
    return documents


async def respond_from_executor(app_state: AppState, compute: Callable[[], Any]) -> JSONResponse:
    """Run `compute` and encode its result on the threads that are reserved for computation."""
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(app_state.executor, lambda: JSONResponse(compute()))


def _make_recording(
    samples: list[Any] | dict[str, Any], rate: float | list[float], fields: RecordingFields
) -> Recording:
    if (highest := np.max(rate, initial=0)) > limits.MAX_RATE_HZ:
        raise InputError(f"rate must be at most {limits.MAX_RATE_HZ:g} Hz, got {highest:g}.")
    return make_recording(samples, rate, fields.to_read_options(), name="samples", unit=fields.unit)
