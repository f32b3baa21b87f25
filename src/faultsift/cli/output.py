"""Terminal output: JSON, tables and progress bars. User text is never interpreted as markup."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from faultsift import progress

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLUMN_GAP = "   "


def sanitize_text(text: object) -> str:
    """Return `text` with terminal control characters replaced by ``?``."""
    return _CONTROL_CHARACTERS.sub("?", str(text))


def print_json(document: Any) -> None:
    """Print one JSON document."""
    print(json.dumps(document, indent=2, allow_nan=False))


def print_text(text: str = "") -> None:
    """Print a paragraph."""
    print(sanitize_text(text), flush=True)


def print_list(title: str, items: Sequence[str]) -> None:
    """Print a titled list, or nothing if it is empty."""
    if items:
        print_text("\n- ".join([f"{title}:", *items]) + "\n")


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None
) -> None:
    """Print a table. Floats get four significant digits, and ``None`` a dash."""
    from rich.cells import cell_len, set_cell_size

    cells = [list(map(_format_cell, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    total_width = sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1)
    max_width = shutil.get_terminal_size().columns if sys.stdout.isatty() else total_width
    if total_width <= max_width:
        lines = [_COLUMN_GAP.join(map(set_cell_size, row, widths, strict=True)) for row in cells]
        is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
        lines.insert(1, ("─" if is_unicode else "-") * total_width)
    else:
        lines = _wrap_table(cells, max_width)
    if title:
        print_text(title)
    print(*map(str.rstrip, lines), "", sep="\n")


def _wrap_table(cells: list[list[str]], width: int) -> list[str]:
    """Return the lines of a table whose cells must be wrapped. This takes about 1 ms a row."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name, overflow="fold") for name in cells[0])
    table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style=None)
    for row in cells[1:]:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as capture:
        console.print(table)
    return capture.get().splitlines()


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.4g}"
    return "-" if value is None else " ".join(sanitize_text(value).expandtabs(1).splitlines())


@contextmanager
def show_progress_bars() -> Iterator[None]:
    """Show the progress of work inside the block on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        tasks: dict[str, Any] = {}

        def update_bar(stage: str, completed: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=completed, total=total)

        with progress.listen(update_bar), progress.announce_compilation(bars.console.print):
            yield
