"""The compact spectra that are stored with each measurement, for waterfall plots."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Floats
from faultsift.data.units import get_conversion_factor

if TYPE_CHECKING:
    from faultsift.analysis.results import ChannelAnalysis, Curve

SPECTRUM_KINDS = ("spectrum", "envelope")
#: At two bytes a bin, a spectrum takes at most 1 kB.
MAX_BIN_COUNT = 512
_MIN_AMPLITUDE = 1e-15


class StoredSpectrum(NamedTuple):
    """The columns of the table of spectra."""

    channel: str
    kind: str
    max_hz: float
    physical_unit: str | None
    levels: bytes


def compress_spectra(channel: ChannelAnalysis) -> Iterator[StoredSpectrum]:
    """Yield the spectrum and the envelope spectrum of a channel, if its analysis has them."""
    if channel.spectra is None:
        return
    spectrum, envelopes = channel.spectra.spectrum, list(channel.spectra.envelopes.values())
    levels_db = 20 * np.log10(np.maximum(spectrum.y, _MIN_AMPLITUDE))
    if len(spectrum.x) > 1:
        yield StoredSpectrum(
            channel.name, "spectrum", *_reduce(spectrum.x, levels_db, spectrum.unit)
        )
    if envelopes := [curve for curve in envelopes if len(curve.x) > 1]:
        envelope: Curve = envelopes[0]
        yield StoredSpectrum(channel.name, "envelope", *_reduce(envelope.x, envelope.y, None))


def stack_spectra(rows: Sequence[Any]) -> tuple[Floats, Floats]:
    """Return the frequencies and the levels of stored spectra, on the bins and unit of the last.

    Levels above a spectrum's own highest frequency are those of its lowest bin.
    """
    all_levels = [np.frombuffer(row.levels, "<f2").astype(np.float64) for row in rows]
    frequencies_hz = _get_bin_centers(rows[-1].max_hz, len(all_levels[-1]))
    stacked = np.empty((len(rows), len(frequencies_hz)))
    for index, (row, levels) in enumerate(zip(rows, all_levels, strict=True)):
        factor = get_conversion_factor(row.physical_unit, rows[-1].physical_unit) or 1.0
        centers = _get_bin_centers(row.max_hz, len(levels))
        stacked[index] = np.interp(frequencies_hz, centers, levels, right=levels.min())
        stacked[index] += 20 * np.log10(factor)
    return frequencies_hz, stacked.round(2)


def _reduce(
    frequencies_hz: NDArray[Any], levels_db: NDArray[Any], physical_unit: str | None
) -> tuple[float, str | None, bytes]:
    """Keep the highest level in each of at most `MAX_BIN_COUNT` bins, so that no peak is lost."""
    max_hz, bin_count = float(frequencies_hz[-1]), min(len(frequencies_hz), MAX_BIN_COUNT)
    edges = np.searchsorted(frequencies_hz, np.arange(bin_count) * max_hz / bin_count)
    reduced = np.nan_to_num(np.maximum.reduceat(levels_db, edges), posinf=0, neginf=0)
    return max_hz, physical_unit, reduced.astype("<f2").tobytes()


def _get_bin_centers(max_hz: float, bin_count: int) -> Floats:
    return (np.arange(bin_count) + 0.5) * max_hz / bin_count
