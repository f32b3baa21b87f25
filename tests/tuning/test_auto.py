import json
import time
import warnings
from dataclasses import replace

import numpy as np
import pytest

from faultsift.evaluation.splits import make_folds
from faultsift.features.steps.bearings import get_fault_order_features
from faultsift.models.fitted.base import UNSEEN_CLASS_SCORE
from faultsift.parallel import use_jobs
from faultsift.tuning.auto.selection import select_model
from faultsift.tuning.defects import find_bearing_defect_classes


def make_fleet_table(make_feature_table, classes, n_units, separations, seed=0):
    """Return four rows per unit. `separations` are class distances in between-unit deviations."""
    rng = np.random.default_rng(seed)
    units = np.repeat(np.arange(n_units * len(classes)), 4)
    labels, blocks = units % len(classes), []
    for separation in separations.values():
        centres = np.broadcast_to(separation, len(classes)) * np.eye(len(classes))
        unit_offsets = rng.normal(size=(units.max() + 1, len(classes)))[units]
        blocks.append(centres[labels] + unit_offsets + 0.1 * rng.normal(size=unit_offsets.shape))
    table = make_feature_table(np.hstack(blocks), labels, units)
    families = tuple(np.repeat(list(separations), len(classes)).tolist())
    return replace(table, families=families, classes=classes, tabular=False)


def run_selection(table, deadline=None):
    return select_model(table, make_folds(table, 5, 0), seed=0, deadline=deadline)


def compute_held_out_score(make_feature_table, values, labels):
    half = len(labels) // 2
    table = make_feature_table(values[:half], labels[:half])
    is_correct = (
        run_selection(table).fit(table).apply(values[half:]).argmax(axis=1) == labels[half:]
    )
    return np.mean([is_correct[labels[half:] == label].mean() for label in set(labels)])


DEFECTS = ("inner", "outer", "healthy")


@pytest.mark.parametrize("seed", range(5))
def test_auto_prefers_fault_orders_with_few_units(make_feature_table, seed):
    table = make_fleet_table(
        make_feature_table,
        DEFECTS,
        4,
        {"fault-orders": 4, "shaft-orders": 5, "band-spectrum": 9},
        seed,
    )
    evidence_names = get_fault_order_features()[0][:2]
    result = run_selection(replace(table, names=(*evidence_names, *table.names[2:])))
    assert result.details["families"] == ["fault-orders"]
    assert result.columns.tolist() == [0, 1, 2]


def test_auto_adds_spectrum_for_significant_gain(make_feature_table):
    table = make_fleet_table(
        make_feature_table, DEFECTS, 6, {"fault-orders": 0, "band-spectrum": 9, "statistics": 9}
    )
    assert "band-spectrum" in (families := run_selection(table).details["families"])
    assert "statistics" not in families


def test_auto_waives_geometry_penalty_for_uninformative_orders(make_feature_table):
    table = make_fleet_table(
        make_feature_table,
        ("dry", "greased"),
        12,
        {"fault-orders": 0, "band-spectrum": 2.5},
        seed=1,
    )
    assert "band-spectrum" in run_selection(table).details["families"]


def test_auto_adds_shaft_orders_for_non_bearing_fault(make_feature_table):
    table = make_fleet_table(
        make_feature_table,
        (*DEFECTS, "imbalance"),
        4,
        {"fault-orders": [8, 8, 0, 0], "shaft-orders": 8},
    )
    assert "shaft-orders" in run_selection(table).details["families"]


def test_auto_uses_gain_dependent_features_as_last_resort(make_feature_table):
    table = make_fleet_table(
        make_feature_table, ("small", "large"), 8, {"band-spectrum": 0, "statistics": 8}
    )
    assert "statistics" in run_selection(table).details["families"]


def test_auto_initial_feature_set_depends_on_unit_split(
    make_feature_table,
):
    table = make_fleet_table(
        make_feature_table, ("a", "b"), 4, {"order-spectrum": 20, "band-spectrum": 20}
    )
    assert run_selection(table).details["families"] == ["order-spectrum"]
    without_units = replace(table, units=np.full(len(table), -1))
    assert run_selection(without_units).details["families"] == ["band-spectrum"]


def test_auto_keeps_lda_for_many_recordings_without_units(make_feature_table):
    table = make_fleet_table(make_feature_table, DEFECTS, 6, {"fault-orders": 3})
    result = run_selection(replace(table, units=np.full(len(table), -1)))
    assert list(result.details["models"]) == ["LDA of fault-orders"]


def test_defect_classes_are_found_by_evidence_and_not_by_name(make_feature_table):
    table = make_feature_table(np.array([[0.0], [0], [0], [0], [1.5], [0]]), np.arange(6))
    classes = ("Inner race", "IR007", "normal", "rotor", "K4", "imbalance or looseness")
    table = replace(table, names=("x: ball evidence",), classes=classes)
    assert find_bearing_defect_classes(table).tolist() == [False] * 4 + [True, False]


def test_auto_fits_nonlinear_boundary(make_feature_table):
    values = np.random.default_rng(0).normal(size=(400, 5))
    assert (
        compute_held_out_score(make_feature_table, values, 1 * (values[:, 0] * values[:, 1] > 0))
        > 0.88
    )


def test_auto_detects_low_variance_direction(make_feature_table):
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    values = rng.normal(size=(120, 1)) + 1e-3 * rng.normal(size=(120, 8))
    values[:, 0] += 0.01 * labels
    assert compute_held_out_score(make_feature_table, values, labels) > 0.98


def test_auto_uses_informative_missing_values(make_feature_table):
    values, labels = np.random.default_rng(0).normal(size=(80, 3)), np.arange(80) % 2
    values[labels == 1, 0] = np.nan
    assert compute_held_out_score(make_feature_table, values, labels) == 1


def test_auto_balances_rare_class(make_feature_table):
    labels = 1 * (np.arange(1000) % 20 == 0)
    values = np.random.default_rng(0).normal(size=(1000, 2)) + [2, 0] * labels[:, None]
    assert (
        compute_held_out_score(make_feature_table, values, labels) > 0.78
    )  # The best possible is 0.84.


def test_auto_is_independent_of_job_count(make_feature_table):
    table = make_feature_table(np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) % 3)
    table.values[:, 0] += table.labels
    results = []
    for jobs in (1, 3):
        with use_jobs(jobs):
            result = run_selection(table)
            results.append(
                (json.dumps(result.details), result.fit(table).apply(table.values).tolist())
            )
    assert results[0] == results[1]


def test_auto_does_not_enter_catch_warnings(make_feature_table, monkeypatch):
    table = make_feature_table(np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) % 3)
    expected = run_selection(table).details  # Imports and compilation may enter it, once.
    with monkeypatch.context() as patch:
        patch.delattr(warnings, "catch_warnings")  # It is not thread-safe.
        assert run_selection(table).details == expected


def test_auto_fits_only_lda_after_deadline(make_feature_table):
    values = np.random.default_rng(0).normal(size=(100, 3))
    table = make_feature_table(values, values[:, 0] * values[:, 1] > 0)
    assert list(run_selection(table, time.monotonic() - 1).details["models"]) == ["LDA"]


def test_auto_uses_one_fold_for_large_table(make_feature_table):
    labels = np.arange(20_000) % 2
    values = np.random.default_rng(0).normal(size=(20_000, 2)) + labels[:, None]
    result = run_selection(make_feature_table(values, labels), time.monotonic() - 1)
    assert np.count_nonzero(result.scores[:, 0] > UNSEEN_CLASS_SCORE) == 4000
