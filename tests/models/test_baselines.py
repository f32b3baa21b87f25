import numpy as np
import pytest
from sklearn.covariance import ledoit_wolf
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from faultsift.models.baselines import BASELINES
from faultsift.models.fitted.neighbours import NeighbourClassifier
from faultsift.models.fitted.trees import Trees
from faultsift.models.linear import fit_lda

BALANCED_OPTIONS = {"class_weight": "balanced", "random_state": 3}
REFERENCES = {
    # With two classes scikit-learn has one weight vector where we have two, each half as long.
    "logistic": lambda k: LogisticRegression(
        alpha=0.5 if k == 2 else 1, tol=1e-9, **BALANCED_OPTIONS
    ),
    "knn": lambda k: KNeighborsClassifier(),
    "naive-bayes": lambda k: GaussianNB(priors=np.full(k, 1 / k)),
    "tree": lambda k: DecisionTreeClassifier(**BALANCED_OPTIONS),
    "forest": lambda k: RandomForestClassifier(**BALANCED_OPTIONS),
    "mlp": lambda k: MLPClassifier(batch_size=10, random_state=3),
}
VOTING_MODELS = ("knn", "tree", "forest")


def make_dataset(n_classes):
    values, labels = make_classification(
        200,
        6,
        n_informative=4,
        n_classes=n_classes,
        weights=[0.6, 0.25][: n_classes - 1],
        random_state=0,
    )
    values[:, 0] = values[:, 0].round(1)  # Rows that fall on a threshold.
    return values[:80], labels[:80], values[80:]


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", REFERENCES)
def test_baseline_probabilities_match_scikit_learn(name, n_classes):
    values, labels, test_values = make_dataset(n_classes)
    expected = REFERENCES[name](n_classes).fit(values, labels).predict_proba(test_values)
    actual = np.exp(BASELINES[name](values, labels, 3).apply(test_values)) - 0.01 * (
        name in VOTING_MODELS
    )
    assert actual == pytest.approx(expected, abs=2e-3 if name == "logistic" else 1e-9)


def test_mlp_stops_at_same_epoch_as_scikit_learn_once_loss_stalls():
    labels = np.arange(83) % 3  # The last batch is incomplete.
    values = 5 * np.eye(3)[labels] + np.random.default_rng(0).normal(0, 0.1, (83, 3))
    reference = REFERENCES["mlp"](3).fit(values, labels)
    assert reference.n_iter_ < reference.max_iter
    actual = BASELINES["mlp"](values, labels, 3).apply(values)
    assert actual == pytest.approx(reference.predict_log_proba(values), abs=1e-9)


@pytest.mark.parametrize("n_columns", [5, 60])
def test_lda_uses_ledoit_wolf_covariance(n_columns):
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 3
    values = rng.normal(size=(30, n_columns)) @ rng.normal(size=(n_columns, n_columns))
    means = np.array([values[labels == label].mean(axis=0) for label in range(3)])
    precision = np.linalg.inv(ledoit_wolf(values - means[labels])[0])
    differences = values[:, None] - means
    expected = -0.5 * np.einsum("rci,ij,rcj->rc", differences, precision, differences)
    actual = fit_lda(values, labels).apply(values)
    assert np.diff(actual) == pytest.approx(np.diff(expected), abs=1e-8)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_lda_is_scale_invariant(scale):
    values, labels, test_values = make_dataset(3)
    expected = fit_lda(values, labels).apply(test_values)
    assert fit_lda(scale * values, labels).apply(scale * test_values) == pytest.approx(expected)


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("values", [np.eye(3), np.zeros((3, 2))], ids=["distinct", "constant"])
def test_baseline_scores_are_finite_with_one_row_per_class(name, values):
    scores = BASELINES[name](values, np.arange(3), 0).apply(values + 1)
    assert scores.shape == (3, 3)
    assert np.isfinite(scores).all()


def make_tree(**overrides):
    fields = {
        "roots": [[0]],
        "columns": [0, 0],
        "thresholds": [0.0, 1.0],
        "children": [[-1, 1], [-2, -1]],
        "leaves": [[5.0], [7.0]],
    }
    return Trees(**{name: np.array(value) for name, value in (fields | overrides).items()})


def test_trees_send_threshold_value_to_first_child():
    assert make_tree().apply(np.array([[0.0], [1.0], [2.0]])).ravel().tolist() == [5, 7, 5]


@pytest.mark.parametrize(
    "overrides",
    [
        {"children": [[-1, 1], [0, -1]]},
        {"children": [[-1, 1], [1, -1]]},
        {"children": [[-1, 2], [-1, -1]]},
        {"children": [[-3, 1], [-1, -1]]},
        {"roots": [[0], [0]]},
        {"columns": [0, -1]},
    ],
)
def test_trees_reject_invalid_links(overrides):
    with pytest.raises(ValueError, match=r"split|leaf"):
        make_tree(**overrides)


@pytest.mark.parametrize(("labels", "count"), [([0, 1], 3), ([0, 10**12], 1), ([-1, 0], 1)])
def test_neighbour_classifier_rejects_invalid_fields(labels, count):
    with pytest.raises(ValueError, match=r"rows|label"):
        NeighbourClassifier(rows=np.eye(2), labels=np.array(labels), count=count)
