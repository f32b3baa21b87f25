"""Forecasts of C-MAPSS and SKAB readings, scored on the values after each history.

Each history ends at a random row. The forecast, the choice of method and the interval are made
from that history alone. `--full` takes five times as many histories.
"""

import sys
from collections import Counter

import numpy as np
from common import DATA, TINY, print_table

import faultsift as fs
from faultsift.io import read_table

N_STEPS = 20
N_CASES = 250 if "--full" in sys.argv else 50
#: The columns of the C-MAPSS sensors with a degradation trend, 0-based.
TRENDING_COLUMNS = [6, 7, 8, 11, 12, 13, 15, 16, 17, 18, 19, 21, 24, 25]


def iter_engine_cases(rng, *, to_failure):
    """Yield a history and its continuation. Engines 51 to 100 were used in development."""
    table = read_table(DATA / "cmapss" / "train_FD001.txt").frame.to_numpy()
    for case in range(N_CASES):
        readings = table[table[:, 0] == case % 50 + 1, rng.choice(TRENDING_COLUMNS)]
        last = len(readings) - N_STEPS
        yield np.split(readings, [last if to_failure else rng.integers(60, last)])


def iter_pump_cases(rng, *, healthy):
    """Yield a history and its continuation from SKAB: before the fault starts, or anywhere."""
    paths = sorted((DATA / "skab").glob("*/[0-9]*.csv"))
    frames = [read_table(path).frame for path in paths]
    ends = [frame["anomaly"].argmax() if healthy else len(frame) for frame in frames]
    runs = [frame[:end] for frame, end in zip(frames, ends, strict=True) if end > 200]
    for case in range(N_CASES):
        readings = runs[rng.integers(len(runs))].iloc[:, 1 + case % 8].to_numpy()
        yield np.split(readings, [rng.integers(100, len(readings) - N_STEPS)])


def iter_simulated_cases(rng):
    """Yield two random walks with their continuations, for `--tiny`."""
    for _ in range(2):
        yield np.split(rng.normal(size=30 + N_STEPS).cumsum(), [30])


def score_crossings(rng):
    """Forecast 50 cycles before each failure, with the mean of the last 5 readings as the limit."""
    crossings = []
    cases = iter_simulated_cases(rng) if TINY else iter_engine_cases(rng, to_failure=True)
    for case in cases:
        readings = np.concatenate(case)
        history = readings[: -N_STEPS if TINY else -50]
        limit = readings[-5:].mean()
        crossings.append(fs.forecast(history, steps=100, limit=limit, jobs=1).crossing)
    earliest = np.array([101 if c.earliest is None else c.earliest for c in crossings])
    return len(crossings), f"{np.mean(earliest > 50):.0%}", np.median(earliest)


def score_cases(name, cases):
    is_covered, errors, winners = [], [], Counter()
    for history, future in cases:
        result, y_true = fs.forecast(history, steps=N_STEPS, jobs=1), future[:N_STEPS]
        is_covered.append((result.lower <= y_true) & (y_true <= result.upper))
        # Scaled by the mean absolute first difference (MASE), so that all sensors weigh equally.
        scale = np.abs(np.diff(history)).mean()
        errors.append(
            [np.abs(path - y_true).mean() / scale for path in (result.forecast, history[-1])]
        )
        winners[result.winner] += 1
    is_covered, (model_error, naive_error) = np.array(is_covered), np.mean(errors, axis=0)
    half_width = 1.96 * is_covered.mean(axis=1).std() / len(is_covered) ** 0.5
    return (
        name,
        len(is_covered),
        f"{is_covered.mean():.1%} ± {half_width:.1%}",
        f"{is_covered[:, :5].mean():.1%}",
        f"{is_covered[:, -5:].mean():.1%}",
        f"{model_error / naive_error:.2f}",
        ", ".join(f"{method} {count}" for method, count in winners.most_common()),
    )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    tasks = {
        "C-MAPSS (simulated), any time": iter_engine_cases(rng, to_failure=False),
        "C-MAPSS, the last 20 cycles": iter_engine_cases(rng, to_failure=True),
        "SKAB, before the fault": iter_pump_cases(rng, healthy=True),
        "SKAB, any time": iter_pump_cases(rng, healthy=False),
    }
    if TINY:
        tasks = {"Random walk (simulated)": iter_simulated_cases(rng)}
    print_table(
        [
            "Data",
            "Forecasts",
            "Inside the 90% interval",
            "Steps 1 to 5",
            "Steps 16 to 20",
            "MAE / naive MAE",
            "Winners",
        ],
        (score_cases(name, cases) for name, cases in tasks.items()),
    )
    print_table(
        ["Forecasts 50 cycles before failure", "Earliest crossing is late", "Median earliest"],
        [score_crossings(rng)],
    )
