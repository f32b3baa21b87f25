"""Creation of a `ResultBatch` from the browser's upload, and its downloads."""

from collections.abc import Mapping
from dataclasses import fields as list_dataclass_fields
from datetime import datetime
from pathlib import Path
from typing import Any

from faultsift.analysis import Finding
from faultsift.csv_output import format_csv_line
from faultsift.diagnoser.batch import format_csv_row, get_csv_header
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.verdict import TimelineSegment, Verdict
from faultsift.errors import InputError
from faultsift.fleet import AddOutcome
from faultsift.service.computation import Processed
from faultsift.service.facts import serialize_time
from faultsift.service.fields import TypedFileFields
from faultsift.service.inputs import MissingFacts, find_missing_facts, list_recordings, read_tables
from faultsift.service.messages import translate_for_app
from faultsift.service.processing import Processor, get_current_time
from faultsift.service.results import Result, ResultBatch
from faultsift.service.staging import StagedUpload
from faultsift.service.state import AppState, LoadedModel
from faultsift.text import format_count

_ANALYSIS_COLUMNS = ("file", "unit", "time", "status", "reason", "velocity_rms_mm_s", "iso_zone")


def describe_upload(
    upload: StagedUpload, loaded_model: LoadedModel | None, form: Mapping[str, Any]
) -> ResultBatch:
    """Return a batch without results for `upload`."""
    if not upload.names:
        raise InputError(" ".join(["There is no recording or table to read.", *upload.warnings]))
    batch = ResultBatch(
        id=upload.id,
        created=get_current_time(),
        file_names=upload.names,
        results=[],
        warnings=upload.warnings,
    )
    if loaded_model:
        batch = batch.model_copy(
            update={
                "model": loaded_model.id,
                "model_version": loaded_model.version,
                "model_name": loaded_model.name,
            }
        )
    return replace_form(batch, form)


def replace_form(batch: ResultBatch, form: Mapping[str, Any]) -> ResultBatch:
    """Return `batch` with the non-blank fields of `form`."""
    names = (name for name in TypedFileFields.model_fields if isinstance(form.get(name), str))
    return batch.model_copy(
        update={"form": {name: form[name].strip() for name in names if form[name].strip()}}
    )


def process_batch(
    app_state: AppState, batch: ResultBatch, directory: Path, *, check_facts: bool
) -> ResultBatch | MissingFacts:
    """Return `batch` with results for its files in `directory`, and add them to the history.

    With `check_facts`, return the facts that are missing instead, if there are any.
    """
    fields = TypedFileFields.model_validate(batch.form)
    model = app_state.get_model(batch.model, batch.model_version).model if batch.model else None
    time = fields.to_read_options().time
    processor = Processor(
        app_state, model, batch.created if time is None else time, always_analyze=True
    )
    warnings = list(batch.warnings)
    if model and model.is_tabular:
        items = processor.process_tables(
            read_tables(directory, batch.file_names, fields), fields.unit
        )
    else:
        upload = list_recordings(directory, batch.file_names, fields)
        if check_facts and (
            missing := find_missing_facts(upload.sources, model, app_state.database)
        ):
            return missing
        reason = "The manifest lists this file, but it was not uploaded, or its name is ambiguous."
        items = processor.process_recordings(upload.sources)
        items += [processor.make_refusal(row, reason) for row in upload.missing]
        warnings += upload.warnings
        if upload.missing:
            count = format_count(len(upload.missing), "recording")
            warnings.append(f"Listed in the manifest but not uploaded, and so refused: {count}.")
    outcomes = processor.store_measurements(items)
    # Replacing at once would report a measurement that an earlier upload made as added.
    pairs = zip(items, outcomes, strict=True)
    repeated = [item for item, outcome in pairs if outcome and outcome.outcome != "added"]
    processor.store_measurements(repeated, replace=True)
    warnings += [
        f"{outcome.file} is not in the history: {outcome.reason}"
        for outcome in outcomes
        if outcome and outcome.measurement_id is None
    ][:5]
    own_ids = {result.measurement_id for result in batch.results if result.is_new}
    results = [_make_result(*pair, own_ids) for pair in zip(items, outcomes, strict=True)]
    return batch.model_copy(update={"results": results, "warnings": list(dict.fromkeys(warnings))})


def restore_verdicts(batch: ResultBatch) -> list[Verdict]:
    """Return the stored verdicts of `batch` as objects."""

    def build_record[T](record_class: type[T], document: dict[str, Any], **values: Any) -> T:
        names = {item.name for item in list_dataclass_fields(record_class)}  # type: ignore[arg-type]
        return record_class(**{name: document[name] for name in names & document.keys()} | values)

    def restore_verdict(document: dict[str, Any]) -> Verdict:
        time = document["time"]
        return build_record(
            Verdict,
            document,
            reason=translate_for_app(document["reason"]),
            time=datetime.fromisoformat(time) if isinstance(time, str) else time,
            timeline=tuple(build_record(TimelineSegment, item) for item in document["timeline"]),
            findings=tuple(build_record(Finding, item) for item in document["findings"]),
        )

    return [restore_verdict(result.verdict) for result in batch.results if result.verdict]


def format_batch_csv(batch: ResultBatch, model: Diagnoser | None) -> str:
    """Return the verdicts of `model` as ``diagnose`` writes them, or the analyses, as CSV."""
    rows: list[Any]
    if model:
        rows = [
            get_csv_header(model),
            *(format_csv_row(model, verdict) for verdict in restore_verdicts(batch)),
        ]
    else:
        rows = [[*_ANALYSIS_COLUMNS, "rpm", "findings"]]
        for analysis in filter(None, (result.analysis for result in batch.results)):
            findings = "; ".join(
                "{fault} ({confidence}, {channel}, {frequency_hz:.1f} Hz)".format_map(finding)
                for finding in analysis["findings"]
            )
            rows.append([*map(analysis.get, _ANALYSIS_COLUMNS), analysis["speed"]["rpm"], findings])
    return "".join(map(format_csv_line, rows))


def _make_result(item: Processed, outcome: AddOutcome | None, own_ids: set[int | None]) -> Result:
    primary = item.verdict or item.analysis
    assert primary
    time = item.measurement and item.measurement.time
    return Result(
        file=primary.file,
        row=item.verdict and item.verdict.row,
        unit=primary.unit,
        time=serialize_time(time.to_time() if time else primary.time),
        analysis=item.analysis and item.analysis.to_dict(),
        verdict=item.verdict and item.verdict.to_dict(),
        facts=item.facts,
        measurement_id=outcome.measurement_id if outcome else None,
        is_new=bool(
            outcome and (outcome.outcome != "duplicate" or outcome.measurement_id in own_ids)
        ),
    )
