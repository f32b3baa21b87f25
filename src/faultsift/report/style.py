"""Shared plot helpers: colours, legends, label escaping and min-max decimation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.report.formatting import truncate_middle

#: The Okabe-Ito colour-blind-safe palette, without its yellow, which has low contrast on white.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, VERMILION = COLORS[:2]
GREY = "#6B7785"

_LINE_STYLES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv"


def get_color(index: int) -> str:
    """Return the colour of the series at `index`."""
    return COLORS[index % len(COLORS)]


def get_line_style(index: int) -> dict[str, Any]:
    """Return one of 28 (colour, line style) pairs, which also differ in greyscale."""
    return {"color": get_color(index), "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)]}


def get_marker_style(index: int) -> dict[str, Any]:
    """Return one of 35 (colour, marker) pairs, without a connecting line."""
    marker = _MARKERS[index % len(_MARKERS)]
    return {"color": get_color(index), "marker": marker, "linestyle": "none"}


def escape_label(text: object, max_length: int = 40) -> str:
    r"""Escape `text` so that Matplotlib draws it literally, truncated to `max_length`.

    >>> print(escape_label("from $5 to $9"))
    from \$5 to \$9
    """
    printable = "".join(
        character if character.isprintable() else " "
        for character in truncate_middle(text, max_length)
    )
    # Legends omit labels that start with an underscore.
    return " " * printable.startswith("_") + printable.replace("$", r"\$")


def add_legend(axes: Axes) -> None:
    """Add the legend above the axes, where it covers no data."""
    _, labels = axes.get_legend_handles_labels()
    width_characters = 12 * axes.bbox.width / axes.figure.dpi
    n_columns = max(1, int(width_characters / (max(map(len, labels), default=0) + 4)))
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1.02),
        ncols=n_columns,
        frameon=False,
        borderaxespad=0,
        borderpad=0,
        columnspacing=1.2,
        handlelength=1.6,
        handletextpad=0.5,
    )


def label_rows(axes: Axes, names: Sequence[str], max_length: int = 40) -> None:
    """Label the positions 0, 1, ... of the y axis, from the top down."""
    axes.set_yticks(range(len(names)), [escape_label(name, max_length) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")


def check_array(name: str, values: ArrayLike, n_dims: int = 1) -> Floats:
    """Return `values` as a non-empty float64 array with `n_dims` axes, or raise `InputError`."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers: {error}.") from error
    if array.ndim != n_dims or not array.size:
        raise InputError(f"{name} must be {n_dims}-D and not empty, got shape {array.shape}.")
    return array


def find_extrema_indices(values: Floats, n_bins: int, *, include_minima: bool = True) -> Indices:
    """Return the sorted indices of the maximum and minimum in each of about `n_bins` bins.

    A line through these points preserves every peak of `values`.

    >>> find_extrema_indices(np.array([0, 9, 1, 2, 3, -4, 5, 1.0]), 2)
    array([0, 1, 5, 6])
    """
    bin_size = math.ceil(len(values) / n_bins)
    bins = np.pad(values, (0, -len(values) % bin_size), mode="edge").reshape(-1, bin_size)
    signs = (1, -1) if include_minima else (1,)
    offsets = [np.where(np.isnan(bins), -np.inf, sign * bins).argmax(axis=1) for sign in signs]
    return np.unique(np.array(offsets) + bin_size * np.arange(len(bins)))
