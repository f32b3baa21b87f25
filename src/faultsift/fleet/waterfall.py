"""The selection of stored spectra for a waterfall plot."""

import numpy as np
import sqlalchemy as sa

from faultsift.checks import check_choice, check_integer
from faultsift.fleet import schema
from faultsift.fleet.queries import Row
from faultsift.fleet.records import Waterfall
from faultsift.fleet.spectra import SPECTRUM_KINDS, stack_spectra
from faultsift.fleet.times import TimeValue

_measurements, _spectra = schema.measurements.c, schema.spectra.c


def load_waterfall(
    connection: sa.Connection, unit: Row, channel: str | None, kind: str, max_count: int
) -> Waterfall | None:
    """Return evenly spaced spectra of one channel, including the latest."""
    check_choice("kind", kind, SPECTRUM_KINDS)
    check_integer("max_count", max_count, 1, 10_000)
    query = (
        sa.select(_measurements.id, _spectra.channel)
        .join(schema.spectra)
        .where(_measurements.unit_id == unit.id, _spectra.kind == kind)
        .order_by(_measurements.time, _measurements.key, _spectra.channel.desc())
    )
    available = connection.execute(query).all()
    if channel is None and available:
        names = {row.channel for row in available}
        channel = (
            unit.status["channel"] if unit.status["channel"] in names else available[-1].channel
        )
    if channel is None or not (ids := [row.id for row in available if row.channel == channel]):
        return None
    indices = np.linspace(len(ids) - 1, 0, min(max_count, len(ids))).round().astype(int)
    query = query.add_columns(
        *(_measurements.time, _measurements.date, _measurements.rpm),
        *(_spectra.max_hz, _spectra.physical_unit, _spectra.levels),
    ).where(_spectra.channel == channel, _measurements.id.in_([ids[index] for index in indices]))
    rows = connection.execute(query).all()
    frequencies_hz, levels_db = stack_spectra(rows)
    reference = f"dB re 1 {rows[-1].physical_unit}" if rows[-1].physical_unit else "dB"
    return Waterfall(
        channel=channel,
        kind=kind,
        unit_label="dB over the noise floor" if kind == "envelope" else reference,
        times=[TimeValue(row.time, row.date).to_time() for row in rows],
        rpms=[row.rpm for row in rows],
        frequencies_hz=frequencies_hz,
        levels_db=levels_db,
    )
