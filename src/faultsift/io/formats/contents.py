"""The result of a format reader, and lazy access to the samples of large files."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Channel, Samples
from faultsift.data.problems import Problem, ProblemKind
from faultsift.data.rates import is_same_rate
from faultsift.errors import ReadError
from faultsift.io.names import is_speed_name
from faultsift.io.read_errors import translate_read_errors
from faultsift.io.timing.time_base import (
    TimeBase,
    describe_time_base,
    merge_time_bases,
    resolve_time_base,
)

#: A file with more samples than this is read lazily, if its format allows that.
MAX_EAGER_SAMPLES = 2**21
#: A speed is steady if its 5th to 95th percentile range is within this fraction of its median.
_STEADY_SPEED_TOLERANCE = 0.05


@dataclass
class FileContents:
    """All signals of a file, with its metadata."""

    #: Each has the rate with the best evidence. `resolve_rates` checks it and applies the option.
    channels: list[Channel] = field(default_factory=list)
    #: The numeric ones among `non_signals`. See `Recording.auxiliary_channels`.
    auxiliary_channels: list[Channel] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    #: The names of the columns and variables that are not channels.
    non_signals: list[str] = field(default_factory=list)
    rpm: float | None = None
    start_time: datetime | None = None
    _time_bases: dict[Channel, Sequence[TimeBase]] = field(default_factory=dict)

    def add_channel(
        self, name: str, samples: Samples, time_bases: Sequence[TimeBase], unit: str | None = None
    ) -> None:
        """Add a channel, with everything that the file states about its timing."""
        channel = Channel(name, samples, merge_time_bases(time_bases).rate_hz, unit or None)
        self.channels.append(channel)
        self._time_bases[channel] = time_bases
        if "\ufffd" in (text := f"{name} {unit or ''}".strip()):
            message = (
                f"The name or unit {text!r} has invalid characters. Name the file's encoding, as "
                "in --encoding cp1252."
            )
            self.problems.append(Problem(ProblemKind.UNDECODABLE_TEXT, message))

    def add_auxiliary_channel(self, channel: Channel, time_bases: Sequence[TimeBase]) -> None:
        """Add a numeric vector that is not a signal. Its rate comes from `time_bases`."""
        channel = replace(channel, rate_hz=merge_time_bases(time_bases).rate_hz)
        self.auxiliary_channels.append(channel)
        self._time_bases[channel] = time_bases

    def resolve_auxiliary_rates(self, path: Path, option_rate_hz: float | None) -> list[Channel]:
        """Return the auxiliary channels with their final rates, except those that have an error."""
        resolved = []
        for channel in self.auxiliary_channels:
            with suppress(ReadError):
                candidates = self._time_bases[channel]
                time_base = resolve_time_base(path, channel.name, candidates, option_rate_hz)
                resolved.append(_apply_time_base(channel, time_base))
        return resolved

    def resolve_rates(
        self, path: Path, channels: Sequence[Channel], option_rate_hz: float | None
    ) -> list[Channel]:
        """Return `channels` with their final rates and gaps, and record notes and problems.

        In a file with several rates, `option_rate_hz` may be any one of them.
        """
        stated_rates = {channel.rate_hz for channel in channels if channel.rate_hz}
        is_one_of_several = (
            bool(option_rate_hz)
            and len(stated_rates) > 1
            and any(is_same_rate(rate_hz, option_rate_hz or 0) for rate_hz in stated_rates)
        )
        lengths = [len(channel.samples) for channel in channels if not channel.rate_hz]
        if (
            option_rate_hz
            and lengths
            and max(len(channel.samples) for channel in channels) >= 2 * min(lengths)
        ):
            message = (
                f"The given rate of {option_rate_hz:g} Hz was applied to channels of very "
                "different lengths. If their rates differ, use --channel, or give each a "
                "manifest row."
            )
            self.problems.append(Problem(ProblemKind.RATE_CONFLICT, message))
        resolved = []
        for channel in channels:
            has_other_rate = is_one_of_several and not is_same_rate(
                channel.rate_hz or option_rate_hz or 0, option_rate_hz or 0
            )
            time_base = resolve_time_base(
                path,
                channel.name,
                self._time_bases[channel],
                None if has_other_rate else option_rate_hz,
            )
            self.notes += filter(None, [describe_time_base(time_base)])
            self.problems += time_base.problems
            resolved.append(_apply_time_base(channel, time_base))
        self.problems = list(dict.fromkeys(self.problems))
        return resolved

    def find_steady_speed(self) -> float | None:
        """Return the median shaft speed, if exactly one channel is a speed and it is steady."""
        speeds = [channel.samples[:] for channel in self.channels if is_speed_name(channel.name)]
        if len(speeds) != 1:
            return None
        low, median, high = np.quantile(speeds[0], [0.05, 0.5, 0.95], method="lower")
        is_steady = 0 < median < np.inf and high - low <= _STEADY_SPEED_TOLERANCE * median
        return float(median) if is_steady else None

    def record_library_warnings(self, library: str, messages: Iterable[str]) -> None:
        """Add a problem for each of the warnings that `library` logged."""
        self.problems += [
            Problem(ProblemKind.LIBRARY_WARNING, f"{library} warns: {message[:200].rstrip('.')}.")
            for message in messages
        ]

    def record_truncation(self, n_samples: int, expected_samples: float = 0) -> None:
        """Add a truncation problem: `n_samples` were read, of `expected_samples` if known."""
        total = f" of {expected_samples:,.0f}" if n_samples < expected_samples < 2**62 else ""
        rate_hz = self.channels[-1].rate_hz if self.channels else None
        duration = f" ({n_samples / rate_hz:.4g} s)" if rate_hz else ""
        message = f"The file is truncated: {n_samples:,}{total} samples{duration} were read."
        self.problems.append(Problem(ProblemKind.TRUNCATED, message))


def _apply_time_base(channel: Channel, time_base: TimeBase) -> Channel:
    return replace(
        channel,
        rate_hz=time_base.rate_hz,
        gaps=time_base.gaps,
        unconfirmed_rate_hz=time_base.unconfirmed_rate_hz,
    )


@dataclass(frozen=True)
class FileSamples:
    """Samples that are read from their file when sliced. Slicing is thread-safe."""

    path: Path
    n_samples: int
    #: Called with the path and the start and stop indices.
    read_slice: Callable[[Path, int, int], NDArray[Any]]

    def __len__(self) -> int:
        return self.n_samples

    def __getitem__(self, span: slice, /) -> NDArray[Any]:
        indices = range(self.n_samples)[span]
        low, high = sorted((indices[0], indices[-1])) if indices else (0, -1)
        with translate_read_errors(self.path, "a recording"):
            samples = self.read_slice(self.path, low, high + 1)
        if len(samples) != high + 1 - low:
            raise ReadError(f"{self.path} changed while it was being read. Try again.")
        return np.ascontiguousarray(samples[:: indices.step])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype=dtype)


def to_native_array(samples: NDArray[Any]) -> NDArray[Any]:
    """Return `samples` as a C-contiguous array in native byte order."""
    return np.array(samples, dtype=samples.dtype.newbyteorder("="), order="C", copy=None)
