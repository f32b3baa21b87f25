"""The simulated inputs of `commands.py`. Each is written on first use."""

import shutil
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd
from common import TINY

import faultsift as fs
from faultsift.datasets import save_recordings, simulate_fleet
from faultsift.datasets.degradation import simulate_degrading_fleet
from faultsift.datasets.run_to_failure import simulate_run_to_failure
from faultsift.fleet import FleetDatabase
from faultsift.fleet.times import TimeValue

RPM, BEARING = 1500, "6205;teeth=20"
#: The unit of `Inputs.database` that has the long history.
UNIT = "pump-1"
MACHINE = {"rpm": (RPM, RPM), "bearings": ["6205"]}
RECIPE = "classic" if TINY else "auto"


def cached_file(name):
    """Turn a method that writes a path into a property that returns it, and writes it once."""

    def decorate(write):
        @wraps(write)
        def get_path(self):
            if not (path := self.directory / name).exists():
                self.directory.mkdir(parents=True, exist_ok=True)
                write(self, path)
            return path

        return property(get_path)

    return decorate


@dataclass(frozen=True)
class Inputs:
    """The inputs at `scale` times their usual size, below `root`."""

    root: Path
    scale: int = 1

    @property
    def directory(self):
        return self.root / f"scale-{self.scale}"

    @property
    def usual(self):
        return replace(self, scale=1)

    def get_count(self, usual_count, tiny_count):
        return tiny_count if TINY else usual_count * self.scale

    @cached_file("one/outer-01-1.wav")
    def recording(self, path):
        fleet = simulate_fleet(
            faults=["outer"], units_per_class=1, seconds=self.get_count(10, 2), seed=1, **MACHINE
        )
        save_recordings(fleet[:1], path.parent.with_suffix(".csv"))

    @cached_file("labelled.csv")
    def labelled(self, path):
        faults = {"faults": ["healthy", "outer"]} if TINY else {}
        fleet = simulate_fleet(units_per_class=self.get_count(2, 2), seconds=2, **faults)
        save_recordings(fleet, path)

    @cached_file("weekly.csv")
    def weekly(self, path):
        fleet = simulate_degrading_fleet(measurement_count=self.get_count(5, 2))
        # `model` refuses a recording whose gear is not known.
        save_recordings([replace(item, orders=f"{item.orders};teeth=20") for item in fleet], path)

    @cached_file("table.csv")
    def table(self, path):
        values = np.random.default_rng(0).normal(size=(self.get_count(200, 40), 20))
        labels = (values[:, 0] > 0) + 2 * (values[:, 1] + values[:, 2] ** 2 > 1)
        frame = pd.DataFrame(values.round(5)).add_prefix("x").assign(label=labels)
        frame.to_csv(path, index=False)

    @cached_file("readings.csv")
    def readings(self, path):
        steps = np.arange(self.get_count(200, 12))
        noise = np.random.default_rng(0).normal(0, 0.1, steps.size)
        frame = pd.DataFrame({"level": 2 + steps / steps.size + 0.2 * np.sin(steps / 4) + noise})
        frame.to_csv(path, index=False)

    @cached_file("lives.csv")
    def lives(self, path):
        simulate_run_to_failure(self.get_count(20, 3)).to_csv(path, index=False)

    @cached_file("fleet.db")
    def database(self, path):
        """Units with 20 measurements each, and `UNIT`, whose history grows with the scale too."""
        unit_count, history_length = self.get_count(20, 2), self.get_count(200, 4)
        recordings = simulate_degrading_fleet(measurement_count=2 if TINY else 20)
        with FleetDatabase(path) as fleet:
            histories = {}
            for recording in recordings:
                histories.setdefault(recording.unit, []).append(fleet.measure(recording))
            history = histories[UNIT]
            fleet.add(
                replace(
                    history[index * len(history) // history_length], time=TimeValue.parse(index)
                )
                for index in range(history_length)
            )
            for index in range(1, unit_count):
                history = list(histories.values())[index % len(histories)]
                fleet.add(replace(item, unit=f"unit-{index}") for item in history)

    @cached_file("auto.fsm")
    def model(self, path):
        fs.train(self.labelled, RECIPE, healthy="healthy", out=path)

    @cached_file("classic.fsm")
    def classic_model(self, path):
        fs.train(self.labelled, "classic", out=path)

    @cached_file("table.fsm")
    def table_model(self, path):
        fs.train(self.table, RECIPE, out=path)

    @cached_file("rul.fsm")
    def rul_model(self, path):
        fs.train_rul(self.lives, out=path)

    @property
    def output_directory(self):
        return self.directory / "output"

    def reset_outputs(self, with_database):
        """Empty `output_directory`. `with_database` puts a copy of `database` into it."""
        shutil.rmtree(self.output_directory, ignore_errors=True)
        self.output_directory.mkdir(parents=True)
        if with_database:
            shutil.copy(self.database, self.output_directory)
