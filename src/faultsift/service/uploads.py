"""Storage of uploaded files under sanitized names, which prevents path traversal."""

import re
import shutil
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import IO

from faultsift.errors import OutputError
from faultsift.files import open_atomic
from faultsift.service.limits import RequestError

#: Control characters, surrogates and the characters that Windows forbids in file names.
_FORBIDDEN_CHARACTERS = re.compile(r'[\x00-\x1f\x7f-\x9f\ud800-\udfff<>:"|?*]')
_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_MAX_DEPTH, _MAX_COMPONENT_BYTES, _MAX_PATH_BYTES = 12, 200, 1000

#: (client-supplied file name, content).
Upload = tuple[str, IO[bytes]]


def split_safe_path(name: str) -> list[str]:
    r"""Split the client-supplied `name` into path components that are safe to create.

    >>> split_safe_path(r"C:\rig\..\a<1>.wav"), split_safe_path("/../../x/nul.wav")
    (['rig', 'a_1_.wav'], ['x', '_nul.wav'])
    """
    path = PureWindowsPath(unicodedata.normalize("NFC", name))
    parts = (
        _FORBIDDEN_CHARACTERS.sub("_", part).strip().rstrip(". ")
        for part in path.parts[bool(path.anchor) :]
    )
    return ["_" * bool(_DEVICE_NAME.match(part)) + part for part in parts if part]


def is_recipe(name: str) -> bool:
    """Return whether `name` has the extension of a recipe."""
    return name.lower().endswith(".toml")


def store_uploads(uploads: Iterable[Upload], directory: Path) -> list[str]:
    """Write each upload atomically in `directory`, and return the relative names."""
    names = []
    for client_name, content in uploads:
        name = _sanitize_name(client_name)
        if (directory / name).is_file():
            raise RequestError(422, f"Two of the files have the same name, {name}. Rename one.")
        try:
            with open_atomic(directory / name, durable=False) as stream:
                shutil.copyfileobj(content, stream, 2**20)
        except OutputError as error:
            raise _make_storage_error(name) from error
        names.append(name)
    return names


def move_file(source: Path, directory: Path, name: str) -> None:
    """Move `source` to `name` in `directory`, replacing any file of that name."""
    try:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        source.replace(directory / name)
    except OSError as error:
        raise _make_storage_error(name) from error


def _make_storage_error(name: str) -> RequestError:
    return RequestError(
        409, f"{name} could not be stored: a directory has its name, or the disk is full."
    )


def _sanitize_name(client_name: str) -> str:
    name = "/".join(parts := split_safe_path(client_name))
    if not (
        0 < len(parts) <= _MAX_DEPTH
        and max(len(part.encode()) for part in parts) <= _MAX_COMPONENT_BYTES
        and len(name.encode()) <= _MAX_PATH_BYTES
    ):
        raise RequestError(
            422, f"The name {client_name[:80]!r} is empty, too long or too deep. Rename the file."
        )
    return name
