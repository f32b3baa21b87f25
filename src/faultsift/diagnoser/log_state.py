"""The serialisable state of a monitored log, which lets one call continue where another ended."""

from typing import Self

import numpy as np
from pydantic import Field

from faultsift.errors import InputError
from faultsift.features.tabular.history import HISTORY_ROWS
from faultsift.models.fitted.monitor import LONG_SPAN, STRIDE, StreamState
from faultsift.settings import Settings


class MonitorState(Settings):
    """A `StreamState` as JSON values, with ``None`` for NaN."""

    channels: list[list[float | None]]
    detrended: list[list[float | None]]
    level: list[float]
    band: list[float]
    phase: int = Field(ge=0, lt=STRIDE)

    @classmethod
    def from_stream_state(cls, state: StreamState) -> Self:
        """Convert the arrays of `state` to lists."""
        channels, detrended = (
            np.ma.masked_array(rows, np.isnan(rows)).tolist()
            for rows in (state.channels, state.detrended)
        )
        return cls(
            channels=channels,
            detrended=detrended,
            level=state.level.tolist(),
            band=state.band.tolist(),
            phase=state.phase,
        )

    def to_stream_state(self, channel_count: int) -> StreamState:
        """Convert to arrays, or raise `InputError` if they do not have `channel_count` columns."""
        widths = {*map(len, self.channels + self.detrended), len(self.level), len(self.band)}
        if widths != {channel_count} or {len(self.channels), len(self.detrended)} != {LONG_SPAN}:
            raise InputError(
                f"state must have {LONG_SPAN} rows of {channel_count} channels, so it is corrupt. "
                "Omit it to start the log anew."
            )
        arrays = (self.channels, self.detrended, self.level, self.band)
        channels, detrended, level, band = (np.array(array, dtype=float) for array in arrays)
        return StreamState(channels, detrended, level, band, self.phase)


class UnitState(Settings):
    """The state of one unit's log."""

    #: One entry for each monitor that scores the unit; ``None`` if it has no state.
    monitors: list[MonitorState | None]
    #: For a classifier with history features: the values of the last rows, ``None`` if missing.
    rows: list[list[float | None]] = Field([], max_length=HISTORY_ROWS)
    #: The time of the last row, as a number or in seconds since 1970. ``None`` if unknown.
    last_time: float | None = None


class LogState(Settings):
    """The state that `Diagnoser.diagnose_log` takes and returns. Its size does not grow with time.

    Store it with ``model_dump_json()``, and read it with ``LogState.model_validate_json(text)``.
    """

    #: The model that computed the state. Any other model ignores it.
    model_id: str = ""
    #: By normalised unit name, which is ``""`` for rows without a unit.
    units: dict[str, UnitState] = Field({})
