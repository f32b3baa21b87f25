"""Directories of recordings, laid out as ``label/unit/file``."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from faultsift.errors import ReadError
from faultsift.io import limits
from faultsift.io.manifest import is_manifest, is_results_file, read_manifest, unify_spellings
from faultsift.io.names import natural_sort_key
from faultsift.io.options import ReadOptions
from faultsift.io.source import FileSource, SourceList
from faultsift.text import format_list

#: Names of files that are not recordings. Any other file is read, or reported as an error.
_IGNORED_NAME = re.compile(
    r"[.].*|~\$.*|__macosx|__pycache__|\$recycle\.bin|system volume information|thumbs\.db"
    r"|(read_?me|licen[cs]e|copying|notes?|changelog|citation|description|info)"
    r"([-_ ].*\.txt|\.txt)?"
    r"|.*\.(md|rst|pdf|docx?|pptx?|odt|rtf|html?|png|jpe?g|gif|bmp|svg|tiff?|fig|json|toml|ya?ml"
    r"|ini|cfg|xml|py|ipynb|m|sh|bat|lnk|url|fsm|pkl|tdms_index|bak|tmp|part|md5|sha256|zip|labels)",
    re.IGNORECASE,
)


def is_ignored_file(path: Path) -> bool:
    """Return whether `path` is a hidden file, document or other non-recording."""
    if path.suffix.lower() == ".json" and not path.name.startswith(".") and path.is_file():
        with suppress(OSError), path.open("rb") as stream:  # An Edge Impulse sample is a recording.
            return b'"interval_ms"' not in stream.read(4096)
    return _IGNORED_NAME.fullmatch(path.name) is not None


def is_hidden_directory(name: str) -> bool:
    """Return whether `name` is that of a hidden, system or tool directory."""
    return name.startswith((".", "__", "$"))


def walk_files(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files below `directory` in natural order, and hidden directories unexpanded."""
    limits.check_limit(
        directory, len(ancestors), limits.MAX_NESTING_DEPTH, "levels of parent directories"
    )
    if (resolved := directory.resolve()) in ancestors:  # A symbolic link cycle.
        return
    try:
        entries = sorted(directory.iterdir(), key=lambda entry: natural_sort_key(entry.name))
    except OSError as error:
        raise ReadError(
            f"{directory} cannot be listed: {error.strerror}. Check its permissions."
        ) from error
    for entry in entries:
        if entry.is_dir() and not is_hidden_directory(entry.name):
            yield from walk_files(entry, (*ancestors, resolved))
        else:
            yield entry


def list_files(directory: Path, excluded: Path | None = None) -> list[Path]:
    """Return the files below `directory` that may be recordings or manifests, except `excluded`."""
    files = (path for path in walk_files(directory) if not (is_ignored_file(path) or path.is_dir()))
    return [path for path in files if not (excluded and path.samefile(excluded))]


def read_directory(
    directory: Path, options: ReadOptions, labels_path: Path | None = None
) -> SourceList[FileSource]:
    """Return one source per recording below `directory`, except the table at `labels_path`.

    Unit directories with equal names are one unit, even under different labels. If they are in
    fact different machines, the split is only stricter than necessary. A manifest in `directory`
    takes precedence for the files that it lists, unless `options.pattern` is set.
    """
    files = list_files(directory, labels_path)
    file_lists = [path for path in files if is_manifest(path, options.encoding)]
    manifests = [
        path
        for path in file_lists
        if not (options.pattern or is_results_file(path, options.encoding))
    ]
    if len(manifests) > 1:
        raise ReadError(
            f"{directory} contains {len(manifests)} manifests: "
            f"{format_list(path.relative_to(directory) for path in manifests)}. "
            "Pass one manifest, or the recordings themselves, instead of the directory."
        )
    sources = read_manifest(manifests[0], options) if manifests else []
    manifest_paths = {path.resolve() for source in sources for path in source.paths}
    for path in files:
        if path not in file_lists and not (manifest_paths and path.resolve() in manifest_paths):
            label, unit, *_ = (*path.relative_to(directory).parts[:-1], None, None)
            sources.append(FileSource(path.absolute(), str(path), label, unit, options=options))
    if not sources:
        raise ReadError(
            f"{directory} contains no recordings. Add them, in one subdirectory per label."
        )
    return SourceList(unify_spellings(sources), extra_paths=manifests)
