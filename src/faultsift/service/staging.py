"""Staging of uploads. Files arrive in several requests, and take effect together or not at all."""

import lzma
import re
import secrets
import shutil
import threading
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from faultsift.io.directory import is_hidden_directory, is_ignored_file
from faultsift.io.names import natural_sort_key
from faultsift.service import limits
from faultsift.service.limits import RequestError
from faultsift.service.uploads import Upload, is_recipe, split_safe_path, store_uploads
from faultsift.text import format_list

#: The ids of uploads, projects and result batches.
ID_PATTERN = re.compile("[0-9a-f]{12}")

#: `RuntimeError` means that the archive is encrypted, or has an unsupported compression.
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


@dataclass
class StagedUpload:
    """The files of one upload, in `directory`."""

    directory: Path
    #: The size of each stored file, by relative name.
    sizes: dict[str, int] = field(default_factory=dict)
    #: Documents and other files that are neither data nor recipes.
    skipped: list[str] = field(default_factory=list)
    archive_errors: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.directory.name

    @property
    def names(self) -> list[str]:
        """The stored files, in natural order."""
        return sorted(self.sizes, key=lambda name: list(map(natural_sort_key, name.split("/"))))

    @property
    def warnings(self) -> list[str]:
        """A sentence on each kind of file that was not stored."""
        skipped = f"Skipped, as neither recordings nor tables: {format_list(self.skipped)}."
        return [skipped] * bool(self.skipped) + self.archive_errors

    def add_files(self, uploads: Iterable[Upload]) -> None:
        """Store `uploads`, unpacking ZIP archives."""
        for name, content in uploads:
            if name.lower().endswith(".zip"):
                self._unpack_archive(name, content)
            else:
                size = content.seek(0, 2)
                content.seek(0)
                self._check_quota(1, size)
                self._add_file(name, content, size)

    def scan_directory(self) -> None:
        """Register the files that were written directly to `directory`."""
        for path in filter(Path.is_file, self.directory.rglob("*")):
            self.sizes[path.relative_to(self.directory).as_posix()] = path.stat().st_size

    def _add_file(self, name: str, content: IO[bytes], size: int) -> None:
        *parents, file_name = split_safe_path(name) or ["."]
        if file_name.startswith(".") or any(map(is_hidden_directory, parents)):
            return
        if is_ignored_file(Path(file_name)) and not is_recipe(file_name):
            self.skipped.append(file_name)
        else:
            [stored_name] = store_uploads([(name, content)], self.directory)
            self.sizes[stored_name] = size

    def _unpack_archive(self, name: str, content: IO[bytes]) -> None:
        """Unpack beside the archive if it has one top-level entry, and else under its name."""
        previous_names = set(self.sizes)
        try:
            with zipfile.ZipFile(content) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
                # Reading a member stops at its declared size.
                self._check_quota(len(members), sum(member.file_size for member in members))
                top_names = {member.filename.partition("/")[0] for member in members}
                parent = split_safe_path(name[:-4])
                if len(top_names - {"__MACOSX"}) == 1:
                    parent = parent[:-1]
                for member in members:
                    path = "/".join(parent + split_safe_path(member.filename))
                    with archive.open(member) as stream:
                        self._add_file(path, stream, member.file_size)
        except _ARCHIVE_ERRORS:
            for stored_name in self.sizes.keys() - previous_names:
                (self.directory / stored_name).unlink()
                del self.sizes[stored_name]
            self.archive_errors.append(
                f"{name} is damaged or encrypted. Unpack it, and upload its files."
            )

    def _check_quota(self, file_count: int, byte_count: int) -> None:
        limits.check_project_size(
            len(self.sizes) + file_count, sum(self.sizes.values()) + byte_count, "An upload"
        )
        limits.check_free_space(self.directory, byte_count)


class StagingArea:
    """The uploads in progress. `directory` is emptied at startup and on `close`."""

    def __init__(self, directory: Path) -> None:
        self.directory, self._lock = directory, threading.Lock()
        self._uploads: dict[str, StagedUpload] = {}
        self.close()

    def close(self) -> None:
        """Delete all staged files."""
        shutil.rmtree(self.directory, ignore_errors=True)

    def create_upload(self, *, evictable: bool = True) -> StagedUpload:
        """Return a new, empty upload.

        An `evictable` upload can be continued by later requests. Beyond `MAX_STAGED_UPLOADS` of
        these, the oldest is discarded.
        """
        upload = StagedUpload(self.directory / secrets.token_hex(6))
        upload.directory.mkdir(parents=True)
        if not evictable:
            return upload
        with self._lock:
            self._uploads[upload.id] = upload
            evicted = list(self._uploads.values())[: -limits.MAX_STAGED_UPLOADS]
        for old_upload in evicted:
            self.discard_upload(old_upload)
        return upload

    def get_upload(self, upload_id: str) -> StagedUpload:
        """Return the upload with `upload_id`, or raise `RequestError`."""
        if upload := self._uploads.get(upload_id):
            return upload
        raise RequestError(404, "This upload has expired, or was already used. Send it again.")

    def discard_upload(self, upload: StagedUpload) -> None:
        """Delete the files that remain in `upload`."""
        with self._lock:
            self._uploads.pop(upload.id, None)
        shutil.rmtree(upload.directory, ignore_errors=True)
