"""The compiled tree ensembles against scikit-learn's: CPU time on one thread, and accuracy.

These are the ``extra-trees`` and ``boosting`` models. Each is fitted to three quarters of a table,
with balanced class weights, and scored by balanced accuracy on the rest.
"""

import numpy as np
from common import TINY, measure_cpu_time, print_table
from sklearn import datasets
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from faultsift.models.baselines import BASELINES


def iter_tables():
    for name in ["wine"] if TINY else ["wine", "breast_cancer", "digits"]:
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    for shape in [(60, 20)] if TINY else [(300, 500), (20_000, 40), (100_000, 40)]:
        options = {"n_informative": 12, "n_classes": 3, "random_state": 0}
        yield "Simulated", *datasets.make_classification(*shape, **options)


def make_references(n_rows):
    options = {"class_weight": "balanced", "random_state": 0}
    return {
        "extra-trees": ExtraTreesClassifier(**options),
        "boosting": HistGradientBoostingClassifier(
            min_samples_leaf=int(np.clip(n_rows // 20, 1, 20)), early_stopping=False, **options
        ),
    }


def measure_table(name, values, labels):
    X_train, X_test, y_train, y_test = train_test_split(
        values, labels, stratify=labels, random_state=0
    )
    for kind, reference in make_references(len(y_train)).items():
        seconds, model = measure_cpu_time(BASELINES[kind], X_train, y_train, 0)
        reference_seconds, _ = measure_cpu_time(reference.fit, X_train, y_train)
        predictions = model.apply(X_test).argmax(axis=1), reference.predict(X_test)
        yield (
            f"{name}, {len(values):,} × {values.shape[1]}",
            kind,
            seconds,
            reference_seconds,
            *(f"{balanced_accuracy_score(y_test, y_pred):.3f}" for y_pred in predictions),
        )


def main():
    list(measure_table("Warm-up", *datasets.make_classification(40, random_state=0)))
    print_table(
        ["Table", "Model", "CPU s", "scikit-learn, CPU s", "Accuracy", "scikit-learn, accuracy"],
        (row for table in iter_tables() for row in measure_table(*table)),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
