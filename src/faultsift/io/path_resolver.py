"""Resolution of the paths that a manifest lists."""

import os
from functools import cache
from pathlib import Path, PureWindowsPath

from faultsift.text import normalize_file_name


class PathResolver:
    """Resolves paths as Windows does: case-insensitively, and with either path separator."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._entries = cache(self._list_entries)

    def has_file(self, name: str) -> bool:
        """Return whether `name` resolves to an existing file."""
        return os.path.isfile(self.resolve_path(name))  # noqa: PTH113 (never raises)

    def resolve_path(self, name: str) -> Path:
        """Return the existing file for `name`, or its expected path if there is none."""
        name = name.strip('"').replace("\0", "")
        if os.path.isfile(exact := self.directory / name):  # noqa: PTH113 (never raises)
            return exact
        windows_path = PureWindowsPath(name)
        if windows_path.anchor:
            # An absolute path from another computer resolves if it contains this directory's name.
            parts = [normalize_file_name(part) for part in windows_path.parts]
            starts = [
                index + 1
                for index, part in enumerate(parts)
                if part == normalize_file_name(self.directory.name)
            ]
            tails = [windows_path.parts[start:] for start in starts]
        else:
            tails = [windows_path.parts]
        for tail in tails:
            path = self.directory
            for part in tail:
                matches = self._entries(path).get(normalize_file_name(part), [])
                path /= matches[0] if len(matches) == 1 else part
            if os.path.isfile(path):  # noqa: PTH113
                return path
        return self.directory / name[:200]

    @staticmethod
    def _list_entries(directory: Path) -> dict[str, list[str]]:
        entries: dict[str, list[str]] = {}
        for entry in directory.iterdir() if os.path.isdir(directory) else ():  # noqa: PTH112
            entries.setdefault(normalize_file_name(entry.name), []).append(entry.name)
        return entries
