"""The fleet database: alarms on real run-to-failure histories, and the speed of its commands.

Each history is added one time at a time, and the status is read after each. The timed databases
are filled by copying rows in SQL, because the analysis of a million recordings would take hours.
The argument `alarms` or `speed` runs only that part.
"""

import json
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import sqlalchemy as sa
from common import DATA, TINY, measure_best_time, measure_cpu_time, print_table, run_python

import faultsift as fs
from faultsift.datasets import simulate_degrading_fleet
from faultsift.fleet import FleetDatabase, schema
from faultsift.fleet.times import TimeValue
from faultsift.io.inputs import list_sources
from faultsift.io.options import ReadOptions

UNIT_COUNT = 10 if TINY else 1000


def follow_history(sources, path):
    """Return, for each unit, its time, status and rank after each of its measurements."""
    timelines = defaultdict(list)
    with FleetDatabase(path) as fleet:
        by_time = sorted(sources, key=lambda source: source.time)
        for _, group in groupby(by_time, lambda source: source.time):
            group = list(group)
            fs.add_to_fleet(fleet, group)
            for rank, status in enumerate(fleet.get_status(), 1):
                if status.unit in {source.unit for source in group}:
                    timelines[status.unit].append(
                        (TimeValue.parse(status.time).number, status, rank)
                    )
    return timelines


def summarize_life(unit, timeline):
    """Return a table row. Times are in seconds in both data sets."""
    start, end = timeline[0][0], timeline[-1][0]
    early_states = [status.state for time, status, _ in timeline if time < (start + end) / 2]

    def describe_final_run(states):
        """Return when the unit last entered `states` and stayed there."""
        run = []
        for entry in reversed(timeline):
            if entry[1].state not in states:
                break
            run.append(entry)
        if not run:
            return "none", run
        minutes = (end - run[-1][0]) / 60
        duration = f"{minutes / 60:.0f} h" if minutes >= 300 else f"{minutes:.1f} min"
        return f"{(run[-1][0] - start) / (end - start):.0%}, {duration}", run

    warning, _ = describe_final_run(("warning", "alarm"))
    alarm, run = describe_final_run(("alarm",))
    return (
        unit,
        len(timeline),
        early_states.count("warning"),
        early_states.count("alarm"),
        warning,
        alarm,
        (run[-1][1].fault or run[-1][1].indicator) if run else "-",
        f"{sum(rank == 1 for *_, rank in run)} of {len(run)}",
    )


def measure_alarms(directory):
    histories = {"simulated": simulate_degrading_fleet(measurement_count=8)} if TINY else {}
    for name in () if TINY else ("ims", "femto"):
        histories[name] = list_sources(DATA / name / "history.csv", ReadOptions())
    for name, sources in histories.items():
        timelines = follow_history(sources, directory / f"{name}.db")
        header = (name, "Measurements", "Warnings in the first half", "Alarms in the first half")
        header += ("Warning or alarm from: life, time left", "Alarm from", "Cause", "Ranked first")
        # Each FEMTO bearing ran alone, so their ranks at equal times mean nothing.
        width = len(header) - (name == "femto")
        rows = (summarize_life(*item)[:width] for item in sorted(timelines.items()))
        print_table(header[:width], rows)


def build_database(path, measurements, copy_count):
    """Add `measurements` as `UNIT_COUNT` units, then `copy_count` earlier copies of each row."""
    names = list(dict.fromkeys(item.unit for item in measurements))
    with FleetDatabase(path) as fleet:
        for index in range(UNIT_COUNT):
            unit_measurements = [
                item for item in measurements if item.unit == names[index % len(names)]
            ]
            fleet.add(replace(item, unit=f"unit-{index}", spectra=()) for item in unit_measurements)
    table = schema.measurements
    columns = [column for column in table.c if column.name not in ("id", "key", "time")]
    engine = sa.create_engine(f"sqlite:///{path}")
    with engine.begin() as connection:
        original_count = connection.scalar(sa.select(sa.func.max(table.c.id)))
        for copy in range(1, copy_count + 1):
            rows = sa.select(table.c.key + f"-{copy}", table.c.time - copy * 1e7, *columns)
            rows = rows.where(table.c.id <= original_count)
            connection.execute(table.insert().from_select(["key", "time", *columns], rows))
    engine.dispose()
    return original_count * (copy_count + 1)


def measure_speed(directory):
    recordings = simulate_degrading_fleet(measurement_count=10)
    with FleetDatabase(directory / "empty.db") as fleet:
        measurements = [fleet.measure(recording) for recording in recordings]
    rows = []
    for copy_count in (0, 2 if TINY else 99):
        path = directory / f"speed-{copy_count}.db"
        count = build_database(path, measurements, copy_count)
        runs = [
            run_python("-m", "faultsift", "fleet", "status", path, "--json")
            for _ in range(1 if TINY else 5)
        ]
        assert len(json.loads(runs[0][2])) == UNIT_COUNT
        library_s = measure_best_time(lambda path=path: fs.get_fleet_status(path))
        later = (
            replace(measurements[0], unit="unit-0", time=TimeValue.parse(f"2030-01-{day:02}"))
            for day in range(1, 29)
        )
        with FleetDatabase(path) as fleet:
            append_s = measure_best_time(lambda later=later: fleet.add([next(later)]))
        size_mb = path.stat().st_size / 1e6
        rows.append(
            (f"{count:,}", min(run[0] for run in runs), library_s, 1000 * append_s, round(size_mb))
        )
    header = ("Measurements", "`fleet status`, s", "`get_fleet_status`, s", "Append one, ms")
    print_table((*header, "MB without spectra"), rows)
    print(f"\n`fleet status`, large over small: {rows[1][1] / rows[0][1]:.2f}")

    recordings = simulate_degrading_fleet(measurement_count=2 if TINY else 100)
    add_s, _ = measure_cpu_time(fs.add_to_fleet, directory / "add.db", recordings, jobs=1)
    again_s, _ = measure_cpu_time(fs.add_to_fleet, directory / "add.db", recordings, jobs=1)
    print_table(
        ("CPU time for a recording of 12,000 samples", "ms"),
        [("Add", 1000 * add_s / len(recordings)), ("Add again", 1000 * again_s / len(recordings))],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if "speed" not in sys.argv:
            measure_alarms(Path(scratch))
        if "alarms" not in sys.argv:
            measure_speed(Path(scratch))
