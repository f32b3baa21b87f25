"""Gear damage and other impacts once per revolution.

A damaged tooth meshes once per revolution. It causes an impact, seen as shaft harmonics in the
envelope spectrum, and a wide set of sidebands around the mesh frequency. Eccentricity, which every
gear has, causes only the nearest sidebands.
"""

import numpy as np

from faultsift.analysis.harmonic_search import HarmonicSearch
from faultsift.analysis.measurement import STATED_SPEED_TOLERANCE, Measurement
from faultsift.analysis.results import Finding

SIDEBAND_ORDERS = np.array([-6, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6])
_IS_FAR_SIDEBAND = np.abs(SIDEBAND_ORDERS) > 1
_IMPACT_HARMONICS = np.arange(1, 9)
#: The median level of those envelope harmonics that shows impacts: with sidebands, and alone.
_SUPPORTING_IMPACT_DB, _IMPACT_DB = 10.0, 15.0
_MIN_SIDEBAND_DB = 10.0
#: The summed amplitude of the far sidebands over that of the mesh, to suspect and to confirm.
_SUSPECTED_SIDEBAND_RATIO, _CONFIRMED_SIDEBAND_RATIO = 0.4, 0.6


def find_mesh_peak(measurement: Measurement) -> float | None:
    """Return the frequency of the gear mesh, if it is known and its sidebands are in the band."""
    mesh, shaft_hz = measurement.orders.mesh, measurement.shaft_hz
    if not mesh or not shaft_hz:
        return None
    if (mesh + SIDEBAND_ORDERS[-1]) * shaft_hz >= measurement.part.demodulation.rate_hz / 2:
        return None
    uncertainty = measurement.segment.speed_uncertainty
    tolerance = STATED_SPEED_TOLERANCE if uncertainty is None else min(2 * uncertainty, 0.4 / mesh)
    return measurement.find_peak(mesh * shaft_hz, tolerance)


def find_gear_faults(measurement: Measurement, search: HarmonicSearch) -> list[Finding]:
    """Return gear damage, or else looseness for impacts once per revolution.

    `search` must still hold its shaft harmonics.
    """
    assert measurement.shaft_hz
    mesh, mesh_hz = measurement.orders.mesh, find_mesh_peak(measurement)
    shaft_hz = mesh_hz / mesh if mesh and mesh_hz else measurement.shaft_hz
    impact_levels_db = np.sort(search.get_peak_levels(_IMPACT_HARMONICS * shaft_hz))[:, 3]
    row = int(impact_levels_db.argmax())
    impact_db = float(impact_levels_db[row])
    if mesh_hz and (finding := _find_sidebands(measurement, mesh_hz, shaft_hz, impact_db)):
        return [finding]
    if impact_db < _IMPACT_DB or not measurement.is_speed_measured:
        return []
    if not measurement.part.demodulation.is_impulsive(row):  # Healthy rotors modulate smoothly.
        return []
    bands_hz = measurement.part.demodulation.bands_hz
    finding = measurement.make_finding(
        "gear" if mesh else "looseness",
        shaft_hz,
        confidence="suspected",
        level_db=impact_db,
        amplitude=measurement.measure_modulation(shaft_hz, 0.003) or 0.0,
        description=(
            f"impacts once per revolution ({shaft_hz:.1f} Hz), {impact_db:.0f} dB over the noise "
            "floor, as from looseness, a rub or a damaged tooth"
        ),
        spectrum="envelope",
        band_hz=bands_hz[row % len(bands_hz)],
        harmonics_hz=tuple((_IMPACT_HARMONICS * shaft_hz).tolist()),
    )
    return [finding]


def _find_sidebands(
    measurement: Measurement, mesh_hz: float, shaft_hz: float, impact_db: float
) -> Finding | None:
    sidebands_hz = np.abs(mesh_hz + SIDEBAND_ORDERS * shaft_hz)
    levels_db = measurement.measure_levels(sidebands_hz)
    level_db = float(np.median(levels_db[_IS_FAR_SIDEBAND]))
    if level_db < _MIN_SIDEBAND_DB:
        return None
    amplitudes = measurement.measure_tones(sidebands_hz)
    ratio = amplitudes[_IS_FAR_SIDEBAND].sum() / (measurement.measure_tones(mesh_hz) + 1e-300)
    if ratio < _SUSPECTED_SIDEBAND_RATIO:
        return None
    has_impacts = impact_db >= _SUPPORTING_IMPACT_DB
    is_confirmed = has_impacts and ratio >= _CONFIRMED_SIDEBAND_RATIO
    return measurement.make_finding(
        "gear",
        mesh_hz,
        confidence="confirmed" if is_confirmed else "suspected",
        level_db=level_db,
        amplitude=float(np.linalg.norm(amplitudes)),
        description=(
            f"gear damage with many sidebands of the mesh at {mesh_hz:.1f} Hz, {level_db:.0f} dB "
            f"over the noise floor{', with impacts once per revolution' if has_impacts else ''}"
        ),
        spectrum="spectrum",
        harmonics_hz=(mesh_hz,),
        sidebands_hz=tuple(sidebands_hz[levels_db >= _MIN_SIDEBAND_DB].tolist()),
    )
