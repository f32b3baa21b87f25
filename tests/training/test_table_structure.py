"""Groups, serial numbers and time order are recognised from a table's data."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import faultsift as fs
from faultsift.io import ReadOptions, table_from_frame
from faultsift.training.cross_validation import make_outer_folds
from faultsift.training.from_table import build_table_dataset
from faultsift.training.labels import LabelRequirements

NEAREST_NEIGHBOUR = fs.Recipe(name="knn", model={"kind": "knn"})
#: 24 pumps of 10 rows. The first 12 are good, so a pump's number gives its label away.
PUMPS = np.repeat(np.arange(24), 10)


def make_frame(values, labels, **columns):
    frame = pd.DataFrame(values).add_prefix("x")
    return frame.assign(label=np.array(["good", "bad"])[labels], **columns)


def make_noise(row_count, seed=0):
    return np.random.default_rng(seed).normal(size=(row_count, 5))


def shuffle_rows(frame):
    return frame.sample(frac=1, random_state=0)


def inspect_table(frame, recipe=NEAREST_NEIGHBOUR, **options):
    """Return the dataset and its split, without training."""
    requirements = LabelRequirements(healthy_only=recipe.is_healthy_only)
    table, options = table_from_frame(frame), ReadOptions(**options)
    dataset = build_table_dataset(table, options, recipe, requirements, 0, ())
    return dataset, make_outer_folds(dataset, 5, 0, None).split


@pytest.mark.parametrize("name", ["pump", "pump_id", "Aggregat", "q"])
@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize("layout", ["contiguous", "shuffled", "uneven"])
def test_group_column_under_any_name_decides_the_split(name, is_text, layout):
    ids = [f"P-{pump}" for pump in PUMPS] if is_text else PUMPS + 101
    frame = make_frame(make_noise(24)[PUMPS] + 0.3 * make_noise(240, 1), PUMPS // 12, **{name: ids})
    if layout != "contiguous":
        frame = shuffle_rows(frame)[: 150 if layout == "uneven" else None]
    dataset, split = inspect_table(frame)
    assert (split, dataset.extractor.unit_column) == ("unit", name)
    assert dataset.table.names == ("x0", "x1", "x2", "x3", "x4")


def test_noise_with_pump_offsets_scores_at_chance():
    frame = make_frame(make_noise(24)[PUMPS] + 0.1 * make_noise(240, 1), PUMPS % 2, pump=PUMPS)
    evaluation = fs.train(frame, NEAREST_NEIGHBOUR).evaluation
    assert evaluation.interval[0] < 0.5
    assert evaluation.shuffled_balanced_accuracy > 0.95


def test_constant_of_each_unit_groups_the_rows_and_stays_a_feature():
    frame = make_frame(make_noise(240), PUMPS % 2, impeller=make_noise(24)[PUMPS, 0])
    dataset, split = inspect_table(shuffle_rows(frame))
    assert split == "unit"
    assert "impeller" in dataset.table.names


def test_equipment_column_groups_rows_of_both_labels():
    labels = np.random.default_rng(0).integers(0, 2, 240)
    assert inspect_table(make_frame(make_noise(240), labels, motorId=PUMPS))[1] == "unit"


def test_unit_none_keeps_a_text_column_as_a_feature():
    frame = make_frame(make_noise(240), PUMPS // 12, code=[f"E{pump // 4}" for pump in PUMPS])
    dataset, split = inspect_table(shuffle_rows(frame), unit="none")
    assert (split, "code = e3" in dataset.table.names) == ("row", True)
    assert any("follows from code alone" in warning for warning in dataset.warnings)


@pytest.mark.parametrize("seed", range(5))
def test_measurements_are_neither_groups_nor_serial_numbers(seed):
    labels, noise = np.arange(300) // 150, make_noise(300, seed)
    frame = make_frame(
        noise[:, :2],
        labels,
        motor=(60 + 20 * labels + 3 * noise[:, 0]).round(),
        counts=(5000 + 900 * noise[:, 2]).round(),
        site=np.random.default_rng(seed).choice(list("abcdef"), 300),
        **{"S/N": 40 + noise[:, 3], "Mach number": noise[:, 4].round(1)},
    )
    dataset, split = inspect_table(frame)
    assert split == "row"
    assert len(dataset.extractor.columns) == frame.shape[1] - 1


@pytest.mark.parametrize("name", ["iris", "breast_cancer", "digits"])
def test_public_table_keeps_its_columns(name):
    values, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    dataset, _ = inspect_table(pd.DataFrame(values).add_prefix("x").assign(label=labels))
    assert (dataset.extractor.unit_column, len(dataset.table.names)) == (None, values.shape[1])


ROWS = np.arange(240)
SERIAL_NUMBERS = 50_000 + 1000 * (ROWS // 40) + ROWS % 40


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("S/N", SERIAL_NUMBERS),
        ("q", SERIAL_NUMBERS),
        ("q", np.cumsum(np.random.default_rng(0).integers(1, 9, 240))),
        ("Test No", ROWS // 2),
        ("TestNumber", 7 * ROWS % 200),
        ("time (s)", 0.25 * ROWS),
    ],
)
def test_serial_number_is_no_feature(name, values, is_shuffled):
    frame = make_frame(make_noise(240), ROWS // 120, **{name: values})
    dataset, _ = inspect_table(shuffle_rows(frame) if is_shuffled else frame)
    assert dataset.table.names == ("x0", "x1", "x2", "x3", "x4")


def test_unnamed_fractional_clock_is_no_feature():
    clock = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 240))
    assert (
        "q" not in inspect_table(make_frame(make_noise(240), ROWS // 120, q=clock))[0].table.names
    )


@pytest.mark.parametrize("order_column", [None, "Test No", "stamp"])
def test_random_walk_is_split_in_blocks_and_scores_at_chance(order_column):
    frame = make_frame(make_noise(600).cumsum(axis=0), np.arange(600) // 30 % 2)
    if order_column:
        is_time = order_column == "stamp"
        frame[order_column] = (
            pd.date_range("2024", periods=600, freq="s") if is_time else frame.index
        )
        frame = shuffle_rows(frame)
    evaluation = fs.train(frame, NEAREST_NEIGHBOUR).evaluation
    assert evaluation.split == "time"
    assert evaluation.balanced_accuracy < 0.65 < 0.85 < evaluation.shuffled_balanced_accuracy


def test_time_split_does_not_divide_an_episode():
    frame = make_frame(make_noise(420).cumsum(axis=0), np.arange(420) // 30 % 2)
    dataset, _ = inspect_table(frame)
    for train, test in make_outer_folds(dataset, 5, 0, None).pairs:
        assert not set(dataset.items[train] // 30) & set(dataset.items[test] // 30)


def test_one_episode_for_each_class_is_reported():
    frame = make_frame(make_noise(240).cumsum(axis=0), ROWS // 120)
    warnings = fs.train(frame, NEAREST_NEIGHBOUR).warnings
    assert any("Class and time coincide" in warning for warning in warnings)


@pytest.mark.parametrize("seed", range(10))
def test_independent_rows_are_split_by_row(seed):
    frame = make_frame(make_noise(60, seed), np.arange(60) // 30)
    assert inspect_table(pd.concat([frame, frame[:9]]))[1] == "row"
    assert inspect_table(frame.sort_values("x0"))[1] == "row"


def test_interleaved_logs_are_separated_by_their_column():
    times = pd.date_range("2024", periods=120, freq="s").repeat(2)
    log = pd.DataFrame(make_noise(240)).add_prefix("x").assign(time=times, line=["A", "B"] * 120)
    dataset, _ = inspect_table(log, fs.load_recipe("healthy-only"))
    assert dataset.extractor.unit_column == "line"


@pytest.mark.parametrize("meter", "ABCD")
def test_flow_meter_is_split_in_blocks(real_data, meter):
    frame = pd.DataFrame(np.loadtxt(real_data / "flowmeter" / f"Meter {meter}"))
    dataset, split = inspect_table(frame, label="last")
    assert (split, len(dataset.table.names)) == ("time", frame.shape[1] - 1)
