import numpy as np
import pandas as pd
import pytest

import faultsift as fs
from faultsift.datasets import simulate_run_to_failure
from faultsift.errors import InputError
from faultsift.io import table_from_frame
from faultsift.prognostics.tables import HistoryOptions, read_training_histories


def read_histories(frame, **options):
    return read_training_histories(table_from_frame(frame), "table", HistoryOptions(**options))


def truncate_histories(table, remaining_cycles):
    """Return `table` without each unit's last `remaining_cycles`."""
    lives = table.groupby("unit")["cycle"].transform("max")
    return table[table["cycle"] <= lives - remaining_cycles[pd.factorize(table["unit"])[0]]]


def test_train_rul_finds_regimes_and_beats_age(model):
    assert (model.method, model.regime_columns, model.regime_count) == ("network", ("load",), 3)
    assert model.evaluation.rmse < 0.6 * model.evaluation.baseline_rmse
    assert 0.85 <= model.evaluation.coverage <= 0.99
    assert model.warnings == ()


def test_predict_rul_is_accurate_and_calibrated_on_new_units(cli, model, model_path, tmp_path):
    remaining_cycles = np.arange(50)
    table = truncate_histories(simulate_run_to_failure(50, seed=1), remaining_cycles)
    table.to_csv(tmp_path / "running.csv", index=False)
    actual = pd.DataFrame(
        cli("rul", "predict", model_path, tmp_path / "running.csv", "--json").json
    )
    assert actual["unit"].tolist() == table["unit"].unique().tolist()
    assert actual["time"].tolist() == table.groupby("unit", sort=False)["cycle"].max().tolist()
    assert (
        np.sqrt(np.mean((actual["rul"] - remaining_cycles) ** 2))
        < 0.6 * model.evaluation.baseline_rmse
    )
    assert (
        np.mean((actual["lower"] <= remaining_cycles) & (remaining_cycles <= actual["upper"]))
        >= 0.8
    )
    assert np.mean(actual["status"] == "ok") >= 0.95
    assert "at least 50" in cli("rul", "predict", model_path, tmp_path / "running.csv").out


def test_predict_rul_ignores_row_order_column_order_and_case(model, history):
    shuffled = history.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns=str.upper)
    assert fs.predict_rul(model, shuffled) == fs.predict_rul(model, history)


def test_predict_history_matches_predict_rul(model, history):
    indicators = {name: history[name][::-1] for name in model.columns}
    actual = model.predict_history(history["cycle"][::-1], indicators, unit="pump-1")
    assert [actual] == fs.predict_rul(model, history)
    assert actual.describe().startswith("Remaining useful life")
    with pytest.raises(InputError, match="trained with numbers"):
        model.predict_history(history["cycle"].to_numpy().astype("datetime64[h]"), indicators)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda rows: rows.assign(pressure=rows["pressure"].shift(-5)), "pressure are missing"),
        (lambda rows: rows.assign(temperature=rows["temperature"] + 30), "temperature is outside"),
        (lambda rows: rows.assign(load=60), "no operating regime"),
        (lambda rows: rows.iloc[30:], "starts at time 31"),
        (lambda rows: rows.assign(cycle=rows["cycle"] * 5), "older than every"),
    ],
)
def test_predict_rul_is_uncertain_outside_training_domain(model, history, modify, message):
    [estimate] = fs.predict_rul(model, modify(history))
    assert (estimate.status, estimate.lower, estimate.upper) == ("uncertain", 0, 50)
    assert message in estimate.reason


def test_predict_rul_rejects_missing_column(model, history):
    with pytest.raises(InputError, match="no column 'pressure'"):
        fs.predict_rul(model, history.drop(columns="pressure"))


def test_train_rul_reports_when_sensors_are_uninformative(cli, tmp_path):
    table = simulate_run_to_failure(4)[["unit", "cycle"]]
    table["noise"] = np.random.default_rng(0).normal(size=len(table))
    table["unit"] = pd.factorize(table["unit"])[0] + 1
    table.to_csv(path := tmp_path / "train.txt", sep=" ", header=False, index=False)
    result = cli("rul", "train", path, "--out", tmp_path / "model.fsm")
    assert "predicts from age alone" in result.out
    assert {estimate.status for estimate in fs.predict_rul(tmp_path / "model.fsm", path)} == {
        "uncertain"
    }


def test_train_rul_with_dates_and_running_units(cli, tmp_path):
    table = truncate_histories(simulate_run_to_failure(8, seed=1), np.repeat([0, 20], 4))
    table["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.pop("cycle"), "D")
    table.to_csv(path := tmp_path / "log.csv", index=False)
    options = [f"--running=pump-{number}" for number in range(5, 9)]
    actual = cli("rul", "train", path, *options, "--out", tmp_path / "model.fsm", "--json").json
    assert (actual["time_unit"], actual["evaluation"]["n_running_units"]) == ("hours", 4)
    estimates = fs.predict_rul(tmp_path / "model.fsm", path)[4:]
    # Had the running units been taken as failed, their estimates would be near 0.
    assert all(5 * 24 < estimate.rul < 100 * 24 for estimate in estimates)
    assert {estimate.status for estimate in estimates} == {"uncertain"}
    assert pd.Timestamp(estimates[-1].time) == table["date"].iloc[-1]


@pytest.mark.parametrize(
    ("column", "make_flags"),
    [
        ("Failed", lambda is_failed, is_last: np.where(is_failed, "yes", "no")),
        ("failure", lambda is_failed, is_last: (is_failed & is_last).astype(int)),
        ("censored", lambda is_failed, is_last: ~is_failed),
    ],
)
def test_failure_column_marks_running_units(training_table, column, make_flags):
    units = training_table["unit"]
    flags = make_flags(units != "pump-2", units != units.shift(-1))
    data = read_histories(training_table.assign(**{column: flags}))
    assert [history.unit for history in data.histories if not history.has_failed] == ["pump-2"]
    assert (column in data.columns, data.warnings) == (False, ())


def test_columns_that_leak_the_life_are_ignored(training_table):
    cycles = training_table["cycle"]
    lives = training_table.groupby("unit")["cycle"].transform("max")
    leaks = {"a": (lives - cycles).clip(upper=30), "b": lives, "c": cycles / lives}
    data = read_histories(training_table.assign(**leaks))
    assert data.columns == ("load", "temperature", "pressure", "current")
    assert "Column a, b, c is ignored" in data.warnings[0]


@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (lambda rows: rows[rows["cycle"] <= 50], {}, "all 12 histories end at age 49"),
        (lambda rows: rows.iloc[:150], {}, "at least 3 units"),
        (lambda rows: rows.rename(columns={"unit": "pump"}), {}, "--unit"),
        (
            lambda rows: rows.assign(cycle=rows["cycle"].shift(1)),
            {},
            "no valid value in data row 1",
        ),
        (lambda rows: rows.assign(cycle="soon"), {}, "must contain numbers, or dates"),
        (lambda rows: pd.concat([rows, rows]), {}, "equal times"),
        (lambda rows: rows[["unit", "cycle"]], {}, "no numeric column"),
        (lambda rows: rows.assign(failed="maybe"), {}, "whether the unit failed"),
        (lambda rows: rows, {"running": "pump-99"}, "the units are"),
        (lambda rows: rows, {"horizon": 0}, "horizon must be"),
        (lambda rows: rows, {"condition": "unit"}, "must be a numeric column"),
        (lambda rows: rows, {"unit": "cycle", "time": "cycle"}, "both column"),
    ],
)
def test_train_rul_rejects_invalid_input(training_table, modify, options, message):
    with pytest.raises(InputError, match=message):
        fs.train_rul(modify(training_table), **options)


def test_train_rul_does_not_overwrite_input(cli, training_table, tmp_path):
    training_table.to_csv(path := tmp_path / "log.csv", index=False)
    assert "one of the inputs" in cli("rul", "train", path, "--out", path).err
