"""A simulated sensor log of machines that run to failure."""

from typing import TYPE_CHECKING

import numpy as np

from faultsift.checks import check_integer

if TYPE_CHECKING:
    from pandas import DataFrame

_LOADS = (50, 75, 100)
#: For each sensor: its value at no load, the effect of full load, the noise's standard deviation,
#: and its change at failure in each of the two failure modes.
_SENSORS = {
    "temperature": (40.0, 30.0, 0.5, (6.0, 4.0)),
    "pressure": (2.0, 6.0, 0.05, (-0.5, 0.4)),
    "current": (4.0, 20.0, 0.2, (0.5, 2.0)),
}


def simulate_run_to_failure(n_units: int = 20, *, seed: int = 0) -> DataFrame:
    """Return a row for each unit and cycle, from new to failure after 60 to 140 cycles.

    The columns are ``unit``, ``cycle``, ``load``, ``temperature``, ``pressure`` and ``current``.
    The load switches among three levels, and moves the sensors more than the degradation does.
    Degradation grows exponentially, in one of two failure modes.
    """
    import pandas as pd

    rng, frames = np.random.default_rng(check_integer("seed", seed, 0)), []
    for index in range(check_integer("n_units", n_units)):
        life, failure_mode = rng.integers(60, 141), rng.integers(2)
        cycles, loads = np.arange(1, life + 1), rng.choice(_LOADS, life)
        damage = np.exp(4 * (cycles / life - 1))
        readings = {
            name: offset
            + gain * loads / 100
            + changes[failure_mode] * damage
            + rng.normal(0, noise, life)
            for name, (offset, gain, noise, changes) in _SENSORS.items()
        }
        frames.append(
            pd.DataFrame({"unit": f"pump-{index + 1}", "cycle": cycles, "load": loads, **readings})
        )
    return pd.concat(frames, ignore_index=True).round(3)
