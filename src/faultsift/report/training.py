"""The training report."""

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.report import breakdown, feature_plots
from faultsift.report.data import Decomposition, RowsByClass, TrainingReportData
from faultsift.report.document import Report, has_simulated_paths, render_report
from faultsift.report.figures import FULL_WIDTH, HALF_WIDTH, RenderedFigure, render_figure
from faultsift.report.formatting import format_percent, truncate_middle
from faultsift.report.optimizer_plots import plot_convergence
from faultsift.report.score_plots import plot_confusion, plot_escapes
from faultsift.report.signal_panels import render_signal_panels
from faultsift.report.signal_plots import plot_mode_correlations, plot_modes
from faultsift.report.style import add_legend
from faultsift.report.time_plots import plot_alarm_level

_MAX_CURVES = 12


def render_training_report(model: Diagnoser, data: TrainingReportData | None) -> Report:
    """Render the report for `model`. Without `data`, plots of the training set are omitted."""
    evaluation, cases = model.evaluation, model.evaluation.cases
    has_data, data = data is not None, data or TrainingReportData()
    names, hashes = model.layout.names(), model.provenance.data_hashes
    n_classes = len(evaluation.per_class)
    signal_noun = "block" if evaluation.split == "time" else "recording"
    return render_report(
        "training.html",
        "Training report",
        model=model,
        evaluation=evaluation,
        has_data=has_data,
        is_anomaly_detector=model.is_healthy_only,
        is_expert_matrix=bool(getattr(model.layout, "degrees", None)),
        simulated=has_simulated_paths(hashes),
        case_noun="row" if model.is_tabular else signal_noun,
        confusion=_render_confusion(model),
        escape_figure=_render_escapes(model),
        units=breakdown.score_by_unit(cases),
        conditions=breakdown.score_by_condition(cases),
        misclassified_indices=breakdown.rank_misclassifications(cases),
        typical_panels={
            label: render_signal_panels(excerpt) for label, excerpt in data.typical_excerpts.items()
        },
        misclassified_panels={
            index: render_signal_panels(excerpt)
            for index, excerpt in data.misclassified_excerpts.items()
        },
        anomaly_figure=_render_anomaly_scores(data, "Row" if model.is_tabular else "Window"),
        feature_names=[names[column] for column in model.judge.columns],
        feature_figures=list(_render_features(data, n_classes)),
        recipe_figures=[
            *_render_modes(data.decomposition),
            *_render_recipe_figures(data, n_classes),
            *_render_convergence(model.tuning),
        ],
        tuned_parameters=list(_collect_tuned_parameters(model.tuning).items()),
        candidates=model.tuning.get("candidates"),
        combined_digest=hashlib.sha256("".join(sorted(hashes.values())).encode()).hexdigest(),
    )


def _render_confusion(model: Diagnoser) -> RenderedFigure | None:
    if model.evaluation.balanced_accuracy is None:
        return None
    n_classes = len(model.evaluation.classes)
    return render_figure(
        "Confusion matrix",
        partial(plot_confusion, evaluation=model.evaluation),
        caption="Correct predictions are on the diagonal. Shading is normalised by row.",
        width=HALF_WIDTH if n_classes <= 10 else FULL_WIDTH,
        height=min(2.2 + 0.22 * n_classes, 8.0),
    )


def _render_escapes(model: Diagnoser) -> RenderedFigure | None:
    cases = model.evaluation.cases
    has_both = model.healthy in cases.truth and len(set(cases.truth)) > 1
    if model.healthy is None or not (has_both and any(cases.healthy_probability)):
        return None
    return render_figure(
        "Escapes against false rejects",
        partial(plot_escapes, evaluation=model.evaluation, healthy=model.healthy),
        caption="The line varies the threshold on held-out cases. The point includes all checks.",
    )


def _render_anomaly_scores(data: TrainingReportData, noun: str) -> RenderedFigure | None:
    if not (anomalies := data.anomaly_scores):
        return None
    label = f"{noun} of the training data"
    return render_figure(
        "Anomaly score on the training data",
        partial(plot_alarm_level, levels=anomalies.scores, faulty=anomalies.is_faulty, label=label),
        caption="The final model was fitted on the healthy rows, so new data scores higher.",
        width=FULL_WIDTH,
    )


def _render_features(data: TrainingReportData, n_classes: int) -> Iterator[RenderedFigure]:
    if separations := data.separations:
        draw = partial(feature_plots.plot_separations, separations=separations)
        caption = "The longer the bar, the less the classes overlap."
        yield render_figure(
            "Univariate ranking", draw, caption=caption, height=_compute_height(len(separations))
        )
    for name, by_class in data.top_features.items():
        yield render_figure(
            truncate_middle(name),
            partial(feature_plots.plot_feature_spread, by_class=by_class, name=name),
            caption="Median, interquartile range and 5th to 95th percentile."
            + _describe_omitted_classes(by_class, n_classes),
            height=_compute_height(len(by_class)),
        )


def _render_modes(decomposition: Decomposition | None) -> Iterator[RenderedFigure]:
    if decomposition:
        height = 0.9 + 0.32 * len(decomposition.modes)
        yield render_figure(
            f"{decomposition.method.upper()} modes",
            partial(plot_modes, modes=decomposition.modes, rate_hz=decomposition.rate_hz),
            caption=f"One window of {truncate_middle(decomposition.recording)} "
            f"({truncate_middle(decomposition.label)}). Each mode is scaled independently.",
            height=height,
        )
        yield render_figure(
            "Mode selection",
            partial(
                plot_mode_correlations,
                correlations=decomposition.correlations,
                count=decomposition.n_kept,
            ),
            caption="Features are computed from the filled modes, which correlate most strongly.",
            height=height,
        )


def _render_recipe_figures(data: TrainingReportData, n_classes: int) -> Iterator[RenderedFigure]:
    for name, by_class in data.entropies.items():
        yield render_figure(
            f"{name} against scale",
            partial(feature_plots.plot_entropy_scales, by_class=by_class),
            caption="Median and interquartile range of each class."
            + _describe_omitted_classes(by_class, n_classes),
            height=3.1 + 0.08 * len(by_class),
        )
    for channel, (by_class, rate_hz) in data.bands.items():
        yield render_figure(
            f"Band energies of {truncate_middle(channel)}",
            partial(feature_plots.plot_band_energies, by_class=by_class, rate_hz=rate_hz),
            caption="Median wavelet packet energy of each class."
            + _describe_omitted_classes(by_class, n_classes),
            height=3.1 + 0.08 * len(by_class),
        )
    for by_class, stage in zip(data.embeddings or (), ("before", "after"), strict=False):
        yield render_figure(
            f"LargeVis embedding {stage} kernel PCA",
            partial(feature_plots.plot_embedding, by_class=by_class),
            caption="Nearby points have similar feature values."
            + _describe_omitted_classes(by_class, n_classes),
            height=3.4 + 0.08 * len(by_class),
        )
    if data.correlations:
        matrix, names = data.correlations
        yield render_figure(
            "Spearman correlations",
            partial(feature_plots.plot_correlations, matrix=matrix, names=names),
            caption="Pairs of columns near 1 or −1 are redundant.",
            height=4.0,
        )


def _render_convergence(tuning: dict[str, Any]) -> Iterator[RenderedFigure]:
    searches = tuning.get("classes") or {tuning.get("optimizer", ""): tuning}
    runs = {
        name: search["convergence"] for name, search in searches.items() if "convergence" in search
    }
    if not (runs := {name: run for name, run in runs.items() if run["error"]}):
        return
    steps = np.unique(np.concatenate([run["evaluations"] for run in runs.values()]))
    curves = {
        name: np.interp(steps, run["evaluations"], run["error"])
        for name, run in list(runs.items())[:_MAX_CURVES]
    }

    def draw(axes: Axes) -> None:
        label = "Cross-validated error"
        add_legend(plot_convergence(axes, curves, steps.tolist(), label=label))

    caption = "The best error so far in the final tuning. It is optimistically biased."
    yield render_figure("Convergence", draw, caption=caption, height=3.1 + 0.08 * len(curves))


def _collect_tuned_parameters(tuning: dict[str, Any]) -> dict[str, Any]:
    """Return the tuned parameters, for the entire model or for each class."""
    parameters: dict[str, Any] = {
        name: tuning[name] for name in ("optimizer", "parameters") if name in tuning
    }
    for name, weight in tuning.get("models", {}).items():
        parameters[name] = f"weight {format_percent(weight)}"
    for label, search in tuning.get("classes", {}).items():
        parameters[label] = search["parameters"]
    return parameters


def _describe_omitted_classes(by_class: RowsByClass, n_classes: int) -> str:
    return f" Only the first {len(by_class)} classes are plotted." * (len(by_class) < n_classes)


def _compute_height(n_rows: int) -> float:
    return 0.9 + 0.22 * n_rows
