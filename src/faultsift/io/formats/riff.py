"""The facts in a WAV file's chunks that libsndfile does not report."""

import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

#: Far more chunks than recorders write.
_MAX_CHUNKS = 100
_SIZE_FIELD_RANGE = 2**32
#: In the ``bext`` chunk of EBU Tech 3285, the date and time follow three text fields.
_BEXT_DATE_OFFSET, _BEXT_DATE_BYTES = 256 + 32 + 32, 10 + 8
#: What may follow the samples: padding, an ID3 tag, or a known chunk, even a truncated one.
_TRAILER = re.compile(rb"\0*$|\0?(ID3|TAG|id3 |LIST|cue |JUNK|bext|iXML)")


class RiffHeader(NamedTuple):
    """The result of `read_riff_header`."""

    #: The offset of the ``data`` chunk's size field, if that is zero or samples follow its end.
    stale_size_offset: int | None = None
    #: The number of frames between the start of the ``data`` chunk and the end of the file.
    available_frames: int = 0
    #: The origination time of a Broadcast Wave file.
    start_time: datetime | None = None


def read_riff_header(path: Path) -> RiffHeader:
    """Scan the chunks of a RIFF or RF64 file. Any other file gives the default values."""
    header, block_size, file_size = RiffHeader(), 1, path.stat().st_size
    with path.open("rb") as stream:
        if (signature := stream.read(12)[:4]) not in (b"RIFF", b"RF64"):
            return header
        for _ in range(_MAX_CHUNKS):
            chunk_id, size = stream.read(4), int.from_bytes(stream.read(4), "little")
            start = stream.tell()
            if chunk_id == b"fmt ":
                block_size = int.from_bytes(stream.read(14)[12:], "little") or 1
            elif chunk_id == b"bext":
                header = header._replace(start_time=_read_origination_time(stream))
            elif (signature, chunk_id) == (b"RIFF", b"data") and (
                not size or _has_samples_at(stream, start + size, file_size)
            ):
                return RiffHeader(start - 4, (file_size - start) // block_size, header.start_time)
            if stream.seek(start + size + size % 2) >= file_size:
                break
    return header


def _read_origination_time(stream: BinaryIO) -> datetime | None:
    stream.seek(_BEXT_DATE_OFFSET, os.SEEK_CUR)
    digits = re.sub(rb"\D", b"", stream.read(_BEXT_DATE_BYTES)).decode()
    with suppress(ValueError):
        time = datetime.strptime(digits, "%Y%m%d%H%M%S")
        return time if time.year > 1970 else None
    return None


def _has_samples_at(stream: BinaryIO, offset: int, file_size: int) -> bool:
    """Return whether the bytes from `offset` on are neither a chunk, a tag nor padding."""
    if file_size - offset >= _SIZE_FIELD_RANGE:  # The size field overflowed.
        return True
    stream.seek(offset)
    if len(tail := stream.read(2**16)) < 16 or _TRAILER.match(tail):
        return False
    # Writers differ in padding an odd size.
    return not any(
        re.fullmatch(rb"[ -~]{4}", tail[pad : pad + 4])
        and offset + int.from_bytes(tail[pad + 4 : pad + 8], "little") <= file_size
        for pad in (0, 1)
    )
