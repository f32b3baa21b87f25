"""Optimiser plots: convergence curves and the step weight of IHO."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from faultsift.errors import OutputError
from faultsift.files import PathLike, check_output, open_atomic
from faultsift.optimize.rules.iho import compute_step_weight
from faultsift.report.style import BLUE, escape_label, get_line_style

if TYPE_CHECKING:
    from faultsift.optimize.comparison import OptimizerComparison

_FORMATS = (".png", ".svg", ".pdf")
_MIN_LOG_VALUE = 1e-16


def plot_convergence(
    axes: Axes,
    curves: Mapping[str, ArrayLike],
    evaluations: Sequence[int] | None = None,
    *,
    label: str = "Best score so far",
    log: bool = False,
) -> Axes:
    """Plot each search's best score against `evaluations`, which defaults to 1, 2, ....

    With `log`, values are clipped at 1e-16. The lines are labelled for a legend.
    """
    for index, (name, curve) in enumerate(curves.items()):
        values = np.asarray(curve, dtype=float)
        axes.plot(
            np.arange(1, len(values) + 1) if evaluations is None else evaluations,
            np.maximum(values, _MIN_LOG_VALUE) if log else values,
            **get_line_style(index),
            linewidth=1.4,
            label=escape_label(name, 24),
        )
    axes.set(xlabel="Evaluations", ylabel=label, yscale="log" if log else "linear")
    return axes


def plot_iho_weight(axes: Axes, iterations: int = 100) -> Axes:
    """Plot the weight of IHO's step towards the best point against the iteration."""
    axes.plot(
        [compute_step_weight(step / iterations) for step in range(iterations + 1)], color=BLUE
    )
    axes.set(xlabel="Iteration", ylabel="IHO's weight")
    return axes


def check_plot_path(path: PathLike) -> None:
    """Raise `OutputError` if `save_convergence` could not write to `path`."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise OutputError(f"{path}: end the name of a plot with one of {', '.join(_FORMATS)}.")
    check_output(path)


def save_convergence(comparison: OptimizerComparison, path: PathLike) -> None:
    """Save one row of plots per function, unshifted and shifted on a shared y axis."""
    check_plot_path(path)
    protocol = comparison.protocol
    figure = Figure(figsize=(10, 0.6 + 2.8 * len(protocol.functions)), layout="constrained")
    grid = figure.subplots(len(protocol.functions), 2, sharey="row", squeeze=False)
    for function, row in zip(protocol.functions, grid, strict=True):
        for shifted, axes in enumerate(row):
            outcomes = [
                outcome
                for outcome in comparison.outcomes
                if (outcome.function, outcome.shifted) == (function, shifted)
            ]
            if outcomes:
                curves = {outcome.method: outcome.curve for outcome in outcomes}
                plot_convergence(axes, curves, protocol.evaluations, label="Median error", log=True)
                axes.set_title(outcomes[0].title)
            else:
                axes.remove()
    figure.legend(handles=list(grid[0, 0].lines), loc="outside upper center", ncols=7)
    with open_atomic(path) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:].lower())
