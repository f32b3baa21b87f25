"""`make_report`: the report for the result of a command."""

from collections.abc import Sequence

from faultsift.analysis.results import Analysis
from faultsift.diagnoser.batch import VerdictList
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.verdict import Verdict
from faultsift.errors import InputError
from faultsift.forecasting.result import Forecast
from faultsift.report.analysis import render_analysis_report
from faultsift.report.builders import (
    build_comparison_report,
    build_diagnosis_report,
    build_training_report,
)
from faultsift.report.diagnosis import (
    render_diagnosis_report,
    render_verdict_report,
)
from faultsift.report.document import Report
from faultsift.report.forecast import render_forecast_report
from faultsift.report.training import render_training_report
from faultsift.training.comparison_result import RecipeResult
from faultsift.training.fit import get_training_run


def make_report(
    result: Diagnoser
    | Verdict
    | Sequence[Verdict]
    | Sequence[RecipeResult]
    | Forecast
    | Analysis
    | Sequence[Analysis],
) -> Report:
    """Return the report for a result of `analyze`, `train`, `diagnose`, `compare` or `forecast`.

    Notebooks display it inline, and its ``save`` writes one HTML file. The report for a loaded
    model, or for verdicts copied out of their list, has no signal plots. For those of an analysis,
    call `analyze` with ``spectra=True``.

    Examples
    --------
    >>> import faultsift as fs
    >>> fs.make_report(fs.forecast(range(0, 80, 2), steps=5))
    Report(title='Forecast report')
    """
    if isinstance(result, Diagnoser):
        training = get_training_run(result)
        return build_training_report(training) if training else render_training_report(result, None)
    if isinstance(result, Forecast):
        return render_forecast_report(result)
    if isinstance(result, Verdict):
        return render_verdict_report(None, result, None)
    if isinstance(result, Analysis):
        return render_analysis_report([result])
    if isinstance(result, Sequence) and result:
        if len(analyses := [item for item in result if isinstance(item, Analysis)]) == len(result):
            return render_analysis_report(analyses)
        if isinstance(result, VerdictList):
            return build_diagnosis_report(result.model, result, result.get_sources())
        if len(verdicts := [item for item in result if isinstance(item, Verdict)]) == len(result):
            return render_diagnosis_report(None, verdicts, {})
        if len(results := [item for item in result if isinstance(item, RecipeResult)]) == len(
            result
        ):
            return build_comparison_report(results)
    raise InputError(
        f"Cannot make a report for a result of type {type(result).__name__}. Pass the return "
        "value of analyze, train, load, diagnose, compare or forecast."
    )
