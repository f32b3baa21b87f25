"""The container of model files: a zip of a JSON header, ``.npy`` arrays and a checksum.

It contains no pickle, so reading it executes no code.
"""

import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import ValidationError

from faultsift.errors import ModelFileError, OutputError
from faultsift.files import PathLike, open_atomic
from faultsift.models.serialization import UnknownKindError

type Header = dict[str, Any]
#: Converts a header and its arrays, in place, from one format version to the next.
type FormatMigration = Callable[[Header, list[np.ndarray]], None]

MAX_UNPACKED_BYTES = 2**30
MAX_HEADER_BYTES = 2**28
MAX_MEMBERS = 20_000

#: For each type of model, by header key: its description, and the commands that train and use it.
_MODEL_TYPES = {
    "diagnoser": ("diagnosis", "faultsift train", "faultsift diagnose"),
    "rul": ("remaining useful life", "faultsift rul train", "faultsift rul predict"),
}
_HEADER_NAME, _CHECKSUM_NAME = "header.json", "sha256.txt"
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write_archive(path: PathLike, header: Header, arrays: Sequence[np.ndarray]) -> None:
    """Write `header`, which includes ``format``, and `arrays` atomically and deterministically."""
    members = {_HEADER_NAME: json.dumps(header, allow_nan=False).encode()}
    for index, array in enumerate(arrays):
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        members[_format_array_name(index)] = buffer.getvalue()
    members[_CHECKSUM_NAME] = _compute_checksum(members.values())
    if problem := _find_exceeded_limit({name: len(content) for name, content in members.items()}):
        raise OutputError(
            f"{path}: the model is too large to store: {problem}. Train on less data."
        )
    with open_atomic(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)


@contextmanager
def open_archive(
    path: PathLike, model_key: str, format_version: int, migrations: Mapping[int, FormatMigration]
) -> Iterator[tuple[Header, list[np.ndarray]]]:
    """Yield the header and arrays of `path`, verified and migrated to `format_version`.

    `model_key` is the header key of the expected type of model, each of which has its own format
    versions. ``migrations[n]`` converts format ``n`` to ``n + 1``. Build the model inside the
    block: errors that malformed content causes there are also converted.

    Raises
    ------
    ModelFileError
        If the file is missing, truncated, modified, oversized or from a newer release.
    """
    if not isinstance(path, str | os.PathLike):
        raise ModelFileError(
            f"model must be a trained model or the path of a model file, got {type(path).__name__}."
        )
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        training_command = _MODEL_TYPES[model_key][1]
        raise ModelFileError(
            f"{path}: there is no such model file. '{training_command}' makes one."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            header, arrays = _read_members(archive, path, model_key, format_version)
        for version in range(header["format"], format_version):
            migrations[version](header, arrays)
            header["format"] = version + 1
        yield header, arrays
    except ModelFileError:
        raise
    except UnknownKindError as error:
        raise ModelFileError(
            f"{path} contains a fitted model of kind {error.args[0]!r:.100}, which this release "
            "does not have. Upgrade faultsift."
        ) from error
    except _CORRUPTION_ERRORS as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise ModelFileError(
            f"{path} is not a faultsift model, or is truncated or corrupt ({cause!s:.200}). "
            "Copy it again, or train a new one."
        ) from error


def _read_members(
    archive: zipfile.ZipFile, path: PathLike, model_key: str, format_version: int
) -> tuple[Header, list[np.ndarray]]:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if problem := _find_exceeded_limit(sizes):
        raise ModelFileError(f"{path} is larger than any faultsift model: {problem}.")

    def read_member(name: str) -> bytes:
        with archive.open(name) as stream:
            return stream.read(sizes[name] + 1)

    header_bytes = read_member(_HEADER_NAME)
    header = json.loads(header_bytes)
    for key, (description, _, command) in _MODEL_TYPES.items():
        if key != model_key and key in header:
            raise ModelFileError(f"{path} is a {description} model. Use it with '{command}'.")
    if header["format"] > format_version:
        raise ModelFileError(
            f"{path} has format {header['format']}, from a newer faultsift; this release reads "
            f"up to {format_version}. Upgrade faultsift."
        )
    contents = [read_member(_format_array_name(index)) for index in range(len(sizes) - 2)]
    if read_member(_CHECKSUM_NAME) != _compute_checksum([header_bytes, *contents]):
        raise ModelFileError(f"{path} was altered after it was saved. Use the original file.")
    return header, [_parse_array(content) for content in contents]


def _parse_array(content: bytes) -> np.ndarray:
    """Parse a ``.npy`` member, checking its declared shape against its size before allocating."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "fiu" or math.prod(max(size, 1) for size in shape) > MAX_UNPACKED_BYTES:
        raise ValueError(f"an array has the unsupported dtype {dtype} or shape {shape}")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"the size of an array does not match its shape {shape}")
    return np.load(io.BytesIO(content), allow_pickle=False)


def _find_exceeded_limit(member_sizes: dict[str, int]) -> str | None:
    if len(member_sizes) > MAX_MEMBERS:
        return f"it has over {MAX_MEMBERS} members"
    if sum(member_sizes.values()) > MAX_UNPACKED_BYTES:
        return f"it unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB"
    if member_sizes.get(_HEADER_NAME, 0) > MAX_HEADER_BYTES:
        return f"its header is over {MAX_HEADER_BYTES >> 20} MiB"
    return None


def _format_array_name(index: int) -> str:
    return f"arrays/{index}.npy"


def _compute_checksum(contents: Iterable[bytes]) -> bytes:
    digests = b"".join(hashlib.sha256(content).digest() for content in contents)
    return hashlib.sha256(digests).hexdigest().encode()
