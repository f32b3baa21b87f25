"""Matching of a manifest's rows to uploaded files. Manifest paths never access the file system."""

from collections.abc import Iterable
from pathlib import Path

from faultsift.csv_output import unescape_formula
from faultsift.io import FileSource, ReadOptions
from faultsift.io.manifest import build_sources, parse_metadata, read_manifest_cells
from faultsift.service.uploads import split_safe_path
from faultsift.text import normalize_file_name


class UploadIndex:
    """An index of the data files `names`, which are relative to `directory`."""

    def __init__(self, directory: Path, names: Iterable[str]) -> None:
        self._directory = directory
        self._names_by_suffix: dict[tuple[str, ...], list[str]] = {}
        for name in names:
            parts = _split_normalized(name)
            for start in range(len(parts)):
                self._names_by_suffix.setdefault(parts[start:], []).append(name)

    def read_manifest(
        self, manifest: str, options: ReadOptions
    ) -> tuple[list[FileSource], list[FileSource]]:
        """Return the sources in `manifest`, and its rows that match no file or several."""
        path = self._directory / manifest
        cells, column = read_manifest_cells(path, options)
        rows, unmatched_rows = [], []
        for row in cells.rows:
            listed_path = unescape_formula(row.cells[column]) if column < len(row.cells) else ""
            if name := self._find_file(listed_path, manifest):
                rows.append(row._replace(cells=[*row.cells]))
                rows[-1].cells[column] = name
            elif "." in listed_path[:-1] and not listed_path.startswith("#"):
                unmatched_rows.append(row)
        sources = (
            build_sources(path, cells._replace(rows=rows), self._directory, options) if rows else []
        )
        return sources, parse_metadata(path, cells._replace(rows=unmatched_rows), options)

    def _find_file(self, listed_path: str, manifest: str) -> str | None:
        """Resolve `listed_path` relative to `manifest`, or else by a unique path suffix."""
        parts = _split_normalized(listed_path.strip('"'))
        relative_to_manifest = _split_normalized(manifest)[:-1] + parts
        exact = [
            name
            for name in self._names_by_suffix.get(relative_to_manifest, ())
            if _split_normalized(name) == relative_to_manifest
        ]
        if len(exact) == 1:
            return exact[0]
        for start in range(max(0, len(parts) - 12), len(parts)):
            suffix = parts[start:]
            # If leading directories are dropped, the uploaded path must equal the remainder.
            matches = [
                name
                for name in self._names_by_suffix.get(suffix, ())
                if not start or _split_normalized(name) == suffix
            ]
            if matches:
                return matches[0] if len(matches) == 1 else None
        return None


def _split_normalized(name: str) -> tuple[str, ...]:
    return tuple(normalize_file_name(part) for part in split_safe_path(name))
