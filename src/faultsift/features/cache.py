"""An on-disk cache of arrays, keyed by all of their inputs, that concurrent runs can share.

Entries are written atomically, and their zip checksums detect corruption.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from faultsift.errors import InputError, OutputError
from faultsift.files import open_atomic
from faultsift.version import __version__

CacheEntry = dict[str, NDArray[Any]]

DEFAULT_LIMIT_MB = 2048


@dataclass(frozen=True)
class FeatureCache:
    """The feature cache. It is disabled if `directory` is ``None``."""

    directory: Path | None
    limit_bytes: int

    @classmethod
    def from_environment(cls) -> FeatureCache:
        """Read ``FAULTSIFT_CACHE`` (a directory, or ``off``) and ``FAULTSIFT_CACHE_MB``."""
        from platformdirs import user_cache_path

        location = os.environ.get("FAULTSIFT_CACHE") or user_cache_path("faultsift")
        limit = os.environ.get("FAULTSIFT_CACHE_MB") or str(DEFAULT_LIMIT_MB)
        if not limit.isdecimal():
            raise InputError(f"FAULTSIFT_CACHE_MB is {limit!r}. Set it to an integer size in MB.")
        return cls(None if location == "off" else Path(location) / "features", int(limit) * 2**20)

    def get(self, *key: object) -> CacheEntry | None:
        """Return the entry for `key`, or ``None`` if it is missing or corrupt."""
        if self.directory is None:
            return None
        path = self.directory / _make_file_name(key)
        try:
            with path.open("rb") as stream, np.load(stream) as stored:
                entry = dict(stored)
            if str(entry.pop("key")) != _make_manifest(path.name, entry):
                return None
        except OSError, ValueError, KeyError, EOFError, BadZipFile, RuntimeError, TypeError:
            return None
        with suppress(OSError):
            os.utime(path)  # `evict_entries` orders entries by modification time.
        return entry

    def put(self, entry: CacheEntry, *key: object) -> None:
        """Store `entry` under `key`. Write errors, as on a full or read-only disk, are ignored."""
        if self.directory is not None:
            path = self.directory / _make_file_name(key)
            with suppress(OutputError), open_atomic(path, durable=False) as stream:
                np.savez(stream, key=_make_manifest(path.name, entry), **entry)  # type: ignore[arg-type]

    def get_usage(self) -> tuple[int, int]:
        """Return the number of entries and their total size in bytes."""
        sizes = [size for _, size, _ in self._list_files()]
        return len(sizes), sum(sizes)

    def evict_entries(self, limit_bytes: int | None = None) -> None:
        """Delete the least recently used entries until the total size is within `limit_bytes`."""
        remaining_bytes = self.limit_bytes if limit_bytes is None else limit_bytes
        for _, size, path in sorted(self._list_files(), reverse=True):
            remaining_bytes -= max(size, 1)
            if remaining_bytes < 0:
                with suppress(OSError):
                    path.unlink()

    def _list_files(self) -> list[tuple[float, int, Path]]:
        files = []
        for path in self.directory.glob("*.entry*") if self.directory else ():
            with suppress(OSError):  # A concurrent run may have evicted the file.
                stat_result = path.stat()
                files.append((stat_result.st_mtime, stat_result.st_size, path))
        return files


def _make_file_name(key: tuple[object, ...]) -> str:
    return hashlib.sha256(repr((__version__, key)).encode()).hexdigest() + ".entry"


def _make_manifest(file_name: str, entry: CacheEntry) -> str:
    """List the entry's key and array names, because a zip central directory has no checksum."""
    return " ".join([file_name, *sorted(entry)])
