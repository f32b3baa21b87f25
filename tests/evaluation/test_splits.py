import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from faultsift.data import FeatureTable
from faultsift.evaluation.splits import make_folds

#: Each recording's class, unit and number of windows.
FLEETS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 5), st.integers(25, 40)), min_size=1, max_size=10
)


def make_overlapping_windows(fleet, named_units):
    labels, units, counts = np.array(fleet).T
    recordings = np.repeat(np.arange(len(fleet)), counts)
    starts = np.concatenate([0.5 * np.arange(count) for count in counts])
    return FeatureTable(
        values=np.zeros((len(starts), 1)),
        names=("x",),
        families=("x",),
        classes=("a", "b", "c"),
        labels=labels[recordings],
        recordings=recordings,
        units=units[recordings] if named_units else np.full(len(starts), -1),
        starts=starts,
        stops=starts + 1,
    )


def assert_no_leakage(table, folds):
    tested = np.concatenate([test for _, test in folds.pairs])
    assert sorted(tested) == list(range(len(table)))
    for train, test in folds.pairs:
        is_same_recording = table.recordings[train, None] == table.recordings[test]
        is_adjacent = np.abs(table.starts[train, None] - table.starts[test]) < 1.9
        assert not (is_same_recording & is_adjacent).any()
        assert folds.split == "time" or not is_same_recording.any()
        assert folds.split != "unit" or not set(table.units[train]) & set(table.units[test])


@given(FLEETS, st.booleans(), st.integers(0, 9))
def test_outer_and_inner_folds_do_not_leak(fleet, named_units, seed):
    table = make_overlapping_windows(fleet, named_units)
    outer = make_folds(table, 5, seed)
    assert_no_leakage(table, outer)
    for train, _ in outer.pairs:
        assert_no_leakage(table.take_rows(train), make_folds(table.take_rows(train), 5, seed))


@given(st.integers(0, 99))
def test_class_with_two_units_is_in_every_training_set(seed):
    fleet = [(0, unit, 25) for unit in range(9)] + [(1, 9, 25), (1, 10, 25)]
    table = make_overlapping_windows(fleet, named_units=True)
    assert all(1 in table.labels[train] for train, _ in make_folds(table, 5, seed).pairs)
