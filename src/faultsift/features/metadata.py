"""The metadata of a recording that extraction planning needs."""

from dataclasses import replace

from faultsift.data import Channel, FaultOrders, Recording
from faultsift.data.duplicates import compute_fingerprint
from faultsift.data.quality import find_quality_problem
from faultsift.errors import ReadError
from faultsift.features.windows import find_contiguous_segments
from faultsift.settings import Settings


class ChannelMetadata(Settings):
    """The properties of a channel, without its samples."""

    name: str
    rate_hz: float
    physical_unit: str | None
    #: The duration of the longest contiguous segment, and the total duration.
    longest_seconds: float
    seconds: float
    #: The reason why the channel is unusable as a waveform, if any.
    quality_problem: str | None


class RecordingMetadata(Settings):
    """The properties of a recording, without its samples."""

    channels: tuple[ChannelMetadata, ...]
    channels_selected: bool
    rpm: float | None
    orders: FaultOrders | None
    problems: tuple[str, ...]
    fingerprint: tuple[float, ...]


def collect_metadata(recording: Recording, skip_seconds: float = 0.0) -> RecordingMetadata:
    """Return the metadata of `recording`, with its signal-quality problems after `skip_seconds`."""
    check_rates(recording)
    return RecordingMetadata(
        channels=tuple(
            _collect_channel_metadata(item, skip_seconds) for item in recording.channels
        ),
        channels_selected=recording.channels_selected,
        rpm=recording.rpm,
        orders=recording.orders,
        problems=recording.problems,
        fingerprint=tuple(compute_fingerprint(recording)),
    )


def check_rates(recording: Recording) -> None:
    """Raise `ReadError` if the sampling rate of any channel is unknown."""
    for channel in recording.channels:
        if channel.rate_hz is None:
            raise ReadError(
                f"{recording.name}: the sampling rate of {channel.name!r} is not in the file, and "
                "is never guessed. Give it in Hz with --rate, or in a manifest's 'rate' column."
            )


def take_channels(recording: Recording, channel_indices: tuple[int, ...]) -> Recording:
    """Return `recording` with only the channels at `channel_indices`, in that order."""
    return replace(
        recording, channels=tuple(recording.channels[index] for index in channel_indices)
    )


def _collect_channel_metadata(channel: Channel, skip_seconds: float) -> ChannelMetadata:
    segments = find_contiguous_segments([channel])
    return ChannelMetadata(
        name=channel.name,
        rate_hz=channel.rate_hz,
        physical_unit=channel.physical_unit,
        longest_seconds=max(stop - start for start, stop in segments),
        seconds=segments[-1][1],
        quality_problem=find_quality_problem(channel, skip_seconds),
    )
