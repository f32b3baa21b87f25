"""The status and the reason of a table's rows."""

import numpy as np
import pandas as pd
import pytest

import faultsift as fs
from faultsift.diagnoser.input_checks import make_default_input_checks

LINEAR = fs.Recipe(name="lda", model={"kind": "lda"})
TEMPERATURE = "temperature (°C)"


def make_rows(row_count, seed):
    """Return rows whose class shows in the temperature alone."""
    rng = np.random.default_rng(seed)
    is_worn = np.arange(row_count) % 2
    return pd.DataFrame(
        {
            TEMPERATURE: rng.normal(60 + 12 * is_worn, 1.5),
            "voltage": rng.normal(230, 2, row_count),
            "humidity": rng.normal(61.5, 0.4, row_count),
            "shift": rng.choice(["day", "night"], row_count),
            "label": np.array(["good", "worn"])[is_worn],
        }
    )


def train_model(frame, is_format_1=False):
    model = fs.train(frame, LINEAR, healthy="good")
    if not is_format_1:
        return model
    checks = make_default_input_checks(model.judge, tabular=True)
    return model.model_copy(update={"judge": model.judge.model_copy(update={"checks": checks})})


@pytest.fixture(scope="module", params=[False, True], ids=["current", "format-1"])
def model(request):
    return train_model(make_rows(200, 0), request.param)


def test_sound_rows_are_right_and_ok(model):
    rows = make_rows(500, 1)
    verdicts = model.diagnose(rows)
    assert [verdict.label for verdict in verdicts] == list(rows["label"])
    assert np.mean([verdict.status == "ok" for verdict in verdicts]) > 0.97


@pytest.mark.parametrize("column", [TEMPERATURE, "voltage", "shift"])
@pytest.mark.parametrize("cell", ["", "ERR", "#N/A", "-999", "9.9e37", "inf"])
@pytest.mark.parametrize("bad_count", [1, 20])
def test_missing_or_invalid_cell_stops_ok(model, tmp_path, column, cell, bad_count):
    rows = make_rows(20, 1).astype(str)
    rows.loc[20 - bad_count :, column] = cell
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for verdict in model.diagnose(tmp_path / "rows.csv")[-bad_count:]:
        assert (verdict.status != "ok", verdict.decision) == (True, "review")
        assert column in verdict.reason


@pytest.mark.parametrize("is_format_1", [False, True])
def test_column_with_gaps_in_training_may_be_missing_unless_it_decides(is_format_1):
    frame = make_rows(200, 0)
    frame.loc[:9, TEMPERATURE] = frame.loc[10:19, "voltage"] = np.nan
    model, rows = train_model(frame, is_format_1), make_rows(20, 1)
    for verdict in model.diagnose(rows.assign(voltage=np.nan)):
        assert verdict.status == "ok"
        assert "Not checked, having no value: voltage" in verdict.reason
    for verdict in model.diagnose(rows.assign(**{TEMPERATURE: np.nan})):
        assert verdict.status == "unknown"
        assert f"No value for {TEMPERATURE}, which could change" in verdict.reason


def test_reason_cites_only_separating_columns_with_unit_and_range(model):
    rows = make_rows(100, 1)
    rows.loc[1, TEMPERATURE] = 72.5
    reasons = [verdict.reason for verdict in model.diagnose(rows) if verdict.status == "ok"]
    assert not any(name in reason for reason in reasons for name in ("voltage", "humid", "shift"))
    good, worn = (
        np.quantile(values, [0.05, 0.95], method="nearest")
        for _, values in make_rows(200, 0).groupby("label", sort=False)[TEMPERATURE]
    )
    assert reasons[1] == (
        f"Closer to worn than to good: temperature is 72.5 °C (usually {worn[0]:.3g} to "
        f"{worn[1]:.3g} °C for worn, {good[0]:.3g} to {good[1]:.3g} °C for good)."
    )


def test_declared_physical_unit_is_converted(tmp_path):
    def write_table(name, frame, unit):
        path = tmp_path / name
        path.write_text(f"level,label\n{unit},-\n" + frame.to_csv(index=False, header=False))
        return path

    frame = make_rows(100, 0)[[TEMPERATURE, "label"]]
    model = train_model(write_table("g.csv", frame, "g"))
    frame[TEMPERATURE] *= 9.80665
    verdicts = model.diagnose(write_table("si.csv", frame, "m/s^2"))
    assert [(verdict.status, verdict.label) for verdict in verdicts] == [
        ("ok", label) for label in frame["label"]
    ]
    with pytest.raises(fs.errors.ReadError, match="is in mm/s, but the model was trained on g"):
        model.diagnose(write_table("velocity.csv", frame, "mm/s"))


def test_many_columns_slightly_out_of_range_stop_ok():
    rng = np.random.default_rng(0)
    values = rng.uniform(size=(200, 12)) * np.where(np.arange(200) % 2, 100, 1)[:, None]
    frame = pd.DataFrame(values).add_prefix("x").assign(label=["good", "worn"] * 100)
    model, row = train_model(frame), frame[1:2].copy()
    row.iloc[0, :5] = 101.0
    [verdict] = model.diagnose(row)
    assert (verdict.status, verdict.novelty < 1) == ("unknown", True)
    assert "Outside the training range of worn: x0 is 101" in verdict.reason


def test_rows_of_another_flow_meter_are_unknown(real_data):
    directory = real_data / "flowmeter"
    model = fs.train(directory / "Meter C", LINEAR, label="last")
    healthy_verdicts = model.diagnose(directory / "Meter D")[:51]
    assert {verdict.status for verdict in healthy_verdicts} == {"unknown"}
