"""Export of simulated recordings as WAV files and a manifest."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import soundfile

from faultsift.csv_output import write_csv
from faultsift.data import Recording
from faultsift.files import PathLike, open_atomic

_HEADER = ("file", "recording", "label", "unit", "rpm", "bearing")


def save_recordings(recordings: Sequence[Recording], manifest: PathLike) -> Path:
    """Write `manifest`, and `recordings` in a sibling directory named after its stem.

    A recording becomes one WAV file per sampling rate. The rates must be integers.
    """
    manifest = Path(manifest)
    rows = [row for recording in recordings for row in _write_wav_files(recording, manifest)]
    header = list(dict.fromkeys([*_HEADER, *(name for row in rows for name in row)]))
    if len(rows) == len(recordings):
        header.remove("recording")
    write_csv(manifest, header, ([row.get(name) for name in header] for row in rows))
    return manifest


def _write_wav_files(recording: Recording, manifest: Path) -> Iterator[dict[str, object]]:
    rates = list(dict.fromkeys(round(channel.rate_hz or 0) for channel in recording.channels))
    for rate in rates:
        name = f"{manifest.stem}/{recording.name}{f'-{rate}hz' * (len(rates) > 1)}.wav"
        channels = [
            channel for channel in recording.channels if round(channel.rate_hz or 0) == rate
        ]
        samples = [channel.samples[:] for channel in channels]
        with open_atomic(manifest.parent / name, durable=False) as stream:
            soundfile.write(stream, np.column_stack(samples), rate, "FLOAT", format="WAV")
        cells = (
            name,
            recording.name,
            recording.label,
            recording.unit,
            recording.rpm,
            recording.orders,
        )
        units = {channel.physical_unit for channel in recording.channels}
        time = recording.time
        optional_cells = {
            "time": time.isoformat() if isinstance(time, datetime) else time,
            "physical_unit": units.pop() if len(units) == 1 else None,
            "machine_class": recording.machine_class,
        }
        names = [channel.name for channel in channels]
        if recording.tacho in names:  # The channels of a WAV file are named by their position.
            optional_cells["tacho"] = f"ch{names.index(recording.tacho) + 1}"
            optional_cells["pulses_per_revolution"] = recording.pulses_per_revolution
        yield {
            **dict(zip(_HEADER, cells, strict=True)),
            **{name: cell for name, cell in optional_cells.items() if cell is not None},
            **recording.conditions,
        }
