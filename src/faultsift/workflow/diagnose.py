"""The ``diagnose`` command: apply one model to many inputs."""

from collections.abc import Iterable
from typing import Any, Unpack

from faultsift.csv_output import write_csv
from faultsift.diagnoser.batch import (
    VerdictList,
    format_csv_row,
    get_csv_header,
    open_batch,
    resolve_model,
)
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.verdict import Verdict
from faultsift.errors import InputError
from faultsift.files import PathLike, check_outputs
from faultsift.io.arrays import convert_array_input
from faultsift.io.inputs import DataOptions, parse_read_options
from faultsift.parallel import use_cluster, use_jobs


def diagnose(
    model: Diagnoser | PathLike,
    inputs: Any,
    *,
    out: PathLike | None = None,
    report: PathLike | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    **options: Unpack[DataOptions],
) -> list[Verdict]:
    """Return a verdict for each recording or row, in input order.

    Parameters
    ----------
    model : Diagnoser or path
        A model, or its file.
    inputs : path, Recording, DataFrame, array, or a list of these
        Files, directories and manifests; or tables, for a model that was trained on a table.
    out, report : path, optional
        The paths of the CSV file of verdicts and of the HTML report.
    jobs, cluster, **options
        As for `train`.

    Raises
    ------
    InputError
        If an input does not exist, or none can be read. Otherwise an unusable or unreadable
        recording gets the status ``refused``, and the others are still diagnosed.
    """
    inputs, options = convert_array_input(inputs, None, options)
    read_options, inputs = parse_read_options(options), _to_input_list(inputs)
    model_paths = [] if isinstance(model, Diagnoser) else [model]
    model = resolve_model(model)
    batch = open_batch(model, inputs, read_options)
    check_outputs([out, report], [*model_paths, *batch.paths])
    with use_jobs(jobs), use_cluster(cluster):
        verdicts = batch.diagnose()
    if out is not None:
        rows = (format_csv_row(model, verdict) for verdict in verdicts)
        write_csv(out, get_csv_header(model), rows)
    if report is not None:
        from faultsift.report.builders import build_diagnosis_report

        build_diagnosis_report(model, verdicts, batch.sources).save(report)
    return VerdictList(verdicts, model, batch.sources)


def _to_input_list(inputs: Any) -> list[Any]:
    if isinstance(inputs, str) or hasattr(inputs, "columns") or not isinstance(inputs, Iterable):
        return [inputs]
    if not (input_list := list(inputs)):
        raise InputError("inputs is empty. Give at least one file, directory or recording.")
    return input_list
