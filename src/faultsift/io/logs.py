"""Several logs with a label column, joined into one table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faultsift.data.problems import Problem, ProblemKind
from faultsift.errors import InputError
from faultsift.io.formats import is_recording_format
from faultsift.io.options import ReadOptions
from faultsift.io.source import FileSource
from faultsift.io.timing.axis import TimeAxis
from faultsift.parallel import parallel_map
from faultsift.text import format_list, normalize_name

if TYPE_CHECKING:
    from faultsift.io.tables.table import Table

#: The column of the joined table that names the log of each row.
LOG_COLUMN = "log file"
_MAX_PROBLEMS = 5


def join_labelled_logs(sources: Sequence[object], options: ReadOptions, name: str) -> Table | None:
    """Return the rows of all `sources` that have the column `options.label`.

    Return ``None`` if `sources` are not such logs. The table has the columns that all logs share,
    spelled as in the first, and `LOG_COLUMN`. Its times run through the logs in turn.
    """
    files = [source for source in sources if isinstance(source, FileSource)]
    if not options.label or options.labels or len(files) < len(sources):
        return None
    if any(is_recording_format(source.path) for source in files):
        return None
    import pandas as pd

    from faultsift.io.tables.table import load_table

    tables = parallel_map(lambda source: load_table(source.path, options), files)
    logs: dict[str, Table] = {}
    for source, table in zip(files, tables, strict=True):
        with suppress(InputError):
            table.find_column(options.label)
            logs[source.name] = table
    if not logs:
        return None
    first = next(iter(logs.values()))
    if not first.has_header:
        raise InputError(f"{first.path} has no header. Give each log a row of column names.")
    lookups = [{normalize_name(key): key for key in table.frame} for table in logs.values()]
    common = {key: name for key, name in lookups[0].items() if all(key in keys for keys in lookups)}
    label = first.find_column(options.label)
    frames = []
    for (log_name, table), lookup in zip(logs.items(), lookups, strict=True):
        if normalize_name(table.find_column(options.label)) != normalize_name(label):
            raise InputError(
                f"{log_name}: --label {options.label} is the column "
                f"{table.find_column(options.label)!r}, but {label!r} in {first.path}. "
                "Give the logs the same columns."
            )
        for key, column in common.items():
            if len({table.physical_units.get(lookup[key]), first.physical_units.get(column)}) > 1:
                raise InputError(
                    f"{log_name}: the unit of {column!r} differs from that in {first.path}. "
                    "Convert the logs to the same units."
                )
        frame = table.frame[[lookup[key] for key in common]].set_axis(common.values(), axis=1)
        frames.append(frame.assign(**{LOG_COLUMN: log_name}))
    problems = {
        f"Logs without the column {label!r} were excluded": [
            source.name for source in files if source.name not in logs
        ],
        "Columns that some logs lack were excluded": list(
            {
                key: name for keys in lookups for key, name in keys.items() if key not in common
            }.values()
        ),
    }
    messages = (
        Problem(ProblemKind.AMBIGUOUS_LAYOUT, f"{title}: {format_list(items, 4)}.")
        for title, items in problems.items()
        if items
    )
    file_problems = [
        Problem(problem.kind, f"{log_name}: {problem}")
        for log_name, table in logs.items()
        for problem in table.problems
    ][:_MAX_PROBLEMS]
    return replace(
        first,
        path=Path(name),
        frame=pd.concat(frames, ignore_index=True),
        time_column=first.time_column if first.time_column in common.values() else None,
        time_axis=TimeAxis(_join_times(list(logs.values())), "the logs in turn"),
        problems=(*messages, *file_problems),
        column_aliases={options.label: label},
        extra_paths=tuple(table.path for table in logs.values()),
    )


def _join_times(tables: Sequence[Table]) -> np.ndarray:
    """Return times that keep the order within each log, and start each after the previous."""
    parts, offset = [], 0.0
    for table in tables:
        times = np.arange(len(table.frame), dtype=float) if table.times is None else table.times
        parts.append(times - np.nanmin(times) + offset)
        offset = np.nanmax(parts[-1]) + 1
    return np.concatenate(parts)
