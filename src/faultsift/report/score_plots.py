"""Score plots: the confusion matrix and comparisons of recipes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from faultsift.evaluation.result import Evaluation
from faultsift.report.style import (
    BLUE,
    GREY,
    add_legend,
    escape_label,
    get_marker_style,
    label_rows,
)

#: With more classes, the cells show no counts.
_MAX_ANNOTATED_CLASSES = 16
#: With more classes, the axes show no names.
_MAX_LABELLED_CLASSES = 60


def plot_confusion(axes: Axes, evaluation: Evaluation) -> Axes:
    """Plot the confusion matrix, with true classes in rows and shading normalised by row."""
    counts, classes = np.array(evaluation.confusion), evaluation.classes
    row_fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    norm = PowerNorm(0.6, 0, 1.2)  # Gamma below 1 keeps rare errors visible.
    axes.imshow(row_fractions, "Blues", norm, aspect="auto", interpolation="none")
    label_matrix_axes(axes, classes)
    for row, column in np.argwhere(counts) if len(classes) <= _MAX_ANNOTATED_CLASSES else ():
        text_color = "white" if row_fractions[row, column] > 0.55 else "black"
        text, font_size = str(counts[row, column]), 10 if len(classes) <= 8 else 7
        axes.text(column, row, text, ha="center", va="center", color=text_color, fontsize=font_size)
    axes.set(xlabel="Predicted class", ylabel="True class")
    return axes


def plot_escapes(axes: Axes, evaluation: Evaluation, healthy: str) -> Axes:
    """Plot the fraction of faulty cases that pass against that of `healthy` cases that do not."""
    cases = evaluation.cases
    is_healthy = np.array(cases.truth) == healthy
    scores = np.array([probability or 0.0 for probability in cases.healthy_probability])
    thresholds = np.r_[np.unique(scores), np.inf]
    rejects, faulty_rejects = (
        np.searchsorted(np.sort(scores[mask]), thresholds) / mask.sum()
        for mask in (is_healthy, ~is_healthy)
    )
    axes.plot(rejects, 1 - faulty_rejects, color=BLUE, label="any threshold")
    passed = (np.array(cases.predicted) == healthy) & (np.array(cases.status) == "ok")
    point = 1 - passed[is_healthy].mean(), passed[~is_healthy].mean()
    axes.plot(*point, **get_marker_style(1), clip_on=False, label="this model")
    if limit := evaluation.max_escape_rate:
        axes.axhline(limit, color=GREY, linestyle=":", label="limit")
    axes.set(xlabel="False rejects", ylabel="Escapes", xlim=(0, 1))
    axes.set_ylim(0, min(max(0.2, 2 * point[1], 2 * (limit or 0)), 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    add_legend(axes)
    return axes


def label_matrix_axes(axes: Axes, names: Sequence[str]) -> None:
    """Label the rows and columns of a square matrix with `names`."""
    axes.grid(False)
    axes.spines[:].set_visible(False)
    if len(names) > _MAX_LABELLED_CLASSES:
        return
    labels = [escape_label(name, 18) for name in names]
    width_inches = axes.bbox.width / axes.figure.dpi
    is_rotated = len(names) * (max(map(len, labels)) + 1) > 12 * width_inches
    rotation: dict[str, Any] = {
        "rotation": 45 if len(names) <= 16 else 90,
        "ha": "right",
        "va": "center",
    }
    axes.set_xticks(
        range(len(names)), labels, rotation_mode="anchor", **(rotation if is_rotated else {})
    )
    axes.set_yticks(range(len(names)), labels)
    axes.tick_params(length=0, pad=6, labelsize=np.clip(55 * width_inches / len(names), 4, 9))


def plot_standings(axes: Axes, evaluations: Mapping[str, Evaluation]) -> Axes:
    """Plot each evaluation's balanced accuracy with its 95% interval."""
    scores = [evaluation.balanced_accuracy for evaluation in evaluations.values()]
    intervals = np.array(
        [evaluation.interval or (np.nan, np.nan) for evaluation in evaluations.values()]
    )
    rows = range(len(scores))
    axes.hlines(rows, *intervals.T, color=BLUE, alpha=0.35, linewidth=5, label="95% interval")
    axes.plot(np.array(scores, float), rows, **get_marker_style(0), clip_on=False)
    chance = 1 / max(len(evaluation.per_class) for evaluation in evaluations.values())
    axes.axvline(chance, color=GREY, linestyle=":", label="chance level")
    return _format_score_axes(axes, list(evaluations), "Balanced accuracy")


def plot_macro_scores(axes: Axes, evaluations: Mapping[str, Evaluation]) -> Axes:
    """Plot each evaluation's macro-averaged precision, recall and F1."""
    for index, name in enumerate(("precision", "recall", "F1")):
        scores = [
            getattr(evaluation, f"macro_{name.lower()}") for evaluation in evaluations.values()
        ]
        rows = np.arange(len(scores)) + 0.2 * (index - 1)
        axes.plot(
            np.array(scores, float),
            rows,
            **get_marker_style(index),
            ms=4.5,
            clip_on=False,
            label=name,
        )
    return _format_score_axes(axes, list(evaluations), "Macro average")


def _format_score_axes(axes: Axes, names: Sequence[str], label: str) -> Axes:
    label_rows(axes, names, 32)
    tick_count = 6 if max(map(len, names)) <= 24 else 3  # Long names leave a narrow plot.
    axes.set(xlabel=label, xlim=(0, 1), xticks=np.linspace(0, 1, tick_count))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(axes)
    return axes
