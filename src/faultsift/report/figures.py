"""Rendering of plots as SVG data URLs, for embedding in HTML."""

import base64
import io
import re
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path

PlotFunction = Callable[[Axes], object]

#: Widths in inches for three, two or one figure per row. The first two fit a phone screen.
THIRD_WIDTH, HALF_WIDTH, FULL_WIDTH = 3.25, 4.4, 9.2

_FONTS = "-apple-system, 'Segoe UI', Roboto, 'Liberation Sans', Arial, sans-serif"
_STYLE: dict[Any, Any] = {
    **{key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"},
    "axes.axisbelow": True,
    "axes.edgecolor": "#B8C1CC",
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": "#3C4856",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titley": 1.0,  # Otherwise each draw measures the axes to position an empty title.
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "grid.color": "#E9EDF2",
    "path.simplify_threshold": 0.3,
    "svg.fonttype": "none",  # The browser renders the text, so no writing system lacks glyphs.
    "svg.hashsalt": "faultsift",
    "text.color": "#1B2531",
    **{f"{axis}tick.color": "#B8C1CC" for axis in "xy"},
    **{f"{axis}tick.labelcolor": "#3C4856" for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
#: SVG lengths are in points.
_DPI = 72
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
#: Matplotlib's rcParams and font cache are process-wide. The lock keeps one thread from saving
#: another's temporary style in `rc_context` and then restoring it permanently.
_RENDER_LOCK = threading.Lock()


@dataclass(frozen=True)
class RenderedFigure:
    """A plot as a ``data:`` URL, with its title and caption."""

    title: str
    caption: str
    data_url: str
    #: For a full-width figure, the same plot rendered for narrow screens.
    narrow_data_url: str | None = None


def render_figure(
    title: str,
    draw: PlotFunction,
    *,
    caption: str = "",
    width: float = HALF_WIDTH,
    height: float = 3.1,
) -> RenderedFigure:
    """Render `draw` at `width` × `height` inches, with margins fitted to its labels."""
    narrow_data_url = _render_data_url(draw, 3.8, min(height, 4.0)) if width > HALF_WIDTH else None
    return RenderedFigure(title, caption, _render_data_url(draw, width, height), narrow_data_url)


def render_panel(title: str, draw: PlotFunction) -> RenderedFigure:
    """Render a small plot with fixed margins, which align panels and halve the render time."""
    return RenderedFigure(title, "", _render_data_url(draw, THIRD_WIDTH, 2.1))


class _Renderer(RendererSVG):
    """Measures each text once for all figures. Matplotlib would do so twice for each figure."""

    get_text_width_height_descent = staticmethod(  # type: ignore[assignment]
        lru_cache(4096)(text_to_path.get_text_width_height_descent)
    )


class _Canvas(FigureCanvasSVG):
    """Lays out and draws its figure with one `_Renderer`."""

    def __init__(self, figure: Figure) -> None:
        super().__init__(figure)
        self._stream, (width, height) = io.StringIO(), figure.get_size_inches()
        renderer = _Renderer(
            _DPI * width, _DPI * height, self._stream, image_dpi=_DPI, metadata=_NO_METADATA
        )
        self._renderer = MixedModeRenderer(figure, width, height, _DPI, renderer)

    def get_renderer(self) -> Any:
        return self._renderer

    def render_svg(self) -> str:
        self.figure.draw(self.get_renderer())
        self._renderer.finalize()
        return self._stream.getvalue()


def _render_data_url(draw: PlotFunction, width: float, height: float) -> str:
    with _RENDER_LOCK, mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), dpi=_DPI)
        canvas = _Canvas(figure)
        axes = figure.add_subplot()
        axes.locator_params(nbins=4 if width == THIRD_WIDTH else 8 if width == FULL_WIDTH else 5)
        draw(axes)
        if width == THIRD_WIDTH:
            ticks = axes.yaxis.get_major_formatter().format_ticks(axes.get_yticks().tolist())
            left = max(0.19, 0.08 + 0.025 * max(map(len, ticks)))
            figure.subplots_adjust(left, 0.2, 0.97, 0.865)
        else:
            for item in figure.axes + axes.child_axes:
                item.spines[:].set_in_layout(False)  # Measuring one would compute the ticks again.
            figure.tight_layout(pad=0.5)
        svg = canvas.render_svg()
    svg = _minify_svg(svg)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _minify_svg(svg: str) -> str:
    """Remove the XML preamble, truncate path coordinates to 2 decimals and set the page's font."""

    def minify_path(path: re.Match[str]) -> str:
        return re.sub(r"(?<=\.\d\d)\d+| ?\n|(?<=[ML]) ", "", path[0])

    svg = re.sub(r'(?<=<path )d="[^"]*"|(?<=" )d="M[^"]*"', minify_path, svg[svg.index("<svg") :])
    svg = re.sub(r">\n\s*<", "><", svg)
    return svg.replace("*{", f"text{{font-family:{_FONTS}!important}}*{{", 1)
