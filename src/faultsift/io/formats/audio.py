"""WAV, FLAC and related formats, read with libsndfile. Integer samples are scaled to ±1."""

import io
import os
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from faultsift.data import Samples
from faultsift.io.formats.contents import (
    MAX_EAGER_SAMPLES,
    FileContents,
    FileSamples,
    to_native_array,
)
from faultsift.io.formats.riff import read_riff_header
from faultsift.io.options import ReadOptions
from faultsift.io.timing.time_base import TimeBase

#: The libsndfile log line for a header that declares a different size than the file has. For RF64
#: and W64 it gives only the size of the whole file.
_DECLARED_SIZE = re.compile(
    r"^\s*(?:data|SSND|Riff size|riff) : (\d+) \(should be (\d+)\)", re.MULTILINE
)
#: Placeholder sizes that streaming recorders write.
_UNKNOWN_SIZES = (0x7FFFFFFF, 0xFFFFFFFF)
#: libsndfile's frame count for a FLAC stream that does not declare its length.
_UNKNOWN_FRAMES = 2**63 - 1


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the channels of an audio file, named ``ch1``, ``ch2`` and so on."""
    header = read_riff_header(path)
    with _open_audio(path) as sound:
        time_base, n_channels = TimeBase(float(sound.samplerate)), sound.channels
        n_samples = declared_samples = sound.frames
        dtype = "float64" if sound.subtype in ("DOUBLE", "PCM_32") else "float32"
        contents = FileContents(
            notes=[f"{sound.format}, {sound.subtype_info}."], start_time=header.start_time
        )
        log, is_compressed = sound.extra_info, sound.format == "FLAC"
    if is_compressed and n_samples and _is_frame_unreadable(path, n_samples - 1):
        n_samples = bisect_left(range(n_samples), True, key=partial(_is_frame_unreadable, path))
        declared_samples = n_samples if declared_samples == _UNKNOWN_FRAMES else declared_samples
    for declared_size, size in (map(int, sizes) for sizes in _DECLARED_SIZE.findall(log)):
        if declared_size > size and declared_size not in _UNKNOWN_SIZES:
            declared_samples = max(n_samples + 1, round(n_samples * declared_size / max(1, size)))
    columns: list[Samples] = []
    if n_samples * n_channels > MAX_EAGER_SAMPLES:
        readers = (partial(_read_column, dtype, column) for column in range(n_channels))
        columns += (FileSamples(path.absolute(), n_samples, reader) for reader in readers)
    elif n_samples:
        columns += map(to_native_array, _read_frames(dtype, path, 0, n_samples).T)
    for number, samples in enumerate(columns, 1):
        contents.add_channel(f"ch{number}", samples, [time_base])
    if header.stale_size_offset:
        contents.record_truncation(n_samples, header.available_frames)
        contents.notes.append(
            "The header's length was never updated, so samples past it were read."
        )
    elif n_samples < declared_samples:
        contents.record_truncation(n_samples, declared_samples)
    return contents


class _UnfinalizedWavFile(io.FileIO):
    """A WAV file whose data size is out of date. Reads report that size as unknown."""

    def __init__(self, path: Path, size_offset: int) -> None:
        super().__init__(path)
        self._size_bytes = range(size_offset, size_offset + 4)

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        for offset in self._size_bytes:
            if start <= offset < start + count:
                memoryview(buffer)[offset - start] = 0xFF
        return count


@contextmanager
def _open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    with ExitStack() as stack:
        source: Any = path if os.name == "nt" else os.fsencode(path)
        if size_offset := read_riff_header(path).stale_size_offset:
            source = stack.enter_context(_UnfinalizedWavFile(path, size_offset))
        yield stack.enter_context(soundfile.SoundFile(source))


def _read_frames(dtype: str, path: Path, start: int, stop: int) -> NDArray[Any]:
    with _open_audio(path) as sound:
        sound.seek(start)
        if sound.frames != _UNKNOWN_FRAMES:
            return sound.read(stop - start, dtype=dtype, always_2d=True)
        # soundfile seeks after reading, which fails at the end of a stream of unknown length.
        frames = np.full((stop - start, sound.channels), np.nan, dtype)
        with suppress(soundfile.SoundFileError):
            sound.read(out=frames)
        return frames[~np.isnan(frames[:, 0])]


def _read_column(dtype: str, column: int, path: Path, start: int, stop: int) -> NDArray[Any]:
    return _read_frames(dtype, path, start, stop)[:, column]


def _is_frame_unreadable(path: Path, frame: int) -> bool:
    try:
        return not len(_read_frames("float32", path, frame, frame + 1))
    except soundfile.SoundFileError:
        return True
