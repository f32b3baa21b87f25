"""The public `inspect` function."""

from typing import Unpack

from faultsift.errors import InputError
from faultsift.files import PathLike
from faultsift.io import FileSource, open_data, open_file, write_manifest
from faultsift.io.dispatch import parse_read_options
from faultsift.io.inputs import is_data_set
from faultsift.io.inspection import Inspection, inspect_recording, inspect_recordings, inspect_table
from faultsift.io.options import DataOptions
from faultsift.io.source import SourceList
from faultsift.parallel import use_jobs


def inspect(
    path: PathLike,
    *,
    manifest: PathLike | None = None,
    jobs: int | None = None,
    **options: Unpack[DataOptions],
) -> Inspection:
    """Report how a recording, directory, manifest or feature table is parsed, and its problems.

    Parameters
    ----------
    path : path
        A table is treated as a recording, unless it is a manifest or ``label``, ``labels`` or
        ``layout="rows"`` is given.
    manifest : path, optional
        Write a manifest of the recordings to this new file.
    jobs : int, optional
        Number of threads. The default is one per core.
    **options
        As for `train`.

    Raises
    ------
    ReadError
        If `path` itself cannot be read. An unreadable file among many is listed as a problem.
    """
    read_options = parse_read_options(options)
    has_many = is_data_set(path, read_options)
    if has_many or read_options.label or read_options.labels:
        data = open_data(path, read_options)
    else:
        data = SourceList([open_file(path, read_options)])
    if manifest is not None and (not isinstance(data, list) or read_options.layout == "rows"):
        raise InputError(f"{path} has one case in each row. A manifest lists files.")
    if not isinstance(data, list):
        return inspect_table(data, read_options)
    with use_jobs(jobs):
        inspection = (
            inspect_recordings(data, [*data.warnings]) if has_many else inspect_recording(data[0])
        )
    if manifest is not None:
        write_manifest(manifest, [source for source in data if isinstance(source, FileSource)])
    return inspection
