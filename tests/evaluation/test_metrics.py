import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as reference

from faultsift.evaluation import metrics
from faultsift.evaluation.result import Cases, compute_evaluation


def make_cases(y_true, predicted, groups):
    n = len(y_true)
    return Cases(
        name=("case",) * n,
        unit=(None,) * n,
        group=tuple(groups),
        truth=tuple(y_true),
        predicted=tuple(predicted),
        status=("ok",) * n,
        probability=(None,) * n,
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc")), min_size=1, max_size=40))
def test_scores_match_scikit_learn(pairs):
    y_true, predicted = zip(*pairs, strict=True)
    result = compute_evaluation(make_cases(y_true, predicted, range(len(y_true))), "abc", "row")
    expected = reference.precision_recall_fscore_support(
        y_true, predicted, labels=sorted(set(y_true)), average="macro", zero_division=0
    )
    assert (result.macro_precision, result.macro_recall, result.macro_f1) == pytest.approx(
        expected[:3]
    )
    assert result.balanced_accuracy == pytest.approx(
        reference.balanced_accuracy_score(y_true, predicted)
    )
    assert np.array_equal(
        result.confusion, reference.confusion_matrix(y_true, predicted, labels=[*"abc"])
    )
    assert result.interval[0] - 1e-12 <= result.balanced_accuracy <= result.interval[1] + 1e-12


def test_accuracy_interval_counts_groups_not_cases():
    y_true, is_correct = np.arange(12) % 2, np.arange(12) < 9
    single = metrics.compute_accuracy_interval(y_true, is_correct, np.arange(12))
    repeated = metrics.compute_accuracy_interval(
        *(np.repeat(array, 50) for array in (y_true, is_correct, np.arange(12)))
    )
    assert repeated == pytest.approx(single, abs=0.03)


@pytest.mark.parametrize(("n_units", "accuracy"), [(6, 0.9), (18, 0.7), (60, 0.85)])
def test_accuracy_interval_has_nominal_coverage(n_units, accuracy):
    rng = np.random.default_rng(0)
    units = np.repeat(np.arange(n_units), 4)
    covered = []
    for _ in range(200):
        is_correct = (rng.random(n_units) < accuracy)[units]
        low, high = metrics.compute_accuracy_interval(units % 3, is_correct, units)
        covered.append(low <= accuracy <= high)
    assert np.mean(covered) >= 0.92


@given(st.integers(1, 50), st.floats(0, 1))
def test_binomial_interval_matches_scipy(total, fraction):
    count = round(fraction * total)
    expected = binomtest(count, total).proportion_ci()
    assert metrics.compute_binomial_interval(count, total) == pytest.approx(
        tuple(expected), abs=1e-9
    )


def test_permutation_p_value_matches_sign_test():
    y_true, is_correct = np.arange(20) % 2, np.arange(20) < 16
    is_other_correct = (np.arange(20) >= 9) & (np.arange(20) < 18)  # Discordant pairs: 9 to 2.
    p_value = metrics.compute_permutation_p_value(
        y_true, is_correct, is_other_correct, np.arange(20)
    )
    assert p_value == pytest.approx(binomtest(2, 11).pvalue, abs=0.01)


@pytest.mark.parametrize("class_sizes", [(30, 30), (20, 20, 20), (90, 10)])
def test_cross_validated_interval_covers_chance_for_random_labels(class_sizes):
    y_true = np.repeat(np.arange(n_classes := len(class_sizes)), class_sizes)
    rows, is_covered = np.arange(len(y_true)), []
    for seed in range(150):
        values, y_pred = np.random.default_rng(seed).normal(size=(len(rows), 6)), 0 * y_true
        for is_test in (rows % 5 == fold for fold in range(5)):
            means = [values[~is_test & (y_true == k)].mean(axis=0) for k in range(n_classes)]
            y_pred[is_test] = np.linalg.norm(values[is_test, None] - means, axis=2).argmin(axis=1)
        low, high = metrics.compute_accuracy_interval(
            y_true, y_pred == y_true, rows, is_cross_validated=True
        )
        is_covered.append(low <= 1 / n_classes <= high)
    assert np.mean(is_covered) >= 0.94
