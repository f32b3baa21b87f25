"""Remaining useful life on C-MAPSS (simulated turbofans) and PRONOSTIA bearings.

C-MAPSS: train on the training engines with a horizon of 125, and score each test engine's last
cycle against its true value capped at 125. PRONOSTIA: leave one bearing out, and predict at 50,
60, 70, 80 and 90% of its life.
"""

import numpy as np
from common import DATA, TINY, measure_cpu_time, print_table
from scipy.stats import spearmanr

import faultsift as fs
from faultsift.datasets import simulate_run_to_failure
from faultsift.io.inputs import open_input, parse_read_options

HORIZON = 125
LIFE_FRACTIONS = (0.5, 0.6, 0.7, 0.8, 0.9)


def compute_errors(estimates, y_true):
    """Return the errors of `estimates`, and the fraction of `y_true` within their intervals."""
    rul, lower, upper = np.array([(e.rul, e.lower, e.upper) for e in estimates]).T
    return rul - y_true, np.mean((lower <= y_true) & (y_true <= upper))


def compute_rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def score_fleet(name, training_data, test_data, y_true):
    training_seconds, model = measure_cpu_time(fs.train_rul, training_data, horizon=HORIZON, jobs=1)
    prediction_seconds, estimates = measure_cpu_time(fs.predict_rul, model, test_data)
    errors, coverage = compute_errors(estimates, np.minimum(y_true, HORIZON))
    return (
        name,
        model.regime_count,
        f"{model.evaluation.rmse:.2f} ({model.evaluation.baseline_rmse:.1f})",
        f"{compute_rmse(errors):.2f}",
        f"{coverage:.0%}",
        f"{np.mean([estimate.status == 'ok' for estimate in estimates]):.0%}",
        training_seconds,
        prediction_seconds,
    )


def iter_fleets():
    if TINY:
        yield "Simulated", simulate_run_to_failure(3), simulate_run_to_failure(1, seed=1)[:-9], [9]
        return
    for path in sorted((DATA / "cmapss").glob("train_FD*")):
        name = path.name[6:11]
        [test_path], [truth_path] = (path.parent.glob(f"{p}_{name}*") for p in ("test", "RUL"))
        yield name, path, test_path, np.loadtxt(truth_path)


def load_bearings():
    """Return each bearing's recordings, oldest first."""
    if TINY:
        rng = np.random.default_rng(0)
        recordings = [
            fs.Recording(
                (fs.Channel("x", rng.normal(0, 1 + time / life, 1024), 8000),),
                unit=f"bearing-{life}",
                time=float(time),
            )
            for life in (8, 9, 10, 12)
            for time in range(life)
        ]
    else:
        sources = open_input(DATA / "femto" / "history.csv", parse_read_options({}))
        recordings = [source.read() for source in sources]
    units = dict.fromkeys(recording.unit for recording in recordings)
    return [[recording for recording in recordings if recording.unit == unit] for unit in units]


def score_bearings(bearings):
    estimates, rows = [], []
    for held_out in bearings:
        others = [history for history in bearings if history is not held_out]
        model = fs.train_rul([recording for history in others for recording in history], jobs=1)
        life, lives = held_out[-1].time, np.array([history[-1].time for history in others])
        for fraction in LIFE_FRACTIONS:
            history = [recording for recording in held_out if recording.time <= fraction * life]
            estimates += fs.predict_rul(model, history)
            age = history[-1].time
            residual_lives = lives[lives > age] - age
            mean_residual_life = residual_lives.mean() if residual_lives.size else 0
            rows.append((life - age, mean_residual_life, max(lives.mean() - age, 0)))
    y_true, *baselines = np.transpose(rows)
    errors, coverage = compute_errors(estimates, y_true)
    return (
        len(estimates),
        f"{compute_rmse(errors):.0f}",
        *(compute_rmse(errors) / compute_rmse(baseline - y_true) for baseline in baselines),
        f"{coverage:.0%}",
        float(spearmanr(errors + y_true, y_true).statistic),
    )


if __name__ == "__main__":
    print_table(
        [
            "Fleet",
            "Regimes",
            "Validation RMSE (age alone)",
            "Test RMSE",
            "Test coverage",
            "Status ok",
            "Training, CPU s",
            "Prediction, CPU s",
        ],
        (score_fleet(*fleet) for fleet in iter_fleets()),
    )
    print_table(
        [
            "Bearing predictions",
            "RMSE, s",
            "Ratio to mean residual life",
            "Ratio to mean life minus age",
            "Coverage",
            "Rank correlation",
        ],
        [score_bearings(load_bearings())],
    )
