"""The ``analyze`` command: vibration analysis of many inputs, without training."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from faultsift.analysis.pipeline import analyze_recording
from faultsift.analysis.results import Analysis
from faultsift.data import Recording
from faultsift.errors import InputError, MissingExtraError
from faultsift.files import PathLike, check_outputs
from faultsift.io.inputs import (
    DataOptions,
    RecordingSource,
    list_input_files,
    list_sources,
    parse_read_options,
)
from faultsift.parallel import parallel_map, use_cluster, use_jobs

if TYPE_CHECKING:
    from faultsift.report.document import Report

#: A report plots this many recordings, the most urgent first.
_MAX_PLOTTED_RECORDINGS = 6


def analyze(
    inputs: Any,
    *,
    report: PathLike | None = None,
    spectra: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    **options: Unpack[DataOptions],
) -> list[Analysis]:
    """Return the speed, findings and severity of each recording, in input order.

    Parameters
    ----------
    inputs : path, Recording, or a list of these
        Files, directories and manifests.
    report : path, optional
        The path of the HTML report.
    spectra : bool
        Whether each channel keeps its curves, which `make_report` needs for plots.
    jobs, cluster, **options
        As for `train`. `rpm`, `tacho`, `bearing`, `physical_unit` and `machine_class` each enable
        more checks.

    Raises
    ------
    InputError
        If an input does not exist, or none can be read. Otherwise an unusable or unreadable
        recording gets the status ``refused``, and the others are still analysed.

    Examples
    --------
    >>> from faultsift.datasets import simulate_fleet
    >>> [result] = analyze(simulate_fleet(faults=["outer"], units_per_class=1)[0])
    >>> result.status, result.findings[0].fault
    ('fault', 'outer-race')
    """
    is_collection = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    inputs = list(inputs) if is_collection and not hasattr(inputs, "columns") else [inputs]
    if not inputs:
        raise InputError("inputs is empty. Give at least one file, directory or recording.")
    sources = list_sources(inputs, parse_read_options(options))
    input_paths = [path for data in inputs for path in list_input_files(data, [])]
    check_outputs([report], [*input_paths, *list_input_files(sources, sources)])
    spectra = spectra or (report is not None and len(sources) <= _MAX_PLOTTED_RECORDINGS)
    with use_jobs(jobs), use_cluster(cluster):
        task = partial(_try_analyze, spectra=spectra)
        results = parallel_map(task, sources, stage="Analysing", picklable=True)
    if all(error for _, error in results) and (first_error := results[0][1]):
        raise first_error
    analyses = [analysis for analysis, _ in results]
    if report is not None:
        build_analysis_report(analyses, sources).save(report)
    return analyses


def build_analysis_report(
    analyses: Sequence[Analysis], sources: Sequence[RecordingSource]
) -> Report:
    """Return the report. The `sources` of plotted `analyses` without spectra are analysed again."""
    from faultsift.report.analysis import rank_analyses, render_analysis_report

    plotted = list(analyses)
    for index in rank_analyses(analyses)[:_MAX_PLOTTED_RECORDINGS]:
        if not any(channel.spectra for channel in analyses[index].channels):
            plotted[index] = _try_analyze(sources[index], spectra=True)[0]
    return render_analysis_report(plotted)


def _try_analyze(source: RecordingSource, spectra: bool) -> tuple[Analysis, Exception | None]:
    """Return the analysis of `source`, and the error if it could not be read."""
    try:
        recording = source if isinstance(source, Recording) else source.read()
        return analyze_recording(recording, spectra=spectra), None
    except (InputError, MissingExtraError) as error:
        refusal = Analysis(file=source.name, unit=source.unit, status="refused", reason=str(error))
        return refusal, error
